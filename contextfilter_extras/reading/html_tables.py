# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""An HTML table as rows, with every cell under its column."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from .html_element import HEADINGS, Element, integer, tidy

_MAX_COLUMNS = 250  # Spans reach no further, so that time stays linear.


def table_rows(table: Element) -> Iterator[str]:
    """Write each row as | a | b |, with every cell under its column."""
    reaching: dict[int, tuple[str, float]] = {}
    header = lost_header = ""
    has_values = False
    one_column = all(len(row.children) < 2 for row in table.children)
    for row in table.children:
        if row.tag == "group":
            reaching.clear()  # No span crosses into another group.
            continue
        texts = list(map(tidy, row.children))
        cells = _place_cells(row, texts, reaching)
        yield from filter(None, [tidy(row)])
        if one_column or _lays_out_the_page(row, texts, table):
            yield "\n" + "\n\n".join(texts) + "\n"
            lost_header = header  # Without it, the next row would look like one.
        elif any(cells):
            line = "| " + " | ".join(cells) + " |"
            yield f"{lost_header}\n{line}".lstrip()
            header, lost_header = header or line * ("td" not in row.holds), ""
            if has_values and "td" not in row.holds and cells[1:]:
                yield "|---" * len(cells) + "|"  # The rows below have this header.
            has_values = "td" in row.holds


def _lays_out_the_page(row: Element, texts: list[str], table: Element) -> bool:
    """Say whether a row holds more than values. Under headers, code and long text are values."""
    if "table" in row.holds or (row.holds & HEADINGS and "td" in row.holds):
        return True
    has_code = "pre" in row.holds and any(text.count("\n") > 2 for text in texts)
    return "th" not in table.holds and (has_code or max(map(len, texts), default=0) > 2_000)


def _place_cells(
    row: Element, texts: list[str], reaching: dict[int, tuple[str, float]]
) -> list[str]:
    """Return a row's value in each column. One that spans columns or rows is repeated in each.

    `reaching` maps a column to the value that a cell above puts there, and for how many rows more.
    """
    cells = {column: text for column, (text, rows) in reaching.items() if rows}
    reaching.update({column: (text, reaching[column][1] - 1) for column, text in cells.items()})
    is_title = len(texts) == 1 and not cells  # Said once, it is in no column's way.
    column = 0
    for cell, text in zip(row.children, texts):
        text = _on_one_line(cell, text)
        width = integer(cell.attrs.get("colspan", ""))
        height = integer(cell.attrs.get("rowspan", "")) or math.inf  # 0 means all that are left
        while column in cells:
            column += 1
        for other in range(column, min(column + max(width, 1), _MAX_COLUMNS)):
            cells[other] = text if len(text) <= 200 else text[:197] + "..."
            reaching[other] = cells[other], max(height - 1, 0)
        cells[column] = text
    return [cells.get(i, "") for i in range(1 if is_title else max(cells, default=-1) + 1)]


def _on_one_line(cell: Element, text: str) -> str:
    if "pre" in cell.holds and text.count("\n") > 2:
        text = re.sub("\n+", "<br>", text)  # In code, the end of a line has a meaning.
    return " ".join((text or cell.attrs.get("alt", "")).split()).replace("|", "\\|")
