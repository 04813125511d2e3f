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

import functools
import math
import re
import unicodedata
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, chain
from typing import Literal, NamedTuple

__version__ = "0.5.0"
__all__ = ["BM25", "TermScore", "above_threshold", "tokenize"]

# ---- The formula and the threshold --------------------------------------------------------------

K1 = 1.5


def worth(idf: float, f: int, length_factor: float, k1: float = K1) -> float:
    """Return what one term adds to one passage's score. `BM25` explains the symbols."""
    return idf * f * (k1 + 1) / (f + k1 * length_factor)


class BM25:
    """An index of passages that any number of threads may query.

    score = sum of idf * f * (k1 + 1) / (f + k1 * (1 - b + b * dl / avgdl))
    idf   = ln(1 + (N - n + 0.5) / (n + 0.5))

    The sum takes each distinct term of `terms(query)` once. The term occurs f times in the
    passage, and in n of the N passages. dl is the passage's entry in `lengths` (see `_length`),
    and avgdl is their mean. This is Okapi BM25 with Lucene's IDF, which is never negative.
    If the query has a word in pieces, as in "7,200", then "7200" also counts toward the f of each.
    The terms of one typed word share one word's idf: see `_WordIndex.shares`.

    With your own `tokenize`, dl is the number of terms, and a query keeps all of its terms.
    So `lambda text: tokenize(text)` scores differently from the default, which knows about words.

    For contextfilter.py and its package: the passages may be a `Source`, and a subclass may add
    passages and terms in `postings`, which `scores` and `explain` go by.
    """

    def __init__(
        self,
        passages: Iterable[str] | Source,
        *,
        k1: float = K1,
        b: float = 0.75,
        tokenize: Callable[[str], Iterable[str]] | None = None,
    ) -> None:
        if isinstance(passages, str):
            raise ValueError("passages must be a list of strings, not one string")
        if not 0 <= k1 < math.inf:
            raise ValueError(f"k1 must be a finite number, 0 or more, not {k1!r}")
        if not 0 <= b <= 1:
            raise ValueError(f"b must be from 0 to 1, not {b!r}")
        texts = [] if isinstance(passages, Source) else passages
        if tokenize is None or tokenize is _OUR_TOKENIZE:
            self._index: _InvertedIndex = _OurIndex(texts)
        else:
            self._index = _InvertedIndex(texts, tokenize)
        if isinstance(passages, Source):
            self._index.source, self._index.lengths = passages, passages.lengths
        self.lengths = self._index.lengths
        avgdl = sum(self.lengths) / (len(self.lengths) or 1)
        self._length_factors = {dl: 1 - b + b * dl / (avgdl or 1) for dl in set(self.lengths)}
        self._k1 = k1

    def scores(self, query: str) -> list[float]:
        """Return each passage's score, in order. It is 0.0 where no term is shared."""
        return self.total(self.contributions(query).values())

    def contributions(self, query: str) -> dict[str, dict[int, float]]:
        """Return what each term adds to each passage that holds it."""
        found = self.postings(query)
        k1, factor, dl = self._k1, self._length_factors, self.lengths
        return {
            term: {i: worth(idf, f, factor[dl[i]], k1) for i, f in found[term].items()}
            for term, idf in self.idfs(query, found).items()
        }

    def idfs(self, query: str, found: _Matches) -> dict[str, float]:
        """Return the idf of each term that some passage holds, times the term's share."""
        N, ns = len(self.lengths), {term: len(postings) for term, postings in found.items()}
        idfs = {term: math.log(1 + (N - n + 0.5) / (n + 0.5)) for term, n in ns.items() if n}
        shares = self._index.shares(query, idfs)
        return {term: idf * shares.get(term, 1) for term, idf in idfs.items()}

    def total(self, contributions: Iterable[Mapping[int, float]]) -> list[float]:
        parts = defaultdict(list)
        for own in contributions:
            for passage, part in own.items():
                parts[passage].append(part)
        scores = [0.0] * len(self.lengths)
        for passage, each in parts.items():
            scores[passage] = math.fsum(each)  # sum() rounds differently from Python 3.12 on.
        return scores

    def terms(self, query: str, *, starts: bool = True) -> list[str]:
        """Return a query's terms in order.

        Ours drops stop words, unless nothing else is left, and may add stand-ins (`starts`).
        """
        return self._index.terms(query, starts)

    def postings(self, query: str) -> dict[str, Mapping[int, int]]:
        """Return {term: {passage: f}} for the query's terms and the passages that hold them."""
        return self._index.postings_of(self.terms(query), query)

    def postings_of(self, terms: Iterable[str], query: str) -> dict[str, Mapping[int, int]]:
        """For contextfilter.py and its package: `postings`, of terms that another index chose."""
        return self._index.postings_of(terms, query)

    def occurrences(self) -> Mapping[str, list[int]]:
        """Return what a `Source` stores: each term's passages, once for each time it occurs."""
        return self._index.occurrences()

    def explain(self, query: str, only: Sequence[int] | None = None) -> list[list[TermScore]]:
        """Return the parts of each score, or `only` of some. Their `math.fsum` is the score."""
        passages = range(len(self.lengths)) if only is None else only
        parts: list[list[TermScore]] = [[] for _ in passages]
        found = self.postings(query)
        for term, idf in self.idfs(query, found).items():
            for own, i in zip(parts, passages):
                if f := found[term].get(i):
                    factor = self._length_factors[self.lengths[i]]
                    own.append(TermScore(term, f, idf, factor, worth(idf, f, factor, self._k1)))
        return parts

    def phrases(self, query: str, among: Iterable[int] | None = None) -> list[set[int]]:
        """Return, for each distinct pair of adjacent query words, the passages that hold it."""
        return self._index.phrases(query, set(range(len(self.lengths)) if among is None else among))

    def holds(self, word: str) -> bool:
        """Say whether a word would score, as a query of its own. A stop word counts as held."""
        return self._index.is_empty(word) or any(map(self._index.postings, self.terms(word)))


