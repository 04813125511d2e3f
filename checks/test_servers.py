"""Real rerank servers, which you start as docs/testing.md says. Needs CONTEXTFILTER_MODELS=1.

INFINITY_URL and LLAMA_URL are their rerank endpoints. Both serve ms-marco-MiniLM-L6-v2.
"""

import os
import unittest
from pathlib import Path

from contextfilter import Settings, read_pages, select_passages
from evals import models
from jev_client import Reranker

PAGES = read_pages(Path(__file__).parents[1] / "examples" / "pages")
QUERY = "What were the teeth of the gears made from?"


def needs(variable):
    ready = os.environ.get("CONTEXTFILTER_MODELS") and os.environ.get(variable)
    return unittest.skipUnless(ready, f"CONTEXTFILTER_MODELS or {variable} is not set")


def rerank(variable, query, pages=PAGES, **options):
    client = Reranker(url=os.environ[variable], model=os.environ.get("RERANK_MODEL"), deadline=300)
    return select_passages(query, pages, Settings(rerank=client, **options))


@needs("INFINITY_URL")
class Infinity(unittest.TestCase):
    def test_its_probabilities_become_the_models_own_logits(self):
        found = rerank("INFINITY_URL", QUERY)
        self.assertEqual((found.mode, found.notes), ("rerank", []))
        self.assertIn("hornbeam", found.passages[0].text)
        in_process = Settings(rerank=models.cross_encoder(), rerank_scale="logits")
        local = select_passages(QUERY, PAGES, in_process)
        logits = {(p.page_index, p.start): p.score for p in local.passages + local.dropped}
        for p in found.passages + found.dropped:
            self.assertAlmostEqual(p.score, logits[p.page_index, p.start], delta=0.01)

    def test_a_floor_lets_it_say_that_nothing_answers(self):
        floor = {"scorer_threshold": -5, "allow_empty": True}
        self.assertEqual(rerank("INFINITY_URL", "How do I renew a passport?", **floor).context, "")
        self.assertIn(
            "new moon", rerank("INFINITY_URL", "What causes spring tides?", **floor).context
        )


@needs("LLAMA_URL")
class LlamaCpp(unittest.TestCase):
    """It misranks this model, so only the wire is checked."""

    def test_every_chunk_is_scored_but_one_that_is_too_long(self):
        long = "Приливы вызывает Луна. " * 43  # under 1,000 characters, and over 512 tokens
        found = rerank("LLAMA_URL", QUERY, [*PAGES, long], rerank_scale="logits")
        self.assertEqual(
            (found.mode, [n.code for n in found.notes]), ("rerank", ["partial_scores"])
        )
        self.assertIn("too large to process", found.notes[0].message)
        unscored = [p.text for p in found.passages + found.dropped if p.score is None]
        self.assertEqual(unscored, [long.strip()])
        self.assertGreater(found.usage.input_tokens, 1000)
