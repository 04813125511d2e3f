# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The patterns that find headings, headers and page breaks."""

import re

from .support import Case, filler, html_text, otter, paragraphs, sections, select, texts


class Headings(Case):
    def assert_paths(self, url, table):
        self.assert_each(lambda text: " > ".join(otter(paragraphs(text), url).section), table)

    def test_commonmark_fences_and_headings(self):
        self.assert_paths(
            "a.md",
            {
                "# Den|````\n```\n# no\n```\n````|otter": "Den",
                "# Den|```\n~~~\n# no\n```|## Food|otter": "Den > Food",
                "# Den|```\n    ```\n# no\n```|otter": "Den",
                "# Den|```inline``` code|## Food|otter": "Den > Food",
                "# Den|```\nnever closed|# no|otter": "Den",
                "# Den|12) ~~~\n    # no\n    ~~~|## Food|otter": "Den > Food",
                "# Den|- ```\n  ends with its item|## Food|otter": "Den > Food",
                "# Den|<!-- draft|## no\n-->|otter": "Den",
                "# Den|<pre>\n# no\n</pre>|otter": "Den",
                "# Den|a|   ## Food ##|otter": "Den > Food",
                "# Den|    # no|#no|####### no|otter": "Den",
                "# Den|Food and\ndrink\n-|otter": "Den > Food and drink",
                "# Den|term\n: ```\n  code\n  ```\n  otter": "Den > term",
                "# Den|> no\n---|1. no\n===|    no\n---|no\n___|otter": "Den",
            },
        )

    def test_docutils_underlines(self):
        self.assert_paths(
            "a.rst",
            {
                **{f"Den\n###|a|Food\n{mark * 4}|otter": "Den > Food" for mark in "`~^+*.'="},
                "****\nDen\n****|a|Food\n****|otter": "Den > Food",
                "Den\n===|A long line\n^^|otter": "Den",
                "Den\n===|a|--------|otter": "Den",
                "Den\n===|Kind    Mass\n------------|otter": "Den",
            },
        )

    def test_a_hash_makes_a_heading_only_in_markdown(self):
        text = "# Den\n\nsize 4\n\n# Food\n\notter"
        self.assert_each(
            lambda url: otter(text, url).section,
            {
                **dict.fromkeys(
                    ["", "a.md", "a.MD.gz", "README", "https://a.example/b"], ("Food",)
                ),
                **dict.fromkeys(["a.conf", "a.yaml", "a.sh", "a.py", "a.ini.gz"], ()),
            },
        )
        for url in "", "a.txt", "a.pdf":
            self.assert_paths(
                url,
                {
                    "As root:|# systemctl restart pump|# tail -f log|otter": "",
                    "# The port to use.\n# Zero picks one.\nport = 0|otter": "",
                    "# Port\nport = 0|# Host\nhost = otter": "",
                },
            )

    def test_numbered_headings_take_their_depth_from_their_numbers(self):
        self.assert_paths(
            "a.txt",
            {
                "1 Den|a|2 Food|b|2.1 Fish|c|2.1.1 Eels|otter": "2 Food > 2.1 Fish > 2.1.1 Eels",
                "1. Den|a|1.1. Size\nBig.|2. Food|otter": "2. Food",
                "Chapter 1: Den|a|Chapter 2: Food|otter": "Chapter 2: Food",
                "A.1 Den|a|A.2 Food|otter": "A.2 Food",
                "Write to|40 Weir Road|otter": "",
                "Steps:|1. Lift the lid|2. Pour|3. Wait|otter": "",
                "1 Den . . . . 2|a|2 Food . . . . 5|otter": "",
                "1. It swims.|a|2. It dives.|otter": "",
            },
        )
        self.assert_paths(
            "a.md",
            {
                "## 3 Food|a|## 3.1 Fish|b|## 3.2 Crabs|otter": "3 Food > 3.2 Crabs",
                "## 3 Food|a|## 31 Dens|otter": "31 Dens",
            },
        )

    def test_lone_lines_in_capitals_or_in_bold(self):
        self.assert_paths(
            "a.txt",
            {
                "DEN|a|FOOD AND DRINK|otter": "FOOD AND DRINK",
                "NAME\n    a|SEE ALSO\n    otter": "SEE ALSO",
                "DEN|a|WARNING|otter": "DEN",
                "DEN|IT IS SOLD AS\nIT IS|KIND   MASS|SIZE=4|otter": "DEN",
            },
        )
        self.assert_paths(
            "a.md",
            {
                "# Den|a|**Size**|b|__Food__|otter": "Den > Food",
                "# Den|**Size**|b|## Food|otter": "Den > Food",
                "# Den|**Note:**|**Never feed it.**|**Big** ones|LOUD|otter": "Den",
            },
        )
        self.assert_paths("a.conf", {"DEN|otter": ""})

    def test_a_staff_list_is_not_a_contents_page(self):
        guide = "# Kitchen\n\nIt cooks.\n\n# Garden\n\nIt grows."
        staff = "Cook, Kitchen\nBaker, Kitchen\nBeekeeper, Garden\nPruner, Garden"
        self.assertEqual(texts(select("beekeeper", [guide, staff], sections=True)), [staff])

    def test_too_many_headings_are_refused(self):
        with self.refuses("200,000"):
            sections("# a\n" * 200_001, "a.md")

    def test_the_best_passage_brings_the_rest_of_a_short_list(self):
        for mark in "-", "•", "7.":
            for count, is_whole in (6, True), (40, False):
                items = "".join(f"\n{mark} Thing number {n}" for n in range(count))
                text = f"# Kit\n\nPack for an otter:{items}\n\n# Other\n\n{mark} Not this"
                (found,) = texts(select("otter", [text], sections=True, chunk_size=60))
                self.assertEqual((found.endswith(items), "Not" in found), (is_whole, False))

    def test_no_numbered_heading_is_missed_and_its_text_cited_under_the_one_before(self):
        self.assert_paths(
            "a.pdf",
            {
                "1 Den|A.|2 Food|B.|3 Young\nAn otter.|4 End|C.": "3 Young",
                "1.1 Den\nA.|1.2 Food\nB.|1.3 Use\npumpctl feeds the otter.": "1.3 Use",
                "1.1 Den|A.|1.2 Food|B.|7.5 Litres|C.|1.3 Young|otter": "1.3 Young",
                "1.1 Den|Out\n-----|1.2 Food|Log\n-----|1.3 Young|otter": "1.3 Young",
                "1.1 Den|A.|1.2 Food|BEGIN|b|END|otter|1.3 Young|C.": "1.2 Food",
                "36 / 99|A.|37 / 99|B.|38 / 99|otter": "",
                "1 Den|A.|2 Food|B.|Appendix: Other kinds|otter": "",
                "1.1 Den|A.|1.2 Food|B.|Young Animals|otter|1.4 Foes|C.|1.5 Age|D.": "",
                "DEN|A.|FOOD|B.|Young and old|otter": "",
                "DEN|A.|FOOD|It eats these:|      Eels|otter": "FOOD",
            },
        )

    def test_no_lone_line_is_missed_and_its_text_cited_under_the_one_before(self):
        self.assert_paths("a.md", {"# Den|**Size**|a|**Food**\notter": "Den > Food"})
        self.assert_paths(
            "a.txt",
            {
                "DEN|a|III. FOOD|otter": "III. FOOD",
                "**Den**|a|**Food**|otter": "Food",
            },
        )

    def test_a_comment_is_no_heading_whatever_the_configuration_file_is_called(self):
        text = "# Server settings\n\nport 22\n\n# Log settings\n\notter yes"
        names = ["sshd_config", "Dockerfile", "hosts.allow", "pump.conf.example", "main.tf"]
        names += ["deploy.bash", "pump.log.1", "pump.conf.2.gz"]
        self.assert_each(lambda url: otter(text, url).section, dict.fromkeys(names, ()))
        self.assert_paths("a.conf", {"port = 1\n##########|otter": ""})

    def test_a_short_list_is_finished_though_its_items_wrap_or_come_from_html(self):
        def ask(text):
            return "".join(texts(select("otter", [text], sections=True, chunk_size=60)))

        items = "".join(f"\n- Thing number {n} which\n  wraps on" for n in range(4))
        self.assertIn("number 3", ask(f"# Kit\n\nPack for an otter:{items}"))
        items = "".join(f"<li>Thing number {n}" for n in range(8))
        self.assertIn("number 7", ask(html_text(f"<h1>Kit</h1>Pack for an otter:<ul>{items}</ul>")))

    def test_the_end_of_a_hosts_name_is_no_suffix(self):
        self.assert_paths("https://example.sh", {"# Den|## Food|otter": "Den > Food"})


