# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Choose which parts of some fetched pages an LLM gets to read.

    prepare:  pages -> cap -> chunk -> index
    choose:   query -> score -> threshold -> drop copies -> budget -> context

A ranking that always fills its slots sends noise. A threshold lets the scorer say that nothing
else is worth reading. The method is GPT Researcher's.

>>> page = {"url": "zoo.txt", "raw_content": "Herons wade.\\n\\nOtters eat fish.\\n\\nOwls hoot."}
>>> tiny = Settings(chunk_size=20, passthrough_chars=0)
>>> [(p.text, p.start, p.end) for p in select_passages("otter diet", [page], tiny).passages]
[('Otters eat fish.', 14, 30)]

Ties go to the earlier chunk. No step changes what it is given. Bad arguments raise ValueError. A
page without text or a failing model does not: it leaves a note.

All network code is in jev_client.py. All that goes beyond the method is in the optional folder
contextfilter_extras, which is reached only through `_extras`. `__all__` has the names for users.
The other names without an underscore serve that folder, and may change from release to release.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import logging
import math
import numbers
import operator
import os
import re
import sys
import unicodedata
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate, chain, islice, takewhile
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

# Ask where we are. A try/except could pick up some other bm25 that is on the path.
if TYPE_CHECKING or not (__spec__ and __spec__.parent):
    import bm25  # type: ignore[import-not-found, unused-ignore]
else:
    from . import bm25

__version__ = "0.5.0"
__all__ = [
    "ContextFilter",
    "Note",
    "Passage",
    "Selection",
    "Settings",
    "Signal",
    "Usage",
    "build_context",
    "read_html",
    "read_pages",
    "select_context",
    "select_each",
    "select_passages",
    "split_text",
]

_T = TypeVar("_T")
_HERE = f"{__spec__.parent}." if __spec__ and __spec__.parent else ""  # if we lie in a package
_log = logging.getLogger(f"{_HERE}contextfilter")


# ---- The method ---------------------------------------------------------------------------------


def prepare(pages: Iterable[object], settings: Settings) -> Index:
    """Do the work that needs no query."""
    capped, odd = _cap_pages(pages, settings)
    layout, make_index = Layout(), Index
    if settings.sections or any(page.document for page in capped):  # So only the caller chooses.
        layout, make_index = _extras("sections").rules(settings)
    mode, chunks, notes = _chunk(capped, settings, layout)
    corpus = Corpus(capped, chunks, settings.dedupe and mode != "none")
    return make_index(corpus, mode, settings, layout, odd + notes)


def choose(query: Query, rank: _Ranker, budget: int | None) -> Decision:
    """Answer one query. Each later step only leaves chunks out, and moves none."""
    index = query.index
    ranking = index.follow_up(rank(query), query)  # score, threshold
    causes = _merge(ranking.wanted, ranking.picks, ranking.why)
    distinct, repeats = _drop_copies(list(causes), ranking.mode, query)  # up to `max_passages`
    kept, over_budget = _fit_budget(distinct, budget, index, index.layout.write)
    if_dropped = repeats | {chunk.place: "budget" for chunk in distinct}
    notes = [*ranking.notes, *_banner_notes(repeats), *over_budget]
    return Decision(query, ranking, causes, kept, if_dropped, notes)


def _merge(wanted: list[int], picks: Sequence[Pick], why: str = "score") -> dict[int, str]:
    """Put each pick in its place among the wanted chunks. Return all in order, with their causes.

    A chunk that cleared the threshold may be moved up by a pick, but is still there for its score.

    >>> _merge([7, 8, 9], [Pick(5, "continuation", after=1), Pick(9, "wording", after=1)])
    {7: 'score', 5: 'continuation', 9: 'score', 8: 'score'}
    """
    ranked = [Pick(number, why, after) for after, number in enumerate(wanted)]
    causes: dict[int, str] = {}
    for pick in sorted([*picks, *ranked], key=lambda pick: pick.after):  # It is stable.
        causes.setdefault(pick.number, pick.why)
    return causes | dict.fromkeys(wanted, why) if why == "score" else causes


def _chunk(pages: list[Page], settings: Settings, layout: Layout) -> _Chunked:
    """Return the mode, its chunks, and notes. Small input passes whole, and never to a model."""
    mode, notes = asked_mode(settings), []
    pages = [page for page in pages if page.text.strip()]
    if not pages:
        return "none", [], [Note("no_text", "there is no page with any text")]
    if mode == "none":
        return "none", layout.whole(pages), []
    if _length(pages) < settings.passthrough_chars:  # as they were before the cap
        whole = list(layout.whole(pages))
        small = f"the input has under {settings.passthrough_chars:,} characters"
        fits = not settings.budget or settings.measure(layout.write(whole)) <= settings.budget
        if fits and len(whole) <= (settings.max_passages or math.inf):
            return "none", whole, [Note("small_input", f"{small}, so every page passes")]
        why = f"{small}, but is over your limits, so it is filtered without a model"
        notes = [Note("small_input", why)]
        mode = "keyword" if mode in _MODEL_MODES else mode
    size = settings.chunk_size
    overlap = size // 10 if settings.chunk_overlap is None else settings.chunk_overlap
    return mode, layout.cut(pages, size, overlap), notes


def _by_keyword(query: Query) -> Ranking:
    """Keep what scores at least a fraction, normally half, of the best BM25 score."""
    scores, fraction = query.scores, query.index.settings.keyword_threshold
    if not any(scores):
        return query.no_match("keyword")
    wanted = bm25.above_threshold(scores, fraction)
    return Ranking("keyword", scores, fraction * max(scores), wanted, query.picks)


def _pass_all(query: Query) -> Ranking:
    count = len(query.scores)
    return Ranking("none", [None] * count, None, list(range(count)), why="whole")


def _max_passages(mode: str, settings: Settings) -> int | None:
    if settings.max_passages or mode == "none":
        return settings.max_passages
    return settings.keyword_max_passages if mode in ("keyword", "contextual", "hybrid") else 10


def _in_turn(groups: Iterable[list[_T]]) -> list[_T]:
    """Return the first of each group, then the second of each, and so on, with none twice.

    >>> _in_turn([[1, 2, 3], [4, 1]])
    [1, 4, 2, 3]
    """
    turns = [(turn, item) for group in groups for turn, item in enumerate(group)]
    turns.sort(key=lambda pair: pair[0])
    return list(dict.fromkeys(item for _, item in turns))


# ---- The records that pass from step to step ----------------------------------------------------


@dataclass(frozen=True, eq=False)
class Page:
    number: int  # its position in the caller's list
    url: str
    title: str
    text: str  # after the cap
    raw_content: str
    source: Mapping[str, str]  # what to give `prepare`, to get this page again
    document: Any = None  # if it came from `read_pages` or `read_html`, what those returned

    @property
    def names(self) -> str:
        """Its title, and for a document the names of its file and folders."""
        return f"{self.title}\n{self.document.path}" if self.document else self.title

    @property
    def is_found(self) -> bool:
        """Whether it merely lay in a folder. Then it is never sent as a guess."""
        return bool(self.document and self.document.is_found)

    def notes(self) -> Iterator[Note]:
        name = f"page {self.number} ({self.url[:200]})" if self.url else f"page {self.number}"

        def note(code: str, predicate: str) -> Note:
            return Note(code, f"{name} {predicate}", self.url or None)

        if len(self.text) < len(self.raw_content):
            cut = f"has {len(self.raw_content):,} characters; only the first {len(self.text):,}"
            yield note("page_truncated", f"{cut} were used")
        if not self.text.strip():
            yield note("page_skipped", f"was skipped: it has no text in {', '.join(TEXT_KEYS)}")
        elif not self.document and self.source["text"] != self.raw_content:
            yield note("html_read", "is HTML, so offsets refer to what read_html makes of it")
        elif not self.document and is_html(self.raw_content):
            remedy = "read_html, which needs contextfilter_extras, gives its text"
            yield note("raw_html", f"is HTML, and its tags were scored; {remedy}")

    def edges(self) -> tuple[list[str], list[str]]:
        """Return its first lines, and its last ones from the bottom up."""
        return self.text[:_BANNER_CHARS].splitlines(), self.text[-_BANNER_CHARS:].splitlines()[::-1]


class Chunk(NamedTuple):
    """A stretch of a page."""

    page: Page
    start: int
    end: int
    seen: str  # what a scorer sees of it
    title: str  # of its record
    section: tuple[str, ...] = ()  # with `sections`, the headings above it,
    header: str = ""  # the header of the table that it starts in,
    pdf_page: int | None = None  # and its sheet, if form feeds divide its page
    anchor: str = ""  # what its link adds to its page's URL
    also_in: tuple[str, ...] = ()  # the links of its copies,
    named: tuple[str, ...] = ()  # and their pages, as its record names them
    # `Corpus` fills these two, so they stay last. Copies share a number, and are scored once.
    number: int = 0
    line: int = 1

    @property
    def text(self) -> str:
        return self.page.text[self.start : self.end]

    @property
    def unseen(self) -> str:
        """Its lines that a scorer does not see whole."""
        lines = [] if self.text in self.seen else self.text.split("\n")
        return "\n".join(line for line in lines if line not in self.seen)

    @property
    def copy_key(self) -> str:
        return _unwrapped(self.seen)

    @property
    def place(self) -> tuple[Page, int]:
        """What tells it from other chunks. The budget may move only its end."""
        return self.page, self.start


class Corpus:
    """The chunks of some pages. A folder's index has the same data, and loads what is touched.

    A chunk's position is its place in `chunks`, and its number is its text's place in `texts`.
    """

    max_listed: int | None = None  # in a selection's `dropped`

    def __init__(self, pages: list[Page], chunks: Iterable[Chunk], dedupe: bool) -> None:
        chunks = _within_limits(chunks)
        self.number(_copy_keys([chunk.seen for chunk in chunks]) if dedupe else range(len(chunks)))
        sizes = Counter(chunk.page for chunk in chunks)
        ends = accumulate(sizes[page] for page in pages)
        self.pages: Sequence[Page] = pages  # the blank ones too
        self.chunks: Sequence[Chunk] = list(_numbered(chunks, self.numbers))  # in reading order
        self.spans = {page.number: range(end - sizes[page], end) for page, end in zip(pages, ends)}
        self.handed_in = [self.spans[page.number] for page in pages if not page.is_found]
        self.texts: Sequence[str] = [chunks[at].seen for at in self.first]  # what gets scored
        self.names: Sequence[str] = [page.names for page in pages]
        self.banners: Callable[[], Container[str]]  # Few questions need them.
        self.banners = functools.cache(lambda: self.shared([page.edges() for page in pages]))
        self.length = _length(pages)

    def number(self, keys: Iterable[object]) -> None:
        """Give one number to the chunks that have one key, so that BM25 counts copies once."""
        number_of: dict[object, int] = {}
        self.numbers = array("i", [number_of.setdefault(key, len(number_of)) for key in keys])
        self.first = array("i")  # the position of each number's first chunk,
        self.later: dict[int, list[int]] = {}  # and of its others; few have any
        for at, number in enumerate(self.numbers):
            if number == len(self.first):
                self.first.append(at)
            else:
                self.later.setdefault(number, []).append(at)

    def shared(self, edges: Iterable[tuple[Sequence[_T], Sequence[_T]]]) -> set[_T]:
        """Return the lines that many pages share in an unbroken run from their top or bottom."""
        banners: set[_T] = set()
        for side in zip(*edges):
            counts = Counter(chain.from_iterable(map(set, side)))
            common = {line for line, count in counts.items() if count >= _BANNER_PAGES}
            for lines in side:
                banners.update(takewhile(common.__contains__, lines))
        return banners

    def positions(self, number: int) -> list[int]:
        return [self.first[number], *self.later.get(number, ())]

    def copies(self, number: int) -> list[Chunk]:
        return [self.chunks[at] for at in self.positions(number)]

    def numbers_in(self, span: range) -> list[int]:
        return self.numbers[span.start : span.stop].tolist()

    def openings(self, spans: Iterable[range]) -> list[int]:
        return _in_turn(map(self.numbers_in, spans))

    def count(self, postings: Mapping[str, Mapping[int, int]], page: Page) -> dict[str, int]:
        own = self.numbers_in(self.spans[page.number])
        counts = {term: sum(fs.get(i, 0) for i in own) for term, fs in postings.items()}
        return {term: f for term, f in counts.items() if f}

    def unseen(self) -> Sequence[str]:
        """Return what no scorer sees of each chunk, then each page's names and cut-off text."""
        rests = [f"{page.names}\n{page.raw_content[len(page.text) :]}" for page in self.pages]
        return [chunk.unseen for chunk in self.chunks] + rests


