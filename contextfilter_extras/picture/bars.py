# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""From a selection to what is drawn: a bar for each of the best chunks, and a strip for each page.

A bar says what the run did with its chunk, and what another cut would need to know of it.
"""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..core import (
    Chunk,
    Decision,
    Index,
    Layout,
    Page,
    Passage,
    Ranking,
    Selection,
    choose,
    make_passage,
)

MAX_BARS = 300  # the best chunks
_MAX_LATER = 100  # those from further down that the run kept, or that the model refused
_MAX_COPIES = 3  # of one text, so that copies cannot take every bar
_REPEATS = "duplicate", "repeated_text"
_UNSCORED = "not_shortlisted", "deadline", "refused"

_Place = tuple[int, int]  # a page's number, and a start in it


class Strip(NamedTuple):
    length: int  # of the whole page
    used: int  # what the cap left of that
    names: str  # its title, and any names of its file and folders


def _strip_of(page: Page) -> Strip:
    """All that the picture asks of a page, but for its chunks' text and its address."""
    outside = page.offset + page.rest  # of an index's excerpt
    return Strip(outside + len(page.raw_content), outside + len(page.text), page.names)


@dataclass(frozen=True)
class Bar:
    chunk: Passage  # never joined to another. Its `reason` is the run's.
    rank: int  # Copies share one.
    strip: Strip
    size: int  # of its record in a context, were it kept
    kept_end: int  # less than the chunk's end, if the budget shortened it
    repeat: str = ""  # why no cut would keep it: one of _REPEATS
    unscored: str = ""  # why it has no score: one of _UNSCORED
    rescued: bool = False  # The model refused it, and keyword mode would keep it.
    length: int | None = None  # BM25's dl


class Bars(NamedTuple):
    best: list[Bar]  # in order of score
    later: list[Bar]
    chunks: int  # how many there are, drawn or not
    kept: int
    next_score: float | None  # the best that `best` has no room for


def bars_of(selection: Selection) -> Bars:
    if selection.decision:
        return _from_decision(selection, selection.decision)
    return _from_passages(selection)


def _best_first(scores: Sequence[float | None], wanted: Iterable[int]) -> list[int]:
    """Order as the filter does. Where scores say nothing, what it wanted sooner goes first."""
    turns = {number: turn for turn, number in enumerate(wanted)}
    is_ranked = any(scores)

    def key(number: int) -> tuple[float, float]:
        score, turn = scores[number], turns.get(number, math.inf)
        return (math.inf, turn) if score is None else (-score, 0 if is_ranked else turn)

    return sorted(range(len(scores)), key=key)


def _from_decision(selection: Selection, decision: Decision) -> Bars:
    index, ranking = decision.query.index, decision.ranking
    order = _best_first(ranking.scores, ranking.wanted)
    ranks = {number: rank for rank, number in enumerate(order, 1)}
    rescued = [index.copies[i][0] for i in ranking.wanted if ranking.reasons.get(i) == "refused"]
    wanted = {chunk.place: chunk for chunk in rescued + decision.kept}
    top = order[: MAX_BARS + 1]  # One more tells whether a cut reaches past the last bar.
    sizes, repeats = _keep_all(decision, [*top, *(chunk.number for chunk in wanted.values())])

    chunks = [chunk for number in top for chunk in _few_copies(index.copies[number], sizes)]
    best, rest = chunks[:MAX_BARS], chunks[MAX_BARS:]
    later = _whole(wanted.keys() - {chunk.place for chunk in best}, order, index)[:_MAX_LATER]
    bars = _bars(best + later, selection, decision, ranks, sizes, repeats)
    next_score = ranking.scores[rest[0].number] if rest else None
    counts = len(index.chunks), len(decision.kept)
    return Bars(bars[: len(best)], bars[len(best) :], *counts, next_score)


def _few_copies(copies: list[Chunk], keepable: Container[_Place]) -> list[Chunk]:
    first = [chunk for chunk in copies if chunk.place in keepable]
    others = [chunk for chunk in copies if chunk.place not in keepable]
    return first + others[: _MAX_COPIES - 1]