def above_threshold(scores: Sequence[float], fraction: float = 0.5) -> list[int]:
    """Return the positions that score at least `fraction` of the best, best first.

    Ties go to the earlier position. When nothing scores above zero, nothing is returned.
    """
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be from 0 to 1, not {fraction!r}")
    best = max(scores, default=0.0)
    least = fraction * best
    kept = [i for i, score in enumerate(scores) if score >= least] if best > 0 else []
    return sorted(kept, key=lambda i: -scores[i])


class TermScore(NamedTuple):
    """What one query term adds to one passage's score."""

    term: str
    count: int  # type: ignore[assignment]  # f; the name hides tuple.count
    idf: float  # times the term's share, if its typed word has several terms
    length_factor: float  # 1 - b + b * dl / avgdl
    contribution: float


# ---- The inverted index -------------------------------------------------------------------------

_Postings = Mapping[int, int]  # {passage: f}, for the passages that hold a term
_Matches = dict[str, _Postings]  # the postings of each term


class Source(Sequence[str]):
    """Passages that were indexed earlier, by `BM25.occurrences`. Few texts are ever asked for."""

    lengths: list[int]

    def postings(self, term: str) -> _Postings:
        raise NotImplementedError


class _InvertedIndex:
    """For each term, the passages that hold it and how often. It works with any tokenizer.

    >>> _InvertedIndex(["cat cat dog", "dog"], str.split).inverted
    {'cat': {0: 2}, 'dog': {0: 1, 1: 1}}
    """

    source: Source | None = None  # It takes the place of the passages.

    def __init__(self, passages: Iterable[str], tokenize: Callable[[str], Iterable[str]]) -> None:
        self.tokenize = tokenize
        self.passages = [list(tokenize(passage)) for passage in passages]
        self.lengths = [len(terms) for terms in self.passages]
        self.inverted: dict[str, dict[int, int]] = {}
        for passage, terms in enumerate(self.passages):
            for term, f in Counter(terms).items():
                self.inverted.setdefault(term, {})[passage] = f

    def terms(self, query: str, starts: bool = True) -> list[str]:
        return list(self.tokenize(query))

    def postings(self, term: str) -> _Postings:
        return self.source.postings(term) if self.source else self.inverted.get(term, {})

    def occurrences(self) -> Mapping[str, list[int]]:
        return {term: list(Counter(own).elements()) for term, own in self.inverted.items()}

    def shares(self, query: str, idfs: dict[str, float]) -> dict[str, float]:
        return {}

    def postings_of(self, terms: Iterable[str], query: str) -> _Matches:
        return {term: self.postings(term) for term in terms}

    def phrases(self, query: str, among: set[int]) -> list[set[int]]:
        asked = self.terms(query)
        found: dict[tuple[str, str], set[int]] = {pair: set() for pair in zip(asked, asked[1:])}
        for passage in among:
            source = self.source
            terms = list(self.tokenize(source[passage])) if source else self.passages[passage]
            for pair in found.keys() & zip(terms, terms[1:]):
                found[pair].add(passage)
        return list(found.values())

    def is_empty(self, word: str) -> bool:
        return not self.terms(word)


# ---- The tokenizer: normalise, cut into words, spell each word, stem ----------------------------

_IN_WORDS = ".+#%,:/_-"  # Other punctuation ends a word. 3.9, C++, %j and Wi-Fi need these.
_RUN = re.compile(f"[^ {_IN_WORDS}]+")
_LINE_END = r"(?<=\w.)[ \t]*\r?\n[ \t]*"  # with the spaces around it, after a letter and a hyphen
BROKEN_LINE = re.compile(f"[-\xad\u2010]{_LINE_END}")  # ther-(newline)mocouple, soft hyphen or not
_SLICE = re.compile("(?s).{1,40}[^ ]{0,1960}")  # a few whole words, and at most 2,000 characters
_NOT_IN_PHRASES = re.compile("[%,:/_-]")
# Marks that writers may leave out: accents that no letter absorbed (as for Russian stress),
# Hebrew points, Arabic vowels and tatweel, variation selectors.
_OPTIONAL_MARK = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]")
_ACCENTS = re.compile("[\u0300-\u036f]*")
# Letters that writers exchange: Turkish i, Russian yo, Arabic and Persian alef, teh, yeh and kaf.
_SAME_LETTER = dict(
    zip(
        "\u0130\u0131\u0401\u0451\u0622\u0623\u0625\u0629\u0649\u06cc\u06a9",
        "\u0049\u0069\u0415\u0435\u0627\u0627\u0627\u0647\u064a\u064a\u0643",
    )
)

