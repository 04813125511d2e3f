# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The second step of an update: cut the stored documents into chunks, and index their terms."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterator
from dataclasses import replace

from ..choosing.documents import Documents
from ..core import Chunk, Index, Page, Progress, Settings, prepare
from .database import Database, to_bytes, to_text
from .pages import load_page, store_rest
from .records import LENGTH_BITS, LENGTH_MASK, Record, pack
from .terms import Terms, tokens_of

_COMMIT_SECONDS = 2


def forget_chunks(database: Database) -> None:
    """Have every document cut again. No file needs reading for that."""
    for (document,) in database.run("SELECT id FROM documents WHERE chunks").fetchall():
        store_rest(database, document, load_page(database, document)["raw_content"])
    for table in "chunks", "texts", "unscored", "unscored_terms":
        database.run(f"DELETE FROM {table}")
    database.run("INSERT INTO terms (terms) VALUES ('delete-all')")
    database.run("UPDATE documents SET chunks = NULL, notes = NULL")


class Cutter:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.dedupe = database, settings.dedupe
        self.settings = replace(settings, mode="keyword", passthrough_chars=0, dedupe=False)
        self.terms = Terms(settings.tokenize)

    def finish(self, progress: Progress | None) -> None:
        """Cut what is not cut yet. Then drop what only removed documents had."""
        waiting = self.database.run("SELECT id FROM documents WHERE chunks IS NULL").fetchall()
        for done, (document,) in enumerate(waiting, 1):
            self.cut(document)
            self.database.commit(_COMMIT_SECONDS)
            if progress:
                progress(done, len(waiting))
        if not self.sweep():
            forget_chunks(self.database)
            self.finish(progress)

    def cut(self, document: int) -> None:
        given = load_page(self.database, document)
        try:
            index = prepare([given], self.settings)
        except ValueError as error:
            raise ValueError(f"{given['url']}: {error}") from None
        scored: set[str] = set()
        for position, record in enumerate(_records(index)):
            counts = self.terms.counted(record.seen)
            scored.update(counts)
            text, stored = self.text_for(
                record.seen, tokens_of(counts), index.search.lengths[position]
            )
            row = document, position, text, _says(index.chunks[position]), pack(record, stored)
            self.database.run("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", *row)
        page = index.pages[0]
        if index.chunks:
            store_rest(self.database, document, page.raw_content[len(page.text) :])
        self.add_unscored(document, page, index.chunks, scored)
        notes = [(note.code, note.message) for note in index.notes if note.code != "no_text"]
        sql = "UPDATE documents SET chunks = ?, notes = ? WHERE id = ?"
        self.database.run(sql, len(index.chunks), json.dumps(notes) if notes else None, document)

    def text_for(self, seen: str, tokens: str, length: int) -> tuple[int, bytes]:
        """Return the id and the bytes of the row that has this text or a copy. Add one if none."""
        database, key = self.database, _key(seen, tokens)
        if self.dedupe:
            for text, stored in database.run("SELECT id, text FROM texts WHERE key = ?", key):
                return text, stored
        serial = ((database.one("SELECT max(id) FROM texts") or 0) >> LENGTH_BITS) + 1
        text, stored = serial << LENGTH_BITS | min(length, LENGTH_MASK), to_bytes(seen)
        row = text, key, length, _is_plain(seen), stored
        database.run("INSERT INTO texts VALUES (?, ?, ?, ?, ?)", *row)
        database.run("INSERT INTO terms (rowid, tokens) VALUES (?, ?)", text, tokens)
        return text, stored

    def add_unscored(
        self, document: int, page: Page, chunks: list[Chunk], scored: set[str]
    ) -> None:
        """Store what `Index.unscored` has, less the lines and terms that a scorer sees too."""
        parts = [page.names, page.raw_content[len(page.text) :]]
        for chunk in chunks:
            if chunk.text not in chunk.seen:
                parts += [line for line in chunk.text.split("\n") if line not in chunk.seen]
        text, names = "\n".join(parts), self.terms.counted(page.names).keys()
        row = document, _is_plain(text), to_bytes(text)
        self.database.run("INSERT INTO unscored VALUES (?, ?, ?)", *row)
        terms = sorted(names | (self.terms.counted(text).keys() - scored))
        rows = [(f"{term}:", term in names, document) for term in terms]
        self.database.run_each("INSERT INTO unscored_terms VALUES (?, ?, ?)", rows)

    def sweep(self) -> bool:
        """Delete the texts that no chunk has. Return False if their tokens are no longer known.

        FTS5 keeps no text, so it must be told the tokens to delete, and a caller's tokenizer may
        have changed unnoticed. It only marks them as deleted, until `optimize` rewrites its lists.
        """
        database = self.database
        database.run("DELETE FROM unscored_terms WHERE document NOT IN (SELECT id FROM documents)")
        unused = "SELECT id FROM texts WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE text = id)"
        for (text,) in sorted(database.run(unused)):
            key, stored = database.run("SELECT key, text FROM texts WHERE id = ?", text).fetchone()
            tokens = tokens_of(self.terms.counted(to_text(stored)))
            if key != _key(to_text(stored), tokens):
                return False
            sql = "INSERT INTO terms (terms, rowid, tokens) VALUES ('delete', ?, ?)"
            database.run(sql, text, tokens)
            database.run("DELETE FROM texts WHERE id = ?", text)
        database.run("INSERT INTO terms (terms) VALUES ('optimize')")
        return True


def _records(index: Index) -> Iterator[Record]:
    text, chunks = index.pages[0].text, index.chunks
    layout = Documents(index.pages, index.settings)
    stops = [chunk.start for chunk in chunks[1:]] + [len(text)]
    for position, (chunk, stop) in enumerate(zip(chunks, stops)):
        offset, line = (chunk.start, chunk.line) if position else (0, 1)
        stop = max(stop, chunk.end)
        yield Record(
            piece=text[offset:stop],
            seen=chunk.seen,
            offset=offset,
            line=line,
            rest=len(text) - stop,
            start=chunk.start,
            end=chunk.end,
            title=chunk.title,
            section=chunk.section,
            header=chunk.header,
            pdf_page=chunk.pdf_page,
            place=layout.place_of(chunk),
        )


def _key(seen: str, tokens: str) -> bytes:
    """Texts share a row if they differ only in white space, and not by that in their terms."""
    return hashlib.sha256(to_bytes(f"{tokens}\n{''.join(seen.split())}")).digest()[:16]


def _says(chunk: Chunk) -> int:
    """Return what copies share even under another title. A clash only adds a candidate."""
    return zlib.crc32(to_bytes("".join([*chunk.section, chunk.header, *chunk.text.split()])))


def _is_plain(text: str) -> bool:
    """LIKE folds only ASCII letters, as `bytes.lower` does, and stops at a NUL."""
    return "\0" not in text and to_bytes(text).lower() == to_bytes(text.casefold())
