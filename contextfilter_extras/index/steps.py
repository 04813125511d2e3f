# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Who is told how far each long step has got."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..core import Progress


class Steps(NamedTuple):
    reading: Progress | None = None  # in files
    indexing: Progress | None = None  # in documents
    scoring: Progress | None = None  # in a model's chunks

    @classmethod
    def told_to(cls, progress: Callable[[str, int, int], None]) -> Steps:
        return cls(*(functools.partial(progress, step) for step in cls._fields))
