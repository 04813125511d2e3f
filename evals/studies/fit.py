"""Fit contextual mode's weights, and test each signal on sets left out of the fit.

The fit maximises mean precision while recall stays close to keyword mode's. To make that
smooth, a chunk counts as kept by sigmoid((score - best + 1) / SOFTNESS). The figures that are
printed use the real rule. Needs numpy and scipy.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from contextfilter import Passage, Settings, select_passages

from .. import metrics, table
from ..journal import progress
from ..tasks import Span, Task, span_of

CANDIDATES = 40  # chunks of a task that take part; at most 25 can be kept
SOFTNESS = 0.1
SHRINKAGE = 0.001
SLACK, GUARD_SLACK = 0.01, 0.005  # recall that may be lost against keyword mode without penalty
MARGINS = np.linspace(0.4, 1.6, 61)
_SAMPLE = select_passages("a", ["a"], Settings(mode="contextual", passthrough_chars=0))
SHIPPED = {signal.name: signal.weight for signal in _SAMPLE.passages[0].signals}
SIGNALS = list(SHIPPED)
REJECTED = ["page", "answer shape", "opening"]
_ASKS_FOR_NUMBER = re.compile(r"(?i)\b(when|how (many|much|long|old|big|large)|what (year|size))\b")


class Data(NamedTuple):
    """One set, as arrays of tasks by candidates."""

    values: Any  # by signals too
    present: Any
    relevant: Any
    covers: Any  # by pieces of evidence too: the piece's share of it, if the chunk holds the piece
    gain: Any  # for the smooth fit: a chunk's share of the evidence, with overlaps split evenly
    keyword: Any  # keyword mode's precision and recall
    guard: bool  # It must keep its recall, but its precision counts for little.


def _values(chunk: Passage) -> list[float]:
    """Return the signals that have a weight to fit. The lift for a rare word has none."""
    return [signal.value for signal in chunk.signals if signal.name in SHIPPED]


def _rejected(query: str, chunk: Passage, chunks: list[Passage]) -> list[float]:
    page = max(p.signals[0].value for p in chunks if p.page_index == chunk.page_index) ** 0.5
    shape = bool(_ASKS_FOR_NUMBER.search(query) and re.search(r"\d", chunk.text))
    return [page, shape, chunk.start < 500]


def _covers(spans: list[Span], evidence: list[Span]) -> Any:
    """Cut the evidence wherever a chunk starts or ends, so that a chunk holds whole pieces."""
    cuts = sorted({(page, at) for page, *ends in spans + evidence for at in ends})
    pieces = [(p, a, b) for (p, a), (q, b) in zip(cuts, cuts[1:]) if p == q]
    shares = {piece: metrics.recall([piece], evidence) for piece in pieces}
    held = [
        [s * (p == q and a <= x < b) for (q, x, _), s in shares.items() if s] for p, a, b in spans
    ]
    return np.array(held)


def _prepare(label: str, tasks: list[Task], guard: bool) -> Data:
    shape = len(tasks), CANDIDATES
    values = np.zeros((*shape, len(SIGNALS + REJECTED)))
    present, relevant, keyword, held = np.zeros(shape), np.zeros(shape), [], []
    for t, task in enumerate(progress(label, tasks)):
        evidence = task.evidence or []
        plain = select_passages(*task.calls[0], Settings(mode="keyword")).passages
        kept = [span_of(p) for p in plain]
        keyword.append([metrics.precision(kept, evidence), metrics.recall(kept, evidence)])
        found = select_passages(*task.calls[0], Settings(mode="contextual", passthrough_chars=0))
        chunks = [p for p in found.passages + found.dropped if p.signals]
        # Candidates go by the unweighted signals, so that the shipped weights play no part.
        chunks.sort(key=lambda p: (-sum(_values(p)), p.page_index, p.start))
        spans = [span_of(p) for p in chunks[:CANDIDATES]]
        for c, (chunk, span) in enumerate(zip(chunks, spans)):
            values[t, c] = _values(chunk) + _rejected(task.query, chunk, chunks)
            present[t, c], relevant[t, c] = 1, metrics.is_relevant(span, evidence)
        held.append(_covers(spans, evidence))
    covers = np.zeros((*shape, max(rows.shape[-1] for rows in held)))
    for t, rows in enumerate(held):
        covers[t, : len(rows), : rows.shape[-1]] = rows if rows.size else 0
    gain = (covers / np.maximum(1, (covers > 0).sum(1, keepdims=True))).sum(2)
    return Data(values, present, relevant, covers, gain, np.mean(keyword, 0), guard)


def _scores(data: Data, weights: Any) -> Any:
    return data.values @ weights - 100 * (1 - data.present)


def _curve(data: Data, weights: Any) -> Any:
    """Return precision and recall at each of MARGINS, by the real rule."""
    scores = _scores(data, weights)
    tasks, best = np.arange(len(scores))[:, None], np.argsort(-scores, 1, kind="stable")[:, :25]
    scores = scores[tasks, best]
    last = (scores[:, :1, None] - scores[:, :, None] <= MARGINS).sum(1) - 1  # tasks by margins
    precision = data.relevant[tasks, best].cumsum(1)[tasks, last] / (last + 1)
    recall = np.maximum.accumulate(data.covers[tasks, best], 1).sum(2)[tasks, last]
    return np.array([precision.mean(0), recall.mean(0)])


def _fit(sets: list[Data], signals: list[str]) -> Any:
    """Return a weight for every signal, zero outside `signals`, scaled for a margin of 1."""
    guard = np.array([data.guard for data in sets])
    wanted = np.array([data.keyword[1] for data in sets]) - np.where(guard, GUARD_SLACK, SLACK)
    importance = np.where(guard, 0.03, 1 / (~guard).sum())
    mask = np.array([name in signals for name in SIGNALS + REJECTED])

    def spread(free: Any) -> Any:
        weights = np.zeros(len(mask))
        weights[mask] = free
        return weights

    def soft(data: Data, weights: Any) -> tuple[float, float]:
        scores = _scores(data, weights)
        kept = (1 + np.tanh((scores - scores.max(1, keepdims=True) + 1) / SOFTNESS / 2)) / 2
        count = kept.sum(1)
        recall = (kept * data.gain).sum(1) * np.minimum(1, 25 / count)
        return ((kept * data.relevant).sum(1) / count).mean(), recall.mean()

    def loss(free: Any) -> float:
        precision, recall = np.array([soft(data, spread(free)) for data in sets]).T
        lost = wanted - recall
        # Lost recall costs much in the mean and in a guard set, and a little in any other set.
        penalty = 30 * max(0, lost[~guard].mean() + 0.01) ** 2
        penalty += importance @ (np.where(guard, 2000, 3) * np.maximum(0, lost) ** 2)
        return float(penalty - importance @ precision + SHRINKAGE * free @ free)

    start, bounds = np.full(mask.sum(), 0.7), [(0, 9)] * mask.sum()
    weights = spread(minimize(loss, start, bounds=bounds, options={"ftol": 1e-6}).x)
    recall = np.mean([_curve(data, weights)[1] for data in sets if not data.guard], 0)
    return weights / np.interp(wanted[~guard].mean(), recall, MARGINS)


def _left_out(sets: dict[str, Data], signals: list[str]) -> dict[str, Any]:
    """Return each set's curve under weights fitted to all the other sets."""
    return {
        label: _curve(data, _fit([other for other in sets.values() if other is not data], signals))
        for label, data in sets.items()
    }