class TableHeaders(Case):
    def assert_headers(self, url, row, table):
        """Check the header over the last row of a long table, for each way to start the table."""
        rows = [row.format(name) for name in [*(f"eel{n}" for n in range(20)), "otter"]]
        self.assert_each(lambda top: otter("\n".join([top, *rows]), url, 80).header, table)

    def test_csv(self):
        self.assert_headers(
            "a.csv",
            "{},4,river",
            {
                "kind,mass,home": "kind,mass,home",
                "kind,2023,2024": "kind,2023,2024",
                "Census\nTaken,1 May\n\nkind,mass,home": "kind,mass,home",
                "Census,,\nkind,mass,home": "kind,mass,home",
                'kind,"mass\nin kg",home': 'kind,"mass\nin kg",home',
                "mink,2,bank": "",
                "one,two,three\n\nkind,mass,home": "",
            },
        )
        self.assert_headers("a.csv", "{}; 4,5; river", {"kind; kg; home": "kind; kg; home"})
        self.assert_headers("a.tsv", "{}\t4", {"\tmass": "\tmass"})

    def test_a_row_is_under_its_header_only_from_its_first_cell(self):
        rows = [f"\teel{n}\t{n}" for n in range(30)]
        for url in "a.tsv", "a.csv":
            chunks = sections("\n".join(["home\tkind\tmass", *rows]), url, 50)
            self.assertEqual([row for p in chunks for row in p.text.split("\n")][1:], rows)
        for url, top, row in ("a.csv", "a,b", "1,{}"), ("a.md", "|a|b|\n|-|-|", "|1|{}|"):
            text = "\n".join([top, row.format("word " * 40 + "otter")])
            self.assertEqual(otter(text, url, 80).header, "")

    def test_markdown(self):
        self.assert_headers(
            "a.md",
            "| {} | 4 | 9 |",
            {
                "Kind | Low | High\n|:--|--:|:-:|": "Kind | Low | High",
                "| Kind | 10 | 20 |\n|-|-|-|": "| Kind | 10 | 20 |",
                "| | | |\n|-|-|-|\n| Kind | Low | High |": "| Kind | Low | High |",
                "| Old | Age |\n|-|-|\n| a | 1 |\n| Kind | A | B |\n|-|-|-|": "| Kind | A | B |",
                "| mink | 1 | 2 |": "",
            },
        )

    def test_all_the_rows_of_a_header(self):
        for first, second in [
            ("| Kind | Mass | Mass |", "| Kind | Low | High |"),
            ("| Kind | Mass | |", "| | Low | High |"),
            ("| Census | | |", "| Kind | Low | High |"),
        ]:
            tops = [f"{first}\n{second}", f"{first}\n|-|-|-|\n{second}"]
            self.assert_headers("a.md", "| {} | 4 | 9 |", dict.fromkeys(tops, tops[0]))

    def test_no_csv_row_gets_a_header_that_is_not_its_own(self):
        rows = "eel,big,river\n" * 20
        for top in f"town,size,road\n{rows}\nkind,mass,home", "kind,mass,":
            with self.subTest(top):
                header = otter(f"{top}\n{rows}otter,small,sea", "a.csv", 80).header
                self.assertIn(header, ["", top.split("\n")[-1]])


