# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Keep the converted text of an index in format 1, which release 0.4.0 wrote.

That format has a file's documents, with the digest of its bytes and a checksum of its converters.
They become conversions under those two, and a file that has both again gets them back.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import zlib
from types import CodeType, FunctionType

from ..document import Document
from ..folder.changes import Listing, Version
from ..reading import saved
from ..reading.options import recipe_of
from ..reading.parts import Contents
from ..reading.sources import File, absolute
from .database import Database, packed, to_text, unpacked
from .documents import with_text
from .entries import Entry, key_of, name_of


def migrate(database: Database) -> None:
    """Make the tables of the current format, in one commit. An empty file gets them too."""
    entries = []
    if database.one("PRAGMA user_version") == 1:
        database.run("CREATE TABLE conversions (key TEXT PRIMARY KEY, text BLOB)")
        for number, stored in database.run("SELECT id, entry FROM files").fetchall():
            version, name, _ = json.loads(stored)
            digest, checksum = [*version.split(), "", ""][:2]
            if checksum not in _UNCONVERTED and (pages := _pages(database, number)):
                key, text = key_of(digest, checksum), json.dumps([name, pages])
                database.run("REPLACE INTO conversions VALUES (?, ?)", key, packed(text))
                entry = Entry(0, "", "", absolute(name), Version("", digest), [], [key])
                entries.append(entry)
    has_text = bool(database.one("PRAGMA user_version"))
    database.start_afresh()
    for entry in entries:  # It keeps its conversion until its file changes or goes.
        entry.save(database, None)
    if has_text:
        database.state("unswept", "text")
        database.state("had format 1", True)
    database.commit()


def _pages(database: Database, file: int) -> str:
    """Return a file's documents as saved pages. A text is in its chunks, and then in `rest`."""
    sql = """SELECT id, page, rest FROM documents JOIN pages ON document = id
        WHERE file = ? ORDER BY id"""
    records = """SELECT record, texts.text FROM chunks JOIN texts ON id = chunks.text
        WHERE document = ? ORDER BY position"""
    lines = []
    for number, page, rest in database.run(sql, file).fetchall():
        pieces, end = [], 0
        for record, seen in database.run(records, number):
            data = zlib.decompressobj(zdict=seen).decompress(record)
            fields, _, texts = to_text(data).partition("\n")
            length, offset, *_ = json.loads(fields)
            pieces.append(texts[end - offset : length])  # They may overlap.
            end = max(end, offset + length)
        (document,) = saved.documents_in(unpacked(page), "")
        lines.append(saved.write(with_text(document, "".join(pieces) + unpacked(rest)), None, ""))
    return "".join(lines)


def recall(database: Database, file: File, listing: Listing) -> tuple[str, Contents] | None:
    """Return the key and the contents that format 1 had for this file and its converters."""
    converters = recipe_of(file, listing.options).converters
    names = [name_of(converter) for _, converter in converters]
    if not (all(names) and database.fact("had format 1")):
        return None
    known = tuple(
        (x[0], name) if isinstance(name, tuple) else x for x, name in zip(converters, names)
    )
    digest, old = listing.digest(file), known if known[0][0] else (known[0][1],)
    key = key_of(digest, "format 1", names)
    if database.is_writing:  # The checksum is blind to a function's version, so it serves once.
        sql = "UPDATE OR IGNORE conversions SET key = ? WHERE key = ?"
        database.run(sql, key, key_of(digest, _checksum(("", old))))
    if not (stored := database.one("SELECT text FROM conversions WHERE key = ?", key)):
        return None
    name, pages = json.loads(unpacked(stored))
    documents = [_moved(document, name, file) for document in saved.documents_in(pages, "")]
    return key, Contents(file, documents, [], 0)


def _moved(document: Document, name: str, file: File) -> Document:
    document.path, document.is_found = file.path, bool(file.root)
    if document["url"] == name or document["url"].startswith((f"{name}#", f"{name}:")):
        document["url"], document.file = file.name + document["url"][len(name) :], file.name
    old, new = (os.path.splitext(os.path.basename(x))[0] for x in (name, file.name))
    if document["title"] == old:
        document["title"] = new
    return document


def _checksum(recipe: object) -> str:
    return f"{zlib.crc32(ascii(_described(recipe)).encode()):08x}"


def _described(value: object, depth: int = 0) -> object:
    """In format 1, a function stands for its name, its code and some of what it holds."""
    if value is None or isinstance(value, (str, bytes, int, float, re.Pattern, os.PathLike)):
        return value
    if isinstance(value, frozenset):
        return sorted(ascii(_described(x, depth + 1)) for x in value)
    parts = value if isinstance(value, tuple) else _parts(value)
    return [_described(part, depth + 1) for part in parts] if depth < 8 else ""


def _parts(value: object) -> tuple[object, ...]:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, functools.partial):
        return value.func, value.args, tuple(value.keywords.items())
    held = []
    for cell in getattr(value, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # The cell is empty.
            if isinstance(cell.cell_contents, (str, bytes, tuple, FunctionType)):
                held.append(cell.cell_contents)
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return name, getattr(value, "__code__", None), getattr(value, "__defaults__", None), *held


_UNCONVERTED = "", _checksum(("", ())), _checksum(("utf-8", ()))