@dataclass(eq=False)
class Index:
    """Prepared pages, and the rules to search them by. The package has more for documents."""

    corpus: Corpus
    mode: str  # "none" if small input passes whole
    settings: Settings
    layout: Layout
    notes: list[Note]
    look_ahead = 0  # how many passages the budget tries after the first that does not fit

    def __post_init__(self) -> None:
        corpus, tokenize = self.corpus, self.settings.tokenize
        self.search = self.make_search()
        self.unscored = functools.cache(lambda: bm25.BM25(corpus.unseen(), tokenize=tokenize))

    def make_search(self) -> Search:
        return Search(self.corpus, self.settings.tokenize)

    def query(self, text: str) -> Query:
        check_query(text)
        postings = self.search.postings(text)
        counts = functools.cache(functools.partial(self.corpus.count, postings))
        return Query(text, self, postings, counts, self.search.scores(text))

    def follow_up(self, ranking: Ranking, query: Query) -> Ranking:
        return ranking

    def unmatched(self, query: Query) -> list[str]:
        """Return the query's words, as typed, that no page holds."""
        unscored = [word for word in query.words() if not self.search.holds(word)]
        return [word for word in unscored if not self.unscored().holds(word)]


class Pick(NamedTuple):
    """A chunk that some step asks for, whatever its score."""

    number: int
    why: str  # a key of _CAUSES
    after: int  # It stands no later than right behind so many of the wanted chunks.


@dataclass(frozen=True, eq=False)
class Query:
    """A question, with what BM25 says of it. Every mode has a use for that."""

    text: str
    index: Index
    postings: Mapping[str, Mapping[int, int]]  # {term: {chunk: how often}}
    counts: Callable[[Page], dict[str, int]]  # the terms that a page holds, and how often
    scores: list[float]
    also: Sequence[tuple[str, float]] = ()  # other wordings, and their weights
    picks: Sequence[Pick] = ()  # the best chunk of each

    def parts(self, chunks: list[int]) -> list[list[bm25.TermScore]]:
        """Return these chunks' scores, term by term."""
        return list(self.index.search.explain(self.text, chunks))

    def no_match(self, mode: str) -> Ranking:
        """With nothing to rank by, take each page's first chunk, then its second, and so on."""
        corpus = self.index.corpus
        wanted = [] if self.index.settings.allow_empty else corpus.openings(corpus.handed_in)
        kept = "the pages' opening chunks were kept, unranked" if wanted else "nothing was kept"
        note = Note("no_match", f"no chunk shares a term with the query, so {kept}")
        return Ranking(mode, self.scores, None, wanted, notes=[note], why="opening")

    def words(self) -> list[str]:
        """Return the words as typed, but for lone letters and those that frame the question."""
        typed = _TYPED_WORD.findall(bm25.FRAME.sub("", self.text))
        words = [word.rstrip(".:?!'`*’”»؟।") for word in typed]
        return [word for word in dict.fromkeys(words) if not re.fullmatch("[A-Za-z]", word)]


@dataclass(frozen=True)
class Ranking:
    """One mode's verdict."""

    mode: str
    scores: Sequence[float | None]
    threshold: float | None
    wanted: list[int]  # what clears the threshold, best first
    picks: Sequence[Pick] = ()
    notes: Sequence[Note] = ()
    why: str = "score"  # or else the cause for which `wanted` does without a threshold
    usage: Usage | None = None
    reasons: Mapping[int, str] = field(default_factory=dict)  # why a chunk has no score
    signals: Callable[[int], tuple[Signal, ...]] | None = None  # a score in parts


_Reasons = dict[tuple[Page, int], str]  # why a chunk is left out, by its place
_Chunked = tuple[str, Iterable[Chunk], list["Note"]]
_Ranker = Callable[[Query], Ranking]
_Progress = Callable[[int, int], None]  # takes a model's work done, and its total


class Search(bm25.BM25):  # type: ignore[misc, unused-ignore]
    """BM25 in which a word that only a page's names have counts once in each of its chunks."""

    names_always_count = False  # and not only where no chunk of the page has the word

    def __init__(self, corpus: Corpus, tokenize: Callable[[str], Iterable[str]], b: float = 0.75):
        super().__init__(corpus.texts, b=b, tokenize=tokenize)
        self.corpus, self.spans = corpus, list(corpus.spans.values())
        self.names = bm25.BM25(corpus.names, tokenize=tokenize)
        self.latest: tuple[str, dict[str, Mapping[int, int]]] = "", {}  # a query, and its postings

    def postings(self, query: str) -> dict[str, Mapping[int, int]]:
        asked, found = self.latest  # One selection asks for these three times.
        if asked != query:
            found = self.find(query)
            self.latest = query, found
        return dict(found)

    def find(self, query: str) -> dict[str, Mapping[int, int]]:
        found: dict[str, Mapping[int, int]] = super().postings(query)
        added: dict[str, dict[int, int]] = {}
        for term, pages in self.names.postings_of(found, query).items():
            for chunks in (self.corpus.numbers_in(self.spans[page]) for page in pages):
                if self.names_always_count or found[term].keys().isdisjoint(chunks):
                    added.setdefault(term, {}).update((i, 1) for i in chunks if self.lengths[i])
        return found | {term: {**more, **found[term]} for term, more in added.items()}


