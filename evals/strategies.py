"""The filters that a replay can compare."""

from __future__ import annotations

import hashlib
import importlib.metadata
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import bm25
import contextfilter
import jev_client
from contextfilter import Settings, select_passages

from . import models, peer
from .tasks import Page, Span, span_of

OFFLINE = ["keyword", "contextual", "bm25_top10", "none", "round_robin", "gpt_researcher"]
NAMES = [*OFFLINE, "jev", "jev_top10", "embeddings", "cross_encoder"]
LOGIT_MARGIN = 4  # A cross-encoder's logits have no fixed scale, so cut relative to the best.

_SOURCES = [m.__file__ or "" for m in (contextfilter, bm25, jev_client, peer, models)] + [__file__]
_CODE = hashlib.sha256(b"".join(Path(source).read_bytes() for source in _SOURCES)).hexdigest()


class NotRun(Exception):
    """A strategy cannot run. Scoring its fallback would credit it with keyword mode's results."""


class Strategy(NamedTuple):
    identity: str  # changes whenever the results could, so that no stale work is resumed
    select: Callable[[str, list[Page]], tuple[list[Span], float]]  # kept spans, and dollars


def build(name: str) -> Strategy:
    """Return a strategy, with its model loaded so that loading is not timed, or raise NotRun."""
    try:
        identity, select = _build(name)
    except (ImportError, OSError, ValueError) as error:
        raise NotRun(str(error)) from None
    return Strategy(f"{name} {identity} {_CODE}", select)


def _build(name: str) -> Strategy:
    if name in ("keyword", "contextual", "none"):
        return _ours(Settings(mode=name))
    if name == "bm25_top10":
        return _ours(Settings(mode="keyword", keyword_threshold=0, max_passages=10))
    if name == "round_robin":
        # With no terms nothing matches, and the filter takes each page's opening chunks in turn.
        return _ours(Settings(mode="keyword", tokenize=lambda text: [], max_passages=10))
    if name in ("jev", "jev_top10"):
        client = Settings.from_env(mode="jev").jev
        if not client:
            raise NotRun("neither TYPESAFE_API_KEY nor TYPESAFE_BASE_URL is set")
        settings = Settings(mode="jev", jev=client)
        return _ours(
            settings if name == "jev" else replace(settings, jev_min_score=0), repr(client)
        )
    if name == "embeddings" and os.environ.get("EMBEDDING", "").strip():
        embed = Settings.from_env(mode="embeddings").embed
        return _ours(Settings(mode="embeddings", embed=embed), repr(embed))
    if name == "embeddings":
        return _ours(Settings(mode="embeddings", embed=models.embedder()))
    if name == "cross_encoder":
        score = models.cross_encoder()

        def below_best(query: str, texts: list[str]) -> list[float]:
            logits = score(query, texts)
            return [logit - max(logits) for logit in logits]

        return _ours(Settings(mode="custom", scorer=below_best, scorer_threshold=-LOGIT_MARGIN))
    peer.keyword_filter()
    variables = (
        "MAX_CONTENT_CHARS COMPRESSION_THRESHOLD KEYWORD_MAX_RESULTS KEYWORD_RELATIVE_THRESHOLD"
    )
    identity = [importlib.metadata.version("gpt-researcher"), *map(os.getenv, variables.split())]
    return Strategy(repr(identity), _theirs)


def _theirs(query: str, pages: list[Page]) -> tuple[list[Span], float]:
    try:
        return peer.spans(query, pages), 0.0
    except Exception as error:  # It raises on pages that ours only skips.
        raise NotRun(f"{type(error).__name__}: {error}") from None


def _ours(settings: Settings, identity: str = "") -> Strategy:
    def select(query: str, pages: list[Page]) -> tuple[list[Span], float]:
        selection = select_passages(query, pages, settings)
        for note in selection.notes:
            if note.code == "fallback":
                raise NotRun(note.message.partition(": ")[2])
        return [span_of(p) for p in selection.passages], selection.usage.cost

    return Strategy(identity, select)
