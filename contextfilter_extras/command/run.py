# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""One run of the command: read, ask, print."""

from __future__ import annotations

import argparse
import io
import logging
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..core import Note, Selection, Settings, ask, log, prepare, printable, ranker_for
from ..document import Document
from ..reading.files import read_all
from . import flags
from .output import as_data, show, silence, tell, tell_notes, to_json
from .reading_flags import reading_options
from .signals import exit_on_signals


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or pipe gets UTF-8. A console gets escapes for what it cannot show.
        chosen = sys.stdout.isatty() or os.environ.get("PYTHONIOENCODING")
        sys.stdout.reconfigure(encoding=None if chosen else "utf-8", errors="backslashreplace")
    try:
        return _run(flags.parse(argv))
    except BrokenPipeError:  # The reader has had enough.
        silence(sys.stdout)
        return 0
    except Exception as error:  # --tokenize and --measure run the caller's code
        kind = "" if isinstance(error, (ValueError, OSError)) else f"{type(error).__name__}: "
        tell(f"error: {kind}{error}")
        return 2
    except KeyboardInterrupt:
        return 130


def _run(options: argparse.Namespace) -> int:
    settings = flags.settings_of(options)  # It may log a warning, which is no note.
    log.addHandler(logging.NullHandler())  # Notes are printed by `tell`, once.
    if options.questions:
        from .questions import answer_each

        source = 0 if options.questions == "-" else options.questions
        with open(source, encoding="utf-8-sig", errors="replace", closefd=source != 0) as lines:
            answer, notes = _read_input(options, settings)
            tell_notes(notes)
            return answer_each(lines, answer, options.also)
    answer, _ = _read_input(options, settings)
    selection = answer(options.query, options.also)
    tell_notes(selection.notes)
    if selection.unmatched:
        tell(f"unmatched: no page holds: {', '.join(selection.unmatched)}")
    if options.json:
        print(to_json(as_data(selection), indent=2))
    elif options.explain:
        print(selection.explain(width=shutil.get_terminal_size().columns))
    elif options.html:
        from ..picture.page import to_html

        print(to_html(selection), end="")
    else:
        print(printable(selection.context) if sys.stdout.isatty() else selection.context, end="")
    sys.stdout.flush()
    return 0 if selection.passages else 1


def _read_input(
    options: argparse.Namespace, settings: Settings
) -> tuple[Callable[..., Selection], list[Note]]:
    """Read and prepare the pages. Return what answers a question, and the notes so far."""
    pages, notes = _read_pages(options)
    index = prepare(pages, settings)
    rank = ranker_for(index, lambda done, total: show(f"scoring: {done} of {total}"))

    def answer(query: Any, also: Any, budget: Any = None) -> Selection:
        try:
            selection = ask(index, rank, query, also, budget)
        finally:
            show("")
        selection.notes[:0] = notes
        return selection

    return answer, notes + index.notes


def _read_pages(options: argparse.Namespace) -> tuple[list[Document], list[Note]]:
    def progress(done: int, total: int) -> None:
        show(f"reading: {done:,} of {total:,} files")

    with exit_on_signals():  # Only here is there anything to clean up.
        try:
            read, notes = read_all(options.paths or ["-"], reading_options(options), progress)
        finally:
            show("")
        if options.save_pages:
            from ..reading.saving import save_pages

            save_pages(read, options.save_pages)
    return [document for contents in read for document in contents.documents], notes
