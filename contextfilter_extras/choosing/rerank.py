# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Rerank mode: keep what a cross-encoder scores within `rerank_margin` logits of its best."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from ..core import Model, Settings


class Rerank(Model):  # type: ignore[misc, unused-ignore]
    setting, remedy = "rerank", "; from_env builds it from RERANK_URL"
    usual_shortlist = 32  # A cross-encoder on a CPU reads only a few chunks a second.

    def cut(self, values: Mapping[int, Any], settings: Settings) -> tuple[dict[int, Any], float]:
        scores = [x for x in values.values() if x is not None] or [0]
        logit = _scale(scores, settings.rerank_scale)
        threshold = logit(max(scores)) - settings.rerank_margin
        if settings.rerank_scale == "auto" and _are_similarities(scores):
            # All of these may lie within 4 logits. So each 4 of margin halve the best score.
            threshold = logit(max(scores) * 0.5 ** (settings.rerank_margin / 4))
        if settings.scorer_threshold is not None:
            threshold = max(threshold, settings.scorer_threshold)
        return {i: x if x is None else logit(x) for i, x in values.items()}, threshold


def _scale(scores: list[float], scale: str) -> Callable[[float], float]:
    """Return what makes a logit of a score. In "auto", scores are p if all are from 0 to 1."""
    all_are_p = all(0 <= x <= 1 for x in scores)
    if scale == "probabilities" and not all_are_p:
        raise ValueError("rerank_scale is probabilities, but a score is outside 0 to 1")
    if scale == "logits" or not all_are_p:
        return float
    tiny = 1e-9  # keeps 0 and 1 finite
    return lambda p: math.log((p + tiny) / (1 - p + tiny))


def _are_similarities(scores: list[float]) -> bool:
    """Say whether scores lie from -1 to 1, yet the worst is not near 0, as a probability would be.

    >>> [_are_similarities(x) for x in ([0.9, 0.3], [0.6, -0.1], [0.9, 0.001], [5, 0.3])]
    [True, True, False, False]
    """
    return 0 < max(scores) <= 1 and (-1 <= min(scores) < 0 or min(scores) >= 0.05)
