# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Tests for the three files beside this one. They need no package and no network but loopback."""

import contextlib
import copy
import dataclasses
import doctest
import email.utils
import functools
import http.client
import importlib.util
import json
import logging
import math
import os
import pickle
import random
import re
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unicodedata
import unittest
import warnings
from collections import Counter, UserList
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

if __spec__ and __spec__.parent:
    from . import bm25
    from . import contextfilter as cf
else:
    import bm25
    import contextfilter as cf

__version__ = "0.5.0"

LOG = logging.getLogger(cf.__name__)
KEY = "sk-test-0123456789"
PATIENCE = 20  # seconds before a test gives up waiting; never a measure of speed
VARIABLES = re.compile(
    "(?i)TYPESAFE_|JEV_|OPENAI_|OLLAMA_|KEYWORD_|EMBEDDING|CONTEXT_FILTER|MAX_CONTENT_CHARS"
    "|RERANK_|CONFIG_PATH|COMPRESSION_THRESHOLD|SIMILARITY_THRESHOLD|.*_proxy$"
)


class NoClient:
    """Stands for jev_client.py in a copy that leaves it out."""

    def __getattr__(self, name):
        if name.startswith("_"):  # unittest looks at everything in this module
            raise AttributeError(name)
        raise unittest.SkipTest("this copy leaves out jev_client.py")


HAS_CLIENT = Path(__file__).with_name("jev_client.py").exists()
HAS_EXTRAS = Path(__file__).with_name("contextfilter_extras").is_dir()
PACKAGE = cf.__name__.removesuffix("contextfilter")
jev_client = importlib.import_module(f"{PACKAGE}jev_client") if HAS_CLIENT else NoClient()
MODULES = [cf, bm25, jev_client] if HAS_CLIENT else [cf, bm25]
# What holds for keyword mode must hold for the package's offline mode too, if that is there.
OFFLINE = ["keyword", "contextual"] if HAS_EXTRAS else ["keyword"]


def needs_client():
    if not HAS_CLIENT:
        raise unittest.SkipTest("this copy leaves out jev_client.py")


def loopback_only(host, *args, resolve=socket.getaddrinfo, **options):
    if host != "127.0.0.1":
        raise AssertionError(f"a test tried to reach {host}")
    return resolve(host, *args, **options)


class Case(unittest.TestCase):
    """Hides the user's keys and proxies, blocks all but loopback, and mutes expected warnings."""

    CLIENT = False  # whether all of a class's tests need jev_client.py

    def setUp(self):
        if self.CLIENT:
            needs_client()
        clean = {name: value for name, value in os.environ.items() if not VARIABLES.match(name)}
        self.enter(mock.patch.dict(os.environ, clean, clear=True))
        self.enter(mock.patch.object(LOG, "handlers", [logging.NullHandler()]))
        self.enter(mock.patch("socket.getaddrinfo", loopback_only))

    def enter(self, manager):
        value = manager.__enter__()
        self.addCleanup(manager.__exit__, None, None, None)
        return value

    def refuses(self, pattern):
        return self.assertRaisesRegex(ValueError, pattern)

    def assert_each(self, function, table):
        for given, expected in table.items() if isinstance(table, dict) else table:
            with self.subTest(given):
                self.assertEqual(function(given), expected)


def settings(**changes):
    """Settings under which even a tiny input is filtered."""
    return cf.Settings(**{"passthrough_chars": 0, **changes})


def select(query, pages, **changes):
    return cf.select_passages(query, pages, settings(**changes))


def texts(selection):
    return [passage.text for passage in selection.passages]


def codes(selection):
    return [note.code for note in selection.notes]


def reasons(selection):
    return {passage.text: passage.reason for passage in selection.dropped}


def random_text(rng, pieces, most):
    return "".join(rng.choices(pieces, [rng.random() for _ in pieces], k=rng.randint(0, most)))


SEPARATORS = ["a", "bc", "defghij", " ", "\n", "\n\n", "\t", "\0", "X", "é", "\u3000"]
SCRIPTS = [
    *"cache Caches caching study studies use using hoping hopped the WHO A d D e y s".split(),
    *"supplies supplychain striking strikeout".split(),
    *"-- % , : / internet internal buses книгами".split(),
    *"maxAge HTTPServer C++ C# 3.9 3.9.18 v 8 500mg . + # _ - ' café cafés TÉLÉCABINE".split(),
    *"Straße İstanbul ΟΔΟΣ οδός Ёлка ﬁ Ａ ３ ٣ ½ ™ 大 桥 カメ は 한국어는 ราคาตั๋ว".split(),
    *["पानी", "والكتاب", "كَ", "\u0301", "\xad", "\u200b", "\xa0", "\ud800", "\0", "\n", *" " * 12],
]


class Layout(Case):
    def test_the_modules_under_test_are_the_ones_beside_this_file(self):
        for module in *MODULES, cf.bm25:
            self.assertEqual(
                Path(module.__file__).resolve().parent, Path(__file__).resolve().parent
            )

    def test_the_files_come_from_one_release(self):
        self.assertEqual({m.__version__ for m in MODULES}, {__version__})

    def test_the_public_names(self):
        names = """ContextFilter Note Passage Selection Settings Signal Usage build_context
            read_html read_pages select_context select_each select_passages split_text"""
        own = "BM25 TermScore above_threshold tokenize"
        clients = "Embedder JevClient JevError Reranker Usage"
        for module, expected in zip(MODULES, [names, own, clients]):
            self.assertCountEqual(module.__all__, expected.split())

    def test_docstring_examples(self):
        for module in cf, bm25:
            result = doctest.testmod(module, verbose=False)
            self.assertEqual((result.failed, result.attempted > 0), (0, True))


# ---- bm25.py ------------------------------------------------------------------------------------


class Tokenizer(Case):
    def finds(self, query, text):
        return bm25.BM25([text, "zzz"]).scores(query)[0] > 0

    def test_terms(self):
        for text, terms in {
            "Max_retry-delay": "max retry delay maxretrydelay maxretry retrydelay",
            "e.g. end.": "e g eg end",
            "getHTTPServer URLs iPhone": "gethttpserv get http server url iphon i phone",
            "C++17 g++ C# page#top a+b": "c++ 17 g++ c# page top a b",
            "3.9. v2 python3.11 1.2.3": "3.9 v2 v 2 python3.11 python 3.11 1.2.3 1.2",
            "500mg 37m H1N1 1234567890": "500mg 500 mg 37m 37 m h1n1 1234567890",
            "WHO Who NASA A": "who WHO who nasa a A",
            "カメは亀 の": "カメ メは は亀 亀 の",
            "ぁヾ一": "ぁヾ ヾ一 一",
            "ราคาตั๋ว รถ": "ราคา าคาต คาตั าตั๋ ตั๋ว รถ",
            "서울에서 한국어 서울 물": "서울에서 서울 한국어 한국 서울 물",
            "पानी की": "पानी की",
            "GPU加速": "gpu 加 加速 速",
            "GPUรถ GPU서울": "gpu รถ gpu 서울",
            "éclat école café cafés": "eclat ecol café café",
            "a\ud800b\0c—d\x7fe": "a b c d e",
            "V8 XML sonİşlem": "v8 v 8 xml sonislem son islem",
            "人々": "人 人々 々",
            "भारतीयों भारतीय": "भारतीयों भारतीय",
        }.items():
            whole = [term for term in bm25.tokenize(text) if not term.endswith("*")]
            self.assertEqual(whole, terms.split(), text)

    def test_stems(self):
        for stem, words in {
            "cach": "cache caches cached caching",
            "size": "size sizes sized sizing",
            "study": "study studies studied studying",
            "try": "try tries tried trying",
            "tie": "tie ties tied",
            "use": "use uses used using",
            "hope": "hope hopes hoped hoping",
            "hop": "hop hops hopped hopping",
            "add": "add adds added",
            "fill": "fill fills filled filling",
            "stuff": "stuff stuffed",
            "buzz": "buzz buzzing",
            "miss": "miss misses missed",
            "box": "box boxes boxed",
            "viru": "virus viruses",
            "menu": "menu menus",
            "gpu": "GPU GPUs",
            "bia": "bias biases biased",
            "movy": "movie movies",
            "gas": "gas",
            "piety": "piety pieties",
            "plan": "plan planned planning",
            "oing": "oing",
            "speed": "speed speeds speeding",
            "string": "string strings",
            "bed": "bed beds",
            "battery": "battery batteries",
            "bus": "bus buses",
            "news": "news",
            "manag": "manage managed management",
            "replac": "replace replacements",
            "книг": "книга книги книгою",
            "install": "install installed installing installation installer",
            "warmepump": "Wärmepumpe",
            "notepad++": "Notepad++",
        }.items():
            for word in words.split():
                self.assertEqual(bm25.tokenize(word)[0], stem, word)

    def test_forms_that_look_alike_match_both_ways(self):
        for one, other in [
            ("grève", unicodedata.normalize("NFD", "grève")),
            ("été", unicodedata.normalize("NFD", "été")),
            ("telecabine", "TÉLÉCABINE"),
            ("office", "oﬃce"),
            ("water", "wa\xadter"),
            ("word", "one\u200bword"),
            ("C++ 3.9", "Ｃ＋＋　３．９"),
            ("カメラ", "ｶﾒﾗ"),
            ("strasse", "Straße"),
            ("istanbul", "İSTANBUL"),
            ("ışık", "Işık"),
            ("οδος", "ΟΔΟΣ"),
            ("елка", "Ёлка"),
            ("замок", "за\u0301мок"),
            ("2024", "٢٠٢٤"),
            ("كتاب", "والكِتَاب"),
            ("שלום", "שָׁלוֹם"),
            ("서울", "서울에서"),
            ("retry", "maxRetryDelay"),
            ("x", "maxX"),
            ("javascript", "JavaScript"),
            ("3.9", "3.9.18"),
            *(("thermocouple", f"ther{end}mocouple") for end in ("-\n", "- \r\n  ", "\xad\n")),
            ("термопара", "тер-\nмопара"),
            ("wifi", "Wi\u2011Fi"),
            ("60000", "60,000"),
            ("1234567.5", "1,234,567.5"),
            ("UK", "U.K."),
            *((f"{n}{unit}", f"{n} {unit}") for n, unit in [(37, "m"), (1.5, "V"), (5, "л")]),
            ("080027", "08:00:27"),
            ("tcpip", "TCP/IP"),
            ("Wärmepumpe", "Wärmepumpen"),
            ("installations", "installable"),
        ]:
            self.assertTrue(self.finds(one, other), (one, other))
            self.assertTrue(self.finds(other, one), (other, one))

    def test_a_compound_is_found_inside_a_longer_one(self):
        self.assertTrue(self.finds("wifi", "Wi-Fi-enabled"))
        self.assertTrue(self.finds("1000000", "a 1,000,000-mile service"))

    def test_different_things_stay_apart(self):
        for query, text in [
            ("C++", "C# and C"),
            ("C", "C++ and C#"),
            ("3.9", "3.10 9.3 13.9 3 9"),
            ("8", "18 80"),
            ("plane", "plan"),
            ("má", "mà ma"),
            ("पानी", "पान"),
            ("カメ", "ガメ"),
            ("art", "start"),
            ("news", "new"),
            ("15", "1-5 1,5 1.5 1/5"),
        ]:
            self.assertFalse(self.finds(query, text), (query, text))

    def test_a_whole_word_beats_a_shared_start(self):
        for word, other in [
            ("hyperthyroidism", "hypertension"),
            ("internet", "internal"),
            ("commit", "committee"),
        ]:
            self.assertEqual(bm25.BM25([f"{other} {other}", word]).scores(word)[0], 0)
            self.assertTrue(self.finds(word, other))  # only when no passage has the word
        start, whole = bm25.BM25(["гипертензия", "гипертиреоз", "кот"]).scores("гипертиреоз")[:2]
        self.assertTrue(0 < start < whole / 2)

    def test_a_short_word_is_found_with_or_without_its_accent(self):
        for pair in "cafe café, Jose José, Zoe Zoë, fete fêtes, ete été, KOLN Köln".split(", "):
            for typed, other in pair.split(), pair.split()[::-1]:
                for module in bm25, plain_bm25():
                    alone, both = module.BM25([f"({other})", "owl"]), module.BM25([other, typed])
                    self.assertEqual(list(map(bool, alone.scores(typed))), [True, False], typed)
                    self.assertTrue(alone.holds(typed), typed)
                    self.assertEqual(list(map(bool, both.scores(typed))), [False, True], typed)

    def test_an_accent_that_tells_words_apart_is_kept(self):
        for typed, text in ("bán", "bàn"), ("thé", "the"), ("E", "é"), ("мой", "мои"):
            self.assertFalse(self.finds(typed, text), typed)
            self.assertFalse(bm25.BM25([text]).holds(typed), typed)

    def test_a_word_found_without_its_typed_accent_earns_half(self):
        index = bm25.BM25(["cual", "owl"])
        self.assertAlmostEqual(index.scores("cuál")[0], index.scores("cual")[0] / 2)

    def test_an_identifier_or_option_beats_its_parts(self):
        for query, parts in {
            "max_connections": "max of connections",
            "--force-with-lease": "lease with force",
            "--mirror": "mirror",
            "os.path": "path os",
            "-j": "j %j -J",
            "%j": "j -j %J",
        }.items():
            apart, whole, _ = bm25.BM25([parts, f"use [{query}], then stop", "x"], b=0).scores(
                query
            )
            self.assertTrue(0 < apart < whole, query)

    def test_a_whole_spelling_beats_its_fragments_both_ways(self):
        for spellings, fragments in {
            ("4,350", "4350"): "4 or 350",
            ("1,250,000", "1250000"): "250 000 1",
            ("N.H.S.", "NHS"): "S N H",
            ("e-mail", "email"): "mail e",
        }.items():
            for query, whole in spellings, spellings[::-1]:
                index = bm25.BM25([f"see {fragments}", f"see {whole} for more of it", "owl"])
                apart, together, _ = index.scores(query)
                self.assertGreater(together, apart, query)

    def test_a_short_query_matches_inside_text_without_spaces(self):
        self.assertTrue(self.finds("茶", "我喜欢绿茶的味道"))
        self.assertTrue(self.finds("รถ", "ราคาตั๋วรถไฟ"))

    def test_a_query_loses_its_stop_words_unless_they_are_names_or_all_it_has(self):
        for query, terms in {
            "What is the otter's diet?": "otter diet",
            "THE OTTER'S DIET": "otter diet",
            "to be or not": "to be or not",
            "the WHO report": "WHO report",
            "WHO REPORT": "WHO report",
            "WHO WROTE THIS": "wrote",
            "Can I take vitamin A": "take vitamin A",
            "A cat": "cat",
            "IT jobs": "IT job",
            "do T cells": "t cell",
        }.items():
            self.assertEqual(bm25.BM25([]).terms(query), terms.split(), query)

    def test_words_that_only_frame_a_question_change_no_score(self):
        frames = [
            "Can you please tell me how much {} is?",
            "Hi, I would like to know {}. Thanks!",
            "Could you explain {}, please?",
            "Does anyone know {}? Thank you.",
            "I was wondering what {} is",
            "Explain how {} is",
            "Kindly help us find out {}",
        ]
        index = bm25.BM25(["The rent is 940.", *frames])
        for frame in frames:
            self.assertEqual(index.scores(frame.format("the rent")), index.scores("rent"), frame)
            self.assertFalse(any(index.phrases(frame.format("the rent"), range(1, 8))), frame)

    def test_such_words_count_where_they_are_the_subject(self):
        for query, term in {
            "What does git show do?": "show",
            "How do I read EXPLAIN output?": "explain",
            "How does tell differ from seek?": "tell",
            "Who sang Tell me why?": "tell",
            "How is release-please set up?": "pleas",
            "Which grants help US farms?": "help",
            "Do I need a visa?": "need",
            "hello world in Go": "hello",
            "please": "pleas",
        }.items():
            self.assertIn(term, bm25.BM25([]).terms(query), query)

    def test_every_character_is_indexed_alike_with_and_without_the_faster_index(self):
        assigned = [c for c in map(chr, range(0x20000)) if unicodedata.category(c) != "Cn"]
        passages = [f"a{char}b word{char}" for char in assigned]
        self.assertEqual(bm25.BM25(passages).lengths, plain_bm25().BM25(passages).lengths)
        for first in range(0, len(passages), 2000):
            some = passages[first : first + 2000 : 1 if first < 4000 else 20]
            query = " ".join(some[::7])
            self.assertEqual(bm25.BM25(some).scores(query), plain_bm25().BM25(some).scores(query))

    def test_a_long_text_is_normalised_in_slices_to_the_same_result(self):
        self.assertEqual(
            bm25.tokenize("cafe\u0301 oﬃce\n" * 999), bm25.tokenize("café office") * 999
        )
        with mock.patch("unicodedata.normalize", wraps=unicodedata.normalize) as normalize:
            bm25.BM25(["e" + "\u0f72\u0f74" * 5000]).scores("e")  # Sorting marks is quadratic.
        self.assertLessEqual(max(len(call.args[1]) for call in normalize.call_args_list), 2000)


@functools.cache
def plain_bm25():
    """Return bm25.py as it is once its last section, the faster index, is deleted."""
    source, _ = Path(bm25.__file__).read_text("utf-8").split("# ---- A faster index")
    module = ModuleType("plain_bm25")
    exec(source, vars(module))
    return module


def source_of(module, passages, index):
    """Return a `Source` that has only what the index hands over to be stored."""
    stored = dict(index.occurrences())

    class Stored(UserList, module.Source):
        lengths = index.lengths

        def postings(self, term):
            return Counter(stored.get(term, []))

    return Stored(passages)


def scores_by_hand(query, passages):
    """Recompute BM25 from its public parts, as docs/algorithm.md says, for a query of one word."""
    index, scores, N = bm25.BM25(passages), [0.0] * len(passages), len(passages)
    counts = {t: [bm25.tokenize(p).count(t) for p in passages] for t in index.terms(query)}
    ns = {term: sum(map(bool, own)) for term, own in counts.items()}
    idfs = {term: math.log(1 + (N - n + 0.5) / (n + 0.5)) for term, n in ns.items() if n}
    for term, idf in idfs.items():
        share = max(idfs.values()) / sum(idfs.values())
        for i, f in enumerate(counts[term]):
            relative_length = index.lengths[i] * N / sum(index.lengths)
            scores[i] += share * idf * f * 2.5 / (f + 1.5 * (0.25 + 0.75 * relative_length))
    return scores


