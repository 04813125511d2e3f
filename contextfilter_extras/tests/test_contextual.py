# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Contextual mode and its signals."""

import math

from .support import Case, select, texts


class Contextual(Case):
    def signals(self, query, pages, **changes):
        selection = select(query, pages, mode="contextual", **changes)
        chunks = sorted(
            selection.passages + selection.dropped, key=lambda p: (p.page_index, p.start)
        )
        rows = [{s.name: round(s.value, 4) for s in p.signals} for p in chunks]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def test_signals_computed_by_hand(self):
        # Four words a chunk, and "red" and "fox" in two chunks each: BM25 is 2 : 0 : 1 : 1.
        first = {"title": "Fox facts", "text": "red fox aa bb\n\ncc dd ee ff\n\nred gg hh ii"}
        self.assertEqual(
            self.signals("red fox", [first, "fox jj kk ll"], chunk_size=15),
            {
                "match": [1, 0, 0.25, 0.25],
                # 1 + 0.64/2, 0.8 + 0.8/2, 0.64 + 1/2, and 1/2 alone on its page; all over 1.32
                "nearby": [1, 0.9091, 0.8636, 0.3788],
                "coverage": [1, 0.5, 1, 0.5],
                "phrases": [0.5, 0, 0, 0],
                "headings": [0.5, 0.5, 0.5, 0],
            },
        )

    def test_the_fitted_weights_and_margin(self):
        selection = select("fox", [{"title": "Fox", "text": "fox aa"}], mode="contextual")
        (passage,) = selection.passages
        self.assertEqual([s.weight for s in passage.signals], [0.89, 0.81, 0.70, 1.76, 0.73])
        self.assertAlmostEqual(passage.score, 0.89 + 0.81 + 0.70 + 0.73)  # One word is no phrase.
        self.assertEqual(selection.threshold, passage.score - 1)

    def test_the_margin_widens_for_a_long_question(self):
        for words, margin in (10, 2), (14, 2.2), (30, 3), (99, 3):
            found = select("fox " * words, ["fox aa"], mode="contextual", contextual_margin=2)
            self.assertAlmostEqual(found.passages[0].score - found.threshold, margin)

    def test_explain_shows_the_signals_and_a_score_of_zero_under_the_line(self):
        drawn = select("otter", ["otter", "eel"], mode="contextual", contextual_margin=99).explain()
        self.assertRegex(drawn, "(?s)match.*nearby.* threshold .*dropped")

    def test_each_phrase_counts(self):
        found = self.signals("big red fox", ["big red fox aa bb cc dd", "red fox aa bb"])
        self.assertEqual(found["phrases"], [0.6667, 0.3333])

    def test_only_the_start_of_a_long_title_counts(self):
        pages = [{"title": " " * gap + "fox", "text": f"owl {gap}"} for gap in (197, 198)]
        self.assertEqual(self.signals("fox", pages)["headings"], [1, 0])

    def test_a_heading_that_starts_just_past_the_middle_does_not_count(self):
        for page, share in ("aa\n# fox", 1), ("aaaaa\n# fox", 0):
            self.assertEqual(self.signals("fox", [page])["headings"], [share])

    def test_the_heading_over_a_chunks_middle_counts(self):
        page = "intro text here\n\n## Fox diet\naa\n\nbb cc dd ee ff\n\n"
        page += "gg hh ii jj\n# Fox\n\n# Owl\nkk ll mm"
        self.assertEqual(
            self.signals("fox", [page], chunk_size=20)["headings"], [0, 0.5, 0.5, 0.5, 0]
        )

    def test_the_score_is_the_exact_sum_and_the_margin_is_inclusive(self):
        pages = ["red fox aa bb", "red cc dd ee", "ff gg hh ii"]
        wide = select("red fox", pages, mode="contextual", contextual_margin=99)
        self.assertEqual((texts(wide), wide.mode), (pages[:2], "contextual"))  # but never a zero
        for p in wide.passages:
            self.assertEqual(math.fsum(s.contribution for s in p.signals), p.score)
            self.assertEqual(
                [s.weight * s.value for s in p.signals], [s.contribution for s in p.signals]
            )
        self.assertEqual(wide.threshold, wide.passages[0].score - 99)
        self.assertEqual(
            texts(select("red fox", pages, mode="contextual", contextual_margin=0)), pages[:1]
        )

    def test_a_title_can_be_the_only_place_the_subject_is_named(self):
        pages = [
            {"title": f"Oven {i}", "text": f"Filter {i}: rinse the filter in warm water."}
            for i in range(30)
        ]
        pages.append(
            {"title": "Heron pump", "text": "Swap its filter once in every spring season."}
        )
        self.assertIn(
            "Swap", select("Heron pump filter", pages, mode="contextual").passages[0].text
        )
        self.assertEqual(texts(select("heron", pages, mode="contextual")), [pages[30]["text"]])

    def test_an_echo_of_the_question_does_not_push_out_the_answer(self):
        query = "night ferry ticket price for bicycles"
        answer = (
            "On the ferry, bicycles need a ticket that costs three coins, payable to any deck hand."
        )
        pages = [f"{query}. See also: {query}", answer, "Gulls nest here.", "Seals rest there."]
        self.assertNotIn(answer, texts(select(query, pages)))
        self.assertIn(answer, texts(select(query, pages, mode="contextual")))
        signals = self.signals(query, pages)
        self.assertEqual((signals["match"], signals["phrases"]), ([1, 1, 0, 0], [0] * 4))

    def test_a_terse_answer_is_not_lost_as_an_echo(self):
        answer = "The crack in the north wall is 4 mm wide."
        wordy = "Ivy hides the crack in the north wall, and a wide gravel path runs past old sheds."
        found = select(
            "How wide is the crack in the north wall?", [answer, wordy, "Owls."], mode="contextual"
        )
        self.assertEqual(texts(found)[0], answer)

    def test_long_words_count_once_in_headings_and_echoes(self):
        self.assertEqual(
            self.signals("internet", [{"title": "Internet internals", "text": "internal"}])[
                "headings"
            ],
            [0.5],
        )
        pages = ["internet gateway internals", "internet gateway aa bb cc dd ee ff gg hh internal"]
        self.assertEqual(self.signals("internet gateway", [*pages, "owl"])["match"], [1, 1, 0])

    def test_a_comment_in_a_fence_is_no_heading(self):
        for fence in "```", "~~~~":
            page = f"# Fox\n\n{fence}sh\n# owl\n{fence}\n\naa bb cc dd ee ff gg hh"
            page += "\n\n# Eel\nii jj kk ll mm"
            self.assertEqual(self.signals("fox", [page], chunk_size=26)["headings"], [1, 1, 0])

    def test_an_echo_is_over_half_query_terms(self):
        self.assertEqual(self.signals("red fox", ["red fox aa bb", "red fox cc"])["match"], [1, 1])
        self.assertEqual(self.signals("red fox", ["red fox", "owl"])["match"], [1, 0])
        self.assertEqual(self.signals("red fox", ["red fox"])["match"], [1])
        for dashes, phrases in (32, [0]), (33, [0.5]):  # and has a match every 20 characters
            self.assertEqual(
                self.signals("red fox", ["red fox " + "-" * dashes])["phrases"], phrases
            )

    def test_contextual_mode_keeps_the_only_chunk_with_the_rare_word(self):
        fees = [f"The annual mooring fee for berth{n} is due. Pay at the hut." for n in range(30)]
        rare = "A kayak costs nine pounds more than that, or so."
        others = [f"Gulls nest on roof{n} in the spring time." for n in range(30)]
        pages = ["\n\n".join(fees), "\n\n".join([*others, rare])]
        query = "What is the annual mooring fee for a kayak?"
        self.assertEqual(texts(select(query, pages, chunk_size=60))[0], rare)
        found = select(query, pages, chunk_size=60, mode="contextual")
        self.assertIn(rare, texts(found)[:3])
        scores = [math.fsum(x.contribution for x in p.signals) for p in found.passages]
        self.assertEqual([p.score for p in found.passages], sorted(scores, reverse=True))
