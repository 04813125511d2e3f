"""For LangChain: a retriever of a folder's passages, and a compressor for any other retriever."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun, Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.retrievers import BaseRetriever
from pydantic import InstanceOf

if TYPE_CHECKING or ".examples." not in getattr(__spec__, "name", ""):
    from contextfilter import Passage, Selection, Settings, select_passages
    from contextfilter_extras import Folder
else:  # This folder lies beside a vendored copy.
    from ..contextfilter import Passage, Selection, Settings, select_passages
    from ..contextfilter_extras import Folder


class FolderRetriever(BaseRetriever):
    """Give it a `folder`. `invoke` also takes the `also`, `budget` and `within` of its `select`."""

    folder: InstanceOf[Folder]

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # LangChain's own
        selection = self.folder.select(query, **options)
        found = _documents(selection, lambda p: Document("", id=p.url, metadata={"source": p.url}))
        for document, passage in zip(found, selection.passages):
            document.metadata["title"] = passage.record_title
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


def _documents(selection: Selection, origin: Callable[[Passage], Document]) -> list[Document]:
    """Return a document for each passage, with the id and metadata of the one that it is from."""
    has_copies = any(passage.also_in for passage in selection.passages)
    others = {p.link: origin(p) for p in selection.dropped} if has_copies else {}
    return [_document(passage, origin(passage), others) for passage in selection.passages]


def _document(passage: Passage, origin: Document, others: dict[str, Document]) -> Document:
    copies = [(link, others.get(link, Document(""))) for link in passage.also_in]
    # A document may itself be a slice. LangChain writes -1 where it lost the place.
    offset = origin.metadata.get("start_index") or 0
    metadata = {
        "link": passage.link,
        "section": " > ".join(passage.section),
        "table_header": passage.header,
        "remark": passage.remark,  # such as that a saved page is out of date
        "also_in": [{"id": x.id, "link": link, **x.metadata} for link, x in copies],
        **origin.metadata,
        "start_index": offset + passage.start if offset >= 0 else offset,
        "relevance_score": passage.score,
    }
    # A chain shows its model no metadata, and rows mean little without their header.
    text = f"{passage.header}\n{passage.text}" if passage.header else passage.text
    return Document(text, id=origin.id, metadata=metadata)
