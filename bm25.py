# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Keyword ranking in any script: a tokenizer, Okapi BM25 and a relative threshold.

This file stands alone. It imports no sibling, reads nothing and sends nothing.

>>> index = BM25(["Otters eat fish.", "An otter eats crabs and clams.", "Herons wade."])
>>> scores = index.scores("What do otters eat?")
>>> [round(score, 2) for score in scores]
[1.02, 0.73, 0.0]
>>> above_threshold(scores, 0.5)
[0, 1]
>>> [(part.term, part.count) for part in index.explain("What do otters eat?")[1]]
[('otter', 1), ('eat', 1)]
"""

from __future__ import annotations

import math
import re
import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

__version__ = "0.1.0"
__all__ = ["BM25", "TermScore", "above_threshold", "tokenize"]

# ---- Text to terms: normalise, cut into words, spell each word, stem ----------------------------

_ASCII = bytes(range(128))
# ASCII punctuation ends a word, except what "3.9", "C++" and "C#" need.
_ASCII_BREAKS = bytes(c if c > 127 or chr(c).isalnum() or c in b".+#" else 32 for c in range(256))
# Marks that writers may leave out: accents that no letter absorbed (as for Russian stress),
# Hebrew points, Arabic vowels and tatweel, variation selectors.
_OPTIONAL_MARK = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]")
# Letters that writers exchange: Turkish i, Russian yo, Arabic and Persian alef, teh, yeh and kaf.
_SAME_LETTER = dict(
    zip(
        "\u0130\u0131\u0401\u0451\u0622\u0623\u0625\u0629\u0649\u06cc\u06a9",
        "\u0049\u0069\u0415\u0435\u0627\u0627\u0627\u0647\u064a\u064a\u0643",
    )
)

_CJK = "\u3005-\u3007\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_THAI = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # with Lao, Myanmar and Khmer
_HANGUL = "\uac00-\ud7a3"
_OTHER = f"[^ .+#{_CJK}{_THAI}{_HANGUL}]"  # not \w, which leaves out Indic vowel signs
_UNSPACED = re.compile(f"[{_CJK}{_THAI}]+")
_SCRIPT_RUN = re.compile(
    rf"([{_CJK}]+)|([{_THAI}]+)|([{_HANGUL}]+)"
    rf"|({_OTHER}+(?:(?<=\d)\.(?=\d){_OTHER}+)*(?:\+\+|(?<=(?<![A-Za-z\d])[A-Za-z])#)?)"
)
# Where a compound comes apart: max|Age, HTTP|Server, python|3.9, 500|mg, v|2. H1N1 stays whole.
_JOINT = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
    r"|(?<=[^\d.]{2})(?=\d)|(?<=\d)(?=[^\d.+]{2})|(?<=^[vV])(?=\d)"
)
# Arabic joins "the" (al-) to its noun, and may put wa-, bi-, ka-, fa- or li- before that.
_ARABIC_ARTICLE = re.compile("^(?:[\u0648\u0628\u0643\u0641]?\u0627\u0644|\u0644\u0644)(?=..)")
_SHORT_SYLLABLE = re.compile("[^aeiou]*[aeiou][^aeiouwxy]|ag|us")  # hop(e), plan(e), us(e)
_VOWEL = re.compile("[aeiouy]")
_NOT_A_WORD = re.compile("[0-9+]")

_STOP_WORDS = frozenset(
    """a an the this that these those some any each all both such other same
    i me my we our you your he him his she her it its they them their there here
    am is are was were be been being do does did doing have has had having
    can could should would will shall might must
    what which who whom whose when where why how
    of in on at to from by with for about as into onto over under between through during
    before after up down out off again
    and or but nor if then than so because while not no only also just very too more most
    """.split()
)
_CLITIC = re.compile(r"(?<=\w)['\u2019](?:s|t|d|m|re|ve|ll)\b", re.IGNORECASE)


def tokenize(text: str) -> list[str]:
    """Return the terms of `text`, in order. Stop words stay: only a query loses them.

    >>> tokenize("Caches in C++ use maxAge")
    ['cach', 'in', 'c++', 'use', 'maxag', 'max', 'age']
    >>> tokenize("大桥长")
    ['大', '大桥', '桥', '桥长', '长']
    """
    return [_stem(spelling) for word in _words(text) for spelling in _spellings(word)]


def _words(text: str) -> list[str]:
    return (_break_ascii(text) if text.isascii() else _normalise([text])[0][0]).split()


def _normalise(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """Give one form to what looks alike, and turn whatever ends a word into a space.

    Also return the characters outside ASCII that the new texts can hold.
    """
    texts = [_nfkc(text) for text in texts]
    rare = b"".join(text.encode(errors="ignore").translate(None, _ASCII) for text in texts)
    usual = {char: _usual_form(char) for char in set(rare.decode())}
    alphabet = {char for char in "".join(usual.values()) if not char.isascii()}
    return [_break_ascii(text) for text in _translate(texts, usual)], alphabet


def _break_ascii(text: str) -> str:
    # UTF-8 has no ASCII byte inside another character, so the bytes can be mapped in one C loop.
    return text.encode(errors="replace").translate(_ASCII_BREAKS).decode()


def _nfkc(text: str) -> str:
    """Unite composed, decomposed, full-width and ligature forms."""
    # Python sorts a run of combining marks in quadratic time, so a long text goes in slices.
    slices = [text] if len(text) <= 2000 else re.findall("(?s).{1,2000}(?= )|.{1,2000}", text)
    return "".join([unicodedata.normalize("NFKC", part) for part in slices])


def _usual_form(char: str) -> str:
    kind = unicodedata.category(char)
    if kind[0] not in "LMN":
        # Format characters, such as a soft hyphen, sit inside words. U+200B sits between them.
        return "" if kind == "Cf" and char != "\u200b" else " "
    if kind == "Nd":
        return str(int(char))
    char = _SAME_LETTER.get(char, char)
    # Spell out ß as ss now, so that changing case later moves no offset.
    return _OPTIONAL_MARK.sub("", char.casefold() if len(char.casefold()) > 1 else char)


def _bare(char: str) -> str:
    """Return one character: `char` in lower case, without accents."""
    parts = unicodedata.normalize("NFD", char.casefold())
    return parts[0] if all("\u0300" <= mark <= "\u036f" for mark in parts[1:]) else char.casefold()


def _translate(texts: list[str], forms: dict[str, str]) -> list[str]:
    """Replace each character by its form. No form may hold a character that changes in turn."""
    changes = {old: new for old, new in forms.items() if old != new}
    # str.translate looks up every character, so a few str.replace calls are much faster.
    if len(changes) > 100:
        table = str.maketrans(changes)
        return [text.translate(table) for text in texts]
    for old, new in changes.items():
        texts = [text.replace(old, new) for text in texts]
    return texts


def _spellings(word: str) -> list[str]:
    """Return what a reader might type to find a word, or a stretch of text without spaces."""
    if word.isascii() and word.isalpha() and word[1:].islower():
        return [word.lower()]  # most words; the steps below give the same, more slowly
    found: list[str] = []
    for cjk, thai, hangul, other in _SCRIPT_RUN.findall(word):
        if cjk:
            # Every pair of characters. An ideograph alone can be a word too; a kana is a sound.
            for i, char in enumerate(cjk):
                if not "\u3041" <= char <= "\u30ff" or len(cjk) == 1:
                    found.append(char)
                if i + 1 < len(cjk):
                    found.append(cjk[i : i + 2])
        elif thai:
            found += [thai[i : i + 4] for i in range(max(1, len(thai) - 3))]
        elif hangul:
            # Particles attach to the end of a noun, and most nouns have two syllables.
            found += [hangul, hangul[:2]] if len(hangul) > 2 else [hangul]
        else:
            parts = _JOINT.split(other)
            found += map(_fold, [other, *parts] if len(parts) > 1 else parts)
            if found[-1].count(".") > 1:  # 3.9.18 is also 3.9
                found.append(".".join(found[-1].split(".")[:2]))
            if other.isupper() and other.lower() in _STOP_WORDS:  # WHO, IT, vitamin A
                found.append(other)
    return found


def _fold(word: str) -> str:
    word = word.casefold()
    if word.isascii():
        return word
    # In a short word the accent is often all that tells two meanings apart, as in Vietnamese.
    if len(word.removesuffix("s")) >= 5:
        word = "".join(map(_bare, word))
    return _ARABIC_ARTICLE.sub("", word)


def _stem(word: str) -> str:
    """Strip an English plural or verb ending, then keep six letters, which suits any language.

    A stem is the start of its word, but for a final "e" or "y". `_postings` relies on that.
    """
    if len(word) < 4 or (not word.isalpha() and _NOT_A_WORD.search(word)):
        return word
    if word[-1] not in "sdge":
        return word[:6]
    if word.endswith(("ies", "ied", "ie")):
        root = word[: word.rindex("ie")]
        return (root + "y" if len(root) > 1 else root + "ie")[:6]  # studies, movie(s); died
    if word.endswith("s") and not word.endswith("ss"):
        word = word[:-1]
    root = word.removesuffix("ing" if word.endswith("ing") else "ed")
    # Not "string" or "speed", nor "oing": `_postings` needs a lone letter to be written alone.
    if 1 < len(root) < len(word) and _VOWEL.search(root) and not word.endswith("eed"):
        if _SHORT_SYLLABLE.fullmatch(root):
            root += "e"  # hoping
        elif len(root) > 3 and root[-1] == root[-2] and root[-1] not in "flsz":
            root = root[:-1]  # hopping
        word = root
    elif word.endswith("e") and not _SHORT_SYLLABLE.fullmatch(word[:-1]):
        word = word[:-1]  # cache joins caching and box(es) box, but plane stays apart from plan
    if word.endswith(("us", "ias")):
        word = word[:-1]  # "virus" lost its s as "menus" did, so "viruses" must lose it too
    return word[:6]


def _query_terms(query: str) -> list[str]:
    words = _words(_CLITIC.sub("", query))
    shouted = query.isupper() and len(words) > 2
    kept: list[str] = []
    terms: list[str] = []
    for word in words:
        # Capitals make a stop word a name in "WHO report" and "type I", but not in "can I".
        named = not shouted and (len(word) > 1 or bool(kept))
        kept = [
            _stem(spelling)
            for spelling in _spellings(word)
            if spelling.lower() not in _STOP_WORDS or (named and spelling.isupper())
        ]
        terms += kept
    return terms or tokenize(query)


# ---- Scoring ------------------------------------------------------------------------------------


class TermScore(NamedTuple):
    """What one query term adds to one passage's score."""

    term: str
    count: int  # type: ignore[assignment]  # f; the name hides tuple.count
    idf: float
    length_factor: float  # 1 - b + b * dl / avgdl
    contribution: float


