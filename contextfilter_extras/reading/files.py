# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read files and folders: list the files, and then take what each of them holds."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

from ..core import MAX_CHARS, log, printable
from .formats import MAX_CHARS_READ, read_file
from .options import Options, Recall, from_arguments, recipe_of
from .parts import Contents
from .skipped import Skipped, note_causes, note_each
from .sources import File
from .walk import list_files

# More programs than processors would each be slower, and so run into their time limit.
_AT_ONCE = min(max(os.cpu_count() or 1, 2), 8)
_AHEAD = 8 * _AT_ONCE  # how many results may wait in memory behind a slow one
_LIBREOFFICE = re.compile("soffice|libreoffice")  # It fails while another copy of it runs.


def read_pages(paths: Iterable[Any], *arguments: Any) -> list[dict[str, str]]:
    read, skipped = read_all(paths, from_arguments(*arguments))
    for note in note_causes(skipped, in_python=True):
        log.warning("%s: %s", note.code, printable(note.message))
    for note in note_each(skipped, in_python=True):
        log.info("%s: %s", note.code, printable(note.message))
    return [document for contents in read for document in contents.documents]


def read_all(
    paths: Iterable[Any], options: Options, progress: Callable[[int, int], None] | None = None
) -> tuple[list[Contents], list[Skipped]]:
    """Return what each file holds, and all that was skipped."""
    files, skipped = list_files(paths, options)
    read: list[Contents] = []
    kept = with_markup = 0
    with contextlib.closing(read_files(files, options)) as each_file:
        for contents in each_file:
            read.append(contents)
            skipped += contents.skipped
            kept += sum(len(document["raw_content"]) for document in contents.documents)
            with_markup += contents.length
            if kept > MAX_CHARS or with_markup > MAX_CHARS_READ:
                limit = f"{MAX_CHARS:,} characters of text, or {MAX_CHARS_READ:,} with markup"
                remedy = "exclude files, or use an index"
                raise ValueError(f"{contents.file.name}: the input is over {limit}; {remedy}")
            if progress:
                progress(len(read), len(files))
    return read, skipped


def read_files(
    files: Sequence[File], options: Options, recall: Recall | None = None
) -> Generator[Contents, None, None]:
    """Yield the contents of each file, in the order given. There is no limit on the total.

    A file that was named outright and cannot be read raises ValueError. Programs run side by side
    until this generator ends, so use `contextlib.closing`. The caller's functions may not be safe
    for threads, and are called one by one. But `recall` is called from the programs' threads.
    """
    if not options.convert:
        yield from (read_file(file, options, None) for file in files)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    from .convert import Converters  # Only now is `subprocess` loaded.

    converters = Converters(options.convert_timeout, MAX_CHARS, threading.Event(), recall)
    if any(callable(converter) for _, converter in options.convert):
        yield from (read_file(file, options, converters) for file in files)
        return
    # The slow files are read ahead in threads, but no pipe: no signal would end a wait for that.
    is_slow = [stat.S_ISREG(x.stat.st_mode) and recipe_of(x, options).converters for x in files]
    waiting = deque(file for file, slow in zip(files, is_slow) if slow)
    started: deque[Future[Contents]] = deque()
    pool = ThreadPoolExecutor(1 if _LIBREOFFICE.search(str(options.convert)) else _AT_ONCE)
    try:
        for file, slow in zip(files, is_slow):
            while waiting and len(started) < _AHEAD:
                started.append(pool.submit(read_file, waiting.popleft(), options, converters))
            yield started.popleft().result() if slow else read_file(file, options, converters)
    finally:
        converters.stop.set()
        pool.shutdown(cancel_futures=True)
