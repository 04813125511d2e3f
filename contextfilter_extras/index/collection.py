# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the index knows of all the chunks that a question is about: postings, and statistics.

Here a text goes by its id in the index, and copies are one text.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..choosing.literals import LiteralSearch, count_in, longest_piece
from ..core import BM25, Search, Settings
from .database import Damaged, Database, to_bytes, to_text
from .records import LENGTH_MASK
from .terms import token_range

Postings = Mapping[int, int]
Count = Callable[[set[str]], int]  # how many texts hold any of these terms


class Lookups:
    """Answers from the index, each kept. So they outlast its lock, which no model may hold up."""

    def __init__(self, database: Database, documents: set[int] | None, settings: Settings) -> None:
        """With `documents`, there seem to be no others."""
        self.database: Database | None = database
        self.documents, self.tokenize = documents, settings.tokenize
        self.texts: set[int] | None = None
        self.known: dict[str, Postings] = {}
        self.rows: dict[object, list[Any]] = {}
        if documents is None:
            self.size, total = database.run("SELECT count(*), total(length) FROM texts").fetchone()
        else:
            sql = "SELECT id, length FROM chunks JOIN texts ON id = chunks.text WHERE document = ?"
            lengths = dict(row for document in documents for row in database.run(sql, document))
            self.texts, self.size, total = set(lengths), len(lengths), sum(lengths.values())
        self.mean_length = total / (self.size or 1)

    def ask(self, sql: str, *values: object) -> Any:
        return self.database.run(sql, *values) if self.database else []

    def in_text(self, term: str) -> Postings:
        if term not in self.known:
            sql = "SELECT term, group_concat(doc) FROM postings WHERE term BETWEEN ? AND ?"
            found: dict[int, int] = {}
            for token, texts in self.ask(f"{sql} GROUP BY term", *token_range(term, self.tokenize)):
                if not (f := token.rpartition(":")[2]).isdecimal():
                    raise Damaged("a token has no count")
                own = dict.fromkeys(map(int, texts.split(",")), int(f))
                own.update({text: own[text] + found[text] for text in own.keys() & found.keys()})
                found.update(own)
            self.known[term] = self.limited(found)
        return self.known[term]

    def limited(self, found: dict[int, int]) -> dict[int, int]:
        return found if self.texts is None else {i: found[i] for i in self.texts & found.keys()}

    def by_document(self, sql: str, term: str) -> list[Any]:
        """Return the rows for a term, which start with a document."""
        if (sql, term) not in self.rows:
            rows = self.ask(sql, *token_range(term, self.tokenize))
            self.rows[sql, term] = [x for x in rows if self.has_document(x[0])]
        return self.rows[sql, term]

    def has_document(self, document: int) -> bool:
        return self.documents is None or document in self.documents

    def in_names(self, term: str) -> list[list[int]]:
        """Return the texts of each document whose title, file or folders have this term."""
        sql = """SELECT document, group_concat(text)
            FROM unscored_terms JOIN chunks USING (document)
            WHERE term BETWEEN ? AND ? AND is_name GROUP BY term, document"""
        return [list(map(int, texts.split(","))) for _, texts in self.by_document(sql, term)]

    def count(self, terms: set[str]) -> int:
        found = list(map(self.in_text, terms))
        return len(set[int]().union(*found) if found[1:] else found[0])

    def count_unscored(self, terms: set[str]) -> int:
        sql = "SELECT document FROM unscored_terms WHERE term BETWEEN ? AND ?"
        return sum(len(self.by_document(sql, term)) for term in terms)

    def scan(self, table: str, literal: str) -> dict[int, int]:
        """Count a literal in each row of `texts` or `unscored`. LIKE only saves time."""
        sql = f"""SELECT id, text FROM {table}
            WHERE NOT is_plain OR CAST(text AS TEXT) LIKE CAST(? AS TEXT)"""
        rows = self.ask(sql, to_bytes(f"%{longest_piece(literal)[:100]}%"))
        found = {}
        while some := rows and rows.fetchmany(1000):
            counts = count_in([to_text(text) for _, text in some], literal)
            found.update({some[i][0]: count for i, count in counts.items()})
        return found


class _Given(BM25):  # type: ignore[misc, unused-ignore]
    """BM25 with one passage, which holds these terms. It tells what BM25 makes of a query."""

    def __init__(self, terms: Iterable[str], lookups: Lookups, count: Count) -> None:
        super().__init__([""], tokenize=lookups.tokenize, collection=(lookups.size, 1, count))
        self.given = {term: {0: 1} for term in terms}

    def postings(self, query: str) -> dict[str, Postings]:
        return dict(self.given)


class _Stored(Search):  # type: ignore[misc, unused-ignore]
    """`Search`, with the index's postings."""

    lookups: Lookups

    def find(self, query: str) -> dict[str, Postings]:
        return {term: self.with_names(own) for term, own in self.counted(query).items()}

    def with_names(self, terms: set[str]) -> Postings:
        found, *others = map(self.lookups.in_text, sorted(terms))
        for other in others:
            found = Counter(found) | Counter(other)  # the larger f
        named = [texts for term in terms for texts in self.lookups.in_names(term)]
        added = [i for own in named for i in own if i & LENGTH_MASK]
        return {**dict.fromkeys(added, 1), **found} if added else found


class Collection(LiteralSearch, _Stored):
    """The postings that a search of every chunk would have: with names, and with literals."""

    def __init__(self, lookups: Lookups) -> None:
        self.lookups = lookups
        super().__init__([], [], tokenize=lookups.tokenize, collection=(1, 1, lookups.count))
        self.of_queries: dict[str, dict[str, Postings]] = {}
        self.of_literals: dict[str, dict[int, int]] = {}
        self.held: dict[str, bool] = {}

    def postings(self, query: str) -> dict[str, Postings]:
        if query not in self.of_queries:
            self.of_queries[query] = self.find(query)
        return self.of_queries[query]

    def count(self, literal: str) -> dict[int, int]:
        if literal not in self.of_literals:
            self.of_literals[literal] = self.lookups.limited(self.lookups.scan("texts", literal))
        return self.of_literals[literal]

    def has_literal(self, literal: str) -> bool:
        if literal not in self.held:
            lookups = self.lookups
            found = self.count(literal) or any(
                map(lookups.has_document, lookups.scan("unscored", literal))
            )
            self.held[literal] = bool(found)
        return self.held[literal]

    def counter(self, query: str) -> Count:
        """Return BM25's n for a query, which names add to and a literal takes from."""
        postings, counted = self.postings(query), self.counted(query)
        ns = {frozenset(counted.get(term, {term})): len(own) for term, own in postings.items()}
        return lambda terms: (
            ns[key] if (key := frozenset(terms)) in ns else self.lookups.count(terms)
        )

    def idfs(self, query: str) -> dict[str, float]:
        held = [term for term, own in self.postings(query).items() if own]
        parts = _Given(held, self.lookups, self.counter(query)).explain(query)[0]
        return {part.term: part.idf for part in parts}
