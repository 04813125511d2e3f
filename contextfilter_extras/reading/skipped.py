# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The notes on what was not read."""

from __future__ import annotations

import re

from ..core import Note


def skipped(name: str, cause: object) -> Note:
    return Note("file_skipped", f"{name} was skipped: {cause_of(cause)}")


def cause_of(error: object) -> str:
    return str(getattr(error, "strerror", None) or error)  # An OSError would repeat the name.


def summarise(notes: list[Note]) -> list[Note]:
    """Return one note for all the files that were skipped for one cause, its details aside."""
    groups: dict[object, list[Note]] = {}
    for note in notes:
        cause = re.sub(r"\d+", "", note.message.partition(" was skipped: ")[2].partition(": ")[0])
        groups.setdefault(cause if note.code == "file_skipped" else note, []).append(note)
    summary = []
    for first, *rest in groups.values():
        count = f"{len(rest) + 1:,} files; for example, " if rest else ""
        summary.append(Note(first.code, count + first.message))
    return summary


def in_python(message: str) -> str:
    """Turn advice about the command's flags into advice about the arguments of `read_pages`.

    >>> in_python("it is a PDF; add --convert '*.pdf=tool {}'")
    "it is a PDF; add convert={'*.pdf': f}, where f turns bytes into text, as `tool FILE` does"
    >>> in_python("pick such files with --include, and name their --encoding")
    'pick such files with include=, and name their encoding='
    """

    def as_function(flag: re.Match[str]) -> str:
        glob, command = flag[1], flag[2].replace("{}", "FILE")
        return f" convert={{{glob!r}: f}}, where f turns bytes into text, as `{command}` does"

    message = re.sub(r" --convert '([^=']+)=([^']+)'$", as_function, message)
    return re.sub(r" --(include|exclude|encoding|convert)(?=[ ,;]|$)", r" \1=", message)
