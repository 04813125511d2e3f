# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A Word file as HTML, reading as it would with all tracked changes accepted."""

from __future__ import annotations

import html
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from .office import Package, is_on, value
from .parts import Part, Refused
from .word_styles import Lists, Properties, numeral, properties, styles

_MAX_COLUMNS = 1_000
_UNSEEN = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr"}  # rt is a reading aid over a word
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnoteReference": "decimal", "endnoteReference": "lowerRoman"}
# Unmarked, a half would read 12, and two cubed 23.
_MATH = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "deg": "[{}]"}
_MATH |= {"rad": "√({})", "d": "({})", "lim": "_({})", "mr": "[{}]", "e": "{}"}
# Symbol fonts put their signs at the codes of other characters.
_SYMBOLS = {
    "Symbol": dict(zip("abgdlmpsDW£³¹»±´¸°®-", "αβγδλμπσΔΩ≤≥≠≈±×÷°→−")),
    "Wingdings": dict(zip("ûüýþ¨oàè", "✗✓☒☑☐☐→→")),
}


def read(data: bytes, most: int) -> list[Part]:
    package = Package(data, most)
    body = package.xml(package.main).find("body")
    if body is None:
        raise Refused("it is not a Word document")
    document = _Document(package)
    markup = document.blocks(body, headings=True)
    if document.in_code[-1]:
        raise Refused("it is damaged: a field never ends")
    # Word splits text at will, and knows items but not lists.
    markup = re.sub(r"</(sup|sub|s|ul)>\n?<\1>", "", markup).replace("</pre><pre>", "\n")
    parts = [Part(markup, ".html", document.title or package.title())]
    for chunk in body.iter("altChunk"):  # a whole file, which Word merges in when it opens this
        name = package.parts[chunk.attrib["id"]]
        parts.append(Part(package.unpack(name), attachment=posixpath.basename(name)))
    return parts


@dataclass
class _Cell:
    markup: str
    columns: int
    rows: int = 1


class _Document:
    """A walk in reading order, which counts list items and notes as it meets them."""

    def __init__(self, package: Package) -> None:
        self.chars = package.chars
        self.styles = styles(package.xml(package.parts.get("styles")))
        self.lists = Lists(package.xml(package.parts.get("numbering")), self.styles)
        self.notes = {
            (note.tag + "Reference", note.get("id")): note
            for kind in ("footnotes", "endnotes")
            for note in package.xml(package.parts.get(kind))
        }
        self.note_counts = dict.fromkeys(_NOTES, 0)
        self.in_code = [False]  # for each open field, whether we are in its code or an outer one's
        self.title = ""

    def blocks(self, parent: Element, headings: bool = False) -> str:
        """Write paragraphs and tables. A heading in a box would claim the text after the box."""
        written = []
        text: list[str] = []
        asides: list[str] = []  # notes and text boxes, which follow their paragraph
        blocks = list(_find(parent, "p", "tbl"))
        for block, following in zip(blocks, [*blocks[1:], Element("end")]):
            if block.tag == "tbl":
                written.append(self.table(block, headings))
                continue
            style = self.styles.get(value(block, "pPr/pStyle"), {})
            text += filter(None, [self.inline(block, style, asides)])
            if not _has_mark(block, style, bool(text)) and (following.tag == "p" or not text):
                continue  # It runs on into the next paragraph, and takes no number.
            written += [self.paragraph(block, style, "".join(text), headings), *asides]
            text, asides = [], []
        return "".join(written + asides)

    def paragraph(self, element: Element, style: Properties, text: str, headings: bool) -> str:
        own = properties(element)
        marker = self.escape(self.lists.count(own, style))
        if not text.strip():
            return ""
        if style.get("name") == "title" and not self.title:
            self.title = " ".join(html.unescape(re.sub("<[^>]*>", "", text)).split())
        level = int((style | own).get("outlineLvl", 9)) + 1  # 10 is body text
        return _wrap(marker, text, style, level if headings else 10)

    def inline(self, parent: Element, style: Properties, asides: list[str]) -> str:
        written = []
        for element in _find(parent, "r", "naryPr", *_MATH):
            if element.tag == "r":
                written.append(self.run(element, style, asides))
            elif element.tag == "naryPr":  # the sign of a sum or an integral
                written.append(self.escape(value(element, "chr") or "∫"))
            elif text := self.inline(element, style, asides):
                written.append(_MATH[element.tag].format(text))
        return (", " if parent.tag in ("d", "mr") else "").join(written)

    def run(self, run: Element, style: Properties, asides: list[str]) -> str:
        look = style | self.styles.get(value(run, "rPr/rStyle") or "", {}) | properties(run)
        written = []
        for item in _find(run, "t", "sym", "fldChar", "txbxContent", *_SIGNS, *_NOTES):
            if item.tag == "fldChar":
                self.field(item.get("fldCharType"))
            elif self.in_code[-1] or is_on(look.get("vanish")):
                continue
            elif item.tag == "txbxContent":
                asides.append(self.blocks(item))
            elif item.tag in _NOTES:
                written.append(self.note(item, asides))
            else:
                written.append(_mark_up(self.escape(_characters(item)), look))
        return "".join(written)

    def field(self, step: str | None) -> None:
        """A field is a code and then its result. Even the result of a field in a code is code."""
        if step == "begin":
            self.in_code.append(True)
        elif step == "separate" and len(self.in_code) > 1:
            self.in_code[-1] = self.in_code[-2]
        elif step == "end" and len(self.in_code) > 1:
            self.in_code.pop()

    def note(self, reference: Element, asides: list[str]) -> str:
        """Return a note's label, and set its text aside. Each is written once, so none can loop."""
        note = self.notes.pop((reference.tag, reference.get("id")), None)
        if note is None:
            return ""
        self.note_counts[reference.tag] += 1
        label = f"[^{numeral(self.note_counts[reference.tag], _NOTES[reference.tag])}]"
        asides.append(re.sub(r"^(<p>)?\s*", rf"\1{label}: ", self.blocks(note), count=1))
        return label

    def table(self, table: Element, headings: bool) -> str:
        rows = [row for row in _find(table, "tr") if not value(row, "trPr/del")]
        grid = []
        above: dict[int, _Cell] = {}
        for row in rows:
            cells, above = self.row(row, above, headings)
            grid.append(cells)

        head = ""
        body: list[str] = []
        for row, cells in zip(rows, grid):
            if not body and is_on(value(row, "trPr/tblHeader")):
                head += _row(cells, "th")
            else:
                body.append(_row(cells, "td"))
        head = f"<thead>{head}</thead>" if head else ""
        return f"<table>{head}{''.join(body)}</table>\n"

    def row(
        self, row: Element, above: dict[int, _Cell], headings: bool
    ) -> tuple[list[_Cell], dict[int, _Cell]]:
        """Return the cells that start in this row, and by column all those that reach it."""
        column = max(0, int(value(row, "trPr/gridBefore") or 0))
        cells = [_Cell("", column)] if column else []
        reaching = {}
        elements = list(_find(row, "tc"))
        for element in elements:
            span = max(1, int(value(element, "tcPr/gridSpan") or 1))
            if column + span > _MAX_COLUMNS:
                raise Refused(f"a table has over {_MAX_COLUMNS:,} columns")
            # A row of one cell only frames its text, which may have real headings.
            cell = _Cell(self.blocks(element, headings and len(elements) == 1), span)
            if value(element, "tcPr/vMerge") not in (None, "restart") and column in above:
                cell = above[column]
                cell.rows += 1
            else:
                cells.append(cell)
            reaching[column] = cell
            column += span
        return cells, reaching

    def escape(self, text: str) -> str:
        self.chars.spend(len(text))
        escaped = html.escape(text, quote=False)
        self.chars.spend(len(escaped) - len(text))
        return escaped


