# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A folder that is kept in memory. Nothing is written."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

from ..core import (
    MAX_CHARS,
    Progress,
    Selection,
    Settings,
    ask,
    log_notes,
    make_page,
    prepare,
    ranker_for,
)
from ..document import Document
from ..reading.globs import files_within
from ..reading.skipped import Skipped
from ..reading.sources import remarks
from .changes import Entry, Listing, changes, notes_of
from .questions import Question
from .steps import Steps

Answer = Callable[[Question], Selection]


def prepared(
    documents: Iterable[tuple[int, Document]], settings: Settings, scoring: Progress | None
) -> Answer:
    """Prepare some of a folder's documents whole. Each keeps its number in the folder."""
    pages = [make_page(n, document, settings.max_page_chars) for n, document in documents]
    index = prepare(pages, settings)
    log_notes(index.notes)
    rank = ranker_for(index, scoring)
    return lambda asked: ask(index, rank, asked.text, asked.also, asked.budget)


def renew_remarks(documents: list[Document]) -> bool:
    """Saved pages say if their own files have changed. Return whether any now says otherwise."""
    found = remarks(document.source for document in documents if document.source)
    stale = [x for x in documents if x.source and x.remark != found[x.source]]
    for document in stale:
        document.remark = found[document.source] if document.source else ""
    return bool(stale)


class Memory:
    def __init__(self, settings: Settings, steps: Steps) -> None:
        self.settings, self.steps = settings, steps
        self.entries: dict[str, Entry] = {}
        self.contents: dict[str, list[Document]] = {}
        # The whole folder, and the latest part of it, as long as no file changes.
        self.answers: dict[tuple[str, ...], Answer] = {}

    @contextlib.contextmanager
    def updated(self, listing: Listing) -> Iterator[Memory]:
        """Bring it up to date, and give what can then be asked."""
        self.listing = listing
        for key in self.entries.keys() - listing.files.keys():
            del self.entries[key], self.contents[key]
            self.answers = {}
        self.read(listing)
        for documents in self.contents.values():
            if renew_remarks(documents):
                self.answers = {}
        yield self

    def doubtful(self, listing: Listing) -> dict[str, Entry | None]:
        known = {k: x for k, x in self.entries.items() if x.name == listing.files[k].name}
        in_doubt = listing.in_doubt({key: entry.stamp for key, entry in known.items()})
        return {key: known.get(key) for key in in_doubt}

    def read(self, listing: Listing) -> None:
        doubtful = self.doubtful(listing)
        length = sum(_length(own) for key, own in self.contents.items() if key not in doubtful)
        with contextlib.closing(changes(listing, doubtful, self.steps.reading)) as each_change:
            for key, entry, documents in each_change:
                length += _length(documents or [])
                if length > MAX_CHARS:
                    remedy = "exclude some files, or name an index, which has no such limit"
                    raise ValueError(f"the input is over {MAX_CHARS:,} characters; {remedy}")
                if documents is not None and (documents or self.contents.get(key) != []):
                    self.contents[key], self.answers = documents, {}
                self.entries[key] = entry

    def notes(self) -> list[Skipped]:
        return notes_of((self.entries[key], file) for key, file in self.listing.files.items())

    def documents(self) -> list[tuple[str, Document]]:
        return [(key, x) for key in self.listing.files for x in self.contents[key]]

    def sources(self) -> list[dict[str, str]]:
        return [{"url": x["url"], "title": x["title"]} for _, x in self.documents()]

    def document(self, number: int) -> Document:
        return self.documents()[number][1].copy()

    def answer(self, question: Question) -> Callable[[], Selection]:
        """Return the rest of the work, which may call a model and needs no lock."""
        within, files = question.within, self.listing.files
        if within not in self.answers:
            keys = files_within(within, files) if within else files
            chosen = [(n, x) for n, (key, x) in enumerate(self.documents()) if key in keys]
            self.answers = {globs: x for globs, x in self.answers.items() if not globs}
            self.answers[within] = prepared(chosen, self.settings, self.steps.scoring)
        return functools.partial(self.answers[within], question)


def _length(documents: list[Document]) -> int:
    return sum(len(document["raw_content"]) for document in documents)
