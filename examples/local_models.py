"""A cross-encoder as the scorer, and its tokenizer as the measure. Needs sentence-transformers.

    python contextfilter.py "Why does the sea rise?" examples/pages --mode custom \\
        --scorer examples.local_models:score --scorer-threshold=-4 \\
        --measure examples.local_models:count_tokens --budget 400
"""

from __future__ import annotations

from sentence_transformers import CrossEncoder

# On an isolated site, give the path of a folder that holds the model.
model = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")


def score(query: str, texts: list[str]) -> list[float]:
    """Return each logit less the best, so that a threshold of -4 means "within 4 of the best"."""
    logits: list[float] = model.predict([(query, text) for text in texts]).tolist()
    return [logit - max(logits) for logit in logits]


def count_tokens(text: str) -> int:
    """Count with this model's tokenizer. For a real budget, use the writer's."""
    return len(model.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
