# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Keep a folder's vectors by their text and their model, and compare a question with them all."""

from __future__ import annotations

import math
import operator
import struct
import sys
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ..choosing.hybrid import ByMeaning
from ..core import Index, Note, Progress, Query
from .changes import Report

_SOON = 100  # A question embeds no more chunks than this.
_BATCH = 63  # With the probe, that fills two of a server's requests.
# A name does not identify a model, but its vector for one fixed text does.
_PROBE, _PROBE_TEXT = -100, "On 3 May, the old harbour crane lifted 12 tonnes of wheat."
_SAME_MODEL = 0.995  # One model's runs agree more closely than this.
_REFUSED = b""  # in place of a vector. Only an update asks again.


def uses_vectors(mode: str) -> bool:
    return mode in ("embeddings", "hybrid")


class Vectors:
    """Packed vectors in memory. An index has the same methods."""

    def __init__(self) -> None:
        self.by_model: dict[tuple[str, bytes], dict[Any, bytes]] = {}

    def models(self) -> list[tuple[str, bytes]]:
        """Return each model's passage prefix and probe, the latest last."""
        return list(self.by_model)

    def of(self, model: tuple[str, bytes]) -> Iterable[tuple[Any, bytes]]:
        return self.by_model.get(model, {}).copy().items()

    def keys(self, model: tuple[str, bytes]) -> set[Any]:
        return set(self.by_model.get(model, ()))

    def add(self, model: tuple[str, bytes], vectors: Mapping[Any, bytes]) -> None:
        self.by_model.setdefault(model, {}).update(vectors)

    def keep_only(self, keys: Iterable[Any]) -> None:
        if self.by_model and (live := set(keys) - {""}):  # Input that passes whole has no texts.
            for model, own in list(self.by_model.items()):
                self.by_model[model] = {key: own[key] for key in own.keys() & live}


