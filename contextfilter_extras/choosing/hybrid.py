# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Hybrid mode: a chunk earns half of its score by the query's words, and half by its meaning."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core import Embeddings, Pick, Query, Ranking, Signal


class ByMeaning(Embeddings):  # type: ignore[misc, unused-ignore]
    """The Ranker for hybrid mode. In embeddings mode it ranks as the core's does."""

    def wordings(self, query: Query) -> list[str]:
        others = query.also if query.index.mode == "hybrid" else ()
        return [query.text, *(text for text, _ in others)]

    def judge(self, query: Query, sent: list[int], answers: Any) -> Ranking:
        if query.index.mode != "hybrid":
            return super().judge(query, sent, answers)  # type: ignore[no-any-return, unused-ignore]
        cosines = {i: x for i, x in answers.values.items() if x is not None}
        has_gaps = len(cosines) < len(sent)  # Those are told, or fail, as in embeddings mode.
        notes = super().judge(query, sent, answers).notes if has_gaps else []
        ranking = _hybrid(query, cosines)
        gaps = [note for note in notes if note.code == "partial_scores"]
        return replace(ranking, notes=[*gaps, *ranking.notes])


def _hybrid(query: Query, cosines: Mapping[int, float]) -> Ranking:
    """Keep what scores at least `hybrid_threshold` of the best score.

    words   = BM25 / the best BM25
    meaning = max(0, cosine - mean cosine) / (best cosine - mean cosine)
    score   = (words + meaning) / 2

    Both are shares of the collection's best, so no model needs a threshold of its own. A chunk
    that has no vector has no meaning.
    """
    best_bm25 = max(query.scores) or 1
    words = [score / best_bm25 for score in query.scores]
    closest = max(sorted(cosines), key=cosines.__getitem__)  # the first of equals
    mean = math.fsum(cosines.values()) / len(cosines)
    lead = cosines[closest] - mean
    meaning = [0.0] * len(words)
    if lead > 1e-9:  # Or else the model tells no chunk from another.
        for i, cosine in cosines.items():
            meaning[i] = max(0.0, cosine - mean) / lead
    scores = [(by_words + by_meaning) / 2 for by_words, by_meaning in zip(words, meaning)]
    if not any(scores):
        return query.no_match("hybrid")

    def parts(i: int) -> tuple[Signal, ...]:
        values = {"words": words[i], "meaning": meaning[i]}
        return tuple(Signal(name, value, 0.5, value / 2) for name, value in values.items())

    threshold = query.index.settings.hybrid_threshold * max(scores)
    wanted = [i for i, score in enumerate(scores) if score >= threshold and score > 0]
    wanted.sort(key=lambda i: -scores[i])
    picks = [Pick(closest, "meaning", 2)] if meaning[closest] else []
    return Ranking("hybrid", scores, threshold, wanted, [*picks, *query.picks], signals=parts)
