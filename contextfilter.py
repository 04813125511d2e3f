# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Choose which parts of some fetched pages an LLM gets to read.

    query + pages -> cap -> chunk -> drop copies -> score -> threshold -> budget -> context

A ranking that always fills its slots sends noise. A threshold lets the scorer say that nothing
else is worth reading. The method is GPT Researcher's, and this file follows it from top to bottom.

    select_context(query, pages)         the context, ready for a prompt
    select_passages(query, pages)        the same, with the evidence for each decision
    ContextFilter(pages).select(query)   prepare once, ask many times
    build_context([(query, pages), ...]) one context for a whole research run

>>> page = {"url": "zoo.txt", "raw_content": "Herons wade.\\n\\nOtters eat fish.\\n\\nOwls hoot."}
>>> tiny = Settings(chunk_size=20, passthrough_chars=0)
>>> [(p.text, p.start, p.end) for p in select_passages("otter diet", [page], tiny).passages]
[('Otters eat fish.', 14, 30)]

Ties go to the earlier chunk. Bad arguments raise ValueError. A bad page or a failing model does
not: it leaves a note. Only a Jev client or an embedder in the settings can reach a network.
"""

from __future__ import annotations

import argparse
import html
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
from dataclasses import asdict, dataclass, field, replace
from html.parser import HTMLParser
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

# Ask where we are. A try/except could pick up some other bm25 that is on the path.
if TYPE_CHECKING or not (__spec__ and __spec__.parent):
    import bm25  # type: ignore[import-not-found, unused-ignore]
    import jev_client  # type: ignore[import-not-found, unused-ignore]
else:
    from . import bm25, jev_client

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

# Input past these limits is refused. A usual call has 10 pages and 150,000 characters.
_MAX_CHARS = 50_000_000
_MAX_PAGES = 100_000
_MAX_CHUNKS = 200_000
_MAX_QUERY_CHARS = 10_000

_MODEL_MODES = ("jev", "embeddings", "custom")
_MODES = ("auto", "keyword", "contextual", "none", *_MODEL_MODES)
_MODEL_MAX_PASSAGES = 10

_T = TypeVar("_T")
_Progress = Callable[[int, int], None]
_log = logging.getLogger(__name__)


# ---- Settings -----------------------------------------------------------------------------------

# Each number's type, lowest and highest value, and GPT Researcher's variable for it.
_NUMBERS: dict[str, tuple[type, float, float, str]] = {
    "max_page_chars": (int, 1, math.inf, "MAX_CONTENT_CHARS"),
    "passthrough_chars": (int, 0, math.inf, "COMPRESSION_THRESHOLD"),
    "chunk_size": (int, 1, math.inf, "JEV_CHUNK_SIZE"),
    "chunk_overlap": (int, 0, math.inf, ""),
    "max_passages": (int, 1, math.inf, ""),
    "keyword_max_passages": (int, 1, math.inf, "KEYWORD_MAX_RESULTS"),
    "keyword_threshold": (float, 0, 1, "KEYWORD_RELATIVE_THRESHOLD"),
    "contextual_margin": (float, 0, math.inf, ""),
    "jev_min_score": (float, 0, 3, "JEV_MIN_SCORE"),
    "similarity_threshold": (float, -1, 1, "SIMILARITY_THRESHOLD"),
    "scorer_threshold": (float, -math.inf, math.inf, ""),
    "shortlist": (int, 1, math.inf, ""),
    "budget": (int, 1, math.inf, ""),
}
_OPTIONAL = "max_page_chars chunk_overlap max_passages scorer_threshold shortlist budget".split()


@dataclass(frozen=True)
class Settings:
    """How to filter. Pass fields by name. Only `from_env` reads the environment."""

    mode: str = "auto"  # jev if there is a client, else keyword
    max_page_chars: int | None = 50_000
    passthrough_chars: int = 8_000  # less input than this is not worth filtering
    chunk_size: int = 1_000
    chunk_overlap: int | None = None  # None is a tenth of chunk_size
    max_passages: int | None = None  # None is 10 for a model, and no limit for "none"
    keyword_max_passages: int = 25  # for keyword and contextual, unless max_passages is set
    keyword_threshold: float = 0.5  # keep scores of at least this share of the best
    contextual_margin: float = 1.0  # keep scores at most this far under the best
    jev_min_score: float = 1.5
    similarity_threshold: float = 0.42
    jev: jev_client.JevClient | None = None
    # texts -> vectors, or an object with embed_documents and embed_query. Its repr may hold a key.
    embed: Any = field(default=None, repr=False)
    scorer: Callable[[str, list[str]], Iterable[float]] | None = field(default=None, repr=False)
    scorer_threshold: float | None = None
    shortlist: int | None = None  # send a model only this many chunks, the best by BM25
    tokenize: Callable[[str], Iterable[str]] = bm25.tokenize
    dedupe: bool = True
    budget: int | None = None  # measure(context) <= budget
    measure: Callable[[str], float] = len
    allow_empty: bool = False  # when nothing qualifies, return nothing and not a best guess

    def __post_init__(self) -> None:
        object.__setattr__(self, "mode", _check_mode("mode", self.mode))
        for name, (kind, low, high, _) in _NUMBERS.items():
            high = self.chunk_size - 1 if name == "chunk_overlap" else _top(name, high, self.jev)
            if getattr(self, name) is not None or name not in _OPTIONAL:
                _check_number(name, getattr(self, name), kind, low, high)
        embeds = callable(self.embed) or hasattr(self.embed, "embed_documents")
        for name, good, wanted in [
            ("jev", self.jev is None or hasattr(self.jev, "score"), "a JevClient"),
            ("embed", self.embed is None or embeds, "a function or have embed_documents"),
            ("scorer", self.scorer is None or callable(self.scorer), "a function"),
            ("tokenize", callable(self.tokenize), "a function"),
            ("measure", callable(self.measure), "a function"),
            ("dedupe", isinstance(self.dedupe, bool), "True or False"),
            ("allow_empty", isinstance(self.allow_empty, bool), "True or False"),
        ]:
            if not good:  # The type only, since a misplaced string may be a key.
                found = type(getattr(self, name)).__name__
                raise ValueError(f"{name} must be {wanted}, not {found}")

    @classmethod
    def from_env(cls, **overrides: Any) -> Settings:
        """Read GPT Researcher's variables. Blank means unset, and `overrides` win."""
        mode = overrides.get("mode", _env("CONTEXT_FILTER") or "auto")
        mode = _check_mode("mode" if "mode" in overrides else "mode (CONTEXT_FILTER)", mode)
        values = {**overrides, "mode": mode}
        if "jev" not in values:
            values["jev"] = _jev_from_env()
        if "embed" not in values and mode == "embeddings":
            values["embed"] = _embedder_from_env()
        jev = values["jev"]
        uses_jev = jev and mode in ("auto", "jev")
        for name, (kind, low, high, variable) in _NUMBERS.items():
            if name not in values and _env(variable) and (uses_jev or name != "chunk_size"):
                values[name] = _env_number(name, variable, kind, low, _top(name, high, jev))
        return cls(**values)


