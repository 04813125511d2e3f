# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Running the user's converter, with small Python programs in its place."""

import gzip
import os
import re
import select
import signal
import sys
import tempfile
import threading
import unittest
from pathlib import Path

from ..command.reading_flags import parse_command
from ..reading import convert
from .support import PATIENCE, FilesCase

LIMITS = convert.Converters(seconds=60, size=10_000, stop=threading.Event())


def run(code, *arguments, name="a.pdf", data=b"data"):
    command = sys.executable, "-S", "-c", "import os, sys, time\n" + code, *arguments
    return convert.run(command, name, data, LIMITS).strip()


class Convert(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def test_parse(self):
        self.assertEqual(parse_command("a 'b c' {} | $d"), ("a", "b c", "{}", "|", "$d"))
        for command in "", " ", "''", "a 'b", "{} a":
            self.assertRaises(ValueError, parse_command, command)

    def test_a_name_is_one_argument_and_no_option(self):
        name = "-o $(x); {} '.pdf"
        Path(name).write_text("text")
        code = "print(sys.argv[1:], repr(sys.stdin.read()))"
        path = str(Path(name).absolute())
        printed = run(code, "{}", "--in={}", name=name, data=None)
        self.assertEqual(printed, f"{[path, '--in=' + path]} ''")

    def test_with_no_braces_the_file_is_standard_input(self):
        Path("a.pdf").write_text("disk")
        self.assertEqual(run("print(sys.stdin.read())", data=None), "disk")
        self.assertEqual(run("print(sys.stdin.read())"), "data")

    def test_data_gets_a_safe_name_and_is_removed(self):
        code = "print(open(sys.argv[1]).read(), sys.argv[1])"
        text, path = run(code, "{}", name="m.eml#../../evil.pdf").split(" ", 1)
        self.assertEqual((text, Path(path).suffix), ("data", ".pdf"))
        self.assertNotIn("evil", path)
        self.assertFalse(Path(path).parent.exists())

    def test_each_failure_names_its_cause(self):
        for code, cause in [
            ("print('part'); print('a\\nbad xref', file=sys.stderr); sys.exit(3)", "3: bad xref$"),
            ("print(' \\f\\f')", "scan"),
            ("print('x' * 20_000)", "10,000"),
            ("print('x' * 20_000, flush=True); time.sleep(600)", "10,000"),
        ]:
            self.assertRaisesRegex(ValueError, cause, run, code)
        with self.assertRaisesRegex(ValueError, "missing-program"):
            convert.run(("./missing-program",), "a.pdf", b"", LIMITS)


@unittest.skipUnless(os.name == "posix", "needs process groups, pipes with names, and links")
class Folders(FilesCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)

    def converter(self, code):
        program = self.file("program.py", "import os, sys, time\n" + code)
        return f"--convert=*.pdf='{sys.executable}' -IS '{program}' {{}}"

    def test_programs_run_side_by_side_and_the_order_stays(self):
        os.mkfifo("pipe")  # Neither end opens before the other does.
        self.file("in/a.pdf", "r"), self.file("in/b.txt", "b"), self.file("in/c.pdf", "w")
        code = "mode = open(sys.argv[1]).read(); open('pipe', mode).read() if mode == 'r' else "
        flag = self.converter(code + "os.open('pipe', os.O_WRONLY); print(mode)")
        out = self.main("q", "in", flag, f"--convert-timeout={PATIENCE}")[1]
        self.assertEqual(re.findall("Content: (.*)", out), ["r", "b", "w"])

    def test_libreoffice_runs_alone(self):
        self.file("in/a.pdf", "a"), self.file("in/b.pdf", "b")
        code = (
            "os.mkdir('lock'); time.sleep(0.2); os.rmdir('lock'); print(open(sys.argv[1]).read())"
        )
        out = self.main("q", "in", self.converter(code) + " soffice")[1]
        self.assertEqual(re.findall("Content: (.*)", out), ["a", "b"])

    def test_a_slow_program_loses_only_its_file(self):
        self.file("in/a.pdf", ""), self.file("in/b.txt", "owl")
        flag = self.converter("time.sleep(600)")
        status, out, err = self.main("q", "in", flag, "--convert-timeout=0.1")
        self.assertEqual((status, "owl" in out), (0, True))
        self.assertRegex(err, "a.pdf.*0.1 seconds")
        for seconds in "0", "-1", "nan", "inf", "soon":
            self.assertEqual(self.main("q", "in", f"--convert-timeout={seconds}")[0], 2)

    def test_a_signal_leaves_no_program_and_no_temporary_file(self):
        os.mkfifo("pipe"), os.mkdir("tmp")
        for name in "abcdefghijkl":
            self.file(f"in/{name}.pdf.gz", gzip.compress(b"private"))
        code = "pipe = open('pipe', 'wb', 0); os.fork() or pipe.write(b'x'); time.sleep(90)"
        for number in signal.SIGTERM, signal.SIGHUP, signal.SIGINT:
            self.addCleanup(signal.signal, number, signal.signal(number, signal.SIG_DFL))
            pipe = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
            self.addCleanup(os.close, pipe)
            process = self.process("q", "in", self.converter(code), TMPDIR=os.path.abspath("tmp"))
            self.assertTrue(select.select([pipe], [], [], PATIENCE)[0])
            modes = {path.stat().st_mode & 0o077 for path in Path("tmp").glob("*/")}
            process.send_signal(number)
            self.assertEqual((process.wait(PATIENCE), modes), (128 + number, {0}))
            while select.select([pipe], [], [], PATIENCE)[0] and os.read(pipe, 99):
                pass
            self.assertEqual(os.read(pipe, 1), b"")  # It ends only when no process holds it.
            self.assertEqual(os.listdir("tmp"), [])
