# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Answer from an index file. The usual steps run on all of it, and load what they touch."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from ..choosing.documents import DocumentIndex, Documents
from ..core import (
    MAX_CHARS,
    Index,
    Selection,
    Settings,
    ask,
    asked_mode,
    make_page,
    prepare,
    ranker_for,
)
from ..document import Document
from ..folder.changes import Listing, Overtaken, Report
from ..folder.memory import Question
from ..folder.vectors import FromStore, Vectors, uses_vectors
from ..reading.globs import files_within
from ..reading.skipped import Skipped
from ..reading.sources import Source, remarks
from .corpus import Row, StoredCorpus
from .database import SIDE_FILES, Database, opened, to_bytes, to_text, waiter
from .entries import Trust
from .updating import catch_up

_SHORTLIST = 100  # A folder may have far more chunks than a model can read, or you would pay for.


class OnDisk:
    def __init__(self, path: str, settings: Settings, report: Report) -> None:
        self.path, self.settings, self.report, self.trust = path, settings, report, Trust()

    @contextlib.contextmanager
    def updated(self, listing: Listing) -> Iterator[_Opened]:
        """Bring it up to date, and give what can then be asked."""
        real = os.path.realpath(self.path)
        own = {real, *(real + ending for ending in SIDE_FILES)}  # These may lie in the folder.
        names = os.path.basename(self.path), *map(os.path.basename, own)  # only to save time
        itself = [x for x in listing.files if x.path.endswith(names)]
        for file in itself:
            if os.path.realpath(file.name) in own:
                listing.files.remove(file)
        patience = listing.options.convert_timeout if listing.options.convert else 0
        waiting = waiter(self.path, patience, lambda: self.report("waiting", 0, 0))
        with opened(self.path, waiting) as database:
            caught_up = catch_up(database, listing, self.settings, self.trust, self.report)
            yield _Opened(self, database, listing, *caught_up)


class _Opened:
    """The documents of one listing. A document's number is its place in `rows`."""

    def __init__(
        self,
        store: OnDisk,
        database: Database,
        listing: Listing,
        ids: list[int],
        skipped: list[Skipped],
    ) -> None:
        self.settings, self.report, self.database = store.settings, store.report, database
        self.files, self.is_retry, self.causes = listing.files, listing.is_retry, skipped
        self.turns = {entry: n for n, entry in enumerate(ids)}  # in the list of files
        rows = map(Row._make, self.database.run("SELECT * FROM documents"))
        own = (row for row in rows if row.entry in self.turns)
        self.rows = sorted(own, key=lambda row: (self.turns[row.entry], row.id))
        self.remarks = functools.cache(self.remarks_in)

    def skipped(self) -> list[Skipped]:
        return self.causes

    def sources(self) -> list[dict[str, str]]:
        return [dict(self.describe(number)[0]) for number in range(len(self.rows))]

    def count(self) -> int:
        return len(self.rows)

    def describe(self, number: int) -> tuple[Document, int]:
        """Return a document without its text, named as its file is spelt now, and its cap."""
        row = self.rows[number]
        url, title, path, file, is_own_file, cap, source = json.loads(row.about)
        turn = self.turns[row.entry]
        if is_own_file:
            url, file = self.files[turn].name + url[len(file) :], self.files[turn].name
        document = Document(url=url, title=title)
        document.path, document.file, document.is_found = path, file, bool(row.is_found)
        document.remark = self.remarks(row.entry)[_source(source)] if source else ""
        return document, cap

    def remarks_in(self, entry: int) -> dict[Source, str]:
        """Saved pages say if their own files have changed, which may be at any time."""
        sources = [json.loads(row.about)[-1] for row in self.rows if row.entry == entry]
        return remarks(map(_source, filter(None, sources)))

    def document(self, number: int) -> Document:
        from .documents import load

        document, now = load(self.database, self.rows[number].id), self.describe(number)[0]
        document["url"], document.file, document.remark = now["url"], now.file, now.remark
        return document

    def prepare(self, within: tuple[str, ...]) -> Index:
        settings, mode = self.settings, asked_mode(self.settings)
        files = dict(enumerate(self.files))
        turns = files_within(within, files) if within else files
        rows = {n: row for n, row in enumerate(self.rows) if self.turns[row.entry] in turns}
        length = sum(row.length for row in rows.values())
        if length < max(1, settings.passthrough_chars) or mode == "none":
            if length > MAX_CHARS:
                raise ValueError(f"no more than {MAX_CHARS:,} characters can pass whole")
            pages = [make_page(n, self.document(n), settings.max_page_chars) for n in rows]
            return prepare(pages, settings)
        if any(row.batch is None for row in rows.values()):
            raise self.database.read_only()
        corpus = StoredCorpus(self.database, rows, self.describe, settings.dedupe)
        odd = (corpus.pages[n] for n, row in enumerate(rows.values()) if row.has_notes)
        notes = [note for page in odd for note in page.notes()]
        return DocumentIndex(corpus, mode, settings, Documents(settings), notes)

    def ranker(self, index: Index) -> Any:
        scoring = functools.partial(self.report, "scoring")
        if uses_vectors(index.mode) and isinstance(index.corpus, StoredCorpus):
            keys = [index.corpus.keys[at] for at in index.corpus.first]
            return FromStore(index, keys, _StoredVectors(index.corpus), scoring)
        rank: Any = ranker_for(index, scoring)
        if index.mode in ("jev", "custom"):
            rank.usual_shortlist = _SHORTLIST
        return rank

    def answer(self, question: Question) -> Selection:
        index = self.prepare(question.within)
        with self.unlocked(index):
            rank = self.ranker(index)
            selection = ask(index, rank, question.text, question.also, question.budget)
            if isinstance(index.corpus, StoredCorpus):
                index.corpus.keep_for_later(selection, question.with_dropped)
        return selection

    def embed_all(self) -> None:
        index = self.prepare(())
        if isinstance(rank := self.ranker(index), FromStore):
            with self.unlocked(index):
                rank.embed_all(self.report)

    @contextlib.contextmanager
    def unlocked(self, index: Index) -> Iterator[None]:
        """Let no model hold up the lock, unless that has led to `Overtaken` already."""
        removals = self.database.fact("removals")
        if index.mode not in ("keyword", "contextual") and not self.is_retry:
            self.database.release()
        try:
            yield
        except Exception:
            if self.database.fact("removals") == removals:
                raise
        if self.database.fact("removals") != removals:
            raise Overtaken


