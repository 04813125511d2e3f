# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The structure of a text: its headings, tables and code, and where each lies in its file.

A reader that knows the structure states it. Patterns guess at it only where no reader could.
Every position is an offset into the text. Saved pages and pickles hold these records.
"""

from __future__ import annotations

from typing import NamedTuple

Span = tuple[int, int]

# A heading that only its look shows stands under any marked one, and a defined term under both.
UNMARKED_LEVEL, TERM_LEVEL = 99, 100


class Heading(NamedTuple):
    start: int
    body: int  # where its own words end
    level: int  # from 1; a term inside n definitions has TERM_LEVEL + n
    name: str
    # Where its text ends at the latest, as a definition's does. None leaves that to the next
    # heading that does not stand under it.
    end: int | None = None


class Table(NamedTuple):
    """The rows below a header, one to a line."""

    start: int
    end: int
    header: str  # its lines, as the text has them


class Outline(NamedTuple):
    """Each field is in the order of the text."""

    headings: tuple[Heading, ...] = ()
    tables: tuple[Table, ...] = ()
    blocks: tuple[Span, ...] = ()  # code and the like, which is not cut if a chunk can hold it
    menus: tuple[Span, ...] = ()  # lines that only point elsewhere, as in a table of contents
    # From each offset on, what to put after the URL to get there, such as "#belts".
    places: tuple[tuple[int, str], ...] = ()
