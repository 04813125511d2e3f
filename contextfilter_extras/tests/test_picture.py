# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The picture as it is written. checks/test_picture.py runs its script in a browser."""

import copy
import dataclasses
import html
import math
import pickle
import re

from .. import Folder, to_html
from .support import LOG, FilesCase, cf

OTTERS = ["Otters eat fish and crabs.", "An otter sleeps.", "Herons eat fish.", "Owls hoot."]


def select(query, pages=OTTERS, also=(), **options):
    settings = cf.Settings(**{"passthrough_chars": 0, **options})
    return cf.select_passages(query, pages, settings, also=also)


def text_of(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


def rows(selection):
    return re.findall('(?s)<details class="row".*?</details>', to_html(selection))


def kept(selection):
    return re.findall('data-look="kept" data-place="(.*?)"', to_html(selection))


def why(selection):
    return [text_of(re.search('<p class="why">.*?</p>', row)[0]) for row in rows(selection)]


def marks(selection):
    return [html.unescape(x) for x in re.findall("(?s)<mark>(.*?)</mark>", rows(selection)[0])]


def header(selection):
    return text_of(re.search("(?s)<header>.*?</header>", to_html(selection))[0])


def summaries(selection):
    return [text_of(row.partition("</summary>")[0]) for row in rows(selection)]


def by_letters(texts):
    return [[text.count(letter) for letter in "otehw"] for text in texts]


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
            ("otters", {"mode": "hybrid", "embed": by_letters}),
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
                    self.assertEqual(page.count('class="row"'), 5)
                    self.assertIn(f">{len(run.context)} characters<", page)
                    self.assertNotRegex(page, r'":-?(Infinity|NaN)|\bnan\b')
                    for note in run.notes:
                        self.assertIn(note.message, header(selection))

    def test_the_decision_is_no_part_of_a_selections_value(self):
        run = select("otters")
        self.assertNotIn("decision", dataclasses.asdict(run))
        self.assertNotIn(b"Decision", pickle.dumps(run))
        self.assertNotIn("lacks", header(run))
        for other in pickle.loads(pickle.dumps(run)), copy.copy(run), dataclasses.replace(run):
            self.assertEqual(other, run)
            self.assertIn("lacks", header(other))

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
        self.assertRegex(why(run)[1], "goes on.*joined into passage 1")
        self.assertEqual(len(kept(dataclasses.replace(run))), 1)

    def test_reasons(self):
        def length(query, texts):
            return map(len, texts)

        run = select("otter", mode="custom", scorer=length, scorer_threshold=99, shortlist=2)
        for said, wanted in zip(why(run), ["nearest", "not clear", "shortlist", "shortlist"]):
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
        self.assertRegex(
            header(run), "page_truncated.*47 more.*page 49 .*fallback.*out of <memory>"
        )

    def test_a_chunk_that_overtook_better_ones_says_so(self):
        pages = [*(f"otter {n}" for n in range(10)), "heron", "heron 2"]
        run = select("otter", pages, also=["owl heron"], max_passages=9, keyword_threshold=0)
        self.assertEqual(["passed better" in said for said in why(run)].count(True), 1)

    def test_many_chunks_are_cut_to_a_few_hundred_with_a_note(self):
        pages = ["otter"] * 500 + [f"otter {'word ' * (n % 7)}{n}" for n in range(500)]
        run = select("otter", [*pages, "heron"], also=["heron zebra yak"])
        self.assertIn(len(rows(run)), range(300, 401))
        self.assertEqual(len(kept(run)), len(run.passages))  # Copies do not crowd them out.
        self.assertIn("of the 1,001 chunks", header(run))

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

    def test_a_row_has_its_file_its_heading_and_its_cause(self):
        text = "# Zoo\n\n## Food\n\nOtters need these things:\n\nFish, crabs and clams."
        self.file("old/a.md", text)
        self.file("new/a.md", "# Zoo\n\n## Dens\n\nOwls hoot.")
        run = select("otters", cf.read_pages(self.folder), chunk_size=45)
        first, other, follow_up = summaries(run)
        self.assertRegex(first, r"Food.*old[/\\]a\.md.*score")
        self.assertIn("continuation", follow_up)
        self.assertRegex(other, r"Dens.*new[/\\]a\.md")

    def test_a_kept_row_links_to_its_copies(self):
        run = select("crabs", [{"url": f"https://{x}.example", "text": OTTERS[0]} for x in "abc"])
        links = [run.passages[0].link, *run.passages[0].also_in]
        self.assertEqual((re.findall(' href="(.*?)"', rows(run)[0]), len(links)), (links, 3))

    def test_a_place_is_given_by_its_link_alone(self):
        page = "<html>" + "\n" * 18 + "<p>Owls.<h2 id=diet>Diet</h2><p>Otters eat."
        data = '{"birds": "Owls.",\n\n\n"diet": "Otters eat."}'
        for name, text in ("a.html", page), ("a.json", data), ("a.md", "\n\n\nOtters eat."):
            run = select("otters", cf.read_pages(self.file(name, text)))
            self.assertIn(run.passages[0].link, text_of(rows(run)[0]))
            self.assertNotRegex(text_of(rows(run)[0]), r"line \d")

    def test_a_hybrid_row_shows_both_parts_of_its_score(self):
        run = select("otters eat", mode="hybrid", embed=by_letters)
        for passage, summary in zip(run.passages[:1] + run.dropped[-1:], summaries(run)[::3]):
            self.assertEqual(len(passage.signals), 2)
            for signal in passage.signals:
                self.assertIn(f"{signal.name} {signal.contribution:.2f}", summary)

    def test_a_chunk_that_contextual_mode_passed_over_has_no_score(self):
        run = select("otter", ["otter", *(f"heron {n}" for n in range(1200))], mode="contextual")
        self.assertEqual(run.dropped[-1].reason, "not_shortlisted")
        self.assertIn("no score", why(run)[-1])
        self.assertNotIn("model", why(run)[-1])

    def test_an_index_needs_no_file_by_then_and_counts_all_chunks(self):
        for n in range(30):
            parts = [f"## Part {k}\n\notter {'word ' * k}{n}" for k in range(20)]
            self.file(f"docs/{n}.md", "\n\n".join(parts))
        for n in range(520):
            self.file(f"docs/copy{n}.txt", "A heron and an otter.")
        index = self.folder / "index"
        for query, options in [
            ("otter word", {}),
            ("heron", {"budget": 300}),
            ("word", {"mode": "contextual"}),
            ("word", {"mode": "custom", "scorer": lambda query, texts: map(len, texts)}),
            ("zebra", {}),
        ]:
            with self.subTest(query, **options):
                folder = Folder(self.folder / "docs", index=index, settings=cf.Settings(**options))
                run = folder.select(query, also=["part 7"] * (query == "word"))
                self.assertIn(" 1,120 chunks", header(run))
                self.assertCountEqual(
                    kept(run), [f"{p.page_index}:{p.start}" for p in run.passages]
                )

    def test_each_selection_of_a_research_run_shows_its_own_passages(self):
        settings = cf.Settings(passthrough_chars=0, budget=100)
        for run in cf.select_each([(x, OTTERS) for x in ("fish", "herons", "owls")], settings):
            self.assertCountEqual(kept(run), [f"{p.page_index}:0" for p in run.passages])

    def test_the_other_cuts_log_nothing(self):
        run = select("otters eat", budget=60)
        with self.assertLogs(LOG, "INFO") as logs:
            to_html(run)
            select("zebra")
        self.assertEqual([x.getMessage().partition(":")[0] for x in logs.records], ["no_match"])

    def test_the_flag_lists_every_skipped_file_with_its_cause(self):
        self.file("docs/a.txt", "Otters.")
        for n in range(6):
            self.file(f"docs/{n}.pdf", b"%PDF-1.4\0")
            self.file(f"docs/{n}.docx", "No zip.")
        for index in [], ["--index", self.folder / "index"]:
            page = text_of(self.main("otters", self.folder / "docs", "--html", *index)[1])
            self.assertEqual(len(set(re.findall(r"(\d\.\w+) was skipped: \w", page))), 12)
            self.assertEqual(page.count("was skipped"), 12)

    def test_the_flag(self):
        path = self.file("zoo.txt", "\n\n".join(OTTERS))
        status, out, _ = self.main("otters", path, "--html", "--passthrough-chars=0")
        self.assertEqual((status, out), (0, to_html(select("otters", cf.read_pages(path)))))
        status, out, _ = self.main("yak", path, "--html", "--passthrough-chars=0", "--allow-empty")
        self.assertEqual((status, "Owls hoot" in out), (1, True))
        for other in "--json", "--explain", f"--questions={path}":
            self.assertEqual(self.main("otters", path, "--html", other)[:2], (2, ""))
