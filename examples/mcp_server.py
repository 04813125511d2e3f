"""Let an agent search one folder, over the Model Context Protocol. Needs the `mcp` package.

    python -m examples.mcp_server examples/pages

The folder is read once, at the start. After that no file is opened, and no server is ever called.
"""

import argparse
import json
import logging
import os
import re
from collections import Counter
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Annotated

import mcp.server
from pydantic import Field

from contextfilter import ContextFilter, Note, Passage, Settings, read_pages

if TYPE_CHECKING or hasattr(mcp.server, "FastMCP"):
    from mcp.server.fastmcp import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError
else:  # Version 2 renamed it.
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

MAX_BUDGET = 40_000
MAX_READ_CHARS = 8_000
MAX_WARNINGS = 5
# Unlike Settings.from_env, this names no server, whatever the environment holds.
SETTINGS = Settings(
    mode="contextual", sections=True, max_page_chars=None, passthrough_chars=0, allow_empty=True
)


def load(folder: str) -> tuple[list[dict[str, str]], list[str]]:
    """Return the folder's pages, and the warnings about the files that were skipped."""
    log, warnings = logging.getLogger("contextfilter"), BufferingHandler(capacity=10_000)
    log.addHandler(warnings)
    os.chdir(folder)  # Short sources, since they count against the budget.
    pages = read_pages(os.curdir)
    log.removeHandler(warnings)
    pages = [{key: encodable(value) for key, value in page.items()} for page in pages]
    # There is one warning for each cause. Leave out its remedy, which an agent cannot apply.
    messages = [encodable(record.getMessage()) for record in warnings.buffer]
    brief = [re.sub("( was skipped: [^;]*).*", r"\1", text) for text in messages[:MAX_WARNINGS]]
    return pages, brief + (["more files were skipped"] if messages[MAX_WARNINGS:] else [])


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON and file names can hold but the protocol cannot."""
    return text.encode(errors="replace").decode()


def name_pages(pages: list[dict[str, str]]) -> dict[str, str]:
    """Give each page's text a source of its own, in order. A file's records may share a URL."""
    texts: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for page in pages:
        source = url = page["url"].removeprefix(os.curdir + os.sep) or "unnamed"
        while source in texts:
            uses[url] += 1
            source = f"{url} ({uses[url] + 1})"
        texts[source] = page["raw_content"]
    return texts


def cite(passage: Passage, source: str, text: str) -> dict[str, object]:
    column = passage.start - text.rfind("\n", 0, passage.start)
    citation = {
        "source": source,
        "title": passage.title,
        "section": " > ".join(passage.section),
        "line": passage.line,
        "column": column if column > MAX_READ_CHARS // 4 else None,  # Else `read` needs none.
        "pdf_page": passage.pdf_page,
        "table_header": passage.header,
        "text": passage.text,
    }
    return {key: value for key, value in citation.items() if value}


def summarise(notes: list[Note]) -> list[str]:
    """Return one line for each kind of note. A thousand blank pages make a thousand notes."""
    counts = Counter(note.code for note in notes)
    first = {note.code: note.message for note in reversed(notes)}
    return [
        f"{code}: {first[code]}" + (f" (and {count - 1:,} more)" if count > 1 else "")
        for code, count in counts.items()
    ]


def excerpt(lines: list[str], line: int, column: int, around: int) -> str:
    """Number the lines around a place. If they are too long, keep what is nearest to it."""
    first = max(line - around, 1)
    numbered = [f"{n}: {text}\n" for n, text in enumerate(lines[first - 1 : line + around], first)]
    whole = "".join(numbered)
    place = sum(map(len, numbered[: line - first])) + min(column, len(lines[line - 1]))
    start = max(0, min(place - MAX_READ_CHARS // 2, len(whole) - MAX_READ_CHARS))
    end = start + MAX_READ_CHARS
    return ("[cut] " if start else "") + whole[start:end] + (" [cut]" if whole[end:] else "")


def make_server(pages: list[dict[str, str]], warnings: list[str]) -> MCPServer:
    prepared, texts = ContextFilter(pages, SETTINGS), name_pages(pages)
    sources = list(texts)
    server = MCPServer("contextfilter", log_level="WARNING")

    @server.tool(structured_output=False)
    def search(
        question: str,
        wordings: list[str] | None = None,
        budget: Annotated[int, Field(ge=200, le=MAX_BUDGET)] = 4_000,
    ) -> str:
        """Find the passages of the user's documents that answer a question, best first.

        The search goes by words, not by meaning. So give the `question` as it was asked, and in
        `wordings` always say it again in two or three ways, in the words that the manual is likely
        to use: its technical terms, and the names of options or commands. `budget` is roughly the
        most characters to return.

        Each passage cites its source, section and line; `read` shows what is around it.
        `unmatched` lists the question's words that no document holds: try others for those.
        """
        try:
            selection = prepared.select(question, also=wordings or [], budget=budget)
        except ValueError as error:
            raise ToolError(str(error).replace("also", "wordings", 1)) from None
        found = [(passage, sources[passage.page_index]) for passage in selection.passages]
        result = {
            "passages": [cite(passage, source, texts[source]) for passage, source in found],
            "unmatched": selection.unmatched,
            "notes": summarise(selection.notes) + warnings,
        }
        return json.dumps(result, ensure_ascii=False)

    @server.tool(structured_output=False)
    def read(
        source: str,
        line: Annotated[int, Field(ge=1)],
        around: Annotated[int, Field(ge=0, le=200)] = 20,
        column: Annotated[int, Field(ge=1)] = 1,
    ) -> str:
        """Show a line that `search` cited, and `around` lines on each side, with their numbers.

        Copy `source` and `line` from the citation, and `column` if it has one. Output that is too
        long is marked [cut]: ask for another line or column to see more.
        """
        if source not in texts:
            raise ToolError("there is no such source; give one exactly as search cited it")
        lines = texts[source].removesuffix("\n").split("\n")  # splitlines would split at more.
        if line > len(lines):
            raise ToolError(f"line must be from 1 to {len(lines)} in this source")
        return excerpt(lines, line, column, around)

    return server


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a folder to an agent, over stdio.")
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    try:
        pages, warnings = load(folder)
        if not any(page["raw_content"].strip() for page in pages):
            raise ValueError("; ".join([f"{folder} has no text to search", *warnings]))
        server = make_server(pages, warnings)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    server.run()


if __name__ == "__main__":
    main()
