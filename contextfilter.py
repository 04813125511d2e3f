# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Choose which parts of some fetched pages an LLM gets to read.

    query + pages -> cap -> chunk -> score -> threshold -> drop copies -> budget -> context

A ranking that always fills its slots sends noise. A threshold lets the scorer say that nothing
else is worth reading. The method is GPT Researcher's.

>>> page = {"url": "zoo.txt", "raw_content": "Herons wade.\\n\\nOtters eat fish.\\n\\nOwls hoot."}
>>> tiny = Settings(chunk_size=20, passthrough_chars=0)
>>> [(p.text, p.start, p.end) for p in select_passages("otter diet", [page], tiny).passages]
[('Otters eat fish.', 14, 30)]

Ties go to the earlier chunk. Bad arguments raise ValueError. A bad page or a failing model does
not: it leaves a note. All network code is in jev_client.py.

A part of this file uses only the parts above it. Cut the file where a part starts, and what is
left is a whole module. So each part has its own imports.

    Part 1  the method, offline
    Part 2  models, the servers named in the environment, and build_context
    Part 3  choosing better: sections and contextual mode; and explain()
    Part 4  reading files, and the command line
"""

# ruff: noqa: E402

# ==== Part 1: the method, offline =================================================================

from __future__ import annotations

import atexit
import functools
import logging
import math
import numbers
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from itertools import chain, takewhile
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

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

    def __getstate__(self) -> dict[str, Any]:
        """Pickle pages, settings and vectors, in no private class. The rest is prepared again."""
        corpus = self._corpus
        pages = [{"url": p.url, "title": p.title, "text": p.text + p.rest} for p in corpus.given]
        vectors = dict(corpus.prepared.get("vectors", {}))
        return {"pages": pages, "settings": corpus.settings, "vectors": vectors}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_corpus" in state:
            self._corpus = _reopen(vars(state["_corpus"]))
        else:
            self._corpus = _Corpus(state["pages"], state["settings"])
            self._corpus.prepared["vectors"] = state["vectors"]


# ---- The pipeline -------------------------------------------------------------------------------


class _Corpus:
    """The work that needs no query: cap the pages, cut them into chunks, and index those."""

    def __init__(self, pages: Iterable[object], settings: Settings) -> None:
        self.settings = settings
        self.layout = _layout(settings)
        self.notes: list[Note] = []
        self.given = _cap_pages(pages, settings.max_page_chars, self.note)
        self.pages = [page for page in self.given if page.text.strip()]
        self.mode, chunks = _choose_mode(self)
        # Pages that pass whole are not scored, and all of them are kept.
        self.dedupe = settings.dedupe and self.mode != "none"
        self.chunks = _number(_within_limits(chunks), self.dedupe)
        self.copies: dict[int, list[_Chunk]] = {}  # by number; most hold one chunk
        self.by_page: dict[int, list[int]] = {}  # the numbers of each page's chunks
        for chunk in self.chunks:
            self.copies.setdefault(chunk.number, []).append(chunk)
            self.by_page.setdefault(chunk.page.number, []).append(chunk.number)
        self.texts = [copies[0].seen for copies in self.copies.values()]  # what gets scored
        self.search = bm25.BM25(self.texts, b=self.layout.b, tokenize=settings.tokenize)
        self.banners = _find_banners(self.pages)
        self.prepared: dict[str, Any] = {}  # what a mode keeps from one query to the next

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code, message))

    @functools.cached_property
    def unscored(self) -> bm25.BM25:
        """An index of what `search` lacks: titles, and text that no scorer sees whole or at all."""
        texts = [chunk.text for chunk in self.chunks if chunk.text not in chunk.seen]
        titles = [f"{page.title}\n{page.rest}" for page in self.pages]
        return bm25.BM25(titles + texts, tokenize=self.settings.tokenize)


class _Question:
    """One query to a corpus. It owns the notes and the usage that its selection will report."""

    def __init__(self, query: str, corpus: _Corpus) -> None:
        _check_query(query)
        self.query, self.corpus, self.settings = query, corpus, corpus.settings
        self.notes = list(corpus.notes)
        self.usage = SimpleNamespace(**vars(Usage()), refusal="")  # a model's client adds to it
        self.progress: Callable[[int, int], None] = lambda done, total: None  # and calls this
        self.page_counts: dict[int, dict[str, int]] = {}  # filled by `_page_counts`
        self.postings: dict[str, Mapping[int, int]] = corpus.search.postings(query)
        self.bm25: list[float] = corpus.search.scores(query)  # Every mode has a use for these.

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code, message))


def _select(question: _Question) -> Selection:
    ranking = _rank(question)  # score, threshold
    capped, copies = _drop_copies(ranking, question)  # and stop at the mode's cap
    kept = _fit_budget(capped, question.settings, question.note)
    return _report(question, ranking, kept, {**copies, **dict.fromkeys(capped, "budget")})


class _Ranking(NamedTuple):
    """One mode's verdict. A chunk goes by its number, which is its place in `corpus.texts`."""

    mode: str
    scores: Sequence[float | None]
    threshold: float | None
    wanted: list[int]  # what clears the threshold, best first
    reasons: Mapping[int, str] = {}  # why a chunk has no score
    signals: Callable[[int], tuple[Signal, ...]] = lambda i: ()  # a contextual score in parts


def _rank(question: _Question) -> _Ranking:
    ranking = _MODES[question.corpus.mode].rank(question)
    return question.corpus.layout.extend(ranking, question)


def _choose_mode(corpus: _Corpus) -> tuple[str, Iterable[_Chunk]]:
    """Return a key of _MODES, and the chunks for it. Small input never goes to a model."""
    pages, settings = corpus.pages, corpus.settings
    mode = _auto_mode(vars(settings)) if settings.mode == "auto" else settings.mode
    is_model = _added(_MODES, mode).is_model
    if not pages:
        corpus.note("no_text", "there is no page with any text")
        return "none", []
    if mode == "none":
        return "none", corpus.layout.whole(pages)
    if sum(page.length for page in pages) < settings.passthrough_chars:
        whole = list(corpus.layout.whole(pages))
        small = f"the input has under {settings.passthrough_chars:,} characters"
        if len(whole) <= (settings.max_passages or math.inf) and _fits(whole, settings):
            corpus.note("small_input", f"{small}, so every page passes")
            return "none", whole
        corpus.note("small_input", f"{small}, so it is cut to your limits without a model")
        mode = "keyword" if is_model else mode
    size = settings.chunk_size
    overlap = size // 10 if settings.chunk_overlap is None else settings.chunk_overlap
    return mode, corpus.layout.cut(pages, size, overlap)


# ---- Keyword mode, and mode none ----------------------------------------------------------------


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
    """Return the first of each group, then the second of each, and so on, with none twice.

    >>> _in_turn([[1, 2, 3], [4, 1]])
    [1, 4, 2, 3]
    """
    turns = [(turn, item) for group in groups for turn, item in enumerate(group)]
    turns.sort(key=lambda pair: pair[0])
    return list(dict.fromkeys(item for _, item in turns))


def _pass_all(question: _Question) -> _Ranking:
    count = len(question.bm25)
    return _Ranking("none", [None] * count, None, list(range(count)))


class _Mode(NamedTuple):
    rank: Callable[[_Question], _Ranking]
    cap: Callable[[Settings], int | None]  # the most passages, unless `max_passages` says
    is_model: bool = False


_MODES = {  # Later parts add theirs.
    "keyword": _Mode(_by_keyword, lambda settings: settings.keyword_max_passages),
    "none": _Mode(_pass_all, lambda settings: None),
}


def _max_passages(mode: str, settings: Settings) -> int | None:
    return settings.max_passages or _MODES[mode].cap(settings)


# ---- Chunks -------------------------------------------------------------------------------------


class _Chunk(NamedTuple):
    """A stretch of a page. Pickles of version 0.2.0 hold the first eight fields, in this order."""

    page: _Page
    start: int
    end: int
    seen: str = ""  # what a scorer sees of it
    number: int = 0  # Identical chunks share a number, and so are scored once.
    line: int = 1
    section: tuple[str, ...] = ()  # with `sections`, the headings above it
    header: str = ""  # with `sections`, the header of the table that it starts in
    title: str = ""  # of its record

    @property
    def text(self) -> str:
        return self.page.text[self.start : self.end]


