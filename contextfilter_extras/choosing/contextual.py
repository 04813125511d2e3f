# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Contextual mode: BM25 beside phrases, neighbours and headings, in one weighted sum."""

from __future__ import annotations

import functools
import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, chain, groupby

from ..core import Chunk, Index, Page, Query, Ranking, Signal, no_match
from ..guessing.code import blank, code_blocks, rewrite
from ..guessing.headings import HASHES
from ..guessing.kinds import is_markdown
from .rewordings import behind, shares_of
from .sections import has_sections

# The signals, fitted so that the margin is 1. `python -m evals fit` derives the weights.
WEIGHTS = {
    "match": 0.89,  # (BM25 / best BM25) squared
    "nearby": 0.81,  # sum over the page's chunks of BM25 * 0.8 ** distance, over the best such sum
    "coverage": 0.70,  # query terms in the chunk or its page's title, over the most for any chunk
    "phrases": 1.76,  # the query's phrases found, over one more than it has
    "headings": 0.73,  # share of the title's terms that are in the query, plus the heading's
}
_DECAY = 0.8

_Signals = dict[str, list[float]]  # for each name in WEIGHTS, a value for each of `index.chunks`
_Runs = list[tuple[set[str], set[str], range]]  # see `_heading_runs`


class Contextual:
    """The Ranker for one index. It keeps the terms of the headings, which need no query."""

    def __init__(self, index: Index) -> None:
        self.runs = _heading_runs(index)

    def __call__(self, query: Query) -> Ranking:
        return _in_context(query, self.runs)


def _in_context(query: Query, runs: _Runs) -> Ranking:
    """score = sum of weight * signal. Keep what is within the margin of the best score."""
    each = [(_signals(wording, runs), share) for wording, share in shares_of(query)]
    signals = _mean_signals(each)
    scores, best_copy = _contextual_scores(signals, query.index)
    if not any(scores):
        return no_match("contextual", query)
    threshold = max(scores) - _margin(query)
    rare, lift = _rare_word(scores, query)

    def evidence(i: int) -> tuple[Signal, ...]:
        values = [(name, signals[name][best_copy[i]], w) for name, w in WEIGHTS.items()]
        if i == rare and lift:
            values.append(("rare_word", lift, 1.0))
        return tuple(Signal(name, value, w, w * value) for name, value, w in values)

    scores[rare] = math.fsum(signal.contribution for signal in evidence(rare))
    wanted = [i for i, score in enumerate(scores) if score >= threshold and score > 0]
    wanted = query.promote(sorted(wanted, key=lambda i: -scores[i]))
    if each[1:]:  # Nor may the wordings push out what this mode finds for the first alone.
        alone, _ = _contextual_scores(each[0][0], query.index)
        wanted = behind(2, wanted, [alone.index(max(alone))])
    return Ranking("contextual", scores, threshold, wanted, signals=evidence)


def _margin(query: Query) -> float:
    # Much of a long question is incidental wording, so the best score is a less certain guide.
    widening = min(0.5, 0.025 * max(0, len(query.text.split()) - 10))
    # A mean of several wordings' scores is flatter than any one's, and would let more through.
    narrowing = 0.25 * (1 - max(share for _, share in shares_of(query)))
    margin: float = query.index.settings.contextual_margin
    return margin * (1 + widening) * (1 - narrowing)


def _contextual_scores(signals: _Signals, index: Index) -> tuple[list[float], list[int]]:
    """Return each number's score and whose it is. Copies stand in different company: the best."""
    columns = [[weight * value for value in signals[name]] for name, weight in WEIGHTS.items()]
    scores, best_copy = [-1.0] * len(index.texts), [0] * len(index.texts)
    for place, (chunk, total) in enumerate(zip(index.chunks, map(math.fsum, zip(*columns)))):
        if total > scores[chunk.number]:
            scores[chunk.number], best_copy[chunk.number] = total, place
    return scores, best_copy


def _rare_word(scores: list[float], query: Query) -> tuple[int, float]:
    """Return BM25's best chunk, and what lifts it to just under the best score, or else 0.

    It is lifted if it has a query term that all the chunks ahead of it lack. For "annual fee for a
    kayak", many on the annual fee would otherwise bury the only one on kayaks.
    """
    best = query.scores.index(max(query.scores))
    ahead = {i for i, score in enumerate(scores) if score > scores[best]}
    adds_a_term = any(best in own and ahead.isdisjoint(own) for own in query.postings.values())
    return best, max(0.0, max(scores) - 1e-6 - scores[best]) if adds_a_term else 0.0


def _mean_signals(each: list[tuple[_Signals, float]]) -> _Signals:
    """Return the weighted mean of each signal. Its parts then sum to the mean of the scores."""
    if len(each) == 1:
        return each[0][0]
    mean = {name: [0.0] * len(values) for name, values in each[0][0].items()}
    for signals, share in each:
        for name, values in signals.items():
            mean[name] = [total + share * value for total, value in zip(mean[name], values)]
    return mean


