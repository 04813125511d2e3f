# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Saved pages."""

import json
import os
import re
import shutil
import signal
import sys
import unittest
from pathlib import Path
from unittest import mock

from .support import FilesCase, Terminal, cf

OLD_PAGE = {"url": "docs/a.txt", "title": "a", "raw_content": "Open at eight."}
OLD_LINES = [json.dumps({**mark, **OLD_PAGE}) for mark in ({}, {"saved_inside_its_input": True})]


class SavedPages(FilesCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        self.saved = self.folder / "saved.jsonl"

    def save(self, *arguments):
        return self.main("q", "docs", "--save-pages", self.saved, *arguments)[0]

    def remarks(self, saved=None):
        return [page.remark for page in cf.read_pages(saved or self.saved)]

    def test_saved_pages_give_the_same_result_as_their_files(self):
        table = "<table><tr><th>a<th>b<tr><td>otter<td>2</table><pre>x</pre>"
        self.file("docs/den/a.html", f"<h1 id=top>水\u2028</h1>{table}")
        self.file("docs/b.json", '["\\ud800", {"id": 5}]'), self.file("docs/c.md", "\n\notter")
        ask = ["otter den", "--json", "--passthrough-chars=0"]
        first = self.main(*ask, "docs", "--save-pages", self.saved)
        self.assertEqual(first, self.main(*ask, self.saved))
        self.assertEqual(first, self.main(*ask, self.saved, "--encoding=utf-16"))
        files, saved = (
            [(page, page.outline, page.path, page.line_mark) for page in cf.read_pages(path)]
            for path in ("docs", self.saved)
        )
        self.assertEqual(files, saved)
        self.assertIn("reading", self.main(*ask, "docs", stream=Terminal)[2])

    def test_a_text_that_a_script_has_edited_loses_its_outline(self):
        self.file("docs/a.html", "<h1>Den</h1>otter"), self.save()
        self.saved.write_text(self.saved.read_text().replace("# Den", "Lair"))
        self.assertIsNone(cf.read_pages(self.saved)[0].outline)

    def test_a_damaged_or_later_format_is_refused(self):
        self.file("docs/a.txt", "otter"), self.save()
        line = self.saved.read_text()
        for text, cause in (line + "5", "line 2"), (line.replace(": 1,", ": 2,", 1), "later"):
            with self.refuses(cause):
                cf.read_pages(self.file("saved.jsonl", text))

    def test_only_saved_pages_are_replaced(self):
        self.file("docs/a.txt", "otter")
        scraped = json.dumps({**OLD_PAGE, "url": "https://a.example"})
        for text in "[1]", '{"query": "q"}', scraped, OLD_LINES[0] + '\n{"own": 1}', "\xff":
            self.saved.write_text(text, "latin-1")
            self.assertEqual((self.save(), self.saved.read_text("latin-1")), (2, text))
        for text in "", *OLD_LINES:
            self.saved.write_text(text)
            self.assertEqual(
                (self.save(), self.save(), self.contents(self.saved)), (0, 0, ["otter"])
            )
        self.assertEqual(self.save(self.saved), 2)

    def test_earlier_releases_pages_open_as_they_are_and_are_no_source(self):
        for line in OLD_LINES:
            self.saved.write_text(line + "\n")
            self.assertEqual((cf.read_pages(self.saved), self.remarks()), ([OLD_PAGE], [""]))
            self.assertEqual(self.contents(self.folder), [])

    def test_a_folder_takes_saved_pages_for_no_source_under_any_name(self):
        self.file("docs/a.txt", "nine"), self.save(), self.file("docs/a.txt", "ten")
        shutil.copy(self.saved, "saved.bak")
        self.assertEqual(self.contents(self.folder), ["ten"])

    def test_nothing_empty_is_saved(self):
        self.file("docs/a.txt", "otter"), self.save()
        for piped in "", "a line for another program":
            with self.standard_input(self.file("piped", piped)):
                self.assertEqual(self.main("--save-pages", self.saved, "docs")[0], 2)
        self.file("docs/a.txt", " \n")
        self.assertEqual((self.save(), self.save("--include=none")), (2, 2))
        self.assertEqual(self.contents(self.saved), ["otter"])

    def test_a_converter_that_is_missing_broken_or_forgotten_loses_no_text(self):
        self.file("docs/a.txt", "otter"), self.file("docs/b.pdf", "%PDF-")
        python = f"--convert=*.pdf='{sys.executable}' -IS -c "
        self.assertEqual((self.save("--convert=*.pdf=./gone"), self.saved.exists()), (2, False))
        self.assertEqual((self.save(python + "1/0"), self.save(python + "print(90)")), (0, 0))
        for flags in ["--convert=*.pdf=./gone"], [python + "1/0"], []:
            self.assertEqual((self.save(*flags), self.contents(self.saved)), (2, ["otter", "90\n"]))
        self.assertEqual(self.main("q", self.folder / "docs", "--save-pages", self.saved)[0], 2)
        self.assertEqual((self.save("--exclude=b.*"), self.contents(self.saved)), (0, ["otter"]))

    def test_a_record_says_that_its_file_has_changed_from_wherever_it_is_asked(self):
        paths = [self.file(f"docs/{name}.txt", f"{name} 1111") for name in "abc"]
        self.save()
        before = os.stat(paths[0])
        self.file("docs/a.txt", "a 2222"), os.utime(paths[0], ns=(0, before.st_mtime_ns + 1))
        os.utime(paths[1], (1, 1)), os.remove(paths[2]), os.chdir("docs")
        self.main("q", self.saved, "--save-pages", "again.jsonl")
        for saved in self.saved, "again.jsonl":
            titles = re.findall("Title: (.*)", self.main("1111", saved)[1])
            self.assertRegex("|".join(titles), r"^a .*changed.*\|b\|c .*no longer")

    def test_pages_that_travel_are_compared_with_the_files_that_came_along(self):
        self.file("site/docs/a.txt", "1111")
        self.main("q", "site/docs", "--save-pages", "site/p.jsonl")
        shutil.copytree("site", "copy")
        self.assertEqual(self.remarks("copy/p.jsonl"), [""])
        self.file("copy/docs/a.txt", "2222")
        self.assertIn("changed", *self.remarks("copy/p.jsonl"))
        shutil.rmtree("site/docs")
        self.assertEqual(self.remarks("site/p.jsonl"), [""])

    @unittest.skipUnless(os.name == "posix", "needs modes and signals")
    def test_pages_are_saved_whole_or_not_at_all_and_for_their_owner_alone(self):
        self.file("docs/a.txt", "otter"), self.file("saved.jsonl", OLD_LINES[0])
        self.saved.chmod(0o644)
        self.addCleanup(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.SIG_DFL)
        )
        stops = {130: KeyboardInterrupt, 143: lambda _: signal.raise_signal(signal.SIGTERM)}
        for status, stop in stops.items():
            with mock.patch("os.fsync", side_effect=stop):
                self.assertEqual((self.save(), self.saved.read_text()), (status, OLD_LINES[0]))
            self.assertCountEqual(os.listdir(), ["docs", "saved.jsonl"])
        self.assertEqual((self.save(), self.saved.stat().st_mode & 0o777), (0, 0o600))
        self.assertEqual(signal.getsignal(signal.SIGTERM), signal.SIG_DFL)

    def test_pages_saved_inside_their_folder_bring_no_stale_text_back(self):
        saved = self.folder / "p.jsonl"
        for text in "Open at nine.", "Open at ten.":
            self.file("a.txt", text)
            status, out, _ = self.main("open", self.folder, "--save-pages", saved)
            self.assertEqual((status, re.findall("Content: (.*)", out)), (0, [text]))
            self.assertEqual(self.main("open", saved)[1], out)

    def test_pages_are_not_saved_over_standard_input(self):
        path = self.file("p.jsonl", '"otter"')
        with self.standard_input(path):
            self.assertEqual(self.main("q", "--save-pages", path)[0], 2)
        self.assertEqual(Path(path).read_text(), '"otter"')
