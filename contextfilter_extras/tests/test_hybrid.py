# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Hybrid mode, and the vectors that a folder keeps."""

import math
import operator
import os
import pickle
import random
import re
import threading
from pathlib import Path
from unittest import mock

from ..folder import vectors
from .folders import FolderCase
from .support import (
    PATIENCE,
    Case,
    Server,
    Terminal,
    cf,
    codes,
    jev_client,
    select,
    settings,
    texts,
)

TOPICS = "ink|toner", "minute", "valve|V-"
PAGES = [f"minute {n} notes a spare chair" for n in range(8)]
PAGES += ["valve V-41 opens", "valve V-42 opens", "toner lies in the hall"]


def toy(texts):
    return [[float(bool(re.search(topic, text))) for topic in TOPICS] + [0.1] for text in texts]


class Mode(Case):
    def test_meaning_and_exact_words_both_find(self):
        self.assertIn(PAGES[-1], texts(select("spare ink", PAGES, embed=toy))[:3])
        self.assertEqual(texts(select("V-42", PAGES, embed=toy))[0], "valve V-42 opens")

    def test_the_formula(self):
        by_text = {"q": [1, 0], "a q": [0, 1], "b": [1, 0], "c": [3, 4], "d": [-1, 0]}
        found = select(
            "q", list("a q,b,c,d".split(",")), embed=lambda xs: list(map(by_text.get, xs))
        )
        parts = {p.text: [s.value for s in p.signals] for p in found.passages + found.dropped}
        mean = (0 + 1 + 0.6 - 1) / 4
        self.assertAlmostEqual(parts.pop("c")[1], (0.6 - mean) / (1 - mean))
        self.assertEqual(parts, {"a q": [1, 0], "b": [0, 1], "d": [0, 0]})
        self.assertEqual((found.mode, found.threshold, texts(found)), ("hybrid", 0.3, ["a q", "b"]))
        for p in found.passages + found.dropped:
            self.assertEqual(math.fsum(s.contribution for s in p.signals), p.score)
        self.assertRegex(found.explain(), "(?s)words 0.50.*meaning 0.50")

    def test_the_best_by_meaning_is_third_at_the_latest(self):
        def embed(texts):
            return [
                [1, 0 if "ink" in x or "toner" in x else 0.5 if "spare" in x else 9] for x in texts
            ]

        found = select("spare ink", PAGES, embed=embed, hybrid_threshold=0.9)
        self.assertEqual((texts(found)[2], found.passages[2].kept_for), (PAGES[-1], "meaning"))

    def test_a_model_that_tells_nothing_apart_or_fails_leaves_the_words(self):
        by_words = texts(select("V-42", PAGES, keyword_threshold=0.6))
        same = select("V-42", PAGES, embed=lambda texts: [[1, 2]] * len(texts))
        self.assertEqual((same.mode, texts(same)), ("hybrid", by_words))
        blank = select("heron", PAGES, embed=lambda texts: [[1, 2]] * len(texts))
        self.assertEqual((blank.mode, codes(blank)), ("hybrid", ["no_match"]))
        failed = select("V-42", PAGES, embed=mock.Mock(len, side_effect=OSError("down")))
        self.assertEqual((failed.mode, codes(failed)), ("keyword", ["fallback"]))

    def test_wordings_budgets_runs_and_pickles(self):
        prepared = pickle.loads(pickle.dumps(cf.ContextFilter(PAGES, settings(embed=toy))))
        self.assertEqual(texts(prepared.select("cartridge", also=["ink"], budget=60)), PAGES[-1:])
        each = cf.select_each([("ink", PAGES), ("V-41", PAGES)], settings(embed=toy, budget=110))
        self.assertEqual(list(map(texts, each)), [PAGES[-1:], ["valve V-41 opens"]])

    def test_no_variable_switches_to_it_but_it_takes_the_server_of_embeddings_mode(self):
        os.environ.update(EMBEDDING="custom:toy", OPENAI_BASE_URL="http://127.0.0.1:9")
        self.assertIsNone(cf.Settings.from_env().embed)
        ours, theirs = (cf.Settings.from_env(mode=x).embed for x in ("hybrid", "embeddings"))
        self.assertEqual((repr(ours), callable(ours)), (repr(theirs), True))


