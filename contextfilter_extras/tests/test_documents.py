# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What sets a document apart from a fetched page."""

import copy
import dataclasses
import pickle
from urllib.parse import unquote

from .support import FilesCase, cf, codes, filler, select, settings, texts

LONG = "# Guide\n\n" + "Herons wade in the river.\n\n" * 2500 + "## Diet\n\nOtters eat fish.\n"


class Documents(FilesCase):
    def documents(self, **files):
        for name, text in files.items():
            self.file(name.replace("__", "/") + ".md", text)
        return cf.read_pages(self.folder)

    def test_a_document_is_whole_and_cut_by_its_headings_beside_a_fetched_page(self):
        (document,) = self.documents(a=LONG)
        fetched = {**document, "url": "fetched"}
        self.assertEqual((document, repr(document)), (dict(document), repr(dict(document))))
        for clone in copy.deepcopy, type(document).copy, lambda x: pickle.loads(pickle.dumps(x)):
            prepared = cf.ContextFilter([fetched, clone(document)], cf.Settings())
            for found in (
                prepared.select("otter"),
                pickle.loads(pickle.dumps(prepared)).select("otter"),
            ):
                kept = [(p.page_index, p.section) for p in found.passages]
                self.assertEqual(
                    (kept, codes(found)), ([(1, ("Guide", "Diet"))], ["page_truncated"])
                )
                plain = [(p.start, p.end) for p in found.dropped if p.page_index == 0]
                self.assertCountEqual(plain, cf.split_text(LONG[:50_000]))
        self.assertIn("Guide > Diet", cf.build_context([("x", [fetched]), ("otter", [document])]))

    def test_the_caller_may_say_otherwise(self):
        pages = self.documents(a=LONG)
        for clone in dataclasses.replace, lambda x: pickle.loads(pickle.dumps(x)):
            for options, is_whole in ({}, True), ({"max_page_chars": 50_000}, False):
                context = cf.select_context("otter", pages, clone(cf.Settings(**options)))
                self.assertEqual("Otters" in context, is_whole)
        (plain,) = select("otter", pages, sections=False).passages
        self.assertEqual((plain.section, plain.text[-5:]), ((), "fish."))

    def test_a_text_that_was_replaced_is_not_cut_by_the_old_outline(self):
        page = cf.read_html("<h1>Gold</h1><p>Fee 50<h1>Silver</h1><p>Fee 20", "a.html")
        page["raw_content"] = "# Bronze\n\nThe fee for otters is 10."
        self.assertEqual([p.section for p in select("fee", [page]).passages], [("Bronze",)])

    def test_fetched_html_is_read_before_any_cap_and_keeps_the_callers_title(self):
        markup = f"<html><title>Own</title><style>{'a{}' * 20_000}</style><p>Otters eat fish."
        for given, title in ({}, "Own"), ({"title": "Given"}, "Given"):
            (found,) = select("otter", [{"text": markup, **given}]).passages
            self.assertEqual((found.text, found.title), ("Otters eat fish.", title))

    def test_the_names_of_a_file_and_its_folders_count_but_not_the_roots(self):
        pages = self.documents(
            **{f"site{n}__plan": f"# Plan\n\nOpen in week {n}0." for n in range(9)}
        )
        self.assertEqual(texts(select("When does site7 open?", pages))[0][-3:], "70.")
        pages = cf.read_pages(self.folder / "site7")
        self.assertEqual(select("site", pages, allow_empty=True).passages, [])

    def test_a_folders_name_counts_for_every_section_though_one_has_it_too(self):
        text = "# Plan\n\nThis is {0}.\n\n## Launch\n\nThe launch is in week {1}."
        names = "alder", "birch", "willow"
        pages = self.documents(**{f"{x}__plan": text.format(x, n) for n, x in enumerate(names)})
        self.assertIn("week 2", texts(select("launch week of willow", pages))[0])

    def test_each_version_of_a_file_is_named_though_they_are_the_same(self):
        pages = self.documents(v1__keys="# Keys\n\nRoll them.", v2__keys="# Keys\n\nRoll them.")
        context = select("roll", pages).context
        self.assertEqual((context.count("Roll them"), context.count("keys.md")), (1, 2))

    def test_a_passage_is_not_joined_to_what_the_page_that_it_names_lacks(self):
        shared = "Otters eat fish, and crabs too."
        pages = self.documents(a=f"{shared}\n\nOtters nap, says only this one.", b=shared)
        records = select("otters", pages, chunk_size=40).context.split("Source:")
        self.assertEqual([("b.md" in x) for x in records if "nap" in x and "a.md" in x], [False])

    def test_one_long_file_does_not_take_every_place(self):
        log = "".join(f"## 1.{n}\n\nFixed pool_size, and pool_size {n}.\n\n" for n in range(40))
        pages = self.documents(log=log, guide=f"{filler(1) * 5} pool_size is 8.", other=filler(2))
        for mode in "keyword", "contextual":
            self.assertIn("is 8", select("pool_size", pages, mode=mode, budget=2000).context)

        def scorer(query, chunks):
            return [float("Fixed" in chunk) for chunk in chunks]

        judged = select("pool_size", pages, mode="custom", scorer=scorer, scorer_threshold=1)
        self.assertNotIn("is 8", judged.context)

    def test_a_literal_is_looked_for_as_typed(self):
        entries = {
            "a": "The disk is full of dust. A full disk hums. Is the disk full?",
            "b": f"{filler(1)} It says Disk is not\nfull when there is room.",
            "c": "Use `for` to loop.",
            "d": "A keyword is kept for the parser, as `if` is.",
            "e": "The sign `<=>` compares.",
            "f": "The sign <= is a sign too, and so is <=>=.",
            "g": "他说磁盘未满就好。",
            "h": "磁盘满未满，磁盘满。",
        }
        pages = self.documents(**entries)
        for query, name in {
            '"disk is not full"': "b",
            "What does “disk is not full?” mean": "b",
            "Why 'disk is not full'?": "b",
            "What is `for`?": "c",
            "What is <=>?": "e",
            "「磁盘未满」": "g",
        }.items():
            found = select(query, pages)
            self.assertEqual(texts(found), [entries[name]], query)
        self.assertEqual(select("Is the disk's dust - full ?", pages).unmatched, [])
        absent = select('"dust is full" and ?? or `with`', pages)
        self.assertEqual(absent.unmatched, ["dust is full", "??", "with"])
        self.assertEqual(texts(absent)[0], entries["a"])  # Its words still count.
        fetched = cf.select_passages('"dust is full"', entries.values(), settings())
        self.assertEqual(fetched.unmatched, [])

    def test_only_a_documents_record_cites_its_link(self):
        (document,) = self.documents(a="# A\n\nHerons.\n\n# B\n\nOtters eat.")
        found = select(
            "otters", [document, {"url": "zoo", "text": "# Z\n\n# Y\n\nOtters."}], sections=True
        )
        sources = {line for line in found.context.splitlines() if line.startswith("Source:")}
        self.assertEqual(sources, {f"Source: {document['url']}:5", "Source: zoo"})

    def test_a_link_splits_at_its_own_mark_and_keeps_a_route(self):
        markup = "<h2 id=fees>Fees</h2><p>Otters pay."
        for name in "C# 1.html", "a%20b.html":
            (passage,) = select("otters", cf.read_pages(path := self.file(name, markup))).passages
            file, anchor = passage.link.split("#")
            self.assertEqual((unquote(file), anchor), (path, "fees"))
        for url, link in ("x/#/docs", "x/#/docs"), ("x/#top", "x/#fees"):
            self.assertEqual(select("otters", [cf.read_html(markup, url)]).passages[0].link, link)

    def test_what_follows_the_best_passage_says_why(self):
        pages = self.documents(
            a="# Feed\n\n" + "otter fish " * 80 + "as follows:\n\n```\n" + "x = 1\n" * 40 + "```",
            b=f"otter fish {filler(0) * 5}",
            c="See [it](https://example.org/zqplan).",
            d="A heron wades.",
        )
        found = select("otter fish zqplan? Wades?", pages, keyword_threshold=1, sections=True)
        causes = {p.url[-4]: p.kept_for for p in found.passages}
        self.assertEqual(
            (causes["a"], causes["c"], causes["d"]), ("score", "unscored_word", "question_part")
        )
        causes = [p.kept_for for p in select("otter fish", pages, keyword_threshold=1).passages]
        self.assertEqual(causes, ["score", "other_page"])

    def test_a_link_leads_to_the_place(self):
        self.file("a.md", "# A\n\nx\n\n## B\n\notter one")
        self.file("b.html", "<h1 id=top>A</h1><p>x<h2 id=diet>B</h2><p>otter two")
        self.file("c.pdf", "%PDF-\n\n\fx\n\n\fotter six\n\f")
        pages = cf.read_pages(self.folder, convert={"*.pdf": bytes.decode})
        pages += [{"url": "u", "text": "x\n\notter ten"}]
        pages += [cf.read_html("<p id=a>otter nil", "https://a.example/b#old")]
        found = select("otter", pages, chunk_size=16, keyword_threshold=0.1)
        links = [p.link.removeprefix(str(self.folder))[-12:] for p in found.passages]
        self.assertCountEqual(
            [link.lstrip("/\\") for link in links],
            ["a.md:5", "b.html#diet", "c.pdf#page=3", "u", ".example/b#a"],
        )
        self.assertIn("b.html#diet", found.explain(width=200))
