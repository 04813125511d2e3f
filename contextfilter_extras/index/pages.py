# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Whole documents in the index. They are kept so that a new way to cut needs no new reading."""

from __future__ import annotations

import json
import zlib

from ..core import MAX_CHUNKS
from ..document import Document
from .database import Damaged, Database, to_bytes, to_text
from .records import joined, load_records


def store_page(database: Database, file: int, document: Document) -> None:
    from ..reading import saved  # A question needs none of this.

    text = document["raw_content"]
    about = json.dumps([document["url"], document["title"], document.path])
    source = json.dumps(document.source) if document.source else None
    sql = "INSERT INTO documents (file, length, about, source) VALUES (?, ?, ?, ?)"
    number = database.run(sql, file, len(text) if text.strip() else 0, about, source).lastrowid
    page = zlib.compress(to_bytes(saved.write(_with_text(document, ""), document.source, "")))
    database.run("INSERT INTO pages VALUES (?, ?, NULL)", number, page)
    store_rest(database, number, text)


def store_rest(database: Database, document: int, text: str) -> None:
    """Store the end of a document's text, which its chunks lack. That is all, until it is cut."""
    rest = zlib.compress(to_bytes(text), level=1)
    database.run("UPDATE pages SET rest = ? WHERE document = ?", rest, document)


def load_page(database: Database, document: int) -> Document:
    from ..reading import saved

    row = database.run("SELECT page, rest FROM pages WHERE document = ?", document).fetchone()
    if not row:
        raise Damaged("a document is missing")
    page, rest = (to_text(zlib.decompress(data)) for data in row)
    text = joined(load_records(database, document, 0, MAX_CHUNKS)) + rest
    return _with_text(saved.documents_in(page, "")[0], text)


def _with_text(document: Document, text: str) -> Document:
    """Unlike an edit, this keeps the outline."""
    other = document.copy()
    other["raw_content"] = text
    other.outline = document.outline
    return other


def remove_pages(database: Database, file: int) -> None:
    """Their texts and terms may be another's too, so `Cutter.sweep` sees to those."""
    own = "IN (SELECT id FROM documents WHERE file = ?)"
    for table, column in ("pages", "document"), ("chunks", "document"), ("unscored", "id"):
        database.run(f"DELETE FROM {table} WHERE {column} {own}", file)
    database.run("DELETE FROM documents WHERE file = ?", file)
