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
from itertools import chain, groupby
from typing import NamedTuple

from ..core import Index, Page, Pick, Query, Ranking, Signal
from ..guessing.code import blank, code_blocks, rewrite
from ..guessing.headings import HASHES
from ..guessing.kinds import is_markdown
from .documents import has_sections
from .rewordings import shares_of

# The signals, fitted so that the margin is 1. `python -m evals fit` derives the weights.
WEIGHTS = {
    "match": 0.89,  # (BM25 / best BM25) squared
    "nearby": 0.81,  # sum over the page's chunks of BM25 * 0.8 ** distance, over the best such sum
    "coverage": 0.70,  # query terms in the chunk or its page's title, over the most for any chunk
    "phrases": 1.76,  # the query's phrases found, over one more than it has
    "headings": 0.73,  # share of the title's terms that are in the query, plus the heading's
}
_DECAY = 0.8

# Among more chunks than _ALL, look only at BM25's best, at the best of those that hold a phrase of
# the query, and at their neighbours. Phrases are sought among BM25's first _SOUGHT.
_ALL, _BEST, _SOUGHT, _NEIGHBOURS = 1_000, 200, 2_000, 2

_Signals = dict[str, list[float]]  # for each name in WEIGHTS, a value for each place


class _Place(NamedTuple):
    """A chunk that is looked at. Copies stand in different company, so each has its own."""

    at: int
    number: int
    span: range  # of its page
    title: frozenset[str]  # the terms of its page's title,
    heading: frozenset[str]  # and those of the headings over it