def _at_margin_1(curves: list[Any]) -> str:
    """Return mean precision and recall at the margin that the weights were scaled for."""
    if not curves:
        return "-"
    return table.percent(*(np.interp(1, MARGINS, values) for values in np.mean(curves, 0)))


def run(main: dict[str, list[Task]], guards: dict[str, list[Task]]) -> None:
    if len(main) < 2:
        raise ValueError("leaving a set out needs at least two sets")

    sets = {k: _prepare(k, tasks, k in guards) for k, tasks in {**main, **guards}.items()}
    weights = _fit(list(sets.values()), SIGNALS)
    shipped = SHIPPED.items()
    table.show(
        ["signal", "fitted", "shipped"], [[n, f"{w:.2f}", s] for (n, s), w in zip(shipped, weights)]
    )

    variants = {"all five": SIGNALS, "match alone": ["match"]}
    variants |= {f"without {name}": [s for s in SIGNALS if s != name] for name in SIGNALS}
    variants |= {f"with {name}": [*SIGNALS, name] for name in REJECTED}
    found = {name: _left_out(sets, variants[name]) for name in progress("ablation", list(variants))}
    table.show(
        ["set left out", "keyword P / R", "contextual P / R"],
        [
            [k, table.percent(*sets[k].keyword), _at_margin_1([c])]
            for k, c in found["all five"].items()
        ],
    )

    # At one margin a few tasks move precision as much as a weak signal does, so average it too,
    # over the ten points of recall up to keyword mode's.
    recalls = np.mean([sets[label].keyword[1] for label in main]) - np.linspace(0, 0.1, 11)
    rows = []
    for name, curves in found.items():
        precision, recall = np.mean([curves[label] for label in main], 0)
        means = [_at_margin_1([curves[label] for label in group]) for group in (main, guards)]
        rows.append([name, *means, table.percent(np.interp(recalls, recall, precision).mean())])
    table.show(["signals", "main sets P / R", "guard sets P / R", "main sets, averaged P"], rows)
