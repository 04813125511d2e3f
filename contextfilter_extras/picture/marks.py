# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Find where in a text its matched terms lie, by asking the tokenizer that matched them."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from ..core import BROKEN_LINE, UNSPACED_CHARS

Span = tuple[int, int]

_IS_UNSPACED = re.compile(f"[{UNSPACED_CHARS}]")
# A word goes on after a broken line. Half-width kana are unspaced too, once normalised.
_WORD = re.compile(rf"(?:{BROKEN_LINE.pattern}|[^\s{UNSPACED_CHARS}\uff66-\uff9f])+")
# A literal that is a term of its own is spelt as it was typed: in quotation marks, or signs alone.
_QUOTED = r"[`\"'“„«「‘]+\s*(\S.*?)(?:\b[.,?!]+)?\s*[`\"'”“»」’]+"
_LITERAL = re.compile(rf"(?s){_QUOTED}|([^\w\s]+)")
_GOES_ON = re.compile(r"\w\w|[-+*/<>=&|?!%^~@#]{2}")  # as "without" does after "with"


class Marker:
    """Marks the texts of one selection. It tokenizes each distinct word once."""

    def __init__(self, tokenize: Callable[[str], Iterable[str]]) -> None:
        self.terms_of = functools.cache(lambda text: frozenset(tokenize(text)))
        self.plain = functools.lru_cache(1)(_plain)  # One text is searched for several terms.

    def find(self, text: str, terms: set[str]) -> dict[str, list[Span]]:
        """Return the places of each of these terms that the text has.

        >>> from ..core import Settings
        >>> Marker(Settings().tokenize).find("(Wi-Fi) for sea-otters", {"wifi", "otter", "owl"})
        {'wifi': [(1, 6)], 'otter': [(16, 22)]}
        """
        found: dict[str, list[Span]] = {}
        for word in _WORD.finditer(text) if terms else ():
            for term in sorted(terms & self.terms_of(word[0])):
                spans = self.within(word[0], term)
                found.setdefault(term, []).extend(
                    (word.start() + start, word.start() + end) for start, end in spans
                )
        for term in sorted(terms):
            if spans := self.as_string(term, text):
                found[term] = spans
        return found

    def as_string(self, term: str, text: str) -> list[Span]:
        """Return the places of a term that is no word: a literal, or one of an unspaced script."""
        if literal := _LITERAL.fullmatch(term):
            spans = self.occurrences(literal[1] or literal[2], text)
            return [x for x in spans if not any(_GOES_ON.match(text, at - 1) for at in x if at)]
        return list(self.occurrences(term, text)) if _IS_UNSPACED.match(term) else []

    def occurrences(self, wanted: str, text: str) -> Iterator[Span]:
        """Yield each place of a string, whatever its case, width, composition and white space."""
        (wanted, _), (plain, places) = _plain(wanted), self.plain(text)
        start = -1
        while (start := plain.find(wanted, start + 1)) >= 0:
            yield places[start], places[start + len(wanted) - 1] + 1

    def within(self, word: str, term: str) -> list[Span]:
        """Return the pieces of a word that yield a term, or else the word less needless signs."""
        pieces = _pieces(word) or [(0, len(word))]
        if own := [(a, b) for a, b in pieces if term in self.terms_of(word[a:b])]:
            return own
        first, last = pieces[0][0], pieces[-1][1]
        for before, after in (0, 0), (1, 0), (2, 0), (0, 1), (0, 2):  # as in -j, --jobs, C#, C++
            if first >= before and term in self.terms_of(word[first - before : last + after]):
                return [(first - before, last + after)]
        return [(0, len(word))]


def _pieces(word: str) -> list[Span]:
    """Return the runs of letters and digits. Unlike a pattern's, these keep Indic vowel signs."""
    pieces, end = [], 0
    for is_letter, run in groupby(word, lambda char: unicodedata.category(char)[0] in "LMN"):
        start, end = end, end + len(list(run))
        if is_letter:
            pieces.append((start, end))
    return pieces


def _plain(text: str) -> tuple[str, list[int]]:
    """Return a text in one form, and for each of its characters the place that it came from."""
    plain, places = [" "], [0]
    for place, char in enumerate(text.replace("’", "'")):
        form = " " if char.isspace() else unicodedata.normalize("NFKD", char).casefold()
        if form != " " or plain[-1] != " ":
            plain += form
            places += [place] * len(form)
    return "".join(plain[1:]), places[1:]


def merged(spans: Iterable[Span]) -> list[Span]:
    """Return spans in order, with those that touch made one."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            start, end = result[-1][0], max(end, result.pop()[1])
        result.append((start, end))
    return result
