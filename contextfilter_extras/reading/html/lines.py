# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The text of a line: its words, and marks for what their look or a control says."""

from __future__ import annotations

import re

from ...guessing.menus import ONLY_LINKS
from ..word.numerals import numeral
from ..writer import fenced, marked
from .math import formula
from .tree import BREAKS, CODE, Node

_SPACED = {*"button label textarea option td th".split()}
_MARKED = {"a", "struck", "sup", "sub", "q"}
_WHOLE = {*"img input select svg math m:math mml:math".split()}  # Their children are not text.
_NUMERALS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_SPACE = re.compile("[ \t\r\f]{2,}|[\t\r\f]")
_SELF_LINK = {*"¶§#🔗↩", "↩\ufe0e", "\uf0c1"}  # what a link to a heading, or back to a note, shows
_ADDRESS = re.compile(r"://|www\.|@")
_INDEX_ENTRY = re.compile(r"[^\0]{1,80},\s*\0\W*")  # with a \0 for each link


class Line:
    """Gathers the text of what it is shown. Each block in that starts a new line."""

    def __init__(self, in_code: bool = False) -> None:
        self.pieces: list[str] = []
        self.links: list[tuple[int, int]] = []  # as ranges of the pieces
        self.anchors: list[tuple[int, str]] = []  # each with the number of pieces before it
        self.pictures: list[str] = []
        self.choices: list[str] = []  # of drop-down menus, which go after the line
        self.in_code = in_code

    def text(self) -> str:
        text = "".join(self.pieces)
        if self.in_code:
            return text
        text = _SPACE.sub(" ", text).strip()
        return text[1:-1] if self.pictures == [text] else text

    def points_elsewhere(self, is_item: bool) -> bool:
        """Say whether the line is nothing but links, or an index's entry: "seals, <a>Pumps</a>"."""
        if not self.links:
            return False
        pieces = self.pieces.copy()
        for start, end in self.links:
            pieces[start:end] = ["\0"] * (end - start)
        rest = "".join(pieces).strip()
        return bool(ONLY_LINKS.fullmatch(rest) or (is_item and _INDEX_ENTRY.fullmatch(rest)))

    def walk(self, parent: Node) -> None:
        if parent.tag == "ol":
            _number_items(parent)
        for node in parent.children:
            if isinstance(node, str):
                self.pieces.append(node if self.in_code else node.replace("\n", " "))
            elif node.tag in BREAKS:
                self.block(node)
            else:
                self.inline(node)

    def note_anchor(self, node: Node) -> None:
        if node.anchor:
            self.anchors.append((len(self.pieces), node.anchor))

    def inline(self, node: Node) -> None:
        self.note_anchor(node)
        if node.tag in _WHOLE and "break" not in node.holds:
            self.pieces.append(self.shown_by(node))
        elif node.tag in _SPACED:
            self.pieces.append(" ")
            self.walk(node)
            self.pieces.append(" ")
        elif "break" in node.holds or node.tag not in _MARKED:
            self.walk(node)
        elif node.tag == "a":
            self.link(node)
        else:
            self.mark(node)

    def link(self, node: Node) -> None:
        start, address = len(self.pieces), node.attrs.get("href", "")
        self.walk(node)
        text = "".join(self.pieces[start:]).strip()
        if "#" in address and text in _SELF_LINK:
            self.pieces[start:] = [""] * (len(self.pieces) - start)
        # An address or a phone number that is spelled out may be the answer.
        elif address and text and not (_ADDRESS.search(text) or address.startswith("tel:")):
            self.links.append((start, len(self.pieces)))

    def mark(self, node: Node) -> None:
        start = len(self.pieces)
        self.walk(node)
        if text := "".join(self.pieces[start:]):
            text = marked(text, node.tag, "".join(self.pieces[start - 1 : start]))
            self.pieces[start:] = [text] + [""] * (len(self.pieces) - start - 1)

    def shown_by(self, node: Node) -> str:
        if node.tag == "select":
            options = [(x.text(), "selected" in x.attrs) for x in node.find("option")]
            self.choices += [text for text, is_chosen in options if text and not is_chosen]
            return " " + "".join(f"[{text}] " for text, is_chosen in options if is_chosen)
        if node.tag == "input":
            return f" {_filled_in(node.attrs)} "
        return self.picture(node) if node.tag in ("img", "svg") else formula(node)

    def picture(self, node: Node) -> str:
        """Return a drawing's own words, or else the alt text in brackets."""
        labels = [label.text(" ") for label in node.find("text") if label.is_closed]
        if labels:
            return f" {' '.join(labels)} "
        is_icon = node.tag == "svg" and node.attrs.get("role") != "img"
        alt = "" if is_icon else " ".join(node.attrs.get("alt", "").split())
        self.pictures += [f"[{alt}]"] * bool(alt)
        return f"[{alt}]" if alt else ""

    def block(self, node: Node) -> None:
        self.note_anchor(node)
        if node.tag in CODE and not self.in_code:
            self.pieces.append(f"\n{fenced(code_of(node).text())}\n")
            return
        if node.tag == "br" or not "".join(self.pieces[-1:]).endswith("\n"):
            self.pieces.append("\n")
        self.pieces.append(node.marker)
        self.walk(node)
        if node.tag != "br":
            self.pieces.append("\n")


def code_of(node: Node) -> Line:
    """Gather the text of an element with its spaces and line ends."""
    line = Line(in_code=True)
    line.walk(node)
    return line


def _number_items(ordered: Node) -> None:
    items = [node for node in ordered.find("li", "ol", "ul") if node.tag == "li"]
    form = _NUMERALS.get(ordered.attrs.get("type", ""), "decimal")
    step = -1 if "reversed" in ordered.attrs else 1
    number = integer(ordered.attrs.get("start", ""), len(items) if step < 0 else 1)
    for item in items:
        number = integer(item.attrs.get("value", ""), number)
        item.marker = f"{numeral(number, form)}. "
        number += step


def integer(text: str, default: int = 1) -> int:
    digits = re.match(r"\s*(-?[0-9]{1,9})", text)
    return int(digits[1]) if digits else default


def _filled_in(attrs: dict[str, str]) -> str:
    kind = attrs.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return "[x]" if "checked" in attrs else "[ ]"
    value = "" if kind in ("hidden", "password") else " ".join(attrs.get("value", "").split())
    return f"[{value}]" if value else ""
