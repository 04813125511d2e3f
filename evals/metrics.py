"""Judge kept passages against labelled evidence, and say how sure a comparison is."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Sequence
from statistics import fmean

from .tasks import Span


def is_relevant(passage: Span, evidence: Iterable[Span]) -> bool:
    """Say whether it overlaps an evidence span by at least half of the shorter of the two."""
    page, start, end = passage
    return any(
        page == p and 2 * (min(end, e) - max(start, s)) >= min(end - start, e - s)
        for p, s, e in evidence
    )


def precision(kept: Sequence[Span], evidence: Sequence[Span]) -> float:
    """Return the share of kept passages that are relevant, or 0 if none was kept."""
    return fmean(is_relevant(passage, evidence) for passage in kept) if kept else 0.0


def recall(kept: Sequence[Span], evidence: Sequence[Span]) -> float:
    """Return the share of evidence characters that were kept, each counted once."""
    return (_size(kept) + _size(evidence) - _size([*kept, *evidence])) / _size(evidence)


def _size(spans: Iterable[Span]) -> int:
    """Count the characters in the union of the spans."""
    total, page, reached = 0, None, 0
    for p, start, end in sorted(spans):
        reached = reached if p == page else 0
        total += max(0, end - max(start, reached))
        page, reached = p, max(reached, end)
    return total


def paired_bootstrap(ours: Sequence[float], baseline: Sequence[float]) -> dict[str, float]:
    """Return the mean difference and its 95% interval, from 1,000 seeded resamples of the tasks."""
    differences, rng = [a - b for a, b in zip(ours, baseline)], random.Random(0)
    means = sorted(fmean(rng.choices(differences, k=len(differences))) for _ in range(1000))
    return {"difference": fmean(differences), "low": means[24], "high": means[975]}


def sign_test(wins: int, losses: int) -> float:
    """Return the exact two-sided p: the chance that a fair coin splits this unevenly, or more."""
    n = wins + losses
    return min(1.0, 2 * sum(math.comb(n, k) for k in range(min(wins, losses) + 1)) / (1 << n))


def auc(positives: Sequence[float], negatives: Sequence[float]) -> float:
    """Return the chance that a positive outscores a negative. Guessing gives 0.5."""
    return fmean((p > n) + (p == n) / 2 for p in positives for n in negatives)


def precision_at(curve: Sequence[tuple[float, float]], wanted: float) -> float | None:
    """Interpolate a curve of (precision, recall) at a recall, if it passes through it."""
    points = sorted(curve, key=lambda point: point[1])
    for (p0, r0), (p1, r1) in zip(points, points[1:]):
        if r0 <= wanted <= r1 and r0 < r1:
            return p0 + (p1 - p0) * (wanted - r0) / (r1 - r0)
    return None
