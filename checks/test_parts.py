"""Cut contextfilter.py where any part starts, and what is left is a whole module."""

import dataclasses
import importlib.util
import itertools
import logging
import re
import shutil
import sys
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import contextfilter
import jev_client
import test_contextfilter as shared
from checks.support import BARE, ROOT, run

# The first part that a cut leaves out, and the fewest tests that must then run and not skip.
FEWEST_TESTS = {2: 60, 3: 90, 4: 130}

PAGES = contextfilter.read_pages(ROOT / "examples" / "pages")
PAGES += [{**PAGES[0], "url": "mirror"}, "", "潮汐由月球引起。" * 40]
QUERIES = ["What causes spring tides?", "gale surge, and who keeps a lighthouse?", "潮汐", "zebra"]
LIMITS = [
    {},
    {"budget": 700},
    {"chunk_size": 200, "dedupe": False, "max_passages": 3},
    {"max_page_chars": 900, "allow_empty": True},
]


def spread(text):
    return zlib.crc32(text.encode()) % 300 / 100


def score(query, texts):
    return [spread(query + text) for text in texts]


def embed(texts):
    return [[spread(text), spread(text[1:]), -1] for text in texts]


def results(cf, parts, jev):
    """Yield a label and a result for each use that these many parts allow."""
    kinds = [{"mode": "keyword"}, {"mode": "none"}]
    if parts >= 2:
        kinds += [{"mode": "custom", "scorer": score}, {"mode": "embeddings", "embed": embed}]
        kinds += [{"rerank": score}, {"jev": jev}, {"mode": "custom"}]  # The last falls back.
    if parts >= 3:
        kinds += [{"mode": "contextual"}, {"mode": "contextual", "sections": True}]
        kinds += [{"sections": True, "rerank": score}]
    yield "split_text", cf.split_text(PAGES[0]["raw_content"], 120, 30)
    for kind, limits in itertools.product(kinds, LIMITS):
        if "jev" in kind and limits:
            continue  # Requests are slow, and the other models cover the limits.
        settings = cf.Settings(**kind, **limits)
        prepared = cf.ContextFilter(PAGES, settings)
        for query in QUERIES:
            yield (kind, limits, query), dataclasses.asdict(prepared.select(query))
        if parts >= 2:
            searches = [(query, PAGES) for query in QUERIES[:2]]
            yield (kind, limits, "build_context"), cf.build_context(searches, settings)
        if parts >= 3:
            yield (kind, limits, "also"), prepared.select(QUERIES[0], also=["new moon"]).explain()


class Parts(shared.Case):
    @classmethod
    def setUpClass(cls):
        cls.top = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.cuts = {n: cls.top / str(n) for n in FEWEST_TESTS}
        for n, folder in cls.cuts.items():
            folder.mkdir()
            cut = run(ROOT, "sed", f"/^# ==== Part {n}/,$d", "contextfilter.py").stdout
            (folder / "contextfilter.py").write_text(cut, "utf-8")
            for name in "bm25.py", "test_contextfilter.py":
                shutil.copy(ROOT / name, folder)

    def test_each_part_has_a_cut(self):
        def parts(folder):
            source = (folder / "contextfilter.py").read_text("utf-8")
            return list(map(int, re.findall(r"(?m)^# ==== Part (\d+): .* =+$", source)))

        self.assertEqual(parts(ROOT), [1, *self.cuts])
        for n, folder in self.cuts.items():
            self.assertEqual(parts(folder), list(range(1, n)))

    def test_no_name_is_undefined_and_no_import_unused(self):
        for n, folder in self.cuts.items():
            with self.subTest(cut=n):
                run(folder, *BARE, "-W", "error", "-c", "from contextfilter import *")
                ruff = sys.executable, "-m", "ruff", "check", "--isolated", "--ignore-noqa"
                run(folder, *ruff, "--select=F", "--target-version=py39", "contextfilter.py")

    def test_strict_types(self):
        for n, folder in self.cuts.items():
            with self.subTest(cut=n):
                mypy = sys.executable, "-m", "mypy", f"--cache-dir={self.top / 'cache'}"
                run(folder, *mypy, "--strict", "contextfilter.py", "bm25.py")

    def test_the_tests_pass_beside_two_files(self):
        for n, folder in self.cuts.items():
            with self.subTest(cut=n):
                report = run(folder, *BARE, "-m", "unittest", "-v", "test_contextfilter").stderr
                self.assertGreaterEqual(report.count(" ... ok\n"), FEWEST_TESTS[n])
                why = set(re.findall(r" \.\.\. skipped '(.*)'", report))
                self.assertIn(f"this copy leaves out Part {n}", why)
                self.assertNotIn(f"this copy leaves out Part {n - 1}", why)

    def test_a_cut_gives_the_whole_files_results(self):
        server = self.enter(shared.Server(lambda r: shared.answer(spread(r.json["state"]))))
        jev = jev_client.JevClient(base_url=server.url, concurrency=4, deadline=300)
        for n, folder in self.cuts.items():
            spec = importlib.util.spec_from_file_location("cut", folder / "contextfilter.py")
            cut = importlib.util.module_from_spec(spec)
            with self.subTest(cut=n), mock.patch.dict(sys.modules, cut=cut):
                spec.loader.exec_module(cut)
                cut_log = logging.getLogger("cut")
                self.enter(mock.patch.object(cut_log, "handlers", shared.LOG.handlers))
                pairs = zip(results(cut, n - 1, jev), results(contextfilter, n - 1, jev))
                for (label, ours), (_, whole) in pairs:
                    self.assertEqual(ours, whole, label)

    def test_a_cut_run_as_a_script_names_what_it_lacks(self):
        for n, folder in self.cuts.items():
            with self.subTest(cut=n):
                done = run(folder, *BARE, "contextfilter.py", "otters", "bm25.py", status=2)
                self.assertIn("Part 4", done.stderr)
