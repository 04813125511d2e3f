# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""`Folder` follows its files, with an index and without one."""

import functools
import gzip
import json
import os
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from .. import Folder
from ..folder import changes
from ..reading import files, walk
from ..reading.options import Options
from .folders import FolderCase, manual, outcome, prose
from .support import LOG, cf, codes, settings, texts


class Following(FolderCase):
    def reading(self):
        """Return a list that gets the name of each file that is read."""
        names, read_file = [], files.read_file

        def spy(file, *rest):
            names.append(os.path.basename(file.name))
            return read_file(file, *rest)

        self.enter(mock.patch.object(files, "read_file", spy))
        return names

    def test_making_one_touches_nothing(self):
        Folder("absent", index="idx")
        self.write({"a.md": "An otter."})
        self.assertEqual(Folder("docs").select("otter").passages[0].text, "An otter.")
        self.assertEqual((os.listdir(), os.listdir("docs")), (["docs"], ["a.md"]))

    def test_only_what_changed_is_read(self):
        read = self.reading()
        for folder in self.each_kind():
            self.write({"a.md": "An otter.", "b.md": "One otter.", "c.md": "A heron."})
            folder.refresh()
            read.clear()
            self.write({"b.md": "No beast.", "d.md": "The otter."})
            os.remove("docs/a.md")
            self.assertEqual(self.found(folder), [("docs/d.md", "The otter.")])
            self.assertEqual(self.found(folder, "beast"), [("docs/b.md", "No beast.")])
            self.assertEqual(read, ["b.md", "d.md"])
            os.remove("docs/d.md")

    def test_an_edit_that_keeps_the_size_and_sets_the_time_back(self):
        for folder in self.each_kind():
            self.write({"a.md": "An otter."})
            before = os.stat("docs/a.md")
            with self.later():
                folder.refresh()
                while os.stat("docs/a.md").st_ctime_ns == before.st_ctime_ns:
                    self.write({"a.md": "An eider."})
                    os.utime("docs/a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
                self.assertEqual(self.found(folder, "eider"), [("docs/a.md", "An eider.")])

    def test_an_edit_within_one_tick_of_the_file_systems_clock(self):
        for folder in self.each_kind():
            self.write({"a.md": "An otter."})
            frozen = walk.list_files(["docs"], Options())
            with mock.patch.object(changes, "list_files", return_value=frozen):
                folder.refresh()
                self.write({"a.md": "An eider."})
                with self.later():
                    self.assertEqual(self.found(folder, "eider"), [("docs/a.md", "An eider.")])

    def test_a_converter_runs_once_for_each_version(self):
        for folder in self.each_kind(options={"convert": {"*.pdf": self.convert}}):
            self.converted.clear()
            self.write({"a.pdf": "An otter.", "scan.pdf": " "})
            folder.refresh()
            self.write({"a.pdf": "An otter.", "scan.pdf": " "})
            with self.later():
                self.assertEqual(codes(folder.select("otter")), ["file_skipped"])
            self.write({"a.pdf": "An eider."})
            self.assertEqual(self.found(folder, "eider"), [("docs/a.pdf", "An eider.")])
            self.assertEqual(self.converted, [b"An otter.", b" ", b"An eider."])

    def test_skipped_files_are_remembered_and_tried_again_when_they_change(self):
        read = self.reading()
        for folder in self.each_kind():
            self.write({"a.txt": b"caf\xe9 otter"})
            with self.later(), self.assertLogs(LOG, "WARNING") as logs:
                (note,) = folder.refresh()
                read.clear()
                self.assertEqual((folder.select("otter").notes[0], read), (note, []))
            self.assertRegex(note.message, "a.txt was skipped.* encoding=")
            self.assertEqual(len(logs.output), 1)
            self.write({"a.txt": "café otter"})
            self.assertEqual((folder.refresh(), len(self.found(folder))), ([], 1))

    def test_new_options_read_only_the_files_that_they_affect(self):
        self.write({"a.pdf": "otter", "b.txt": b"caf\xe9", "c.md.gz": gzip.compress(b"heron")})
        self.enter(self.later())
        read, converting = self.reading(), {"convert": {"*.pdf": self.convert}}
        for options, changed, expected in [
            ({}, {}, ["a.pdf", "b.txt", "c.md.gz"]),
            (converting, {}, ["a.pdf"]),
            ({**converting, "encoding": "latin-1"}, {}, ["b.txt", "c.md.gz"]),
            ({**converting, "encoding": "latin-1"}, {"dedupe": False, "budget": 99}, []),
            ({**converting, "encoding": "latin-1", "exclude": "b*"}, {}, []),
            ({"convert": {"*.pdf": lambda _: "eel"}, "encoding": "latin-1"}, {}, ["a.pdf"]),
            ({"convert": {"*.pdf": lambda _: "cod"}, "encoding": "latin-1"}, {}, ["a.pdf"]),
        ]:
            read.clear()
            ours = self.indexed(options=options, **changed).select("otter café cod")
            self.assertEqual(read, expected)
            theirs = self.indexed(None, options=options, **changed).select("otter café cod")
            self.assertEqual(ours, theirs)

    def test_a_function_with_no_version_gets_no_other_functions_text(self):
        def saying(word):
            return lambda data: word

        def through(function):
            return lambda data: function(data)

        self.write({"a.pdf": "data"})
        for word, convert in [
            ("eel", through(saying("eel"))),
            ("cod", through(saying("cod"))),
            ("ray", functools.partial(lambda word, data: word, "ray")),
            ("dab", functools.partial(lambda word, data: word, "dab")),
        ]:
            folder = self.indexed(options={"convert": {"*.pdf": convert}})
            self.assertEqual(self.found(folder, word), [("docs/a.pdf", word)])

    def test_files_of_one_name_in_several_folders(self):
        self.write({f"{x}/a.md": f"otter {x}" for x in "xyz"})
        for paths in (
            ["docs/x", "docs/y", "docs/x"],
            ["docs/z", "docs/x"],
            ["docs/y/a.md", "docs/z/a.md"],
        ):
            expected = cf.select_passages("otter", cf.read_pages(*paths), settings())
            for folder in self.each_kind(paths=paths):
                self.assertEqual(folder.select("otter"), expected)

    def test_a_folder_may_be_moved_or_spelt_another_way(self):
        self.write({"a.pdf": "otter", "b.png": b"\0" * 99, "c.json": '[{"beast": "otter"}]'})
        options = {"convert": {"*.pdf": self.convert}}
        self.indexed(options=options).refresh()
        shutil.move("docs", "papers")
        paths = [self.folder / "papers"]
        ours = self.indexed(paths=paths, options=options).select("otter")
        self.assertEqual(len(self.converted), 1)
        self.assertEqual(ours, self.indexed(None, paths, options).select("otter"))

    def test_a_program_that_was_missing_is_tried_again(self):
        self.write({"a.pdf": "An otter."})
        options = Options(
            convert=(("*.pdf", (str(self.folder / "python"), "-c", "print('otter')")),)
        )
        folder = Folder.from_options(["docs"], options, index="idx", settings=settings())
        with self.later():
            self.assertEqual(len(folder.refresh()), 1)
            os.symlink(sys.executable, "python")
            self.assertEqual(self.found(folder), [("docs/a.pdf", "otter")])

    def test_an_update_tries_a_failed_file_again_and_a_question_does_not(self):
        self.write({"a.pdf": "data"})
        for index in None, "idx":
            convert = mock.Mock(side_effect=[OSError("busy"), "An otter."])
            folder = self.indexed(index, options={"convert": {"*.pdf": convert}})
            with self.later():
                self.assertEqual([note.source for note in folder.skipped()], [f"docs{os.sep}a.pdf"])
                self.assertEqual((self.found(folder), convert.call_count), ([], 1))
                self.assertEqual((folder.refresh(), len(self.found(folder))), ([], 1))

    def test_an_answer_counts_the_skipped_files_that_refresh_lists(self):
        self.write({f"{n}.png": b"\0" * 99 for n in range(5)} | {"a.md": "An otter."})
        for folder in self.each_kind():
            self.assertEqual(len({note.source for note in folder.refresh()}), 5)
            self.assertEqual(codes(folder.select("otter")), ["file_skipped"])

    def test_a_question_that_matches_nothing_gets_only_a_file_that_was_named(self):
        self.write({"a.md": "An otter.", "b.md": "A vole."})
        for small in 0, 8_000:
            for paths, expected in (["docs"], []), (["docs", self.file("c.md", "Eel")], ["Eel"]):
                for folder in self.each_kind(paths=paths, passthrough_chars=small):
                    found = folder.select("heron")
                    self.assertEqual((texts(found), codes(found)[-1]), (expected, "no_match"))

    def test_progress_is_told_and_may_stop_the_reading(self):
        self.write({f"{n}.md": "An otter." for n in range(3)})
        for index in None, "idx":
            progress = mock.Mock(side_effect=[None, None, KeyboardInterrupt, *[None] * 9])
            folder = self.indexed(index, options={"progress": progress})
            self.assertRaises(KeyboardInterrupt, folder.refresh)
            progress.assert_called_with("reading", 2, 3)
            self.assertEqual(len(folder.sources()), 3)

    def test_within(self):
        self.write({"a.md": "otter one", "old/a.md": "otter two", "old/b [1].txt": "otter eel"})
        for folder in self.each_kind():
            for within, numbers in [
                ("old", [1, 2]),
                (["docs/old/"], [1, 2]),
                (Path("docs/old/a.md"), [1]),
                (["*.txt", "old/a.md"], [1, 2]),
                ("b [1].txt", [2]),
                ("docs", [0, 1, 2]),
            ]:
                passages = folder.select("otter", within=within).passages
                self.assertEqual(sorted(p.page_index for p in passages), numbers)
            self.assertEqual(folder.select("otter eel", within="*.md").unmatched, ["eel"])
            with self.refuses("no file is within 'new'"):
                folder.select("otter", within=["old", "new"])

    def test_sources_and_documents(self):
        self.write({"b.html": "<title>Bee</title><h1 id=x>Bees</h1><p>hum", "a.md": "An otter."})
        pages = cf.read_pages("docs")
        for folder in self.each_kind():
            self.assertEqual(
                folder.sources(), [{"url": x["url"], "title": x["title"]} for x in pages]
            )
            document = folder.document(pages[1]["url"])
            self.assertEqual((document, document.outline), (pages[1], pages[1].outline))
            self.assertEqual(folder.documents([1, 0]), pages[::-1])
            for which in __file__, -1, len(pages):
                with self.refuses("no document"):
                    folder.document(which)

    def test_saved_pages_say_when_their_file_has_changed_since(self):
        for folder in self.each_kind(paths=["saved.jsonl"]):
            self.write({"a.md": "An otter."})
            self.assertEqual(
                self.main("--update", "docs", "--save-pages", "saved.jsonl")[:2], (0, "")
            )
            self.assertNotIn("old text", folder.select("otter").context)
            self.write({"a.md": "An eider."})
            self.assertIn("old text", folder.select("otter").context)

    def test_bad_arguments(self):
        for paths, given in [
            ((), {}),
            ([["docs"]], {}),
            (["docs"], {"index": 1}),
            (["docs"], {"index": ""}),
            (["docs"], {"settings": {}}),
        ]:
            self.assertRaises(ValueError, Folder, *paths, **given)
        for asked in {"query": " "}, {"budget": 0}, {"within": [1]}, {"also": [1]}:
            self.assertRaises(ValueError, self.indexed().select, **{"query": "q", **asked})
        self.assertRaises(ValueError, Folder("-").refresh)
        self.assertFalse(os.path.exists("idx"))

    def test_threads_share_one(self):
        for folder in self.each_kind():

            def write_and_ask(n, folder=folder):
                os.replace(self.file(f"{n}.md", f"beast{n}x"), f"docs/{n}.md")
                return self.found(folder, f"beast{n}x")[0][1]

            with ThreadPoolExecutor(4) as pool:
                found = list(pool.map(write_and_ask, range(8)))
            self.assertEqual(found, [f"beast{n}x" for n in range(8)])


class AnySequenceOfEdits(FolderCase):
    def edit(self, rng):
        names = sorted(path for path in Path("docs").rglob("*") if path.is_file())
        new = f"{rng.choice(['', 'w9/', 'old/'])}{prose(rng, 1)}.{rng.choice(['md', 'md', 'txt'])}"
        old = rng.choice(names)
        action = rng.choice(["add", "copy", "copy", "append", "same size", "move", "remove", "odd"])
        if action in ("add", "copy", "move"):
            self.write(
                {new: manual(rng, rng.randint(1, 40)) if action == "add" else old.read_bytes()}
            )
        elif action == "append":
            old.write_bytes(old.read_bytes() + f"\n\n{prose(rng, 9)}".encode())
        elif action == "same size":
            old.write_bytes(old.read_bytes().replace(b"w2", b"w3"))
        elif action == "odd":
            records = json.dumps([{"text": prose(rng, 20)} for _ in range(rng.randint(1, 3))])
            self.write(rng.choice([{new: ""}, {new: b"\0" * 99}, {"records.json": records}]))
        if action in ("move", "remove") and names[1:]:
            old.unlink()

    def test_leaves_the_answers_of_a_fresh_build(self):
        rng = random.Random(0)
        self.write({f"{n}.md": manual(rng, 30) for n in range(6)})
        in_memory = {
            x: self.indexed(None, mode=x, chunk_size=300) for x in ("keyword", "contextual")
        }
        for step in range(14):
            for _ in range(rng.randint(1, 3)):
                self.edit(rng)
            mode = rng.choice(["keyword", "contextual"])
            kept, fresh = (self.indexed(x, mode=mode, chunk_size=300) for x in ("idx", f"{step}"))
            for query in prose(rng, 3), "w1 w9", "absent":
                with self.subTest(query, step=step):
                    self.assertEqual(kept.select(query), fresh.select(query))
                    self.assertEqual(
                        outcome(kept.select(query)), outcome(in_memory[mode].select(query))
                    )
            self.assertEqual(kept.sources(), in_memory[mode].sources())
