# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What each place of the slider keeps. All of it is worked out here, and the script only looks."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ..core import Decision, Pick, Selection
from .axis import BY_WORDS, Axis
from .bars import Bar, Bars
from .markup import counted
from .replay import Replay
from .verdicts import DROPPED, KEPT, Verdict

_MAX_K = 50


class Cut(NamedTuple):
    verdicts: list[Verdict]  # one for each bar
    kept: str
    size: str


def cut_of(decision: Decision, bars: list[Bar]) -> Cut:
    """Say what a decision did with each bar."""
    kept = {(x.page.number, x.start): decision.causes[x.number] for x in decision.kept}
    reasons = {(page.number, start): why for (page, start), why in decision.reasons.items()}

    def verdict(bar: Bar) -> Verdict:
        place, reason = (bar.chunk.page_index, bar.chunk.start), bar.chunk.reason or ""
        if place in kept:
            return KEPT[kept[place]]
        is_wanted = bar.number in decision.causes and reason != "duplicate"
        return DROPPED[reasons.get(place, "max_passages" if is_wanted else reason)]

    size = counted(len(decision.query.index.layout.write(decision.kept)), "character")
    return Cut(list(map(verdict, bars)), counted(len(kept), "chunk"), size)


def by_threshold(selection: Selection, bars: Bars, axis: Axis) -> list[Cut]:
    """Return a cut for each stop, or the run's alone if nothing was ranked."""

    @functools.cache  # Many stops let the same chunks through.
    def cut(count: int, reaches_further: bool) -> Cut:
        wanted, replay = list(bars.scores)[:count], bars.replay
        if not replay:
            return _of_stored(wanted, bars)
        picks = _picks(wanted, replay)
        drawn = [pick for pick in picks if any(bar.number == pick.number for bar in bars.drawn)]
        verdicts, kept, size = cut_of(replay.choose(wanted, drawn), bars.drawn)
        # What a model turned down in the run might have been a follow-up at this threshold.
        is_looser = selection.mode not in BY_WORDS and count > len(replay.ranking.wanted)
        if reaches_further and DROPPED["max_passages"] not in verdicts:
            return Cut(verdicts, f"At least {kept}", f"at least {size}")
        if drawn != picks or (is_looser and getattr(replay, "has_sections", False)):
            return Cut(verdicts, f"About {kept}", f"about {size}")
        return Cut(verdicts, kept, size)

    decision = selection.decision
    run = cut_of(decision, bars.drawn) if decision else _as_stored(selection, bars.drawn)
    if not axis.stops:
        return [_reworded(run, below_threshold="no_match", not_shortlisted="no_match")]
    cuts = []
    for stop in axis.stops:
        count = sum(score >= stop.least for score in bars.scores.values())
        cuts.append(cut(count, bars.next_score is not None and bars.next_score >= stop.least))
    cuts[axis.run] = _reworded(run, score="no_threshold") if selection.threshold is None else run
    return cuts


def _reworded(cut: Cut, **keys: str) -> Cut:
    """Change the verdicts that speak of a threshold, for a cut that has none."""
    new = {table[old]: table[keys[old]] for table in (KEPT, DROPPED) for old in keys.keys() & table}
    return cut._replace(verdicts=[new.get(verdict, verdict) for verdict in cut.verdicts])


def _picks(wanted: list[int], replay: Replay) -> list[Pick]:
    """Return the run's picks. Only in a model's mode do some depend on the threshold."""
    ranking, picks = replay.ranking, []
    if ranking.mode in BY_WORDS:
        return list(ranking.picks)
    for pick in ranking.picks:
        if pick.why != "best_guess" and (pick.why != "other_page" or pick.number in wanted):
            picks.append(pick._replace(after=len(wanted)) if pick.why == "refused" else pick)
    if wanted or any(pick.why == "refused" for pick in picks):
        return picks
    best = ranking.scores.index(max(score for score in ranking.scores if score is not None))
    is_blind = replay.corpus.copies(best)[0].page.is_found and not replay.asked.scores[best]
    return [] if replay.own.allow_empty or is_blind else [Pick(best, "best_guess", 0), *picks]


def by_rank(bars: Bars) -> list[Cut]:
    """Return a cut for each k from 1. Copies are dropped, and nothing else is added or applied."""
    cuts = []
    for k in range(1, _MAX_K + 1):
        if bars.replay:
            top = bars.replay.choose(list(bars.scores), budget=None, max_passages=k)
            cut = cut_of(top, bars.drawn)
        else:
            cut = _of_stored(list(bars.scores), bars, k)
        if sum(verdict.look == "kept" for verdict in cut.verdicts) < k:
            break
        cuts.append(_reworded(cut, score="top_k", max_passages="past_k", below_threshold="past_k"))
    return cuts


def _as_stored(selection: Selection, bars: list[Bar]) -> Cut:
    said = {(p.page_index, p.start): DROPPED[p.reason or ""] for p in selection.dropped}
    said |= {(p.page_index, p.start): KEPT[p.kept_for or ""] for p in selection.passages}
    verdicts = [said[bar.chunk.page_index, bar.chunk.start] for bar in bars]
    size = counted(len(selection.context), "character")
    return Cut(verdicts, counted(len(selection.passages), "chunk"), size)


def _of_stored(wanted: list[int], bars: Bars, k: int | None = None) -> Cut:
    """Without the decision, only the scores can be set against a cut."""
    free = [x for x in bars.drawn if x.number in wanted and x.chunk.reason == "below_threshold"]
    said = {bar.number: DROPPED["max_passages"] for bar in free}
    said |= {bar.number: KEPT["score"] for bar in free[:k]}
    verdicts = [said.get(bar.number) or DROPPED[bar.chunk.reason or ""] for bar in bars.drawn]
    size = counted(sum(len(bar.chunk.text) for bar in free[:k]), "character")
    return Cut(verdicts, f"About {counted(len(free[:k]), 'chunk')}", f"about {size}")
