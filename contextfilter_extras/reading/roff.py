# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""As much of roff as man pages need: comments, strings, a page's own macros, plain conditions.

Registers are not computed. Each counts as 0, but for those that say that this is groff.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import repeat
from typing import NamedTuple

from .parts import Refused
from .roff_escapes import NAME, bare, unescape

_MAX_DEPTH = 20  # of macros, strings and conditions inside one another
_BUILT_IN = (
    'R ® Tm ™ lq “ rq ” Lq “ Rq ” q " .T utf8 Lt < Gt > Le ≤ Ge ≥ Ne ≠ Pm ± Am & Ba |'.split()
)
_COMMENT = re.compile(r'(\\[^"#])|\\["#].*')
_REQUEST = re.compile(r"[.'][ \t]*([^\s\\]*)[ \t]*(.*)")
_ARGUMENT = re.compile(r'"((?:""|[^"])*)"?|((?:\\.?|[^ \t\\])+)')
_STRING = re.compile(rf"\\(?:\*({NAME})|.)")
_REGISTER = re.compile(rf"\\n[-+]?({NAME})")
_CONDITION = re.compile(
    r"""(?P<negated>!?) (?:
        (?P<device>[ntoev]) (?![a-z])
      | (?P<test>[cdrmFS]) [ ]* (?P<name>(?:\\[^{]|[^\s\\])+)
      | (?P<quote>['"|/]) (?P<left>.*?) (?P=quote) (?P<right>.*?) (?P=quote)
      | (?P<sum> (?:\\[^{]|[^\s\\])* )
    ) \s* (?P<body>.*)""",
    re.VERBOSE,
)
_IN_A_MACRO = re.compile(
    r"\\\$([0-9*@])|\\n(?:\(\.\$|\[\.\$\])"
)  # an argument, all, or their count
_SHIFT = re.compile(r"\.\s*shift\b\s*([0-9]?)")
_COMPARISON = re.compile(r"\(*(\d{1,9})[a-z]?(?:([<>=]=?)(\d{1,9})[a-z]?)?\)*")


class Line(NamedTuple):
    number: int  # in the source
    request: str  # without its dot; "" for text
    rest: str  # with its escapes


def arguments(rest: str) -> list[str]:
    return [plain or quoted.replace('""', '"') for quoted, plain in _ARGUMENT.findall(rest)]


class Source:
    """Gives the lines that are left to print. The page cannot redefine the macros in `fixed`."""

    def __init__(self, text: str, fixed: Collection[str]) -> None:
        self.fixed = fixed
        self.strings = dict(zip(_BUILT_IN[::2], _BUILT_IN[1::2]))
        self.macros: dict[str, list[str]] = {}
        self.elses: list[bool] = []  # what each .el that is to come will do
        self.room = 1_000_000 + 10 * len(text)  # for all that macros and strings expand to
        self.lines = self.run(_logical_lines(text), 0)

    def run(self, lines: Iterator[tuple[int, str]], depth: int) -> Iterator[Line]:
        for number, line in lines:
            yield from self.run_line(number, line, lines, depth)

    def run_line(
        self, number: int, line: str, lines: Iterator[tuple[int, str]], depth: int
    ) -> Iterator[Line]:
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
        elif name or not request:
            yield Line(number, name, self.expand(rest))

    def chosen(self, name: str, rest: str, lines: Iterator[tuple[int, str]]) -> str:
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
        if match is None:
            return False, ""
        if match["device"]:
            holds = match["device"] in "no"  # A page is read as a terminal shows it.
        elif match["test"]:
            name = match["name"]
            holds = match["test"] == "c" or name in self.macros or name in self.strings
        elif match["quote"]:
            holds = unescape(self.expand(match["left"])) == unescape(self.expand(match["right"]))
        else:
            holds = _is_true(match["sum"])
        return holds != bool(match["negated"]), match["body"]

    def define(self, request: str, rest: str, lines: Iterator[tuple[int, str]]) -> None:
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

    def call(self, name: str, given: list[str]) -> Iterator[str]:
        def argument(match: re.Match[str]) -> str:
            if not match[1]:
                return str(len(given))
            if match[1].isdigit():
                return self.spend([name, *given[:9], *[""] * 9][int(match[1])])
            return self.spend(" ".join(f'"{x}"' if match[1] == "@" else x for x in given))

        for line in self.macros[name]:
            if shift := _SHIFT.match(self.spend(line)):
                self.room -= len(given)
                del given[: int(shift[1] or 1)]
            yield _IN_A_MACRO.sub(argument, line)

    def expand(self, text: str, depth: int = 0) -> str:
        def value(match: re.Match[str]) -> str:
            if not match[1]:
                return match[0]
            return self.expand(self.spend(self.strings.get(bare(match[1]), "")), depth + 1)

        return _STRING.sub(value, text) if "\\*" in text and depth < _MAX_DEPTH else text

    def spend(self, text: str) -> str:
        self.room -= len(text) + 1
        if self.room < 0:
            raise Refused("its macros or strings expand to over ten times its size")
        return text


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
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


def _until(end: str, lines: Iterator[tuple[int, str]]) -> list[str]:
    body = []
    for _, line in lines:
        if (request := _REQUEST.match(line)) and request[1] == end:
            break
        body.append(line.replace("\\\\", "\\"))
    return body


def _is_true(expression: str) -> bool:
    """Work out a number, or one comparison. Anything harder is taken as false."""
    numbers = _REGISTER.sub(
        lambda m: {".g": "1", ".H": "24", ".V": "40"}.get(bare(m[1]), "0"), expression
    )
    match = _COMPARISON.fullmatch(numbers)
    if not match:
        return False
    left, right, operator = int(match[1]), int(match[3] or 0), match[2] or ">"
    return ("<" if left < right else ">" if left > right else "=") in operator
