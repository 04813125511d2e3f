# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What contextfilter.py asks of this package. Each part is loaded only when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .core import Extras, Index, Layout, Page, Progress, Query, Ranker, Settings

if TYPE_CHECKING:  # so that mypy holds this module to what the core expects
    from . import hooks

    _: Extras = hooks


def layout(pages: list[Page], settings: Settings) -> Layout:
    from .choosing.documents import Documents

    return Documents(pages, settings)


def ranker(index: Index, progress: Progress | None) -> Ranker:
    from .choosing.contextual import Contextual
    from .choosing.rerank import Rerank

    return Rerank(index.settings.rerank, progress) if index.mode == "rerank" else Contextual(index)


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
