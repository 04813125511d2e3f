"""Can contextual mode's best score say that nothing here answers the question?"""

from __future__ import annotations

from bisect import bisect
from statistics import fmean

from contextfilter import Settings, select_passages

from .. import metrics, table
from ..journal import progress
from ..tasks import Task

EDGES = [3.0, 3.5, 4.0]
BINS = ["under 3", "3 to 3.5", "3.5 to 4", "4 and over"]


def _best_score(task: Task) -> float:
    settings = Settings(mode="contextual", passthrough_chars=0)
    return max(
        (p.score or 0 for p in select_passages(*task.calls[0], settings).passages), default=0
    )


def run(sets: dict[str, list[Task]]) -> None:
    """Print the AUC, and a reliability table: the share of tasks with an answer, by best score."""
    rows = []
    for label, tasks in sets.items():
        scored = [(_best_score(task), bool(task.evidence)) for task in progress(label, tasks)]
        yes, no = ([score for score, answered in scored if answered == x] for x in (True, False))
        if not (yes and no):
            raise ValueError(f"{label} needs tasks both with and without evidence")
        bins = [[a for score, a in scored if bisect(EDGES, score) == b] for b in range(len(BINS))]
        shares = [f"{100 * fmean(group):.0f}% of {len(group)}" if group else "-" for group in bins]
        rows.append([label, f"{len(no)} of {len(tasks)}", f"{metrics.auc(yes, no):.2f}", *shares])
    table.show(["set", "unanswerable", "AUC", *BINS], rows)