def _find(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the outermost elements with these tags, through links, insertions and controls."""
    children = list(parent)
    if parent.tag == "AlternateContent":  # the same thing, for newer and for older programs
        children = [child for child in children if child.find(".//t") is not None][:1]
    for child in children:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _find(child, *tags)


def _has_mark(paragraph: Element, style: Properties, has_text: bool) -> bool:
    """Say whether the mark that ends a paragraph is still there."""
    if value(paragraph, "pPr/rPr/del") or value(paragraph, "pPr/rPr/moveFrom"):
        return False
    return has_text or not is_on(value(paragraph, "pPr/rPr/vanish") or style.get("vanish"))


def _wrap(marker: str, text: str, style: Properties, level: int) -> str:
    if "code" in style:
        return f"<pre>{text}</pre>"
    if style.get("name", "").startswith("toc "):  # Word draws these dots; they mark a pointer.
        text = " .... ".join(text.rsplit("\t", 1))
    text = f"{marker} {text}".strip()
    if 0 < level < 10:
        return f"<h{min(level, 6)}>{' '.join(text.split())}</h{min(level, 6)}>\n"
    text = text.replace("\n", "<br>")
    return f"<ul><li>{text}</li></ul>\n" if marker else f"<p>{text}</p>\n"


def _characters(item: Element) -> str:
    if item.tag == "t":
        return (item.text or "").replace("\n", " ")
    if item.tag == "sym":  # Left out, 5 μg would read 5 g.
        code = int(item.get("char", "0"), 16) & 0xFFF
        return _SYMBOLS.get(item.get("font", ""), {}).get(chr(code), "\ufffd")
    return _SIGNS[item.tag]


def _mark_up(text: str, look: Properties) -> str:
    if not text.strip():
        return text
    if tag := {"superscript": "sup", "subscript": "sub"}.get(look.get("vertAlign", "")):
        text = f"<{tag}>{text}</{tag}>"
    if is_on(look.get("strike")) or is_on(look.get("dstrike")):
        text = f"<s>{text}</s>"
    return text


def _row(cells: list[_Cell], tag: str) -> str:
    written = []
    for cell in cells:
        spans = f' colspan="{cell.columns}"' if cell.columns > 1 else ""
        spans += f' rowspan="{cell.rows}"' if cell.rows > 1 else ""
        written.append(f"<{tag}{spans}>{cell.markup.strip()}</{tag}>")
    return f"<tr>{''.join(written)}</tr>\n"
