# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The format of saved pages: JSON Lines, with a document and a mark of its file on each line."""

from __future__ import annotations

import binascii
import json
import os
import re
from typing import Any

from ..document import Document
from ..outline import Heading, Outline, Table
from .json_values import values_in
from .parts import Refused
from .sources import Source, remarks

VERSION = 1
_PAGE_KEYS = ["url", "title", "raw_content"]
# Before there was a version, pages were marked only if they were saved inside their input.
_MARKED = re.compile(r'\{\s*"(?:saved_pages|saved_inside_its_input)"\s*:')
_CITES_A_FILE = re.compile(r'\{"url": "(?!\w+://)')


def write(document: Document, source: Source | None, folder: str) -> str:
    """Return a document's line, for a file in this folder."""
    record = {
        "saved_pages": VERSION,
        **document,
        "path": document.path,
        "file_name": document.file,
        "is_found": document.is_found,
        "crc32": _checksum(document),
        "line_mark": document.line_mark,
        "outline": document.outline and document.outline._asdict(),
        "file": source and {**source._asdict(), "saved_in": folder},
    }
    return json.dumps(record, ensure_ascii=False) + "\n"


def is_saved(text: str) -> bool:
    """Say whether some release wrote this text.

    Unmarked pages look like a scraper's, except that they cite files and not the web alone.
    """
    if _MARKED.match(text):
        return True
    try:
        cites_a_file = text.startswith("{") and bool(_CITES_A_FILE.search(text))
        return cites_a_file and all(_is_bare_page(record) for _, record in values_in(text))
    except ValueError:
        return False


def _is_bare_page(record: object) -> bool:
    if not isinstance(record, dict) or list(record) != _PAGE_KEYS:
        return False
    return all(isinstance(value, str) for value in record.values())


def read(text: str, name: str) -> list[Document]:
    """Return the documents in the file of this name, with a remark on each that is out of date."""
    documents = documents_in(text, name)
    found = remarks(document.source for document in documents if document.source)
    for document in documents:
        document.remark = found[document.source] if document.source else ""
    return documents


def documents_in(text: str, name: str) -> list[Document]:
    folder = name and os.path.dirname(os.path.realpath(name))  # A pipe has none.
    documents = []
    for line, record in values_in(text):
        try:
            documents.append(_document(record, folder))
        except (TypeError, LookupError, AttributeError):
            raise Refused(f"line {line} is not a saved page") from None
    return documents


def _document(record: dict[str, Any], folder: str) -> Document:
    if record.get("saved_pages", VERSION) > VERSION:
        raise Refused("a later release saved it; upgrade, or save the pages again")
    document = Document({key: record[key] for key in _PAGE_KEYS})
    if not _is_bare_page(document):
        raise TypeError
    document.path = str(record.get("path", ""))
    document.file = str(record.get("file_name", ""))
    document.is_found = bool(record.get("is_found"))
    if "crc32" in record and record["crc32"] == _checksum(document):
        document.line_mark = str(record["line_mark"])
        document.outline = record["outline"] and _outline(record["outline"])
    if file := record.get("file"):
        source = Source(str(file["name"]), tuple(file["stat"]), file["sha256"])
        document.source = source.moved(file["saved_in"], folder)
    return document


def _outline(fields: dict[str, Any]) -> Outline:
    return Outline(
        tuple(Heading(*heading) for heading in fields["headings"]),
        tuple(Table(*table) for table in fields["tables"]),
        tuple(map(tuple, fields["blocks"])),
        tuple(map(tuple, fields["menus"])),
        tuple(map(tuple, fields["places"])),
    )


def _checksum(document: Document) -> int:
    """Tell if a script has edited the text, since its outline and its lines then no longer hold."""
    return binascii.crc32(document["raw_content"].encode(errors="surrogatepass"))
