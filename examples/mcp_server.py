"""Let an agent search one folder, over the Model Context Protocol. Needs the `mcp` package.

    python -m examples.mcp_server examples/pages

Nothing is read until a tool is called. Each call then reads the files that are new or changed.
Only `--hybrid` sends text to a server, and only `--index` keeps any on disk.
"""

import argparse
import asyncio
import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import mcp.server
from mcp.types import ToolAnnotations
from pydantic import Field

if TYPE_CHECKING or ".examples." not in getattr(__spec__, "name", ""):
    from contextfilter import Note, Passage, Settings, select_passages
    from contextfilter_extras import Folder
else:  # This folder lies beside a vendored copy.
    from ..contextfilter import Note, Passage, Settings, select_passages
    from ..contextfilter_extras import Folder

if TYPE_CHECKING or hasattr(mcp.server, "FastMCP"):
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError
else:  # Version 2 renamed it.
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

MAX_READ_CHARS = 8_000
MAX_LIST_CHARS = 2_000  # for each list of `list_documents`
MAX_ENTRY_CHARS = 500


# ---- What the tools do --------------------------------------------------------------------------


class Library:
    """A folder as the agent sees it. All text comes from `Folder`, which leaves skipped files out.

    Each call of a `Folder` method looks at every file again, so make none for each passage.
    """

    def __init__(self, flags: argparse.Namespace, worker: "Worker") -> None:
        self.prefix = os.path.join(flags.folder, "")
        # Unlike Settings.from_env, this names no server unasked, whatever the environment holds.
        settings = Settings(
            mode="hybrid" if flags.hybrid else "contextual",
            embed=Settings.from_env(mode="hybrid").embed if flags.hybrid else None,
            query_prefix=flags.query_prefix,
            passage_prefix=flags.passage_prefix,
            passthrough_chars=0,
            allow_empty=True,
            measure=lambda context: len(context) - context.count(self.prefix) * len(self.prefix),
        )
        self.folder = Folder(
            flags.folder,
            index=flags.index,
            settings=settings,
            encoding=encoding(flags.encoding),
            include=flags.include,
            exclude=flags.exclude,
            convert=dict(converter(x, flags.convert_timeout, worker) for x in flags.convert),
            progress=worker.progress,
        )
        self.names: list[str] = []  # by `page_index`, as they last were

    def relative(self, url: str) -> str:
        return encodable(url.removeprefix(self.prefix))

    def sources(self) -> dict[str, dict[str, str]]:
        """Name each document by its URL, and where records share one, by a number too."""
        sources = self.folder.sources()
        urls = [self.relative(source["url"]) for source in sources]
        counts, uses = Counter(urls), Counter[str]()
        self.names = []
        for url in urls:
            name = url
            while name in counts and (name != url or counts[url] > 1):  # It is another's URL.
                uses[url] += 1
                name = f"{url} ({uses[url]})"
            self.names.append(name)
        return dict(zip(self.names, sources))

    def search(self, question: str, wordings: list[str], budget: int, within: list[str]) -> str:
        # A path starts at the folder. Any other name, or pattern of one, matches at any depth.
        globs = [self.prefix * ("/" in x or os.path.exists(self.prefix + x)) + x for x in within]
        selection = self.folder.select(question, also=wordings, budget=budget, within=globs)
        numbers = list({passage.page_index for passage in selection.passages})
        documents = dict(zip(numbers, self.folder.documents(numbers)))
        if any(self.names[n : n + 1] != [self.relative(x["url"])] for n, x in documents.items()):
            self.sources()
        if not all(is_from(p, documents[p.page_index]) for p in selection.passages):
            raise ValueError("the files changed during the search; ask again")
        ends = {number: section_ends(document) for number, document in documents.items()}
        passages = [
            self.cite(p, documents[p.page_index]["raw_content"], ends[p.page_index])
            for p in selection.passages
        ]
        notes = summarise(selection.notes)
        return as_json({"passages": passages, "unmatched": selection.unmatched, "notes": notes})

    def cite(self, passage: Passage, text: str, ends: list[int]) -> dict[str, object]:
        column = passage.start - text.rfind("\n", 0, passage.start)
        section_end = min((end for end in ends if end >= passage.end), default=passage.end)
        goes_on = section_end > passage.end
        citation = {
            "link": self.relative(passage.link),
            "title": passage.title,
            "section": " > ".join(passage.section),
            "line": passage.line,
            "column": column if column > MAX_READ_CHARS // 4 else None,  # Else `read` needs none.
            "last_line": passage.line + passage.text.count("\n"),
            "section_goes_on": goes_on,
            "section_last_line": text.count("\n", 0, section_end) + 1 if goes_on else None,
            "pdf_page": passage.pdf_page,
            "table_header": passage.header,
            "text": passage.text,
            "remarks": passage.remark,
            "also_in": list(map(self.relative, passage.also_in[:10])),
        }
        given = {key: x for key, x in citation.items() if x not in ("", [], None)}
        return {"source": self.names[passage.page_index], **given}

    def read(self, name: str, first: int, line: int, last: int, column: int) -> str:
        source = self.sources().get(name)  # It is only looked up, so it leads to no other file.
        if source is None:
            raise ValueError("there is no such source; give one exactly as search cited it")
        document = self.folder.document(self.names.index(name))
        if not source.items() <= document.items():
            raise ValueError("the files changed during the reading; ask again")
        lines = document["raw_content"].removesuffix("\n").split("\n")  # as `line` counts them
        if line > len(lines):
            raise ValueError(f"line must be from 1 to {len(lines)} in this source")
        if last < line:
            raise ValueError("last_line must not be less than line")
        return excerpt(lines, max(first, 1), line, last, column)

    def list_documents(self, containing: str, offset: int) -> str:
        def listing(entries: list[tuple[str, str]]) -> dict[str, object]:
            wanted = [x for x in entries if containing.casefold() in " ".join(x).casefold()]
            return part_of([(name, about[:MAX_ENTRY_CHARS]) for name, about in wanted], offset)

        documents = [(name, source["title"]) for name, source in self.sources().items()]
        skipped = [(self.relative(x.source or ""), x.message) for x in self.folder.skipped()]
        return as_json({"documents": listing(documents), "skipped": listing(skipped)})


