"""Real models, which are downloaded. Needs CONTEXTFILTER_MODELS=1 and sentence-transformers."""

import asyncio
import os
import subprocess
import sys
import unittest
from importlib.util import find_spec
from pathlib import Path

import test_contextfilter as shared
from contextfilter import Settings, select_passages
from evals import models
from examples import research_run

PAGES = asyncio.run(research_run.search_examples(""))
QUERY = "Which shellfish goes home after feeding?"  # The answer says "limpet", "grazes", "returns".


@unittest.skipUnless(os.environ.get("CONTEXTFILTER_MODELS"), "CONTEXTFILTER_MODELS is not set")
class Models(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        from sentence_transformers import SentenceTransformer, util

        cls.model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        cls.cosine = staticmethod(lambda a, b: util.cos_sim(a, b).item())

    def test_meaning_finds_what_keywords_miss(self):
        self.assertNotIn("limpet", select_passages(QUERY, PAGES, Settings()).context)
        for mode, first in ("embeddings", 1), ("hybrid", 3):
            found = select_passages(QUERY, PAGES, Settings(mode=mode, embed=self.model.encode))
            self.assertEqual(found.mode, mode)
            self.assertIn("limpet", " ".join(p.text for p in found.passages[:first]))

    @unittest.skipUnless(find_spec("onnxruntime"), "onnxruntime is not installed")
    def test_the_benchmarks_quantized_model_is_near_the_original(self):
        for text in QUERY, *(page["raw_content"] for page in PAGES):
            self.assertGreater(self.cosine(models.embedder()(text), self.model.encode(text)), 0.97)

    def test_embeddings_over_http_equal_those_in_process(self):
        model = self.model

        def respond(request):
            vectors = model.encode(request.json["input"]).tolist()
            return 200, {"data": [{"index": i, "embedding": v} for i, v in enumerate(vectors)]}

        with shared.Server(respond) as server:
            embed = shared.jev_client.Embedder(model="minilm", base_url=f"{server.url}/v1")
            remote = select_passages(QUERY, PAGES, Settings(mode="embeddings", embed=embed))
        local = select_passages(QUERY, PAGES, Settings(mode="embeddings", embed=model.encode))
        self.assertEqual(
            (remote.context, remote.mode, remote.usage.requests), (local.context, "embeddings", 1)
        )
        for passage in remote.passages + remote.dropped:
            cosine = self.cosine(model.encode(QUERY), model.encode(passage.text))
            self.assertAlmostEqual(passage.score, cosine, places=4)

    def test_cross_encoder_with_a_token_budget(self):
        from examples.local_models import count_tokens, score

        options = {"scorer": score, "scorer_threshold": -4, "measure": count_tokens}
        query = "What were the teeth of the gears made from?"
        selection = select_passages(query, PAGES, Settings(mode="custom", **options))
        self.assertEqual(selection.mode, "custom")
        self.assertIn("hornbeam", selection.context)
        self.assertNotIn("limpet", selection.context)
        short = select_passages(query, PAGES, Settings(mode="custom", budget=60, **options))
        self.assertIn(count_tokens(short.context), range(55, 61))

    def test_the_examples_command_line(self):
        from examples import local_models

        command = local_models.__doc__.split("    python", 1)[1]
        root = Path(__file__).parents[1]
        done = subprocess.run(
            f'"{sys.executable}"{command}', shell=True, cwd=root, capture_output=True, text=True
        )
        self.assertEqual((done.returncode, "fallback" in done.stderr), (0, False), done.stderr)
        self.assertIn("Moon", done.stdout)
