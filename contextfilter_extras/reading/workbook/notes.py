# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a sheet shows outside its cells: comments, drawings, and its page header and footer."""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..office.drawings import description, linked, paragraphs
from ..office.package import Links, Package, find
from ..office.text import TICKED, UNTICKED, Run, aside, join
from .cells import area, rich_text

Comments = dict[tuple[int, int], list[str]]  # by row and column

# A font, a colour, a size, or one letter: a side of the page, a look, or a field such as &P.
_CODE = re.compile(r'(&"[^"&]*"|&K[\dA-Fa-f]{2}[-+\dA-Fa-f]{4}|&\d+|&.)')
_SIDES = "&L", "&C", "&R"
_SHOWN = dict.fromkeys(_SIDES, " ") | {"&&": "&", "&P": "#", "&N": "#"}


def comments(package: Package, links: Links, people: dict[str | None, str]) -> Comments:
    threads: Comments = {}
    for item in package.xml(links.get("threadedComment")).findall("threadedComment"):
        _add(threads, item, item.findtext("text", ""), people.get(item.get("personId"), ""))

    notes: Comments = {}
    tree = package.xml(links.get("comments"))
    authors = {str(n): (author.text or "")[:100] for n, author in enumerate(tree.iter("author"))}
    for item in tree.findall("commentList/comment"):
        text = " ".join(map(rich_text, item.findall("text")))
        author = authors.get(item.get("authorId", ""), "")
        _add(notes, item, text.removeprefix(f"{author}:"), author)
    return notes | threads  # Each thread has a copy among the notes, for older programs.


def _add(found: Comments, item: Element, text: str, author: str) -> None:
    if comment := aside(f"Comment on {item.attrib['ref']}", text, author):
        found.setdefault(area(item.attrib["ref"])[:2], []).append(comment)


def drawings(package: Package, links: Links, sheet: Element) -> Iterator[tuple[int, str]]:
    """Yield the lines of the shapes, charts and pictures, each with the row that it starts in."""
    if "drawing" not in links:
        return
    boxes = _boxes(package, links, sheet)
    own_links = package.links(links["drawing"])
    for anchor in package.xml(links["drawing"]):
        lines = []
        for shape in find(anchor, "sp", "p"):
            box = boxes.get(next(shape.iter("cNvPr"), shape).get("id", ""))
            lines += [" ".join([box, *paragraphs(shape)])] if box else paragraphs(shape)
        for item in find(anchor, "chart", "relIds"):  # A chart's values are in the cells.
            lines += linked(package, own_links, item, with_values=False)
        for line in filter(None, lines or [aside("Picture", description(anchor))]):
            yield int(anchor.findtext("from/row") or 0) + 1, line


def _boxes(package: Package, links: Links, sheet: Element) -> dict[str | None, str]:
    """Return the state of each check box and option button, by the id of its shape."""
    states = {}
    for control in sheet.iter("control"):
        name = links.get(control.get("id", ""), "")
        state = package.xml(name if name.endswith(".xml") else None)
        if state.get("objectType") in ("CheckBox", "Radio"):
            is_ticked = state.get("checked") == "Checked"
            states[control.get("shapeId")] = TICKED if is_ticked else UNTICKED
    return states


def margins(sheet: Element) -> list[str]:
    """Return each page header and footer once, without its codes."""
    lines = []
    for item in sheet.findall("headerFooter/*"):
        runs, is_struck = [], False
        for piece in _CODE.split(item.text or ""):
            is_struck = not is_struck if piece == "&S" else is_struck and piece not in _SIDES
            runs.append(Run(_SHOWN.get(piece, "") if piece.startswith("&") else piece, is_struck))
        lines.append(aside("Page header" if "Header" in item.tag else "Page footer", join(runs)))
    return list(filter(None, dict.fromkeys(lines)))
