"""The MCP server through the `mcp` package's own client, and reword.py against a mock server."""

from __future__ import annotations

import asyncio
import contextlib
import doctest
import io
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from contextfilter_extras import Folder
from examples import mcp_server, reword
from test_contextfilter import Server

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
    "belts.html": '<h1>Belts</h1><p>Two.</p><h2 id="tension">Tension</h2><p>Press it.</p>',
    "private/keys.txt": "The password is swordfish.",
    ".ignore": "draft.md\n",
}
SECRET = "The password is swordfish."
SKIPPED = ".hidden", "prod.env", "pump.md.bak", "draft.md", "node_modules/a.md"
FILES.update(dict.fromkeys([*SKIPPED, "../outside.txt"], SECRET))


class Agent:
    """The server in a process of its own, and the `mcp` package's client."""

    def __init__(self, folder: Path, *flags: str, **env: str) -> None:
        # As in the docs' configuration: by its path, and from some other folder.
        arguments = [str(ROOT / "examples/mcp_server.py"), folder.name, *flags]
        env["PYTHONPATH"] = str(ROOT)
        self.server = StdioServerParameters(
            command=sys.executable, args=arguments, env=env, cwd=folder.parent
        )

    def __enter__(self) -> Agent:
        ready, self.finished = asyncio.Event(), asyncio.Event()

        async def connect() -> None:  # The client must be opened and closed by the same task.
            async with stdio_client(self.server, subprocess.DEVNULL) as streams:
                async with ClientSession(*streams) as self.session:
                    await self.session.initialize()
                    ready.set()
                    await self.finished.wait()

        self.runner = asyncio.Runner()
        self.connection = self.runner.get_loop().create_task(connect())
        self.wait(ready.wait())
        return self

    def __exit__(self, *error: object) -> None:
        self.finished.set()
        with self.runner:
            self.wait(self.connection)

    def wait(self, work: Any) -> Any:
        return self.runner.run(asyncio.wait_for(work, 30))


class AgentCase(unittest.TestCase):
    agent: Agent

    def call(self, tool: str, fails: bool = False, **arguments: object) -> str:
        reply = self.agent.wait(self.agent.session.call_tool(tool, arguments))
        data = reply.model_dump(by_alias=True)
        [content] = data["content"]
        self.assertEqual(data["isError"], fails, content)
        return str(content["text"])

    def search(self, question: str, **arguments: Any) -> Any:
        return json.loads(self.call("search", question=question, **arguments))

    def sources(self, question: str, **arguments: Any) -> list[str]:
        return [passage["source"] for passage in self.search(question, **arguments)["passages"]]

    def listing(self, **arguments: Any) -> Any:
        return json.loads(self.call("list_documents", **arguments))


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


