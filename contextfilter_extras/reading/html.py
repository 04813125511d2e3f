# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A web page as Markdown, less the furniture."""

from __future__ import annotations

import html
import re
from html.parser import HTMLParser

from .html_element import BOXES, HEADINGS, Element, integer, tidy
from .html_furniture import Furniture, is_hidden
from .html_tables import table_rows
from .parts import Part

MAX_CHARS = 50_000_000
_HIDDEN = {*"script style template svg title rt rp".split()}
_RENDERED = _HIDDEN | HEADINGS | {*"pre table dl dt dd sup sub del s strike".split()}
_ROW_GROUPS, _CELLS = {"thead", "tbody", "tfoot"}, {"td", "th"}
_TABLE_PARTS = {"tr", *_ROW_GROUPS, *_CELLS}
_BLOCKS = HEADINGS | set(
    """p div section article main aside header footer nav ul ol dl table pre blockquote hr
    address center details dialog dir fieldset figure form hgroup menu search body""".split()
)
_LINES = {*"li dt tr caption figcaption legend option optgroup summary".split()}
_SPACED = {*"button label select textarea input td th mi mn mo".split()}
_MAX_DEPTH = 40  # Deeper elements give their text, but no structure. So time stays linear.
_READS_AS_MARKDOWN = re.compile(r" ?(?:#+(?:\s|$)|```|~~~|<!--|[-=]{2,}\s*$)")


def read(markup: str) -> Part:
    title, text = _HtmlText().read(markup)
    return Part(text, ".md", title)


class _HtmlText(HTMLParser):
    """A page's text as Markdown. An open element gathers its text, and is rendered as it closes."""

    def read(self, markup: str) -> tuple[str, str]:
        """Return the title and the text."""
        self.title = ""
        self.opens_box = False  # the last start tag did
        self.open = [Element("")]
        self.lists: list[dict[str, str]] = []  # the open ones' attributes; `start` counts on
        self.marker = ""  # an item's number, until its text comes
        self.furniture = Furniture(markup)
        self.room = MAX_CHARS  # for rows, which spans can make far longer than their markup
        try:
            self.feed(markup)
        except (AssertionError, NotImplementedError) as error:  # how html.parser gives up
            raise ValueError(f"broken HTML on line {self.getpos()[0]}: {error}") from None
        # What is left is unfinished markup. close() can take quadratic time over it.
        self.handle_data(html.unescape(self.rawdata))
        while self.open[1:]:
            self.pop()
        return self.title, tidy(self.open[0]) or tidy(self.furniture.taken)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        self.close_before(tag)
        if tag in HEADINGS and self.opens_box:
            tag = "p"  # As a heading, a box's "Note" would claim all the text after the box too.
        self.opens_box = not BOXES.isdisjoint(given.get("class", "").split())
        if tag in _TABLE_PARTS and self.is_in("table"):
            self.start_in_table(tag, given)
        else:
            self.start(tag, given)

    def start(self, tag: str, given: dict[str, str]) -> None:
        if name := given.get("alt") or given.get("aria-label") or given.get("title"):
            self.open[-1].attrs["alt"] = name  # An icon's "Yes" stands for a cell with no text.
        self.separate(tag)
        self.furniture.start(tag, given, self.open[-1].parts)
        self.count_items(tag, given)
        if tag in _RENDERED and (len(self.open) < _MAX_DEPTH or tag in ("script", "style")):
            self.open.append(Element(tag))

    def close_before(self, tag: str) -> None:
        """Close what a writer may leave open."""
        if tag in _BLOCKS or tag in _LINES or tag in ("span", "br"):
            self.end("svg", "title")
        if tag in ("dt", "dd"):
            self.end("dt", "dd", within="dl")
        elif tag in ("rt", "rp", "rb"):
            self.end("rt", "rp")
        elif tag in HEADINGS:
            self.end(*HEADINGS)

    def start_in_table(self, tag: str, attrs: dict[str, str]) -> None:
        """Open a row or a cell. The edge of a group of rows is kept as a row without cells."""
        while self.open[-1].tag not in ("table", "tr" if tag in _CELLS else "table"):
            self.pop()
        if tag in _ROW_GROUPS:
            self.open[-1].children.append(Element("group"))
            return
        if tag in _CELLS and self.open[-1].tag == "table":
            self.open.append(Element("tr"))
        self.open.append(Element(tag, attrs))

    def count_items(self, tag: str, attrs: dict[str, str]) -> None:
        if tag in ("ol", "ul"):  # A list that counts down from its own length gets no numbers.
            start = "" if "reversed" in attrs else "1"
            self.lists.append({"start": start, **attrs} if tag == "ol" else {})
        elif tag == "li" and self.lists and self.lists[-1].get("start"):
            own = self.lists[-1]
            number = integer(attrs.get("value") or own["start"])
            own["start"] = str(number - 1 if "reversed" in own else number + 1)
            self.marker = f"{_numeral(number, own.get('type', ''))}. "
        elif tag in ("pre", "table") and self.marker:
            self.open[-1].parts.append(self.marker + "\n")
            self.marker = ""

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCKS or tag in _LINES:
            self.end("sup", "sub", "svg")
        elif tag in ("a", "span", "button"):
            self.end("svg")
        if tag in _ROW_GROUPS and self.is_in("table"):
            self.start_in_table(tag, {})
        elif tag in ("ol", "ul", "li"):
            self.marker = ""
            if tag != "li":
                del self.lists[-1:]
        self.end(*(HEADINGS if tag in HEADINGS else ["rt", "rp"] if tag == "ruby" else [tag]))
        self.furniture.end(tag)
        self.separate(tag)

    def handle_data(self, data: str) -> None:
        element = self.open[-1]
        last = element.parts[-1][-1] if element.parts else ""
        if not self.is_in("pre"):
            data = re.sub("[ \t\r\n]+", " ", data)
            if self.marker and data.strip() and element.tag not in _HIDDEN:
                data, self.marker = self.marker + data.lstrip(" "), ""
            if last in (" ", "\n"):
                data = data.lstrip(" ")
            if last in "\n" and element.tag in ("", "dd") and _READS_AS_MARKDOWN.match(data):
                data = "\\" + data.lstrip(" ")  # A root prompt must not become a heading.
        if data:
            element.parts.append(data)

    def separate(self, tag: str) -> None:
        parts = self.open[-1].parts
        if tag in _BLOCKS:
            parts.append("\n\n")
        elif tag == "br" or (tag in _LINES and parts and parts[-1][-1] != "\n"):
            parts.append("\n")
        elif tag in _SPACED:
            self.handle_data(" ")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        self.end(tag)

    def is_in(self, tag: str) -> bool:
        return tag in [element.tag for element in self.open]

    def end(self, *tags: str, within: str = "table") -> None:
        """Close the innermost of these tags and all inside it, unless it is outside `within`."""
        for depth, element in enumerate(reversed(self.open), 1):
            if element.tag in tags:
                for _ in range(depth):
                    self.pop()
            if element.tag in (*tags, within, "table"):
                return

    def pop(self) -> None:
        element, parent = self.open.pop(), self.open[-1]
        parent.holds |= {element.tag, *element.holds}
        # A hidden cell gives up its column, unless it is only invisible.
        is_gone = is_hidden(element.attrs) and "visibility" not in element.attrs.get("style", "")
        if element.tag in ("tr", "td", "th", "dt") and not is_gone:
            parent.children.append(element)
        if element.tag == "title" and not self.is_in("svg"):
            self.title = self.title or " ".join(tidy(element).split())
        elif element.tag == "table":
            parent.parts.append(tidy(element) + "\n\n")
            for row in table_rows(element):
                parent.parts.append(row + "\n")
                self.room -= len(row)
                if self.room < 0:
                    raise ValueError(f"its tables make over {MAX_CHARS:,} characters")
            parent.parts.append("\n")
        elif element.tag not in (*_HIDDEN, "tr", *_CELLS) and (text := _render(element, parent)):
            parent.parts.append(text)