class Scoring(Case):
    PASSAGES = ["cat cat dog", "dog", "fish bird"]

    def test_example_computed_by_hand(self):
        # N = 3 and avgdl = 2. idf(cat) = ln(1 + 2.5/1.5) = 0.98083; idf(dog) = ln(1.6) = 0.47000.
        # First passage: factor = 0.25 + 0.75 * 3/2 = 1.375, and 1.5 * 1.375 = 2.0625.
        #   cat 0.98083 * 2 * 2.5 / 4.0625 = 1.20717; dog 0.47000 * 2.5 / 3.0625 = 0.38368
        # Second: factor = 0.625; dog 0.47000 * 2.5 / 1.9375 = 0.60646
        for options in {}, {"tokenize": str.split}:
            index = bm25.BM25(iter(self.PASSAGES), **options)
            self.assertEqual(
                [round(s, 4) for s in index.scores("cat dog cat")], [1.5909, 0.6065, 0]
            )
            parts = [(p.term, *(round(x, 4) for x in p[1:])) for p in index.explain("cat dog")[0]]
            self.assertEqual(
                parts, [("cat", 2, 0.9808, 1.375, 1.2072), ("dog", 1, 0.47, 1.375, 0.3837)]
            )

    def test_k1_and_b(self):
        idf = math.log(8 / 3)
        self.assertAlmostEqual(bm25.BM25(self.PASSAGES, k1=0).scores("cat")[0], idf)
        self.assertAlmostEqual(bm25.BM25(self.PASSAGES, k1=1, b=0).scores("cat")[0], idf * 4 / 3)
        self.assertAlmostEqual(bm25.BM25(self.PASSAGES, k1=1, b=1).scores("cat")[0], idf * 4 / 3.5)

    def test_search_equals_its_plain_twin_and_parts_sum_exactly(self):
        rng = random.Random(1)
        for _ in range(400):
            passages = [random_text(rng, SCRIPTS, 25) for _ in range(4)]
            index, plain = bm25.BM25(passages), plain_bm25().BM25(passages)
            index.scores(
                " ".join(map(str, range(rng.choice([0, 60]))))
            )  # It switches when asked often.
            for query in random_text(rng, SCRIPTS, 8), passages[0][:30]:
                case = ascii((query, passages))
                self.assertEqual(index.explain(query), plain.explain(query), case)
                self.assertEqual(index.phrases(query), plain.phrases(query), case)
                sums = [math.fsum(p.contribution for p in parts) for parts in index.explain(query)]
                self.assertEqual(sums, index.scores(query))
                self.assertEqual(index.explain(query, [3, 1]), index.explain(query)[::-2])

    def test_a_score_can_be_recomputed_from_public_parts(self):
        rng, words = random.Random(6), "maxAge 3.9.18 O'Brien --jobs internet caches".split()
        others = "3.9 O Brien jobs internal cached owl".split()
        for _ in range(200):
            passages = [" ".join(rng.choices(words + others, k=rng.randint(1, 6))) for _ in "abcd"]
            query = rng.sample(words, 3)
            by_word = [scores_by_hand(word, passages) for word in query]
            for found, *parts in zip(bm25.BM25(passages).scores(" ".join(query)), *by_word):
                self.assertAlmostEqual(found, sum(parts), msg=(query, passages))

    def test_a_contribution_can_be_recomputed_from_its_term_score(self):
        rng = random.Random(6)
        for _ in range(200):
            passages = [random_text(rng, SCRIPTS, 25) for _ in range(4)]
            for parts in bm25.BM25(passages).explain(random_text(rng, SCRIPTS, 8)):
                for _term, f, idf, factor, contribution in parts:
                    self.assertEqual(contribution, idf * f * 2.5 / (f + 1.5 * factor))

    def test_one_typed_word_has_one_words_weight(self):
        words = "HAProxy Wi-Fi max_connections 7,200 --force-with-lease 3.9.18 500mg O'Brien AT&T"
        for word in *words.split(), "ann@example.com", "ther-\nmocouple":
            index = bm25.BM25([word, "otter", "a proxy at max force", "200 mg", "3.9"], b=0)
            for query in f"{word} otter", f"otter\u2014{word}", f"otter和{word}吗":
                whole, plain, *pieces = index.scores(query)
                self.assertAlmostEqual(whole, plain, msg=query)
                self.assertLess(max(pieces), whole / 2, query)

    def test_a_word_in_a_script_that_earns_twice_earns_no_more_in_pieces(self):
        whole, plain, _ = bm25.BM25(["северо-западный", "гипертиреоз", "кот"], b=0).scores(
            "северо-западный гипертиреоз"
        )
        self.assertAlmostEqual(whole, plain)

    def test_pieces_alone_weigh_as_the_rarest_of_them(self):
        index = bm25.BM25(["sea level", "otter", "level"], b=0)
        pieces, plain, one_piece = index.scores("sea-level otter")
        self.assertAlmostEqual(pieces, plain)
        self.assertTrue(0 < one_piece < pieces / 2)

    def test_a_piece_that_is_also_typed_alone_counts_in_full(self):
        index = bm25.BM25(["HAProxy", "proxy", "owl"])
        for query in "HAProxy proxy", "proxy HAProxy":
            self.assertEqual(index.scores(query)[1], index.scores("proxy")[1])

    def test_the_terms_of_another_tokenizer_all_count_in_full(self):
        index = bm25.BM25(["Wi-Fi", "otter"], b=0, tokenize=lambda text: bm25.tokenize(text))
        pieces, plain = index.scores("Wi-Fi otter")
        self.assertAlmostEqual(pieces, 3 * plain)

    def test_a_subclass_may_add_passages_and_terms(self):
        class Wider(bm25.BM25):
            def postings(self, query):
                return {"cat": {**super().postings(query)["cat"], 1: 1}, '"a phrase"': {2: 1}}

        index = Wider(["cat", "dog", "fish"])
        for found, n in zip(index.scores("cat"), [2, 2, 1]):
            self.assertAlmostEqual(found, math.log(1 + (3 - n + 0.5) / (n + 0.5)))
        parts = [part.contribution for (part,) in index.explain("cat")]
        self.assertEqual(parts, index.scores("cat"))

    def test_postings_of_the_terms_that_another_index_chose(self):
        query, titles = "internet Wi-Fi", bm25.BM25(["internal", "wifi"])
        terms = bm25.BM25(["internet"]).terms(query)
        expected = {"internet": {}, "wi": {1: 1}, "fi": {1: 1}, "wifi": {1: 1}}
        self.assertEqual(titles.postings_of(terms, query), expected)

    def test_a_source_scores_as_its_passages_do(self):
        rng = random.Random(2)
        for module, own in [(bm25, None), (plain_bm25(), None), (bm25, str.split)] * 100:
            passages = [random_text(rng, SCRIPTS, 25) for _ in range(4)]
            whole = module.BM25(passages, tokenize=own)
            stored = module.BM25(source_of(module, passages, whole), tokenize=own)
            for query in random_text(rng, SCRIPTS, 8), passages[0][:30]:
                for method in "terms", "scores", "explain", "phrases", "holds":
                    found, expected = (getattr(index, method)(query) for index in (stored, whole))
                    self.assertEqual(found, expected, ascii((method, query, passages)))

    def test_a_word_is_held_just_if_it_scores(self):
        index = bm25.BM25(["16 GB of memory for Python 3.11", "v2 of the config", "pool size"])
        for word in "16GB python3.11 V2 2 configure pool_size 32GB heron 3.12 --heron".split():
            self.assertEqual(index.holds(word), any(index.scores(word)), word)

    def test_lengths(self):
        passages = [
            "Set maxAge to 3.9 seconds.",
            "The cache holds pages.",
            "大桥 GPU",
            "पानी की",
            "?",
        ]
        self.assertEqual(bm25.BM25(passages).lengths, [6, 4, 4, 2, 0])
        self.assertEqual(bm25.BM25(passages, tokenize=bm25.tokenize).lengths, [6, 4, 4, 2, 0])
        own = bm25.BM25(passages, tokenize=lambda text: bm25.tokenize(text))
        self.assertEqual(own.lengths, [len(bm25.tokenize(passage)) for passage in passages])
        letters = [f"a{char}b c" for char in map(chr, range(128)) if char.isalnum()]
        self.assertEqual(set(bm25.BM25(letters).lengths), {2})

    def test_a_term_without_spaces_counts_wherever_it_starts(self):
        self.assertEqual(
            bm25.BM25(["哈哈哈", "哈"]).postings("哈哈"), {"哈": {0: 3, 1: 1}, "哈哈": {0: 2}}
        )

    def test_plain_words_skip_no_step_that_matters(self):
        for word in "a", "the", "The", "otter", "Otter":
            self.assertEqual(bm25.tokenize(word), bm25.tokenize(word + "."))

    def test_nothing_to_score(self):
        self.assertEqual(bm25.BM25([]).scores("cat"), [])
        self.assertEqual(bm25.BM25(["", "?"]).scores("cat"), [0, 0])
        self.assertEqual(bm25.BM25(["cat"]).scores("?"), [0])

    def test_bad_parameters(self):
        for name, value in ("k1", -1), ("k1", math.inf), ("b", 1.1), ("b", -1), ("b", math.nan):
            with self.refuses(f"^{name} must be .* not {value}"):
                bm25.BM25(["a"], **{name: value})
        with self.refuses("^passages"):
            bm25.BM25("a")
        for fraction in -0.1, 1.1, math.nan:
            with self.refuses("fraction must be from 0 to 1"):
                bm25.above_threshold([1], fraction)

    def test_threshold_is_inclusive_and_ties_go_to_the_earlier(self):
        self.assertEqual(bm25.above_threshold([2, 4, 1.99, 4]), [1, 3, 0])
        self.assertEqual(bm25.above_threshold([0, 0.5], 0), [1, 0])
        self.assertEqual(bm25.above_threshold([1, 2], 1), [1])
        self.assertEqual(bm25.above_threshold([0, 0]), [])
        self.assertEqual(bm25.above_threshold([]), [])

    def test_phrases(self):
        passages = [
            "Vitamin D.",
            "vitamin dose",
            "of the Crème brûlées",
            "provitamin d",
            "vitamin d x",
        ]
        index = bm25.BM25(passages)
        for query, found in {
            "vitamin D.": [{0, 4}],
            "vitamin dos": [set()],
            "of the creme BRÛLÉE": [{2}, {2}],
            "vitamin ... d": [],
            "vitamin dose X": [{1}, set()],
        }.items():
            self.assertEqual(index.phrases(query), found, query)
        unspaced = bm25.BM25(["青川大桥", "ราคาตั๋ว"])
        self.assertEqual(unspaced.phrases("川大桥长 x"), [{0}, set()])
        self.assertEqual(unspaced.phrases("ราคาตั๋"), [{1}, {1}])
        own = bm25.BM25(["a b c", "b a"], tokenize=str.split)
        self.assertEqual(own.phrases("b c d"), [{0}, set()])


# ---- contextfilter.py: chunks, pages and copies -------------------------------------------------


def plain_split(text, size, overlap, separators=("\n\n", "\n", " ", "")):
    """The twin of split_text: make every piece, then pack them one by one."""
    separator, *finer = separators
    first, *rest = text.split(separator) if separator else text
    chunks, window = [], []
    for piece in [first, *(separator + piece for piece in rest)]:
        if len("".join(window) + piece) > size:
            chunks.append("".join(window))
            while window and len("".join(window)) > min(overlap, size - len(piece)):
                del window[0]
        if len(piece) > size:
            chunks += plain_split(piece, size, overlap, finer)
        else:
            window.append(piece)
    return [chunk.strip() for chunk in [*chunks, "".join(window)] if chunk.strip()]


class Chunking(Case):
    def test_split_equals_its_plain_twin(self):
        rng = random.Random(2)
        for _ in range(1500):
            text, size = random_text(rng, SEPARATORS, 50), rng.randint(1, 25)
            overlap = rng.randint(0, size)
            chunks = [text[start:end] for start, end in cf.split_text(text, size, overlap)]
            self.assertEqual(chunks, plain_split(text, size, overlap), (text, size, overlap))

    def test_chunks_fit_and_lose_no_text(self):
        rng = random.Random(3)
        for _ in range(500):
            text, size = random_text(rng, [*SEPARATORS, "\r\n", "\r"], 60), rng.randint(1, 30)
            spans = cf.split_text(text, size, rng.randint(0, size))
            self.assertTrue(all(0 < end - start <= size for start, end in spans))
            covered = {i for start, end in spans for i in range(start, end)}
            self.assertTrue(all(i in covered or char.isspace() for i, char in enumerate(text)))

    def test_defaults_are_1000_and_100(self):
        self.assertEqual(cf.split_text("x" * 2000), [(0, 1000), (900, 1900), (1800, 2000)])
        page = "".join(chr(0x4E00 + i) for i in range(2000))
        for changes, starts in ({}, [0, 900, 1800]), ({"chunk_overlap": 0}, [0, 1000]):
            self.assertEqual([p.start for p in select("q", [page], **changes).passages], starts)

    def test_crlf_is_cut_at_the_same_paragraphs(self):
        text = "one\r\ntwo\r\n\r\nthree\r\nfour\r\n\r\nfive six"
        chunks = [text[start:end] for start, end in cf.split_text(text, 20, 0)]
        self.assertEqual(chunks, ["one\r\ntwo", "three\r\nfour", "five six"])

    def test_no_passage_starts_or_ends_inside_a_number(self):
        rng = random.Random(5)
        numbers = "1 500 000", "12,345.67", "-40", "90210", "三千五百"
        for _ in range(400):
            text, inside = "", set()
            for number in rng.choices(numbers, k=9):
                text += random_text(rng, ["word", " ", "水", "(", "\n"], 9) + rng.choice(
                    ["a ", "水"]
                )
                inside.update(range(len(text) + 1, len(text) + len(number)))
                text += number + rng.choice([" b", "水", ". b"])
            size = rng.randint(12, 40)
            spans = cf.split_text(text, size, rng.randint(0, size))
            covered = {i for start, end in spans for i in range(start, end)}
            self.assertTrue(all(i in covered or char.isspace() for i, char in enumerate(text)))
            self.assertLessEqual(max(end - start for start, end in spans), size)
            limits = {"max_page_chars": rng.randint(1, 99), "budget": rng.randint(28, 60)}
            found = select("word", [text], chunk_size=size, **limits)
            spans += [(p.start, p.end) for p in found.passages + found.dropped]
            self.assertEqual(inside.intersection(sum(spans, ())), set(), (text, size, limits))

    def test_bad_sizes(self):
        for size, overlap, name in (0, 0, "size"), (5, 6, "overlap"), (5, -1, "overlap"):
            with self.refuses(f"^{name} must be a whole number"):
                cf.split_text("text", size, overlap)
        with self.refuses("^text must be a string, not bytes"):
            cf.split_text(b"text")


class Pages(Case):
    def test_every_spelling_of_a_page(self):
        for page in [
            {"raw_content": "otters", "url": "u", "title": "t", "content": "a snippet"},
            {"raw_content": None, "content": "otters", "href": "u", "title": "t"},
            {"Body": "otters", "Link": Path("u"), "TITLE": "t", 5: 5},
            {"rawContent": "otters", "url": "", "Source URL": "u", "title": "t"},
            {"page_content": "otters", "metadata": {"source": "u", "title": "t"}},
            SimpleNamespace(page_content="otters", metadata={"source": "u", "title": "t"}),
        ]:
            self.assertEqual(
                select("otter", [page]).context, "Source: u\nTitle: t\nContent: otters\n"
            )

    def test_fields_are_found_in_nested_values(self):
        about = {"file_path": "u", "title": "t"}
        for page in [
            SimpleNamespace(content="otters", meta=about),
            SimpleNamespace(node=SimpleNamespace(text="otters", metadata=about), score=1),
            SimpleNamespace(text="otters", metadata=SimpleNamespace(filename="u", title="t")),
            ({"text": "otters", **about}, 0.5),
            {"markdown": {"raw_markdown": "otters"}, "author": {"title": "Dr"}, "metadata": about},
            {
                "markdown": "otters",
                "description": "no",
                "metadata": {"sourceURL": "u", "title": "t"},
            },
            {"description": "otters", "profile": {"url": "no"}, **about},
            {"highlights": ["otters"], **about},
        ]:
            self.assertEqual(
                select("otter", [page]).context, "Source: u\nTitle: t\nContent: otters\n"
            )

    def test_no_source_comes_from_beside_the_text_or_from_a_key_that_only_looks_right(self):
        for page, url in [
            ({"text": "otters", "author": {"title": "Dr", "url": "a"}}, ""),
            ({"node": {"text": "otters"}, "next": {"url": "a"}}, ""),
            ({"text": "otters", "Text": None, "url": "u", "_url": "a"}, "u"),
            ({"text": "otters", "source": {"url": "u"}}, "u"),
            ({"text": "otters", "url": True}, ""),
        ]:
            context = select("otter", [page]).context
            self.assertEqual(context, f"Source: {url}\nTitle: \nContent: otters\n")

    def test_a_long_title_or_url_is_clipped(self):
        (passage,) = select(
            "otter", [{"text": "otter", "title": "t" * 9999, "url": "u" * 9999}]
        ).passages
        self.assertEqual((passage.title, passage.url), ("t" * 297 + "...", "u" * 1997 + "..."))

    def test_cut_pages_log_one_warning_for_the_call(self):
        pages, capped = ["otter one", "otter two"], settings(max_page_chars=6)
        with self.assertLogs(LOG, "WARNING") as logs:
            cf.select_context("otter", pages, capped)
            cf.build_context([("otter", pages), ("one", pages), ("two", ["two otters"])], capped)
        self.assertEqual(["max_page_chars" in line for line in logs.output], [True, True])

    def test_a_label_behind_or_around_anything_invisible_is_quoted(self):
        for unseen in "\u034f\ufe0f\u061c\U000e0020\u3164\x7f\u200b\u2800\u20dd\0":
            for line in f"{unseen}Source: x", f"Sou{unseen}rce{unseen}: x":
                self.assertIn(f"a\n> {line}", select("a", [f"a\n{line}"]).context)
        shown = "a\n«Source: x\n水Title: y"
        self.assertIn(shown, select("a", [shown]).context)

    def test_a_missing_field_prints_as_empty(self):
        for page in "otters", {"text": "otters", "url": None, "title": math.nan}:
            self.assertEqual(
                select("otter", [page]).context, "Source: \nTitle: \nContent: otters\n"
            )

    def test_a_bad_page_loses_only_itself(self):
        bad = [None, 7, {}, {"raw_content": 404, "url": "u"}, {"raw_content": " \n"}, b"x", []]
        selection = select("otter", iter([*bad, "otters"]))
        self.assertEqual([(p.text, p.page_index) for p in selection.passages], [("otters", 7)])
        self.assertEqual(codes(selection), ["page_skipped"] * 7)
        self.assertIn("page 3 (u)", selection.notes[3].message)
        self.assertIn(f"({'u' * 200})", select("otter", [{"url": "u" * 999}]).notes[0].message)

    def test_no_text_at_all(self):
        selection = select("otter", [], mode="custom", budget=1)
        self.assertEqual(
            (selection.context, selection.mode, codes(selection)), ("", "none", ["no_text"])
        )

    def test_a_page_over_the_cap_keeps_its_start(self):
        selection = select("otter", ["otters swim", "owls a"], max_page_chars=6)
        self.assertEqual((texts(selection), codes(selection)), (["otters"], ["page_truncated"]))
        self.assertEqual(selection.input_chars, 17)
        manual = "".join(f"step {i}\n" for i in range(7000)) + "otters"
        self.assertEqual(codes(select("otter", [manual])), ["page_truncated", "no_match"])
        self.assertIn("otters", select("otter", [manual], max_page_chars=None).context)

    def test_bad_arguments_name_their_cause(self):
        document = mock.MagicMock(["page_content", "__iter__"])  # as iterable as LangChain's
        for pages in "text", b"text", {"raw_content": "x"}, document, None:
            with self.refuses(f"^pages .*{type(pages).__name__}"):
                select("otter", pages)
        for query, cause in [
            (" ", "empty"),
            (b"otter", "bytes"),
            ("x" * 10_001, "10,000"),
        ]:
            with self.refuses(f"query.*{cause}"):
                cf.ContextFilter(["x"]).select(query)
        with self.refuses("settings must be a Settings or None, not dict"):
            cf.select_context("otter", ["x"], {"mode": "none"})
        self.assertEqual(texts(select("x" * 10_000, ["x"])), ["x"])

    def test_paths_are_refused_by_name(self):
        here = Path(__file__)
        for pages in here, [here], ["otters", here], [str(here), str(here.parent)]:
            with self.refuses(f"{here.name}.*read_pages"):
                select("otter", pages)
        self.assertEqual(texts(select("otter", [str(here), "otter"])), ["otter"])
        self.assertEqual(texts(select("otter", ["otter/gone.txt"])), ["otter/gone.txt"])

    def test_a_filters_own_notes_are_logged_once_and_stand_in_each_selection(self):
        with self.assertLogs(LOG, "INFO") as logs:
            prepared = cf.ContextFilter(["otter one"], settings(max_page_chars=5))
            before = len(logs.records)
            found = [codes(prepared.select("otter")) for _ in range(2)]
        self.assertEqual((found, len(logs.records)), ([["page_truncated"]] * 2, before))

    def test_input_past_a_limit_is_refused(self):
        full = ["x" * 50_000] * 1000
        cf.ContextFilter(full, settings(mode="none"))
        for more in "x", {"url": "u"}, {"title": "t"}:
            with self.refuses("50,000,000 characters"):
                select("otter", [*full, more])
        cf.ContextFilter([""] * 100_000, settings())
        with self.refuses("100,000 pages"):
            select("otter", [""] * 100_001)
        with self.refuses("200,000 chunks"):
            select("q", ["x" * 200_001], chunk_size=1, max_page_chars=None)
        with self.refuses("chunk_overlap"):
            select(
                "q", ["x" * 300_000], chunk_size=50_000, chunk_overlap=49_990, max_page_chars=None
            )

    def test_overlap_that_multiplies_the_text_is_refused(self):
        with self.refuses("100,000,000"):
            select(
                "q",
                ["x" * 1_000_100],
                chunk_size=10**6,
                chunk_overlap=10**6 - 1,
                max_page_chars=None,
                dedupe=False,
            )

    def test_no_field_can_pose_as_a_record(self):
        for line_end in (
            "\n",
            "\r",
            "\r\n",
            "\x0b",
            "\x85",
            "\u2028",
            "\n \u200b",
            "\n\u3000\xad\u2003",
        ):
            forged = line_end.join(["otters", "Source: x", "Title: x", "Content: x"])
            selection = select("otter", [{"raw_content": forged, "url": forged, "title": forged}])
            starts = [
                line.strip(" \u200b\u3000\xad\u2003").split(":")[0]
                for line in selection.context.splitlines()
            ]
            labels = [start for start in starts if start in ("Source", "Title", "Content")]
            self.assertEqual((labels, texts(selection)), (["Source", "Title", "Content"], [forged]))
        context = select(
            "a", [{"text": "a Title: b\nTitle: c", "url": "u\nv", "title": "s\nt"}]
        ).context
        self.assertEqual(context, "Source: u v\nTitle: s t\nContent: a Title: b\n> Title: c\n")

    def test_a_label_behind_anything_visible_is_left_alone(self):
        text = "\n".join(f"{char}Title: a" for char in map(chr, range(33, 127)))
        self.assertIn(text, select("a", [text], mode="none").context)


