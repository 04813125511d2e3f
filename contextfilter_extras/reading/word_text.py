# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A walk through a Word file's text, as it would read with all tracked changes accepted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from . import office_drawings
from .office import Links, Package, is_on, value
from .office_text import Run, aside, in_font, join, sign
from .parts import Refused
from .word_blocks import UNSEEN, Block, Paragraph, find, kind_of, one_line
from .word_fields import Fields, drawn
from .word_math import equation
from .word_styles import Lists, Properties, numeral, properties, styles
from .word_tables import Tables

_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnoteReference": "decimal", "endnoteReference": "lowerRoman"}
_EQUATIONS = "oMathPara", "oMath"
_CHARACTERS = {"t", "sym", *_SIGNS}
_INSERTS = {"fldChar", "instrText", "bookmarkStart", "commentReference", *_EQUATIONS, *_NOTES}
_INSERTS |= {"drawing", "pict", "object", "txbxContent", "p", "tbl"}
# Text that some program put outside any paragraph is read as one.
_BLOCKS = "p", "tbl", "bookmarkStart", "altChunk", "r", "t", *_EQUATIONS


@dataclass
class _Line:
    """What a paragraph has given so far."""

    runs: list[Run] = field(default_factory=list)
    asides: list[Block] = field(default_factory=list)  # notes, comments and boxes, to follow it
    bookmarks: list[Block] = field(default_factory=list)


class Document:
    """Counts list items and notes as it meets them."""

    def __init__(self, package: Package) -> None:
        self.package = package
        self.styles = styles(package.xml(package.parts.get("styles")))
        self.lists = Lists(package.xml(package.parts.get("numbering")), self.styles)
        self.tables = Tables(package, self.styles, self.blocks)
        self.notes: dict[tuple[str, str | None], tuple[Element, Links]] = {}
        for name in filter(None, map(package.parts.get, ("footnotes", "endnotes", "comments"))):
            links = package.links(name)
            for note in package.xml(name):
                self.notes[note.tag + "Reference", note.get("id")] = note, links
        self.note_counts = dict.fromkeys(_NOTES, 0)
        self.title = ""
        self.merged_in: list[str] = []  # whole files, which Word merges in when it opens this one
        self.fields, self.links = Fields(), package.parts  # of the story that is being read

    # ---- Blocks ---------------------------------------------------------------------------------

    def story(self, root: Element, links: Links, headings: bool = False) -> list[Block]:
        """Read a text that stands by itself: the body, a note, a comment or a page header."""
        outer = self.fields, self.links
        self.fields, self.links = Fields(), links
        blocks = self.blocks(root, headings)
        if self.fields.in_code:
            raise Refused("it is damaged: a field never ends")
        self.fields, self.links = outer
        return blocks if headings else [block for block in blocks if kind_of(block) != "place"]

    def blocks(self, parent: Iterable[Element], headings: bool = False) -> list[Block]:
        """Read paragraphs and tables. A heading in a box would claim the text after the box."""
        blocks: list[Block] = []
        line = _Line()
        for element in find(parent, *_BLOCKS):
            if element.tag == "bookmarkStart":
                blocks += _place(element)
            elif element.tag == "altChunk":
                self.merged_in.append(self.links[element.attrib["id"]])
            elif element.tag == "tbl":
                blocks += self.rest(line) + self.tables.blocks(element, headings)
                line = _Line()
            else:
                style = self.styles.get(value(element, "pPr/pStyle"), {})
                for item in element if element.tag == "p" else [element]:
                    self.inline(item, style, line)
                if _has_mark(element, style, bool(line.runs)):  # Or it runs on into the next.
                    blocks += self.paragraph(element, style, line, headings)
                    line = _Line()
        return _without_repeated_alt_text(blocks + self.rest(line))

    def rest(self, line: _Line) -> list[Block]:
        """Return text whose paragraph has lost its end, and has no other to run on into."""
        text = join(line.runs) if line.runs else ""
        return [Paragraph(text), *line.asides] if text.strip() else line.asides

    def paragraph(
        self, element: Element, style: Properties, line: _Line, headings: bool
    ) -> list[Block]:
        own = properties(element)
        marker, text = self.lists.count(own, style), join(line.runs)
        self.package.chars.spend(len(marker))
        kind = style.get("kind", "text")
        if kind == "code":
            return [Paragraph(text, kind), *line.asides]
        if not text.strip():
            return line.asides
        if style.get("name") == "title" and not self.title:
            self.title = " ".join("".join(run.text for run in line.runs).split())
        level = int(own.get("outlineLvl", style.get("outlineLvl", 9))) + 1  # 10 is body text
        paragraph = _paragraph(element, marker, text, kind, level if headings else 10)
        return [*line.bookmarks[:1], paragraph, *line.asides]

    # ---- Within a paragraph ---------------------------------------------------------------------

    def inline(self, element: Element, look: Properties, line: _Line) -> None:
        """Add an element to a line. One that no rule names gives the text that it holds."""
        tag = element.tag
        if tag == "r":
            look = look | self.styles.get(value(element, "rPr/rStyle") or "", {})
            look |= properties(element)
        if tag in _CHARACTERS:
            self.add(_characters(element, look), look, line)
        elif tag in _INSERTS:
            self.insert(element, look, line)
        elif tag == "fldSimple" and not len(element):
            self.add(drawn(element.get("instr", "")), look, line)
        elif tag not in UNSEEN:
            for child in element:
                self.inline(child, look, line)

    def insert(self, element: Element, look: Properties, line: _Line) -> None:
        tag = element.tag
        if tag in ("fldChar", "instrText"):
            self.add(self.fields.step(element), look, line)
        elif tag == "bookmarkStart":
            line.bookmarks += _place(element)
        elif tag in _EQUATIONS:
            self.add(equation(element, lambda run: self.text_of(run, look, line)), {}, line)
        elif tag == "commentReference":  # Old versions of Word hide this mark, but not the comment.
            self.comment(element, line)
        elif self.is_seen(look):
            self.set_aside(element, line)

    def is_seen(self, look: Properties) -> bool:
        return not (self.fields.in_code or is_on(look.get("vanish")))

    def add(self, text: str, look: Properties, line: _Line) -> None:
        if text and self.is_seen(look):
            self.package.chars.spend(len(text))
            self.fields.open[-1].has_result = True
            is_struck = is_on(look.get("strike")) or is_on(look.get("dstrike"))
            line.runs.append(Run(text, is_struck, look.get("vertAlign", "")))

    def text_of(self, run: Element, look: Properties, line: _Line) -> str:
        own = _Line([], line.asides, line.bookmarks)
        self.inline(run, look, own)
        return join(own.runs)

    # ---- What follows its paragraph -------------------------------------------------------------

    def set_aside(self, element: Element, line: _Line) -> None:
        if element.tag in _NOTES:
            self.note(element, line)
            return
        blocks = self.drawing([element])
        if not any(kind_of(block) != "place" for block in blocks):
            blocks = self.plain([office_drawings.description(element)], "picture")
        line.asides += blocks

    def drawing(self, parent: Iterable[Element]) -> list[Block]:
        blocks: list[Block] = []
        for item in find(parent, "txbxContent", "p", "tbl", "textpath", "chart", "relIds"):
            if item.tag in ("chart", "relIds"):
                blocks += self.plain(office_drawings.linked(self.package, self.links, item, True))
            elif item.tag == "textpath":  # WordArt, as in a watermark
                blocks += self.plain([item.get("string", "")])
            else:
                blocks += self.blocks([item])
        return blocks

    def plain(self, texts: list[str], kind: str = "text") -> list[Block]:
        self.package.chars.spend(sum(map(len, texts)))
        return [Paragraph(text, kind) for text in texts if text.strip()]

    def note(self, reference: Element, line: _Line) -> None:
        """Each note is read once, so none can loop."""
        if found := self.notes.pop((reference.tag, reference.get("id")), None):
            self.note_counts[reference.tag] += 1
            label = f"[^{numeral(self.note_counts[reference.tag], _NOTES[reference.tag])}]"
            line.runs.append(Run(label))
            blocks = self.story(*found)
            first = blocks.pop(0) if blocks and kind_of(blocks[0]) == "text" else None
            words = first.text if isinstance(first, Paragraph) else ""
            line.asides += [Paragraph(f"{label}: {words}"), *blocks]

    def comment(self, reference: Element, line: _Line) -> None:
        if found := self.notes.pop((reference.tag, reference.get("id")), None):
            text = aside("Comment", one_line(self.story(*found)), found[0].get("author", "")[:100])
            line.asides += [Paragraph(text)] if text else []