class KeptVectors(FolderCase):
    def setUp(self):
        super().setUp()
        self.write({f"{n:03}.txt": f"minute {n} notes a spare chair" for n in range(150)})
        self.write({"z.txt": PAGES[-1]})
        self.sent = []

    def embed(self, texts):
        self.sent += texts
        return toy(texts)

    def chunks_sent(self):
        found, self.sent = [text for text in self.sent if re.search("minute|toner", text)], []
        return len(found)

    def test_a_question_embeds_few_and_says_so_and_an_update_the_rest(self):
        for mode in "hybrid", "embeddings":
            for index in None, mode:
                folder = self.indexed(index, mode=mode, embed=self.embed)
                self.assertIn("vectors_missing", codes(folder.select("spare ink")))
                self.assertEqual(self.chunks_sent(), 100)
                folder.refresh()
                found = folder.select("spare ink", budget=300)
                self.assertEqual((self.chunks_sent(), PAGES[-1] in texts(found)), (51, True))
                self.assertNotIn("vectors_missing", codes(found))

    def test_only_new_text_is_embedded_again(self):
        for folder in self.each_kind(embed=self.embed):
            folder.refresh()
            self.chunks_sent()
            self.write({"007.txt": f"minute {id(folder)} is new"})
            self.assertEqual(texts(folder.select("ink", within=["z.txt", "000.txt"])), PAGES[-1:])
            folder.select("ink")
            self.assertEqual(self.chunks_sent(), 1)
        os.rename("docs", "moved")
        found = self.indexed(paths=["moved"], embed=self.embed).select("ink")
        self.assertEqual((self.chunks_sent(), texts(found)), (0, PAGES[-1:]))

    def test_another_model_or_prefix_gets_its_own(self):
        def mirrored(texts):
            return [vector[::-1] for vector in self.embed(texts)]

        for changes in (
            {"embed": self.embed},
            {"embed": mirrored},
            {"embed": self.embed, "passage_prefix": "p: "},
        ):
            self.indexed(**changes).refresh()
            self.assertEqual(self.chunks_sent(), 151)
        for embed in self.embed, mirrored:
            found = self.indexed(embed=embed).select("ink")
            self.assertEqual((self.chunks_sent(), texts(found)), (0, PAGES[-1:]))

    def test_an_update_that_fails_keeps_what_it_has(self):
        def failing(texts):
            if len(self.sent) > 100:
                raise OSError("down")
            return self.embed(texts)

        with self.refuses("down"):
            self.indexed(embed=failing).refresh()
        self.assertEqual(self.indexed(embed=failing).select("toner").mode, "keyword")
        kept = self.chunks_sent()
        self.indexed(embed=self.embed).refresh()
        self.assertEqual((kept > 90, kept + self.chunks_sent()), (True, 151))

    def test_a_server_that_misses_the_deadline_gets_smaller_batches(self):
        done = threading.Event()

        def respond(request):
            given = request.json["input"]
            done.wait(PATIENCE if len(given) > 20 else 0)
            return 200, {"data": [{"index": i, "embedding": x} for i, x in enumerate(toy(given))]}

        server = self.enter(Server(respond))
        self.addCleanup(done.set)
        embed = jev_client.Embedder(model="m", base_url=server.url, deadline=1)
        folder = self.indexed(embed=embed)
        self.assertRegex(folder.select("toner").notes[0].message, "deadline")
        folder.refresh()
        self.assertEqual(texts(folder.select("ink")), PAGES[-1:])

    def test_a_chunk_that_the_server_refuses_is_still_found_by_its_words(self):
        def respond(request):
            given = request.json["input"]
            if any("zqlong chair" in text for text in given):
                return 413, "too long"
            return 200, {"data": [{"index": i, "embedding": x} for i, x in enumerate(toy(given))]}

        self.write({"y.txt": "zqlong chair"})
        embed = jev_client.Embedder(model="m", base_url=self.enter(Server(respond)).url)
        for folder in self.each_kind(embed=embed):
            folder.refresh()
            found = folder.select("zqlong ink")
            self.assertCountEqual(texts(found), ["zqlong chair", PAGES[-1]])
            self.assertEqual((found.mode, codes(found)), ("hybrid", ["partial_scores"]))

    def test_a_vector_leaves_with_its_text(self):
        folder = self.indexed(
            embed=lambda texts: [[1, -1 if "toner" in x else 0] * 8 for x in texts]
        )
        folder.refresh()
        self.assertIn(b"\xff\x01" * 8, Path("idx").read_bytes())
        os.remove("docs/z.txt")
        self.indexed().select("minute")
        self.assertNotIn(b"\xff\x01" * 8, Path("idx").read_bytes())

    def test_the_command_shows_the_time_left(self):
        flags = "--update", "docs", "--index=idx", f"--embed={__name__}:toy"
        status, _, err = self.main(*flags, "--passthrough-chars=0", stream=Terminal)
        self.assertEqual(status, 0)
        self.assertRegex(err, r"embedding: \d+ of 151 chunks, \d+:\d\d left")

    def test_stored_vectors_give_nearly_the_scores_of_exact_ones(self):
        def embed(texts):
            return [[rng.gauss(0, 1) for _ in range(99)] for rng in map(random.Random, texts)]

        folder = self.indexed(embed=embed)
        folder.refresh()
        exact = cf.select_passages("chair 7", cf.read_pages("docs"), settings(embed=embed))
        stored = folder.select("chair 7")
        scores = {p.url: p.score for p in exact.passages + exact.dropped}
        for p in stored.passages + stored.dropped:
            self.assertAlmostEqual(p.score, scores[p.url], delta=0.01)

    def test_the_quick_dot_products_are_the_plain_ones(self):
        rng = random.Random(0)
        for size in 4, 384, 8_000, 8_004:
            rows = [rng.randbytes(size + 4), b"\xff" * (size + 4), bytes(size + 4)]
            for weights in [1000] * size, [-1000] * size, rng.choices(range(-1000, 1000), k=size):
                plain = [sum(map(operator.mul, weights, row)) for row in rows]
                self.assertEqual(vectors._dots(weights, rows), plain)