def _chunk_pages(pages: list[_Page], size: int, overlap: int) -> Iterator[_Chunk]:
    for page in pages:
        for start, end in _spans(page.text, size, overlap):
            yield _Chunk(page, start, end, page.text[start:end], title=page.title)


def _whole_pages(pages: list[_Page]) -> list[_Chunk]:
    return [_Chunk(page, 0, len(page.text), title=page.title) for page in pages]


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


class _Layout(NamedTuple):
    """How pages come apart, and kept chunks go together. The defaults are the plain layout."""

    cut: Callable[[list[_Page], int, int], Iterable[_Chunk]] = _chunk_pages
    whole: Callable[[list[_Page]], Iterable[_Chunk]] = _whole_pages  # for pages that pass unscored
    b: float = 0.75  # BM25's weight on a chunk's length
    extend: Callable[[_Ranking, _Question], _Ranking] = lambda ranking, question: ranking
    look_ahead: int = 0  # how many passages the budget tries after the first that does not fit
    join: Callable[[Iterable[_Chunk]], list[_Chunk]] = list


_LAYOUTS = {"plain": _Layout()}


def _layout(settings: Settings) -> _Layout:
    return _added(_LAYOUTS, "sections" if settings.sections else "plain")


# ---- Copies: dropping them may cost a repeat, never an answer -----------------------------------

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u9fff"  # Thai to Chinese
_WRAP_WITHOUT_SPACE = re.compile(f"(?<=[{_UNSPACED}，。、])\n(?=[{_UNSPACED}])")
_SPACES = " \t\r\n\f\v\xa0\u3000"
_SPACE_RUN = re.compile(f"[{_SPACES}]+")
# What shows that a paragraph is not prose, and so that its lines and gaps may have a meaning.
_LAID_OUT = re.compile(
    r"""
      [#|={}\\`] | //               # a comment, a cell, or code
    | ^[^\w"'“‘(]                   # a line that is indented, or opens with a bullet or other mark
    | \d[ ]*\n\d                    # numbers on both sides of a line end
    | [^\s.:?!] (?:[ ]{3}|\t\t)     # a wide gap, unless a sentence ends there
    | [^\s.:?!] (?:[ ]{2}|\t)       # a narrow one,
        [^\t\n]{0,200}\n            #     if there is a next line to align with
    """,
    re.VERBOSE | re.MULTILINE,
)


def _unwrapped(text: str) -> str:
    r"""Return a text with each paragraph of prose on one line. Copies are texts that agree in this.

    Invariant: only white space changes, and a gap between spaced words never closes. So texts that
    differ in any word, number or sign are never copies.

    >>> _unwrapped("Take two\ntablets.")
    'Take two tablets.'
    >>> _unwrapped("# old\nlimit 5"), _unwrapped("Mon   Tue\n      x")
    ('# old\nlimit 5', 'Mon   Tue\n      x')
    """
    paragraphs = []
    for paragraph in text.replace("\r\n", "\n").split("\n\n"):
        if not _LAID_OUT.search(paragraph):
            paragraph = _SPACE_RUN.sub(" ", _WRAP_WITHOUT_SPACE.sub("", paragraph))
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def _copy_keys(texts: list[str]) -> list[object]:
    """Return keys that are equal just where the texts are equal once `_unwrapped`.

    Unwrapping every chunk would take longer than scoring it. A text whose other bytes no other
    text has is no copy, whatever its white space, so those bytes serve as its key.
    """
    spaces = _SPACES.encode()
    squeezed = [text.encode(errors="surrogatepass").translate(None, spaces) for text in texts]
    counts = Counter(squeezed)
    return [_unwrapped(text) if counts[key] > 1 else key for text, key in zip(texts, squeezed)]


def _number(chunks: list[_Chunk], dedupe: bool) -> list[_Chunk]:
    """Give each chunk its line and its number. Copies share a number: BM25 counts them once."""
    keys = _copy_keys([chunk.seen for chunk in chunks]) if dedupe else range(len(chunks))
    number_of: dict[object, int] = {}
    numbered: list[_Chunk] = []
    for key, (page, start, end, seen, _, _, *rest) in zip(keys, chunks):
        if not numbered or numbered[-1].page is not page:
            line, position = 1, 0
        line, position = line + page.text.count("\n", position, start), start
        number = number_of.setdefault(key, len(number_of))
        numbered.append(_Chunk._make([page, start, end, seen, number, line, *rest]))
    return numbered


def _drop_copies(ranking: _Ranking, question: _Question) -> tuple[list[_Chunk], dict[_Chunk, str]]:
    """Take the wanted chunks in order, up to the mode's cap. Return them, and the ones skipped.

    Invariant: nothing is reordered, and a chunk is skipped only for what a kept one says.
    """
    most = _max_passages(ranking.mode, question.settings)
    if not question.corpus.dedupe:
        return [question.corpus.copies[i][0] for i in ranking.wanted[:most]], {}  # Each is alone.
    # A model may have found an answer, in other words, beside a banner.
    banners = set() if _MODES[ranking.mode].is_model else question.corpus.banners
    kept: list[_Chunk] = []
    skipped: dict[_Chunk, str] = {}
    said: dict[object, list[_Chunk]] = {}  # the kept chunks, by what they say
    shown: set[str] = set()  # the banners that they hold
    for chunk in (c for i in ranking.wanted for c in _best_page_first(i, question)):
        if len(kept) == most:
            break
        alike = said.setdefault(_what_it_says(chunk), [])
        if any(_stands_for(earlier, chunk, question) for earlier in alike):
            skipped[chunk] = "duplicate"
        elif shown and _matches_only_by(shown, chunk, question):
            skipped[chunk] = "repeated_text"
        else:
            kept.append(chunk)
            alike.append(chunk)
            shown.update(banners.intersection(chunk.text.splitlines()))
    _note_banners(skipped, question)
    return kept, skipped


def _what_it_says(chunk: _Chunk) -> object:
    """The same words say something else under another heading, or another table's header."""
    return chunk.section, chunk.header, _unwrapped(chunk.text)


def _stands_for(kept: _Chunk, copy: _Chunk, question: _Question) -> bool:
    """Say whether a kept chunk makes its copy needless: it has each query term in the copy's names.

    Two leaflets may both say "Take two a day". If the query names both drugs, and only the titles
    do too, then each is an answer.
    """
    missing = _subject(copy, question) - _subject(kept, question)
    return not missing or missing <= _asked_in(kept.text, question)


def _best_page_first(number: int, question: _Question) -> list[_Chunk]:
    """Order copies by the query terms in their names, then on their pages: distinct, then all."""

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
    """Return the query terms in a chunk's names, which are its URL and its title."""
    return _asked_in(f"{chunk.page.url} {chunk.title}", question)


def _asked_in(text: str, question: _Question) -> set[str]:
    return question.postings.keys() & question.settings.tokenize(text)


_BANNER_PAGES = 5  # With fewer, the repeats cost little, and are more likely shared content.
# A line of 30 characters or more that is no heading, row, question or lead-in. What stands
# after one of those is an answer that needs no query term of its own.
_BANNER_LINE = re.compile(r"[^#|].{28,}[^?:？：]")


def _find_banners(pages: list[_Page]) -> set[str]:
    """Return the lines that many pages share in an unbroken run from their top or their bottom."""
    tops = [page.text[:600].splitlines() for page in pages]
    bottoms = [page.text[-600:].splitlines()[::-1] for page in pages]
    banners: set[str] = set()
    for edges in tops, bottoms:
        counts = Counter(chain.from_iterable(map(set, edges)))
        shared = {line for line, count in counts.items() if count >= _BANNER_PAGES}
        for lines in edges:
            banners.update(takewhile(shared.__contains__, lines))
    return {line for line in banners if _BANNER_LINE.fullmatch(line.strip())}


