# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Whose value it is: owners, one header in every format, and what only points elsewhere."""

from ..reading.html import page as html
from . import test_word, test_workbook
from .outlines import header
from .support import Case, FilesCase, cf, filler, otter, sections, select


def padding(form):
    return "".join(form.format(n) + "\n" for n in range(12))


class Owners(Case):
    def assert_paths(self, url, form, table):
        """Each @ stands for more lines than a chunk holds."""
        self.assert_each(
            lambda text: " > ".join(otter(text.replace("@\n", padding(form)), url, 150).section),
            table,
        )

    def test_yaml(self):
        self.assert_paths(
            "a.yml",
            "    option_{}: on",
            {
                "zoo:\n  eel:\n@\n  den:\n@\n    pet: otter\n  owl:\n@\n": "zoo: > den:",
                "zoo:\n  den:\n@\n# aside\n\n    pet: otter": "zoo: > den:",
                "zoo:\n- name: eel\n@\n- name: den\n@\n    pet: otter": "zoo: > - name: den",
                "zoo:\n  den:\n@\n  pet: otter": "zoo:",
                "zoo:\n@\n# On the otter\nfarm:\n@\n": "farm:",
                "zoo:\n@\n---\npet: otter": "",
                "metadata:\n  name: den\nzoo:\n@\n    pet: otter\n---\n": "name: den > zoo:",
                "name: eel\n@\n---\nname: den\n@\npet: otter": "name: den",
                "- age: 2\n  name: den\n  zoo:\n@\n    pet: otter": "- age: 2 name: den > zoo:",
                "zoo:\n    [a]\n@\n    pet: otter": "zoo:",
            },
        )

    def test_sections_in_brackets(self):
        for url in "a.ini", "a.toml", "pump.service", "gitconfig":
            self.assert_paths(
                url,
                "option_{} = on",
                {
                    "[eel]\n@\n[den]\n@\npet = otter\n[owl]\n@\n": "[den]",
                    "[eel]\r\n@\n  [zoo.den] # new\r\n@\npet = otter": "[zoo.den] # new",
                    "[den]\nsizes = [\n  [1, 2]\n]\n;[owl]\n@\npet = otter": "[den]",
                    "[[pen]]\nname = 'Den'\n@\npet = otter": "[[pen]] name = 'Den'",
                },
            )

    def test_braces_and_tags(self):
        self.assert_paths(
            "a.conf",
            "\t\toption_{} on;",
            {
                "http {\n\tlocation /den {\n@\n\t\tpet otter;\n\t}\n}": "http > location /den",
                "server {\n\t\tserver_name den;\n@\n\t\tpet otter;\n}": "server { server_name den;",
                "server\n{\n\t\tserver_name den;\n@\n\t\tpet otter;\n}": "server server_name den;",
                "/*\nno\n*/\n@\n\t\tpet otter;": "",
                "zone den\n{\n@\n\t\tpet otter;\n}": "zone den",
                "if (wet) {\n@\n} else {\n@\n\t\tpet otter;\n}": "} else",
                "<Directory /den>\n@\n</Directory>\npet otter": "",
            },
        )

    def test_python(self):
        self.assert_paths(
            "a.py",
            "        total += {}",
            {
                "class A:\n    def b():\n@\n        otter()": "class A: > def b():",
                "def a(\n    b,\n):\n@\n        otter()": "def a(",
                "def a():\n        b = '''\nno:\n  c'''\n@\n        otter()": "def a():",
                "def a():\n@\n@cache(otter)\ndef b():\n@\n": "def b():",
                "def a():\n@\notter()": "",
            },
        )

    def test_a_small_owner_is_not_parted_from_its_values(self):
        text = "".join(f"pen{n}:\n  a: {n}\n  b: {n}\n" for n in range(60))
        for size in range(110, 130):
            self.assertEqual({p.text[:3] for p in sections(text, "a.yaml", size)}, {"pen"})

    def test_a_definition_beats_its_callers(self):
        for suffix, opening in ("py", "def toll(a):"), ("c", "int toll(int a) {"):
            pages = [
                {"url": f"{n}.{suffix}", "text": f"x = toll({n})\ny = toll(x)"} for n in range(9)
            ]
            pages.append({"url": f"z.{suffix}", "text": f"{opening}\n    return a * 3"})
            found = select("What does toll do?", pages, sections=True)
            self.assertEqual(found.passages[0].url, f"z.{suffix}")

    def test_org_and_asciidoc(self):
        for url, mark in ("a.org", "*"), ("a.adoc", "="):
            text = "@ Eel\na\n@ Den\n# no\n\n@@ Size\nb\n@@ Food\n@no@\notter".replace("@", mark)
            self.assertEqual(otter(text, url).section, ("Den", "Food"))