def _or_from_env(settings: Settings | None) -> Settings:
    if settings is not None and not isinstance(settings, Settings):
        raise ValueError(f"settings must be a Settings or None, not {type(settings).__name__}")
    return settings or Settings.from_env()


def _top(name: str, usual: float, jev: Any) -> float:
    """Return a number's highest value. A client's own rubric may have more levels, or fewer."""
    return len(jev.levels) - 1 if name == "jev_min_score" and hasattr(jev, "levels") else usual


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


def _env_number(name: str, variable: str, kind: type, low: float, high: float) -> Any:
    try:
        value = kind(_env(variable))
    except ValueError:
        value = _env(variable)
    _check_number(f"{name} ({variable})", value, kind, low, high)
    return value


def _client(kind: Callable[..., _T], variables: str, **options: Any) -> _T:
    """Build a client from those options that are set."""
    if _env("JEV_DEADLINE"):
        options["deadline"] = _env_number("deadline", "JEV_DEADLINE", float, 0.001, 86_400)
    try:
        return kind(**{name: value for name, value in options.items() if value})
    except ValueError as error:
        raise ValueError(f"{error} (check {variables})") from None


def _jev_from_env() -> jev_client.JevClient | None:
    if not (_env("TYPESAFE_API_KEY") or _env("TYPESAFE_BASE_URL")):
        return None
    concurrency = _env("JEV_CONCURRENCY")
    return _client(
        jev_client.JevClient,
        "TYPESAFE_API_KEY and TYPESAFE_BASE_URL",
        api_key=_env("TYPESAFE_API_KEY"),
        base_url=_env("TYPESAFE_BASE_URL"),
        model=_env("JEV_MODEL") or _env("TYPESAFE_DEFAULT_MODEL"),
        concurrency=concurrency and _env_number("concurrency", "JEV_CONCURRENCY", int, 1, math.inf),
    )


def _embedder_from_env() -> jev_client.Embedder:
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
    return _client(jev_client.Embedder, variables, model=model, api_key=key, base_url=url)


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


# ---- Pages --------------------------------------------------------------------------------------

# In order of preference. Case, spaces and punctuation in a dict's keys do not matter.
_TEXT_KEYS = ("raw_content", "page_content", "content", "text", "markdown", "body", "snippet")
_URL_KEYS = ("url", "href", "link", "source", "source_url")


class _Slice(NamedTuple):
    """A page or a chunk before any query: the first fields of a Passage, cheaper to make."""

    text: str
    url: str
    title: str
    page_index: int
    start: int
    end: int


