# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
r"""As much of roff as man pages need: escapes, strings, registers, macros and conditions.

>>> unescape(r"\fB\-\-dose\fR 5\~\(*mg \(em caf\('e")
'--dose 5 μg — café'
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from itertools import repeat
from operator import add, eq, ge, gt, le, lt, mul, sub
from typing import NamedTuple

from ..skipped import Allowance, Refused

_NAME = r"(?:\(..|\[[^][]*\]|.)"  # as after \f: two characters, any in brackets, or one
_ESCAPE = re.compile(
    rf"""\\(?:
        (?P<glyph> \(.. | \[[^][]*\] | C'[^']*' )
      | N'(?P<number>\d{{1,5}})'
      | (?P<motion> h'[^']*' )
      | [fFgkmMVY*$]{_NAME} | n[-+]?{_NAME}                       # fonts, colours and registers,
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

_MAX_DEPTH = 20  # of macros, strings and conditions inside one another
_MAX_NUMBER = 999_999_999
_BUILT_IN = 'R ® Tm ™ lq “ rq ” Lq “ Rq ” q " .T utf8 Lt < Gt > Le ≤ Ge ≥ Ne ≠ Pm ± Am & Ba |'
_COMMENT = re.compile(r'(\\[^"#])|\\["#].*')
_REQUEST = re.compile(r"[.'][ \t]*([^\s\\]*)[ \t]*(.*)")
_ARGUMENT = re.compile(r'"((?:""|[^"])*)"?|((?:\\.?|[^ \t\\])+)')
_VARIABLE = re.compile(rf"\\(?:\*(?P<string>{_NAME})|n(?P<sign>[-+]?)(?P<register>{_NAME})|.)")
_CONDITION = re.compile(
    r"""(?P<negated>!?) (?:
        (?P<device>[ntoev]) (?![a-z])
      | (?P<test>[cdrmFS]) [ ]* (?P<name>(?:\\[^{]|[^\s\\])+)
      | (?P<quote>['"|/]) (?P<left>.*?) (?P=quote) (?P<right>.*?) (?P=quote)
      | (?P<sum> (?:\\[^{]|[^\s\\])* )
    ) \s* (?P<body>.*)""",
    re.VERBOSE,
)
_IN_A_MACRO = re.compile(r"\\\$([0-9*@])|\\n(?:\(\.\$|\[\.\$\])")  # an argument, all, or a count
_SHIFT = re.compile(r"\.\s*shift\b\s*([0-9]?)")
_IN_A_SUM = re.compile(r"(?:(?<![\w)])-)?(?<![.\d])\d{1,9}|[<>=]=?|[-+*/%&:()]")  # less units
_OPERATORS: dict[str, Callable[[int, int], float]] = {"+": add, "-": sub, "*": mul}
_OPERATORS |= {"/": lambda a, b: b and a / b, "%": lambda a, b: b and a - b * int(a / b)}
_OPERATORS |= {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "==": eq}
_OPERATORS |= {"&": lambda a, b: a > 0 and b > 0, ":": lambda a, b: a > 0 or b > 0}

_Lines = Iterator[tuple[int, str]]  # each with its number


class Line(NamedTuple):
    number: int  # in the source
    request: str  # without its dot; "" for text
    rest: str  # with its escapes


def arguments(rest: str) -> list[str]:
    return [plain or quoted.replace('""', '"') for quoted, plain in _ARGUMENT.findall(rest)]


def unescape(text: str) -> str:
    return _ESCAPE.sub(_printed, text) if "\\" in text else text


def _bare(name: str) -> str:
    """Take the ( or the [] from a name."""
    return name[1:-1] if name[0] == "[" and name[1:] else name[1:] or name


def _printed(escape: re.Match[str]) -> str:
    if name := escape["glyph"]:
        return _glyph(name[2:-1] if name[0] == "C" else _bare(name))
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


class Source:
    """Gives the lines that are left to print. The page cannot redefine the macros in `fixed`."""

    def __init__(self, text: str, fixed: Collection[str]) -> None:
        self.fixed = fixed
        self.strings = dict(re.findall(r"(\S+) (\S+)", _BUILT_IN))
        self.registers = {".g": 1, ".H": 24, ".V": 40}  # as in groff, on a terminal
        self.steps: dict[str, int] = {}  # by which \n+ raises a register
        self.macros: dict[str, list[str]] = {}
        self.elses: list[bool] = []  # what each .el that is to come will do
        self.room = Allowance(1_000_000 + 10 * len(text), "its macros make over {} characters")
        self.lines = self.run(_logical_lines(text), 0)

    def run(self, lines: _Lines, depth: int) -> Iterator[Line]:
        for number, line in lines:
            yield from self.run_line(number, line, lines, depth)

    def run_line(self, number: int, line: str, lines: _Lines, depth: int) -> Iterator[Line]:
        if depth > _MAX_DEPTH:
            raise Refused("its macros are nested too deeply")
        request = _REQUEST.match(line)
        name, rest = request.groups() if request else ("", line)
        if name in ("if", "ie", "el", "while", "do", "nop"):
            if body := self.chosen(name, rest, lines):
                yield from self.run_line(number, body, lines, depth + 1)
        elif name in self.macros and name not in self.fixed:
            body_lines = self.call(name, arguments(self.expand(rest)))
            yield from self.run(zip(repeat(number), body_lines), depth + 1)
        elif name in ("de", "de1", "am", "ig", "ds", "ds1", "as", "als"):
            self.define(name, rest, lines)
        elif name in ("nr", "rr"):
            self.set_register(*arguments(self.expand(rest))[:3])
        elif name or not request:
            yield Line(number, name, self.expand(rest))

    def chosen(self, name: str, rest: str, lines: _Lines) -> str:
        """Return what follows a condition that holds. Otherwise pass over that, to its \\}."""
        if name in ("do", "nop"):
            return "." + rest if name == "do" else rest
        if name == "el":
            holds, body = bool(self.elses) and self.elses.pop(), rest
        else:
            holds, body = self.test(rest)
        if name == "ie":
            self.elses.append(not holds)
        if holds and name != "while":
            return body.removeprefix("\\{").lstrip()
        braces = body.count("\\{") - body.count("\\}")
        while braces > 0 and (following := next(lines, None)):
            braces += following[1].count("\\{") - following[1].count("\\}")
        return ""

    def test(self, rest: str) -> tuple[bool, str]:
        match = _CONDITION.match(rest)
        assert match  # A sum may be empty, so any line is a condition.
        if match["device"]:
            holds = match["device"] in "no"  # A page is read as a terminal shows it.
        elif match["test"]:
            known = [self.registers] if match["test"] == "r" else [self.macros, self.strings]
            holds = match["test"] == "c" or any(match["name"] in names for names in known)
        elif match["quote"]:
            holds = unescape(self.expand(match["left"])) == unescape(self.expand(match["right"]))
        else:
            holds = _number(self.expand(match["sum"])) > 0
        return holds != bool(match["negated"]), match["body"]

    def define(self, request: str, rest: str, lines: _Lines) -> None:
        name, _, value = rest.replace("\t", " ").partition(" ")
        if request == "als":
            self.macros[name] = [f".{value.strip()} \\$@"]
        elif request in ("ds", "ds1", "as"):
            before = self.strings.get(name, "") if request == "as" else ""
            value = self.expand(value.lstrip().removeprefix('"')).replace("\\\\", "\\")
            self.strings[name] = self.spend(before + value)
        elif request == "ig":
            _until(name or ".", lines)
        else:
            body = _until(value.strip() or ".", lines)
            if request != "am":  # which adds to a macro that is not the page's
                self.macros[name] = body

    def set_register(self, name: str = "", value: str = "", step: str = "") -> None:
        before = self.registers.pop(name, 0)
        if value:  # With a sign, it is a change.
            self.registers[name] = _number(f"{before}{value}" if value[0] in "+-" else value)
        if step:
            self.steps[name] = _number(step)

    def call(self, name: str, given: list[str]) -> Iterator[str]:
        def argument(match: re.Match[str]) -> str:
            if not match[1]:
                return str(len(given))
            if match[1].isdigit():
                return self.spend([name, *given[:9], *[""] * 9][int(match[1])])
            return self.spend(" ".join(f'"{x}"' if match[1] == "@" else x for x in given))

        for line in self.macros[name]:
            if shift := _SHIFT.match(self.spend(line)):
                self.room.spend(len(given))
                del given[: int(shift[1] or 1)]
            yield _IN_A_MACRO.sub(argument, line)

    def expand(self, text: str, depth: int = 0) -> str:
        def value(match: re.Match[str]) -> str:
            if match["string"]:
                string = self.strings.get(_bare(match["string"]), "")
                return self.expand(self.spend(string), depth + 1)
            name = _bare(match["register"] or " ")
            if name not in self.registers:  # Printed as 0, it could be a false date or version.
                return match[0]
            if match["sign"]:
                self.registers[name] += int(match["sign"] + "1") * self.steps.get(name, 0)
            return str(self.registers[name])

        return _VARIABLE.sub(value, text) if depth < _MAX_DEPTH else text

    def spend(self, text: str) -> str:
        self.room.spend(len(text) + 1)
        return text


def _logical_lines(text: str) -> _Lines:
    """Drop comments, and join a line that ends in a backslash to the next."""
    pieces: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.removesuffix("\r")
        if "\\" in line:
            line = _COMMENT.sub(lambda match: match[1] or "\\" * (match[0][1] == "#"), line)
        goes_on = (len(line) - len(line.rstrip("\\"))) % 2
        pieces.append(line[:-1] if goes_on else line)
        if not goes_on:
            yield number - len(pieces) + 1, "".join(pieces)
            pieces = []
    yield number, "".join(pieces)


def _until(end: str, lines: _Lines) -> list[str]:
    body = []
    for _, line in lines:
        if (request := _REQUEST.match(line)) and request[1] == end:
            break
        body.append(line.replace("\\\\", "\\"))
    return body


def _number(expression: str) -> int:
    """Work out a sum from left to right, as roff does: 1+2*3 is 9. An unset register is 0."""
    total, sign = 0, "+"
    outer = []  # the total and the sign before each bracket that is open
    for token in _IN_A_SUM.findall(re.sub(rf"\\n[-+]?{_NAME}", "0", expression)):
        if token in _OPERATORS:
            sign = token
        elif token == "(":
            outer.append((total, sign))
            total, sign = 0, "+"
        elif token != ")":
            total = int(_OPERATORS[sign](total, int(token)))
        elif outer:
            before, sign = outer.pop()
            total = int(_OPERATORS[sign](before, total))
        total = max(-_MAX_NUMBER, min(total, _MAX_NUMBER))
    return total
