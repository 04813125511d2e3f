"""Run the command of the contextfilter on PYTHONPATH, and print its cost. This needs Linux."""

from __future__ import annotations

import contextlib
import io
import sys
import time

import contextfilter


class StandIn:
    """An embedder that is quick, and gives the same 384 meaningless numbers for the same text."""

    def __init__(self) -> None:
        self.seen: set[int] = set()
        self.seconds = 0.0

    def __call__(self, texts: list[str]) -> list[list[float]]:
        start = time.process_time()
        from hashlib import shake_128  # Here, since even its loading is not the command's cost.

        digests = (shake_128(text.encode(errors="replace")).digest(384) for text in texts)
        vectors = [[byte - 127.5 for byte in digest] for digest in digests]
        self.seen.update(map(hash, texts))
        self.seconds += time.process_time() - start
        return vectors


def _counter(file: str, name: str) -> int:
    """The peak that `resource` reports would start from that of the parent process."""
    with open(f"/proc/self/{file}") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(name))


embed = StandIn()
if __name__ == "__main__":
    log = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(log):
        status = contextfilter.main(sys.argv[1:])
    if status > 1 or "contextfilter: fallback:" in log.getvalue():
        sys.exit(log.getvalue())
    seconds = time.process_time() - embed.seconds
    print(seconds, 1024 * _counter("status", "VmHWM"), _counter("io", "wchar"), len(embed.seen))
