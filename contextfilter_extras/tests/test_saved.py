# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Saved pages."""

import os
import re
from pathlib import Path
from unittest import mock

from .support import FilesCase, Terminal, cf


class SavedPages(FilesCase):
    def test_saved_pages_give_the_same_result_and_overwrite_no_input(self):
        self.file("in/a.html", "<h1>水\u2028</h1>otters"), self.file("in/b.json", '["\\ud800", 5]')
        saved, ask = self.folder / "saved.jsonl", ["otter", "--sections", "--json"]
        self.assertEqual(
            self.main(*ask, self.folder / "in", "--save-pages", saved), self.main(*ask, saved)
        )
        before = saved.read_bytes()
        self.assertEqual(self.main(*ask, self.folder, "--save-pages", saved)[0], 2)
        self.assertEqual(self.main(*ask, saved, "--save-pages", self.folder / "in/a.html")[0], 2)
        self.main(*ask, self.folder / "in", "--include=none", "--save-pages", saved)
        self.assertEqual(saved.read_bytes(), before)
        self.assertIn("reading", self.main(*ask, self.folder / "in", stream=Terminal)[2])

    def test_pages_are_saved_whole_or_not_at_all(self):
        path, saved = self.file("a.txt", "otter"), Path(self.file("out/p.jsonl", "old"))
        saved.chmod(0o600)
        mode = saved.stat().st_mode
        with mock.patch.object(Path, "replace", side_effect=KeyboardInterrupt):
            self.assertEqual(self.main("q", path, "--save-pages", saved)[0], 130)
        self.assertEqual((saved.read_text(), os.listdir(saved.parent)), ("old", ["p.jsonl"]))
        self.main("q", path, "--save-pages", saved)
        self.assertEqual((cf.read_pages(saved), saved.stat().st_mode), (cf.read_pages(path), mode))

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
