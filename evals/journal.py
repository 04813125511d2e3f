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
    """JSON Lines of {"format": 1, "kind", "key", "value"}. The key is a hash of the inputs."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._values: dict[str, Any] = {}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        data = self._path.read_bytes() if self._path.exists() else b""
        if not b'{"format": '.startswith(data[:11]):
            raise ValueError(f"{path} is not a journal; name another file with --journal")
        for line in data.splitlines():
            # A kill can tear a line. Work whose line is no whole entry is redone.
            with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
                entry = json.loads(line)
                self._values[entry["key"]] = entry["value"]
        self._separator = "\n" if data and not data.endswith(b"\n") else ""

    def once(self, kind: str, inputs: object, work: Callable[[], Any]) -> Any:
        """Return what `work` gave for these inputs, running it only if it never finished."""
        key = hashlib.sha256(json.dumps([kind, inputs]).encode()).hexdigest()
        if key not in self._values:
            entry = {"format": 1, "kind": kind, "key": key, "value": work()}
            line = json.dumps(entry, ensure_ascii=False)
            with self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"{self._separator}{line}\n")
            self._separator, self._values[key] = "", json.loads(line)["value"]
        return self._values[key]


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
