"""For LangChain: a retriever of a folder's passages, and a compressor for any other retriever."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun, Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.retrievers import BaseRetriever
from pydantic import InstanceOf

from contextfilter import Passage, Selection, Settings, select_passages
from contextfilter_extras import Folder

_BANNER_CHARS = 30  # The filter takes no shorter line for a banner.


class FolderRetriever(BaseRetriever):
    """Give it a `folder`. `invoke` also takes the `also`, `budget` and `within` of its `select`."""

    folder: InstanceOf[Folder]

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # LangChain's own
        selection = self.folder.select(query, **options)
        found = _documents(selection, lambda p: Document("", id=p.url, metadata={"source": p.url}))
        # A record's title has the section too, and remarks, as that a saved page is out of date.
        for document, title in zip(found, re.findall("(?m)^Title: (.*)", selection.context)):
            document.metadata["title"] = title
        return found

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        """LangChain's own version of this takes no options."""
        work = self._get_relevant_documents
        return await asyncio.to_thread(work, query, run_manager=run_manager.get_sync(), **options)


class ContextFilterCompressor(BaseDocumentCompressor):
    """The `base_compressor` of a ContextualCompressionRetriever."""

    settings: InstanceOf[Settings] | None = None

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        given = self.settings or Settings.from_env()
        # A retriever hands over little text, and small input would pass unfiltered. Without
        # sections, a table's rows would lose their header.
        settings = replace(given, passthrough_chars=0, sections=given.sections is not False)
        selection = select_passages(query, documents, settings)
        return _documents(selection, lambda passage: documents[passage.page_index])


def _copies(
    selection: Selection, origin: Callable[[Passage], Document]
) -> dict[Passage, list[dict[str, Any]]]:
    """Return each passage, with the other documents whose copies of it were dropped."""
    also_in: dict[Passage, list[dict[str, Any]]] = {passage: [] for passage in selection.passages}
    for copy in (p for p in selection.dropped if p.reason in ("duplicate", "repeated_text")):
        kept = next((p for p in selection.passages if _stands_for(p, copy)), None)
        if kept and kept.page_index != copy.page_index:
            source = {"id": origin(copy).id, "link": copy.link, **origin(copy).metadata}
            if source not in also_in[kept]:
                also_in[kept].append(source)
    return also_in


def _documents(selection: Selection, origin: Callable[[Passage], Document]) -> list[Document]:
    """Return a document for each passage, with the id and metadata of the one that it is from."""
    return [_document(p, origin(p), others) for p, others in _copies(selection, origin).items()]


def _document(passage: Passage, origin: Document, also_in: list[dict[str, Any]]) -> Document:
    # A document may itself be a slice. LangChain writes -1 where it lost the place.
    offset = origin.metadata.get("start_index") or 0
    metadata = {
        "link": passage.link,
        "section": " > ".join(passage.section),
        "table_header": passage.header,
        "also_in": also_in,
        **origin.metadata,
        "start_index": offset + passage.start if offset >= 0 else offset,
        "relevance_score": passage.score,
    }
    # A chain shows its model no metadata, and rows mean little without their header.
    text = f"{passage.header}\n{passage.text}" if passage.header else passage.text
    return Document(text, id=origin.id, metadata=metadata)


def _stands_for(kept: Passage, dropped: Passage) -> bool:
    """Say whether a passage has a dropped copy's text, or the banner that it matched by."""
    if dropped.reason == "repeated_text":
        shared = set(kept.text.splitlines()).intersection(dropped.text.splitlines())
        return any(len(line.strip()) >= _BANNER_CHARS for line in shared)
    if kept.section != dropped.section:
        return False
    # A passage may have been joined to its neighbours, or cut short by the budget.
    own, copy = "".join(kept.text.split()), "".join(dropped.text.split())
    return copy in own or copy.startswith(own)
