# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""HTML as a tree, with the end tags that a writer may leave out supplied."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Collection, Iterator
from html.parser import HTMLParser

from ..skipped import Allowance, Refused

HEADINGS = {*"h1 h2 h3 h4 h5 h6".split()}
CODE = {"pre", "xmp", "listing"}
ROW_GROUPS, CELLS = {"thead", "tbody", "tfoot"}, {"td", "th"}
# A blank line sets off a block. The others only start a line.
BLOCKS = {
    *"p div section article main aside header footer nav ul ol dl dd table blockquote hr".split(),
    *"address center details dialog dir fieldset figure form hgroup menu search body".split(),
    *HEADINGS,
    *CODE,
}
LINES = {*"br li dt tr caption figcaption legend summary".split(), *ROW_GROUPS}
BREAKS = BLOCKS | LINES

_VOID = {*"area base br col embed frame hr img input link meta param source track wbr".split()}
_UNSEEN = {*"script style template title rt rp datalist".split()}
_TABLE_PARTS = {"tr", *ROW_GROUPS, *CELLS}
_NOTED = {*"table th main article math img svg text option p li".split(), *HEADINGS, *CODE}
_SCOPE = "table", "template"  # No tag inside these ends an element outside.
# For a start tag: the open elements that it ends, and those that it does not look beyond.
_ENDS: dict[str, tuple[Collection[str], Collection[str]]] = {
    "a": (["a"], BREAKS),
    "li": (["li"], ["ul", "ol", "menu"]),
    "option": (["option"], ()),
    "optgroup": (["optgroup"], ()),
    **dict.fromkeys(["dt", "dd"], (["dt", "dd"], ["dl"])),
    **dict.fromkeys(["rt", "rp", "rb"], (["rt", "rp"], ())),
    **dict.fromkeys(HEADINGS, (HEADINGS, ())),
}
_ENDS_ALL_INSIDE = {"del", "s", "strike", *BREAKS, *_TABLE_PARTS, *_UNSEEN}
_OUTLASTS_A_FONT = {"ol", "dl", *HEADINGS, *CODE}
_MAX_DEPTH = 120  # so that time stays linear, and a walk can recurse
_MAX_ELEMENTS = 3_000_000  # so that the tree fits in memory


class Node:
    __slots__ = "tag", "attrs", "children", "anchor", "marker", "holds", "size", "is_closed"

    def __init__(self, tag: str, attrs: dict[str, str]) -> None:
        self.tag, self.attrs = tag, attrs
        self.children: list[Node | str] = []
        self.anchor = ""  # its id or name, unless an earlier element has that too
        self.marker = ""  # what stands before it, if it is an item of an ordered list
        # The tags of _NOTED inside it, and "break" if anything in it starts a line.
        self.holds: frozenset[str] = frozenset()
        self.size = 0  # characters of text inside it, less the space around each piece
        self.is_closed = False  # The markup says where it ends.

    def elements(self, tags: Collection[str] = ()) -> list[Node]:
        return [x for x in self.children if isinstance(x, Node) and (not tags or x.tag in tags)]

    def descendants(self) -> Iterator[Node | str]:
        """Yield all that is inside, in the order of the page."""
        waiting = self.children[::-1]
        while waiting:
            yield (child := waiting.pop())
            if isinstance(child, Node):
                waiting += reversed(child.children)

    def find(self, *tags: str) -> Iterator[Node]:
        """Yield the outermost elements with these tags. Only the first need be a noted one."""
        for node in self.elements():
            if node.tag in tags:
                yield node
            elif tags[0] in node.holds:
                yield from node.find(*tags)

    def text(self, gap: str = "") -> str:
        pieces = (piece for piece in self.descendants() if isinstance(piece, str))
        return " ".join(gap.join(pieces).split())


