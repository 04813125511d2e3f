# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Clean up after SIGTERM and a closed terminal, as after Ctrl-C."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def exit_on_signals() -> Iterator[None]:
    """Turn those signals into SystemExit, so that every `finally` runs.

    One that is ignored, as under nohup, or that has a handler already, is left alone.
    """
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]

    def stop(number: int, frame: object) -> None:
        for each in taken:  # `timeout` sends two, and the second must not cut the cleaning short.
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    try:
        for number in taken:
            signal.signal(number, stop)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