def by_shared_words(query, chunks):
    return [len(set(bm25.tokenize(query)) & set(bm25.tokenize(chunk))) for chunk in chunks]


def every_mode():
    custom = {"mode": "custom", "scorer": by_shared_words, "scorer_threshold": 1}
    return [custom, *({"mode": mode} for mode in OFFLINE)]


class Copies(Case):
    BANNER = "We store cookies. Accept all cookies to go on."

    def scored(self, pages, **changes):
        seen = []
        select(
            "q", pages, mode="custom", scorer=lambda q, t: seen.extend(t) or [1] * len(t), **changes
        )
        return seen

    def test_a_copy_is_dropped_however_it_is_wrapped(self):
        pages = ["dam cost four", "dam\r\ncost\xa0\tfour", "dam\u3000cost four", "dam cost nine"]
        selection = select("dam cost", pages)
        self.assertEqual(texts(selection), ["dam cost four", "dam cost nine"])
        copies = [(p.page_index, p.score, p.reason) for p in selection.dropped]
        self.assertEqual(copies, [(1, None, "duplicate"), (2, None, "duplicate")])
        self.assertEqual(len(select("dam cost", pages, dedupe=False).passages), 4)

    def test_one_visible_character_makes_a_chunk_no_copy(self):
        pages = ["dam", *(f"dam{char}" for char in map(chr, range(33, 127)))]
        self.assertEqual(self.scored(pages), pages)

    def test_a_banner_earns_score_once(self):
        pages = [f"{self.BANNER}\n\nShop {i}" for i in range(30)] + ["Store cookies in a tin."]
        selection = select("store cookies", pages)
        self.assertEqual(sorted(p.page_index for p in selection.passages), [0, 30])
        self.assertEqual(
            (set(reasons(selection).values()), codes(selection)), ({"repeated_text"}, ["banner"])
        )
        self.assertEqual(texts(select("shop 7", pages)), [pages[7]])  # The passage stays whole.

    def test_a_scorer_sees_a_chunk_as_it_is_and_identical_ones_once(self):
        pages = [f"{self.BANNER}\n\nShop {i}" for i in range(9)]
        self.assertEqual(self.scored(pages * 2), pages)
        self.assertEqual(
            self.scored(["水獭吃\n鱼", "水獭吃鱼", "now here", "nowhere"]),
            ["水獭吃\n鱼", "now here", "nowhere"],
        )

    def test_a_banner_is_shared_by_five_pages_at_their_top_or_bottom(self):
        for layout, count, kept in [
            ("{0}\nShop {1}", 5, 1),
            ("Shop {1}\n{0}", 5, 1),
            ("{0}\nShop {1}", 4, 4),
            ("Shop {1}\n{0}\nAisle {1}", 9, 9),
            ("# {0}\nShop {1}", 9, 9),
            ("{0}?\nShop {1}", 9, 9),
            ("Cookies\nShop {1}", 9, 9),
            ("{0}" * 14 + "\nShop {1}", 9, 9),
        ]:
            pages = [layout.format(self.BANNER, i) for i in range(count)]
            self.assertEqual(len(select("cookies", pages).passages), kept, layout)

    def test_a_banner_does_not_hide_the_page_that_is_asked_about_or_a_models_find(self):
        pages = [{"title": f"Shop{i}", "text": f"{self.BANNER}\nAisle {i}"} for i in range(9)]
        self.assertIn("Aisle 7", select("cookies shop7", pages).context)

        found = select("cookies", pages, mode="custom", scorer=lambda query, chunks: [1] * 9)
        self.assertEqual(len(found.passages), 9)

    def test_the_copy_comes_from_the_page_that_fits_best(self):
        dose = "The daily dose is two tablets."
        titled = [{"title": name, "text": dose} for name in ("Alder", "Birch", "Cedar")]
        named = ["Birch", "tablets", "Alder", "Cedar"]
        untitled = [f"{dose}\n\nAll about {name} drops" for name in ("Alder", "Birch", "Cedar")]
        for options in every_mode():
            for pages in titled, untitled:
                found = select("daily dose of Birch", pages, chunk_size=32, **options)
                self.assertEqual([p.page_index for p in found.passages if p.text == dose], [1])
                self.assertEqual(
                    [p.reason for p in found.dropped if p.text == dose], ["duplicate"] * 2
                )
            linked = [
                {"title": "Leaflet", "url": f"x/{name}", "text": dose} for name in ("ash", "elm")
            ]
            self.assertRegex(select("ash elm dose", linked, **options).context, "(?s)x/ash.*x/elm")
            run = cf.build_context(
                [("Birch dose", titled), ("Cedar dose", titled)], settings(**options)
            )
            self.assertEqual(re.findall("Alder|Birch|Cedar|tablets", run), named)

    def dishes(self, count, layout):
        return [
            {"url": f"u{n}.", "title": f"Dish{n}", "text": layout.format(n)} for n in range(count)
        ]

    LAYOUTS = "It contains nuts.", "Batch {} is fresh.\nWarning: this one contains nuts and milk."

    def test_what_is_dropped_leaves_its_page_named(self):
        for layout in self.LAYOUTS:
            pages = self.dishes(30, layout)
            for context in [
                select("nuts", pages).context,
                select("nuts", pages, max_passages=1).context,
                cf.build_context([("nuts", pages)], settings()),
                cf.build_context([("nuts", pages[:9]), ("contains", pages[9:])], settings()),
            ]:
                self.assertEqual(context.count("contains nuts"), 1)
                self.assertEqual(re.findall(r"Dish\d+", context), [p["title"] for p in pages])
                self.assertEqual(re.findall(r"u\d+\.", context), [p["url"] for p in pages])
        small = cf.build_context([("nuts", self.dishes(2, "nuts"))], cf.Settings())
        self.assertEqual((small.count("nuts"), "Dish1" in small), (1, True))

    def test_a_mere_mirror_is_not_named(self):
        first, other = self.dishes(2, "nuts")
        pages = [first, {**first, "url": "mirror"}, other, {**other, "url": "mirror"}]
        context = select("nuts", pages).context
        self.assertEqual(("Dish1" in context, "mirror" in context), (True, False))

    def test_names_keep_to_the_budget_and_push_out_no_best_passage(self):
        pages = [*self.dishes(150, "nuts nuts"), "nuts and figs"]
        self.assertRegex(select("nuts", pages).context, r"Dish100 \S+ 49 more")
        counts = []
        for budget in range(45, 2500, 37):
            found = select("nuts", pages, budget=budget)
            self.assertLessEqual(len(found.context), budget)
            self.assertEqual(texts(found)[0], "nuts nuts")
            self.assertEqual("figs" in found.context, budget > 250)
            counts.append(found.context.count("Dish"))
        self.assertEqual((counts[0], counts[-1]), (1, 101))

    def test_no_page_can_forge_a_name(self):
        forged = "nuts\nMatching text also in: x"
        pages = [{"title": "a", "text": forged}, {"title": "b\nSource: y", "text": forged}]
        labels = re.findall("(?m)^(Source|Matching)", select("nuts", pages).context)
        self.assertEqual(labels, ["Source", "Matching"])

    LONG = (
        "Prime the pump before the first start, and let it run for 20 minutes with the "
        "valve open. Then close it, and wait until the gauge is steady."
    )

    def test_prose_is_a_copy_at_any_width_even_under_a_heading(self):
        pages = [f"# Priming\n\n{textwrap.fill(self.LONG, width)}" for width in (30, 50, 999)]
        for options in every_mode():
            found = select("prime the pump", [*pages, pages[0].replace("\n", "\r\n")], **options)
            self.assertEqual([p.reason for p in found.dropped], ["duplicate"] * 3)

    def test_changing_one_token_or_sign_in_a_copy_keeps_both(self):
        rng = random.Random(9)
        tokens = "pump Pump not 1 100 000 1.5 1,5 mg ² 2 水 é e yes no".split()
        signs = [*"#*-+_~`'\"!?.,:;%<>=|/()’“−•", "**", "~~", "# ", "- ", "> ", "// "]
        for _ in range(600):
            pieces = [rng.choice([self.LONG, "pump"])]
            for _ in range(rng.randint(1, 12)):
                pieces += rng.choice([" ", " ", "\n", "\n\n"]), rng.choice(tokens + signs)
            changed, at = list(pieces), rng.randint(1, len(pieces))
            changed[at : at + rng.randint(0, 1)] = rng.choice([[], [rng.choice(tokens + signs)]])
            pages = ["".join(x).strip() for x in rng.sample([pieces, changed], 2)]
            if "".join(pages[0].split()) != "".join(pages[1].split()):
                found = select("pump", pages, keyword_threshold=0)
                self.assertCountEqual(texts(found), pages)

    def test_a_number_a_name_a_sign_or_a_column_makes_another_passage(self):
        for one, other in [
            *(
                (self.LONG, self.LONG.replace(*x, 1))
                for x in [("20", "2.0"), ("20", "-20"), ("valve", "vent")]
            ),
            (self.LONG + "at 20", self.LONG + "at 200"),
            ("pump   Mon   Tue\nAnn    x", "pump   Mon   Tue\nAnn          x"),
            ("pump\tMon\tTue\nAnn\tx\nBo", "pump\tMon\tTue\nAnn\t\tx\nBo"),
            ("| pump | * | |", "| pump | | * |"),
            ("pump:\n  a: 1\n  b: 2", "pump:\n  a: 1\nb: 2"),
            ("pump 1 23", "pump 12 3"),
            ("# pump on", "pump on"),
            ("# old\npump on", "# old pump on"),
            ("; old\npump on", "; old pump on"),
            ("pump 1 2\n3", "pump 1\n2 3"),
            (f"{self.LONG}\nlimit: 100 000", f"{self.LONG}\nlimit: 100"),
            (f"Never:\n\n{self.LONG}", self.LONG),
            *(
                (self.LONG + a, self.LONG + b)
                for a, b in [(" rm a*", " rm a"), (" 5'", ' 5"'), (" __a__", " a")]
            ),
            (f"{self.LONG}\n# a on\nb", f"{self.LONG}\na on\nb"),
            (self.LONG.lower(), f"Do not {self.LONG.lower()}"),
            ("open the pump", "never open the pump"),
        ]:
            self.assertEqual(len(select("pump", [one, other]).passages), 2, other)
            self.assertEqual(
                cf.build_context([("pump", [one]), ("pump", [other])], settings()).count("Source"),
                2,
            )

    def test_the_edges_of_what_counts_as_a_banner(self):
        def kept(layout, query="cookies"):
            return len(
                select(query, [layout.format(i) for i in range(5)], keyword_threshold=0).passages
            )

        for length, count in (29, 5), (30, 1), (600, 1), (601, 5):
            self.assertEqual(kept("cookies ".ljust(length, "x") + "\nShop {}"), count, length)
        self.assertEqual(kept("Shop {}\n" + self.BANNER + "\nand there\nHome"), 1)
        self.assertEqual(kept(self.BANNER + "\nBake cookies {}"), 5)
        self.assertEqual(kept(self.BANNER + "\nShop {}", "cookies shop"), 5)

    def test_a_shared_heading_question_or_header_is_no_banner(self):
        for line in [
            "**Maximum daily dose for healthy adults**",
            "ما هي الجرعة اليومية القصوى للبالغين dose؟",
            "region,year,dose,operating cost",
        ]:
            pages = [f"{line}\n{n} mg" for n in range(5)]
            self.assertEqual(texts(select("dose", pages)), pages)

    def test_a_banner_does_not_hide_a_page_that_names_the_subject_elsewhere(self):
        pages = [f"{self.BANNER}\nAisle {i}\n\nAll about the goods in shop{i}" for i in range(9)]
        self.assertIn(
            "Aisle 7", select("cookies shop7", pages, chunk_size=60, keyword_threshold=0).context
        )

    def test_the_better_of_two_copies_is_returned_unless_the_text_names_its_subject(self):
        pages = [
            {"title": title, "text": "Birch and Elm: two a day."}
            for title in ("Ash", "Elm", "Birch")
        ]
        self.assertEqual([p.title for p in select("elm day", pages[:2]).passages], ["Elm"])
        self.assertEqual([p.title for p in select("birch elm", pages[1:]).passages], ["Elm"])

    def test_passages_stay_best_first_when_a_copy_stands_in(self):
        pages = [self.LONG, "pump pump", f"{self.LONG} More.", self.LONG.replace(" ", "\n"), "pump"]
        found = select("pump", pages, keyword_threshold=0)
        scores = [p.score for p in found.passages]
        self.assertEqual((len(scores), scores), (4, sorted(scores, reverse=True)))

    def test_dropping_copies_never_costs_an_answer(self):
        rng = random.Random(7)
        shared = [
            "What is the maximum daily dose?",
            "| Model | Dose |",
            "Dose in mg",
            self.LONG,
            "Store cold.",
        ]
        for _ in range(150):
            pages = []
            for n in range(rng.randint(2, 8)):
                lines = rng.choices(shared, k=rng.randint(1, 4))
                lines.insert(rng.randint(1, len(lines)), f"Answer {rng.randrange(4)}.")
                pages.append(
                    {"title": f"Drug{n}", "text": "\n\n".join([f"Leaflet {n}", *lines, f"End {n}"])}
                )
            query = f"maximum daily dose of drug{rng.randrange(len(pages))}"
            options = {"chunk_size": rng.choice([50, 200, 1000]), "max_passages": 99}
            # The threshold is off, since the number of copies moves BM25's idf.
            options.update(rng.choice(every_mode()), keyword_threshold=0, contextual_margin=9)
            with_copies, without = (
                select(query, pages, dedupe=x, **options) for x in (False, True)
            )
            for passage in with_copies.passages:
                self.assertIn(passage.text, without.context)
            self.assertEqual(*(len(x.passages + x.dropped) for x in (with_copies, without)))


# ---- contextfilter.py: offline modes ------------------------------------------------------------


class Keyword(Case):
    def test_keeps_half_the_best_and_says_why_the_rest_went(self):
        pages = ["owl", "otter", "otter fish", "fish eel", "fish cod"]
        selection = select("otter fish", pages)
        scores = bm25.BM25(pages).scores("otter fish")
        self.assertEqual(
            [(p.text, p.score) for p in selection.passages], [(pages[i], scores[i]) for i in (2, 1)]
        )
        self.assertEqual(
            [(p.page_index, p.reason) for p in selection.dropped],
            [(i, "below_threshold") for i in (3, 4, 0)],
        )
        self.assertEqual((selection.query, selection.mode), ("otter fish", "keyword"))
        self.assertEqual((selection.threshold, selection.usage), (scores[2] / 2, cf.Usage()))
        self.assertEqual([t.term for t in selection.passages[0].terms], ["otter", "fish"])
        record = "Source: \nTitle: \nContent: {}\n".format
        self.assertEqual(selection.context, record("otter fish") + "\n" + record("otter"))
        self.assertEqual(texts(select("otter fish", pages, keyword_threshold=1)), ["otter fish"])
        self.assertEqual(pickle.loads(pickle.dumps(selection)), selection)

    def test_a_word_that_only_a_pages_title_has_counts_for_that_page(self):
        pages = [{"title": f"Lamp {n}", "text": f"It burns {n} hours."} for n in range(30)]
        pages += [{"title": "Ibis", "text": "It burns long."}, "Unlike the Ibis, owls hoot a lot."]
        found = select("How long does the Ibis burn?", pages)
        best = found.passages[0]
        self.assertEqual((best.title, found.unmatched), ("Ibis", []))
        self.assertEqual(math.fsum(term.contribution for term in best.terms), best.score)
        self.assertEqual(select("ibis", pages[:-1]).passages[0].title, "Ibis")
        said = [{"title": "Ibis", "text": "The ibis wades.\n\nIt is white."}]
        self.assertEqual(texts(select("ibis", said, chunk_size=16)), ["The ibis wades."])

    def test_caps_and_ties(self):
        pages = [f"otter {i}" for i in range(30)]
        selection = select("otter", pages)
        self.assertEqual(
            (texts(selection), reasons(selection)[pages[25]]), (pages[:25], "max_passages")
        )
        for mode in OFFLINE:
            self.assertEqual(
                texts(select("otter", pages, mode=mode, keyword_max_passages=2)), pages[:2]
            )
        self.assertEqual(texts(select("otter", pages, mode="none")), pages)
        for mode in *OFFLINE, "none", "custom":
            chosen = select(
                "otter", pages, mode=mode, max_passages=27, scorer=lambda q, t: [1] * 30
            )
            self.assertEqual((chosen.mode, texts(chosen)), (mode, pages[:27]))

    def test_no_match_takes_opening_chunks_in_turn(self):
        for mode in OFFLINE:
            selection = select("otter", ["a1 a2 a3", "b1", "c1 c2"], chunk_size=3, mode=mode)
            self.assertEqual(texts(selection), "a1 b1 c1 a2 c2 a3".split())
            self.assertEqual((selection.mode, codes(selection)), (mode, ["no_match"]))
            again = select("otter", ["a1 a2", "b1 b2", "b2 c2"], chunk_size=3, mode=mode)
            self.assertEqual(texts(again), "a1 b1 b2 a2 c2".split())
            self.assertEqual({p.score for p in selection.passages}, {0})
            empty = select("otter", ["a1"], allow_empty=True, mode=mode)
            self.assertEqual((empty.context, codes(empty)), ("", ["no_match"]))

    def test_small_input_passes_whole_and_goes_to_no_model(self):
        scorer = mock.Mock(side_effect=lambda query, chunks: [1] * len(chunks))
        custom = cf.Settings(mode="custom", scorer=scorer)
        pages = ["x" * 7987] + [" y"] * 6
        selection = cf.select_passages("otter", pages, custom)
        self.assertEqual((texts(selection), selection.mode), (pages, "none"))
        self.assertEqual((codes(selection), selection.passages[0].score), (["small_input"], None))
        scorer.assert_not_called()
        self.assertEqual(cf.select_passages("otter", [*pages, "z"], custom).mode, "custom")
        self.assertEqual(codes(cf.select_passages("otter", pages, cf.Settings(mode="none"))), [])

    def test_a_page_that_passes_is_neither_cut_nor_scored(self):
        tokenize = mock.Mock(side_effect=str.split)
        selection = select("otter", [" otter\n"], mode="none", tokenize=tokenize)
        self.assertEqual(
            selection.passages, [cf.Passage(" otter\n", "", "", 0, 0, 7, kept_for="whole")]
        )
        self.assertEqual({call.args[0] for call in tokenize.call_args_list} - {""}, {"otter"})

    def test_results_are_frozen(self):
        selection = select("otter", ["owl"])
        for result in selection, selection.passages[0], selection.notes[0], selection.usage:
            with self.assertRaises(dataclasses.FrozenInstanceError):
                setattr(result, dataclasses.fields(result)[0].name, None)

    def test_small_input_that_must_be_cut_is_ranked_offline(self):
        for mode, used in ("jev", "keyword"), *zip(OFFLINE, OFFLINE):
            for limit in {"max_passages": 1}, {"budget": 40}:
                selection = cf.select_passages(
                    "otter", ["owl", "otter"], cf.Settings(mode=mode, **limit)
                )
                self.assertEqual((texts(selection), selection.mode), (["otter"], used))
                self.assertEqual(codes(selection), ["small_input"])

    def test_own_tokenizer(self):
        for mode in OFFLINE:
            selection = select("Otter", ["otter", "Otter"], tokenize=str.split, mode=mode)
            self.assertEqual(texts(selection), ["Otter"])

    def test_notes_are_logged_for_callers_who_get_only_a_string(self):
        with self.assertLogs(LOG, "INFO") as logs:
            self.assertIn("owl", cf.select_context("otter", ["owl"], settings()))
        self.assertEqual(
            [(r.levelname, r.getMessage()[:9]) for r in logs.records], [("INFO", "no_match:")]
        )

    def test_a_passage_is_its_pages_slice_and_the_budget_holds(self):
        rng = random.Random(4)
        for _ in range(200):
            pages = [random_text(rng, [*SCRIPTS, "\r\n", "\nSource:"], 60) for _ in range(3)]
            budget, measure = rng.randint(1, 300), rng.choice([len, lambda text: len(text.split())])
            mode = rng.choice([*OFFLINE, "none"])
            options = {"mode": mode, "chunk_size": rng.randint(5, 80), "measure": measure}
            selection = select("cache 大 " + rng.choice(SCRIPTS), pages, budget=budget, **options)
            self.assertLessEqual(measure(selection.context), budget)
            for p in selection.passages + selection.dropped:
                self.assertEqual(p.text, pages[p.page_index][p.start : p.end])
            run = cf.build_context(
                [("use", pages), ("the", pages)], settings(budget=budget, **options)
            )
            self.assertLessEqual(measure(run), budget)


