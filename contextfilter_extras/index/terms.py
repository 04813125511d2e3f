# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Our own terms, as the tokens that FTS5 stores. It serves as a compact list of postings.

A token is a term and its count in one text, such as "otter:3". So BM25 needs no positions.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain

from ..core import tokenize

Tokenize = Callable[[str], Iterable[str]]

_SPECIAL = re.compile("[\0-/:-`{-\x7f\ud800-\udfff]")  # FTS5 would fold these, or cut at them.
_BROKEN_LINE = re.compile(r"[-\xad\u2010](?<=\w.)[ \t]*\r?\n[ \t]*")  # as in bm25.py
_THAI, _KANA = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff", "\u3041-\u30ff"
_ENDS_IN_A_PIECE = re.compile(rf"[{_THAI}{_KANA}]\Z")
_SHORTER_THAN_A_GRAM = re.compile(f"[{_THAI}]{{1,3}}|[{_KANA}]")
_OPENING, _CLOSING = "([`'\"*“", ")]`'\"*”.,:;?!"  # These change no term of the word beside them.
_MAX_TERMS = 500_000  # in the cache


def escaped(term: str) -> str:
    """Return a term as FTS5 keeps it unchanged.

    >>> escaped("c++"), escaped("WHO"), escaped("café")
    ('c_2b__2b_', '_57__48__4f_', 'café')
    """
    return _SPECIAL.sub(lambda special: f"_{ord(special[0]):x}_", term)


def token_range(term: str, tokenizer: Tokenize) -> tuple[str, str]:
    """Return the bounds of the tokens that count for a term.

    BM25 finds a few Thai letters, or one kana, anywhere. So any gram counts that starts with them.
    """
    is_prefix = tokenizer is tokenize and _SHORTER_THAN_A_GRAM.fullmatch(term)
    start = escaped(term) if is_prefix else escaped(term) + ":"
    return start, start + "\U0010ffff"


class Terms(dict[str, list[str]]):
    """The escaped terms of each word met so far. Words recur, so this saves most of the work."""

    def __init__(self, tokenizer: Tokenize) -> None:
        self.tokenizer, self.held = tokenizer, 0

    def __missing__(self, word: str) -> list[str]:
        if self.held > _MAX_TERMS:
            self.clear()
            self.held = 0
        core = word.lstrip(_OPENING).rstrip(_CLOSING)
        if core != word:
            found = self[core]
        else:
            terms = tokenize(word)
            found = list(map(escaped, terms if word.isascii() else terms + _tails(terms)))
        self[word], self.held = found, self.held + 1 + len(found)
        return found

    def counted(self, text: str) -> Counter[str]:
        if self.tokenizer is not tokenize:  # It may look beyond a word.
            return Counter(map(escaped, self.tokenizer(text)))
        words = _BROKEN_LINE.sub("-", text).split()
        return Counter(chain.from_iterable(map(self.__getitem__, words)))


def _tails(terms: list[str]) -> list[str]:
    """Return the ends of each run of Thai or kana, where no gram starts.

    >>> _tails(["カメ", "メラ"]), _tails(["ราคา"])
    (['ラ'], ['าคา', 'คา', 'า'])
    """
    return [
        term[i:]
        for term, following in zip(terms, [*terms[1:], ""])
        if _ENDS_IN_A_PIECE.search(term) and not following.startswith(term[1:])
        for i in range(1, len(term))
    ]


def tokens_of(counts: Counter[str]) -> str:
    return " ".join([f"{term}:{count}" for term, count in counts.items()])
