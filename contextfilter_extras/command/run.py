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
from collections.abc import Sequence

from ..core import log, printable
from . import flags
from .asking import Asker
from .output import as_data, silence, tell, tell_notes, to_json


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
    asker = Asker(options, settings)
    if options.update:
        tell_notes(asker.update())
        return 0
    if options.questions:
        from .questions import answer_each

        source = 0 if options.questions == "-" else options.questions
        with open(source, encoding="utf-8-sig", errors="replace", closefd=source != 0) as lines:
            tell_notes(asker.get_ready())
            return answer_each(lines, asker.ask)
    selection = asker.ask(options.query)
    tell_notes(selection.notes)
    if selection.unmatched:
        tell(f"unmatched: no page holds: {', '.join(selection.unmatched)}")
    if options.json:
        print(to_json(as_data(selection), indent=2))
    elif options.explain:
        print(selection.explain(width=shutil.get_terminal_size().columns))
    elif options.html:
        from ..picture.page import to_html

        others = [note for note in selection.notes if note.code != "file_skipped"]
        selection.notes[:] = asker.skipped() + others  # The page has room to name every file.
        print(to_html(selection), end="")
    else:
        print(printable(selection.context) if sys.stdout.isatty() else selection.context, end="")
    sys.stdout.flush()
    return 0 if selection.passages else 1
