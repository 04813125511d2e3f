# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Which chunks are drawn: the best, and those that the run asked for. A bar holds for any cut."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..core import Passage, Selection
from .replay import Replay

_MAX_BEST = 300
_MAX_BARS = 400  # with those from further down that the run asked for
_MAX_COPIES = 3  # of one text, so that copies cannot take every bar


class Bar(NamedTuple):
    chunk: Passage  # whole, and joined to no other. Its `reason` is for a cut that passes it by.
    number: int  # Copies share theirs,
    rank: int  # and this too.
    page_length: int
    page_used: int  # what the cap left of that
    names: str  # its page's title, and any names of its file and folders


class Bars(NamedTuple):
    drawn: list[Bar]  # best first
    scores: dict[int, float]  # of the best, by number and in order. A cut chooses among these.
    next_score: float | None  # the best of the others
    replay: Replay | None = None  # A stored selection has none.


def _best_first(scores: Sequence[float | None], asked: Sequence[int] = ()) -> list[int]:
    """Order as the filter does. Where scores say nothing, what it asked for goes first."""
    if not any(scores):
        return list(dict.fromkeys([*asked, *range(len(scores))]))
    keys = [math.inf if score is None else -score for score in scores]
    return sorted(range(len(keys)), key=keys.__getitem__)


def bars_of(selection: Selection) -> Bars:
    if not (decision := selection.decision):
        return _from_passages(selection)
    ranking, scores = decision.ranking, decision.ranking.scores
    loaded = [*decision.kept, *(chunk for chunk, _ in decision.left_out())]
    replay, known = Replay(decision.query, ranking, loaded), {chunk.number for chunk in loaded}
    copies = replay.corpus.copies
    ranks = {i: rank for rank, i in enumerate(_best_first(scores, ranking.wanted), 1)}
    numbers = [i for i in ranks if i in known][:_MAX_BEST]
    asked = [pick.number for pick in ranking.picks if pick.number in known]

    # Of copies, draw first the one that a cut would keep.
    everything = replay.choose(numbers + asked, budget=None, max_passages=sys.maxsize)
    keepable = {chunk.place for chunk in everything.kept}
    few = {i: sorted(copies(i), key=lambda x: x.place not in keepable) for i in numbers + asked}
    best = [chunk for i in numbers for chunk in few[i][:_MAX_COPIES]][:_MAX_BEST]
    by_place = {x.place: x for x in [*best, *(few[i][0] for i in asked), *decision.kept]}
    chunks = []
    for chunk in list(by_place.values())[:_MAX_BARS]:  # The budget may have shortened one.
        ends = [x.end for x in copies(chunk.number) if x.place == chunk.place]
        chunks.append(chunk._replace(end=max([chunk.end, *ends])))
    chunks.sort(key=lambda chunk: ranks[chunk.number])

    bars = []
    for chunk, passage in zip(chunks, decision.passages(dict.fromkeys(chunks, "below_threshold"))):
        i, page = chunk.number, chunk.page
        if chunk.place != copies(i)[0].place:  # Unlike a dropped copy's passage, it has its score.
            passage = replace(passage, reason="duplicate")
        elif scores[i] is None:
            passage = replace(passage, reason=ranking.reasons.get(i, "not_shortlisted"))
        bars.append(Bar(passage, i, ranks[i], len(page.raw_content), len(page.text), page.names))
    top = {x.number: score for x in best if (score := scores[x.number]) is not None}
    return Bars(bars, top, next((scores[i] for i in ranks if i not in top), None), replay)


def _from_passages(selection: Selection) -> Bars:
    """Do without the decision. A joined passage is one bar, and a page ends with its last chunk."""
    passages = [*selection.passages, *selection.dropped]
    ends = {p.page_index: p.end for p in sorted(passages, key=lambda p: p.end)}
    bars = []
    for rank, i in enumerate(_best_first([p.score for p in passages]), 1):
        p, end = passages[i], ends[passages[i].page_index]
        if p.reason in (None, "budget", "max_passages"):
            p = replace(p, reason="not_shortlisted" if p.score is None else "below_threshold")
        bars.append(Bar(p, i, rank, end, end, p.title))
    best, rest = bars[:_MAX_BEST], bars[_MAX_BEST:]
    drawn = best + [bar for bar in rest if bar.number < len(selection.passages)]
    scores = {bar.number: bar.chunk.score for bar in best if bar.chunk.score is not None}
    return Bars(drawn[:_MAX_BARS], scores, rest[0].chunk.score if rest else None)
