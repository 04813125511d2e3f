# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a Word file leaves to be worked out: inherited properties, and the numbers of lists."""

from __future__ import annotations

import re
from itertools import chain
from typing import NamedTuple
from xml.etree.ElementTree import Element

from .office import is_on, value
from .parts import Refused

Properties = dict[str, str]

_MAX_DEFINITIONS = 50_000  # of styles, and of lists; each costs far more than its XML
_PROPERTIES = {"outlineLvl", "numId", "ilvl", "vanish", "vertAlign", "strike", "dstrike", "b"}
_CODE_STYLES = {"source code", "code", "html preformatted", "preformatted text", "macro"}
_KINDS = dict.fromkeys(_CODE_STYLES, "code") | {"quote": "quote", "intense quote": "quote"}
_MENU_STYLES = re.compile(r"toc \d|index \d|table of figures")


def properties(element: Element) -> Properties:
    """Return the properties that a style, paragraph or run sets itself, of those that matter."""
    found = {}
    for group in element:
        if group.tag in ("pPr", "rPr"):
            for item in chain(group, *group.findall("numPr")):
                if item.tag in _PROPERTIES:
                    found[item.tag] = item.get("val", "1")[:20]
                elif item.tag == "rFonts":
                    found |= _fonts(item)
    return found


def _fonts(fonts: Element) -> Properties:
    """Return the fonts for ASCII and for other letters. A theme's font overrides a named one."""
    found = {}
    for script in "ascii", "hAnsi":
        if font := fonts.get(script + "Theme") or fonts.get(script):
            found[script] = font[:20]
    return found


def styles(tree: Element) -> dict[str | None, Properties]:
    """Return each style's properties by its id, with what it inherits. None is the default."""
    _check_size(tree)
    own: dict[str | None, Properties] = {}
    parents: dict[str | None, str] = {}
    for style in tree.findall("style"):
        key = style.get("styleId")
        own[key], parents[key] = _own_properties(style), value(style, "basedOn") or ""
        if style.get("type") == "paragraph" and is_on(style.get("default")):
            own[None], parents[None] = own[key], parents[key]

    whole = {}
    for key in own:
        found, ancestor = own[key], parents[key]
        for _ in range(20):  # A chain may loop.
            if ancestor not in own:
                break
            found, ancestor = own[ancestor] | found, parents[ancestor]
        whole[key] = found | {"name": own[key]["name"]}
    return whole


def _own_properties(style: Element) -> Properties:
    found = _by_name(value(style, "name") or "") | properties(style)
    if any(part.get("type") == "firstRow" for part in style.findall("tblStylePr")):
        found["marks_first_row"] = "1"
    if "numId" in found:
        found["numbered_style"] = style.get("styleId", "")
    return found


def _check_size(tree: Element) -> None:
    if len(tree) > _MAX_DEFINITIONS:
        raise Refused(f"it defines over {_MAX_DEFINITIONS:,} styles or lists")


def _by_name(name: str) -> Properties:
    """The id of a built-in style is in the author's language, but its name is in English."""
    found = {"name": name.lower()}
    if heading := re.fullmatch("heading ([1-9])", name.lower()):
        found["outlineLvl"] = str(int(heading[1]) - 1)
    if kind := "menu" if _MENU_STYLES.fullmatch(name.lower()) else _KINDS.get(name.lower()):
        found["kind"] = kind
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

    def __init__(self, tree: Element, styles: dict[str | None, Properties]) -> None:
        _check_size(tree)
        definitions = {item.get("abstractNumId"): item for item in tree.findall("abstractNum")}
        owners = {num.get("numId"): value(num, "abstractNumId") for num in tree.findall("num")}
        links = {key: value(item, "numStyleLink") or "" for key, item in definitions.items()}
        shared = {key: _levels(item, "lvl") for key, item in definitions.items()}
        counters: dict[str | None, dict[int, int]] = {}
        self.lists = {}  # id -> its levels, its counters, and the restarts that it has yet to make
        for num in tree.findall("num"):
            owner = value(num, "abstractNumId")
            if linked := styles.get(links.get(owner, ""), {}).get("numId"):
                owner = owners.get(linked)
            levels, restarts = _override(shared.get(owner, {}), num)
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
        _advance(counters, levels, depth)
        return _marker(counters, levels, depth)


def _levels(parent: Element, path: str) -> dict[int, _Level]:
    levels = {}
    for level in parent.findall(path):
        levels[int(level.get("ilvl", 0))] = _Level(
            int(value(level, "start") or 0),
            value(level, "numFmt") or "decimal",
            value(level, "lvlText") or "",
            int(value(level, "lvlRestart") or 9),
            is_on(value(level, "isLgl")),
            value(level, "pStyle") or "",
        )
    return {depth: levels[depth] for depth in range(9) if depth in levels}


def _override(shared: dict[int, _Level], num: Element) -> tuple[dict[int, _Level], set[int]]:
    """Return one list's own levels, and the depths at which its first item starts afresh."""
    levels = shared | _levels(num, "lvlOverride/lvl")
    restarts = set()
    for override in num.findall("lvlOverride"):
        depth, start = int(override.get("ilvl", 0)), value(override, "startOverride")
        if start is not None and depth in levels:
            levels[depth] = levels[depth]._replace(start=int(start))
            restarts.add(depth)
    return levels, restarts


def _advance(counters: dict[int, int], levels: dict[int, _Level], depth: int) -> None:
    for other, level in levels.items():
        if other < depth:  # An item 1.1 with no item 1 above it uses up the 1.
            counters.setdefault(other, level.start)
        elif other == depth:
            counters[other] = counters.get(other, level.start - 1) + 1
        elif depth < level.restart:
            counters.pop(other, None)


def _marker(counters: dict[int, int], levels: dict[int, _Level], depth: int) -> str:
    def number(place: re.Match[str]) -> str:
        other = int(place[1]) - 1
        level = levels.get(other, _Level())
        in_digits = levels[depth].legal and level.form != "decimalZero"
        return numeral(counters.get(other, level.start), "decimal" if in_digits else level.form)

    if levels[depth].form == "bullet":  # Its own sign means nothing, unless it is a box to tick.
        sign = levels[depth].text.strip()
        return sign if sign in ("", "☐", "☑", "☒") else "-"
    return re.sub("%([1-9])", number, levels[depth].text).strip()


_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def numeral(number: int, form: str) -> str:
    """Write a number in one of Word's forms, or else in digits.

    >>> numeral(14, "upperRoman"), numeral(28, "lowerLetter"), numeral(7, "decimalZero")
    ('XIV', 'bb', '07')
    """
    if form in ("none", "bullet"):
        return ""
    if form == "decimalZero":
        return f"{number:02}"
    if not form.endswith(("Letter", "Roman")) or not 0 < number < 4000:
        return str(number)
    text = ""
    if form.endswith("Letter"):
        rounds, letter = divmod(number - 1, 26)
        text = chr(ord("a") + letter) * (rounds + 1)
    else:
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
