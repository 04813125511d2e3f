# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a Word file leaves to be worked out: inherited properties, and the numbers of lists."""

from __future__ import annotations

import re
from itertools import chain
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ..office.package import is_on, value
from .numerals import ENGLISH, numeral

Properties = dict[str, str]

_PROPERTIES = {"outlineLvl", "numId", "ilvl", "vanish", "vertAlign", "strike", "dstrike", "b"}
_CODE_STYLES = {"source code", "code", "html preformatted", "preformatted text", "macro"}
_KINDS = dict.fromkeys(_CODE_STYLES, "code") | {"quote": "quote", "intense quote": "quote"}
_KINDS |= dict.fromkeys(["table of figures", *(f"toc {n}" for n in range(10))], "menu")
_KINDS |= {f"index {n}": "menu" for n in range(10)}


def properties(element: Element) -> Properties:
    """Return the properties that a style, paragraph or run sets itself, of those that matter."""
    found = {}
    for group in element.findall("pPr") + element.findall("rPr"):
        for item in chain(group, *group.findall("numPr")):
            if item.tag in _PROPERTIES:
                found[item.tag] = item.get("val", "1")[:20]
        for fonts in group.findall("rFonts"):
            for script in "ascii", "hAnsi":  # for ASCII, and for other letters
                if font := fonts.get(script + "Theme") or fonts.get(script):
                    found[script] = font[:20]
    return found


def styles(tree: Element) -> dict[str | None, Properties]:
    """Return each style's properties by its id, with what it inherits. None is the default."""
    own: dict[str | None, Properties] = {}
    for style in tree.findall("style"):
        own[style.get("styleId")] = _own_properties(style)
        if style.get("type") == "paragraph" and is_on(style.get("default")):
            own[None] = _own_properties(style)
    whole = {}
    for key, found in own.items():
        ancestor = found
        for _ in range(20):  # A chain may loop.
            ancestor = own.get(ancestor.get("parent", ""), {})
            found = ancestor | found
        whole[key] = found
    return whole


def _own_properties(style: Element) -> Properties:
    """The id of a built-in style is in the author's language, but its name is in English."""
    name = (value(style, "name") or "").lower()
    found = properties(style) | {"name": name, "parent": value(style, "basedOn") or ""}
    if heading := re.fullmatch("heading ([1-9])", name):
        found.setdefault("outlineLvl", str(int(heading[1]) - 1))
    if name in _KINDS:
        found["kind"] = _KINDS[name]
    if any(part.get("type") == "firstRow" for part in style.findall("tblStylePr")):
        found["marks_first_row"] = "1"
    if "numId" in found:
        found["numbered_style"] = style.get("styleId", "")
    return found


class _Level(NamedTuple):
    start: int = 0
    form: str = "none"
    text: str = ""  # such as "%1.%2)"
    restart: int = 9  # It starts again after an item at any depth less than this and its own.
    legal: bool = False  # All its numbers are in digits.
    style: str = ""


class Lists:
    """The counters of a document's lists. Lists that share a definition share its counters."""

    def __init__(self, tree: Element, styles: dict[str | None, Properties], language: str) -> None:
        self.in_digits = () if language.startswith("en") else ENGLISH  # We know no other's words.
        definitions = {x.get("abstractNumId"): x for x in tree.findall("abstractNum")}
        owners = {num.get("numId"): value(num, "abstractNumId") for num in tree.findall("num")}
        links = {key: value(item, "numStyleLink") or "" for key, item in definitions.items()}
        shared = {key: _levels(item, "lvl") for key, item in definitions.items()}
        counters: dict[str | None, dict[int, int]] = {}
        self.lists = {}  # id -> its levels, its counters, and the restarts that it has yet to make
        for num in tree.findall("num"):
            owner = value(num, "abstractNumId")
            if linked := styles.get(links.get(owner, ""), {}).get("numId"):
                owner = owners.get(linked)
            levels, restarts = shared.get(owner, {}) | _levels(num, "lvlOverride/lvl"), set()
            for override in num.findall("lvlOverride"):
                depth, start = int(override.get("ilvl", 0)), value(override, "startOverride")
                if start is not None and depth in levels:
                    levels[depth] = levels[depth]._replace(start=int(start))
                    restarts.add(depth)
            self.lists[num.get("numId")] = levels, counters.setdefault(owner, {}), restarts

    def count(self, paragraph: Properties, style: Properties) -> str:
        """Count a paragraph, and return the marker that Word shows before it, if any."""
        key = paragraph.get("numId", style.get("numId", "0"))
        levels, counters, restarts = self.lists.get(key, ({}, {}, set()))
        tied = [n for n, level in levels.items() if level.style == style.get("numbered_style")]
        depth = int(paragraph.get("ilvl", tied[0] if tied else style.get("ilvl", 0)))
        if depth not in levels:
            return ""
        if depth in restarts:
            restarts.remove(depth)
            counters.pop(depth, None)
        for other, level in levels.items():
            if other < depth:  # An item 1.1 with no item 1 above it uses up the 1.
                counters.setdefault(other, level.start)
            elif other == depth:
                counters[other] = counters.get(other, level.start - 1) + 1
            elif depth < level.restart:
                counters.pop(other, None)
        return self.marker(levels[depth], levels, counters)

    def marker(self, own: _Level, levels: dict[int, _Level], counters: dict[int, int]) -> str:
        def number(place: re.Match[str]) -> str:
            depth = int(place[1]) - 1
            level = levels.get(depth, _Level())
            in_digits = level.form in self.in_digits or (own.legal and level.form != "decimalZero")
            return numeral(counters.get(depth, level.start), "decimal" if in_digits else level.form)

        if own.form == "bullet":  # Its own sign means nothing, unless it is a box to tick.
            return own.text if own.text in ("", "☐", "☑", "☒") else "-"
        return re.sub("%([1-9])", number, own.text).strip()


def _levels(parent: Element, path: str) -> dict[int, _Level]:
    levels = {}
    for level in parent.findall(path):
        custom = [form.get("format") for form in level.findall("numFmt")]  # as "α, β, γ, ..."
        levels[int(level.get("ilvl", 0))] = _Level(
            int(value(level, "start") or 0),
            next(filter(None, custom), value(level, "numFmt") or "decimal")[:255],
            (value(level, "lvlText") or "").strip(),
            int(value(level, "lvlRestart") or 9),
            is_on(value(level, "isLgl")),
            value(level, "pStyle") or "",
        )
    return {depth: levels[depth] for depth in range(9) if depth in levels}
