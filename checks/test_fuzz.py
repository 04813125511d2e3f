"""Seeded fuzzing. `python -m checks.test_fuzz` runs the same targets under atheris."""

import contextlib
import json
import math
import random
import sys
import unittest

import bm25
import contextfilter
import jev_client
from test_contextfilter import SCRIPTS, answer, plain_bm25

SEEDS = [
    "|".join(["cache 大桥 3.9", "".join(SCRIPTS), " ".join(SCRIPTS)]),
    '<!doctype html><title>a&amp;</title><![if x]><pre a="1">b</pre><!-- c --><h1>d&#x41;<svg/>',
    '{"results": [{"url": 1, "Content": "a\\ud800", "metadata": {"title": []}}, null]}\n"b"',
    json.dumps(answer(2.5)[1]),
    '{"data": [{"index": 0, "embedding": [1, 1e999]}], "detail": [{"msg": "m"}], "error": {}}',
    "Wed, 21 Oct 2015 07:28:00 GMT",
]


def readers(text):
    for name in "a.html", "a.json", "a.md", "-":
        try:
            pages = contextfilter._parse_file(name, text)
        except ValueError:
            continue
        settings = contextfilter.Settings(mode="contextual", passthrough_chars=0, chunk_size=40)
        drawn = contextfilter.select_passages("a b" + text[:9], pages, settings).explain()
        assert not contextfilter._CONTROL.search(drawn)


def tokenizer(text):
    query, *passages = text.split("|")
    for fast, plain in zip(bm25.BM25(passages).scores(query), plain_bm25(query, passages)):
        assert math.isclose(fast, plain), (fast, plain)
    bm25.BM25(passages)._phrases(query)


def replies(text):
    client = jev_client.JevClient(api_key="detail", base_url="http://127.0.0.1")
    service, headers = client._service, {"retry-after": text, "cf-ray": text}
    assert 0 <= (jev_client._retry_after(headers) or 0) < math.inf
    for status in 400, 403:
        jev_client._refuses_content(jev_client._Reply(status, text, headers))
    reply = jev_client._Reply(200, text, headers)
    assert "detail" not in service._describe(reply)
    with contextlib.suppress(jev_client.JevError):
        assert 0 <= (client._read(service._parse(reply, jev_client.Usage())) or 0) <= 3
    with contextlib.suppress(jev_client.JevError):
        jev_client.Embedder._read(service._parse(reply, jev_client.Usage()))


TARGETS = [readers, tokenizer, replies]


def mutate(rng, text):
    for _ in range(rng.randint(1, 6)):
        at, other = rng.randint(0, len(text)), rng.choice(SEEDS)
        start = rng.randrange(len(other))
        anything = chr(rng.randrange(rng.choice([0x80, 0x600, 0x3400, 0x20000])))
        piece = rng.choice(["", anything, other[start : start + rng.randint(1, 12)]])
        text = text[:at] + piece * rng.choice([1, 1, 1, 30]) + text[at + rng.randint(0, 3) :]
    return text


class Fuzz(unittest.TestCase):
    def test_targets(self):
        rng = random.Random(0)
        for _ in range(2500):
            text = mutate(rng, rng.choice(SEEDS))
            for target in TARGETS:
                with self.subTest(target.__name__, text=ascii(text)):
                    target(text)


if __name__ == "__main__":
    import atheris

    def one_input(data):
        seed = SEEDS[data[0] % len(SEEDS)] if data else ""
        cut = len(data) % (len(seed) + 1)
        for text in (
            data.decode(errors="ignore"),
            seed[:cut] + data[1:].decode(errors="ignore") + seed[cut:],
        ):
            for target in TARGETS:
                target(text)

    atheris.instrument_all()
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