def _matches_only_by(banners: set[str], chunk: _Chunk, question: _Question) -> bool:
    """Say whether a chunk has query terms in these lines alone, and its page adds no other."""
    lines = chunk.text.splitlines()
    in_banner = _asked_in("\n".join(banners.intersection(lines)), question)
    if not in_banner or not _page_counts(chunk.page, question).keys() <= in_banner:
        return False
    own_text = "\n".join(line for line in lines if line not in banners)
    return not _asked_in(own_text, question) and not _subject(chunk, question)


def _note_banners(skipped: dict[_Chunk, str], question: _Question) -> None:
    if count := list(skipped.values()).count("repeated_text"):
        why = "they match only by a site's banner; dedupe=False keeps them"
        question.note("banner", f"{count:,} passages were dropped: {why}")


# ---- The budget, and the context ----------------------------------------------------------------


def _fit_budget(
    chunks: list[_Chunk],
    settings: Settings,
    note: Callable[[str, str], None],
    arrange: Callable[[list[_Chunk]], list[_Chunk]] = list,
) -> list[_Chunk]:
    """Return the leading chunks that fit once arranged, or else the start of the first one."""

    def fits(some: list[_Chunk]) -> bool:
        return _fits(arrange(some), settings)

    if not chunks or fits(chunks):
        return chunks
    if count := _most(len(chunks), lambda n: fits(chunks[:n])):
        kept = chunks[:count]
        for chunk in chunks[count + 1 :][: _layout(settings).look_ahead]:
            if fits([*kept, chunk]):
                kept.append(chunk)
        held = f"{len(kept)} of {len(chunks)} passages"
    elif kept := _start_that_fits(chunks[0], fits):
        held = f"only {len(kept[0].text):,} characters of the best passage"
    else:
        held = "nothing, not even the best passage's source and title"
    note("over_budget", f"a budget of {settings.budget:,} holds {held}")
    return kept


_WORD_END = re.compile(
    rf"""
      (?<=\S) (?=\s) (?! (?<=\d)\s\d )  # before a space, but not the one in 100 000
    | (?<=[{_UNSPACED}])                # after any character of a script without spaces
    """,
    re.VERBOSE,
)


def _start_that_fits(chunk: _Chunk, fits: Callable[[list[_Chunk]], bool]) -> list[_Chunk]:
    """Shorten a chunk to whole words, since "15" is no start of "1500 mg". Failing that, anyhow."""

    def longest(lengths: Sequence[int]) -> list[_Chunk]:
        def start(n: int) -> list[_Chunk]:
            return [chunk._replace(end=chunk.start + lengths[n - 1])]

        count = _most(len(lengths) + 1, lambda n: fits(start(n)))
        return start(count) if count else []

    word_ends = [match.start() for match in _WORD_END.finditer(chunk.text)]
    return longest(word_ends) or longest(range(1, len(chunk.text)))


def _most(too_many: int, fits: Callable[[int], bool]) -> int:
    """Bisect for the largest number that fits. Any answer but 0 was tested, not inferred."""
    enough = 0
    while too_many - enough > 1:
        middle = (enough + too_many) // 2
        enough, too_many = (middle, too_many) if fits(middle) else (enough, middle)
    return enough


def _fits(chunks: Iterable[_Chunk], settings: Settings) -> bool:
    if settings.budget is None:
        return True
    return settings.measure(_format(_layout(settings).join(chunks))) <= settings.budget


def _format(chunks: Iterable[_Chunk]) -> str:
    """Write GPT Researcher's records. Whatever could pose as a record is joined up or quoted."""
    records = []
    for chunk in chunks:
        url = " ".join(chunk.page.url.splitlines())
        title = " ".join(chunk.title.splitlines())
        text = f"{chunk.header}\n{chunk.text}" if chunk.header else chunk.text
        first, *later = text.splitlines(keepends=True) or [""]
        text = first + "".join(f"> {line}" if _poses_as_record(line) else line for line in later)
        records.append(f"Source: {url}\nTitle: {title}\nContent: {text}\n")
    return "\n".join(records)


_LABELS = "Source:", "Title:", "Content:"
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"  # Hangul fillers, and blank Braille


def _poses_as_record(line: str) -> bool:
    r"""Say whether what shows of a line starts with a label. Controls, marks and spaces do not.

    >>> _poses_as_record(" Sou\u200brce: x"), _poses_as_record("«Source: x")
    (True, False)
    """
    label, colon, _ = line.partition(":")
    if not colon:
        return False
    shown = (c for c in label if unicodedata.category(c)[0] not in "CMZ")
    return "".join(c for c in shown if c not in _BLANK_LETTERS) + colon in _LABELS


# ---- Pages: their fields, the cap, and the limits -----------------------------------------------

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
    """One of the caller's pages. Pickles of version 0.2.0 hold these fields, in this order."""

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
    """Return each page with its first `cap` characters. Note those that are cut, or blank."""
    found, used = [], 0
    for index, page in enumerate(_each_page(pages)):
        whole, url, title = _page_fields(page)
        text = whole[:cap]
        used += len(text) + len(url) + len(title)
        if index >= _MAX_PAGES or used > _MAX_CHARS:
            raise ValueError(f"the input is over {_MAX_CHARS:,} characters or {_MAX_PAGES:,} pages")
        name = f"page {index} ({url[:200]})" if url else f"page {index}"
        if len(text) < len(whole):
            cut = f"{name} has {len(whole):,} characters; only the first {cap:,} were used"
            note("page_truncated", cut)
        if not text.strip():
            note("page_skipped", f"{name} was skipped: it has no text in {', '.join(_TEXT_KEYS)}")
        found.append(_Page(index, url, title, text, whole[len(text) :]))
    return found


def _each_page(pages: Iterable[object]) -> Iterator[object]:
    """Refuse what can be iterated but is no list of pages: one page, or a client's whole reply."""
    refusal = ValueError(f"pages must be a list, even for one page, not {type(pages).__name__}")
    one_page = isinstance(pages, (str, bytes, Mapping)) or hasattr(pages, "page_content")
    if one_page or not isinstance(pages, Iterable):
        raise refusal
    names = list(getattr(pages, "__dict__", ()))
    for page in pages:
        if isinstance(page, tuple) and page and page[0] in names:
            raise refusal  # A pydantic model gives its (field, value) pairs.
        yield page


def _page_fields(page: object) -> tuple[str, str, str]:
    """Return a page's text, URL and title, each from the outermost place that has one.

    >>> _page_fields({"Body": "Otters.", "metadata": {"source": "zoo.txt"}})
    ('Otters.', 'zoo.txt', '')
    """
    if isinstance(page, str):
        return page, "", ""
    if isinstance(page, (tuple, list)) and len(page) == 2 and isinstance(page[1], numbers.Real):
        return _page_fields(page[0])  # (document, score)
    text = _text(page, depth=0) or _excerpts(page) or _text(page, depth=2)
    return text, _label(page, _URL_KEYS, _MAX_URL_CHARS), _label(page, ["title"], _MAX_TITLE_CHARS)


def _text(page: object, depth: int) -> str:
    texts = (x for x in _values(page, _TEXT_KEYS, depth) if isinstance(x, str) and x.strip())
    return next(texts, "")


def _excerpts(page: object) -> str:
    if isinstance(_getter(page)("markdown"), Mapping):
        return ""  # Crawl4AI keeps the whole text in there.
    lists = [x if isinstance(x, list) else [x] for x in _values(page, _EXCERPT_KEYS, depth=0)]
    return "\n\n".join(x for x in chain(*lists) if isinstance(x, str))


def _label(page: object, names: list[str], most: int) -> str:
    labels = (str(x) for x in _values(page, names) if isinstance(x, (str, int, os.PathLike)))
    return _shorten(next(filter(None, labels), ""), most)


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _values(page: object, names: list[str], depth: int = 2) -> Iterator[object]:
    """Yield the fields of these names: the page's own, then those `depth` levels inside it."""
    layer = [page]
    for _ in range(depth + 1):
        for get in map(_getter, layer):
            yield from map(get, names)
        layer = _inside(layer)


