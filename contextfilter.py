# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Choose which parts of some fetched pages an LLM gets to read.

    query + pages -> cap -> chunk -> score -> threshold -> drop copies -> budget -> context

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
import fnmatch
import functools
import html
import importlib
import io
import json
import logging
import math
import numbers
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
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import Field, asdict, dataclass, field, fields, replace
from html.parser import HTMLParser
from itertools import accumulate, chain, groupby, islice, takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Optional, TypeVar, cast

# Ask where we are. A try/except could pick up some other bm25 that is on the path.
if TYPE_CHECKING or not (__spec__ and __spec__.parent):
    import bm25  # type: ignore[import-not-found, unused-ignore]
else:
    from . import bm25

__version__ = "0.2.0"
__all__ = [
    "ContextFilter",
    "Note",
    "Passage",
    "Selection",
    "Settings",
    "Signal",
    "Usage",
    "build_context",
    "read_pages",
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
        if self.mode == "none":
            self.chunks = _number(_whole(self.pages, settings), dedupe=False)
        else:
            self.chunks = _number(_chunk_pages(self.pages, settings), settings.dedupe)
        self.copies: dict[int, list[_Chunk]] = {}  # by number; most hold one chunk
        self.by_page: dict[int, list[int]] = {}  # the numbers of each page's chunks
        for chunk in self.chunks:
            self.copies.setdefault(chunk.number, []).append(chunk)
            self.by_page.setdefault(chunk.page.number, []).append(chunk.number)
        self.texts = [copies[0].seen for copies in self.copies.values()]  # what gets scored
        # Sections vary far more in length. At the usual b, a one-line entry would beat any answer.
        b = 0.5 if settings.sections else 0.75
        self.search = bm25.BM25(self.texts, b=b, tokenize=settings.tokenize)
        self.banners = _find_banners(self.pages)
        self.vectors = _Vectors()  # filled in embeddings mode only

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code, message))

    @functools.cached_property
    def headings(self) -> list[tuple[set[str], set[str], int]]:
        return _find_headings(self)

    @functools.cached_property
    def unscored(self) -> bm25.BM25:
        """An index of what `search` lacks: titles, and text that no scorer sees whole or at all."""
        texts = [chunk.text for chunk in self.chunks if chunk.text not in chunk.seen]
        titles = [f"{page.title}\n{page.rest}" for page in self.pages]
        return bm25.BM25(titles + texts, tokenize=self.settings.tokenize)


class _Question:
    """One query to a corpus. It owns the notes and the usage that its selection will report."""

    def __init__(
        self, query: str, corpus: _Corpus, progress: Callable[[int, int], None] | None = None
    ) -> None:
        _check_query(query)
        self.query, self.corpus, self.settings = query, corpus, corpus.settings
        self.progress = progress or (lambda done, total: None)
        self.notes = list(corpus.notes)
        self.usage = SimpleNamespace(**vars(Usage()), refusal="")  # a client adds to it
        self.redundant: dict[_Chunk, str] = {}  # the copies that were dropped, and why
        self.page_counts: dict[int, dict[str, int]] = {}  # filled by `_page_counts`
        self.postings: dict[str, Mapping[int, int]] = corpus.search.postings(query)
        self.bm25: list[float] = corpus.search.scores(query)  # Every mode has a use for these.

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code, message))


def _select(question: _Question) -> Selection:
    ranking = _rank(question)  # score, threshold
    capped = _drop_copies(ranking, question)  # and stop at the mode's cap
    kept = _fit_budget(capped, question.settings, question.note)
    return _report(question, ranking, capped, kept)


class _Ranking(NamedTuple):
    """One mode's verdict. A chunk goes by its number, which is its place in `corpus.texts`."""

    mode: str
    scores: Sequence[float | None]
    threshold: float | None
    wanted: list[int]  # what clears the threshold, best first
    reasons: Mapping[int, str] = {}  # why a chunk has no score
    signals: Callable[[int], tuple[Signal, ...]] = lambda i: ()  # a contextual score in parts


def _rank(question: _Question) -> _Ranking:
    """Run the corpus's mode, which is a row of _MODES. If a model fails, run keyword mode."""
    name = question.corpus.mode
    try:
        ranking = _MODES[name].rank(question)
    except Exception as error:  # A caller's scorer may raise anything.
        if not _MODES[name].is_model:
            raise
        failed = f"{name} scoring failed{_remedy(error, name)}"
        question.note("fallback", f"{failed}, so keyword mode was used: {_cause(error)}")
        ranking = _by_keyword(question)
    return _with_sections(ranking, question) if question.settings.sections else ranking


# ---- Keyword mode -------------------------------------------------------------------------------


def _by_keyword(question: _Question) -> _Ranking:
    """Keep what scores at least a fraction, normally half, of the best BM25 score."""
    scores, fraction = question.bm25, question.settings.keyword_threshold
    if not any(scores):
        return _no_match("keyword", question)
    wanted = bm25.above_threshold(scores, fraction)
    return _Ranking("keyword", scores, fraction * max(scores), wanted)


def _no_match(mode: str, question: _Question) -> _Ranking:
    wanted = [] if question.settings.allow_empty else _in_turn(question.corpus.by_page.values())
    kept = "the pages' opening chunks were kept, unranked" if wanted else "nothing was kept"
    question.note("no_match", f"no chunk shares a term with the query, so {kept}")
    return _Ranking(mode, question.bm25, None, wanted)


def _in_turn(groups: Iterable[list[_T]]) -> list[_T]:
    """Return the first of each group, then the second of each, and so on, with none twice."""
    turns = [(turn, item) for group in groups for turn, item in enumerate(group)]
    return list(dict.fromkeys(item for _, item in sorted(turns, key=operator.itemgetter(0))))


# ---- Chunks -------------------------------------------------------------------------------------


class _Chunk(NamedTuple):
    """A stretch of a page."""

    page: _Page
    start: int
    end: int
    seen: str = ""  # what a scorer sees of it
    number: int = 0  # Identical chunks share a number, and so are scored once.
    line: int = 1
    section: tuple[str, ...] = ()  # with `sections`, the headings above it
    header: str = ""  # with `sections`, the first row of the table that it starts in

    @property
    def text(self) -> str:
        return self.page.text[self.start : self.end]


def _chunk_pages(pages: list[_Page], settings: Settings) -> Iterator[_Chunk]:
    size = settings.chunk_size
    overlap = size // 10 if settings.chunk_overlap is None else settings.chunk_overlap
    if settings.sections:
        return _chunk_sections(pages, size, overlap)
    return (
        _Chunk(page, start, end, page.text[start:end])
        for page in pages
        for start, end in _spans(page.text, size, overlap)
    )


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
    """Pack pieces into chunks. A piece starts with its separator, which counts toward `size`.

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
        if stop < 0:  # This piece alone is too long, so cut it finer. Its ends get no overlap.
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
        url = " ".join(chunk.page.url.splitlines())
        title = " ".join(_path(chunk.page.title, chunk.section).splitlines())
        text = f"{chunk.header}\n{chunk.text}" if chunk.header else chunk.text
        text = _LABEL_LINE.sub(_quote_label, text)
        records.append(f"Source: {url}\nTitle: {title}\nContent: {text}\n")
    return "\n".join(records)


_LINE_ENDS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # those of str.splitlines
# A line that starts like one of our records, if you skip all that is not visible ASCII.
_LABELS = "|".join(
    f"[^ -~{_LINE_ENDS}]*".join(label) for label in ("Source:", "Title:", "Content:")
)
_LABEL_LINE = re.compile(f"([{_LINE_ENDS}])([^!-~{_LINE_ENDS}]*(?:{_LABELS}))")
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"  # Hangul fillers, and blank Braille


def _quote_label(match: re.Match[str]) -> str:
    """Quote the line unless something else shows in it. Controls, marks and spaces do not."""
    others = [char for char in match[2] if not char.isascii() and char not in _BLANK_LETTERS]
    shows = any(unicodedata.category(char)[0] not in "CMZ" for char in others)
    return match[0] if shows else f"{match[1]}> {match[2]}"


def _fits(chunks: Iterable[_Chunk], settings: Settings) -> bool:
    budget = settings.budget
    return budget is None or settings.measure(_format(_join(chunks, settings))) <= budget


def _fit_budget(
    chunks: list[_Chunk],
    settings: Settings,
    note: Callable[[str, str], None],
    arrange: Callable[[list[_Chunk]], list[_Chunk]] = list,
) -> list[_Chunk]:
    """Return the leading chunks that fit once arranged, or else the start of the first one."""
    if not chunks or _fits(arrange(chunks), settings):
        return chunks
    best = chunks[0]

    def shortened(length: int) -> list[_Chunk]:
        return [best._replace(end=best.start + length)]

    if count := _most(len(chunks), lambda n: _fits(arrange(chunks[:n]), settings)):
        kept = chunks[:count]
        # Sections vary in length, so a later one may fit where the next did not.
        for chunk in chunks[count + 1 : count + 25] if settings.sections else []:
            if _fits(arrange([*kept, chunk]), settings):
                kept.append(chunk)
        held = f"{len(kept)} of {len(chunks)} passages"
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
# Every passage repeats these, so longer ones are clipped.
_MAX_TITLE_CHARS = 300
_MAX_URL_CHARS = 2_000

# In order of preference. Case, spaces and punctuation in a dict's keys do not matter.
_TEXT_KEYS = "raw_content page_content content text markdown raw_markdown body snippet".split()
_EXCERPT_KEYS = "description extra_snippets summary highlights".split()  # if there is no text
_URL_KEYS = "url href link source source_url file_path filename file_name".split()


class _Page(NamedTuple):
    number: int  # its position in the caller's list
    url: str
    title: str
    text: str  # after the cap
    rest: str  # what the cap cut off

    @property
    def length(self) -> int:
        return len(self.text) + len(self.rest)


def _cap_pages(
    pages: Iterable[object], cap: int | None, note: Callable[[str, str], None]
) -> list[_Page]:
    """Return the first `cap` characters of each page that has text."""
    one_page = isinstance(pages, (str, bytes, Mapping)) or hasattr(pages, "page_content")
    if one_page or not isinstance(pages, Iterable):
        raise ValueError(f"pages must be a list, even for one page, not {type(pages).__name__}")
    found, used = [], 0
    for index, page in enumerate(pages):
        whole, url, title = _page_fields(page)
        text = whole[:cap]
        used += len(text) + len(url) + len(title)
        if index >= _MAX_PAGES or used > _MAX_CHARS:
            raise ValueError(f"the input is over {_MAX_CHARS:,} characters or {_MAX_PAGES:,} pages")
        name = f"page {index} ({url[:200]})" if url else f"page {index}"
        if len(text) < len(whole):
            cut = f"{name} has {len(whole):,} characters; only the first {cap:,} were used"
            note("page_truncated", cut)
        if text.strip():
            found.append(_Page(index, url, title, text, whole[len(text) :]))
        else:
            keys = ", ".join(_TEXT_KEYS)
            note("page_skipped", f"{name} was skipped: it has no text in {keys}")
    return found


def _page_fields(page: object) -> tuple[str, str, str]:
    """Return a page's text, URL and title, each from the outermost place that has one."""
    if isinstance(page, str):
        return page, "", ""
    if isinstance(page, (tuple, list)) and len(page) == 2 and isinstance(page[1], numbers.Real):
        return _page_fields(page[0])  # (document, score)
    text = _text(page, 0)
    if not text and not isinstance(_getter(page)("markdown"), Mapping):
        excerpts = [x if isinstance(x, list) else [x] for x in _values(page, _EXCERPT_KEYS, 0)]
        text = "\n\n".join(x for x in chain(*excerpts) if isinstance(x, str))
    text = text or _text(page, 2)
    return text, _label(page, _URL_KEYS, _MAX_URL_CHARS), _label(page, ["title"], _MAX_TITLE_CHARS)


