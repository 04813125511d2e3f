# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The text of a line: its words, and marks for what their look or a control says."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count

from ...guessing.menus import ONLY_LINKS
from ..writer import fenced
from .math import formula
from .tree import BREAKS, CELLS, CODE, Node

_SPACED = {*"button label textarea option td th".split()}
_MARKED = {"~~", "sup", "sub", "q"}
_WHOLE = {*"img input select svg math m:math mml:math".split()}  # Their children are not text.
_SPACE = re.compile("[ \t\r\f]{2,}|[\t\r\f]")
_SELF_LINK = {*"¶§#🔗↩", "↩\ufe0e", "\uf0c1"}  # what a link to a heading, or back to a note, shows
_ADDRESS = re.compile(r"://|www\.|@")
_INDEX_ENTRY = re.compile(r"[^\0]{1,80},\s*\0\W*")  # with a \0 for each link


class Line:
    """Gathers the text of what it is shown. Each block in that starts a new line."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.links: list[tuple[int, int]] = []  # as ranges of the pieces
        self.anchors: list[tuple[int, str]] = []  # each with the number of pieces before it
        self.pictures: list[str] = []
        self.choices: list[str] = []  # of drop-down menus, which go after the line
        self.in_code = False
        self.numbers: Iterator[int] | None = None  # of the items of the list that is open
        self.list_attrs: dict[str, str] = {}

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
        children = _without_copies(parent) if "math" in parent.holds else parent.children
        for node in children:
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
        elif "break" in node.holds:
            self.walk(node)
        elif node.tag == "a":
            self.link(node)
        elif node.tag in _MARKED:
            self.mark(node)
        else:
            self.walk(node)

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
        whole = "".join(self.pieces[start:])
        if text := whole.strip():
            before, _, after = whole.partition(text)
            marked = _marked(node.tag, text, "".join(self.pieces[start - 1 : start]) + before)
            self.pieces[start:] = [before + marked + after] + [""] * (len(self.pieces) - start - 1)

    def shown_by(self, node: Node) -> str:
        if node.tag == "select":
            options = [
                (option.text(), "selected" in option.attrs) for option in node.find("option")
            ]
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
            self.pieces.append(f"\n{fenced(Code(node).text())}\n")
            return
        if node.tag == "br" or not "".join(self.pieces[-1:]).endswith("\n"):
            self.pieces.append("\n")
        self.pieces.append(self.number(node))
        self.walk_list(node)
        if node.tag != "br":
            self.pieces.append("\n")

    def walk_list(self, node: Node) -> None:
        """Walk a block, and number its items if it is an ordered list."""
        outer = self.numbers, self.list_attrs
        if node.tag == "ul":
            self.numbers = None
        elif node.tag == "ol":
            first = len(node.elements()) if "reversed" in node.attrs else 1
            self.list_attrs = node.attrs
            self.count_from(integer(node.attrs.get("start", ""), first))
        self.walk(node)
        if node.tag in ("ul", "ol"):
            self.numbers, self.list_attrs = outer

    def count_from(self, number: int) -> None:
        self.numbers = count(number, -1 if "reversed" in self.list_attrs else 1)

    def number(self, node: Node) -> str:
        if node.tag != "li" or self.numbers is None:
            return ""
        if node.attrs.get("value"):
            self.count_from(integer(node.attrs["value"]))
        return f"{_numeral(next(self.numbers), self.list_attrs.get('type', ''))}. "


class Code(Line):
    """The text of an element, with its spaces and line ends."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.in_code = True
        self.walk(node)


def integer(text: str, default: int = 1) -> int:
    digits = re.match(r"\s*(-?[0-9]{1,9})", text)
    return int(digits[1]) if digits else default


def _without_copies(parent: Node) -> list[Node | str]:
    """KaTeX and MathJax draw a formula beside its MathML, and hide that from screen readers."""
    copies = [node for node in parent.elements() if node.attrs.get("aria-hidden") == "true"]
    is_wrapper = parent.tag not in BREAKS and parent.tag not in CELLS and len(copies) == 1
    if not is_wrapper or copies[0].find("math") or not parent.find("math"):
        return parent.children
    return [child for child in parent.children if child is not copies[0]]


def _filled_in(attrs: dict[str, str]) -> str:
    kind = attrs.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return "[x]" if "checked" in attrs else "[ ]"
    value = "" if kind in ("hidden", "password") else " ".join(attrs.get("value", "").split())
    return f"[{value}]" if value else ""


def _marked(tag: str, text: str, before: str) -> str:
    """Unmarked, 10<sup>5</sup> would be 105, 11<sub>2</sub> 112, and <del>20</del>15 2015."""
    if tag == "sub":
        return "_" * before[-1:].isdigit() + text
    if tag == "sup":
        return f"^{text}" if re.fullmatch(r"[-+−]?\w+|\[.*\]|\W", text) else f"^({text})"
    return f"“{text}”" if tag == "q" else f"~~{text}~~"


def _numeral(number: int, kind: str) -> str:
    """Write an item's number as a list of this `type` shows it."""
    if kind in ("a", "A") and 1 <= number <= 26:
        return chr(ord(kind) + number - 1)
    if kind in ("i", "I") and 1 <= number < 40:
        roman = "x" * (number // 10) + ",i,ii,iii,iv,v,vi,vii,viii,ix".split(",")[number % 10]
        return roman.upper() if kind == "I" else roman
    return str(number)