def _inside(layer: list[object]) -> list[object]:
    """Return the dicts and objects that these hold, those named `metadata` or `meta` first."""
    inner = [get(name) for get in map(_getter, layer) for name in ("metadata", "meta")]
    for item in layer:
        inner += (item if isinstance(item, Mapping) else getattr(item, "__dict__", {})).values()
    return [x for x in inner if isinstance(x, Mapping) or hasattr(x, "__dict__")]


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


def _plain_key(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))


def _within_limits(chunks: Iterable[_Chunk]) -> list[_Chunk]:
    found, characters = [], 0
    for chunk in chunks:
        found.append(chunk)
        characters += len(chunk.seen)
        if len(found) > _MAX_CHUNKS or characters > 2 * _MAX_CHARS:
            limit = f"{_MAX_CHUNKS:,} chunks, or {2 * _MAX_CHARS:,} characters in chunks"
            remedy = "raise chunk_size, or lower chunk_overlap"
            raise ValueError(f"the input makes over {limit}: {remedy}")
    return found


def _check_query(query: object) -> None:
    if not isinstance(query, str):
        raise ValueError(f"the query must be a string, not {type(query).__name__}")
    if not query.strip():
        raise ValueError("the query is empty")
    if len(query) > _MAX_QUERY_CHARS:
        raise ValueError(f"the query is over {_MAX_QUERY_CHARS:,} characters")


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

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in vars(self)}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"unmatched": [], **state})  # Version 0.1.0 pickled none.

    def explain(self, *, width: int = 80) -> str:
        """Draw the decision for a terminal that is `width` columns wide."""
        drawn: str = _added(_FUNCTIONS, "explain")(self, max(width, 40))
        return drawn


