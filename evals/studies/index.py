"""What an index saves and costs: the command's CPU time with and without one, and its answers."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import contextfilter
from contextfilter import Settings
from contextfilter_extras import Folder

from .. import table


class Question(NamedTuple):
    query: str
    also: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()


class Cost(NamedTuple):
    seconds: float  # of CPU
    megabytes: float  # at the peak


QUESTIONS = [  # for the PostgreSQL manual
    Question("How do I stop autovacuum for one table?", ("autovacuum_enabled storage parameter",)),
    Question("what is the default port", ("TCP port that the server listens on",)),
    Question("Can an index be built without locking out writes?", ("create index concurrently",)),
    Question("restore a backup to a point in time", ("recovery target time, WAL archive",)),
    Question("Which privilege is needed to truncate a table?", ("TRUNCATE permission",)),
    Question("how large can a text value be", ("longest character string that can be stored",)),
    Question("find the queries that are waiting for a lock", ("pg_locks granted false",)),
]
_TIMED = 7  # questions
_LONG_PAGES = 8
_BUDGET = 4_000


def load(path: str) -> list[Question]:
    lines = [json.loads(x) for x in Path(path).read_text("utf-8-sig").splitlines() if x.strip()]
    try:
        return [
            Question(x["query"], (*x.get("also", ()),), (*x.get("answers", ()),)) for x in lines
        ]
    except (TypeError, LookupError):
        raise ValueError(
            f'each line of {path} needs "query", and may have "also" and "answers"'
        ) from None


def speed(folder: Path, questions: list[Question], times: int) -> None:
    """Every run is a new process. The folder is copied, so that one file can be changed."""
    if not any(folder.rglob("*.html")):
        raise ValueError(f"{folder} has no HTML pages")
    questions, rows = questions[:_TIMED], []
    with tempfile.TemporaryDirectory() as scratch:
        manual, long, copies, varied = (Path(scratch, x) for x in ("a", "long", "copies", "varied"))
        shutil.copytree(folder, manual)
        _join_pages(manual, long)
        _multiply(manual, copies, times, lambda markup, n: markup)
        # Nearly every chunk has this word, so nearly none is a copy of another.
        _multiply(manual, varied, times, lambda markup, n: markup.replace(b" the ", b" the%d " % n))
        time.sleep(3)  # Until then, the index does not trust these files' times.
        rows += _beside_unindexed("the manual", manual, questions)
        rows += _beside_unindexed(f"in {_LONG_PAGES} long pages", long, questions)
        for name, large in ("copies", copies), ("varied copies", varied):
            rows += _beside_one(f"{times} {name}", large, manual, questions)
        table.show(["folder", "run", "CPU", "ratio", "peak memory"], rows)
        sizes = [_sizes(x) for x in (manual, long)]
    table.show(
        ["folder", "characters", "index", "over the text's bytes"],
        [[name, *size] for name, size in zip(["the manual", "in long pages"], sizes)],
    )


def _beside_unindexed(name: str, folder: Path, questions: list[Question]) -> list[list[str]]:
    index, query = ["--index", f"{folder}.index"], questions[0].query
    plain = _cost(query, folder)
    first = _cost(query, folder, *index)
    asked = _median([_cost(x.query, folder, *index) for x in questions])
    richer = _median([_cost(*_reworded(x), folder, *index) for x in questions])
    plain = _median([plain, _cost(query, folder)])  # The machine's pace drifts.
    plain_richer = _cost(*_reworded(questions[0]), folder)
    pages = sorted(folder.rglob("*.html"), key=lambda page: page.stat().st_size)
    page = pages[len(pages) // 2]
    page.write_bytes(page.read_bytes().replace(b" is ", b" was "))
    changed = _cost(query, folder, *index)
    return [
        _row(name, "no index", plain, ""),
        _row("", "a question", asked, f"{plain.seconds / asked.seconds:.0f} times as fast"),
        _row(
            "",
            "contextual, reworded",
            richer,
            f"{plain_richer.seconds / richer.seconds:.0f} times as fast",
        ),
        _row("", "the first run", first, f"{first.seconds / plain.seconds:.2f} of no index"),
        _row("", "one changed file", changed, f"{changed.seconds / plain.seconds:.2f} of no index"),
    ]


def _beside_one(name: str, large: Path, one: Path, questions: list[Question]) -> list[list[str]]:
    _cost("--update", large, "--index", f"{large}.index")
    pairs = [[_cost(x.query, y, "--index", f"{y}.index") for y in (large, one)] for x in questions]
    ours, theirs = (_median(list(column)) for column in zip(*pairs))
    return [_row(name, "a question", ours, f"{ours.seconds / theirs.seconds:.2f} of the manual's")]


def _reworded(question: Question) -> list[str]:
    return [question.query, "--mode=contextual", *(f"--also={x}" for x in question.also)]


def _row(name: str, run: str, cost: Cost, ratio: str) -> list[str]:
    return [name, run, f"{cost.seconds:.2f} s", ratio, f"{cost.megabytes:.0f} MB"]


def _median(costs: list[Cost]) -> Cost:
    return Cost(median(x.seconds for x in costs), max(x.megabytes for x in costs))


def _cost(*arguments: object) -> Cost:
    """Run the command with its modules compiled, as they are once installed."""
    command = [sys.executable, "-m", "contextfilter", "--mode=keyword", *map(str, arguments)]
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    home, quiet = Path(contextfilter.__file__).parent, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=home, env=variables, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise ValueError(f"this failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def _join_pages(folder: Path, target: Path) -> None:
    pages = sorted(folder.rglob("*.html"))
    target.mkdir()
    for n in range(_LONG_PAGES):
        with open(target / f"part{n}.html", "wb") as file:
            file.write(b'<!doctype html><meta charset="utf-8"><title>Part %d</title><body>' % n)
            for page in pages[n::_LONG_PAGES]:
                file.write(re.sub(rb"(?s)\A.*?<body[^>]*>|</body>.*", b"", page.read_bytes()))


def _multiply(folder: Path, target: Path, times: int, vary: Callable[[bytes, int], bytes]) -> None:
    for n in range(times):
        for page in shutil.copytree(folder, target / f"v{n}").rglob("*.html"):
            page.write_bytes(vary(page.read_bytes(), n))


def _sizes(folder: Path) -> list[str]:
    text = "".join(page["raw_content"] for page in contextfilter.read_pages(folder))
    size = os.path.getsize(f"{folder}.index")
    return [f"{len(text):,}", f"{size / 1e6:.1f} MB", f"{size / len(text.encode()):.2f}"]


def answers(folder: Path, questions: list[Question]) -> None:
    """Count the contexts that an index leaves the same, and those that hold a labelled answer."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for mode in "keyword", "contextual":
            settings, index = Settings(mode=mode, budget=_BUDGET), Path(scratch, "index")
            both = Folder(folder, settings=settings), Folder(folder, index=index, settings=settings)
            for reworded in [False, True] if any(x.also for x in questions) else [False]:
                counts = _compare(both, questions, reworded)
                rows.append([mode + ", reworded" * reworded, len(questions), *counts])
    header = ["mode", "questions", "the same context", "answers with no index", "with one"]
    shown = len(header) if any(x.answers for x in questions) else 3
    table.show(header[:shown], [row[:shown] for row in rows])


def _compare(both: tuple[Folder, Folder], questions: list[Question], reworded: bool) -> list[int]:
    plain, indexed = (
        [folder.select(x.query, also=x.also if reworded else ()).context for x in questions]
        for folder in both
    )
    found = [sum(map(_holds, contexts, questions)) for contexts in (plain, indexed)]
    return [sum(a == b for a, b in zip(plain, indexed)), *found]


def _holds(context: str, question: Question) -> bool:
    """Compare letters and digits only."""
    context, *wanted = (re.sub(r"[\W_]+", "", x.casefold()) for x in (context, *question.answers))
    return any(answer in context for answer in wanted)