def _whole(places: set[_Place], order: list[int], index: Index) -> list[Chunk]:
    """Return the chunks at these places in order, as they were before the budget shortened any."""
    return [chunk for number in order for chunk in index.copies[number] if chunk.place in places]


class _Apart(Layout):  # type: ignore[misc, unused-ignore]
    """Writes records as another layout does, but adds no follow-ups and joins nothing."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def join(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        return [self.layout.join([chunk])[0] for chunk in chunks]


def _keep_all(
    decision: Decision, numbers: list[int]
) -> tuple[dict[_Place, int], dict[_Place, str]]:
    """Let the filter choose again, with no limit. Return the records' sizes, and the repeats.

    A chunk is a repeat only of a better one, and any cut takes the best few. So these are the
    repeats of every cut, and the page's script needs no idea of what a copy is.
    """
    query, ranking = decision.query, decision.ranking
    settings = replace(query.index.settings, budget=None, max_passages=sys.maxsize)
    index = replace(query.index, settings=settings, layout=_Apart(query.index.layout))
    wants_all = Ranking(ranking.mode, ranking.scores, None, list(dict.fromkeys(numbers)))
    everything = choose(replace(query, index=index), lambda _: wants_all)
    again: Decision = vars(everything)["decision"]
    # Only a record can open a line in this way. Each size includes the blank line after it.
    records = re.split("(?m)^(?=Source: )", everything.context + "\n")[1:]
    sizes = {chunk.place: len(record) for chunk, record in zip(again.kept, records)}
    return sizes, {place: why for place, why in again.reasons.items() if why in _REPEATS}


def _bars(
    chunks: list[Chunk],
    selection: Selection,
    decision: Decision,
    ranks: dict[int, int],
    sizes: dict[_Place, int],
    repeats: dict[_Place, str],
) -> list[Bar]:
    query, ranking = decision.query, decision.ranking
    reasons = {(p.page_index, p.start): p.reason for p in selection.dropped}
    ends = {chunk.place: chunk.end for chunk in decision.kept}
    wanted = set(ranking.wanted)
    bars = []
    for chunk, terms in zip(chunks, query.parts([chunk.number for chunk in chunks])):
        passage = make_passage(chunk, reasons.get(chunk.place), terms, ranking, query)
        why = ranking.reasons.get(chunk.number, "")
        bar = Bar(
            chunk=passage,
            rank=ranks[chunk.number],
            strip=_strip_of(chunk.page),
            size=sizes.get(chunk.place, 0),
            kept_end=chunk.page.offset + ends.get(chunk.place, chunk.end),
            repeat=repeats.get(chunk.place, ""),
            unscored=why if why in _UNSCORED else "",
            rescued=why == "refused" and chunk.number in wanted,
            length=query.index.search.lengths[chunk.number],
        )
        bars.append(bar)
    return bars


def _from_passages(selection: Selection) -> Bars:
    """Do without the decision. A joined passage is one bar, and a page ends with its last chunk."""
    passages = [*selection.passages, *selection.dropped]
    passages = [passages[i] for i in _best_first([p.score for p in passages], ())]
    ends = {p.page_index: p.end for p in sorted(passages, key=lambda p: p.end)}

    def bar_of(rank: int, p: Passage) -> Bar:
        title = " > ".join(filter(None, [p.title, *p.section]))
        return Bar(
            chunk=p,
            rank=rank,
            strip=Strip(ends[p.page_index], ends[p.page_index], p.title),
            size=len(f"Source: {p.url}\nTitle: {title}\nContent: {p.header}{p.text}\n\n"),
            kept_end=p.end,
            repeat=str(p.reason) if p.reason in _REPEATS else "",
            unscored=str(p.reason) if p.reason in _UNSCORED else "",
        )

    bars = [bar_of(rank, p) for rank, p in enumerate(passages, 1)]
    best, rest = bars[:MAX_BARS], bars[MAX_BARS:]
    later = [bar for bar in rest if not bar.chunk.reason][:_MAX_LATER]
    next_score = rest[0].chunk.score if rest else None
    return Bars(best, later, len(passages), len(selection.passages), next_score)
