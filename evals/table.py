"""Print Markdown tables, which read well in a terminal and paste into the docs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import contextfilter


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[contextfilter._printable(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in [cells[0], ["-" * width for width in widths], *cells[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |")
    print()


def percent(*shares: float | None) -> str:
    return " / ".join("-" if share is None else f"{100 * share:.1f}" for share in shares)
