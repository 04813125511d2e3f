# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read files and folders into memory: both steps, within the limit on a call's input."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from ..core import MAX_CHARS, Note, log, log_notes, printable
from .contents import read_files
from .notes import in_python, summarise
from .one_file import Contents
from .options import Options, from_arguments
from .text import MAX_CHARS_READ
from .walk import list_files


def read_pages(paths: Iterable[Any], *arguments: Any) -> list[dict[str, str]]:
    try:
        read, notes = read_all(paths, from_arguments(*arguments))
    except ValueError as error:
        raise ValueError(in_python(str(error))) from None
    notes = [Note(note.code, in_python(note.message)) for note in notes]
    for note in summarise(notes):
        log.warning("%s: %s", note.code, printable(note.message))
    log_notes(notes)
    return [document for contents in read for document in contents.documents]


def read_all(
    paths: Iterable[Any], options: Options, progress: Callable[[int, int], None] | None = None
) -> tuple[list[Contents], list[Note]]:
    """Return what each file holds, and all the notes."""
    files, notes = list_files(paths, options)
    read: list[Contents] = []
    kept = with_markup = 0
    with contextlib.closing(read_files(files, options)) as each_file:
        for contents in each_file:
            read.append(contents)
            notes += contents.notes
            kept += sum(len(document["raw_content"]) for document in contents.documents)
            with_markup += contents.length
            if kept > MAX_CHARS or with_markup > MAX_CHARS_READ:
                limit = f"{MAX_CHARS:,} characters of text, or {MAX_CHARS_READ:,} with markup"
                where = contents.file.name
                raise ValueError(
                    f"{where}: the input is over {limit}; exclude files, or use an index"
                )
            if progress:
                progress(len(read), len(files))
    return read, notes