def _text(page: object, depth: int) -> str:
    return next(
        (x for x in _values(page, _TEXT_KEYS, depth) if isinstance(x, str) and x.strip()), ""
    )


def _label(page: object, names: list[str], most: int) -> str:
    labels = (str(x) for x in _values(page, names) if isinstance(x, (str, int, os.PathLike)))
    return _shorten(next(filter(None, labels), ""), most)


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _values(page: object, names: list[str], depth: int = 2) -> Iterator[object]:
    """Yield the fields of these names: the page's own, then those of the values inside it."""
    layer = [page]
    for _ in range(depth + 1):
        getters = list(map(_getter, layer))
        yield from (get(name) for get in getters for name in names)
        inner = [get(name) for get in getters for name in ("metadata", "meta")]  # these go first
        for item in layer:
            inner += (item if isinstance(item, Mapping) else getattr(item, "__dict__", {})).values()
        layer = [x for x in inner if isinstance(x, Mapping) or hasattr(x, "__dict__")]


def _getter(item: object) -> Callable[[str], object]:
    """Return a function that gives a dict's value or an object's attribute, or else None."""
    if isinstance(item, Mapping):
        values = {_plain_key(str(key)): x for key, x in item.items()}
        return lambda name: values.get(name.replace("_", ""))

    def attribute(name: str) -> object:
        try:
            return getattr(item, name)
        except Exception:  # A property may raise anything, and a bad page must lose only itself.
            return None

    return attribute


@functools.lru_cache(256)
def _plain_key(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))


def _choose_mode(corpus: _Corpus) -> str:
    """Return the row of _MODES to use. Small input passes whole, and never goes to a model."""
    pages, settings = corpus.pages, corpus.settings
    if not pages:
        corpus.note("no_text", "there is no page with any text")
        return "none"
    if settings.mode != "none" and sum(page.length for page in pages) < settings.passthrough_chars:
        whole = _whole(pages, settings)
        fits = len(whole) <= (settings.max_passages or len(whole)) and _fits(whole, settings)
        size = f"the input has under {settings.passthrough_chars:,} characters"
        done = "every page passes" if fits else "it is cut to your limits without a model"
        corpus.note("small_input", f"{size}, so {done}")
        if fits:
            return "none"
        return "contextual" if settings.mode == "contextual" else "keyword"
    if settings.mode == "auto":
        return "jev" if settings.jev else "rerank" if settings.rerank else "keyword"
    return settings.mode


def _whole(pages: list[_Page], settings: Settings) -> list[_Chunk]:
    if settings.sections:
        return [chunk._replace(seen="") for chunk in _chunk_sections(pages, _MAX_CHARS, 0)]
    return [_Chunk(page, 0, len(page.text)) for page in pages]


def _check_query(query: object) -> None:
    if not isinstance(query, str):
        raise ValueError(f"the query must be a string, not {type(query).__name__}")
    if not query.strip():
        raise ValueError("the query is empty")
    if len(query) > _MAX_QUERY_CHARS:
        raise ValueError(f"the query is over {_MAX_QUERY_CHARS:,} characters")


# ---- Copies: dropping them may cost a repeat, never an answer -----------------------------------


def _number(chunks: Iterable[_Chunk], dedupe: bool) -> list[_Chunk]:
    """Give each chunk its line and its number.

    Chunks share a number if they are equal but for white space, and `_says_all` agrees. BM25 then
    counts them as one passage, in N, n and avgdl.
    """
    numbered: list[_Chunk] = []
    alike: dict[bytes, list[_Chunk]] = {}  # the first of each text, by its bytes without spaces
    count = characters = 0
    for chunk in chunks:
        earlier = alike.setdefault(_without(_SPACES, chunk.seen), []) if dedupe else []
        # A text may have any number of layouts. Trying ten keeps the time linear.
        twins = [first.number for first in earlier[:10] if _says_all(first.seen, chunk.seen)]
        page, start, end, seen, _, _, section, header = chunk
        if not numbered or numbered[-1].page is not page:
            line, position = 1, 0
        line, position = line + page.text.count("\n", position, start), start
        number = twins[0] if twins else count
        numbered.append(_Chunk(page, start, end, seen, number, line, section, header))
        if not twins:
            earlier.append(numbered[-1])
            count += 1
        characters += len(chunk.seen)
        if len(numbered) > _MAX_CHUNKS or characters > 2 * _MAX_CHARS:
            limit = f"{_MAX_CHUNKS:,} chunks, or {2 * _MAX_CHARS:,} characters in chunks"
            raise ValueError(
                f"the input makes over {limit}: raise chunk_size, or lower chunk_overlap"
            )
    return numbered


def _drop_copies(ranking: _Ranking, question: _Question) -> list[_Chunk]:
    """Take the wanted chunks in order, up to the cap. Skip what the context already says."""
    settings = question.settings
    most = _max_passages(ranking.mode, settings)
    if not settings.dedupe or ranking.mode == "none":
        return [question.corpus.copies[i][0] for i in ranking.wanted[:most]]  # Each is alone.
    kept: dict[_Chunk, bytes] = {}  # with their gists
    for chunk in (c for i in ranking.wanted for c in _best_page_first(i, question)):
        if len(kept) == most:
            break
        gist = _gist(chunk.text)
        rivals = list(islice(kept.items(), 100))  # so that time stays linear under a high cap
        if any(gist in theirs and _covers(c, chunk, question) for c, theirs in rivals):
            question.redundant[chunk] = "duplicate"
        elif _owes_its_score_to_a_banner(chunk, kept, ranking, question):
            question.redundant[chunk] = "repeated_text"
        elif part := [c for c, theirs in rivals if theirs in gist and _covers(chunk, c, question)]:
            question.redundant[part[0]] = "duplicate"  # The whole takes the place of its part.
            kept = dict((chunk, gist) if c is part[0] else (c, kept[c]) for c in kept)
        else:
            kept[chunk] = gist
    if count := list(question.redundant.values()).count("repeated_text"):
        why = "they match only by a site's banner; dedupe=False keeps them"
        question.note("banner", f"{count:,} passages were dropped: {why}")
    return list(kept)


def _max_passages(mode: str, settings: Settings) -> int | None:
    return settings.max_passages or _MODES[mode].cap(settings)


def _best_page_first(number: int, question: _Question) -> list[_Chunk]:
    """Order identical chunks by the query terms in their titles, then by those on their pages."""

    def fit(chunk: _Chunk) -> tuple[int, int, int]:
        counts = _page_counts(chunk.page, question)
        return len(_subject(chunk, question)), len(counts), sum(counts.values())

    copies = question.corpus.copies[number]
    return sorted(copies, key=fit, reverse=True) if copies[1:] else copies  # ties stay in order


def _page_counts(page: _Page, question: _Question) -> dict[str, int]:
    """Count each query term that a page holds."""
    if page.number not in question.page_counts:
        own = question.corpus.by_page[page.number]
        counts = {term: sum(fs.get(i, 0) for i in own) for term, fs in question.postings.items()}
        question.page_counts[page.number] = {term: f for term, f in counts.items() if f}
    return question.page_counts[page.number]


def _subject(chunk: _Chunk, question: _Question) -> set[str]:
    """Return the query terms in the names that a chunk stands under."""
    return _asked_in(f"{chunk.page.url} {_path(chunk.page.title, chunk.section)}", question)


def _asked_in(text: str, question: _Question) -> set[str]:
    return question.postings.keys() & question.settings.tokenize(text)


def _covers(kept: _Chunk, other: _Chunk, question: _Question) -> bool:
    """Say whether `kept` makes `other` redundant.

    Two leaflets may both say "Take two a day". If the query names both drugs, and only the titles
    do too, then each is an answer.
    """
    if kept.page is other.page and kept.section != other.section:
        return False  # One manual says this of two things.
    if kept.header != other.header or not _says_all(kept.text, other.text):
        return False
    named = _subject(other, question) - _subject(kept, question)
    return not named or named <= _asked_in(kept.text, question)


# What a format adds to prose: a heading's marks, bullets, rules, backticks and paired emphasis.
_MARKUP = re.compile(
    r"(?m)\A#+ |^#+ (?=.*\n\r?\n)|^ *[-*•] (?!\d)|^[-=~^]{3,}\r?$|`"
    r"|(?<![\w*])(?P<mark>\*\*?|_)(?P<stressed>[^\W_][^*_]{0,200})(?P=mark)(?![\w*])"
)
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
_COLUMNS = re.compile(r"[^\s.:?!](?:   |\t\t|(?:  |\t).*\n)|\|")  # a gap inside a line, or a cell
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u9fff"  # Thai to Chinese
_WRAP_WITHOUT_SPACE = re.compile(f"(?<=[{_UNSPACED}，。、])\r?\n(?=[{_UNSPACED}])")
_SPACES = " \t\r\n\f\v\xa0\u3000".encode()
_PUNCTUATION = "!\"#'*,-.:;=?^_`~‘’“”•".encode()


def _says_all(text: str, other: str) -> bool:
    r"""Say whether `text` is `other`, wrapped differently. A long `other` may differ a little more.

    From 100 characters on, markup is ignored, and `other` may be a part of `text` that starts like
    a sentence. A few words could mean something else there, and a lone "#" or "*" may matter.

    >>> _says_all("Take two\ntablets.", "Take two tablets."), _says_all("rm a*", "rm a")
    (True, False)
    >>> _says_all("Mon   Tue\nx", "Mon   Tue\n      x")
    False
    """
    if text == other:
        return True
    is_long = len(other) >= 100
    lines, other_lines = (re.sub(r"(?m)^[ \t]+|\r", "", x) for x in (text, other))
    # Positions have meaning in a table. They have too if the same lines are indented differently.
    if other_lines in lines or _COLUMNS.search(other) or (_COLUMNS.search(text) and not is_long):
        text, other = text.replace("\r", ""), other.replace("\r", "")
    else:
        text, other = _wording(text, is_long), _wording(other, is_long)
    may_be_part = is_long and not other[:1].islower()
    return text == other or (
        may_be_part and bool(re.search(rf"(?<!\S){re.escape(other)}(?!\S)", text))
    )


def _wording(text: str, without_markup: bool) -> str:
    if without_markup:
        text = _MARKUP.sub(r"\g<stressed>", text).translate(_STRAIGHT_QUOTES)
    return " ".join(_WRAP_WITHOUT_SPACE.sub("", text).split())


def _gist(text: str) -> bytes:
    """A quick first test: if `_says_all(a, b)`, then `_gist(b) in _gist(a)`."""
    return _without(_SPACES + _PUNCTUATION, text)


def _without(unwanted: bytes, text: str) -> bytes:
    return text.encode(errors="surrogatepass").translate(None, unwanted)


_BANNER_PAGES = 5  # With fewer, the repeats cost little, and are more likely shared content.
# A shorter stretch is a label, such as "Opening hours". A longer one is two versions of a text.
_BANNER_CHARS = 30, 600
_INTRODUCES = re.compile(r"^[#|]|[?:？：]$")  # a heading, a table's row or a question


def _find_banners(pages: list[_Page]) -> dict[int, tuple[int, int]]:
    """Return where each page's own text starts and ends: inside the lines that many pages share."""
    most = 2 * _BANNER_CHARS[1]
    tops = _shared_lengths([page.text[:most].split("\n") for page in pages])
    bottoms = _shared_lengths([page.text[-most:].split("\n")[::-1] for page in pages])
    return {
        page.number: (top, len(page.text) - bottom)
        for page, top, bottom in zip(pages, tops, bottoms)
        if top or bottom
    }


