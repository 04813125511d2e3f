# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Choose which parts of some fetched pages an LLM gets to read.

    query + pages -> cap -> chunk -> score -> threshold -> budget -> context

A ranking that always fills its slots sends noise. A threshold lets the scorer say that nothing
else is worth reading. The method is GPT Researcher's, and it comes first in this file.

>>> page = {"url": "zoo.txt", "raw_content": "Herons wade.\\n\\nOtters eat fish.\\n\\nOwls hoot."}
>>> tiny = Settings(chunk_size=20, passthrough_chars=0)
>>> [(p.text, p.start, p.end) for p in select_passages("otter diet", [page], tiny).passages]
[('Otters eat fish.', 14, 30)]

Ties go to the earlier chunk. Bad arguments raise ValueError. A bad page or a failing model does
not: it leaves a note. All network code is in jev_client.py, which offline use can do without.
"""

from __future__ import annotations

import argparse
import functools
import html
import importlib
import io
import json
import logging
import math
import operator
import os
import pkgutil
import re
import shutil
import sys
import threading
import unicodedata
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import Field, asdict, dataclass, field, fields, replace
from html.parser import HTMLParser
from itertools import accumulate, chain, groupby
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

# Ask where we are. A try/except could pick up some other bm25 that is on the path.
if TYPE_CHECKING or not (__spec__ and __spec__.parent):
    import bm25  # type: ignore[import-not-found, unused-ignore]
else:
    from . import bm25

__version__ = "0.1.0"
__all__ = [
    "ContextFilter",
    "Note",
    "Passage",
    "Selection",
    "Settings",
    "Signal",
    "Usage",
    "build_context",
    "select_context",
    "select_passages",
    "split_text",
]

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


# ---- Entry points -------------------------------------------------------------------------------


def select_context(query: str, pages: Iterable[object], settings: Settings | None = None) -> str:
    """Return the context alone. Its notes go to this module's logger."""
    return select_passages(query, pages, settings).context


def select_passages(
    query: str, pages: Iterable[object], settings: Settings | None = None
) -> Selection:
    """Return the passages worth reading, with the evidence. None means `Settings.from_env()`."""
    _check_query(query)
    return ContextFilter(pages, settings).select(query)


class ContextFilter:
    """Pages prepared once for any number of queries, from any number of threads.

    A page is a string, a dict with `raw_content`, `url` and `title` (or a search engine's
    spellings of them), or an object with `page_content` and `metadata`.
    """

    def __init__(self, pages: Iterable[object], settings: Settings | None = None) -> None:
        self._corpus = _Corpus(pages, _or_from_env(settings))

    def select(self, query: str) -> Selection:
        """Return the passages worth reading for `query`."""
        return _select(_Question(query, self._corpus))


# ---- The pipeline -------------------------------------------------------------------------------


class _Corpus:
    """The work that needs no query: cap the pages, cut them into chunks, and index those."""

    def __init__(self, pages: Iterable[object], settings: Settings) -> None:
        self.settings = settings
        self.notes: list[Note] = []
        self.pages = _cap_pages(pages, settings.max_page_chars, self.note)
        self.mode = _choose_mode(self)
        chunks = _whole(self.pages) if self.mode == "none" else _chunk_pages(self.pages, settings)
        self.chunks, self.copies = _set_copies_aside(chunks, self)
        self.search = bm25.BM25([chunk.seen for chunk in self.chunks], tokenize=settings.tokenize)
        self.vectors = _Vectors()  # filled in embeddings mode only

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code, message))

    @functools.cached_property
    def by_page(self) -> list[list[int]]:
        groups = groupby(range(len(self.chunks)), lambda i: self.chunks[i].page.number)
        return [list(group) for _, group in groups]

    @functools.cached_property
    def headings(self) -> list[tuple[set[str], set[str]]]:
        return _find_headings(self)


class _Question:
    """One query to a corpus. It owns the notes and the usage that its selection will report."""

    def __init__(
        self, query: str, corpus: _Corpus, progress: Callable[[int, int], None] | None = None
    ) -> None:
        _check_query(query)
        self.query, self.corpus, self.settings = query, corpus, corpus.settings
        self.progress = progress or (lambda done, total: None)
        self.notes = list(corpus.notes)
        self.usage = SimpleNamespace(**asdict(Usage()))  # a client adds to it
        self.bm25: list[float] = corpus.search.scores(query)  # Every mode has a use for these.

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code, message))


def _select(question: _Question) -> Selection:
    ranking = _rank(question)  # score, threshold
    capped = _cap(ranking, question)
    kept = _fit_budget(capped, question.settings, question.note)
    return _report(question, ranking, capped, kept)


class _Ranking(NamedTuple):
    """One mode's verdict. A chunk goes by its position in `corpus.chunks`."""

    mode: str
    scores: Sequence[float | None]
    threshold: float | None
    wanted: list[int]  # what clears the threshold, best first
    reasons: Mapping[int, str] = {}  # why a chunk has no score
    signals: Mapping[str, Sequence[float]] = {}  # in contextual mode, each chunk's values


def _rank(question: _Question) -> _Ranking:
    """Run the corpus's mode, which is a row of _MODES. If a model fails, run keyword mode."""
    name = question.corpus.mode
    try:
        return _MODES[name].rank(question)
    except Exception as error:  # A caller's scorer may raise anything.
        if not _MODES[name].is_model:
            raise
        why = _cause(error)
        question.note("fallback", f"{name} scoring failed, so keyword mode was used: {why}")
        return _by_keyword(question)


def _cap(ranking: _Ranking, question: _Question) -> list[_Chunk]:
    most = question.settings.max_passages or _MODES[ranking.mode].cap(question.settings)
    return [question.corpus.chunks[i] for i in ranking.wanted[:most]]


# ---- Keyword mode -------------------------------------------------------------------------------


def _by_keyword(question: _Question) -> _Ranking:
    """Keep what scores at least a fraction, normally half, of the best BM25 score."""
    scores, fraction = question.bm25, question.settings.keyword_threshold
    if not any(scores):
        return _no_match("keyword", question)
    wanted = bm25.above_threshold(scores, fraction)
    return _Ranking("keyword", scores, fraction * max(scores), wanted)


def _no_match(mode: str, question: _Question) -> _Ranking:
    wanted = [] if question.settings.allow_empty else _in_turn(question.corpus.by_page)
    kept = "the pages' opening chunks were kept, unranked" if wanted else "nothing was kept"
    question.note("no_match", f"no chunk shares a term with the query, so {kept}")
    return _Ranking(mode, question.bm25, None, wanted)


def _in_turn(groups: Iterable[list[_T]]) -> list[_T]:
    """Return the first of each group, then the second of each, and so on."""
    turns = [(turn, item) for group in groups for turn, item in enumerate(group)]
    return [item for _, item in sorted(turns, key=operator.itemgetter(0))]


# ---- Chunks -------------------------------------------------------------------------------------


class _Chunk(NamedTuple):
    """A stretch of a page."""

    page: _Page
    start: int
    end: int
    seen: str = ""  # what a scorer sees of it
    number: int = 0  # its position in `corpus.chunks`

    @property
    def text(self) -> str:
        return self.page.text[self.start : self.end]


def _chunk_pages(pages: list[_Page], settings: Settings) -> Iterator[_Chunk]:
    size = settings.chunk_size
    overlap = size // 10 if settings.chunk_overlap is None else settings.chunk_overlap
    for page in pages:
        for start, end in _spans(page.text, size, overlap):
            yield _Chunk(page, start, end, page.text[start:end])


def split_text(text: str, size: int = 1000, overlap: int = 100) -> list[tuple[int, int]]:
    """Return the (start, end) of each chunk, as LangChain's recursive splitter would cut them.

    Cut at blank lines, a piece that is still too long at line ends, then at spaces, then anywhere.
    No chunk is over `size`, is blank, or has white space at an end.

    >>> split_text("one two three four", size=10, overlap=6)
    [(0, 7), (4, 13), (14, 18)]
    """
    if not isinstance(text, str):
        raise ValueError(f"text must be a string, not {type(text).__name__}")
    _check_number("size", size, int, 1, math.inf)
    _check_number("overlap", overlap, int, 0, size)
    return list(_spans(text, size, overlap))


