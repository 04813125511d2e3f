# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Saved pages: JSON Lines, with a document and a mark of its file on each line."""

from __future__ import annotations

import binascii
import contextlib
import json
import os
import re
from collections.abc import Iterable
from typing import Any

from ..document import Document
from ..outline import Heading, Outline, Table
from .json import values_in
from .parts import Contents
from .skipped import NO_PROGRAM, Refused
from .sources import Source, absolute, remarks, source_of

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


def _is_bare_page(record: Any) -> bool:
    has_keys = isinstance(record, dict) and list(record) == _PAGE_KEYS
    return has_keys and all(isinstance(value, str) for value in record.values())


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
    headings = tuple(Heading(*heading) for heading in fields["headings"])
    tables = tuple(Table(*table) for table in fields["tables"])
    spans: Any = (tuple(map(tuple, fields[name])) for name in ("blocks", "menus", "places"))
    return Outline(headings, tables, *spans)


def _checksum(document: Document) -> int:
    """Tell if a script has edited the text, since its outline and its lines then no longer hold."""
    return binascii.crc32(document["raw_content"].encode(errors="surrogatepass"))


def earlier_pages(target: str) -> list[Document]:
    """Return the pages that saving would replace. Raise ValueError if it is any other file."""
    if not os.path.exists(target):
        return []
    with contextlib.suppress(ValueError):
        if os.path.isfile(target):
            with open(target, encoding="utf-8-sig") as file:
                start = file.read(1)
                text = start + file.read() if start == "{" else start
            if not text or is_saved(text):
                return documents_in(text, target)
    raise ValueError(f"--save-pages would overwrite {target}, which is not known as saved pages")


def save_pages(read: list[Contents], target: str) -> None:
    earlier = earlier_pages(target)
    status = os.path.exists(target) and os.stat(target)
    if status and any(x.documents and os.path.samestat(x.file.stat, status) for x in read):
        raise ValueError(f"--save-pages would overwrite {target}, which is part of the input")
    _refuse_loss(read, earlier)
    if not any(page["raw_content"].strip() for each in read for page in each.documents):
        raise ValueError(f"there is no text to save, so {target} was not written")
    real = os.path.realpath(target)
    lines = []
    for each in read:
        own = source_of(each.file) if each.documents else None
        lines += [write(x, x.source or own, os.path.dirname(real)) for x in each.documents]
    try:
        _replace(real, lines)
    except OSError as error:  # It would name the draft.
        raise ValueError(f"{target} could not be written: {error.strerror}") from None


def _refuse_loss(read: list[Contents], earlier: list[Document]) -> None:
    """A converter that is missing, forgotten or broken must not make a file's text vanish."""
    had = {page["url"] for page in earlier} | {page.source.name for page in earlier if page.source}
    for skipped in (skipped for each in read for skipped in each.skipped):
        url = skipped.source
        if skipped.kind == NO_PROGRAM or (skipped.kind and (url in had or absolute(url) in had)):
            why, remedy = skipped.why(in_python=False), "mend that, or --exclude the file"
            raise ValueError(f"the pages would lack {url} ({why}), so nothing was saved; {remedy}")


def _replace(target: str, lines: Iterable[str]) -> None:
    """Write the whole file or none, for its owner alone."""
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name}.{os.urandom(6).hex()}")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