def _read_pages(pages: Iterable[object], cap: int | None) -> tuple[list[_Slice], list[Note], int]:
    """Return each page that has text, the notes, and the characters before the cap."""
    one_page = isinstance(pages, (str, bytes, Mapping)) or hasattr(pages, "page_content")
    if one_page or not isinstance(pages, Iterable):
        raise ValueError(f"pages must be a list, even for one page, not {type(pages).__name__}")
    found, notes, given, used = [], [], 0, 0
    for index, page in enumerate(pages):
        get = _getter({"text": page} if isinstance(page, str) else page)
        whole = next((x for x in map(get, _TEXT_KEYS) if isinstance(x, str) and x.strip()), "")
        text, url, title = whole[:cap], _label(get, _URL_KEYS), _label(get, ["title"])
        given, used = given + len(whole), used + len(text) + len(url) + len(title)
        if index >= _MAX_PAGES or used > _MAX_CHARS:
            raise ValueError(f"the input is over {_MAX_CHARS:,} characters or {_MAX_PAGES:,} pages")
        name = f"page {index} ({url[:200]})" if url else f"page {index}"
        if len(text) < len(whole):
            cut = f"{name} has {len(whole):,} characters; only the first {cap:,} were used"
            notes.append(Note("page_truncated", cut))
        if text.strip():
            found.append(_Slice(text, url, title, index, 0, len(text)))
        else:
            keys = ", ".join(_TEXT_KEYS)
            notes.append(Note("page_skipped", f"{name} was skipped: it has no text in {keys}"))
    return found, notes, given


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


# ---- Chunks -------------------------------------------------------------------------------------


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
    # Mark where each blank line starts. Three newlines hold one such break, and four hold two.
    marked = text.replace("\0", " ").replace("\n\n", "\0\n").replace("\n\r\n", "\0\r\n")
    levels = [(marked, "\0"), (text, "\n"), (text, " "), (text, "")]  # "" is found everywhere

    def cut(start: int, end: int, level: int) -> Iterator[tuple[int, int]]:
        where, separator = levels[level]

        def next_cut(position: int) -> int:
            found = where.find(separator, position, end)
            return end if found < 0 else found

        while end - start > size:
            stop = where.rfind(separator, start + 1, start + size + len(separator))
            if stop < 0:  # One piece is too long, so cut it more finely.
                stop = next_cut(start + 1)
                yield from cut(start, stop, level + 1)
                start = stop
            else:  # Step back by the overlap, as far as leaves room for the next piece.
                yield start, stop
                start = min(stop, next_cut(max(stop - overlap, next_cut(stop + 1) - size)))
        yield start, end

    for start, end in cut(0, len(text), 0):
        if chunk := text[start:end].lstrip():
            yield end - len(chunk), end - len(chunk) + len(chunk.rstrip())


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


def _chunk_pages(
    pages: list[_Slice], settings: Settings
) -> tuple[list[_Slice], list[str], list[Passage]]:
    """Return the chunks to score, the text by which each is scored, and the copies."""
    size = settings.chunk_size
    overlap = size // 10 if settings.chunk_overlap is None else settings.chunk_overlap
    originals = [page.text for page in pages]
    chunks, texts, copies, seen = [], [], [], set[bytes]()
    for page, blanked in zip(pages, _blank_repeats(originals) if settings.dedupe else originals):
        for start, end in _spans(page.text, size, overlap):
            text = page.text[start:end]
            chunk = _Slice(text, page.url, page.title, page.page_index, start, end)
            copy = False
            if settings.dedupe:
                key = _squeeze(text)
                if blanked[start:end] != text:
                    text = re.sub("\n{3,}", "\n\n", blanked[start:end]).strip()
                copy = key in seen or not text
                seen.add(key)
            if copy:
                copies.append(Passage(*chunk, reason="duplicate"))
            else:
                chunks.append(chunk)
                texts.append(text)
            if len(chunks) + len(copies) > _MAX_CHUNKS:
                raise ValueError(f"the input makes over {_MAX_CHUNKS:,} chunks: raise chunk_size")
    return chunks, texts, copies


# ---- The filter: score, threshold, cap, budget --------------------------------------------------


class _Corpus(NamedTuple):
    """The chunks to score, in page order. From here on, a chunk is its number in this list."""

    chunks: list[_Slice]
    texts: list[str]  # what a scorer sees of each chunk: its text without the repeats
    by_page: list[list[int]]
    search: bm25.BM25


class _Ranking(NamedTuple):
    """One mode's verdict."""

    mode: str
    scores: Sequence[float | None]
    threshold: float | None
    wanted: list[int]  # best first, before the cap and the budget
    reasons: Mapping[int, str] = {}  # why a chunk is unwanted, unless for the threshold
    signals: Sequence[tuple[Signal, ...]] = ()


