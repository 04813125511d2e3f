"""For LangChain: a retriever of a folder's passages, and a compressor for any other retriever."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun, Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.retrievers import BaseRetriever
from pydantic import InstanceOf

if TYPE_CHECKING or ".examples." not in getattr(__spec__, "name", ""):
    from contextfilter import Passage, Settings, select_passages
    from contextfilter_extras import Folder
else:  # This folder lies beside a vendored copy.
    from ..contextfilter import Passage, Settings, select_passages
    from ..contextfilter_extras import Folder


class FolderRetriever(BaseRetriever):
    """Give it a `folder`. `invoke` also takes the `also`, `budget` and `within` of its `select`."""

    folder: InstanceOf[Folder]

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # LangChain's own
        return [
            _document(passage, passage.url, {"source": passage.url, "title": passage.record_title})
            for passage in self.folder.select(query, **options).passages
        ]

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
        passages = select_passages(query, documents, settings).passages
        origins = [documents[passage.page_index] for passage in passages]
        return [_document(p, origin.id, origin.metadata) for p, origin in zip(passages, origins)]


def _document(passage: Passage, id: str | None, about: dict[str, Any]) -> Document:
    """Give a passage the id and the metadata of the document that it is from."""
    # A document may itself be a slice. LangChain writes -1 where it lost the place.
    offset = about.get("start_index") or 0
    metadata = {
        "link": passage.link,
        "section": " > ".join(passage.section),
        "table_header": passage.header,
        "remark": passage.remark,  # such as that a saved page is out of date
        "also_in": list(passage.also_in),
        **about,
        "start_index": offset + passage.start if offset >= 0 else offset,
        "relevance_score": passage.score,
    }
    # A chain shows its model no metadata, and rows mean little without their header.
    text = f"{passage.header}\n{passage.text}" if passage.header else passage.text
    return Document(text, id=id, metadata=metadata)