def _shared_lengths(edges: list[list[str]]) -> list[int]:
    """For each list of lines, measure the leading ones that many of the lists have anywhere."""
    outermost = Counter(next(filter(None, map(str.strip, lines)), "") for lines in edges)
    if max(outermost.values(), default=0) < _BANNER_PAGES:
        return [0] * len(edges)
    counts = Counter(chain.from_iterable(set(map(str.strip, lines)) for lines in edges))

    def is_shared(line: str) -> bool:
        words = line.strip()
        return not words or (counts[words] >= _BANNER_PAGES and not _INTRODUCES.search(words))

    lengths = [sum(len(line) + 1 for line in takewhile(is_shared, lines)) for lines in edges]
    return [n if _BANNER_CHARS[0] <= n <= _BANNER_CHARS[1] else 0 for n in lengths]


def _owes_its_score_to_a_banner(
    chunk: _Chunk, kept: Iterable[_Chunk], ranking: _Ranking, question: _Question
) -> bool:
    """Say whether a chunk matches only by a banner that the context already has."""
    top, own, bottom = _split_banners(chunk, question.corpus)
    if not (top or bottom):
        return False
    holders = [c for c in kept if top in c.text and bottom in c.text]
    (parts,) = question.corpus.search.explain(question.query, [chunk.number])
    own_terms = _asked_in(own, question)
    own_weight = math.fsum(part.idf for part in parts if part.term in own_terms)
    # With 40% of the matched idf, its own text would come near keyword mode's threshold alone.
    if not holders or own_weight >= 0.4 * math.fsum(part.idf for part in parts):
        return False
    if _MODES[ranking.mode].is_model and (ranking.scores[chunk.number] or 0) > _usual(
        ranking, question
    ):
        return False  # A model may have found an answer there in other words.

    def about(c: _Chunk) -> set[str]:
        return _page_counts(c.page, question).keys() | _subject(c, question)

    return about(chunk) <= set().union(*map(about, holders))  # or else the query is about its page


def _split_banners(chunk: _Chunk, corpus: _Corpus) -> tuple[str, str, str]:
    """Return a chunk's share of its page's top banner, own text and bottom banner."""
    first, last = corpus.banners.get(chunk.page.number, (0, chunk.end))
    first, last = (min(max(at, chunk.start), chunk.end) for at in (first, max(first, last)))
    text = chunk.page.text
    return text[chunk.start : first].strip(), text[first:last], text[last : chunk.end].strip()