def _spans(text: str, size: int, overlap: int) -> Iterator[tuple[int, int]]:
    """Yield the chunks, without the white space at their ends."""
    # Put a NUL where each blank line starts, so that one character marks it and no offset moves.
    marked = text.replace("\0", " ").replace("\n\n", "\0\n").replace("\n\r\n", "\0\r\n")
    levels = [(marked, "\0"), (text, "\n"), (text, " "), (text, "")]  # "" is found everywhere
    for start, end in _pack(levels, 0, len(text), size, overlap):
        if rest := text[start:end].lstrip():
            start = end - len(rest)
            yield start, start + len(rest.rstrip())


def _pack(
    levels: list[tuple[str, str]], start: int, end: int, size: int, overlap: int
) -> Iterator[tuple[int, int]]:
    """Pack pieces into chunks. A piece runs from one separator up to the next.

    Invariant: `start` begins a piece, and all text before it is in some chunk. At size 10 and
    overlap 6, "one| two| three| four" first gives "one two". Then " two" is within the overlap
    and leaves room for " three", so the next chunk starts there.
    """
    text, separator = levels[0]

    def next_piece(position: int) -> int:
        found = text.find(separator, position, end)
        return end if found < 0 else found

    while end - start > size:
        stop = text.rfind(separator, start + 1, start + size + len(separator))
        if stop < 0:  # This piece alone is too long, so cut it at a finer separator.
            stop = next_piece(start + 1)
            yield from _pack(levels[1:], start, stop, size, overlap)
            start = stop
        else:
            yield start, stop
            within_overlap = stop - overlap
            leaves_room = next_piece(stop + 1) - size
            start = min(stop, next_piece(max(within_overlap, leaves_room)))
    yield start, end


# ---- The context and its budget -----------------------------------------------------------------


def _format(chunks: Iterable[_Chunk]) -> str:
    """Write GPT Researcher's records. Whatever could pose as a record is joined up or quoted."""
    records = []
    for chunk in chunks:
        url, title = " ".join(chunk.page.url.splitlines()), " ".join(chunk.page.title.splitlines())
        text = _LABEL_LINE.sub(r"\1> ", chunk.text)
        records.append(f"Source: {url}\nTitle: {title}\nContent: {text}\n")
    return "\n".join(records)


_LINE_ENDS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # those of str.splitlines
# A line that starts like one of our records, even behind blanks or invisible characters.
_UNSEEN = (
    "\0-\t\x0e-\x1b\x1f \xa0\xad\u1680\u180e\u2000-\u200f\u202a-\u202f\u205f-\u206f\u3000\ufeff"
)
_LABEL_LINE = re.compile(f"([{_LINE_ENDS}])(?=[{_UNSEEN}]*(?:Source|Title|Content):)")


def _fits(chunks: Iterable[_Chunk], settings: Settings) -> bool:
    return settings.budget is None or settings.measure(_format(chunks)) <= settings.budget


def _fit_budget(
    chunks: list[_Chunk],
    settings: Settings,
    note: Callable[[str, str], None],
    arrange: Callable[[list[_Chunk]], list[_Chunk]] = list,
) -> list[_Chunk]:
    """Return as many leading chunks as fit once arranged, or else the start of the first one."""
    if not chunks or _fits(arrange(chunks), settings):
        return chunks
    best = chunks[0]

    def shortened(length: int) -> list[_Chunk]:
        return [best._replace(end=best.start + length)]

    if count := _most(len(chunks), lambda n: _fits(arrange(chunks[:n]), settings)):
        kept, held = chunks[:count], f"{count} of {len(chunks)} passages"
    elif length := _most(len(best.text), lambda n: _fits(shortened(n), settings)):
        kept, held = shortened(length), f"only {length:,} characters of the best passage"
    else:
        kept, held = [], "nothing, not even the best passage's source and title"
    note("over_budget", f"a budget of {settings.budget:,} holds {held}")
    return kept


def _most(too_many: int, fits: Callable[[int], bool]) -> int:
    """Bisect for the largest number that fits. Any answer but 0 was tested, not inferred."""
    enough = 0
    while too_many - enough > 1:
        middle = (enough + too_many) // 2
        enough, too_many = (middle, too_many) if fits(middle) else (enough, middle)
    return enough


# ---- Pages: their fields, the cap, and input too small to filter --------------------------------

# Input past these limits is refused. A usual call has 10 pages and 150,000 characters.
_MAX_CHARS = 50_000_000
_MAX_PAGES = 100_000
_MAX_CHUNKS = 200_000
_MAX_QUERY_CHARS = 10_000

# In order of preference. Case, spaces and punctuation in a dict's keys do not matter.
_TEXT_KEYS = ("raw_content", "page_content", "content", "text", "markdown", "body", "snippet")
_URL_KEYS = ("url", "href", "link", "source", "source_url")


class _Page(NamedTuple):
    number: int  # its position in the caller's list
    url: str
    title: str
    text: str  # after the cap
    length: int  # before it


def _cap_pages(
    pages: Iterable[object], cap: int | None, note: Callable[[str, str], None]
) -> list[_Page]:
    """Return the first `cap` characters of each page that has text."""
    one_page = isinstance(pages, (str, bytes, Mapping)) or hasattr(pages, "page_content")
    if one_page or not isinstance(pages, Iterable):
        raise ValueError(f"pages must be a list, even for one page, not {type(pages).__name__}")
    found, used = [], 0
    for index, page in enumerate(pages):
        get = _getter({"text": page} if isinstance(page, str) else page)
        whole = next((x for x in map(get, _TEXT_KEYS) if isinstance(x, str) and x.strip()), "")
        text, url, title = whole[:cap], _label(get, _URL_KEYS), _label(get, ["title"])
        used += len(text) + len(url) + len(title)
        if index >= _MAX_PAGES or used > _MAX_CHARS:
            raise ValueError(f"the input is over {_MAX_CHARS:,} characters or {_MAX_PAGES:,} pages")
        name = f"page {index} ({url[:200]})" if url else f"page {index}"
        if len(text) < len(whole):
            cut = f"{name} has {len(whole):,} characters; only the first {cap:,} were used"
            note("page_truncated", cut)
        if text.strip():
            found.append(_Page(index, url, title, text, len(whole)))
        else:
            keys = ", ".join(_TEXT_KEYS)
            note("page_skipped", f"{name} was skipped: it has no text in {keys}")
    return found


def _getter(page: object) -> Callable[[str], object]:
    """Return a function that gives a dict's value or an object's attribute, or else None."""
    if not isinstance(page, Mapping):
        return lambda name: getattr(page, name, None)
    values = {"".join(filter(str.isalnum, str(key).lower())): x for key, x in page.items()}
    return lambda name: values.get(name.replace("_", ""))


def _label(get: Callable[[str], object], names: Sequence[str]) -> str:
    """Return a page's URL or title, from its own fields or else from its metadata."""
    for value in chain(map(get, names), map(_getter(get("metadata")), names)):
        if isinstance(value, (str, int, os.PathLike)) and str(value):
            return str(value)
    return ""


def _choose_mode(corpus: _Corpus) -> str:
    """Return the row of _MODES to use. Small input passes whole, and never goes to a model."""
    pages, settings = corpus.pages, corpus.settings
    if not pages:
        corpus.note("no_text", "there is no page with any text")
        return "none"
    if settings.mode != "none" and sum(page.length for page in pages) < settings.passthrough_chars:
        whole = _whole(pages)
        fits = len(whole) <= (settings.max_passages or len(whole)) and _fits(whole, settings)
        size = f"the input has under {settings.passthrough_chars:,} characters"
        done = "every page passes" if fits else "it is cut to your limits without a model"
        corpus.note("small_input", f"{size}, so {done}")
        if fits:
            return "none"
        return "contextual" if settings.mode == "contextual" else "keyword"
    if settings.mode == "auto":
        return "jev" if settings.jev else "keyword"
    return settings.mode


