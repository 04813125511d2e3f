# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The index is users' data, and holds their text. Also the command's flags for it."""

import contextlib
import json
import operator
import os
import random
import re
import shlex
import shutil
import sqlite3
import sys
import unittest
from pathlib import Path
from unittest import mock

from ..command import asking
from ..index import database
from .folders import FolderCase, manual
from .support import LOG, Terminal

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

    def test_a_python_without_sqlite_gets_a_remedy(self):
        with mock.patch.dict(sys.modules, sqlite3=None), self.refuses("leave out the index"):
            self.indexed().refresh()

    def test_a_later_format_is_left_alone(self):
        self.indexed().refresh()
        with contextlib.closing(sqlite3.connect("idx", isolation_level=None)) as other:
            other.execute("PRAGMA user_version = 9")
        before = Path("idx").read_bytes()
        with self.refuses("later release"):
            self.indexed().refresh()
        self.assertEqual(Path("idx").read_bytes(), before)

    def test_a_lock_that_never_opens_is_told_and_then_given_up(self):
        self.indexed().refresh()
        self.enter(mock.patch.multiple(database, _TELL_SECONDS=0, _PATIENCE_SECONDS=0.1))
        with contextlib.closing(sqlite3.connect("idx", isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            with self.assertLogs(LOG, "WARNING"), self.refuses("is locked"):
                self.indexed().select("otter")
        self.assertEqual(self.found(self.indexed()), OTTER)

    def test_an_added_line_changes_little_of_it(self):
        rng = random.Random(0)
        self.write({f"{n}.md": manual(rng, 200) for n in range(8)} | {"a.log": "up\n"})
        self.indexed().refresh()
        before = Path("idx").read_bytes()
        self.write({"a.log": "up\nan eider\n"})
        self.assertEqual(len(self.found(self.indexed(), "eider")), 1)
        changed = sum(map(operator.ne, before, Path("idx").read_bytes()))
        self.assertLess(changed, len(before) / 20)

    def test_one_oversized_file_stops_no_question(self):
        self.write({"big.md": "# h\nx\n" * 200_100})
        for folder in self.each_kind():
            self.assertEqual(self.found(folder), OTTER)
            self.assertIn("big.md", folder.skipped()[0].source)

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

    def test_a_folder_that_has_long_been_still_is_followed_as_closely(self):
        self.write({"b.png": b"\0" * 99, "c.txt": b"caf\xe9 otter", "d.pdf": "otter eel"})
        converting = {"convert": {"*.pdf": self.convert}}
        changes = [{}, {}, converting, converting, {"encoding": "cp1252"}, {"exclude": "a*"}, {}]
        with self.later():
            for n, options in enumerate(changes * 2):
                folder, plain = (self.indexed(x, options=options) for x in ("idx", None))
                if n % 3 == 0:
                    self.write({"a.md": f"An otter{' swims' * n}."})
                    folder.refresh()
                self.assertEqual(folder.select("otter"), plain.select("otter"))
                self.assertEqual(folder.skipped(), plain.skipped())

    def test_a_bad_file_does_not_undo_the_work_before_it(self):
        paths = self.file("a.pdf", "otter"), self.file("b.txt", b"\xff")
        folder = self.indexed(paths=paths, options={"convert": {"*.pdf": self.convert}})
        self.assertRaises(ValueError, folder.refresh)
        self.file("b.txt", "heron")
        self.assertEqual((len(folder.sources()), len(self.converted)), (2, 1))


class KeptWork(FolderCase):
    def setUp(self):
        super().setUp()
        self.write({"a.md": "An otter.", "scans/b.pdf": "A zqheron."})
        self.converting = {"convert": {"*.pdf": self.convert}}
        self.indexed(options=self.converting).refresh()

    def assert_converted(self, times):
        found = self.found(self.indexed(options=self.converting), "zqheron")
        self.assertEqual(
            ([text for _, text in found], len(self.converted)), (["A zqheron."], times)
        )

    def test_a_question_answers_for_its_own_flags_and_discards_nothing(self):
        self.write({"notes/c.md": "A vole."})
        for paths, options in [
            (["docs"], {}),
            (["docs"], {**self.converting, "include": "*.md"}),
            (["docs/notes"], self.converting),
        ]:
            self.assertEqual(self.found(self.indexed(paths=paths, options=options), "zqheron"), [])
            self.assert_converted(1)

    def test_no_rename_and_no_setting_converts_again(self):
        os.rename("docs/scans", "docs/old")
        self.assertEqual(self.found(self.indexed()), OTTER)  # It cannot read what has moved.
        os.rename("docs/old/b.pdf", "docs/c.pdf")
        self.indexed(options=self.converting, chunk_size=50, tokenize=str.split).refresh()
        with mock.patch("unicodedata.unidata_version", "99"):
            self.assert_converted(1)

    def test_another_version_does(self):
        self.converting = {"convert": {"*.pdf": mock.Mock(side_effect=self.convert, version=2)}}
        self.assert_converted(2)

    def test_a_function_may_stand_for_a_command(self):
        words = sys.executable, "-c", "print('A zqeider.')"
        self.main("--update", "docs", "--index=idx", f"--convert=*.pdf={shlex.join(words)}")
        function = mock.Mock(version=words)
        found = self.found(self.indexed(options={"convert": {"*.pdf": function}}), "zqeider")
        self.assertEqual((len(found), function.called), (1, False))

    def test_text_leaves_with_its_file_or_when_an_update_leaves_it_out(self):
        for drop in self.indexed().refresh, lambda: os.remove("docs/scans/b.pdf"):
            self.indexed(options=self.converting).refresh()
            drop()
            self.assertEqual(self.found(self.indexed()), OTTER)
            self.assertNotIn(b"zqheron", Path("idx").read_bytes())
        self.write({"scans/b.pdf": "A zqheron."})
        self.assert_converted(3)

    def test_a_drive_that_is_not_mounted_has_not_gone(self):
        os.rename("docs/scans", "drive")
        os.mkdir("docs/scans")
        folder = self.indexed(options=self.converting)
        self.assertEqual((len(folder.refresh()), self.found(folder, "zqheron")), (1, []))
        os.rmdir("docs/scans")
        os.rename("drive", "docs/scans")
        self.assert_converted(1)


class Command(FolderCase):
    def setUp(self):
        super().setUp()
        rng = random.Random(0)
        self.write({f"{n}.md": manual(rng, 30) for n in range(3)} | {"b.png": b"\0" * 99})

    def test_it_prints_what_it_does_without_an_index(self):
        lines = self.file(
            "q.txt", 'w9\n{"query": "w9", "within": ["1.md"]}\n{"query": "q", "within": "x"}'
        )
        for arguments in [
            ["w9 absent"],
            ["w9", "--within", "1.md", "--within", "2.md", "--also", "w9 w8"],
            ["w9", "--explain", "--mode=contextual"],
            ["w9", "--within", "absent"],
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
        self.assertNotIn("--index", self.main("w9", "docs")[2])
        with mock.patch.object(asking, "_SLOW_SECONDS", -1):
            self.assertIn("--index", self.main("w9", "docs")[2])
            self.assertNotIn("--index", self.main("w9", "docs", "--index", "idx")[2])

    def test_what_is_refused_writes_nothing(self):
        for arguments in [
            "--update docs",
            "--update --index idx",
            "--update docs --index idx --within 1.md",
            "w9 - --index idx",
            "w9 absent --index idx",
            "w9 docs --index idx --save-pages a.jsonl",
        ]:
            with self.subTest(arguments):
                self.assertEqual((self.main(*arguments.split())[0], os.listdir()), (2, ["docs"]))
