"""Save what a pipeline's filter sees, so that every strategy can replay the same pages."""

from __future__ import annotations

import functools
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from .tasks import whole_pages

__all__ = ["Recorder"]


class Recorder:
    """Writes one run to FOLDER/ID.json, anew after each call, so a crash loses none."""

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
        self._calls: list[object] = []
        self._run = {"id": id, "query": query, "kind": kind, "answer": answer, "calls": self._calls}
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
        with self._lock:
            self._calls.append({"query": query, "pages": saved})
            text = json.dumps(self._run, ensure_ascii=False)
            partial = self.path.with_suffix(".partial")
            partial.write_text(text, "utf-8", "backslashreplace")  # a surrogate's escape is JSON's
            partial.replace(self.path)
