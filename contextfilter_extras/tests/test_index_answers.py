# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""An index gives the answers that there would be without it, though it loads few chunks."""

import json
import pickle
import random
import re

from .. import to_html
from .folders import FolderCase, manual, outcome, prose
from .support import by_shared_words, codes, random_text, shared


class Answers(FolderCase):
    """The filler has far more chunks than a question keeps."""

    def setUp(self):
        super().setUp()
        self.rng = random.Random(0)
        self.write({f"filler/{n}.md": manual(self.rng, 50) for n in range(8)})

    def test_scores_offsets_lines_and_links(self):
        sections = [f"<h2 id=s{n}>Part {n}</h2><p>{prose(self.rng, 50)}" for n in range(60)]
        sheets = [prose(self.rng, 90) for _ in range(40)]
        self.write({"a.html": "<title>A</title>" + "".join(sections), "b.txt": "\n\f".join(sheets)})
        questions = [prose(self.rng, 4) for _ in range(5)] + ["w300 w200", "absent", "w5 absent"]
        for changes in [
            {},
            {"sections": False, "chunk_size": 300},
            {"dedupe": False, "max_page_chars": 5_000},
            {"tokenize": str.split, "max_passages": 60},
        ]:
            self.assert_as_unindexed(questions, **changes)
        self.assert_as_unindexed(questions, budget=300)
        self.write({f"more/{n}.md": manual(self.rng, 100) for n in range(7)})
        self.assert_as_unindexed(["w1 w2", "w300 w9"], also=["w7 w8"])  # It now takes a shortlist.
        selection = self.indexed().select("w300 w200")
        self.assertEqual((len(selection.dropped), selection.dropped_count > 1_000), (500, True))
        self.assertEqual(pickle.loads(pickle.dumps(selection)), selection)

    def test_contextual_mode_and_wordings_choose_alike(self):
        self.write({"z.md": "# Otters\n\n## Diet\n\nAn otter eats fish, w1.\n\n## Den\n\nA holt."})
        for mode in "keyword", "contextual":
            ours, theirs = (
                self.indexed(x, mode=mode).select("otter w1 fish", also=["den holt"])
                for x in ("idx", None)
            )
            self.assertEqual(ours.context, theirs.context)
            self.assertIn("A holt.", ours.context)

    def test_the_picture_places_each_chunk_in_its_whole_document(self):
        ours, theirs = (
            re.findall(r'data-place="[^"]*"|characters [\d,]+ to [\d,]+|style="[^"]*"', to_html(x))
            for x in (self.indexed(index).select("w1 w9") for index in ("idx", None))
        )
        self.assertEqual(ours[:40], theirs[:40])
        self.assertEqual(len(ours[:40]), 40)

    def test_words_that_only_names_have(self):
        self.write(
            {f"{x}/limits.md": manual(self.rng, 30) for x in ("haproxy", "internet", "大桥")}
        )
        self.write(
            {"z.md": manual(self.rng, 150) + " haproxy internal", "w1/w2.md": "w1\n\n# B\n\nb"}
        )
        self.assert_as_unindexed(["haproxy w1", "HAProxy w3", "limits", "桥 w2", "w1 w2", "md"])

    def test_words_in_pieces_and_stand_ins(self):
        self.write(
            {"z.md": "# A\n\n7200 rpm\n\n# B\n\n7 of 200\n\n# C\n\ninternal café, ther-\nmostat"}
        )
        self.assert_as_unindexed(["7,200 w1", "internet w2", "cafe", "thermostat", "what is it"])

    def test_literals(self):
        texts = ["a ?? b", "use `with` here", "with care", "not ready", "ready or not", "STRAßE ﬁx"]
        self.write({f"z{n}.md": f"{manual(self.rng, 3)} {x}" for n, x in enumerate(texts)})
        self.write({"link.md": "See [it](https://example.org/hidden?x=1) w1.", "nul.txt": "\0 <=>"})
        self.assert_as_unindexed(
            [
                "what is ?? w1",
                "`with` w1",
                '"not ready" w2',
                '"w1 w2"',
                '"strasse fix"',
                "<=> w1",
            ]
            + ['"is absent" w1', "<~> w1", '"hidden?x" w1', "hidden w1", '"%" `_` w1']
        )

    def test_a_question_stays_text(self):
        self.write({"z.md": 'C++ --force NEAR(a b) tokens:x "q" a* ^b -d -D WHO who'})
        signs = [
            "C++",
            "--force",
            "NEAR(a b)",
            "tokens:x",
            '"',
            "a* OR",
            "^b",
            "-D",
            "WHO",
            "\0 w1",
        ]
        questions = [*signs, "'; DROP TABLE texts; --", "\ud800 w1", "x" * 9_000, "w1:1"]
        self.assert_as_unindexed(questions)
        self.assert_as_unindexed(questions, tokenize=str.split)

    def test_any_script(self):
        pieces = [piece for piece in shared.SCRIPTS if piece != "\0"] + ["ก", "า", "ラ", "の"]
        records = [{"text": random_text(self.rng, pieces, 40) + " x"} for _ in range(40)]
        self.write({"z.json": json.dumps(records)})
        questions = ["ราคา", "ตั๋ว", "า", "คา", "は", "メ", "大桥", "桥", "한국어", "οδός", "книга"]
        self.assert_as_unindexed(
            questions + [f"{random_text(self.rng, pieces, 4)} y" for _ in range(20)]
        )

    def test_copies_leave_their_pages_named(self):
        same = "# Terms\n\nAn otter may be returned."
        self.write({f"copies/{n}.md": same for n in range(150)})
        self.write({f"titled/{n}.txt": "An eider may be kept." for n in range(300)})
        self.assert_as_unindexed(["otter", "eider"])

    def test_so_do_copies_that_score_far_less_under_their_title(self):
        self.write(
            {f"otter{n}.md": f"# Otter\n\notter eel {prose(self.rng, 9)}" for n in range(200)}
        )
        self.write(
            {
                "otter eel.txt": "An otter eats eels.",
                f"{prose(self.rng, 25)}.txt": "An otter eats eels.",
            }
        )
        self.assertIn("also in", self.indexed().select("otter eel").context)
        self.assert_as_unindexed(["otter eel"])

    def test_a_banner_does_not_crowd_out_the_answer(self):
        banner = "We store cookies. Accept all cookies to go on."
        self.write({f"site/{n}.txt": f"{banner}\n\n{prose(self.rng, 9)}" for n in range(300)})
        self.write({"z.txt": f"Cookies and more cookies are baked for {prose(self.rng, 25)}."})
        self.assertIn("baked", self.indexed().select("cookies").context)
        self.assert_as_unindexed(["cookies"])

    def test_what_gets_a_place_whatever_its_score(self):
        log = "\n\n".join(f"# Release {n}\n\notter fish otter fish {n}" for n in range(300))
        code = "# Feed\n\n" + "heron " * 150 + "as follows:\n\n```\n" + "x = 1\n" * 40 + "```"
        far = {f"far{n}.md": f"otter fish {prose(self.rng, 100)}" for n in range(2)}
        self.write({"log.md": log, "code.md": code, **far})
        self.assert_as_unindexed(["otter fish", "heron", "otter fish release? w399 w1", "otter w1"])
        self.assertIn("far1.md", self.indexed().select("otter fish").context)
        self.assertIn("x = 1", self.indexed().select("heron").context)

    def test_within_is_as_if_there_were_no_other_files(self):
        ours, theirs = (self.indexed(x).select("w9 w30", within="[1-5].md") for x in ("idx", None))
        self.assertEqual(outcome(ours), outcome(theirs))

    def test_small_input_passes_whole(self):
        self.write({"a.md": "An otter.", "b.md": ""})
        for changes in {"passthrough_chars": 8_000}, {"mode": "none"}:
            for budget in None, 5:
                ours, theirs = (
                    self.indexed(x, **changes).select("q", within="[ab].md", budget=budget)
                    for x in ("idx", None)
                )
                self.assertEqual(ours, theirs)
        self.assertEqual(
            self.indexed(mode="none").select("q", within="a.md").passages[0].text, "An otter."
        )

    def test_a_model_gets_its_shortlist_and_holds_up_no_update(self):
        sent = []

        def scorer(query, texts):
            self.write({"new.md": "An otter."})
            self.indexed().refresh()
            sent.append(texts)
            return by_shared_words(query, texts)

        self.write({"new.md": "An otter."})
        given = {"mode": "custom", "scorer": scorer, "shortlist": 150}
        ours, theirs = (self.indexed(x, **given).select("w9 w30 w2 `eel`") for x in ("idx", None))
        self.assertEqual((sent[0], len(sent[0])), (sent[1], 150))
        self.assertEqual((ours.context, ours.unmatched), (theirs.context, ["eel"]))
        self.assertIn("shortlisted", codes(self.indexed(mode="custom", scorer=scorer).select("w9")))
