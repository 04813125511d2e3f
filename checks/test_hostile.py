"""Work and output grow in step with the input, however it is nested or repeated.

Time is compared between two sizes, never with a clock's figure. Eight times the input takes 64
times as long if some step is quadratic, and the limit lies well between.
"""

import gc
import logging
import random
import tempfile
import time
import tracemalloc
import unittest
from pathlib import Path

from contextfilter import Settings, build_context, read_pages, select_passages

UNITS = {
    "html": [
        "<table><tr><td>a",
        "<dl><dt>a<dd>b",
        "<div><sup><del>a",
        "<h1><pre>a",
        "<svg><title>a",
        "<tr><td rowspan=9999 colspan=9999>a",
        "<td rowspan=99>a",
        "<tr><td>a<td>b",
        "<!--",
        "<a href='",
        "<ol><li>a",
        "<nav><div hidden>a",
    ],
    "md": [
        *("# a\n", "#", "a\n===\n\n", "```a\n", "`", "~~~\n\n", "a\n: b\n", "  a\n  : b\n"),
        *("| a | b |\n", "|", "a|", "-|", " ", "\n", " \n", ": ", "](", "[a]", ". ", "http://"),
        *(";base64,", "data:a", "a-", "-\n", "a? ", "\u200b", "1.", "a,", "<!--\n", "**a**\n\n"),
    ],
    "txt": ["words\n```a\n", "1.1 Ab\n\nc\n\n", "ABC\n\n", "a\n1\n\f", "\f", "# a\n\n## b"],
    "rst": ["References\n", "References\n\nA, 2001. ", "Contents\n", ":doc:`", "xref:a[", "[["],
    "yaml": ["---\n", "a:\n b:\n", "- a\n  name: b\n", " name>\n", "'''a\n", "/*\n"],
    "py": ["def a(\n", "a a(", "a "],
    "log": ["-----BEGIN PRIVATE KEY-----\n", "QUJD" * 15 + "1234\n", "private-key (#A", "kty d:"],
    "csv": ["a,b\n", '"', ",", '"a\n'],
}
EVERYTHING = {"passthrough_chars": 0, "max_page_chars": None}
NOTICE = "Harbour office: tide tables, moorings and fees for every berth\n"


def seconds(work, size):
    began = time.process_time()
    work(size)
    return time.process_time() - began


class Hostile(unittest.TestCase):
    def setUp(self):
        gc.disable()  # A sweep of what other checks have loaded would swamp these times.
        self.addCleanup(gc.enable)
        logging.disable()
        self.addCleanup(logging.disable, logging.NOTSET)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_grows(self, work, small, large, most=25):
        """A busy machine can slow any one run, but only the code can slow all three."""
        ratios = []
        while len(ratios) < 3 and min(ratios, default=most) >= most:
            before = max(seconds(work, small), 0.01)
            ratios.append(seconds(work, large) / before)
        self.assertLess(min(ratios), most)

    def test_repeated_markup(self):
        settings, written = Settings(mode="contextual", sections=True, max_page_chars=None), {}
        for suffix, units in UNITS.items():
            for unit in units:

                def work(size, path=self.folder / f"a.{suffix}", unit=unit):
                    start = "<table>" if path.suffix == ".html" else "# t\n\nx"
                    path.write_text(f"{start}{unit * (size // len(unit))}x", "utf-8")
                    pages = read_pages(self.folder, include=path.name)  # which looks for keys
                    found = select_passages("a b t", pages, settings).dropped
                    written[size] = sum(len(p.text + p.header + "".join(p.section)) for p in found)

                with self.subTest(unit, suffix=suffix):
                    self.assert_grows(work, 12_000, 96_000)
                    self.assertLess(written[96_000], 12 * max(written[12_000], 12_000))

    def test_many_pages_under_one_banner(self):
        def work(count):
            pages = [f"{NOTICE}\nBerth {n} is dredged." for n in range(count)]
            select_passages("tide fees", pages, settings)

        for mode in "keyword", "custom":
            settings = Settings(mode=mode, scorer=lambda q, texts: [1] * len(texts), **EVERYTHING)
            with self.subTest(mode):
                self.assert_grows(work, 300, 2400)

    def test_a_long_query_without_spaces_on_pages_with_a_banner(self):
        rng = random.Random(0)
        text = "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(30_000))
        pages = [f"{text[:50]}\n{text[n : n + 400]}" for n in range(10_000, 30_000, 400)]
        self.assert_grows(lambda n: select_passages(text[:n], pages, Settings()), 1200, 9600)

    def test_backticks_that_open_no_fence(self):
        def work(count):
            page = {"url": url, "text": "`" * count + " a `"}
            select_passages("a", [page], Settings(sections=True, **EVERYTHING))

        for url in "", "a.md":
            with self.subTest(url):
                self.assert_grows(work, 10_000, 80_000)

    def test_a_research_run_over_equal_pages(self):
        def work(count):
            pages = [{"url": str(n), "text": "Page moved."} for n in range(count)]
            build_context([("tides", pages)], Settings(mode="none", dedupe=dedupe))

        for dedupe in False, True:
            with self.subTest(dedupe=dedupe):
                self.assert_grows(work, 400, 3200)

    def test_too_many_headings_are_refused_before_all_are_read(self):
        def work(count):
            page = {"url": "a.md", "text": "# a\nb\n" * count}
            with self.assertRaisesRegex(ValueError, "200,000"):
                select_passages("a", [page], Settings(sections=True, **EVERYTHING))

        self.assert_grows(work, 210_000, 8 * 210_000, most=6)

    def test_a_small_file_takes_little_memory(self):
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for name in "a.html", "a.json", "a.txt":
            (self.folder / name).write_text('["Tides turn."]')
        self.assertEqual(len(read_pages(self.folder)), 3)
        self.assertLess(tracemalloc.get_traced_memory()[1], 10_000_000)
