# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
r"""What roff's escapes print.

>>> unescape(r"\fB\-\-dose\fR 5\~\(*mg \(em caf\('e")
'--dose 5 μg — café'
"""

from __future__ import annotations

import re
import unicodedata

NAME = r"(?:\(..|\[[^][]*\]|.)"  # as after \f: two characters, any in brackets, or one
_ESCAPE = re.compile(
    rf"""\\(?:
        (?P<glyph> \(.. | \[[^][]*\] | C'[^']*' )
      | N'(?P<number>\d{{1,5}})'
      | (?P<motion> h'[^']*' )
      | [fFgkmMVY*$]{NAME} | n[-+]?{NAME}                       # fonts, colours and registers,
      | s[-+]?(?:\(\d\d|\[[^][]*\]|'[^']*'|[1-3]\d|\d)          # sizes,
      | [AbBDHlLRSvwxX]'[^']*'                                  # drawing and devices
      | [oZ]'(?P<words>[^']*)'
      | (?P<other>.?)
    )""",
    re.VERBOSE,
)
_SINGLE = dict.fromkeys("&|^%:/,){}acdpruz!?", "") | dict.fromkeys(" ~0t", " ")
_SINGLE |= dict.fromkeys("eE", "\\")
_PAIRS = r"""
    em — en – hy - bu • aq ' dq " lq “ rq ” oq ‘ cq ’ Bq „ bq ‚ Fo « Fc » fo ‹ fc › ga ` aa ´ ha ^
    ti ~ rs \ sl / ba | or | br | bv | ul _ ru _ at @ sh # Do $ lB [ rB ] lC { rC } la ⟨ ra ⟩ co ©
    rg ® tm ™ dg † dd ‡ sc § ps ¶ de ° %0 ‰ fm ′ sd ″ mc µ ct ¢ Eu € eu € Po £ Ye ¥ Cs ¤ r! ¡ r? ¿
    pl + mi - eq = mu × tmu × di ÷ tdi ÷ +- ± t+- ± -+ ∓ <= ≤ >= ≥ != ≠ == ≡ ~= ≈ ~~ ≈ =~ ≅ ap ∼
    << ≪ >> ≫ no ¬ tno ¬ if ∞ sr √ is ∫ pd ∂ gr ∇ ** * pc · md ⋅ f/ / 12 ½ 14 ¼ 34 ¾ 18 ⅛ 38 ⅜
    58 ⅝ 78 ⅞ S1 ¹ S2 ² S3 ³ -> → <- ← <> ↔ ua ↑ da ↓ rA ⇒ lA ⇐ hA ⇔ rh ☞ lh ☜ ci ○ sq □ OK ✓ lz ◊
    mo ∈ nm ∉ sb ⊂ sp ⊃ ib ⊆ ip ⊇ ca ∩ cu ∪ es ∅ fa ∀ te ∃ AN ∧ OR ∨ pt ∝ ss ß ae æ AE Æ oe œ OE Œ
    /o ø /O Ø /l ł /L Ł -D Ð Sd ð TP Þ Tp þ .i ı ff ff fi fi fl fl Fi ffi Fl ffl a~ ~ a^ ^ a- ¯
    ad ¨ ac ¸ ao ˚ Of ª Om º ts ς rn ‾ bb ¦ sum ∑ product ∏
""".split()
_GLYPHS = dict(zip(_PAIRS[::2], _PAIRS[1::2]))
_GREEK = dict(zip("abgdezyhiklmncoprstufxqw", "αβγδεζηθικλμνξοπρστυφχψω"))
_GLYPHS.update({f"*{name}": letter for name, letter in _GREEK.items()})
_GLYPHS.update({f"*{name.upper()}": letter.upper() for name, letter in _GREEK.items()})
_ACCENTS = dict(zip("'`^~:o,v", "\u0301\u0300\u0302\u0303\u0308\u030a\u0327\u030c"))
_CODE_POINTS = re.compile(r"u(?:10|0?[0-9A-F])?[0-9A-F]{4}(?:_[0-9A-F]{4})*")


def unescape(text: str) -> str:
    return _ESCAPE.sub(_printed, text) if "\\" in text else text


def bare(name: str) -> str:
    """Take the ( or the [] from a name."""
    return name[1:-1] if name[0] == "[" and name[1:] else name[1:] or name


def _printed(escape: re.Match[str]) -> str:
    if name := escape["glyph"]:
        return _glyph(name[2:-1] if name[0] == "C" else bare(name))
    if escape["number"]:
        return _character(int(escape["number"]))
    if escape["motion"]:
        return "" if "-" in escape["motion"] else " "
    other = escape["other"] or ""
    return escape["words"] or _SINGLE.get(other, other)


def _glyph(name: str) -> str:
    """An unknown one is shown by its name, so that its neighbours do not join."""
    if name in _GLYPHS:
        return _GLYPHS[name]
    if len(name) == 2 and name[0] in _ACCENTS:
        return unicodedata.normalize("NFC", name[1] + _ACCENTS[name[0]])
    if _CODE_POINTS.fullmatch(name):
        points = (int(point, 16) for point in name[1:].split("_"))
        return unicodedata.normalize("NFC", "".join(map(_character, points)))
    return chr(int(name[4:])) if re.fullmatch("char[0-9]{1,3}", name) else f"[{name}]"


def _character(point: int) -> str:
    return "\ufffd" if 0xD800 <= point <= 0xDFFF else chr(point)