def encoding(given: list[str]) -> str | dict[str, str]:
    by_glob = {x.rpartition("=")[0]: x.rpartition("=")[2] for x in given or ["UTF-8"]}
    if "" in by_glob and len(by_glob) > 1:
        raise ValueError("--encoding takes one NAME, or else each GLOB=NAME")
    return by_glob.get("", by_glob)


def is_from(passage: Passage, document: dict[str, str]) -> bool:
    text = document["raw_content"]
    return document["url"] == passage.url and text.startswith(passage.text, passage.start)


def section_ends(document: dict[str, str]) -> list[int]:
    """With no scorer, each section is a passage."""
    return [x.end for x in select_passages("all", [document], Settings(mode="none")).passages]


def summarise(notes: list[Note]) -> list[str]:
    """Return the first note of each kind. Those that every reply would repeat are cut short."""
    found = {note.code: note.message[:MAX_ENTRY_CHARS] for note in reversed(notes)}
    brief = {"file_skipped": "see list_documents", "page_skipped": "some documents have no text"}
    return [f"{code}: {brief.get(code, message)}" for code, message in found.items()]


def excerpt(lines: list[str], first: int, line: int, last: int, column: int) -> str:
    """Number the lines around a place. If they are too long, keep what is nearest to it."""
    numbered = [f"{n}: {text}\n" for n, text in enumerate(lines[first - 1 : last], first)]
    whole = "".join(numbered)
    place = sum(map(len, numbered[: line - first])) + min(column, len(lines[line - 1]))
    start = max(0, min(place - MAX_READ_CHARS // 2, len(whole) - MAX_READ_CHARS))
    end = start + MAX_READ_CHARS
    return ("[cut] " if start else "") + whole[start:end] + (" [cut]" if whole[end:] else "")


def part_of(entries: list[tuple[str, str]], offset: int) -> dict[str, object]:
    """Return as many entries from `offset` on as fit, and at least one."""
    lengths = accumulate(len(as_json(entry)) + 2 for entry in entries[offset:])
    end = offset + max(1, sum(length <= MAX_LIST_CHARS for length in lengths))
    part: dict[str, object] = {"count": len(entries), "shown": entries[offset:end]}
    if entries[end:]:
        part["next_offset"] = end
    # The start of a long list says little of the rest. A hundred pictures would hide one PDF.
    if entries[end:] and not offset:
        paths = [Path(name[:MAX_ENTRY_CHARS]) for name, _ in entries]
        part["folders"] = dict(Counter("/".join(x.parent.parts[:2]) for x in paths).most_common(30))
        part["suffixes"] = dict(Counter(x.suffix for x in paths).most_common(30))
    return part


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON and file names can hold but the protocol cannot."""
    return text.encode(errors="replace").decode()


# ---- Long work ----------------------------------------------------------------------------------


class Worker:
    """Does one job at a time in a thread, so that the client is answered during a long reading."""

    def __init__(self) -> None:
        self.pool, self.busy = ThreadPoolExecutor(1), threading.Lock()
        self.stop = threading.Event()  # of the job in hand
        self.status, self.is_closing = "", False

    def check(self) -> None:
        if self.stop.is_set() or self.is_closing:
            raise asyncio.CancelledError  # An Exception would count as the converter's failure.

    def progress(self, step: str, done: int, total: int) -> None:
        self.check()
        self.status = f"{step}: {done:,} of {total:,}" if total else step

    def work(self, job: Callable[[], Any], stop: threading.Event) -> Any:
        with self.busy:
            self.stop, self.status = stop, "working"
            return job()

    async def run(self, job: Callable[[], str], context: Any) -> str:
        stop, began = threading.Event(), time.monotonic()
        future = asyncio.wrap_future(self.pool.submit(self.work, job, stop))
        try:
            while not (await asyncio.wait([future], timeout=0.5))[0]:
                # The protocol wants a number that only rises, and each step counts from 0.
                await context.report_progress(time.monotonic() - began, message=self.status)
            return encodable(future.result())
        except ValueError as error:
            raise ToolError(encodable(str(error))) from None
        finally:  # also if the request is cancelled, or the input ends
            stop.set()
            future.cancel()

    def exit(self, status: int) -> None:
        """Let the job end its converter. A usual exit would wait for an embedder, or for input."""
        self.is_closing = True
        self.busy.acquire(timeout=1)
        os._exit(status)


def converter(option: str, seconds: float, worker: Worker) -> tuple[str, Callable[[bytes], str]]:
    """Wrap a program that prints the text of its input, or of the file that `{}` stands for."""
    glob, _, command = option.partition("=")
    if not (glob and (words := shlex.split(command))):
        raise ValueError("--convert takes GLOB=COMMAND")

    def convert(data: bytes) -> str:
        with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as out:
            path, deadline = Path(home, "input" + Path(glob).suffix), time.monotonic() + seconds
            path.write_bytes(data)
            filled = [word.replace("{}", str(path)) for word in words]
            with path.open("rb") as file:
                process = subprocess.Popen(filled, stdin=file, stdout=out, start_new_session=True)
            try:
                while process.poll() is None and time.monotonic() < deadline:
                    worker.check()
                    time.sleep(0.02)
            finally:
                with contextlib.suppress(OSError, AttributeError):  # Windows has no groups.
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.wait()
            if process.returncode:
                raise ValueError(f"{words[0]} failed, or took over {seconds:g} seconds")
            out.seek(0)
            return out.read().decode()

    vars(convert)["version"] = tuple(words)  # So it shares an index's text with the command line.
    return glob, convert


# ---- The protocol -------------------------------------------------------------------------------


def make_server(library: Library, worker: Worker) -> MCPServer:
    server = MCPServer("contextfilter", log_level="WARNING")
    hints = ToolAnnotations.model_validate({"readOnlyHint": True, "openWorldHint": False})
    tool = server.tool(annotations=hints, structured_output=False)

    @tool
    async def search(
        context: Context,  # type: ignore[type-arg]
        question: str,
        wordings: Annotated[list[str] | None, Field(max_length=10)] = None,
        budget: Annotated[int, Field(ge=200, le=40_000)] = 4_000,
        within: list[str] | None = None,
    ) -> str:
        """Find the passages of the user's documents that answer a question, best first.

        Words count for much. So give the `question` as it was asked, and in `wordings` always say
        it again in two or three ways, in the words that the manual is likely to use: its technical
        terms, and the names of options or commands. `budget` is roughly the most characters to
        return. `within` limits the search to some files, folders or globs.

        Give the user a passage's `link`, and heed its `remarks`. If `section_goes_on`, the answer
        may too: `read` from its `last_line` to its `section_last_line`. `also_in` links to copies
        of its text. `unmatched` lists the question's words that no document holds: try others.
        """
        arguments = question, wordings or [], budget, within or []
        return await worker.run(lambda: library.search(*arguments), context)

    @tool
    async def read(
        context: Context,  # type: ignore[type-arg]
        source: str,
        line: Annotated[int, Field(ge=1)],
        around: Annotated[int, Field(ge=0, le=200)] = 20,
        last_line: int | None = None,
        column: Annotated[int, Field(ge=1)] = 1,
    ) -> str:
        """Show a document's `line` and `around` lines on each side, or from `line` to `last_line`.

        Copy `source`, `line` and any `column` from a citation. Long output is marked [cut]: ask
        for another line or column to see more.
        """
        first, last = (line - around, line + around) if last_line is None else (line, last_line)
        return await worker.run(lambda: library.read(source, first, line, last, column), context)

    @tool
    async def list_documents(
        context: Context,  # type: ignore[type-arg]
        containing: str = "",
        offset: Annotated[int, Field(ge=0)] = 0,
    ) -> str:
        """List the documents as [source, title], and the files that were skipped as [name, why].

        `containing` keeps the entries with that text, in any case. A long list is cut, and
        counted by `folders` and `suffixes`: give its `next_offset` as `offset` to see more of it.
        """
        return await worker.run(lambda: library.list_documents(containing, offset), context)

    return server


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a folder to an agent, over stdio.")
    add = parser.add_argument
    add("folder")
    add("--index", metavar="FILE", help="keep what was read here, for later runs")
    add("--hybrid", action="store_true", help="also search by meaning, with EMBEDDING's server")
    for name in "include", "exclude", "convert", "encoding":
        add(f"--{name}", action="append", default=[], help="as contextfilter.py takes it")
    add("--convert-timeout", metavar="SECONDS", type=float, default=60)
    for name in "query", "passage":
        add(f"--{name}-prefix", default="", help="for the embedder")
    flags, worker = parser.parse_args(), Worker()
    if not os.path.isdir(flags.folder):
        parser.error(f"{flags.folder} is not a folder")
    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & vars(signal).keys():
        signal.signal(getattr(signal, name), lambda number, _: worker.exit(128 + number))
    try:
        make_server(Library(flags, worker), worker).run()
    except ValueError as error:
        parser.error(str(error))
    worker.exit(0)


if __name__ == "__main__":
    main()
