# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The index as a Corpus. Numbers are loaded whole; a text is loaded when a step touches it."""

from __future__ import annotations

import functools
import hashlib
import json
import zlib
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeVar

from ..core import Chunk, Corpus, Page, Selection, Source
from ..document import Document
from .database import POSITIONS, Damaged, Database, slot_type, to_bytes, to_text, unpacked

_T = TypeVar("_T")


class Row(NamedTuple):
    """Of the table of documents."""

    id: int
    entry: int
    length: int  # 0 if it is blank
    has_notes: bool
    is_found: bool
    keys: bytes  # 8 for each chunk; copies share theirs
    top: bytes  # 8 for each of its first lines
    bottom: bytes
    about: str
    batch: int | None
    start: int  # of its slots in that batch
    lengths: bytes  # BM25's, 4 for each chunk


class StoredCorpus(Corpus):  # type: ignore[misc, unused-ignore]
    max_listed = 500

    def __init__(
        self,
        database: Database,
        rows: dict[int, Row],
        describe: Callable[[int], tuple[Document, int]],
        dedupe: bool,
    ) -> None:
        """`rows` are by their pages' numbers. `describe` gives a bare document, and its cap."""
        self.database, self.describe = database, describe
        self.rows, self.page_numbers = list(rows.values()), list(rows)
        self.keys = array("q", b"".join(row.keys for row in self.rows))  # by position
        self.number(self.keys if dedupe else range(len(self.keys)))
        self.starts = [0, *accumulate(len(row.keys) // 8 for row in self.rows)]
        self.spans = dict(zip(rows, map(range, self.starts, self.starts[1:])))
        self.handed_in = [span for page, span in self.spans.items() if not rows[page].is_found]
        self.pages = _Loaded(len(rows), self.page)
        self.chunks = _Loaded(len(self.keys), self.chunk)
        self.blob = functools.cache(self.load_blob)
        self.banners = functools.cache(lambda: _Lines(self.shared(self.edges())))
        self.length = sum(row.length for row in self.rows)

        # Each kind of text has its own passages. Say which one each chunk's or page's slot is.
        chunks, pages, nowhere = len(self.keys), len(self.rows), array("i", [-1])
        scored = self.numbers + nowhere * pages
        for at in chain.from_iterable(self.later.values()):
            scored[at] = -1
        lengths = array("I", b"".join(row.lengths for row in self.rows))
        if len(lengths) != chunks:
            raise Damaged("some chunks have no length")
        self.texts = _Texts(self, "seen", scored, list(map(lengths.__getitem__, self.first)))
        self.names = _Texts(self, "names", nowhere * chunks + array("i", range(pages)), [1] * pages)
        self.unscored = _Texts(self, "unseen", range(chunks + pages), [1] * (chunks + pages))
        self.batches = self.slots_of_batches()

    def edges(self) -> list[tuple[Any, Any]]:
        return [(array("q", row.top), array("q", row.bottom)) for row in self.rows]

    def unseen(self) -> Sequence[str]:
        return self.unscored

    def slots_of_batches(self) -> dict[int, array[int]]:
        """Return each slot's place: a chunk's position, or after those a page's. Others get -1."""
        sizes = dict(self.database.run("SELECT id, size FROM batches"))
        batches: dict[Any, array[int]] = {}
        for n, (row, span) in enumerate(zip(self.rows, self.spans.values())):
            if row.batch not in batches:
                batches[row.batch] = array("i", [-1]) * sizes[row.batch]
            own = array("i", [*span, len(self.keys) + n])
            batches[row.batch][row.start : row.start + len(own)] = own
        return batches

    def slot_id(self, at: int) -> int:
        n = bisect(self.starts, at) - 1
        return self.rows[n].id * POSITIONS + at - self.starts[n]

    def page(self, n: int) -> Page:
        document, cap = self.describe(self.page_numbers[n])
        return _StoredPage(self.page_numbers[n], document, cap, lambda: self.blob(self.rows[n].id))

    def load_blob(self, document: int) -> bytes:
        blob: bytes = self.database.row("SELECT text FROM pages WHERE document = ?", document)[0]
        return blob

    def chunk(self, at: int) -> Chunk:
        sql = "SELECT record, seen FROM slots WHERE id = ?"
        record, seen = self.database.row(sql, self.slot_id(at))
        unpacker = zlib.decompressobj(zdict=seen)
        fields = to_text(unpacker.decompress(record))
        if not unpacker.eof:
            raise Damaged("a record is cut short")
        start, end, title, section, header, pdf_page, anchor, line = json.loads(fields)
        page = self.pages[bisect(self.starts, at) - 1]
        chunk = Chunk(page, start, end, to_text(seen), title, tuple(section), header, pdf_page)
        return chunk._replace(anchor=anchor, number=self.numbers[at], line=line)

    def keep_for_later(self, selection: Selection, with_dropped: bool) -> None:
        """Load what a selection works out only when it is read. The file is closed by then."""
        vars(selection)["unmatched"] = selection.unmatched
        for chunk, _ in (
            selection.decision.left_out() if selection.decision and with_dropped else ()
        ):
            vars(chunk.page)["blob"]()


class _Loaded(Sequence[_T]):
    """A list whose items are made when they are first asked for."""

    def __init__(self, length: int, load: Callable[[int], _T]) -> None:
        self.positions, self.load = range(length), functools.cache(load)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, at: Any) -> Any:
        return self.load(self.positions[at])


class _StoredPage(Page):  # type: ignore[misc, unused-ignore]
    """Its text is unpacked when it is first read. Its document has neither text nor outline."""

    def __init__(self, number: int, document: Document, cap: int, blob: Callable[[], bytes]):
        self.__dict__.update(document, number=number, document=document, cap=cap, blob=blob)

    def __getattr__(self, name: str) -> str:
        if name not in ("text", "raw_content"):
            raise AttributeError(name)
        own = self.__dict__
        whole = unpacked(own["blob"]())
        own.update(raw_content=whole, text=whole[: own["cap"]])
        return str(own[name])


class _Lines:
    """Lines, of which only the hashes are known."""

    def __init__(self, hashes: set[int]) -> None:
        self.hashes = hashes

    def __contains__(self, line: Any) -> bool:
        return array("q", hash_of(line))[0] in self.hashes


def hash_of(text: str) -> bytes:
    return hashlib.blake2b(to_bytes(text), digest_size=8).digest()


class _Texts(Source):  # type: ignore[misc, unused-ignore]
    """One kind of text. `passages` says which of its passages each place is, or has -1."""

    def __init__(
        self, corpus: StoredCorpus, kind: str, passages: Sequence[int], lengths: list[int]
    ):
        self.corpus, self.kind, self.passages, self.lengths = corpus, kind, passages, lengths
        self.known = functools.cache(self.load_postings)  # They outlast the connection.

    def postings(self, term: str) -> dict[int, int]:
        return self.known(term)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, number: Any) -> Any:
        """Only the texts that get scored are ever asked for."""
        sql = "SELECT seen FROM slots WHERE id = ?"
        slot = self.corpus.slot_id(self.corpus.first[number])
        return to_text(self.corpus.database.row(sql, slot)[0])

    def load_postings(self, term: str) -> dict[int, int]:
        sql = """SELECT batch, slots FROM batches CROSS JOIN postings ON batch = id
            WHERE term = ?"""
        found: dict[int, int] = {}
        for batch, data in self.corpus.database.run(sql, to_bytes(self.kind[0] + term)).fetchall():
            if places := self.corpus.batches.get(batch):
                try:
                    fs = Counter(map(places.__getitem__, array(slot_type(len(places)), data)))
                except (ValueError, IndexError):
                    raise Damaged("a term is in a chunk that is not there") from None
                fs.pop(-1, None)
                found.update(zip(map(self.passages.__getitem__, fs), fs.values()))
        found.pop(-1, None)
        return found

    def likely_with(self, piece: str) -> Iterator[tuple[int, str]]:
        """Yield each passage that has this piece once its case is folded, and perhaps others."""
        corpus = self.corpus
        sql = f"""SELECT id, {self.kind} FROM slots
            WHERE NOT is_plain OR CAST({self.kind} AS TEXT) LIKE CAST(? AS TEXT)"""
        turns = {row.id: n for n, row in enumerate(corpus.rows)}
        for slot, text in corpus.database.run(sql, to_bytes(f"%{piece[:100]}%")):
            document, position = divmod(slot, POSITIONS)
            if (n := turns.get(document)) is not None:
                at = corpus.starts[n] + position
                passage = self.passages[at if at < corpus.starts[n + 1] else len(corpus.keys) + n]
                if passage >= 0:
                    yield passage, to_text(text)
