"""The MCP server through the `mcp` package's own client, and reword.py against a mock server."""

from __future__ import annotations

import asyncio
import contextlib
import doctest
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest import mock

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from examples import mcp_server, reword

ROOT = Path(__file__).parents[1]


class ChatServer(ThreadingHTTPServer):
    """Records every request, and answers each with `status` and `body`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[tuple[str, bytes]] = []
        self.status, self.body, self.location = 200, b"", ""
        self.pause = 0.0  # seconds before each byte

    def say(self, content: object) -> None:
        self.body = json.dumps({"choices": [{"message": {"content": content}}]}).encode()


class Handler(BaseHTTPRequestHandler):
    server: ChatServer

    def do_POST(self) -> None:
        server = self.server
        server.requests.append(
            (self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        )
        self.send_response(server.status)
        self.send_header("Location", server.location)
        self.end_headers()
        for byte in server.body:
            if server.pause:
                time.sleep(server.pause)
            self.wfile.write(bytes([byte]))

    do_GET = do_POST

    def log_message(self, *args: object) -> None:
        pass


@contextlib.contextmanager
def chat_server() -> Iterator[ChatServer]:
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run(module: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", f"examples.{module}", *arguments]
    return subprocess.run(command, cwd=ROOT, input="", capture_output=True, text=True, timeout=60)


ROWS = "".join(f"| valve{n} | {n} bar |\n" for n in range(200))
FILES = {
    "pump.md": "# Pump\n\n## Care\n\nWipe it.\n\n## Priming\n\nFill the casing with water.\n",
    "parts/valves.md": f"# Valves\n\n| part | limit |\n| --- | --- |\n{ROWS}",
    "paged.txt": "A cover\u2028sheet.\n\n\f" + "Filler words. " * 80 + "\n\nGrease the bearing.\n",
    "log.jsonl": "".join(
        json.dumps({"url": url, "raw_content": text}) + "\n"
        for url, text in [
            ("log", "Monday was dry."),
            ("log (2)", "Tuesday was windy."),
            ("log", "Wednesday brought hail."),
            ("", "Thursday brought sleet \ud800."),
            *[("blank", "")] * 50,
        ]
    ),
    "long.txt": "Padding goes on. " * 4000 + "The gasket is cork. " + "More follows. " * 2000,
    ".hidden": "The password is swordfish.",
    "../outside.txt": "The password is swordfish.",
}


class McpServer(unittest.TestCase):
    """One server for all the tests, in an environment that names servers for it to leave alone."""

    folder: Path
    trap: ChatServer
    runner: asyncio.Runner
    session: ClientSession

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "manual")
        for name, text in FILES.items():
            (cls.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (cls.folder / name).write_text(text, "utf-8")
        (cls.folder / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
        cls.trap = cls.enterClassContext(chat_server())
        env = dict.fromkeys(["TYPESAFE_BASE_URL", "RERANK_URL", "OPENAI_BASE_URL"], cls.trap.url)
        env.update(CONTEXT_FILTER="rerank", MAX_CONTENT_CHARS="10", PYTHONPATH=str(ROOT))
        # As in the docs' configuration: by its path, and from some other folder.
        arguments = [str(ROOT / "examples/mcp_server.py"), "manual"]
        server = StdioServerParameters(
            command=sys.executable, args=arguments, env=env, cwd=cls.folder.parent
        )
        ready, finished = asyncio.Event(), asyncio.Event()

        async def connect() -> None:  # The client must be opened and closed by the same task.
            async with stdio_client(server, subprocess.DEVNULL) as streams:  # type: ignore[arg-type]
                async with ClientSession(*streams) as cls.session:
                    await cls.session.initialize()
                    ready.set()
                    await finished.wait()

        cls.runner = cls.enterClassContext(asyncio.Runner())
        task = cls.runner.get_loop().create_task(connect())
        cls.addClassCleanup(cls.runner.run, asyncio.wait_for(task, 30))
        cls.addClassCleanup(finished.set)
        cls.runner.run(asyncio.wait_for(ready.wait(), 30))

    def call(self, tool: str, fails: bool = False, **arguments: object) -> str:
        reply = self.runner.run(asyncio.wait_for(self.session.call_tool(tool, arguments), 30))
        data = reply.model_dump(by_alias=True)
        [content] = data["content"]
        self.assertEqual(data["isError"], fails, content)
        return str(content["text"])

    def search(self, question: str, **arguments: Any) -> Any:
        return json.loads(self.call("search", question=question, **arguments))

    def test_there_are_two_tools_and_search_asks_for_wordings(self) -> None:
        search, read = self.runner.run(self.session.list_tools()).tools
        self.assertEqual([search.name, read.name], ["search", "read"])
        self.assertRegex(search.description or "", "`wordings`.* two or three")

    def test_a_passage_cites_source_section_and_line(self) -> None:
        best = self.search("priming the casing")["passages"][0]
        self.assertEqual((best["source"], best["line"]), ("pump.md", 7))
        self.assertEqual(best["section"], "Pump > Priming")
        self.assertNotIn("pdf_page", best)
        self.assertEqual(self.search("grease the bearing")["passages"][0]["pdf_page"], 2)

    def test_a_row_comes_with_its_header(self) -> None:
        self.assertIn("| part | limit |", self.search("valve150")["passages"][0]["table_header"])

    def test_wordings_find_what_the_question_cannot(self) -> None:
        self.assertEqual(self.search("lubrication", wordings=None)["passages"], [])
        found = self.search("lubrication", wordings=["grease bearing"])
        self.assertIn("Grease the bearing.", found["passages"][0]["text"])
        self.assertEqual(found["unmatched"], ["lubrication"])

    def test_notes_are_brief_and_name_a_skipped_file(self) -> None:
        found = self.search("valve150", budget=300)
        self.assertLessEqual(sum(len(passage["text"]) for passage in found["passages"]), 300)
        notes = dict(note.split(": ", 1) for note in found["notes"])
        self.assertEqual(len(notes), len(found["notes"]))
        self.assertIn("300", notes["over_budget"])
        self.assertRegex(notes["file_skipped"], "photo.png was skipped: [^;]*$")
        self.assertIn("49 more", notes["page_skipped"])

    def test_every_citation_can_be_read(self) -> None:
        for word in "priming valve150 Grease Monday Tuesday Wednesday Thursday gasket".split():
            with self.subTest(word):
                best = self.search(word)["passages"][0]
                place = {key: best[key] for key in ("source", "line", "column") if key in best}
                self.assertIn(word.lower(), self.call("read", around=100, **place).lower())
                first_line = best["text"].split("\n")[0]
                self.assertIn(first_line, self.call("read", around=0, **place))

    def test_read_numbers_its_lines_and_stops_at_the_ends(self) -> None:
        self.assertEqual(self.call("read", source="pump.md", line=1, around=1), "1: # Pump\n2: \n")
        last = self.call("read", source="pump.md", line=9, around=1)
        self.assertEqual(last, "8: \n9: Fill the casing with water.\n")

    def test_read_is_capped(self) -> None:
        text = self.call("read", source="long.txt", line=1, column=30_000)
        self.assertRegex(text, r"^\[cut\] .* \[cut\]$")
        self.assertLess(len(text), mcp_server.MAX_READ_CHARS + 20)

    def test_read_opens_no_file(self) -> None:
        (self.folder / "late.txt").write_text("Written after the start.")
        outside = str(self.folder.parent / "outside.txt")
        for source in "late.txt", ".hidden", "../outside.txt", outside, "photo.png", "":
            self.assertIn("no such source", self.call("read", True, source=source, line=1))
        (self.folder / "pump.md").unlink()
        self.assertIn("# Pump", self.call("read", source="pump.md", line=1))

    def test_bad_arguments_are_named(self) -> None:
        cases: list[tuple[str, dict[str, object], str]] = [
            ("search", {}, "question"),
            ("search", {"question": " "}, "empty"),
            ("search", {"question": "pump", "budget": 0}, "budget"),
            ("search", {"question": "pump", "budget": 10**9}, "budget"),
            ("search", {"question": "pump", "wordings": [1]}, "wordings"),
            ("search", {"question": "pump", "wordings": [*map(str, range(99))]}, "wordings has"),
            ("read", {"source": "pump.md", "line": 0}, "line"),
            ("read", {"source": "pump.md", "line": 10}, "from 1 to 9"),
            ("read", {"source": "pump.md", "line": 1, "around": -1}, "around"),
        ]
        for tool, arguments, expected in cases:
            with self.subTest(arguments):
                self.assertIn(expected, self.call(tool, True, **arguments))

    def test_the_environment_sends_no_text_anywhere(self) -> None:
        self.assertTrue(self.search("casing")["passages"])
        self.assertEqual(self.trap.requests, [])

    def test_a_folder_without_text_is_refused_at_the_start(self) -> None:
        with tempfile.TemporaryDirectory() as empty:
            result = run("mcp_server", empty)
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn("has no text to search", result.stderr)


class Reword(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(chat_server())
        self.stderr = self.enterContext(contextlib.redirect_stderr(io.StringIO()))

    def ask(self, timeout: float = 10) -> list[str]:
        return reword.reword("Why?", self.server.url + "/v1/", "tiny", timeout)

    def assert_goes_on(self, cause: str, timeout: float = 10) -> None:
        self.assertEqual(self.ask(timeout), [])
        last_line = self.stderr.getvalue().splitlines()[-1]
        self.assertRegex(last_line, f"^going on without wordings: .*{cause}")

    def test_the_script_selects_with_wordings_or_without(self) -> None:
        arguments = "examples/pages", "--url", self.server.url + "/v1", "--model", "tiny"
        self.server.say("Fresnel lens")
        result = run("reword", "optics", *arguments)
        self.assertIn("also: 'Fresnel lens'", result.stderr)
        self.assertRegex(result.stdout, "^Source: .*\nTitle: .*Gathering the light")
        [(path, body)] = self.server.requests
        self.assertEqual((path, json.loads(body)["model"]), ("/v1/chat/completions", "tiny"))
        self.assertIn("optics", json.loads(body)["messages"][-1]["content"])
        self.assertNotIn(b"Fresnel", body)

        self.server.status = 500
        result = run("reword", "shipworm", *arguments)
        self.assertEqual(result.returncode, 0)
        self.assertIn("going on without wordings", result.stderr)
        self.assertIn("shipworm", result.stdout)

    def test_thinking_is_turned_off_unless_the_server_refuses_that(self) -> None:
        self.server.status = 400
        self.assert_goes_on("status 400")
        efforts = [json.loads(body).get("reasoning_effort") for _, body in self.server.requests]
        self.assertEqual(efforts, ["none", None])

    def test_a_model_that_only_thinks_is_named_as_the_cause(self) -> None:
        for key in "reasoning", "reasoning_content":
            reply = {"choices": [{"message": {"content": "", key: "Let me see"}}]}
            self.server.body = json.dumps(reply).encode()
            self.assert_goes_on("thinking")

    def test_untidy_replies_are_tidied(self) -> None:
        for content in [
            "ebb\nneap tide",
            'Here are two:\n\n1. "ebb"\n2) “neap tide”\n',
            "- **ebb**\r\n* `neap tide`\r\n---",
            "<think>\nPerhaps surge.\n</think>\nebb\nneap tide",
            "Perhaps surge.</think>ebb\nneap tide",
            '```json\n[\n  "ebb",\n  "neap tide"\n]\n```',
            "why?\nebb\nEBB\ndisable duplex printing\nneap tide",
        ]:
            with self.subTest(content):
                self.server.say(content)
                self.assertEqual(self.ask(), ["ebb", "neap tide"])
        self.assertEqual(self.stderr.getvalue(), "")
        self.assertEqual(doctest.testmod(reword), (0, 1))

    def test_only_the_first_lines_count(self) -> None:
        self.server.say("\n".join(f"tide {n}" for n in range(50)))
        self.assertEqual(self.ask(), ["tide 0", "tide 1", "tide 2"])

    def test_rubbish_gives_no_wordings(self) -> None:
        for content in None, "", 7, ["ebb"], "<think>\nPerhaps surge", "...\n1.", "ebb " * 100:
            with self.subTest(content):
                self.server.say(content)
                self.assert_goes_on("holds none")
        for self.server.body in b"", b"<html>", b"\xff", b"[]", b'{"choices": []}', b"null":
            self.assert_goes_on("not a chat completion")

    def test_a_server_that_is_down(self) -> None:
        self.server.shutdown()
        self.server.server_close()
        self.assert_goes_on("refused")

    def test_a_trickle_cannot_outlast_the_timeout(self) -> None:
        self.server.say("ebb")
        self.server.pause = 0.05
        self.assert_goes_on("no reply in 0.3 s", timeout=0.3)
        self.server.pause = 0

    def test_no_proxy_is_used_and_no_redirect_followed(self) -> None:
        other = self.enterContext(chat_server())
        self.server.status, self.server.location = 302, other.url
        with mock.patch.dict(os.environ, http_proxy=other.url, no_proxy="", NO_PROXY=""):
            self.assert_goes_on("status 302")
        self.assertEqual(other.requests, [])