class PageBreaks(Case):
    def test_a_passage_says_its_page(self):
        text = "Herons wade.\n\n\f\fEels hide.\n\nAn otter dives.\n\n\fThe otter eats.\n\f"
        self.assertEqual([p.pdf_page for p in sections(text, size=20)], [1, 3, 3, 4])
        self.assertIsNone(otter("otter").pdf_page)
        for query, pages in ("dives", "3"), ("otter", "3-4"):
            found = select(query, [text], sections=True, chunk_size=20)
            self.assertEqual(re.findall(r"Title: \D*([\d-]+)", found.context), [pages])

    def test_a_sentence_goes_on_over_a_page_break_and_its_margins(self):
        for gap in "\n\f", "\n\n   {}\n\f", "\n\nRiver guide\nPage {}\n\fMAMMALS\n\n":
            sheets = [filler(1), f"{filler(2)} An otter may weigh", f"12 kg. {filler(3)}"]
            text = "".join(sheet + gap.format(n) for n, sheet in enumerate(sheets, 1))
            found = otter(text, "a.pdf", 200)
            self.assertRegex(found.text, r"(?s)An otter may weigh.*12 kg")
            self.assertEqual(found.section, ())

    def test_a_table_goes_on_over_a_page_break(self):
        rows = "".join(f"| eel | {n} |\n" for n in range(12))
        for gap in "\f", "\n7\n\f":
            text = f"| Kind | Mass |\n|-|-|\n{rows}{gap}{rows}| otter | 9 |"
            found = otter(text, "a.pdf", 60)
            self.assertEqual((found.header, found.pdf_page), ("| Kind | Mass |", 2))
