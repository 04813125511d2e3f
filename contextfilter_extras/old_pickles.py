# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Open the pickles that hold private classes of earlier releases.

Those are the filters of 0.2.0, and any settings that `from_env` made in 0.2.0 or 0.3.0 with a
variable for Jev set and another mode in use. All other pickles open with `pickle` itself.
"""

from __future__ import annotations

import contextlib
import io
import pickle
import re
from typing import Any, NamedTuple

from .core import ContextFilter, Settings


def loads(data: bytes) -> Any:
    """Do as `pickle.loads` does. Like it, this can run any code, so trust the data."""
    return _Unpickler(io.BytesIO(data)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        file = module.rpartition(".")[2]  # It may have been vendored in a package.
        if file == "contextfilter" and name in _STAND_INS:
            return _STAND_INS[name]
        if file in ("contextfilter", "bm25") and name.startswith("_"):
            return _Fields
        return super().find_class(module, name)


class _Fields:
    """Takes the fields of a class that is gone."""


class _Page(NamedTuple):
    number: int
    url: str
    title: str
    text: str  # after the cap
    rest: str


class _Chunk(tuple[object, ...]):
    """Chunks are cut again, so their fields do not matter."""

    def __new__(cls, *fields: object) -> _Chunk:
        return super().__new__(cls)


class _Vectors(dict[int, Any]):
    """A filter's vectors, by chunk."""


class _Settings:
    """Becomes a Settings. A stand-in for the environment's Jev client becomes that client."""

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        if isinstance(state.get("jev"), _Fields):
            state["jev"] = None
            with contextlib.suppress(ValueError):  # These settings' own mode has no use for it.
                state["jev"] = Settings.from_env(mode="jev").jev
        vars(self).update(state)
        self.__class__ = Settings


class _Filter:
    """Becomes a ContextFilter. That of 0.2.0 held all that it had prepared."""

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        if old := state.get("_corpus"):
            vectors = {old.texts[i]: vector for i, vector in old.vectors.items() if vector}
            state = {"pages": _pages(old), "settings": old.settings, "vectors": vectors}
        self.__class__ = ContextFilter
        self.__setstate__(state)


def _pages(old: Any) -> list[object]:
    """Return a corpus's pages in their places. Of a blank one, it kept only the note."""
    pages: dict[int, object] = {}
    for note in old.notes:
        if blank := re.match(r"(?s)page (\d+)(?: \((.*)\))? was skipped", note.message):
            pages[int(blank[1])] = {"url": blank[2]}
    for page in old.pages:
        pages[page.number] = {"url": page.url, "title": page.title, "text": page.text + page.rest}
    return [pages[number] for number in sorted(pages)]


_STAND_INS = {
    "ContextFilter": _Filter,
    "Settings": _Settings,
    "_Page": _Page,
    "_Chunk": _Chunk,
    "_Vectors": _Vectors,
}