class Budget(Case):
    PAGES = ["otter one", "otter two", "otter six"]  # 36 characters a record, and 1 between

    def test_keeps_the_best_that_fit(self):
        for budget, count in (110, 3), (109, 2), (73, 2), (72, 1), (36, 1):
            selection = select("otter", self.PAGES, budget=budget)
            self.assertEqual(texts(selection), self.PAGES[:count])
            self.assertEqual(reasons(selection), dict.fromkeys(self.PAGES[count:], "budget"))
            self.assertEqual(codes(selection), ["over_budget"] * (count < 3))

    def test_shortens_the_best_when_none_fits(self):
        for budget, kept in (35, [("otter", 2, 7)]), (28, [("o", 2, 3)]), (27, []):
            selection = select("otter", ["  otter one"], budget=budget)
            self.assertEqual([(p.text, p.start, p.end) for p in selection.passages], kept)
            self.assertEqual(codes(selection), ["over_budget"])

    def test_a_word_or_number_is_not_cut_where_a_space_will_do(self):
        for text, starts in {
            "Take 1500 mg daily": ["Take", "Take 1500", "Take 1500 mg"],
            "Take 100 000 units": ["Take", "Take 100 000"],
            "Take 1,2\n3,45\n6,7": ["Take", "Take 1,2", "Take 1,2\n3,45"],
            "Take 服三千五百克": ["Take", "Take 服", "Take 服三千五百"],
            "Take 每日1500毫克": ["Take", "Take 每", "Take 每日", "Take 每日1500毫"],
        }.items():
            budgets = range(31, 27 + len(text))
            found = {texts(select("take", [text], budget=budget))[0] for budget in budgets}
            self.assertEqual(sorted(found), starts)


class BudgetOfOneQuestion(Case):
    PAGES = ["heron one", "otter two", "otter six", "", "otter ten " * 3]

    def test_it_equals_that_setting_and_leaves_the_filter_as_it_was(self):
        for small in 0, 8000:
            for own in None, 40:
                options = cf.Settings(passthrough_chars=small, budget=own, max_page_chars=20)
                prepared = cf.ContextFilter(self.PAGES, options)
                usual = prepared.select("otter")
                for budget in 1, 36, 80, 999:
                    fresh = dataclasses.replace(options, budget=budget)
                    found = prepared.select("otter", budget=budget)
                    self.assertEqual(found, cf.select_passages("otter", self.PAGES, fresh))
                    self.assertLessEqual(len(found.context), budget)
                self.assertEqual(prepared.select("otter"), usual)

    def test_small_input_is_ranked_only_if_it_does_not_fit(self):
        prepared = cf.ContextFilter(self.PAGES[:2], cf.Settings())
        self.assertEqual(texts(prepared.select("otter", budget=73)), self.PAGES[:2])
        self.assertEqual(texts(prepared.select("otter", budget=72)), ["otter two"])
        for budget in 0, -1, 1.5, "9", True:
            with self.refuses("budget"):
                prepared.select("otter", budget=budget)


class ResearchRun(Case):
    def contents(self, searches, **changes):
        return re.findall("Content: (.*)", cf.build_context(searches, settings(**changes)))

    def test_joins_in_order_with_no_passage_twice(self):
        first, second = (
            ["otter fish", "otter den"],
            [{"url": "u", "text": "otter  fish"}, "fish eel"],
        )
        searches = [("otter", first), ("fish", second), ("den", first)]
        self.assertEqual(self.contents(iter(searches)), ["otter fish", "otter den", "fish eel"])
        self.assertEqual(len(self.contents(searches, dedupe=False)), 4)
        self.assertEqual(cf.build_context([], settings(budget=1, measure=lambda text: 2)), "")

    def test_the_budget_is_shared_between_sub_queries(self):
        searches = [("a", ["a 1", "a 2", "a 3"]), ("b", ["b 1", "b 2"])]
        self.assertEqual(self.contents(searches, budget=92), ["a 1", "a 2", "b 1"])
        with self.assertLogs(LOG, "INFO") as logs:
            self.assertEqual(self.contents(searches, budget=28), ["a"])
        self.assertEqual(len(logs.records), 1)

    def test_the_budget_takes_a_shared_passage_at_its_best_rank(self):
        searches = [("a", ["a 1", "a 2", "a b"]), ("b", ["a b", "b c d"])]
        self.assertEqual(self.contents(searches, budget=61), ["a 1", "a b"])

    def test_a_chunk_of_a_page_that_passed_whole_is_not_repeated(self):
        page, other = {"url": "u", "text": "a 1 b 2"}, {"url": "v", "text": "b 2 c 3 d 4"}
        small, large = ("a", [page]), ("b", [page, "c 5 d 6"])
        for searches, kept in [
            ([small, large], ["a 1 b 2"]),
            ([large, small], ["a 1 b 2"]),
            ([small, ("b", [other])], ["a 1 b 2", "b 2"]),  # Another source says it too.
            ([small, ("b", [{**other, "url": "u", "title": "t"}])], ["a 1 b 2", "b 2"]),
            ([small, ("c", [{**other, "url": "u"}])], ["a 1 b 2", "c 3"]),
        ]:
            self.assertEqual(self.contents(searches, passthrough_chars=9, chunk_size=4), kept)
        denial = [("a", ["not a 1"]), ("a", ["a 1", "b 2 c 3 d 4"])]  # and no page for another
        self.assertEqual(self.contents(denial, passthrough_chars=9), ["not a 1", "a 1"])
        both_whole = [("a", ["a 1 b 2", "b 2"])]  # A page is no chunk of another.
        self.assertEqual(self.contents(both_whole, mode="none"), ["a 1 b 2", "b 2"])

    def test_the_budget_measures_the_context_in_its_final_order(self):
        searches = [("a", ["a 1", "a 2"]), ("b", ["b 1"])]
        kept = self.contents(searches, budget=1, measure=lambda text: 2 * text.endswith("b 1\n"))
        self.assertEqual(kept, ["a 1"])

    def test_small_input_is_ranked_when_it_is_over_its_share_of_the_budget(self):
        searches = [("a", ["b 1", "a 1"]), ("c", ["d 1", "c 1"])]
        for budget, kept in (121, ["a 1", "c 1"]), (123, ["b 1", "a 1", "d 1", "c 1"]):
            self.assertEqual(self.contents(searches, budget=budget, passthrough_chars=99), kept)
        records = {"measure": lambda text: text.count("Source:"), "passthrough_chars": 99}
        self.assertEqual(self.contents(searches, budget=1, **records), ["a 1"])

    def test_a_budget_that_the_whole_result_fits_changes_nothing(self):
        searches = [("a", ["b 1", "c 2", "d 3", "a 4"]), *[("e", ["e"])] * 5]
        whole = cf.build_context(searches, cf.Settings())
        self.assertEqual(cf.build_context(searches, cf.Settings(budget=len(whole))), whole)
        once = [(query, iter(pages)) for query, pages in searches]
        self.assertEqual(
            self.contents(once, budget=len(whole) - 1, passthrough_chars=99), ["a 4", "e"]
        )

    def test_bad_searches(self):
        for searches in ["ab"], [("a",)], None:
            with self.refuses("^searches"):
                cf.build_context(searches)
        with self.refuses("empty"):
            cf.build_context([("", ["a"])])


class EachSubQuery(Case):
    PAGES = ["otter den", "otter fish", "vole den", "duck egg"]

    def each(self, *queries, **changes):
        searches = [(query, self.PAGES) for query in queries]
        found = cf.select_each(searches, settings(**changes))
        context = "\n".join(x.context for x in found if x.context)
        self.assertEqual(cf.build_context(searches, settings(**changes)), context)
        self.assertLessEqual(len(context), changes.get("budget", math.inf))
        for one, query in zip(found, queries):
            self.assertEqual((one.query, len(one.passages) + len(one.dropped)), (query, 4))
        return found

    def test_a_passage_is_in_the_first_selection_that_wants_it(self):
        otter, den = self.each("otter", "den")
        self.assertEqual((texts(otter), texts(den)), (self.PAGES[:2], ["vole den"]))
        self.assertEqual((reasons(den)["otter den"], codes(den)), ("duplicate", ["repeats"]))

    def test_a_sub_query_that_the_budget_left_out_says_so(self):
        otter, vole, duck = self.each("otter", "vole", "duck", budget=75)
        self.assertEqual(list(map(texts, [otter, vole, duck])), [["otter den"], ["vole den"], []])
        self.assertEqual((reasons(duck)["duck egg"], codes(duck)), ("budget", ["over_budget"]))
        self.assertEqual(codes(vole), [])

    def test_so_does_one_that_matched_nothing(self):
        _, heron = self.each("otter", "heron")
        self.assertEqual({p.kept_for for p in heron.passages}, {"opening"})
        self.assertIn("no_match", codes(heron))

    def test_one_sub_query_alone_gets_its_usual_selection(self):
        for budget in 40, 1_000:
            alone = select("otter den", self.PAGES, budget=budget)
            self.assertEqual(self.each("otter den", budget=budget), [alone])


class Traces(Case):
    def test_a_reader_can_work_out_what_is_kept_for_its_score(self):
        rng = random.Random(0)
        words = "otter vole heron eel reed bank den fish".split()
        for turn in range(300):
            distinct = [" ".join(rng.choices(words, k=rng.randint(1, 6))) for _ in range(12)]
            pages = rng.choices(distinct, k=rng.randint(1, 20))
            mode, most = rng.choice([*OFFLINE, "custom"]), rng.randint(1, 8)
            model = {"scorer": by_length, "scorer_threshold": 15} if mode == "custom" else {}
            query = " ".join(rng.sample(words, 2))
            found = select(query, pages, mode=mode, max_passages=most, **model)
            scores = {p.text: p.score for p in found.passages + found.dropped if p.score}
            least = math.inf if found.threshold is None else found.threshold
            cleared = [text for text in dict.fromkeys(pages) if scores.get(text, -1) >= least]
            expected = sorted(cleared, key=lambda text: -scores[text])[:most]
            with self.subTest(turn):
                self.assertEqual(
                    [p.text for p in found.passages if p.kept_for == "score"], expected
                )
                self.assertTrue(all(p.kept_for and not p.reason for p in found.passages))
                self.assertTrue(all(p.reason and not p.kept_for for p in found.dropped))
                self.assertEqual(len(found.passages) + found.dropped_count, len(pages))

    def test_any_other_cause_is_a_field_and_is_explained(self):
        for cause, query, changes in [
            ("whole", "otter", {"mode": "none"}),
            ("opening", "heron", {}),
            ("best_guess", "otter", {"scorer": by_length, "scorer_threshold": 99}),
        ]:
            found = select(query, ["otter", "vole"], **changes)
            self.assertEqual({p.kept_for for p in found.passages}, {cause})
            self.assertIn(cause, found.explain())

    def test_the_pages_of_copies_and_of_notes_are_fields(self):
        pages = [{"url": url, "text": "otter den"} for url in ("a; b", "c (d)", "e", "e")]
        found = select("otter", [*pages, {"url": "blank page"}], budget=40)
        self.assertEqual(found.passages[0].also_in, ("c (d)", "e"))  # whatever the record names
        self.assertEqual(found.notes[0].source, "blank page")

    def test_a_page_of_html_is_capped_and_changes_no_rule(self):
        pages = [f"otter {'reed ' * n}" for n in range(9)]
        plain, html = (
            [(p.text, p.score) for p in select("otter", [*pages, error]).passages]
            for error in ("html body 403 body html", "<html><body>403</body></html>")
        )
        if HAS_EXTRAS:
            plain = [(p.text, p.score) for p in select("otter", [*pages, "403"]).passages]
        self.assertEqual(html, plain)
        long = "<html>" + "".join(f"<p>Otter {n} swims.</p>" for n in range(9_000))
        found = select("otter", [long])
        self.assertLessEqual(max(p.end for p in found.passages + found.dropped), 50_000)


class Unmatched(Case):
    PAGES = [{"title": "Postgres", "text": "Configure the Wi-Fi pool size. 水獭吃鱼 книгою 3.9.18"}]

    def test_words_that_no_page_holds_are_given_as_typed(self):
        for query, words in {
            "How do I configure a Kubernetes ingress? Kubernetes!": ["Kubernetes", "ingress"],
            "Why doesn't configuring Postgres's wifi pools work, x?": ["work"],
            "WHO pool-size pool_size (--size) configx --heron": ["--heron"],
            "Could you explain how much heron 水獭 eat, please?": ["heron", "eat"],
            "книга собака 3.9 4.2": ["собака", "4.2"],
            "pool,heron 60,000": ["heron", "60,000"],
            "水獭的Kubernetes大桥": ["Kubernetes", "大桥"],
        }.items():
            for options in {}, {"mode": "none"}, {"sections": HAS_EXTRAS}, {"mode": "jev"}:
                self.assertEqual(select(query, self.PAGES, **options).unmatched, words)
        self.assertEqual(select("postgres", self.PAGES, tokenize=str.split).unmatched, ["postgres"])
        self.assertEqual(select("pool Pool", self.PAGES, tokenize=str.split).unmatched, ["Pool"])
        self.assertEqual(select("owl eel", ["otter owl"], max_page_chars=5).unmatched, ["eel"])
        self.assertRegex(select("pool ingress", self.PAGES).explain(), "No page.*ingress")

    def test_fields_that_are_worked_out_late_act_like_the_others(self):
        def fresh():
            return select("otter heron", PAGES)

        self.assertEqual((type(fresh().dropped), fresh().unmatched), (list, ["heron"]))
        self.assertEqual(len(dataclasses.asdict(fresh())["dropped"]), 2)
        for clone in dataclasses.replace, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)):
            self.assertEqual(clone(fresh()), fresh())
        once = fresh()
        self.assertIs(once.dropped, once.dropped)
        self.assertEqual(repr(fresh()), repr(once))

    def test_a_pickled_selection_is_no_larger_for_being_unread(self):
        unread, read = (select("otter", ["otter owl " * 999], max_page_chars=5) for _ in range(2))
        self.assertEqual(read.dropped + read.unmatched, [])
        self.assertEqual(len(pickle.dumps(unread)), len(pickle.dumps(read)))


class Notes(Case):
    def test_a_page_that_is_plainly_html_is_read_or_warned_of(self):
        for start in "<!DOCTYPE html>", "\ufeff <HTML lang=en>", "<!-- a -->\n<head>", "<div>":
            with self.assertLogs(LOG, "INFO" if HAS_EXTRAS else "WARNING"):
                found = select("otter", [f"{start}<p>otter</p>"])
            self.assertEqual(codes(found), ["html_read" if HAS_EXTRAS else "raw_html"])
            self.assertEqual("<p>" in found.context, not HAS_EXTRAS)
        self.assertEqual(codes(select("otter", ["<div>a</div>\n\n# otter\n<p>b</p>"])), [])
        for text in "An <html> tag", "<b>Bold</b>", "```\n<html>\n```", "<!-- a -->\n# B":
            self.assertEqual(codes(select("otter", [f"{text} otter"])), [])

    def test_each_event_leaves_one_note_of_its_own_and_logs_it(self):
        low = {"mode": "custom", "scorer": lambda q, t: [0] * len(t), "scorer_threshold": 1}
        messages = []
        for query, changes, code in [
            ("q", {}, "no_match"),
            ("q", {"allow_empty": True}, "no_match"),
            ("q", {**low, "scorer_threshold": 0, "shortlist": 1}, "shortlist_skipped"),
            ("q", low, "below_threshold"),
            ("q", {**low, "allow_empty": True}, "below_threshold"),
            ("otter", {"budget": 40}, "over_budget"),
            ("otter", {"budget": 30}, "over_budget"),
            ("otter", {"budget": 3}, "over_budget"),
            ("q", {"passthrough_chars": 99}, "small_input"),
            ("otter", {"passthrough_chars": 99, "max_passages": 1}, "small_input"),
        ]:
            with self.assertLogs(LOG, "INFO") as logs:
                (note,) = select(query, PAGES, **changes).notes
            self.assertEqual(note.code, code)
            self.assertIn(note.message, logs.records[0].getMessage())
            messages.append(note.message)
        self.assertEqual(len(set(messages)), len(messages))


class Privacy(Case):
    def test_no_text_of_a_page_or_a_query_is_compiled_and_so_left_in_the_cache_of_re(self):
        text = "# Quokka\n\nThe quokka_count is 73,519 on ロットネスト.\n\n| quokka | a |\n|-|-|"
        pages = [{"title": "Quokka", "text": x} for x in (text, text.replace("is ", "is\n"), "owl")]
        with mock.patch("re._compile", wraps=re._compile) as compiler:
            for options in every_mode():
                found = select('"quokka_count" 73,519 ロット wombat', pages, budget=60, **options)
                self.assertEqual((found.unmatched, bool(found.dropped)), (["wombat"], True))
        self.assertNotRegex(str(compiler.call_args_list), "(?i)quokka|wombat|73,?519|ロット")


