# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
r"""A man page as `man` prints it, with its sections, and its options as terms.

>>> part = read(".TH PUMP 8\n.SH OPTIONS\n.TP\n.BI \\-\\-prime \" seconds\"\nFills the inlet.")
>>> part.title, part.content
('PUMP(8)', '# OPTIONS\n\n--prime seconds\n: Fills the inlet.')
"""

from __future__ import annotations

import re

from ..parts import Part
from . import mdoc, tables
from .escapes import unescape
from .page import Page
from .roff import Line, Source, arguments

_TITLE_LINE = re.compile(r"(?m)^\.[ \t]*(?:TH|Dt)[ \t]+\S")
_ALIAS = re.compile(r"""(?:[.']\\".*\n)*\.so \S+(?:\r?\n\.\\"[^\r\n]*(?![^\r\n]))*\s*""")
_HEAD_CHARS = 100_000  # in which the title is looked for

_STRUCTURE = {*"TH SH SS PP P LP HP SY YS TP TQ IP RS RE TS".split()}
_LAYOUT = {*"nf fi EX EE br ti sp tr UR UE MT ME".split()}
_ALTERNATING = {*"BI BR IB IR RB RI".split()}
# Requests that print nothing. Any request that is not known prints its arguments.
_SILENT = set(
    """ad af bd blm bp c2 cc ce ch char cp cs cu da defcolor di ec em eo ev fam fchar fcolor fl fp
    fspecial ft ftr gcolor hc hcode hla hlm hw hy hym hys in it itc kern lf lg ll ls lt mc mk mso
    na ne nh nm nn ns pc pl pn po ps rchar rm rn rs rt schar shift special ss ta tc tm tm1 ul vs
    warn wh AT DT EN EQ IX LINKSTYLE PD PU UC UN""".split()
)
_MAX_TERM_CHARS = 200  # of a paragraph that is a term only because an indent follows


def is_man_page(text: str) -> bool:
    """Say whether a text has a man page's title line, or only stands for another page."""
    return bool(_TITLE_LINE.search(text, 0, _HEAD_CHARS) or _ALIAS.fullmatch(text, 0, _HEAD_CHARS))


def read(text: str) -> Part:
    reader = _Reader(text.removeprefix("\ufeff").replace("\0", ""))
    for line in reader.lines:
        reader.read(line)
    reader.mdoc.heading("Sh", [])  # which ends all that is open
    return reader.page.writer.finish(reader.page.title)


class _Reader:
    """The macros of man(7), and the requests that break lines."""

    def __init__(self, text: str) -> None:
        self.page = Page()
        self.mdoc = mdoc.Mdoc(self.page)
        self.is_mdoc = re.search(r"(?m)^\.(?:Dt|Sh) ", text) and not re.search(r"(?m)^\.TH ", text)
        self.waiting = ""  # the macro that takes the next line as its words
        self.address = ""  # of the link that is open
        self.swaps: dict[int, str] = {}  # of characters, by .tr
        self.lines = Source(text, {*_STRUCTURE, *_LAYOUT, "TE", "URL", "MTO"}).lines

    def read(self, line: Line) -> None:
        self.page.number = line.number
        if line.request in _STRUCTURE:
            self.structure(line)
        elif line.request in _LAYOUT or not (line.request or line.rest.strip()):
            self.layout(line.request or "sp", line.rest)
        elif self.is_mdoc and line.request in mdoc.NAMES:
            self.mdoc.read(line)
        elif text := self.text_of(line):
            if text[0] == " ":
                self.page.break_line()
            self.add(text, line.rest.rstrip('"').endswith("\\c"))

    def text_of(self, line: Line) -> str:
        name = line.request
        if name in _SILENT or name in _LAYOUT or (name in _STRUCTURE and name != "IP"):
            return ""
        if self.is_mdoc and name in mdoc.NAMES:
            return self.mdoc.text(name, arguments(line.rest))
        text = unescape(_printed(name, arguments(line.rest)) if name else line.rest)
        return text.translate(self.swaps) if self.swaps else text

    def add(self, text: str, goes_on: bool = False) -> None:
        page = self.page
        page.add(text)
        page.is_glued = goes_on
        if self.waiting and not goes_on:
            if self.waiting in ("SH", "SS"):
                page.heading(1 if self.waiting == "SH" else 2, page.take(), page.start)
            else:
                page.tag(page.take())
            self.waiting = ""

    def structure(self, line: Line) -> None:
        page, name, words = self.page, line.request, arguments(line.rest)
        if name == "TH":
            page.name(list(map(unescape, words)))
            page.end_paragraph()
        elif name in ("SH", "SS"):
            page.end_section()
            self.waiting = name
            if words:
                self.add(self.text_of(Line(0, "", " ".join(words))))
        elif name == "IP" and not self.text_of(line).strip():
            page.end_paragraph()  # The definition goes on.
        elif name in ("TP", "TQ", "IP"):
            page.begin_item()
            self.waiting = name
            if name == "IP":
                self.add(self.text_of(line))
        elif name == "RS":
            self.indent()
        elif name == "RE":
            page.outdent()
        elif name == "TS":
            self.table()
        else:
            page.end_definition()
            self.waiting = ""
            if name == "SY":
                self.add(unescape(" ".join(words)))

    def layout(self, name: str, rest: str) -> None:
        if name in ("br", "ti"):
            self.page.break_line()
        elif name in ("nf", "fi", "EX", "EE"):
            self.page.set_filled(name in ("fi", "EE"))
        elif name in ("UR", "MT"):
            self.address = f"<{unescape(' '.join(arguments(rest)))}>"
        elif name in ("UE", "ME"):
            self.add(self.address + unescape(" ".join(arguments(rest))))
            self.address = ""
        elif name == "tr":
            pairs = unescape(rest)
            self.swaps.update(zip(map(ord, pairs[::2]), pairs[1::2] + " "))
        elif self.page.is_filled:  # What is left is a blank line.
            self.page.end_paragraph()
        elif self.page.pieces:
            self.page.add("")

    def indent(self) -> None:
        """DocBook and Asciidoctor write an option as a short paragraph just above an indent."""
        page, text = self.page, "".join(self.page.pieces).strip()
        is_short = 0 < len(text) <= _MAX_TERM_CHARS and not re.search(r"\w[.:]$", text)
        is_in_item = page.terms or page.bullet or len(page.indents) in page.defining
        is_term = is_short and page.is_filled and not is_in_item
        if is_term:
            page.terms += [(page.start, name) for name in page.take().split("\n")]
        page.indent(holds_definition=is_term)

    def table(self) -> None:
        self.page.end_paragraph()
        header, rows = tables.read(self.lines, self.text_of)
        self.page.open_definition()
        self.page.writer.place(f":{self.page.number}")
        if any(row.cells[1:] for row in rows):
            places = (f":{row.line}" for row in rows)
            self.page.writer.table([r.cells for r in header], [r.cells for r in rows], places)
        else:  # a box around a note
            self.page.writer.paragraph("\n".join(" ".join(row.cells) for row in header + rows))


def _printed(request: str, words: list[str]) -> str:
    """Return the text of a macro that goes on with the paragraph."""
    first, second, third = [*words, "", "", ""][:3]
    if request in _ALTERNATING:
        return "".join(words)
    forms = {
        "IP": first,  # The second is its width.
        "MR": f"{first}({second}){third}",
        "OP": f"[{' '.join(words)}]",
        "so": f"See {first}.",
        **dict.fromkeys(["URL", "MTO"], f"{second} <{first}>{third}".lstrip()),
    }
    return forms.get(request, " ".join(words))
