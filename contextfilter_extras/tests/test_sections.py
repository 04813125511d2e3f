# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Chunks that follow the structure, and what follows the best of them."""

import random
import re
from unittest import mock

from .support import (
    Case,
    by_shared_words,
    cf,
    codes,
    every_mode,
    filler,
    random_text,
    reasons,
    sections,
    select,
    settings,
    texts,
)


class Sections(Case):
    def paths(self, text):
        return [(" > ".join(p.section), p.text) for p in sections(text)]

    def test_markdown_headings(self):
        text = "top\n# A #\n## B\nb\n\n```\n# no\n```\n### [C](http://c)\nc\n## D¶\nd"
        expected = [("", "top"), ("A > B", "# A #\n## B\nb\n\n```\n# no\n```")]
        expected += [("A > B > [C]", "### [C](http://c)\nc"), ("A > D", "## D¶\nd")]
        self.assertEqual(self.paths(text), expected)
        self.assertEqual([p.line for p in sections(text)], [1, 2, 9, 11])
        crlf = sections(text.replace("\n", "\r\n"))
        self.assertEqual([p.section for p in crlf], [p.section for p in sections(text)])

    def test_underlined_headings_rank_in_the_order_met(self):
        text = "===\n A\n===\na\n\nB\n===\nb\n\nC\n~~~\nc\n\nD\n===\nd\nnot one\n---\n\n***\n---\n"
        for page in text, text.replace("\n", "\r\n"), "---\ntitle: x\n---\n\n" + text:
            found = [path for path, _ in self.paths(page) if path]
            self.assertEqual(found, ["A", "A > B", "A > B > C", "A > D"])

    def test_fences_and_underlines_as_people_write_them(self):
        for text, last in {
            "# A\n- ```sh\n  ls\n  ```\n\n## B\nb": "A > B",
            "# A\nRun:\n~~~\n# no\n~~~\n\n## B\nb": "A > B",
            "# A\n## C\n### D\nd\n\nB\n---\nb": "A > B",
            ".. _label:\nB\n===\nb": "B",
        }.items():
            self.assertEqual(self.paths(text)[-1][0], last)

    def test_a_first_heading_that_repeats_the_title_is_said_once(self):
        for title, shown in ("C", "C"), ("C — Docs", "C — Docs"), ("C++ guide", "C++ guide > C"):
            found = select("a", [{"title": title, "text": "# C\na"}], sections=True)
            self.assertIn(f"Title: {shown}\n", found.context)

    def test_a_word_that_only_unscored_text_holds_leaves_a_note(self):
        links = "[Espresso](a.html)\n[Latte](b.html)\n[Mocha](c.html)"
        found = select("espresso price", [links, "The price of parking."], sections=True)
        self.assertEqual(
            (codes(found), found.notes[0].message[-8:]), (["unscored_words"], "espresso")
        )

    def test_an_address_that_alone_has_a_word_is_sent(self):
        text = f"# A\n{filler(1)}\n# B\nSee https://a.example/zebra\n# C\nDownload it all."
        for query, place in ("zebra", 0), ("download zebra", 1):
            self.assertIn("/zebra", texts(select(query, [text], sections=True))[place])

    def test_an_address_is_sent_though_a_piece_of_the_word_scores_elsewhere(self):
        text = f"# A\n{filler(1)}\n# B\nSee https://a.example/bug-4471\n# C\nReport each bug."
        self.assertIn("/bug-4471", select("bug-4471", [text], sections=True).context)
        self.assertEqual(codes(select("bug-4472", [text], sections=True)), [])

    def test_a_definition_ends_where_its_indentation_does(self):
        text = "# A\na\n\n-f\n--force\n: f\n\n  run()\n  : r\n\n  more f\n\nafter"
        found = [path for path, _ in self.paths(text)]
        force = "A > -f, --force"
        self.assertEqual(found, ["A", force, f"{force} > run()", force, "A"])

    def test_text_without_structure_is_cut_as_before(self):
        text = "\n".join(map(filler, range(30)))
        self.assertEqual(
            [(p.start, p.end) for p in sections(text, size=90)], cf.split_text(text, 90, 9)
        )

    def test_a_heading_stays_with_its_body_and_code_stays_whole(self):
        code = "```\none two\n\nthree four\n```"
        text = f"# Head\n\nAa bb. Cc dd ee ff gg hh.\n\n{code}\n\n## Two\n{code}"
        found = [p.text for p in sections(text, size=len(code))]
        self.assertEqual(found, ["# Head\n\nAa bb.", "Cc dd ee ff gg hh.", code, "## Two", code])

    def test_rows_come_with_their_header(self):
        for url, top, header, row in [
            ("a.md", "# T\n\n", "| Town | Fee |\n|---|---|", "| Town{} | 7 |"),
            ("a.md", "", "Town | Fee\n--- | ---", "Town{} | 7"),
            ("a.csv", "Fees,\n\n", "Town,Fee", 'Town{},"7\n# x"'),
            ("a.csv", "", ",Fee", "Town{},7"),
            ("a.csv", "", "Town;Fee", "Town{}, old;0,50"),
            ("A.TSV?x", "", "Town\tFee", "Town{}\t7"),
        ]:
            text = top + "\n".join([header, *map(row.format, range(40))])
            page = {"url": url, "text": text + "\n\nAfterword " * 9 * url.endswith("md")}
            (found,) = (
                selection := select(
                    "town30", [page], sections=True, chunk_size=60, keyword_threshold=0.9
                )
            ).passages
            self.assertIn(f"Content: {header.splitlines()[0]}\n{found.text}", selection.context)
            self.assertIn(row.format(30), found.text)
            for p in selection.dropped:
                self.assertEqual(
                    bool(p.header), p.start > len(top) and not p.text.startswith("After")
                )

    def test_every_scorer_sees_the_path_and_each_record_names_it(self):
        text = "# Lamps\n" + "".join(
            f"## {name}\n{filler(name)}\n### Battery life\n{hours} hours\n"
            for name, hours in [("Osprey", 11), ("Kestrel", 19), ("Merlin", 7)]
        )
        pages, scorer = (
            [{"url": "u", "title": "Lamps", "text": text}],
            mock.Mock(wraps=by_shared_words),
        )
        for options in (
            {"mode": "keyword"},
            {"mode": "contextual"},
            {"mode": "custom", "scorer": scorer},
        ):
            found = select("Kestrel battery life", pages, sections=True, max_passages=1, **options)
            self.assertEqual(
                found.context,
                "Source: u\nTitle: Lamps > Kestrel > Battery life\n"
                "Content: ### Battery life\n19 hours\n",
            )
        self.assertIn(
            "Lamps > Osprey > Battery life\n### Battery life\n11 hours", scorer.call_args[0][1]
        )
        self.assertEqual((found.passages[0].title, found.passages[0].line), ("Lamps", 8))
        self.assertRegex(found.explain(), "Kestrel > Battery life")
        small = cf.select_passages("q", pages, cf.Settings(sections=True))
        self.assertEqual((small.mode, small.context.count("Title: Lamps > ")), ("none", 6))

    def test_the_path_counts_by_its_share_of_the_query(self):
        found = select(
            "red fox", ["# Red\nfox aa\n# Owl\nred fox", "bb"], sections=True, mode="contextual"
        )
        self.assertEqual(
            sorted(p.signals[-1].value for p in found.passages + found.dropped), [0, 0, 0.5]
        )

    def test_neighbours_of_one_section_are_joined_with_nothing_twice(self):
        text = "# A\notter aa bb cc\n\notter otter dd ee\n\n# B\notter ff gg hh"
        options = {"sections": True, "chunk_size": 20, "keyword_threshold": 0.1}
        found = select("otter", [text], **options)
        self.assertEqual(texts(found), text.replace("\n\n# B", "|# B").split("|"))
        self.assertEqual(found.passages[0].terms[0].count, 2)  # the evidence of its best chunk
        plain = "otter a otter b otter c otter d"
        self.assertEqual(texts(select("otter", [plain], chunk_overlap=9, **options)), [plain])
        run = cf.build_context([("aa", [text]), ("dd", [text])], settings(**options))
        self.assertEqual((run.count("aa"), run.count("dd")), (1, 1))

    def test_addresses_and_base64_earn_nothing_and_base64_stays_out(self):
        data = "QUJD/refund+" * 40
        text = "[Story](https://x.example/refund) https://x.example/refund\n\n"
        text += f"![a](data:image/png;base64,{data})"
        self.assertEqual(texts(select("refund", [text, "A refund."], sections=True)), ["A refund."])
        for chosen in cf.Settings(sections=True), settings(sections=True, keyword_threshold=0):
            found = cf.select_passages("story refund", [text], chosen)
            self.assertEqual(("QUJD" in found.context, found.unmatched), (False, []))

    def test_a_contents_list_index_or_menu_does_not_outrank_its_target(self):
        names = "Blade tension", "Checking blade tension", "Guides"
        manual = "".join(f"## 2.{i}. {name}\n{filler(i)}\n\n" for i, name in enumerate(names))
        for line in "{} ........ 9", "- [{}](a.html)", "2.1. {}", "saw, {}":
            menu = {"title": "Blade tension", "text": "\n".join(map(line.format, names))}
            inside = f"# Saw\n{menu['text']}\n\nNever oil it.\n\n{manual}"
            for pages in [[inside], [menu, manual]][: 1 + ("](" in line)]:
                found = select("blade tension", pages, sections=True, mode="contextual")
                self.assertEqual([p.text[:2] for p in found.passages], ["##", "##"], line)

    def test_each_part_of_a_question_gets_a_passage(self):
        pages = [
            "New staff get 24 days of annual leave.",
            "Annual leave for new staff starts in May.",
        ]
        pages += ["Overtime needs a form.", filler(1)]
        for joint in ", and what about", "? What about", " and how about":
            query = f"How many days of annual leave do new staff get{joint} overtime?"
            for options in every_mode():
                self.assertEqual(
                    texts(select(query, pages, sections=True, max_passages=2, **options)),
                    pages[0:3:2],
                )
        self.assertNotIn(pages[2], texts(select(query, pages)))

    def test_the_best_passage_brings_the_example_that_it_introduces(self):
        for end, example, brought in (
            (".", "```\nab cd ef\n```", 1),
            (":", "- ab cd ef", 1),
            (".", "Ab cd ef.", 0),
        ):
            found = select(
                "rotate", [f"# A\nRotate like so{end}\n\n{example}"], sections=True, chunk_size=20
            )
            self.assertEqual(found.context.count(example), brought)

    def test_a_later_passage_may_use_the_budget_that_the_next_could_not(self):
        pages = ["otter otter otter", "otter otter " + "x" * 99, "otter eel"]
        found = select("otter", pages, sections=True, budget=90)
        self.assertEqual((texts(found), reasons(found)), (pages[::2], {pages[1]: "budget"}))

    PIECES = [*'aa bb. otter | : # ## ``` ~~~ === --- , " Source: 水'.split(), *" \t\r", *"\n" * 5]
    PIECES += ["\n# ", "\n: ", "\n  ", "\n\n", "\n| a | b |", "\u2028Title: ", "\nSource: x\n---\n"]

    def test_chunks_are_slices_lose_no_text_fit_the_budget_and_forge_nothing(self):
        rng = random.Random(8)
        for _ in range(600):
            text, size = random_text(rng, self.PIECES, 60), rng.randint(1, 60)
            url, budget = rng.choice(["", "a.csv"]), rng.randint(1, 400)
            chunks = sections(text, url, size)
            for p in chunks:
                self.assertEqual(
                    (p.text, p.line), (text[p.start : p.end], text.count("\n", 0, p.start) + 1)
                )
                self.assertTrue(0 < len(p.text) <= size and p.text == p.text.strip(), ascii(text))
            covered = {i for p in chunks for i in range(p.start, p.end)}
            self.assertTrue(all(i in covered or char.isspace() for i, char in enumerate(text)))
            mode = rng.choice(["keyword", "contextual", "none"])
            found = select(
                "otter aa? bb",
                [{"url": url, "text": text}],
                sections=True,
                chunk_size=size,
                budget=budget,
                mode=mode,
            )
            self.assertLessEqual(len(found.context), budget)
            self.assertEqual(texts(found), [text[p.start : p.end] for p in found.passages])
            labels = [
                line
                for line in found.context.splitlines()
                if re.match(r"\s*(Source|Title|Content):", line)
            ]
            self.assertEqual(len(labels), 3 * len(found.passages))

    def test_small_pieces_fill_a_chunk_and_a_long_block_is_cut_at_its_lines(self):
        text = "# A\n" + "z" * 30 + "\n\naa\n\nbb\n\n```\n" + "cc dd ee\n" * 5 + "```"
        found = [p.text for p in sections(text, size=34)]
        self.assertEqual(
            found[1:], ["aa\n\nbb\n\n```\ncc dd ee\ncc dd ee", "cc dd ee\n" * 3 + "```"]
        )
        quoted = "A,B\n" + '1,"x\ny"\n' * 9
        self.assertTrue(all(p.text.endswith('"') for p in sections(quoted, "a.csv", 13)))

    def test_a_table_or_a_fence_alone_is_structure(self):
        row, code = "| aa bb | cc |", "```\naa\n\nbb\n```"
        self.assertEqual([p.text for p in sections(f"{row}\n{row}", size=len(row))], [row, row])
        self.assertEqual(
            [p.text for p in sections(f"xx yy\n\n{code}", size=len(code))], ["xx yy", code]
        )
        self.assertEqual(
            [p.text for p in sections(f"t\n: {row}", size=len(row) + 2)], ["t", f": {row}"]
        )

    def test_the_text_between_pictures_stays(self):
        picture = ";base64," + "QUJD" * 9
        found = sections(f"# A\na{picture})b{picture})c\n# B\nd{picture})e")
        self.assertEqual(
            [p.text[-9:] for p in found], ["a;base64,", "b;base64,", ")c", "d;base64,", ")e"]
        )

    def test_levels_of_mixed_headings_and_of_terms_side_by_side(self):
        self.assertEqual(self.paths("# A\n## B\nb\n\nC\n===\nc")[-1][0], "C")
        self.assertEqual(
            self.paths("A\n===\na\n\n## B\nb\n\n# C\nc")[1:],
            [("A > B", "## B\nb"), ("C", "# C\nc")],
        )
        self.assertEqual([path for path, _ in self.paths("a b\n: x\n\nc\n: y")], ["a b", "c"])

    def test_one_entry_that_the_text_goes_on_to_makes_a_contents_list(self):
        contents = "".join(
            f"{n} {x} ...... {n}\n" for n, x in enumerate(["Oil", "Saws", "Saw oil"])
        )
        text = f"{contents}\n{filler(1)}\n\n2 Saw oil\n\nUse little."
        (found,) = texts(select("saw oil", [text], sections=True, chunk_size=70))
        self.assertIn("Use little", found)

    def test_a_page_of_links_earns_nothing_but_a_list_of_prices_or_names_does(self):
        manual = "# Saws\na\n# Files\nb\n# Rasps\nc"
        for line, found in ("[{}](a.html)", False), ("{} ...... 3", True), ("- {}", True):
            page = "\n".join(map(line.format, ["Saws", "Files", "Rasps"])) + "\nzebra"
            for query in "saws", "zebra":
                kept = select(query, [manual, page], sections=True, allow_empty=True).passages
                self.assertEqual(any(p.page_index == 1 for p in kept), found, (line, query))

    def test_each_of_three_parts_gets_the_one_chunk_that_the_mode_prefers(self):
        pages = ["best", "otter aa", "otter bb", "otter " + "cc " * 9, "owl dd", "eel ee"]
        options = {
            "mode": "custom",
            "scorer": lambda q, t: [9, 1, 2, 3, 0, 0],
            "scorer_threshold": 9,
        }
        self.assertEqual(
            texts(select("otter? owl? eel?", pages, sections=True, **options)),
            ["best", "otter bb", "owl dd", "eel ee"],
        )
        self.assertEqual(texts(select("otter?", pages, sections=True, **options)), ["best"])

    def test_sections_weigh_length_less_and_a_rare_term_in_the_path_more(self):
        found = select(
            "red fox", ["# Fox\nred", "red", "red owl"], sections=True, mode="contextual"
        )
        red, fox = found.passages[0].terms
        self.assertAlmostEqual(fox.length_factor, 0.5 + 0.5 * 3 / 2)
        self.assertAlmostEqual(found.passages[0].signals[-1].value, fox.idf / (red.idf + fox.idf))
        self.assertEqual(codes(select("red heron", ["red"], sections=True)), [])

    def test_the_same_words_under_another_heading_are_no_copy(self):
        plans = "# Pro\nNew.\n## Help\nBy phone.\n# Team\nOld.\n## Help\nBy phone."
        for options in every_mode():
            self.assertEqual(len(select("phone", [plans], sections=True, **options).passages), 2)

    def test_a_path_and_a_header_have_limits(self):
        deep = "".join(f"{'  ' * i}{'t' * 500}\n{'  ' * i}: a\n\n" for i in range(20))
        path = sections(deep)[-1].section
        self.assertEqual((len(path), len(path[-1])), (12, 120))
        self.assertEqual(len(sections("x" * 5000 + "\n1\n", "a.csv")[-1].header), 1000)
