"""A LangChain document compressor, for ContextualCompressionRetriever's `base_compressor`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from pydantic import InstanceOf

from contextfilter import Settings, select_passages


class ContextFilterCompressor(BaseDocumentCompressor):
    settings: InstanceOf[Settings] | None = None

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        # A retriever hands over little text, and small input would pass unfiltered.
        settings = replace(self.settings or Settings.from_env(), passthrough_chars=0)
        kept = []
        for passage in select_passages(query, documents, settings).passages:
            metadata = dict(documents[passage.page_index].metadata)
            # A document may itself be a slice. LangChain writes -1 where it lost the place.
            offset = metadata.get("start_index") or 0
            metadata["start_index"] = offset + passage.start if offset >= 0 else offset
            metadata["relevance_score"] = passage.score
            kept.append(Document(passage.text, metadata=metadata))
        return kept