class Configuration(Case):
    def from_env(self, overrides=(), **variables):
        with mock.patch.dict(os.environ, variables):
            return cf.Settings.from_env(**dict(overrides))

    def test_defaults_read_no_environment_and_are_frozen(self):
        with mock.patch.dict(os.environ, TYPESAFE_API_KEY=KEY, CONTEXT_FILTER="jev"):
            plain = cf.Settings()
        self.assertEqual(
            plain, self.from_env(CONTEXT_FILTER=" ", TYPESAFE_API_KEY="", JEV_MIN_SCORE="")
        )
        self.assertEqual((plain.mode, plain.jev, plain.max_page_chars), ("auto", None, "auto"))
        with self.assertRaises(dataclasses.FrozenInstanceError):
            plain.mode = "none"

    def test_an_unrelated_variable_changes_nothing(self):
        others = "BUDGET CHUNK_SIZE MODE SECTIONS OPENAI_API_KEY OLLAMA_BASE_URL RERANK_MODEL"
        self.assertEqual(self.from_env(**dict.fromkeys(others.split(), "7")), cf.Settings())

    def test_auto_takes_a_model_that_you_gave_before_a_hosted_one(self):
        chosen = self.from_env({"rerank": by_length, "passthrough_chars": 0}, TYPESAFE_API_KEY=KEY)
        self.assertEqual((chosen.rerank, chosen.jev), (by_length, None))

    def test_a_scorer_that_you_pass_is_used_and_no_hosted_model(self):
        chosen = self.from_env({"scorer": by_length, "passthrough_chars": 0}, TYPESAFE_API_KEY=KEY)
        self.assertEqual(
            (cf.select_passages("otter", PAGES, chosen).mode, chosen.jev), ("custom", None)
        )
        for other in "embed", "rerank":
            with self.refuses("name the mode"):
                cf.Settings(scorer=by_length, **{other: len})

    def test_settings_are_their_fields_and_no_more(self):
        for one in cf.Settings(), cf.Settings(max_page_chars=50_000), cf.Settings.from_env():
            self.assertEqual(vars(one), dataclasses.asdict(one))
            self.assertEqual(one == cf.Settings(), repr(one) == repr(cf.Settings()))
        self.assertNotEqual(cf.Settings(), cf.Settings(max_page_chars=50_000))

    def test_a_models_repr_stays_out_of_the_settings(self):
        model = mock.Mock(name=KEY)
        self.assertNotIn(KEY, repr(cf.Settings(mode="custom", embed=model, scorer=model)))

    def test_variables_and_overrides(self):
        found = self.from_env(
            {"keyword_threshold": 0.1},
            CONTEXT_FILTER=" Keyword ",
            MAX_CONTENT_CHARS="9",
            COMPRESSION_THRESHOLD="0",
            KEYWORD_MAX_RESULTS=" 7",
            KEYWORD_RELATIVE_THRESHOLD="broken",
            JEV_MIN_SCORE="2.5",
            SIMILARITY_THRESHOLD="-1",
        )
        expected = settings(mode="KEYWORD", max_page_chars=9, keyword_max_passages=7)
        changes = {"keyword_threshold": 0.1, "jev_min_score": 2.5, "similarity_threshold": -1}
        self.assertEqual(found, dataclasses.replace(expected, **changes))
        with mock.patch.dict(os.environ, CONTEXT_FILTER="none", COMPRESSION_THRESHOLD="0"):
            self.assertEqual(cf.select_passages("otter", ["otter"]).mode, "none")
            self.assertIn("owl", cf.build_context([("otter", ["otter", "owl"])]))

    def test_jev_variables(self):
        needs_client()
        variables = {
            "JEV_MODEL": "m",
            "JEV_CONCURRENCY": "1",
            "JEV_DEADLINE": "2.5",
            "JEV_CHUNK_SIZE": "300",
        }
        found = self.from_env(TYPESAFE_API_KEY=KEY, **variables)
        self.assertEqual((found.chunk_size, found.jev.model), (300, "m"))
        self.assertIn("https://api.typesafe.ai/v1/systemone", repr(found.jev))
        self.assertNotIn(KEY, repr(found))
        self.assertEqual(
            self.from_env({"mode": "jev"}, TYPESAFE_API_KEY=KEY, **variables).chunk_size, 300
        )
        self.assertEqual(self.from_env(**variables).chunk_size, 1000)
        self.assertEqual(
            self.from_env({"mode": "keyword"}, TYPESAFE_API_KEY=KEY, **variables).chunk_size, 1000
        )
        self.assertIsNone(self.from_env({"jev": None}, TYPESAFE_API_KEY=KEY).jev)
        own = self.from_env(TYPESAFE_BASE_URL="http://127.0.0.1:1", TYPESAFE_DEFAULT_MODEL="d").jev
        self.assertEqual((own.model, "127.0.0.1:1/" in repr(own)), ("d", True))

    def test_embedding_variables(self):
        needs_client()
        self.assertIsNone(self.from_env(EMBEDDING="broken", OPENAI_API_KEY=KEY).embed)
        self.assertIs(self.from_env({"mode": "embeddings", "embed": len}).embed, len)
        for variables, expected in [
            ({}, ("text-embedding-3-small", "https://api.openai.com/v1/embeddings")),
            ({"EMBEDDING": "custom:m"}, ("m", "http://localhost:1234/v1/embeddings")),
            (
                {"EMBEDDING": "OpenAI: m", "OPENAI_BASE_URL": "http://h/v1/"},
                ("m", "http://h/v1/embeddings"),
            ),
            (
                {"EMBEDDING": "custom:m", "OPENAI_BASE_URL": "http://h/v1/embeddings"},
                ("m", "http://h/v1/embeddings"),
            ),
            (
                {"EMBEDDING": "ollama:m:1b", "OLLAMA_BASE_URL": "http://h/X/"},
                ("m:1b", "http://h/X/v1/embeddings"),
            ),
            (
                {"EMBEDDING": "ollama:m", "OLLAMA_BASE_URL": "http://h/v1"},
                ("m", "http://h/v1/embeddings"),
            ),
        ]:
            embed = self.from_env(
                CONTEXT_FILTER="embeddings", OPENAI_API_KEY=KEY, **variables
            ).embed
            self.assertEqual((embed.model, re.search("http[^']*", repr(embed))[0]), expected)
            self.assertNotIn(KEY, repr(embed))

    def test_a_bad_variable_is_named(self):
        needs_client()
        for variable, value, name, wanted in [
            ("CONTEXT_FILTER", "fast", "mode", "auto.*keyword"),
            ("MAX_CONTENT_CHARS", "5k", "max_page_chars", "a whole number of at least 1"),
            ("KEYWORD_RELATIVE_THRESHOLD", math.nan, "keyword_threshold", "a number from 0 to 1"),
            ("JEV_CONCURRENCY", 0, "concurrency", "a whole number of at least 1"),
            ("JEV_DEADLINE", 0.0, "deadline", "a number from 0.001 to 86400"),
        ]:
            with self.refuses(f"{name}.*{variable}.*{wanted}.*{value}"):
                self.from_env(TYPESAFE_API_KEY=KEY, **{variable: str(value)})
        for variables, named in [
            ({"TYPESAFE_BASE_URL": "localhost:80", "CONTEXT_FILTER": "jev"}, "TYPESAFE_BASE_URL"),
            ({"OPENAI_BASE_URL": "localhost:80"}, "OPENAI_"),
            ({"EMBEDDING": "ollama:m"}, "OLLAMA_BASE_URL"),
        ]:
            with self.refuses(named):
                self.from_env(**{"CONTEXT_FILTER": "embeddings", **variables})
        for value in "cohere:m", "openai":
            with self.refuses(f"^EMBEDDING must be .*, not '{value}'$"):
                self.from_env(CONTEXT_FILTER="embeddings", EMBEDDING=value)

    def test_a_setting_of_the_wrong_kind_is_named_without_its_value(self):
        for name, wanted in {
            "jev": "a JevClient",
            "embed": "a function or have embed_documents",
            **dict.fromkeys(["scorer", "tokenize", "measure"], "a function"),
            **dict.fromkeys(["dedupe", "allow_empty"], "True or False"),
        }.items():
            with self.refuses(f"^{name} .*{wanted}") as caught:
                cf.Settings(**{name: KEY})
            self.assertNotIn(KEY, str(caught.exception))

    def test_each_setting_is_allowed_up_to_its_bounds(self):
        for name, (good, bad) in {
            "mode": (["none"], ["fast", None]),
            "max_page_chars": ([1], [0, 1.5, True]),
            "passthrough_chars": ([0], [-1, None]),
            "chunk_size": ([1], [0, "9"]),
            "chunk_overlap": ([0, 999], [-1, 1000]),
            "max_passages": ([1], [0]),
            "keyword_max_passages": ([1], [0]),
            "keyword_threshold": ([0, 1], [-0.1, 1.1, math.nan]),
            "contextual_margin": ([0], [-0.1]),
            "jev_min_score": ([0, 3], [-0.1, 3.1]),
            "similarity_threshold": ([-1, 1], [-1.1, 1.1]),
            "scorer_threshold": ([-math.inf, math.inf], [math.nan]),
            "shortlist": ([1], [0]),
            "budget": ([1], [0]),
        }.items():
            self.assertEqual([getattr(cf.Settings(**{name: x}), name) for x in good], good)
            for value in bad:
                with self.refuses(f"^{name} must be"):
                    cf.Settings(**{name: value})

    def test_a_rubric_of_your_own_moves_the_highest_jev_score(self):
        own = {"jev": jev_client.JevClient(levels=list("abcde"))}
        self.assertEqual(self.from_env(own, JEV_MIN_SCORE="4").jev_min_score, 4)
        with self.refuses("JEV_MIN_SCORE.*0 to 4.*4.1"):
            self.from_env(own, JEV_MIN_SCORE="4.1")


# ---- contextfilter.py: models that the caller supplies ------------------------------------------

PAGES = ["owl nest", "otter den", "eel run", "otter fish"]
BY_KEYWORD = ["otter den", "otter fish"]  # what keyword mode keeps of PAGES for "otter"


class ModelCase(Case):
    def assert_fell_back(self, selection, cause):
        self.assertEqual((texts(selection), selection.mode), (BY_KEYWORD, "keyword"))
        self.assertEqual(codes(selection), ["fallback"])
        self.assertRegex(selection.notes[0].message, cause)
        self.assertNotIn(KEY, repr(selection) + selection.explain())


class Custom(ModelCase):
    def select(self, scores, **changes):
        return select("otter", PAGES, mode="custom", scorer=lambda query, chunks: scores, **changes)

    def test_threshold_is_inclusive_and_optional(self):
        selection = self.select([-1, -3, 2, -1.01], scorer_threshold=-1)
        self.assertEqual(
            [(p.text, p.score) for p in selection.passages], [("eel run", 2), ("owl nest", -1)]
        )
        self.assertEqual(
            (selection.mode, selection.threshold, codes(selection)), ("custom", -1, [])
        )
        self.assertEqual(set(reasons(selection).values()), {"below_threshold"})
        self.assertEqual(texts(self.select(iter([4, 3, 2, 1]))), PAGES)
        self.assertIsNone(self.select([1] * 4, scorer_threshold=-math.inf).threshold)  # for JSON

    def test_keeps_ten_and_its_fallback_25(self):
        pages = [f"otter {i}" for i in range(30)]
        scorer = mock.Mock(return_value=[1] * 30)
        self.assertEqual(texts(select("otter", pages, mode="custom", scorer=scorer)), pages[:10])
        scorer.assert_called_once_with("otter", pages)
        self.assertEqual(texts(select("otter", pages, mode="custom")), pages[:25])

    def test_when_nothing_clears_the_threshold_the_best_is_kept_alone(self):
        for allow_empty, kept in (False, ["otter den"]), (True, []):
            selection = self.select([0, 1, 1, 0], scorer_threshold=2, allow_empty=allow_empty)
            self.assertEqual((texts(selection), codes(selection)), (kept, ["below_threshold"]))

    def test_bad_scores_fall_back(self):
        for scores, cause in [
            ([1], "1 scores came back for 4"),
            ([1, 1, 1, math.nan], "NaN"),
            ([1, 1, 1, math.inf], "used: the model gave NaN or an infinite number$"),
            (None, "TypeError"),
            (dict.fromkeys(range(4), 1.0), "dict"),
        ]:
            self.assert_fell_back(self.select(scores), cause)

    def test_a_scorer_that_raises_logs_one_warning(self):
        with self.assertLogs(LOG, "INFO") as logs:
            selection = select(
                "otter", PAGES, mode="custom", scorer=mock.Mock(side_effect=OSError("gone"))
            )
        self.assert_fell_back(selection, "^custom scoring failed.*: OSError: gone$")
        self.assertEqual([record.levelname for record in logs.records], ["WARNING"])

    def test_a_fallback_that_matches_nothing_says_both(self):
        selection = select("heron", PAGES, mode="custom")
        self.assertEqual((texts(selection), codes(selection)), (PAGES, ["fallback", "no_match"]))

    def test_a_mode_without_its_model_falls_back(self):
        for mode, cause in (
            ("jev", "jev is not set.*TYPESAFE_API_KEY"),
            ("embeddings", "embed is not set"),
            ("custom", "scorer is not set"),
        ):
            self.assert_fell_back(select("otter", PAGES, mode=mode), f"used: {cause}")

    def test_shortlist(self):
        def sent(query, size, pages=PAGES, **changes):
            scorer = mock.Mock(side_effect=lambda query, chunks: [1] * len(chunks))
            selection = select(
                query, pages, mode="custom", scorer=scorer, shortlist=size, **changes
            )
            return scorer.call_args[0][1], selection

        chunks, selection = sent("otter fish", 1)
        self.assertEqual((chunks, texts(selection)), (["otter fish"], ["otter fish"]))
        self.assertEqual(
            {(p.score, p.reason) for p in selection.dropped}, {(None, "not_shortlisted")}
        )
        self.assertEqual(
            sent("c2", 4, ["a1 a2 a3", "b1 b2", "c1 c2"], chunk_size=3)[0], "a1 b1 c1 c2".split()
        )
        for size, notes in (2, ["shortlist_skipped"]), (4, []):
            chunks, selection = sent("heron", size)
            self.assertEqual((chunks, codes(selection)), (PAGES, notes))


VECTORS = {
    "otter": [2, 0],
    "owl nest": [4, 3],
    "otter den": [0, 0],
    "eel run": [3, 4],
    "otter fish": [-1, 0],
}


def look_up(chunks):
    return [VECTORS[text] for text in chunks]


class Embeddings(ModelCase):
    def prepared(self, embed, **changes):
        return cf.ContextFilter(PAGES, settings(mode="embeddings", embed=embed, **changes))

    def embed(self, chunks):
        self.embedded += chunks
        return [VECTORS[text] for text in chunks]

    def setUp(self):
        super().setUp()
        self.embedded = []

    def test_cosine_must_pass_the_threshold(self):
        selection = self.prepared(self.embed).select("otter")
        self.assertEqual(
            [p.score for p in selection.passages + selection.dropped], [0.8, 0.6, 0, -1]
        )
        self.assertEqual(
            (texts(selection), selection.mode), (["owl nest", "eel run"], "embeddings")
        )
        self.assertEqual(selection.threshold, 0.42)
        self.assertEqual(
            texts(self.prepared(self.embed, similarity_threshold=0.6).select("otter")), ["owl nest"]
        )

    def test_a_cut_relative_to_the_best(self):
        for share, floor, kept in (0.74, 0, 2), (0.76, 0, 1), (1, 0, 1), (0.1, 0.7, 1):
            prepared = self.prepared(
                self.embed, relative_similarity=share, similarity_threshold=floor
            )
            self.assertEqual(texts(prepared.select("otter")), ["owl nest", "eel run"][:kept])

    def test_prefixes_reach_the_model_and_not_the_context(self):
        embed = mock.Mock(len, return_value=[[1]] * 5)
        found = self.prepared(embed, query_prefix="query: ", passage_prefix="passage: ").select(
            "otter"
        )
        embed.assert_called_once_with([*(f"passage: {page}" for page in PAGES), "query: otter"])
        self.assertEqual(texts(found), PAGES)

    def test_an_object_embeds_queries_its_own_way(self):
        model = SimpleNamespace(
            embed_documents=mock.Mock(wraps=self.embed), embed_query=VECTORS.get
        )
        prepared = self.prepared(model)
        for _ in range(2):
            self.assertEqual(texts(prepared.select("otter")), ["owl nest", "eel run"])
        model.embed_documents.assert_called_once_with(PAGES)

    def test_chunks_are_embedded_once(self):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.prepared(self.embed).select, ["otter"] * 8))
        self.assertEqual(Counter(self.embedded), {"otter": 8, **dict.fromkeys(PAGES, 1)})
        self.embedded.clear()
        cf.build_context(
            [("otter", PAGES)] * 2, settings(mode="embeddings", embed=self.embed, shortlist=2)
        )
        self.assertEqual(self.embedded, [*BY_KEYWORD, "otter", "otter"])

    def test_bad_vectors_fall_back(self):
        for vectors, cause in [
            ([[1]] * 4, "used: the embedder must give one vector for each text, all one length$"),
            ([[1]] * 4 + [[1, 2]], "one length"),
            ([[math.nan]] * 5, "NaN"),
            ([[0]] * 5, "used: the query's vector is zero, or differs in length from the chunks'$"),
            ([[]] * 5, "one length"),
        ]:
            self.assert_fell_back(
                self.prepared(mock.Mock(len, return_value=vectors)).select("otter"), cause
            )

    def test_a_failure_is_not_remembered_and_a_changed_model_is_noticed(self):
        prepared = self.prepared(mock.Mock(len, side_effect=[OSError("down"), [[1]] * 5, [[1, 1]]]))
        self.assert_fell_back(prepared.select("otter"), "OSError: down")
        self.assertEqual(prepared.select("otter").mode, "embeddings")
        self.assert_fell_back(prepared.select("otter"), "differs in length")

    def test_the_same_error_twice_is_two_failures(self):
        error = OSError("down")
        prepared = self.prepared(mock.Mock(len, side_effect=[error, error, [[1]]]))
        for _ in range(2):
            self.assert_fell_back(prepared.select("otter"), "down")

    def test_a_thread_embeds_only_what_no_other_does_and_shares_that_ones_failure(self):
        first_is_in, second_is_in = threading.Event(), threading.Event()

        def embed(chunks):
            self.embedded += chunks
            if chunks == ["otter"]:
                second_is_in.set()
                return look_up(chunks)
            first_is_in.set(), second_is_in.wait(PATIENCE)
            raise OSError("down")

        prepared = self.prepared(embed)
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(prepared.select, "otter")
            first_is_in.wait(PATIENCE)
            for selection in prepared.select("otter"), first.result():
                self.assert_fell_back(selection, "OSError: down")
        self.assertEqual(self.embedded, [*PAGES, "otter", "otter"])

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_a_forked_child_does_not_wait_for_its_parents_thread(self):
        started, release = threading.Event(), threading.Event()

        def embed(chunks):
            if not started.is_set():
                started.set(), release.wait(PATIENCE)
            return look_up(chunks)

        prepared = self.prepared(embed)
        self.enter(warnings.catch_warnings())
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
        with ThreadPoolExecutor(1) as pool:
            pool.submit(prepared.select, "otter")
            started.wait(PATIENCE)
            if not (child := os.fork()):
                try:
                    signal.alarm(PATIENCE)
                    os._exit(prepared.select("otter").mode != "embeddings")
                finally:
                    os._exit(2)
            release.set()
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_a_filter_can_be_pickled_and_copied_with_its_vectors(self):
        for mode in *OFFLINE, "none", "custom", "embeddings":
            prepared = cf.ContextFilter(PAGES, settings(mode=mode, scorer=by_length, embed=look_up))
            unasked, expected = pickle.dumps(prepared), prepared.select("otter")
            self.assertEqual(pickle.loads(unasked).select("otter"), expected)
            for clone in copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)):
                with mock.patch.dict(VECTORS, otter=VECTORS["otter"], clear=True):
                    self.assertEqual(clone(prepared).select("otter"), expected)


