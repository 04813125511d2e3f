# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What each place of the slider keeps. All of it is worked out here, and the script only looks."""

from __future__ import annotations

import functools
from itertools import islice
from typing import NamedTuple

from ..core import Pick, Selection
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


def cut_of(selection: Selection, bars: list[Bar]) -> Cut:
    """Say what a selection did with each bar."""
    if decision := selection.decision:
        kept = {(x.page.number, x.start): decision.causes[x.number] for x in decision.kept}
        reasons = {(page.number, start): why for (page, start), why in decision.reasons.items()}
    else:
        kept = {(p.page_index, p.start): p.kept_for or "" for p in selection.passages}
        reasons = {(p.page_index, p.start): p.reason or "" for p in selection.dropped}

    def verdict(bar: Bar) -> Verdict:
        place, reason = (bar.chunk.page_index, bar.chunk.start), bar.chunk.reason or ""
        if place in kept:
            is_free = kept[place] == "score" and selection.threshold is None
            return KEPT["no_threshold" if is_free else kept[place]]
        if decision and bar.number in decision.causes and reason != "duplicate":
            reason = "max_passages"
        reason = reasons.get(place, reason)
        is_unranked = reason == "below_threshold" and selection.threshold is None
        return DROPPED["no_match" if is_unranked else reason]

    size = counted(len(selection.context), "character")
    return Cut(list(map(verdict, bars)), counted(len(kept), "chunk"), size)


def by_threshold(selection: Selection, bars: Bars, axis: Axis) -> list[Cut]:
    """Return a cut for each stop, or the run's alone if nothing was ranked."""

    @functools.cache  # Many stops let the same chunks through.
    def cut(count: int, reaches_further: bool) -> Cut:
        wanted = list(islice(bars.scores, count))
        if not bars.replay:
            return _of_stored(wanted, bars)
        picks = _picks(wanted, bars.replay)
        drawn = [pick for pick in picks if any(bar.number == pick.number for bar in bars.drawn)]
        found = cut_of(bars.replay.choose(wanted, drawn), bars.drawn)
        is_full = DROPPED["max_passages"] in found.verdicts
        # A run that asked for nothing has no follow-ups to lend.
        lacks_picks = drawn != picks or (wanted and not vars(selection)["decision"].causes)
        if (reaches_further or lacks_picks) and not is_full:
            return Cut(found.verdicts, f"At least {found.kept}", f"at least {found.size}")
        return found

    cuts = []
    for stop in axis.stops:
        count = sum(score >= stop.least for score in bars.scores.values())
        cuts.append(cut(count, bars.next_score is not None and bars.next_score >= stop.least))
    cuts[axis.run : axis.run + 1] = [cut_of(selection, bars.drawn)]
    return cuts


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
    as_top_k = {KEPT[cause]: KEPT["top_k"] for cause in ("score", "no_threshold")}
    as_top_k[DROPPED["max_passages"]] = DROPPED["past_k"]
    cuts = []
    for k in range(1, _MAX_K + 1):
        if bars.replay:
            top = bars.replay.choose(list(bars.scores), budget=None, max_passages=k)
            cut = cut_of(top, bars.drawn)
        else:
            cut = _of_stored(list(bars.scores), bars, k)
        if sum(verdict.look == "kept" for verdict in cut.verdicts) < k:
            break
        cuts.append(cut._replace(verdicts=[as_top_k.get(x, x) for x in cut.verdicts]))
    return cuts


def _of_stored(wanted: list[int], bars: Bars, k: int | None = None) -> Cut:
    """Without the decision, only the scores can be set against a cut."""
    free = [x for x in bars.drawn if x.number in wanted and x.chunk.reason == "below_threshold"]
    said = {bar.number: DROPPED["max_passages"] for bar in free}
    said |= {bar.number: KEPT["score"] for bar in free[:k]}
    verdicts = [said.get(bar.number) or DROPPED[bar.chunk.reason or ""] for bar in bars.drawn]
    size = counted(sum(len(bar.chunk.text) for bar in free[:k]), "character")
    return Cut(verdicts, f"About {counted(len(free[:k]), 'chunk')}", f"about {size}")
