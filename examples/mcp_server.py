"""Let an agent search one folder, over the Model Context Protocol. Needs the `mcp` package.

    python -m examples.mcp_server examples/pages

Nothing is read until a tool is called. Each call then reads the files that are new or changed.
No server is ever called, and nothing is written but the index, if one is named.
"""

import argparse
import asyncio
import json
import os
import queue
import re
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Any

import mcp.server
from mcp.types import ToolAnnotations
from pydantic import Field

from contextfilter import Note, Passage, Settings, select_passages
from contextfilter_extras import Folder
from contextfilter_extras.command.reading_flags import add_reading_flags, reading_options
from contextfilter_extras.command.signals import exit_on_signals

if TYPE_CHECKING or hasattr(mcp.server, "FastMCP"):
    from mcp.server.fastmcp import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError
else:  # Version 2 renamed it.
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

MAX_BUDGET = 40_000
MAX_READ_CHARS = 8_000
MAX_LIST_CHARS = 2_000  # for each list of `list_documents`
MAX_ENTRY_CHARS = 500
COUNTED = {"file_skipped": "not searched; see list_documents", "page_skipped": "with no text"}

Page = dict[str, str]


# ---- What the tools do --------------------------------------------------------------------------


class Library:
    """A folder as the agent sees it, with every name relative to that folder."""

    def __init__(self, flags: argparse.Namespace) -> None:
        self.prefix = os.path.join(flags.folder, "")
        # Unlike Settings.from_env, this names no server, whatever the environment holds.
        settings = Settings(
            mode="contextual",
            passthrough_chars=0,
            allow_empty=True,
            measure=lambda context: len(self.relative(context)),
        )
        self.folder = Folder.from_options(
            [flags.folder], reading_options(flags), index=flags.index, settings=settings
        )
        self.ends: dict[tuple[str, int], list[int]] = {}

    def relative(self, message: str) -> str:
        return re.sub(r"(?<![^\s('])" + re.escape(self.prefix), "", message)

    def names(self, sources: list[Page]) -> list[str]:
        """Give each document a name of its own, in order. A file's records may share a URL."""
        names: dict[str, None] = {}
        uses: Counter[str] = Counter()
        for source in sources:
            name = url = encodable(source["url"].removeprefix(self.prefix)) or "unnamed"
            while name in names:
                uses[url] += 1
                name = f"{url} ({uses[url] + 1})"
            names[name] = None
        return list(names)

    def search(self, question: str, wordings: list[str], budget: int, within: list[str]) -> str:
        # A path starts at the folder. Any other name, or pattern of one, matches at any depth.
        globs = [self.prefix * ("/" in x or os.path.exists(self.prefix + x)) + x for x in within]
        selection = self.folder.select(question, also=wordings, budget=budget, within=globs)
        sources = self.folder.sources()
        documents = {n: self.folder.document(n) for n in {p.page_index for p in selection.passages}}
        if not all(is_from(p, documents.get(p.page_index)) for p in selection.passages):
            raise ValueError("the files changed during the search; ask again")
        names = self.names(sources)
        ends = {number: self.section_ends(document) for number, document in documents.items()}
        # The context has a record for each passage, and no other line that starts so.
        records = re.split(r"(?m)^Source: ", selection.context)[1:]
        passages = []
        for passage, record in zip(selection.passages, records):
            number = passage.page_index
            citation = {
                "source": names[number],
                "link": passage.link.removeprefix(self.prefix),
                **cite(passage, documents[number]["raw_content"], ends[number]),
                **additions(passage, self.relative(record)),
            }
            passages.append({key: x for key, x in citation.items() if x not in ("", None)})
        notes = [self.relative(note) for note in summarise(selection.notes)]
        return as_json({"passages": passages, "unmatched": selection.unmatched, "notes": notes})

    def read(self, source: str, first: int, line: int, last: int, column: int) -> str:
        # The name is only looked up, so it cannot lead to any other file.
        sources = self.folder.sources()
        names = self.names(sources)
        if source not in names:
            raise ValueError("there is no such source; give one exactly as search cited it")
        number = names.index(source)
        document = self.folder.document(number)
        if any(document[key] != sources[number][key] for key in ("url", "title")):
            raise ValueError("the files changed during the reading; ask again")
        # `splitlines` would split at more.
        lines = document["raw_content"].removesuffix("\n").split("\n")
        if line > len(lines):
            raise ValueError(f"line must be from 1 to {len(lines)} in this source")
        if last < line:
            raise ValueError("last_line must not be less than line")
        return excerpt(lines, max(first, 1), line, last, column)

    def list_documents(self, containing: str, offset: int) -> str:
        def is_wanted(*texts: str) -> bool:
            return any(containing.casefold() in text.casefold() for text in texts)

        sources = self.folder.sources()
        named = zip(self.names(sources), sources)
        found = {n: x["title"][:MAX_ENTRY_CHARS] for n, x in named if is_wanted(n, x["title"])}
        notes = [Note(note.code, self.relative(note.message)) for note in self.folder.refresh()]
        notes = [note for note in notes if is_wanted(note.message)]
        documents, skipped = part_of([*found.items()], offset), part_of(messages(notes), offset)
        # The start of a long list says little of the rest. A hundred pictures would hide one PDF.
        if "next_offset" in documents and not offset:
            documents["folders"] = count_by_folder(list(found))
        if "next_offset" in skipped and not offset:
            causes = [Note(x.code, self.relative(x.message)) for x in self.folder.causes]
            skipped["causes"] = part_of(messages(causes), 0)["shown"]
        return as_json({"documents": documents, "skipped": skipped})

    def section_ends(self, document: Page) -> list[int]:
        """Return where each section's text ends. With no scorer, each one is a passage."""
        key = document["url"], hash(document["raw_content"])
        if key not in self.ends:  # It takes most of a search's time, in a long PDF.
            sections = select_passages("all", [document], Settings(mode="none")).passages
            self.ends[key] = sorted(section.end for section in sections)
        return self.ends[key]


