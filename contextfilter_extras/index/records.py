# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A chunk as the index stores it: all that is needed to give it back without its document."""

from __future__ import annotations

import json
import zlib
from typing import NamedTuple

from .database import Database, to_bytes, to_text

# A text's id ends in its length, as far as these bits hold it. So postings alone can rank texts.
LENGTH_BITS = 12
LENGTH_MASK = 2**LENGTH_BITS - 1


class Record(NamedTuple):
    """The pieces of a document's records cover its text with no gap, though they may overlap."""

    piece: str  # the chunk, and what lies between it and the next, or an end of the text
    seen: str
    offset: int  # of the piece in its document
    line: int  # on which the piece starts
    rest: int  # how many characters follow the piece
    start: int  # of the chunk in its document
    end: int
    title: str
    section: tuple[str, ...]
    header: str
    pdf_page: int | None
    place: str  # what its link adds to the URL


def pack(record: Record, text: bytes) -> bytes:
    """Deflate a record against the stored `text` of its chunk, which has nearly all of it."""
    fields = json.dumps([len(record.piece), *record[2:]], ensure_ascii=False, separators=(",", ":"))
    packer = zlib.compressobj(memLevel=4, zdict=text)
    return packer.compress(to_bytes(f"{fields}\n{record.piece}{record.seen}")) + packer.flush()


def load_records(database: Database, document: int, first: int, last: int) -> list[Record]:
    sql = """SELECT record, texts.text FROM chunks JOIN texts ON id = chunks.text
        WHERE document = ? AND position BETWEEN ? AND ? ORDER BY position"""
    return [_unpack(*row) for row in database.run(sql, document, first, last)]


def joined(records: list[Record]) -> str:
    """Return the text that a run of neighbours covers."""
    pieces = [x.piece[: later.offset - x.offset] for x, later in zip(records, records[1:])]
    return "".join(pieces + [last.piece for last in records[-1:]])


def _unpack(data: bytes, text: bytes) -> Record:
    """zlib checks both against its checksums, so damage cannot pass for a passage."""
    unpacker = zlib.decompressobj(zdict=text)
    fields, _, texts = to_text(unpacker.decompress(data)).partition("\n")
    if not unpacker.eof:
        raise zlib.error("a record is cut short")
    length, *values = json.loads(fields)
    record = Record(texts[:length], texts[length:], *values)
    return record._replace(section=tuple(record.section))