# ---- jev_client.py, against a server on loopback ------------------------------------------------


def answer(score, tokens=100, **more):
    usage = {"input_tokens": tokens}
    return 200, {
        "model": "jev-1.14.0",
        "answers": {"usefulness": {"score": score}},
        "usage": usage,
        **more,
    }


def by_table(request):
    return answer(
        {"owl nest": 1.5, "eel run": 2.9, "otter den": 1.49}.get(request.json["state"], 0)
    )


BY_JEV = ["eel run", "owl nest"]  # what by_table keeps of PAGES


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.json = json.loads(body or "{}")
        with server.lock:
            server.requests.append(SimpleNamespace(**vars(self), at=time.monotonic()))
            self.attempt = sum(request.json == self.json for request in server.requests)
            server.active += 1
            self.active, server.peak = server.active, max(server.peak, server.active)
        reply = server.respond(self)
        with server.lock:
            server.active -= 1
        if not reply:
            self.close_connection = True
            return
        status, body, headers = (*reply, {})[:3]
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_CONNECT = do_POST

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(self.connection.detach())

    def hang(self):
        """Say nothing until the client hangs up."""
        self.connection.settimeout(PATIENCE)
        with contextlib.suppress(ConnectionError):
            self.connection.recv(1)
        self.server.hung_up.release()

    def log_message(self, *args):
        pass


def pass_time(seconds):
    """Call a client as if `seconds` had passed. It then closes the connections that lie unused."""
    with mock.patch("time.monotonic", return_value=time.monotonic() + seconds):
        jev_client.JevClient(base_url="http://127.0.0.1:1").score("q", [])


class Server(ThreadingHTTPServer):
    """Answers with respond(request): (status, body[, headers]), or None to close."""

    request_queue_size = 256

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.url = respond, f"http://127.0.0.1:{self.server_port}"
        self.lock, self.hung_up = threading.Lock(), threading.Semaphore(0)
        self.requests, self.active, self.peak = [], 0, 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.002], daemon=True).start()
        return self

    def __exit__(self, *error):
        pass_time(3600)  # so that the client forgets this port, which another server may get
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], OSError):  # Clients here hang up on purpose.
            super().handle_error(request, address)

    def connections(self):
        return len({request.client_address for request in self.requests})


class ServerCase(ModelCase):
    CLIENT = True

    def setUp(self):
        super().setUp()
        # This only makes retries quick. checks/test_pacing.py measures the real waits.
        self.jitter = self.enter(mock.patch("random.uniform", return_value=0.004))

    def client(self, respond, **options):
        self.server = self.enter(Server(respond))
        return jev_client.JevClient(**{"api_key": KEY, "base_url": self.server.url, **options})

    def select(self, respond, **options):
        return select("otter", PAGES, jev=self.client(respond, **options))

    def assert_scored(self, selection):
        self.assertEqual((texts(selection), selection.mode, codes(selection)), (BY_JEV, "jev", []))


class JevWire(ServerCase):
    def test_docstring_examples(self):
        result = doctest.testmod(jev_client, verbose=False)
        self.assertEqual((result.failed, result.attempted > 0), (0, True))

    def test_request_scores_and_usage(self):
        selection = self.select(by_table, api_key=KEY + "\n")
        self.assert_scored(selection)
        self.assertEqual(
            [p.score for p in selection.passages + selection.dropped], [2.9, 1.5, 1.49, 0]
        )
        usage = selection.usage
        self.assertEqual((usage.requests, usage.input_tokens, usage.model), (4, 400, "jev-1.14.0"))
        self.assertAlmostEqual(usage.cost * 1e6, 16.8)
        self.assertIn(
            "Usage: 4 requests, 400 tokens, $0.000017, model jev-1.14.0", selection.explain()
        )
        self.assertEqual(sorted(r.json["state"] for r in self.server.requests), sorted(PAGES))
        request = self.server.requests[0]
        self.assertEqual((request.command, request.path), ("POST", "/v1/systemone"))
        self.assertEqual(
            (set(request.json), request.json["model"]),
            ({"state", "model", "questions"}, "jev-latest"),
        )
        question = {  # Any other wording would move the scores.
            "type": "score",
            "instructions": "A writer must answer this: otter\nRate how much the text would help.",
            "criteria": [
                "No help: the text is about something else",
                "No help: the subject is the same, yet nothing in it bears on the answer",
                "Some help: it holds a piece of the answer, or evidence for it",
                "Full help: it states the answer in concrete terms",
            ],
        }
        self.assertEqual(request.json["questions"], {"usefulness": question})
        self.assertEqual(
            [request.headers[name] for name in ("Authorization", "Content-Type", "User-Agent")],
            [f"Bearer {KEY}", "application/json", f"contextfilter/{__version__}"],
        )

    def test_own_rubric_no_key_blank_passages_and_surrogates(self):
        client = self.client(
            lambda r: answer(1 + 1e-6),
            api_key=None,
            instruction="{x} {query}?",
            levels=["no", "yes"],
        )
        usage, progress = jev_client.Usage(input_tokens=7, cost=1e-6), mock.Mock()
        self.assertEqual(
            client.score("q\ud800", [" ", "é\udfff\0"], usage=usage, progress=progress), [None, 1]
        )
        (request,) = self.server.requests
        expected = {"type": "score", "instructions": "{x} q\ufffd?", "criteria": ["no", "yes"]}
        self.assertEqual(
            (request.json["state"], request.json["questions"]["usefulness"]),
            ("é\ufffd\0", expected),
        )
        self.assertNotIn("Authorization", request.headers)
        self.assertEqual((usage.input_tokens, round(usage.cost * 1e6, 6)), (107, 5.2))
        progress.assert_called_with(1, 1)
        self.assertEqual(client.score("q", []), [])

    def test_a_base_url_in_the_environment_is_enough(self):
        self.client(by_table)
        with mock.patch.dict(
            os.environ, TYPESAFE_BASE_URL=self.server.url, COMPRESSION_THRESHOLD="0"
        ):
            self.assert_scored(cf.select_passages("otter", PAGES))

    def test_the_environment_gives_the_key_the_concurrency_and_the_deadline(self):
        self.client(lambda r: r.hang() if r.json["state"] == "otter fish" else by_table(r))
        os.environ.update(TYPESAFE_BASE_URL=self.server.url, TYPESAFE_API_KEY=KEY)
        os.environ.update(JEV_CONCURRENCY="1", JEV_DEADLINE="0.5")
        self.assertIsNone(cf.Settings.from_env(mode="keyword").jev)
        for mode in "auto", "jev":
            chosen = cf.Settings.from_env(mode=mode, passthrough_chars=0)
            self.assert_fell_back(cf.select_passages("otter", PAGES, chosen), "0.5 s deadline")
            self.assertTrue(self.server.hung_up.acquire(timeout=PATIENCE))
        self.assertEqual(self.server.requests[0].headers["Authorization"], f"Bearer {KEY}")
        self.assertLessEqual(self.server.connections(), 2)

    def test_a_filter_with_a_client_can_be_pickled(self):
        prepared = cf.ContextFilter(PAGES, settings(jev=self.client(by_table)))
        self.assert_scored(prepared.select("otter"))
        self.assert_scored(pickle.loads(pickle.dumps(prepared)).select("otter"))

    def test_without_a_key_nothing_goes_to_a_public_service(self):
        with mock.patch("socket.create_connection", side_effect=AssertionError):
            self.assert_fell_back(
                select("otter", PAGES, jev=jev_client.JevClient()), "needs an API key"
            )
            embed = jev_client.Embedder(model="m")
            self.assert_fell_back(
                select("otter", PAGES, mode="embeddings", embed=embed), "needs an API key"
            )

    def test_base_url_forms(self):
        for base, url in {
            "http://h": "http://h/v1/systemone",
            " http://h/x/v1/ ": "http://h/x/v1/systemone",
            "https://h:8/v1/systemone": "https://h:8/v1/systemone",
            "http://v1": "http://v1/v1/systemone",
            "http://h/X/": "http://h/X/v1/systemone",
            "http://h/api/alpha/decisions": "http://h/api/alpha/decisions",
        }.items():
            client = jev_client.JevClient(base_url=base, api_key=KEY)
            self.assertEqual(repr(client), f"JevClient(base_url={url!r}, model='jev-latest')")

    def test_bad_arguments_are_named_without_the_key(self):
        for name, values in {
            "api_key": [f"{KEY}\nx", f"{KEY}é"],
            "base_url": [
                None,
                "h",
                "ftp://h",
                "http://",
                "http://h:x",
                "http://h:0",
                "http://h /",
                f"http://u:{KEY}@h",
                f"http://h?k={KEY}",
            ],
            "concurrency": [0, 1.5],
            "timeout": [0, math.nan, None, "9"],
            "deadline": [-1, 86_401],
            "instruction": ["no place for the question"],
            "levels": [["one"], ["x"] * 11, "abc"],
        }.items():
            for value in values:
                with self.refuses(f"^{name} must") as caught:
                    jev_client.JevClient(**{name: value})
                self.assertNotIn(KEY, str(caught.exception))
        self.assertEqual(len(jev_client.JevClient(levels=["x"] * 10, deadline=86_400).levels), 10)
        with self.refuses("^api_key"):
            jev_client.JevClient(api_key="a b")
        with self.refuses("in ASCII and with no login$"):
            jev_client.JevClient(base_url="http://é")
        with self.refuses("^passages"):
            jev_client.JevClient().score("q", "text")

    def test_missing_or_odd_usage_is_no_failure(self):
        for usage in None, *({"input_tokens": n} for n in (None, -5, 1e9, math.inf)):
            selection = self.select(
                lambda r, usage=usage: (200, {**by_table(r)[1], "usage": usage, "model": 5})
            )
            self.assert_scored(selection)
            self.assertEqual(selection.usage, cf.Usage(requests=4))
        self.assertEqual(self.select(lambda r: answer(2, tokens=1)).usage.input_tokens, 4)


CLOUDFLARE = "<!DOCTYPE html><title>Attention Required!</title><p>Sorry, you have been blocked"


class JevFailures(ServerCase):
    def test_replies_that_stop_the_selection(self):
        def detail(kind, message=None):
            return {"detail": {"error_type": kind, **({"message": message} if message else {})}}

        for reply, cause in [
            (
                (400, detail("api_usage_error", "Unknown model: x")),
                "400.*api_usage_error: Unknown model",
            ),
            ((401, detail("authentication_error", f"bad {KEY}")), r"401.*bad \[key\]$"),
            ((401, "\0".join(KEY)), r": \[key\]$"),
            ((401, "x" * 190 + KEY), r"x\[key\]$"),
            (
                (402, detail("billing_error"), {"x-typesafe-request-id": "r1"}),
                "402.*billing_error.*id r1",
            ),
            ((403, detail("authentication_error")), "403.*authentication_error"),
            ((403, "error code: 1010"), "403.*1010"),
            ((403, "<html><b>Error</b> 1010", {"CF-Ray": "8f"}), r": Error 1010 \(cf-ray 8f\)"),
            (
                (401, "no", {"cf-ray": "8f", "x-typesafe-request-id": "r1"}),
                r": no \(x-typesafe-request-id r1\) \(cf-ray 8f\)$",
            ),
            (
                (404, {"detail": "Not Found"}),
                r"404 from http://127.0.0.1:\d+/v1/systemone: Not Found",
            ),
            ((415, {"error": {"message": "bad\x1b\nencoding"}}), "415.*: bad encoding$"),
            ((422, {"detail": [{"msg": "a", "input": "otter"}, {"msg": "b"}]}), "422.*: a: b$"),
            ((499, {"message": "y" * 300}), "499.*: y{200}$"),
            ((200, CLOUDFLARE), "not JSON.*Attention"),
            ((200, "[" * 100_000), "not JSON|no number"),
            ((200, []), "no number"),
            ((200, " " * 2**20 + "1"), "over 1,048,576 bytes"),
            (answer(math.nan), "from 0 to 3, and holds nan"),
            (answer(99), "holds 99"),
            (answer(3.001), "holds 3.001"),
            (answer(-0.1), "holds -0.1"),
            (answer(True), "holds no number$"),
            (answer(KEY, model=KEY), "no number"),
        ]:
            with self.subTest(cause):
                self.assert_fell_back(
                    self.select(lambda r, reply=reply: reply, concurrency=1), cause
                )
                self.assertEqual(len(self.server.requests), 1)

    def test_replies_that_lose_one_chunk(self):
        for reply in [
            (400, {"detail": {"error_type": "max_tokens_exceeded"}}),
            (400, {"detail": "Invalid Unicode text"}),
            (403, "\n" + CLOUDFLARE),
            (413, "too large"),
            (200, {"answers": {"usefulness": {"type": "refusal"}}}),
        ]:
            with self.subTest(reply):
                lost = "otter fish", "owl nest"  # half is not most
                selection = self.select(
                    lambda r, x=reply, lost=lost: x if r.json["state"] in lost else by_table(r)
                )
                self.assertEqual(
                    [(p.text, p.score) for p in selection.passages],
                    [("eel run", 2.9), ("otter fish", None)],
                )
                self.assertEqual((selection.mode, codes(selection)), ("jev", ["partial_scores"]))
                self.assertEqual(
                    list(reasons(selection).items()),
                    [("otter den", "below_threshold"), ("owl nest", "refused")],
                )
                self.assertEqual(len(self.server.requests), 4)

    def test_a_refused_chunk_follows_only_if_keyword_mode_would_keep_it(self):
        client = self.client(lambda r: (413, "") if r.json["state"] == "otter den" else by_table(r))
        for query, changes in (
            ("otter fish", {"keyword_threshold": 0.9}),
            ("otter fish", {"keyword_threshold": 0, "keyword_max_passages": 1}),
        ):
            self.assertEqual(texts(select(query, PAGES, jev=client, **changes)), BY_JEV)

    def test_a_refused_chunk_is_judged_by_the_keyword_threshold_in_force(self):
        client = self.client(lambda r: (413, "") if r.json["state"] == "otter den" else by_table(r))
        for threshold, follows in (0.5, []), (0.3, ["otter den"]):
            selection = select("otter fish", PAGES, jev=client, keyword_threshold=threshold)
            self.assertEqual(texts(selection), BY_JEV + follows)

    def test_a_failure_that_is_not_the_networks_is_not_retried(self):
        untrusted = ssl.SSLCertVerificationError(1, "untrusted")
        for error, cause in (untrusted, "SSLCertVerificationError: "), (KeyError(1), "KeyError: 1"):
            with mock.patch("http.client.HTTPConnection.connect", side_effect=error) as connect:
                selection = self.select(by_table, concurrency=1, timeout=7)
            self.assert_fell_back(selection, rf"used: http://[^ ]*: {cause}")
            connect.assert_called_once()
        with mock.patch("http.client.HTTPConnection.connect", side_effect=untrusted):
            with self.assertRaises(jev_client.JevError) as caught:
                self.client(by_table).score("q", ["a"])
        self.assertEqual(caught.exception.status, 495)

    def test_most_chunks_refused(self):
        blocked = 403, CLOUDFLARE, {"cf-ray": "8f"}
        lost = "otter den", "otter fish", "owl nest"  # The probe, if one is sent, is answered.
        with self.assertLogs(jev_client.__name__, "INFO") as logs:
            selection = self.select(lambda r: blocked if r.json["state"] in lost else by_table(r))
        self.assert_fell_back(selection, "3 of 4 chunks were refused")
        self.assertRegex(logs.records[0].getMessage(), r"^request \d was refused: .*cf-ray 8f\)$")

    def test_failures_that_are_tried_three_times(self):
        failures = {f"HTTP {s}": lambda r, s=s: (s, "busy") for s in (408, 429, 500, 502, 503, 529)}
        failures["Connection|Disconnected"] = Handler.reset
        failures["IncompleteRead.1 bytes read, 8 more"] = lambda r: (
            200,
            "{",
            {"Content-Length": 9, "Connection": "close"},
        )
        for cause, fail in failures.items():
            with self.subTest(cause):
                recovered = self.select(
                    lambda r, fail=fail: fail(r) if r.attempt < 3 else by_table(r)
                )
                self.assert_scored(recovered)
                selection = self.select(fail)
                self.assert_fell_back(selection, f"3 attempts failed.*({cause})")
                self.assertEqual(
                    max(Counter(r.json["state"] for r in self.server.requests).values()), 3
                )

    def test_nobody_listening(self):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            client = jev_client.JevClient(
                base_url=f"http://127.0.0.1:{unused.getsockname()[1]}", timeout=1
            )
            cause = "3 attempts failed; the last: http://"
            self.assert_fell_back(select("otter", PAGES, jev=client), cause)

    def test_a_stale_connection_costs_no_attempt(self):
        def answer_then_close(request):
            request.close_connection = True
            return by_table(request)

        selection = self.select(answer_then_close, concurrency=1)
        self.assert_scored(selection)
        self.assertEqual((selection.usage.requests, self.server.connections()), (4, 4))

    def test_a_stale_tls_connection_costs_no_attempt_either(self):
        client, send = self.client(by_table, concurrency=1), http.client.HTTPConnection.request
        client.score("q", ["a"])
        errors = [ssl.SSLEOFError()]

        def request(*arguments):
            if errors:
                raise errors.pop()
            send(*arguments)

        with mock.patch("http.client.HTTPConnection.request", request):
            selection = select("otter", PAGES, jev=client)
        self.assert_scored(selection)
        self.assertEqual((selection.usage.requests, self.server.connections()), (4, 2))

    def test_a_reply_is_read_up_to_its_limit_and_no_further(self):
        body = "\ufeff" + json.dumps(answer(2)[1])
        full = body + " " * (2**20 - len(body.encode()))
        self.assertEqual(self.client(lambda r: (200, full)).score("q", ["a"]), [2])
        # This one promises more than it will ever send, so reading it all would hang.
        selection = self.select(
            lambda r: (200, full + " ", {"Content-Length": 2**30}), concurrency=1
        )
        self.assert_fell_back(selection, r"used: http://[^ ]*: the reply is over 1,048,576 bytes$")
        self.assert_fell_back(self.select(lambda r: (401, b"caf\xe9")), "401.*caf\ufffd$")

    def test_a_hang_ends_at_the_deadline_and_frees_its_connections(self):
        selection = self.select(
            lambda r: by_table(r) if r.json["state"] == "eel run" else r.hang(),
            deadline=0.5,
            timeout=60,
        )
        self.assert_fell_back(selection, "0.5 s deadline passed, 1 of 4")
        self.assertEqual(selection.usage.input_tokens, 100)
        self.assertTrue(all(self.server.hung_up.acquire(timeout=PATIENCE / 4) for _ in range(3)))

    def test_a_silent_connection_times_out_and_is_retried(self):
        self.assert_scored(
            self.select(lambda r: r.hang() if r.attempt == 1 else by_table(r), timeout=0.3)
        )

    def test_a_failed_batch_collects_what_it_paid_for_but_not_for_ever(self):
        everyone = threading.Barrier(4, timeout=PATIENCE)

        def respond(request):
            everyone.wait()
            if request.json["state"] == "owl nest":
                return 402, "empty"
            time.sleep(0.1)
            return {
                "eel run": Handler.hang,
                "otter den": by_table,
                "otter fish": lambda r: (404, ""),
            }[request.json["state"]](request)

        selection = self.select(respond, timeout=60, deadline=60)
        self.assert_fell_back(selection, "402")
        self.assertEqual(selection.usage, cf.Usage(4, 100, selection.usage.cost, "jev-1.14.0"))
        self.assertAlmostEqual(selection.usage.cost * 1e6, 4.2)

    def test_a_bad_key_or_a_dead_server_sees_one_wave(self):
        for status in 401, 402, 500:
            with self.assertRaisesRegex(jev_client.JevError, str(status)):
                self.client(lambda r, s=status: (s, "")).score("q", [str(i) for i in range(300)])
            self.assertLessEqual(len({r.json["state"] for r in self.server.requests}), 64)

    def test_the_key_follows_no_redirect(self):
        elsewhere = self.enter(Server(by_table))
        for status in 300, 301, 302, 303, 307, 308:
            selection = self.select(lambda r, s=status: (s, "", {"Location": elsewhere.url}))
            self.assert_fell_back(selection, f"{status}.*: redirects are not followed$")
        self.assertEqual(elsewhere.requests, [])

    def test_a_key_is_hidden_however_it_is_quoted(self):
        key = "sk-\"a\\b'"
        selection = self.select(lambda r: (401, f"{key} {json.dumps(key)} {key!r}"), api_key=key)
        self.assert_fell_back(selection, re.escape("[key] \"[key]\" '[key]'"))