def _signals(query: Query, runs: _Runs) -> _Signals:
    index = query.index
    numbers = [chunk.number for chunk in index.chunks]
    echoes = _find_echoes(query)

    def without_echoes(values: list[float]) -> list[float]:
        # An echo outscores any answer, so it may equal the best but never sets it. It may also be
        # a terse answer, which is why it is held down to the best and no further.
        if not echoes:
            return values
        best = max([x for i, x in zip(numbers, values) if i not in echoes], default=0.0)
        return [x if x < best else best for x in values]

    def relative(values: list[float]) -> list[float]:
        capped = without_echoes(values)
        return _over_best(capped if any(capped) else values)

    match = relative([query.scores[i] for i in numbers])
    ends = list(accumulate(map(len, index.by_page.values())))
    nearby = [x for start, end in zip([0, *ends], ends) for x in _smooth(match[start:end])]
    return {
        "match": [value * value for value in match],
        "nearby": relative(nearby),
        "coverage": relative(_coverage(query, numbers, runs)),
        "phrases": without_echoes(_phrase_signal(query, numbers)),
        "headings": _heading_signal(query, runs),
    }


def _over_best(values: list[float]) -> list[float]:
    best = max(values, default=0) or 1
    return [value / best for value in values]


def _coverage(query: Query, numbers: list[int], runs: _Runs) -> list[float]:
    """Count the query terms that each chunk holds, or that its page's title holds for it."""
    held = Counter(chain.from_iterable(query.postings.values()))
    covered: list[float] = [held.get(i, 0) for i in numbers]
    for title, _, places in runs:
        for term in title.intersection(query.postings):
            for at in places:
                covered[at] += numbers[at] not in query.postings[term]
    return covered


def _phrase_signal(query: Query, numbers: list[int]) -> list[float]:
    phrases = query.index.search.phrases(query.text)
    found = Counter(chain.from_iterable(phrases))
    shares = {i: count / (len(phrases) + 1) for i, count in found.items()}
    return [shares.get(i, 0.0) for i in numbers]


def _heading_signal(query: Query, runs: _Runs) -> list[float]:
    """Return the share of the title's terms that are asked, plus the same for the heading.

    With `sections`, many entries have names of one word, which would always earn in full. There it
    is the share of the query, by idf, that the whole path holds.
    """
    asked, idf = set(query.postings), _idf(query)
    whole = math.fsum(idf.values()) or 1
    by_path = any(has_sections(page, query.index.settings) for page in query.index.pages)
    values: list[float] = []
    for title, heading, places in runs:
        if asked.isdisjoint(title) and asked.isdisjoint(heading):
            value = 0.0
        elif by_path:
            value = math.fsum(map(idf.__getitem__, idf.keys() & (title | heading))) / whole
        else:
            value = sum(len(terms & asked) / len(terms) for terms in (title, heading) if terms)
        values += [value] * len(places)
    return values


def _idf(query: Query) -> dict[str, float]:
    """Return the idf of each query term that some chunk holds, as BM25 reports it for that one."""
    holders = {min(postings) for postings in query.postings.values() if postings}
    parts = query.index.search.explain(query.text, list(holders))
    return {part.term: part.idf for part in chain(*parts)}


def _find_echoes(query: Query) -> set[int]:
    """Return the chunks that mostly repeat the question. An echo passes two tests.

    For "red fox", the text "red fox den" has a match for every 20 characters, and over half of
    its terms are asked. "red fox" before 40 dashes fails the first test, "red fox at dawn, asleep"
    the second.
    """
    index = query.index
    matches: Counter[int] = Counter()
    for postings in query.postings.values():
        matches.update(postings)
    echoes = set()
    for i, count in matches.items():
        if 20 * count >= len(index.texts[i]):  # about one word in three; prose stops here
            own = index.search.terms(index.texts[i], starts=False)
            if 2 * sum(term in query.postings for term in own) > len(own):
                echoes.add(i)
    return echoes


def _smooth(values: list[float]) -> list[float]:
    """Return for each i the sum of values[j] * _DECAY ** |i - j|, by one pass each way."""
    if not any(values):
        return values
    forward, backward = _decaying_sums(values), _decaying_sums(values[::-1])
    return [a + b - value for a, b, value in zip(forward, reversed(backward), values)]


def _decaying_sums(values: list[float]) -> list[float]:
    total = 0.0
    return [total := _DECAY * total + value for value in values]


def _heading_runs(index: Index) -> _Runs:
    """Return (title's terms, heading's terms, places) for each run of chunks under one heading."""

    @functools.cache
    def terms(text: str) -> set[str]:
        return set(index.search.terms(text, starts=False)) if text else set()

    runs, end = [], 0
    for page, chunks in groupby(index.chunks, lambda chunk: chunk.page):
        for path, run in groupby(_headings_over(page, chunks, has_sections(page, index.settings))):
            start, end = end, end + len(list(run))
            heading = set[str]().union(*map(terms, path))
            runs.append((terms(page.title[:200]), heading, range(start, end)))
    return runs


def _headings_over(page: Page, chunks: Iterable[Chunk], sections: bool) -> list[tuple[str, ...]]:
    """Return each chunk's whole path, or without `sections` the last heading before its middle."""
    if sections:
        return [chunk.section for chunk in chunks]
    text = (
        page.text.replace("\r\n", " \n")
        if "# " in page.text and is_markdown(page.text, page.url)
        else ""
    )
    prose = rewrite(text, code_blocks(text, markdown=True), blank)
    marks = list(re.finditer("\n" + HASHES.pattern, "\n" + prose))
    starts, names = [m.start() for m in marks], ["", *(m[2][:200] for m in marks)]
    return [(names[bisect(starts, (c.start + c.end) // 2)],) for c in chunks]