def is_from(passage: Passage, document: Page | None) -> bool:
    if document is None or document["url"] != passage.url:
        return False
    return document["raw_content"].startswith(passage.text, passage.start)


def cite(passage: Passage, text: str, ends: list[int]) -> dict[str, object]:
    column = passage.start - text.rfind("\n", 0, passage.start)
    section_end = next((end for end in ends if end >= passage.end), passage.end)
    goes_on = section_end > passage.end
    return {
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
    }


def additions(passage: Passage, record: str) -> dict[str, str]:
    """Return what only its record says: remarks after the title, and who else has the text."""
    lines = record.rstrip("\n").split("\n")
    brackets = re.search(r"\(([^()]+)\)$", lines[1])
    names = " ".join([passage.title, *passage.section])
    also_in = re.fullmatch("Matching text also in: (.*)", lines[-1])
    return {
        "remarks": brackets[1] if brackets and brackets[0] not in names else "",
        "also_in": also_in[1] if also_in else "",
    }


def summarise(notes: list[Note]) -> list[str]:
    """Return one line for each kind of note. Those that every reply would repeat are counted."""
    counts = Counter(note.code for note in notes)
    first = {note.code: note.message[:MAX_ENTRY_CHARS] for note in reversed(notes)}
    lines = []
    for code, count in counts.items():
        if code in COUNTED:
            lines.append(f"{code}: {count:,} {COUNTED[code]}")
        else:
            more = f" (and {count - 1:,} more)" if count > 1 else ""
            lines.append(f"{code}: {first[code]}{more}")
    return lines


