"""Read tasks from recorded runs, labelled sets and SQuAD files."""

from __future__ import annotations

import gzip
import json
import random
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bm25
from contextfilter import Passage, Settings, select_passages

Page = dict[str, Any]
Span = tuple[int, int, int]  # page, start, end

MAX_FILE_CHARS = 500_000_000
SQUAD_PAGES = 12


@dataclass(frozen=True)
class Task:
    id: str
    query: str
    calls: list[tuple[str, list[Page]]]  # what reached the filter: (query, pages)
    answers: list[str] = field(default_factory=list)
    # Spans in the pages of the only call. Empty if they hold no answer, None if unlabelled.
    evidence: list[Span] | None = None


def span_of(passage: Passage) -> Span:
    return passage.page_index, passage.start, passage.end


def whole_pages(query: str, pages: Iterable[object]) -> list[Passage]:
    """Read pages in any of the forms that the filter takes."""
    return select_passages(query, pages, Settings(mode="none", max_page_chars=None)).passages


def load(paths: Iterable[str]) -> dict[str, list[Task]]:
    """Return the sets by name. A labelled file is a set, and so are all the runs in a folder."""
    sets: dict[str, list[Task]] = {}
    origins: dict[str, Path] = {}
    for path in map(Path, paths):
        files = sorted([*path.glob("*.json"), *path.glob("*.json.gz")]) if path.is_dir() else [path]
        if not files:
            raise ValueError(f"{path} holds no .json or .json.gz file")
        for file in files:
            is_run, tasks = read(file)
            origin = file.resolve().parent if is_run else file.resolve()
            name = origin.name.removesuffix(".gz").removesuffix(".json")
            if origins.setdefault(name, origin) != origin:
                raise ValueError(f"{origins[name]} and {origin} would both be the set {name}")
            sets.setdefault(name, []).extend(tasks)
    return sets


def answerable(tasks: list[Task], limit: int | None = None) -> list[Task]:
    """Return the first tasks that are not labelled as having no answer."""
    return [task for task in tasks if task.evidence != []][:limit]


def read(file: Path) -> tuple[bool, list[Task]]:
    """Return whether the file is a recorded run, and its tasks."""
    try:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8-sig") as f:
            text = f.read(MAX_FILE_CHARS + 1)
        if len(text) > MAX_FILE_CHARS:
            raise ValueError(f"it is over {MAX_FILE_CHARS:,} characters")
        data = json.loads(text)
        for key, reader in ("calls", _run), ("tasks", _labelled), ("data", _squad):
            if isinstance(data, dict) and key in data:
                return key == "calls", [_checked(task) for task in reader(data)]
        raise ValueError("expected an object with calls (a run), tasks (labelled) or data (SQuAD)")
    except KeyError as error:
        raise ValueError(f"{file}: the field {error} is missing") from None
    except (TypeError, AttributeError) as error:
        raise ValueError(f"{file}: a field has the wrong type: {error}") from None
    except (ValueError, OSError, EOFError, RecursionError, zlib.error) as error:
        raise ValueError(f"{file}: {getattr(error, 'strerror', None) or error}") from None


def _run(data: dict[str, Any]) -> Iterator[Task]:
    calls = [(call["query"], call["pages"]) for call in data["calls"]]
    yield Task(str(data["id"]), data["query"], calls, _answers(data.get("answer")))


def _labelled(data: dict[str, Any]) -> Iterator[Task]:
    for task in data["tasks"]:
        numbers = task["pages"]
        named = [*numbers, *(page for page, _, _ in task["evidence"])]
        if not all(0 <= n < len(data["pages"]) and n in numbers for n in named):
            raise ValueError(f"task {task['id']} names a page that it does not have")
        evidence = [(numbers.index(page), start, end) for page, start, end in task["evidence"]]
        calls = [(task["query"], [data["pages"][n] for n in numbers])]
        yield Task(str(task["id"]), task["query"], calls, _answers(task.get("answers")), evidence)


def _squad(data: dict[str, Any]) -> Iterator[Task]:
    """Make each article a page. A question gets its own, shuffled among the best other matches."""
    pages = [
        {
            "url": f"article/{number}",
            "title": article.get("title", "").replace("_", " "),
            "raw_content": "\n\n".join(paragraph["context"] for paragraph in article["paragraphs"]),
        }
        for number, article in enumerate(data["data"])
    ]
    index = bm25.BM25(page["raw_content"] for page in pages)
    for own, article in enumerate(data["data"]):
        offset = 0
        for paragraph in article["paragraphs"]:
            for qa in paragraph["qas"]:
                others = sorted((-s, n) for n, s in enumerate(index.scores(qa["question"])))
                numbers = [own, *(n for _, n in others if n != own)][:SQUAD_PAGES]
                random.Random(str(qa["id"])).shuffle(numbers)
                starts = [(offset + a["answer_start"], len(a["text"])) for a in qa["answers"][:1]]
                evidence = [(numbers.index(own), start, start + size) for start, size in starts]
                calls = [(qa["question"], [pages[n] for n in numbers])]
                answers = list(dict.fromkeys(answer["text"] for answer in qa["answers"]))
                yield Task(str(qa["id"]), qa["question"], calls, answers, evidence)
            offset += len(paragraph["context"]) + 2


def _answers(value: object) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [str(answer) for answer in values if answer not in (None, "")]


def _checked(task: Task) -> Task:
    for query, pages in [(task.query, []), *task.calls]:
        if not isinstance(query, str) or not query.strip() or not isinstance(pages, list):
            raise ValueError(f"task {task.id} needs a query and a list of pages in every call")
    for page, start, end in task.evidence or []:
        length = len(task.calls[0][1][page]["raw_content"])
        if not (isinstance(start + end, int) and 0 <= start < end <= length):
            raise ValueError(f"task {task.id} has evidence outside its page: {start} to {end}")
    return task
