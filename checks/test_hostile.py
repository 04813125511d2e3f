"""Work and output grow in step with the input, however it is nested or repeated.

Time is compared between two sizes, never with a clock's figure. Eight times the input takes 64
times as long if some step is quadratic, and the limit lies well between.
"""

import gc
import tempfile
import time
import unittest
from pathlib import Path

from contextfilter import Settings, read_pages, select_passages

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
    ],
    "md": [
        *("# a\n", "#", "a\n===\n\n", "```a\n", "`", "~~~\n\n", "a\n: b\n", "  a\n  : b\n"),
        *("| a | b |\n", "|", "a|", "-|", " ", "\n", " \n", ": ", "](", "[a]", ". ", "http://"),
        *(";base64,", "data:a", "a-", "-\n", "a? ", "\u200b", "1.", "a,"),
    ],
    "csv": ["a,b\n", '"', ",", '"a\n'],
}


class Hostile(unittest.TestCase):
    def measure(self, path, unit, size):
        start = "<table>" if path.suffix == ".html" else "# t\n\nx"
        path.write_text(f"{start}{unit * (size // len(unit))}x", "utf-8")
        settings = Settings(mode="contextual", sections=True, max_page_chars=None)
        began = time.process_time()
        found = select_passages("a b t", read_pages(path), settings)
        written = sum(len(p.text + p.header + "".join(p.section)) for p in found.dropped)
        return time.process_time() - began, written

    def test_growth_is_linear(self):
        gc.disable()  # A sweep of what other checks have loaded would swamp these times.
        self.addCleanup(gc.enable)
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for suffix, units in UNITS.items():
            for unit in units:
                with self.subTest(unit):
                    small, large = (
                        self.measure(folder / f"a.{suffix}", unit, n) for n in (12_000, 96_000)
                    )
                    self.assertLess(large[0], 25 * max(small[0], 0.02))
                    self.assertLess(large[1], 12 * max(small[1], 12_000))