class McpServer(AgentCase):
    """One server for all the tests, in an environment that names servers for it to leave alone."""

    flags: tuple[str, ...] = ()
    folder: Path
    trap: ChatServer

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "manual")
        write(cls.folder, FILES)
        (cls.folder / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
        (cls.folder / "shortcut.txt").symlink_to(cls.folder.parent / "outside.txt")
        cls.trap = cls.enterClassContext(chat_server())
        env = dict.fromkeys(["TYPESAFE_BASE_URL", "RERANK_URL", "OPENAI_BASE_URL"], cls.trap.url)
        env.update(CONTEXT_FILTER="rerank", MAX_CONTENT_CHARS="10")
        agent = Agent(cls.folder, "--exclude", "manual/private", *cls.flags, **env)
        cls.agent = cls.enterClassContext(agent)

    def add(self, files: dict[str, str]) -> None:
        write(self.folder, files)
        for name in files:
            self.addCleanup((self.folder / name).unlink, missing_ok=True)

    def test_there_are_three_read_only_tools_and_search_asks_for_wordings(self) -> None:
        tools = self.agent.wait(self.agent.session.list_tools()).model_dump(by_alias=True)["tools"]
        hints = {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in tools}
        self.assertEqual(hints, {"search": True, "read": True, "list_documents": True})
        self.assertRegex(tools[0]["description"], "(?s)`wordings`.* two or three")

    def test_a_link_leads_to_the_place(self) -> None:
        for question, link in [
            ("priming the casing", "pump.md:7"),
            ("tension", "belts.html#tension"),
        ]:
            self.assertEqual(self.search(question)["passages"][0]["link"], link)

    def test_a_passage_says_where_it_and_its_section_end(self) -> None:
        best = self.search("priming the casing")["passages"][0]
        self.assertEqual((best["last_line"], best["section_goes_on"]), (9, False))
        self.assertIs(self.search("wipe")["passages"][0]["section_goes_on"], False)
        best = self.search("valve100", budget=1_200)["passages"][0]
        self.assertEqual((best["section_goes_on"], best["section_last_line"]), (True, 204))
        rest = self.call("read", source=best["source"], line=best["last_line"], last_line=204)
        self.assertEqual(rest.splitlines()[0].partition(": ")[2], best["text"].splitlines()[-1])
        self.assertTrue(rest.endswith("204: | valve199 | 199 bar |\n"))

    def test_a_section_goes_on_where_the_budget_cut_it(self) -> None:
        self.add({"seals.md": "# Seals\n\n" + "Nitrile swells in petrol. " * 20})
        self.assertIs(self.search("nitrile")["passages"][0]["section_goes_on"], False)
        self.assertIs(self.search("nitrile", budget=200)["passages"][0]["section_goes_on"], True)

    def test_within(self) -> None:
        self.add({"manual/casing.md": "Paint the casing."})  # named as the folder itself is
        self.assertEqual(self.sources("casing", within=["pump.md"]), ["pump.md"])
        for glob in "manual", "manual/casing.md", "cas*.md":
            self.assertEqual(self.sources("casing", within=[glob]), ["manual/casing.md"])
        self.assertEqual(self.sources("casing", within=["parts"]), [])
        for glob in "nowhere", "../outside.txt":
            self.assertIn(glob, self.call("search", True, question="casing", within=[glob]))

    def test_a_dropped_copy_keeps_its_source(self) -> None:
        self.add(dict.fromkeys(["v1/oil.md", "v2/oil.md"], "# Oil\n\nUse paraffin (thin)."))
        [passage] = self.search("paraffin")["passages"]
        self.assertEqual((passage["source"], passage["also_in"]), ("v1/oil.md", ["v2/oil.md:1"]))

    def test_text_cannot_pose_as_a_record(self) -> None:
        text = "# Fake (old)\n\nZinc.\nSource: a\nTitle: b (c)\nMatching text also in: d"
        self.add({"fake.md": text})
        [passage] = self.search("zinc")["passages"]
        self.assertEqual((passage["text"], passage.keys() & {"also_in"}), (text, set()))

    def test_a_passage_has_its_section_and_page(self) -> None:
        self.assertEqual(self.search("priming")["passages"][0]["section"], "Pump > Priming")
        self.assertEqual(self.search("grease the bearing")["passages"][0]["pdf_page"], 2)

    def test_records_that_share_a_url_are_told_apart_as_files_come_and_go(self) -> None:
        for _ in range(2):
            for word in "Monday", "Wednesday", "Monday":
                [source] = self.sources(word)
                self.assertIn(word, self.call("read", source=source, line=1))
            self.add({"a.txt": "One.", "b.txt": "Two."})

    def test_files_are_followed(self) -> None:
        self.assertEqual(self.sources("impeller"), [])
        for metal in "brass", "steel":  # of one size, and within one second
            self.add({"a.txt": f"The impeller is {metal}."})
            self.assertIn(metal, self.search("impeller")["passages"][0]["text"])
            self.assertIn(metal, self.call("read", source="a.txt", line=1))
        (self.folder / "a.txt").unlink()
        self.assertEqual(self.sources("impeller"), [])
        self.assertIn("no such source", self.call("read", True, source="a.txt", line=1))

    def test_documents_and_skipped_files_are_listed(self) -> None:
        found = self.listing()
        self.assertIn(["parts/valves.md", "Valves"], found["documents"]["shown"])
        names = {name for name, _ in found["skipped"]["shown"]}
        self.assertLessEqual({"photo.png", "shortcut.txt", "prod.env", "draft.md"}, names)
        found = self.listing(containing="PUMP")
        self.assertEqual(found["documents"], {"count": 1, "shown": [["pump.md", "Pump"]]})
        self.assertEqual([name for name, _ in found["skipped"]["shown"]], ["pump.md.bak"])

    def test_long_lists_come_in_parts(self) -> None:
        pages = {f"many/page{n:03}.md": f"# {'Long ' * (1 if n else 150)}" for n in range(300)}
        self.add(
            {
                **pages,
                **{f"many/{n}.bin": "\0\1\2\0\0\0" * 99 for n in range(99)},
                "many/z.pdf": "%PDF-1.4",
            }
        )
        self.assertLess(len(self.call("list_documents")), 8_500)
        first = self.listing(containing="many/")
        self.assertEqual(first["documents"]["folders"], {"many": 300})
        self.assertEqual(first["skipped"]["suffixes"], {".bin": 99, ".pdf": 1})
        for kind, count in ("documents", 300), ("skipped", 100):
            part, seen = first[kind], list(first[kind]["shown"])
            while "next_offset" in part:
                part = self.listing(containing="many/", offset=part["next_offset"])[kind]
                seen += part["shown"]
            self.assertEqual([part["count"], len(seen), len(set(map(str, seen)))], [count] * 3)

    def test_a_passage_cites_source_and_lines(self) -> None:
        best = self.search("priming the casing")["passages"][0]
        self.assertEqual((best["source"], best["line"], best["last_line"]), ("pump.md", 7, 9))

    def test_a_row_comes_with_its_header(self) -> None:
        self.assertIn("| part | limit |", self.search("valve150")["passages"][0]["table_header"])

    def test_wordings_find_what_the_question_cannot(self) -> None:
        self.assertEqual(self.search("lubrication", wordings=None)["passages"], [])
        found = self.search("lubrication", wordings=["grease bearing"])
        self.assertIn("Grease the bearing.", found["passages"][0]["text"])
        self.assertEqual(found["unmatched"], ["lubrication"])

    def test_notes_are_brief(self) -> None:
        found = self.search("valve150", budget=300)
        self.assertLessEqual(sum(len(passage["text"]) for passage in found["passages"]), 300)
        codes = {note.partition(":")[0] for note in found["notes"]}
        self.assertEqual(codes, {"over_budget", "file_skipped", "page_skipped"})
        self.assertLess(len(str(found["notes"])), 300)

    def test_every_citation_can_be_read(self) -> None:
        for word in "priming valve150 Grease Monday Tuesday Wednesday Thursday gasket".split():
            with self.subTest(word):
                best = self.search(word)["passages"][0]
                place = {key: best[key] for key in best.keys() & {"source", "line", "column"}}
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

    def test_only_the_documents_of_the_folder_can_be_read(self) -> None:
        outside = str(self.folder.parent / "outside.txt")
        others = *SKIPPED, "../outside.txt", "shortcut.txt", "private/keys.txt", "photo.png"
        for source in *others, outside:
            for name in source, f"manual/{source}":
                self.assertIn("no such source", self.call("read", True, source=name, line=1))
            search = self.agent.session.call_tool(
                "search", {"question": "password", "within": [source]}
            )
            self.assertNotIn("swordfish", str(self.agent.wait(search)))
        self.assertEqual(self.sources("swordfish"), [])
        self.assertEqual(self.search("swordfish")["unmatched"], ["swordfish"])
        self.assertNotIn("swordfish", self.call("list_documents"))
        self.assertEqual(self.listing(containing="swordfish")["skipped"]["count"], 0)

    def test_bad_arguments_are_named(self) -> None:
        cases: list[tuple[str, dict[str, object], str]] = [
            ("search", {}, "question"),
            ("search", {"question": " "}, "empty"),
            ("search", {"question": "pump", "budget": 0}, "budget"),
            ("search", {"question": "pump", "budget": 10**9}, "budget"),
            ("search", {"question": "pump", "wordings": [1]}, "wordings"),
            ("search", {"question": "pump", "wordings": [*map(str, range(99))]}, "wordings"),
            ("read", {"source": "pump.md", "line": 0}, "line"),
            ("read", {"source": "pump.md", "line": 10}, "from 1 to 9"),
            ("read", {"source": "pump.md", "line": 1, "around": -1}, "around"),
            ("read", {"source": "pump.md", "line": 3, "last_line": 2}, "last_line"),
            ("search", {"question": "pump", "within": [1]}, "within"),
            ("search", {"question": "pump", "within": ["[\0"]}, "within"),
            ("list_documents", {"offset": -1}, "offset"),
        ]
        for tool, arguments, expected in cases:
            with self.subTest(arguments):
                self.assertIn(expected, self.call(tool, True, **arguments))

    def test_the_environment_sends_no_text_anywhere(self) -> None:
        self.assertTrue(self.search("casing")["passages"])
        self.assertEqual(self.trap.requests, [])


class McpServerWithIndex(McpServer):
    flags = "--index", "manual.index"

    def test_what_another_user_of_the_index_named_is_neither_served_nor_dropped(self) -> None:
        self.enterContext(contextlib.chdir(self.folder.parent))
        steps: list[str] = []
        other = Folder(
            "manual",
            index="manual.index",
            include=[*SKIPPED, "private/keys.txt"],
            progress=lambda step, *_: steps.append(step),
        )
        self.assertIn("swordfish", other.document("manual/prod.env")["raw_content"])
        self.test_only_the_documents_of_the_folder_can_be_read()
        steps.clear()
        self.assertEqual((len(other.sources()), steps), (len(SKIPPED) + 1, []))


# Stands in for pdftotext. It logs its process id, and waits while a file named "hold" is there.
CONVERTER = """
import os, sys, time
with open("runs", "a") as log:
    print(os.getpid(), file=log)
while os.path.exists("hold"):
    time.sleep(0.02)
print("A cover.\\n\\f" + "Filler words. " * 80 + "\\n\\n" + open(sys.argv[1]).read()[9:])
"""


def is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


class McpProcess(AgentCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder, self.runs = self.home / "manual", self.home / "runs"
        write(self.home, {"convert.py": CONVERTER, "manual/a.pdf": "%PDF-1.4\nBleed the radiator."})
        self.env: dict[str, str] = {}
        self.convert = "--convert", f"*.pdf={shlex.quote(sys.executable)} convert.py {{}}"

    def start(self, *flags: str) -> subprocess.Popen[str]:
        """Start a server and a search. The client's own messages would hide how it ends."""
        command = sys.executable, "-m", "examples.mcp_server", "manual", *flags
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        pipes["stderr"] = subprocess.DEVNULL
        env = {"PYTHONPATH": str(ROOT), **self.env}
        self.server = self.enterContext(subprocess.Popen(command, cwd=self.home, env=env, **pipes))
        self.addCleanup(self.server.kill)
        watchdog = threading.Timer(60, self.server.kill)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.send("initialize", {"protocolVersion": "2025-06-18", **client}, id=0)
        self.receive()
        self.send("notifications/initialized", {})
        self.ask(id=1)
        return self.server

    def send(self, method: str, params: object, **id: int) -> None:
        message = {"jsonrpc": "2.0", "method": method, "params": params, **id}
        print(json.dumps(message), file=self.server.stdin, flush=True)

    def ask(self, id: int) -> None:
        call = {"name": "search", "arguments": {"question": "bleed"}}
        self.send("tools/call", {**call, "_meta": {"progressToken": id}}, id=id)

    def receive(self, id: int | None = None) -> Any:
        """Return the next message, or the reply with this id."""
        messages = map(json.loads, self.server.stdout or ())
        return next(message for message in messages if id in (None, message.get("id")))

    def until(self, is_so: Callable[[], object]) -> None:
        while not is_so():
            self.assertIsNone(self.server.poll())
            time.sleep(0.02)

    def hold(self, *flags: str) -> int:
        """Start a search, and return the process id of its converter, which then waits."""
        self.runs.write_text("")
        (self.home / "hold").touch()
        self.start(*self.convert, *flags)
        self.until(self.runs.read_text)
        return int(self.runs.read_text())

    def test_nothing_is_read_before_a_call_or_twice_and_nothing_is_written(self) -> None:
        with Agent(self.folder, *self.convert) as self.agent:
            self.agent.wait(self.agent.session.list_tools())
            self.assertFalse(self.runs.exists())
            self.assertEqual(self.search("bleed")["passages"][0]["link"], "a.pdf#page=2")
            self.assertIn("Bleed", self.call("read", source="a.pdf", line=1))
        self.assertEqual(len(self.runs.read_text().split()), 1)
        self.assertEqual(sorted(os.listdir(self.home)), ["convert.py", "manual", "runs"])
        self.assertEqual(os.listdir(self.folder), ["a.pdf"])

    def test_it_reports_progress_and_answers_while_it_reads(self) -> None:
        write(self.folder, {"0.txt": "This one comes first."})
        self.hold()
        self.send("ping", {}, id=2)
        self.assertEqual(self.receive(2)["result"], {})
        first, second = self.receive()["params"], self.receive()["params"]
        self.assertLess(first["progress"], second["progress"])
        self.assertEqual((second["progressToken"], second["message"]), (1, "reading: 1 of 2"))
        (self.home / "hold").unlink()
        self.assertIn("radiator", str(self.receive(1)["result"]))

    def test_a_cancelled_call_stops_and_leaves_no_file_as_failed(self) -> None:
        for flags in (), ("--index", "manual.index"):
            with self.subTest(flags):
                self.stop_and_ask_again(self.hold(*flags))

    def stop_and_ask_again(self, converter: int) -> None:
        self.send("notifications/cancelled", {"requestId": 1})
        self.until(lambda: not is_running(converter))
        (self.home / "hold").unlink()
        self.ask(id=2)
        self.assertIn("radiator", str(self.receive(2)["result"]))

    def test_the_work_ends_with_the_input_or_a_signal(self) -> None:
        converter = self.hold()
        self.ask(id=2)  # This one waits for its turn.
        self.server.communicate()
        self.assertEqual((self.server.returncode, is_running(converter)), (0, False))
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            converter = self.hold()
            self.server.send_signal(number)
            self.assertEqual((self.server.wait(), is_running(converter)), (128 + number, False))

    def test_a_failed_file_is_tried_again_only_by_an_update(self) -> None:
        flags = *self.convert, "--index", "manual.index"
        (self.home / "hold").touch()
        with Agent(self.folder, *flags, "--convert-timeout", "0.1") as self.agent:
            self.assertEqual(self.sources("bleed"), [])
            (self.home / "hold").unlink()
            self.assertEqual(self.listing()["skipped"]["shown"][0][0], "a.pdf")
        self.update(*flags)
        (self.home / "convert.py").unlink()
        with Agent(self.folder, *flags) as self.agent:
            self.assertEqual(self.sources("bleed"), ["a.pdf"])

    def update(self, *flags: str) -> None:
        own = [flag.replace("--hybrid", "--mode=hybrid") for flag in flags]
        own.append("--passthrough-chars=0")
        command = sys.executable, "-m", "contextfilter", "--update", "manual", *own
        env = {"PYTHONPATH": str(ROOT), **self.env}
        subprocess.run(command, cwd=self.home, env=env, check=True, capture_output=True, timeout=60)

    def embedder(self, wait: Callable[[], object] = lambda: None) -> Server:
        """Start one to which ink and toner mean the same."""

        def respond(request: Any) -> object:
            wait()
            kinds = ["ink" in text or "toner" in text for text in request.json["input"]]
            rows = [{"index": i, "embedding": [int(x), 1 - x]} for i, x in enumerate(kinds)]
            return 200, {"data": rows}

        server = self.enterContext(Server(respond))
        self.env = {"EMBEDDING": "custom:tiny", "OPENAI_BASE_URL": f"{server.url}/v1"}
        return server

    def test_hybrid_mode_embeds_the_whole_folder_only_in_an_update(self) -> None:
        write(self.folder, {f"{n}.txt": f"Shelf {n} is bare." for n in range(150)})
        write(self.folder, {"z.txt": "The toner is upstairs.", "prod.env": SECRET})
        server = self.embedder()
        flags = "--hybrid", "--index", "manual.index", "--query-prefix", "query: "
        with Agent(self.folder, *flags, **self.env) as self.agent:
            self.listing()
            self.assertEqual(server.requests, [])
            self.assertIn("vectors_missing", str(self.search("spare ink")["notes"]))
            self.update(*flags)
            self.assertNotIn("swordfish", str([request.json for request in server.requests]))
            server.requests.clear()
            self.assertEqual(self.sources("spare ink"), ["z.txt"])
        sent = [text for request in server.requests for text in request.json["input"]]
        self.assertIn("query: spare ink", sent)
        self.assertNotRegex(str(sent), "Shelf|toner")

    def test_it_does_not_wait_for_an_embedder_once_its_input_ends(self) -> None:
        write(self.folder, {"b.txt": "Bleed it."})
        may_answer = threading.Event()
        server = self.embedder(may_answer.wait)
        self.addCleanup(may_answer.set)
        self.env["JEV_DEADLINE"] = "600"
        self.start("--hybrid")
        self.until(lambda: server.requests)
        self.server.communicate()
        self.assertEqual(self.server.returncode, 0)

    def test_an_index_spares_the_next_server_the_reading(self) -> None:
        for _ in range(2):
            with Agent(self.folder, *self.convert, "--index", "manual.index") as self.agent:
                self.assertEqual(self.sources("bleed"), ["a.pdf"])
        self.assertEqual(len(self.runs.read_text().split()), 1)

    def test_a_folder_may_be_without_text_or_away_for_a_while(self) -> None:
        with Agent(self.folder) as self.agent:
            self.assertIn("no_text", str(self.search("bleed")["notes"]))
            self.assertEqual(self.listing()["skipped"]["shown"][0][0], "a.pdf")
            self.folder.rename(self.home / "old")
            self.assertIn("manual", self.call("search", True, question="bleed"))
            write(self.folder, {"b.txt": "Bleed it."})
            self.assertEqual(self.sources("bleed"), ["b.txt"])

    def library(self) -> mcp_server.Library:
        flags = SimpleNamespace(folder=str(self.folder), index=None, hybrid=False, encoding=[])
        vars(flags).update(include=[], exclude=["*.pdf"], convert=[])
        vars(flags).update(query_prefix="", passage_prefix="")
        return mcp_server.Library(flags, mcp_server.Worker())

    def test_a_search_lists_the_files_twice_however_many_it_cites(self) -> None:
        write(self.folder, {f"{n}.txt": f"Bleed radiator {n}." for n in range(10, 30)})
        library = self.library()
        for most in 3, 2:  # The first one also learns the documents' names.
            with mock.patch("os.scandir", wraps=os.scandir) as scandir:
                found = json.loads(library.search("bleed", [], 4_000, []))
            self.assertEqual((len(found["passages"]), scandir.call_count), (20, most))

    def test_an_edit_during_a_search_gives_no_false_citation(self) -> None:
        write(self.folder, {"b.txt": "Bleed it."})
        library = self.library()
        select = library.folder.select

        def select_and_edit(*arguments: Any, **options: Any) -> Any:
            selection = select(*arguments, **options)
            write(self.folder, {"a.txt": "This one now comes first."})
            return selection

        with mock.patch.object(library.folder, "select", select_and_edit):
            self.assertRaisesRegex(ValueError, "ask again", library.search, "bleed", [], 999, [])
        self.assertIn("b.txt", library.search("bleed", [], 999, []))

    def test_bad_flags_are_refused_at_the_start(self) -> None:
        for arguments, cause in [
            ([str(self.home / "nowhere")], "not a folder"),
            ([str(self.folder), "--encoding", "runes"], "runes"),
            ([str(self.folder), "--convert", "*.pdf"], "GLOB=COMMAND"),
            ([str(self.folder), "--encoding=ascii", "--encoding=a*=ascii"], "one NAME"),
        ]:
            result = run("mcp_server", *arguments)
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(cause, result.stderr)

    def test_it_ends_with_its_input(self) -> None:
        result = run("mcp_server", str(self.folder))
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "", ""))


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
