# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A Word file's text, as it would read with all tracked changes accepted."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from ..mail.mime import SUFFIXES
from ..office import drawings
from ..office.package import UNSEEN, Links, Package, find, is_on, value
from ..office.text import Run, aside, in_font, join, sign
from ..parts import Part
from ..skipped import Refused
from ..writer import Writer
from .blocks import Block, one_line, write
from .fields import Field, drawn, step
from .math import equation
from .numerals import numeral
from .styles import Lists, Properties, properties, styles
from .tables import Tables

_MAX_DEFINITIONS = 50_000  # of styles, and of lists; each costs far more than its XML
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnoteReference": "decimal", "endnoteReference": "lowerRoman"}
_MARGINS = {"headerReference": "Page header", "footerReference": "Page footer"}
_EQUATIONS = "oMathPara", "oMath"
_ASIDES = {"drawing", "pict", "object", "txbxContent", "p", "tbl", *_NOTES}
# Text that some program put outside any paragraph is read as one.
_BLOCKS = "p", "tbl", "bookmarkStart", "altChunk", "r", "t", *_EQUATIONS


def read(data: bytes, most: int) -> list[Part]:
    package = Package(data, most)
    tree = package.xml(package.main)
    if tree.find("body") is None:
        raise Refused("it is not a Word document")
    document = _Document(package)
    blocks = document.story(tree, package.parts, headings=True)

    writer = Writer()
    for line in _margins(tree, document):  # They come first, so as to stand under no heading.
        writer.paragraph(line)
    write(blocks, writer)
    package.chars.spend(writer.length - package.chars.used)  # The marks count too.
    title = document.title or package.title()
    return [writer.finish(title), *_merged_in(package, document.merged_in)]


def _margins(tree: Element, document: _Document) -> list[str]:
    """Return each page header and footer once, unless it is only the number of a page."""
    package = document.package
    references = [item for tag in _MARGINS for item in tree.iter(tag)]
    labels = {package.parts.get(item.get("id", "")): _MARGINS[item.tag] for item in references}
    lines = []
    for name in filter(None, labels):
        margin = package.xml(name)
        text = one_line(document.story(margin, package.links(name)))
        has_field = any(item.tag in ("fldChar", "fldSimple") for item in margin.iter())
        if not (has_field and re.fullmatch(r"\W*\d{1,3}\W*", text)):
            lines.append(aside(labels[name], text))
    return list(dict.fromkeys(lines))


def _merged_in(package: Package, names: list[str]) -> list[Part]:
    """Word goes by a part's content type, whatever its name. A web archive has a mail's form."""
    types = {}  # by the part's name from "/" on, or by its extension
    for item in package.xml("[Content_Types].xml" if names else None):
        kind = item.get("ContentType", "").rpartition("/")[2].removesuffix(".main+xml")
        types[item.get("PartName", item.get("Extension", "")).lower()] = kind
    parts = []
    for name in dict.fromkeys(names):
        stem, suffix = posixpath.splitext(posixpath.basename(name))
        kind = types.get("/" + name.lower()) or types.get(suffix[1:].lower(), "")
        suffix = SUFFIXES.get(kind, ".eml" if suffix.lower() in (".mht", ".mhtml") else suffix)
        parts.append(Part(package.unpack(name), attachment=stem + suffix))
    return parts


