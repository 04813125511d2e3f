# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What contextfilter.py asks of this package. Each part is loaded only when it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .core import Index, Layout, Progress, Query, Ranking, Settings

if TYPE_CHECKING:  # so that mypy holds this module to what the core expects
    from . import core, hooks

    _: core.contextfilter.Extras = hooks  # type: ignore[name-defined, unused-ignore]


def rules(settings: Settings) -> tuple[Layout, type[Index]]:
    from .choosing.documents import DocumentIndex, Documents

    return Documents(settings), DocumentIndex


def ranker(index: Index, progress: Progress | None) -> Callable[[Query], Ranking]:
    if index.mode == "contextual":
        from .choosing.contextual import Contextual

        return Contextual(index)
    from .choosing.hybrid import ByMeaning
    from .choosing.rerank import Rerank

    return (Rerank if index.mode == "rerank" else ByMeaning)(index.settings, progress)


def reword(query: Query, also: object) -> Query:
    from .choosing import rewordings

    return rewordings.reword(query, also)


def read_pages(paths: Any, encoding: Any, *options: Any) -> list[dict[str, str]]:
    from .reading import files

    return files.read_pages(paths, encoding, *options)


def read_html(markup: str, url: str) -> dict[str, str]:
    from .reading import formats

    return formats.read_html(markup, url)


def main(argv: Sequence[str] | None) -> int:
    from .command import run

    return run.main(argv)
