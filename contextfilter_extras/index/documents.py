# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Write a document into the index: its text, its chunks and their postings. Take it out again."""

from __future__ import annotations

import json
import zlib
from array import array
from collections.abc import Iterable, Iterator

from ..choosing.documents import Documents
from ..core import BM25, Chunk, Corpus, Page, Settings, make_page
from ..document import Document
from ..folder.changes import Report
from ..reading import saved
from .corpus import hash_of
from .database import POSITIONS, Database, packed, slot_type, to_bytes, to_text, unpacked

_BATCH_SLOTS = 2_000  # Removing a text costs about so many slots' postings.
_MAX_SMALL_BATCHES = 50  # Each costs every question a look-up for each term.
_Batch = dict[int, list[tuple[bytes, bytes]]]  # each document's slots, as seen and unseen text


def store(
    database: Database, entry: int, name: str, document: Document, settings: Settings
) -> None:
    """Store all but the postings. `name` is that of the file that was read."""
    page = make_page(0, document, settings.max_page_chars)
    size, overlap = settings.chunk_size, settings.chunk_overlap
    chunks = Documents(settings).cut([page], size, size // 10 if overlap is None else overlap)
    corpus = Corpus([page], chunks if page.text.strip() else [], dedupe=False)
    about = [
        page.url,
        page.title,
        document.path,
        document.file,
        document.file == name,
        len(page.text),
    ]
    row = (
        entry,
        corpus.length,
        any(page.notes()),
        document.is_found,
        _hashes(chunk.copy_key for chunk in corpus.chunks),
        *map(_hashes, page.edges()),
        json.dumps([*about, document.source]),
    )
    sql = "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)"
    number = database.run(sql, *row).lastrowid
    rest = saved.write(with_text(document, ""), document.source, "")
    sql = "INSERT INTO pages VALUES (?, ?, ?)"
    database.run(sql, number, packed(page.raw_content), packed(rest))
    rows = [(number * POSITIONS + n, *slot) for n, slot in enumerate(_slots(page, corpus))]
    database.run_each("INSERT INTO slots VALUES (?, ?, ?, ?, ?)", rows)


def _slots(page: Page, corpus: Corpus) -> Iterator[tuple[bool, bytes, bytes, bytes]]:
    records = [_record(chunk) for chunk in corpus.chunks]
    seen = [*(chunk.seen for chunk in corpus.chunks), page.names]
    for record, text, unseen in zip([*records, b""], seen, corpus.unseen()):
        both = text + unseen  # LIKE folds only ASCII letters, as `bytes` do, and stops at a NUL.
        is_plain = "\0" not in both and to_bytes(both).lower() == to_bytes(both.casefold())
        yield is_plain, record, to_bytes(text), to_bytes(unseen)


def _record(chunk: Chunk) -> bytes:
    """Deflate a chunk's fields against what a scorer sees, which so gets a checksum too."""
    fields = chunk.start, chunk.end, chunk.title, chunk.section, chunk.header, chunk.pdf_page
    places = chunk.anchor, chunk.line
    data = json.dumps([*fields, *places], ensure_ascii=False, separators=(",", ":"))
    packer = zlib.compressobj(memLevel=4, zdict=to_bytes(chunk.seen))
    return packer.compress(to_bytes(data)) + packer.flush()


def _hashes(texts: Iterable[str]) -> bytes:
    return b"".join(map(hash_of, texts))


def with_text(document: Document, text: str) -> Document:
    """Unlike an edit, this keeps the outline."""
    other = document.copy()
    other["raw_content"] = text
    other.outline = document.outline
    return other


def load(database: Database, document: int) -> Document:
    text, rest = database.row("SELECT text, outline FROM pages WHERE document = ?", document)
    return with_text(saved.documents_in(unpacked(rest), "")[0], unpacked(text))


def lines_of(database: Database, entry: int) -> set[str]:
    sql = "SELECT text FROM pages JOIN documents ON id = document WHERE entry = ?"
    return {line for (text,) in database.run(sql, entry) for line in unpacked(text).splitlines()}


def remove(database: Database, entry: int) -> None:
    """Their postings stay until `drop_batches`. A question passes over them."""
    for (number,) in database.run("SELECT id FROM documents WHERE entry = ?", entry).fetchall():
        ids = number * POSITIONS, (number + 1) * POSITIONS - 1
        database.run("DELETE FROM slots WHERE id BETWEEN ? AND ?", *ids)
        database.run("DELETE FROM pages WHERE document = ?", number)
    database.run("DELETE FROM documents WHERE entry = ?", entry)


def drop_batches(database: Database, must_be_clean: bool) -> None:
    """Drop the batches that are half dead, or dead at all, or small and many, to be built anew."""
    sql = "SELECT batch, total(length(keys) / 8 + 1) FROM documents GROUP BY batch"
    live = dict(database.run(sql))
    sizes = dict(database.run("SELECT id, size FROM batches"))
    share = 1 if must_be_clean else 0.5
    dropped = {batch for batch, size in sizes.items() if live.get(batch, 0) < share * size}
    small = {batch for batch, size in sizes.items() if size < _BATCH_SLOTS / 10}
    for batch in dropped | small if len(small) > _MAX_SMALL_BATCHES else dropped:
        database.run("DELETE FROM postings WHERE batch = ?", batch)
        database.run("DELETE FROM batches WHERE id = ?", batch)
    database.run("UPDATE documents SET batch = NULL WHERE batch NOT IN (SELECT id FROM batches)")


def add_postings(
    database: Database, documents: list[int], settings: Settings, report: Report
) -> None:
    """Each batch is one commit."""
    sql = "SELECT seen, unseen FROM slots WHERE id BETWEEN ? AND ? ORDER BY id"
    batch: _Batch = {}
    size = 0
    for done, number in enumerate(documents, 1):
        ids = number * POSITIONS, (number + 1) * POSITIONS - 1
        batch[number] = database.run(sql, *ids).fetchall()
        size += len(batch[number])
        if size >= _BATCH_SLOTS or done == len(documents):
            _add_batch(database, batch, settings)
            database.commit()
            report("indexing", done, len(documents))
            batch, size = {}, 0


def _add_batch(database: Database, documents: _Batch, settings: Settings) -> None:
    """Store BM25's own postings of each kind of text, so that no second tokenizer can differ."""
    kinds: dict[str, list[str]] = {"seen": [], "names": [], "unseen": []}
    for *chunks, (names, rest) in documents.values():
        kinds["seen"] += [to_text(seen) for seen, _ in chunks] + [""]
        kinds["names"] += [""] * len(chunks) + [to_text(names)]
        kinds["unseen"] += [to_text(unseen) for _, unseen in chunks] + [to_text(rest)]
    size = len(kinds["seen"])
    batch = database.run("INSERT INTO batches VALUES (NULL, ?)", size).lastrowid
    searches = {kind: BM25(texts, tokenize=settings.tokenize) for kind, texts in kinds.items()}
    rows = [
        (batch, to_bytes(kind[0] + term), array(slot_type(size), slots).tobytes())
        for kind, search in searches.items()
        for term, slots in search.occurrences().items()
    ]
    database.run_each("INSERT INTO postings VALUES (?, ?, ?)", sorted(rows))
    start = 0
    for number, slots in documents.items():
        lengths = array("I", searches["seen"].lengths[start : start + len(slots) - 1]).tobytes()
        sql = "UPDATE documents SET batch = ?, start = ?, lengths = ? WHERE id = ?"
        database.run(sql, batch, start, lengths, number)
        start += len(slots)