class Tree(HTMLParser):
    """A page's `root`, `title` and `styles`. The tree lacks what browsers never show."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.root, self.title = Node("", {}), ""
        self.styles: list[str] = []
        self.open = [self.root]
        self.counts: Counter[str] = Counter()  # of the open elements' tags
        self.anchors: set[str] = set()
        self.elements = Allowance(_MAX_ELEMENTS, "it has over {} elements")
        self.has_mathml = "<math" in markup
        try:
            self.feed(markup)
        except (AssertionError, NotImplementedError) as error:  # how html.parser gives up
            raise Refused(f"broken HTML on line {self.getpos()[0]}: {error}") from None
        # What is left is unfinished markup. close() can take quadratic time over it.
        self.handle_data(html.unescape(self.rawdata))
        self.unwind(1)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.elements.spend(1)
        if len(self.open) > _MAX_DEPTH:  # as after many a <font> that is never closed
            self.unwind(_MAX_DEPTH // 2)
        self.end_before(tag)
        self.push(Node(tag, {name: value or "" for name, value in reversed(attrs)}))
        if tag in _VOID:
            self.pop().is_closed = True

    def end_before(self, tag: str) -> None:
        if tag in BREAKS or tag == "span":
            self.end_unfinished()
        if tag in BLOCKS and self.open[-1].tag == "p":
            self.pop().is_closed = True
        if tag in _ENDS:
            self.end(*_ENDS[tag], is_closed=tag != "a")
        elif tag in _TABLE_PARTS and self.counts["table"]:
            self.make_way_in_table(tag)

    def end_unfinished(self) -> None:
        """End what cannot hold ordinary HTML."""
        if self.counts["svg"] and not self.counts["foreignobject"]:
            self.end(["svg"])
        if self.counts["title"]:
            self.end(["title"])

    def make_way_in_table(self, tag: str) -> None:
        parents = {*_SCOPE, *(() if tag in ROW_GROUPS else ROW_GROUPS)}
        if tag in CELLS:
            parents.add("tr")
        while self.open[-1].tag not in parents:
            self.pop()
        if tag in CELLS and self.open[-1].tag != "tr":
            self.push(Node("tr", {}))

    def push(self, node: Node) -> None:
        name = node.attrs.get("id") or (node.tag == "a" and node.attrs.get("name"))
        if name and name not in self.anchors:  # A browser goes to the first of a name.
            node.anchor = name
            self.anchors.add(name)
        if node.tag in BREAKS:
            self.note("break")
        if node.tag in _NOTED:
            self.note(node.tag)
        if node.attrs.get("role") == "main":
            self.note("main")
        self.open.append(node)
        self.counts[node.tag] += 1

    def note(self, tag: str) -> None:
        for node in reversed(self.open):
            if tag in node.holds:
                return  # So do all above it.
            node.holds |= {tag}

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag not in _VOID:
            self.pop().is_closed = True

    def handle_endtag(self, tag: str) -> None:
        if tag == self.open[-1].tag:
            self.pop().is_closed = True
        elif tag in ("br", "p") and not self.counts[tag]:
            self.handle_startendtag(tag, [])
        elif tag in HEADINGS:
            self.end(HEADINGS)
        elif tag in _ENDS_ALL_INSIDE:
            self.end([tag])
        else:  # In <b><h2>a</b>b</h2>, the heading goes on.
            self.end([tag], _OUTLASTS_A_FONT)

    def end(
        self, tags: Collection[str], within: Collection[str] = (), is_closed: bool = True
    ) -> None:
        """End the innermost of these tags and all inside it, unless it is outside `within`."""
        if not any(self.counts[tag] for tag in tags):
            return
        for depth in range(len(self.open) - 1, 0, -1):
            node = self.open[depth]
            if node.tag in tags:
                node.is_closed = is_closed
                self.unwind(depth)
                return
            if node.tag in within or (node.tag in _SCOPE and "template" not in tags):
                return

    def unwind(self, depth: int) -> None:
        while len(self.open) > depth:
            self.pop()

    def pop(self) -> Node:
        node = self.open.pop()
        self.counts[node.tag] -= 1
        if node.tag in _TABLE_PARTS:
            node.is_closed = True
        if node.tag not in _UNSEEN or self.is_shown_after_all(node):
            self.open[-1].children.append(node)
            self.open[-1].size += node.size
        elif node.tag == "style":
            self.styles.append(node.text())
        elif node.tag == "title" and self.counts["svg"]:
            self.open[-1].attrs.setdefault("alt", node.text())
        elif node.tag == "title":
            self.title = self.title or node.text()
        return node

    def is_shown_after_all(self, node: Node) -> bool:
        """MathJax draws the TeX in a script. Once it has, the page has the formula as MathML."""
        is_tex = node.attrs.get("type", "").startswith("math/tex") and not self.has_mathml
        return is_tex or "shadowrootmode" in node.attrs

    def handle_data(self, data: str) -> None:
        node = self.open[-1]
        node.children.append(data)
        node.size += len(data.strip())

    def parse_marked_section(self, i: int, report: int = 1) -> int:
        """Read `<![...>` as browsers do, as a comment, but keep the text of XHTML's CDATA."""
        is_text = self.rawdata.startswith("<![CDATA[", i)
        closing = "]]>" if is_text else ">"
        end = self.rawdata.find(closing, i)
        if end >= 0 and is_text:
            self.handle_data(self.rawdata[i + len("<![CDATA[") : end])
        return end + len(closing) if end >= 0 else -1