class ContextFilter:
    """Pages prepared once for any number of queries, from any number of threads.

    A page is a string, a dict with `raw_content`, `url` and `title` (or a search engine's
    spellings of them), or an object with `page_content` and `metadata`.
    """

    def __init__(self, pages: Iterable[object], settings: Settings | None = None) -> None:
        self._settings = settings = _or_from_env(settings)
        pages, self._notes, self._input_chars = _read_pages(pages, settings.max_page_chars)
        self._mode = _choose_mode(pages, self._input_chars, settings, self._notes)
        if self._mode == "none":
            chunks, texts, self._copies = pages, [""] * len(pages), list[Passage]()
        else:
            chunks, texts, self._copies = _chunk_pages(pages, settings)
        by_page = groupby(range(len(chunks)), lambda i: chunks[i].page_index)
        search = bm25.BM25(texts, tokenize=settings.tokenize)
        self._corpus = _Corpus(chunks, texts, [list(group) for _, group in by_page], search)
        self._headings = _find_headings(pages, self._corpus) if self._mode == "contextual" else []
        self._vectors = _Vectors(settings.embed, texts)  # the only state that changes later

    def select(self, query: str) -> Selection:
        """Return the passages worth reading for `query`."""
        return self._select(query, self._settings, lambda done, total: None)

    def _select(self, query: str, settings: Settings, progress: _Progress) -> Selection:
        _check_query(query)
        mode, corpus, notes, usage = self._mode, self._corpus, list(self._notes), jev_client.Usage()
        terms = corpus.search.explain(query)
        keyword = [math.fsum([part.contribution for part in parts]) for parts in terms]

        if mode == "none":
            ranking = _Ranking("none", [None] * len(keyword), None, list(range(len(keyword))))
        elif mode == "keyword":
            ranking = _rank_by_keyword(keyword, corpus, settings, notes)
        elif mode == "contextual":
            values = _signals(query, terms, keyword, corpus, self._headings)
            ranking = _rank_in_context(values, corpus, settings, notes)
        else:
            try:
                sent = _shortlist(keyword, corpus, settings.shortlist, notes)
                progress(0, len(sent))
                if mode == "embeddings":
                    answers = self._vectors.similarities(query, sent, usage, progress)
                else:
                    texts = [corpus.texts[i] for i in sent]
                    answers = _ask_model(mode, query, texts, settings, usage, progress)
                ranking = _rank_by_model(mode, dict(zip(sent, answers)), keyword, settings, notes)
            except Exception as error:  # A caller's scorer may raise anything.
                cause = f"{mode} scoring failed, so keyword mode was used: {_cause(error)}"
                notes.append(Note("fallback", cause))
                ranking = _rank_by_keyword(keyword, corpus, settings, notes)

        def passage(i: int, reason: str | None = None) -> Passage:
            signals = ranking.signals[i] if ranking.signals else ()
            return Passage(*corpus.chunks[i], ranking.scores[i], tuple(terms[i]), signals, reason)

        def too_low(i: int) -> str:
            whole = corpus.texts[i] == corpus.chunks[i].text
            return "below_threshold" if whole else "repeated_text"

        capped = ranking.wanted[: _max_passages(ranking.mode, settings)]
        passages = _fit_budget([passage(i) for i in capped], settings, notes)
        reasons = {
            **ranking.reasons,
            **dict.fromkeys(ranking.wanted, "max_passages"),
            **dict.fromkeys(capped, "budget"),
        }
        kept = set(capped[: len(passages)])
        left_out = [i for i in _best_first(ranking.scores) if i not in kept]
        _log_notes(notes)
        return Selection(
            query=query,
            mode=ranking.mode,
            context=_format(passages),
            passages=passages,
            dropped=[passage(i, reasons.get(i) or too_low(i)) for i in left_out] + self._copies,
            threshold=None if ranking.threshold == -math.inf else ranking.threshold,
            notes=notes,
            usage=Usage(**vars(usage)),
            input_chars=self._input_chars,
        )


def _choose_mode(pages: list[_Slice], chars: int, settings: Settings, notes: list[Note]) -> str:
    mode = settings.mode
    if not pages:
        notes.append(Note("no_text", "there is no page with any text"))
        return "none"
    if mode != "none" and chars < settings.passthrough_chars:
        fits = len(pages) <= (settings.max_passages or len(pages)) and _fits(pages, settings)
        size = f"the input has under {settings.passthrough_chars:,} characters"
        done = "every page passes" if fits else "it is cut to your limits without a model"
        notes.append(Note("small_input", f"{size}, so {done}"))
        if fits:
            return "none"
        return "contextual" if mode == "contextual" else "keyword"
    if mode == "auto":
        return "jev" if settings.jev else "keyword"
    return mode


def _check_query(query: object) -> None:
    if not isinstance(query, str):
        raise ValueError(f"the query must be a string, not {type(query).__name__}")
    if not query.strip():
        raise ValueError("the query is empty")
    if len(query) > _MAX_QUERY_CHARS:
        raise ValueError(f"the query is over {_MAX_QUERY_CHARS:,} characters")


