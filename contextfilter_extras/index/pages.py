# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Whole documents in the index. They are kept so that a new way to cut needs no new reading."""

from __future__ import annotations

import json
import zlib

from ..document import Document
from .database import Damaged, Database, to_bytes, to_text


def store_page(database: Database, file: int, document: Document) -> None:
    from ..reading import saved  # A question needs none of this.

    text = document["raw_content"]
    about = json.dumps([document["url"], document["title"], document.path])
    source = json.dumps(document.source) if document.source else None
    sql = "INSERT INTO documents (file, length, about, source) VALUES (?, ?, ?, ?)"
    number = database.run(sql, file, len(text) if text.strip() else 0, about, source).lastrowid
    page = zlib.compress(to_bytes(saved.write(document, document.source, "")))
    database.run("INSERT INTO pages VALUES (?, ?)", number, page)


def load_page(database: Database, document: int) -> Document:
    from ..reading import saved

    page = database.one("SELECT page FROM pages WHERE document = ?", document)
    if not isinstance(page, bytes):
        raise Damaged("a document is missing")
    return saved.documents_in(to_text(zlib.decompress(page)), "")[0]


def remove_pages(database: Database, file: int) -> None:
    """Their texts and terms may be another's too, so `Cutter.sweep` sees to those."""
    own = "IN (SELECT id FROM documents WHERE file = ?)"
    for table, column in ("pages", "document"), ("chunks", "document"), ("unscored", "id"):
        database.run(f"DELETE FROM {table} WHERE {column} {own}", file)
    database.run("DELETE FROM documents WHERE file = ?", file)