class JevPacing(ServerCase):
    def test_retry_after(self):
        def date(seconds):
            return email.utils.formatdate(time.time() + seconds, usegmt=True)

        def score(headers):
            client = self.client(
                lambda r: (429, "", headers) if r.attempt == 1 else answer(2), deadline=PATIENCE
            )
            return client.score("q", ["a"])

        for past_the_deadline in [
            {"Retry-After": "21"},
            {"Retry-After": date(600)},
            {"Retry-After": "0", "retry-after-ms": "21000"},
            {"Retry-After": "21", "retry-after-ms": "soon"},
        ]:
            with self.assertRaises(jev_client.JevError) as caught:
                score(past_the_deadline)
            error = caught.exception
            self.assertEqual((error.status, error.unfinished), (429, True))
            self.assertEqual(len(self.server.requests), 1)
        self.assertEqual(score({"Retry-After": "21", "retry-after-ms": "21"}), [2])
        for no_wait in date(-600), "soon", "-1", "nan", "inf", "", f"1 Jan {10**20} 0:0:0 GMT":
            self.assertEqual(score({"Retry-After": no_wait}), [2])

    def test_a_wait_shorter_than_ours_earns_no_more_attempts(self):
        for status in 429, 503:
            for headers in {"Retry-After": "0"}, {"retry-after-ms": "0.1"}:
                busy = status, "", headers
                client = self.client(lambda r, x=busy: x if r.server.requests[1:] else answer(2))
                client.score("q", ["a"])
                with self.assertRaises(jev_client.JevError):
                    client.score("q", ["b"])
                self.assertEqual(len(self.server.requests), 1 + 3)

    def test_64_in_flight_across_clients_on_reused_connections(self):
        wave = threading.Barrier(64, timeout=PATIENCE)
        self.client(lambda request: (wave.wait(), answer(2))[1])

        def score(n):
            client = jev_client.JevClient(base_url=self.server.url, concurrency=500, timeout=60)
            return client.score("q", [f"{n} {i}" for i in range(64)])

        self.assertEqual(score(0), [2] * 64)
        with ThreadPoolExecutor(3) as pool:
            self.assertEqual(list(pool.map(score, range(3))), [[2] * 64] * 3)
        self.assertEqual((self.server.peak, self.server.connections()), (64, 64))

    def test_the_hosted_service_starts_at_full_and_a_lost_request_is_sent_again(self):
        wave, clock, late = threading.Barrier(64, timeout=PATIENCE), time.monotonic, []

        def respond(request):
            if request.json["state"] != "lost":
                wave.wait()
            elif request.attempt == 1:
                late.append(100)  # a third of the deadline
                return request.hang()
            return answer(2)

        self.server = self.enter(Server(respond))
        self.enter(mock.patch.object(jev_client, "_JEV_URL", self.server.url))
        self.enter(mock.patch("time.monotonic", lambda: clock() + sum(late)))
        client = jev_client.JevClient(base_url=self.server.url, api_key=KEY, deadline=300)
        self.assertEqual(client.score("q", [str(i) for i in range(64)]), [2] * 64)
        self.assertEqual((client.score("q", ["lost"]), len(self.server.requests)), ([2], 66))

    def test_slow_certificates_hold_no_thread_past_its_deadline(self):
        release, stuck = threading.Event(), []
        self.addCleanup(release.set)

        def load():
            stuck.append(not release.wait(PATIENCE))
            raise OSError

        url = self.enter(Server(by_table)).url.replace("http", "https")
        with mock.patch("ssl.create_default_context", load):
            for _ in range(2):
                client = jev_client.JevClient(base_url=url, deadline=0.2)
                self.assert_fell_back(select("otter", PAGES, jev=client), "deadline")
            self.assert_scored(self.select(by_table))
        self.assertEqual(stuck, [])

    def test_lower_concurrency(self):
        pair = threading.Barrier(2, timeout=PATIENCE)
        self.assert_scored(self.select(lambda r: (pair.wait(), by_table(r))[1], concurrency=2))
        self.assertEqual(self.server.peak, 2)

    def test_a_busy_client_does_not_starve_one_with_a_lower_limit(self):
        everyone = threading.Barrier(3, timeout=PATIENCE / 4)
        wide = self.client(lambda request: (everyone.wait(), answer(2))[1])
        narrow = jev_client.JevClient(base_url=self.server.url, concurrency=1)
        with ThreadPoolExecutor() as pool:
            first = pool.submit(wide.score, "q", ["a", "b"])
            while everyone.n_waiting < 2 and not first.done():
                time.sleep(0.01)
            self.assertEqual((narrow.score("q", ["c"]), first.result()), ([2], [2, 2]))

    def test_sub_queries_are_scored_side_by_side(self):
        everyone, pages = threading.Barrier(64, timeout=PATIENCE), [f"{i}a" for i in range(64)]
        client = self.client(lambda request: (everyone.wait(), answer(2))[1], concurrency=64)
        context = cf.build_context([("q", [page]) for page in pages], settings(jev=client))
        self.assertEqual(re.findall("Content: (.*)", context), pages)
        self.assertEqual((self.server.peak, len(self.server.requests)), (64, 64))

    @unittest.skipUnless(hasattr(signal, "pthread_kill"), "needs POSIX signals")
    def test_ctrl_c_ends_every_request(self):
        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        everyone = threading.Barrier(
            2, lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        )
        client = self.client(
            lambda r: (everyone.wait(PATIENCE), r.hang())[1], timeout=60, deadline=60
        )
        with self.assertRaises(KeyboardInterrupt):
            cf.build_context([("q", ["a"]), ("q", ["b"])], settings(jev=client))
        self.assertTrue(all(self.server.hung_up.acquire(timeout=PATIENCE / 4) for _ in range(2)))

    def test_a_call_stuck_in_connecting_neither_holds_a_place_nor_the_process(self):
        threads, release = [], threading.Event()
        self.addCleanup(release.set)

        def connect():
            threads.append(threading.current_thread())
            release.wait(PATIENCE)

        with mock.patch("http.client.HTTPConnection.connect", side_effect=connect):
            client = self.client(by_table, deadline=0.3, concurrency=1)
            self.assert_fell_back(select("otter", PAGES, jev=client), "deadline")
        self.assertEqual([thread.daemon for thread in threads], [True])
        patient = jev_client.JevClient(base_url=self.server.url, concurrency=1)
        self.assert_scored(select("otter", PAGES, jev=patient))

    def test_a_call_cancelled_while_it_connects_sends_nothing(self):
        threads, release = [], threading.Event()

        def connect(connection, connect=http.client.HTTPConnection.connect):
            threads.append(threading.current_thread())
            release.wait(PATIENCE)
            connect(connection)

        with mock.patch("http.client.HTTPConnection.connect", connect):
            self.assert_fell_back(self.select(by_table, deadline=0.2), "deadline")
            release.set()
            for thread in threads:
                thread.join(PATIENCE)
        self.assertEqual(self.server.requests, [])

    def test_an_unused_connection_is_closed_after_30_seconds(self):
        client = self.client(by_table)
        for seconds, connections in (0, 1), (20, 1), (31, 2):
            pass_time(seconds)
            client.score("q", ["a"])
            self.assertEqual(self.server.connections(), connections)

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_a_forked_child_shares_no_connection(self):
        self.client(by_table)
        code = f"""if True:
            import os, jev_client
            client = jev_client.JevClient(base_url={self.server.url!r})
            client.score("q", ["a"])
            os.wait() if os.fork() else client.score("q", ["b"])
        """
        folder = os.path.dirname(jev_client.__file__)
        subprocess.run(
            [sys.executable, "-Wignore", "-c", code], cwd=folder, timeout=PATIENCE, check=True
        )
        self.assertEqual((len(self.server.requests), self.server.connections()), (2, 2))

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_a_forked_child_waits_for_no_lock_or_place_of_its_parents(self):
        self.client(by_table)
        code = f"""if True:
            import os, signal, threading, jev_client
            client = jev_client.JevClient(base_url={self.server.url!r}, concurrency=1)
            start, inside = threading.Thread.start, threading.Event()

            def stall(thread):  # A request starts under its host's lock, and has the one place.
                threading.Thread.start = start
                inside.set(), threading.Event().wait()

            threading.Thread.start = stall
            start(threading.Thread(target=client.score, args=("q", ["a"]), daemon=True))
            inside.wait()
            if not os.fork():
                signal.alarm({PATIENCE // 2})
                client.score("q", ["b"])
            else:
                os.wait()
            os._exit(0)
        """
        folder = os.path.dirname(jev_client.__file__)
        subprocess.run(
            [sys.executable, "-Wignore", "-c", code], cwd=folder, timeout=PATIENCE, check=True
        )
        self.assertEqual([request.json["state"] for request in self.server.requests], ["b"])


class Proxies(ServerCase):
    def setUp(self):
        super().setUp()
        self.proxy = self.enter(Server(lambda r: by_table(r) if r.command == "POST" else (403, "")))
        self.address = f"127.0.0.1:{self.proxy.server_port}"

    def test_http_goes_through_the_proxy(self):
        os.environ["http_proxy"] = f"http://me:p%40ss@{self.address}"
        self.assert_scored(
            select("otter", PAGES, jev=jev_client.JevClient(base_url="http://jev.invalid"))
        )
        request = self.proxy.requests[0]
        self.assertEqual(
            (request.path, request.headers["Host"]),
            ("http://jev.invalid/v1/systemone", "jev.invalid"),
        )
        self.assertEqual(request.headers["Proxy-Authorization"], "Basic bWU6cEBzcw==")

    def test_https_asks_for_a_tunnel_and_shows_the_proxy_no_key(self):
        os.environ["all_proxy"] = f"me@{self.address}"
        client = jev_client.JevClient(base_url="https://jev.invalid:8443", api_key=KEY)
        self.assert_fell_back(select("otter", PAGES, jev=client), "Tunnel connection failed: 403")
        request = self.proxy.requests[0]
        self.assertEqual((request.command, request.path), ("CONNECT", "jev.invalid:8443"))
        self.assertEqual(request.headers["Proxy-Authorization"], "Basic bWU6")
        self.assertNotIn(KEY, str(request.headers))

    def test_loopback_and_no_proxy_go_direct(self):
        os.environ.update(http_proxy=self.address, no_proxy="inside.invalid")
        self.assert_scored(self.select(by_table))
        self.assertEqual(self.proxy.requests, [])
        for host in "localhost", "[::1]", "127.9.9.9", "inside.invalid":
            self.assertEqual(self.dialled(f"http://{host}"), (host.strip("[]"), 80))
        self.assertEqual(self.dialled("https://jev.invalid"), ("jev.invalid", 443))
        os.environ["http_proxy"] = "proxy.invalid"
        self.assertEqual(self.dialled("http://jev.invalid"), ("proxy.invalid", 80))

    def test_no_proxy_takes_networks_among_names(self):
        os.environ["http_proxy"] = "proxy.invalid"
        os.environ["NO_PROXY"] = (
            " a.invalid, 192.0.2.9/25 ,bad/99,,2001:DB8::/48 .B.invalid\t[2001:db8:2:0::1],"
            "198.51.100.7,c.invalid:80"
        )
        direct = "192.0.2.127 198.51.100.7 [2001:db8::5] [2001:db8:2::1] a.invalid x.b.invalid"
        for host in [*direct.split(), "c.invalid"]:
            self.assertEqual(self.dialled(f"http://{host}:80"), (host.strip("[]"), 80))
        for host in "192.0.2.128", "198.51.100.70", "[2001:db8:1::5]", "xa.invalid", "c.invalid":
            self.assertEqual(self.dialled(f"http://{host}:81"), ("proxy.invalid", 80))

    def dialled(self, url):
        """Return the address that a client asks for. No connection is made."""
        with mock.patch("socket.create_connection", side_effect=ValueError) as connect:
            with self.assertRaises(jev_client.JevError):
                jev_client.JevClient(base_url=url).score("q", ["a"])
        return connect.call_args.args[0]

    def test_a_proxy_without_a_login_gets_none(self):
        os.environ["http_proxy"] = self.address
        jev_client.JevClient(base_url="http://jev.invalid").score("q", ["a"])
        self.assertNotIn("Proxy-Authorization", self.proxy.requests[0].headers)

    def test_a_proxy_that_we_cannot_use_is_not_bypassed(self):
        for setting in f"socks5://me:secret@{self.address}", "http://h:x", "http://h:0", "http://":
            os.environ["http_proxy"] = setting
            with self.assertRaisesRegex(jev_client.JevError, "proxy for http") as caught:
                jev_client.JevClient(base_url="http://jev.invalid").score("q", ["a"])
            self.assertNotIn("secret", str(caught.exception))

    def test_connections_share_one_tls_context_that_verifies(self):
        with mock.patch("ssl.create_default_context", wraps=ssl.create_default_context) as create:
            self.dialled("https://tls.invalid"), self.dialled("https://tls.invalid")
        create.assert_called_once_with()


def embeddings(request):
    rows = [
        {"index": i, "embedding": VECTORS.get(t) or [int(t)]}
        for i, t in enumerate(request.json["input"])
    ]
    return 200, {"data": rows[::-1], "model": "mini", "usage": {"prompt_tokens": 9}}


class EmbeddingsOverHttp(ServerCase):
    def embedder(self, respond, **options):
        self.server = self.enter(Server(respond))
        return jev_client.Embedder(
            model="m", api_key=KEY, base_url=self.server.url + "/v1", **options
        )

    def test_one_call_covers_chunks_and_query(self):
        selection = select("otter", PAGES, mode="embeddings", embed=self.embedder(embeddings))
        self.assertEqual(
            (texts(selection), selection.usage),
            (["owl nest", "eel run"], cf.Usage(1, 9, 0, "mini")),
        )
        (request,) = self.server.requests
        self.assertEqual(
            (request.path, request.json),
            ("/v1/embeddings", {"model": "m", "input": [*PAGES, "otter"]}),
        )
        self.assertEqual(request.headers["Authorization"], f"Bearer {KEY}")

    def test_a_later_query_is_sent_alone_and_counted(self):
        chosen = settings(mode="embeddings", embed=self.embedder(embeddings))
        prepared = cf.ContextFilter(PAGES, chosen)
        prepared.select("otter")
        self.assertEqual(prepared.select("otter").usage.requests, 1)
        self.assertEqual(self.server.requests[1].json["input"], ["otter"])

    def test_batches_keep_their_order(self):
        embed, progress = self.embedder(embeddings), mock.Mock()
        self.assertEqual(
            embed([str(i) for i in range(70)], progress=progress), [[i] for i in range(70)]
        )
        self.assertEqual(sorted(len(r.json["input"]) for r in self.server.requests), [6, 32, 32])
        progress.assert_called_with(3, 3)
        self.assertEqual(embed([]), [])
        for bad in "text", ["a", ""]:
            with self.refuses("^texts"):
                embed(bad)

    def test_base_url_forms(self):
        for base in " http://h/X/ ", "http://h/X/embeddings":
            self.assertIn(
                "'http://h/X/embeddings'", repr(jev_client.Embedder(model="m", base_url=base))
            )

    def test_four_requests_at_a_time_and_replies_of_up_to_16_mib(self):
        wave = threading.Barrier(4, timeout=PATIENCE)

        def respond(request):  # The first is answered alone, which shows that the server keeps up.
            if request.json["input"] != ["0"]:
                wave.wait()
            return embeddings(request)

        embed = self.embedder(respond)
        with mock.patch("time.monotonic", return_value=time.monotonic()):
            embed(["0"]), embed(["1"] * 256)
        self.assertEqual(self.server.peak, 4)
        with self.assertRaisesRegex(jev_client.JevError, "16,777,216 bytes"):
            self.embedder(lambda request: (200, " " * (2**24 + 1)))(["1"])

    def test_the_environments_key_goes_to_openai_and_custom_but_not_to_ollama(self):
        self.embedder(embeddings)
        url = self.server.url
        os.environ.update(OPENAI_API_KEY=KEY, OPENAI_BASE_URL=url, OLLAMA_BASE_URL=url)
        for provider, sent in ("openai", True), ("custom", True), ("ollama", False):
            os.environ["EMBEDDING"] = f"{provider}:m"
            cf.Settings.from_env(mode="embeddings").embed(["1"])
            self.assertEqual(KEY in str(self.server.requests[-1].headers), sent)

    def test_bad_replies_fall_back(self):
        def rows(*vectors, index=None):
            return 200, {
                "data": [{"index": index or i, "embedding": v} for i, v in enumerate(vectors)]
            }

        for reply, cause in [
            (rows([1]), "one embedding for each text$"),
            (rows([1], [1], index=1), "an index and an embedding"),
            (rows("AAAA"), "an index and an embedding"),
            (rows([]), "an index and an embedding in each row$"),
            (rows([math.nan]), "an index and an embedding"),
            ((200, {"data": None}), "an index and an embedding"),
            ((413, ""), "refused a batch for its size or content$"),
            ((401, KEY), "401"),
        ]:
            embed = self.embedder(lambda r, reply=reply: reply)
            self.assert_fell_back(select("otter", PAGES, mode="embeddings", embed=embed), cause)
        embed = self.embedder(Handler.hang, deadline=0.1)
        self.assert_fell_back(select("otter", PAGES, mode="embeddings", embed=embed), "deadline")


