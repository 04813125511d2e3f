"""Our chunks, scores and context against the real packages."""

import random
import unittest

import bm25s
from gpt_researcher.context import lexical
from langchain_text_splitters import RecursiveCharacterTextSplitter

import bm25
from contextfilter import Settings, select_context, split_text
from evals import peer
from test_contextfilter import SEPARATORS, random_text

WORDS = "the of cats cat dog batteries battery C++ 3.9 x café 潮水 max_age Boxes".split()
WORDS += [f"word{i}" for i in range(150)]


def random_page(rng, number):
    pieces = rng.choices(WORDS, k=rng.choice([30, 900, 1500, 9000]))
    gaps = rng.choices([" ", ". ", "\n", "\n\n", "\n\n\n"], [200, 20, 2, 1, 1], k=len(pieces))
    text = "".join(word + gap for word, gap in zip(pieces, gaps))
    if text[49_999:50_001].strip(".").isdigit():  # Our cap cuts no number, and theirs does.
        text = f"{text[:50_000]} {text[50_000:]}"
    return {"url": f"https://example.org/{number}", "title": f"Page {number}", "raw_content": text}


class Parity(unittest.TestCase):
    def test_chunks_are_langchains(self):
        rng = random.Random(0)
        cases = [(random_text(rng, SEPARATORS, 80), rng.randint(1, 40)) for _ in range(20_000)]
        cases += [(random_page(rng, 0)["raw_content"], rng.randint(50, 2000)) for _ in range(200)]
        for text, size in cases:
            overlap = rng.randint(0, size)
            theirs = RecursiveCharacterTextSplitter(chunk_size=size, chunk_overlap=overlap)
            # At size 1 LangChain keeps blank chunks, which GPT Researcher then drops.
            expected = [chunk for chunk in theirs.split_text(text) if chunk.strip()]
            ours = [text[start:end] for start, end in split_text(text, size, overlap)]
            self.assertEqual(ours, expected, (text, size, overlap))

    def test_context_is_gpt_researchers_byte_for_byte(self):
        rng, settings = random.Random(1), Settings(tokenize=lexical.tokenize, dedupe=False)
        sizes = set()
        for _ in range(200):
            pages = [random_page(rng, number) for number in range(rng.randint(1, 5))]
            pages += rng.choices(pages, k=rng.randint(0, 2))  # copies make ties
            known = lexical.tokenize(pages[0]["raw_content"][:500])[0]  # "no match" differs
            query = " ".join([known, *rng.choices(WORDS, k=rng.randint(0, 6))])
            self.assertEqual(
                select_context(query, pages, settings), peer.keyword_filter()(query, pages)
            )
            length = sum(len(page["raw_content"]) for page in pages)
            sizes.add("small" if length < 8000 else "large")
        self.assertEqual(sizes, {"small", "large"})

    def test_scores_are_lucenes_times_k1_plus_1(self):
        rng = random.Random(2)
        passages = [rng.choices(WORDS, k=rng.randint(1, 60)) for _ in range(80)]
        theirs = bm25s.BM25(method="lucene", k1=1.5, b=0.75, dtype="float64")
        theirs.index(passages, show_progress=False)
        ours = bm25.BM25(map(" ".join, passages), tokenize=str.split)
        for query in (rng.sample(WORDS, 4) for _ in range(50)):
            for one, other in zip(ours.scores(" ".join(query)), theirs.get_scores(query)):
                self.assertAlmostEqual(one, 2.5 * other, places=5)
