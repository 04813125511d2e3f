# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The command line."""

import contextlib
import dataclasses
import io
import json
import math
import os
import re
import signal
import threading
import unittest
from unittest import mock

from .support import (
    LOG,
    PAGES,
    PATIENCE,
    FilesCase,
    Terminal,
    answer,
    by_length,
    cf,
    embeddings,
)


class CommandLine(FilesCase):
    def test_context_notes_and_exit_status(self):
        path = self.file("zoo.md", "# Zoo\notters")
        status, out, err = self.main("otter", "--mode", "Keyword", path)
        self.assertEqual(
            (status, out), (0, f"Source: {path}:1\nTitle: Zoo\nContent: # Zoo\notters\n")
        )
        self.assertRegex(err, "^contextfilter: small_input: .*\n$")
        self.assertEqual(
            self.main("owl", path, "--allow-empty", "--passthrough-chars=0")[:2], (1, "")
        )
        self.assertIn("Mode: none, 1 of 1 kept", self.main("owl", path, "--explain")[1])

    def test_each_number_and_function_in_settings_has_a_flag(self):
        path, usage = self.file("a.txt", "otters"), self.main("--help")[1]
        for setting in dataclasses.fields(cf.Settings):
            flag = setting.name.replace("_", "-")
            if setting.name != "jev":
                self.assertRegex(usage, f"--(no-)?{flag}")
            if setting.type.startswith(("int", "float")):
                self.assertRegex(self.main("q", path, f"--{flag}=nan")[2], f"{flag}|{setting.name}")
        self.assertEqual(self.main("--version"), (0, f"contextfilter {cf.__version__}\n", ""))

    def test_help_leads_with_examples_and_the_common_flags(self):
        usage = self.main("--help")[1]
        places = [usage.index(x) for x in ('contextfilter "', "\n  --budget", "\n  --chunk-size")]
        self.assertEqual(places, sorted(places))

    def test_a_plain_run_loads_no_reader_that_it_does_not_need(self):
        process = self.process("q", self.file("a.txt", "otter"), PYTHONPROFILEIMPORTTIME="1")
        loaded = re.findall(r"\.reading\.(\w+)", process.communicate(b"", PATIENCE)[1].decode())
        self.assertEqual({"walk", "convert", "html", "json", "man", "saved"} & {*loaded}, {"walk"})

    def test_sections_are_on_unless_switched_off(self):
        path = self.file("a.md", "# A\n\n## B\n\notter")
        for flags, has_path in ([], True), (["--sections"], True), (["--no-sections"], False):
            self.assertEqual("A > B" in self.main("otter", path, *flags)[1], has_path)

    def test_json_is_the_selection(self):
        path = self.file("p.json", json.dumps(["otter 水\x9b\ud800", "owl", "owl"]))
        out = self.main(
            "otter", path, "--json", "--passthrough-chars=0", "--mode=contextual", "--no-dedupe"
        )[1]
        data = json.loads(out)
        self.assertEqual(list(data), [field.name for field in dataclasses.fields(cf.Selection)])
        (kept,) = data["passages"]
        self.assertEqual((kept["text"], kept["terms"][0]["term"]), ("otter 水\x9b\ud800", "otter"))
        self.assertEqual(math.fsum(s["contribution"] for s in kept["signals"]), kept["score"])
        self.assertEqual([p["reason"] for p in data["dropped"]], ["below_threshold"] * 2)

    def test_files_are_read_whole_unless_capped(self):
        self.assertEqual(self.read("a.txt", "x" * 60_000), [("a", "x" * 60_000)])
        os.environ["MAX_CONTENT_CHARS"] = "3"
        self.assertEqual(self.read("a.txt", "abcdef"), [("a", "abc")])
        self.assertEqual(self.read("a.txt", "abcdef", "--max-page-chars=2"), [("a", "ab")])

    def test_bad_input_names_its_cause(self):
        good = self.file("good.txt", "otters")
        for arguments, cause in [
            ([" ", good], "error: [a-z ]*query is empty"),
            (["q", self.folder / "gone.txt"], "gone.txt: No such file"),
            (["q", self.file("a.json", '[\n"a",\noops]')], "a.json: .*broken JSON.* line 3"),
            (
                ["q", self.file("a.jsonl", '\n"a"\n{"b": 1\n"c"')],
                "line 4, in the value that starts on line 3",
            ),
            (["q", self.file("b.json", "[" * 200_000)], "nested too deeply|broken JSON"),
            (["q", self.file("a.pdf", b"%PDF-1.7\n\xff")], "a.pdf: it is a PDF"),
            (["q", self.file("a.txt", b"caf\xe9")], "not UTF-8 text.*--encoding"),
            (["q", self.file("b.txt", ("otters " * 9).encode("utf-16-le"))], "--encoding"),
            (["q", good, "--encoding=klingon"], "klingon"),
            (
                ["q", good, "--keyword-threshold=nan"],
                "keyword_threshold must be a number from 0 to 1",
            ),
            (["q", good, "--mode=fast"], "mode must be one of"),
            (["q", good, "--budget=9", "--measure=math:sqrt"], "error: TypeError"),
            (["q", good, "--json", "--explain"], "choose one"),
            (["q", good, "--expl"], "unrecognized"),  # A later flag could make it ambiguous.
            (["q", good, "--scorer=no_such_module:f"], "load no_such_module:f: .*No module named"),
            (["q", good, "--scorer=math:pow", "--mode=keyword"], "--scorer needs --mode custom"),
            (
                ["q", good, "--embed=math:pow", "--mode=jev"],
                "error: --embed needs --mode hybrid or embeddings",
            ),
        ]:
            status, out, err = self.main(*arguments)
            self.assertEqual((status, out), (2, ""))
            self.assertRegex(err, cause)
        with mock.patch("os.isatty", lambda descriptor: descriptor == 0):
            self.assertIn("name a file", self.main("q")[2])
        with mock.patch("html.parser.HTMLParser.feed", side_effect=AssertionError("odd")):
            err = self.main("q", self.file("a.html", "<![odd"))[2]
        self.assertRegex(err, "a.html.*line 1.*odd")

    def test_the_context_is_printed_when_nobody_reads_the_notes(self):
        path = self.file("a.txt", "otter")
        reader, writer = os.pipe()
        os.close(reader)
        for stream in None, self.enter(open(writer, "w")):
            with contextlib.redirect_stdout(io.StringIO()) as out:
                with contextlib.redirect_stderr(stream):
                    status = cf.main(["owl", path])
            self.assertEqual((status, out.getvalue()), self.main("owl", path)[:2])

    def test_unmatched_words_get_one_line_and_a_field(self):
        _, out, err = self.main(
            "otter Heron owl", self.file("a.txt", "otters"), "--mode=none", "--json"
        )
        self.assertEqual(json.loads(out)["unmatched"], ["Heron", "owl"])
        self.assertRegex(err, "^.*Heron, owl\n$")

    def test_a_fallback_is_reported_once(self):
        with mock.patch.object(LOG, "handlers", []), mock.patch("logging.root.handlers", []):
            err = self.main("q", self.file("a.txt", "q"), "--mode=jev", "--passthrough-chars=0")[2]
        self.assertRegex(err, "^contextfilter: .*TYPESAFE_API_KEY.*\n$")

    def test_a_scorer_by_name(self):
        path = self.file("p.json", json.dumps(PAGES))
        options = (
            "--mode=custom",
            f"--scorer={by_length.__module__}:by_length",
            "--scorer-threshold=10",
        )
        out = self.main("q", path, "--passthrough-chars=0", *options)[1]
        self.assertEqual(re.findall("Content: (.*)", out), ["otter fish"])

    def test_the_current_folder_gives_modules_but_a_dash_is_still_standard_input(self):
        self.file("own_tokenizer.py", "split = str.split")
        self.file("-/a.txt", "owl")
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        process = self.process("q", "-", "--tokenize=own_tokenizer:split")
        out, _ = process.communicate(b"otter", PATIENCE)
        self.assertEqual(out.split(), b"Source: Title: Content: otter".split())
        _, err = self.process("q").communicate(b'["a"', PATIENCE)
        self.assertRegex(err, b"error: standard input: .*broken JSON")

    def test_a_terminal_gets_progress_and_no_control_characters(self):
        self.client(lambda request: answer(2))
        os.environ.update(TYPESAFE_BASE_URL=self.server.url, COMPRESSION_THRESHOLD="0")
        path = self.file("a.txt", "otter\x1b[2J")
        _, out, err = self.main("q", path, stream=Terminal)
        self.assertIn("otter\\u001b[2J", out)
        self.assertRegex(err, r"scoring: 1 of 1(\r\x1b\[K)+$")
        _, out, err = self.main("q", path)
        self.assertEqual(("otter\x1b[2J" in out, err), (True, ""))

    def test_progress_starts_at_once_and_follows_an_embedder(self):
        self.client(embeddings)
        os.environ.update(EMBEDDING="custom:m", OPENAI_BASE_URL=self.server.url)
        path = self.file("p.json", json.dumps(PAGES))
        err = self.main(
            "otter", path, "--mode=embeddings", "--passthrough-chars=0", stream=Terminal
        )[2]
        shown = re.findall(r"scoring: (\d+ of \d+)", err)
        self.assertEqual((shown[0], shown[-1]), ("0 of 4", "1 of 1"))

    def test_process_reads_standard_input_and_survives_any_console(self):
        for encoding, shown in ("ascii", b"\\u6c34"), ("", "水".encode()):
            ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0"}
            process = self.process("q", PYTHONIOENCODING=encoding, **ascii_locale)
            out, _ = process.communicate('["水\\ud800"]'.encode(), PATIENCE)
            self.assertEqual(
                (process.returncode, out.splitlines()[2]), (0, b"Content: " + shown + b"\\ud800")
            )

    def test_process_writes_json_that_any_console_can_carry(self):
        for encoding, shown in ("ascii", b"\\ud83e\\udda6"), ("utf-8", "🦦".encode()):
            process = self.process("q", "--json", PYTHONIOENCODING=encoding)
            out, _ = process.communicate("🦦".encode(), PATIENCE)
            self.assertEqual((shown in out, json.loads(out)["passages"][0]["text"]), (True, "🦦"))

    def test_process_survives_a_closed_pipe(self):
        for words in 1, 100_000:  # The first fits in Python's buffer.
            process = self.process("q", "--mode=none", PYTHONUNBUFFERED="")
            process.stdout.close()
            process.stdin.write(b"otters " * words)
            process.stdin.close()
            self.assertEqual((process.stderr.read(), process.wait(PATIENCE)), (b"", 0))

    @unittest.skipUnless(os.name == "posix", "needs POSIX signals")
    def test_process_ends_on_ctrl_c(self):
        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        asked = threading.Event()
        self.client(lambda request: asked.set() or request.hang())
        path = self.file("a.txt", "otters")
        process = self.process(
            "q", path, TYPESAFE_BASE_URL=self.server.url, COMPRESSION_THRESHOLD="0"
        )
        self.assertTrue(asked.wait(PATIENCE))
        process.send_signal(signal.SIGINT)
        self.assertEqual((process.wait(PATIENCE), process.stderr.read()), (130, b""))


