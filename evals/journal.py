"""Keep finished work on disk, and show progress, so that a long run can stop and resume."""

from __future__ import annotations

import contextlib
import hashlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

_T = TypeVar("_T")


class Journal:
    """JSON Lines of {"format": 1, "kind", "key", "value", "seconds"}. A key hashes the inputs."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._done: dict[str, tuple[Any, float]] = {}  # a value, and the seconds that it took
        self._spared = 0.0
        self._path.parent.mkdir(parents=True, exist_ok=True)
        data = self._path.read_bytes() if self._path.exists() else b""
        if not b'{"format": '.startswith(data[:11]):
            raise ValueError(f"{path} is not a journal; name another file with --journal")
        for line in data.splitlines():
            # A kill can tear a line. Work whose line is no whole entry is redone.
            with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
                entry = json.loads(line)
                self._done[entry["key"]] = entry["value"], float(entry.get("seconds", 0))
        self._separator = "\n" if data and not data.endswith(b"\n") else ""

    def clock(self) -> float:
        """Return seconds, as if saved work were done again. So no strategy gains by going last."""
        return time.perf_counter() + self._spared

    def once(self, kind: str, inputs: object, work: Callable[[], Any]) -> Any:
        """Return what `work` gave for these inputs, running it only if it never finished."""
        key = hashlib.sha256(json.dumps([kind, inputs]).encode()).hexdigest()
        if key in self._done:
            self._spared += self._done[key][1]
        else:
            start, value = self.clock(), work()
            seconds = self.clock() - start
            entry = {"format": 1, "kind": kind, "key": key, "value": value, "seconds": seconds}
            line = json.dumps(entry, ensure_ascii=False)
            with self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"{self._separator}{line}\n")
            self._separator, self._done[key] = "", (json.loads(line)["value"], seconds)
        return self._done[key][0]


def progress(label: str, items: Sequence[_T]) -> Iterator[_T]:
    """Yield the items, counting them on standard error: in place, or every ten seconds in a log."""
    terminal, shown = sys.stderr.isatty(), time.monotonic()
    try:
        for done, item in enumerate(items):
            if terminal or time.monotonic() - shown > 10:
                line = f"{label}: {done} of {len(items)}"
                print(f"\r\x1b[K{line}" if terminal else f"{line}\n", end="", file=sys.stderr)
                sys.stderr.flush()
                shown = time.monotonic()
            yield item
    finally:
        print("\r\x1b[K" * terminal, end="", file=sys.stderr)
