# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Put into a page's tree what its look says: what is struck out, and what its pictures show."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from .tree import BREAKS, CELLS, Node

_STRUCK = re.compile(r"(?i)text-decoration(?:-line)?\s*:[^;:]*line-through")
_CLASS_ALONE = re.compile(r"\s*\w*\.([\w-]+)\s*")
_NEAR = 1_000  # An element with more characters than this is too long to be a picture's caption.


def struck_classes(styles: Iterable[str]) -> set[str]:
    """Return the classes that rules as plain as `.old { text-decoration: line-through }` name."""
    rules = (rule.partition("{") for style in styles for rule in style.split("}"))
    lists = (selectors for selectors, _, body in rules if _STRUCK.search(body))
    matches = (_CLASS_ALONE.fullmatch(one) for several in lists for one in several.split(","))
    return {match[1] for match in matches if match}


def mark_struck(node: Node, classes: set[str], is_struck: bool = False) -> None:
    """Wrap each struck stretch of a line in one element, whose tag is "struck"."""
    is_struck = is_struck or _strikes(node, classes)
    if not is_struck:
        for child in node.elements():
            mark_struck(child, classes)
        return
    children, node.children = node.children, []
    for is_inline, run in groupby(children, _is_inline):
        if is_inline:
            node.children.append(wrapper := Node("struck", {}))
            wrapper.children = list(run)
            continue
        for block in run:
            node.children.append(block)
            if isinstance(block, Node):
                mark_struck(block, classes, True)


def _strikes(node: Node, classes: set[str]) -> bool:
    if node.tag in ("del", "s", "strike") or _STRUCK.search(node.attrs.get("style", "")):
        return True
    return bool(classes) and not classes.isdisjoint(node.attrs.get("class", "").split())


def _is_inline(node: Node | str) -> bool:
    return isinstance(node, str) or not (
        node.tag in BREAKS or node.tag in CELLS or "break" in node.holds
    )


def drop_repeated_alt(node: Node) -> list[Node]:
    """Take its alt text from a picture if the nearest text around it, such as a caption, says so.

    Return the pictures that have no text around them yet.
    """
    if node.tag in ("img", "svg"):
        return [node]
    if not node.holds & {"img", "svg"}:
        return []
    pictures = [picture for child in node.elements() for picture in drop_repeated_alt(child)]
    if not (node.size or node.tag in CELLS or node.tag == "li"):
        return pictures
    if pictures and node.size <= _NEAR:
        said = _words(node.text(" "))
        for picture in pictures:
            if (words := _words(picture.attrs.get("alt", ""))).strip() and words in said:
                picture.attrs["alt"] = ""
    return []


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])