class ManyQuestions(FilesCase):
    def setUp(self):
        super().setUp()
        self.pages = self.file("p.json", json.dumps(PAGES))

    def ask(self, lines, *arguments):
        options = "--questions", self.file("q.txt", lines), "--passthrough-chars=0"
        status, out, _ = self.main(self.pages, *options, *arguments)
        return status, [json.loads(line) for line in out.splitlines()]

    def test_each_answer_is_that_of_a_single_run_less_what_was_dropped(self):
        lines = {
            "otter": ["otter"],
            '{"query": "otter", "budget": 40}': ["otter", "--budget=40"],
            '{"query": "eel", "also": ["run"]}': ["eel", "--also=run"],
            '{"query": "otter", "budget": null}': ["otter"],
            "{den} of\u2028an [otter]": ["{den} of\u2028an [otter]"],
        }
        expected = []
        for arguments in lines.values():
            out = self.main(*arguments, self.pages, "--json", "--passthrough-chars=0")[1]
            expected.append({k: x for k, x in json.loads(out).items() if k != "dropped"})
        for start, gap in ("", "\n"), ("\ufeff", "\r\n \r\n"):
            self.assertEqual(self.ask(start + gap.join(lines)), (0, expected))
        self.assertEqual(self.ask("\n"), (0, []))

    def test_a_bad_line_gets_an_error_and_the_rest_go_on(self):
        bad = [
            b'{"query": "otter"',
            b"{'query': 'otter'}",
            b"{}",
            b'["otter"]',
            b'{"query": 5}',
            b'{"query": " "}',
            b'{"query": "a", "budget": 0}',
            b'{"query": "a", "budgte": 9}',
            b"caf\xe9",
            b"x" * 10_001,
            b'{"query": ' + b"[" * 100_000,
        ]
        status, (*errors, last) = self.ask(b"\n".join([b"", *bad, b"owl"]))
        self.assertEqual([e["line"] for e in errors if e["error"]], list(range(2, len(bad) + 2)))
        self.assertEqual((status, last["passages"][0]["text"]), (2, "owl nest"))

    def test_bad_usage(self):
        for arguments in (
            ["--questions=-"],
            ["--questions=-", "-"],
            ["--questions", self.pages, self.pages, "--explain"],
            ["--questions", self.folder / "gone", self.pages],
        ):
            self.assertEqual(self.main(*arguments)[:2], (2, ""))

    def test_process_answers_each_line_as_it_arrives_from_pages_read_once(self):
        process = self.process("--questions=-", self.pages, PYTHONUNBUFFERED="")
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        for query in "otter", "owl":
            process.stdin.write(f"{query}\n".encode())
            process.stdin.flush()
            answered = json.loads(process.stdout.readline())
            self.assertEqual((answered["query"], len(answered["passages"])), (query, 4))
            self.file("p.json", "[]")
        self.assertEqual((process.communicate()[0], process.returncode), (b"", 0))
