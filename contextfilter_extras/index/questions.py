# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""One question to a folder, and the files that it is limited to."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from ..choosing.rewordings import check_wordings
from ..core import Settings, check_query
from ..reading.globs import compile_globs, matches
from ..reading.walk import File

_Key = TypeVar("_Key")


class Question(NamedTuple):
    text: str
    also: list[str]
    budget: int | None
    within: tuple[str, ...]


def make_question(text: str, also: object, budget: int | None, within: Any) -> Question:
    """Refuse what can be refused before the reading, which may take long."""
    check_query(text)
    if budget is not None:
        Settings(budget=budget)
    is_list = isinstance(within, Iterable) and not isinstance(within, (str, bytes, Mapping))
    globs = list(within) if is_list else [] if within is None else [within]
    globs = [glob.__fspath__() if hasattr(glob, "__fspath__") else glob for glob in globs]
    if not all(isinstance(glob, str) for glob in globs):
        raise ValueError("within must be a list of paths or globs")
    return Question(text, check_wordings(also) if also else [], budget, tuple(globs))


def files_within(globs: tuple[str, ...], files: Mapping[_Key, File]) -> set[_Key]:
    """Return the files that some glob matches, as `include` would, or that it plainly names."""
    found: set[_Key] = set()
    for glob in globs:
        own = {key for key, file in files.items() if _is_within(glob, file)}
        if not own:
            raise ValueError(f"no file is within {glob!r}: give a file, a folder or a glob")
        found |= own
    return found


def _is_within(glob: str, file: File) -> bool:
    literal = glob.replace("[", "[[]")  # A file may be called "report [2].md".
    pattern = compile_globs((glob, literal), file.root)
    is_root = bool(file.root) and os.path.normpath(glob) == os.path.normpath(file.root)
    return is_root or matches(pattern, file.path if file.root else file.name)
