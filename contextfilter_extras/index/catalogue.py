# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The documents of an index, in the order of their files and under their files' present names."""

from __future__ import annotations

import json
from typing import NamedTuple

from ..core import Note
from ..document import Document
from ..reading.globs import files_within
from ..reading.skipped import Skipped
from ..reading.sources import Source, remarks
from .changes import Listing, notes_of
from .pages import load_page
from .updating import Files


class Row(NamedTuple):
    id: int
    length: int  # 0 if it is blank
    chunks: int
    notes: str | None
    file: int


class Catalogue:
    """A document's number is its place in `rows`."""

    def __init__(self, files: Files, listing: Listing) -> None:
        self.files, self.listing, self.database = files, listing, files.database
        self.keys = {file: key for key, file in files.ids.items()}
        turns = {files.ids.get(key): turn for turn, key in enumerate(listing.files)}
        found = self.database.run("SELECT id, length, chunks, notes, file FROM documents")
        self.rows = sorted(map(Row._make, found), key=lambda row: (turns[row.file], row.id))
        self.numbers = {row.id: number for number, row in enumerate(self.rows)}
        self.remarks: dict[int, dict[Source, str]] = {}  # by file

    def within(self, globs: tuple[str, ...]) -> list[Row]:
        if not globs:
            return self.rows
        keys = files_within(globs, self.listing.files)
        return [row for row in self.rows if self.keys[row.file] in keys]

    def file_notes(self) -> list[Skipped]:
        keys = [key for key in self.listing.files if key in self.files.with_notes]
        return notes_of((self.files.entry(key), self.listing.files[key]) for key in keys)

    def page_notes(self, row: Row) -> list[Note]:
        """Each document was cut alone, as page 0."""
        then, now = self.names(row)
        number = f"page {self.numbers[row.id]}"
        return [
            Note(code, message.replace("page 0", number, 1).replace(f"({then}", f"({now}", 1))
            for code, message in json.loads(row.notes or "[]")
        ]

    def names(self, row: Row) -> tuple[str, str]:
        """Return how its file was spelt when it was read, and how it is now."""
        key = self.keys[row.file]
        return self.files.entry(key).name, self.listing.files[key].name

    def about(self, document: int) -> tuple[int, Document]:
        """Return a document's number, and the document without its text."""
        number = self.numbers[document]
        row = self.rows[number]
        sql = "SELECT about, source FROM documents WHERE id = ?"
        about, source = self.database.run(sql, document).fetchone()
        url, title, path = json.loads(about)
        then, now = self.names(row)
        is_files = url == then or url.startswith((f"{then}#", f"{then}:"))  # A record has its own.
        found = Document(url=now + url[len(then) :] if is_files else url, title=title)
        found.path = path
        found.remark = self.remarks_in(row.file)[_source(source)] if source else ""
        return number, found

    def remarks_in(self, file: int) -> dict[Source, str]:
        """Saved pages say if their own files have changed, which may be at any time."""
        if file not in self.remarks:
            sql = "SELECT source FROM documents WHERE file = ? AND source IS NOT NULL"
            rows = self.database.run(sql, file)
            self.remarks[file] = remarks(_source(source) for (source,) in rows)
        return self.remarks[file]

    def whole(self, row: Row) -> Document:
        document, about = load_page(self.database, row.id), self.about(row.id)[1]
        document["url"], document.remark = about["url"], about.remark
        return document


def _source(stored: str) -> Source:
    name, stat, sha256 = json.loads(stored)
    return Source(name, tuple(stat), sha256)
