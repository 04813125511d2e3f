"""Build the labelled sets from clones of their public sources. The result is the same each time."""

from __future__ import annotations

import contextlib
import functools
import gzip
import json
import random
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from . import sources
from .sources import Document, Question, Read, squad

COMMITS = {
    "abachaa/LiveQA_MedicalTask_TREC2017": "3f5a42ccbaa0b8ff1c665a6dc23785740ab0f09f",
    "abachaa/MedQuAD": "577bd37b96c02d1833b2c9eed2de9f96964e96cb",
    "d-german/mcp-recursive-context": "5c0f36510adc89d26b8159f417f03f7eeafc3ff0",
    "deepset-ai/COVID-QA": "fb2eb5e249618457e5359806601086c635c8eb8f",
    "google-deepmind/xquad": "7d30520c717524000f0d9d2f9c10a069acd9d285",
    "jayded/evidence-inference": "b9831b6c59b52ac2d277f757d413ececf0949a8d",
    "ryokamoi/wice": "ddeb6c183665e2a20c5f03c5aa07f03888b9870f",
    "wasiahmad/PolicyQA": "775538bc6d932e9d0dd16975d4373659cf8964fe",
    "yahoojapan/JGLUE": "6f071c09316baae89c3d083a90985b4b1cb9968c",
    "Yale-LILY/QMSum": "83d7768c1f2b4dfeb091385d3dc7e239b8e5bb7e",
    "ymcui/cmrc2018": "c0eb1b6ba219847457e6af3180da722bbeb656af",
}
TASKS = 300  # at most, in a set
PAGE_CHARS = 50_000  # A longer document becomes several pages, so that no filter's cap hides any.


class Recipe(NamedTuple):
    folder: str  # "fit" if contextual mode was fitted or tuned on this source, else "unseen"
    questions: Callable[[Read], Iterator[Question]]
    documents: int = 0  # Similar documents, which nobody judged, fill a task up to this many.


RECIPES = {
    "qasper": Recipe("fit", sources.qasper),
    "wice": Recipe("fit", sources.wice, 8),
    "qmsum": Recipe("fit", sources.qmsum),
    "covidqa": Recipe(
        "fit", squad("deepset-ai/COVID-QA/data/question-answering/200423_covidQA.json"), 6
    ),
    "liveqa_med": Recipe("fit", sources.liveqa_med),
    "jsquad": Recipe("fit", squad("yahoojapan/JGLUE/datasets/jsquad-v1.3/valid-v1.3.json"), 10),
    **{
        f"xquad_{language}": Recipe(
            folder, squad(f"google-deepmind/xquad/xquad.{language}.json"), 12
        )
        for folder, languages in [("fit", "de el en es hi ru th tr vi zh"), ("unseen", "ar ro")]
        for language in languages.split()
    },
    "policyqa": Recipe("unseen", sources.policyqa),
    "trials": Recipe("unseen", sources.trials),
    "cmrc": Recipe("unseen", squad("ymcui/cmrc2018/squad-style-data/cmrc2018_dev.json"), 40),
}


def run(clones: Path, out: Path) -> None:
    """Write OUT/fit/NAME.json.gz and OUT/unseen/NAME.json.gz. Name each clone that is missing."""
    missing = [name for name in COMMITS if not (clones / name.partition("/")[2]).is_dir()]
    read = functools.partial(_read, clones)
    for name, recipe in RECIPES.items():
        with contextlib.suppress(FileNotFoundError):  # Its clone is missing. Build the others.
            data = labelled(list(recipe.questions(read)), recipe.documents)
            path = out / recipe.folder / f"{name}.json.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(json.dumps(data).encode(), mtime=0))
            print(f"{path}: {len(data['tasks'])} tasks")
    if missing:
        commands = "; ".join(f"git clone https://github.com/{name}" for name in missing)
        raise ValueError(f"some sets were not built. In {clones}, run: {commands}")


def _read(clones: Path, path: str) -> bytes:
    """Return a file as of its pinned commit, whatever is checked out."""
    owner, name, inside = path.split("/", 2)
    clone, commit = clones / name, COMMITS[f"{owner}/{name}"]
    if not clone.is_dir():
        raise FileNotFoundError(clone)
    if not shutil.which("git"):
        raise ValueError("building the sets needs git")
    shown = subprocess.run(["git", "-C", clone, "show", f"{commit}:{inside}"], capture_output=True)
    if shown.returncode:
        raise ValueError(f"{clone} lacks {inside} at commit {commit}; it must be a full clone")
    return shown.stdout


def labelled(questions: list[Question], fill_to: int) -> dict[str, list[object]]:
    """Return a seeded sample of the questions, in the labelled format."""
    rng = random.Random(0)
    words = {d: _words(d.text) for question in questions for d in question.documents}
    pages: list[object] = []
    parts: dict[Document, list[tuple[int, int, int]]] = {}  # (page, start, end) in the document
    tasks: list[object] = []
    for question in rng.sample(questions, min(TASKS, len(questions))):
        # Fill up by shared words, so that no change to a filter under test can move the data.
        asked = _words(question.query)
        others = sorted(words, key=lambda d: -len(asked & words[d]) / (1 + len(words[d])) ** 0.25)
        chosen = list(dict.fromkeys(question.documents + others))
        chosen = chosen[: max(fill_to, len(question.documents))]
        rng.shuffle(chosen)
        for document in (d for d in chosen if d not in parts):
            parts[document] = []
            for start, end in _page_spans(document.text):
                parts[document].append((len(pages), start, end))
                text = document.text[start:end]
                pages.append(
                    {"url": f"page/{len(pages)}", "title": document.title, "raw_content": text}
                )
        evidence = [
            [page, max(first, start) - start, min(last, end) - start]
            for document, first, last in question.evidence
            for page, start, end in parts[document]
            if first < end and start < last
        ]
        numbers = [page for document in chosen for page, _, _ in parts[document]]
        tasks.append(
            {"id": question.id, "query": question.query, "pages": numbers, "evidence": evidence}
        )
    return {"pages": pages, "tasks": tasks}


def _words(text: str) -> set[str]:
    """Return the words, or in Thai, Chinese and Japanese, pairs of characters."""
    return set(
        re.findall(
            r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]{3,}", text.lower()
        )
    )


def _page_spans(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while len(text) - start > PAGE_CHARS:
        end = text.rfind("\n", start, start + PAGE_CHARS) + 1 or start + PAGE_CHARS
        yield start, end
        start = end
    yield start, len(text)
