# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
r"""A man page as `man` prints it, with its sections, and its options as terms.

>>> part = read(".TH PUMP 8\n.SH OPTIONS\n.TP\n.BI \\-\\-prime \" seconds\"\nFills the inlet.")
>>> part.title, part.content
('PUMP(8)', '# OPTIONS\n\n--prime seconds\n: Fills the inlet.')
"""

from __future__ import annotations

import re
from collections.abc import Callable

from ..parts import Part
from . import mdoc
from . import tables as man_tables
from .escapes import unescape
from .page import Page
from .roff import Line, Source, arguments

_TITLE_LINE = re.compile(r"(?m)^\.[ \t]*(?:TH|Dt)[ \t]+\S")
_ALIAS = re.compile(r"""(?:[.']\\".*\n)*\.so \S+(?:\r?\n\.\\"[^\r\n]*(?![^\r\n]))*\s*""")
_HEAD_CHARS = 100_000  # in which the title is looked for

_ALTERNATING = {*"BI BR IB IR RB RI".split()}
# Requests that print nothing. Any request that is not known prints its arguments.
_SILENT = set(
    """ad af bd blm bp c2 cc ce char cs cu defcolor di DT ec em eo ev fam fchar fcolor fl fp ft
    ftr gcolor hc hcode hla hlm hw hy hym hys in it itc IX kern lf lg ll ls lt mk mso na ne nh nm
    nn ns pc PD pl pn po ps rchar rm rn rs rt schar shift ss ta tc tm tm1 UC AT ul vs warn
    wh ch da LINKSTYLE PU EQ EN""".split()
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
        self.is_mdoc = bool(
            re.search(r"(?m)^\.(?:Dt|Sh) ", text) and not re.search(r"(?m)^\.TH ", text)
        )
        self.waiting = ""  # the macro that takes the next line as its words
        self.address = ""  # of the link that is open
        self.swaps: dict[int, str] = {}  # of characters, by .tr
        self.macros: dict[str, Callable[[Line], None]] = {
            name: method
            for names, method in [
                ("TH", self.title),
                ("SH SS", self.heading),
                ("PP P LP HP SY YS", self.paragraph),
                ("TP TQ IP", self.item),
                ("RS RE", self.indent),
                ("nf fi EX EE br ti sp", self.layout),
                ("UR UE MT ME", self.link),
                ("TS", self.table),
                ("tr", self.translate),
            ]
            for name in names.split()
        }
        self.lines = Source(text, {*self.macros, "TE", "URL", "MTO"}).lines

    def read(self, line: Line) -> None:
        self.page.number = line.number
        if line.request in self.macros:
            self.macros[line.request](line)
        elif self.is_mdoc and line.request in mdoc.NAMES:
            self.mdoc.read(line)
        elif not (line.request or line.rest.strip()):
            self.layout(line._replace(request="sp"))
        elif text := self.text_of(line):
            if text[0] == " ":
                self.page.break_line()
            self.add(text, line.rest.rstrip('"').endswith("\\c"))

    def text_of(self, line: Line) -> str:
        if not line.request:
            text = line.rest
        elif line.request in _SILENT or (line.request in self.macros and line.request != "IP"):
            return ""
        elif self.is_mdoc and line.request in mdoc.NAMES:
            return self.mdoc.text(line.request, arguments(line.rest))
        else:
            text = _printed(line.request, arguments(line.rest))
        return unescape(text).translate(self.swaps) if self.swaps else unescape(text)

    def add(self, text: str, goes_on: bool = False) -> None:
        page = self.page
        page.add(text)
        page.is_glued = goes_on
        if self.waiting and not goes_on:
            if self.waiting in ("SH", "SS"):
                page.heading(1 if self.waiting == "SH" else 2, page.take(), page.start)
            else:
                page.tag(page.take(), page.start)
            self.waiting = ""

    def title(self, line: Line) -> None:
        self.page.name([unescape(word) for word in arguments(line.rest)])
        self.page.end_paragraph()

    def heading(self, line: Line) -> None:
        self.page.end_section()
        self.waiting = line.request
        if words := arguments(line.rest):
            self.add(self.text_of(Line(0, "", " ".join(words))))

    def paragraph(self, line: Line) -> None:
        self.page.end_definition()
        self.waiting = ""
        if line.request == "SY":
            self.add(unescape(" ".join(arguments(line.rest))))

    def item(self, line: Line) -> None:
        tag = self.text_of(line)
        if line.request == "IP" and not tag.strip():
            self.page.end_paragraph()  # The definition goes on.
            return
        self.page.begin_item()
        self.waiting = line.request
        if tag:
            self.add(tag)

    def indent(self, line: Line) -> None:
        """DocBook and Asciidoctor write an option as a short paragraph just above an indent."""
        page = self.page
        if line.request == "RE":
            page.outdent()
            return
        text = "".join(page.pieces).strip()
        is_short = 0 < len(text) <= _MAX_TERM_CHARS and not re.search(r"\w[.:]$", text)
        is_term = is_short and page.is_filled and not (page.terms or page.bullet)
        if is_term and not page.indents[-1].is_defining:
            page.terms += [(page.start, name) for name in page.take().split("\n")]
            page.indent(holds_definition=True)
        else:
            page.indent()

    def layout(self, line: Line) -> None:
        if line.request in ("br", "ti"):
            self.page.break_line()
        elif line.request != "sp":
            self.page.set_filled(line.request in ("fi", "EE"))
        elif self.page.is_filled:
            self.page.end_paragraph()
        elif self.page.pieces:
            self.page.add("")

    def link(self, line: Line) -> None:
        words = unescape(" ".join(arguments(line.rest)))
        if line.request in ("UR", "MT"):
            self.address = f"<{words}>"
        else:
            self.add(self.address + words)
            self.address = ""

    def table(self, line: Line) -> None:
        self.page.end_paragraph()
        header, rows = man_tables.read(self.lines, self.text_of)
        self.page.begin_block(line.number)
        if any(row.cells[1:] for row in rows):
            places = (f":{row.line}" for row in rows)
            self.page.writer.table([r.cells for r in header], [r.cells for r in rows], places)
        else:  # a box around a note
            self.page.writer.paragraph("\n".join(" ".join(row.cells) for row in header + rows))

    def translate(self, line: Line) -> None:
        pairs = unescape(line.rest)
        self.swaps.update(zip(map(ord, pairs[::2]), pairs[1::2] + " "))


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
