"""Quality floors on labelled data, which is too large to ship and has licences of its own.

CONTEXTFILTER_DATA names a folder with cases.json and tasks/, as docs/testing.md describes.
"""

import json
import os
import tempfile
import unittest
from pathlib import Path
from statistics import fmean

from gpt_researcher.context import lexical

from contextfilter import Settings, select_context, select_passages
from evals import peer, replay, tasks
from evals.journal import Journal

DATA = Path(os.environ.get("CONTEXTFILTER_DATA", ""))
ENGLISH = ["qasper", "wice", "qmsum", "covidqa", "liveqa_med"]


@unittest.skipUnless(os.environ.get("CONTEXTFILTER_DATA"), "CONTEXTFILTER_DATA is not set")
class Labelled(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.sets = {k: tasks.answerable(v) for k, v in tasks.load([DATA / "tasks"]).items()}
        names = ["keyword", "contextual", "gpt_researcher"]
        with tempfile.TemporaryDirectory() as folder:
            cls.report = replay.replay(cls.sets, names, "", Journal(Path(folder) / "journal"))

    def english(self, strategy):
        rows = [self.report[name][strategy] for name in ENGLISH]
        return [fmean(row[key] for row in rows) for key in ("precision", "recall")]

    def test_english(self):
        their_precision, their_recall = self.english("gpt_researcher")
        self.assertEqual((round(their_precision, 3), round(their_recall, 3)), (0.351, 0.627))
        for strategy, gain in ("keyword", -0.015), ("contextual", 0.05):
            precision, recall = self.english(strategy)
            self.assertGreaterEqual(precision, their_precision + gain, strategy)
            self.assertGreaterEqual(recall, their_recall, strategy)

    def test_languages(self):
        languages = self.report.keys() - ENGLISH
        self.assertTrue(languages)
        for name in languages:
            keyword, contextual, theirs = self.report[name].values()
            self.assertGreaterEqual(keyword["recall"], 0.97, name)
            self.assertGreaterEqual(
                keyword["precision"], max(0.5, theirs["precision"] - 0.04), name
            )
            for key in "precision", "recall":
                self.assertLessEqual(round(keyword[key] - contextual[key], 9), 0.02, (name, key))

    def test_real_pages_give_gpt_researchers_context(self):
        settings, same = Settings(tokenize=lexical.tokenize, dedupe=False), 0
        for task in (task for found in self.sets.values() for task in found[:30]):
            query, pages = task.calls[0]
            selection = select_passages(query, pages, settings)
            if "no_match" not in [note.code for note in selection.notes]:
                theirs = peer.keyword_filter()(query, pages)
                # Apart from the quote mark before a line that starts like a record.
                ours = select_context(query, pages, settings)
                self.assertEqual(ours.replace("\n> ", "\n"), theirs.replace("\n> ", "\n"), task.id)
                same += ours == theirs
        self.assertGreater(same, 300)

    def test_cases(self):
        for case in json.loads((DATA / "cases.json").read_text("utf-8")):
            needs_context = case["kind"] in ("title_only", "query_echo")
            for mode in ["contextual"] if needs_context else ["keyword", "contextual"]:
                with self.subTest(case["id"], mode=mode):
                    settings = Settings(mode=mode, max_page_chars=None, allow_empty=True)
                    selection = select_passages(case["query"], case["pages"], settings)
                    text = "\n".join(passage.text for passage in selection.passages)
                    text = selection.context if case["kind"].startswith("render_") else text
                    self.assertEqual([s for s in case["must_keep"] if s not in text], [])
                    self.assertEqual([s for s in case["must_drop"] if s in text], [])
                    for string, most in case.get("max_copies", {}).items():
                        self.assertLessEqual(text.count(string), most)
