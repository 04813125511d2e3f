"""Try three rankers against four cuts, on the pages and questions of docs/lesson.md.

The pages are made up, and the evidence is model-labelled.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))  # so that nothing need be installed

from bm25 import BM25, above_threshold, tokenize
from contextfilter import split_text

HERE = Path(__file__).parent
SIZE = 500  # One section of a page fits in a chunk, and two do not.


class Chunk(NamedTuple):
    page: str
    text: str


class Question(NamedTuple):
    kind: str
    text: str
    evidence: set[int]  # the positions of the chunks that hold its quotations


def read_chunks() -> list[Chunk]:
    chunks = []
    for path in sorted(HERE.glob("pages/*.md")):
        text = path.read_text("utf-8-sig")
        chunks += [Chunk(path.name, text[start:end]) for start, end in split_text(text, SIZE, 0)]
    return chunks


def read_questions() -> list[Question]:
    questions = []
    for row in json.loads((HERE / "questions.json").read_text("utf-8-sig"))["questions"]:
        evidence = {locate(label["page"], label["quote"]) for label in row["evidence"]}
        questions.append(Question(row["kind"], row["question"], evidence))
    return questions


def locate(page: str, quote: str) -> int:
    for i, chunk in enumerate(CHUNKS):
        if chunk.page == page and quote in chunk.text:
            return i
    raise SystemExit(f"questions.json: no chunk of {page} holds {quote!r}")


CHUNKS = read_chunks()
QUESTIONS = read_questions()
INDEX = BM25(chunk.text for chunk in CHUNKS)
TERMS = [set(tokenize(chunk.text)) for chunk in CHUNKS]

# ---- A ranker gives each chunk a score. A cut turns the scores into the positions to keep.


def chance(question: str) -> list[float]:
    dice = random.Random(question)  # seeded, so that the whole class gets the same numbers
    return [dice.random() for _ in CHUNKS]


def overlap(question: str) -> list[float]:
    """Give a point for each term shared. They are BM25's terms, so only the weights differ."""
    asked = set(INDEX.terms(question))
    return [len(asked & terms) for terms in TERMS]


def best_first(scores: list[float]) -> list[int]:
    return sorted(range(len(scores)), key=lambda i: -scores[i])  # Ties go to the earlier.


RANKERS = {"random": chance, "word overlap": overlap, "BM25": INDEX.scores}
CUTS: dict[str, Callable[[list[float]], list[int]]] = {
    "top 1": lambda scores: best_first(scores)[:1],
    "top 3": lambda scores: best_first(scores)[:3],
    "top 10": lambda scores: best_first(scores)[:10],
    "half of best": lambda scores: above_threshold(scores, 0.5),
}


def measure(kept: list[int], evidence: set[int]) -> tuple[float, float, int]:
    """Return precision, recall and the number kept. Keeping nothing has a precision of 0."""
    found = len(evidence.intersection(kept))
    return found / len(kept) if kept else 0, found / len(evidence), len(kept)


# ---- What is printed


def print_grid(questions: list[Question]) -> None:
    print(f"{len(questions)} questions, {len(CHUNKS)} chunks: precision % / recall % (chunks kept)")
    print(" " * 12 + "".join(f"{name:>16}" for name in CUTS))
    for name, ranker in RANKERS.items():
        cells = []
        for cut in CUTS.values():
            results = [measure(cut(ranker(q.text)), q.evidence) for q in questions]
            precision, recall, kept = map(fmean, zip(*results))
            cells.append(f"{100 * precision:.0f} / {100 * recall:.0f} ({kept:.0f})")
        print(f"{name:12}" + "".join(f"{cell:>16}" for cell in cells))


def print_ranking(question: str) -> None:
    """List the ten best chunks that match, and any other that is kept or is evidence."""
    scores = INDEX.scores(question)
    kept = above_threshold(scores, 0.5)
    labels = {q.text: q.evidence for q in QUESTIONS}
    if question not in labels:
        print("These exact words are not in questions.json, so no evidence is marked.")
    evidence = labels.get(question, set())
    print(f"Half of {max(scores):.2f} is {max(scores) / 2:.2f}, which keeps {len(kept)}.")
    for rank, i in enumerate(best_first(scores), 1):
        if (rank <= 10 and scores[i] > 0) or i in kept or i in evidence:
            heading = CHUNKS[i].text.partition("## ")[2].partition("\n")[0]
            marks = f"{'kept' if i in kept else '':4} {'evidence' if i in evidence else '':8}"
            print(f"{rank:3} {scores[i]:5.2f} {marks} {CHUNKS[i].page}: {heading}")


def print_questions() -> None:
    print(" best kept kind         question")
    for question in sorted(QUESTIONS, key=lambda q: -max(INDEX.scores(q.text))):
        scores = INDEX.scores(question.text)
        kept = above_threshold(scores, 0.5)
        print(f"{max(scores):5.2f} {len(kept):4} {question.kind:12} {question.text}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_mutually_exclusive_group().add_argument
    add("question", nargs="?", help="show how BM25 ranks the chunks for this question")
    add("--kind", choices=["narrow", "broad", "reworded"], help="the grid for one kind of question")
    add("--list", action="store_true", help="list the questions, by their best BM25 score")
    options = parser.parse_args()
    if options.question:
        print_ranking(options.question)
    elif options.list:
        print_questions()
    else:
        print_grid([q for q in QUESTIONS if q.evidence and options.kind in (None, q.kind)])


if __name__ == "__main__":
    main()
