# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The axis of scores, and the thresholds on it at which the slider stops."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..core import Selection

BY_WORDS = "keyword", "contextual", "hybrid"  # Their axis ends at the best score.
_BY_SHARE = "keyword", "hybrid"
_STEPS = 100
_SETTING = {
    "keyword": "keyword_threshold",
    "hybrid": "hybrid_threshold",
    "jev": "jev_min_score",
    "embeddings": "similarity_threshold",
    "custom": "scorer_threshold",
}


class Stop(NamedTuple):
    least: float  # the lowest score that clears it
    at: float  # its place on the axis, from 0 to 1
    label: str
    setting: str  # that gives this threshold, if there is one


class Axis(NamedTuple):
    low: float
    high: float
    stops: list[Stop]  # none if nothing was ranked
    run: int  # which of them is the run's

    def place(self, score: float) -> float:
        return round(min(1.0, max(0.0, (score - self.low) / (self.high - self.low))), 4)


def axis_of(selection: Selection, scores: list[float]) -> Axis:
    """Return evenly spaced stops. The run's own threshold takes the place of the nearest."""
    mode, threshold = selection.mode, selection.threshold
    if not scores or (mode in BY_WORDS and max(scores) <= 0):
        return Axis(0, 1, [], 0)
    best = max(scores)
    if mode in BY_WORDS:  # Multiply as `above_threshold` does, to get the very same number.
        thresholds = [step / _STEPS * best for step in range(_STEPS + 1)]
    else:
        thresholds = _round_numbers(*_span(selection, scores))
    axis = Axis(thresholds[0], thresholds[-1], [], 0)
    own = -math.inf if threshold is None else threshold
    run = round(axis.place(own) * (len(thresholds) - 1))
    thresholds[run] = own
    stops = [
        Stop(_least(x, mode), axis.place(x), _label(x, best, mode), _setting(x, best, selection))
        for x in thresholds
    ]
    return axis._replace(stops=stops, run=run)


def _span(selection: Selection, scores: list[float]) -> tuple[float, float]:
    """Return the ends of a model's axis. It starts at 0, unless scores lie below, as logits do."""
    shown = [0, *scores]
    if selection.threshold is not None and math.isfinite(selection.threshold):
        shown.append(selection.threshold)
    low, high = max(min(shown), -1e300), min(max(shown), 1e300)  # so that no sum overflows
    if selection.mode == "jev":
        return 0, max(3, high)
    room = (high - low or 1) / 20  # for the worst to have a bar, and the line to pass the best
    return low - room if low < 0 else 0, high + room


def _round_numbers(low: float, high: float) -> list[float]:
    """Return 40 to 100 steps of 1, 2 or 5 times a power of ten, that reach from `low` to `high`.

    >>> steps = _round_numbers(-0.33, 3)
    >>> steps[:3], steps[-1]
    ([-0.35, -0.3, -0.25], 3.0)
    """
    finest = high / _STEPS - low / _STEPS
    power = math.floor(math.log10(finest))
    digit = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power >= finest)
    step = digit * 10.0**power
    counts = range(math.floor(low / step), math.ceil(high / step) + 1)
    return [float(f"{count * digit}e{power}") for count in counts]  # 0.3, not 3 * 0.1


def _least(threshold: float, mode: str) -> float:
    if mode == "embeddings":  # A cosine must be over its threshold, and the next scores over 0.
        return math.nextafter(threshold, math.inf)
    return max(threshold, math.nextafter(0, 1)) if mode in ("contextual", "hybrid") else threshold


def _label(threshold: float, best: float, mode: str) -> str:
    if threshold == -math.inf:
        return "No threshold"
    start = f"Threshold {figure(threshold)}"
    if mode in _BY_SHARE:
        share = "half" if threshold == best / 2 else f"{threshold / best:.3g}"
        return f"{start} = {share} of {figure(best)}"
    if mode in ("contextual", "rerank") and threshold <= best:
        return f"{start} = {figure(best)} − {figure(best - threshold)}"
    return start


def _setting(threshold: float, best: float, selection: Selection) -> str:
    """Name the setting, where one alone gives the threshold. A margin depends on the question."""
    mode, decision = selection.mode, selection.decision
    if not decision or mode not in _SETTING or not math.isfinite(threshold):
        return ""
    if mode == "embeddings":
        if decision.query.index.settings.relative_similarity is not None or abs(threshold) > 1:
            return ""
    return f"{_SETTING[mode]}={threshold / best if mode in _BY_SHARE else threshold:g}"


def figure(number: float) -> str:
    """Write two decimals, or three digits if that would show too few or too many.

    >>> figure(4.6), figure(0.0), figure(0.00123), figure(-2e9)
    ('4.60', '0.00', '0.00123', '-2e+09')
    """
    return f"{number:.2f}" if not number or 0.1 <= abs(number) < 1e4 else f"{number:.3g}"
