# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""With sections, what goes right behind the best passage, whatever its own score."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, takewhile

from ..core import BM25, Chunk, Index, Note, Query, Ranking, above_threshold
from ..guessing.code import LIST_MARK

_OFFLINE = "keyword", "contextual"  # What a model has turned down stays out.


def with_follow_ups(ranking: Ranking, query: Query) -> Ranking:
    """Right behind the best passage, put what finishes it and one for each part of the query."""
    if ranking.mode == "none":
        return ranking
    ranking = _with_unscored_words(ranking, query)
    if not ranking.wanted:
        return ranking
    best, *rest = ranking.wanted
    run = _run_from(best, query.index)
    first = [best, *_example(run), *_best_for_each_part(ranking, query)]
    # A list is long, and may be a changelog. So under a budget, the next three go before it.
    wanted = [*first, *rest[:2], *_best_of_other_pages(ranking, query), *rest[2:3]]
    wanted += [*_rest_of_list(run), *rest[3:]]
    return replace(ranking, wanted=list(dict.fromkeys(wanted)))


def _with_unscored_words(ranking: Ranking, query: Query) -> Ranking:
    """An address can be the answer. If only unscored text has a word, send the first of that."""
    index = query.index
    hidden = [word for word in query.unscored_words() if index.unscored.holds(word)]
    if not hidden:
        return ranking
    where = "link addresses, contents lists or text past the page cap"
    note = Note("unscored_words", f"only {where}, which earn no score, hold: {', '.join(hidden)}")
    wanted = ranking.wanted
    if wanted and ranking.mode in _OFFLINE:
        partly_seen = [chunk for chunk in index.chunks if chunk.text not in chunk.seen]
        firsts = [_first_with(word, partly_seen, query) for word in hidden[:3]]
        ranked = 2 if any(ranking.scores) else 0  # With no match, the others are mere openings.
        wanted = list(dict.fromkeys([*wanted[:ranked], *chain(*firsts), *wanted[ranked:]]))
    with_note: Ranking = replace(ranking, wanted=wanted, notes=[*ranking.notes, note])
    return with_note


def _first_with(word: str, chunks: list[Chunk], query: Query) -> list[int]:
    search = BM25([chunk.text for chunk in chunks], tokenize=query.index.settings.tokenize)
    complete = _with_every_term(search.postings(word))
    return [chunks[min(complete)].number] if complete else []


def _with_every_term(postings: Mapping[str, Mapping[int, int]]) -> set[int]:
    """Return the chunks that hold each term that any chunk holds."""
    holders = [set(own) for own in postings.values() if own]
    return set.intersection(*holders) if holders else set()


_NEXT_QUESTION = re.compile(
    r"""
      [?;؟]\s | ？                                          # One question ends at a mark,
    | ,[ ](?:and|und|et|y|и)[ ]                             # at an "and" after a comma,
    | [ ]and[ ](?=(?:wh[aeioy]\w*|how|is|are|do|does|can)\b)  # or before a word that asks.
    """,
    re.VERBOSE | re.IGNORECASE,
)


def question_parts(query: str) -> list[str]:
    """Return up to five of the questions in a query, if it asks several."""
    parts = [part for part in _NEXT_QUESTION.split(query) if part.strip()]
    return parts[:5] if len(parts) > 1 else []


def _best_for_each_part(ranking: Ranking, query: Query) -> list[int]:
    """Of the chunks that BM25 puts near the top for a part, take the one that the mode prefers."""
    chosen = []
    for part in question_parts(query.text):
        near_top = above_threshold(query.index.search.scores(part), 0.8)
        scored = {i: score for i in near_top if (score := ranking.scores[i]) is not None}
        chosen += sorted(scored, key=lambda i: -scored[i])[:1]
    return chosen


def _best_of_other_pages(ranking: Ranking, query: Query) -> list[int]:
    """Return the best chunk of each of the three best pages in which one has all the words.

    So one long file, or a changelog that names a setting often, cannot take every place. Only a
    model's own threshold can keep such a chunk out.
    """
    complete = _with_every_term(query.postings)
    if ranking.mode not in _OFFLINE:
        complete &= set(ranking.wanted)
    best: dict[int, int] = {}  # by page
    for i in sorted(complete, key=lambda i: (-(ranking.scores[i] or 0), i)):
        best.setdefault(query.index.copies[i][0].page.number, i)
    return list(best.values())[:3]


def _run_from(number: int, index: Index) -> list[Chunk]:
    """Return a chunk, and up to four that follow it in its section."""
    chunk = index.copies[number][0]
    later = index.chunks[index.chunks.index(chunk) :][:5]
    return list(takewhile(lambda c: c.page is chunk.page and c.section == chunk.section, later))


def _example(run: list[Chunk]) -> list[int]:
    """Return the next chunk if it is code, or follows a colon. It may hold no query term."""
    introduces = run[0].text.endswith(":")
    return [c.number for c in run[1:2] if introduces or c.text.startswith(("```", "~~~"))]


def _rest_of_list(run: list[Chunk]) -> list[int]:
    """Return the chunks in which the first one's list goes on, if it ends within three."""

    def goes_on(before: Chunk, chunk: Chunk) -> bool:
        is_next_line = chunk.page.text.count("\n", before.end, chunk.start) == 1
        return is_next_line or before.text.endswith(":") or bool(re.match(LIST_MARK, chunk.text))

    count = sum(takewhile(bool, map(goes_on, run, run[1:])))
    has_list = re.search(rf"(?m)^ *{LIST_MARK}|:\r?$", run[0].text)
    return [chunk.number for chunk in run[1 : count + 1]] if has_list and count <= 3 else []