class FromStore(ByMeaning):
    """The Ranker for a folder in hybrid or embeddings mode. `keys` has one for each number."""

    def __init__(self, index: Index, keys: Sequence[Any], store: Vectors, progress: Progress):
        super().__init__(index.settings, progress)
        self.index, self.keys, self.store = index, keys, store

    def consult(self, query: Query) -> tuple[list[int], list[Note], Any]:
        """Embed the question, and what it can use soon. Return the cosine of each known vector."""
        expected = next(reversed(self.store.models()), None)  # So one call usually does for all.
        wordings = self.wordings(query)
        answers, model, new = self.embed_some(wordings, self.soon(query, expected))
        if model and expected not in (None, model) and not answers.error:
            if soon := [i for i in self.soon(query, model) if self.keys[i] not in new]:
                answers, model, more = self.embed_some(wordings, soon)
                new |= more
        asked = answers.values.get(self.QUERY)
        if not (model and asked):
            error = answers.error or ValueError("the embedder refused the query")
            return list(range(len(self.keys))), [], replace(answers, values={}, error=error)
        known = _cosines(asked, chain(self.store.of(model), new.items()))
        cosines = {i: known[key] for i, key in enumerate(self.keys) if key in known}
        notes = []
        if missing := len(self.keys) - len(cosines):
            count = f"{missing:,} of {len(self.keys):,} chunks have no vector yet"
            remedy = "--update, or refresh(), embeds them"
            notes.append(Note("vectors_missing", f"{count}, so no meaning finds them; {remedy}"))
        return list(cosines), notes, replace(answers, values=cosines)

    def soon(self, query: Query, model: tuple[str, bytes] | None) -> list[int]:
        """Return the missing chunks if they are few, or else those among BM25's best."""
        known = self.store.keys(model) if model else set()
        missing = [i for i, key in enumerate(self.keys) if key not in known]
        most = self.index.settings.shortlist or _SOON
        if len(missing) <= most:
            return missing
        best = sorted(range(len(self.keys)), key=lambda i: -query.scores[i])[:most]
        return [i for i in best if self.keys[i] not in known]

    def embed_some(
        self, wordings: list[str], numbers: list[int]
    ) -> tuple[Any, tuple[str, bytes] | None, dict[Any, bytes]]:
        """Return the answers, the model that gave them, and the vectors, which are also stored."""
        settings, texts = self.index.settings, self.index.corpus.texts
        chunks = {_PROBE: _PROBE_TEXT} | {i: texts[i] for i in numbers}
        answers = self.embed(settings, wordings, chunks)
        if not (probe := answers.values.get(_PROBE)):
            return answers, None, {}
        model = settings.passage_prefix, _pack(probe)
        same = (x for x in self.store.models() if _is_same_model(x, model[0], probe))
        model = next(same, model)
        new = {self.keys[i]: _pack(answers.values[i]) for i in numbers if i in answers.values}
        self.store.add(model, new)
        return answers, model, new

    def embed_all(self, report: Report) -> None:
        """Embed what is missing. Each batch is stored as it comes, and has its own deadline."""
        self.progress, size = None, _BATCH
        model, _ = self.embed_or_raise([])
        known = {key for key, vector in self.store.of(model) if vector != _REFUSED}
        missing = list({key: i for i, key in enumerate(self.keys) if key not in known}.values())
        total = len(missing)
        while missing:
            report("embedding", total - len(missing), total)
            used, new = self.embed_or_raise(missing[:size])
            if new and used != model:
                raise ValueError("the embedder became another model midway; update once more")
            left = [i for i in missing[:size] if self.keys[i] not in new]
            missing[:size] = left
            size = max(1, size // 2) if left else size  # A slow server needs smaller batches.
        report("embedding", total, total)

    def embed_or_raise(self, numbers: list[int]) -> tuple[Any, dict[Any, bytes]]:
        """Return the model, and the vectors that came in time."""
        try:
            if self.model is None:
                raise ValueError("embed is not set, and no variable names a server")
            answers, model, new = self.embed_some([], numbers)
            if getattr(answers.error, "unfinished", False) and numbers[1:]:
                return model, new
            if answers.error or not model:
                raise answers.error or ValueError(answers.refusal or "it refused a plain sentence")
        except Exception as error:  # A caller's embedder may raise anything.
            kept = "the next update goes on from any vectors that came"
            raise ValueError(f"embedding failed: {error!s:.500}; {kept}") from error
        return model, new


def _is_same_model(known: tuple[str, bytes], prefix: str, probe: Sequence[float]) -> bool:
    if known[0] != prefix or len(known[1]) != len(_pack(probe)):
        return False
    return not any(probe) or (_cosines(probe, [known])[prefix] or 0) > _SAME_MODEL


def _pack(vector: Sequence[float] | None) -> bytes:
    """Round a vector to 128 + (-127 to 127), pad it to fours, and add 1 / its length as a float."""
    if vector is None:
        return _REFUSED
    numbers = _rounded(vector, 127)
    scale = 1 / (math.hypot(*numbers) or math.inf)
    return bytes(number + 128 for number in numbers) + struct.pack("<f", scale)


def _rounded(vector: Sequence[float], most: int) -> list[int]:
    largest = max(map(abs, vector)) or 1
    return [round(most * x / largest) for x in vector] + [0] * (-len(vector) % 4)


def _cosines(asked: Sequence[float], vectors: Iterable[tuple[Any, bytes]]) -> dict[Any, Any]:
    """cosine = a . b / (|a| |b|), or None for a refusal. Rounding moves it by about 0.001."""
    weights, vectors, found = _rounded(asked, 1000), iter(vectors), {}
    length, offset = math.hypot(*weights), 128 * sum(weights)
    if not length:
        raise ValueError("the query's vector is zero")
    while block := dict(islice(vectors, 2048)):
        found.update(dict.fromkeys(block))
        rows = [packed for packed in block.values() if packed != _REFUSED]
        if set(map(len, rows)) - {len(weights) + 4}:
            raise ValueError("the query's vector differs in length from the chunks'")
        scales = struct.unpack(f"<{len(rows)}f", b"".join([row[-4:] for row in rows]))
        cosines = [(dot - offset) * x / length for dot, x in zip(_dots(weights, rows), scales)]
        found.update(zip(filter(block.get, block), cosines))
    return found


def _dots(weights: list[int], rows: list[bytes]) -> list[int]:
    """Return `sum(map(operator.mul, weights, row))` for each row, in a tenth of its time.

    One huge integer holds a whole column, with 32 bits for each row. So one multiplication serves
    all rows. Each sum starts at 2 ** 31, so that a negative one borrows nothing from the next.

    >>> _dots([1, -2, 0, 3], [bytes([1, 2, 3, 4, 9, 9, 9, 9]), bytes([0, 5, 0, 0, 9, 9, 9, 9])])
    [9, -10]
    """
    if len(weights) > 8_000 or sys.byteorder != "little":  # A sum could overflow, or be misread.
        return [sum(map(operator.mul, weights, row)) for row in rows]
    words, ones = array("I", b"".join(rows)), int.from_bytes(b"\1\0\0\0" * len(rows), "little")
    total, low_bytes, width = ones << 31, ones * 255, len(weights) // 4 + 1
    for word in range(width - 1):
        four_columns = int.from_bytes(words[word::width], "little")
        for n, weight in enumerate(weights[4 * word : 4 * word + 4]):
            total += weight * (four_columns >> 8 * n & low_bytes)
    return [x - 2**31 for x in array("I", total.to_bytes(4 * len(rows), "little"))]
