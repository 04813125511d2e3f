# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The macros of mdoc(7), in which BSD's man pages are written."""

from __future__ import annotations

from dataclasses import dataclass, field

from .man_page import Page
from .mdoc_words import MACROS, Words
from .roff import Line, arguments
from .roff_escapes import unescape

_SILENT = {*"Bk Ek Bf Ef Db Tg".split()}
_OWN = {*"Dt Dd Os Sh Ss Pp Lp Bl It El Bd Ed Dl D1 Sm Rs Re Ex Rv".split()}
NAMES = MACROS | _SILENT | _OWN
_TAGGED = {*"-tag -hang -ohang -inset -diag".split()}


@dataclass
class _List:
    options: set[str]
    count: int = 0
    rows: list[tuple[int, str]] = field(default_factory=list)  # of columns, each with its line


class Mdoc:
    def __init__(self, page: Page) -> None:
        self.page, self.words = page, Words()
        self.lists: list[_List] = []
        self.section = ""
        self.in_tag = False  # An item's tag goes on, from .Xo to .Xc.

    def read(self, line: Line) -> None:
        name = line.request
        words = arguments(line.rest.replace("\t", " Ta ") if name == "It" else line.rest)
        if name in ("Dt", "Dd", "Os"):
            self.title(name, list(map(unescape, words)))
        elif name in ("Sh", "Ss"):
            self.heading(name, words)
        elif name in ("Bl", "It", "El"):
            self.list_part(name, words)
        elif name in ("Bd", "Ed", "Dl", "D1", "Pp", "Lp", "Rs", "Re"):
            self.display(name, words)
        elif name == "Sm":
            self.words.is_spaced = words == ["on"] or not (words or self.words.is_spaced)
            self.page.is_glued = False
        elif name not in _SILENT:
            self.add(name, words)

    def title(self, macro: str, words: list[str]) -> None:
        if macro == "Dt":
            self.page.name(words)
        else:  # The date may be written as $Mdocdate: May 1 2031 $.
            self.page.add(" ".join(word for word in words if "$" not in word))

    def text(self, macro: str, words: list[str]) -> str:
        return unescape(self.words.text(macro, words)).replace("\0", "")

    def add(self, macro: str, words: list[str]) -> None:
        page = self.page
        if macro in ("Nm", "Ft", "In", "Fd") and self.section == "SYNOPSIS":
            page.break_line()
        if macro == "An" and words[:1] in (["-split"], ["-nosplit"]):
            return
        text = unescape(self.words.text(macro, words))
        page.is_glued = page.is_glued or text.startswith("\0")
        page.add(text.replace("\0", "").strip(" "))
        page.is_glued = text.endswith("\0") or not self.words.is_spaced
        if self.in_tag and "Xc" in (macro, *words):
            self.end_tag()

    def heading(self, macro: str, words: list[str]) -> None:
        while self.lists:
            self.list_part("El", [])
        self.page.end_section()
        self.section = self.text("No", words)
        self.page.heading(1 if macro == "Sh" else 2, self.section, self.page.number)

    def display(self, macro: str, words: list[str]) -> None:
        page = self.page
        if self.lists and self.lists[-1].count and "-column" in self.lists[-1].options:
            page.add(self.text("No", words) if macro in ("Dl", "D1") else "")  # The row goes on.
            return
        page.end_paragraph()
        if macro in ("Bd", "Ed"):
            page.set_filled(not {"-literal", "-unfilled"}.intersection(words))
        elif macro in ("Dl", "D1"):
            page.set_filled(macro == "D1")
            page.add(self.text("No", words))
            page.end_paragraph()
            page.set_filled(True)

    def list_part(self, macro: str, words: list[str]) -> None:
        if macro == "Bl":
            self.page.indent()
            self.lists.append(_List(set(words)))
            return
        own = self.lists[-1] if self.lists else _List({"-tag"})
        if "-column" in own.options and self.page.pieces:
            own.rows.append((self.page.start, "".join(self.page.pieces)))
            self.page.pieces = []
        if macro == "It":
            self.item(own, words)
        elif self.lists:
            self.write_columns(self.lists.pop().rows)
            self.page.outdent()

    def item(self, own: _List, words: list[str]) -> None:
        self.page.begin_item()
        own.count += 1
        self.in_tag = bool(own.options & _TAGGED)
        if own.options & {"-enum", "-bullet", "-dash", "-hyphen"}:
            self.page.tag(f"{own.count}." if "-enum" in own.options else "•", self.page.number)
        self.add("No", words)
        if self.in_tag and "Xo" not in words:
            self.end_tag()

    def end_tag(self) -> None:
        self.in_tag = False
        self.page.tag(self.page.take(), self.page.start)

    def write_columns(self, rows: list[tuple[int, str]]) -> None:
        if rows:
            places = (f":{line}" for line, _ in rows)
            self.page.writer.table([], (row.split("\t") for _, row in rows), places)
