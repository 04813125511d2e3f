"""What an index costs, at a folder's size and many times that, and whether it changes answers."""

from __future__ import annotations

import compileall
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from contextfilter import Settings, read_pages
from contextfilter_extras import Folder

from .. import table
from ..journal import progress
from . import metered


class Question(NamedTuple):
    query: str
    also: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()


class Cost(NamedTuple):
    seconds: float  # of CPU, less the embedder's
    peak: float  # bytes of memory
    written: float  # bytes, to any file
    embedded: float  # texts


class Subject(NamedTuple):
    """A release, and what it is asked about. Its own folder has its index, and a log to add to."""

    name: str
    release: Path
    own: Path
    folder: Path

    def run(self, *arguments: str, indexed: bool = True) -> Cost:
        command = [sys.executable, "-B", metered.__file__, "--mode=keyword"]
        command += ["--embed=__main__:embed"] * ("--mode=hybrid" in arguments)
        command += [f"--index={self.own}.index"] * indexed
        command += [*arguments, str(self.folder), str(self.own)]
        variables = {**os.environ, "PYTHONPATH": str(self.release)}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise ValueError(f"{' '.join(command)} failed: {done.stderr.strip()}")
        return Cost(*map(float, done.stdout.split()))


_HERE = Path(__file__).parents[2]
_MODES = "keyword", "contextual", "hybrid"
_TIMED = 7  # questions
_BUDGET = 4_000
_LOG = "".join(f"Entry {n}: the nightly job ended.\n" for n in range(1000))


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


def draw(folder: Path) -> list[Question]:
    """Make do with seeded excerpts of the folder. The next excerpt stands for another wording."""
    text = " ".join(page["raw_content"] for page in read_pages(folder))
    pairs = re.findall(r"(\w.{40,60}\w)\W+(\w.{40,60}\w)\b", " ".join(text.split()))
    return [Question(a, (b,)) for a, b in random.Random(0).sample(pairs, min(50, len(pairs)))]


def speed(folder: Path, questions: list[Question], times: int, other: Path | None) -> None:
    """Every run is a new process. The subjects take turns, since a machine's pace drifts."""
    if other and not (other / "contextfilter.py").is_file():
        raise ValueError(f"{other} has no contextfilter.py")
    costs: dict[tuple[Subject, str], list[Cost]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        one = Subject("1", _HERE, Path(scratch, "one"), folder)
        many = Subject(str(times), _HERE, Path(scratch, "many"), folder)
        others = [Subject(f"1, by {other}", other, Path(scratch, "other"), folder)] if other else []
        subjects = [one, many, *others]
        text_bytes = [_lay_out(x, times - 1 if x is many else 0) for x in subjects]
        time.sleep(3)  # Until then, the index does not trust these files' times.
        sizes = [_build(x, size, costs) for x, size in zip(subjects, text_bytes)]
        for number, question in enumerate(progress("questions", questions[:_TIMED])):
            for run, arguments in _runs(question, number).items():
                for subject in subjects:
                    if subject not in others or "--mode=hybrid" not in arguments:
                        costs[subject, run].append(subject.run(*arguments))
        for subject in subjects:
            (subject.own / "log.txt").write_text(f"{_LOG}One more line.\n", "utf-8")
            costs[subject, "keyword, a line added"] = [subject.run("--", questions[0].query)]
        costs[one, "keyword, no index"] = [one.run("--", questions[0].query, indexed=False)]
    _show(costs, subjects)
    table.show(["size", "text", "index", "over the text", "vectors", "bytes for each"], sizes)


def _lay_out(subject: Subject, copies: int) -> int:
    """Write its log and its copies, and compile it as if installed. Return the bytes of text."""
    compileall.compile_dir(subject.release, maxlevels=0, quiet=2)
    compileall.compile_dir(subject.release / "contextfilter_extras", quiet=2)
    texts = [page["raw_content"] for page in read_pages(subject.folder)]
    files = {"log.txt": _LOG}
    for copy in range(copies):  # Each line gets a mark, or its chunk would be dropped as a copy.
        for number, text in enumerate(texts):
            files[f"{copy}-{number}.md"] = re.sub(r".{0,200}\w\b", rf"\g<0> c{copy}", text)
    subject.own.mkdir()
    for name, text in files.items():
        (subject.own / name).write_text(text, "utf-8", "replace")
    return sum(len(text.encode(errors="replace")) for text in [*texts, *files.values()])


def _build(subject: Subject, text: int, costs: dict[tuple[Subject, str], list[Cost]]) -> list[str]:
    """Make its index, and then its vectors. Return a row of their sizes."""
    costs[subject, "--update"] = [subject.run("--update")]
    size = os.path.getsize(f"{subject.own}.index")
    row = [subject.name, f"{text / 1e6:.1f} MB", f"{size / 1e6:.1f} MB", f"{size / text:.2f}"]
    if subject.release is not _HERE:
        return [*row, "", ""]
    cost = subject.run("--update", "--mode=hybrid")
    costs[subject, "--update, vectors"] = [cost]
    added = os.path.getsize(f"{subject.own}.index") - size
    return [*row, f"{cost.embedded:,.0f}", f"{added / max(1, cost.embedded):.0f}"]


def _runs(question: Question, number: int) -> dict[str, list[str]]:
    runs, also = {}, [f"--also={x}" for x in question.also]
    for mode in _MODES:
        runs[mode] = [f"--mode={mode}", "--", question.query]
        runs[f"{mode}, reworded"] = [*also, *runs[mode]]
        runs[f"{mode}, no match"] = [f"--mode={mode}", f"zqxjv{'k' * number} vxqzj"]
    return runs


def _show(costs: dict[tuple[Subject, str], list[Cost]], subjects: list[Subject]) -> None:
    """Give the median time of each run, and the most of all else."""
    seconds = {key: median(x.seconds for x in each) for key, each in costs.items()}
    rows = []
    for subject, run in sorted(costs, key=lambda key: subjects.index(key[0])):
        taken, most = seconds[subject, run], Cost(*map(max, zip(*costs[subject, run])))
        ratios = [f"{taken / seconds[subjects[0], base]:.2f}" for base in ("keyword", run)]
        amounts = f"{most.peak / 1e6:.0f} MB", f"{most.written:,.0f}", f"{most.embedded:,.0f}"
        rows.append([subject.name, run, f"{taken:.2f} s", *ratios, *amounts])
    bases = "over keyword at size 1", "over itself at size 1"
    table.show(["size", "run", "CPU", *bases, "peak", "bytes written", "texts embedded"], rows)


def answers(folder: Path, questions: list[Question]) -> None:
    """Count the contexts that an index leaves the same, and those that hold a labelled answer."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for mode in progress("modes", _MODES):
            settings = Settings(mode=mode, budget=_BUDGET, embed=metered.embed)
            both = [Folder(folder, index=x, settings=settings) for x in (None, f"{scratch}/index")]
            for each in both:
                each.refresh()
            for reworded in [False, True] if any(x.also for x in questions) else [False]:
                same, *found = _compare(both, questions, reworded)
                # The stand-in knows no meaning, so what it finds would say nothing.
                is_real = mode != "hybrid" and any(x.answers for x in questions)
                counts = len(questions), same, *(found if is_real else ["", ""])
                rows.append([mode + ", reworded" * reworded, *counts])
    table.show(["mode", "questions", "the same context", "answers with no index", "with one"], rows)


def _compare(both: list[Folder], questions: list[Question], reworded: bool) -> list[int]:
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