class BM25:
    """An index of passages that any number of threads may query.

    score = sum of idf * f * (k1 + 1) / (f + k1 * (1 - b + b * dl / avgdl))
    idf   = ln(1 + (N - n + 0.5) / (n + 0.5))

    The sum takes each distinct query term once. The term occurs f times in the passage, and in n
    of the N passages. This is Okapi BM25 with Lucene's IDF, which is never negative.

    dl is the passage's length and avgdl the mean length. With your own `tokenize`, dl counts
    terms. With ours it counts words, plus the characters of scripts without spaces, so the extra
    terms that one word yields (maxAge, max, age) do not make a passage longer.
    """

    def __init__(
        self,
        passages: Iterable[str],
        *,
        k1: float = 1.5,
        b: float = 0.75,
        tokenize: Callable[[str], Iterable[str]] = tokenize,
    ) -> None:
        if isinstance(passages, str):
            raise ValueError("passages must be a list of strings, not one string")
        if not 0 <= k1 < math.inf:
            raise ValueError(f"k1 must be a finite number, 0 or more, not {k1!r}")
        if not 0 <= b <= 1:
            raise ValueError(f"b must be from 0 to 1, not {b!r}")
        self._k1 = k1
        self._tokenize = None if tokenize is _OUR_TOKENIZE else tokenize
        if self._tokenize:
            self._terms = [list(tokenize(passage)) for passage in passages]
            self._counts = [Counter(terms) for terms in self._terms]
            lengths = [len(terms) for terms in self._terms]
        else:
            texts, alphabet = _normalise(passages)
            lengths = [_count_words(text) for text in texts]
            if _UNSPACED.search("".join(alphabet)):
                lengths = [n + len("".join(_UNSPACED.findall(t))) for n, t in zip(lengths, texts)]
            # All passages in one string, each between two spaces of its own and ending at _ends[i].
            self._text = f" {'  '.join(texts)} "
            self._ends = list(accumulate(len(text) + 2 for text in texts))
            # The same string, offset for offset, in lower case and without accents.
            texts = _translate(texts, {char: _bare(char) for char in alphabet})
            self._bare = f" {'  '.join(texts)} ".encode().lower().decode()
        avgdl = sum(lengths) / len(lengths) if any(lengths) else 1
        self._length_factors = [1 - b + b * dl / avgdl for dl in lengths]

    def terms(self, query: str) -> list[str]:
        """Return a query's terms in order. Ours drops English stop words, unless all are such."""
        return list((self._tokenize or _query_terms)(query))

    def scores(self, query: str) -> list[float]:
        """Return each passage's score, in order. It is 0.0 where no term is shared."""
        return [math.fsum(part.contribution for part in parts) for parts in self.explain(query)]

    def explain(self, query: str) -> list[list[TermScore]]:
        """Return the parts of each passage's score. `math.fsum` of them is the score, exactly."""
        N, k1 = len(self._length_factors), self._k1
        parts: list[list[TermScore]] = [[] for _ in range(N)]
        for term in dict.fromkeys(self.terms(query)):
            postings = self._postings(term)
            n = len(postings)
            idf = math.log(1 + (N - n + 0.5) / (n + 0.5))
            for passage, f in postings.items():
                factor = self._length_factors[passage]
                contribution = idf * f * (k1 + 1) / (f + k1 * factor)
                parts[passage].append(TermScore(term, f, idf, factor, contribution))
        return parts

    def _phrases(self, query: str) -> dict[str, set[int]]:
        """For contextual mode: map each pair of adjacent query words to the passages with it.

        Pairs of two stop words are left out, and the second word counts by its first five letters.
        Without spaces, a phrase is any three characters of Chinese or Japanese, or six of Thai.
        """
        if self._tokenize:
            terms = self.terms(query)
            pairs: dict[tuple[str, str], set[int]] = {pair: set() for pair in zip(terms, terms[1:])}
            for i, passage in enumerate(self._terms):
                for pair in pairs.keys() & zip(passage, passage[1:]):
                    pairs[pair].add(i)
            return {f"{first} {second}": found for (first, second), found in pairs.items()}
        words = ["".join(map(_bare, word)).rstrip(".") for word in _words(query)]
        phrases = {}
        for first, second in dict.fromkeys(zip(words, words[1:])):
            phrase = f"{first} {second[:5]}"
            if first and second and {first, second} - _STOP_WORDS and not _UNSPACED.search(phrase):
                ends = "" if len(second) > 3 else " ."  # "vitamin d" is not "vitamin dose"
                phrases[phrase] = set(self._occurrences(f" {phrase}", ends))
        runs = [(run, 6 if run < "\u3000" else 3) for run in _UNSPACED.findall(" ".join(words))]
        grams = [run[i : i + size] for run, size in runs for i in range(len(run) - size + 1)]
        return phrases | {gram: set(self._occurrences(gram)) for gram in dict.fromkeys(grams)}

    def _postings(self, term: str) -> dict[int, int]:
        """Map each passage that holds `term` to its count there.

        Tokenizing every passage gives the same counts, and takes several times as long. A term is
        part of its word, so search for it, and tokenize only the words where it turns up.
        """
        if self._tokenize:
            return {i: counts[term] for i, counts in enumerate(self._counts) if term in counts}
        if _UNSPACED.match(term):
            # Every occurrence counts, so a query shorter than a pair or a 4-gram matches as well.
            return self._occurrences(term)
        stem = term[:-1] if len(term) > 2 and term[-1] in "ey" else term
        probe, text = "".join(map(_bare, stem)), self._text
        lone = len(term) == 1 and term.isascii() and term.isalpha()
        postings: dict[int, int] = {}
        counts: dict[str, int] = {}  # for each word met so far, how often it yields the term
        start = 0
        while (hit := self._bare.find(probe, start)) >= 0:
            # No term starts between two small letters, and no lone letter comes before one.
            inside = text[hit - 1].islower() and text[hit].islower()
            if inside or (lone and text[hit + 1].islower()):
                start = hit + 1
                continue
            start = text.find(" ", hit)
            word = text[text.rfind(" ", 0, hit) + 1 : start]
            if word not in counts:
                counts[word] = [*map(_stem, _spellings(word))].count(term)
            if counts[word]:
                passage = bisect(self._ends, hit)
                postings[passage] = postings.get(passage, 0) + counts[word]
        return postings

    def _occurrences(self, probe: str, ends: str = "") -> Counter[int]:
        """Count `probe` in each passage; with `ends`, only before one of those characters."""
        postings: Counter[int] = Counter()
        hit = -1
        while (hit := self._bare.find(probe, hit + 1)) >= 0:
            if not ends or self._bare[hit + len(probe)] in ends:
                postings[bisect(self._ends, hit)] += 1
        return postings


_OUR_TOKENIZE = tokenize  # BM25.__init__ has a parameter of the same name
_NOT_SPACE = bytes(32 if c in b" .+#" else ord("x") for c in range(256))


def _count_words(text: str) -> int:
    # Counting the starts of words is faster than len(text.split()), which builds each one.
    return f" {text}".encode().translate(_NOT_SPACE).count(b" x")


def above_threshold(scores: Sequence[float], fraction: float = 0.5) -> list[int]:
    """Return the positions that score at least `fraction` of the best, best first.

    Ties go to the earlier position. When nothing scores above zero, nothing is returned.
    """
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be from 0 to 1, not {fraction!r}")
    best = max(scores, default=0.0)
    kept = [i for i, score in enumerate(scores) if best > 0 and score >= fraction * best]
    return sorted(kept, key=lambda i: -scores[i])
