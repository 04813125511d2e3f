"""Time the offline modes beside GPT Researcher, bm25s and rank_bm25, which must be installed.

Without files it prints the standard report: see `report`.
"""

from __future__ import annotations

import functools
import gc
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from statistics import median
from typing import Any

import bm25s
import rank_bm25

from contextfilter import ContextFilter, Settings, split_text

from .. import peer, table
from ..journal import progress
from ..tasks import Page, Task
from . import whole_manual

Job = tuple[list[str], list[Page]]


def _jobs(tasks: list[Task], size: int, queries: int) -> Iterator[Job]:
    """Deal the pages into jobs of `size` characters, each page once, with queries about them."""
    asked: dict[str, tuple[Page, list[str]]] = {}
    for task in tasks:
        for number in {page for page, _, _ in task.evidence or []}:
            page = task.calls[0][1][number]
            asked.setdefault(page["raw_content"], (page, []))[1].append(task.query)
    pages: list[Page] = []
    questions: list[str] = []
    room = size
    for text, (page, about) in asked.items():
        pages.append({**page, "raw_content": text[: min(room, 50_000)]})
        questions += about
        room -= len(pages[-1]["raw_content"])
        if not room:
            yield list(islice(cycle(questions), queries)), pages
            pages, questions, room = [], [], size


def _ours(mode: str, queries: list[str], pages: list[Page], sections: bool = False) -> object:
    prepared = ContextFilter(pages, Settings(mode=mode, sections=sections))
    return [prepared.select(query).context for query in queries]


def _gpt_researcher(queries: list[str], pages: list[Page]) -> object:
    return [peer.keyword_filter()(query, pages) for query in queries]


def _chunks(pages: list[Page]) -> list[str]:
    """The two libraries have no splitter, so they get ours. They only index and score."""
    return [p["raw_content"][a:b] for p in pages for a, b in split_text(p["raw_content"])]


def _bm25s(queries: list[str], pages: list[Page]) -> object:
    index, chunks = bm25s.BM25(), _chunks(pages)
    index.index(bm25s.tokenize(chunks, show_progress=False), show_progress=False)
    terms = bm25s.tokenize(queries, show_progress=False)
    return index.retrieve(terms, k=min(25, len(chunks)), show_progress=False)


def _rank_bm25(queries: list[str], pages: list[Page]) -> object:
    index = rank_bm25.BM25Okapi([chunk.lower().split() for chunk in _chunks(pages)])
    return [index.get_scores(query.lower().split()) for query in queries]


CONTESTANTS: dict[str, Callable[[list[str], list[Page]], Any]] = {
    "GPT Researcher": _gpt_researcher,
    "keyword": functools.partial(_ours, "keyword"),
    "contextual": functools.partial(_ours, "contextual"),
    "sections": functools.partial(_ours, "contextual", sections=True),
    "bm25s": _bm25s,
    "rank_bm25": _rank_bm25,
}


def _ratios(label: str, jobs: list[Job]) -> list[object]:
    """Return a row of how many times faster than GPT Researcher each is, by total time."""
    if len(jobs) < 2:
        raise ValueError(f"{label} is too small for two tasks of that size")
    gc.collect()
    gc.freeze()  # Or else one sweep of all the loaded data would land on whoever was running.
    seconds = dict.fromkeys(CONTESTANTS, 0.0)
    for n, job in enumerate(progress(label, jobs)):
        # Each goes first in turn.
        for name in islice(cycle(CONTESTANTS), n, n + len(CONTESTANTS)):
            start = time.perf_counter()
            CONTESTANTS[name](*job)
            if n:  # The first job only warms up.
                seconds[name] += time.perf_counter() - start
    theirs, *others = seconds.values()
    queries, pages = jobs[0]
    size = sum(len(page["raw_content"]) for page in pages)
    words = median(len(query.split()) for queries, _ in jobs for query in queries)
    ratios = [f"{theirs / time_taken:.1f}x" for time_taken in others]
    each = f"{1000 * theirs / (len(jobs) - 1):.1f} ms"
    return [label, f"{size:,}", len(queries), f"{words:.0f}", len(jobs) - 1, each, *ratios]


HEADER = ["set", "characters", "queries", "words", "tasks", *CONTESTANTS]


def run(sets: dict[str, list[Task]], size: int, queries: int) -> None:
    table.show(HEADER, [_ratios(k, list(_jobs(tasks, size, queries))) for k, tasks in sets.items()])


# The standard report's rows: set, characters, queries. wice's claims have about 20 words.
ROWS = [("wice", 150_000, 1), ("wice", 60_000, 1), ("covidqa", 150_000, 1), ("qmsum", 60_000, 1)]
ROWS += [("qasper", 60_000, 1), ("covidqa", 150_000, 10)]
ROWS += [(name, 30_000, 1) for name in ("xquad_ru", "xquad_el", "xquad_hi", "jsquad")]
ROWS += [("xquad_zh", 15_000, 1)]


def report(sets: dict[str, list[Task]]) -> None:
    """Print the rows above, then a prepared filter beside FTS5, growth, memory and start-up."""
    rows = [_ratios(name, list(_jobs(sets[name], *shape))) for name, *shape in ROWS]
    table.show(HEADER, rows)
    tasks = sets["qasper"] + sets["covidqa"]
    pages = list({p["raw_content"]: p for task in tasks for p in task.calls[0][1]}.values())
    whole_manual.run(pages, list(dict.fromkeys(task.query for task in tasks))[::5])
