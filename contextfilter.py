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

Ties go to the earlier chunk. Of copies, the one on the page that fits best is kept. Bad arguments
raise ValueError. A page without text or a failing model does not: it leaves a note. All network
code is in jev_client.py.

A part of this file uses only the parts above it. Cut the file where a part starts, and what is
left is a whole module. So each part has its own imports.

    Part 1  the method, offline
    Part 2  models, the servers named in the environment, and build_context
    Part 3  choosing better: rewordings, sections and contextual mode; and explain()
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
from dataclasses import Field, dataclass, field, fields, replace
from itertools import chain, islice, takewhile
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

# Ask where we are. A try/except could pick up some other bm25 that is on the path.
if TYPE_CHECKING or not (__spec__ and __spec__.parent):
    import bm25  # type: ignore[import-not-found, unused-ignore]
else:
    from . import bm25

__version__ = "0.3.0"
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


def select_context(
    query: str,
    pages: Iterable[object],
    settings: Settings | None = None,
    *,
    also: Iterable[str] = (),
) -> str:
    """Return the context alone. Its notes go to this module's logger."""
    return select_passages(query, pages, settings, also=also).context


def select_passages(
    query: str,
    pages: Iterable[object],
    settings: Settings | None = None,
    *,
    also: Iterable[str] = (),
) -> Selection:
    """Return the passages worth reading, with the evidence. None means `Settings.from_env()`."""
    _check_query(query)
    return ContextFilter(pages, settings).select(query, also=also)


class ContextFilter:
    """Pages prepared once for any number of queries, from any number of threads.

    A page is a string, a dict with `raw_content`, `url` and `title` (or a search engine's
    spellings of them), or an object with `page_content` and `metadata`.
    """

    def __init__(self, pages: Iterable[object], settings: Settings | None = None) -> None:
        self._corpus = _Corpus(pages, _or_from_env(settings))

    def select(
        self, query: str, *, also: Iterable[str] = (), budget: int | None = None
    ) -> Selection:
        """Return the passages worth reading for `query`, of which `also` has other wordings.

        A `budget` takes the place of the settings' budget, for this question alone.
        """
        return _select(_question(query, self._corpus, also, budget))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle pages, settings and vectors, in no private class. The rest is prepared again."""
        corpus = self._corpus
        pages = [page.uncapped() for page in corpus.given]
        vectors = dict(corpus.prepared.get("vectors", {}))
        settings = corpus.settings
        if getattr(settings.jev, "is_idle", False):  # A filter's mode is fixed, so it stays idle.
            settings = replace(settings, jev=None)
        return {"pages": pages, "settings": settings, "vectors": vectors}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_corpus" in state:  # Version 0.2.0 pickled it.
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
        self.length = sum(len(page.text) + len(page.rest) for page in self.pages)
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
        # Only Part 2's models add to `usage`, and call `progress`.
        self.usage = SimpleNamespace(**vars(Usage()), refusal="")
        self.progress: Callable[[int, int], None] = lambda done, total: None
        self.page_counts: dict[int, dict[str, int]] = {}  # filled by `_page_counts`
        self.postings: dict[str, Mapping[int, int]] = corpus.search.postings(query)
        self.bm25: list[float] = corpus.search.scores(query)  # Every mode has a use for these.
        self.parts: Callable[[list[int]], Any] = functools.partial(corpus.search.explain, query)
        # Part 3 fills these if there are other wordings. It then blends `bm25` and `parts` too.
        self.also: list[tuple[str, float]] = []
        self.shares: list[tuple[_Question, float]] = []

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code, message))


def _question(query: str, corpus: _Corpus, also: object, budget: int | None) -> _Question:
    settings = corpus.settings if budget is None else replace(corpus.settings, budget=budget)
    if budget is not None and corpus.length < settings.passthrough_chars:
        # Whether small input passes whole depends on the budget, so prepare it again.
        notes = [note for note in corpus.notes if note.code != "small_input"]
        corpus = _Corpus([page.uncapped() for page in corpus.given], settings)
        corpus.notes = list(dict.fromkeys(notes + corpus.notes))
    question = _Question(query, corpus)
    question.settings = settings
    if also:
        _added(_FUNCTIONS, "also")(question, also)
    return question


def _select(question: _Question) -> Selection:
    ranking = _rank(question)  # score, threshold
    capped, copies = _drop_copies(ranking, question)  # and stop at the mode's cap
    kept = _fit_budget(capped, question.settings, question.note)
    if_dropped = {**copies, **dict.fromkeys(capped, "budget")}  # why, for those not in `kept`
    return _report(question, ranking, kept, if_dropped)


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
    if corpus.length < settings.passthrough_chars:
        whole = list(corpus.layout.whole(pages))
        small = f"the input has under {settings.passthrough_chars:,} characters"
        if len(whole) <= (settings.max_passages or math.inf) and _fits(whole, settings):
            corpus.note("small_input", f"{small}, so every page passes")
            return "none", whole
        corpus.note(
            "small_input", f"{small}, but is over your limits, so it is filtered without a model"
        )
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
    pdf_page: int | None = None  # with `sections`, if form feeds divide its page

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


def _squeezed(text: str) -> bytes:
    """Return a text without white space. Copies agree in this too, and it is far quicker to get."""
    return text.encode(errors="surrogatepass").translate(None, _SPACES.encode())


def _copy_keys(texts: list[str]) -> list[object]:
    """Return keys that are equal just where the texts are copies. Few have to be unwrapped."""
    keys = list(map(_squeezed, texts))
    counts = Counter(keys)
    return [_unwrapped(text) if counts[key] > 1 else key for text, key in zip(texts, keys)]


def _number(chunks: list[_Chunk], dedupe: bool) -> list[_Chunk]:
    """Give each chunk its line and its number. Copies share a number: BM25 counts them once."""
    keys = _copy_keys([chunk.seen for chunk in chunks]) if dedupe else range(len(chunks))
    number_of: dict[object, int] = {}
    numbered: list[_Chunk] = []
    for key, (page, start, end, seen, _, _, *rest) in zip(keys, chunks):  # `_replace` is slower.
        if not numbered or numbered[-1].page is not page:
            line, position = 1, 0
        line, position = line + page.text.count("\n", position, start), start
        number = number_of.setdefault(key, len(number_of))
        numbered.append(_Chunk._make([page, start, end, seen, number, line, *rest]))
    return numbered


def _drop_copies(ranking: _Ranking, question: _Question) -> tuple[list[_Chunk], dict[_Chunk, str]]:
    """Take the wanted chunks in order, up to the mode's cap. Return them, and the ones skipped.

    Invariant: nothing is reordered. A chunk is skipped only if a kept one is its copy, or has the
    banner that is its only match.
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
    """Return what copies share. The same words say something else under another heading."""
    return chunk.section, chunk.header, _squeezed(chunk.text)


def _stands_for(kept: _Chunk, other: _Chunk, question: _Question) -> bool:
    """Say whether a kept chunk makes another needless: it is a copy, and names the other's subject.

    Two leaflets may both say "Take two a day". If the query names both drugs, and only the titles
    do too, then each is an answer. If it names neither, the second is listed only in `dropped`.
    """
    if kept.text != other.text and _unwrapped(kept.text) != _unwrapped(other.text):
        return False
    missing = _subject(other, question) - _subject(kept, question)
    return not missing or missing <= _asked_in(kept.text, question)


def _best_page_first(number: int, question: _Question) -> list[_Chunk]:
    """Order copies by their `_subject`, then by their pages' query terms: how many, how often."""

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
    """Return the query terms in a chunk's URL and title. Stop words are no terms."""
    return _asked_in(f"{chunk.page.url} {chunk.title}", question)


def _asked_in(text: str, question: _Question) -> set[str]:
    return question.postings.keys() & question.settings.tokenize(text)


_BANNER_PAGES = 5  # With fewer, the repeats cost little, and are more likely shared content.
# What follows a heading, a row, a question or a lead-in is an answer that needs no query term.
_BANNER_LINE = re.compile(
    r"""
    (?! [#|*_] | .*\w[,;\t]\w.*[,;\t]\w )   # So it is not marked as a heading, and has no cells,
    .{29,} [^?:？：؟]                       # and its 30 characters or more end in no ? or :
    """,
    re.VERBOSE,
)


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
    """Return the leading chunks that fit, or else the start of the first one.

    Only later parts `arrange` the chunks in another order, or look ahead for more that fit.
    """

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


_WORD_END = re.compile(  # A number stays whole, in digits or in ideographs.
    r"""
      (?<=\S) (?=\s) (?! (?<=\d) [^\S\n\t] \d{3}\b )    # before a space, but not that of 100 000
    | (?<=[\u3041-\u9fff]) (?![〇一二两三四五六七八九十百千万亿])  # after an ideograph
    """,
    re.VERBOSE,
)


