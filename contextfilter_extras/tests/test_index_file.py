# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The index is users' data, and holds their text. Also the command's flags for it."""

import contextlib
import json
import os
import random
import re
import shutil
import sqlite3
import sys
import unittest
from pathlib import Path
from unittest import mock

from ..command import asking
from ..index import database
from .folders import FolderCase, manual
from .support import Terminal

OTTER = [("docs/a.md", "An otter.")]


class TheFile(FolderCase):
    def setUp(self):
        super().setUp()
        self.write({"a.md": "An otter."})

    @unittest.skipIf(os.name == "nt", "no modes")
    def test_only_its_owner_can_read_it(self):
        Path("empty").touch(0o644)
        for name in "idx", "empty", ":memory:", "file:a?mode=memory":
            self.assertEqual(self.found(self.indexed(name)), OTTER)
            self.assertEqual(os.stat(name).st_mode & 0o777, 0o600)
            self.assertGreater(os.stat(name).st_size, 0)

    def test_text_that_is_deleted_or_edited_leaves_it(self):
        rng = random.Random(0)
        self.write({f"{n}.md": manual(rng, 40) for n in range(5)})
        self.write(
            {"zqname.md": "# zqtitle\n\nzqtext [a](https://x.org/zqlink)", "b.md": "zqold b"}
        )
        self.indexed().refresh()
        self.assertIn(b"zqtext", Path("idx").read_bytes())
        os.remove("docs/zqname.md")
        self.write({"b.md": "new b"})
        self.indexed().refresh()
        self.assertNotRegex(Path("idx").read_bytes(), b"(zq|q)(name|title|text|link|old)")
        self.assertEqual(sorted(os.listdir()), ["docs", "idx"])

    def test_no_row_stays_behind_where_sqlite_moved_it_from(self):
        rng, live = random.Random(1), set()
        for _ in range(4):
            for n in rng.sample(range(10**8), 150):
                parts = [f"zq{n}x common " * rng.randint(1, 40) for _ in range(rng.randint(1, 9))]
                self.write({f"zq{n}x.md": "".join(f"# Part\n\n{part}\n\n" for part in parts)})
                live.add(n)
            self.indexed().refresh()
            for n in rng.sample(sorted(live), 100):
                os.remove(f"docs/zq{n}x.md")
                live.remove(n)
            self.indexed().refresh()
            self.assertEqual(
                set(map(int, re.findall(rb"zq(\d+)x", Path("idx").read_bytes()))), live
            )

    def test_a_tokenizer_that_changed_unnoticed_leaves_no_old_terms(self):
        ignored = set()
        folder = self.indexed(tokenize=lambda text: [x for x in text.split() if x not in ignored])
        self.write({"b.md": "zqold b"})
        folder.refresh()
        ignored.add("zqold")
        os.remove("docs/b.md")
        self.assertEqual(self.found(folder, "otter."), OTTER)
        self.assertNotIn(b"zqold", Path("idx").read_bytes())

    def test_no_other_file_is_overwritten(self):
        with contextlib.closing(sqlite3.connect("theirs.db")) as theirs:
            theirs.execute("CREATE TABLE files (name)")
        for name in "theirs.db", "docs/a.md", self.file("one", "x"), self.file("text", "x" * 9999):
            before = Path(name).read_bytes()
            with self.refuses("not an index"):
                self.indexed(name).refresh()
            self.assertEqual(Path(name).read_bytes(), before)
        for name, cause in ("docs", "not an index"), ("absent/idx", "could not be made"):
            with self.refuses(cause):
                self.indexed(name).refresh()

    def test_damage_gets_a_remedy(self):
        self.indexed().refresh()
        good = Path("idx").read_bytes()
        for bad in good[:9000], good[:100] + b"\xff" * len(good), good.replace(b"An ot", b"No ot"):
            Path("idx").write_bytes(bad)
            with self.refuses("damaged.*delete it"):
                self.indexed().select("otter")

    def test_a_python_without_fts5_gets_a_remedy(self):
        without = database._SCHEMA.replace("USING fts5 ", "USING absent ")
        for lack in (
            mock.patch.dict(sys.modules, sqlite3=None),
            mock.patch.object(database, "_SCHEMA", without),
        ):
            with lack, self.refuses("FTS5.*leave out the index"):
                self.indexed().refresh()
        self.assertEqual(self.found(self.indexed()), OTTER)

    def test_another_release_or_format_is_rebuilt(self):
        self.write({"b.pdf": "A heron."})
        folder = self.indexed(options={"convert": {"*.pdf": self.convert}})
        folder.refresh()
        for count, sql in enumerate(["PRAGMA user_version = 9", "UPDATE facts SET value = '1'"], 2):
            with contextlib.closing(sqlite3.connect("idx", isolation_level=None)) as other:
                other.executescript(f"{sql}; CREATE TABLE later (x)")
            self.assertEqual((self.found(folder), len(self.converted)), (OTTER, count))

    def test_a_folder_that_is_missing_does_not_empty_it(self):
        self.write({"b.pdf": "A heron."})
        folder = self.indexed(options={"convert": {"*.pdf": self.convert}})
        folder.refresh()
        os.rename("docs", "drive")
        self.assertRaises(ValueError, folder.refresh)
        os.mkdir("docs")  # what shows where a drive is not mounted
        with self.refuses("mount its drive"):
            folder.refresh()
        os.rmdir("docs")
        os.rename("drive", "docs")
        self.assertEqual((self.found(folder), len(self.converted)), (OTTER, 1))
        for file in Path("docs").iterdir():
            file.unlink()
        self.assertEqual(folder.sources(), [])
        self.assertEqual(folder.select("otter").passages, [])

    def test_a_read_only_one_answers_while_it_is_current(self):
        self.write({"b.png": b"\0" * 99})
        self.indexed().refresh()
        shutil.copytree("docs", "copy")
        before = Path("idx").read_bytes()
        with mock.patch("os.access", lambda path, mode: mode != os.W_OK):
            self.assertEqual(self.found(self.indexed()), OTTER)
            self.assertIn("copy", self.indexed(paths=["copy"]).refresh()[0].message)
            self.write({"a.md": "An eider."})
            with self.refuses("out of date, and read-only"):
                self.indexed().select("otter")
        self.assertEqual(Path("idx").read_bytes(), before)

    def test_a_question_writes_nothing_if_nothing_changed(self):
        with self.later():
            self.indexed("docs/idx").refresh()
            before = Path("docs/idx").read_bytes()
            self.assertEqual(self.indexed("docs/idx").select("otter").notes, [])
        self.assertEqual(Path("docs/idx").read_bytes(), before)

    def test_a_bad_file_does_not_undo_the_work_before_it(self):
        paths = self.file("a.pdf", "otter"), self.file("b.txt", b"\xff")
        folder = self.indexed(paths=paths, options={"convert": {"*.pdf": self.convert}})
        self.assertRaises(ValueError, folder.refresh)
        self.file("b.txt", "heron")
        self.assertEqual((len(folder.sources()), len(self.converted)), (2, 1))


