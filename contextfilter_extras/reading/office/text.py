# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Runs of text as a person sees them: in symbol fonts, raised, lowered or struck out."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from ..writer import marked

TICKED, UNTICKED = "☒", "☐"

# A symbol font puts its signs at the codes of other characters. Symbol's start at 32 and at 160.
_SYMBOL = (
    " !∀#∃%&∋()*+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
    "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}~",
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓"
    "◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\ufffd⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭",
)
_SIGNS = {
    "symbol": dict(enumerate(_SYMBOL[0], 32)) | dict(enumerate(_SYMBOL[1], 160)),
    "wingdings": dict(zip(b"\xfb\xfc\xfd\xfe\xa8opqrx", "✗✓☒☑☐☐☐☐☐☒"))
    | dict(zip(b'"(*CDFJKLlmnuv\x9f\xa1\xa7\xab', "✂☎✉👍👎☞☺😐☹●○■◆❖•○▪★"))
    | dict(zip(b"\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea\xef\xf0\xf1\xf2\xf3", "➢←→↑↓←→↑↓⇦⇨⇧⇩⬄"))
    | dict(enumerate("⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿", 128)),
    "wingdings 2": dict(zip(b"OPQRST\x97\x98\x99\xa2\xa3", "✗✓☒☑☒☒•●○■☐")),
    "wingdings 3": dict(zip(b"pqtu", "▲▼◀▶")),
    "webdings": dict(zip(b"acnr", "✓☐●✗")),
}


class Run(NamedTuple):
    text: str
    is_struck: bool = False
    position: str = ""  # "superscript" or "subscript"; any other is on the line
    font: str = ""


def in_font(text: str, font: str) -> str:
    """Return the signs that a font shows for a text. One that we do not know is U+FFFD.

    >>> in_font("m", "Symbol"), in_font("\\uf0fc", "Wingdings"), in_font("m", "Arial")
    ('μ', '✓', 'm')
    """
    signs = _SIGNS.get(font.lower())
    if signs is None:
        return text
    # Each sign has a second code, 0xF000 higher.
    text = text.replace("\uf020", " ")
    return re.sub("[!-\x9f¡-ÿ\uf021-\uf0ff]", lambda c: signs.get(ord(c[0]) & 255, "\ufffd"), text)


def sign(code: int, font: str) -> str:
    """Return a sign that is given by its number. Left out, 5 μg would read 5 g."""
    is_printable = 32 <= code < 0x110000 and not 0xD800 <= code < 0xE000
    return re.sub("[\ue000-\uf8ff]", "\ufffd", in_font(chr(code if is_printable else 0xFFFD), font))


def join(runs: Iterable[Run]) -> str:
    """Return the text of a line, with a mark around each stretch that has one look."""
    pieces = []
    for is_struck, alike in groupby((run for run in runs if run.text), lambda run: run.is_struck):
        texts = [""]
        for position, level in groupby(alike, lambda run: run.position):
            text = "".join(in_font(run.text, run.font) for run in level)
            texts.append(marked(text, position[:3], texts[-1]))
        pieces.append(marked("".join(texts), "struck" if is_struck else ""))
    return "".join(pieces)


def aside(label: str, text: str, author: str = "") -> str:
    """Set off what does not belong to the running text, such as a comment."""
    by = f" by {author}" if author.strip() else ""
    return " ".join(f"[{label}{by}: {text.strip()}]".split()) if text.strip() else ""
