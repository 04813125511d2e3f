"""examples/minimal.py is the product's plain twin."""

import asyncio
import contextlib
import io
import os
import re
import shlex
import unittest
import zlib
from pathlib import Path

import test_contextfilter as shared
from checks.support import BARE, ROOT, run
from contextfilter import Settings, select_passages
from evals import tasks
from examples import minimal, research_run

PAGES = [{"title": "", **page} for page in asyncio.run(research_run.search_examples(""))] * 2
PAGES = [page for page in PAGES if "raw_content" in page]
DATA = os.environ.get("CONTEXTFILTER_DATA")


def product(query, pages, **options):
    return select_passages(
        query, pages, Settings(tokenize=minimal.tokenize, dedupe=False, **options)
    )


def listed(scores):
    return [line.split()[:3] for line in scores.splitlines()]


def verdicts(selection):
    """Return what minimal.py should list, from the product's scores."""
    scores = sorted((p.score for p in selection.passages + selection.dropped), reverse=True)
    threshold = selection.threshold
    return [[f"{s:.2f}", ">=" if s >= threshold else "<", f"{threshold:.2f}"] for s in scores]


class Minimal(shared.ServerCase):
    def test_it_fits_a_page_and_stands_alone(self):
        source = Path(minimal.__file__).read_text("utf-8")
        self.assertLessEqual(source.count("\n"), 160)
        self.assertNotRegex(source, "(import|from) (contextfilter|bm25|jev_client)")

    def test_jev_its_fallback_and_small_input(self):
        def spread(request):
            return shared.answer(zlib.crc32(request.json["state"].encode()) % 300 / 100)

        for respond, pages, mode in [
            (spread, PAGES, "jev"),
            (lambda request: shared.answer(len(request.json["state"]) / 1000), PAGES, "jev"),
            (lambda request: (401, ""), PAGES, "keyword"),
            (spread, PAGES[:1], "none"),
        ]:
            selection = product("spring tides", pages, jev=self.client(respond))
            ours = {str(request.json) for request in self.server.requests}
            self.server.requests.clear()
            with contextlib.redirect_stderr(io.StringIO()):
                context = minimal.select_context("spring tides", pages, self.server.url)
            self.assertEqual((selection.context, selection.mode), (context, mode))
            if mode == "jev":
                self.assertEqual({str(request.json) for request in self.server.requests}, ours)

    def test_its_own_example_filters_and_shows_the_scores(self):
        script, query, pattern, flag = shlex.split(re.search("python (.*)", minimal.__doc__)[1])
        files = sorted(ROOT.glob(pattern))
        pages = [
            {"url": str(f), "title": f.stem, "raw_content": f.read_text("utf-8")} for f in files
        ]
        selection = product(query, pages)
        quiet, shown = (run(ROOT, *BARE, script, query, *files, *more) for more in ([], [flag]))
        self.assertEqual((quiet.stdout, quiet.stderr), (selection.context + "\n", ""))
        self.assertEqual(shown.stdout, quiet.stdout)
        self.assertLess(len(quiet.stdout), sum(len(page["raw_content"]) for page in pages) / 10)
        self.assertIn("They come ashore in the middle of April", quiet.stdout)
        self.assertEqual(listed(shown.stderr), verdicts(selection))

    def test_the_scores_of_jev_and_of_small_input(self):
        def spread(request):
            return shared.answer(len(request.json["state"]) % 300 / 100)

        selection = product("spring tides", PAGES, jev=self.client(spread))
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            minimal.select_context("spring tides", PAGES, self.server.url, show=True)
        self.assertEqual(listed(shown.getvalue()), verdicts(selection))
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            minimal.select_context("spring tides", PAGES[:1], show=True)
        self.assertIn("8,000", shown.getvalue())

    @unittest.skipUnless(DATA, "CONTEXTFILTER_DATA is not set")
    def test_the_labelled_sets(self):
        same = 0
        for found in tasks.load([Path(DATA) / "tasks"]).values():
            for task in found[:20]:
                selection = product(*task.calls[0])
                if "no_match" not in shared.codes(selection):  # It then takes pages in turn.
                    ours, twin = selection.context, minimal.select_context(*task.calls[0])
                    # Apart from the quote mark before a line that starts like a record.
                    self.assertEqual(
                        ours.replace("\n> ", "\n"), twin.replace("\n> ", "\n"), task.id
                    )
                    same += ours == twin
        self.assertGreater(same, 200)
