# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Why a chunk is kept or dropped, in words. The page's script picks from the same table."""

from __future__ import annotations

from typing import NamedTuple

from ..core import Passage, Selection
from .axis import Axis
from .bars import Bar


class Verdict(NamedTuple):
    look: str  # "kept", "held" if it made the cut and was dropped all the same, or "dropped"
    word: str
    why: str


VERDICTS = {
    "clears": Verdict("kept", "kept", "Kept: its score clears the threshold."),
    "top_k": Verdict("kept", "kept", "Kept: it is among the best k, whatever its score."),
    "no_threshold": Verdict("kept", "kept", "Kept: no threshold is set, so the best few are kept."),
    "whole": Verdict("kept", "kept", "Kept: nothing was scored, so pages pass whole."),
    "opening": Verdict(
        "kept", "kept", "Kept, unranked: no chunk matches, so the pages' openings were taken."
    ),
    "best_guess": Verdict(
        "kept", "best guess", "Kept: no chunk clears the threshold, so the best one stands alone."
    ),
    "rescued": Verdict(
        "kept", "kept", "Kept: the model refused to score it, and keyword mode would keep it."
    ),
    "added": Verdict(
        "kept",
        "added",
        "Kept without clearing the threshold, as a follow-up or a favourite. A follow-up finishes "
        "the best passage, answers a part of the question, or is its page's best with all the "
        "words. A favourite is the best chunk for one wording.",
    ),
    "added_unscored": Verdict(
        "kept", "added", "Kept without a score, as a follow-up or by keyword mode's choice."
    ),
    "max_passages": Verdict("held", "over limit", "Dropped: the limit on passages was reached."),
    "budget": Verdict("held", "no room", "Dropped: the budget was spent."),
    "duplicate": Verdict("held", "copy", "Dropped: it is a copy of another chunk."),
    "repeated_text": Verdict(
        "held", "banner", "Dropped: it matches by a site's banner, which the context already has."
    ),
    "below_threshold": Verdict("dropped", "", "Dropped: its score does not clear the threshold."),
    "past_k": Verdict("dropped", "", "Dropped: it is not among the best k."),
    "no_match": Verdict("dropped", "", "Dropped: it has no term of the question."),
    "unscored": Verdict("dropped", "", "Dropped: it has no score to set against this cut."),
    "not_shortlisted": Verdict(
        "dropped", "not sent", "Dropped: it was not on BM25's shortlist, so the model never saw it."
    ),
    "deadline": Verdict(
        "dropped", "too late", "Dropped: the deadline passed before the model scored it."
    ),
    "refused": Verdict(
        "dropped", "refused", "Dropped: the model refused it, and keyword mode would not keep it."
    ),
}


def verdict_of_run(bar: Bar, selection: Selection, axis: Axis) -> str:
    """Return a key of VERDICTS. The selection says whether a chunk was kept; this only says why."""
    reason: str | None = bar.chunk.reason
    if not axis.stops:
        kept = "whole" if selection.mode == "none" else "opening"
        return "no_match" if reason == "below_threshold" else reason or kept
    return reason or _why_kept(bar, selection, axis.stops[axis.run].least)


def _why_kept(bar: Bar, selection: Selection, least: float) -> str:
    score = bar.chunk.score
    if score is None:
        return "rescued" if bar.rescued else "added_unscored"
    if score >= least:
        return "no_threshold" if selection.threshold is None else "clears"
    none_clears = any(note.code == "below_threshold" for note in selection.notes)
    return "best_guess" if none_clears and bar.rank == 1 else "added"


def fate(bar: Bar, bars: list[Bar], selection: Selection) -> str:
    """Say where in the run's context a kept chunk went, and if it overtook any."""
    chunk = bar.chunk
    if chunk.reason:
        return ""
    if bar.kept_end < chunk.end:
        return f" The budget holds only {bar.kept_end - chunk.start:,} of its characters."
    said = _passage_of(chunk, selection.passages)
    if any(x.rank < bar.rank and x.chunk.reason in ("budget", "max_passages") for x in bars):
        said += " It passed better chunks as a follow-up or a favourite, or because it fitted."
    return said


def _passage_of(chunk: Passage, passages: list[Passage]) -> str:
    for number, p in enumerate(passages, 1):
        if p.page_index == chunk.page_index and p.start <= chunk.start and chunk.end <= p.end:
            joined = "" if p.text == chunk.text else "joined into "
            return f" It is {joined}passage {number:,} of the context."
    return ""
