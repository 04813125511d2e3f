# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Rewordings: one ranking for several wordings of a question."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ..core import BM25, MAX_QUERY_CHARS, Query, TermScore, make_query

_MAX_WORDINGS = 20
_MAX_WEIGHT = 2  # of all of them together, so that many cannot drown the question


@dataclass(frozen=True, eq=False)
class _Reworded(Query):
    """score = sum over the wordings of share * BM25 / best BM25.

    That is the BM25 of all their terms together, if each term counts share / best BM25 for each
    wording that has it. So the score still comes in one part for each term.
    """

    shares: Sequence[tuple[Query, float]] = ()  # They add up to 1.
    factors: Mapping[str, float] = field(default_factory=dict)  # by term

    def parts(self, chunks: list[int]) -> list[list[TermScore]]:
        together = " . ".join(wording.text for wording, _ in self.shares)
        return [self.scaled(own) for own in self.index.search.explain(together, chunks)]

    def scaled(self, parts: list[TermScore]) -> list[TermScore]:
        asked = [part for part in parts if part.term in self.factors]
        return [p._replace(contribution=self.factors[p.term] * p.contribution) for p in asked]


def reword(query: Query, also: object) -> Query:
    """Give each wording its weight. The question weighs 1, unless it has nothing to go by."""
    others = [make_query(text, query.index) for text in check_wordings(also)]
    weights = [_weight(query, other) for other in others]
    scale = max(1, math.fsum(weights) / _MAX_WEIGHT)
    weights = [weight / scale for weight in weights]
    weighed = replace(query, also=[(other.text, weight) for other, weight in zip(others, weights)])
    if not any(weights):
        return weighed
    weights = [float(_says_something(query)), *weights]
    total = math.fsum(weights)
    return _blend(weighed, [(q, w / total) for q, w in zip([query, *others], weights) if w])


def shares_of(query: Query) -> Sequence[tuple[Query, float]]:
    """Return the wordings that count, each with its share of the score."""
    return query.shares if isinstance(query, _Reworded) else [(query, 1.0)]


def check_wordings(also: object) -> list[str]:
    """Return the distinct wordings that are not blank. A bare string is one wording."""
    if isinstance(also, (str, bytes, Mapping)) or not isinstance(also, Iterable):
        also = [also]
    wordings: list[Any] = list(islice(also, _MAX_WORDINGS + 1))
    if len(wordings) > _MAX_WORDINGS:
        raise ValueError(f"also has over {_MAX_WORDINGS} wordings; two or three are enough")
    if not all(isinstance(text, str) and len(text) <= MAX_QUERY_CHARS for text in wordings):
        raise ValueError(f"also must be a list of strings of up to {MAX_QUERY_CHARS:,} characters")
    return list(dict.fromkeys(filter(None, map(str.strip, wordings))))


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


def _blend(query: Query, shares: list[tuple[Query, float]]) -> Query:
    factors: dict[str, float] = {}
    for wording, share in shares:
        for term in wording.postings:
            factors[term] = factors.get(term, 0) + share / max(wording.scores)
    blended = _Reworded(query.text, query.index, query.postings, [], query.also, shares, factors)
    everything = blended.parts(list(range(len(query.scores))))
    return replace(blended, scores=[math.fsum(p.contribution for p in own) for own in everything])
