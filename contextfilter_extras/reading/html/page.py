# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A web page as Markdown, less the furniture, with its outline.

>>> part = read("<nav>Home</nav><h2 id=fees>Fees</h2><p>Ten euros.")
>>> part.content, part.outline.places
('## Fees\\n\\nTen euros.', ((0, '#fees'),))
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import quote

from ...guessing.headings import BOXES
from ..parts import Part
from ..writer import Writer
from .furniture import remove_furniture
from .lines import Line, code_of
from .marks import drop_repeated_alt, mark_struck, struck_classes
from .tables import Run, Tables
from .tree import BLOCKS, CELLS, CODE, HEADINGS, Node, Tree

_MAX_TERM_CHARS = 1_000
_MAY_STRIKE = re.compile(r"(?i)<(?:del|s|strike)[\s>]")


def read(markup: str) -> Part:
    tree, writer = parse(markup), Writer()
    write_page(tree.root, writer)
    return writer.finish(tree.title)


def parse(markup: str, *, is_site: bool = True) -> Tree:
    """Return the tree of what is to be read. Only a site's page has furniture."""
    tree = Tree(markup.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    remove_furniture(tree.root, is_site)
    drop_repeated_alt(tree.root)
    if _MAY_STRIKE.search(markup) or "line-through" in markup.lower():
        mark_struck(tree.root, struck_classes(tree.styles))
    return tree


def write_page(root: Node, writer: Writer) -> None:
    _Page(writer).container(root)


class _Page(Line):
    """Gathers a line as its base does, and writes it at the edge of each block."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self.writer, self.tables = writer, Tables()
        self.goes_on = False  # No block has begun or ended since the last line.
        self.level = 0  # of the heading that the line is
        self.marker = ""  # an item's number, until its text comes
        self.in_item = self.in_link = False
        self.box_start = -1  # how much was written when the last box opened

    def end_line(self) -> bool:
        """Write what is gathered, and say whether that was anything."""
        if not (self.pieces or self.anchors):
            return False
        text = self.text()
        self.place_line()
        if text:
            self.write_line(self.marker + text)
        if self.anchors:
            self.place(self.anchors[-1][1])
        if self.choices:
            self.writer.paragraph(", ".join(self.choices))
        self.pieces, self.links, self.anchors, self.pictures, self.choices = [], [], [], [], []
        return bool(text)

    def write_line(self, text: str) -> None:
        if self.level:
            self.writer.heading(self.level, text)
        else:
            is_menu = self.in_link or self.points_elsewhere(self.in_item)
            self.writer.paragraph(text, is_item=self.goes_on, is_menu=is_menu)
        # If a heading is never closed, it is its first paragraph.
        self.goes_on, self.level, self.marker = not self.level, 0, ""

    def place_line(self) -> None:
        """An anchor leads to a line if it is before the first word, or anywhere in a heading."""
        if self.anchors:
            first = next((n for n, piece in enumerate(self.pieces) if piece.strip()), 0)
            before = [anchor for n, anchor in self.anchors if n <= first]
            if before or self.level:
                self.place(before[-1] if before else self.anchors[0][1])
            self.anchors = [] if self.level else self.anchors[len(before) :]

    def place(self, anchor: str) -> None:
        if anchor:
            self.writer.place(_fragment(anchor))

    def edge(self, node: Node) -> None:
        """Note that an element which starts a line begins or ends here."""
        if self.level and node.tag not in BLOCKS:
            self.pieces.append(" ")
            return
        has_text = self.end_line()
        if node.tag in BLOCKS or (node.tag == "br" and not has_text):
            self.goes_on = False

    def inline(self, node: Node) -> None:
        if node.tag == "a" and "break" in node.holds and node.is_closed and "href" in node.attrs:
            if not (self.level or any(piece.strip() for piece in self.pieces)):
                self.linked_blocks(node)
                return
        super().inline(node)

    def linked_blocks(self, node: Node) -> None:
        """Read a card that is one link. If it has paragraphs, it says more than where to go."""
        self.note_anchor(node)
        self.in_link = "p" not in node.holds and node.size < 200
        self.walk(node)
        self.links.append((0, len(self.pieces)))
        self.in_link = False

    def block(self, node: Node) -> None:
        self.edge(node)
        self.place(node.anchor)
        if node.tag == "br":
            return
        if node.tag in HEADINGS:
            self.heading(node)
        elif node.tag in CODE:
            self.code(node)
        elif node.tag == "table":
            self.table(node)
        elif node.tag == "dl":
            self.definitions(node)
        elif node.tag in ("blockquote", "aside"):
            self.inset(node)
        else:
            self.container(node)
        self.edge(node)

    def container(self, node: Node) -> None:
        was_in_item = self.in_item
        self.in_item = node.tag in ("li", "dt") or (was_in_item and node.tag != "p")
        self.marker += node.marker
        if not BOXES.isdisjoint(node.attrs.get("class", "").split()) and node.holds & HEADINGS:
            self.box_start = self.writer.length
        self.walk(node)
        self.edge(node)
        self.in_item, self.box_start = was_in_item, -1 if node.size else self.box_start
        if node.marker:
            self.marker = ""

    def heading(self, node: Node) -> None:
        # As a heading, a box's "Note" would claim all the text after the box too.
        titles_a_box = self.box_start == self.writer.length and node.tag != "h1"
        self.level = 0 if titles_a_box else int(node.tag[1])
        self.walk(node)
        self.end_line()
        self.level = 0

    def inset(self, node: Node) -> None:
        self.writer.open_aside("> " if node.tag == "blockquote" else "")
        self.walk(node)
        self.end_line()
        self.writer.close()

    def write_marker(self) -> None:
        self.writer.paragraph(self.marker)
        self.marker = ""

    def code(self, node: Node) -> None:
        code = code_of(node)
        self.write_marker()
        self.writer.code(code.text())
        self.place(code.anchors[-1][1] if code.anchors else "")

    def table(self, node: Node) -> None:
        self.write_marker()
        is_first = True
        for part in self.tables.read(node):
            if isinstance(part, Run):
                self.rows(part, is_first)
                is_first = False
            elif part.tag == "tr":
                self.layout(part)
            else:
                self.block(part)

    def rows(self, run: Run, is_first: bool) -> None:
        header, rows = [row.values for row in run.header], [row.values for row in run.rows]
        places = [row.anchor and _fragment(row.anchor) for row in run.rows]
        is_menu = not header and all(row.is_menu for row in run.rows)
        self.place(run.header[0].anchor if is_first and header else "")
        # A rule shows whoever has the text alone that a later header takes over.
        self.writer.table(header, rows, places, has_rule=not is_first, is_menu=is_menu)

    def layout(self, row: Node) -> None:
        """Read each cell as a part of the page. Headings side by side end with their cells."""
        cells = row.elements(CELLS)
        tag = "aside" if sum(bool(cell.holds & HEADINGS) for cell in cells) > 1 else "div"
        self.place(row.anchor)
        for cell in cells:
            cell.tag = tag
            self.block(cell)

    def definitions(self, node: Node) -> None:
        terms: list[Node] = []  # that wait for a definition
        is_defining = False
        for child in _entries(node):
            if isinstance(child, Node) and _is_term(child):
                terms.append(child)
            elif isinstance(child, Node) and (terms or is_defining) and _is_definition(child):
                self.define(terms, child)
                terms, is_defining = [], True
            elif not (child.size if isinstance(child, Node) else child.strip()):
                self.read_plainly([child])
            else:
                self.read_plainly([*terms, child])
                terms, is_defining = [], False
        self.read_plainly([*terms])

    def read_plainly(self, children: list[Node | str]) -> None:
        holder = Node("", {})
        holder.children = children
        self.walk(holder)

    def define(self, terms: list[Node], definition: Node) -> None:
        self.end_line()
        self.write_marker()
        if terms:
            line = Line()
            names = [_name(term, line) for term in terms]
            self.place(line.anchors[0][1] if line.anchors else "")
            self.writer.terms(names)
        self.writer.open_definition()
        self.block(definition)
        self.writer.close()


def _fragment(anchor: str) -> str:
    return "#" + quote(anchor, "!$&'()*+,;=:@/?", errors="replace")  # RFC 3986, 3.5


def _entries(node: Node) -> Iterator[Node | str]:
    """Yield what a definition list holds. A <div> may wrap each term with its definitions."""
    for child in node.children:
        if isinstance(child, Node) and child.tag == "div" and child.elements(["dt"]):
            mark = Node("span", {})
            mark.anchor = child.anchor
            yield mark
            yield from _entries(child)
        else:
            yield child


def _name(term: Node, line: Line) -> str:
    line.pieces, line.pictures = [], []
    line.note_anchor(term)
    line.walk(term)
    return " ".join([line.text(), *line.choices])


def _is_term(node: Node) -> bool:
    has_structure = node.holds & {"table", *HEADINGS, *CODE}
    return node.tag == "dt" and node.size <= _MAX_TERM_CHARS and not has_structure


def _is_definition(node: Node) -> bool:
    """A <dd> with only a list of further bare terms is a level of a contents list or an index."""
    if node.tag != "dd":
        return False
    inner = node.elements()
    if len(inner) == 1 and inner[0].tag == "dl" and inner[0].size == node.size:
        return any(map(_is_definition, inner[0].elements()))
    return True