def _characters(item: Element, look: Properties) -> str:
    if item.tag == "sym":
        return sign(int(item.get("char", "0"), 16), item.get("font", ""))
    if item.tag != "t":
        return _SIGNS[item.tag]
    text = (item.text or "").replace("\n", " ")
    font = look.get("ascii", "")
    return in_font(text, font if text.isascii() else look.get("hAnsi", font))


def _place(bookmark: Element) -> list[Block]:
    name = bookmark.get("name", "")
    # Word moves _GoBack to each edit, and allows 40 characters.
    return [Paragraph(name, "place")] if 0 < len(name) < 256 and name != "_GoBack" else []


def _has_mark(paragraph: Element, style: Properties, has_text: bool) -> bool:
    """Say whether the mark that ends a paragraph is still there."""
    if value(paragraph, "pPr/rPr/del") or value(paragraph, "pPr/rPr/moveFrom"):
        return False
    return has_text or not is_on(value(paragraph, "pPr/rPr/vanish") or style.get("vanish"))


def _paragraph(element: Element, marker: str, text: str, kind: str, level: int) -> Paragraph:
    if kind == "menu":  # Word draws these dots.
        return Paragraph(f"{marker} " + " .... ".join(text.rsplit("\t", 1)), kind)
    if 0 < level < 10:
        return Paragraph(f"{marker} {text}", "heading", level)
    if _only_points_within(element):
        return Paragraph(f"{marker} {text}", "menu")
    return Paragraph(f"{marker} {text}", "item") if marker else Paragraph(text, kind)


def _only_points_within(paragraph: Element) -> bool:
    """Say whether all of a paragraph is a link to a bookmark, as in a list of contents."""
    if paragraph.find("hyperlink") is None:
        return False
    with_text = [child for child in paragraph if next(child.iter("t"), None) is not None]
    return all("anchor" in child.attrib and "id" not in child.attrib for child in with_text)


def _without_repeated_alt_text(blocks: list[Block]) -> list[Block]:
    """Drop a picture's description where its caption, above or below, says the same."""
    if "picture" not in map(kind_of, blocks):
        return blocks

    def is_repeat(n: int, block: Block) -> bool:
        if not isinstance(block, Paragraph) or block.kind != "picture":
            return False
        near = [b for b in blocks[max(0, n - 1) : n + 3] if kind_of(b) not in ("picture", "place")]
        return any(isinstance(b, Paragraph) and b.text.rstrip().endswith(block.text) for b in near)

    return [block for n, block in enumerate(blocks) if not is_repeat(n, block)]
