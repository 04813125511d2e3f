# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The picture as it is written. checks/test_picture.py runs its script in a browser."""

import copy
import dataclasses
import html
import math
import pickle
import re

from .. import to_html
from .support import FilesCase, cf

OTTERS = ["Otters eat fish and crabs.", "An otter sleeps.", "Herons eat fish.", "Owls hoot."]


def select(query, pages=OTTERS, also=(), **options):
    settings = cf.Settings(**{"passthrough_chars": 0, **options})
    return cf.select_passages(query, pages, settings, also=also)


def text_of(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


def rows(selection):
    return re.findall("(?s)<details.*?</details>", to_html(selection))


def kept(selection):
    return re.findall('data-look="kept" data-place="(.*?)"', to_html(selection))


def why(selection):
    return [text_of(re.search('<p class="why">.*?</p>', row)[0]) for row in rows(selection)]


def marks(selection):
    return [html.unescape(x) for x in re.findall("(?s)<mark>(.*?)</mark>", rows(selection)[0])]


def notes(selection):
    return text_of(re.search('(?s)<ul class="notes">.*?</ul>', to_html(selection))[0])


def failing(query, texts):
    raise RuntimeError("out of <memory>")


class Picture(FilesCase):
    def documents(self, **files):
        return cf.read_pages(*(self.file(f"{name}.md", text) for name, text in files.items()))

    def test_every_mode_shows_its_selection_with_or_without_the_decision(self):
        def below_zero(query, texts):
            return [-len(text) / 2 for text in texts]

        custom = {"mode": "custom", "scorer": below_zero}
        for query, options in [
            ("otters eat", {}),
            ("otters eat", {"also": ["herons"]}),
            ("otters eat", {"budget": 40}),
            ("otters eat", {"budget": 1}),
            ("zebra", {"max_passages": 2}),
            ("zebra", {"allow_empty": True, "mode": "contextual"}),
            ("otters", {"mode": "none", "max_passages": 3}),
            ("otters", {"mode": "contextual", "contextual_margin": math.inf}),
            ("otters", {"mode": "rerank", "rerank": below_zero}),
            ("otters", {"mode": "embeddings", "embed": lambda texts: [[1, 0]] * len(texts)}),
            ("otters", {**custom, "shortlist": 2}),
            ("otters", {**custom, "scorer_threshold": math.inf}),
            ("otters", {**custom, "scorer": lambda query, texts: [0] * len(texts)}),
            ("otters", {**custom, "scorer": lambda query, texts: [1.7e308, 0, 1, -1.7e308]}),
            ("otters", {**custom, "scorer": failing}),
        ]:
            run = select(query, [*OTTERS, OTTERS[0], ""], **options)
            for selection in run, pickle.loads(pickle.dumps(run)):
                with self.subTest(query, options=options, stored=selection is not run):
                    page = to_html(selection)
                    places = [f"{p.page_index}:{p.start}" for p in run.passages]
                    self.assertCountEqual(kept(selection), places)
                    self.assertEqual(page.count("<details"), 5)
                    self.assertIn(f">{len(run.context)} characters<", page)
                    self.assertNotRegex(page, r'":-?(Infinity|NaN)|\bnan\b')
                    for note in run.notes:
                        self.assertIn(note.message, notes(selection))

    def test_the_decision_is_no_part_of_a_selections_value(self):
        run = select("otters")
        self.assertNotIn("decision", dataclasses.asdict(run))
        self.assertNotIn(b"Decision", pickle.dumps(run))
        self.assertEqual(notes(run), "")
        for other in pickle.loads(pickle.dumps(run)), copy.copy(run), dataclasses.replace(run):
            self.assertEqual(other, run)
            self.assertIn("lacks", notes(other))

    def test_it_is_the_same_each_time_and_changes_nothing(self):
        run = select("otters 水獭", also=["herons eat"])
        self.assertEqual(to_html(run), to_html(run))
        self.assertTrue(to_html(run).isascii())
        self.assertEqual(run, select("otters 水獭", also=["herons eat"]))

    def test_only_a_selection_is_taken(self):
        with self.assertRaisesRegex(ValueError, "Selection.*str"):
            to_html(select("otters").context)

    def test_the_working_adds_up_to_the_score(self):
        for options in {}, {"also": ["otter eats crabs"]}, {"mode": "contextual"}:
            run = select("otters eat fish", **options)
            row = html.unescape(rows(run)[0])
            sums = re.findall("</th><td>([^<]*)</td><td>([^<]*)</td>", row)
            self.assertGreater(len(sums), 2)
            for working, points in sums:
                self.assertAlmostEqual(eval(working.replace("×", "*")), float(points), delta=0.02)
            total = sum(float(points) for _, points in sums)
            self.assertAlmostEqual(total, run.passages[0].score, delta=0.02)

    def test_the_length_is_worked_out(self):
        self.assertIn("0.25 + 0.75 × 5 / 3.25 = 1.40", text_of(rows(select("crabs"))[0]))

    def test_matched_words_are_marked_in_any_script(self):
        for query, text, marked in [
            ("the otter", "The (Otters), sea-otter; no potter.", ["Otters", "otter"]),
            ("wifi c++ --force", "(Wi-Fi), C++, C, [--force].", ["Wi-Fi", "C++", "--force"]),
            ("thermocouple", "A ther-\r\nmocouple.", ["ther-\nmocouple"]),
            ("creme 3.9", "Crème, 3.9 or 3.", ["Crème", "3.9"]),
            ("книга", "С книгою.", ["книгою"]),
            ("किताब", "यह किताब है।", ["किताब"]),
            ("كتاب", "هذا الكتاب جيد", ["الكتاب"]),
            ("大桥 gpu", "这座大桥用GPU。", ["大桥", "GPU"]),
            ("ガメラ", "これはｶﾞﾒﾗです", ["ｶﾞﾒﾗ"]),
            ("น้ำตาล", "ราคาน้ำตาลสูง", ["น้ำตาล"]),
            ("서울", "나는 서울에서 산다", ["서울에서"]),
        ]:
            with self.subTest(query):
                self.assertEqual(marks(select(query, [text, "Owls hoot."])), marked)

    def test_wordings_literals_and_own_tokenizers_are_marked(self):
        self.assertEqual(marks(select("crabs", also=["fish crabs"])), ["fish", "crabs"])
        pages = self.documents(a="Use ?? or `with`, without ???.", b="Owls hoot.")
        self.assertEqual(marks(select("is ?? like `with`", pages)), ["??", "with"])
        self.assertEqual(marks(select("and", ["Fish and AND"], tokenize=str.split)), ["and"])

    def test_a_word_that_only_the_title_has_is_said_to_be_there(self):
        run = select("otters fish", [{"title": "Otters", "text": "They eat fish."}, "Owls."])
        self.assertEqual(marks(run), ["Otters", "fish"])
        self.assertEqual(re.findall(r"(\w+)</code><small>only in", rows(run)[0]), ["otter"])

    def test_joined_passages_come_apart_and_a_follow_up_is_named(self):
        pages = self.documents(a="# Food\n\nOtters need these things:\n\nFish, crabs and clams.")
        run = select("otters", pages, chunk_size=35)
        self.assertEqual((len(run.passages), len(kept(run))), (1, 2))
        self.assertRegex(why(run)[0], "clears.*joined into passage 1")
        self.assertRegex(why(run)[1], "follow-up.*joined into passage 1")
        self.assertEqual(len(kept(dataclasses.replace(run))), 1)

    def test_reasons(self):
        def length(query, texts):
            return map(len, texts)

        run = select("otter", mode="custom", scorer=length, scorer_threshold=99, shortlist=2)
        for said, wanted in zip(why(run), ["alone", "not clear", "shortlist", "shortlist"]):
            self.assertIn(wanted, said)
        self.assertIn("copy", why(select("crabs", [*OTTERS, OTTERS[0]]))[1])
        self.assertIn("only 10 of its characters", why(select("crabs", budget=38))[0])
        self.assertIn("no term", why(select("zebra", allow_empty=True))[0])

    def test_a_strip_shows_what_the_cap_cut_off(self):
        page = to_html(select("otter", ["otter " * 100], max_page_chars=150))
        self.assertIn(">150 of 600<", page)
        self.assertIn('class="capped" style="--start:0.2500"', page)

    def test_many_notes_of_one_kind_do_not_hide_a_fallback(self):
        run = select("otter", ["otter " * 9] * 50, max_page_chars=9, mode="custom", scorer=failing)
        self.assertRegex(notes(run), "page_truncated.*49 more.*fallback.*out of <memory>")

    def test_a_chunk_that_overtook_better_ones_says_so(self):
        pages = [*(f"otter {n}" for n in range(10)), "heron", "heron 2"]
        run = select("otter", pages, also=["owl heron"], max_passages=9, keyword_threshold=0)
        self.assertEqual(["passed better" in said for said in why(run)].count(True), 1)

    def test_many_chunks_are_cut_to_a_few_hundred_with_a_note(self):
        pages = ["otter"] * 500 + [f"otter {'word ' * (n % 7)}{n}" for n in range(500)]
        run = select("otter", [*pages, "heron"], also=["heron zebra yak"])
        self.assertIn(len(rows(run)), range(300, 401))
        self.assertEqual(len(kept(run)), len(run.passages))  # Copies do not crowd them out.
        self.assertIn("Of 1,001 chunks", notes(run))

    def test_a_page_that_passes_whole_is_not_drawn_whole(self):
        run = select("otter", ["otter " * 100_000], mode="none", max_page_chars=None)
        self.assertLess(len(to_html(run)), 60_000)
        self.assertIn("first 10,000 characters", rows(run)[0])

    def test_text_stays_text(self):
        text = "otter <b x='\"'>&amp; $rows \u202e\0\ud800"
        urls = ["https://example.org/?a=1&b", "javascript:x", "//example.org", "http://a\n.b", text]
        page = to_html(select(text, [{"url": x, "title": text, "text": text} for x in urls]))
        self.assertNotIn("<b x", page)
        self.assertIn("otter <b x='\"'>&amp; $rows \\u202e\\u0000\\ud800", text_of(page))
        self.assertEqual(re.findall(' href="(.*?)"', page), ["https://example.org/?a=1&amp;b"])

    def test_the_flag(self):
        path = self.file("zoo.txt", "\n\n".join(OTTERS))
        status, out, _ = self.main("otters", path, "--html", "--passthrough-chars=0")
        self.assertEqual((status, out), (0, to_html(select("otters", cf.read_pages(path)))))
        status, out, _ = self.main("yak", path, "--html", "--passthrough-chars=0", "--allow-empty")
        self.assertEqual((status, "Owls hoot" in out), (1, True))
        for other in "--json", "--explain", f"--questions={path}":
            self.assertEqual(self.main("otters", path, "--html", other)[:2], (2, ""))