_CJK = "\u3005-\u3007\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_THAI = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # with Lao, Myanmar and Khmer
UNSPACED_CHARS = _CJK + _THAI  # for a character class: scripts with no space between words
_HANGUL = "\uac00-\ud7a3"
_OTHER = f"[^{UNSPACED_CHARS}{_HANGUL} {_IN_WORDS}]"  # not \w, which leaves out Indic vowel signs
_UNSPACED = re.compile(f"[{UNSPACED_CHARS}][{UNSPACED_CHARS}]*")  # quicker than with "+"
# It ends at a space, a long dash or CJK punctuation. A run of the three scripts may be many words.
_TYPED_WORD = re.compile(rf"[^\s\u2014\u3001-\u303f{UNSPACED_CHARS}{_HANGUL}]+")
_PLAIN_WORD = re.compile("[A-Z]?[a-z]+|[0-9]+")  # It has one spelling.
_SCRIPT_RUN = re.compile(
    rf"""([{_CJK}]+) | ([{_THAI}]+) | ([{_HANGUL}]+)
    | ( {_OTHER}+                            # or letters and digits of any other script,
        (?: (?<=\d) \. (?=\d) {_OTHER}+ )*   # with any points between digits: 3.9.18,
        (?: \+\+                             # and perhaps the end of C++,
          | (?<=[A-Za-z]) (?<![A-Za-z\d].) \#  # or of C#, after one letter only: not page#top
        )?
      )""",
    re.VERBOSE,
)
_COMPOUND = re.compile(
    rf"""( % | (?<![\w-]) --? )?                # perhaps the sign of an option: %j, -j, --jobs
         ( {_OTHER}+ (?: [.,:/_-] {_OTHER}+ )* )  # pieces, with one mark between each two
    """,
    re.VERBOSE,
)
_BETWEEN_PIECES = re.compile(
    r"""[,:/_-]                   # any such mark,
        | (?<!\d) \. | \. (?!\d)  # but a point only if it is not between digits, as in 3.9
    """,
    re.VERBOSE,
)
_JOINT = re.compile(  # where a word comes apart without punctuation
    r"""  (?<=[a-z])     (?=[A-Z])          # max|Age
        | (?<=[A-Z])     (?=[A-Z][a-z]{2})  # HTTP|Server, but not UR|Ls
        | (?<=[^\d.]{2}) (?=\d)             # python|3.9. It takes two letters, so H1N1 stays whole.
        | (?<=\d)   (?=[^\d.+] (?![\d.+]))  # 500|mg, 37|m
        | (?<=^[vV])     (?=\d)             # v|2
    """,
    re.VERBOSE,
)
_ARABIC_ARTICLE = re.compile(  # Arabic joins "the" to its noun.
    r"""^(?: [\u0648\u0628\u0643\u0641]? \u0627\u0644  # al-, perhaps after wa-, bi-, ka- or fa-
           | \u0644\u0644                              # lil-, which is li- and al-
         ) (?=..)                                      # Two letters must remain.
    """,
    re.VERBOSE,
)
# One vowel, and after it one consonant: hop(e), plan(e), us(e).
_SHORT_SYLLABLE = re.compile("[^aeiou]*[aeiou][^aeiouwxy]")
_DOUBLED = re.compile(r"..([^flsz])\1$")  # hopp(ing), but not add(ed) or fill(ed)
_VOWEL = re.compile("[aeiouy]")
# Where the rules for a final s would join two words (news, new) or part one (buses, bus).
_ODD_PLURALS = {
    "buses": "bus",
    "busses": "bus",
    "gases": "gas",
    "lenses": "lens",
    "lens": "lens",
    "news": "news",
    "goods": "goods",
    "odds": "odds",
    "windows": "windows",
}
_SUFFIX = re.compile(  # "at" and "iv" are what `_strip_ending` leaves of "ate" and "ive".
    """  (?<=[a-z]{6}) (?: ation | ator | ativ | at | ion | iv | ment | ly | er | or ) $
       | (?<=[a-z]{5}) (?: ement | ely ) $  # with their e, since "manage" loses its own
    """,
    re.VERBOSE,
)
_CYRILLIC_VOWELS = "аеиоуыэюяьйіїє"  # Most endings are made of these.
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
_CLITIC = re.compile(
    r"""  \b \w+ n['\u2019]t \b                        # all of "doesn't"
        | (?<=\w) ['\u2019] (?:s|t|d|m|re|ve|ll) \b    # the end of "otter's" or "we've"
    """,
    re.VERBOSE | re.IGNORECASE,
)
_KNOW = "(?: know | understand | find[ ]out | explain | describe | remember | ask )"
FRAME = re.compile(  # It only frames a question. It takes a phrase, as "show" may be a subject.
    rf"""(?<![^\s,]) (?! (?<=\w[ ]) (?-i:[A-Z]) \w )  # A capital inside a sentence starts a name.
        (?: please | kindly | thank[ ]you | thanks(?![ ]\w) | (?:hi|hello|hey)(?=[,!])
          | how [ ] (?:much|many)
          | (?:tell|show|give|remind|help|let|explain[ ]to) [ ] (?-i:me|us) (?:[ ]{_KNOW})?
          | (?:can|could|would|do|does) [ ] (?:you|anyone|someone) (?:[ ]please)? [ ] {_KNOW}
          | (?:like|want|need|trying) [ ]to[ ] {_KNOW}
          | (?:{_KNOW}|wonder|wondering|curious) (?= [ ] (?:how|wh[aeioy]\w*|if) \b )
        ) (?= [.,:;?!]* (?:\s|$) )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BESIDE_NUMBER = re.compile(  # In a query, a number in groups is a word of its own.
    r"""  (?<=\d,\d{3}) [-/]      # 7,200|rpm
        | [-/] (?=\d{1,3},\d{3})  # 500|1,000
    """,
    re.VERBOSE,
)


def tokenize(text: str) -> list[str]:
    """Return the terms of `text`, in order. Stop words stay: only a query loses them.

    >>> tokenize("Caches in C++ use maxAge")
    ['cach', 'in', 'c++', 'use', 'maxag', 'max', 'age']
    >>> tokenize("大桥长"), tokenize("internet café")
    (['大', '大桥', '桥', '桥长', '长'], ['internet', 'intern*', 'café', 'cafe*'])
    """
    words = _normalise(text).split()
    return _terms([form for word in words for form in _spellings(word) + _compounds(word)])


_OUR_TOKENIZE = tokenize  # BM25.__init__ has a parameter of the same name


def _normalise(text: str) -> str:
    """Give one form to what looks alike, and turn whatever ends a word into a space.

    >>> _normalise("Straße, oﬃce (３.９)")
    'Strasse, office  3.9 '
    """
    text = BROKEN_LINE.sub("-", text)
    text = _unicode_form("NFKC", text)  # unites composed, decomposed, full-width, ligature forms
    return text.translate({ord(char): _usual_form(char) for char in set(text)})


def _unicode_form(form: Literal["NFC", "NFKC"], text: str) -> str:
    # Python sorts a run of combining marks in quadratic time, and one mark slows all of a text.
    return "".join([unicodedata.normalize(form, part) for part in _SLICE.findall(text)])


@functools.lru_cache(4096)  # Like the cache of `_bare_letter`, it holds single characters only.
def _usual_form(char: str) -> str:
    """Return what stands for a character: itself, other letters, a space or nothing."""
    if char.isascii():
        return char if char.isalnum() or char in _IN_WORDS else " "
    if char == "\u2010":
        return "-"
    kind = unicodedata.category(char)
    if kind[0] not in "LMN":
        # Format characters, such as a soft hyphen, sit inside words. U+200B sits between them.
        return "" if kind == "Cf" and char != "\u200b" else " "
    if kind == "Nd":
        return str(int(char))
    char = _SAME_LETTER.get(char, char)
    # Spell out ß as ss now, so that changing case later moves no offset.
    return _OPTIONAL_MARK.sub("", char.casefold() if len(char.casefold()) > 1 else char)


def _terms(forms: list[str]) -> list[str]:
    """Return each form's stem, and then a long stem's start or a short one without its accents."""
    terms = []
    for form in forms:
        stem = _stem(form)
        terms += [stem, *(_start(stem) or [bare + "*" for bare in _unaccented(form)])]
    return terms


def _spellings(word: str) -> list[str]:
    """Return what a reader might type to find a word, or a stretch of text without spaces.

    Each spelling comes from one run of one script, so none reaches across punctuation.

    >>> _spellings("Wi-Fi"), _spellings("GPU서울에서"), _spellings("ราคาต")
    (['wi', 'fi'], ['gpu', '서울에서', '서울'], ['ราคา', 'าคาต'])
    """
    found = []
    for cjk, thai, hangul, other in _SCRIPT_RUN.findall(word):
        if cjk:
            found += _characters_and_pairs(cjk)
        elif thai:
            found += [thai[i : i + 4] for i in range(max(1, len(thai) - 3))]
        elif hangul:
            # Particles attach to the end of a noun, and most nouns have two syllables.
            found += [hangul, hangul[:2]] if len(hangul) > 2 else [hangul]
        else:
            found += _whole_and_parts(other)
    return found


def _characters_and_pairs(run: str) -> list[str]:
    """Return every pair, and each ideograph, which can be a word. A kana is only a sound.

    >>> _characters_and_pairs("カメは亀"), _characters_and_pairs("の")
    (['カメ', 'メは', 'は亀', '亀'], ['の'])
    """
    found = []
    for i, char in enumerate(run):
        if not "\u3041" <= char <= "\u30ff" or len(run) == 1:
            found.append(char)
        if i + 1 < len(run):
            found.append(run[i : i + 2])
    return found


def _whole_and_parts(run: str) -> list[str]:
    """Return a run of letters and digits, and then its parts if it has a `_JOINT`.

    >>> [_whole_and_parts(run) for run in ["maxAge", "3.9.18", "WHO"]]
    [['maxage', 'max', 'age'], ['3.9.18', '3.9'], ['who', 'WHO']]
    """
    parts = _JOINT.split(run)
    found = list(map(_fold, [run, *parts] if len(parts) > 1 else parts))
    if found[-1].count(".") > 1:
        found.append(".".join(found[-1].split(".")[:2]))
    return found + _as_name(run)


def _as_name(word: str) -> list[str]:
    """Return a stop word in capitals as a term of its own: WHO, IT, vitamin A."""
    return [word] if word.isupper() and word.lower() in _STOP_WORDS else []


def _compounds(word: str, runs: tuple[int, ...] = (2, 3)) -> list[str]:
    """Return pieces that punctuation joins, written closed: the whole, and runs of a few pieces.

    >>> [_compounds(word) for word in ["Wi-Fi", "U.K.", "60,000-mile", "--no-ff", "%J", "1-5"]]
    [['wifi'], ['uk'], ['60000mile', '60000', '000mile'], ['--noff', 'noff'], ['%J'], []]
    """
    found = []
    for sign, compound in [] if word.isalnum() else _COMPOUND.findall(word):
        pieces = _BETWEEN_PIECES.split(compound)
        whole = "".join(pieces)
        if sign and whole[0].isalpha():
            found.append(sign + (whole if len(whole) == 1 else _fold(whole)))  # -d is not -D
        for n in dict.fromkeys([max(2, len(pieces)), *runs]):  # each size once, the whole first
            for i in range(len(pieces) - n + 1):
                found += _close(pieces[i : i + n])
    return found


def _close(pieces: list[str]) -> list[str]:
    """Return the pieces as one word. A short number stays open, or 1-5 and 1,5 would be 15."""
    word = "".join(pieces)
    return [] if len(word) <= 3 and word.isdigit() else [_fold(word), *_as_name(word)]


def _fold(word: str) -> str:
    """Drop a word's case, a long word's accents, and the Arabic article."""
    word = word.casefold()
    if word.isascii():
        return word
    # In a short word the accent is often all that tells two meanings apart, as in Vietnamese.
    if len(word.removesuffix("s")) >= 5:
        word = _bare(word)
    return _ARABIC_ARTICLE.sub("", word)


def _bare(text: str) -> str:
    """Return `text` in lower case and without accents: "Crème" becomes "creme"."""
    return text.lower() if text.isascii() else "".join(map(_bare_letter, text))


@functools.lru_cache(4096)
def _bare_letter(char: str) -> str:
    parts = unicodedata.normalize("NFD", char.casefold())  # a letter, and then any marks
    return parts[0] if _ACCENTS.fullmatch(parts, 1) else char.casefold()


def _stem(word: str) -> str:
    """Strip an ending, and then a suffix that makes one English word of another.

    >>> [_stem(word) for word in "configured configuration internal internet".split()]
    ['configur', 'configur', 'internal', 'internet']

    A stem is the start of its word, but a final "e" or "y" may stand for an "i", as in "hoping" and
    "studies". `_SearchIndex` relies on that.
    """
    stem = _strip_ending(word)
    return _SUFFIX.sub("", stem) if len(stem) > 6 else stem


def _strip_ending(word: str) -> str:
    """Strip an English plural or verb ending, or the final vowels of a Cyrillic word.

    The forms of a word must meet, though not always in a real word:

    >>> [_strip_ending(word) for word in "movie movies died virus viruses книгою".split()]
    ['movy', 'movy', 'die', 'viru', 'viru', 'книг']
    """
    if len(word) < 4 or _NOT_A_WORD.search(word):
        return word
    if word[-1] not in "sdge":  # Every English ending below ends in one of these.
        return word[:4] + word[4:].rstrip(_CYRILLIC_VOWELS)
    if word in _ODD_PLURALS:
        return _ODD_PLURALS[word]
    if word.endswith(("ies", "ied", "ie")):
        root = word[: word.rindex("ie")]
        return root + ("y" if len(root) > 1 else "ie")
    if not word.endswith("ss"):
        word = word.removesuffix("s")
    word = _strip_verb_ending(word)
    # "virus" lost its s as "menus" did, so "viruses" must lose it too.
    return word[:-1] if word.endswith(("us", "ias")) else word


def _strip_verb_ending(word: str) -> str:
    """Strip "ing", "ed" or "e". A short syllable has its "e" in every form: plane is not plan.

    >>> [_strip_verb_ending(word) for word in "cache caching hope hoping hopping string".split()]
    ['cach', 'cach', 'hope', 'hope', 'hop', 'string']
    """
    if word.endswith("e"):
        return word if _SHORT_SYLLABLE.fullmatch(word[:-1]) else word[:-1]
    root = word.removesuffix("ing" if word.endswith("ing") else "ed")
    if not (1 < len(root) < len(word) and _VOWEL.search(root)) or word.endswith("eed"):
        return word  # It has no ending, or only seems to: "string", "speed".
    if _SHORT_SYLLABLE.fullmatch(root):
        return root + "e"
    return root[:-1] if _DOUBLED.search(root) else root


def _start(stem: str) -> list[str]:
    """Return a long word's first six letters as a term, to stand for its forms in any language."""
    if len(stem) < 6 or _NOT_A_WORD.search(stem) or stem[0] in "-%":
        return []
    return [stem[:6] + "*"]


def _unaccented(form: str) -> list[str]:
    """Return a Latin word's stem without accents, if it has any. "à" and "má" need theirs."""
    bare = _bare(form)
    return [_stem(bare)] if bare.isascii() and not form.isascii() and len(form) > 2 else []


def _query_forms(query: str) -> list[str]:
    """Return a query's spellings, without stop words and without the runs inside a compound.

    >>> _query_forms("Can I see the WHO's 60-day-old reports?")
    ['see', 'WHO', '60', 'day', 'old', '60dayold', 'reports']
    """
    text = _normalise(_CLITIC.sub("", FRAME.sub("", query)))
    words = _BESIDE_NUMBER.sub(" ", text).split()  # "Bob's 7,200-rpm disk" is "Bob 7,200 rpm disk".
    shouted = query.isupper() and len(words) > 2
    kept: list[str] = []
    forms = []
    for word in words:
        # Capitals make a stop word a name in "WHO report" and "type I", but not in "can I".
        named = not shouted and (len(word) > 1 or bool(kept))
        kept = [
            spelling
            for spelling in _spellings(word) + _compounds(word, runs=())
            if spelling.lower() not in _STOP_WORDS or (named and spelling.isupper())
        ]
        forms += kept
    return forms


def _length(text: str) -> int:
    """Return dl for a normalised text: its runs of letters and digits, marks included.

    Each character of a script without spaces adds one more. The extra terms that a word yields
    (maxAge, max, age) add nothing, or text full of identifiers would count as longer than it is.

    >>> _length("Set maxAge to 3.9 seconds."), _length("大桥 GPU")  # 3 and 9 are two runs
    (6, 4)
    """
    return len(_RUN.findall(text)) + sum(map(len, _UNSPACED.findall(text)))


class _WordIndex(_InvertedIndex):
    """The inverted index with our tokenizer, which tells a query from a passage."""

    def __init__(self, passages: Iterable[str]) -> None:
        self.texts = [_normalise(passage) for passage in passages]
        self.lengths = [_length(text) for text in self.texts]
        self.inverted = {term: Counter(own) for term, own in self.occurrences().items()}

    def terms(self, query: str, starts: bool = True) -> list[str]:
        forms = _query_forms(query)
        asked = self.with_stand_ins(forms) if starts else list(map(_stem, forms))
        return asked or [term for term in tokenize(query) if term[-1] != "*"]

    def with_stand_ins(self, forms: Iterable[str]) -> list[str]:
        """Ask for each word as typed, and if no passage has it, also for what may stand in for it.

        So "internet" finds "internal", "cafe" finds "café" and "Zoë" finds "Zoe", but only then.
        A start outside ASCII is always asked for, since `_stem` knows few endings there.
        """
        terms = []
        for form in forms:
            terms.append(stem := _stem(form))
            start = _start(stem)
            if (start and not stem.isascii()) or not self.postings(stem):
                stand_ins = start or ([stem + "*"] if stem.isascii() else _unaccented(form))
                terms += [t for t in stand_ins if t not in _STOP_WORDS and self.postings(t)]
        return terms

    def shares(self, query: str, idfs: dict[str, float]) -> dict[str, float]:
        """share = the largest idf among a typed word's terms / the sum of their idfs

        So "ha", "proxy" and "haproxy" together weigh what "haproxy" does alone. Starts outside
        ASCII are shared out apart, since any word there earns twice. "cual" gets half a share for
        "cuál", as it may be another word. A term of several words takes its largest share.
        """
        typed = BROKEN_LINE.sub("-", FRAME.sub("", query))
        words = set(_TYPED_WORD.findall(_unicode_form("NFKC", typed)))
        plain = {word for word in words if _PLAIN_WORD.fullmatch(word)}
        shares = dict.fromkeys(self.with_stand_ins(set(map(_fold, plain)) - _STOP_WORDS), 1.0)
        for word in words - plain:
            forms = _query_forms(word)
            held = idfs.keys() & self.with_stand_ins(forms)
            starts = {term for term in held if term[-1] == "*" and not term.isascii()}
            halved = set(chain(*map(_unaccented, forms)))
            for terms in filter(None, [held - starts, starts]):
                own = [idfs[term] for term in terms]
                share = max(own) / math.fsum(own)
                for term in terms:
                    shares[term] = max(shares.get(term, 0), share / 2 if term in halved else share)
        return shares

    def postings_of(self, terms: Iterable[str], query: str) -> _Matches:
        """Count a passage that holds a query's word whole as holding each of its pieces too.

        Otherwise two pieces would outscore one whole. The pieces alone still earn their own terms,
        so "sea-level" finds "sea level". A passage with both spellings takes the larger f.

        >>> matches = BM25(["7200 rpm", "7,200 rpm", "7 of 200"]).postings("7,200")
        >>> {term: sorted(postings) for term, postings in matches.items()}
        {'7': [0, 1, 2], '200': [0, 1, 2], '7200': [0, 1]}
        """
        found = super().postings_of(terms, query)
        for _sign, word in _COMPOUND.findall(_BESIDE_NUMBER.sub(" ", _normalise(query))):
            pieces = _BETWEEN_PIECES.split(word)
            if len(pieces) > 1 or _JOINT.search(word):
                # Only what is asked for: a stop word is not, nor a short number such as 1-5 closed.
                for whole in sorted(found.keys() & map(_stem, _close(pieces))):
                    for piece in found.keys() & map(_stem, _spellings(word)):
                        found[piece] = Counter(found[piece]) | Counter(self.postings(whole))
        return found

    def occurrences(self) -> Mapping[str, list[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        for word, passages in self.words().items():
            terms = [term for term in tokenize(word) if not _UNSPACED.match(term)]
            # A term without spaces counts wherever it starts, even if it is shorter than a gram.
            for run in _UNSPACED.findall(word):
                for n in range(1, 5 if min(run) < "\u3000" else 3):
                    terms += [run[i : i + n] for i in range(len(run) - n + 1)]
            for term in terms:
                found[term] += passages
        return found

    def words(self) -> dict[str, list[int]]:
        """Return the distinct words, and each one's passages, once for each use."""
        places = defaultdict(list)
        for passage, text in enumerate(self.texts):
            for word in text.split():
                places[word].append(passage)
        return places

    def text(self, passage: int) -> str:
        return _normalise(self.source[passage]) if self.source else self.texts[passage]

    def phrases(self, query: str, among: set[int]) -> list[set[int]]:
        """Leave out pairs of two stop words. Without spaces, take 3 characters, or 6 of Thai."""
        text = _NOT_IN_PHRASES.sub(" ", _normalise(FRAME.sub("", query)))
        words = [word.rstrip(".") for word in text.split()]
        found = {}
        for first, second in zip(words, words[1:]):
            pair = _bare(f"{first} {second}")
            if first and second and set(pair.split()) - _STOP_WORDS and not _UNSPACED.search(pair):
                found[pair] = self.side_by_side(first, second, among)
        for run in _UNSPACED.findall(text):
            size = 6 if run < "\u3000" else 3
            for i in range(len(run) - size + 1):
                gram = run[i : i + size]
                likely = among.intersection(*map(self.postings, tokenize(gram)))
                found[gram] = {passage for passage in likely if gram in self.text(passage)}
        return list(found.values())

    def is_empty(self, word: str) -> bool:
        return word.lower() in _STOP_WORDS or not _query_forms(word)

    def side_by_side(self, first: str, second: str, among: set[int]) -> set[int]:
        """Of the passages that hold both words, return those where the second follows the first."""
        holders = [
            set[int]().union(*map(self.postings, self.terms(word)))
            for word in (first, second)
            if word.lower() not in _STOP_WORDS
        ]
        phrase = f" {_bare(first)} {_bare(second)[:5]}"  # five letters, so that endings may differ
        if len(second) <= 3:
            phrase += " "  # A short word must end there: "vitamin d" is not "vitamin dose".
        return {i for i in among.intersection(*holders) if phrase in self.phrase_text(i)}

    def phrase_text(self, passage: int) -> str:
        return f" {_bare(_NOT_IN_PHRASES.sub(' ', self.text(passage)))} ".replace(". ", "  ")


_OurIndex: type[_WordIndex] = _WordIndex

# ---- A faster index. Delete from here to the end, and every result stays the same ---------------

# The plain index tokenizes every word, though a query needs only a few. Searching for those makes
# one query several times as fast. The tests run this file with and without the section.


class _SearchIndex(_WordIndex):
    """The same postings, found when they are asked for.

    At first the search runs over the whole text. An index that is asked often lists its distinct
    words, and from then on searches only that list. It takes about 70 searches to repay that.
    """

    searches = 0
    # Made when first needed. `cached_property` would hold a lock, which a fork could leave shut.
    all_text: _Haystack | None = None
    all_words: tuple[_Haystack, list[list[int]]] | None = None
    shared: tuple[object, dict[str, float]] = None, {}  # a query with its idfs, and their shares

    def __init__(self, passages: Iterable[str]) -> None:
        self.texts = [_normalise_quickly(passage) for passage in passages]
        self.lengths = [_length_quickly(text) for text in self.texts]
        # Threads may race to fill these. They would store the same values.
        self.found: _Matches = {}
        self.phrase_texts: dict[int, str] = {}

    def shares(self, query: str, idfs: dict[str, float]) -> dict[str, float]:
        asked, shares = self.shared
        if asked != (query, idfs):
            shares = super().shares(query, idfs)
            self.shared = (query, idfs), shares
        return shares

    def postings(self, term: str) -> _Postings:
        postings = self.found.get(term)
        if postings is None:
            if len(self.found) > 30_000:  # A filter may live long, and be asked anything.
                self.found.clear()
            postings = self.source.postings(term) if self.source else self.search(term)
            self.found[term] = postings
        return postings

    def search(self, term: str) -> _Postings:
        if _UNSPACED.match(term):
            return {i: _count(term, text) for i, text in enumerate(self.texts) if term in text}
        self.searches += 1
        if self.searches <= 70:
            self.all_text = self.all_text or _Haystack(self.texts)
            return Counter(self.all_text.find(term))
        if not self.all_words:
            words = self.words()
            self.all_words = _Haystack(list(words)), list(words.values())
        haystack, places = self.all_words
        return Counter(chain.from_iterable(places[word] for word in haystack.find(term)))

    def text(self, passage: int) -> str:
        return _normalise_quickly(self.source[passage]) if self.source else self.texts[passage]

    def phrase_text(self, passage: int) -> str:
        if passage not in self.phrase_texts:
            text = self.text(passage).encode().translate(_PHRASE_BYTES).decode()
            self.phrase_texts[passage] = f" {_bare_quickly(text)} ".replace(". ", "  ")
        return self.phrase_texts[passage]


class _Haystack:
    """Normalised texts, in which to find the words that yield a term.

    Invariant: if a word yields a term, then `_closed(word)` holds `_closed(term)` without any final
    "*", or holds that with "i" for a final "e" or "y". So a search finds every word that can yield
    the term, and the tokenizer decides. For "study", it rejects "studio":

    >>> sorted(_Haystack(["Studies of a studio", "none", "stu-dy or study"]).find("study"))
    [0, 2, 2]
    """

    def __init__(self, texts: list[str]) -> None:
        self.text = " ".join([*texts, ""])
        self.ends = _ends(texts)
        self.forms: dict[str, list[str]] = {}  # of the words met so far
        # The same text, offset for offset, but bare, and with a hyphen for any mark that joins.
        bare = " ".join([*map(_bare_quickly, texts), ""])
        for mark in ".,:/_":
            bare = bare.replace(mark, "-")
        self.bare = bare
        # Closing a compound moves offsets, so the compounds are searched in a text of their own.
        self.compound_ends = [match.end() for match in _COMPOUND_TAIL.finditer(bare)]
        words = "".join([bare[bare.rfind(" ", 0, end) + 1 : end + 1] for end in self.compound_ends])
        self.closed = _closed(words)
        self.closed_ends = _ends(self.closed.split(" "))
        # `closed`, with a capital where a piece starts. Only there can a closed form start.
        self.capitals = _closed(words.encode("ascii", "replace").title().decode())

    def find(self, term: str) -> list[int]:
        """Return the position in `texts` of each word that yields `term`, once for each time."""
        probe = _closed(_bare(term.removesuffix("*")))
        ends: set[int] = set()
        forms = [probe]
        if len(probe) > 2 and probe[-1] in "ey":  # Few other words start as a long one does.
            forms = [probe[:-1]] if len(probe) > 4 else [probe, probe[:-1] + "i"]
        for form in forms:
            ends |= _word_ends(form, self.bare, self.text)
            for end in _word_ends(form, self.closed, self.capitals):
                ends.add(self.compound_ends[bisect(self.closed_ends, end)])
        words = [self.text[self.text.rfind(" ", 0, end) + 1 : end] for end in ends]
        counts = {word: self.count(term, word) for word in set(words)}
        found = []
        for end, word in zip(ends, words):
            found += [bisect(self.ends, end)] * counts[word]
        return found

    def count(self, term: str, word: str) -> int:
        """Return `tokenize(word).count(term)`. A term keeps its form's first two bare letters."""
        if word not in self.forms:
            self.forms[word] = _one_spelling(word) or _spellings(word) + _compounds(word)
        if term[-1] != "*":
            return [_stem(form) for form in self.forms[word] if form[:2] == term[:2]].count(term)
        first = _bare(term[:2])
        return _terms([form for form in self.forms[word] if _bare(form[:2]) == first]).count(term)


def _count(term: str, text: str) -> int:
    """Count as `str.count` does, but with overlaps: "aaa" holds "aa" twice."""
    if len(term) == 1:
        return text.count(term)
    count, start = 0, -1
    while (start := text.find(term, start + 1)) >= 0:
        count += 1
    return count


def _one_spelling(word: str) -> list[str]:
    """Return a word's spelling if it plainly has just one, as most do."""
    core = word.rstrip(".,:?")
    return [_fold(core)] if _ONE_SPELLING.fullmatch(core) else []


def _ends(texts: list[str]) -> list[int]:
    """Return where each text ends, with the space after it, once they are joined."""
    return list(accumulate([len(text) + 1 for text in texts]))


def _word_ends(probe: str, bare: str, text: str) -> set[int]:
    """Return the end of each word of `bare` that holds `probe` where a term could start.

    `text` is `bare` with its capitals, and both end in a space. No term starts between two small
    letters or two Indic ones. A lone letter is not before a small one, nor a lone digit by a digit.

    >>> sorted(_word_ends("art", "start arts popart ", "start arts popArt "))
    [10, 17]
    """
    ends, position = set(), 0
    lone = len(probe) == 1 and probe < "\u0e00"  # Hangul may meet a small letter.
    kind = str.isdecimal if lone and probe.isdecimal() else str.islower
    continues = _INDIC.__contains__ if probe[0] in _INDIC else kind
    while (hit := bare.find(probe, position)) >= 0:
        if (continues(text[hit - 1]) and continues(text[hit])) or (
            lone and continues(text[hit + 1])
        ):
            position = hit + 1
        else:
            position = bare.find(" ", hit)
            ends.add(position)
    return ends


def _closed(text: str) -> str:
    """Drop what `_compounds` drops, and an option's sign: "--no-ff" becomes "noff"."""
    return text.encode().translate(None, b".%,:/_-").decode()


# UTF-8 has no ASCII byte inside another character, so bytes can be mapped in one loop of C.
_ASCII_FORMS = bytes(c if c > 127 else ord(_usual_form(chr(c))) for c in range(256))
_PHRASE_BYTES = bytes.maketrans(b"%,:/_-", b"      ")
# A space for what ends a run, and an "x" for any other byte.
_RUN_BYTES = re.sub(b"[^ ]", b"x", bytes.maketrans(b".+#%,:/_-", b"         "))
_COMPOUND_TAIL = re.compile(
    """- (?<=[^ -].) [^ -]  # a hyphen with part of a word on each side,
       [^ ]*                # and the rest of that word
    """,
    re.VERBOSE,
)
# `BROKEN_LINE` for "-" alone. A pattern that starts with one fixed character is found far sooner.
_ASCII_BROKEN_LINE = re.compile(f"-{_LINE_END}")
# All but the common letters that normalising leaves alone.
_UNSETTLED = re.compile(
    "[^\0-\x7f"  # ASCII
    "Α-ΡΣ-Ωά-ία-ωό-ώА-я"  # Greek and Cyrillic
    "\u0901-\u0928\u092a-\u0930\u0932\u0935-\u0939\u093e-\u094d"  # Devanagari
    "\u0e01-\u0e32\u0e34-\u0e3a\u0e40-\u0e4e"  # Thai
    "\u3041-\u3096\u30a1-\u30fa\u30fc"  # kana
    "\u4e00-\u9fa5\uac00-\ud7a3]"  # ideographs and Hangul
)
_SETTLED_WITH_ACCENT = "άέήίόύώςй"  # the only ones of those that `_bare` changes in lower case
_INDIC = frozenset(map(chr, range(0x900, 0xE00)))
# A word with no `_JOINT`, no punctuation and no script from Thai on: "Otter", "выдра" or "2024".
_ONE_SPELLING = re.compile("[A-Z]?[a-z\xe0-\u0dff]+|[0-9]+")
_compatible_letter = functools.partial(unicodedata.normalize, "NFKC")


def _normalise_quickly(text: str) -> str:
    """Return `_normalise(text)`, and look only at the characters that might change."""
    rare_hyphen = "\xad" in text or "\u2010" in text
    text = (BROKEN_LINE if rare_hyphen else _ASCII_BROKEN_LINE).sub("-", text)
    if not text.isascii():
        for mark in "‘’“”–—\xa0":  # Without these, most English text is ASCII after all.
            text = text.replace(mark, " ")
    if not text.isascii():
        # NFKC of each character and then NFC is NFKC. NFC can mostly see that it has no work.
        unsettled = set(_UNSETTLED.findall(text))
        compatible = _replace_each(text, unsettled, _compatible_letter)
        composed = _unicode_form("NFC", compatible)
        new = "".join(map(_compatible_letter, unsettled)) if composed == compatible else composed
        text = _replace_each(composed, set(_UNSETTLED.findall(new)), _usual_form)
    return text.encode().translate(_ASCII_FORMS).decode()


def _bare_quickly(text: str) -> str:
    """Return `_bare(text)` for a normalised text."""
    text = text.lower()
    if text.isascii():
        return text
    return _replace_each(text, {*_UNSETTLED.findall(text), *_SETTLED_WITH_ACCENT}, _bare_letter)


def _replace_each(text: str, chars: set[str], form: Callable[[str], str]) -> str:
    """Replace each of `chars` by its form. No form holds a character that changes in turn."""
    changes = {char: new for char in chars if (new := form(char)) != char}
    if len(changes) > 100:
        return text.translate(str.maketrans(changes))
    for char, new in changes.items():  # str.translate looks up every character, so this is faster.
        text = text.replace(char, new)
    return text


def _length_quickly(text: str) -> int:
    """Return `_length(text)`. "to 3.9" becomes " xx x x", where each run starts with " x"."""
    runs = f" {text}".encode("ascii", "replace").translate(_RUN_BYTES).count(b" x")
    return runs if text.isascii() else runs + sum(map(len, _UNSPACED.findall(text)))


_OurIndex = _SearchIndex