class Command(FolderCase):
    def setUp(self):
        super().setUp()
        rng = random.Random(0)
        self.write({f"{n}.md": manual(rng, 30) for n in range(3)} | {"b.png": b"\0" * 99})

    def test_it_prints_what_it_does_without_an_index(self):
        lines = self.file(
            "q.txt", 'w9x\n{"query": "w9x", "within": ["1.md"]}\n{"query": "q", "within": "x"}'
        )
        for arguments in [
            ["w9x absent"],
            ["w9x", "--within", "1.md", "--within", "2.md", "--also", "w9x w8x"],
            ["w9x", "--explain", "--mode=contextual"],
            ["w9x", "--within", "absent"],
            ["--questions", lines],
        ]:
            with self.subTest(arguments):
                plain = self.main(*arguments, "docs")
                self.assertEqual(self.main(*arguments, "docs", "--index", "idx"), plain)
        everywhere, within, bad = map(json.loads, plain[1].splitlines())
        self.assertEqual({p["page_index"] for p in everywhere["passages"]}, {0, 1, 2})
        self.assertEqual(({p["page_index"] for p in within["passages"]}, bad["line"]), ({1}, 3))

    def test_update_needs_no_question_and_shows_progress_on_a_terminal(self):
        status, out, err = self.main("--update", "docs", "--index", "idx", stream=Terminal)
        self.assertEqual((status, out), (0, ""))
        self.assertRegex(err, "(?s)reading: 4 of 4 files.*indexing: 3 of 3.*b.png was skipped")
        self.assertNotIn("reading", self.main("--update", "docs", "--index", "new")[2])

    def test_a_slow_run_suggests_an_index(self):
        self.assertNotIn("--index", self.main("w9x", "docs")[2])
        with mock.patch.object(asking, "_SLOW_SECONDS", -1):
            self.assertIn("--index", self.main("w9x", "docs")[2])
            self.assertNotIn("--index", self.main("w9x", "docs", "--index", "idx")[2])

    def test_what_is_refused_writes_nothing(self):
        for arguments in [
            "--update docs",
            "--update --index idx",
            "--update docs --index idx --within 1.md",
            "w9x - --index idx",
            "w9x absent --index idx",
            "w9x docs --index idx --save-pages a.jsonl",
        ]:
            with self.subTest(arguments):
                self.assertEqual((self.main(*arguments.split())[0], os.listdir()), (2, ["docs"]))
