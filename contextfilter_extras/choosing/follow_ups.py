# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""With sections, what goes right behind the best passage, whatever its own score."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile

from ..core import Chunk, Corpus, Note, Pick, Query, Ranking
from ..guessing.code import LIST_MARK

_BY_WORDS = "keyword", "contextual", "hybrid"  # What a model alone has turned down stays out.


def with_follow_ups(ranking: Ranking, query: Query) -> Ranking:
    """Pick what finishes the best passage, and what the ranking would crowd out."""
    unscored, notes = _for_unscored_words(ranking, query)
    picks = []
    if leaders := ranking.wanted[:1] or [pick.number for pick in ranking.picks]:
        run = _run_from(leaders[0], query.index.corpus)
        picks += [Pick(i, "continuation", 1) for i in _example(run)]
        picks += [Pick(i, "question_part", 1) for i in _best_for_each_part(ranking, query)]
        if ranking.mode != "hybrid":  # There, to have all the words must not outrank meaning.
            picks += [Pick(i, "other_page", 3) for i in _best_of_other_pages(ranking, query)]
        # A list is long, and may be a changelog. So under a budget, the next three go before it.
        picks += [Pick(i, "continuation", 4) for i in _rest_of_list(run)]
    notes = [*ranking.notes, *notes]
    extended: Ranking = replace(ranking, picks=[*unscored, *ranking.picks, *picks], notes=notes)
    return extended


def _for_unscored_words(ranking: Ranking, query: Query) -> tuple[list[Pick], list[Note]]:
    """An address can be the answer. If only unscored text has a word, send the first of that."""
    index, corpus = query.index, query.index.corpus
    hidden = [word for word in query.words() if _is_only_unscored(word, query)]
    if not hidden:
        return [], []
    picks = []
    after = 0 if ranking.threshold is None else 2  # With no match, the others are mere openings.
    if ranking.mode in _BY_WORDS and (ranking.wanted or not index.settings.allow_empty):
        for word in hidden[:3]:
            at = min(_with_every_term(index.unscored().postings(word)), default=len(corpus.chunks))
            picks += [Pick(i, "unscored_word", after) for i in corpus.numbers[at : at + 1]]
    where = "link addresses, contents lists or text past the page cap"
    held = f"only {where}, which earn no score, hold: {', '.join(hidden)}"
    return picks, [Note("unscored_words", held)]


def _is_only_unscored(word: str, query: Query) -> bool:
    """Go by the pieces, since CVE-2031-4471 scores by "CVE" even where no scorer sees the rest."""
    index, pieces = query.index, re.split("[-_.:/@]", word)
    return not all(map(index.search.holds, pieces)) and all(map(index.unscored().holds, pieces))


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


def _question_parts(query: str) -> list[str]:
    """Return up to five of the questions in a query, if it asks several."""
    parts = [part for part in _NEXT_QUESTION.split(query) if part.strip()]
    return parts[:5] if len(parts) > 1 else []


def _best_for_each_part(ranking: Ranking, query: Query) -> list[int]:
    """Of the chunks that BM25 puts near the top for a part, take the one that the mode prefers."""
    chosen = []
    for part in _question_parts(query.text):
        own = query.index.search.scores(part)
        least = 0.8 * max(own) or math.inf
        near_top = [i for i, x in enumerate(own) if x >= least and ranking.scores[i] is not None]
        chosen += sorted(near_top, key=lambda i: (-(ranking.scores[i] or 0), -own[i]))[:1]
    return chosen


def _best_of_other_pages(ranking: Ranking, query: Query) -> list[int]:
    """Return the best chunk of each of the three best pages in which one has all the words.

    So one long file, or a changelog that names a setting often, cannot take every place. Only a
    model's own threshold can keep such a chunk out.
    """
    complete = _with_every_term(query.postings)
    if ranking.mode not in _BY_WORDS:
        complete &= set(ranking.wanted)
    best: dict[int, int] = {}  # by page
    for i in sorted(complete, key=lambda i: (-(ranking.scores[i] or 0), i)):
        best.setdefault(query.index.corpus.copies(i)[0].page.number, i)
        if len(best) == 3:
            break
    return list(best.values())


def _run_from(number: int, corpus: Corpus) -> list[Chunk]:
    """Return a chunk, and up to four that follow it in its section."""
    at = corpus.first[number]
    chunk = corpus.chunks[at]
    later = map(corpus.chunks.__getitem__, range(at, min(at + 5, len(corpus.chunks))))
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