class Layout:
    """How pages come apart, and kept chunks go together. This one is GPT Researcher's."""

    def cut(self, pages: list[Page], size: int, overlap: int) -> Iterator[Chunk]:
        for page in pages:
            for start, end in _spans(page.text, size, overlap):
                yield Chunk(page, start, end, page.text[start:end], page.title)

    def whole(self, pages: list[Page]) -> Iterator[Chunk]:
        """Yield pages that pass unscored, so a scorer sees nothing of them."""
        for page in pages:
            yield Chunk(page, 0, len(page.text), "", page.title)

    def join(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        return list(chunks)

    def link(self, chunk: Chunk) -> str:
        return chunk.page.url

    def write(self, chunks: Iterable[Chunk]) -> str:
        """Return the context. A document's record cites its link, and a fetched page's its URL."""
        cited = [(x, self.link(x) if x.page.document else x.page.url) for x in self.join(chunks)]
        return "\n".join(_record(chunk, source) for chunk, source in cited)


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
    check_query(query)
    return ContextFilter(pages, settings).select(query, also=also)


class ContextFilter:
    """Pages prepared once for any number of queries, from any number of threads.

    A page is a string, a dict with `raw_content`, `url` and `title` (or a search engine's
    spellings of them), or an object with `page_content` and `metadata`.
    """

    def __init__(self, pages: Iterable[object], settings: Settings | None = None) -> None:
        self._index = prepare(pages, _or_from_env(settings))
        self._rank = ranker_for(self._index)
        _log_notes(self._index.notes)

    def select(
        self, query: str, *, also: Iterable[str] = (), budget: int | None = None
    ) -> Selection:
        """Return the passages worth reading for `query`, of which `also` has other wordings.

        A `budget` takes the place of the settings' budget, for this question alone.
        """
        return ask(self._index, self._rank, query, also, budget)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle pages, settings and vectors, in no private class. The rest is prepared again."""
        pages = [page.source for page in self._index.corpus.pages]
        vectors = dict(self._rank.vectors.known) if isinstance(self._rank, Embeddings) else {}
        return {"pages": pages, "settings": self._index.settings, "vectors": vectors}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._index = prepare(state["pages"], state["settings"])
        self._rank = ranker_for(self._index)
        if isinstance(self._rank, Embeddings):
            self._rank.vectors.known.update(state["vectors"])


def ask(index: Index, rank: _Ranker, text: str, also: object, budget: int | None) -> Selection:
    """Put one question to prepared pages. A `budget` takes the place of the settings' own."""
    settings = index.settings if budget is None else replace(index.settings, budget=budget)
    if budget is not None and index.corpus.length < settings.passthrough_chars:
        # Whether small input passes whole depends on the budget, so prepare it again.
        before, index = index.notes, prepare(index.corpus.pages, settings)
        _log_notes([note for note in index.notes if note not in before])
        rank = ranker_for(index)
    query = index.query(text)
    if also:
        query = _extras("also").reword(query, also)
    decision = choose(query, rank, settings.budget)
    _log_notes(decision.notes)
    return _report(decision)


def ranker_for(index: Index, progress: _Progress | None = None) -> _Ranker:
    settings, asked = index.settings, asked_mode(index.settings)
    if asked in ("contextual", "rerank", "hybrid"):
        extras = _extras(f"{asked} mode")  # Even for small input, so that its absence shows early.
        if index.mode == asked:
            return extras.ranker(index, progress)
    models = {"custom": Model, "jev": _Jev, "embeddings": Embeddings}
    if index.mode in models:
        return models[index.mode](settings, progress)
    return _by_keyword if index.mode == "keyword" else _pass_all


def read_pages(
    *paths: str | os.PathLike[str],
    encoding: str | Mapping[str, str] = "UTF-8",
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    convert: Mapping[str, Callable[[bytes], str]] | None = None,
) -> list[dict[str, str]]:
    """Return the pages in these files and folders, as dicts of `url`, `title` and `raw_content`.

    `include`, `exclude` and the keys of `convert` are glob patterns. A file in a folder that cannot
    be read is skipped, with a logged warning. One that you named raises ValueError.
    """
    return _extras("read_pages").read_pages(paths, encoding, include, exclude, convert)


def read_html(markup: str, url: str = "") -> dict[str, str]:
    """Return a page with the title of this HTML, and its text as Markdown, less the furniture."""
    return _extras("read_html").read_html(markup, url)


class Extras(Protocol):
    """All that this file asks of contextfilter_extras. Its module `hooks` answers."""

    def rules(self, settings: Settings) -> tuple[Layout, type[Index]]: ...
    def ranker(self, index: Index, progress: _Progress | None) -> _Ranker: ...
    def reword(self, query: Query, also: object) -> Query: ...
    def read_pages(self, paths: Any, encoding: Any, *options: Any) -> list[dict[str, str]]: ...
    def read_html(self, markup: str, url: str) -> dict[str, str]: ...
    def main(self, argv: Sequence[str] | None) -> int: ...


def _extras(user: str) -> Extras:
    _load("contextfilter_extras", user)
    extras: Extras = importlib.import_module(f"{_HERE}contextfilter_extras.hooks")
    return extras


def _load(name: str, user: str) -> Any:
    """Import the package or jev_client.py. Only here is network code loaded."""
    if not _is_there(name):
        raise _missing(name, user)
    module = importlib.import_module(_HERE + name)
    if (version := getattr(module, "__version__", None)) != __version__:
        raise ValueError(f"{_missing(name, user)}, in place of the one from {version}")
    return module


def _missing(name: str, user: str) -> ValueError:
    what = "jev_client.py" if name == "jev_client" else f"the folder {name}"
    remedy = f"copy it from release {__version__}, and put it beside contextfilter.py"
    return ValueError(f"{user} needs {what}: {remedy}")


def _is_there(name: str) -> bool:
    spec = importlib.util.find_spec(_HERE + name)
    return bool(spec and spec.origin)  # A folder with nothing but a cache has no origin.


# ---- Chunks -------------------------------------------------------------------------------------


def split_text(text: str, size: int = 1000, overlap: int = 100) -> list[tuple[int, int]]:
    """Return the (start, end) of each chunk, as LangChain's recursive splitter would cut them.

    Cut at blank lines, a piece that is still too long at line ends, then at spaces, then anywhere.
    No chunk is over `size`, is blank, or has white space at an end. Unlike LangChain, we cut no
    number that a chunk can hold.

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
            stop = min(end, number_around(text, next_piece(start + 1)).stop)
            yield from _pack(levels[1:], start, stop, size, overlap)
            start = stop
        else:
            number = number_around(text, stop)  # It goes to the next chunk, unless it opens this.
            leaves_room = next_piece(max(stop + 1, number.stop)) - size
            stop = number.start if number.start > start else min(number.stop, start + size)
            yield start, stop
            within_overlap = stop - overlap
            start = next_piece(max(within_overlap, leaves_room))
            start = min(stop, number_around(text, start).stop)
    yield start, end


_NUMBER = re.compile(
    r"""
      [-−]? \d+ (?: [.,:'’] \d+                         # 1500, 1,500, 1.5 or 15:00
                  | [ \xa0\u2009\u202f] \d{3} (?!\d)    # 1 500
                )*
    | [〇一二两三四五六七八九十百千万亿]+
    """,
    re.VERBOSE,
)


def number_around(text: str, position: int) -> range:
    """Return the number that a cut here would split, or else an empty range at `position`.

    A run of digits that goes on for over 30 characters is data, and may be cut.

    >>> number_around("is 1 500 euros", 4), number_around("is 1 500 euros", 8)
    (range(3, 8), range(8, 8))
    """
    if _NUMBER.search(text, max(0, position - 1), position + 1):  # Most cuts are far from any.
        for number in _NUMBER.finditer(text, max(0, position - 40), position + 40):
            if number.start() < position < number.end() and len(number[0]) <= 30:
                return range(number.start(), number.end())
    return range(position, position)


# ---- Copies: dropping them may cost a repeat, never an answer -----------------------------------

_UNSPACED = bm25.UNSPACED_CHARS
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
    """Drop the bytes of white space, even inside other characters. Copies agree in the rest."""
    return text.encode(errors="surrogatepass").translate(None, _SPACES.encode())


def _copy_keys(texts: list[str]) -> list[object]:
    """Return keys that are equal just where the texts are copies. Few have to be unwrapped."""
    keys = list(map(_squeezed, texts))  # As bytes, none equals a key that is a string.
    counts, unwrap = Counter(keys), functools.cache(_unwrapped)
    return [unwrap(text) if counts[key] > 1 else key for text, key in zip(texts, keys)]


def _numbered(chunks: list[Chunk], numbers: Iterable[int]) -> Iterator[Chunk]:
    """Give each chunk its number and its line."""
    page, line, position = None, 1, 0
    for chunk, number in zip(chunks, numbers):
        if chunk.page is not page:
            page, line, position = chunk.page, 1, 0
        line, position = line + chunk.page.text.count("\n", position, chunk.start), chunk.start
        yield Chunk._make([*chunk[:-2], number, line])  # `_replace` is slower.


_MAX_RUNNERS_UP = 200  # With the list full, look past so many other chunks for its repeats.


def _drop_copies(wanted: list[int], mode: str, query: Query) -> tuple[list[Chunk], _Reasons]:
    """Take the wanted chunks in order, up to the mode's cap. Return them, and the repeats."""
    corpus, most = query.index.corpus, _max_passages(mode, query.index.settings)
    if mode == "none" or not query.index.settings.dedupe:
        return [corpus.copies(i)[0] for i in wanted[:most]], {}  # Each is alone.
    kept, repeats, runners_up = _Kept(), {}, 0
    for chunk in chain.from_iterable(_best_page_first(i, query) for i in wanted):
        if earlier := kept.copy_of(chunk):
            repeats[chunk.place] = "duplicate"
        elif earlier := kept.with_banner_of(chunk, mode, query):
            repeats[chunk.place] = "repeated_text"
        if earlier:
            kept.name(chunk, earlier, query)
        elif len(kept.others) != most:
            kept.add(chunk, query)
        elif (runners_up := runners_up + 1) == _MAX_RUNNERS_UP:
            break
    return list(map(kept.with_names, kept.others)), repeats


class _Kept:
    """The passages so far, and for each the other pages that have its matching text.

    Invariant: a chunk is left out only if one of these is its copy, or has the banner that is its
    only match. That one then links to the chunk, and names its page unless that is a mere mirror.
    """

    def __init__(self) -> None:
        self.others: dict[Chunk, dict[object, str]] = {}  # in order; a name for each `_identity`
        self.links: dict[Chunk, dict[str, str]] = {}  # one for each URL
        self.by_text: dict[object, list[Chunk]] = {}
        self.by_line: dict[str, tuple[Chunk, Corpus]] = {}

    def add(self, chunk: Chunk, query: Query) -> None:
        self.others[chunk], self.links[chunk] = {}, {}
        self.name(chunk, chunk, query)  # It may bring names from an earlier round.
        self.by_text.setdefault(_what_it_says(chunk), []).append(chunk)
        for line in chunk.text.splitlines():
            self.by_line.setdefault(line, (chunk, query.index.corpus))

    def copy_of(self, chunk: Chunk) -> Chunk | None:
        for earlier in self.by_text.get(_what_it_says(chunk), []):
            if earlier.text == chunk.text or _unwrapped(earlier.text) == _unwrapped(chunk.text):
                return earlier
        return None

    def with_banner_of(self, chunk: Chunk, mode: str, query: Query) -> Chunk | None:
        """Return a passage whose banner holds all that the chunk, or its page, matches by."""
        lines = [] if mode in _MODEL_MODES else chunk.text.splitlines()  # A model may see more.
        lines = [x for x in lines if x in self.by_line and _BANNER_LINE.fullmatch(x.strip())]
        matching = [x for x in lines if _asked_in(x, query) and x in self.by_line[x][1].banners()]
        if not matching:
            return None
        earlier = self.by_line[matching[0]][0]
        banner = [line for line in matching if self.by_line[line][0] is earlier]
        return earlier if _matches_only_by(banner, chunk, query) else None

    def name(self, chunk: Chunk, earlier: Chunk, query: Query) -> None:
        others, links = self.others[earlier], self.links[earlier]
        if chunk.page.url not in ("", earlier.page.url):
            links.setdefault(chunk.page.url, query.index.layout.link(chunk))
        if chunk is not earlier and _identity(chunk, query) != _identity(earlier, query):
            others.setdefault(_identity(chunk, query), _name_of(chunk.page))
        links.update(zip(chunk.also_in, chunk.also_in))
        others.update(zip(chunk.named, chunk.named))

    def with_names(self, chunk: Chunk) -> Chunk:
        own = "", _name_of(chunk.page)
        names = [x for x in dict.fromkeys(self.others[chunk].values()) if x not in own]
        links = [x for x in dict.fromkeys(self.links[chunk].values()) if x != chunk.page.url]
        return chunk._replace(named=tuple(names), also_in=tuple(links))


def _matches_only_by(banner: list[str], chunk: Chunk, query: Query) -> bool:
    """Say whether a chunk has query terms in these lines alone, and its page adds no other."""
    own = "\n".join(line for line in chunk.text.splitlines() if line not in banner)
    elsewhere = query.counts(chunk.page).keys() - _asked_in("\n".join(banner), query)
    return not (elsewhere or _asked_in(own, query) or _subject(chunk, query))


def _what_it_says(chunk: Chunk) -> object:
    """Return what copies share. The same words say something else under another heading."""
    return chunk.section, chunk.header, _squeezed(chunk.text)


def _identity(chunk: Chunk, query: Query) -> object:
    """Return what mirrors share: the whole text, a title, and the query's words in their URLs.

    A file is no mirror, since its folder may say which version or whose it is.
    """
    page = chunk.page
    if page.document and page.document.path:
        return page.raw_content, page.url
    return page.raw_content, page.title or page.url, frozenset(_asked_in(page.url, query))


def _name_of(page: Page) -> str:
    return f"{page.title} ({page.url})" if page.title and page.url else page.title or page.url


def _best_page_first(number: int, query: Query) -> list[Chunk]:
    """Order copies by their `_subject`, then by their pages' query terms: how many, how often."""

    def fit(chunk: Chunk) -> tuple[int, int, int]:
        held = query.counts(chunk.page)
        return len(_subject(chunk, query)), len(held), sum(held.values())

    copies = query.index.corpus.copies(number)
    return sorted(copies, key=fit, reverse=True) if copies[1:] else copies  # ties stay in order


def _subject(chunk: Chunk, query: Query) -> set[str]:
    """Return the query terms in a chunk's URL and title. Stop words are no terms."""
    return _asked_in(f"{chunk.page.url} {chunk.title}", query)


def _asked_in(text: str, query: Query) -> set[str]:
    return query.postings.keys() & query.index.settings.tokenize(text)


_BANNER_PAGES = 5  # With fewer, the repeats cost little, and are more likely shared content.
_BANNER_CHARS = 600  # from either end. What pages share further in is their content.
# What follows a heading, a row, a question or a lead-in is an answer that needs no query term.
_BANNER_LINE = re.compile(
    r"""
    (?! [#|*_] | .*\w[,;\t]\w.*[,;\t]\w )   # So it is not marked as a heading, and has no cells,
    .{29,} [^?:？：؟]                       # and its 30 characters or more end in no ? or :
    """,
    re.VERBOSE,
)


def _banner_notes(repeats: _Reasons) -> list[Note]:
    count = list(repeats.values()).count("repeated_text")
    why = "they match only by lines that many pages share, so their pages are only named"
    return [Note("banner", f"{count:,} passages were dropped: {why}")] if count else []


# ---- The budget, and the context ----------------------------------------------------------------

_Fits = Callable[[list[Chunk]], bool]
_MAX_NAMES = 100  # of other pages, in one record
_FIRST_NAMES = 10  # So many go before a later passage, if the budget cannot hold both.


def _fit_budget(
    chunks: list[Chunk], budget: int | None, index: Index, write: Callable[[list[Chunk]], str]
) -> tuple[list[Chunk], list[Note]]:
    """Return the leading chunks that fit. Names of other pages fill what room is left."""

    def records(some: list[Chunk], names: int) -> list[Chunk]:
        return [_name_at_most(names, chunk) for chunk in some]

    def fits(some: list[Chunk], names: int) -> bool:
        return budget is None or index.settings.measure(write(records(some, names))) <= budget

    if not chunks or fits(chunks, _MAX_NAMES):
        return records(chunks, _MAX_NAMES), []
    most = min(_MAX_NAMES, max(len(chunk.named) for chunk in chunks))
    first = _most(min(most, _FIRST_NAMES) + 1, lambda names: fits(chunks[:1], names))
    kept, held = _leading(chunks, lambda some: fits(some, first), index.look_ahead)
    names = first + _most(most - first + 1, lambda more: fits(kept, first + more))
    if any(len(chunk.named) > names for chunk in kept):
        held += ", and not the name of every page that repeats one"
    return records(kept, names), [Note("over_budget", f"a budget of {budget:,} holds {held}")]


def _name_at_most(count: int, chunk: Chunk) -> Chunk:
    if len(chunk.named) <= count:
        return chunk
    rest = f"{len(chunk.named) - count:,} more"
    return chunk._replace(named=(*chunk.named[:count], rest) if count else ())


def _leading(chunks: list[Chunk], fits: _Fits, look_ahead: int) -> tuple[list[Chunk], str]:
    """Return the first chunks that fit, or else the start of the very first; and that in words."""
    if count := _most(len(chunks) + 1, lambda n: fits(chunks[:n])):
        kept = chunks[:count]
        for chunk in chunks[count + 1 :][:look_ahead]:
            if fits([*kept, chunk]):
                kept.append(chunk)
        return kept, f"{len(kept)} of {len(chunks)} chunks"
    if kept := _start_that_fits(chunks[0], fits):
        return kept, f"only {len(kept[0].text):,} characters of the best passage"
    return [], "nothing, not even the best passage's source and title"


_WORD_END = re.compile(r"(?<=\S)(?=\s)|(?<=[\u3041-\u9fff])")  # or after an ideograph


def _start_that_fits(chunk: Chunk, fits: _Fits) -> list[Chunk]:
    """Shorten a chunk to whole words, or else to letters. "15" is no start of "1500"."""
    text = chunk.text

    def longest(ends: Iterable[int]) -> list[Chunk]:
        lengths = [end for end in ends if not number_around(text, end)]

        def start(n: int) -> list[Chunk]:
            return [chunk._replace(end=chunk.start + lengths[n - 1])]

        count = _most(len(lengths) + 1, lambda n: fits(start(n)))
        return start(count) if count else []

    word_ends = [match.start() for match in _WORD_END.finditer(text)]
    return longest(word_ends) or longest(range(1, word_ends[0] + 1 if word_ends else len(text)))


def _most(too_many: int, fits: Callable[[int], bool]) -> int:
    """Bisect for the largest number that fits. Any answer but 0 was tested, not inferred."""
    enough = 0
    while too_many - enough > 1:
        middle = (enough + too_many) // 2
        enough, too_many = (middle, too_many) if fits(middle) else (enough, middle)
    return enough


def _record(chunk: Chunk, source: str) -> str:
    """Write GPT Researcher's record. Whatever could pose as a record is joined up or quoted."""
    source, title = " ".join(source.splitlines()), " ".join(chunk.title.splitlines())
    text = f"{chunk.header}\n{chunk.text}" if chunk.header else chunk.text
    first, *later = text.splitlines(keepends=True) or [""]
    text = first + "".join(f"> {line}" if _poses_as_record(line) else line for line in later)
    if chunk.named:
        text += "\nMatching text also in: " + " ".join("; ".join(chunk.named).splitlines())
    return f"Source: {source}\nTitle: {title}\nContent: {text}\n"


_LABELS = "Source:", "Title:", "Content:", "Matchingtextalsoin:"  # as they are without spaces
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"  # Hangul fillers, and blank Braille


def _poses_as_record(line: str) -> bool:
    r"""Say whether what shows of a line starts with a label. Controls, marks and spaces do not.

    >>> _poses_as_record(" Sou\u200brce: x"), _poses_as_record("«Source: x")
    (True, False)
    """
    shown = (c for c in line if unicodedata.category(c)[0] not in "CMZ" and c not in _BLANK_LETTERS)
    return ":" in line and "".join(islice(shown, 19)).startswith(_LABELS)


# ---- Models: custom, jev and embeddings mode ----------------------------------------------------

_MODEL_MODES = "custom", "jev", "embeddings", "rerank", "hybrid"
_Cut = tuple[Mapping[int, Any], Any]  # a score or None for each chunk; a threshold or None


class _ModelError(Exception):
    """A model's answer cannot be used."""


@dataclass(frozen=True)
class Answers:
    """What came of asking a model, even if it then failed."""

    values: Mapping[int, Any]  # by chunk; None is a refusal, and a chunk that ran late is absent
    error: Exception | None = None
    usage: Usage | None = None
    refusal: str = ""  # the server's words for the last one


class Model:
    """A Ranker that asks a model, and runs keyword mode if anything goes wrong.

    As it stands, this is custom mode. The other modes change `ask` and `cut`.
    """

    setting, threshold = "scorer", "scorer_threshold"  # the names of its two settings
    remedy = ""  # if the first is not set
    usual_shortlist: int | None = None
    clears: Any = staticmethod(operator.ge)  # how a score must compare with the threshold

    def __init__(self, settings: Settings, progress: _Progress | None) -> None:
        self.model, self.progress = getattr(settings, self.setting), progress

    def __call__(self, query: Query) -> Ranking:
        if self.model is None:
            return _fall_back(query, _ModelError(f"{self.setting} is not set{self.remedy}"))
        answers, notes = Answers({}), list[Note]()
        try:
            sent, notes, answers = self.consult(query)
            _require_enough(answers, query, sent)
            ranking = self.judge(query, sent, answers)
        except Exception as error:  # A caller's scorer may raise anything.
            ranking = _fall_back(query, error)
        return replace(ranking, notes=[*notes, *ranking.notes], usage=answers.usage)

    def consult(self, query: Query) -> tuple[list[int], list[Note], Answers]:
        sent, notes = _shortlist(query, self.usual_shortlist)
        if self.progress:
            self.progress(0, len(sent))
        return sent, notes, self.ask(query, sent)

    def ask(self, query: Query, sent: list[int]) -> Answers:
        """Ask a function. It answers all or nothing, so it gets the chunks in page order."""
        if _is_clients(self.model, "Reranker"):
            return self.ask_server(functools.partial(self.model, query.text), _texts(query, sent))
        texts = _texts(query, sorted(sent))
        return Answers(_pair(texts, _finite(self.model(query.text, list(texts.values())))))

    def ask_server(self, client: Callable[..., Any], texts: dict[int, str]) -> Answers:
        """Ask a client, best first. If it fails, keep the answers that it has."""
        spent, error = _load("jev_client", "a server").Usage(), None
        try:
            values = _pair(texts, client(list(texts.values()), usage=spent, progress=self.progress))
        except Exception as caught:
            error, order = caught, list(texts)
            values = {order[i]: x for i, x in getattr(error, "answers", {}).items()}
        usage = Usage(spent.requests, spent.input_tokens, spent.cost, spent.model)
        return Answers(values, error, usage, spent.refusal)

    def cut(self, values: Mapping[int, Any], settings: Settings) -> _Cut:
        return values, getattr(settings, self.threshold)

    def judge(self, query: Query, sent: list[int], answers: Answers) -> Ranking:
        """Keep what clears the threshold, then any refused chunk that keyword mode would keep."""
        given, threshold = self.cut(answers.values, query.index.settings)
        scored = {i: score for i, score in given.items() if score is not None}
        _finite(scored.values())
        refused = given.keys() - scored.keys()
        notes = _gap_notes(len(sent), len(scored), len(refused), answers.refusal)
        scores = list(map(scored.get, range(len(query.scores))))
        ranked = sorted(scored, key=lambda i: (-scored[i], i))
        wanted = [i for i in ranked if threshold is None or self.clears(scored[i], threshold)]
        picks = [Pick(i, "refused", len(wanted)) for i in _keyword_choice(query) if i in refused]
        if not (wanted or picks):
            best, index = ranked[0], query.index
            is_blind = index.corpus.copies(best)[0].page.is_found and not query.scores[best]
            picks = [] if index.settings.allow_empty or is_blind else [Pick(best, "best_guess", 0)]
            kept = "the best one was kept alone" if picks else "nothing was kept"
            notes.append(Note("below_threshold", f"no chunk clears {threshold:g}, so {kept}"))
        reasons = {i: "refused" if i in refused else "deadline" for i in sent if i not in scored}
        return Ranking(query.index.mode, scores, threshold, wanted, picks, notes, reasons=reasons)


class _Jev(Model):
    """Keep what Jev rates at `jev_min_score` or more."""

    setting, threshold = "jev", "jev_min_score"
    remedy = "; from_env builds it from TYPESAFE_API_KEY or TYPESAFE_BASE_URL"

    def ask(self, query: Query, sent: list[int]) -> Answers:
        return self.ask_server(functools.partial(self.model.score, query.text), _texts(query, sent))


def _shortlist(query: Query, usual: int | None) -> tuple[list[int], list[Note]]:
    """Return the chunks to send, best first by BM25: as many as the caller or else the mode says.

    If no word matches, BM25 has no best, and so the model gets far more.
    """
    corpus, size = query.index.corpus, query.index.settings.shortlist
    matched = _merge([i for i in _best_first(query.scores) if query.scores[i]], query.picks)
    # BM25 cannot rank what it scores as zero, so those follow from each page in turn.
    sent = list(dict.fromkeys([*matched, *corpus.openings(corpus.spans.values())]))
    if size and size < len(sent) and not matched:
        why = "no chunk shares a term with the query, so the model was sent all of them"
        return sent, [Note("shortlist_skipped", why)]
    if usual and not matched:
        usual = 1_000  # Only the model can tell now, but a function has no deadline.
    if usual and usual < len(sent) and not size:
        how = "BM25's best" if matched else "the pages' opening"
        which = f"the model was sent {how} {usual:,} of {len(sent):,} chunks"
        return sent[:usual], [Note("shortlisted", f"{which}; raise shortlist for more")]
    return sent[:size], []


def _texts(query: Query, chunks: list[int]) -> dict[int, str]:
    return {i: query.index.corpus.texts[i] for i in chunks}


def _pair(texts: dict[int, str], values: Sequence[Any]) -> dict[int, Any]:
    if len(values) != len(texts):
        raise _ModelError(f"{len(values)} scores came back for {len(texts)} chunks")
    return dict(zip(texts, values))


def _finite(values: Iterable[float]) -> list[float]:
    if isinstance(values, (str, Mapping)):  # Their keys or digits would pass for numbers.
        raise _ModelError(f"the model gave a {type(values).__name__}, and no list of numbers")
    numbers = [float(value) for value in values]
    if not all(map(math.isfinite, numbers)):
        raise _ModelError("the model gave NaN or an infinite number")
    return numbers


def _require_enough(answers: Answers, query: Query, sent: list[int]) -> None:
    """Raise the model's error, unless time merely ran out once it had seen keyword mode's choice.

    Then the fallback could add nothing that the model has not judged.
    """
    if answers.error:
        chosen = _keyword_choice(query) or sent[: _max_passages("keyword", query.index.settings)]
        has_seen_all = set(chosen).intersection(sent) <= answers.values.keys()
        if not (getattr(answers.error, "unfinished", False) and has_seen_all):
            raise answers.error


def _keyword_choice(query: Query) -> list[int]:
    ranked = bm25.above_threshold(query.scores, query.index.settings.keyword_threshold)
    return list(ranked[: _max_passages("keyword", query.index.settings)])


def _gap_notes(sent: int, scored: int, refused: int, why: str) -> list[Note]:
    """Note the chunks that got no score. If most were refused, the model has failed."""
    notes = []
    if refused:
        why = why or "no reason was given"
        refusals = f"{refused} of {scored + refused} chunks were refused ({why})"
        if refused > scored:
            raise _ModelError(f"{refusals}; lower chunk_size, unless the query is the cause")
        notes.append(Note("partial_scores", f"{refusals}; keyword mode judged those"))
    if scored + refused < sent:
        done = f"{scored:,} of {sent:,} chunks, BM25's best, were scored by the deadline"
        notes.append(Note("partial_scores", f"{done}; raise JEV_DEADLINE for the rest"))
    return notes


def _fall_back(query: Query, error: Any) -> Ranking:
    mode, remedy = query.index.mode, ""
    if _is_clients(error, "JevError"):
        remedy, cause = f" ({error.remedy(mode)})", str(error)
    elif isinstance(error, _ModelError):
        cause = str(error)
    else:
        cause = f"{type(error).__name__}: {error!s:.500}"
    note = Note("fallback", f"{mode} scoring failed{remedy}, so keyword mode was used: {cause}")
    ranking = _by_keyword(query)
    return replace(ranking, notes=[note, *ranking.notes])


def _is_clients(value: object, kind: str) -> bool:
    """Say whether `value` is of a class in jev_client.py, without loading that file to ask."""
    return isinstance(value, getattr(sys.modules.get(f"{_HERE}jev_client"), kind, ()))


class Embeddings(Model):
    """Keep the chunks whose cosine with the query is over the threshold."""

    setting = "embed"
    clears = staticmethod(operator.gt)
    QUERY = -1  # stands for the query among chunks' numbers

    def __init__(self, settings: Settings, progress: _Progress | None) -> None:
        super().__init__(settings, progress)
        self.vectors = _Vectors()

    def wordings(self, query: Query) -> list[str]:
        return [query.text]

    def ask(self, query: Query, sent: list[int]) -> Answers:
        """cosine = a . b / (|a| |b|), which for unit vectors is a . b."""
        embed = functools.partial(self.embed, query.index.settings, self.wordings(query))
        answers = self.vectors.get(_texts(query, sent), embed)
        vectors = dict(answers.values)
        asked = vectors.pop(self.QUERY, None)
        return replace(answers, values={i: x and _dot(asked, x) for i, x in vectors.items()})

    def embed(self, settings: Settings, wordings: list[str], chunks: dict[int, str]) -> Answers:
        """Return these chunks' unit vectors, and as QUERY's the wordings' mean, from one call."""
        asked = {self.QUERY - n: settings.query_prefix + text for n, text in enumerate(wordings)}
        passages = [(i, settings.passage_prefix + text) for i, text in chunks.items()]
        if _is_clients(self.model, "Embedder"):
            first = 32 - len(asked)  # All else waits for the query, so it is in the first request.
            texts = dict(sorted(passages[:first])) | asked | dict(passages[first:])
            answers = self.ask_server(self.model, texts)
        else:
            answers = self.call(dict(sorted(passages)), asked)
        vectors = {i: x and _unit(x) for i, x in answers.values.items()}
        if each := [x for x in (vectors.pop(i, None) for i in asked) if x]:
            vectors[self.QUERY] = _unit(list(map(math.fsum, zip(*each)))) if each[1:] else each[0]
        return replace(answers, values=vectors)

    def call(self, passages: dict[int, str], asked: dict[int, str]) -> Answers:
        if hasattr(self.model, "embed_documents"):
            vectors = list(self.model.embed_documents([*passages.values()])) if passages else []
            vectors += map(self.model.embed_query, asked.values())
        else:
            vectors = list(self.model([*passages.values(), *asked.values()]))
        lengths = set(map(len, vectors))
        if len(vectors) != len(passages | asked) or len(lengths) != 1 or 0 in lengths:
            raise _ModelError("the embedder must give one vector for each text, all one length")
        return Answers(_pair(passages | asked, list(map(_finite, vectors))))

    def cut(self, cosines: Mapping[int, Any], settings: Settings) -> _Cut:
        threshold = settings.similarity_threshold
        if settings.relative_similarity is not None:
            best = max((x for x in cosines.values() if x is not None), default=0)
            # A hair under, so that a cosine of exactly that share is over the threshold.
            share = math.nextafter(settings.relative_similarity * best, -math.inf)
            threshold = max(threshold, share)
        return cosines, threshold


def _dot(asked: Any, vector: Sequence[float]) -> float:
    if not any(asked) or len(vector) != len(asked):
        raise _ModelError("the query's vector is zero, or differs in length from the chunks'")
    return math.fsum(map(operator.mul, vector, asked))


def _unit(numbers: Sequence[float]) -> Sequence[float]:
    norm = math.hypot(*numbers)
    return array("d", [number / norm for number in numbers] if norm else numbers)


_Embed = Callable[[dict[int, str]], Answers]
_Call = Future[Any]  # one call to the embedder; its result is its error, or None


class _Vectors:
    """The unit vectors of a filter's chunks. Each is embedded once, however many threads ask.

    Invariant: a text is in `claims` while one thread embeds it. A thread embeds its own claims and
    its query at once, and only then waits for those of others. So none waits for a thread that is
    itself waiting, nor for longer than one deadline. A claim names its process, since a forked
    child has not got the thread that made it.
    """

    def __init__(self) -> None:
        self.known: dict[str, Sequence[float] | None] = {}  # by text; None if it was refused
        self.claims: dict[tuple[int, str], _Call] = {}

    def get(self, texts: dict[int, str], embed: _Embed) -> Answers:
        """Return the vectors of the query, and of those texts that came in time."""
        answers, others = self.embed_own(texts, embed)
        if answers.values.get(Embeddings.QUERY) is None:
            return replace(answers, values={})  # Its error says why.
        errors = [answers.error, *(call.result() for call in others)]  # A failure is shared.
        values = {i: self.known[text] for i, text in texts.items() if text in self.known}
        values[Embeddings.QUERY] = answers.values[Embeddings.QUERY]
        return replace(answers, values=values, error=next(filter(None, errors), None))

    def embed_own(self, texts: dict[int, str], embed: _Embed) -> tuple[Answers, list[_Call]]:
        """Embed what no other thread does. Return that, and the calls that embed the rest."""
        mine = _Call()
        keys = {i: (os.getpid(), text) for i, text in texts.items() if text not in self.known}
        calls = {i: self.claims.setdefault(key, mine) for i, key in keys.items()}  # atomic
        own = [i for i, call in calls.items() if call is mine]
        answers = Answers({}, _ModelError("the thread that was embedding these chunks was stopped"))
        try:
            answers = embed({i: texts[i] for i in own if texts[i] not in self.known})
            if any(answers.values.values()):  # One that refuses all may do better next time.
                self.known.update({texts[i]: x for i, x in answers.values.items() if i in texts})
        except Exception as error:
            answers = Answers({}, error)
        finally:
            for i in own:
                self.claims.pop(keys[i], None)
            mine.set_result(answers.error)
        return answers, list(calls.values())


# ---- One context for a whole research run -------------------------------------------------------


def build_context(
    searches: Iterable[tuple[str, Iterable[object]]], settings: Settings | None = None
) -> str:
    """Join the contexts that `select_each` gives."""
    return "\n".join(x.context for x in select_each(searches, settings) if x.context)


def select_each(
    searches: Iterable[tuple[str, Iterable[object]]], settings: Settings | None = None
) -> list[Selection]:
    """Return a Selection for each (sub_query, pages) pair. A passage is in no two of them.

    The budget covers the whole. It goes to each sub-query's best passage first, then the second.
    So with room for two, the results [a, b, c] and [c, d] become [a, c] and [].
    """
    settings = _or_from_env(settings)
    found = _choose_all(_sub_queries(searches, replace(settings, budget=None)))
    if not found:
        return []
    results, budget = _share_passages(found), settings.budget
    if budget and settings.measure(_write_all(found, results, _in_turn(results))) > budget:
        # The budget will cut, so small input that is over its share must be ranked after all.
        share = replace(settings, budget=max(1, budget // len(found)))
        found = [_choose_again(x, share) if x.ranking.mode == "none" else x for x in found]
        results = _share_passages(found)
    index = max((one.query.index for one in found), key=lambda index: index.look_ahead)
    write = functools.partial(_write_all, found, results)
    kept, over_budget = _fit_budget(_in_turn(results), budget, index, write)
    parts = zip(found, results, _deal(kept, results))
    selections = [_report(_part_of(*part, kept, over_budget)) for part in parts]
    _log_notes(list(dict.fromkeys(note for x in selections for note in x.notes)))
    return selections


def _sub_queries(searches: object, settings: Settings) -> list[tuple[Query, _Ranker]]:
    pairs = list(searches) if isinstance(searches, Iterable) else [searches]
    prepared: dict[int, tuple[Index, _Ranker]] = {}  # by id, which `pairs` keeps in use
    asked = []
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise ValueError("searches must be a list of (sub_query, pages) pairs")
        text, pages = pair
        if id(pages) not in prepared:
            index = prepare(pages, settings)
            prepared[id(pages)] = index, ranker_for(index)
        index, rank = prepared[id(pages)]
        asked.append((index.query(text), rank))
    return asked


def _choose_all(asked: list[tuple[Query, _Ranker]]) -> list[Decision]:
    """Only Jev's sub-queries overlap: a caller's model may not bear threads."""
    tasks = [functools.partial(choose, query, rank, None) for query, rank in asked]
    if any(isinstance(rank, _Jev) and rank.model for _, rank in asked):
        return list(_load("jev_client", "a server").overlap(tasks))
    return [task() for task in tasks]


def _choose_again(found: Decision, settings: Settings) -> Decision:
    index = prepare(found.query.index.corpus.pages, settings)
    return choose(index.query(found.query.text), ranker_for(index), None)


def _share_passages(found: list[Decision]) -> list[list[Chunk]]:
    """Replace each chunk by its page if that passed whole, and a repeat by what it repeats."""
    contents = operator.attrgetter("url", "title", "raw_content")
    whole: dict[object, list[Chunk]] = {}  # what passed of each page
    for one in found:
        for chunk in one.kept if one.ranking.mode == "none" else []:
            whole.setdefault(contents(chunk.page), []).append(chunk)
    kept = _Kept()
    exact: dict[object, Chunk] = {}

    def stand_in(chunk: Chunk, one: Decision) -> Chunk:
        query, page = one.query, chunk.page
        passed = whole.get(contents(page), [])
        passage = next((x for x in passed if x.start <= chunk.start <= chunk.end <= x.end), chunk)
        passage = passage._replace(page=page, number=chunk.number)
        if not query.index.settings.dedupe:  # Only the same text of the same source is a repeat.
            return exact.setdefault((page.url, page.title, passage.section, passage.text), passage)
        earlier = kept.copy_of(passage)
        if not (earlier or passed):
            earlier = kept.with_banner_of(chunk, one.ranking.mode, query)
        if not earlier:
            earlier = passage
            kept.add(passage, query)
        kept.name(chunk, earlier, query)
        return earlier

    results = [[stand_in(chunk, one) for chunk in one.kept] for one in found]
    named = {chunk: kept.with_names(chunk) for chunk in kept.others}
    return [[named.get(chunk, chunk) for chunk in chunks] for chunks in results]


def _deal(kept: Iterable[Chunk], results: list[list[Chunk]]) -> list[list[Chunk]]:
    """Give each kept chunk to the first sub-query that has it, in that one's order."""
    left = {chunk.place: chunk for chunk in kept}
    return [[left.pop(x.place) for x in chunks if x.place in left] for chunks in results]


def _write_all(found: list[Decision], results: list[list[Chunk]], kept: list[Chunk]) -> str:
    dealt = _deal(kept, results)
    return "\n".join(one.query.index.layout.write(own) for one, own in zip(found, dealt) if own)


def _part_of(
    alone: Decision, shared: list[Chunk], own: list[Chunk], kept: list[Chunk], cut: list[Note]
) -> Decision:
    """Return what becomes of a sub-query's decision in the run. `shared` has its stand-ins."""
    places, own_places = {x.place for x in kept}, {x.place for x in own}
    fates = ["duplicate" if x.place in places else "budget" for x in shared]
    notes = alone.notes + (cut if "budget" in fates or own != shared else [])
    if count := len({x.place for x in shared} & places - own_places):
        notes.append(Note("repeats", f"{count:,} of its passages are in an earlier selection"))
    reasons = alone.reasons | {x.place: fate for x, fate in zip(alone.kept, fates)}
    return alone._replace(kept=own, reasons=reasons, notes=notes)


# ---- Pages: their fields, the cap, and the limits -----------------------------------------------

# Input past these limits is refused. A usual call has 10 pages and 150,000 characters.
MAX_CHARS = 50_000_000
_MAX_PAGES = 100_000
MAX_CHUNKS = 200_000
MAX_QUERY_CHARS = 10_000
# Every passage repeats these, so longer ones are clipped.
MAX_TITLE_CHARS = 300
_MAX_URL_CHARS = 2_000

# In order of preference. Case, spaces and punctuation in a dict's keys do not matter.
TEXT_KEYS = "raw_content page_content content text markdown raw_markdown body snippet".split()
EXCERPT_KEYS = "description extra_snippets summary highlights".split()  # if there is no text
_URL_KEYS = "url href link source source_url file_path filename file_name".split()
_ABOUT_KEYS = "metadata meta source document page".split()  # may hold the URL and title
_HTML_START = re.compile(
    r"""
    \ufeff? \s* (?: (?: <\?xml[^>]*> | <!--(?:(?!-->).)*--> ) \s* )*    # a declaration, or comments
    < (?: !doctype\s+html | html | head | body ) \b
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_HTML_END = re.compile(r"</(?:p|div|section|article|main|table|ul)>\s*\Z")  # of a fragment
_MARKDOWN = re.compile(r"\n\r?\n(?:#+ |```)")
_LIKE_A_PATH = re.compile(r"(?=.{1,500}\Z).*[./\\]\w.*")
_NO_PAGE = "is a path, and no page; read_pages gives the pages in files and folders"


def _cap_pages(pages: Iterable[object], settings: Settings) -> tuple[list[Page], list[Note]]:
    """Return each page with as much of its text as the cap allows, and notes on the odd ones."""
    capped, used = [], 0
    for number, given in enumerate(_each_page(pages)):
        page = make_page(number, given, settings.max_page_chars)
        used += len(page.text) + len(page.url) + len(page.title)
        if number >= _MAX_PAGES or used > MAX_CHARS:
            raise ValueError(f"the input is over {MAX_CHARS:,} characters or {_MAX_PAGES:,} pages")
        capped.append(page)
    if capped and all(map(_is_only_a_path, capped)):
        raise ValueError(f"{capped[0].text} {_NO_PAGE}")
    return capped, [note for page in capped for note in page.notes()]


def make_page(number: int, given: Any, cap: int | str | None) -> Page:
    if isinstance(given, Page):
        return given
    if isinstance(given, os.PathLike):
        raise ValueError(f"{given} {_NO_PAGE}")
    whole, url, title = page_fields(given)
    source, document = {"url": url, "title": title, "text": whole}, None
    if isinstance(given, dict) and hasattr(given, "outline"):
        source = document = given.copy()  # The caller may change theirs later.
    elif is_html(whole) and _is_there("contextfilter_extras"):
        with contextlib.suppress(ValueError):  # Broken markup is scored as it is.
            read = read_html(whole, url)
            whole, title = read["raw_content"], title or read["title"]
    if isinstance(cap, str):  # "auto"
        cap = None if document else 50_000
    text = whole if cap is None else whole[: number_around(whole, cap).start]
    return Page(number, url, title, text, whole, source, document)


def _is_only_a_path(page: Page) -> bool:
    """Say whether a page is a bare string such as "docs/a.txt", and that file exists."""
    has_the_look = not (page.url or page.title) and _LIKE_A_PATH.fullmatch(page.raw_content)
    return bool(has_the_look) and os.path.exists(page.raw_content)


def is_html(text: str) -> bool:
    """Say whether a text is a whole web page, or is in tags from end to end and is no Markdown."""
    in_tags = text[:1] == "<" and _HTML_END.search(text[-100:]) and not _MARKDOWN.search(text)
    return bool(in_tags or _HTML_START.match(text))


def _length(pages: list[Page]) -> int:
    """Count the characters before the cap, in pages that are not blank."""
    return sum(len(page.raw_content) for page in pages if page.text and not page.text.isspace())


def _each_page(pages: Iterable[object]) -> Iterator[object]:
    """Refuse what can be iterated but is no list of pages: one page, or a client's whole reply."""
    refusal = ValueError(f"pages must be a list, even for one page, not {type(pages).__name__}")
    if isinstance(pages, os.PathLike):
        raise ValueError(f"{pages} {_NO_PAGE}")
    one_page = isinstance(pages, (str, bytes, Mapping)) or hasattr(pages, "page_content")
    if one_page or not isinstance(pages, Iterable):
        raise refusal
    names = list(getattr(pages, "__dict__", ()))
    for page in pages:
        if isinstance(page, tuple) and page and page[0] in names:
            raise refusal  # A pydantic model gives its (field, value) pairs.
        yield page


def page_fields(page: object) -> tuple[str, str, str]:
    """Return a page's text, URL and title.

    The text is the page's own, or else its excerpts, or else the outermost one inside it. The URL
    and title come only from what leads to that text, and its metadata: an author has those too.

    >>> page_fields({"Body": "Otters.", "metadata": {"source": "zoo.txt"}, "by": {"title": "Dr"}})
    ('Otters.', 'zoo.txt', '')
    """
    if isinstance(page, str):
        return page, "", ""
    if isinstance(page, (tuple, list)) and len(page) == 2 and isinstance(page[1], numbers.Real):
        return page_fields(page[0])  # (document, score)
    text = _text(page) or _excerpts(page)
    holders = [page] if text else _path_to_text(page)
    url = _label(holders, _URL_KEYS, _MAX_URL_CHARS)
    return text or _text(holders[-1]), url, _label(holders, ["title"], MAX_TITLE_CHARS)


def _path_to_text(page: object) -> list[object]:
    """Return the page and what leads from it to a text, one or else two levels inside it."""
    paths = [[page, inner] for inner in _inside(page)]
    paths += [[*path, innermost] for path in paths for innermost in _inside(path[-1])]
    return next((path for path in paths if _text(path[-1])), [page])


def _text(item: object) -> str:
    return next((x for x in _values(item, TEXT_KEYS) if isinstance(x, str) and x.strip()), "")


def _excerpts(page: object) -> str:
    if any(map(_has_fields, _values(page, ["markdown"]))):
        return ""  # Crawl4AI keeps the whole text in there.
    lists = [x if isinstance(x, list) else [x] for x in _values(page, EXCERPT_KEYS)]
    return "\n\n".join(x for x in chain(*lists) if isinstance(x, str))


def _with_metadata(holders: list[object]) -> Iterator[object]:
    yield from holders
    about = [x for holder in holders for x in _values(holder, _ABOUT_KEYS) if _has_fields(x)]
    yield from chain(about, *map(_inside, about))


def _label(holders: list[object], names: list[str], most: int) -> str:
    values = (x for place in _with_metadata(holders) for x in _values(place, names))
    labels = (str(x) for x in values if isinstance(x, (str, os.PathLike)) or type(x) is int)
    return shorten(next(filter(None, labels), ""), most)


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _values(item: object, names: list[str]) -> Iterator[object]:
    """Yield a dict's values or an object's attributes. A key as we spell it comes before others."""
    others = None
    for name in names:
        if not isinstance(item, Mapping):
            with contextlib.suppress(Exception):  # A bad property must lose only its own page.
                yield getattr(item, name)
        elif item.get(name) is not None:
            yield item[name]
        else:
            others = others or {plain_key(str(k)): x for k, x in item.items() if x is not None}
            yield others.get(name.replace("_", ""))


def _inside(item: object) -> list[object]:
    """Return the dicts and objects that this one holds."""
    own = item if isinstance(item, Mapping) else getattr(item, "__dict__", {})
    return list(filter(_has_fields, own.values()))


def _has_fields(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "__dict__")


def plain_key(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))


def _within_limits(chunks: Iterable[Chunk]) -> list[Chunk]:
    found, characters = [], 0
    for chunk in chunks:
        found.append(chunk)
        characters += len(chunk.seen)
        if len(found) > MAX_CHUNKS or characters > 2 * MAX_CHARS:
            raise too_many_chunks()
    return found


def too_many_chunks() -> ValueError:
    limit = f"{MAX_CHUNKS:,} chunks or sections, or {2 * MAX_CHARS:,} characters in chunks"
    return ValueError(f"the input makes over {limit}: raise chunk_size, or lower chunk_overlap")


def check_query(query: object) -> None:
    if not isinstance(query, str):
        raise ValueError(f"the query must be a string, not {type(query).__name__}")
    if not query.strip():
        raise ValueError("the query is empty")
    if len(query) > MAX_QUERY_CHARS:
        raise ValueError(f"the query is over {MAX_QUERY_CHARS:,} characters")


# ---- Results ------------------------------------------------------------------------------------


class Signal(NamedTuple):
    """One part of a contextual or hybrid score, which is the `math.fsum` of the contributions."""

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
    score: float | None = None  # of its whole chunk, even if the budget shortened it
    terms: tuple[bm25.TermScore, ...] = ()  # its BM25 score in parts, whichever mode decided
    signals: tuple[Signal, ...] = ()  # in contextual and hybrid mode
    reason: str | None = None  # if it was dropped, a key of _REASONS
    section: tuple[str, ...] = ()  # with `sections`, the headings above it, outermost first
    line: int = 1  # the line of its page on which it starts
    header: str = ""  # with `sections`, its table's header, which its record shows too
    pdf_page: int | None = None  # with `sections`, where it starts if form feeds divide its page
    link: str = ""  # where a person finds it: the URL, and in a document the place within
    kept_for: str | None = None  # if it was kept, a key of _CAUSES
    also_in: tuple[str, ...] = ()  # the links of the other pages that have its matching text
    record_title: str = ""  # its title with any headings, sheets and remark, as its record has it
    remark: str = ""  # such as that its file has changed since it was saved


_CAUSES = {
    "score": "it clears the threshold",
    "whole": "the input passes whole",
    "opening": "nothing matched, and it opens a page",
    "best_guess": "nothing clears the threshold, and it comes nearest",
    "refused": "the model refused it, and keyword mode would keep it",
    "wording": "it is the best for one wording of the query",
    "meaning": "it is the best by meaning alone",
    "continuation": "the best passage goes on in it",
    "question_part": "it is the best for one part of the query",
    "other_page": "it has all the query's words, and is its page's best",
    "unscored_word": "it has a word of the query in text that earns no score",
}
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
    source: str | None = None  # the file or URL that it is about


@dataclass(frozen=True)
class Usage:
    """What one selection asked of a server, whether or not it then fell back."""

    requests: int = 0
    input_tokens: int = 0
    cost: float = 0.0  # US dollars at Jev's list price
    model: str | None = None


class Decision(NamedTuple):
    """What `choose` did. A Selection only reports it."""

    query: Query
    ranking: Ranking
    causes: dict[int, str]  # why each number was asked for, in order
    kept: list[Chunk]  # before any are joined
    reasons: _Reasons  # for those that `_drop_copies` looked at, if they are not kept
    notes: list[Note]

    def left_out(self) -> Iterator[tuple[Chunk, str | None]]:
        """Yield the chunks that were not kept, best first, each with its reason.

        Of copies that `_drop_copies` never reached, the first gets the ranking's reason.
        """
        query, ranking, causes, kept, reasons, _ = self
        corpus, places = query.index.corpus, {chunk.place for chunk in kept}

        def with_reasons(i: int) -> Iterator[tuple[Chunk, str]]:
            unwanted = "not_shortlisted" if ranking.scores[i] is None else "below_threshold"
            reason = "max_passages" if i in causes else ranking.reasons.get(i, unwanted)
            copies = corpus.copies(i)
            is_reached = any(chunk.place in reasons for chunk in copies)
            for n, chunk in enumerate(copies):
                usual = "duplicate" if n or is_reached else reason
                if chunk.place not in places:
                    yield chunk, reasons.get(chunk.place, usual)

        each = map(with_reasons, _best_first(ranking.scores))
        return islice(chain.from_iterable(each), corpus.max_listed)

    def passages(self, chunks: Mapping[Chunk, str | None]) -> list[Passage]:
        """Give each chunk its reason if it was dropped, or else its cause. A copy has no score."""
        ranking, passages = self.ranking, []
        for chunk, terms in zip(chunks, self.query.parts([chunk.number for chunk in chunks])):
            page, reason, is_scored = chunk.page, chunks[chunk], chunks[chunk] != "duplicate"
            passage = Passage(
                text=chunk.text,
                url=page.url,
                title=page.title,
                page_index=page.number,
                start=chunk.start,
                end=chunk.end,
                score=ranking.scores[chunk.number] if is_scored else None,
                terms=tuple(terms) if is_scored else (),
                signals=ranking.signals(chunk.number) if is_scored and ranking.signals else (),
                reason=reason,
                section=chunk.section,
                line=chunk.line,
                header=chunk.header,
                pdf_page=chunk.pdf_page,
                link=self.query.index.layout.link(chunk),
                kept_for=None if reason else self.causes[chunk.number],
                also_in=chunk.also_in,
                record_title=chunk.title,
                remark=page.document.remark if page.document else "",
            )
            passages.append(passage)
        return passages

    def dropped(self) -> list[Passage]:
        return sorted(self.passages(dict(self.left_out())), key=lambda p: p.reason == "duplicate")


@dataclass(frozen=True)
class Selection:
    """The context and the evidence for it. Each chunk is in `passages`, or else is dropped.

    `dropped` and `unmatched` cost more than all the rest, and few callers look. So they are worked
    out from `decision` when first read. Invariant: that changes no field's value.
    """

    query: str
    mode: str  # the one really used
    context: str
    passages: list[Passage]  # best first
    dropped: list[Passage]  # best first, unscored last; from an index, only the best 500
    threshold: float | None
    notes: list[Note]
    usage: Usage
    input_chars: int
    unmatched: list[str] = field(default_factory=list)  # the query's words that no page holds
    also: list[tuple[str, float]] = field(default_factory=list)  # each wording, and its weight
    dropped_count: int = 0
    decision: ClassVar[Decision | None] = None  # `_report` sets it on the instance.

    def __getattr__(self, name: str) -> list[Any]:
        if name not in ("dropped", "unmatched") or not self.decision:
            raise AttributeError(f"'Selection' object has no attribute {name!r}")
        query = self.decision.query
        found = self.decision.dropped() if name == "dropped" else query.index.unmatched(query)
        vars(self)[name] = found
        return found

    def __getstate__(self) -> dict[str, object]:
        return {x.name: getattr(self, x.name) for x in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:  # Older pickles lack some fields.
        vars(self).update({"unmatched": [], "also": [], "dropped_count": len(state["dropped"])})
        vars(self).update(state)

    def explain(self, *, width: int = 80) -> str:
        """Draw the decision for a terminal that is `width` columns wide."""
        return _explain(self, max(width, 40))


def _report(decision: Decision) -> Selection:
    """Put the decision and its evidence together. Nothing is decided here."""
    query, ranking, index = decision.query, decision.ranking, decision.query.index
    selection = Selection(
        query=query.text,
        mode=ranking.mode,
        context=index.layout.write(decision.kept),
        passages=decision.passages(dict.fromkeys(index.layout.join(decision.kept))),
        dropped=[],
        threshold=None if ranking.threshold == -math.inf else ranking.threshold,
        notes=index.notes + decision.notes,
        usage=ranking.usage or Usage(),
        input_chars=index.corpus.length,
        also=list(query.also),
        dropped_count=len(index.corpus.chunks) - len(decision.kept),
    )
    del vars(selection)["dropped"], vars(selection)["unmatched"]
    vars(selection)["decision"] = decision
    return selection


_TYPED_WORD = re.compile(
    rf"""
      [{_UNSPACED}]+                                    # a stretch without spaces, or
    | (?:--?|%)? [^\W{_UNSPACED}]                       # a letter or digit, perhaps of an option,
        (?: [^\s(),;\[\]=\"，。、？！{_UNSPACED}]       # and all up to a space or a separator,
          | ,(?=\d) )*                                  # though not the comma of 60,000
    """,
    re.VERBOSE,
)


def _best_first(scores: Sequence[float | None]) -> list[int]:
    keys = [math.inf if score is None else -score for score in scores]
    return sorted(range(len(keys)), key=keys.__getitem__)  # stable, so ties go to the earlier


def _log_notes(notes: list[Note]) -> None:
    """Log each note. Warn of a fallback and of tags, and once however many pages the cap cut."""
    cut = list(dict.fromkeys(note for note in notes if note.code == "page_truncated"))
    if cut:
        summary = f"max_page_chars cut {len(cut):,} of the pages: {cut[0].message}"
        _log.warning("page_truncated: %s", printable(summary))
    for note in notes:
        level = logging.WARNING if note.code in ("fallback", "raw_html") else logging.INFO
        _log.log(level, "%s: %s", note.code, printable(note.message))


# What a terminal might obey: C0 and C1 controls but tab and newline, and direction overrides.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


# ---- Explanations -------------------------------------------------------------------------------

_BAR = 12
_NEAREST_LOSERS = 5


def _explain(selection: Selection, width: int) -> str:
    """Draw what cleared the threshold above a line, and the rest below it."""
    kept, threshold = selection.passages, selection.threshold
    rows = list(enumerate(kept + selection.dropped, 1))

    def clears(p: Passage) -> bool:  # This only places a row. The choice has been made.
        if threshold is None or p.score is None:
            return p.reason in (None, "max_passages", "budget")
        return p.score >= threshold and p.reason != "below_threshold"

    rule = " no threshold " if threshold is None else f" {_working(selection, threshold)} "
    lines = [
        *_wrap(f"Query: {selection.query}", width),
        *chain(*(_wrap(f"Also, weight {x:.2f}: {text}", width) for text, x in selection.also)),
        f"Mode: {selection.mode}, {len(kept):,} of {len(kept) + selection.dropped_count:,} kept",
        *_wrap(f"Characters: {selection.input_chars:,} in, {len(selection.context):,} out", width),
        "",
        *_draw_rows([row for row in rows if clears(row[1])], selection, width),
        rule.center(width, "-"),
        *_draw_rows([row for row in rows if not clears(row[1])], selection, width),
    ]
    footer = [line for text in _footer(selection) for line in _wrap(text, width)]
    return "\n".join([*lines, "", *footer] if footer else lines)


def _working(selection: Selection, threshold: float) -> str:
    """Say how a threshold follows from the best score, in the modes where it does."""
    best = max((p.score for p in selection.passages + selection.dropped if p.score), default=0)
    if selection.mode in ("keyword", "hybrid") and best:
        share = "half" if threshold == best / 2 else f"{threshold / best:.2g}"
        return f"threshold {threshold:.2f} = {share} of {best:.2f}"
    if selection.mode in ("contextual", "rerank") and best >= threshold:
        return f"threshold {threshold:.2f} = {best:.2f} - {best - threshold:.2f}"
    return f"threshold {threshold:.2f}"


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
    span, source = f"{p.start}-{p.end}", p.link or p.url or f"page {p.page_index}"
    yield f"{head} {_clip(source, width - len(head + span) - 2, tail=True)} {span}"
    details = [f"dropped: {_REASONS[p.reason]}"] if p.reason else []
    if p.kept_for and p.kept_for != "score":
        details.append(f"kept for {p.kept_for}: {_CAUSES[p.kept_for]}")
    details.append(_clip(" > ".join(p.section), width - 4, tail=True))
    parts = [f"{s.name} {s.contribution:.2f}" for s in p.signals if s.contribution]
    details.append(" + ".join(parts))
    # Outside keyword mode, a term's contribution is no part of the score.
    term = "{0.term} x{0.count}" + (" {0.contribution:.2f}" if mode == "keyword" else "")
    details.append(", ".join(map(term.format, sorted(p.terms, key=lambda t: -t.contribution))))
    details.append(f'"{p.text[: 4 * width]}"')
    for detail in filter(None, details):
        yield f"    {_clip(detail, width - 4)}"


def _footer(selection: Selection) -> Iterator[str]:
    if (unlisted := selection.dropped_count - len(selection.dropped)) > 0:
        yield f"{unlisted:,} more chunks scored no higher, and were not loaded."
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
    text, width = printable(" ".join(text.split())), max(width, 4)
    if _fitting(text, width) == len(text):
        return text
    if tail:
        return "..." + text[len(text) - _fitting(text[::-1], width - 3) :]
    return text[: _fitting(text, width - 3)] + "..."


def _wrap(text: str, width: int) -> Iterator[str]:
    text = printable(" ".join(text.split()))
    while (end := _fitting(text, width)) < len(text):
        space = text.rfind(" ", width // 4, end + 1)
        end = space if space > 0 else end
        yield text[:end]
        text = "  " + text[end:].lstrip()
    yield text


# ---- Settings -----------------------------------------------------------------------------------


@dataclass(frozen=True)
class Settings:
    """How to filter. Pass fields by name. Only `from_env` reads the environment."""

    mode: str = "auto"
    max_page_chars: int | str | None = "auto"  # That is 50,000 of a page, and all of a document.
    passthrough_chars: int = 8_000  # Smaller input passes whole.
    chunk_size: int = 1_000
    chunk_overlap: int | None = None  # a tenth of the size
    max_passages: int | None = None  # in any mode; else 10 from a model, or the next setting
    keyword_max_passages: int = 25
    keyword_threshold: float = 0.5  # Keep this share of the best BM25 score.
    contextual_margin: float = 1.0  # Keep scores this close to the best.
    jev_min_score: float = 1.5
    similarity_threshold: float = 0.42  # Keep cosines above this.
    jev: Any = None  # a jev_client.JevClient
    # A model of the caller's may have a key in its repr.
    embed: Any = field(default=None, repr=False)  # texts -> vectors
    scorer: Any = field(default=None, repr=False)  # (query, texts) -> scores, for custom mode
    scorer_threshold: float | None = None  # Keep its or a reranker's scores from this up.
    shortlist: int | None = None  # Send a model only so many of BM25's best chunks.
    tokenize: Callable[[str], Iterable[str]] = bm25.tokenize
    dedupe: bool = True
    budget: int | None = None  # measure(context) <= budget
    measure: Callable[[str], float] = len
    allow_empty: bool = False  # When nothing qualifies, give nothing and not a best guess.
    sections: bool | None = None  # Follow headings, code and tables. None does so in documents.
    rerank: Any = field(default=None, repr=False)  # (query, texts) -> scores
    rerank_margin: float = 4.0  # Keep scores this many logits from the best.
    rerank_scale: str = "auto"
    relative_similarity: float | None = None  # Keep only cosines of this share of the best.
    query_prefix: str = ""  # for the embedder
    passage_prefix: str = ""
    hybrid_threshold: float = 0.6  # Keep this share of the best hybrid score.

    def __post_init__(self) -> None:
        object.__setattr__(self, "mode", _check_mode("mode", self.mode))
        for setting in fields(self):
            value = getattr(self, setting.name)
            is_cap = setting.name == "max_page_chars"
            if value is not setting.default and not (is_cap and value in ("auto", None)):
                _check_setting(setting.name, setting.name, value, vars(self))
        if self.mode == "auto" and len(models := _models_in(vars(self))) > 1:
            raise ValueError(f"{' and '.join(models)} are given, so name the mode to use")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.mode == "auto" and len(_models_in(state)) > 1:  # as an older pickle may have it
            vars(self)["mode"] = _auto_mode({"jev": self.jev, "rerank": self.rerank})

    @classmethod
    def from_env(cls, **overrides: Any) -> Settings:
        """Read GPT Researcher's variables. Blank means unset, and `overrides` win."""
        name = "mode" if "mode" in overrides else "mode (CONTEXT_FILTER)"
        asked = _check_mode(name, overrides.get("mode", _env("CONTEXT_FILTER") or "auto"))
        mode = _auto_mode(overrides) if asked == "auto" else asked
        values = {**overrides, "mode": asked}
        mode = "embeddings" if mode == "hybrid" else mode  # They have one server.
        client = {"jev": "jev", "embeddings": "embed", "rerank": "rerank"}.get(mode)
        if client and client not in values:
            values[client] = _load("jev_client", f"a server for {mode} mode").from_env(mode)
        if not (mode == "jev" and values["jev"]):
            values.setdefault("chunk_size", cls.chunk_size)  # Its variable is for Jev alone.
        return cls(**_with_variables(values, mode))


_MODES = "auto", "keyword", "contextual", "none", *_MODEL_MODES
_MODE_OF = {"jev": "jev", "rerank": "rerank", "scorer": "custom", "embed": "hybrid"}
_SCORING_MODES = [mode for mode in _MODES if mode != "none"]  # A model may fall back to keywords.
_VARIABLES: dict[str, tuple[str, Sequence[str]]] = {  # with the modes that a bad value stops
    "max_page_chars": ("MAX_CONTENT_CHARS", _MODES),
    "passthrough_chars": ("COMPRESSION_THRESHOLD", _SCORING_MODES),
    "chunk_size": ("JEV_CHUNK_SIZE", ["jev"]),
    "keyword_max_passages": ("KEYWORD_MAX_RESULTS", _SCORING_MODES),
    "keyword_threshold": ("KEYWORD_RELATIVE_THRESHOLD", _SCORING_MODES),
    "jev_min_score": ("JEV_MIN_SCORE", ["jev"]),
    "similarity_threshold": ("SIMILARITY_THRESHOLD", ["embeddings"]),
    "rerank_scale": ("RERANK_SCALE", ["rerank"]),
}
_COUNTS = "max_page_chars chunk_size max_passages keyword_max_passages shortlist budget".split()
_SHARES = "keyword_threshold", "relative_similarity", "hybrid_threshold"
_NUMBERS: dict[str, tuple[type, float, float]] = {  # with their lowest and highest values
    **dict.fromkeys(_COUNTS, (int, 1, math.inf)),
    **dict.fromkeys(_SHARES, (float, 0, 1)),
    **dict.fromkeys(["passthrough_chars", "chunk_overlap"], (int, 0, math.inf)),
    **dict.fromkeys(["contextual_margin", "rerank_margin"], (float, 0, math.inf)),
    "jev_min_score": (float, 0, 3),
    "similarity_threshold": (float, -1, 1),
    "scorer_threshold": (float, -math.inf, math.inf),
}


def _models_in(given: Mapping[str, object]) -> list[str]:
    """Return the settings that hold a model. Only `jev` and `rerank` have an order."""
    models = [name for name in _MODE_OF if given.get(name) is not None]
    return ["jev"] if models == ["jev", "rerank"] else models


def _auto_mode(given: Mapping[str, object]) -> str:
    """A model that you gave comes first, then a server that you named, then the hosted service.

    A field that is given hides its variables. We ask only whether those are set, so that an offline
    run loads no network code. jev_client.py reads their values.
    """
    if models := _models_in(given):
        return _MODE_OF[models[0]]
    if "jev" in given or not (_env("TYPESAFE_BASE_URL") or _env("TYPESAFE_API_KEY")):
        return "keyword"
    if _env("TYPESAFE_BASE_URL"):
        return "jev"
    if "rerank" not in given and _env("RERANK_URL"):  # It may be meant for us, or for others.
        both = "RERANK_URL and TYPESAFE_API_KEY are both set, so no text is sent to either"
        _log.warning("%s; choose with CONTEXT_FILTER=rerank or CONTEXT_FILTER=jev", both)
        return "keyword"
    return "jev"


def asked_mode(settings: Settings) -> str:
    return _auto_mode(vars(settings)) if settings.mode == "auto" else settings.mode


def _or_from_env(settings: Settings | None) -> Settings:
    if settings is not None and not isinstance(settings, Settings):
        raise ValueError(f"settings must be a Settings or None, not {type(settings).__name__}")
    return settings or Settings.from_env()


def _check_setting(label: str, name: str, value: Any, values: Mapping[str, Any]) -> None:
    if name in _NUMBERS:
        kind, low, high = _NUMBERS[name]
        if name == "chunk_overlap":
            high = values["chunk_size"] - 1
        elif name == "jev_min_score" and hasattr(values.get("jev"), "levels"):
            high = len(values["jev"].levels) - 1
        _check_number(label, value, kind, low, high)
    elif name == "rerank_scale" and value not in ("auto", "logits", "probabilities"):
        raise ValueError(f"{label} must be logits, probabilities or auto, not {value!r}")
    else:
        is_good, wanted = _requirement(name, value)
        if not is_good:  # The type only, since a misplaced string may be a key.
            raise ValueError(f"{label} must be {wanted}, not {type(value).__name__}")


def _requirement(name: str, value: object) -> tuple[bool, str]:
    if name == "jev":
        return hasattr(value, "score"), "a JevClient"
    if name == "embed":
        is_good = callable(value) or hasattr(value, "embed_documents")
        return is_good, "a function or have embed_documents"
    if name in ("scorer", "rerank", "tokenize", "measure"):
        return callable(value), "a function"
    if name in ("dedupe", "allow_empty", "sections"):
        return isinstance(value, bool), "True or False"
    return isinstance(value, str), "a string"


def _check_mode(name: str, value: object) -> str:
    if not isinstance(value, str) or value.strip().lower() not in _MODES:
        raise ValueError(f"{name} must be one of {', '.join(_MODES)}, not {value!r}")
    return value.strip().lower()


def _check_number(name: str, value: Any, kind: type, low: float, high: float) -> None:
    number: bool = isinstance(value, (int, kind)) and not isinstance(value, bool)
    if not (number and low <= value <= high):
        noun = "a whole number" if kind is int else "a number"
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {noun} {span}, not {value!r}")  # NaN is in no range


def _env(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _with_variables(given: Mapping[str, Any], mode: str) -> dict[str, Any]:
    """Add each setting that is not given, and whose variable is set."""
    values = dict(given)
    for name, (variable, modes) in _VARIABLES.items():
        if name in values or not _env(variable):
            continue
        value: Any = _env(variable)
        with contextlib.suppress(ValueError):  # The check says what it should have been.
            value = _NUMBERS[name][0](value) if name in _NUMBERS else value.lower()
        try:
            _check_setting(f"{name} ({variable})", name, value, values)
            values[name] = value
        except ValueError:
            if mode in modes:
                raise
    return values


# ---- A command line for text files --------------------------------------------------------------

_USAGE = "contextfilter.py [--explain] QUERY FILE..."
_HELP = f"usage: {_USAGE}\n\nFolders, other formats and all other flags need contextfilter_extras."
_NOT_PLAIN = re.compile(r"(?i)\.(x?html?|(nd)?jsonl?|eml|gz|pdf|do[ct][xm]|xl[st][xm])$")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status. contextfilter_extras has the full one."""
    try:
        if _is_there("contextfilter_extras"):
            return _extras("the command line").main(argv)
        return _ask_files(list(sys.argv[1:] if argv is None else argv))
    except (ValueError, OSError) as error:
        _print(f"contextfilter: error: {error}\n", sys.stderr)
        return 2


def _ask_files(arguments: list[str]) -> int:
    words = [word for word in arguments if word != "--explain"]
    if words in (["-h"], ["--help"], ["--version"]):
        print(f"contextfilter {__version__}" if words == ["--version"] else _HELP)
        return 0
    if len(words) < 2 or any(word.startswith("-") for word in words):
        raise _missing("contextfilter_extras", f"any other use than `{_USAGE}`")
    settings = Settings.from_env()
    if settings.max_page_chars == "auto":  # Whoever names a file means all of it.
        settings = replace(settings, max_page_chars=None)
    _log.addHandler(logging.NullHandler())  # The notes are printed below.
    selection = select_passages(words[0], map(_read_text_file, words[1:]), settings)
    for note in selection.notes:
        _print(f"contextfilter: {note.code}: {note.message}\n", sys.stderr)
    output = selection.explain() + "\n" if "--explain" in arguments else selection.context
    _print(output, sys.stdout)
    return 0 if selection.passages else 1


def _print(text: str, stream: Any) -> None:
    text, encoding = printable(text) if stream.isatty() else text, stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))


def _read_text_file(path: str) -> dict[str, str]:
    if os.path.isdir(path) or _NOT_PLAIN.search(path):
        raise _missing("contextfilter_extras", f"{path} is no text file, so it")
    with open(path, encoding="utf-8-sig") as file:
        try:
            text = file.read(MAX_CHARS + 1)
        except UnicodeError:
            raise ValueError(f"{path} is not UTF-8 text") from None
    return {"url": path, "title": os.path.splitext(os.path.basename(path))[0], "raw_content": text}


if __name__ == "__main__":
    sys.modules.setdefault(f"{_HERE}contextfilter", sys.modules[__name__])  # Do not load it twice.
    sys.exit(main())
