"""Replace GPT Researcher 0.16.1's filter with ours. Call `install()` once, before any research."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from gpt_researcher.context import select

if TYPE_CHECKING or ".examples." not in getattr(__spec__, "name", ""):
    from contextfilter import Settings, select_passages
else:  # This folder lies beside a vendored copy.
    from ..contextfilter import Settings, select_passages


async def select_context(
    query: str,
    pages: list[dict[str, Any]],
    cfg: Any,
    *,
    cost_callback: Callable[[float], None] | None = None,
    embeddings: Any = None,  # a function that builds the researcher's own embedder
    **unused: object,  # max_results is always 10, as our models' cap is; prompt_family is ignored
) -> str:
    mode = (cfg.context_filter or "auto").strip().lower()
    options: dict[str, object] = {"mode": mode, "similarity_threshold": cfg.similarity_threshold}
    if mode in ("embeddings", "hybrid"):  # Build it during scoring, so a missing key falls back.
        options["embed"] = SimpleNamespace(
            embed_documents=lambda texts: embeddings().embed_documents(texts),
            embed_query=lambda text: embeddings().embed_query(text),
        )
    settings = Settings.from_env(**options)
    selection = await asyncio.to_thread(select_passages, query, pages, settings)
    if cost_callback and selection.usage.cost:
        cost_callback(selection.usage.cost)
    return selection.context


def install() -> None:
    """Replace their function wherever it is bound: in research, in report chat, and in your code.

    A module that is already loaded has its own name for it. One loaded later gets it from `select`.
    """
    theirs = select.select_context
    for module in list(sys.modules.values()):
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if value is theirs:
                setattr(module, name, select_context)
