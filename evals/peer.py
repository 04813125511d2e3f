"""Run GPT Researcher's own keyword filter, which needs the gpt-researcher package."""

from __future__ import annotations

import asyncio
import atexit
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .tasks import Page, Span


@functools.cache
def keyword_filter() -> Callable[..., Any]:
    """Return its select_context as a plain function. One event loop serves every call."""
    from gpt_researcher.context.select import select_context

    loop, config = asyncio.new_event_loop(), SimpleNamespace(context_filter="keyword")
    atexit.register(loop.close)
    return lambda query, pages, **options: loop.run_until_complete(
        select_context(query, pages, config, **options)
    )


def spans(query: str, pages: list[Page]) -> list[Span]:
    """Return where its passages lie. It reports no offsets, so search the pages for each."""
    unformatted = SimpleNamespace(pretty_print_docs=lambda documents, count=None: documents[:count])
    numbered = [{**page, "url": str(number)} for number, page in enumerate(pages)]
    found: list[Span] = []
    for document in keyword_filter()(query, numbered, prompt_family=unformatted):
        number, text = int(document.metadata["source"]), document.page_content
        if text:
            page = pages[number]["raw_content"]
            start = page.index(text)
            while (number, start, start + len(text)) in found:  # a second copy on one page
                start = page.index(text, start + 1)
            found.append((number, start, start + len(text)))
    return found
