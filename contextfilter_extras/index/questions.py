# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""One question to a folder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..choosing.rewordings import check_wordings
from ..core import Settings, check_query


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
