"""Does the threshold matter more than the ranking? Score once, then move each cut-off."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from contextfilter import Settings

from .. import metrics, models, table
from ..journal import Journal, progress
from ..strategies import LOGIT_MARGIN, NotRun, select_or_raise
from ..tasks import Span, Task, span_of

Point = tuple[float, float]  # precision, recall
Ranked = list[tuple[float, Span]]  # best first
COMMON_RECALL = 0.6
USUAL_K = 10


class Rule(NamedTuple):
    scorer: str
    label: str  # with a place for the setting
    cut_off: Callable[[float, float], float]  # (setting, best score) -> lowest score kept
    usual: float
    settings: list[float]
    cap: int


def _steps(low: float, high: float) -> list[float]:
    return [low + (high - low) * i / 30 for i in range(31)]


def _within(margin: float, best: float) -> float:
    return best - margin


RULES = [
    Rule("BM25", "{:g} of the best", operator.mul, 0.5, _steps(0.2, 1), 25),
    Rule("contextual", "within {:g} of the best", _within, 1, _steps(0, 2), 25),
    Rule("MiniLM", "above {:g}", lambda x, best: x, 0.42, _steps(0, 0.9), 10),
    Rule("MiniLM", "{:g} of the best", operator.mul, 0.8, _steps(0.3, 1), 10),
    Rule("hybrid", "{:g} of the best", operator.mul, 0.6, _steps(0.25, 1), 25),
    Rule("cross-encoder", "within {:g} of the best", _within, LOGIT_MARGIN, _steps(0, 15), 10),
]


class Result(NamedTuple):
    rule: Rule
    usual: Point
    curve: list[Point]
    top_k: list[Point]  # for k = 1 to the rule's cap, so that both curves may keep as many


def _settings(scorer: str, journal: Journal) -> Settings:
    if scorer in ("BM25", "contextual"):
        return Settings(mode="keyword" if scorer == "BM25" else scorer, passthrough_chars=0)
    if scorer in ("MiniLM", "hybrid"):
        mode = "embeddings" if scorer == "MiniLM" else scorer
        return Settings(mode=mode, embed=models.saved_embedder(journal), passthrough_chars=0)

    def saved(query: str, texts: list[str]) -> list[float]:
        inputs = [models.CROSS_ENCODER, query, texts]
        return list(journal.once("scores", inputs, lambda: models.cross_encoder()(query, texts)))

    return Settings(mode="custom", scorer=saved, passthrough_chars=0)


def _rank(task: Task, settings: Settings) -> Ranked:
    """Go by the score alone. The product also keeps some chunks for other causes."""
    selection = select_or_raise(*task.calls[0], settings)
    chunks = selection.passages + selection.dropped
    scored = [(p.score, span_of(p)) for p in chunks if p.score is not None]
    return sorted(scored, key=lambda row: -row[0])


def _keep(ranked: Ranked, rule: Rule, setting: float) -> list[Span]:
    """Apply a rule. As in the product, the best chunk stays even if it misses the cut-off."""
    rest = ranked[1 : rule.cap]
    kept = ranked[:1] + [row for row in rest if row[0] >= rule.cut_off(setting, ranked[0][0])]
    return [span for _, span in kept]


def _point(sets: Sequence[list[tuple[Task, Ranked]]], rule: Rule, setting: float) -> Point:
    """Average over each set's tasks, then over the sets."""
    kept = [
        [(_keep(ranked, rule, setting), t.evidence or []) for t, ranked in rows] for rows in sets
    ]
    return (
        fmean(fmean(metrics.precision(*pair) for pair in pairs) for pairs in kept),
        fmean(fmean(metrics.recall(*pair) for pair in pairs) for pairs in kept),
    )


def _trace(sets: Sequence[list[tuple[Task, Ranked]]], rule: Rule) -> Result:
    """Move the rule's threshold, and then k in its place."""
    curve = [_point(sets, rule, setting) for setting in rule.settings]
    top = rule._replace(cut_off=lambda x, best: -math.inf)
    top_k = [_point(sets, top._replace(cap=k), 0) for k in range(1, rule.cap + 1)]
    return Result(rule, _point(sets, rule, rule.usual), curve, top_k)


def study(sets: dict[str, list[Task]], journal: Journal) -> tuple[list[Result], dict[str, str]]:
    """Return a result for each rule, and for each scorer that could not run, why."""
    results, not_run = [], {}
    for scorer in dict.fromkeys(rule.scorer for rule in RULES):
        try:
            settings = _settings(scorer, journal)
            ranked = [
                [(task, _rank(task, settings)) for task in progress(f"{label} {scorer}", tasks)]
                for label, tasks in sets.items()
            ]
        except (NotRun, ImportError, OSError) as error:
            not_run[scorer] = str(error)
            continue
        results += [_trace(ranked, rule) for rule in RULES if rule.scorer == scorer]
    return results, not_run


def show(results: list[Result], not_run: dict[str, str]) -> None:
    at = f"P at R = {100 * COMMON_RECALL:.0f}"
    table.show(
        ["scorer", f"top {USUAL_K}", "threshold", "P / R", f"{at}, top k", f"{at}, threshold"],
        [
            [
                rule.scorer,
                table.percent(*top_k[USUAL_K - 1]),
                rule.label.format(rule.usual),
                table.percent(*usual),
                table.percent(metrics.precision_at(top_k, COMMON_RECALL)),
                table.percent(metrics.precision_at(curve, COMMON_RECALL)),
            ]
            for rule, usual, curve, top_k in results
        ],
    )
    if not_run:
        table.show(["not run", "why"], not_run.items())
