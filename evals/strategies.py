"""The filters that a replay can compare."""

from __future__ import annotations

import hashlib
import importlib.metadata
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from contextfilter import Selection, Settings, select_passages

from . import models, peer
from .journal import Journal
from .tasks import Page, Span, span_of

OFFLINE = ["keyword", "contextual", "bm25_top10", "none", "round_robin", "gpt_researcher"]
BY_VECTORS = {
    "embeddings": Settings(mode="embeddings"),
    "hybrid": Settings(mode="hybrid"),
    "hybrid_0.5": Settings(mode="hybrid", hybrid_threshold=0.5),
    "hybrid_0.7": Settings(mode="hybrid", hybrid_threshold=0.7),
}
NAMES = [*OFFLINE, "jev", "jev_top10", *BY_VECTORS, "cross_encoder"]
LOGIT_MARGIN = 4  # A cross-encoder's logits have no fixed scale, so cut relative to the best.

_ROOT = Path(__file__).parents[1]
_SOURCES = [*_ROOT.glob("*.py"), *_ROOT.glob("contextfilter_extras/**/*.py")]
_SOURCES += map(Path, [peer.__file__, models.__file__, __file__])
_CODE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_SOURCES)))).hexdigest()


class NotRun(Exception):
    """A strategy cannot run. Scoring its fallback would credit it with keyword mode's results."""


class Strategy(NamedTuple):
    identity: str  # changes whenever the results could, so that no stale work is resumed
    select: Callable[[str, list[Page]], tuple[list[Span], float]]  # kept spans, and dollars


def build(name: str, journal: Journal) -> Strategy:
    """Return a strategy, with its model loaded so that loading is not timed, or raise NotRun."""
    try:
        identity, select = _build(name, journal)
    except (ImportError, OSError, ValueError) as error:
        raise NotRun(str(error)) from None
    return Strategy(f"{name} {identity} {_CODE}", select)


def _build(name: str, journal: Journal) -> Strategy:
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
    if name in BY_VECTORS and os.environ.get("EMBEDDING", "").strip():
        embed = Settings.from_env(mode="embeddings").embed
        return _ours(replace(BY_VECTORS[name], embed=embed), repr(embed))
    if name in BY_VECTORS:
        return _ours(replace(BY_VECTORS[name], embed=models.saved_embedder(journal)))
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


def select_or_raise(query: str, pages: list[Page], settings: Settings) -> Selection:
    selection = select_passages(query, pages, settings)
    for note in selection.notes:
        if note.code == "fallback":
            raise NotRun(note.message)
    return selection


def _ours(settings: Settings, identity: str = "") -> Strategy:
    def select(query: str, pages: list[Page]) -> tuple[list[Span], float]:
        selection = select_or_raise(query, pages, settings)
        return [span_of(p) for p in selection.passages], selection.usage.cost

    return Strategy(identity, select)