class _Lazy:
    """A field that may be given as a `partial`, which is called when the field is first read."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self.name] = value

    def __get__(self, instance: object, owner: type) -> object:
        value = self if instance is None else vars(instance)[self.name]
        if isinstance(value, functools.partial):
            value = vars(instance)[self.name] = value()
        return value


for _name in "dropped", "unmatched":  # They cost more than the selection, and few callers look.
    setattr(Selection, _name, _Lazy(_name))


def _report(
    question: _Question, ranking: _Ranking, kept: list[_Chunk], reasons: dict[_Chunk, str]
) -> Selection:
    """Put the decision and its evidence together. Nothing is decided here."""
    _log_notes(question.notes)
    joined = question.corpus.layout.join(kept)
    later: Any = functools.partial
    return Selection(
        query=question.query,
        mode=ranking.mode,
        context=_format(joined),
        passages=_passages(dict.fromkeys(joined), ranking, question),
        dropped=later(_dropped, question, ranking, kept, reasons),
        threshold=None if ranking.threshold == -math.inf else ranking.threshold,
        notes=question.notes,
        usage=Usage(*(getattr(question.usage, f.name) for f in fields(Usage))),
        input_chars=sum(page.length for page in question.corpus.pages),
        unmatched=later(_unmatched, question),
    )


def _dropped(
    question: _Question, ranking: _Ranking, kept: list[_Chunk], reasons: dict[_Chunk, str]
) -> list[Passage]:
    """Return every chunk that was not kept, with its reason. Copies come last.

    `reasons` has the chunks that `_drop_copies` looked at. Of copies that it never reached, the
    first gets the ranking's reason, and the others are duplicates.
    """
    by_number = {**ranking.reasons, **dict.fromkeys(ranking.wanted, "max_passages")}
    starts = {(chunk.page.number, chunk.start) for chunk in kept}  # The budget may move an end.
    left_out: dict[_Chunk, str | None] = {}
    for i in _best_first(ranking.scores):
        copies = question.corpus.copies[i]
        reached = any(chunk in reasons for chunk in copies)
        reason = "duplicate" if reached else by_number.get(i, "below_threshold")
        for chunk in copies:
            if (chunk.page.number, chunk.start) not in starts:
                left_out[chunk] = reasons.get(chunk, reason)
            reason = "duplicate"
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
    rf"""
      [{_UNSPACED}]+                                    # a stretch without spaces, or
    | (?:--?|%)? [^\W{_UNSPACED}]                       # a letter or digit, perhaps of an option,
        (?: [^\s(),;\[\]=\"，。、？！{_UNSPACED}]       # and all up to a space or a separator,
          | ,(?=\d) )*                                  # though not the comma of 60,000
    """,
    re.VERBOSE,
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


# What a terminal might obey: C0 and C1 controls but tab and newline, and direction overrides.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


# ---- Settings -----------------------------------------------------------------------------------

_MODE_NAMES = "auto", "keyword", "contextual", "none", "jev", "embeddings", "custom", "rerank"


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

    mode: str = _setting("auto", f"one of {', '.join(_MODE_NAMES)}")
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
        name = "mode" if "mode" in overrides else "mode (CONTEXT_FILTER)"
        asked = _check_mode(name, overrides.get("mode", _env("CONTEXT_FILTER") or "auto"))
        mode = _auto_mode(overrides) if asked == "auto" else asked
        _added(_MODES, mode)
        # Left as `auto`, a reranker would lose to the `jev` field that a key for Jev fills.
        values = {**overrides, "mode": "rerank" if mode == "rerank" else asked}
        for name, build in _CLIENTS.items():
            if name not in values:
                values[name] = build(mode)
        if not (mode == "jev" and values["jev"]):
            values.setdefault("chunk_size", cls.chunk_size)  # Its variable is for Jev alone.
        for setting in fields(cls):
            _read_variable(setting, mode, values)
        return cls(**values)


# What `auto` means: the mode of the first row that applies, or else keyword. So a server that
# you named comes before the hosted one, which needs only a key.
_AUTO = [("jev", "TYPESAFE_BASE_URL"), ("rerank", "RERANK_URL"), ("jev", "TYPESAFE_API_KEY")]


def _auto_mode(given: Mapping[str, object]) -> str:
    """A row applies if its model is given or, where that field is left out, its variable is set."""
    for mode, variable in _AUTO:
        if given[mode] if mode in given else _env(variable):
            return mode
    return "keyword"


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


_SCALES = "auto", "logits", "probabilities"
# What a setting that is no number must be: by its name if that is here, or else by its type.
_REQUIRED: dict[object, tuple[str, Callable[[object], bool]]] = {
    "rerank_scale": ("logits, probabilities or auto", lambda x: x in _SCALES),
    "jev": ("a JevClient", lambda x: hasattr(x, "score")),
    "embed": (
        "a function or have embed_documents",
        lambda x: callable(x) or hasattr(x, "embed_documents"),
    ),
    object: ("a function", callable),
    bool: ("True or False", lambda x: isinstance(x, bool)),
    str: ("a string", lambda x: isinstance(x, str)),
}


def _check_setting(setting: Field[Any], value: Any, values: Mapping[str, Any]) -> None:
    name, kind = setting.name, _kind(setting)
    if value is None and (setting.default is None or "None" in str(setting.type)):
        return
    if kind in (int, float):
        _check_number(name, value, *_range(setting, values))
        return
    wanted, is_good = _REQUIRED.get(name) or _REQUIRED[kind]
    if not is_good(value):  # The type only, since a misplaced string may be a key.
        raise ValueError(f"{name} must be {wanted}, not {type(value).__name__}")


def _check_mode(name: str, value: object) -> str:
    if not isinstance(value, str) or value.strip().lower() not in _MODE_NAMES:
        raise ValueError(f"{name} must be one of {', '.join(_MODE_NAMES)}, not {value!r}")
    return value.strip().lower()


def _check_number(name: str, value: Any, kind: type, low: float, high: float) -> None:
    number: bool = isinstance(value, (int, kind)) and not isinstance(value, bool)
    if not (number and low <= value <= high):
        noun = "a whole number" if kind is int else "a number"
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {noun} {span}, not {value!r}")  # NaN is in no range


def _env(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _read_variable(setting: Field[Any], mode: str, values: dict[str, Any]) -> None:
    """Add a setting to `values` if it is not there yet, and its variable is set."""
    name, variable = setting.name, setting.metadata.get("variable")
    if name in values or not (variable and _env(variable)):
        return
    try:
        if _kind(setting) is str:
            _check_setting(setting, _env(variable).lower(), values)
            values[name] = _env(variable).lower()
        else:
            values[name] = _env_number(name, variable, *_range(setting, values))
    except ValueError:  # A bad value stops only a mode that uses it. Mode none uses just the cap.
        is_used = mode != "none" or name == "max_page_chars"
        if is_used and setting.metadata["only"] in ("", mode):
            raise


def _env_number(name: str, variable: str, kind: type, low: float, high: float) -> Any:
    try:
        value = kind(_env(variable))
    except ValueError:
        value = _env(variable)
    _check_number(f"{name} ({variable})", value, kind, low, high)
    return value


# ---- What the later parts add, and what a copy without them says --------------------------------

# Besides _MODES and _LAYOUTS, they fill these.
_CLIENTS: dict[str, Callable[[str], object]] = {}  # a field of Settings -> mode -> its client
_FUNCTIONS: dict[str, Callable[..., Any]] = {}
_PART_OF = {
    **dict.fromkeys(["jev", "embeddings", "custom", "rerank", "build_context"], 2),
    **dict.fromkeys(["sections", "contextual", "explain"], 3),
    **dict.fromkeys(["read_pages", "main"], 4),
}


def _added(table: Mapping[str, _T], name: str) -> _T:
    if name not in table:
        raise ValueError(_left_out(name))
    return table[name]


def _left_out(name: str) -> str:
    return f"{name} needs Part {_PART_OF[name]} of contextfilter.py, which this copy leaves out"


def _module_getattr(name: str) -> object:
    unknown = f"module {__name__!r} has no attribute {name!r}"
    raise AttributeError(_left_out(name) if name in _PART_OF else unknown)


if not TYPE_CHECKING:  # or else mypy would let callers misspell any name
    __getattr__ = _module_getattr


def _refuse_command_line() -> None:
    """Run as a script, a copy without Part 4 would end in silence, and with status 0."""
    if "main" not in globals():
        print(f"contextfilter: error: {_left_out('main')}", file=sys.stderr, flush=True)
        os._exit(2)


if __name__ == "__main__":
    atexit.register(_refuse_command_line)


# ---- Filters that version 0.2.0 pickled ---------------------------------------------------------

# Such a pickle holds a whole _Corpus, with its _Page, _Chunk and _Vectors. Those names must stay.
_Vectors = dict


def _reopen(old: dict[str, Any]) -> _Corpus:
    """Prepare the old corpus's pages again. It kept only the notes of the blank ones."""
    pages: list[object] = []
    for page in old["pages"]:
        pages += [""] * (page.number - len(pages))
        pages.append(page._replace(text=page.text + page.rest))
    corpus = _Corpus(pages, old["settings"])
    corpus.notes = old["notes"]
    corpus.prepared["vectors"] = {old["texts"][i]: x for i, x in old["vectors"].items() if x}
    return corpus


# ==== Part 2: models, the servers named in the environment, and build_context =====================

import importlib
import operator
import threading
from array import array
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Optional

__all__ += ["build_context"]


# ---- Model modes --------------------------------------------------------------------------------

# A model's scores, by chunk. None is a refusal, and a chunk that ran late is absent.
_Answers = Mapping[int, Optional[float]]


class _ModelError(Exception):
    """A model's answer cannot be used."""


def _by_jev(question: _Question) -> _Ranking:
    """Keep what Jev rates at `jev_min_score` or more."""
    settings = question.settings
    if settings.jev is None:
        raise _ModelError("TYPESAFE_API_KEY or TYPESAFE_BASE_URL is not set")
    sent = _shortlist(question)
    answers = _ask_server(settings.jev.score, question, sent)
    return _cut(question, sent, answers, settings.jev_min_score)


def _by_reranker(question: _Question) -> _Ranking:
    """Keep what a cross-encoder scores within `rerank_margin` logits of its best."""
    settings = question.settings
    if settings.rerank is None:
        raise _ModelError("RERANK_URL is not set")
    sent = _shortlist(question, _RERANK_SHORTLIST)
    ask = _ask_server if _is_clients(settings.rerank, "Reranker") else _ask_function
    answers = ask(settings.rerank, question, sent)
    scores = [x for x in answers.values() if x is not None] or [0]
    logit = _scale(scores, settings.rerank_scale)
    threshold = logit(max(scores)) - settings.rerank_margin
    if settings.rerank_scale != "logits" and _are_similarities(scores):
        # All of these may lie within 4 logits. So each 4 of margin halve the best score instead.
        threshold = logit(max(scores) * 0.5 ** (settings.rerank_margin / 4))
    if settings.scorer_threshold is not None:
        threshold = max(threshold, settings.scorer_threshold)
    logits = {i: x if x is None else logit(x) for i, x in answers.items()}
    return _cut(question, sent, logits, threshold)


_RERANK_SHORTLIST = 32  # A cross-encoder on a CPU reads only a few chunks a second.


def _scale(scores: list[float], scale: str) -> Callable[[float], float]:
    """Return what makes a logit of a score. In "auto", scores are p if all are from 0 to 1."""
    all_are_p = all(0 <= x <= 1 for x in scores)
    if scale == "probabilities" and not all_are_p:
        raise _ModelError("rerank_scale is probabilities, but a score is outside 0 to 1")
    if scale == "logits" or not all_are_p:
        return float
    tiny = 1e-9  # keeps 0 and 1 finite
    return lambda p: math.log((p + tiny) / (1 - p + tiny))


def _are_similarities(scores: list[float]) -> bool:
    """Say whether scores lie from -1 to 1, yet the worst is not near 0, as a probability would be.

    >>> [_are_similarities(x) for x in ([0.9, 0.3], [0.6, -0.1], [0.9, 0.001], [5, 0.3])]
    [True, True, False, False]
    """
    return 0 < max(scores) <= 1 and (-1 <= min(scores) < 0 or min(scores) >= 0.05)


def _by_scorer(question: _Question) -> _Ranking:
    """Keep what the caller's function scores at `scorer_threshold` or more."""
    settings = question.settings
    if settings.scorer is None:
        raise _ModelError("scorer is not set")
    sent = _shortlist(question)
    answers = _ask_function(settings.scorer, question, sent)
    return _cut(question, sent, answers, settings.scorer_threshold)


def _by_embeddings(question: _Question) -> _Ranking:
    """Keep the chunks whose cosine with the query is over the threshold."""
    settings = question.settings
    if settings.embed is None:
        raise _ModelError("embed is not set")
    sent = _shortlist(question)
    asked, vectors = _vectors(question, sent)
    cosines = _cosines(asked, vectors)
    threshold = settings.similarity_threshold
    if settings.relative_similarity is not None:
        best = max((x for x in cosines.values() if x is not None), default=0)
        # A hair under, so that a cosine of exactly that share is over the threshold.
        threshold = max(threshold, math.nextafter(settings.relative_similarity * best, -math.inf))
    return _cut(question, sent, cosines, threshold, operator.gt)


def _cosines(asked: Sequence[float], vectors: dict[int, Any]) -> _Answers:
    """cosine = a . b / (|a| |b|), which for these unit vectors is a . b."""
    if not any(asked) or any(len(vector) != len(asked) for vector in vectors.values() if vector):
        raise _ModelError("the query's vector is zero, or differs in length from the chunks'")
    return {i: math.fsum(map(operator.mul, x, asked)) if x else None for i, x in vectors.items()}


def _model_mode(rank: Callable[[_Question], _Ranking], server: str = "", key: str = "") -> _Mode:
    """Make a mode that keeps ten passages, and runs keyword mode if anything goes wrong.

    `server` and `key` are the variables that the note then says to check.
    """

    def rank_or_fall_back(question: _Question) -> _Ranking:
        try:
            return rank(question)
        except Exception as error:  # A caller's scorer may raise anything.
            failed = f"{question.corpus.mode} scoring failed{_remedy(error, server, key)}"
            question.note("fallback", f"{failed}, so keyword mode was used: {_cause(error)}")
            return _by_keyword(question)

    return _Mode(rank_or_fall_back, lambda settings: 10, is_model=True)


_MODES["jev"] = _model_mode(_by_jev, "TYPESAFE_BASE_URL and JEV_MODEL", "TYPESAFE_API_KEY")
_MODES["rerank"] = _model_mode(_by_reranker, "RERANK_URL and RERANK_MODEL", "RERANK_API_KEY")
_MODES["custom"] = _model_mode(_by_scorer)
_MODES["embeddings"] = _model_mode(_by_embeddings, "EMBEDDING and its BASE_URL", "OPENAI_API_KEY")


def _shortlist(question: _Question, default: int | None = None) -> list[int]:
    """Return the chunks to send to the model, best first by BM25."""
    scores, size = question.bm25, question.settings.shortlist
    matched = bm25.above_threshold(scores, 0)[: len(scores) - scores.count(0)]
    # BM25 cannot rank what it scores as zero, so those follow from each page in turn.
    sent = list(dict.fromkeys([*matched, *_in_turn(question.corpus.by_page.values())]))
    if size and size < len(sent) and not matched:
        why = "no chunk shares a term with the query, so the model was sent all of them"
        question.note("shortlist_skipped", why)
        size = None
    elif default and default < len(sent) and not size:
        how = "BM25's best" if matched else "the pages' opening"
        which = f"{how} {default} of {len(sent):,} chunks"
        question.note("shortlisted", f"the model was sent {which}; raise shortlist for more")
        size = default
    question.progress(0, len(sent[:size]))
    return sent[:size]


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
        scores = score(question.query, texts, usage=question.usage, progress=question.progress)
    except Exception as error:
        answers = _answers_in(error, sent)
        _require_enough(answers, error, question, sent)
        return answers
    return _pair(sent, scores)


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
    chosen = _keyword_choice(question) or sent[: _max_passages("keyword", question.settings)]
    has_seen_all = all(i in answered for i in set(chosen).intersection(sent))
    if not (_is_clients(error, "JevError") and error.unfinished and has_seen_all):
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
    _note_gaps(question, len(sent), len(scored), len(refused))
    scores = list(map(scored.get, range(len(question.bm25))))
    ranked = _best_first(scores)[: len(scored)]
    wanted = [i for i in ranked if threshold is None or clears(scored[i], threshold)]
    wanted += filter(refused.__contains__, _keyword_choice(question))
    if not wanted:
        wanted = [] if question.settings.allow_empty else ranked[:1]
        kept = "the best one was kept alone" if wanted else "nothing was kept"
        question.note("below_threshold", f"no chunk clears {threshold:g}, so {kept}")
    reasons = dict.fromkeys(range(len(scores)), "not_shortlisted")
    for some, reason in (sent, "deadline"), (scored, "below_threshold"), (refused, "refused"):
        reasons.update(dict.fromkeys(some, reason))  # A later one wins.
    return _Ranking(question.corpus.mode, scores, threshold, wanted, reasons)


def _note_gaps(question: _Question, sent: int, scored: int, refused: int) -> None:
    """Note the chunks that got no score. If most were refused, the model has failed."""
    if refused:
        why = question.usage.refusal or "no reason was given"
        refusals = f"{refused} of {scored + refused} chunks were refused ({why})"
        if refused > scored:
            raise _ModelError(f"{refusals}; lower chunk_size, unless the query is the cause")
        question.note("partial_scores", f"{refusals}; keyword mode judged those")
    if scored + refused < sent:
        done = f"{scored:,} of {sent:,} chunks, BM25's best, were scored by the deadline"
        question.note("partial_scores", f"{done}; raise JEV_DEADLINE for the rest")


_QUERY = -1  # stands for the query among chunks' numbers


def _vectors(question: _Question, sent: list[int]) -> tuple[Sequence[float], dict[int, Any]]:
    """Return the unit vectors of the query, and of those chunks that came in time.

    Each chunk is embedded once, however many threads ask. Say that threads A and B need the same
    chunks. A takes the lock and embeds them. B then finds none missing, and embeds only its query.
    If A failed, B sees that `failure` changed while it waited, and makes do with what A got, or
    fails too. Otherwise each thread in turn would wait out a deadline.
    """
    prepared, texts = question.corpus.prepared, question.corpus.texts
    known = prepared.setdefault("vectors", {})  # by text; None if the server refused it
    failure_before = prepared.get("failure")  # the latest, in a new list each time
    asked = None
    with prepared.setdefault("lock", threading.Lock()):
        missing = [i for i in sent if texts[i] not in known]
        if missing and prepared.get("failure") is failure_before:
            asked = _embed_and_keep(question, missing)
        vectors = {i: known[texts[i]] for i in sent if texts[i] in known}
        if missing and prepared.get("failure") is not failure_before:
            _require_enough(vectors, prepared["failure"][0], question, sent)
    if asked is None:
        asked = _embed(question, [])[_QUERY]
    return _unit(asked), vectors


def _embed_and_keep(question: _Question, chunks: list[int]) -> Any:
    """Store what comes of these chunks, even after a failure, and return the query's vector."""
    prepared = question.corpus.prepared
    try:
        found = _embed(question, chunks)
    except Exception as error:
        found, prepared["failure"] = _answers_in(error, _query_first(chunks)), [error]
    asked = found.pop(_QUERY, None)
    if asked or any(found.values()):  # A server that refuses everything may do better next time.
        for i, vector in found.items():
            prepared["vectors"][question.corpus.texts[i]] = vector and _unit(vector)
    return asked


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


def _remedy(error: Any, server: str, key: str) -> str:
    """Name the setting that would get past a server's failure."""
    if not _is_clients(error, "JevError"):
        return ""
    by_status = {
        **dict.fromkeys([408, 429, 504], "raise JEV_DEADLINE, or lower shortlist"),
        **dict.fromkeys([401, 402, 403], f"check {key}"),
        413: "shorten the query",
        495: "check the server's certificate, and SSL_CERT_FILE",
    }
    otherwise = f"check {key if 'API key' in str(error) else server}"
    return f" ({by_status.get(error.status, otherwise)})"


_CLIENT_MODULE = f"{__spec__.parent}.jev_client" if __spec__ and __spec__.parent else "jev_client"


def _is_clients(value: object, kind: str) -> bool:
    """Say whether `value` is of a class in jev_client.py, without loading that file to ask."""
    return isinstance(value, getattr(sys.modules.get(_CLIENT_MODULE), kind, ()))


# ---- Servers named in the environment -----------------------------------------------------------


def _client(kind: str, variables: str, **options: Any) -> Any:
    """Build a client from those options that are set. Only here is network code loaded."""
    try:
        module = importlib.import_module(_CLIENT_MODULE)
    except ModuleNotFoundError as error:
        if error.name != _CLIENT_MODULE:
            raise
        missing = "a server needs jev_client.py, which is missing"
        raise ValueError(f"{missing} (check {variables})") from None
    if _env("JEV_DEADLINE"):
        options["deadline"] = _env_number("deadline", "JEV_DEADLINE", float, 0.001, 86_400)
    try:
        return getattr(module, kind)(**{name: value for name, value in options.items() if value})
    except ValueError as error:
        raise ValueError(f"{error} (check {variables})") from None


def _jev_from_env(mode: str) -> Any:
    if not (_env("TYPESAFE_API_KEY") or _env("TYPESAFE_BASE_URL")):
        return None
    if mode != "jev":
        return _IdleJev()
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
        return _jev_from_env("jev").score(*arguments, **options)


def _reranker_from_env(mode: str) -> Any:
    if mode != "rerank" or not _env("RERANK_URL"):
        return None
    names = {"url": "RERANK_URL", "model": "RERANK_MODEL", "api_key": "RERANK_API_KEY"}
    options = {option: _env(variable) for option, variable in names.items()}
    return _client("Reranker", "RERANK_URL and RERANK_API_KEY", **options)


def _embedder_from_env(mode: str) -> Any:
    if mode != "embeddings":
        return None
    provider, model = _embedding_model()
    key, variables = _env("OPENAI_API_KEY"), "OPENAI_BASE_URL, OPENAI_API_BASE and OPENAI_API_KEY"
    url = _env("OPENAI_BASE_URL") or _env("OPENAI_API_BASE")
    if provider == "custom":
        url = url or "http://localhost:1234/v1"
    elif provider == "ollama":
        key, variables = "", "OLLAMA_BASE_URL"
        url = _env("OLLAMA_BASE_URL").rstrip("/").removesuffix("/v1") + "/v1"
    _refuse_other_routes(provider, url)
    return _client("Embedder", variables, model=model, api_key=key, base_url=url)


def _refuse_other_routes(provider: str, url: str) -> None:
    """GPT Researcher lets some variables send text elsewhere. We cannot follow, so we send none."""
    routes: dict[str, object] = {
        "EMBEDDING_KWARGS": re.search("(?i)base|url|host|endpoint|proxy", _env("EMBEDDING_KWARGS")),
        "OPENAI_PROXY": provider != "ollama" and _env("OPENAI_PROXY"),
    }
    if not url:  # The text would go to OpenAI.
        routes["OPENAI_API_TYPE"] = "azure" in _env("OPENAI_API_TYPE").lower()
        routes["CONFIG_PATH"] = _env("CONFIG_PATH") not in (
            "",
            "default",
        )  # It may name any server.
    if not (url or _env("EMBEDDING") or _env("EMBEDDING_PROVIDER")):  # and only by default
        routes.update({name: _env(name) for name in ("OLLAMA_BASE_URL", "AZURE_OPENAI_ENDPOINT")})
    for variable in filter(routes.get, routes):
        risk = f"{variable} may route embeddings in a way that we cannot follow"
        raise ValueError(f"{risk}; name your server with EMBEDDING and its base URL, or unset it")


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


_CLIENTS.update(jev=_jev_from_env, embed=_embedder_from_env, rerank=_reranker_from_env)


# ---- One context for a whole research run -------------------------------------------------------


def build_context(
    searches: Iterable[tuple[str, Iterable[object]]], settings: Settings | None = None
) -> str:
    """Join the contexts of (sub_query, pages) pairs in order, with no passage twice.

    The budget covers the whole. It goes to each sub-query's best passage first, then the second.
    """
    settings = _or_from_env(settings)
    questions = _sub_questions(searches, replace(settings, budget=None))
    results = _select_all(questions)
    everything = dict.fromkeys(chain(*_share_passages(results, questions)))
    if settings.budget and not _fits(everything, settings):
        # The budget will cut, so small input that is over its share must be ranked after all.
        share = replace(settings, budget=max(1, settings.budget // len(questions)))
        for n, question in enumerate(questions):
            if question.corpus.mode == "none":
                ranked = _Question(question.query, _Corpus(question.corpus.pages, share))
                (results[n],) = _select_all([ranked])
                question.notes += [note for note in ranked.notes if note not in question.notes]
    notes = list(chain.from_iterable(question.notes for question in questions))
    shared = _share_passages(results, questions)
    chunks = _fit_all(shared, settings, lambda *note: notes.append(Note(*note)))
    _log_notes(notes)
    return _format(_layout(settings).join(chunks))


def _sub_questions(searches: object, settings: Settings) -> list[_Question]:
    pairs = list(searches) if isinstance(searches, Iterable) else [searches]
    corpora: dict[int, _Corpus] = {}  # Sub-queries that share their pages prepare them once.
    questions = []
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise ValueError("searches must be a list of (sub_query, pages) pairs")
        query, pages = pair
        if id(pages) not in corpora:
            corpora[id(pages)] = _Corpus(pages, settings)
        questions.append(_Question(query, corpora[id(pages)]))
    return questions


def _select_all(questions: list[_Question]) -> list[list[_Chunk]]:
    """Select for each. Only Jev's overlap: a caller's model may not bear threads.

    A sub-query starts once the one before has sent all its requests, and awaits at most 8. So the
    server stays busy, yet no deadline is spent in a long queue of our own making.
    """
    abandoned = threading.Event()

    def select(question: _Question, nearly_done: threading.Event) -> list[_Chunk]:
        def progress(done: int, total: int) -> None:
            if abandoned.is_set():
                raise KeyboardInterrupt
            if question.usage.requests >= total and total - done <= 8:
                nearly_done.set()

        question.progress = progress
        try:
            return _drop_copies(_rank(question), question)[0]
        finally:
            nearly_done.set()

    if not any(question.corpus.mode == "jev" for question in questions):
        return [select(question, threading.Event()) for question in questions]
    with ThreadPoolExecutor(64) as pool:  # as many as one host may have in flight
        try:
            running = []
            for question in questions:
                running.append(pool.submit(select, question, turn := threading.Event()))
                turn.wait()
            return [future.result() for future in running]
        finally:
            abandoned.set()  # After Ctrl-C, this ends the other threads' requests.


def _share_passages(results: list[list[_Chunk]], questions: list[_Question]) -> list[list[_Chunk]]:
    """Replace each chunk by its page if that passed whole, and then by its first copy."""
    whole: dict[object, list[_Chunk]] = {}  # by source
    said: dict[object, list[_Chunk]] = {}

    def source(chunk: _Chunk) -> object:
        return chunk.page.url, chunk.page.title

    def stand_in(chunk: _Chunk, question: _Question) -> _Chunk:
        if question.corpus.mode != "none":
            chunk = next((w for w in whole.get(source(chunk), []) if chunk.text in w.text), chunk)
        # Without `dedupe`, only the very same text of the very same source is a repeat.
        exactly = None if question.settings.dedupe else (source(chunk), chunk.text)
        alike = said.setdefault((_what_it_says(chunk), exactly), [])
        for earlier in alike:
            if _stands_for(earlier, chunk, question):
                return earlier
        alike.append(chunk)
        return chunk

    for question, chunks in zip(questions, results):
        for chunk in chunks if question.corpus.mode == "none" else []:
            whole.setdefault(source(chunk), []).append(chunk)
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


# ==== Part 3: choosing better, and explaining the choice ==========================================

from bisect import bisect
from itertools import accumulate, groupby, islice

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
            yield _Chunk(
                page, start, end, seen.strip() or "...", 0, 1, path, header, _path(page.title, path)
            )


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


_FRONT_MATTER = re.compile(r"(?s)\s*(---|\+\+\+)[ \t\r]*\n(?=[^\s])(.*?)\n\1[ \t\r]*(?:\n|\Z)")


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


def _join(chunks: Iterable[_Chunk]) -> list[_Chunk]:
    """Join neighbours of one section. They take the rank and score of the best."""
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


def _whole_sections(pages: list[_Page]) -> Iterator[_Chunk]:
    return (chunk._replace(seen="") for chunk in _chunk_sections(pages, _MAX_CHARS, 0))


# Sections vary far more in length than plain chunks. At the usual b, a one-line entry would beat
# any answer. And a later one may fit the budget where the next did not.
_LAYOUTS["sections"] = _Layout(
    _chunk_sections, _whole_sections, b=0.5, extend=_with_sections, look_ahead=24, join=_join
)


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
    scores, best_copy = _contextual_scores(signals, question.corpus)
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


_MODES["contextual"] = _MODES["keyword"]._replace(rank=_in_context)

_Signals = dict[str, list[float]]  # for each name in _WEIGHTS, a value for each of `corpus.chunks`


def _contextual_scores(signals: _Signals, corpus: _Corpus) -> tuple[list[float], list[int]]:
    """Return each number's score and whose it is. Copies stand in different company: the best."""
    columns = [[weight * value for value in signals[name]] for name, weight in _WEIGHTS.items()]
    scores, best_copy = [-1.0] * len(corpus.texts), [0] * len(corpus.texts)
    for place, (chunk, total) in enumerate(zip(corpus.chunks, map(math.fsum, zip(*columns)))):
        if total > scores[chunk.number]:
            scores[chunk.number], best_copy[chunk.number] = total, place
    return scores, best_copy


def _signals(question: _Question) -> _Signals:
    corpus = question.corpus
    numbers = [chunk.number for chunk in corpus.chunks]
    echoes = _find_echoes(question)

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

    match = relative([question.bm25[i] for i in numbers])
    ends = list(accumulate(map(len, corpus.by_page.values())))
    nearby = [x for start, end in zip([0, *ends], ends) for x in _smooth(match[start:end])]
    return {
        "match": [value * value for value in match],
        "nearby": relative(nearby),
        "coverage": relative(_coverage(question, numbers)),
        "phrases": without_echoes(_phrase_signal(question, numbers)),
        "headings": _heading_signal(question),
    }


def _over_best(values: list[float]) -> list[float]:
    best = max(values, default=0) or 1
    return [value / best for value in values]


def _coverage(question: _Question, numbers: list[int]) -> list[float]:
    """Count the query terms that each chunk holds, or that its page's title holds for it."""
    held = Counter(chain.from_iterable(question.postings.values()))
    covered: list[float] = [held.get(i, 0) for i in numbers]
    for title, _, places in _heading_runs(question.corpus):
        for term in title.intersection(question.postings):
            for at in places:
                covered[at] += numbers[at] not in question.postings[term]
    return covered


def _phrase_signal(question: _Question, numbers: list[int]) -> list[float]:
    phrases = question.corpus.search.phrases(question.query)
    found = Counter(chain.from_iterable(phrases))
    shares = {i: count / (len(phrases) + 1) for i, count in found.items()}
    return [shares.get(i, 0.0) for i in numbers]


def _heading_signal(question: _Question) -> list[float]:
    """Return the share of the title's terms that are asked, plus the same for the heading.

    With `sections`, many entries have names of one word, which would always earn in full. There it
    is the share of the query, by idf, that the whole path holds.
    """
    asked, idf = set(question.postings), _idf(question)
    whole = math.fsum(idf.values()) or 1
    values: list[float] = []
    for title, heading, places in _heading_runs(question.corpus):
        if asked.isdisjoint(title) and asked.isdisjoint(heading):
            value = 0.0
        elif question.settings.sections:
            value = math.fsum(map(idf.__getitem__, idf.keys() & (title | heading))) / whole
        else:
            value = sum(len(terms & asked) / len(terms) for terms in (title, heading) if terms)
        values += [value] * len(places)
    return values


def _idf(question: _Question) -> dict[str, float]:
    """Return the idf of each query term that some chunk holds, as BM25 reports it for that one."""
    holders = {min(postings) for postings in question.postings.values() if postings}
    parts = question.corpus.search.explain(question.query, list(holders))
    return {part.term: part.idf for part in chain(*parts)}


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


def _heading_runs(corpus: _Corpus) -> list[tuple[set[str], set[str], range]]:
    """Return (title's terms, heading's terms, places) for each run of chunks under one heading."""

    @functools.cache
    def terms(text: str) -> set[str]:
        return set(corpus.search.terms(text, starts=False)) if text else set()

    if "headings" not in corpus.prepared:  # Threads may race here. They would store the same.
        runs, place = [], 0
        for page, chunks in groupby(corpus.chunks, lambda chunk: chunk.page):
            for path, run in groupby(_headings_over(page, chunks, corpus.settings.sections)):
                places = range(place, place := place + len(list(run)))
                runs.append((terms(page.title[:200]), set().union(*map(terms, path)), places))
        corpus.prepared["headings"] = runs
    prepared: list[tuple[set[str], set[str], range]] = corpus.prepared["headings"]
    return prepared


def _headings_over(page: _Page, chunks: Iterable[_Chunk], sections: bool) -> list[tuple[str, ...]]:
    """Return each chunk's whole path, or without `sections` the last heading before its middle."""
    if sections:
        return [chunk.section for chunk in chunks]
    marks = [match for match in _MARKDOWN_HEADING.finditer(page.text) if match["heading"]]
    starts, names = [m.start() for m in marks], ["", *(m["heading"] for m in marks)]
    return [(names[bisect(starts, (c.start + c.end) // 2)],) for c in chunks]


# ---- Explanations -------------------------------------------------------------------------------

_BAR = 12
_NEAREST_LOSERS = 5


def _explain(selection: Selection, width: int) -> str:
    """Draw what cleared the threshold above a line, and the rest below it."""
    kept, threshold = selection.passages, selection.threshold
    rows = list(enumerate(kept + selection.dropped, 1))

    def clears(p: Passage) -> bool:
        if threshold is None or p.score is None:
            return p.reason in (None, "max_passages", "budget")
        return p.score >= threshold and p.reason != "below_threshold"

    rule = " no threshold " if threshold is None else f" threshold {threshold:.2f} "
    lines = [
        *_wrap(f"Query: {selection.query}", width),
        f"Mode: {selection.mode}, {len(kept):,} of {len(rows):,} kept",
        *_wrap(f"Characters: {selection.input_chars:,} in, {len(selection.context):,} out", width),
        "",
        *_draw_rows([row for row in rows if clears(row[1])], selection, width),
        rule.center(width, "-"),
        *_draw_rows([row for row in rows if not clears(row[1])], selection, width),
    ]
    footer = [line for text in _footer(selection) for line in _wrap(text, width)]
    return "\n".join([*lines, "", *footer] if footer else lines)


_FUNCTIONS["explain"] = _explain


def _draw_rows(rows: list[tuple[int, Passage]], selection: Selection, width: int) -> Iterator[str]:
    """Draw the kept passages and the first few that were dropped. Count the others."""
    scores = [p.score for p in selection.passages + selection.dropped if p.score is not None]
    floor, top = min([0, *scores]), max(scores, default=0)  # A cross-encoder scores below zero.
    losers = []
    for rank, p in rows:
        if p.reason:  # These come after the kept ones.
            losers.append(p.reason)
        if len(losers) <= _NEAREST_LOSERS:
            bar = 0 if p.score is None else round(_BAR * (p.score - floor) / (top - floor or 1))
            yield from _draw_passage(p, f"{rank:>3} [{'#' * bar:<{_BAR}}]", selection.mode, width)
    if rest := Counter(losers[_NEAREST_LOSERS:]):
        yield from _wrap("... " + ", ".join(f"{n} more {why}" for why, n in rest.items()), width)


def _draw_passage(p: Passage, head: str, mode: str, width: int) -> Iterator[str]:
    head += "     -" if p.score is None else f" {p.score:5.2f}"
    span = f"{p.start}-{p.end}"
    source = _clip(p.url or f"page {p.page_index}", width - len(head + span) - 2, tail=True)
    yield f"{head} {source} {span}"
    # Outside keyword mode, a term's contribution is no part of the score.
    term = (
        "{0.term} x{0.count} {0.contribution:.2f}" if mode == "keyword" else "{0.term} x{0.count}"
    )
    path = _clip(" > ".join(p.section), width - 20, tail=True)
    details: list[Any] = [
        p.reason and f"dropped: {_REASONS[p.reason]}",
        (path or p.line > 1) and f"line {p.line:,}: {path}".removesuffix(": "),
        " + ".join(f"{s.name} {s.contribution:.2f}" for s in p.signals if s.contribution),
        ", ".join(map(term.format, sorted(p.terms, key=lambda t: -t.contribution))),
        f'"{p.text[: 4 * width]}"',
    ]
    for detail in filter(None, details):
        yield f"    {_clip(detail, width - 4)}"


def _footer(selection: Selection) -> Iterator[str]:
    for note in selection.notes:
        yield f"Note {note.code}: {note.message}"
    if selection.unmatched:
        yield f"No page holds: {', '.join(selection.unmatched)}"
    if (usage := selection.usage).requests:
        spent = f"{usage.requests:,} requests, {usage.input_tokens:,} tokens, ${usage.cost:.6f}"
        yield f"Usage: {spent}, model {usage.model or 'unknown'}"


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


# ==== Part 4: reading files, and the command line =================================================

import argparse
import fnmatch
import html
import io
import json
import pkgutil
import shutil
from dataclasses import asdict
from html.parser import HTMLParser
from pathlib import Path
from typing import cast

__all__ += ["read_pages"]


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
        question = _Question(query, corpus)
        question.progress = lambda done, total: _show(f"scoring: {done} of {total}")
        selection = _select(question)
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
