"""Load the local models, which need the sentence-transformers package."""

from __future__ import annotations

import functools
from collections.abc import Callable

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"

Scorer = Callable[[str, list[str]], list[float]]


@functools.cache
def embedder(name: str = EMBEDDER) -> Callable[[list[str]], list[list[float]]]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name)
    return lambda texts: model.encode(texts, batch_size=8, normalize_embeddings=True).tolist()


@functools.cache
def cross_encoder(name: str = CROSS_ENCODER) -> Scorer:
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(name)
    return lambda query, texts: model.predict([(query, t) for t in texts], batch_size=8).tolist()
