"""Save what a pipeline's filter sees, so that every strategy can replay the same pages."""

from __future__ import annotations

import functools
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from .tasks import whole_pages

__all__ = ["Recorder"]


class Recorder:
    """Writes one run to FOLDER/ID.json, which is whole JSON after each call."""

    def __init__(
        self,
        folder: str | Path,
        *,
        id: str,
        query: str,
        kind: str = "open",
        answer: str | None = None,
    ) -> None:
        if not re.fullmatch(r"\w[\w.-]*", id):
            raise ValueError(f"id names a file, so use letters, digits, . and -, not {id!r}")
        self.path = Path(folder) / f"{id}.json"
        if self.path.exists():
            raise ValueError(f"{self.path} is already recorded; choose another id, or delete it")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._run: object = {"id": id, "query": query, "kind": kind, "answer": answer, "calls": []}
        self._lock = threading.Lock()

    def wrap(self, select: Callable[..., Any]) -> Callable[..., Any]:
        """Return `select`, plain or async, recording. It must take the query and pages first."""

        @functools.wraps(select)
        def recording(query: str, pages: Iterable[object], *args: Any, **options: Any) -> Any:
            if isinstance(pages, Iterator):
                pages = list(pages)  # Both we and the filter must read them.
            self._save(query, pages)
            return select(query, pages, *args, **options)

        return recording

    def _save(self, query: str, pages: Iterable[object]) -> None:
        saved = [
            {"url": page.url, "title": page.title, "raw_content": page.text}
            for page in whole_pages(query, pages)
        ]
        call = _encode({"query": query, "pages": saved})
        with self._lock:
            if not self.path.exists():
                self.path.write_bytes(_encode(self._run))
            # The file ends in "]}". Writing over only that keeps a long run's time linear.
            with self.path.open("r+b", buffering=0) as file:
                end = file.seek(-3, os.SEEK_END) + 1
                more = (b"" if file.read(1) == b"[" else b", ") + call + b"]}"
                try:
                    if file.write(more) != len(more):
                        raise OSError(f"{self.path}: the disk is full")
                except BaseException:  # Keep the earlier calls readable.
                    file.seek(end)
                    file.write(b"]}")
                    file.truncate()
                    raise


def _encode(value: object) -> bytes:
    # A lone surrogate's escape is JSON's too.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
