"""The whole method on one page: cap, chunk, score, threshold, format.

    python examples/minimal.py "When do puffins nest?" examples/lesson/pages/*.md --scores

It stands alone, to be read. Given this tokenizer and `dedupe=False`, contextfilter gives the same
context. It adds what is left out here: other scripts, copies, retries, notes, and the quoting of
page text that poses as a record.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import sys
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Page = dict[str, str]  # url, title and raw_content. A chunk is a page with less text.

PAGE_CAP = 50_000  # one long page must not set the cost of a run
PASSTHROUGH = 8_000  # less input than this is not worth filtering
SIZE, OVERLAP = 1_000, 100
K1, B = 1.5, 0.75  # how fast a repeated term stops paying, and how much length costs
LEVELS = [  # Jev answers with the expected level, from 0 to 3.
    "No help: the text is about something else",
    "No help: the subject is the same, yet nothing in it bears on the answer",
    "Some help: it holds a piece of the answer, or evidence for it",
    "Full help: it states the answer in concrete terms",
]


def select_context(query: str, pages: list[Page], jev_url: str = "", show: bool = False) -> str:
    """Return the parts of `pages` that are worth reading for `query`. `show` prints the scores."""
    pages = [page for page in pages if page["raw_content"].strip()]
    if sum(len(page["raw_content"]) for page in pages) < PASSTHROUGH:
        if show:
            print(f"No scores: under {PASSTHROUGH:,} characters, all passes.", file=sys.stderr)
        return records(pages)
    chunks = [chunk for page in pages for chunk in chunks_of(page)]
    if jev_url:
        try:
            return records(by_jev(jev_url, query, chunks, show))
        except (OSError, ValueError, KeyError) as error:
            print(f"Jev failed, so keywords decide: {error}", file=sys.stderr)
    return records(by_keywords(query, chunks, show))


def chunks_of(page: Page) -> list[Page]:
    texts = split(page["raw_content"][:PAGE_CAP], ["\n\n", "\n", " ", ""])
    return [{**page, "raw_content": text} for text in texts]


def split(text: str, separators: list[str]) -> list[str]:
    """Cut at the first separator, and pack the pieces into chunks. Cut a long piece at the next."""
    separator, *finer = separators
    first, *rest = text.split(separator) if separator else list(text)
    chunks: list[str] = []
    window: list[str] = []
    for piece in [first, *(separator + piece for piece in rest)]:
        if len("".join(window) + piece) > SIZE:
            chunks.append("".join(window))
            # What stays in the window is the overlap. It must leave room for the new piece.
            while window and len("".join(window)) > min(OVERLAP, SIZE - len(piece)):
                del window[0]
        if len(piece) > SIZE:
            chunks += split(piece, finer)
        else:
            window.append(piece)
    chunks.append("".join(window))
    return [chunk.strip() for chunk in chunks if chunk.strip()]


def by_keywords(query: str, chunks: list[Page], show: bool) -> list[Page]:
    scores = bm25(query, [chunk["raw_content"] for chunk in chunks])
    threshold = 0.5 * max(scores)
    if show:
        print_scores(chunks, scores, threshold)
    return keep(chunks, scores, threshold, most=25)


def tokenize(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def bm25(query: str, texts: list[str]) -> list[float]:
    """Score each text as the sum of idf * f * (k1 + 1) / (f + k1 * (1 - b + b * dl / avgdl)).

    A query term occurs f times in a text of dl terms, and in n of the N texts.
    """
    counts = [Counter(tokenize(text)) for text in texts]
    lengths = [sum(count.values()) for count in counts]
    N, avgdl = len(texts), sum(lengths) / len(texts) or 1
    parts: list[list[float]] = [[] for _ in texts]
    for term in set(tokenize(query)):
        n = sum(term in count for count in counts)
        idf = math.log(1 + (N - n + 0.5) / (n + 0.5))  # A rare term weighs more.
        for own, count, dl in zip(parts, counts, lengths):
            f = count[term]
            own.append(idf * f * (K1 + 1) / (f + K1 * (1 - B + B * dl / avgdl)))
    return [math.fsum(own) for own in parts]


def by_jev(url: str, query: str, chunks: list[Page], show: bool) -> list[Page]:
    with ThreadPoolExecutor(64) as pool:
        scores = list(pool.map(lambda chunk: ask_jev(url, query, chunk["raw_content"]), chunks))
    if show:
        print_scores(chunks, scores, 1.5)
    # Keep 1.5 and up. If nothing reaches that, keep the best chunk alone.
    return keep(chunks, scores, 1.5, most=10) or keep(chunks, scores, 0, most=1)


def ask_jev(url: str, query: str, text: str) -> float:
    """Ask a Jev server of your own, which needs no key, how much one chunk would help."""
    instructions = f"A writer must answer this: {query}\nRate how much the text would help."
    question = {"type": "score", "instructions": instructions, "criteria": LEVELS}
    body = {"state": text, "model": "jev-latest", "questions": {"usefulness": question}}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/systemone", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=30) as reply:
        return float(json.load(reply)["answers"]["usefulness"]["score"])


def keep(chunks: list[Page], scores: list[float], threshold: float, most: int) -> list[Page]:
    """Return what clears the threshold, best first. This, not a top k, keeps the noise out."""
    order = sorted(range(len(chunks)), key=lambda i: -scores[i])  # Ties go to the earlier.
    return [chunks[i] for i in order if scores[i] >= threshold][:most]


def records(passages: list[Page]) -> str:
    record = "Source: {url}\nTitle: {title}\nContent: {raw_content}\n"
    return "\n".join(record.format(**passage) for passage in passages)


def print_scores(chunks: list[Page], scores: list[float], threshold: float) -> None:
    """List every chunk, best first, on standard error, so that the context stays as it is."""
    for score, chunk in sorted(zip(scores, chunks), key=lambda pair: -pair[0]):
        verdict = f"{score:5.2f} {'>=' if score >= threshold else '< '} {threshold:.2f}"
        print(verdict, chunk["url"], repr(chunk["raw_content"][:30]), file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print the parts of some files worth reading.")
    parser.add_argument("query")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--scores", action="store_true", help="also list each chunk's score")
    args = parser.parse_args()
    given = [
        {"url": str(file), "title": file.stem, "raw_content": file.read_text("utf-8-sig")}
        for file in args.files
    ]
    print(select_context(args.query, given, os.environ.get("TYPESAFE_BASE_URL", ""), args.scores))