def _max_passages(mode: str, settings: Settings) -> int | None:
    if settings.max_passages or mode == "none":
        return settings.max_passages
    return _MODEL_MAX_PASSAGES if mode in _MODEL_MODES else settings.keyword_max_passages


def _best_first(scores: Sequence[float | None]) -> list[int]:
    keys = [math.inf if score is None else -score for score in scores]
    return sorted(range(len(keys)), key=keys.__getitem__)  # stable, so ties go to the earlier


def _log_notes(notes: list[Note]) -> None:
    for note in notes:
        level = logging.WARNING if note.code == "fallback" else logging.INFO
        _log.log(level, "%s: %s", note.code, _printable(note.message))


# ---- Keyword mode -------------------------------------------------------------------------------


def _rank_by_keyword(
    scores: list[float], corpus: _Corpus, settings: Settings, notes: list[Note]
) -> _Ranking:
    """Keep what scores at least a fraction of the best BM25 score."""
    if not any(scores):
        return _no_match("keyword", corpus, settings, notes)
    wanted = bm25.above_threshold(scores, settings.keyword_threshold)
    return _Ranking("keyword", scores, settings.keyword_threshold * max(scores), wanted)


def _no_match(mode: str, corpus: _Corpus, settings: Settings, notes: list[Note]) -> _Ranking:
    wanted = [] if settings.allow_empty else _in_turn(corpus.by_page)
    kept = "the pages' opening chunks were kept, unranked" if wanted else "nothing was kept"
    notes.append(Note("no_match", f"no chunk shares a term with the query, so {kept}"))
    return _Ranking(mode, [0.0] * len(corpus.chunks), None, wanted)


def _in_turn(groups: Iterable[list[_T]]) -> list[_T]:
    """Return the first of each group, then the second of each, and so on."""
    turns = [(turn, item) for group in groups for turn, item in enumerate(group)]
    return [item for _, item in sorted(turns, key=operator.itemgetter(0))]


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


