"""Time a filter on millions of characters: beside SQLite's FTS5, as it grows, and as it starts."""

from __future__ import annotations

import re
import sqlite3
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from statistics import median

import bm25
import contextfilter
from contextfilter import ContextFilter, Settings, select_context, split_text

from .. import table
from ..tasks import Page

SIZE = 7_000_000
WARM_UP = 30  # queries that a prepared filter has answered before any is timed
FILTERS = {
    "keyword": Settings(mode="keyword", max_page_chars=None),
    "contextual": Settings(mode="contextual", max_page_chars=None),
    "contextual, sections": Settings(mode="contextual", max_page_chars=None, sections=True),
}


def run(pages: list[Page], queries: list[str]) -> None:
    large, small = _first(pages, SIZE), _first(pages, SIZE // 10)
    fts5, rows = _fts5(large), []
    for name, settings in FILTERS.items():
        prepared = ContextFilter(large, settings)
        timed = [
            (_seconds(partial(prepared.select, query)), _seconds(partial(fts5, query)))
            for query in queries
        ]
        ours, theirs = (median(column) for column in zip(*timed[WARM_UP:]))
        del prepared
        tenth, whole = (
            median(
                _seconds(partial(select_context, query, some, settings)) for query in queries[:5]
            )
            for some in (small, large)
        )
        tracemalloc.start()
        select_context(queries[0], large, settings)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        times = f"{1000 * ours:.1f} ms", f"{ours / theirs:.1f}x", f"{whole:.2f} s"
        rows.append([name, *times, f"{whole / tenth:.1f}x", f"{peak / 1e6:.0f} MB"])
    print(f"{len(large)} pages, {sum(len(p['raw_content']) for p in large):,} characters\n")
    header = ["a new query", "over FTS5's time", "a first query", "over a tenth's time"]
    table.show(["filter", *header, "peak memory"], rows)
    _start_up()


def _first(pages: list[Page], size: int) -> list[Page]:
    ends = accumulate(len(page["raw_content"]) for page in pages)
    return [page for page, end in zip(pages, ends) if end <= size]


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _fts5(pages: list[Page]) -> Callable[[str], object]:
    """Index our chunks. A query asks for the best 25 that hold any of its words but stop words."""
    database, index = sqlite3.connect(":memory:"), bm25.BM25([])
    database.execute("create virtual table t using fts5(body, tokenize='porter unicode61')")
    texts = [page["raw_content"] for page in pages]
    chunks = [[text[start:end]] for text in texts for start, end in split_text(text)]
    database.executemany("insert into t values (?)", chunks)

    def search(query: str) -> object:
        words = [word for word in re.findall(r"\w+", query.lower()) if not index.holds(word)]
        match = " OR ".join(f'"{word}"' for word in words) or '""'
        return database.execute("select * from t(?) order by rank limit 25", [match]).fetchall()

    return search


def _start_up() -> None:
    """A script is compiled at each start, and an imported module only once."""
    commands = {
        "python, doing nothing": ["-c", "pass"],
        "python contextfilter.py": [contextfilter.__file__, "q"],
        "python -m contextfilter": ["-m", "contextfilter", "q"],
    }
    seconds = {}
    for name, arguments in commands.items():
        command = [sys.executable, *arguments]
        start = partial(subprocess.run, command, input=b"q", capture_output=True, check=True)
        seconds[name] = median(_seconds(start) for _ in range(15))
    bare = min(seconds.values())
    rows = [[name, f"{1000 * x:.0f} ms", f"{x / bare:.1f}x"] for name, x in seconds.items()]
    table.show(["start-up", "time", "over Python's own"], rows)