class OneHeader(FilesCase):
    def heights(self, rows):
        """Return how many rows of header each format finds in a table that has no marks."""

        def joined(start, gap, end):
            return "\n".join(start + gap.join(row) + end for row in rows)

        man = f".TH A 1\n.SH B\n.TS\ntab(;);\nl l l.\n{joined('', ';', '')}\n.TE\n"
        parts = [
            html.read(f"<table>{joined('<tr><td>', '<td>', '')}</table>"),
            test_word.read(test_word.tbl(*rows)),
            test_workbook.read(rows),
        ]
        found = [header(part, "otter") for part in parts]
        found.append(cf.read_pages(self.file("a.1", man))[0].outline.tables[0].header)
        found.append(otter(joined("", ",", ""), "a.csv", 30).header)
        found.append(otter(joined("| ", " | ", " |"), "a.md", 30).header)
        return {sum(row[-1] in lines for row in rows[:2]) for lines in found}

    def test_forms_and_lists_of_terms_have_no_header(self):
        for top in "Name:<td>", "Name<td>", "<td>Next", "DEN<td>where it lives", "LOW<td>0x00":
            part = html.read(f"<table><tr><td>{top}<tr><td>otter<td>a swimmer</table>")
            self.assertEqual(header(part, "otter"), "", top)

    def test_every_format_agrees(self):
        figures = [[f"eel {x}", "4", "9"] for x in "abcd"] + [["otter", "5", "7"]]
        words = [[f"eel {x}", "big", "sea"] for x in "abcd"] + [["otter", "small", "lake"]]
        for top, body, height in [
            ([["Kind", "Low", "High"]], figures, 1),
            ([["Kind", "2023", "2024"]], figures, 1),
            ([["", "10", "20"]], figures, 1),
            ([["Kind", "Mass", "Mass"], ["", "Low", "High"]], figures, 2),
            ([["Kind", "Size", "Home"]], words, 1),
            ([["mink", "1", "2"]], figures, 0),
            ([["mink", "tiny", "sea"]], words, 0),
            ([["mink", "a@b.example", "bank"]], words, 0),
            ([["mink", "A-1", "x"], ["vole", "A-22", "y"]], words, 0),
        ]:
            with self.subTest(top):
                self.assertEqual(self.heights(top + body), {height})


class Pointers(Case):
    def scores(self, url, text, word="tides"):
        """Say whether a page earns a score for a word that another page has too."""
        page = cf.read_html(text, url) if url.endswith("html") else {"url": url, "text": text}
        pages = [page, f"The {word}. {filler(1)}"]
        found = select(word, pages, sections=True, keyword_threshold=0.01, chunk_size=200)
        return any(p.page_index == 0 for p in found.passages)

    def test_a_contents_list_earns_nothing(self):
        for url, top, form in [
            ("a.md", "# Contents\n\n", "- {}\n"),
            ("a.txt", f"{filler(2) * 3}\n\nTABLE OF CONTENTS\r\n\r\n", "1.2 {} .... 4\r\n\r\n"),
            ("docs/toc.txt", "It covers these.\n", "{}\n"),
            ("a.html", "<h1>Contents</h1>", "<li>{}"),
            ("a.html", f"<p>{filler(2)}<ul>", "<li>Chapter 2: <a href=b>{}</a>"),
            ("a.md", f"{filler(2)}\n\n", '* **[{}](my page.md "t")**\n'),
            ("a.md", "", "[{}][1] | "),
            ("a.org", "", "- [[file:b.org][{}]]\n"),
            ("a.rst", "", "* `{} <b.html>`_\n"),
            ("a.rst", "", "* :doc:`{} <b>`\n"),
            ("a.adoc", "", "* xref:b.adoc[{}]\n"),
        ]:
            with self.subTest(url=url, form=form):
                text = top + "".join(map(form.format, ["Winds", "Reefs", "Spring tides"]))
                self.assertFalse(self.scores(url, text))
                self.assertTrue(self.scores(url, f"{text}\n\n<p>{filler(3) * 3} Mind the tides."))

    def test_a_list_of_things_does(self):
        for top, form in [
            ("# Box contents\n\n", "- {}\n"),
            ("# Contents\n\n", "- 2 charts of {}\n"),
            (f"# Kit\n\n{filler(2) * 3}\n\n## Contents\n\n", "- {}\n"),
            ("", "- Room 12: [{}](b.md)\n"),
        ]:
            text = top + "".join(map(form.format, ["Winds", "Reefs", "Spring tides"]))
            self.assertTrue(self.scores("a.md", text), text)

    def test_references_earn_nothing_but_what_surrounds_them_does(self):
        for url, title, form in [
            ("a.md", "## 7. References", "1. Lee A (2001). On {}. Sea 4:1.\n"),
            ("a.pdf", "REFERENCES", "[1] A. Lee, “On\n    {},” in Proc. Sea,\n    2001.\n"),
            ("a.txt", "Bibliography\n------------", "Lee, A. 2001a. On {}.\n\n"),
            ("a.md", "## References {#r}\n\n### Books", "Lee A (2001) On {}. Sea 4:1.\n"),
            ("a.pdf", "R EFERENCES", "[1] A. Lee, “On {},” in Proc. Sea, 2001.\n"),
            ("a.html", "<h2>Literatur</h2>", "<li>Lee A. On {}. BMJ 2001;4:1."),
        ]:
            with self.subTest(url):
                text = f"{title}\n\n" + "".join(map(form.format, ["winds", "tides"] * 8))
                self.assertFalse(self.scores(url, text))
                self.assertTrue(self.scores(url, f"We timed the tides.\n\n{text}"))
                after = "\n\n<p>In 2003, the tides rose (Lee, 2001), as Lee (2002) said."
                self.assertTrue(self.scores(url, text + after))

    def test_references_may_have_a_file_of_their_own(self):
        text = "1. Lee A (2001). On tides. Sea 4:1.\n" * 4
        self.assertEqual([self.scores(x, text) for x in ("references.md", "a.md")], [False, True])

    def test_prose_on_references_does(self):
        text = "# References\n\nIn 2001, 2 came. In 2002, the tides. In 2003, none."
        self.assertTrue(self.scores("a.md", text))
