"""Print Markdown tables, which read well in a terminal and paste into the docs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in [cells[0], ["-" * width for width in widths], *cells[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |")
    print()


def percent(*shares: float | None) -> str:
    return " / ".join("-" if share is None else f"{100 * share:.1f}" for share in shares)


def printable(text: str) -> str:
    """Escape what a terminal might obey, since names and errors come from files and servers."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
