# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""As much of roff as man pages need: strings, registers, macros and conditions."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from itertools import repeat
from operator import add, eq, ge, gt, le, lt, mul, sub
from typing import NamedTuple

from ..skipped import Allowance, Refused
from .escapes import NAME, bare, unescape

_MAX_DEPTH = 20  # of macros, strings and conditions inside one another
_MAX_NUMBER = 999_999_999
_BUILT_IN = 'R ® Tm ™ lq “ rq ” Lq “ Rq ” q " .T utf8 Lt < Gt > Le ≤ Ge ≥ Ne ≠ Pm ± Am & Ba |'
_COMMENT = re.compile(r'(\\[^"#])|\\["#].*')
_REQUEST = re.compile(r"[.'][ \t]*([^\s\\]*)[ \t]*(.*)")
_ARGUMENT = re.compile(r'"((?:""|[^"])*)"?|((?:\\.?|[^ \t\\])+)')
_VARIABLE = re.compile(rf"\\(?:\*(?P<string>{NAME})|n(?P<sign>[-+]?)(?P<register>{NAME})|.)")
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
                string = self.strings.get(bare(match["string"]), "")
                return self.expand(self.spend(string), depth + 1)
            name = bare(match["register"] or " ")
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
    for token in _IN_A_SUM.findall(re.sub(rf"\\n[-+]?{NAME}", "0", expression)):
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
