# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Other wordings of a question."""

import math
from unittest import mock

from .support import Case, bm25, cf, codes, settings, texts


class Rewordings(Case):
    PART = 3
    PAGES = [
        "Annual leave is 25 days.",
        "Boiler pressure must stay low.",
        "Parking permits are blue.",
        "You can get a locker.",
        "Sick leave needs a note.",
    ]

    def ask(self, query, also, **changes):
        return cf.select_passages(query, self.PAGES, settings(**changes), also=also)

    def test_a_wording_that_agrees_moves_its_passage_up(self):
        for mode in "keyword", "contextual":
            self.assertEqual(
                texts(self.ask("leave", [], mode=mode, max_passages=1)), self.PAGES[:1]
            )
            found = self.ask("leave", ["sick leave"], mode=mode, max_passages=1)
            self.assertEqual((texts(found), found.also), (self.PAGES[4:], [("sick leave", 1.0)]))

    def test_a_wrong_wording_changes_no_score_and_adds_only_its_best_chunk(self):
        for mode in "keyword", "contextual":
            alone = self.ask("boiler pressure", [], mode=mode)
            found = self.ask("boiler pressure", ["parking permits", "zebra"], mode=mode)
            self.assertEqual(found.passages[:-1], alone.passages)
            self.assertEqual((texts(found)[-1], found.passages[-1].score), (self.PAGES[2], 0))
            self.assertEqual(found.also, [("parking permits", 0.0), ("zebra", 0.0)])

    def test_one_unmatched_word_of_three_gives_a_wrong_wording_no_weight(self):
        found = self.ask("What causes boiler pressure?", ["parking permits"])
        self.assertEqual((texts(found)[0], found.also), (self.PAGES[1], [("parking permits", 0.0)]))

    def test_a_question_with_little_to_go_by_is_helped(self):
        for query in "Wie viel Urlaub?", "Is that a must?", "What holiday do I get?":
            for mode in "keyword", "contextual":
                found = self.ask(query, ["annual leave"], mode=mode, allow_empty=True)
                self.assertIn(self.PAGES[0], texts(found), (query, mode))
                self.assertEqual(codes(found), [])
        self.assertEqual(self.ask("Urlaub leave", ["annual zebra"]).unmatched, ["Urlaub"])

    def test_the_best_chunk_of_the_question_and_of_each_wording_get_a_place(self):
        pages = [f"If the pump shows a fault code, restart unit {n}." for n in range(9)]
        pages += ["X17: the seal is dry.", "Leaks come from worn rings."]
        pages += [f"Owls hoot {n} times." for n in range(30)]
        also = ["pump fault code", "pump shows fault", "leaks"]
        for mode in "keyword", "contextual":
            found = cf.select_passages("pump X17", pages, settings(mode=mode), also=also)
            self.assertIn(pages[9], texts(found)[:3])
            causes = [p.kept_for for p in found.passages[: texts(found).index(pages[10]) + 1]]
            self.assertEqual(
                (found.also[2][1], causes.count("score"), causes[-1]), (0, 8, "wording")
            )
        scorer = mock.Mock(side_effect=lambda query, chunks: [1] * len(chunks))
        chosen = settings(mode="custom", scorer=scorer, shortlist=10)
        cf.select_passages("pump X17", pages, chosen, also=also)
        self.assertLessEqual(set(pages[9:11]), set(scorer.call_args[0][1]))

    def test_many_wordings_weigh_two_together(self):
        found = self.ask("leave", [f"sick leave {n}" for n in range(8)])
        self.assertEqual([weight for _, weight in found.also], [0.25] * 8)

    def test_keyword_scores_are_the_weighted_mean_of_shares_of_the_best(self):
        index = bm25.BM25(self.PAGES)
        columns = [index.scores(text) for text in ("leave", "sick leave")]
        found = self.ask("leave", ["sick leave"], keyword_threshold=0)
        for p in found.passages:
            mean = sum(column[p.page_index] / max(column) for column in columns) / 2
            self.assertAlmostEqual(p.score, mean)

    def test_the_parts_of_a_score_sum_to_it(self):
        for mode, parts in ("keyword", "terms"), ("contextual", "signals"):
            found = self.ask("leave days", ["sick leave", "annual leave note"], mode=mode)
            for p in found.passages + found.dropped:
                self.assertEqual(math.fsum(x.contribution for x in getattr(p, parts)), p.score)
            self.assertIn("1.00: sick leave", found.explain())

    def test_a_model_judges_by_the_question_what_the_wordings_shortlist(self):
        asked = []

        def scorer(query, passages):
            asked.append((query, passages))
            return [1] * len(passages)

        self.ask("Urlaub", ["annual days"], mode="custom", scorer=scorer, shortlist=1)
        self.assertEqual(asked, [("Urlaub", self.PAGES[:1])])
        found = self.ask("Urlaub", ["annual days"], mode="custom", scorer=lambda *_: 1 / 0)
        self.assertEqual((texts(found), codes(found)), (self.PAGES[:1], ["fallback"]))

    def test_odd_wordings(self):
        for also in "sick leave", ["", " sick leave ", "sick leave"], iter(["sick leave"]):
            self.assertEqual(self.ask("leave", also).also, [("sick leave", 1.0)])
        self.assertEqual(self.ask("leave", [" "]), self.ask("leave", []))
        for also in [1], b"a", {"a": 1}, 5, ["a" * 10_001], map(str, range(10**9)):
            with self.refuses("also|over 10,000"):
                self.ask("leave", also)