def _source(stored: Any) -> Source:
    name, stat, sha256 = stored
    return Source(name, tuple(stat), sha256)


class _StoredVectors(Vectors):
    def __init__(self, corpus: StoredCorpus) -> None:
        self.corpus, self.database = corpus, corpus.database
        self.positions: dict[int, int] = {}  # of a chunk with each key

    def models(self) -> list[tuple[str, bytes]]:
        sql = """SELECT prefix, probe FROM models
            ORDER BY id = (SELECT model FROM vectors ORDER BY rowid DESC LIMIT 1)"""
        return [(to_text(prefix), probe) for prefix, probe in self.database.run(sql).fetchall()]

    def id_of(self, model: tuple[str, bytes]) -> Any:
        sql = "SELECT id FROM models WHERE prefix = ? AND probe = ?"
        return self.database.one(sql, to_bytes(model[0]), model[1])

    def of(self, model: tuple[str, bytes]) -> Iterable[tuple[Any, bytes]]:
        """A later vector for a key takes the place of a refusal."""
        sql = "SELECT key, vector FROM vectors WHERE model = ? ORDER BY rowid"
        rows: Iterable[tuple[Any, bytes]] = self.database.run(sql, self.id_of(model))
        return rows

    def keys(self, model: tuple[str, bytes]) -> set[Any]:
        rows = self.database.run("SELECT key FROM vectors WHERE model = ?", self.id_of(model))
        return set(chain.from_iterable(rows))

    def add(self, model: tuple[str, bytes], vectors: Mapping[Any, bytes]) -> None:
        """Store a vector only while its text is there, since it tells something of that text."""
        database: Database = self.database
        if not (vectors and database.may_write()):
            return
        self.positions = self.positions or {key: at for at, key in enumerate(self.corpus.keys)}
        with database.writing_briefly():
            if not self.id_of(model):
                database.run("INSERT INTO models VALUES (NULL, ?, ?)", to_bytes(model[0]), model[1])
            number = self.id_of(model)
            sql = "INSERT INTO vectors SELECT ?, ?, ? FROM slots WHERE id = ?"
            for key, vector in vectors.items():
                database.run(sql, number, key, vector, self.corpus.slot_id(self.positions[key]))
