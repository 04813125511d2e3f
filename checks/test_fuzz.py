"""Seeded fuzzing. `python -m checks.test_fuzz` runs the same targets under atheris."""

import atexit
import itertools
import json
import logging
import math
import random
import re
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import bm25
import contextfilter
import jev_client
from test_contextfilter import LOG, SCRIPTS, answer, pass_time, plain_bm25

FOLDER = tempfile.TemporaryDirectory()
atexit.register(FOLDER.cleanup)
SEEDS = [
    "---\ntitle: a\n---\n# B\n\nC\n===\nt\n: d\n\n```\ne\n```\n| f |\n| g |\n[h](i) ;base64,",
    "<table><tr><td rowspan=2>a<sup>1<td><dl><dt>b<dd><pre>c</table><ruby>d<rt>e<svg><del>f",
    "|".join(["cache 大桥 3.9", "".join(SCRIPTS), " ".join(SCRIPTS)]),
    '<!doctype html><title>a&amp;</title><![if x]><pre a="1">b</pre><!-- c --><h1>d&#x41;<svg/>',
    '{"results": [{"url": 1, "Content": "a\\ud800", "metadata": {"title": []}}, null]}\n"b"',
    json.dumps(answer(2.5)[1]),
    '{"data": [{"index": 0, "embedding": [1, 1e999]}], "detail": [{"msg": "m"}], "error": {}}',
    "<nav>a</nav><main><ol start=7 type=i reversed><li value=2>b<li hidden>c</ol><aside>d</main>",
    "<table><thead><tr><th colspan=2>a<tbody><tr><td rowspan=0><img alt=b><td><h2>c</table>",
    "1 Abc\n\nd\n\n1.1 Efg\n\nHIJ\n\nk,\n\n2\n\fl.\n====\n\n**m**\n\n- n\n  ~~~\n<!-- o",
    'Title\n\na; b; "c\nd"\n\te\t1,5\n',
    "Subject: =?utf-8?q?a?=\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nc\n--b\n"
    "Content-Disposition: attachment; filename=d.html\n\n<p>e\n--b--",
    "Wed, 21 Oct 2015 07:28:00 GMT",
]


def readers(text):
    for name in "a.html", "a.json", "a.md", "a.txt", "a.csv", "a.tsv", "a.eml", "piped":
        path = Path(FOLDER.name, name)
        path.write_bytes(text.encode(errors="replace"))
        try:
            pages = contextfilter.read_pages(path)
        except ValueError:
            continue
        options = {"passthrough_chars": 0, "chunk_size": 40, "sections": len(text) % 3 > 0}
        settings = contextfilter.Settings(mode="contextual", **options)
        also = [text[9:20]] * (len(text) % 2)
        selection = contextfilter.select_passages("a b" + text[:9], pages, settings, also=also)
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", selection.explain())
        for p in selection.passages + selection.dropped:
            assert p.text == pages[p.page_index]["raw_content"][p.start : p.end]


def tokenizer(text):
    query, *passages = text.split("|")
    fast, plain = bm25.BM25(passages), plain_bm25().BM25(passages)
    assert (fast.explain(query), fast.phrases(query)) == (
        plain.explain(query),
        plain.phrases(query),
    )


def replies(text):
    """Hand each client this text as a reply's body and headers. No connection is made."""
    options = {"api_key": "detail", "base_url": "http://127.0.0.1:1"}
    jev, embed = jev_client.JevClient(**options), jev_client.Embedder(model="m", **options)
    for status, call in itertools.product(
        [200, 403], [lambda: jev.score("q", ["a"]), lambda: embed(["a"])[0]]
    ):
        response = mock.MagicMock(status=status, length=0)
        response.read.return_value = text.encode(errors="replace")
        response.getheaders.return_value = [("retry-after", text), ("cf-ray", text)]
        connection = mock.MagicMock()
        connection.getresponse().__enter__.return_value = response
        with mock.patch("http.client.HTTPConnection", return_value=connection):
            try:
                assert all(x is None or math.isfinite(x) for x in call())
            except jev_client.JevError as error:
                assert "detail" not in str(error)
        pass_time(60)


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
        self.enterContext(mock.patch.object(LOG, "handlers", [logging.NullHandler()]))
        rng = random.Random(0)
        for turn in range(1000):
            text = mutate(rng, rng.choice(SEEDS))
            for target in TARGETS[: 2 if turn % 5 else 3]:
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