def _whole(pages: list[_Page]) -> list[_Chunk]:
    return [_Chunk(page, 0, len(page.text)) for page in pages]


def _check_query(query: object) -> None:
    if not isinstance(query, str):
        raise ValueError(f"the query must be a string, not {type(query).__name__}")
    if not query.strip():
        raise ValueError("the query is empty")
    if len(query) > _MAX_QUERY_CHARS:
        raise ValueError(f"the query is over {_MAX_QUERY_CHARS:,} characters")


# ---- Copies -------------------------------------------------------------------------------------

# A shorter repeat is more likely a heading, such as "Symptoms", than a banner.
_MIN_REPEAT_BYTES = 30


def _squeeze(text: str) -> bytes:
    """Remove white space, so that two wrappings of one text compare equal."""
    data = text.replace("\xa0", "").replace("\u3000", "").encode(errors="surrogatepass")
    return data.translate(None, b" \t\r\n\f\v")


def _blank_repeats(texts: Iterable[str]) -> Iterator[str]:
    """Overwrite with newlines each paragraph, or run of lines, that an earlier text has."""
    paragraphs: set[str] = set()
    follows: dict[str, str | None] = {}  # each line seen, and the line that it last came after
    for text in texts:
        lines = text.split("\n")
        keys = list(map(str.strip, lines))
        runs: list[list[int]] = []
        previous = None
        for i, key in enumerate(keys):
            if key in follows:
                # Lines must repeat in order, or one product's table would hide the next one's.
                if not (previous and follows[key] == previous):
                    runs.append([])
                runs[-1].append(i)
            previous = key or previous
        own = [" ".join(group) for filled, group in groupby(keys, bool) if filled]
        if not paragraphs.isdisjoint(own):  # Rare, so only now find each paragraph's lines.
            blocks = groupby(enumerate(keys), lambda pair: bool(pair[1]))
            groups = [[i for i, _ in group] for filled, group in blocks if filled]
            runs += [group for group, paragraph in zip(groups, own) if paragraph in paragraphs]
        for run in runs:
            if len(_squeeze("".join([keys[i] for i in run]))) >= _MIN_REPEAT_BYTES:
                for i in run:
                    lines[i] = "\n" * len(lines[i])
        paragraphs.update(own)
        follows.update(zip(filter(None, keys), chain([None], filter(None, keys))))
        yield "\n".join(lines)


def _set_copies_aside(
    chunks: Iterable[_Chunk], corpus: _Corpus
) -> tuple[list[_Chunk], list[_Chunk]]:
    """Return the chunks to score, numbered, and the copies."""
    dedupe = corpus.settings.dedupe and corpus.mode != "none"
    texts = (page.text for page in corpus.pages)
    blanked = dict(zip(corpus.pages, _blank_repeats(texts))) if dedupe else {}
    own, copies, keys = list[_Chunk](), [], set[bytes]()
    for chunk in chunks:
        seen, copy = chunk.seen, False
        if dedupe:
            key, left = _squeeze(seen), blanked[chunk.page][chunk.start : chunk.end]
            if left != seen:
                seen = re.sub("\n{3,}", "\n\n", left).strip()
            copy = key in keys or not seen
            keys.add(key)
        if copy:
            copies.append(chunk)
        else:
            own.append(chunk._replace(seen=seen, number=len(own)))
        if len(own) + len(copies) > _MAX_CHUNKS:
            raise ValueError(f"the input makes over {_MAX_CHUNKS:,} chunks: raise chunk_size")
    return own, copies


# ---- Contextual mode ----------------------------------------------------------------------------

# The signals, fitted so that the margin is 1. `python -m evals fit` derives the weights.
_WEIGHTS = {
    "match": 0.89,  # (BM25 / best BM25) squared
    "nearby": 0.81,  # sum over the page's chunks of BM25 * 0.8 ** distance, over the best such sum
    "coverage": 0.70,  # query terms in the chunk or its page's title, over the most for any chunk
    "phrases": 1.76,  # the query's phrases found, over one more than it has
    "headings": 0.73,  # share of the title's terms that are in the query, plus the heading's
}
_DECAY = 0.8
_MARKDOWN_HEADING = re.compile(r"^#{1,6} (.{1,200})", re.MULTILINE)


def _in_context(question: _Question) -> _Ranking:
    """score = sum of weight * signal. Keep what is within the margin of the best score."""
    signals = _signals(question)
    columns = [[weight * value for value in signals[name]] for name, weight in _WEIGHTS.items()]
    scores = list(map(math.fsum, zip(*columns)))
    if not any(scores):
        return _no_match("contextual", question)
    threshold = max(scores) - question.settings.contextual_margin
    wanted = [i for i in _best_first(scores) if scores[i] >= threshold and scores[i] > 0]
    return _Ranking("contextual", scores, threshold, wanted, signals=signals)


def _signals(question: _Question) -> dict[str, list[float]]:
    """Return each signal of _WEIGHTS, for each chunk."""
    corpus = question.corpus
    asked = set(corpus.search.terms(question.query))
    terms = corpus.search.explain(question.query)
    echoes = [
        _is_echo(c.seen, parts, asked, corpus.search) for c, parts in zip(corpus.chunks, terms)
    ]

    def relative(values: Sequence[float]) -> list[float]:
        # An echo outscores any answer, so it may equal the best but never sets it.
        best = max(0 if echo else value for echo, value in zip(echoes, values)) or max(values)
        return [min(1.0, value / best) if best else 0.0 for value in values]

    def share(heading: set[str]) -> float:
        return len(heading & asked) / len(heading) if heading else 0.0

    match = relative(question.bm25)
    nearby = [x for page in corpus.by_page for x in _smooth([match[i] for i in page])]
    covered = [
        len({part.term for part in parts} | (title & asked))
        for parts, (title, _) in zip(terms, corpus.headings)
    ]
    phrases = corpus.search.phrases(question.query)
    found = Counter(i for i in chain.from_iterable(phrases) if not echoes[i])
    return {
        "match": [value * value for value in match],
        "nearby": relative(nearby),
        "coverage": relative(covered),
        "phrases": [found[i] / (len(phrases) + 1) for i in range(len(terms))],
        "headings": [share(title) + share(section) for title, section in corpus.headings],
    }


def _is_echo(text: str, parts: list[bm25.TermScore], asked: set[str], search: bm25.BM25) -> bool:
    """Say whether a chunk mostly repeats the question. Both tests below must hold."""
    if 20 * sum(part.count for part in parts) < len(text):
        return False  # It has under one match in 20 characters, however few its other terms are.
    own = search.terms(text)
    return 2 * sum(term in asked for term in own) > len(own)


def _smooth(values: list[float]) -> list[float]:
    """Return for each i the sum of values[j] * _DECAY ** |i - j|, by one pass each way."""
    forward = accumulate(values, lambda total, value: _DECAY * total + value)
    backward = list(accumulate(reversed(values), lambda total, value: _DECAY * total + value))
    return [a + b - value for a, b, value in zip(forward, reversed(backward), values)]


