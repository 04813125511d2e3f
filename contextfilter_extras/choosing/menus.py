# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Contents lists, indexes and menus: they have every word, and no answer."""

from __future__ import annotations

import re

from ..core import Page
from ..guessing.structure import ADDRESS

_DOTS_AND_PAGE = re.compile(r"\.\.\.\.\w{1,4}$")
_ONLY_LINKS = re.compile(r"[-*+|\d. ]*(?:\[[^][]*\][ |·,>]*)+")  # once their addresses are out
NUMBERING = re.compile(r"^(?:[-*] )?(?:(?:[A-Z][a-z]+\s)?[\dA-Z][\d.]*\.\s+)*")  # Chapter 5.


def pointers_in(page: Page, names: set[str]) -> set[str]:
    """Return the lines that only point elsewhere, as those of a contents list or an index do.

    "seals, Pumps" is an index's entry if a section is named Pumps. With a capital, as in a list of
    staff and their teams, it is one only on a page that calls itself an index.
    """
    is_index = page.title.lower().startswith("index")

    def points(line: str) -> bool:
        line = ADDRESS.sub("]", line).strip() if "](" in line else line.strip()
        is_entry = (is_index or line[:1].islower()) and line.rpartition(", ")[2] in names
        if is_entry or NUMBERING.sub("", line) in names:
            return True
        return bool(_DOTS_AND_PAGE.search(line.replace(" ", "")) or _ONLY_LINKS.fullmatch(line))

    return {line for line in page.text.split("\n") if len(line) < 1000 and points(line)}


def is_menu(text: str, pointers: set[str], share: float) -> bool:
    """Say whether three or more pointers make up this share of a text."""
    lengths = [len(line) for line in text.split("\n") if line in pointers]
    return len(lengths) >= 3 and sum(lengths) >= share * len(text)
