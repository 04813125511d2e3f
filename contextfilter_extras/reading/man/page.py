# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A man page as it is being printed: filled text, sections, and terms with their definitions."""

from __future__ import annotations

import re

from ..writer import Writer

_MAX_DEPTH = 20
_BULLET = re.compile(r"\W?|o|[(\[]?\d{1,3}[.)\]]|\(?[a-z]\)")  # which is no term


class Page:
    """Terms wait for the first words of their definition, so that several can share it."""

    def __init__(self) -> None:
        self.writer, self.title = Writer(), ""
        self.number = 0  # of the source's line that is being read
        self.pieces: list[str] = []  # of the paragraph
        self.start = 0  # its line
        self.is_filled = True  # Otherwise lines stay as they are, as in an example.
        self.is_glued = False  # The next words follow with no space.
        self.terms: list[tuple[int, str]] = []  # each with its line
        self.bullet = ""
        self.indents: list[bool] = []  # for each, whether the definition around it ends with it
        self.defining: set[int] = set()  # the depths of indent at which a definition is open

    def name(self, words: list[str]) -> None:
        """Take a title line. After the name and the section, it has the date and the version."""
        self.title = self.title or "".join([*words[:1], *(f"({x})" for x in words[1:2] if x)])
        self.add(", ".join(filter(None, words[2:])))

    def add(self, words: str) -> None:
        if not self.pieces:
            self.start = self.number
        elif not self.is_glued:
            self.pieces.append(" " if self.is_filled else "\n")
        self.pieces.append(words)
        self.is_glued = False

    def break_line(self) -> None:
        if self.pieces and self.is_filled:
            self.pieces.append("\n")

    def take(self) -> str:
        text, self.pieces = "".join(self.pieces), []
        if self.is_filled:
            return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
        return text

    def end_paragraph(self) -> None:
        text = self.take()
        if not text.strip():
            return
        self.open_definition()
        self.writer.place(f":{self.start}")
        self.writer.paragraph(self.bullet + text if self.is_filled else self.bullet)
        if not self.is_filled:
            self.writer.code(text)
        self.bullet = ""

    def set_filled(self, is_filled: bool) -> None:
        if is_filled != self.is_filled:
            self.end_paragraph()
            self.is_filled = is_filled

    def open_definition(self) -> None:
        if self.terms:
            self.writer.place(f":{self.terms[0][0]}")
            self.writer.terms([name for _, name in self.terms])
            self.terms = []
            if len(self.defining) < _MAX_DEPTH:
                self.writer.open_definition()
                self.defining.add(len(self.indents))

    def end_definition(self) -> None:
        self.end_paragraph()
        self.open_definition()  # Terms that got no definition are still said.
        if len(self.indents) in self.defining:
            self.defining.remove(len(self.indents))
            self.writer.close()
        self.writer.paragraph(self.bullet)
        self.bullet = ""

    def begin_item(self) -> None:
        self.end_paragraph()
        if not self.terms:
            self.end_definition()

    def tag(self, name: str) -> None:
        """Take what hangs to the left of an item."""
        name = " ".join(name.split())
        if not _BULLET.fullmatch(name):
            self.terms.append((self.start, name))
        elif name:
            self.end_definition()
            self.bullet = name + " "

    def indent(self, holds_definition: bool = False) -> None:
        self.end_paragraph()
        self.open_definition()
        self.indents.append(holds_definition)

    def outdent(self) -> None:
        self.end_paragraph()
        if self.indents:
            self.end_definition()
            if self.indents.pop():
                self.end_definition()

    def end_section(self) -> None:
        while self.indents:
            self.outdent()
        self.end_definition()
        self.is_filled = True

    def heading(self, level: int, name: str, line: int) -> None:
        self.writer.place(f":{line}")
        self.writer.heading(level, name)
