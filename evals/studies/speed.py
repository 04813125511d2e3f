"""Time the offline modes beside GPT Researcher, bm25s and rank_bm25, which must be installed."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from typing import Any

import bm25s
import rank_bm25

from contextfilter import ContextFilter, Settings, split_text

from .. import peer, table
from ..journal import progress
from ..tasks import Page, Task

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


def _ours(mode: str, queries: list[str], pages: list[Page]) -> object:
    prepared = ContextFilter(pages, Settings(mode=mode))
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
    "bm25s": _bm25s,
    "rank_bm25": _rank_bm25,
}


def run(sets: dict[str, list[Task]], size: int, queries: int) -> None:
    """Print how many times faster than GPT Researcher each is, by total time."""
    rows = []
    for label, tasks in sets.items():
        jobs = list(_jobs(tasks, size, queries))
        if len(jobs) < 2:
            raise ValueError(f"{label} is too small for two tasks of {size:,} characters")
        seconds = dict.fromkeys(CONTESTANTS, 0.0)
        for n, job in enumerate(progress(label, jobs)):
            # Each goes first in turn.
            for name in islice(cycle(CONTESTANTS), n, n + len(CONTESTANTS)):
                start = time.perf_counter()
                CONTESTANTS[name](*job)
                if n:  # The first job only warms up.
                    seconds[name] += time.perf_counter() - start
        theirs, *others = seconds.values()
        ratios = [f"{theirs / time_taken:.1f}x" for time_taken in others]
        each = f"{1000 * theirs / (len(jobs) - 1):.1f} ms"
        rows.append([label, f"{size:,}", queries, len(jobs) - 1, each, *ratios])
    table.show(["set", "characters", "queries", "tasks", *CONTESTANTS], rows)
