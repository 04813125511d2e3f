"""Replace GPT Researcher 0.16.1's filter with ours. Call `install()` once, before any research."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from typing import Any

from gpt_researcher.context import select

from contextfilter import Settings, select_passages


async def select_context(
    query: str,
    pages: list[dict[str, Any]],
    cfg: Any,
    *,
    cost_callback: Callable[[float], None] | None = None,
    embeddings: Callable[[], object] | None = None,
    **unused: object,  # max_results is always 10, as our models' cap is; prompt_family is ignored
) -> str:
    mode = (cfg.context_filter or "auto").strip().lower()
    options: dict[str, object] = {"mode": mode, "similarity_threshold": cfg.similarity_threshold}
    if mode == "embeddings":
        options["embed"] = _Lazy(embeddings)
    settings = Settings.from_env(**options)
    selection = await asyncio.to_thread(select_passages, query, pages, settings)
    if cost_callback and selection.usage.cost:
        cost_callback(selection.usage.cost)
    return selection.context


class _Lazy:
    """Builds the researcher's own embedder during scoring, so a missing key only falls back."""

    def __init__(self, factory: Any) -> None:
        self.embed_documents = lambda texts: factory().embed_documents(texts)
        self.embed_query = lambda text: factory().embed_query(text)


def install() -> None:
    """Replace their function wherever it is bound: in research, in report chat, and in your code.

    A module that is already loaded has its own name for it. One loaded later gets it from `select`.
    """
    theirs = select.select_context
    for module in list(sys.modules.values()):
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if value is theirs:
                setattr(module, name, select_context)
