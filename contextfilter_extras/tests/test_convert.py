# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Running the user's converter, with small Python programs in its place."""

import os
import select
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from ..reading import convert


def run(code, *arguments, name="a.pdf", data=b"data", most=10_000):
    command = [sys.executable, "-S", "-c", "import os, sys, time\n" + code, *arguments]
    return convert.run(command, name, data, most).decode().strip()


class Convert(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def test_parse(self):
        self.assertEqual(convert.parse("a 'b c' {} | $d"), ["a", "b c", "{}", "|", "$d"])
        for command in "", " ", "''", "a 'b", "{} a":
            self.assertRaises(ValueError, convert.parse, command)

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
            convert.run(["./missing-program"], "a.pdf", b"", 10)

    @unittest.skipUnless(os.name == "posix", "needs process groups")
    def test_a_hang_or_ctrl_c_ends_the_children_too(self):
        os.mkfifo("pipe")
        code = "pipe = open('pipe', 'wb', 0); os.fork() or pipe.write(b'x'); time.sleep(90)"
        wait = convert._wait
        for error in ValueError, KeyboardInterrupt:
            pipe = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
            self.addCleanup(os.close, pipe)

            def once_started(*arguments, pipe=pipe, error=error):
                select.select([pipe], [], [], 60)
                self.assertEqual(os.read(pipe, 1), b"x")
                if error is KeyboardInterrupt:
                    raise error
                wait(*arguments)

            with mock.patch.multiple(convert, SECONDS=0, _wait=once_started):
                self.assertRaises(error, run, code)
            select.select([pipe], [], [], 60)
            self.assertEqual(os.read(pipe, 1), b"")  # It ends only when no process holds it.