def excerpt(lines: list[str], first: int, line: int, last: int, column: int) -> str:
    """Number the lines around a place. If they are too long, keep what is nearest to it."""
    numbered = [f"{n}: {text}\n" for n, text in enumerate(lines[first - 1 : last], first)]
    whole = "".join(numbered)
    place = sum(map(len, numbered[: line - first])) + min(column, len(lines[line - 1]))
    start = max(0, min(place - MAX_READ_CHARS // 2, len(whole) - MAX_READ_CHARS))
    end = start + MAX_READ_CHARS
    return ("[cut] " if start else "") + whole[start:end] + (" [cut]" if whole[end:] else "")


def messages(notes: list[Note]) -> list[str]:
    return [note.message[:MAX_ENTRY_CHARS] for note in notes]


def count_by_folder(names: list[str]) -> dict[str, int]:
    """Count the documents in and below each folder, as many levels down as fit."""
    best: dict[str, int] = {}
    for depth in range(1, 10):
        counts = Counter("/".join(name.split(os.sep)[:-1][:depth]) or "." for name in names)
        if len(as_json(counts)) <= MAX_LIST_CHARS:
            best = counts
    return best


def part_of(entries: list[Any], offset: int) -> dict[str, object]:
    """Return as many entries from `offset` on as fit, and at least one."""
    lengths = accumulate(len(as_json(entry)) + 2 for entry in entries[offset:])
    end = offset + max(1, sum(length <= MAX_LIST_CHARS for length in lengths))
    more = {"next_offset": end} if entries[end:] else {}
    return {"count": len(entries), "shown": entries[offset:end], **more}


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON and file names can hold but the protocol cannot."""
    return text.encode(errors="replace").decode()


# ---- The protocol -------------------------------------------------------------------------------

Jobs = queue.SimpleQueue[tuple[Callable[[], str], Future[str]] | None]


def make_server(library: Library, jobs: Jobs) -> MCPServer:
    server = MCPServer("contextfilter", log_level="WARNING")
    hints = ToolAnnotations.model_validate({"readOnlyHint": True, "openWorldHint": False})
    tool = server.tool(annotations=hints, structured_output=False)

    async def answer(job: Callable[[], str]) -> str:
        future: Future[str] = Future()
        jobs.put((job, future))
        try:
            return encodable(await asyncio.wrap_future(future))
        except ValueError as error:
            message = re.sub("^also ", "wordings ", library.relative(str(error)))
            raise ToolError(encodable(message)) from None

    @tool
    async def search(
        question: str,
        wordings: list[str] | None = None,
        budget: Annotated[int, Field(ge=200, le=MAX_BUDGET)] = 4_000,
        within: list[str] | None = None,
    ) -> str:
        """Find the passages of the user's documents that answer a question, best first.

        The search goes by words, not by meaning. So give the `question` as it was asked, and in
        `wordings` always say it again in two or three ways, in the words that the manual is likely
        to use: its technical terms, and the names of options or commands. `budget` is roughly the
        most characters to return. `within` limits the search to some files, folders or globs.

        Give the user a passage's `link`, and heed its `remarks`. If `section_goes_on`, the answer
        may too: `read` from its `last_line` to its `section_last_line`. `also_in` names other
        documents with that text. `unmatched` lists the question's words that no document holds:
        try others for those.
        """
        return await answer(lambda: library.search(question, wordings or [], budget, within or []))

    @tool
    async def read(
        source: str,
        line: Annotated[int, Field(ge=1)],
        around: Annotated[int, Field(ge=0, le=200)] = 20,
        column: Annotated[int, Field(ge=1)] = 1,
        last_line: int | None = None,
    ) -> str:
        """Show a document's `line` and `around` lines on each side, or from `line` to `last_line`.

        Copy `source` and `line` from a citation, and `column` if it has one. Output that is too
        long is marked [cut]: ask for another line or column to see more.
        """
        first, last = (line - around, line + around) if last_line is None else (line, last_line)
        return await answer(lambda: library.read(source, first, line, last, column))

    @tool
    async def list_documents(containing: str = "", offset: Annotated[int, Field(ge=0)] = 0) -> str:
        """List the documents, each as [source, title], and the files that were skipped, and why.

        `containing` keeps the entries with that text, in any case. A long list is cut, and
        summed up by `folders` or `causes`: give its `next_offset` as `offset` to see more of it.
        """
        return await answer(lambda: library.list_documents(containing, offset))

    return server


def serve(library: Library) -> None:
    """Talk in a second thread, so that the client is answered during a long reading.

    The work stays in this one, which signals reach, so that they end a converter too.
    """
    jobs = Jobs()

    def talk() -> None:
        try:
            make_server(library, jobs).run()
        finally:
            jobs.put(None)

    threading.Thread(target=talk, daemon=True).start()
    for job, future in iter(jobs.get, None):
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a folder to an agent, over stdio.")
    parser.add_argument("folder")
    parser.add_argument("--index", metavar="FILE", help="keep what was read here, for later runs")
    add_reading_flags(parser)
    flags = parser.parse_args()
    try:
        if not os.path.isdir(flags.folder):
            raise ValueError(f"{flags.folder} is not a folder")
        library = Library(flags)
    except ValueError as error:
        parser.error(str(error))
    try:
        with exit_on_signals():
            serve(library)
    except (SystemExit, KeyboardInterrupt):
        os._exit(1)  # All is cleaned up, and a usual exit would wait for standard input.


if __name__ == "__main__":
    main()
