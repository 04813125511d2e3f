# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The second step of reading: what each of the listed files holds."""

from __future__ import annotations

import functools
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence

from .converters import Converters
from .one_file import Contents, converter_for, read_file
from .options import Options
from .walk import File

# More programs than processors would each be slower, and so run into their time limit.
_AT_ONCE = min(max(os.cpu_count() or 1, 2), 8)
_AHEAD = 8 * _AT_ONCE  # how many results may wait in memory behind a slow one
_LIBREOFFICE = re.compile("soffice|libreoffice")  # It fails while another copy of it runs.


def read_files(files: Sequence[File], options: Options) -> Generator[Contents, None, None]:
    """Yield the contents of each file, in the order given. There is no limit on the total.

    A file that was named outright and cannot be read raises ValueError. Programs run side by side
    until this generator ends, so use `contextlib.closing`. The caller's functions may not be safe
    for threads, and are called one by one.
    """
    converters = Converters(files if options.convert else [], options.convert_timeout)

    def read(file: File) -> Contents:
        return read_file(file, options, functools.partial(converters.text_of, file))

    if options.convert and not any(callable(converter) for _, converter in options.convert):
        yield from _side_by_side(read, files, options, converters.stop.set)
    else:
        yield from map(read, files)


def _may_need_a_program(file: File, options: Options) -> bool:
    if not stat.S_ISREG(file.stat.st_mode):  # No signal would end a thread's wait for a pipe.
        return False
    name = file.path if file.root else file.name
    inner = re.sub(r"(?i)\.gz$", "", name)
    is_mail = inner.lower().endswith(".eml")
    return is_mail or any(converter_for(x, file.root, options) for x in {name, inner})


def _side_by_side(
    read: Callable[[File], Contents],
    files: Sequence[File],
    options: Options,
    stop: Callable[[], None],
) -> Iterator[Contents]:
    """Read the slow files ahead in threads, and each of the others when its turn comes."""
    from concurrent.futures import Future, ThreadPoolExecutor

    is_slow = [_may_need_a_program(file, options) for file in files]
    waiting = deque(file for file, slow in zip(files, is_slow) if slow)
    started: deque[Future[Contents]] = deque()
    pool = ThreadPoolExecutor(1 if _LIBREOFFICE.search(str(options.convert)) else _AT_ONCE)
    try:
        for file, slow in zip(files, is_slow):
            while waiting and len(started) < _AHEAD:
                started.append(pool.submit(read, waiting.popleft()))
            yield started.popleft().result() if slow else read(file)
    finally:
        stop()
        pool.shutdown(cancel_futures=True)