def _find_headings(corpus: _Corpus) -> list[tuple[set[str], set[str]]]:
    """Return for each chunk the terms of its title, and of the heading over its middle."""
    found = []
    for group in corpus.by_page:
        chunks = [corpus.chunks[i] for i in group]
        page = chunks[0].page
        title = set(corpus.search.terms(page.title[:200]))
        headings = list(_MARKDOWN_HEADING.finditer(page.text))
        starts = [heading.start() for heading in headings]
        for above, under in groupby(bisect(starts, (c.start + c.end) // 2) for c in chunks):
            section = set(corpus.search.terms(headings[above - 1][1])) if above else set()
            found += [(title, section) for _ in under]
    return found


# ---- Model modes: whatever raises here leads to keyword mode ------------------------------------


def _by_jev(question: _Question) -> _Ranking:
    """Keep what Jev rates at `jev_min_score` or more."""
    client, options = (
        question.settings.jev,
        {"usage": question.usage, "progress": question.progress},
    )
    if client is None:
        raise _ModelError("TYPESAFE_API_KEY or TYPESAFE_BASE_URL is not set")
    answers = _ask(question, lambda texts: client.score(question.query, texts, **options))
    return _cut(question, answers, question.settings.jev_min_score)


def _by_scorer(question: _Question) -> _Ranking:
    """Keep what the caller's function scores at `scorer_threshold` or more."""
    scorer = question.settings.scorer
    if scorer is None:
        raise _ModelError("scorer is not set")
    answers = _ask(question, lambda texts: _finite(scorer(question.query, texts)))
    return _cut(question, answers, question.settings.scorer_threshold)


def _by_embeddings(question: _Question) -> _Ranking:
    """Keep what is over the threshold. cosine = a . b / (|a| |b|), or a . b for unit vectors."""
    if question.settings.embed is None:
        raise _ModelError("embed is not set")
    sent = _shortlist(question)
    asked, vectors = question.corpus.vectors.get(question, sent)
    if not any(asked) or any(len(vector) != len(asked) for vector in vectors):
        raise _ModelError("the query's vector is zero, or differs in length from the chunks'")
    cosines = [math.fsum(map(operator.mul, vector, asked)) for vector in vectors]
    threshold = question.settings.similarity_threshold
    return _cut(question, dict(zip(sent, cosines)), threshold, operator.gt)


def _pass_all(question: _Question) -> _Ranking:
    count = len(question.corpus.chunks)
    return _Ranking("none", [None] * count, None, list(range(count)))


class _Mode(NamedTuple):
    rank: Callable[[_Question], _Ranking]
    cap: Callable[[Settings], int | None]  # the most passages, unless `max_passages` says
    is_model: bool = False


_MODES = {
    "keyword": _Mode(_by_keyword, lambda settings: settings.keyword_max_passages),
    "contextual": _Mode(_in_context, lambda settings: settings.keyword_max_passages),
    "none": _Mode(_pass_all, lambda settings: None),
    "jev": _Mode(_by_jev, lambda settings: 10, is_model=True),
    "embeddings": _Mode(_by_embeddings, lambda settings: 10, is_model=True),
    "custom": _Mode(_by_scorer, lambda settings: 10, is_model=True),
}


class _ModelError(Exception):
    """A model's answer cannot be used."""


def _shortlist(question: _Question) -> list[int]:
    """Return the chunks to send to the model, in page order."""
    scores, size = question.bm25, question.settings.shortlist
    sent = list(range(len(scores)))
    if size and size < len(scores):
        if any(scores):
            # BM25 cannot rank what it scores as zero, so spare places go to each page in turn.
            spare = [i for i in _in_turn(question.corpus.by_page) if not scores[i]]
            sent = sorted([*(i for i in _best_first(scores) if scores[i]), *spare][:size])
        else:
            why = "no chunk shares a term with the query, so the model was sent all of them"
            question.note("shortlist_skipped", why)
    question.progress(0, len(sent))
    return sent


def _ask(
    question: _Question, score: Callable[[list[str]], Sequence[float | None]]
) -> Mapping[int, float | None]:
    """Return the score of each chunk on the shortlist. None is a refusal."""
    sent = _shortlist(question)
    scores = score([question.corpus.chunks[i].seen for i in sent])
    if len(scores) != len(sent):
        raise _ModelError(f"{len(scores)} scores came back for {len(sent)} chunks")
    return dict(zip(sent, scores))


def _cut(
    question: _Question,
    answers: Mapping[int, float | None],
    threshold: float | None,
    clears: Callable[[float, float], bool] = operator.ge,
) -> _Ranking:
    """Keep what clears the model's threshold, then any refused chunk that keyword mode would."""
    settings, everything = question.settings, range(len(question.bm25))
    scored = {i: score for i, score in answers.items() if score is not None}
    refused = answers.keys() - scored.keys()
    refusals = f"{len(refused)} of {len(answers)} chunks were refused for their content"
    if 2 * len(refused) > len(answers):
        raise _ModelError(f"{refusals}; the query itself may be the cause")
    ranked = sorted(scored, key=lambda i: (-scored[i], i))
    wanted = [i for i in ranked if threshold is None or clears(scored[i], threshold)]
    if refused:
        question.note("partial_scores", f"{refusals}; keyword mode judged those")
        by_keyword = bm25.above_threshold(question.bm25, settings.keyword_threshold)
        most = settings.max_passages or settings.keyword_max_passages
        wanted += [i for i in by_keyword[:most] if i in refused]
    if not wanted:
        wanted = [] if settings.allow_empty else ranked[:1]
        kept = "the best one was kept alone" if wanted else "nothing was kept"
        question.note("below_threshold", f"no chunk clears {threshold}, so {kept}")
    reasons = {i: "not_shortlisted" for i in everything if i not in answers}
    reasons.update(dict.fromkeys(refused, "refused"))
    scores = [scored.get(i) for i in everything]
    return _Ranking(question.corpus.mode, scores, threshold, wanted, reasons)


class _Vectors:
    """The chunks' unit vectors. Each chunk is embedded once, however many threads ask."""

    def __init__(self, known: Mapping[int, Sequence[float]] | None = None) -> None:
        self.lock = threading.Lock()  # guards both of the fields below
        self.known = dict(known or {})
        self.failure: _ModelError | None = None  # the latest

    def __reduce__(self) -> tuple[object, ...]:
        return _Vectors, (dict(self.known),)  # A copy gets the vectors, and a lock of its own.

    def get(
        self, question: _Question, sent: list[int]
    ) -> tuple[Sequence[float], list[Sequence[float]]]:
        """Return the query's vector and these chunks' vectors.

        Say that threads A and B need the same chunks. A takes the lock and embeds them. B then
        finds none missing, and embeds only its query. If A failed, B sees that `failure` changed
        while it waited, and fails too: otherwise each thread in turn would wait out a deadline.
        """
        asked, failure_before = None, self.failure
        with self.lock:
            if missing := [i for i in sent if i not in self.known]:
                if self.failure is not failure_before:
                    raise _ModelError(self.failure)
                try:
                    *vectors, asked = _embed(question, missing)
                except Exception as error:
                    self.failure = _ModelError(_cause(error))
                    raise
                self.known.update(zip(missing, vectors))
        if asked is None:
            (asked,) = _embed(question, [])
        return asked, [self.known[i] for i in sent]


def _embed(question: _Question, chunks: list[int]) -> list[Sequence[float]]:
    """Return unit vectors for these chunks, and last for the query."""
    model, query = question.settings.embed, question.query
    texts = [question.corpus.chunks[i].seen for i in chunks]
    if _is_clients(model, "Embedder"):  # One call, so that one deadline holds.
        vectors = model([*texts, query], usage=question.usage, progress=question.progress)
    elif hasattr(model, "embed_documents"):
        vectors = [*(model.embed_documents(texts) if texts else []), model.embed_query(query)]
    else:
        vectors = list(model([*texts, query]))
    if len(vectors) != len(texts) + 1 or len(set(map(len, vectors))) != 1:
        raise _ModelError("the embedder must give one vector for each text, all one length")
    return [_unit(vector) for vector in vectors]


def _unit(vector: Iterable[float]) -> Sequence[float]:
    numbers = _finite(vector)
    norm = math.hypot(*numbers)
    return array("d", [number / norm for number in numbers] if norm else numbers)


def _finite(values: Iterable[float]) -> list[float]:
    numbers = [float(value) for value in values]
    if not all(map(math.isfinite, numbers)):
        raise _ModelError("the model gave NaN or an infinite number")
    return numbers


def _cause(error: Exception) -> str:
    ours = isinstance(error, _ModelError) or _is_clients(error, "JevError")
    return str(error) if ours else f"{type(error).__name__}: {error!s:.500}"


_CLIENT_MODULE = f"{__spec__.parent}.jev_client" if __spec__ and __spec__.parent else "jev_client"


def _is_clients(value: object, kind: str) -> bool:
    """Say whether `value` is of a class in jev_client.py, without loading that file to ask."""
    return isinstance(value, getattr(sys.modules.get(_CLIENT_MODULE), kind, ()))


# ---- One context for a whole research run -------------------------------------------------------


def build_context(
    searches: Iterable[tuple[str, Iterable[object]]], settings: Settings | None = None
) -> str:
    """Join the contexts of (sub_query, pages) pairs in order, with no passage twice.

    The budget covers the whole. It goes to each sub-query's best passage first, then the second.
    """
    settings = _or_from_env(settings)
    pairs = list(searches) if isinstance(searches, Iterable) else [searches]
    corpora: dict[int, _Corpus] = {}  # Sub-queries that share their pages prepare them once.
    jobs = []
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise ValueError("searches must be a list of (sub_query, pages) pairs")
        query, pages = pair
        _check_query(query)
        if id(pages) not in corpora:
            # Small input passes unranked only if it fits its share. The budget itself comes last.
            share = settings.budget and max(1, settings.budget // len(pairs))
            corpora[id(pages)] = _Corpus(pages, replace(settings, budget=share))
        jobs.append((query, corpora[id(pages)]))
    return _join(_select_all(jobs), [corpus for _, corpus in jobs], settings)


def _select_all(jobs: list[tuple[str, _Corpus]]) -> list[list[_Chunk]]:
    """Select for each job. Only Jev's run side by side: a caller's model may not bear threads."""
    abandoned = threading.Event()

    def progress(done: int, total: int) -> None:
        if abandoned.is_set():
            raise KeyboardInterrupt

    def select(job: tuple[str, _Corpus]) -> list[_Chunk]:
        question = _Question(*job, progress)
        capped = _cap(_rank(question), question)
        _log_notes(question.notes)
        return capped

    if not any(corpus.mode == "jev" for _, corpus in jobs):
        return list(map(select, jobs))
    with ThreadPoolExecutor(64) as pool:  # as many as one host may have in flight
        try:
            return list(pool.map(select, jobs))
        finally:
            abandoned.set()  # After Ctrl-C, this ends the other threads' requests.


def _join(results: list[list[_Chunk]], corpora: list[_Corpus], settings: Settings) -> str:
    """Print each passage where it first appears. The budget takes it at its best rank anywhere.

    For the results [a, b, c] and [c, d], the context is a b c d. The budget takes the first of
    each, then the second: a c b d. So with room for two, it prints a c.
    """
    whole = [c for chunks, corpus in zip(results, corpora) if corpus.mode == "none" for c in chunks]
    first: dict[object, _Chunk] = {}
    groups: list[list[_Chunk]] = []
    for chunks, corpus in zip(results, corpora):
        groups.append([])
        for c in chunks:
            if corpus.mode != "none":  # Another sub-query may have let this chunk's page pass.
                c = next((w for w in whole if w.page.url == c.page.url and c.text in w.text), c)
            key = _squeeze(c.text) if settings.dedupe else (c.page.url, c.text)
            groups[-1].append(first.setdefault(key, c))
    place = {chunk: n for n, chunk in enumerate(first.values())}

    def in_order(chunks: list[_Chunk]) -> list[_Chunk]:
        return sorted(chunks, key=lambda c: place.get(c, 0))  # A shortened one stands alone.

    def note(code: str, message: str) -> None:
        _log_notes([Note(code, message)])

    by_rank = list(dict.fromkeys(_in_turn(groups)))
    return _format(in_order(_fit_budget(by_rank, settings, note, in_order)))


# ---- Results ------------------------------------------------------------------------------------


class Signal(NamedTuple):
    """One part of a contextual score. `math.fsum` of the contributions is the score, exactly."""

    name: str
    value: float
    weight: float
    contribution: float


@dataclass(frozen=True)
class Passage:
    """A slice of one of the caller's pages: `text` is that page's text from `start` to `end`."""

    text: str
    url: str
    title: str
    page_index: int
    start: int
    end: int
    score: float | None = None
    terms: tuple[bm25.TermScore, ...] = ()  # its BM25 score in parts, whichever mode decided
    signals: tuple[Signal, ...] = ()  # in contextual mode
    reason: str | None = None  # if it was dropped, a key of _REASONS


_REASONS = {
    "below_threshold": "under the threshold",
    "repeated_text": "under the threshold, not counting text that an earlier page has",
    "max_passages": "the limit on passages was reached",
    "budget": "the budget was spent",
    "duplicate": "a copy of earlier text",
    "not_shortlisted": "not on BM25's shortlist",
    "refused": "the model refused it, and keyword mode would not keep it",
}


@dataclass(frozen=True)
class Note:
    """Something the caller should know. Test `code`; the wording of `message` may change."""

    code: str
    message: str


@dataclass(frozen=True)
class Usage:
    """What one selection asked of a server, whether or not it then fell back."""

    requests: int = 0
    input_tokens: int = 0
    cost: float = 0.0  # US dollars at Jev's list price
    model: str | None = None


@dataclass(frozen=True)
class Selection:
    """The context and the evidence for it. Each chunk is in `passages` or in `dropped`."""

    query: str
    mode: str  # the one really used
    context: str
    passages: list[Passage]  # best first
    dropped: list[Passage]  # best first, unscored last
    threshold: float | None
    notes: list[Note]
    usage: Usage
    input_chars: int

    def explain(self, *, width: int = 80) -> str:
        """Draw the decision for a terminal that is `width` columns wide."""
        return _explain(self, max(width, 40))


def _report(
    question: _Question, ranking: _Ranking, capped: list[_Chunk], kept: list[_Chunk]
) -> Selection:
    """Put the decision and its evidence together. Nothing is decided here."""
    corpus = question.corpus
    terms = corpus.search.explain(question.query)
    reasons = {
        **ranking.reasons,
        **dict.fromkeys(ranking.wanted, "max_passages"),
        **{chunk.number: "budget" for chunk in capped},
    }

    def passage(chunk: _Chunk, reason: str | None = None) -> Passage:
        page, i = chunk.page, chunk.number
        place = chunk.text, page.url, page.title, page.number, chunk.start, chunk.end
        if reason == "duplicate":
            return Passage(*place, reason=reason)
        signals = [
            Signal(name, values[i], _WEIGHTS[name], _WEIGHTS[name] * values[i])
            for name, values in ranking.signals.items()
        ]
        return Passage(*place, ranking.scores[i], tuple(terms[i]), tuple(signals), reason)

    def reason(chunk: _Chunk) -> str:
        too_low = "below_threshold" if chunk.seen == chunk.text else "repeated_text"
        return reasons.get(chunk.number, too_low)

    numbers = {chunk.number for chunk in kept}
    left_out = [corpus.chunks[i] for i in _best_first(ranking.scores) if i not in numbers]
    dropped = [passage(chunk, reason(chunk)) for chunk in left_out]
    _log_notes(question.notes)
    return Selection(
        query=question.query,
        mode=ranking.mode,
        context=_format(kept),
        passages=[passage(chunk) for chunk in kept],
        dropped=dropped + [passage(chunk, "duplicate") for chunk in corpus.copies],
        threshold=None if ranking.threshold == -math.inf else ranking.threshold,
        notes=question.notes,
        usage=Usage(**vars(question.usage)),
        input_chars=sum(page.length for page in corpus.pages),
    )


def _best_first(scores: Sequence[float | None]) -> list[int]:
    keys = [math.inf if score is None else -score for score in scores]
    return sorted(range(len(keys)), key=keys.__getitem__)  # stable, so ties go to the earlier


def _log_notes(notes: list[Note]) -> None:
    for note in notes:
        level = logging.WARNING if note.code == "fallback" else logging.INFO
        _log.log(level, "%s: %s", note.code, _printable(note.message))


# ---- Settings -----------------------------------------------------------------------------------


def _setting(
    default: object, help: str, low: float = 0, high: float = math.inf, variable: str = ""
) -> Any:
    """Declare a setting. Its checks, its flag and its variable all come from this and its type."""
    about = {"help": help, "low": low, "high": high, "variable": variable}
    return field(default=default, metadata=about)


def _model(help: str) -> Any:
    return field(default=None, repr=False, metadata={"help": help})  # Its repr may hold a key.


@dataclass(frozen=True)
class Settings:
    """How to filter. Pass fields by name. Only `from_env` reads the environment."""

    mode: str = _setting("auto", f"one of auto, {', '.join(_MODES)}")
    max_page_chars: int | None = _setting(
        50_000, "use only this much of each page", low=1, variable="MAX_CONTENT_CHARS"
    )
    passthrough_chars: int = _setting(
        8_000, "pass smaller input whole", variable="COMPRESSION_THRESHOLD"
    )
    chunk_size: int = _setting(1_000, "characters in a chunk", low=1, variable="JEV_CHUNK_SIZE")
    chunk_overlap: int | None = _setting(None, "characters that neighbours may share (a tenth)")
    max_passages: int | None = _setting(None, "keep at most this many, in any mode", low=1)
    keyword_max_passages: int = _setting(
        25, "the same for keyword and contextual only", low=1, variable="KEYWORD_MAX_RESULTS"
    )
    keyword_threshold: float = _setting(
        0.5, "keep this share of the best BM25 score", high=1, variable="KEYWORD_RELATIVE_THRESHOLD"
    )
    contextual_margin: float = _setting(1.0, "keep scores this close to the best")
    jev_min_score: float = _setting(
        1.5, "keep Jev scores from this up", high=3, variable="JEV_MIN_SCORE"
    )
    similarity_threshold: float = _setting(
        0.42, "keep cosines above this", low=-1, high=1, variable="SIMILARITY_THRESHOLD"
    )
    jev: Any = None  # a jev_client.JevClient
    embed: Any = _model("a function texts -> vectors, for embeddings mode")
    scorer: Callable[[str, list[str]], Iterable[float]] | None = _model(
        "a function (query, texts) -> scores, for custom mode"
    )
    scorer_threshold: float | None = _setting(None, "keep its scores from this up", low=-math.inf)
    shortlist: int | None = _setting(None, "send a model only BM25's best N chunks", low=1)
    tokenize: Callable[[str], Iterable[str]] = _setting(bm25.tokenize, "a function text -> terms")
    dedupe: bool = _setting(True, "keep copies and repeats")
    budget: int | None = _setting(None, "the most characters, or units of measure", low=1)
    measure: Callable[[str], float] = _setting(len, "a function text -> size, for the budget")
    allow_empty: bool = _setting(False, "when nothing qualifies, give nothing and not a best guess")

    def __post_init__(self) -> None:
        object.__setattr__(self, "mode", _check_mode("mode", self.mode))
        for setting in fields(self):
            _check_setting(setting, getattr(self, setting.name), vars(self))

    @classmethod
    def from_env(cls, **overrides: Any) -> Settings:
        """Read GPT Researcher's variables. Blank means unset, and `overrides` win."""
        mode = overrides.get("mode", _env("CONTEXT_FILTER") or "auto")
        mode = _check_mode("mode" if "mode" in overrides else "mode (CONTEXT_FILTER)", mode)
        values = {**overrides, "mode": mode}
        if "jev" not in values and (_env("TYPESAFE_API_KEY") or _env("TYPESAFE_BASE_URL")):
            values["jev"] = _jev_from_env() if mode in ("auto", "jev") else _IdleJev()
        if "embed" not in values and mode == "embeddings":
            values["embed"] = _embedder_from_env()
        uses_jev = values.get("jev") and mode in ("auto", "jev")
        for setting in fields(cls):
            name, variable = setting.name, setting.metadata.get("variable")
            if variable and name not in values and _env(variable):
                if uses_jev or name != "chunk_size":
                    values[name] = _env_number(name, variable, *_range(setting, values))
        return cls(**values)


def _or_from_env(settings: Settings | None) -> Settings:
    if settings is not None and not isinstance(settings, Settings):
        raise ValueError(f"settings must be a Settings or None, not {type(settings).__name__}")
    return settings or Settings.from_env()


def _kind(setting: Field[Any]) -> type:
    """Return the type that a setting is declared with. Functions and models are `object`."""
    declared = str(setting.type).removesuffix(" | None")
    return {"int": int, "float": float, "bool": bool, "str": str}.get(declared, object)


def _range(setting: Field[Any], values: Mapping[str, Any]) -> tuple[type, float, float]:
    """Return a number's type, lowest and highest value. Two depend on other settings."""
    high = setting.metadata["high"]
    if setting.name == "chunk_overlap":
        high = values["chunk_size"] - 1
    elif setting.name == "jev_min_score" and hasattr(values.get("jev"), "levels"):
        high = len(values["jev"].levels) - 1
    return _kind(setting), setting.metadata["low"], high


def _check_setting(setting: Field[Any], value: Any, values: Mapping[str, Any]) -> None:
    name, kind = setting.name, _kind(setting)
    if value is None and (setting.default is None or "None" in str(setting.type)):
        return
    if kind in (int, float):
        _check_number(name, value, *_range(setting, values))
        return
    if name == "jev":
        good, wanted = hasattr(value, "score"), "a JevClient"
    elif name == "embed":
        good = callable(value) or hasattr(value, "embed_documents")
        wanted = "a function or have embed_documents"
    elif kind is object:
        good, wanted = callable(value), "a function"
    else:
        good, wanted = isinstance(value, kind), "True or False" if kind is bool else "a string"
    if not good:  # The type only, since a misplaced string may be a key.
        raise ValueError(f"{name} must be {wanted}, not {type(value).__name__}")


def _check_mode(name: str, value: object) -> str:
    if not isinstance(value, str) or value.strip().lower() not in ("auto", *_MODES):
        raise ValueError(f"{name} must be one of auto, {', '.join(_MODES)}, not {value!r}")
    return value.strip().lower()


def _check_number(name: str, value: Any, kind: type, low: float, high: float) -> None:
    number: bool = isinstance(value, (int, kind)) and not isinstance(value, bool)
    if not (number and low <= value <= high):
        noun = "a whole number" if kind is int else "a number"
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {noun} {span}, not {value!r}")  # NaN is in no range


def _env(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _env_number(name: str, variable: str, kind: type, low: float, high: float) -> Any:
    try:
        value = kind(_env(variable))
    except ValueError:
        value = _env(variable)
    _check_number(f"{name} ({variable})", value, kind, low, high)
    return value


# ---- Servers named in the environment -----------------------------------------------------------


def _client(kind: str, variables: str, **options: Any) -> Any:
    """Build a client from those options that are set. Only here is network code loaded."""
    try:
        module = importlib.import_module(_CLIENT_MODULE)
    except ModuleNotFoundError as error:
        if error.name != _CLIENT_MODULE:
            raise
        raise ValueError(
            f"a server needs jev_client.py, which is missing (check {variables})"
        ) from None
    if _env("JEV_DEADLINE"):
        options["deadline"] = _env_number("deadline", "JEV_DEADLINE", float, 0.001, 86_400)
    try:
        return getattr(module, kind)(**{name: value for name, value in options.items() if value})
    except ValueError as error:
        raise ValueError(f"{error} (check {variables})") from None


def _jev_from_env() -> Any:
    concurrency = _env("JEV_CONCURRENCY")
    return _client(
        "JevClient",
        "TYPESAFE_API_KEY and TYPESAFE_BASE_URL",
        api_key=_env("TYPESAFE_API_KEY"),
        base_url=_env("TYPESAFE_BASE_URL"),
        model=_env("JEV_MODEL") or _env("TYPESAFE_DEFAULT_MODEL"),
        concurrency=concurrency and _env_number("concurrency", "JEV_CONCURRENCY", int, 1, math.inf),
    )


@dataclass(frozen=True)
class _IdleJev:
    """Stands for the environment's Jev client in other modes, which must load no network code."""

    def score(self, *arguments: Any, **options: Any) -> Any:
        return _jev_from_env().score(*arguments, **options)


def _embedder_from_env() -> Any:
    setting = _env("EMBEDDING") or "openai:text-embedding-3-small"
    provider, _, model = (part.strip() for part in setting.partition(":"))
    key, url, variables = _env("OPENAI_API_KEY"), _env("OPENAI_BASE_URL"), "the OPENAI_ variables"
    if provider.lower() not in ("openai", "custom", "ollama") or not model:
        raise ValueError(f"EMBEDDING must be openai:, custom: or ollama:MODEL, not {setting!r}")
    if provider.lower() == "custom":
        url = url or "http://localhost:1234/v1"
    elif provider.lower() == "ollama":
        key, variables = "", "OLLAMA_BASE_URL"
        url = _env("OLLAMA_BASE_URL").rstrip("/").removesuffix("/v1") + "/v1"
    return _client("Embedder", variables, model=model, api_key=key, base_url=url)


# ---- Explanations -------------------------------------------------------------------------------

# What a terminal might obey: C0 and C1 controls but tab and newline, and direction overrides.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BAR = 12
_NEAREST_LOSERS = 5


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def _explain(selection: Selection, width: int) -> str:
    kept, dropped, threshold = selection.passages, selection.dropped, selection.threshold
    total, usage = len(kept) + len(dropped), selection.usage
    scores = [p.score for p in kept + dropped if p.score is not None]
    floor, top = min([0, *scores]), max(scores, default=0)  # a cross-encoder scores below zero

    def clears(p: Passage) -> bool:
        if threshold is None or p.score is None:
            return p.reason in (None, "max_passages", "budget")
        return p.score >= threshold and p.reason not in ("below_threshold", "repeated_text")

    def draw(rows: list[tuple[int, Passage]]) -> Iterator[str]:
        losers = [row for row in rows if row[1].reason]
        for rank, p in [row for row in rows if not row[1].reason] + losers[:_NEAREST_LOSERS]:
            bar = round(_BAR * (p.score - floor) / (top - floor or 1)) if p.score is not None else 0
            score = "-" if p.score is None else f"{p.score:.2f}"
            head, span = f"{rank:>3} [{'#' * bar:<{_BAR}}] {score:>5}", f"{p.start}-{p.end}"
            source = _clip(p.url or f"page {p.page_index}", width - len(head + span) - 2, tail=True)
            yield f"{head} {source} {span}"
            by_bm25 = selection.mode == "keyword"  # Elsewhere, these are no part of the score.
            terms = [
                f"{t.term} x{t.count}" + (f" {t.contribution:.2f}" if by_bm25 else "")
                for t in sorted(p.terms, key=lambda t: -t.contribution)
            ]
            details = [
                f"dropped: {_REASONS[p.reason]}" if p.reason else "",
                " + ".join(f"{s.name} {s.contribution:.2f}" for s in p.signals if s.contribution),
                ", ".join(terms),
                f'"{p.text[: 4 * width]}"',
            ]
            yield from (f"    {_clip(detail, width - 4)}" for detail in details if detail)
        if len(losers) > _NEAREST_LOSERS:
            rest = Counter(p.reason for _, p in losers[_NEAREST_LOSERS:])
            counts = ", ".join(f"{n} more {why}" for why, n in rest.items())
            yield from _wrap(f"... {counts}", width)

    rows = list(enumerate(kept + dropped, 1))
    line = " no threshold " if threshold is None else f" threshold {threshold:.2f} "
    lines = [
        *_wrap(f"Query: {selection.query}", width),
        f"Mode: {selection.mode}, {len(kept):,} of {total:,} kept",
        *_wrap(f"Characters: {selection.input_chars:,} in, {len(selection.context):,} out", width),
        "",
        *draw([row for row in rows if clears(row[1])]),
        line.center(width, "-"),
        *draw([row for row in rows if not clears(row[1])]),
    ]
    footer = [f"Note {note.code}: {note.message}" for note in selection.notes]
    if usage.requests:
        spent = f"{usage.requests:,} requests, {usage.input_tokens:,} tokens, ${usage.cost:.6f}"
        footer.append(f"Usage: {spent}, model {usage.model or 'unknown'}")
    lines += [""] * bool(footer) + [line for text in footer for line in _wrap(text, width)]
    return "\n".join(lines)


def _fitting(text: str, width: int) -> int:
    """Count the leading characters that fit in `width` columns."""
    return bisect(list(accumulate(map(_columns, text[: 4 * width]))), width)


def _columns(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1


def _clip(text: str, width: int, tail: bool = False) -> str:
    """Return one printable line that fits: the start of `text`, or else its tail."""
    text, width = _printable(" ".join(text.split())), max(width, 4)
    if _fitting(text, width) == len(text):
        return text
    if tail:
        return "..." + text[len(text) - _fitting(text[::-1], width - 3) :]
    return text[: _fitting(text, width - 3)] + "..."


def _wrap(text: str, width: int) -> Iterator[str]:
    text = _printable(" ".join(text.split()))
    while (end := _fitting(text, width)) < len(text):
        space = text.rfind(" ", width // 4, end + 1)
        end = space if space > 0 else end
        yield text[:end]
        text = "  " + text[end:].lstrip()
    yield text


# ---- Readers: they choose the text of a file ----------------------------------------------------


class _TooMuchInput(ValueError):
    """Ends the run, where any other fault in a folder's file only skips that file."""


def _load(paths: list[str], encoding: str) -> tuple[list[object], list[Note]]:
    """Return the pages in these files and folders, and a note for each file that was skipped."""
    pages: list[object] = []
    notes: list[Note] = []
    room = _MAX_CHARS

    def skip(name: str, cause: object) -> None:
        notes.append(Note("file_skipped", f"{name} was skipped: {cause}"))

    for path in paths:
        folder = path != "-" and os.path.isdir(path)
        for name in _walk(path, skip) if folder else [path]:
            try:
                text = _read_file(name, encoding, room)
                room -= len(text)
                pages += _parse_file(name, text)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                if not folder or isinstance(error, _TooMuchInput):
                    where = "standard input" if name == "-" else name
                    raise ValueError(f"{where}: {cause}") from None
                skip(name, cause)
    return pages, notes


def _walk(folder: str, skip: Callable[[str, object], None]) -> Iterator[str]:
    """Yield a folder's files in sorted order, leaving out hidden ones."""
    for root, folders, files in os.walk(folder, onerror=lambda e: skip(e.filename, e.strerror)):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in files + folders if not name.startswith(".")):
            path = os.path.join(root, name)
            if os.path.isfile(path):
                yield path
            elif os.path.islink(path) or name not in folders:  # a link may loop, a pipe block
                skip(path, "it is not a regular file")


def _read_file(name: str, encoding: str, room: int) -> str:
    with open(0 if name == "-" else name, encoding=encoding, closefd=name != "-") as file:
        if cast(io.BufferedReader, file.buffer).peek().startswith(b"%PDF-"):
            raise ValueError("it is a PDF; convert it to text first, for example with pdftotext")
        try:
            text = file.read(room + 1).removeprefix("\ufeff")
        except UnicodeError:
            text = None
    # UTF-16 without a byte order mark can pass for UTF-8 that is half NULs.
    if text is None or text.count("\0") > 10 + len(text) // 10:
        raise ValueError(f"it is not {encoding} text; if it is text, name its --encoding")
    if len(text) > room:
        raise _TooMuchInput(f"the input is over {_MAX_CHARS:,} characters")
    return text


def _parse_file(name: str, text: str) -> list[object]:
    """Go by the file's suffix, or by how it starts if it has none, as a pipe has not."""
    kind = Path(name).suffix.lower()
    if not kind and re.match(r'\s*(\{\s*"|\[\s*[{"])', text):
        kind = ".json"
    elif not kind and re.match(r"(?i)\s*<(!doctype )?html", text):
        kind = ".html"
    if kind in (".json", ".jsonl", ".ndjson"):
        return _parse_json(text)
    url, title = ("", "") if name == "-" else (name, Path(name).stem)
    if kind in (".html", ".htm", ".xhtml"):
        own_title, text = _HtmlText().read(text)
        title = own_title or title
    elif heading := re.match(r"\s*# (.+)", text):
        title = heading[1].strip()
    return [{"url": url, "title": title, "raw_content": text}]


def _parse_json(text: str) -> list[object]:
    """Read JSON and JSON Lines alike: each value is a page, a list of them, or a search reply."""
    pages: list[object] = []
    decoder, not_blank, position = json.JSONDecoder(), re.compile(r"\S"), 0
    while start := not_blank.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            first = text.count("\n", 0, start.start()) + 1
            within = f", in the value that starts on line {first}" * (first != error.lineno)
            raise ValueError(f"broken JSON on line {error.lineno}{within}: {error.msg}") from None
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
        get = _getter(value)
        lists = [x for x in (value, get("pages"), get("results")) if isinstance(x, list)]
        pages += lists[0] if lists and not any(map(get, _TEXT_KEYS)) else [value]
    return pages


class _HtmlText(HTMLParser):
    """A page's text, with blank lines between blocks and with Markdown's headings."""

    HIDDEN = "script style template svg title".split()
    BLOCKS = """p div section article main aside header footer nav h1 h2 h3 h4 h5 h6
        ul ol dl table pre blockquote hr""".split()
    LINES = "br li tr dt dd caption figcaption option summary".split()
    CELLS = "td th button label".split()

    def read(self, markup: str) -> tuple[str, str]:
        """Return the title and the text."""
        self.parts: list[str] = []
        self.title: list[str] = []
        self.marker = ""  # "## " waits here for its heading's text, which may be in a block
        self.open: Counter[str] = Counter()
        try:
            self.feed(markup)
        except (AssertionError, NotImplementedError) as error:  # how html.parser gives up
            raise ValueError(f"broken HTML on line {self.getpos()[0]}: {error}") from None
        # What is left is unfinished markup. close() can take quadratic time over it.
        self.handle_data(html.unescape(self.rawdata))
        lines = "\n".join(line.rstrip() for line in "".join(self.parts).split("\n"))
        return " ".join("".join(self.title).split()), re.sub("\n{3,}", "\n\n", lines).strip()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.open[tag] += 1
        if tag in self.BLOCKS or tag in self.LINES:
            self.parts.append("\n" if tag in self.LINES else "\n\n")
        elif tag in self.CELLS:
            self.handle_data(" ")
        if re.fullmatch("h[1-6]", tag):
            self.marker = "#" * int(tag[1]) + " "

    def handle_endtag(self, tag: str) -> None:
        self.open[tag] = max(0, self.open[tag] - 1)
        if tag in self.BLOCKS:
            self.parts.append("\n\n")
        if re.fullmatch("h[1-6]", tag):
            self.marker = ""

    def handle_data(self, data: str) -> None:
        if self.open["title"] and not self.open["svg"]:
            self.title.append(data)
        elif not any(self.open[tag] for tag in self.HIDDEN):
            if not self.open["pre"]:
                data = re.sub("[ \t\n]+", " ", data)
                data = data.lstrip(" ") if self.parts and self.parts[-1][-1].isspace() else data
            if data:
                self.parts.append(self.marker + data)
                self.marker = ""


# ---- Command line -------------------------------------------------------------------------------


def _import(name: str) -> Any:
    """Return the object that MODULE:NAME stands for, looking in the current folder too."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the caller's code.
        raise argparse.ArgumentTypeError(f"cannot load {name}: {_cause(error)}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="contextfilter",
        usage="%(prog)s [options] QUERY [PATH ...]",
        description="Print the parts of some pages that are worth reading for a query.",
        epilog="Exit status: 0 with context, 1 with none, 2 for bad usage or input.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("query", metavar="QUERY", help="the question")
    kinds = "a text, Markdown, HTML, JSON or JSON Lines file, a folder, or - for standard input"
    add("paths", metavar="PATH", nargs="*", default=[], help=kinds)
    add("--json", action="store_true", help="print the whole selection as JSON")
    add("--explain", action="store_true", help="show why each passage was kept or dropped")
    add("--encoding", default="UTF-8", help="of the input files (UTF-8)")
    add("--version", action="version", version=f"%(prog)s {__version__}")
    add = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS).add_argument
    for setting in fields(Settings):
        name, kind, text = (
            setting.name.replace("_", "-"),
            _kind(setting),
            setting.metadata.get("help"),
        )
        if kind is bool and setting.default:
            add(f"--no-{name}", dest=setting.name, action="store_false", help=text)
        elif kind is bool:
            add(f"--{name}", action="store_true", help=text)
        elif kind is not object:
            default = None if name == "max-page-chars" else setting.default  # See `_run`.
            text = f"{text} ({default})" if default else text
            add(f"--{name}", type=kind, metavar="TEXT" if kind is str else "N", help=text)
        elif text:
            add(f"--{name}", type=_import, metavar="MODULE:NAME", help=text)
    return parser


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[Kscoring: {done} of {total}", end="", file=sys.stderr, flush=True)


def _to_json(selection: Selection) -> str:
    data = asdict(selection)
    for passage in data["passages"] + data["dropped"]:
        for key in "terms", "signals":
            passage[key] = [part._asdict() for part in passage[key]]
    unicode = (sys.stdout.encoding or "").lower() == "utf-8"
    text = json.dumps(data, indent=2, ensure_ascii=not unicode)
    return _printable(text)  # Its escapes are JSON's too.


def _run(options: dict[str, Any]) -> tuple[Selection, str]:
    """Return the selection, and what to print for it."""
    query, paths, encoding = options.pop("query"), options.pop("paths"), options.pop("encoding")
    as_json, explain = options.pop("json"), options.pop("explain")
    _check_query(query)
    if as_json and explain:
        raise ValueError("choose one of --json and --explain")
    if not paths and os.isatty(0):
        raise ValueError("name a file or folder after the query, or pipe text in")
    if not _env("MAX_CONTENT_CHARS"):  # Whoever names a file means all of it.
        options.setdefault("max_page_chars", None)
    settings = Settings.from_env(**options)
    for name, mode in ("scorer", "custom"), ("embed", "embeddings"):
        if name in options and settings.mode != mode:
            raise ValueError(f"--{name} needs --mode {mode}")
    pages, notes = _load(paths or ["-"], encoding)
    try:
        selection = _select(_Question(query, _Corpus(pages, settings), _show_progress))
    finally:
        print("\r\x1b[K" * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)
    selection = replace(selection, notes=notes + selection.notes)
    if as_json:
        return selection, _to_json(selection) + "\n"
    if explain:
        return selection, selection.explain(width=shutil.get_terminal_size().columns) + "\n"
    return selection, _printable(selection.context) if sys.stdout.isatty() else selection.context


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or pipe gets UTF-8. A console gets escapes for what it cannot show.
        chosen = sys.stdout.isatty() or _env("PYTHONIOENCODING")
        sys.stdout.reconfigure(encoding=None if chosen else "utf-8", errors="backslashreplace")
    _log.addHandler(logging.NullHandler())  # Notes are printed below, once.
    try:
        selection, output = _run(vars(_parser().parse_intermixed_args(argv)))
        for note in selection.notes:
            print(_printable(f"contextfilter: {note.code}: {note.message}"), file=sys.stderr)
        print(output, end="", flush=True)
    except BrokenPipeError:
        # The reader has had enough. Python would flush once more at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:  # --tokenize and --measure run the caller's code
        cause = error if isinstance(error, (ValueError, OSError)) else _cause(error)
        print(_printable(f"contextfilter: error: {cause}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if selection.passages else 1


if __name__ == "__main__":
    sys.exit(main())
