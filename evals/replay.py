"""Replay tasks through each strategy, and judge the results from labels."""

from __future__ import annotations

import functools
from statistics import fmean
from typing import Any

from . import metrics, strategies, table
from .journal import Journal, progress
from .tasks import Task

# For each call of a task: {"kept": [[page, start, end], ...], "seconds", "cost"}.
Outcome = list[dict[str, Any]]
Report = dict[str, dict[str, dict[str, Any]]]  # set -> strategy -> figures


def outcomes(label: str, name: str, tasks: list[Task], journal: Journal) -> list[Outcome]:
    """Return each task's outcome under a strategy, or raise NotRun."""
    strategy = strategies.build(name, journal)

    def run(query: str, pages: list[Any]) -> dict[str, Any]:
        start = journal.clock()
        kept, cost = strategy.select(query, pages)
        return {"kept": kept, "seconds": journal.clock() - start, "cost": cost}

    return [
        [
            journal.once("selection", [strategy.identity, call], functools.partial(run, *call))
            for call in task.calls
        ]
        for task in progress(f"{label} {name}", tasks)
    ]


def _figures(tasks: list[Task], results: list[Outcome]) -> dict[str, list[float]]:
    """Return each figure for each task. Precision and recall need labels."""
    kept = [[(p, s, e) for call in calls for p, s, e in call["kept"]] for calls in results]
    labelled = [(spans, task.evidence) for spans, task in zip(kept, tasks) if task.evidence]
    return {
        "precision": [metrics.precision(*pair) for pair in labelled],
        "recall": [metrics.recall(*pair) for pair in labelled],
        "characters": [sum(end - start for _, start, end in spans) for spans in kept],
        "seconds": [sum(call["seconds"] for call in calls) for calls in results],
        "cost": [sum(call["cost"] for call in calls) for calls in results],
    }


def replay(
    sets: dict[str, list[Task]], names: list[str], baseline: str, journal: Journal
) -> Report:
    """Return means over each set's tasks, and each strategy's difference from the baseline."""
    report: Report = {}
    for label, tasks in sets.items():
        rows = report[label] = {}
        figures = {}
        for name in names:
            try:
                figures[name] = _figures(tasks, outcomes(label, name, tasks, journal))
                means = {
                    k: fmean(values) if values else None for k, values in figures[name].items()
                }
                rows[name] = {**means, "tasks": len(tasks)}
            except strategies.NotRun as error:
                rows[name] = {"not_run": str(error)}
        for name, ours in figures.items():
            if name != baseline and baseline in figures and ours["recall"]:
                rows[name]["versus"] = {"baseline": baseline} | {
                    key: metrics.paired_bootstrap(ours[key], figures[baseline][key])
                    for key in ("precision", "recall")
                }
    return report


def show(report: Report, baseline: str) -> None:
    def interval(row: dict[str, Any], key: str) -> str:
        points = {k: 100 * value for k, value in row.get("versus", {}).get(key, {}).items()}
        return "{difference:+.1f} [{low:+.1f}, {high:+.1f}]".format(**points) if points else ""

    def cells(row: dict[str, Any]) -> list[str]:
        if "not_run" in row or not row["tasks"]:
            return ["not run" if "not_run" in row else "no tasks", *[""] * 5]
        costs = f"{row['characters']:,.0f}", f"{1000 * row['seconds']:.1f}", f"{row['cost']:.5f}"
        quality = table.percent(row["precision"], row["recall"])
        return [quality, interval(row, "precision"), interval(row, "recall"), *costs]

    listed = dict(report)
    if len(report) > 1:
        listed["mean"] = {
            name: _mean([rows[name] for rows in report.values()]) for name in [*report.values()][0]
        }
    table.show(
        ["set", "strategy", "P / R", f"P vs {baseline}", "R", "characters", "ms", "$"],
        [
            [label, name, *cells(row)]
            for label, rows in listed.items()
            for name, row in rows.items()
        ],
    )
    show_not_run(report)


def _mean(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Average over sets. A figure that one set lacks has no mean."""
    if any("not_run" in row for row in rows):
        return {"not_run": ""}
    columns = {key: [row[key] for row in rows] for key in rows[0] if key != "versus"}
    means = {key: None if None in values else fmean(values) for key, values in columns.items()}
    return means | {"tasks": min(columns["tasks"])}


def show_not_run(report: Report) -> None:
    causes = {
        (name, row["not_run"]): None
        for rows in report.values()
        for name, row in rows.items()
        if "not_run" in row
    }
    if causes:
        table.show(["not run", "why"], causes)