class Contextual:
    """The Ranker for one index. It keeps the terms of the headings, which need no query."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.place = functools.cache(self._place)
        self.terms = functools.cache(lambda text: frozenset(index.search.terms(text, starts=False)))
        self.headings_in = functools.cache(_headings_in)

    def __call__(self, query: Query) -> Ranking:
        return _in_context(query, list(map(self.place, _looked_at(query))))

    def _place(self, at: int) -> _Place:
        """Take a chunk's whole path, or without `sections` the last heading before its middle."""
        chunk = self.index.corpus.chunks[at]
        page, path = chunk.page, chunk.section
        if not has_sections(page, self.index.settings):
            starts, names = self.headings_in(page)
            path = (names[bisect(starts, (chunk.start + chunk.end) // 2)],)
        heading = frozenset[str]().union(*map(self.terms, path))
        span = self.index.corpus.spans[page.number]
        return _Place(at, chunk.number, span, self.terms(page.title[:200]), heading)


def _looked_at(query: Query) -> Iterable[int]:
    corpus = query.index.corpus
    everywhere = range(len(corpus.chunks))
    if len(everywhere) <= _ALL:
        return everywhere
    numbers = {pick.number for pick in query.picks}
    for wording, _ in shares_of(query):
        best = _best(wording.scores)[:_SOUGHT]
        phrased = set[int]().union(*query.index.search.phrases(wording.text, best))
        numbers.update(best[:_BEST], [i for i in best if i in phrased][:_BEST])
    if query.also:
        numbers.update(_best(query.scores)[:_BEST])
    own = chain.from_iterable(map(corpus.positions, numbers))
    near = (everywhere[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1] for at in own)
    return sorted(set(chain.from_iterable(near)))


def _best(scores: list[float]) -> list[int]:
    return sorted((i for i, score in enumerate(scores) if score), key=lambda i: -scores[i])


def _in_context(query: Query, places: list[_Place]) -> Ranking:
    """score = sum of weight * signal. Keep what is within the margin of the best score."""
    each = [(_signals(wording, places), share) for wording, share in shares_of(query)]
    signals = _mean_signals(each)
    scores, best_copy = _contextual_scores(signals, places)
    if not any(scores.values()):
        return query.no_match("contextual")
    threshold = max(scores.values()) - _margin(query)
    rare, lift = _rare_word(scores, query)

    def evidence(i: int) -> tuple[Signal, ...]:
        if i not in scores:
            return ()
        values = [(name, signals[name][best_copy[i]], w) for name, w in WEIGHTS.items()]
        if i == rare and lift:
            values.append(("rare_word", lift, 1.0))
        return tuple(Signal(name, value, w, w * value) for name, value, w in values)

    scores[rare] = math.fsum(signal.contribution for signal in evidence(rare))
    wanted = [i for i, score in scores.items() if score >= threshold and score > 0]
    wanted.sort(key=lambda i: (-scores[i], i))
    picks = list(query.picks)
    if each[1:]:  # Nor may the wordings push out what this mode finds for the first alone.
        alone, _ = _contextual_scores(each[0][0], places)
        picks.insert(0, Pick(min(alone, key=lambda i: (-alone[i], i)), "wording", 2))
    by_number = list(map(scores.get, range(len(query.scores))))
    return Ranking("contextual", by_number, threshold, wanted, picks, signals=evidence)


def _margin(query: Query) -> float:
    # Much of a long question is incidental wording, so the best score is a less certain guide.
    widening = min(0.5, 0.025 * max(0, len(query.text.split()) - 10))
    # A mean of several wordings' scores is flatter than any one's, and would let more through.
    narrowing = 0.25 * (1 - max(share for _, share in shares_of(query)))
    margin: float = query.index.settings.contextual_margin
    return margin * (1 + widening) * (1 - narrowing)


def _contextual_scores(
    signals: _Signals, places: list[_Place]
) -> tuple[dict[int, float], dict[int, int]]:
    """Return each number's score, and which of its places gave it: the best."""
    columns = [[weight * value for value in signals[name]] for name, weight in WEIGHTS.items()]
    scores: dict[int, float] = {}
    best_copy = {}
    for n, (place, total) in enumerate(zip(places, map(math.fsum, zip(*columns)))):
        if total > scores.get(place.number, -1):
            scores[place.number], best_copy[place.number] = total, n
    return scores, best_copy


def _rare_word(scores: dict[int, float], query: Query) -> tuple[int, float]:
    """Return BM25's best chunk, and what lifts it to just under the best score, or else 0.

    It is lifted if it has a query term that all the chunks ahead of it lack. For "annual fee for a
    kayak", many on the annual fee would otherwise bury the only one on kayaks.
    """
    best = query.scores.index(max(query.scores))
    ahead = {i for i, score in scores.items() if score > scores[best]}
    adds_a_term = any(best in own and ahead.isdisjoint(own) for own in query.postings.values())
    return best, max(0.0, max(scores.values()) - 1e-6 - scores[best]) if adds_a_term else 0.0


def _mean_signals(each: list[tuple[_Signals, float]]) -> _Signals:
    """Return the weighted mean of each signal. Its parts then sum to the mean of the scores."""
    if len(each) == 1:
        return each[0][0]
    mean = {name: [0.0] * len(values) for name, values in each[0][0].items()}
    for signals, share in each:
        for name, values in signals.items():
            mean[name] = [total + share * value for total, value in zip(mean[name], values)]
    return mean


def _signals(query: Query, places: list[_Place]) -> _Signals:
    numbers = [place.number for place in places]
    echoes = _find_echoes(query, set(numbers))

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
    return {
        "match": [value * value for value in match],
        "nearby": relative(_nearby(query, places, match)),
        "coverage": relative(_coverage(query, places)),
        "phrases": without_echoes(_phrase_signal(query, numbers)),
        "headings": _heading_signal(query, places),
    }


def _over_best(values: list[float]) -> list[float]:
    best = max(values, default=0) or 1
    return [value / best for value in values]


def _nearby(query: Query, places: list[_Place], match: list[float]) -> list[float]:
    """Smooth `match` over each whole page. A chunk that is not looked at gives its BM25's share."""
    known = {place.at: value for place, value in zip(places, match)}
    scores, numbers, best = query.scores, query.index.corpus.numbers, max(query.scores) or 1
    values = []
    for span, own in groupby(places, lambda place: place.span):
        smooth = _smooth([known.get(at, scores[numbers[at]] / best) for at in span])
        values += [smooth[place.at - span.start] for place in own]
    return values


def _coverage(query: Query, places: list[_Place]) -> list[float]:
    """Count the query terms that each chunk holds, or that its page's title holds for it."""
    terms = query.postings.items()
    return [sum(x.number in own or term in x.title for term, own in terms) for x in places]


def _phrase_signal(query: Query, numbers: list[int]) -> list[float]:
    phrases = query.index.search.phrases(query.text, numbers)
    found = Counter(chain.from_iterable(phrases))
    return [found.get(i, 0) / (len(phrases) + 1) for i in numbers]


def _heading_signal(query: Query, places: list[_Place]) -> list[float]:
    """Return the share of the title's terms that are asked, plus the same for the heading.

    With `sections`, many entries have names of one word, which would always earn in full. There it
    is the share of the query, by idf, that the whole path holds.
    """
    asked, idf = set(query.postings), query.index.search.idfs(query.text, dict(query.postings))
    whole = math.fsum(idf.values()) or 1
    by_path = getattr(query.index, "has_sections", False)

    @functools.cache
    def value(title: frozenset[str], heading: frozenset[str]) -> float:
        if by_path:
            return math.fsum(map(idf.__getitem__, idf.keys() & (title | heading))) / whole
        return math.fsum(len(terms & asked) / len(terms) for terms in (title, heading) if terms)

    return [value(place.title, place.heading) for place in places]


def _find_echoes(query: Query, among: set[int]) -> set[int]:
    """Return the chunks that mostly repeat the question. An echo passes two tests.

    For "red fox", the text "red fox den" has a match for every 20 characters, and over half of
    its terms are asked. "red fox" before 40 dashes fails the first test, "red fox at dawn, asleep"
    the second.
    """
    echoes = set()
    for i in among:
        count = sum(postings.get(i, 0) for postings in query.postings.values())
        # About one word in three; prose stops here.
        if count and 20 * count >= len(text := query.index.corpus.texts[i]):
            own = query.index.search.terms(text, starts=False)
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


def _headings_in(page: Page) -> tuple[list[int], list[str]]:
    """Return where each Markdown heading starts, and their names after a first blank one."""
    if "# " not in page.text or not is_markdown(page.text, page.url):
        return [], [""]
    text = page.text.replace("\r\n", " \n")
    prose = rewrite(text, code_blocks(text, markdown=True), blank)
    marks = list(re.finditer("\n" + HASHES.pattern, "\n" + prose))
    return [m.start() for m in marks], ["", *(m[2][:200] for m in marks)]
