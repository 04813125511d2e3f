# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a question quotes, or writes in signs alone, is looked for as it was typed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core import BM25, Corpus, Query, Search

_MAX_LITERALS = 10  # Each costs a pass over the text.
_LITERAL = re.compile(
    r"""
      `+ ([^`]+) `+
    | (?<![0-9]) ["“„«「] ([^"“”„«»「」]+) ["”“»」]         # After a digit, " means inches.
    | (?<!\S) ['‘] (\S.{0,200}?) ['’] (?![^\s.,;:?!)])     # Inside a word, ' is an apostrophe.
    | (?<!\S) ([^\w\s`"']+) (?!\S)                         # signs alone
    """,
    re.VERBOSE,
)
_PUNCTUATION = re.compile(r"[-.,:;?!/&()]|\.\.\.|[^!-~]+")  # of the question itself
_OPERATORS = "+-*/<>=&|?!%^~@#"


class _Literal(NamedTuple):
    typed: str  # with its quotation marks
    text: str


class LiteralSearch(Search):  # type: ignore[misc, unused-ignore]
    """Where some chunk has a literal, its words count only in the chunks that have it.

    One that has no word to score, such as `with` or ??, is a term of its own.
    """

    # This is the search for documents. A folder's name says whose each section is, even if one
    # section says so too.
    names_always_count = True

    def __init__(self, corpus: Corpus, tokenize: Callable[[str], Iterable[str]], b: float):
        super().__init__(corpus, tokenize, b)
        self.nothing = BM25([], tokenize=tokenize)  # It holds only stop words.
        # A question and its wordings take turns at `latest`. Threads may race to store the same.
        self.found: dict[_Literal, dict[int, int]] = {}

    def find(self, query: str) -> dict[str, Mapping[int, int]]:
        postings: dict[str, Mapping[int, int]] = super().find(query)
        literals = {x: holders for x in _literals_in(query) if (holders := self.holders(x))}
        if literals and self.nothing.holds(query):
            postings = {}  # Stop words were asked for only because there was nothing else.
        for literal, holders in literals.items():
            if self.nothing.holds(literal.text):
                postings[literal.typed] = holders
                continue
            unquoted = self.terms(query.replace(literal.typed, " "))
            for term in postings.keys() & set(self.terms(literal.text)) - set(unquoted):
                postings[term] = {i: f for i, f in postings[term].items() if i in holders}
        return postings

    def holders(self, literal: _Literal) -> dict[int, int]:
        """Count a literal in each chunk. A stop word is only code where it has backticks too."""
        found = self.found.get(literal)
        if found is None:
            is_keyword = literal.typed[0] == "`" and literal.text.isalpha()
            if is_keyword and self.nothing.holds(literal.text):
                found = _count_in(self.corpus.texts, f"`{literal.text}`")
            found = found or _count_in(self.corpus.texts, literal.text)
            self.found = {**self.found, literal: found} if len(self.found) < 100 else {}
        return found


def _literals_in(query: str) -> list[_Literal]:
    """Return a question's literals, without the punctuation that ends its sentence.

    >>> [x.text for x in _literals_in('Is "not ready?" - or `with` - like <=>?')]
    ['not ready', 'with', '<=>']
    """
    found = []
    for match in _LITERAL.finditer(query):
        code, quoted, in_single_quotes, signs = match.groups("")
        if signs and match.end() == len(query.rstrip()):
            signs = signs.removesuffix("?") if signs.strip("?") else ""
        words = quoted or in_single_quotes
        text = (code or words.rstrip(".,?!") or words or signs).strip()
        if text and not (signs and _PUNCTUATION.fullmatch(signs)):
            found.append(_Literal(signs or match[0], text))
    return list(dict.fromkeys(found))[:_MAX_LITERALS]


def _count_in(texts: Sequence[str], literal: str) -> dict[int, int]:
    """Count a literal in each text that has it. Case and the wrapping of lines do not matter."""
    wanted = _plain(literal)
    piece = max(re.split("[ ']", wanted), key=len)  # Only to save time: few texts have even this.
    likely = texts.likely_with(piece) if hasattr(texts, "likely_with") else enumerate(texts)
    counts = {i: _count(wanted, f" {_plain(x)} ") for i, x in likely if piece in x.casefold()}
    return {i: count for i, count in counts.items() if count}


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").split())


def _count(wanted: str, text: str) -> int:
    """Count without a pattern, so that no word of a question stays in the cache of `re`."""
    count, start = 0, 0
    while (start := text.find(wanted, start + 1)) >= 0:
        before, after = text[start - 1], text[start + len(wanted)]
        count += not (_goes_on(wanted[0], before) or _goes_on(wanted[-1], after))
    return count


def _goes_on(edge: str, neighbour: str) -> bool:
    """Say whether two characters are of one word or operator: "with" is not in "without"."""
    if edge in _OPERATORS:
        return neighbour in _OPERATORS
    # From Thai on, most scripts put no space between words.
    return all((char.isalnum() or char == "_") and char < "\u0e00" for char in (edge, neighbour))


def absent_literals(query: Query) -> list[str]:
    search: Any = query.index.search
    unscored = [x.text for x in _literals_in(query.text) if not search.holders(x)]
    return [text for text in unscored if not _count_in(query.index.corpus.unseen(), text)]
