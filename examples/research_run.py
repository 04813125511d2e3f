"""A research run from asyncio, then chat on its report: python -m examples.research_run"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or ".examples." not in getattr(__spec__, "name", ""):
    from contextfilter import ContextFilter, Settings, select_each
else:  # This folder lies beside a vendored copy.
    from ..contextfilter import ContextFilter, Settings, select_each

Search = Callable[[str], Awaitable[list[dict[str, str]]]]  # sub-query -> pages
Model = Callable[[str], Awaitable[str]]  # prompt -> reply


async def research(question: str, sub_queries: list[str], search: Search, model: Model) -> str:
    results = await asyncio.gather(*map(search, sub_queries))
    settings = Settings.from_env(budget=20_000, allow_empty=True)  # one budget for the whole run
    # Filtering blocks, for as long as Jev takes if it is in use, so keep it off the event loop.
    selections = await asyncio.to_thread(select_each, zip(sub_queries, results), settings)
    parts = []
    for selection in selections:
        if selection.passages:
            parts.append(selection.context)
        elif not any(note.code == "repeats" for note in selection.notes):  # of an earlier one
            parts.append(f"There is no source here on: {selection.query}\n")
    return await model("\n".join([*parts, f"From these sources, write a report on: {question}"]))


async def chat(report: str, questions: list[str], model: Model) -> list[str]:
    prepared = ContextFilter([report], Settings.from_env(max_page_chars=None))  # once, for all
    found = [await asyncio.to_thread(prepared.select, question) for question in questions]
    return [await model(f"{x.context}\nFrom this report, answer: {x.query}") for x in found]


async def search_examples(sub_query: str) -> list[dict[str, str]]:
    """Stands in for a search engine: every query finds the example pages."""
    folder = Path(__file__).parent / "pages"
    lines = (folder / "search-results.jsonl").read_text("utf-8").splitlines()
    files = sorted([*folder.glob("*.md"), *folder.glob("*.txt")])
    pages = [{"url": file.name, "raw_content": file.read_text("utf-8")} for file in files]
    return pages + [json.loads(line) for line in lines]


async def echo(prompt: str) -> str:
    """Stands in for an LLM, and shows what one would be sent."""
    return prompt


async def main() -> None:
    sub_queries = ["how a marsh protects a sea wall", "dunes in a winter storm", "mangroves"]
    report = await research("natural sea defences", sub_queries, search_examples, echo)
    print(*await chat(report, ["What does a wall do to the beach?"], echo))


if __name__ == "__main__":
    asyncio.run(main())
