# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Rewordings: one ranking for several wordings of a question."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..core import BM25, Pick, Query, TermScore, check_query

_MAX_WORDINGS = 20
_MAX_WEIGHT = 2  # of all of them together, so that many cannot drown the question


@dataclass(frozen=True, eq=False)
class _Reworded(Query):  # type: ignore[misc, unused-ignore]
    """score = sum over the wordings of share * BM25 / best BM25, in one part for each term."""

    shares: Sequence[tuple[Query, float]] = ()  # They add up to 1. None means the question alone.

    def parts(self, chunks: list[int]) -> list[list[TermScore]]:
        return _blend(self.shares, chunks) if self.shares else list(super().parts(chunks))


def reword(query: Query, also: object) -> Query:
    """Give each wording its weight. The question weighs 1, unless it has nothing to go by."""
    others = [query.index.query(text) for text in check_wordings(also)]
    weights = [_weight(query, other) for other in others]
    scale = max(1, math.fsum(weights) / _MAX_WEIGHT)
    weights = [weight / scale for weight in weights]
    weighed = [(other.text, weight) for other, weight in zip(others, weights)]
    shares = _shares([query, *others], [float(_says_something(query)), *weights])
    scores = _blended_scores(shares) if shares else query.scores
    # Give each wording's best chunk a place. One that weighs nothing is most often wrong, but may
    # be the only one in the manual's words. So its chunk comes too late to cost a small budget.
    picks = [
        Pick(wording.scores.index(max(wording.scores)), "wording", 2 if weight else 8)
        for wording, weight in zip([query, *others], [1.0, *weights])
        if _says_something(wording)
    ]
    changed: Any = {"scores": scores, "also": weighed, "picks": picks, "shares": shares}
    return _Reworded(**vars(query) | changed)


def _shares(wordings: list[Query], weights: list[float]) -> list[tuple[Query, float]]:
    if not any(weights[1:]):
        return []
    return [(q, weight / math.fsum(weights)) for q, weight in zip(wordings, weights) if weight]


def shares_of(query: Query) -> Sequence[tuple[Query, float]]:
    """Return the wordings that count, each with its share of the score."""
    return query.shares if isinstance(query, _Reworded) and query.shares else [(query, 1.0)]


def check_wordings(also: object) -> list[str]:
    """Return the distinct wordings that are not blank. A bare string is one wording."""
    if isinstance(also, (str, bytes, Mapping)) or not isinstance(also, Iterable):
        also = [also]
    wordings: list[Any] = list(islice(also, _MAX_WORDINGS + 1))
    if len(wordings) > _MAX_WORDINGS:
        raise ValueError(f"also has over {_MAX_WORDINGS} wordings; two or three are enough")
    if not all(isinstance(text, str) for text in wordings):
        raise ValueError("also must be a list of strings")
    wordings = list(dict.fromkeys(filter(None, map(str.strip, wordings))))
    for text in wordings:
        check_query(text)
    return wordings


def _weight(query: Query, wording: Query) -> float:
    """Return 0 for a likeness of up to 0.1, as chance gives, and rise evenly to 1 at 0.4.

    A wording also weighs 1 if half of the question's terms cannot speak against it: it has them
    too, or no chunk has them.
    """
    if not _says_something(wording):
        return 0.0
    terms = query.postings
    silent = [term for term in terms if term in wording.postings or not terms[term]]
    if 2 * len(silent) >= len(terms) or not _says_something(query):
        return 1.0
    return min(1.0, max(0.0, (_likeness(query.scores, wording.scores) - 0.1) / 0.3))


def _says_something(query: Query) -> bool:
    """An index of no text holds only stop words, such as all of "What about that?"."""
    nothing = BM25([], tokenize=query.index.settings.tokenize)
    return any(query.scores) and not nothing.holds(query.text)


def _likeness(ours: list[float], theirs: list[float]) -> float:
    """Return the cosine of the squared scores. Squaring lets the best chunks decide."""
    a, b = _unit([x * x for x in ours]), _unit([x * x for x in theirs])
    return math.fsum(map(operator.mul, a, b))


def _unit(numbers: list[float]) -> list[float]:
    norm = math.hypot(*numbers)
    return [number / norm for number in numbers]


def _blended_scores(shares: Sequence[tuple[Query, float]]) -> list[float]:
    """Add up as `_blend` does, so that its parts sum to these exactly. It is slow for so many."""
    search = shares[0][0].index.search
    blended: dict[str, dict[int, float]] = {}  # by term and chunk
    for wording, share in shares:
        factor = share / max(wording.scores)
        for term, contributions in search.contributions(wording.text).items():
            totals = blended.setdefault(term, {})
            for i, contribution in contributions.items():
                totals[i] = factor * contribution + totals.get(i, 0)
    return list(search.total(blended.values()))


def _blend(shares: Sequence[tuple[Query, float]], chunks: list[int]) -> list[list[TermScore]]:
    """Add up each term's contributions, each times its wording's share / best BM25."""
    blended: list[dict[str, TermScore]] = [{} for _ in chunks]
    for wording, share in shares:
        factor = share / max(wording.scores)
        for own, parts in zip(blended, wording.parts(chunks)):
            for term, count, idf, length_factor, contribution in parts:
                total = factor * contribution + (own[term].contribution if term in own else 0)
                own[term] = TermScore(term, count, idf, length_factor, total)
    return [list(own.values()) for own in blended]