def _render(element: Element, parent: Element) -> str:
    tag, text = element.tag, tidy(element)
    if not text:
        return " " if element.parts else ""
    if tag == "pre":
        code = "".join(element.parts).rstrip().lstrip("\r\n")
        fence = "`" * max(map(len, re.findall("`+", "`` " + code))) + "`"
        return f"{fence}\n{code}\n{fence}\n\n"
    if tag in HEADINGS or tag == "dt":  # One line. If it was never closed, its first paragraph.
        first, gap, rest = text.partition("\n\n")
        mark = "" if tag == "dt" else "#" * int(tag[1]) + " "
        return f"{mark}{' '.join(first.split())}{gap}{rest}\n"
    if tag == "dd" and parent.children:
        return ": " + text.replace("\n", "\n  ") + "\n\n"
    if tag in ("dl", "dd"):
        return f"\n{text}\n\n"
    space = " " if element.parts[-1][-1].isspace() else ""
    return _mark_inline(tag, text, "".join(parent.parts[-1:])) + space


def _mark_inline(tag: str, text: str, before: str) -> str:
    """Unmarked, 10<sup>5</sup> would be 105, 11<sub>2</sub> 112, and <del>20</del>15 2015."""
    if tag == "sub":
        return "_" * before[-1:].isdigit() + text
    if tag == "sup":
        return f"^{text}" if re.fullmatch(r"[-+−]?\w+|\[.*\]|\W", text) else f"^({text})"
    return f"~~{text}~~"


def _numeral(number: int, kind: str) -> str:
    """Write an item's number as a list of this `type` shows it."""
    if kind in ("a", "A") and 1 <= number <= 26:
        return chr(ord(kind) + number - 1)
    if kind in ("i", "I") and 1 <= number < 40:
        roman = "x" * (number // 10) + ",i,ii,iii,iv,v,vi,vii,viii,ix".split(",")[number % 10]
        return roman.upper() if kind == "I" else roman
    return str(number)