class Routing(ServerCase):
    def embedder(self, **variables):
        with mock.patch.dict(os.environ, OPENAI_API_KEY="dummy", **variables):
            return repr(cf.Settings.from_env(mode="embeddings").embed)

    def test_gpt_researchers_other_variables_are_honoured(self):
        base, ollama = {"OPENAI_API_BASE": "http://a/v1"}, {"OLLAMA_BASE_URL": "http://o"}
        for variables, expected in [
            (base, "//a/v1/.*text-embedding-3-small"),
            ({**base, "EMBEDDING": "custom:m"}, "//a/v1/.*'m'"),
            ({**base, "OPENAI_BASE_URL": "http://b/v1"}, "//b/v1/"),
            ({**base, "EMBEDDING_PROVIDER": "custom", "OPENAI_EMBEDDING_MODEL": "m"}, "//a/.*'m'"),
            ({**base, "EMBEDDING_PROVIDER": "openai"}, "//a/.*text-embedding-3-large"),
            ({**base, "EMBEDDING_KWARGS": '{"chunk_size": 8}', "CONFIG_PATH": "c.json"}, "//a/"),
            ({**ollama, "OLLAMA_EMBEDDING_MODEL": "m"}, "//o/v1/.*'m'"),
            (
                {
                    **ollama,
                    "EMBEDDING_PROVIDER": "ollama",
                    "OLLAMA_EMBEDDING_MODEL": "m",
                    "EMBEDDING": "openai:x",
                },
                "//o/v1/.*'m'",
            ),
        ]:
            self.assertRegex(self.embedder(**variables), expected)

    def test_a_route_that_we_cannot_follow_is_refused_by_name(self):
        for variable, value in [
            ("EMBEDDING_PROVIDER", "huggingface"),
            ("EMBEDDING_PROVIDER", "ollama"),
            ("EMBEDDING_KWARGS", '{"openai_api_base": "http://a"}'),
            ("OPENAI_PROXY", "http://a"),
            ("OPENAI_API_TYPE", "azure"),
            ("CONFIG_PATH", "site.json"),
            ("OLLAMA_BASE_URL", "http://a"),
            ("AZURE_OPENAI_ENDPOINT", "http://a"),
        ]:
            with self.refuses(f"^{variable}"):
                self.embedder(**{variable: value})

    def test_a_variable_that_the_mode_does_not_use_cannot_stop_it(self):
        unused = "TYPESAFE_BASE_URL JEV_MIN_SCORE JEV_DEADLINE JEV_CONCURRENCY JEV_CHUNK_SIZE"
        unused += " SIMILARITY_THRESHOLD EMBEDDING EMBEDDING_PROVIDER RERANK_URL RERANK_SCALE"
        os.environ.update(dict.fromkeys(unused.split(), "broken"))
        for mode in *OFFLINE, "custom", "none":
            self.assertEqual(cf.Settings.from_env(mode=mode).jev_min_score, 1.5)
        os.environ["KEYWORD_MAX_RESULTS"] = "0"
        cf.Settings.from_env(mode="none")
        with self.refuses("KEYWORD_MAX_RESULTS"):  # A fallback would use it.
            cf.Settings.from_env(mode="custom")

    def test_another_programs_variable_sends_nothing_and_no_text_changes_its_server(self):
        os.environ.update(RERANK_URL="http://127.0.0.1:1/rerank")
        self.assertEqual(cf.Settings.from_env(), cf.Settings())
        os.environ.update(TYPESAFE_API_KEY=KEY)
        with self.assertLogs(LOG, "WARNING"):
            self.assertEqual(cf.Settings.from_env(), cf.Settings())
        self.assertIsNotNone(cf.Settings.from_env(mode="rerank").rerank)
        os.environ["TYPESAFE_BASE_URL"] = "http://127.0.0.1:1"
        self.assertIn("127.0.0.1", repr(cf.Settings.from_env().jev))


LOGITS = {"owl nest": 2.0, "otter den": -2.1, "eel run": -1.9, "otter fish": -9.0}


def reranking(score=LOGITS.get, wrap=lambda rows: {"results": rows}, key="relevance_score"):
    def respond(request):
        given = request.json.get("documents") or request.json["texts"]
        return 200, wrap([{"index": i, key: score(text)} for i, text in enumerate(given)][::-1])

    return respond


class RerankWire(ServerCase):
    def test_scores_come_in_the_order_of_the_texts_from_either_kind_of_server(self):
        tei = reranking(wrap=list, key="score")
        for respond in reranking(), lambda r: tei(r) if "texts" in r.json else (422, "texts"):
            client = jev_client.Reranker(url=self.enter(Server(respond)).url)
            self.assertEqual(client("otter", [*PAGES, " "]), [*map(LOGITS.get, PAGES), None])


class ClientsCase(ServerCase):
    """For tests that run all three clients. The model likes the chunks that hold "good"."""

    PAGES = [f"owl {i}" for i in range(110)] + ["otter good", "otter bad", "good eel"]

    def each_client(self, wrap, **options):
        """Yield a mode's settings, and its texts in a request, with wrap(respond) as its server."""

        def jev(request):
            return answer(3 * ("good" in request.json["state"]))

        def embed(request):
            vectors = [
                [1, 0] if "good" in x or x == "otter" else [0, 1] for x in request.json["input"]
            ]
            return 200, {"data": [{"index": i, "embedding": v} for i, v in enumerate(vectors)]}

        for mode, field, respond, size, make in [
            ("jev", "jev", jev, 1, lambda url, **x: jev_client.JevClient(base_url=url, **x)),
            (
                "rerank",
                "rerank",
                reranking(lambda text: 9 * ("good" in text)),
                8,
                lambda url, **x: jev_client.Reranker(url=url, **x),
            ),
            (
                "embeddings",
                "embed",
                embed,
                32,
                lambda url, **x: jev_client.Embedder(model="m", base_url=url, **x),
            ),
        ]:
            if mode == "rerank" and not HAS_EXTRAS:
                continue
            with Server(wrap(respond)) as self.server:
                client = make(self.server.url, **options)
                yield settings(mode=mode, shortlist=999, **{field: client}), size

    def assert_by_model(self, found, chosen, notes=(), kept=("otter good", "good eel")):
        self.assertEqual(
            (texts(found), found.mode, codes(found)), ([*kept], chosen.mode, [*notes]), found.notes
        )

    def stalling_on(self, text, stall=Handler.hang):
        return lambda respond: (
            lambda r: stall(r) if f'"{text}"' in json.dumps(r.json) else respond(r)
        )


class EveryClient(ClientsCase):
    def test_finished_embedding_batches_stay_in_the_filter(self):
        def failing_once(respond):
            return lambda r: (
                (404, "") if "good eel" in r.json["input"] and not r.server.mended else respond(r)
            )

        for chosen, size in self.each_client(failing_once):
            if size == 32:
                prepared, self.server.mended = cf.ContextFilter(self.PAGES, chosen), False
                self.assertEqual(prepared.select("otter").mode, "keyword")
                self.server.mended = True
                self.assert_by_model(found := prepared.select("otter"), chosen)
                self.assertEqual(found.usage.requests, 1)

    def test_each_model_keeps_ten_and_each_failure_names_its_setting(self):
        pages = [f"good {i}" for i in range(12)]
        for chosen, _ in self.each_client(lambda respond: respond):
            self.assertEqual(texts(cf.select_passages("otter", pages, chosen)), pages[:10])
        for status, named in (
            (402, "_API_KEY"),
            (403, "_API_KEY"),
            (404, "_URL"),
            (429, "JEV_DEADLINE"),
            (503, "busy or still loading"),
            (504, "JEV_DEADLINE"),
            (529, "busy"),
        ):
            for chosen, _ in self.each_client(lambda respond, x=status: lambda request: (x, "")):
                self.assertIn(named, cf.select_passages("good", pages[:1], chosen).notes[0].message)

    def test_a_lasting_503_does_not_blame_the_url(self):
        for headers in {}, {"Retry-After": "99"}:
            reply = 503, {"error": {"message": "Loading model"}}, headers
            for chosen, _ in self.each_client(lambda respond, x=reply: lambda request: x):
                (note,) = cf.select_passages("otter", self.PAGES, chosen).notes
                self.assertRegex(note.message, "busy.*Loading model")
                self.assertNotIn("_URL", note.message)

    def test_a_silent_server_gets_a_few_requests_unless_told_otherwise(self):
        for options, counts in ({}, {1: 4, 8: 2, 32: 2}), ({"concurrency": 3}, {1: 3, 8: 3, 32: 3}):
            for chosen, size in self.each_client(lambda _: Handler.hang, deadline=0.5, **options):
                found = cf.select_passages("otter", self.PAGES, chosen)
                self.assertEqual((found.mode, found.usage.requests), ("keyword", counts[size]))

    def test_a_wait_past_the_deadline_keeps_the_scores_in_hand_too(self):
        wrap = self.stalling_on("good eel", lambda request: (503, "", {"Retry-After": "99"}))
        for chosen, _ in self.each_client(wrap, concurrency=1):
            pages = self.PAGES[70:]
            found = cf.select_passages("otter", pages, chosen)
            self.assert_by_model(found, chosen, ["partial_scores"], ["otter good"])
            self.assertEqual(reasons(found)["good eel"], "deadline")
            # With no word in common, keyword mode would keep the first 25, or `max_passages`.
            for most, mode in (None, chosen.mode), (43, "keyword"):
                limited = dataclasses.replace(chosen, max_passages=most)
                self.assertEqual(cf.select_passages("heron", pages, limited).mode, mode)

    def test_a_chunk_that_is_too_long_costs_only_itself(self):
        for reply in [
            (500, {"error": {"message": "input is too large to process"}}),
            (400, {"error": {"message": "This model's maximum context length is 512 tokens"}}),
            (422, {"error": "`inputs` must have less than 512 tokens. Given: 847"}),
            (400, {"error": {"message": "it has 530 tokens, more than max_model_len=512"}}),
            (400, {"error": {"message": "longer than the maximum model length of 512"}}),
            (400, {"error": {"message": "'input[7]': maximum input length is 8192 tokens."}}),
            (400, {"error": {"message": "Requested 9 tokens, max 8 tokens per request"}}),
            (422, {"detail": [{"msg": "String should have at most 99 characters"}]}),
            (413, ""),
            (403, CLOUDFLARE),
        ]:
            for chosen, _ in self.each_client(self.stalling_on("owl 7", lambda r, x=reply: x)):
                found = cf.select_passages("otter", self.PAGES[:8] + self.PAGES[-3:], chosen)
                self.assert_by_model(found, chosen, ["partial_scores"])
                self.assertEqual([p.text for p in found.dropped if p.score is None], ["owl 7"])
                self.assertIn(str(reply[0]), found.notes[0].message)


class ForbiddenPages(ServerCase):
    """A 403 in HTML can be about one text, or about us."""

    TEXTS = [str(i) for i in range(300)]

    def each_call(self, blocked):
        """Yield each client as a function of texts, and how many requests it sends at once."""

        def respond(request):
            sent = request.json
            given = sent.get("input") or sent.get("documents") or [sent["state"]]
            if any(map(blocked, given)):
                return 403, "<html><title>403 Forbidden</title></html>"
            rows = [{"index": i, "embedding": [2], "score": 2} for i in range(len(given))]
            return answer(2, data=rows)

        with Server(respond) as self.server:
            yield functools.partial(jev_client.JevClient(base_url=self.server.url).score, "q"), 64
        with Server(respond) as self.server:
            yield functools.partial(jev_client.Reranker(url=self.server.url), "q"), 4
        with Server(respond) as self.server:
            yield jev_client.Embedder(model="m", base_url=self.server.url), 4

    def assert_refuses_us(self, call, given):
        with self.assertRaises(jev_client.JevError) as caught:
            call(given)
        error = caught.exception
        self.assertEqual((error.status, error.unfinished), (403, False))
        self.assertNotIn(None, error.answers.values())
        return error.answers

    def test_a_page_for_every_request_stops_after_one_wave(self):
        for given in self.TEXTS, ["1"]:
            for call, wave in self.each_call(lambda text: True):
                self.assertEqual(self.assert_refuses_us(call, given), {})
                self.assertLessEqual(len(self.server.requests), wave + 1)

    def test_a_ban_that_starts_midway_keeps_the_answers_and_blames_no_text(self):
        for call, wave in self.each_call(lambda text: text not in self.TEXTS[:32]):
            self.assertNotEqual(self.assert_refuses_us(call, self.TEXTS), {})
            self.assertLess(len(self.server.requests), 2 * wave + 20)

    def test_blocked_texts_lose_only_themselves_even_if_sent_first(self):
        for count, total in (1, 1), (1, 5), (70, 80):
            for call, _ in self.each_call(set(self.TEXTS[:count]).__contains__):
                try:
                    found = call(self.TEXTS[:total])
                except jev_client.JevError as error:  # An Embedder returns all or raises.
                    self.assertTrue(error.unfinished)
                    found = list(error.answers.values())
                self.assertEqual([x is None for x in found], [i < count for i in range(total)])

    def test_a_filter_works_again_once_the_server_does(self):
        self.server = self.enter(Server(lambda request: (403, CLOUDFLARE)))
        embed = jev_client.Embedder(model="m", base_url=self.server.url)
        prepared = cf.ContextFilter(PAGES, settings(mode="embeddings", embed=embed))
        self.assert_fell_back(prepared.select("otter"), "403")
        self.server.respond = embeddings
        self.assertEqual(texts(prepared.select("otter")), ["owl nest", "eel run"])


# ---- Explanations, and the files alone ----------------------------------------------------------


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line)


class Explain(Case):
    def test_keyword(self):
        pages = [{"url": "a.txt", "text": "cat cat dog"}, "dog", "fish bird", "dog", None]
        above, below = select("cat dog", pages).explain(width=60).split("threshold 0.80")
        for fact in "cat dog", "keyword", "1.59", "a.txt", "0-11", "1.21", "0.38", "cat cat dog":
            self.assertIn(fact, above)
        for fact in "0.61", "fish bird", "page_skipped", "page 4":
            self.assertIn(fact, below)

    def test_the_threshold_shows_its_working(self):
        pages = ["cat cat dog", "dog", "fish bird"]
        self.assertIn("0.80 = half of 1.59", select("cat dog", pages).explain())
        self.assertIn(
            "0.48 = 0.3 of 1.59", select("cat dog", pages, keyword_threshold=0.3).explain()
        )

    def test_losers_to_the_cap_stand_above_the_line_and_far_ones_are_counted(self):
        above, below = (
            select("otter", [f"otter {i}" for i in range(33)] + ["owl"])
            .explain()
            .split(" threshold 0.")
        )
        self.assertEqual(above.count("dropped"), 5)
        self.assertIn("3 more", above)
        self.assertIn("owl", below)
        self.assertNotIn("more", select("otter", [f"otter {i}" for i in range(30)]).explain())
        edge = select("otter", PAGES, keyword_threshold=1, budget=40).explain()
        self.assertRegex(edge, "(?s)budget.* threshold ")

    def test_every_reason_is_put_in_words_of_its_own(self):
        selection = select("otter", ["otter", "owl"])
        known = (
            "below_threshold repeated_text max_passages budget duplicate not_shortlisted refused"
            " deadline"
        )
        losers = [dataclasses.replace(selection.dropped[0], reason=why) for why in known.split()]
        drawn = {dataclasses.replace(selection, dropped=[loser]).explain() for loser in losers}
        self.assertEqual(len(drawn), len(losers))

    def test_the_line_divides_what_qualified_from_what_did_not(self):
        for pages, changes, above, below in [
            (PAGES, {"mode": "none", "max_passages": 3, "budget": 80}, 2, 0),
            (["otter", "owl", "eel"], {}, 0, 2),
        ]:
            halves = select("otter", pages, **changes).explain().split("--- ", 1)
            self.assertEqual([half.count("dropped:") for half in halves], [above, below])

    def test_bars_start_at_zero_and_terms_with_the_heaviest(self):
        drawn = select(
            "otter fish", PAGES, mode="custom", scorer=lambda q, t: [4, 2, 2, 2]
        ).explain()
        full, half, *_ = map(len, re.findall("#+", drawn))
        self.assertEqual(full, 2 * half)
        for pages, terms in (["eel owl", "eel"], "owl.*eel"), (["eel owl", "owl"], "eel.*owl"):
            self.assertRegex(select("eel owl", pages).explain(), f"\n    {terms}")

    def test_text_is_clipped_to_the_column(self):
        page = {"url": "u" * 50 + "/潮水.txt", "text": "e\u0301\u20ddＡ" + "x" * 50}
        drawn = select("q", [page], mode="none").explain(width=40)
        self.assertIn(".txt", drawn)  # A source keeps its end, and a text its start.
        (line,) = (line for line in drawn.splitlines() if page["text"][:9] in line)
        self.assertEqual(columns(line), 40 + 2)  # The two marks take no column.

    def test_other_modes(self):
        self.assertIn("no threshold", select("otter", PAGES, mode="none").explain())
        low = select(
            "otter", PAGES, mode="custom", scorer=lambda q, t: [-8, -2, -5, -8], scorer_threshold=0
        )
        full, half = map(len, re.findall("#+", low.explain().split("threshold 0.00")[1]))
        self.assertEqual(full, 2 * half)

    def test_lines_fit_and_no_control_character_gets_through(self):
        nasty = "\x1b[2J\x07\x9b\u202e\ud800 潮水" + "很大" * 90
        pages = [{"url": nasty + "/end", "text": nasty}, {"url": nasty}]
        for width in 40, 80:
            drawn = select(nasty, pages, mode=OFFLINE[-1]).explain(width=width)
            self.assertLessEqual(max(map(columns, drawn.splitlines())), width)
            self.assertTrue(drawn.replace("\n", "").isprintable())
            self.assertIn("\\u001b[2J", drawn)
            self.assertIn("/end 0-", drawn)


def by_length(query, chunks):
    return [len(chunk) for chunk in chunks]


class Alone(Case):
    """The first two files, copied to where nothing else lies."""

    def setUp(self):
        super().setUp()
        self.folder = Path(self.enter(tempfile.TemporaryDirectory()))
        for module in cf, bm25:
            shutil.copy(module.__file__, self.folder)
        text = "\ufeffOtters eat fish.\r\n\r\n" + "Herons wade. " * 5000 + "Owls eat mice."
        (self.folder / "zoo.txt").write_bytes(text.encode())

    def python(self, *arguments):
        command = [sys.executable, "-S", "-E", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    def test_the_command_asks_whole_text_files(self):
        found = self.python("contextfilter.py", "otter", "zoo.txt")
        self.assertEqual(found, (0, "Source: zoo.txt\nTitle: zoo\nContent: Otters eat fish.\n", ""))
        self.assertIn("no_match", self.python("contextfilter.py", "eel", "zoo.txt")[2])
        self.assertIn("mice", self.python("contextfilter.py", "owl", "zoo.txt")[1])
        self.assertIn(
            "threshold", self.python("contextfilter.py", "--explain", "owl", "zoo.txt")[1]
        )

    def test_the_command_names_what_it_lacks_or_cannot_read(self):
        (self.folder / "latin.txt").write_bytes(b"caf\xe9")
        for arguments, cause in [
            (["zoo.txt", "--json"], "contextfilter_extras"),
            (["."], "contextfilter_extras"),
            (["a.HTML"], "contextfilter_extras"),
            ([], "QUERY FILE"),
            (["gone.txt"], "gone.txt"),
            (["latin.txt"], "UTF-8"),
        ]:
            status, out, err = self.python("contextfilter.py", "otter", *arguments)
            self.assertEqual((status, out), (2, ""))
            self.assertRegex(err, f"^contextfilter: error: .*{cause}")

    def test_what_is_missing_is_named_at_once_even_for_small_input(self):
        for call, missing in {
            "ContextFilter(['a'], Settings(mode='contextual'))": "contextfilter_extras",
            "ContextFilter(['a'], Settings(rerank=len))": "contextfilter_extras",
            "ContextFilter(['a'], Settings(sections=True))": "contextfilter_extras",
            "select_context('a', ['a'], also=['b'])": "contextfilter_extras",
            "read_pages('zoo.txt')": "contextfilter_extras",
            "read_html('a')": "contextfilter_extras",
            "Settings.from_env(mode='embeddings')": "jev_client.py",
        }.items():
            err = self.python("-c", f"from contextfilter import *; {call}")[2]
            self.assertRegex(err, f"ValueError: .*{missing}: copy")

    def test_a_package_of_another_release_is_refused(self):
        (self.folder / "contextfilter_extras").mkdir()
        (self.folder / "contextfilter_extras/__init__.py").write_text("__version__ = '0.0.1'")
        status, _, err = self.python("contextfilter.py", "otter", "zoo.txt")
        self.assertEqual((status, "0.0.1" in err, __version__ in err), (2, True, True))

    def test_the_method_loads_no_network_code(self):
        code = """if True:
            import sys
            from contextfilter import *
            embed = lambda texts: [[1]] * len(texts)
            for mode in "keyword", "none", "embeddings":
                chosen = Settings(mode=mode, embed=embed, passthrough_chars=0)
                assert select_passages("a", ["a"], chosen).explain()
                assert build_context([("a", ["a"])], chosen)
            print({"socket", "_socket", "ssl", "http", "subprocess"} & sys.modules.keys())
        """
        self.assertEqual(self.python("-c", code), (0, "set()\n", ""))


if __name__ == "__main__":
    unittest.main()