class _Line:
    """What a paragraph has given so far."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.asides: list[Block] = []  # notes, comments and boxes, to follow it
        self.bookmarks: list[Block] = []
        self.is_bold = True

    def rest(self) -> list[Block]:
        """Return text whose paragraph has lost its end, and has no other to run on into."""
        text = join(self.runs)
        return [Block(text), *self.asides] if text.strip() else self.asides


class _Document:
    """Counts list items and notes as it meets them."""

    def __init__(self, package: Package) -> None:
        self.package = package
        tree, lists = (package.xml(package.parts.get(x)) for x in ("styles", "numbering"))
        if max(len(tree), len(lists)) > _MAX_DEFINITIONS:
            raise Refused(f"it defines over {_MAX_DEFINITIONS:,} styles or lists")
        self.styles = styles(tree)
        language = value(tree, "docDefaults/rPrDefault/rPr/lang") or "en"
        self.lists = Lists(lists, self.styles, language)
        self.tables = Tables(package, self.styles, self.blocks)
        self.notes: dict[tuple[str, str | None], tuple[Element, Links]] = {}
        for name in filter(None, map(package.parts.get, ("footnotes", "endnotes", "comments"))):
            links = package.links(name)
            for note in package.xml(name):
                self.notes[note.tag + "Reference", note.get("id")] = note, links
        self.note_counts = dict.fromkeys(_NOTES, 0)
        self.title = ""
        self.merged_in: list[str] = []  # whole files, which Word merges in when it opens this one
        self.fields, self.links = [Field()], package.parts  # of the story that is being read

    def story(self, root: Element, links: Links, headings: bool = False) -> list[Block]:
        """Read a text that stands by itself: the body, a note, a comment or a page header."""
        outer = self.fields, self.links
        self.fields, self.links = [Field()], links
        blocks = self.blocks(root, headings)
        if self.fields[-1].in_code:
            raise Refused("it is damaged: a field never ends")
        self.fields, self.links = outer
        return blocks if headings else [block for block in blocks if block.kind != "place"]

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
                blocks += line.rest() + self.tables.blocks(element, headings)
                line = _Line()
            else:
                style = self.styles.get(value(element, "pPr/pStyle"), {})
                for item in element if element.tag == "p" else [element]:
                    self.inline(item, style, line)
                if _has_mark(element, style, bool(line.runs)):  # Or it runs on into the next.
                    blocks += self.paragraph(element, style, line, headings) + line.asides
                    line = _Line()
        blocks += line.rest()
        return [block for n, block in enumerate(blocks) if not _repeats_caption(blocks, n)]

    def paragraph(self, p: Element, style: Properties, line: _Line, headings: bool) -> list[Block]:
        own = properties(p)
        marker, text = self.lists.count(own, style), join(line.runs)
        self.package.chars.spend(len(marker))
        kind = style.get("kind", "text")
        if kind == "code":
            return [Block(text, kind, 0, line.is_bold)]
        if not text.strip():
            return []
        if style.get("name") == "title" and not self.title:
            self.title = " ".join("".join(run.text for run in line.runs).split())
        level = int(own.get("outlineLvl", style.get("outlineLvl", 9))) + 1  # 10 is body text
        if kind == "menu":  # Word draws these dots.
            text = " .... ".join(text.rsplit("\t", 1))
        elif headings and 0 < level < 10:
            kind = "heading"
        elif _only_points_within(p):
            kind = "menu"
        elif marker:
            kind = "item"
        text = f"{marker} {text}" if marker else text
        return [*line.bookmarks[:1], Block(text, kind, level, line.is_bold)]

    def inline(self, element: Element, look: Properties, line: _Line) -> None:
        """Add an element to a line. One that no rule names gives the text that it holds."""
        tag = element.tag
        if tag == "r":
            look = look | self.styles.get(value(element, "rPr/rStyle") or "", {})
            look |= properties(element)
        if tag in ("t", "sym") or tag in _SIGNS:
            self.add(_characters(element, look), look, line)
        elif tag in ("fldChar", "instrText"):
            self.add(step(self.fields, element), look, line)
        elif tag == "fldSimple" and not len(element):
            self.add(drawn(element.get("instr", "")), look, line)
        elif tag == "bookmarkStart":
            line.bookmarks += _place(element)
        elif tag in _EQUATIONS:
            self.add(equation(element, lambda run: self.text_of(run, look, line)), {}, line)
        elif tag == "commentReference" or (tag in _NOTES and self.is_seen(look)):
            self.note(element, line)  # Old versions of Word hide a comment's mark, but show it.
        elif tag in _ASIDES:
            line.asides += self.drawing(element) if self.is_seen(look) else []
        elif tag not in UNSEEN:
            for child in element:
                self.inline(child, look, line)

    def is_seen(self, look: Properties) -> bool:
        return not (self.fields[-1].in_code or is_on(look.get("vanish")))

    def add(self, text: str, look: Properties, line: _Line) -> None:
        if text and self.is_seen(look):
            self.package.chars.spend(len(text))
            self.fields[-1].has_result = True
            line.is_bold &= text.isspace() or is_on(look.get("b"))
            is_struck = is_on(look.get("strike")) or is_on(look.get("dstrike"))
            line.runs.append(Run(text, is_struck, look.get("vertAlign", "")))

    def text_of(self, run: Element, look: Properties, line: _Line) -> str:
        start = len(line.runs)
        self.inline(run, look, line)
        own, line.runs[start:] = line.runs[start:], []
        return join(own)

    def note(self, reference: Element, line: _Line) -> None:
        """Each note and comment is read once, so none can loop."""
        found = self.notes.pop((reference.tag, reference.get("id")), None)
        if found and reference.tag in _NOTES:
            self.note_counts[reference.tag] += 1
            label = f"[^{numeral(self.note_counts[reference.tag], _NOTES[reference.tag])}]"
            line.runs.append(Run(label))
            blocks = self.story(*found)
            words = blocks.pop(0).text if blocks and blocks[0].kind == "text" else ""
            line.asides += [Block(f"{label}: {words}"), *blocks]
        elif found:
            text = aside("Comment", one_line(self.story(*found)), found[0].get("author", "")[:100])
            line.asides += [Block(text)] if text else []

    def drawing(self, element: Element) -> list[Block]:
        """Return the words in a drawing, or else its alt text."""
        blocks: list[Block] = []
        for item in find([element], "txbxContent", "p", "tbl", "textpath", "chart", "relIds"):
            if item.tag in ("chart", "relIds"):
                blocks += self.plain(drawings.linked(self.package, self.links, item, True))
            elif item.tag == "textpath":  # WordArt, as in a watermark
                blocks += self.plain([item.get("string", "")])
            else:
                blocks += self.blocks([item])
        if any(block.kind != "place" for block in blocks):
            return blocks
        return self.plain([drawings.description(element)], "picture")

    def plain(self, texts: list[str], kind: str = "text") -> list[Block]:
        self.package.chars.spend(sum(map(len, texts)))
        return [Block(text, kind) for text in texts if text.strip()]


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
    return [Block(name, "place")] if 0 < len(name) < 256 and name != "_GoBack" else []


def _has_mark(paragraph: Element, style: Properties, has_text: bool) -> bool:
    """Say whether the mark that ends a paragraph is still there."""
    if value(paragraph, "pPr/rPr/del") or value(paragraph, "pPr/rPr/moveFrom"):
        return False
    return has_text or not is_on(value(paragraph, "pPr/rPr/vanish") or style.get("vanish"))


def _only_points_within(paragraph: Element) -> bool:
    """Say whether all of a paragraph is a link to a bookmark, as in a list of contents."""
    with_text = (child for child in paragraph if next(child.iter("t"), None) is not None)
    is_inward = ("anchor" in child.attrib and "id" not in child.attrib for child in with_text)
    return paragraph.find("hyperlink") is not None and all(is_inward)


def _repeats_caption(blocks: list[Block], n: int) -> bool:
    """Say whether a block is alt text that a caption, above or below, says too."""
    block = blocks[n]
    if block.kind != "picture":
        return False
    near = [b for b in blocks[max(0, n - 1) : n + 3] if b.kind not in ("picture", "place")]
    return any(b.text.rstrip().endswith(block.text) for b in near)
