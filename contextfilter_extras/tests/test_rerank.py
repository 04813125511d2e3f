# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Rerank mode, against a server on loopback."""

import math
import os
from unittest import mock

from .support import (
    BY_KEYWORD,
    KEY,
    LOGITS,
    PAGES,
    Server,
    ServerCase,
    by_length,
    cf,
    codes,
    jev_client,
    reranking,
    select,
    texts,
)


class Rerank(ServerCase):
    def reranker(self, respond, **options):
        self.server = self.enter(Server(respond))
        return jev_client.Reranker(url=self.server.url + "/rerank", **options)

    def rerank(self, respond, pages=PAGES, **changes):
        return select("otter", pages, mode="rerank", rerank=self.reranker(respond), **changes)

    def assert_reranked(self, selection):
        kept = [(p.text, round(p.score, 3)) for p in selection.passages]
        self.assertEqual(
            (kept, selection.mode, codes(selection)),
            ([("owl nest", 2), ("eel run", -1.9)], "rerank", []),
        )

    def test_the_environment_is_enough_once_it_names_the_mode(self):
        self.reranker(reranking(wrap=lambda rows: {"data": rows, "usage": {"total_tokens": 9}}))
        os.environ.update(RERANK_URL=self.server.url + "/v2/rerank", COMPRESSION_THRESHOLD="0")
        self.assertEqual(cf.select_passages("otter", PAGES).mode, "keyword")  # Others use the name.
        os.environ.update(CONTEXT_FILTER="rerank")
        self.assert_reranked(selection := cf.select_passages("otter", PAGES))
        self.assertEqual((selection.threshold, selection.usage), (-2, cf.Usage(1, 9)))
        os.environ.update(RERANK_MODEL="m", RERANK_API_KEY=KEY)
        self.assert_reranked(cf.select_passages("otter", PAGES))
        bare, full = self.server.requests
        body = {"query": "otter", "documents": [*BY_KEYWORD, "owl nest", "eel run"]}
        self.assertEqual(
            (bare.path, bare.json, full.json), ("/v2/rerank", body, {**body, "model": "m"})
        )
        self.assertEqual(full.headers["Authorization"], f"Bearer {KEY}")
        self.assertNotIn(KEY, repr(cf.Settings.from_env().rerank))

    def test_tei_gets_its_own_shape_from_then_on(self):
        tei = reranking(wrap=list, key="score")
        client = self.reranker(
            lambda r: tei(r) if "texts" in r.json else (422, "missing field `texts`")
        )
        for _ in range(2):
            self.assert_reranked(select("otter", PAGES, rerank=client))
        self.assertEqual([r.json.get("truncate") for r in self.server.requests], [None, True, True])
        self.assert_fell_back(
            self.rerank(lambda r: (422, "first" * ("documents" in r.json))), "422.*first"
        )

    def test_probabilities_become_logits_unless_the_caller_says_otherwise(self):
        sigmoid = reranking(lambda text: 1 / (1 + math.exp(-LOGITS[text])))
        self.assert_reranked(self.rerank(sigmoid))
        self.assert_reranked(self.rerank(sigmoid, rerank_scale="probabilities"))
        self.assertEqual(len(self.rerank(sigmoid, rerank_scale="logits").passages), 4)
        self.assert_fell_back(
            self.rerank(reranking(), rerank_scale="probabilities"), "rerank_scale"
        )
        self.assertEqual(
            texts(self.rerank(reranking(lambda text: int(text in BY_KEYWORD)))), BY_KEYWORD
        )
        for top, scores in (1, [20.7, -20.7]), (1.5, [1.5, 0]):
            found = self.rerank(reranking(lambda text, top=top: top * (text == "owl nest")))
            self.assertEqual(
                [round(p.score, 1) for p in found.passages + found.dropped][:2], scores
            )
        with self.refuses("^rerank_scale"):
            cf.Settings(rerank_scale="odds")

    def test_bounded_scores_get_a_cut_that_works(self):
        def kept(scores, **changes):
            return texts(select("otter", PAGES, rerank=lambda query, chunks: scores, **changes))

        self.assert_each(
            kept,
            {
                (0.31, 0.88, 0.27, 0.71): BY_KEYWORD,
                (-0.2, 0.55, 0.04, 0.4): BY_KEYWORD,
                (0.001, 0.6, 0.002, 0.1): BY_KEYWORD,  # probabilities, cut in logits
                (0.8, 0.8, 0.8, 0.8): PAGES,
            },
        )
        self.assertEqual(len(kept([0.31, 0.88, 0.27, 0.71], rerank_margin=8)), 4)

    def test_a_stated_scale_is_believed_whatever_the_worst_score(self):
        for worst in 0.001, 0.06:
            scores = {"a": 0.9, "b": 0.4, "c": 0.2, "d": worst}
            rerank = mock.Mock(len, return_value=list(scores.values()))
            found = select("which", list(scores), rerank=rerank, rerank_scale="probabilities")
            self.assertEqual(texts(found), ["a", "b", "c"])

    def test_the_margin_the_floor_and_a_function(self):
        self.assertEqual(len(self.rerank(reranking(), rerank_margin=11).passages), 4)
        self.assertEqual(texts(self.rerank(reranking(), scorer_threshold=2)), ["owl nest"])
        nothing = self.rerank(reranking(), scorer_threshold=3, allow_empty=True)
        self.assertEqual(
            (nothing.context, nothing.mode, codes(nothing)), ("", "rerank", ["below_threshold"])
        )
        self.assert_reranked(
            select("otter", PAGES, rerank=lambda query, chunks: map(LOGITS.get, chunks))
        )

    def test_large_input_is_shortlisted_and_says_so(self):
        pages = [f"owl {i}" for i in range(99)] + ["otter"]
        for query, changes, sent, notes in (
            ("otter", {}, 32, ["shortlisted"]),
            ("eel", {}, 100, []),
            ("otter", {"shortlist": 50}, 50, []),
        ):
            found = select(query, pages, rerank=self.reranker(reranking(len)), **changes)
            batches = [r.json["documents"] for r in self.server.requests]
            self.assertEqual(
                (len(found.passages), sum(map(len, batches)), codes(found)), (10, sent, notes)
            )
            self.assertEqual(any("otter" in batch for batch in batches), True)

    def test_with_no_word_in_common_the_model_sees_up_to_a_thousand_chunks(self):
        rerank = mock.Mock(side_effect=by_length)
        found = select("eel", [f"owl {i}" for i in range(1001)], rerank=rerank)
        self.assertEqual((len(rerank.call_args[0][1]), codes(found)), (1000, ["shortlisted"]))

    def test_failures_keep_the_servers_words_and_name_a_setting(self):
        for reply, cause in [
            ((200, {"error": "Unexpected endpoint"}), "RERANK_URL.*Unexpected endpoint"),
            ((501, {"error": {"message": "start with --reranking"}}), "start with --reranking"),
            ((401, ""), "RERANK_API_KEY"),
            ((200, {"results": [{"index": 0, "score": 1}] * 4}), "an index and a score"),
            ((200, {"results": [{"index": 0, "score": 1}]}), "for each text"),
            ((200, [{"index": i, "score": "1"} for i in range(4)]), "an index and a score"),
        ]:
            self.assert_fell_back(self.rerank(lambda r, reply=reply: reply), cause)
            self.assertEqual(len(self.server.requests), 1)
        self.assert_fell_back(
            self.rerank(lambda r: (413, "512 at most")), "512 at most.*chunk_size"
        )
        self.assert_fell_back(select("otter", PAGES, mode="rerank"), "RERANK_URL")
