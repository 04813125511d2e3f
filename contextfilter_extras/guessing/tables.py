# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Tables with | between their cells."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from ..outline import Table
from .headers import ROWS_SEEN, header_height, row_of

_TABLE_RULE = r"[- \t:+=]*\|[ \t:|]*-[- \t:|]*$"  # Markdown's, as in |---|:-:|
_TABLE = re.compile(
    rf"""
    ^[ \t:]{{0,80}} (?P<rows>
        (?: \|.* | (?=.*\n{_TABLE_RULE}) .+ )       # The first row opens with | or is over a rule.
        (?: \n (?:\f[ ]*\n|\n(?=\|))?               # After a page break too,
            (?= [^\n|]*\| | [ \t]*\+[-=] ) .*       # each other row has a |, or is a grid's line,
            (?!.) (?! \n{_TABLE_RULE} )             # but is not the header of another table.
        )+
    )
    """,
    re.VERBOSE | re.MULTILINE,
)


def pipe_tables(prose: str) -> Iterator[Table]:
    """Yield each table. A rule under its first row declares a header."""
    for table in _TABLE.finditer(prose) if "|" in prose else []:
        every_line = re.compile(".+").finditer(prose, table.start("rows"), table.end())
        lines = list(islice(every_line, ROWS_SEEN))
        rows = [line for line in lines if line[0].strip(" \t\f|:+=-")]
        cells = [row_of(row[0].strip().removeprefix("|").split("|")) for row in rows]
        has_rule = lines[0] in rows and lines[1] not in rows
        header = rows[: header_height(cells, int(has_rule))]
        start = header[-1].end() if header else table.start("rows")
        yield Table(start, table.end(), "\n".join(row[0].strip() for row in header))