def _find_headings(pages: list[_Slice], corpus: _Corpus) -> list[tuple[set[str], set[str]]]:
    """Return for each chunk the terms of its title, and of the heading over its middle."""
    by_index = {page.page_index: page for page in pages}
    found = []
    for group in corpus.by_page:
        chunks = [corpus.chunks[i] for i in group]
        page = by_index[chunks[0].page_index]
        title = set(corpus.search.terms(page.title[:200]))
        headings = list(_MARKDOWN_HEADING.finditer(page.text))
        starts = [heading.start() for heading in headings]
        for above, under in groupby(bisect(starts, (c.start + c.end) // 2) for c in chunks):
            section = set(corpus.search.terms(headings[above - 1][1])) if above else set()
            found += [(title, section) for _ in under]
    return found


def _signals(
    query: str,
    terms: list[list[bm25.TermScore]],
    keyword: list[float],
    corpus: _Corpus,
    headings: list[tuple[set[str], set[str]]],
) -> dict[str, list[float]]:
    """Return each signal of _WEIGHTS, for each chunk."""
    asked = set(corpus.search.terms(query))
    echoes = [_is_echo(*pair, asked, corpus.search) for pair in zip(corpus.texts, terms)]

    def relative(values: Sequence[float]) -> list[float]:
        # An echo outscores any answer, so it may equal the best but never sets it.
        best = max(0 if echo else value for echo, value in zip(echoes, values)) or max(values)
        return [min(1.0, value / best) if best else 0.0 for value in values]

    def share(heading: set[str]) -> float:
        return len(heading & asked) / len(heading) if heading else 0.0

    match = relative(keyword)
    nearby = [x for page in corpus.by_page for x in _smooth([match[i] for i in page])]
    covered = [
        len({part.term for part in parts} | (title & asked))
        for parts, (title, _) in zip(terms, headings)
    ]
    phrases = corpus.search._phrases(query)
    found = Counter(i for i in chain.from_iterable(phrases.values()) if not echoes[i])
    return {
        "match": [value * value for value in match],
        "nearby": relative(nearby),
        "coverage": relative(covered),
        "phrases": [found[i] / (len(phrases) + 1) for i in range(len(terms))],
        "headings": [share(title) + share(section) for title, section in headings],
    }


def _is_echo(text: str, parts: list[bm25.TermScore], asked: set[str], search: bm25.BM25) -> bool:
    """Say whether a chunk mostly repeats the question: over half of its terms are asked."""
    if 20 * sum(part.count for part in parts) < len(text):
        return False  # An echo has a match every 20 characters, so most chunks stop here.
    own = search.terms(text)
    return 2 * sum(term in asked for term in own) > len(own)


def _smooth(values: list[float]) -> list[float]:
    """Return for each i the sum of values[j] * _DECAY ** |i - j|, by one pass each way."""
    forward = accumulate(values, lambda total, value: _DECAY * total + value)
    backward = list(accumulate(reversed(values), lambda total, value: _DECAY * total + value))
    return [a + b - value for a, b, value in zip(forward, reversed(backward), values)]


def _rank_in_context(
    values: dict[str, list[float]], corpus: _Corpus, settings: Settings, notes: list[Note]
) -> _Ranking:
    """score = sum of weight * signal. Keep what is within the margin of the best score."""
    columns = [[Signal(name, x, w, w * x) for x in values[name]] for name, w in _WEIGHTS.items()]
    signals = list(zip(*columns))
    scores = [math.fsum([signal.contribution for signal in row]) for row in signals]
    if not any(scores):
        return _no_match("contextual", corpus, settings, notes)
    threshold = max(scores) - settings.contextual_margin
    wanted = [i for i in _best_first(scores) if scores[i] >= threshold and scores[i] > 0]
    return _Ranking("contextual", scores, threshold, wanted, signals=signals)


# ---- Jev, embeddings and custom modes: whatever raises here leads to keyword mode ---------------


class _ModelError(Exception):
    """A model's answer cannot be used."""


def _shortlist(
    keyword: list[float], corpus: _Corpus, size: int | None, notes: list[Note]
) -> list[int]:
    """Return the chunks to send to the model, in page order."""
    if size and size < len(keyword):
        if any(keyword):
            # BM25 cannot rank what it scores as zero, so spare places go to each page in turn.
            spare = [i for i in _in_turn(corpus.by_page) if not keyword[i]]
            return sorted([*(i for i in _best_first(keyword) if keyword[i]), *spare][:size])
        why = "no chunk shares a term with the query, so the model was sent all of them"
        notes.append(Note("shortlist_skipped", why))
    return list(range(len(keyword)))


def _ask_model(
    mode: str,
    query: str,
    texts: list[str],
    settings: Settings,
    usage: jev_client.Usage,
    progress: _Progress,
) -> Sequence[float | None]:
    """Return Jev's or the scorer's score for each text. None is a refusal."""
    scores: Sequence[float | None]
    if mode == "jev":
        if settings.jev is None:
            raise _ModelError("TYPESAFE_API_KEY or TYPESAFE_BASE_URL is not set")
        scores = settings.jev.score(query, texts, usage=usage, progress=progress)
    else:
        if settings.scorer is None:
            raise _ModelError("scorer is not set")
        scores = _finite(settings.scorer(query, texts))
    if len(scores) != len(texts):
        raise _ModelError(f"{len(scores)} scores came back for {len(texts)} chunks")
    return scores


class _Vectors:
    """The chunks' unit vectors. Each chunk is embedded once, however many threads ask."""

    def __init__(self, model: Any, texts: list[str]) -> None:
        self.model, self.texts = model, texts
        self.lock = threading.Lock()  # guards both of the fields below
        self.known: dict[int, Sequence[float]] = {}
        self.failure: _ModelError | None = None  # the latest

    def similarities(
        self, query: str, sent: list[int], usage: jev_client.Usage, progress: _Progress
    ) -> Sequence[float | None]:
        """cosine = a . b / (|a| |b|), which for unit vectors is a . b."""
        asked, earlier = None, self.failure
        with self.lock:
            if missing := [i for i in sent if i not in self.known]:
                # Threads that queued behind a failure share it, or each would wait out a deadline.
                if self.failure is not earlier:
                    raise _ModelError(self.failure)
                try:
                    *vectors, asked = self.embed(missing, query, usage, progress)
                except Exception as error:
                    self.failure = _ModelError(_cause(error))
                    raise
                self.known.update(zip(missing, vectors))
        if asked is None:
            (asked,) = self.embed([], query, usage, progress)
        if not any(asked) or any(len(self.known[i]) != len(asked) for i in sent):
            raise _ModelError("the query's vector is zero, or differs in length from the chunks'")
        return [math.fsum(map(operator.mul, self.known[i], asked)) for i in sent]

    def embed(
        self, chunks: list[int], query: str, usage: jev_client.Usage, progress: _Progress
    ) -> list[Sequence[float]]:
        """Return unit vectors for these chunks, and last for the query."""
        model, texts = self.model, [self.texts[i] for i in chunks]
        if model is None:
            raise _ModelError("embed is not set")
        if isinstance(model, jev_client.Embedder):  # One call, so that one deadline holds.
            vectors = model([*texts, query], usage=usage, progress=progress)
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


def _rank_by_model(
    mode: str,
    answers: dict[int, float | None],
    keyword: list[float],
    settings: Settings,
    notes: list[Note],
) -> _Ranking:
    """Keep what clears the model's threshold, then any refused chunk that keyword mode would."""
    scored = {i: score for i, score in answers.items() if score is not None}
    refused = answers.keys() - scored.keys()
    refusals = f"{len(refused)} of {len(answers)} chunks were refused for their content"
    if 2 * len(refused) > len(answers):
        raise _ModelError(f"{refusals}; the query itself may be the cause")
    clears, threshold = {
        "jev": (operator.ge, settings.jev_min_score),
        "embeddings": (operator.gt, settings.similarity_threshold),
        "custom": (operator.ge, settings.scorer_threshold),
    }[mode]
    ranked = sorted(scored, key=lambda i: -scored[i])
    wanted = [i for i in ranked if threshold is None or clears(scored[i], threshold)]
    if refused:
        notes.append(Note("partial_scores", f"{refusals}; keyword mode judged those"))
        by_keyword = bm25.above_threshold(keyword, settings.keyword_threshold)
        wanted += [i for i in by_keyword[: _max_passages("keyword", settings)] if i in refused]
    if not wanted:
        wanted = [] if settings.allow_empty else ranked[:1]
        kept = "the best one was kept alone" if wanted else "nothing was kept"
        notes.append(Note("below_threshold", f"no chunk clears {threshold}, so {kept}"))
    scores = [scored.get(i) for i in range(len(keyword))]
    unscored = [i for i in range(len(keyword)) if i not in scored]
    reasons = {i: "refused" if i in refused else "not_shortlisted" for i in unscored}
    return _Ranking(mode, scores, threshold, wanted, reasons)


def _cause(error: Exception) -> str:
    ours = isinstance(error, (_ModelError, jev_client.JevError))
    return str(error) if ours else f"{type(error).__name__}: {error!s:.500}"


# ---- Budget and context -------------------------------------------------------------------------

_LINE_ENDS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # those of str.splitlines
# A line that starts like one of our records, even behind blanks or invisible characters.
_UNSEEN = (
    "\0-\t\x0e-\x1b\x1f \xa0\xad\u1680\u180e\u2000-\u200f\u202a-\u202f\u205f-\u206f\u3000\ufeff"
)
_LABEL_LINE = re.compile(f"([{_LINE_ENDS}])(?=[{_UNSEEN}]*(?:Source|Title|Content):)")


def _format(passages: Iterable[Passage | _Slice]) -> str:
    """Write GPT Researcher's records. Whatever could pose as a record is joined up or quoted."""
    records = []
    for passage in passages:
        url, title = " ".join(passage.url.splitlines()), " ".join(passage.title.splitlines())
        text = _LABEL_LINE.sub(r"\1> ", passage.text)
        records.append(f"Source: {url}\nTitle: {title}\nContent: {text}\n")
    return "\n".join(records)


def _fits(passages: Iterable[Passage | _Slice], settings: Settings) -> bool:
    return settings.budget is None or settings.measure(_format(passages)) <= settings.budget


def _fit_budget(
    passages: list[Passage],
    settings: Settings,
    notes: list[Note],
    arrange: Callable[[list[Passage]], list[Passage]] = list,
) -> list[Passage]:
    """Return as many leading passages as fit, or else the start of the first one."""
    if not passages or _fits(arrange(passages), settings):
        return passages
    best = passages[0]

    def shortened(length: int) -> list[Passage]:
        return [replace(best, text=best.text[:length], end=best.start + length)]

    if count := _most(len(passages), lambda n: _fits(arrange(passages[:n]), settings)):
        kept, held = passages[:count], f"{count} of {len(passages)} passages"
    elif length := _most(len(best.text), lambda n: _fits(shortened(n), settings)):
        kept, held = shortened(length), f"only {length:,} characters of the best passage"
    else:
        kept, held = [], "nothing, not even the best passage's source and title"
    notes.append(Note("over_budget", f"a budget of {settings.budget:,} holds {held}"))
    return kept


def _most(too_many: int, fits: Callable[[int], bool]) -> int:
    """Bisect for the largest number that fits. Any answer but 0 was tested, not inferred."""
    enough = 0
    while too_many - enough > 1:
        middle = (enough + too_many) // 2
        enough, too_many = (middle, too_many) if fits(middle) else (enough, middle)
    return enough


# ---- One call for each job ----------------------------------------------------------------------


def select_passages(
    query: str, pages: Iterable[object], settings: Settings | None = None
) -> Selection:
    """Return the passages worth reading, with the evidence. None means `Settings.from_env()`."""
    _check_query(query)
    return ContextFilter(pages, settings).select(query)


def select_context(query: str, pages: Iterable[object], settings: Settings | None = None) -> str:
    """Return the context alone. Its notes go to this module's logger."""
    return select_passages(query, pages, settings).context


def build_context(
    searches: Iterable[tuple[str, Iterable[object]]], settings: Settings | None = None
) -> str:
    """Join the contexts of (sub_query, pages) pairs in order, with no passage twice.

    The budget covers the whole. It goes to each sub-query's best passage first, then the second.
    """
    settings = _or_from_env(settings)
    pairs = list(searches) if isinstance(searches, Iterable) else [searches]
    filters: dict[int, ContextFilter] = {}  # Sub-queries that share their pages prepare them once.
    jobs = []
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise ValueError("searches must be a list of (sub_query, pages) pairs")
        query, pages = pair
        _check_query(query)
        if id(pages) not in filters:
            # Small input passes unranked only if it fits its share. The budget itself comes last.
            share = settings.budget and max(1, settings.budget // len(pairs))
            filters[id(pages)] = ContextFilter(pages, replace(settings, budget=share))
        jobs.append((filters[id(pages)], query))
    return _join(_select_all(jobs, replace(settings, budget=None)), settings)


def _select_all(jobs: list[tuple[ContextFilter, str]], settings: Settings) -> list[Selection]:
    """Select for each job. Only Jev's run side by side: a caller's model may not bear threads."""
    abandoned = threading.Event()

    def progress(done: int, total: int) -> None:
        if abandoned.is_set():
            raise KeyboardInterrupt

    def select(job: tuple[ContextFilter, str]) -> Selection:
        return job[0]._select(job[1], settings, progress)

    if not any(prepared._mode == "jev" for prepared, _ in jobs):
        return list(map(select, jobs))
    with ThreadPoolExecutor(jev_client._MAX_IN_FLIGHT) as pool:
        try:
            return list(pool.map(select, jobs))
        finally:
            abandoned.set()  # After Ctrl-C, this ends the other threads' requests.


def _join(selections: list[Selection], settings: Settings) -> str:
    """Print each passage where it first appears. The budget takes it at its best rank anywhere."""
    whole = [page for each in selections if each.mode == "none" for page in each.passages]
    first: dict[object, Passage] = {}
    groups: list[list[Passage]] = []
    for selection in selections:
        groups.append([])
        for p in selection.passages:
            if selection.mode != "none":  # Another sub-query may have let this chunk's page pass.
                p = next((page for page in whole if page.url == p.url and p.text in page.text), p)
            key = _squeeze(p.text) if settings.dedupe else (p.url, p.text)
            groups[-1].append(first.setdefault(key, p))
    place = {passage: n for n, passage in enumerate(first.values())}

    def in_order(passages: list[Passage]) -> list[Passage]:
        return sorted(passages, key=lambda p: place.get(p, 0))  # A shortened one stands alone.

    notes: list[Note] = []
    passages = _fit_budget(list(dict.fromkeys(_in_turn(groups))), settings, notes, in_order)
    _log_notes(notes)
    return _format(in_order(passages))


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


# ---- Command line -------------------------------------------------------------------------------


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


def _import(name: str) -> Any:
    """Return the object that MODULE:NAME stands for, looking in the current folder too."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the caller's code.
        raise argparse.ArgumentTypeError(f"cannot load {name}: {_cause(error)}") from None


_FLAGS = {
    "max_page_chars": "use only this much of each page (default: all of it)",
    "passthrough_chars": "pass smaller input whole (8000)",
    "chunk_size": "characters in a chunk (1000)",
    "chunk_overlap": "characters that neighbours may share (a tenth of the size)",
    "max_passages": "keep at most this many passages, in any mode",
    "keyword_max_passages": "the same for keyword and contextual only (25)",
    "keyword_threshold": "keep this share of the best BM25 score or more (0.5)",
    "contextual_margin": "keep scores this close to the best (1.0)",
    "jev_min_score": "keep Jev scores from this up (1.5)",
    "similarity_threshold": "keep cosines above this (0.42)",
    "scorer_threshold": "keep --scorer's scores from this up",
    "shortlist": "send a model only BM25's best N chunks",
    "budget": "limit the context to N characters, or N units of --measure",
    "scorer": "a function (query, texts) -> scores, for --mode custom",
    "embed": "a function texts -> vectors, for --mode embeddings",
    "tokenize": "a function text -> terms",
    "measure": "a function text -> size, for --budget",
}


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
    add("--mode", help=", ".join(_MODES))
    for name, text in _FLAGS.items():
        kind, shown = (_NUMBERS[name][0], "N") if name in _NUMBERS else (_import, "MODULE:NAME")
        add("--" + name.replace("_", "-"), type=kind, metavar=shown, help=text)
    add("--no-dedupe", dest="dedupe", action="store_false", help="score repeated text every time")
    add("--allow-empty", action="store_true", help="print nothing when nothing qualifies")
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
    if not _env("MAX_CONTENT_CHARS"):
        options.setdefault("max_page_chars", None)
    settings = Settings.from_env(**options)
    for name, mode in ("scorer", "custom"), ("embed", "embeddings"):
        if name in options and settings.mode != mode:
            raise ValueError(f"--{name} needs --mode {mode}")
    pages, notes = _load(paths or ["-"], encoding)
    try:
        selection = ContextFilter(pages, settings)._select(query, settings, _show_progress)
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
