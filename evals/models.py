"""Load the local models: the embedder with onnxruntime, the other with sentence-transformers."""

from __future__ import annotations

import base64
import functools
import struct
from collections.abc import Callable, Sequence

from .journal import Journal

EMBEDDER = "Xenova/all-MiniLM-L6-v2"  # It has that model quantized, which is quicker on a CPU.
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


@functools.cache
def embedder() -> Callable[[str], list[float]]:
    """Take one text at a time, since a quantized model's result depends on its whole batch."""
    import onnxruntime  # type: ignore[import, unused-ignore]
    from huggingface_hub import hf_hub_download  # type: ignore[import, unused-ignore]
    from tokenizers import Tokenizer  # type: ignore[import, unused-ignore]

    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
    tokenizer.enable_truncation(256)
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    weights = hf_hub_download(EMBEDDER, "onnx/model_quantized.onnx")
    session = onnxruntime.InferenceSession(weights, options)

    def embed(text: str) -> list[float]:
        row = tokenizer.encode(text)
        inputs = {"input_ids": [row.ids], "token_type_ids": [row.type_ids]}
        tokens = session.run(None, {**inputs, "attention_mask": [row.attention_mask]})[0][0]
        return list(tokens.mean(axis=0).tolist())

    return embed


def saved_embedder(journal: Journal) -> Callable[[list[str]], list[Sequence[float]]]:
    """Tasks and strategies share texts, and embedding is slow, so keep each vector."""
    embed = embedder()

    def packed(text: str) -> str:
        vector = embed(text)
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()

    def saved(text: str) -> Sequence[float]:
        data = base64.b64decode(journal.once("vector", [EMBEDDER, text], lambda: packed(text)))
        return struct.unpack(f"<{len(data) // 4}f", data)

    return lambda texts: list(map(saved, texts))


@functools.cache
def cross_encoder() -> Callable[[str, list[str]], list[float]]:
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(CROSS_ENCODER)
    return lambda query, texts: model.predict([(query, t) for t in texts], batch_size=8).tolist()