def _start_that_fits(chunk: _Chunk, fits: Callable[[list[_Chunk]], bool]) -> list[_Chunk]:
    """Shorten a chunk to whole words: "15" is no start of "1500". Cut one only if none fits."""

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
    shown = (c for c in line if unicodedata.category(c)[0] not in "CMZ" and c not in _BLANK_LETTERS)
    return ":" in line and "".join(islice(shown, 8)).startswith(_LABELS)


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
_HTML_START = re.compile(
    r"""
    \ufeff? \s* (?: (?: <\?xml[^>]*> | <!--(?:(?!-->).)*--> ) \s* )*    # a declaration, or comments
    < (?: !doctype\s+html | html | head | body ) \b
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_HTML_END = re.compile(r"</(?:p|div|section|article|main|table|ul)>\s*\Z")  # of a fragment


class _Page(NamedTuple):
    """One of the caller's pages. Pickles of version 0.2.0 hold these fields, in this order."""

    number: int  # its position in the caller's list
    url: str
    title: str
    text: str  # after the cap
    rest: str  # what the cap cut off

    def uncapped(self) -> dict[str, str]:
        return {"url": self.url, "title": self.title, "text": self.text + self.rest}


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
        elif _HTML_START.match(text) or (text[0] == "<" and _HTML_END.search(whole[-100:])):
            note("raw_html", f"{name} is HTML, so its tags were scored; read_html gives its text")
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
        _check_chunks(len(found), characters := characters + len(chunk.seen))
    return found


def _check_chunks(count: int, characters: int) -> None:
    if count > _MAX_CHUNKS or characters > 2 * _MAX_CHARS:
        limit = f"{_MAX_CHUNKS:,} chunks or sections, or {2 * _MAX_CHARS:,} characters in chunks"
        raise ValueError(f"the input makes over {limit}: raise chunk_size, or lower chunk_overlap")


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
    header: str = ""  # with `sections`, its table's header, which its record shows too
    pdf_page: int | None = None  # with `sections`, where it starts if form feeds divide its page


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
    also: list[tuple[str, float]] = field(default_factory=list)  # each wording, and its weight

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in vars(self)}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"unmatched": [], "also": [], **state})  # Older pickles lack these.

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
    later: Any = functools.partial  # See `_Lazy`.
    return Selection(
        query=question.query,
        mode=ranking.mode,
        context=_format(joined),
        passages=_passages(dict.fromkeys(joined), ranking, question),
        dropped=later(_dropped, question, ranking, kept, reasons),
        threshold=None if ranking.threshold == -math.inf else ranking.threshold,
        notes=question.notes,
        usage=Usage(*(getattr(question.usage, f.name) for f in fields(Usage))),
        input_chars=question.corpus.length,
        unmatched=later(_unmatched, question),
        also=question.also,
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
    terms = question.parts([chunk.number for chunk in chunks])
    passages = []
    for (chunk, reason), parts in zip(chunks.items(), terms):
        is_scored = reason != "duplicate"
        passage = Passage(
            text=chunk.text,
            url=chunk.page.url,
            title=chunk.page.title,
            page_index=chunk.page.number,
            start=chunk.start,
            end=chunk.end,
            score=ranking.scores[chunk.number] if is_scored else None,
            terms=tuple(parts) if is_scored else (),
            signals=ranking.signals(chunk.number) if is_scored else (),
            reason=reason,
            section=chunk.section,
            line=chunk.line,
            header=chunk.header,
            pdf_page=chunk.pdf_page,
        )
        passages.append(passage)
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
    """Log each note. Warn of a fallback, and once however many pages the cap cut."""
    cut = list(dict.fromkeys(note for note in notes if note.code == "page_truncated"))
    if cut:
        summary = f"max_page_chars cut {len(cut):,} of the pages: {cut[0].message}"
        _log.warning("page_truncated: %s", _printable(summary))
    for note in notes:
        level = logging.WARNING if note.code == "fallback" else logging.INFO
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
    dedupe: bool = _setting(True, "drop copies and repeats")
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
    **dict.fromkeys(["also", "sections", "contextual", "explain"], 3),
    **dict.fromkeys(["read_pages", "read_html", "main"], 4),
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
        pages.append(page.uncapped())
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


_PACKAGE = f"{__spec__.parent}." if __spec__ and __spec__.parent else ""
_CLIENT_MODULE = f"{_PACKAGE}jev_client"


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

    is_idle = True  # Pickled settings hold this class, so its name must stay.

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
        routes["CONFIG_PATH"] = _env("CONFIG_PATH") not in ("", "default")  # It may name any.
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

import csv
from bisect import bisect
from itertools import accumulate, groupby

# ---- Structure: the headings, code and tables of one page ---------------------------------------

# Every record repeats its path and its header, so these have limits.
_MAX_HEADINGS, _MAX_HEADING_CHARS, _MAX_HEADER_CHARS = 12, 120, 1_000
# A heading that only its look shows stands under any marked one, and a defined term under both.
_UNMARKED_LEVEL, _TERM_LEVEL = 99, 100
_BOXES = {*"note tip warning caution important danger admonition".split()}  # They title no section.

_MARKDOWN_FILES = ".md .markdown .mdx .html .htm .xhtml .docx .xlsx".split()  # as we read them
_CODE_FILES = """.conf .cfg .cnf .ini .env .properties .toml .yaml .yml .service .allow .deny .tf
    .sh .bash .zsh .ps1 .bat .py .rb .pl .php .js .ts .c .h .go .rs .java .sql .log""".split()
_NEVER_UNDERLINED = ".pdf", ".eml", ".adoc"  # There a rule is a table's, a quotation's or code's.
_Span = tuple[int, int]


class _Section(NamedTuple):
    start: int
    body: int  # where its heading ends
    path: tuple[str, ...]
    is_heading: bool = False  # and not a term


class _Heading(NamedTuple):
    first: int  # its first line, counted from 0
    last: int
    level: int
    name: str


class _Structure:
    """What a page's text shows of its structure.

    Invariant: every form of the text here has the page's offsets, so characters are only replaced.
    """

    def __init__(self, page: _Page, size: int) -> None:
        suffix, text = _suffix(page.url), page.text.replace("\r\n", " \n")
        self.text, self.is_csv = page.text, suffix in (".csv", ".tsv")

        def hide_line_ends(block: str) -> str:
            return block.replace("\n", "\v") if len(block.strip()) <= size else block

        if self.is_csv:
            self.outline = [_Section(0, 0, ())]
            self.to_cut, tables = _read_csv(text, suffix)
        else:
            markdown = _is_markdown(page)
            code, breaks = list(_code_blocks(text, markdown)), _page_breaks(text)
            prose = _rewrite(_rewrite(text, code, _blank), breaks, _blank_page_break)
            lines = prose.split("\n")
            self.outline = _outline(text, lines, _headings(lines, markdown, suffix))
            tables = list(_tables(prose))
            # The text, with no line end inside the code or the sentences that a chunk can hold.
            whole = sorted([*code, *_sentences_over(breaks, prose)])
            self.to_cut = _rewrite(text, whole, hide_line_ends)
        self.tables = [(0, 0, ""), *tables]  # where the rows start and end, and their header
        has_path = any(section.path for section in self.outline)
        self.is_plain = not (has_path or tables or self.is_csv or self.to_cut != text)


_AROUND_A_PATH = re.compile(r"^\w+://[^/]*|\?.*|(?:\.(?:gz|example|sample|dist|orig|\d+)){1,2}$")
_SETTINGS_NAME = re.compile(r"(?:_config|rc|dockerfile|makefile|tab|sudoers)$|(?:^|/)etc/")


def _suffix(url: str) -> str:
    """Return the suffix that says what a page is.

    >>> [_suffix(url) for url in ["A.md.gz", "https://a.sh", "a.ini.sample", "sshd_config"]]
    ['.md', '', '.ini', '.conf']
    """
    path = _AROUND_A_PATH.sub("", url.lower())
    is_settings = "://" not in url and _SETTINGS_NAME.search(path)
    return os.path.splitext(path)[1] or (".conf" if is_settings else "")


def _rewrite(text: str, spans: Iterable[_Span], change: Callable[[str], str]) -> str:
    """Change these stretches of a text. One that overlaps the one before is passed over."""
    pieces: list[str] = []
    position = 0
    for start, end in spans:
        if start >= position:
            pieces += text[position:start], change(text[start:end])
            position = end
    return "".join(pieces) + text[position:]


def _blank(text: str) -> str:
    return " " * len(text)


_ANY_FENCE = re.compile(r"(?s)\n *(```|~~~).*?\n *\1")
_LIKE_A_HEADING = re.compile(
    r"""
    \n(?! \#[ ][a-z./]\S*[ ]\S )    # no command, such as "# mount /mnt"
    (\#{1,6})[ \t] .*[^.\s][ \r]*$  # no sentence
    (?! \n\1\s | \n[\w.-]+[ ]?= )   # and not above more of a comment, or above a setting
    """,
    re.VERBOSE | re.MULTILINE,
)


def _is_markdown(page: _Page) -> bool:
    """Go by the page's name. If that does not tell, most lines with a # must look like headings.

    Scrapers give Markdown, but few other files are. So a file must also open with a heading, or
    have one of the second level.
    """
    suffix = _suffix(page.url)
    if suffix in _MARKDOWN_FILES or suffix in _CODE_FILES or "#" not in page.text:
        return suffix in _MARKDOWN_FILES
    text = _ANY_FENCE.sub("\n", "\n" + page.text)
    is_file = "\f" in text or (page.url and "://" not in page.url)
    if is_file and not ("\n## " in text or re.match(r"\s*# .*\n\r?\n", text)):
        return False
    return 2 * len(_LIKE_A_HEADING.findall(text)) > text.count("\n#")


_FRONT_MATTER = re.compile(r"(?s)\s*(---|\+\+\+)[ \t\r]*\n(?=[^\s])(.*?)\n\1[ \t\r]*(?:\n|\Z)")
_LIST_MARK = r"(?:[-*+•]|\d{1,9}[.)])[ \t]"
_MARKDOWN_CODE = re.compile(
    rf"""
      ^(?P<margin> [ \t:]* (?:{_LIST_MARK}[ ]*)? )              # perhaps in a list or a definition,
        (?P<fence> ```+(?=[^`\n]*$) | ~~~+ )                    # a fence; or HTML that is no prose
    | ^[ ]{{0,3}} (?P<html> <!-- | <(?:pre|script|style)\b )
    """,
    re.VERBOSE | re.MULTILINE,
)
_PLAIN_CODE = re.compile(
    r"""
    ^(?<!^.\n) (?<!^.[^:\n]\n) (?<!^..[^:\n]\n)     # Under a line this short, it is an underline,
    (?P<margin>[ \t:]*) (?P<fence>```|~~~) \w*[ ]*$ # and a longer one is a rule or an underline.
    """,
    re.VERBOSE | re.MULTILINE,
)


def _code_blocks(text: str, markdown: bool) -> Iterator[_Span]:
    """Yield the stretches that hold no structure: front matter, fenced code and HTML comments."""
    position = 0
    if front := _FRONT_MATTER.match(text):
        yield 0, (position := len(front[0].rstrip()))
    pattern = _MARKDOWN_CODE if markdown else _PLAIN_CODE
    has_marks = "```" in text or "~~~" in text or "<" in text  # far quicker than the pattern
    while has_marks and (opening := pattern.search(text, position)):
        if fence := opening["fence"]:
            # CommonMark 4.5: as many marks or more, indented by at most three more spaces.
            margin = opening["margin"].expandtabs(4)
            closing = rf"\n[ \t]{{0,{len(margin) + 3}}}{fence[0]}{{{len(fence)},}}[ \t]*$"
            if len(margin) > 3 or margin.strip():
                closing += r"|(?=\n\S)"  # The end of a list item ends its code too.
        else:
            closing = "-->.*" if opening["html"] == "<!--" else "</(?:pre|script|style)>.*"
        end = re.compile(closing, re.MULTILINE).search(text, opening.end())
        if not (end or markdown):
            return  # Outside Markdown, marks that nothing closes are a short underline or a rule.
        position = end.end() if end else len(text)
        yield opening.end() - len(opening[0].lstrip(" \t:")), position


_HASHES = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_RULE = re.compile(r" {0,3}([!-/:-@\[-`{-~])\1*[ \t]*")  # one mark of punctuation, repeated
_NO_PARAGRAPH = re.compile(rf"\s*(?:{_LIST_MARK}|[>|<\t]|\[.*\]:)")


def _headings(lines: list[str], markdown: bool, suffix: str) -> list[_Heading]:
    if suffix in _CODE_FILES:
        return []
    has_marks = markdown or suffix not in _NEVER_UNDERLINED
    marked = _marked_headings(lines, markdown) if has_marks else []
    return sorted(marked + _unmarked_headings(lines, markdown, marked))


def _marked_headings(lines: list[str], markdown: bool) -> list[_Heading]:
    """Return the headings that have #s or an underline, and the terms over a ": definition".

    Invariant: `lines[first:n]` is the paragraph so far, which an underline would make a heading.
    """
    found: list[_Heading] = []
    styles: list[object] = []
    first = 0
    for n, line in enumerate(lines):
        heading = None
        if markdown and (hashes := _HASHES.match(line)):
            heading = _Heading(n, n, len(hashes[1]), hashes[2])
        elif line.lstrip(" ").startswith(": "):
            heading = _defined_terms(lines, first, n)
        elif first < n and _RULE.fullmatch(line):  # With nothing above, it may be an overline.
            if markdown and line.strip()[0] not in "=-*_":
                continue  # Other marks are text.
            heading = _setext(lines, first, n) if markdown else _docutils(lines, first, n, styles)
        elif line.strip():
            continue
        first = n + 1
        if heading:
            found.append(heading)
            _check_chunks(len(found), 0)
    return found


def _setext(lines: list[str], first: int, n: int) -> _Heading | None:
    """CommonMark 4.3: a paragraph over = or -. An indented one may be a list's, or be code."""
    paragraph, mark = lines[first:n], lines[n].strip()[0]
    if _RULE.fullmatch(paragraph[0]):  # a thematic break
        first, paragraph = first + 1, paragraph[1:]
    if mark not in "=-" or not paragraph or any(map(_NO_PARAGRAPH.match, paragraph)):
        return None
    if _indent(paragraph[0]) > _indent(lines[n]) + 1:
        return None
    return _Heading(first, n, 1 if mark == "=" else 2, " ".join(paragraph))


def _docutils(lines: list[str], first: int, n: int, styles: list[object]) -> _Heading | None:
    """One line with a rule under it, and perhaps the same over it. Styles rank in the order met."""
    title, rule = lines[n - 1], lines[n].rstrip()
    above = lines[n - 2].rstrip() if n - 2 >= first else ""
    has_overline = above == rule
    # Docutils wants four marks, or enough for the title. Markdown's writers make do with three.
    enough = min(3 if rule[0] in "=-" else 4, max(2, len(title.strip())))
    stands_alone = has_overline or (above[-1:] in ":" and not title[0].isspace())
    if len(rule) < enough or rule[0] == " " or not (stands_alone and _TITLE.fullmatch(title)):
        return None
    style = rule[0], has_overline
    if style not in styles:
        styles.append(style)
    return _Heading(n - 1 - has_overline, n, styles.index(style) + 1, title)


# A line with a word, that is no list's item and has no cells or columns.
_TITLE = re.compile(r"(?![-*+] |\||.*\w {3,}\w)(?=.*\w).{1,200}")


def _defined_terms(lines: list[str], first: int, n: int) -> _Heading | None:
    """Up to six lines that are indented like the ": " under them, as the HTML reader writes."""
    indent = _indent(lines[n])
    above = reversed(lines[max(first, n - 6) : n])
    terms = [line.strip() for line in takewhile(lambda line: _indent(line) == indent, above)]
    if not terms or indent > 40:
        return None
    return _Heading(n - len(terms), n - 1, _TERM_LEVEL + indent, ", ".join(reversed(terms)))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


_BOLD_LINE = re.compile(r"(\*\*|__)([^*_]{1,80}[^*_.!,;])\1:? *")
_CAPITALS = re.compile(
    r"""
    (?=.*[^\W\d_]{3}) (?:[IVX]+\.[ ])?      # Three letters in a row; perhaps a Roman number;
    (?: [^\W_] | [-&,'’/()] | [ ](?![ ]) )+ # words with no sign or gap,
    (?<![-,])                               # which do not run on.
    """,
    re.VERBOSE,
)
_NUMBERED = re.compile(
    r"""
    (?:(?:Chapter|Section|Article|Appendix|§)[ ])?
    (?P<number> \d{1,2}(?:\.\d{1,3})* | [A-Z](?:\.\d{1,3})+ ) [.:]?    # 4, 4.2 or A.1
    \s+ (?P<words> (?!\d)\S+ (?:[ ](?!\.[ ]?\.)\S+)* )  # words with no wide gap or row of dots,
    (?<![.,;:])                                         # which do not end like a clause
    """,
    re.VERBOSE,
)


_Lone = dict[int, tuple[str, str]]  # by number, each line after a blank one, and the line after it


def _unmarked_headings(lines: list[str], markdown: bool, marked: list[_Heading]) -> list[_Heading]:
    """Return the headings that only their look shows. Each is a short line after a blank one.

    It is bold. Or, in plain text with no marks but a title's, it has a number or is in capitals:
    whichever of the three the page has most of.
    """
    lone = _lone_lines(lines)
    for heading in marked:
        lone.pop(heading.first, None)
    names = {n: bold[2] for n in lone if (bold := _BOLD_LINE.fullmatch(lines[n]))}
    if not markdown and len(marked) < 2:
        names = max(names, _in_sequence(lone), _in_capitals(lone, lines), key=len)
    headings = [_Heading(n, n, _UNMARKED_LEVEL, name) for n, name in names.items()]
    return [heading for heading in headings if heading.name.lower().rstrip(":") not in _BOXES]


def _lone_lines(lines: list[str]) -> _Lone:
    padded = ["", *map(str.strip, lines), ""]
    around = enumerate(zip(padded, padded[1:], padded[2:]))
    return {n: (line, after) for n, (before, line, after) in around if line and not before}


def _in_capitals(lone: _Lone, lines: list[str]) -> dict[int, str]:
    """Return the lines in capitals that stand alone, or over indented text as in a man page."""
    found = {}
    for n, (line, after) in lone.items():
        if len(line) <= 60 and line.isupper() and _CAPITALS.fullmatch(line):
            if not after or _indent(lines[n]) == 0 < _indent(lines[n + 1]):
                found[n] = line
    return found


def _in_sequence(lone: _Lone) -> dict[int, str]:
    """Return the numbered lines that count on to one of the next three, and those they count on to.

    That leaves out "12 Mill Lane". A list's items count on too. So in a page that has a 2.1, a
    plain 2 is a heading only next to such a number.
    """
    numbered = _with_bodies(lone)
    has_depth = any(len(number) > 1 for _, number in numbered)
    found = {}
    for i, (n, number) in enumerate(numbered):
        for m, later in numbered[i + 1 : i + (4 if len(number) > 1 else 2)]:
            if later in _next_numbers(number) and has_depth == (len(number + later) > 2):
                found.update({n: lone[n][0], m: lone[m][0]})
    return found


def _with_bodies(lone: _Lone) -> list[tuple[int, tuple[int, ...]]]:
    """Return the numbered lines, less a list's items: after one, the next paragraph is the next."""
    numbers = [_heading_number(line, after) for line, after in lone.values()]
    return [
        (n, number)
        for n, number, following in zip(lone, numbers, [*numbers[1:], ()])
        if number and (len(number) > 1 or lone[n][1] or following != (number[0] + 1,))
    ]


def _heading_number(line: str, after: str) -> tuple[int, ...]:
    """Return a line's number, unless the line is too long for a heading or goes on in the next."""
    match = len(line) <= (70 if after else 100) and _NUMBERED.fullmatch(line)
    if not match:
        return ()
    if match["number"].isdigit() and (match["words"][0].islower() or re.match("[a-z0-9]", after)):
        return ()  # a quantity, or an item
    return tuple(int(x) if x.isdigit() else ord(x) for x in match["number"].split("."))


def _next_numbers(number: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the numbers that the next heading may have.

    >>> _next_numbers((2, 4))
    [(3,), (2, 5), (2, 4, 1), (3, 1), (2, 5, 1)]
    """
    higher = [(*number[:i], part + 1) for i, part in enumerate(number)]
    return higher + [(*parent, 1) for parent in [number, *higher]]


def _outline(text: str, lines: list[str], headings: list[_Heading]) -> list[_Section]:
    r"""Return the sections in order. Each ends where the next starts.

    A heading with no body stays with the next one. A definition ends where its indentation does.

    >>> page = _Page(0, "", "", "# A\n## B\nx\n\nterm\n: y\n\nz", "")
    >>> [section[:3] for section in _Structure(page, 1000).outline]
    [(0, 8, ('A', 'B')), (12, 16, ('A', 'B', 'term')), (22, 22, ('A', 'B'))]
    """
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    outline = [_Section(0, 0, ())]
    above: list[tuple[_Heading, int]] = []  # the open headings, each with where it ends at last

    def begin(start: int, body: int) -> None:
        if not text[outline[-1].body : start].strip():
            start = outline.pop().start
        path = tuple(heading.name for heading, _ in above)
        is_heading = bool(above) and above[-1][0].level < _TERM_LEVEL
        outline.append(_Section(start, body, path, is_heading))

    def close_definitions(before: int) -> None:
        while above and above[-1][1] < before:
            _, end = above.pop()
            begin(end, end)

    for heading in headings:
        start, body = starts[heading.first], starts[heading.last + 1] - 1
        close_definitions(start + 1)
        heading = heading._replace(name=_heading_name(heading.name))
        outer = [pair for pair in above if _stands_over(pair[0], heading)]
        above[:] = [*outer[: _MAX_HEADINGS - 1], (heading, _latest_end(heading, text, body))]
        begin(start, body)
    close_definitions(len(text))
    return outline


def _heading_name(line: str) -> str:
    words = " ".join(_ADDRESS.sub("]", line[:1000]).split())
    return _shorten(re.sub(r" #+$| ?¶", "", words), _MAX_HEADING_CHARS)  # without anchor marks


def _stands_over(outer: _Heading, inner: _Heading) -> bool:
    """Go by level, and within one level by number: "3 Pumps" stands over "3.1 Seals"."""
    if outer.level != inner.level:
        return outer.level < inner.level
    theirs, own = _NUMBERED.match(outer.name), _NUMBERED.match(inner.name)
    return bool(theirs and own and own["number"].startswith(theirs["number"] + "."))


def _latest_end(heading: _Heading, text: str, body: int) -> int:
    if heading.level < _TERM_LEVEL:
        return len(text)
    outdent = re.compile(rf"(?m)^ {{0,{heading.level - _TERM_LEVEL}}}(?!: )\S").search(text, body)
    return outdent.start() if outdent else len(text)


_PAGE_NUMBER = re.compile(r"\d+(?:   .*)?|.*   \d+")  # alone, or beside a wide gap


def _page_breaks(text: str) -> list[_Span]:
    r"""Return the stretch around each form feed that is no part of the text.

    It has up to two lines of footer and of header. Such a line recurs at the edges of pages, but
    for its digits, or it has a page number.

    >>> _page_breaks("Pay by\n\nPage 1\n\fMonday.\n\nPage 2\n\f")
    [(6, 16), (23, 33)]
    """
    feeds = [match.start() for match in re.finditer("\f", text)]
    sheets = text.split("\f") if feeds else []
    feet = [_edge_lines(sheet[::-1]) for sheet in sheets[:-1]]  # read backward, from the form feed
    heads = [_edge_lines(sheet) for sheet in sheets[1:]]
    ups, downs = _margin_widths(feet), _margin_widths(heads)
    return [(feed - up, feed + 1 + down) for feed, up, down in zip(feeds, ups, downs)]


def _edge_lines(sheet: str) -> list[re.Match[str]]:
    return list(islice(re.finditer(r"\S(?:.*\S)?|\Z", sheet), 3))


def _margin_widths(edges: list[list[re.Match[str]]]) -> Iterator[int]:
    """For each page, yield how far from its edge the first line of real text is."""

    def shape(line: re.Match[str]) -> str:
        return " ".join(re.sub(r"\d+", "0", line[0]).split())

    counts = Counter(shape(line) for lines in edges for line in lines[:2])
    for lines in edges:
        for n, line in enumerate(lines):
            recurs = counts[shape(line)] > max(1, len(edges) // 10)
            is_margin = recurs or (n == 0 and _PAGE_NUMBER.fullmatch(line[0]))
            if line is lines[-1] or "|" in line[0] or not is_margin:
                yield line.start()
                break


def _blank_page_break(stretch: str) -> str:
    """Leave a blank line that has the form feed, and the indentation of the line after it."""
    indent = len(stretch) - len(stretch.rstrip(" "))
    if len(stretch) - indent < 3:
        return stretch.replace("\f", "\n")
    return "\n\f".ljust(len(stretch) - indent - 1) + "\n" + " " * indent


_SENTENCE_END = re.compile(r"[.!?]\s|[。！？।]")


def _sentences_over(breaks: list[_Span], prose: str) -> Iterator[_Span]:
    """Yield each sentence that a page break interrupts, as far as 300 characters each way."""
    for start, end in breaks:
        if prose[start - 1 : start].isalnum() or prose[start - 1 : start] in (",", "-"):
            earlier = _SENTENCE_END.finditer(prose, max(0, start - 300), start)
            later = _SENTENCE_END.search(prose, end, end + 300)
            first = max((match.end() for match in earlier), default=start)
            yield first, later.start() if later else end


_TABLE_RULE = r"[- \t:+=]*\|[ \t:|]*-[- \t:|]*$"  # Markdown's, as in |---|:-:|
_TABLE = re.compile(
    rf"""
    ^[ \t:]{{0,80}} (?P<rows>
        (?: \|.* | (?=.*\n{_TABLE_RULE}) .+ )       # The first row opens with | or is over a rule.
        (?: \n (?:\f[ ]*\n|\n(?=\|))?               # After a page break too,
            (?= [^\n|]*\| | [ \t]*\+[-=] ) .*       # each other row has a |, or is a grid's line,
            (?!.) (?! \n{_TABLE_RULE} )             # but is not the header of another table.
        )+
    )
    """,
    re.VERBOSE | re.MULTILINE,
)


def _tables(prose: str) -> Iterator[tuple[int, int, str]]:
    """Yield where the rows of each table start and end, and its header unless that is in doubt.

    The header is the first row that is not blank, if it is over a rule or holds no number.
    """
    for table in _TABLE.finditer(prose) if "|" in prose else []:
        lines = list(islice(re.compile(".+").finditer(prose, table.start("rows"), table.end()), 8))
        rows = [line for line in lines if line[0].strip(" \t\f|:+=-")]
        cells = [_cells(row[0]) for row in rows]
        has_rule = lines[0] in rows and lines[1] not in rows
        if has_rule or any(map(_names_columns, cells[:1])):
            header = rows[: _header_height(cells)]
            yield header[-1].end(), table.end(), "\n".join(row[0].strip() for row in header)


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().removeprefix("|").removesuffix("|").split("|")]


_VALUE = re.compile(r"(?!(?:19|20)\d\d$)[-+$€£]?\d[\d.,:/% -]*")  # A year may name a column.


def _names_columns(cells: list[str]) -> bool:
    return not any(_VALUE.fullmatch(cell.strip()) for cell in cells)


def _header_height(rows: list[list[str]]) -> int:
    """Count the rows of a header, up to four.

    >>> _header_height([["Kind", "Mass", "Mass"], ["", "Low", "High"], ["eel", "1", "2"]])
    2
    """
    return 1 + sum(takewhile(bool, map(_names_more, rows, rows[1:4])))


def _names_more(above: list[str], row: list[str]) -> bool:
    """Say whether a row names the columns that `above` spans, with blank cells or with repeats."""
    is_title = len(row) > 1 and not any(above[1:])
    has_blanks = "" in above[1:] and row[:1] in ([""], above[:1])
    has_repeats = any(cell and cell == left for left, cell in zip(above, above[1:]))
    if has_repeats and row[:1] == above[:1]:
        return True  # The first cell spans both rows, so even numbers are names.
    return (is_title or has_blanks or has_repeats) and _names_columns(row)


# In quotes from the start of a cell, with "" for a quote inside.
_QUOTED_CELL = re.compile(r'(?<![^,;\t\n ])"[^"]*(?:""[^"]*)*"')
_AFTER_A_BLANK = re.compile(r"\n[ ,;\t]*\n(.*\w.*)")


def _read_csv(text: str, suffix: str) -> tuple[str, list[tuple[int, int, str]]]:
    """Return the text with one line for each record, and its table unless the header is in doubt.

    The table ends at a blank line if what follows could be another's header.
    """
    one_a_line = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\v"), text)
    lines = one_a_line[:100_000].split("\n")[:50]
    separator, rows = _separate(lines)
    is_tsv = suffix == ".tsv" or (separator == "\t" and sum(len(row) > 1 for row in rows) > 5)
    # A tab is white space, so an empty first cell would be stripped from its chunk.
    to_cut = one_a_line.replace("\t", ",") if is_tsv else one_a_line
    first = _csv_header(rows)
    if first is None:
        return to_cut, []
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    end = starts[first + _header_height(rows[first:])] - 1
    later = _AFTER_A_BLANK.finditer(one_a_line, end + 1)
    others = (line.start() for line in later if _names_columns(line[1].split(separator)))
    return to_cut, [(end, next(others, len(text)), text[starts[first] : end].rstrip(" "))]


def _csv_header(rows: list[list[str]]) -> int | None:
    """Return the header's place, if just one of the first ten rows is like a header.

    It reaches as far as most rows do, and holds no number. It is the first such row or follows a
    blank line. The row above it is no header with an unnamed last column.
    """
    reach = list(map(_reach, rows))
    usual = max(filter(None, reach), key=reach.count, default=1)
    full = [n for n, cells in enumerate(reach[:10]) if cells >= usual]
    found = [n for n in full if (n == full[0] or not reach[n - 1]) and _names_columns(rows[n])]
    if len(found) != 1:
        return None
    n = found[0]
    return None if n and reach[n - 1] > 1 and len(rows[n - 1]) >= usual else n


def _reach(row: list[str]) -> int:
    """Count the cells up to the last one that is not blank."""
    return max((n for n, cell in enumerate(row, 1) if cell.strip()), default=0)


def _separate(lines: list[str]) -> tuple[str, list[list[str]]]:
    """Return the separator that gives the most lines one width, and the cells that it gives."""
    plain = [re.sub("[\0\r]", " ", line) for line in lines]  # csv refuses these
    cells: dict[str, list[list[str]]] = {}
    for separator in "\t;,":  # A line at a time, so that a stray quote takes no others with it.
        split = functools.partial(csv.reader, delimiter=separator, skipinitialspace=True)
        cells[separator] = [next(split([line])) for line in plain]

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in cells[separator] if row[1:])
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    best = max(cells, key=agreement)
    return best, cells[best]


# ---- Sections: chunks that follow a document's structure ----------------------------------------


def _chunk_sections(pages: list[_Page], size: int, overlap: int) -> Iterator[_Chunk]:
    """Cut each section on its own. A scorer sees the path, the table's header and the prose."""
    structures = []
    names = {page.title for page in pages}  # what a contents list may point to
    count = 0
    for page in pages:
        structures.append(structure := _Structure(page, size))
        _check_chunks(count := count + len(structure.outline), 0)
        names.update(section.path[-1] for section in structure.outline if section.is_heading)
    names = {_NUMBERING.sub("", name) for name in names} - {""}
    for page, structure in zip(pages, structures):
        pointers = set() if structure.is_csv else _pointers(page, names)
        yield from _chunk_page(page, structure, pointers, _section_spans(structure, size, overlap))


# In the source of a man page, \fB\-\-force\fR is --force in bold.
_TROFF_ESCAPE = re.compile(r"\\f(?:\[\w*\]|\(\w\w|\w)|\\&|\\(?=-)")


def _chunk_page(
    page: _Page,
    structure: _Structure,
    pointers: set[str],
    spans: Iterable[tuple[int, int, tuple[str, ...]]],
) -> Iterator[_Chunk]:
    is_index = _is_menu(page.text, pointers, 0.7)
    is_troff = "\n.SH " in page.text
    feeds = [match.start() for match in re.finditer("\f", page.text)]
    for start, end, path in spans:
        text = page.text[start:end]
        title, header = _path(page.title, path), _header(structure, start)
        lines = [*filter(None, [title, header]), text]
        if is_index:
            lines = []
        elif _is_menu(text, pointers, 0.5):  # Only its own prose earns a score.
            lines = [line for line in text.split("\n") if line not in pointers]
        seen = _ADDRESS.sub("]", "\n".join(lines)).strip() or "..."
        seen = _TROFF_ESCAPE.sub("", seen) if is_troff else seen
        pdf_page = bisect(feeds, start) + 1 if feeds else None
        yield _Chunk(page, start, end, seen, 0, 1, path, header, title, pdf_page)


def _header(structure: _Structure, start: int) -> str:
    """Return the header for a chunk that starts with a row. A row's tail would shift under it."""
    _, end, header = structure.tables[bisect(structure.tables, (start + 1,)) - 1]
    margin = " " if structure.is_csv else " \t"
    before = structure.to_cut[max(0, start - 100) : start].rstrip(margin)
    starts_a_row = start < end and before.endswith(("\n", "\f"))
    return _shorten(header, _MAX_HEADER_CHARS) if starts_a_row else ""


_BASE64 = re.compile(r";base64,([\w+/=-]{20,}(?:\s{1,2}[\w+/=]{60,})*)", re.ASCII)


def _section_spans(
    structure: _Structure, size: int, overlap: int
) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    """Yield the start, end and path of each chunk. Base64 data falls between chunks."""
    text, outline = structure.to_cut, structure.outline
    if structure.is_plain and not _BASE64.search(text):
        yield from ((start, end, ()) for start, end in _spans(structure.text, size, overlap))
        return
    ends = [section.start for section in outline[1:]] + [len(text)]
    for (start, body, path, _), end in zip(outline, ends):
        edges = [start, *chain(*(m.span(1) for m in _BASE64.finditer(text, start, end))), end]
        for first, last in zip(edges[::2], edges[1::2]):
            yield from ((a, b, path) for a, b in _fill(text, first, last, body, size))


# Where to cut: between paragraphs, lines, sentences, words, and anywhere.
_BREAKS = [*map(re.compile, [r"\n\s*\n", r"\n", _SENTENCE_END.pattern, r"\s", "(?s)."])]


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


_ADDRESS = re.compile(
    r"""
      \]\( [^\s()]* (?:\([^\s()]*\))? \)?   # in a Markdown link; it may hold a pair of brackets
    | \b(?:https?|ftp)://\S+ | \bdata:\w+/\S*
    """,
    re.VERBOSE,
)
_DOTS_AND_PAGE = re.compile(r"\.\.\.\.\w{1,4}$")
_ONLY_LINKS = re.compile(r"[-*+|\d. ]*(?:\[[^][]*\][ |·,>]*)+")  # once their addresses are out
_NUMBERING = re.compile(r"^(?:[-*] )?(?:(?:[A-Z][a-z]+\s)?[\dA-Z][\d.]*\.\s+)*")  # Chapter 5.


def _pointers(page: _Page, names: set[str]) -> set[str]:
    """Return the lines that only point elsewhere, as those of a contents list or an index do.

    "seals, Pumps" is an index's entry if a section is named Pumps. With a capital, as in a list of
    staff and their teams, it is one only on a page that calls itself an index.
    """
    is_index = page.title.lower().startswith("index")

    def points(line: str) -> bool:
        line = _ADDRESS.sub("]", line).strip() if "](" in line else line.strip()
        is_entry = (is_index or line[:1].islower()) and line.rpartition(", ")[2] in names
        if is_entry or _NUMBERING.sub("", line) in names:
            return True
        return bool(_DOTS_AND_PAGE.search(line.replace(" ", "")) or _ONLY_LINKS.fullmatch(line))

    return {line for line in page.text.split("\n") if len(line) < 1000 and points(line)}


def _is_menu(text: str, pointers: set[str], share: float) -> bool:
    """Say whether three or more pointers make up this share of a text."""
    lengths = [len(line) for line in text.split("\n") if line in pointers]
    return len(lengths) >= 3 and sum(lengths) >= share * len(text)


def _path(title: str, section: tuple[str, ...]) -> str:
    """Join a title and the headings under it. The first heading often says what the title does."""
    said = title, re.split(" [-—–|·] ", title)[0], title.rpartition(" — ")[0]  # less a site's name
    if section and section[0] in said:
        section = section[1:]
    return " > ".join(filter(None, [title, *section]))


def _with_sections(ranking: _Ranking, question: _Question) -> _Ranking:
    """Right behind the best passage, put what finishes it and one for each part of the query."""
    if ranking.mode == "none":
        return ranking
    # A price list can look like a contents page, and an address can be the answer.
    if hidden := ", ".join(filter(question.corpus.unscored.holds, _unscored_words(question))):
        where = "link addresses, contents lists or text past the page cap"
        question.note("unscored_words", f"only {where}, which earn no score, hold: {hidden}")
    if not ranking.wanted:
        return ranking
    best, *rest = ranking.wanted
    run = _run_from(best, question.corpus)
    first = [best, *_example(run), *_best_for_each_part(ranking, question)]
    # A list is long, and may be a changelog. So under a budget, the next three go before it.
    wanted = [*first, *rest[:3], *_rest_of_list(run), *rest[3:]]
    return ranking._replace(wanted=list(dict.fromkeys(wanted)))


_NEXT_QUESTION = re.compile(
    r"""
      [?;؟]\s | ？                                          # One question ends at a mark,
    | ,[ ](?:and|und|et|y|и)[ ]                             # at an "and" after a comma,
    | [ ]and[ ](?=(?:wh[aeioy]\w*|how|is|are|do|does|can)\b)  # or before a word that asks.
    """,
    re.VERBOSE | re.IGNORECASE,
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


def _run_from(number: int, corpus: _Corpus) -> list[_Chunk]:
    """Return a chunk, and up to four that follow it in its section."""
    chunk = corpus.copies[number][0]
    later = corpus.chunks[corpus.chunks.index(chunk) :][:5]
    return list(takewhile(lambda c: c.page is chunk.page and c.section == chunk.section, later))


def _example(run: list[_Chunk]) -> list[int]:
    """Return the next chunk if it is code, or follows a colon. It may hold no query term."""
    introduces = run[0].text.endswith(":")
    return [c.number for c in run[1:2] if introduces or c.text.startswith(("```", "~~~"))]


def _rest_of_list(run: list[_Chunk]) -> list[int]:
    """Return the chunks in which the first one's list goes on, if it ends within three."""

    def goes_on(before: _Chunk, chunk: _Chunk) -> bool:
        is_next_line = chunk.page.text.count("\n", before.end, chunk.start) == 1
        return is_next_line or before.text.endswith(":") or bool(re.match(_LIST_MARK, chunk.text))

    count = sum(takewhile(bool, map(goes_on, run, run[1:])))
    has_list = re.search(rf"(?m)^ *{_LIST_MARK}|:\r?$", run[0].text)
    return [chunk.number for chunk in run[1 : count + 1]] if has_list and count <= 3 else []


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
    return [_with_pdf_pages(chunk) for _, chunk in sorted(chain(*runs.values()))]


def _with_pdf_pages(chunk: _Chunk) -> _Chunk:
    if not chunk.pdf_page:
        return chunk
    first, last = chunk.pdf_page, chunk.pdf_page + chunk.text.count("\f")
    pages = f"page {first}" if first == last else f"pages {first}-{last}"
    return chunk._replace(title=f"{chunk.title} ({pages})".lstrip())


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


def _in_context(question: _Question) -> _Ranking:
    """score = sum of weight * signal. Keep what is within the margin of the best score."""
    signals = _mean_signals(question) if question.shares else _signals(question)
    scores, best_copy = _contextual_scores(signals, question.corpus)
    if not any(scores):
        return _no_match("contextual", question)
    threshold = max(scores) - _margin(question)
    rare, lift = _rare_word(scores, question)

    def evidence(i: int) -> tuple[Signal, ...]:
        values = [(name, signals[name][best_copy[i]], w) for name, w in _WEIGHTS.items()]
        if i == rare and lift:
            values.append(("rare_word", lift, 1.0))
        return tuple(Signal(name, value, w, w * value) for name, value, w in values)

    scores[rare] = math.fsum(signal.contribution for signal in evidence(rare))
    wanted = [i for i, score in enumerate(scores) if score >= threshold and score > 0]
    wanted.sort(key=lambda i: -scores[i])
    return _Ranking("contextual", scores, threshold, wanted, signals=evidence)


_MODES["contextual"] = _MODES["keyword"]._replace(rank=_in_context)


def _margin(question: _Question) -> float:
    # Much of a long question is incidental wording, so the best score is a less certain guide.
    widening = min(0.5, 0.025 * max(0, len(question.query.split()) - 10))
    # A mean of several wordings' scores is flatter than any one's, and would let more through.
    narrowing = 0.25 * (1 - max((share for _, share in question.shares), default=1))
    return question.settings.contextual_margin * (1 + widening) * (1 - narrowing)


_Signals = dict[str, list[float]]  # for each name in _WEIGHTS, a value for each of `corpus.chunks`


def _contextual_scores(signals: _Signals, corpus: _Corpus) -> tuple[list[float], list[int]]:
    """Return each number's score and whose it is. Copies stand in different company: the best."""
    columns = [[weight * value for value in signals[name]] for name, weight in _WEIGHTS.items()]
    scores, best_copy = [-1.0] * len(corpus.texts), [0] * len(corpus.texts)
    for place, (chunk, total) in enumerate(zip(corpus.chunks, map(math.fsum, zip(*columns)))):
        if total > scores[chunk.number]:
            scores[chunk.number], best_copy[chunk.number] = total, place
    return scores, best_copy


def _rare_word(scores: list[float], question: _Question) -> tuple[int, float]:
    """Return BM25's best chunk, and what lifts it to just under the best score, or else 0.

    It is lifted if it has a query term that all the chunks ahead of it lack. For "annual fee for a
    kayak", many on the annual fee would otherwise bury the only one on kayaks.
    """
    best = question.bm25.index(max(question.bm25))
    ahead = {i for i, score in enumerate(scores) if score > scores[best]}
    adds_a_term = any(best in own and ahead.isdisjoint(own) for own in question.postings.values())
    return best, max(0.0, max(scores) - 1e-6 - scores[best]) if adds_a_term else 0.0


def _mean_signals(question: _Question) -> _Signals:
    """Return the weighted mean of each signal. Its parts then sum to the mean of the scores."""
    mean = {name: [0.0] * len(question.corpus.chunks) for name in _WEIGHTS}
    for wording, share in question.shares:
        for name, values in _signals(wording).items():
            mean[name] = [total + share * value for total, value in zip(mean[name], values)]
    return mean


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
    text = page.text.replace("\r\n", " \n") if "# " in page.text and _is_markdown(page) else ""
    prose = _rewrite(text, _code_blocks(text, markdown=True), _blank)
    marks = list(re.finditer("\n" + _HASHES.pattern, "\n" + prose))
    starts, names = [m.start() for m in marks], ["", *(m[2][:200] for m in marks)]
    return [(names[bisect(starts, (c.start + c.end) // 2)],) for c in chunks]


# ---- Rewordings: one ranking for several wordings of a question ---------------------------------

_MAX_WORDINGS = 20
_MAX_WEIGHT = 2  # of all of them together, so that many cannot drown the question


def _check_wordings(also: object) -> list[str]:
    """Return the distinct wordings that are not blank. A bare string is one wording."""
    if isinstance(also, (str, bytes, Mapping)) or not isinstance(also, Iterable):
        also = [also]
    wordings: list[Any] = list(islice(also, _MAX_WORDINGS + 1))
    if len(wordings) > _MAX_WORDINGS:
        raise ValueError(f"also has over {_MAX_WORDINGS} wordings; two or three are enough")
    if not all(isinstance(text, str) and len(text) <= _MAX_QUERY_CHARS for text in wordings):
        raise ValueError(f"also must be a list of strings of up to {_MAX_QUERY_CHARS:,} characters")
    return list(dict.fromkeys(filter(None, map(str.strip, wordings))))


def _reword(question: _Question, also: object) -> None:
    """Give each wording its weight. The question weighs 1, unless it has nothing to go by."""
    own = _Question(question.query, question.corpus)
    others = [_Question(text, question.corpus) for text in _check_wordings(also)]
    weights = [_weight(own, other) for other in others]
    scale = max(1, math.fsum(weights) / _MAX_WEIGHT)
    weights = [weight / scale for weight in weights]
    question.also = [(other.query, weight) for other, weight in zip(others, weights)]
    if any(weights):
        weights = [float(_says_something(own)), *weights]
        total = math.fsum(weights)
        question.shares = [
            (q, weight / total) for q, weight in zip([own, *others], weights) if weight
        ]
        _blend_bm25(question)


_FUNCTIONS["also"] = _reword


def _weight(question: _Question, wording: _Question) -> float:
    """Return 0 for a likeness of up to 0.1, as chance gives, and rise evenly to 1 at 0.4.

    A wording also weighs 1 if half of the question's terms cannot speak against it: it has them
    too, or no chunk has them.
    """
    if not _says_something(wording):
        return 0.0
    terms = question.postings
    silent = [term for term in terms if term in wording.postings or not terms[term]]
    if 2 * len(silent) >= len(terms) or not _says_something(question):
        return 1.0
    return min(1.0, max(0.0, (_likeness(question.bm25, wording.bm25) - 0.1) / 0.3))


def _says_something(question: _Question) -> bool:
    """An index of no text holds only stop words, such as all of "What about that?"."""
    nothing = bm25.BM25([], tokenize=question.settings.tokenize)
    return any(question.bm25) and not nothing.holds(question.query)


def _likeness(ours: list[float], theirs: list[float]) -> float:
    """Return the cosine of the squared scores. Squaring lets the best chunks decide."""
    a, b = _unit([x * x for x in ours]), _unit([x * x for x in theirs])
    return math.fsum(map(operator.mul, a, b))


def _blend_bm25(question: _Question) -> None:
    """score = sum over the wordings of share * BM25 / best BM25.

    That is the BM25 of all their terms together, if each term counts share / best BM25 for each
    wording that has it. So the score still comes in one part for each term.
    """
    factors: dict[str, float] = {}
    for wording, share in question.shares:
        for term in wording.postings:
            factors[term] = factors.get(term, 0) + share / max(wording.bm25)
    together = " . ".join(wording.query for wording, _ in question.shares)
    search = question.corpus.search  # `parts` must not hold the question that holds it.

    def scaled(own: list[bm25.TermScore]) -> list[bm25.TermScore]:
        asked = [part for part in own if part.term in factors]
        return [
            part._replace(contribution=factors[part.term] * part.contribution) for part in asked
        ]

    question.parts = lambda numbers: list(map(scaled, search.explain(together, numbers)))
    everything = map(scaled, search.explain(together))
    question.bm25 = [math.fsum(part.contribution for part in own) for own in everything]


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
        *chain(*(_wrap(f"Also, weight {x:.2f}: {text}", width) for text, x in selection.also)),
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
    term = "{0.term} x{0.count}" + (" {0.contribution:.2f}" if mode == "keyword" else "")
    place = f"page {p.pdf_page}, line {p.line:,}" if p.pdf_page else f"line {p.line:,}"
    path = _clip(" > ".join(p.section), width - len(place) - 10, tail=True)
    details: list[Any] = [
        p.reason and f"dropped: {_REASONS[p.reason]}",
        (path or p.line > 1 or p.pdf_page) and f"{place}: {path}".removesuffix(": "),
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
import contextlib
import fnmatch
import html
import io
import json
import pkgutil
import shutil
from dataclasses import asdict
from html.parser import HTMLParser
from pathlib import Path
from typing import BinaryIO

__all__ += ["read_html", "read_pages"]


# ---- Files and folders --------------------------------------------------------------------------

_MAX_CHARS_READ = 250_000_000  # with markup, most of which is not kept
_MAX_WRAPPINGS = 5  # A gzip in a mail is two.
_HTML, _JSON = (".html", ".htm", ".xhtml"), (".json", ".jsonl", ".ndjson")
_WRAPPED = ".gz", ".eml", ".docx", ".xlsx"  # what contextfilter_formats unwraps


def read_pages(
    *paths: str | os.PathLike[str],
    encoding: str = "UTF-8",
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    convert: Mapping[str, Callable[[bytes], str]] | None = None,
) -> list[dict[str, str]]:
    """Return the pages in these files and folders, as dicts of `url`, `title` and `raw_content`.

    `include`, `exclude` and the keys of `convert` are glob patterns. A file in a folder that cannot
    be read is skipped, with a logged warning. One that you named raises ValueError.
    """
    try:
        if not all(map(callable, dict(convert or {}).values())):
            raise ValueError("convert must map each glob to a function from bytes to text")
        reader = _Reader(encoding, include, exclude, dict(convert or {}))
        for path in paths:
            reader.read_path(os.fspath(path))
    except (TypeError, LookupError) as error:  # not a path, or no such encoding
        raise ValueError(str(error)) from None
    for note in _summarise(reader.notes):
        _log.warning("%s: %s", note.code, _printable(note.message))
    _log_notes(reader.notes)
    return reader.pages


class _Reader:
    """Gathers pages, and a note for each file that it skips."""

    def __init__(
        self, encoding: str, include: Iterable[str], exclude: Iterable[str], convert: dict[str, Any]
    ) -> None:
        self.encoding = encoding
        self.include = [include] if isinstance(include, str) else list(include)
        self.exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        self.convert = convert  # glob -> the caller's function, or a command's arguments
        self.top = ""  # the path that is being read
        self.pages: list[dict[str, str]] = []
        self.notes: list[Note] = []
        self.inputs: set[tuple[int, int]] = set()  # the device and inode of each file that was read
        self.read = self.kept = 0  # characters, with markup and without
        self.progress: Callable[[str], None] = lambda status: None

    def read_path(self, path: str) -> None:
        self.top, in_folder = path, path != "-" and os.path.isdir(path)
        for name in filter(self.is_wanted, _walk(path, self.skip) if in_folder else [path]):
            where = "standard input" if name == "-" else name
            try:
                self.open_and_read(name, in_folder)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                if not in_folder:
                    raise ValueError(f"{where}: {cause}") from None
                self.skip(name, cause)
            if self.kept > _MAX_CHARS or self.read > _MAX_CHARS_READ:
                limit = f"{_MAX_CHARS:,} characters of text, or {_MAX_CHARS_READ:,} with markup"
                raise ValueError(f"{where}: the input is over {limit}; exclude some files")
            self.progress(f"reading: {len(self.pages):,} pages")

    def open_and_read(self, name: str, in_folder: bool) -> None:
        url = "" if name == "-" else name
        with open(url if name != "-" else 0, "rb", closefd=name != "-") as file:
            if in_folder:
                _refuse_generated(name, file.peek(), self.is_wanted)
            self.inputs.add(os.fstat(file.fileno())[1:3])
            self.read_file(file, name, url, self.encoding)

    def is_wanted(self, name: str) -> bool:
        if name == "-":
            return True
        names = name, name.removesuffix(".gz")
        is_included = any(_matches(x, self.include or ["*"], self.top) for x in names)
        return is_included and not _matches(name, self.exclude, self.top)

    def skip(self, name: str, cause: object) -> None:
        self.notes.append(Note("file_skipped", f"{name} was skipped: {cause}"))

    def read_file(self, file: BinaryIO, name: str, url: str, encoding: str, depth: int = 0) -> None:
        """Read a file through a converter, a module of contextfilter_formats, or as it is."""
        suffix, room = Path(name).suffix.lower(), _MAX_CHARS - self.kept
        globs = [x for x in self.convert if _matches(name.lower(), [x.lower()], self.top.lower())]
        if globs:
            on_disk = depth == 0 and name != "-"
            self.add(_convert(self.convert[globs[0]], file, name, on_disk, room), "", name, url)
        elif suffix in _WRAPPED:
            self.unwrap(_read_bytes(file), name, url, encoding, depth)
        else:
            room = _MAX_CHARS_READ - self.read if suffix in ("", *_HTML, *_JSON) else room
            text = _read_text(file, encoding, room)
            self.add(text, suffix if len(text) <= room else ".txt", name, url)  # Too much to parse.

    def unwrap(self, data: bytes, name: str, url: str, encoding: str, depth: int) -> None:
        if depth == _MAX_WRAPPINGS:
            raise ValueError(f"it is wrapped over {_MAX_WRAPPINGS} times")
        inner_name, suffix = os.path.splitext(name)
        for part in _formats(".unwrap").unwrap(suffix.lower(), data, _MAX_CHARS - self.kept):
            if isinstance(part.content, str):
                self.add(part.content, part.suffix, name, url, part.title)
            elif not part.attachment:
                self.read_file(io.BytesIO(part.content), inner_name, url, encoding, depth + 1)
            else:
                source, file = f"{url}#{part.attachment}", io.BytesIO(part.content)
                try:
                    self.read_file(file, part.attachment, source, "UTF-8", depth + 1)
                except ValueError as error:
                    self.skip(source, error)

    def add(self, text: str, suffix: str, name: str, url: str, title: str = "") -> None:
        stem = Path(name).stem if url else ""
        pages = _parse(text.removeprefix("\ufeff"), suffix, url, title, stem)
        self.pages += pages
        self.read += len(text)
        self.kept += sum(len(page["raw_content"]) for page in pages)


def _matches(name: str, patterns: list[str], top: str) -> bool:
    """Say whether a pattern matches a path inside `top`, a folder above it, or one name in it."""
    prefix = Path(top).as_posix() + "/"
    path = Path(Path(name).as_posix().removeprefix(prefix))
    forms = [*path.parts, *(place.as_posix() for place in [path, *path.parents][:-1])]
    inside = [Path(pattern).as_posix().removeprefix(prefix) for pattern in patterns]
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


_SEARCH_INDEX = re.compile(r"(?i)(?:search[-_]?index|search_data|lunr[-_]index)[\w.-]*\.js(?:on)?")
_SPHINX_SOURCE = re.compile(r"(.*/)?_sources/(.*?)(?:\.rst|\.md)?\.txt")
_SNAPSHOT = '{"saved_inside_its_input": true, '  # how `_save_pages` starts such a file


def _refuse_generated(name: str, head: bytes, is_wanted: Callable[[str], bool]) -> None:
    """Refuse a file that repeats the words of the pages around it."""
    path = Path(name)
    source = _SPHINX_SOURCE.fullmatch(path.as_posix())
    twin = source.expand(r"\1\2.html") if source else ""
    is_script = path.suffix in (".js", ".mjs", ".css", ".map")
    kinds = {
        "a search index": _SEARCH_INDEX.fullmatch(path.name),
        "a minified script": is_script and max(map(len, head.split(b"\n"))) > 500,
        "the source of a page that is read": os.path.isfile(twin) and is_wanted(twin),
        "an earlier --save-pages of its folder": head.startswith(_SNAPSHOT.encode()),
    }
    for kind in filter(kinds.get, kinds):
        raise ValueError(f"it is {kind}; name the file to read it all the same")


def _formats(module: str = "") -> Any:
    """Load the optional folder. Only there can another program be started."""
    name = f"{_PACKAGE}contextfilter_extras.reading"
    try:
        return importlib.import_module(name + module)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        missing = "it needs the folder contextfilter_formats beside contextfilter.py"
        raise ValueError(missing) from None


def _convert(converter: Any, file: BinaryIO, name: str, on_disk: bool, room: int) -> str:
    if isinstance(converter, list):
        piped = None if on_disk else _read_bytes(file)
        output = _formats(".convert").run(converter, name, piped, room)
        return _read_text(io.BytesIO(output), "UTF-8", room)
    data = _read_bytes(file)
    try:
        text = converter(data)
    except Exception as error:  # The caller's function may raise anything.
        raise ValueError(f"its converter failed: {_cause(error)}") from None
    if not (isinstance(text, str) and text.strip()):
        raise ValueError("its converter gave no text; a scan needs OCR")
    return text


def _blocks(file: Any, most: int) -> Iterator[Any]:
    """Read until there is more than `most`. One call for that much would allocate it all."""
    while most >= 0 and (block := file.read(2**20)):
        most -= len(block)
        yield block


def _read_bytes(file: BinaryIO) -> bytes:
    data = b"".join(_blocks(file, _MAX_CHARS_READ))
    if len(data) > _MAX_CHARS_READ:
        raise ValueError(f"it is over {_MAX_CHARS_READ:,} bytes")
    return data


def _read_text(file: Any, encoding: str, most: int) -> str:
    buffer = io.BufferedReader(file)
    head = buffer.peek()
    with io.TextIOWrapper(buffer, encoding) as decoded, contextlib.suppress(UnicodeError):
        if head.startswith(b"%PDF-"):
            raise ValueError("it is a PDF; add --convert '*.pdf=pdftotext -layout {} -'")
        text = "".join(_blocks(decoded, most))
        if text.count("\0") <= 10 + len(text) // 10:  # UTF-16 can pass for UTF-8 with many NULs.
            return text
    if b"\0\0\0\0" in head:
        raise ValueError("it is not text; --exclude it, or name a program for it with --convert")
    remedy = "pick such files with --include, and name their --encoding"
    raise ValueError(f"it is not {encoding} text; if it is text, {remedy}")


def _summarise(notes: list[Note]) -> list[Note]:
    """Return one note for all the files that were skipped for one cause, its details aside."""
    groups: dict[object, list[Note]] = {}
    for note in notes:
        cause = re.sub(r"\d+", "", note.message.partition(" was skipped: ")[2].partition(": ")[0])
        groups.setdefault(cause if note.code == "file_skipped" else note, []).append(note)
    summary = []
    for first, *rest in groups.values():
        count = f"{len(rest) + 1:,} files; for example, " if rest else ""
        summary.append(Note(first.code, count + first.message))
    return summary


# ---- Text and JSON ------------------------------------------------------------------------------


def _parse(text: str, suffix: str, url: str, title: str, stem: str) -> list[dict[str, str]]:
    """Go by the file's suffix, or by how it starts if it has none, as a pipe has not."""
    if suffix in _JSON or (not suffix and re.match(r'\s*(\{\s*"|\[\s*[{"])', text)):
        return [_json_page(value, url) for value in _parse_json(text)]
    if suffix in _HTML or (not suffix and _HTML_START.match(text)):
        own_title, text = _read_markup(text)
    else:
        own_title = _title(text, url)
    return [_page(url, title or own_title or stem, text)]


def _page(url: str, title: str, text: str) -> dict[str, str]:
    return {"url": url, "title": _shorten(title, _MAX_TITLE_CHARS), "raw_content": text}


_TITLE_FIELD = re.compile(
    r"""
    ^title[ ]*[:=][ ]* (?:[>|]-?\s)?    # perhaps with YAML's mark for a block
    \s*? ( .* (?:\n[ ]+\S.*)* )         # the value, which may go on in indented lines
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


def _title(text: str, url: str) -> str:
    """Return the title in a text's YAML or TOML front matter, or else its opening heading."""
    if front := _FRONT_MATTER.match(text):
        if title := _TITLE_FIELD.search(front[2]):
            return re.sub(r"""^(["'])(.*)\1$""", r"\2", " ".join(title[1].split()))
        text = text[front.end() :]
    heading = re.match(r"\s*# (.+)", text)
    return heading[1].strip() if heading and _suffix(url) not in _CODE_FILES else ""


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
    """Return the pages that a list or a search reply holds, or none if `value` is itself a page.

    >>> _pages_in({"web": {"results": ["a"]}, "hints": [{"kind": "x"}]}), _pages_in({"text": "a"})
    (['a'], [])
    """
    pages: list[object] = []
    if depth and isinstance(value, list):
        for item in value:
            pages += (isinstance(item, dict) and _pages_in(item, depth - 1)) or [item]
    elif depth and isinstance(value, dict) and not _getter(value)("markdown"):
        pages = _pages_of_reply(value, depth)
    return pages


def _pages_of_reply(value: dict[str, object], depth: int) -> list[object]:
    """Return the pages inside a dict, unless it has words of its own that would be lost."""
    get = _getter(value)
    if named := [x for x in (get("results"), get("pages")) if isinstance(x, list)]:
        return _pages_of_parts(named, depth)
    if str in map(type, map(get, _TEXT_KEYS + _EXCERPT_KEYS + _URL_KEYS)):
        return []
    parts = list(filter(_holds_dicts, value.values()))
    pages = _pages_of_parts(parts, depth)
    if len(pages) == 1 and pages[0] in parts:
        return []  # One part has the text, and the others may have its URL and title.
    # A ticket's comments have no URLs. A search's results do.
    is_record = str in map(type, value.values()) and not any(_page_fields(x)[1] for x in pages)
    return [] if is_record else pages


def _pages_of_parts(parts: Sequence[object], depth: int) -> list[object]:
    groups = [_pages_in(part, depth - 1) or [part] for part in parts]
    return [page for group in groups if any(_page_fields(x)[0] for x in group) for page in group]


def _holds_dicts(value: object) -> bool:
    return dict in map(type, value if isinstance(value, list) else [value])


def _json_page(value: object, file: str) -> dict[str, str]:
    """Take a page's text, but write out all of a record that has fields of its own."""
    text, url, title = _page_fields(value)
    scraped = _values(value, ["raw_content", "page_content", "markdown"], depth=0)
    if isinstance(value, dict) and all(x is None for x in scraped):
        leaves = list(_leaves(value))
        if not text or any(_is_own(path, url) for path, x in leaves if x not in (title, text, url)):
            lines = [f"{' '.join(filter(None, path))}: {x}" for path, x in leaves]
            return _page(url or file, title, "\n".join(lines))
    return _page(url, title, text)


def _leaves(record: object) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield a record's values in order, each with the last few keys on the way to it.

    >>> list(_leaves({"a": 1, "b": [{"c": "x"}], "d": None}))
    [(('a',), '1'), (('b', '', 'c'), 'x')]
    """
    stack: list[tuple[tuple[str, ...], Any]] = [((), record)]
    while stack:
        path, value = stack.pop()
        if isinstance(value, (dict, list)):
            items = value.items() if isinstance(value, dict) else [("", item) for item in value]
            stack += reversed([((*path[-3:], key[:60]), item) for key, item in items])
        elif value not in (None, ""):
            yield path, str(value)


_ABOUT_A_PAGE = re.compile(r"id|score|success|pages?|meta.*|.*html.*|images?|embedding")
_ABOUT_A_RESULT = re.compile(  # what search engines add
    r"""
      rank | positions? | engines? | template | kind | .*type | category | author | profile
    | (?:pub.*)?date | (?:page)?age | language | .*url | .*links? | favicon | thumbnail | pagemap
    | issource.* | islive | familyfriendly | highlightscores | snippethighlightedwords
    """,
    re.VERBOSE,
)


def _is_own(path: tuple[str, ...], url: str) -> bool:
    """Say whether a field is a record's own, and no usual part of a page or a search result."""
    key = _plain_key(path[0])
    is_usual = _ABOUT_A_RESULT.fullmatch(key) or key in map(_plain_key, _TEXT_KEYS + _EXCERPT_KEYS)
    return not (_ABOUT_A_PAGE.fullmatch(key) or (url and is_usual))


# ---- HTML ---------------------------------------------------------------------------------------


def read_html(markup: str, url: str = "") -> dict[str, str]:
    """Return a page with the title of this HTML, and its text as Markdown, less the furniture."""
    if not (isinstance(markup, str) and isinstance(url, str)):
        raise ValueError("markup and url must be strings")
    if len(markup) > _MAX_CHARS_READ:
        raise ValueError(f"the markup is over {_MAX_CHARS_READ:,} characters")
    return _page(url, *_read_markup(markup.removeprefix("\ufeff").replace("\r\n", "\n")))


def _read_markup(markup):
    part = _formats(".html").read(markup)
    return part.title, part.content


# ---- Command line -------------------------------------------------------------------------------


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or pipe gets UTF-8. A console gets escapes for what it cannot show.
        chosen = sys.stdout.isatty() or _env("PYTHONIOENCODING")
        sys.stdout.reconfigure(encoding=None if chosen else "utf-8", errors="backslashreplace")
    _log.addHandler(logging.NullHandler())  # Notes are printed by `_tell`, once.
    try:
        return _run(_parser().parse_intermixed_args(argv))
    except BrokenPipeError:  # The reader has had enough.
        _silence(sys.stdout)
        return 0
    except Exception as error:  # --tokenize and --measure run the caller's code
        _tell(f"error: {error if isinstance(error, (ValueError, OSError)) else _cause(error)}")
        return 2
    except KeyboardInterrupt:
        return 130


def _run(options: argparse.Namespace) -> int:
    _check_options(options)
    settings = _settings_of(options)
    if options.questions:
        source = 0 if options.questions == "-" else options.questions
        with open(source, encoding="utf-8-sig", errors="replace", closefd=source != 0) as lines:
            return _answer_each(lines, _read_input(options, settings), options.also)
    selection = _ask(_read_input(options, settings), options.query, options.also)
    _tell_notes(selection.notes)
    if selection.unmatched:
        _tell(f"unmatched: no page holds: {', '.join(selection.unmatched)}")
    if options.json:
        print(_to_json(_as_data(selection), indent=2))
    elif options.explain:
        print(selection.explain(width=shutil.get_terminal_size().columns))
    else:
        print(_printable(selection.context) if sys.stdout.isatty() else selection.context, end="")
    sys.stdout.flush()
    return 0 if selection.passages else 1


def _check_options(options: argparse.Namespace) -> None:
    """Refuse what can be refused before the reading, which may take long."""
    if not options.questions:
        _check_query(options.query or "")
    elif options.query is not None:
        options.paths = [options.query, *options.paths]
    _check_wordings(options.also)
    if options.explain and (options.json or options.questions):
        raise ValueError("choose one of --json, --explain and --questions")
    _check_paths(options.paths, options.questions, options.save_pages)


def _check_paths(paths: list[str], questions: str | None, saved: str | None) -> None:
    if not paths and os.isatty(0):
        raise ValueError("name a file or folder after the query, or pipe text in")
    if questions == "-" and "-" in (paths or ["-"]):
        raise ValueError("standard input can give the pages or the questions, not both")
    if saved and not saved.lower().endswith(_JSON):
        raise ValueError("--save-pages needs a name that ends in .jsonl, to be read back")


def _settings_of(options: argparse.Namespace) -> Settings:
    given = {f.name: getattr(options, f.name) for f in fields(Settings) if f.name in options}
    if not _env("MAX_CONTENT_CHARS"):  # Whoever names a file means all of it.
        given.setdefault("max_page_chars", None)
    settings = Settings.from_env(**given)
    for name, mode in ("scorer", "custom"), ("embed", "embeddings"), ("rerank", "rerank"):
        if name in given and settings.mode != mode:
            raise ValueError(f"--{name} needs --mode {mode}")
    return settings


def _read_input(options: argparse.Namespace, settings: Settings) -> _Corpus:
    """Read and prepare the pages, and save them if asked."""
    reader = _Reader(options.encoding, options.include, options.exclude, dict(options.convert))
    reader.progress = _show
    try:
        for path in options.paths or ["-"]:
            reader.read_path(path)
    finally:
        _show("")
    if options.save_pages and reader.pages:
        _save_pages(reader, Path(options.save_pages).resolve(), options.paths)
    corpus = _Corpus(reader.pages, settings)
    corpus.notes[:0] = reader.notes
    return corpus


def _save_pages(reader: _Reader, target: Path, paths: list[str]) -> None:
    """Write the whole file or none. Inside the input, mark it, so that the next run skips it."""
    if target.exists() and target.stat()[1:3] in reader.inputs:
        raise ValueError(f"--save-pages would overwrite {target}, which is part of the input")
    lines = [json.dumps(page, ensure_ascii=False) + "\n" for page in reader.pages]
    if any(Path(path).resolve() in target.parents for path in paths):
        lines[0] = _SNAPSHOT + lines[0].removeprefix("{")
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with open(draft, "w", encoding="utf-8", errors="backslashreplace") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(lines)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _ask(corpus: _Corpus, query: Any, also: Any, budget: Any = None) -> Selection:
    question = _question(query, corpus, also, budget)
    question.progress = lambda done, total: _show(f"scoring: {done} of {total}")
    try:
        return _select(question)
    finally:
        _show("")


def _answer_each(lines: Iterable[str], corpus: _Corpus, also: list[str]) -> int:
    """Print one line of JSON for each line that is not blank. Return 2 if any was bad."""
    _tell_notes(corpus.notes)
    status = 0
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        try:
            data = _as_data(replace(_ask(corpus, **{"also": also, **_read_line(line)}), dropped=[]))
            del data["dropped"]
        except (ValueError, RecursionError) as error:
            data, status = {"error": str(error), "line": number}, 2
        print(_to_json(data), flush=True)
    return status


_LIKE_JSON = re.compile(r"""\{ \s* (?: ["'}] | \w+: | $ ) | \[ \s* ["{] .* \]$""", re.VERBOSE)


def _read_line(line: str) -> dict[str, object]:
    if "\ufffd" in line or "\0" in line:
        raise ValueError("the line is not UTF-8 text")
    if not _LIKE_JSON.match(line):
        return {"query": line}
    given = json.loads(line)
    values = {_plain_key(key): x for key, x in given.items()} if isinstance(given, dict) else {}
    if "query" not in values or values.keys() - {"query", "also", "budget"}:
        raise ValueError('a line of JSON must have "query", and at most "also" and "budget" too')
    return values


def _as_data(selection: Selection) -> dict[str, Any]:
    data = asdict(selection)
    data["also"] = [{"text": text, "weight": weight} for text, weight in selection.also]
    for passage in data["passages"] + data["dropped"]:
        for key in "terms", "signals":
            passage[key] = [part._asdict() for part in passage[key]]
    return data


def _to_json(data: object, indent: int | None = None) -> str:
    unicode = (sys.stdout.encoding or "").lower() == "utf-8"
    text = json.dumps(data, indent=indent, ensure_ascii=not unicode)
    # These escapes are JSON's too. Some readers would take the last two characters for line ends.
    return _printable(text).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def _tell_notes(notes: list[Note]) -> None:
    for note in _summarise(notes):
        _tell(f"{note.code}: {note.message}")


def _tell(message: str) -> None:
    _to_stderr(_printable(f"contextfilter: {message}") + "\n")


def _show(status: str) -> None:
    """Overwrite a terminal's last line."""
    if sys.stderr and sys.stderr.isatty():
        _to_stderr(f"\r\x1b[K{status}")


def _to_stderr(text: str) -> None:
    """Write if anyone listens. The context is wanted all the same."""
    try:
        if sys.stderr:
            print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        _silence(sys.stderr)


def _silence(stream: Any) -> None:
    """Python flushes once more at exit, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="contextfilter",
        usage="%(prog)s [options] (QUERY | --questions FILE) [PATH ...]",
        description="Print the parts of some pages that are worth reading for a query.",
        epilog="Exit status: 0 with context, 1 with none, 2 for bad usage or input.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    repeatable = functools.partial(add, action="append", default=[])
    add("query", metavar="QUERY", nargs="?", help="the question")
    add("paths", metavar="PATH", nargs="*", default=[], help="a file, a folder, or - for a pipe")
    repeatable("--also", metavar="TEXT", help="another wording of the question")
    add("--questions", metavar="FILE", help="answer each line of FILE, or of -, in a line of JSON")
    add("--json", action="store_true", help="print the whole selection as JSON")
    add("--explain", action="store_true", help="show why each passage was kept or dropped")
    add("--encoding", default="UTF-8", help="of the input files (UTF-8)")
    repeatable("--include", metavar="GLOB", help="read only files that match")
    repeatable("--exclude", metavar="GLOB", help="leave out files that match")
    about = "read files that match through a program that prints text; {} is the file"
    repeatable("--convert", metavar="GLOB=COMMAND", type=_converter, help=about)
    add("--save-pages", metavar="FILE", help="also write the pages as JSON Lines, to ask again")
    add("--version", action="version", version=f"%(prog)s {__version__}")
    group = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    for setting in fields(Settings):
        _add_flag(group.add_argument, setting)
    return parser


def _add_flag(add: Callable[..., object], setting: Field[Any]) -> None:
    name, kind, text = setting.name.replace("_", "-"), _kind(setting), setting.metadata.get("help")
    if kind is bool and setting.default:
        add(f"--no-{name}", dest=setting.name, action="store_false", help=f"do not {text}")
    elif kind is bool:
        add(f"--{name}", action="store_true", help=text)
    elif kind is not object:
        if setting.default and name != "max-page-chars":  # See `_settings_of`.
            text = f"{text} ({setting.default})"
        add(f"--{name}", type=kind, metavar="TEXT" if kind is str else "N", help=text)
    elif text:
        add(f"--{name}", type=_import, metavar="MODULE:NAME", help=text)


def _converter(option: str) -> tuple[str, list[str]]:
    glob, _, command = option.partition("=")
    try:
        if not glob.strip():
            raise ValueError("the glob is empty")
        return glob.strip(), _formats(".convert").parse(command)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{option!r} is no GLOB=COMMAND: {error}") from None


def _import(name: str) -> Any:
    """Return the object that MODULE:NAME stands for, looking in the current folder too."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the caller's code.
        raise argparse.ArgumentTypeError(f"cannot load {name}: {_cause(error)}") from None


if __name__ == "__main__":
    sys.exit(main())
