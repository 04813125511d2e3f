"""An index under what real machines do: kills, a full disk, damage, and processes at once."""

import contextlib
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from checks.support import BARE, ROOT, run
from contextfilter import Settings
from contextfilter_extras import Folder
from contextfilter_extras.tests.folders import manual, outcome

SETTINGS = Settings(mode="keyword", passthrough_chars=0)
QUESTIONS = "w1 w9", "w50 w200 zqsecret"
# Update an index, and die just before the nth statement. With none left, print how many there were.
# Every file is committed, and the cache is so small that a transaction spills into the index.
DYING = """
import os, signal, sqlite3, sys
from contextfilter import Settings
from contextfilter_extras import Folder
from contextfilter_extras.index import updating

updating._COMMIT_SECONDS = 0
docs, index, last = sys.argv[1:]
connect, statements = sqlite3.connect, []

def count(sql):
    statements.append(sql)
    if len(statements) == int(last):
        os.kill(os.getpid(), signal.SIGKILL)

def watched(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.executescript("PRAGMA cache_size = 2; PRAGMA synchronous = OFF")
    connection.set_trace_callback(count)
    return connection

sqlite3.connect = watched
Folder(docs, index=index, settings=Settings(mode="keyword", passthrough_chars=0)).refresh()
print(len(statements))
"""
# Fork while a thread is inside a converter, and print the status of the child's question.
FORKING = """
import os, signal, sys, threading
from contextfilter_extras import Folder

started, may_end, parent = threading.Event(), threading.Event(), os.getpid()

def convert(data):
    if os.getpid() == parent:
        started.set()
        may_end.wait(60)
    return data.decode()

folder = Folder(sys.argv[1], index=sys.argv[2] or None, convert={"*.pdf": convert})
threading.Thread(target=folder.refresh).start()
started.wait(60)
threading.Timer(0.5, may_end.set).start()
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(0 if "otter" in folder.select("otter").context else 1)
print(os.waitpid(child, 0)[1])
"""


class Index(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.home, self.rng = Path(scratch.name), random.Random(0)
        self.docs, self.index = self.home / "docs", self.home / "idx"
        self.docs.mkdir()
        for n in range(5):
            self.write(f"{n}.md")
        self.write("secret.md", "zqsecret")

    def write(self, name, text=None):
        draft = self.home / "draft"
        draft.write_text(text or manual(self.rng, 30))
        draft.replace(self.docs / name)

    def answers(self, index):
        folder = Folder(self.docs, index=index, settings=SETTINGS)
        return [outcome(folder.select(query)) for query in QUESTIONS]

    def command(self, *arguments):
        flags = "--mode=keyword", "--passthrough-chars=0", "--index", self.index
        return [*BARE, "-m", "contextfilter", *arguments, self.docs, *flags]

    def edit_after_building(self):
        """Return the index as it was before some edits."""
        self.answers(self.index)
        (self.docs / "secret.md").unlink()
        self.write("1.md")
        self.write("new.md")
        return self.index.read_bytes()

    def reset(self, content):
        self.index.unlink(missing_ok=True)
        if content:
            self.index.write_bytes(content)

    def assert_the_next_run_completes(self, expected):
        self.assertEqual(self.answers(self.index), expected)
        self.assertEqual([x for x in self.home.glob("idx?*") if x.stat().st_size], [])
        has_secret = b"zqsecret" in self.index.read_bytes()
        self.assertEqual(has_secret, (self.docs / "secret.md").exists())
        with contextlib.closing(sqlite3.connect(self.index)) as connection:
            self.assertEqual(connection.execute("PRAGMA integrity_check").fetchall(), [("ok",)])

    def kill_everywhere(self, start, early):
        expected, dying = self.answers(None), [*BARE, "-c", DYING, self.docs, self.index]
        self.reset(start)
        total = int(run(ROOT, *dying, "0").stdout)
        for last in [*early, *range(total // 24, total - 30, total // 12), total - 12, total - 4]:
            with self.subTest(last):
                self.reset(start)
                run(ROOT, *dying, str(last), status=-signal.SIGKILL)
                self.assert_the_next_run_completes(expected)

    def test_a_kill_during_the_first_run(self):
        self.kill_everywhere(b"", range(2, 32, 3))

    def test_a_kill_during_an_update(self):
        self.kill_everywhere(self.edit_after_building(), [])

    def fill_the_disk(self, start, sizes):
        """To SQLite, a limit on a file's size is a disk that takes no more."""
        expected = self.answers(None)
        for size in sizes:
            with self.subTest(size):
                self.reset(start)
                done = subprocess.run(
                    self.command("--update"),
                    cwd=ROOT,
                    env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
                    preexec_fn=lambda n=size: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)),
                    capture_output=True,
                    text=True,
                )
                self.assertEqual(done.returncode, 2)
                self.assertIn("the next run will complete it", done.stderr)
                self.assert_the_next_run_completes(expected)

    def test_a_full_disk(self):
        self.answers(self.index)
        size = self.index.stat().st_size
        self.fill_the_disk(b"", [0, 2_000, 6_000, 40_000, size * 3 // 4, size - 9_000])
        self.fill_the_disk(self.edit_after_building(), [0, 20_000, 150_000])

    def test_damage_anywhere_gives_a_remedy_and_never_other_text(self):
        self.answers(self.index)
        good, refused = self.index.read_bytes(), 0
        for start in range(0, len(good) - 600, 2_039):
            self.reset(good[:start] + self.rng.randbytes(600) + good[start + 600 :])
            with self.subTest(start):
                try:
                    passages = [
                        p for answer in self.answers(self.index) for p in answer["passages"]
                    ]
                except ValueError as error:
                    self.assertIn("delete it", str(error))
                    refused += 1
                    continue
                for p in passages:
                    self.assertEqual(Path(p.url).read_text()[p.start : p.end], p.text)
        self.assertGreater(refused, 10)

    def test_processes_ask_and_update_at_once(self):
        log, converter = self.home / "log", self.home / "convert.py"
        converter.write_text(f"open({str(log)!r}, 'a').write('x'); print(input())")
        convert = f"--convert=*.pdf={sys.executable} -S {converter}"
        for turn in range(4):
            self.write("a.pdf", f"otter turn{turn}x")
            commands = [self.command(x, convert) for x in ("otter", "--update", "otter", "otter")]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            processes = [subprocess.Popen(command, cwd=ROOT, **pipes) for command in commands]
            self.write(f"{turn}.md")
            for process in processes:
                out, err = process.communicate()
                self.assertEqual((process.returncode, err), (0, ""))
                self.assertEqual(f"otter turn{turn}x" in out, "otter" in process.args)
        self.assertEqual(log.read_text(), "xxxx")
        (self.docs / "a.pdf").unlink()
        self.assert_the_next_run_completes(self.answers(None))

    def test_a_fork_during_another_threads_reading_can_ask(self):
        self.write("a.pdf", "otter")
        for index in "", self.index:
            self.assertEqual(run(ROOT, *BARE, "-c", FORKING, self.docs, index).stdout, "0\n")

    @unittest.skipIf(os.geteuid() == 0, "root may write anything")
    def test_a_read_only_copy_answers(self):
        self.answers(self.index)
        shutil.copytree(self.docs, self.home / "copy")
        self.docs = self.home / "copy"
        self.index.chmod(0o400)
        self.assertEqual(self.answers(self.index), self.answers(None))
        self.write("1.md")
        self.assertRaisesRegex(ValueError, "read-only", self.answers, self.index)
