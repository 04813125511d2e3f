# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Keep a folder's documents in memory, for a `Folder` that has no index."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..choosing.rewordings import check_wordings
from ..core import (
    MAX_CHARS,
    Index,
    Query,
    Ranking,
    Selection,
    Settings,
    ask,
    check_query,
    make_page,
    prepare,
    ranker_for,
)
from ..document import Document
from ..reading.globs import files_within
from ..reading.skipped import Skipped
from ..reading.sources import remarks
from .changes import Listing, Report, Version
from .vectors import FromStore, Vectors, uses_vectors

if TYPE_CHECKING:
    from ..reading.parts import Contents


class Question(NamedTuple):
    text: str
    also: list[str]
    budget: int | None
    within: tuple[str, ...]
    with_dropped: bool = True  # or else an index need not load those


def make_question(query: str, also: object, budget: int | None, within: Any) -> Question:
    """Refuse what can be refused before the reading, which may take long."""
    check_query(query)
    Settings(budget=budget)
    is_list = isinstance(within, Iterable) and not isinstance(within, (str, bytes, Mapping))
    globs = list(within) if is_list else [] if within is None else [within]
    globs = [os.fspath(glob) if isinstance(glob, os.PathLike) else glob for glob in globs]
    if not all(isinstance(glob, str) for glob in globs):
        raise ValueError("within must be a list of paths or globs")
    return Question(query, check_wordings(also) if also else [], budget, tuple(globs))


def prepare_within(read: list[Contents], within: tuple[str, ...], settings: Settings) -> Index:
    """Prepare the documents of these files, or of all. Each keeps its number among all."""
    files = dict(enumerate(contents.file for contents in read))
    chosen = files_within(within, files) if within else files
    documents = enumerate((i, x) for i, contents in enumerate(read) for x in contents.documents)
    cap = settings.max_page_chars
    return prepare([make_page(n, x, cap) for n, (i, x) in documents if i in chosen], settings)


class Memory:
    def __init__(self, settings: Settings, report: Report) -> None:
        self.settings, self.report = settings, report
        self.locks: dict[int, threading.Lock] = {}  # by process, so that no fork inherits one shut
        self.known: dict[tuple[str, str], tuple[Version, Contents]] = {}  # by root and name
        self.vectors = Vectors()
        self.now = _Snapshot([], self)

    @contextlib.contextmanager
    def updated(self, listing: Listing) -> Iterator[_Snapshot]:
        """Bring it up to date, and give what can then be asked."""
        with self.locks.setdefault(os.getpid(), threading.Lock()):
            keys = [(file.root, file.name) for file in listing.files]
            self.known = {key: self.known[key] for key in keys if key in self.known}
            self.read(listing)
            read = [self.known[key][1] for key in keys]
            is_new = _renew_remarks(read) or len(read) != len(self.now.read)
            if is_new or not all(map(_is_same, read, self.now.read)):
                self.now = _Snapshot(read, self)
            now = self.now
        yield now

    def read(self, listing: Listing) -> None:
        unread, length = [], 0
        for file in listing.files:
            known = self.known.get((file.root, file.name))
            if known and (version := listing.confirm(known[0], file)):
                self.known[file.root, file.name] = version, known[1]
                length += _length(known[1])
            else:
                unread.append(file)
        with contextlib.closing(listing.read(unread, self.settings, self.report)) as each_file:
            for version, contents in each_file:
                if (length := length + _length(contents)) > MAX_CHARS:
                    remedy = "exclude some files, or name an index, which has no such limit"
                    raise ValueError(f"the input is over {MAX_CHARS:,} characters; {remedy}")
                self.known[contents.file.root, contents.file.name] = version, contents


def _length(contents: Contents) -> int:
    return sum(len(document["raw_content"]) for document in contents.documents)


def _is_same(new: Contents, old: Contents) -> bool:
    """A file that gives nothing may be tried at every question."""
    return new is old or (not new.documents and new[1:] == old[1:] and new.file[:2] == old.file[:2])


def _renew_remarks(read: list[Contents]) -> bool:
    """Saved pages say if their own files have changed. Return whether any now says otherwise."""
    is_new = False
    for contents in read:
        found = remarks(x.source for x in contents.documents if x.source)
        for document in contents.documents:
            if document.source and document.remark != found[document.source]:
                document.remark, is_new = found[document.source], True
    return is_new


class _Snapshot:
    """The documents as they were at one moment. Any number of threads may ask it."""

    def __init__(self, read: list[Contents], memory: Memory) -> None:
        self.read, self.memory = read, memory
        self.documents = [document for contents in read for document in contents.documents]
        # The whole folder, and the latest part of it.
        self.prepared: dict[tuple[str, ...], tuple[Index, Callable[[Query], Ranking]]] = {}

    def skipped(self) -> list[Skipped]:
        return [each for contents in self.read for each in contents.skipped]

    def sources(self) -> list[dict[str, str]]:
        return [{"url": x["url"], "title": x["title"]} for x in self.documents]

    def count(self) -> int:
        return len(self.documents)

    def document(self, number: int) -> Document:
        return self.documents[number].copy()

    def prepare(self, within: tuple[str, ...]) -> tuple[Index, Callable[[Query], Ranking]]:
        if not (found := self.prepared.get(within)):
            vectors, scoring = self.memory.vectors, functools.partial(self.memory.report, "scoring")
            index = prepare_within(self.read, within, self.memory.settings)
            if not within:
                vectors.keep_only(index.corpus.texts)
            if uses_vectors(index.mode):
                found = index, FromStore(index, index.corpus.texts, vectors, scoring)
            else:
                found = index, ranker_for(index, scoring)
            self.prepared = {key: x for key, x in self.prepared.items() if not key}
            self.prepared[within] = found
        return found

    def answer(self, question: Question) -> Selection:
        index, rank = self.prepare(question.within)
        return ask(index, rank, question.text, question.also, question.budget)

    def embed_all(self) -> None:
        if isinstance(rank := self.prepare(())[1], FromStore):
            rank.embed_all(self.memory.report)
