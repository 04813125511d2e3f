# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the command prints, on standard output and on standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from ..core import Note, Selection, printable


def as_data(selection: Selection) -> dict[str, Any]:
    data = asdict(selection)
    data["also"] = [{"text": text, "weight": weight} for text, weight in selection.also]
    for passage in data["passages"] + data["dropped"]:
        for key in "terms", "signals":
            passage[key] = [part._asdict() for part in passage[key]]
    return data


def to_json(data: object, indent: int | None = None) -> str:
    import json

    unicode = (sys.stdout.encoding or "").lower() == "utf-8"
    text: str = printable(json.dumps(data, indent=indent, ensure_ascii=not unicode))
    # These escapes are JSON's too. Some readers would take the last two characters for line ends.
    return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def tell_notes(notes: Iterable[Note]) -> None:
    for note in dict.fromkeys(notes):
        tell(f"{note.code}: {note.message}")


def tell(message: str) -> None:
    _to_stderr(printable(f"contextfilter: {message}") + "\n")


def show(status: str) -> None:
    """Overwrite a terminal's last line."""
    if sys.stderr and sys.stderr.isatty():
        _to_stderr(f"\r\x1b[K{status}")


def _to_stderr(text: str) -> None:
    """Write if anyone listens. The context is wanted all the same."""
    try:
        if sys.stderr:
            print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def silence(stream: Any) -> None:
    """Python flushes once more at exit, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