def _usual(ranking: _Ranking, question: _Question) -> float:
    """Return the median score of the chunks that hold a banner."""
    corpus = question.corpus
    scores = [
        ranking.scores[c.number] for c in corpus.chunks if any(_split_banners(c, corpus)[::2])
    ]
    known = sorted(score for score in scores if score is not None)
    return known[(len(known) - 1) // 2] if known else 0


# ---- Sections: chunks that follow a document's structure ----------------------------------------


def _chunk_sections(pages: list[_Page], size: int, overlap: int) -> Iterator[_Chunk]:
    """Cut each section on its own. A scorer sees the path, the table's header and the prose."""
    outlines = [_outline("" if _is_csv(page) else page.text) for page in pages]
    names = {section.path[-1] for outline in outlines for section in outline if section.is_heading}
    names.update(page.title for page in pages)
    names = {_NUMBERING.sub("", name) for name in names} - {""}
    for page, outline in zip(pages, outlines):
        tables = [(0, 0, ""), *_tables(page)]
        pointers = set() if _is_csv(page) else _pointers(page.text, names)
        is_index = _is_menu(page.text, pointers, 0.7)
        for start, end, path in _section_spans(page, outline, len(tables) > 1, size, overlap):
            _, table_end, header = tables[bisect(tables, (start + 1,)) - 1]
            header = _shorten(header, _MAX_HEADER_CHARS) if start < table_end else ""
            text = page.text[start:end]
            lines = [*filter(None, [_path(page.title, path), header]), text]
            if is_index or _is_menu(text, pointers, 0.5):  # Only its own prose earns a score.
                lines = [line for line in text.split("\n") if line not in pointers and not is_index]
            seen = _ADDRESS.sub("]", "\n".join(lines))
            yield _Chunk(page, start, end, seen.strip() or "...", section=path, header=header)


# Every record repeats its path and its header, so these have limits.
_MAX_HEADINGS, _MAX_HEADING_CHARS, _MAX_HEADER_CHARS = 12, 120, 1_000
_TERM_LEVEL = 100  # A term stands under any heading.


class _Section(NamedTuple):
    start: int
    body: int  # where its heading ends
    path: tuple[str, ...]
    is_heading: bool = False  # and not a term


class _Heading(NamedTuple):
    start: int
    body: int
    end: int  # of a definition; a heading's section runs on until another ends it
    level: int
    name: str


def _outline(text: str) -> list[_Section]:
    r"""Return the sections in order. Each ends where the next starts.

    A heading with no body stays with the next one. A definition ends where its indentation does.

    >>> [section[:3] for section in _outline("# A\n## B\nx\n\nterm\n: y\n\nz")]
    [(0, 8, ('A', 'B')), (12, 17, ('A', 'B', 'term')), (22, 22, ('A', 'B'))]
    """
    outline = [_Section(0, 0, ())]
    above: list[_Heading] = []

    def begin(start: int, body: int) -> None:
        if not text[outline[-1].body : start].strip():
            start = outline.pop().start
        path = tuple(heading.name for heading in above)
        outline.append(_Section(start, body, path, bool(above) and above[-1].level < _TERM_LEVEL))

    def close_definitions(before: int) -> None:
        while above and above[-1].end < before:
            end = above.pop().end
            begin(end, end)

    for heading in _headings(text):
        close_definitions(heading.start + 1)
        outer = [other for other in above if other.level < heading.level]
        above[:] = [*outer[: _MAX_HEADINGS - 1], heading]
        begin(heading.start, heading.body)
    close_definitions(len(text))
    return outline


# Fenced code, up to its closing line. Tildes right under a line of text underline a heading.
_FENCE = (
    r"^[ \t:]*(?:[-*+] |\d\d?\. )?(?P<fence>`{3,}(?!.*`)|(?<![^:\r\n]\n)(?<![^:\n]\r\n)~{3,})"
    r"(?s:.*?)(?:\n[ \t]*(?P=fence)[`~]*[ \t\r]*$|\Z)"
)
_STRUCTURE = re.compile(
    _FENCE + r"|^(?P<hashes>#{1,6})[ \t]+(?P<heading>\S.*)"
    # One line after a blank one or a label, with a rule under it and perhaps over it.
    r"|^(?<![^:\r\n]\n)(?<![^:\n]\r\n)"
    r"(?P<over>[-=~^*+#]{3,}\r?\n *)?(?P<underlined>[^\s|].{0,200})\n"
    r"(?P<rule>[-=~^*+#\"'.])(?P=rule){2,}[ \t\r]*$"
    # Terms, then their definition behind ": ", as the HTML reader writes them.
    r"|^(?P<indent> {0,40})(?P<terms>(?:[^\s:#`].*\n(?P=indent)){1,6})(?=: )",
    re.MULTILINE,
)


def _headings(text: str) -> Iterator[_Heading]:
    front = _FRONT_MATTER.match(text)
    styles: list[object] = []  # As in reStructuredText, underlines rank in the order first met.
    for match in _STRUCTURE.finditer(text, front.end() if front else 0):
        name, end = match["heading"] or match["underlined"] or match["terms"], len(text)
        if match["fence"] or (match["underlined"] and not re.search(r"\w", name)):
            continue
        if match["terms"]:
            indent = len(match["indent"])
            level, name = _TERM_LEVEL + indent, ", ".join(map(str.strip, name.strip().split("\n")))
            outdent = re.compile(rf"(?m)^ {{0,{indent}}}(?!: )\S").search(text, match.end())
            end = outdent.start() if outdent else end
        else:
            style = match["hashes"] or (match["rule"], bool(match["over"]))
            if style not in styles:
                styles.append(style)
            level = len(match["hashes"] or "") or styles.index(style) + 1
            if "##" in styles and match["rule"] in ("=", "-"):  # This is Markdown.
                level = 1 if match["rule"] == "=" else 2
        words = " ".join(_ADDRESS.sub("]", name[:1000]).split())
        name = _shorten(re.sub(r" #+$| ?¶", "", words), _MAX_HEADING_CHARS)  # without anchor marks
        yield _Heading(match.start(), match.end(), end, level, name)


def _is_csv(page: _Page) -> bool:
    return page.url.partition("?")[0].lower().endswith((".csv", ".tsv"))


# A first row starts with "|", or has Markdown's rule under it. The other rows hold a "|".
_TABLE = re.compile(
    r"(?m)^[ \t:]{0,80}(?P<header>\|.*|(?<!.)(?=.*\n[- :]+\|[- :|]+\r?$).+)"
    r"(?:\n(?=[^\n|]*\||[ \t]*\+[-=]).*)+"
)


def _tables(page: _Page) -> list[tuple[int, int, str]]:
    """Return where each table's rows start and end, and its header."""
    if not _is_csv(page):
        return [(m.end("header"), m.end(), m["header"].strip()) for m in _TABLE.finditer(page.text)]
    lines = list(islice(re.finditer(r"\t?\S.*", page.text), 10))
    # A title may stand above the header, but it fills only its first cell.
    header = next(
        (line for line in lines if re.search(r"[,;\t][^,;\s]", line[0].replace(", ", ","))),
        lines[0],
    )
    return [(header.end(), len(page.text), header[0].rstrip())]


_BASE64 = re.compile(r";base64,([\w+/=-]{20,}(?:\r?\n[\w+/=]{60,})*)", re.ASCII)


def _section_spans(
    page: _Page, outline: list[_Section], has_tables: bool, size: int, overlap: int
) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    """Yield the start, end and path of each chunk. Base64 data falls between chunks."""

    def hide_line_ends(block: re.Match[str]) -> str:  # so that it is not cut; no offset moves
        fits = len(block[0].strip()) <= size
        return block[0].replace("\n", "\v") if fits else block[0]

    text = re.sub('"[^"]*"' if _is_csv(page) else "(?m)" + _FENCE, hide_line_ends, page.text)
    if outline == [(0, 0, (), False)] and not (
        has_tables or text != page.text or _BASE64.search(text)
    ):
        yield from ((start, end, ()) for start, end in _spans(text, size, overlap))
        return
    ends = [section.start for section in outline[1:]] + [len(text)]
    for (start, body, path, _), end in zip(outline, ends):
        edges = [start, *chain(*(m.span(1) for m in _BASE64.finditer(text, start, end))), end]
        for first, last in zip(edges[::2], edges[1::2]):
            yield from ((a, b, path) for a, b in _fill(text, first, last, body, size))


# Where to cut: between paragraphs, lines, sentences, words, and anywhere.
_BREAKS = [*map(re.compile, [r"\n\s*\n", r"\n", r"[.!?]\s|[。！？।]", r"\s", "(?s)."])]


def _fill(text: str, start: int, end: int, body: int, size: int) -> list[tuple[int, int]]:
    """Fill chunks with paragraphs, or if one is too long with its lines, sentences or words.

    A piece is also broken up rather than leave the heading, which ends at `body`, alone in a chunk.
    Code and rows are spared that.
    """
    chunks: list[tuple[int, int]] = []

    def add(start: int, end: int, level: int) -> None:
        piece = text[start:end].lstrip()
        start, end = end - len(piece), end - len(piece) + len(piece.rstrip())
        if start == end:
            return
        may_break = level < 2 or (level < 4 and piece.lstrip(": ")[:1] not in "`~|")
        if chunks and end - chunks[-1][0] <= size:
            chunks[-1] = chunks[-1][0], end
        elif end - start > size or (chunks and chunks[-1][1] <= body and may_break):
            cuts = [start, *(m.end() for m in _BREAKS[level].finditer(text, start, end)), end]
            for first, last in zip(cuts, cuts[1:]):
                add(first, last, level + 1)
        else:
            chunks.append((start, end))

    add(start, end, 0)
    return chunks


# The address in a Markdown link, or a bare one.
_ADDRESS = re.compile(r"\]\([^\s()]*(?:\([^\s()]*\))?\)?|\b(?:https?|ftp)://\S+|\bdata:\w+/\S*")
# A line that only points elsewhere: it ends in dots and a page number, or it is all links.
_POINTER = re.compile(r"(?:\. ?){4} *\w{1,4}$|^[-*+|\d. ]*(?:\[[^][]*\][ |·,>]*)+$")


_NUMBERING = re.compile(r"^(?:[-*] )?(?:(?:[A-Z][a-z]+\s)?[\dA-Z][\d.]*\.\s+)?")  # Chapter 5.


def _pointers(text: str, names: set[str]) -> set[str]:
    """Return the lines that only point elsewhere, or that end in the name of a page or section."""

    def points(line: str) -> bool:
        line = _ADDRESS.sub("]", line).strip()
        forms = _NUMBERING.sub("", line), line.rpartition(", ")[2]
        return len(line) < 300 and bool(_POINTER.search(line) or names.intersection(forms))

    return set(filter(points, text.split("\n")))


def _is_menu(text: str, pointers: set[str], share: float) -> bool:
    """Say whether three or more pointers make up this share of a text."""
    lengths = [len(line) for line in text.split("\n") if line in pointers]
    return len(lengths) >= 3 and sum(lengths) >= share * len(text)


def _path(title: str, section: tuple[str, ...]) -> str:
    """Join a title and the headings under it. The first heading often says what the title does."""
    if section and section[0] in (
        title,
        re.split(" [-—–|·] ", title)[0],
        title.rpartition(" — ")[0],
    ):
        section = section[1:]
    return " > ".join(filter(None, [title, *section]))


def _with_sections(ranking: _Ranking, question: _Question) -> _Ranking:
    """Right behind the best passage, put its example and a passage for each part of the query."""
    if ranking.mode == "none":
        return ranking
    # A price list can look like a contents page, and an address can be the answer.
    if hidden := ", ".join(filter(question.corpus.unscored.holds, _unscored_words(question))):
        where = "link addresses, contents lists or text past the page cap"
        question.note("unscored_words", f"only {where}, which earn no score, hold: {hidden}")
    if not ranking.wanted:
        return ranking
    best, *rest = ranking.wanted
    extra = _example(best, question.corpus) + _best_for_each_part(ranking, question)
    return ranking._replace(wanted=list(dict.fromkeys([best, *extra, *rest])))


# Where one question ends and another begins.
_NEXT_QUESTION = re.compile(
    r"(?i)[?;؟]\s|？|, (?:and|und|et|y|и) | and (?=(?:wh[aeioy]\w*|how|is|are|do|does|can)\b)"
)


def _best_for_each_part(ranking: _Ranking, question: _Question) -> list[int]:
    """Of the chunks that BM25 puts near the top for a part, take the one that the mode prefers."""
    parts = [part for part in _NEXT_QUESTION.split(question.query) if part.strip()]
    chosen = []
    for part in parts[:5] if len(parts) > 1 else []:
        near_top = bm25.above_threshold(question.corpus.search.scores(part), 0.8)
        scored = {i: score for i in near_top if (score := ranking.scores[i]) is not None}
        chosen += sorted(scored, key=lambda i: -scored[i])[:1]
    return chosen


def _example(number: int, corpus: _Corpus) -> list[int]:
    """Return the next chunk if it is code, or follows a colon. It may hold no query term."""
    chunk = corpus.copies[number][0]
    later = (c for c in corpus.chunks if c.page is chunk.page and c.start > chunk.start)
    after = next(later, None)
    if not after or after.section != chunk.section:
        return []
    is_example = chunk.text.endswith(":") or after.text.startswith(("```", "~~~"))
    return [after.number] if is_example else []


def _join(chunks: Iterable[_Chunk], settings: Settings) -> list[_Chunk]:
    """With `sections`, join neighbours of one section. They take the rank and score of the best."""
    if not settings.sections:
        return list(chunks)
    runs: dict[object, list[tuple[int, _Chunk]]] = {}  # each section's passages, with their ranks
    for rank, chunk in sorted(enumerate(chunks), key=lambda pair: pair[1].start):
        page = chunk.page
        run = runs.setdefault((page.url, page.title, page.text, chunk.section), [])
        if run and not page.text[run[-1][1].end : chunk.start].strip():
            last_rank, last = run.pop()
            rank, number = min((last_rank, last.number), (rank, chunk.number))
            chunk = last._replace(end=max(last.end, chunk.end), number=number)
        run.append((rank, chunk))
    return [chunk for _, chunk in sorted(chain(*runs.values()))]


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
_MARKDOWN_HEADING = re.compile(_FENCE + r"|^#{1,6} (?P<heading>.{1,200})", re.MULTILINE)


def _in_context(question: _Question) -> _Ranking:
    """score = sum of weight * signal. Keep what is within the margin of the best score."""
    signals = _signals(question)
    columns = [[weight * value for value in signals[name]] for name, weight in _WEIGHTS.items()]
    totals = list(map(math.fsum, zip(*columns)))
    scores = [0.0] * len(question.bm25)
    best_copy = [0] * len(scores)  # Identical chunks stand in different company. The best counts.
    for place, (chunk, total) in enumerate(zip(question.corpus.chunks, totals)):
        if total > scores[chunk.number] or not scores[chunk.number]:
            scores[chunk.number], best_copy[chunk.number] = total, place
    if not any(scores):
        return _no_match("contextual", question)
    # Much of a long question is incidental wording, so the best score is a less certain guide.
    widening = min(0.5, 0.025 * max(0, len(question.query.split()) - 10))
    threshold = max(scores) - question.settings.contextual_margin * (1 + widening)
    wanted = [i for i, score in enumerate(scores) if score >= threshold and score > 0]
    wanted.sort(key=lambda i: -scores[i])

    def evidence(i: int) -> tuple[Signal, ...]:
        values = [(name, signals[name][best_copy[i]], w) for name, w in _WEIGHTS.items()]
        return tuple(Signal(name, value, w, w * value) for name, value, w in values)

    return _Ranking("contextual", scores, threshold, wanted, signals=evidence)


def _signals(question: _Question) -> dict[str, list[float]]:
    """Return each signal of _WEIGHTS, for each of `corpus.chunks`."""
    corpus, asked = question.corpus, set(question.postings)
    numbers = [chunk.number for chunk in corpus.chunks]
    echoes = _find_echoes(question)

    def without_echoes(values: list[float]) -> list[float]:
        # An echo outscores any answer, so it may equal the best but never sets it. It may also be
        # a terse answer, which is why it is held down to the best and no further.
        best = max([x for i, x in zip(numbers, values) if i not in echoes], default=0.0)
        return [x if x < best else best for x in values]

    def relative(values: list[float]) -> list[float]:
        capped = without_echoes(values) if echoes else values
        capped = capped if any(capped) else values
        best = max(capped) or 1
        return [value / best for value in capped]

    match = relative([question.bm25[i] for i in numbers])
    ends = list(accumulate(map(len, corpus.by_page.values())))
    nearby = [x for start, end in zip([0, *ends], ends) for x in _smooth(match[start:end])]

    held = Counter(chain.from_iterable(question.postings.values()))
    covered: list[float] = [held.get(i, 0) for i in numbers]
    place = 0
    for title, _, count in corpus.headings:
        for term in title & asked:  # A term in the title counts for the chunks that lack it.
            for at in range(place, place + count):
                covered[at] += numbers[at] not in question.postings[term]
        place += count

    phrases = corpus.search.phrases(question.query)
    found = Counter(chain.from_iterable(phrases))
    shares = {i: count / (len(phrases) + 1) for i, count in found.items()}
    phrased = [shares.get(i, 0.0) for i in numbers]
    return {
        "match": [value * value for value in match],
        "nearby": relative(nearby),
        "coverage": relative(covered),
        "phrases": without_echoes(phrased) if echoes else phrased,
        "headings": _heading_signal(question),
    }


def _heading_signal(question: _Question) -> list[float]:
    """Return the share of the title's terms that are asked, plus the same for the heading.

    With `sections`, many entries have names of one word, which would always earn in full. There it
    is the share of the query, by idf, that the whole path holds.
    """
    asked, count_of_chunks = set(question.postings), len(question.bm25)
    holders = {term: len(postings) for term, postings in question.postings.items() if postings}
    idf = {
        term: math.log(1 + (count_of_chunks - n + 0.5) / (n + 0.5)) for term, n in holders.items()
    }
    whole = math.fsum(idf.values()) or 1
    values: list[float] = []
    for title, heading, count in question.corpus.headings:
        if asked.isdisjoint(title) and asked.isdisjoint(heading):
            value = 0.0
        elif question.settings.sections:
            value = math.fsum(idf[term] for term in idf if term in title or term in heading) / whole
        else:
            value = len(title & asked) / (len(title) or 1) + len(heading & asked) / (
                len(heading) or 1
            )
        values += [value] * count
    return values


def _find_echoes(question: _Question) -> set[int]:
    """Return the chunks that mostly repeat the question. An echo passes two tests.

    For "red fox", the text "red fox den" has a match for every 20 characters, and over half of
    its terms are asked. "red fox" before 40 dashes fails the first test, "red fox at dawn, asleep"
    the second.
    """
    corpus = question.corpus
    matches: Counter[int] = Counter()
    for postings in question.postings.values():
        matches.update(postings)
    echoes = set()
    for i, count in matches.items():
        if 20 * count >= len(corpus.texts[i]):  # about one word in three; prose stops here
            own = corpus.search.terms(corpus.texts[i], starts=False)
            if 2 * sum(term in question.postings for term in own) > len(own):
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


def _find_headings(corpus: _Corpus) -> list[tuple[set[str], set[str], int]]:
    """Return (title's terms, heading's terms, count) for each run of chunks under one heading.

    A chunk's heading is the last before its middle, or with `sections` its whole path.
    """

    @functools.cache
    def terms(text: str) -> set[str]:
        return set(corpus.search.terms(text, starts=False)) if text else set()

    found = []
    for page, group in groupby(corpus.chunks, lambda chunk: chunk.page):
        if corpus.settings.sections:
            paths = [chunk.section for chunk in group]
        else:
            marks = [match for match in _MARKDOWN_HEADING.finditer(page.text) if match["heading"]]
            starts, names = [m.start() for m in marks], ["", *(m["heading"] for m in marks)]
            paths = [(names[bisect(starts, (c.start + c.end) // 2)],) for c in group]
        for path, run in groupby(paths):
            found.append((terms(page.title[:200]), set().union(*map(terms, path)), len(list(run))))
    return found


# ---- Model modes: whatever raises here leads to keyword mode ------------------------------------


def _by_jev(question: _Question) -> _Ranking:
    """Keep what Jev rates at `jev_min_score` or more."""
    client = question.settings.jev
    if client is None:
        raise _ModelError("TYPESAFE_API_KEY or TYPESAFE_BASE_URL is not set")
    sent = _shortlist(question)
    return _cut(
        question, sent, _ask_server(client.score, question, sent), question.settings.jev_min_score
    )


def _by_reranker(question: _Question) -> _Ranking:
    """Keep what a cross-encoder scores within `rerank_margin` logits of its best."""
    settings = question.settings
    if settings.rerank is None:
        raise _ModelError("RERANK_URL is not set")
    sent = _shortlist(question, _RERANK_SHORTLIST)
    ask = _ask_server if _is_clients(settings.rerank, "Reranker") else _ask_function
    logits = _to_logits(ask(settings.rerank, question, sent), settings.rerank_scale)
    best = max((x for x in logits.values() if x is not None), default=0)
    floor = -math.inf if settings.scorer_threshold is None else settings.scorer_threshold
    return _cut(question, sent, logits, max(best - settings.rerank_margin, floor))


_RERANK_SHORTLIST = 32  # A cross-encoder on a CPU reads only a few chunks a second.


def _to_logits(answers: _Answers, scale: str) -> _Answers:
    """logit = ln(p / (1 - p)). On the scale "auto", scores are p if all are from 0 to 1."""
    all_are_p = all(0 <= x <= 1 for x in answers.values() if x is not None)
    if scale == "probabilities" and not all_are_p:
        raise _ModelError("rerank_scale is probabilities, but a score is outside 0 to 1")
    if scale == "logits" or not all_are_p:
        return answers
    tiny = 1e-9  # keeps 0 and 1 finite
    return {
        i: p if p is None else math.log((p + tiny) / (1 - p + tiny)) for i, p in answers.items()
    }


def _by_scorer(question: _Question) -> _Ranking:
    """Keep what the caller's function scores at `scorer_threshold` or more."""
    settings = question.settings
    if settings.scorer is None:
        raise _ModelError("scorer is not set")
    sent = _shortlist(question)
    return _cut(
        question, sent, _ask_function(settings.scorer, question, sent), settings.scorer_threshold
    )


def _by_embeddings(question: _Question) -> _Ranking:
    """Keep what is over the threshold. cosine = a . b / (|a| |b|), or a . b for unit vectors."""
    settings = question.settings
    if settings.embed is None:
        raise _ModelError("embed is not set")
    sent = _shortlist(question)
    asked, vectors = question.corpus.vectors.get(question, sent)
    if not any(asked) or any(len(vector) != len(asked) for vector in vectors.values() if vector):
        raise _ModelError("the query's vector is zero, or differs in length from the chunks'")
    cosines = {i: math.fsum(map(operator.mul, x, asked)) if x else None for i, x in vectors.items()}
    threshold = settings.similarity_threshold
    if settings.relative_similarity is not None:
        best = max((x for x in cosines.values() if x is not None), default=0)
        # A hair under, so that a cosine of exactly that share is over the threshold.
        threshold = max(threshold, math.nextafter(settings.relative_similarity * best, -math.inf))
    return _cut(question, sent, cosines, threshold, operator.gt)


def _pass_all(question: _Question) -> _Ranking:
    count = len(question.bm25)
    return _Ranking("none", [None] * count, None, list(range(count)))


class _Mode(NamedTuple):
    rank: Callable[[_Question], _Ranking]
    cap: Callable[[Settings], int | None]  # the most passages, unless `max_passages` says
    is_model: bool = False
    server: str = ""  # the variables that choose its server
    key: str = ""


_MODES = {
    "keyword": _Mode(_by_keyword, lambda settings: settings.keyword_max_passages),
    "contextual": _Mode(_in_context, lambda settings: settings.keyword_max_passages),
    "none": _Mode(_pass_all, lambda settings: None),
    "jev": _Mode(
        _by_jev, lambda _: 10, True, "TYPESAFE_BASE_URL and JEV_MODEL", "TYPESAFE_API_KEY"
    ),
    "embeddings": _Mode(
        _by_embeddings, lambda _: 10, True, "EMBEDDING and its BASE_URL", "OPENAI_API_KEY"
    ),
    "custom": _Mode(_by_scorer, lambda _: 10, True),
    "rerank": _Mode(
        _by_reranker, lambda _: 10, True, "RERANK_URL and RERANK_MODEL", "RERANK_API_KEY"
    ),
}

_Answers = Mapping[
    int, Optional[float]
]  # by chunk. None is a refusal; one that ran late is absent.


class _ModelError(Exception):
    """A model's answer cannot be used."""


def _shortlist(question: _Question, default: int | None = None) -> list[int]:
    """Return the chunks to send to the model, best first by BM25."""
    scores, size = question.bm25, question.settings.shortlist or default
    # BM25 cannot rank what it scores as zero, so those follow from each page in turn.
    spare = [i for i in _in_turn(question.corpus.by_page.values()) if not scores[i]]
    sent = [*(i for i in _best_first(scores) if scores[i]), *spare]
    if size and size < len(sent):
        if not question.settings.shortlist:
            how = "BM25's best" if any(scores) else "the pages' opening"
            which = f"{how} {size} of {len(sent):,} chunks"
            question.note("shortlisted", f"the model was sent {which}; raise shortlist for more")
            sent = sent[:size]
        elif any(scores):
            sent = sent[:size]
        else:
            why = "no chunk shares a term with the query, so the model was sent all of them"
            question.note("shortlist_skipped", why)
    question.progress(0, len(sent))
    return sent


def _ask_function(
    score: Callable[..., Iterable[float]], question: _Question, sent: list[int]
) -> _Answers:
    """Ask a function of the caller's. It answers all or nothing, so it gets them in page order."""
    texts = [question.corpus.texts[i] for i in sorted(sent)]
    return _pair(sorted(sent), _finite(score(question.query, texts)))


def _ask_server(score: Callable[..., Any], question: _Question, sent: list[int]) -> _Answers:
    """Ask a client, best first. If time runs out, return the answers that it has."""
    texts = [question.corpus.texts[i] for i in sent]
    try:
        return _pair(
            sent, score(question.query, texts, usage=question.usage, progress=question.progress)
        )
    except Exception as error:
        answers = _answers_in(error, sent)
        _require_enough(answers, error, question, sent)
        return answers


def _pair(sent: list[int], scores: Sequence[float | None]) -> _Answers:
    if len(scores) != len(sent):
        raise _ModelError(f"{len(scores)} scores came back for {len(sent)} chunks")
    return dict(zip(sent, scores))


def _answers_in(error: Any, sent: list[int]) -> dict[int, Any]:
    return {sent[i]: x for i, x in error.answers.items()} if _is_clients(error, "JevError") else {}


def _require_enough(
    answered: Container[int], error: Any, question: _Question, sent: list[int]
) -> None:
    """Raise `error`, unless nothing broke and the model has seen all that keyword mode would keep.

    Then the fallback could add nothing that the model has not judged.
    """
    most = _max_passages("keyword", question.settings)
    needed = {*(_keyword_choice(question) or sent[:most])}.intersection(sent)
    if not (
        _is_clients(error, "JevError") and error.unfinished and all(i in answered for i in needed)
    ):
        raise error


def _keyword_choice(question: _Question) -> list[int]:
    settings = question.settings
    most = _max_passages("keyword", settings)
    return list(bm25.above_threshold(question.bm25, settings.keyword_threshold)[:most])


def _cut(
    question: _Question,
    sent: list[int],
    answers: _Answers,
    threshold: float | None,
    clears: Callable[[float, float], bool] = operator.ge,
) -> _Ranking:
    """Keep what clears the model's threshold, then any refused chunk that keyword mode would."""
    scored = {i: score for i, score in answers.items() if score is not None}
    refused = answers.keys() - scored.keys()
    ranked = sorted(scored, key=lambda i: (-scored[i], i))
    wanted = [i for i in ranked if threshold is None or clears(scored[i], threshold)]
    if refused:
        why = question.usage.refusal or "no reason was given"
        refusals = f"{len(refused)} of {len(answers)} chunks were refused ({why})"
        if len(refused) > len(scored):
            raise _ModelError(f"{refusals}; lower chunk_size, unless the query is the cause")
        question.note("partial_scores", f"{refusals}; keyword mode judged those")
        wanted += [i for i in _keyword_choice(question) if i in refused]
    if len(answers) < len(sent):
        done = f"{len(scored):,} of {len(sent):,} chunks, BM25's best, were scored by the deadline"
        question.note("partial_scores", f"{done}; raise JEV_DEADLINE for the rest")
    if not wanted:
        wanted = [] if question.settings.allow_empty else ranked[:1]
        kept = "the best one was kept alone" if wanted else "nothing was kept"
        question.note("below_threshold", f"no chunk clears {threshold:g}, so {kept}")
    everything = range(len(question.bm25))
    reasons = dict.fromkeys(everything, "not_shortlisted")
    reasons.update(dict.fromkeys(sent, "deadline"))
    reasons.update({i: "refused" if i in refused else "below_threshold" for i in answers})
    scores = [scored.get(i) for i in everything]
    return _Ranking(question.corpus.mode, scores, threshold, wanted, reasons)


_QUERY = -1  # stands for the query among chunks' numbers


class _Vectors:
    """The chunks' unit vectors. Each chunk is embedded once, however many threads ask."""

    def __init__(self, known: Mapping[int, Sequence[float] | None] | None = None) -> None:
        self.lock = threading.Lock()  # guards both of the fields below
        self.known = dict(known or {})  # None if the server refused the chunk
        self.failure: list[Exception] = []  # the latest, in a new list each time

    def __reduce__(self) -> tuple[object, ...]:
        return _Vectors, (dict(self.known),)  # A copy gets the vectors, and a lock of its own.

    def get(
        self, question: _Question, sent: list[int]
    ) -> tuple[Sequence[float], dict[int, Sequence[float] | None]]:
        """Return the query's vector, and those of these chunks that came in time.

        Say that threads A and B need the same chunks. A takes the lock and embeds them. B then
        finds none missing, and embeds only its query. If A failed, B sees that `failure` changed
        while it waited, and makes do with what A got, or fails too. Otherwise each thread in turn
        would wait out a deadline.
        """
        asked, failure_before = None, self.failure
        with self.lock:
            missing = [i for i in sent if i not in self.known]
            if missing and self.failure is not failure_before:
                _require_enough(self.known, self.failure[0], question, sent)
            elif missing:
                try:
                    found = _embed(question, missing)
                except Exception as error:  # What was paid for stays, even after a failure.
                    found, self.failure = _answers_in(error, _query_first(missing)), [error]
                asked = found.pop(_QUERY, None)
                self.known.update({i: x and _unit(x) for i, x in found.items()})
                if self.failure is not failure_before:
                    _require_enough(self.known, self.failure[0], question, sent)
        if asked is None:
            asked = _embed(question, [])[_QUERY]
        return _unit(asked), {i: self.known[i] for i in sent if i in self.known}


def _query_first(chunks: list[int]) -> list[int]:
    """Put the query in the first request of 32 texts, since nothing can be scored without it."""
    return [*sorted(chunks[:31]), _QUERY, *chunks[31:]]


def _embed(question: _Question, chunks: list[int]) -> dict[int, Any]:
    """Return the vectors of these chunks and of the query."""
    settings, model = question.settings, question.settings.embed
    is_server = _is_clients(model, "Embedder")
    order = _query_first(chunks) if is_server else [*sorted(chunks), _QUERY]
    query, prefix = settings.query_prefix + question.query, settings.passage_prefix
    texts = [query if i == _QUERY else prefix + question.corpus.texts[i] for i in order]
    if is_server:  # One call, so that one deadline holds.
        vectors = model(texts, usage=question.usage, progress=question.progress)
    elif hasattr(model, "embed_documents"):
        vectors = [*(model.embed_documents(texts[:-1]) if chunks else []), model.embed_query(query)]
    else:
        vectors = list(model(texts))
    if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
        raise _ModelError("the embedder must give one vector for each text, all one length")
    return dict(zip(order, map(_finite, vectors)))


def _unit(numbers: Sequence[float]) -> Sequence[float]:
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


def _remedy(error: Any, mode: str) -> str:
    """Name the setting that would get past a server's failure."""
    if not _is_clients(error, "JevError"):
        return ""
    if error.status in (408, 429, 504):
        return " (raise JEV_DEADLINE, or lower shortlist)"
    if error.status in (401, 402, 403) or "API key" in str(error):
        return f" (check {_MODES[mode].key})"
    return " (shorten the query)" if error.status == 413 else f" (check {_MODES[mode].server})"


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
    questions = []
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise ValueError("searches must be a list of (sub_query, pages) pairs")
        query, pages = pair
        if id(pages) not in corpora:
            corpora[id(pages)] = _Corpus(pages, replace(settings, budget=None))
        questions.append(_Question(query, corpora[id(pages)]))
    results = _select_all(questions)
    if settings.budget and not _fits(
        dict.fromkeys(chain(*_share_passages(results, questions))), settings
    ):
        # The budget will cut, so small input that is over its share must be ranked after all.
        share = replace(settings, budget=max(1, settings.budget // len(pairs)))
        for n, question in enumerate(questions):
            if question.corpus.mode == "none":
                ranked = _Question(question.query, _Corpus(question.corpus.pages, share))
                (results[n],) = _select_all([ranked])
                question.notes += [note for note in ranked.notes if note not in question.notes]
    notes = [note for question in questions for note in question.notes]
    chunks = _fit_all(
        _share_passages(results, questions), settings, lambda *note: notes.append(Note(*note))
    )
    _log_notes(notes)
    return _format(_join(chunks, settings))


def _select_all(questions: list[_Question]) -> list[list[_Chunk]]:
    """Select for each. Only Jev's run side by side: a caller's model may not bear threads."""
    abandoned = threading.Event()

    def progress(done: int, total: int) -> None:
        if abandoned.is_set():
            raise KeyboardInterrupt

    def select(question: _Question) -> list[_Chunk]:
        question.progress = progress
        return _drop_copies(_rank(question), question)

    if not any(question.corpus.mode == "jev" for question in questions):
        return list(map(select, questions))
    with ThreadPoolExecutor(64) as pool:  # as many as one host may have in flight
        try:
            return list(pool.map(select, questions))
        finally:
            abandoned.set()  # After Ctrl-C, this ends the other threads' requests.


def _share_passages(results: list[list[_Chunk]], questions: list[_Question]) -> list[list[_Chunk]]:
    """Replace each chunk by the first that says the same, or by its page if that passed whole."""
    whole = [c for q, chunks in zip(questions, results) if q.corpus.mode == "none" for c in chunks]
    earlier: dict[bytes, list[_Chunk]] = {}

    def source(chunk: _Chunk) -> tuple[str, str]:
        return chunk.page.url, chunk.page.title

    def stand_in(chunk: _Chunk, question: _Question) -> _Chunk:
        if question.corpus.mode != "none":
            chunk = next(
                (w for w in whole if source(w) == source(chunk) and chunk.text in w.text), chunk
            )
        alike = earlier.setdefault(_gist(chunk.text), [])
        for other in alike:
            same = (source(other), other.text) == (source(chunk), chunk.text)
            if (same or question.settings.dedupe) and _covers(other, chunk, question):
                return other
        alike.append(chunk)
        return chunk

    return [[stand_in(chunk, q) for chunk in chunks] for q, chunks in zip(questions, results)]


def _fit_all(
    results: list[list[_Chunk]], settings: Settings, note: Callable[[str, str], None]
) -> list[_Chunk]:
    """Print each passage where it first appears. The budget takes it at its best rank anywhere.

    For the results [a, b, c] and [c, d], the context is a b c d. The budget takes the first of
    each, then the second: a c b d. So with room for two, it prints a c.
    """
    place = {chunk: n for n, chunk in enumerate(dict.fromkeys(chain(*results)))}

    def in_order(chunks: list[_Chunk]) -> list[_Chunk]:
        return sorted(chunks, key=lambda c: place.get(c, 0))  # A shortened one stands alone.

    return in_order(_fit_budget(_in_turn(results), settings, note, in_order))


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
    section: tuple[str, ...] = ()  # with `sections`, the headings above it, outermost first
    line: int = 1  # the line of its page on which it starts
    header: str = ""  # with `sections`, its table's first row, which its record shows too


_REASONS = {
    "below_threshold": "under the threshold",
    "repeated_text": "it matches by a site's banner, which the context already has",
    "max_passages": "the limit on passages was reached",
    "budget": "the budget was spent",
    "duplicate": "a copy of other text",
    "not_shortlisted": "not on BM25's shortlist",
    "deadline": "the deadline passed before the model scored it",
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
    unmatched: list[str] = field(default_factory=list)  # the query's words that no page holds

    if not TYPE_CHECKING:  # or else mypy would allow any attribute

        def __getattribute__(self, name: str) -> Any:
            """Work out `dropped` and `unmatched` when first read. Most callers never do."""
            value = object.__getattribute__(self, name)
            if isinstance(value, functools.partial):
                value = vars(self)[name] = value()
            return value

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in vars(self)}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"unmatched": [], **state})  # Version 0.1.0 pickled none.

    def explain(self, *, width: int = 80) -> str:
        """Draw the decision for a terminal that is `width` columns wide."""
        return _explain(self, max(width, 40))


def _report(
    question: _Question, ranking: _Ranking, capped: list[_Chunk], kept: list[_Chunk]
) -> Selection:
    """Put the decision and its evidence together. Nothing is decided here."""
    _log_notes(question.notes)
    joined = _join(kept, question.settings)
    later: Any = functools.partial  # See `Selection.__getattribute__`.
    return Selection(
        query=question.query,
        mode=ranking.mode,
        context=_format(joined),
        passages=_passages(dict.fromkeys(joined), ranking, question),
        dropped=later(_dropped, question, ranking, capped, kept),
        threshold=None if ranking.threshold == -math.inf else ranking.threshold,
        notes=question.notes,
        usage=Usage(*(getattr(question.usage, f.name) for f in fields(Usage))),
        input_chars=sum(page.length for page in question.corpus.pages),
        unmatched=later(_unmatched, question),
    )


def _dropped(
    question: _Question, ranking: _Ranking, capped: list[_Chunk], kept: list[_Chunk]
) -> list[Passage]:
    """Return every chunk that was not kept, with its reason. Copies come last."""
    reasons = {**ranking.reasons, **dict.fromkeys(ranking.wanted, "max_passages")}
    decided = {**question.redundant, **dict.fromkeys(capped, "budget")}
    left_out: dict[_Chunk, str | None] = {}
    for i in _best_first(ranking.scores):
        copies = question.corpus.copies[i]
        for chunk in copies:
            stands_for_all = chunk is copies[0] and not any(c in decided for c in copies)
            usual = reasons.get(i, "below_threshold") if stands_for_all else "duplicate"
            left_out[chunk] = decided.get(chunk, usual)
    starts = {(chunk.page.number, chunk.start) for chunk in kept}  # The budget may move an end.
    left_out = {c: why for c, why in left_out.items() if (c.page.number, c.start) not in starts}
    return sorted(_passages(left_out, ranking, question), key=lambda p: p.reason == "duplicate")


def _passages(
    chunks: Mapping[_Chunk, str | None], ranking: _Ranking, question: _Question
) -> list[Passage]:
    """Give each chunk its reason, if it has one, and its score in parts."""
    terms = question.corpus.search.explain(question.query, [chunk.number for chunk in chunks])
    passages = []
    for (chunk, reason), parts in zip(chunks.items(), terms):
        page, i = chunk.page, chunk.number
        place = chunk.text, page.url, page.title, page.number, chunk.start, chunk.end
        evidence = ranking.scores[i], tuple(parts), ranking.signals(i)
        if reason == "duplicate":
            evidence = None, (), ()
        passages.append(Passage(*place, *evidence, reason, chunk.section, chunk.line, chunk.header))
    return passages


_TYPED_WORD = re.compile(
    rf"[{_UNSPACED}]+|(?:--?|%)?[^\W{_UNSPACED}]"
    rf"(?:[^\s(),;\[\]=\"，。、？！{_UNSPACED}]|,(?=\d))*"
)


def _unmatched(question: _Question) -> list[str]:
    """Return the query's words, as typed, that no page holds."""
    return [word for word in _unscored_words(question) if not question.corpus.unscored.holds(word)]


def _unscored_words(question: _Question) -> list[str]:
    """Return the query's words that no scorer could see. Lone letters are passed over."""
    words = [word.rstrip(".:?!'`*’”»؟।") for word in _TYPED_WORD.findall(question.query)]
    words = [word for word in dict.fromkeys(words) if not re.fullmatch("[A-Za-z]", word)]
    return [word for word in words if not question.corpus.search.holds(word)]


def _best_first(scores: Sequence[float | None]) -> list[int]:
    keys = [math.inf if score is None else -score for score in scores]
    return sorted(range(len(keys)), key=keys.__getitem__)  # stable, so ties go to the earlier


def _log_notes(notes: list[Note]) -> None:
    """Warn of each fallback and skipped file, and once however many pages the cap cut."""
    cut = list(dict.fromkeys(note for note in notes if note.code == "page_truncated"))
    if cut:
        summary = f"max_page_chars cut {len(cut):,} of the pages: {cut[0].message}"
        _log.warning("page_truncated: %s", _printable(summary))
    for note in notes:
        level = logging.WARNING if note.code in ("fallback", "file_skipped") else logging.INFO
        _log.log(level, "%s: %s", note.code, _printable(note.message))


# ---- Settings -----------------------------------------------------------------------------------


def _setting(
    default: object,
    help: str,
    low: float = 0,
    high: float = math.inf,
    variable: str = "",
    only: str = "",
) -> Any:
    """Declare a setting. Its checks, its flag and its variable all come from this and its type.

    If `only` one mode uses it, a bad value of its variable does not stop the others.
    """
    about = {"help": help, "low": low, "high": high, "variable": variable, "only": only}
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
        1.5, "keep Jev scores from this up", high=3, variable="JEV_MIN_SCORE", only="jev"
    )
    similarity_threshold: float = _setting(
        0.42,
        "keep cosines above this",
        low=-1,
        high=1,
        variable="SIMILARITY_THRESHOLD",
        only="embeddings",
    )
    jev: Any = None  # a jev_client.JevClient
    embed: Any = _model("a function texts -> vectors, for embeddings mode")
    scorer: Callable[[str, list[str]], Iterable[float]] | None = _model(
        "a function (query, texts) -> scores, for custom mode"
    )
    scorer_threshold: float | None = _setting(
        None, "keep its or a reranker's scores from this up", low=-math.inf
    )
    shortlist: int | None = _setting(None, "send a model only BM25's best N chunks", low=1)
    tokenize: Callable[[str], Iterable[str]] = _setting(bm25.tokenize, "a function text -> terms")
    dedupe: bool = _setting(True, "keep copies and repeats")
    budget: int | None = _setting(None, "the most characters, or units of measure", low=1)
    measure: Callable[[str], float] = _setting(len, "a function text -> size, for the budget")
    allow_empty: bool = _setting(False, "when nothing qualifies, give nothing and not a best guess")
    sections: bool = _setting(False, "follow headings, code and tables, and name each section")
    rerank: Any = _model("a function (query, texts) -> scores, in place of a rerank server")
    rerank_margin: float = _setting(4.0, "keep scores this many logits from the best")
    rerank_scale: str = _setting(
        "auto",
        "what a reranker gives: logits, probabilities or auto",
        variable="RERANK_SCALE",
        only="rerank",
    )
    relative_similarity: float | None = _setting(
        None, "keep only cosines of this share of the best", high=1
    )
    query_prefix: str = _setting("", "put before the query, for the embedder")
    passage_prefix: str = _setting("", "put before each chunk, for the embedder")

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
        has_jev = _env("TYPESAFE_API_KEY") or _env("TYPESAFE_BASE_URL")
        if (
            mode == "auto"
            and _env("RERANK_URL")
            and not (values.get("jev") or _env("TYPESAFE_BASE_URL"))
        ):
            values["mode"] = mode = "rerank"  # A server that you named comes before a hosted one.
        elif mode == "auto" and values.get("jev", has_jev):
            mode = "jev"
        if "jev" not in values and has_jev:
            values["jev"] = _jev_from_env() if mode == "jev" else _IdleJev()
        if "embed" not in values and mode == "embeddings":
            values["embed"] = _embedder_from_env()
        if "rerank" not in values and mode == "rerank" and _env("RERANK_URL"):
            values["rerank"] = _reranker_from_env()
        if not (mode == "jev" and values.get("jev")):
            values.setdefault("chunk_size", cls.chunk_size)  # Its variable is for Jev alone.
        for setting in fields(cls):
            if setting.name not in values and _env(setting.metadata.get("variable", "")):
                try:
                    values[setting.name] = _env_setting(setting, values)
                except ValueError:
                    is_used = mode != "none" or setting.name == "max_page_chars"
                    if is_used and setting.metadata["only"] in ("", mode):
                        raise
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
    if name == "rerank_scale":
        good, wanted = value in ("auto", "logits", "probabilities"), "logits, probabilities or auto"
    elif name == "jev":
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


def _env_setting(setting: Field[Any], values: Mapping[str, Any]) -> object:
    variable = setting.metadata["variable"]
    if _kind(setting) is not str:
        return _env_number(setting.name, variable, *_range(setting, values))
    _check_setting(setting, _env(variable).lower(), values)
    return _env(variable).lower()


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


def _reranker_from_env() -> Any:
    names = {"url": "RERANK_URL", "model": "RERANK_MODEL", "api_key": "RERANK_API_KEY"}
    options = {option: _env(variable) for option, variable in names.items()}
    return _client("Reranker", "RERANK_URL and RERANK_API_KEY", **options)


def _embedder_from_env() -> Any:
    provider, model = _embedding_model()
    key, variables = _env("OPENAI_API_KEY"), "OPENAI_BASE_URL, OPENAI_API_BASE and OPENAI_API_KEY"
    url = _env("OPENAI_BASE_URL") or _env("OPENAI_API_BASE")
    if provider == "custom":
        url = url or "http://localhost:1234/v1"
    elif provider == "ollama":
        key, variables = "", "OLLAMA_BASE_URL"
        url = _env("OLLAMA_BASE_URL").rstrip("/").removesuffix("/v1") + "/v1"
    # GPT Researcher lets these send the text elsewhere. We cannot follow them, so we send nothing.
    unusable = {
        "EMBEDDING_KWARGS": re.search("(?i)base|url|host|endpoint|proxy", _env("EMBEDDING_KWARGS")),
        "OPENAI_PROXY": provider != "ollama" and _env("OPENAI_PROXY"),
        "OPENAI_API_TYPE": not url and "azure" in _env("OPENAI_API_TYPE").lower(),
        "CONFIG_PATH": not url and _env("CONFIG_PATH") not in ("", "default"),  # It may name any.
    }
    if not (url or _env("EMBEDDING") or _env("EMBEDDING_PROVIDER")):  # OpenAI, by default only
        unusable.update({name: _env(name) for name in ("OLLAMA_BASE_URL", "AZURE_OPENAI_ENDPOINT")})
    for variable in filter(unusable.get, unusable):
        remedy = "name your server with EMBEDDING and its base URL, or unset it"
        raise ValueError(
            f"{variable} may route embeddings in a way that we cannot follow; {remedy}"
        )
    return _client("Embedder", variables, model=model, api_key=key, base_url=url)


def _embedding_model() -> tuple[str, str]:
    """Return the provider and the model. As in GPT Researcher, the older variables win."""
    if provider := _env("EMBEDDING_PROVIDER").lower():
        models = {
            "openai": "text-embedding-3-large",
            "custom": _env("OPENAI_EMBEDDING_MODEL") or "custom",
            "ollama": _env("OLLAMA_EMBEDDING_MODEL"),
        }
        if not models.get(provider):
            wanted = "openai, custom, or ollama with OLLAMA_EMBEDDING_MODEL"
            raise ValueError(f"EMBEDDING_PROVIDER must be {wanted}, not {provider!r}")
        return provider, models[provider]
    if not _env("EMBEDDING") and _env("OLLAMA_EMBEDDING_MODEL"):
        return "ollama", _env("OLLAMA_EMBEDDING_MODEL")
    setting = _env("EMBEDDING") or "openai:text-embedding-3-small"
    provider, _, model = (part.strip() for part in setting.partition(":"))
    if provider.lower() not in ("openai", "custom", "ollama") or not model:
        raise ValueError(f"EMBEDDING must be openai:, custom: or ollama:MODEL, not {setting!r}")
    return provider.lower(), model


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
        return p.score >= threshold and p.reason != "below_threshold"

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
            path = _clip(" > ".join(p.section), width - 20, tail=True)
            details = [
                f"dropped: {_REASONS[p.reason]}" if p.reason else "",
                f"line {p.line:,}{': ' * bool(path)}{path}" if path or p.line > 1 else "",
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
    if selection.unmatched:
        footer.append(f"No page holds: {', '.join(selection.unmatched)}")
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


_MAX_CHARS_READ = 250_000_000  # with markup, most of which is not kept
_HTML, _JSON = (".html", ".htm", ".xhtml"), (".json", ".jsonl", ".ndjson")


def read_pages(
    *paths: str | os.PathLike[str],
    encoding: str = "UTF-8",
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
) -> list[dict[str, str]]:
    """Return the pages in these files and folders, as dicts of `url`, `title` and `raw_content`.

    `include` and `exclude` are glob patterns. A file in a folder that cannot be read is skipped,
    with a logged warning. One that you named raises ValueError.
    """
    try:
        pages, notes = _load([os.fspath(path) for path in paths], encoding, include, exclude)
    except (TypeError, LookupError) as error:  # not a path, or no such encoding
        raise ValueError(str(error)) from None
    _log_notes(notes)
    return pages


def _load(
    paths: Iterable[str],
    encoding: str,
    include: Iterable[str],
    exclude: Iterable[str],
    on_file: Callable[[str, int], None] = lambda name, pages: None,
) -> tuple[list[dict[str, str]], list[Note]]:
    """Return the pages, and a note for each file that was skipped."""
    include, exclude = ([x] if isinstance(x, str) else list(x) for x in (include, exclude))
    pages: list[dict[str, str]] = []
    notes: list[Note] = []
    read = kept = 0

    def skip(name: str, cause: object) -> None:
        notes.append(Note("file_skipped", f"{name} was skipped: {cause}"))

    for path in paths:
        folder = path != "-" and os.path.isdir(path)
        for name in _walk(path, skip) if folder else [path]:
            inside = Path(os.path.relpath(name, path) if folder else name)
            if name != "-" and (
                _matches(inside, exclude, path) or not _matches(inside, include or ["*"], path)
            ):
                continue
            on_file(name, len(pages))
            where = "standard input" if name == "-" else name
            has_markup = inside.suffix.lower() in ("", *_HTML, *_JSON)
            room = _MAX_CHARS_READ - read if has_markup else _MAX_CHARS - kept
            try:
                text = _read_file(name, encoding, room + 1)
                found = _parse_file(name, text) if len(text) <= room else []
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                if not folder:
                    raise ValueError(f"{where}: {cause}") from None
                skip(name, cause)
                continue
            pages += found
            read, kept = read + len(text), kept + sum(len(page["raw_content"]) for page in found)
            if len(text) > room or kept > _MAX_CHARS or read > _MAX_CHARS_READ:
                limit = f"{_MAX_CHARS:,} characters of text, or {_MAX_CHARS_READ:,} with markup"
                raise ValueError(f"{where}: the input is over {limit}; exclude some files")
    return pages, notes


def _matches(path: Path, patterns: Iterable[str], top: str) -> bool:
    """Say whether a pattern matches a path inside `top`, a folder above it, or one name in it."""
    forms = [*path.parts, *(place.as_posix() for place in [path, *path.parents][:-1])]
    inside = [Path(x).as_posix().removeprefix(Path(top).as_posix() + "/") for x in patterns]
    return any(fnmatch.filter(forms, x) for p in inside for x in (p, p.replace("**/", "")))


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


def _read_file(name: str, encoding: str, most: int) -> str:
    with open(0 if name == "-" else name, encoding=encoding, closefd=name != "-") as file:
        if cast(io.BufferedReader, file.buffer).peek().startswith(b"%PDF-"):
            raise ValueError("it is a PDF; convert it to text first, for example with pdftotext")
        try:
            text = file.read(most)
        except UnicodeError:
            text = None
    # UTF-16 without a byte order mark can pass for UTF-8 that is half NULs.
    if text is None or text.count("\0") > 10 + len(text) // 10:
        raise ValueError(f"it is not {encoding} text; if it is text, name its --encoding")
    return text


def _parse_file(name: str, text: str) -> list[dict[str, str]]:
    """Go by the file's suffix, or by how it starts if it has none, as a pipe has not."""
    kind, text = Path(name).suffix.lower(), text.removeprefix("\ufeff")
    if not kind and re.match(r'\s*(\{\s*"|\[\s*[{"])', text):
        kind = ".json"
    elif not kind and _HTML_START.match(text):
        kind = ".html"
    if kind in _JSON:
        found = map(_page_fields, _parse_json(text))
        return [{"url": url, "title": title, "raw_content": text} for text, url, title in found]
    title, text = _HtmlText().read(text) if kind in _HTML else (_title(text), text)
    url, stem = ("", "") if name == "-" else (name, Path(name).stem)
    return [{"url": url, "title": _shorten(title or stem, _MAX_TITLE_CHARS), "raw_content": text}]


_HTML_START = re.compile(
    r"(?is)\s*(?:(?:<\?xml[^>]*>|<!--(?:(?!-->).)*-->)\s*)*<(?:!doctype\s+html|html|head|body)\b"
)
_FRONT_MATTER = re.compile(r"(?s)\s*(---|\+\+\+)[ \t\r]*\n(?=[^\s])(.*?)\n\1[ \t\r]*(?:\n|\Z)")


def _title(text: str) -> str:
    """Return the title in a text's YAML or TOML front matter, or else its opening heading."""
    if front := _FRONT_MATTER.match(text):
        if title := re.search(r"(?im)^title *[:=] *(?:[>|]-?\s)?\s*?(.*(?:\n +\S.*)*)", front[2]):
            words = " ".join(title[1].split())
            return re.sub(r"""^(["'])(.*)\1$""", r"\2", words)
        text = text[front.end() :]
    heading = re.match(r"\s*# (.+)", text)
    return heading[1].strip() if heading else ""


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
        pages += _pages_in(value) or ([] if value == [] else [value])
    return pages


def _pages_in(value: object, depth: int = 4) -> list[object]:
    """Return the pages that a list or a search reply holds, or none if `value` is itself a page."""
    if not depth or not isinstance(value, (list, dict)):
        return []
    if isinstance(value, list):
        groups = [isinstance(item, dict) and _pages_in(item, depth - 1) or [item] for item in value]
        return list(chain(*groups))
    get = _getter(value)
    inner = [x for x in (get("results"), get("pages")) if isinstance(x, list)]
    own = _values(value, _TEXT_KEYS + _EXCERPT_KEYS + _URL_KEYS, 0)
    if not (inner or get("markdown") or any(isinstance(x, str) for x in own)):
        inner = [x for x in value.values() if not isinstance(x, list) or dict in map(type, x)]
    groups = [_pages_in(x, depth - 1) or [x] for x in inner if not isinstance(x, str)]
    pages = [page for group in groups if any(_page_fields(p)[0] for p in group) for page in group]
    # One part with text may be a wrapper's, whose other parts give its URL and title.
    return [] if len(pages) == 1 and any(pages[0] is x for x in inner) else pages


_HIDDEN = {*"script style template svg title rt rp".split()}
_HEADINGS = {*"h1 h2 h3 h4 h5 h6".split()}
_RENDERED = _HIDDEN | _HEADINGS | {*"pre table dl dt dd sup sub del s strike".split()}
_BLOCKS = _HEADINGS | set(
    """p div section article main aside header footer nav ul ol dl table pre blockquote hr
    address center details dialog dir fieldset figure form hgroup menu search body""".split()
)
_LINES = {*"li dt tr caption figcaption legend option optgroup summary".split()}
_SPACED = {*"button label select textarea input td th mi mn mo".split()}
_BOXES = {*"note tip warning caution important admonition".split()}  # class names
_MAX_DEPTH = 40  # Deeper elements give their text, but no structure. So time stays linear.


class _Element:
    def __init__(self, tag: str, attrs: Iterable[tuple[str, str | None]] = ()) -> None:
        self.tag, self.attrs = tag, dict(attrs)
        self.parts: list[str] = []  # its text so far; none is empty
        self.holds_blocks = False  # a heading, a table or lines of code
        self.children: list[_Element] = []  # a table's rows, a row's cells, a list's terms


class _HtmlText(HTMLParser):
    """A page's text as Markdown. An open element gathers its text, and is rendered as it closes."""

    def read(self, markup: str) -> tuple[str, str]:
        """Return the title and the text."""
        self.title = ""
        self.opens_box = False  # the last start tag did
        self.open = [_Element("")]
        try:
            self.feed(markup)
        except (AssertionError, NotImplementedError) as error:  # how html.parser gives up
            raise ValueError(f"broken HTML on line {self.getpos()[0]}: {error}") from None
        # What is left is unfinished markup. close() can take quadratic time over it.
        self.handle_data(html.unescape(self.rawdata))
        while self.open[1:]:
            self.pop()
        return self.title, _tidy(self.open[0])

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # First close what a writer may leave open.
        if tag in _BLOCKS or tag in _LINES or tag in ("span", "br"):
            self.end("svg", "title")
        if tag in ("dt", "dd"):
            self.end("dt", "dd", within="dl")
        elif tag in ("rt", "rp", "rb"):
            self.end("rt", "rp")
        elif tag in _HEADINGS:
            self.end(*_HEADINGS)
            # As a heading, a box's "Note" would claim all the text after the box too.
            tag = "p" if self.opens_box else tag
        self.opens_box = not _BOXES.isdisjoint((dict(attrs).get("class") or "").split())
        if tag in ("tr", "td", "th") and self.is_in("table"):
            while self.open[-1].tag not in ("table", "tr" if tag != "tr" else "table"):
                self.pop()
            if tag != "tr" and self.open[-1].tag == "table":
                self.open.append(_Element("tr"))
            self.open.append(_Element(tag, attrs))
            return
        if tag == "img":  # Its `alt`, such as "Yes", stands for a cell that has no text.
            self.open[-1].attrs["alt"] = dict(attrs).get("alt")
        self.separate(tag)
        if tag in _RENDERED and (len(self.open) < _MAX_DEPTH or tag in ("script", "style")):
            self.open.append(_Element(tag))

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCKS or tag in _LINES:
            self.end("sup", "sub")
        if tag in _BLOCKS or tag in _LINES or tag in ("a", "span", "button"):
            self.end("svg")
        if tag in _HEADINGS:
            self.end(*_HEADINGS)
        elif tag == "ruby":
            self.end("rt", "rp")
        else:
            self.end(tag)
        self.separate(tag)

    def handle_data(self, data: str) -> None:
        parts = self.open[-1].parts
        if not self.is_in("pre"):
            data = re.sub("[ \t\r\n]+", " ", data)
            data = data.lstrip(" ") if parts and parts[-1][-1] in " \n" else data
        if data:
            parts.append(data)

    def separate(self, tag: str) -> None:
        parts = self.open[-1].parts
        if tag in _BLOCKS:
            parts.append("\n\n")
        elif tag == "br" or (tag in _LINES and parts and parts[-1][-1] != "\n"):
            parts.append("\n")
        elif tag in _SPACED:
            self.handle_data(" ")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        self.end(tag)

    def is_in(self, tag: str) -> bool:
        return tag in [element.tag for element in self.open]

    def end(self, *tags: str, within: str = "table") -> None:
        """Close the innermost of these tags and all inside it, unless it is outside `within`."""
        for depth, element in enumerate(reversed(self.open), 1):
            if element.tag in tags:
                for _ in range(depth):
                    self.pop()
            if element.tag in (*tags, within, "table"):
                return

    def pop(self) -> None:
        element, parent = self.open.pop(), self.open[-1]
        if element.tag in ("tr", "td", "th", "dt"):
            parent.children.append(element)
        is_code = element.tag == "pre" and "\n" in "".join(element.parts).strip()
        if element.holds_blocks or is_code or element.tag in (*_HEADINGS, "table"):
            parent.holds_blocks = True
        if element.tag == "title" and not self.is_in("svg"):
            self.title = self.title or " ".join(_tidy(element).split())
        if element.tag not in (*_HIDDEN, "tr", "td", "th") and (text := _render(element, parent)):
            parent.parts.append(text)


def _render(element: _Element, parent: _Element) -> str:
    tag, text = element.tag, _tidy(element)
    if tag == "table":
        return "\n".join([text, "", *_rows(element)]) + "\n\n"
    if not text:
        return " " if element.parts else ""
    if tag == "pre":
        code = "".join(element.parts).rstrip().lstrip("\r\n")
        fence = "`" * max(map(len, re.findall("`+", "`` " + code))) + "`"
        return f"{fence}\n{code}\n{fence}\n\n"
    if tag in _HEADINGS or tag == "dt":  # One line. If it was never closed, its first paragraph.
        first, gap, rest = text.partition("\n\n")
        mark = "" if tag == "dt" else "#" * int(tag[1]) + " "
        return f"{mark}{' '.join(first.split())}{gap}{rest}\n"
    if tag == "dd" and parent.children:
        return ": " + text.replace("\n", "\n  ") + "\n\n"
    if tag in ("dl", "dd"):
        return f"\n{text}\n\n"
    # The rest are inline. Unmarked, 10<sup>5</sup> would be 105, and <del>20</del>15 be 2015.
    space = " " * element.parts[-1][-1].isspace()
    if tag == "sub":
        return "_" * "".join(parent.parts[-1:])[-1:].isdigit() + text + space
    if tag == "sup":
        return (f"^{text}" if re.fullmatch(r"[-+−]?\w+|\[.*\]|\W", text) else f"^({text})") + space
    return f"~~{text}~~{space}"


def _rows(table: _Element) -> Iterator[str]:
    """Write each row as | a | b |, with every cell under its column."""
    reaching: dict[int, list[str]] = {}  # column -> what a cell above puts in the next rows
    one_column = all(len(row.children) < 2 for row in table.children)
    for row in table.children:
        texts = list(map(_tidy, row.children))
        if row.parts:
            yield from filter(None, [_tidy(row)])
        if one_column or row.holds_blocks or any(len(text) > 2_000 for text in texts):
            yield "\n" + "\n\n".join(texts) + "\n"  # This table only lays out the page.
            continue
        cells = {column: below.pop() for column, below in reaching.items()}
        reaching = {column: below for column, below in reaching.items() if below}
        column = 0
        for cell, text in zip(row.children, texts):
            text = " ".join((text or cell.attrs.get("alt") or "").split()).replace("|", "\\|")
            for _ in range(_span(cell, "colspan")):
                while column in cells:
                    column += 1
                cells[column] = text
                if (more := _span(cell, "rowspan") - 1) and column < 50:
                    reaching[column] = [text if len(text) <= 50 else ""] * more
                text = ""
        if any(cells.values()):
            yield "| " + " | ".join(cells.get(i, "") for i in range(max(cells) + 1)) + " |"


def _span(cell: _Element, name: str) -> int:
    digits = re.match(r"\s*([1-9][0-9]{0,3})", cell.attrs.get(name) or "")
    return min(int(digits[1]), 100) if digits else 1


def _tidy(element: _Element) -> str:
    lines = "\n".join(map(str.rstrip, "".join(element.parts).split("\n")))
    return re.sub("\n{3,}", "\n\n", lines).strip()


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
    for flag, verb in ("--include", "read only"), ("--exclude", "leave out"):
        add(flag, action="append", default=[], metavar="GLOB", help=f"{verb} files that match")
    add("--save-pages", metavar="FILE", help="also write the pages as JSON Lines, to ask again")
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


def _show(status: str) -> None:
    """Overwrite a terminal's last line."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{status}", end="", file=sys.stderr, flush=True)


def _read_input(options: dict[str, Any]) -> tuple[list[dict[str, str]], list[Note]]:
    """Read the pages, and save them if asked."""
    target = options["save_pages"]
    if target and not target.lower().endswith(_JSON):
        raise ValueError(
            "--save-pages needs a name that ends in .jsonl, so that it can be read back"
        )

    def on_file(name: str, pages: int) -> None:
        if target and os.path.realpath(name) == os.path.realpath(target):
            raise ValueError(f"--save-pages would overwrite {name}, which is part of the input")
        if pages:
            _show(f"reading: {pages:,} pages")

    choice = options["encoding"], options["include"], options["exclude"]
    pages, notes = _load(options["paths"] or ["-"], *choice, on_file)
    if target and pages:
        with open(target, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(json.dumps(page, ensure_ascii=False) + "\n" for page in pages)
    return pages, notes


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
    query, as_json, explain = options["query"], options["json"], options["explain"]
    given = {f.name: options[f.name] for f in fields(Settings) if f.name in options}
    _check_query(query)
    if as_json and explain:
        raise ValueError("choose one of --json and --explain")
    if not options["paths"] and os.isatty(0):
        raise ValueError("name a file or folder after the query, or pipe text in")
    if not _env("MAX_CONTENT_CHARS"):  # Whoever names a file means all of it.
        given.setdefault("max_page_chars", None)
    settings = Settings.from_env(**given)
    for name, mode in ("scorer", "custom"), ("embed", "embeddings"), ("rerank", "rerank"):
        if name in options and settings.mode != mode:
            raise ValueError(f"--{name} needs --mode {mode}")
    try:
        pages, notes = _read_input(options)
        corpus = _Corpus(pages, settings)
        corpus.notes[:0] = notes
        selection = _select(
            _Question(query, corpus, lambda n, total: _show(f"scoring: {n} of {total}"))
        )
    finally:
        _show("")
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
        if words := ", ".join(selection.unmatched):
            print(_printable(f"contextfilter: unmatched: no page holds: {words}"), file=sys.stderr)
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
