"""A LangChain document compressor, for ContextualCompressionRetriever's `base_compressor`."""

from __future__ import annotations

from collections.abc import Sequence

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from pydantic import InstanceOf

from contextfilter import Settings, select_passages


class ContextFilterCompressor(BaseDocumentCompressor):
    settings: InstanceOf[Settings] | None = None

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        return [
            Document(
                passage.text,
                metadata={
                    **documents[passage.page_index].metadata,
                    "start_index": passage.start,
                    "relevance_score": passage.score,
                },
            )
            for passage in select_passages(query, documents, self.settings).passages
        ]
