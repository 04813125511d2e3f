"""Many threads and many selections: the same results, and flat memory, threads and sockets."""

import gc
import os
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import bm25
import test_contextfilter as shared
from contextfilter import ContextFilter, select_passages
from jev_client import JevClient

PAGES = [f"otter {i} swims near bank {i % 7}. 水獭 {i % 3}" for i in range(40)]
QUERIES = [f"otter bank {i} 水獭" for i in range(8)]


def score(request):
    if "poison" in str(request.json):
        return 401, ""
    return shared.answer(len(request.json["state"]) % 4)


class Endurance(shared.ServerCase):
    def all_settings(self):
        client = self.client(score, deadline=300, timeout=60)
        models = {
            "jev": client,
            "embed": lambda texts: [[len(text) % 5, text.count("1"), 1] for text in texts],
            "scorer": shared.by_length,
        }
        modes = "keyword", "contextual", "none", "custom", "embeddings", "jev"
        return [shared.settings(mode=mode, **models) for mode in modes]

    def test_32_threads_on_one_filter(self):
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-4)
        for settings in self.all_settings():
            expected = [select_passages(query, PAGES, settings) for query in QUERIES]
            with ThreadPoolExecutor(32) as pool:
                found = list(pool.map(ContextFilter(PAGES, settings).select, QUERIES * 8))
            self.assertEqual(found, expected * 8)
            self.assertEqual(found[0].mode, settings.mode)
        self.assertLessEqual(self.server.connections(), 64)

    @unittest.skipUnless(os.path.isdir("/proc/self/fd"), "counts sockets through /proc")
    def test_10000_selections(self):
        every = self.all_settings()
        first = [select_passages("otter 1", PAGES[:2], settings).passages for settings in every]

        def run(numbers):
            for n in numbers:
                # Each has new text and a new client, and some of the Jev ones fail.
                jev = JevClient(base_url=self.server.url)
                settings = shared.dataclasses.replace(every[n % 6], jev=jev)
                query = f"otter {n}" + " poison" * (n % 60 == 5)
                select_passages(query, [f"otter {n} {chr(0x4E00 + n)}", f"owl{n}"], settings)
                self.server.requests.clear()
            self.jitter.reset_mock()  # It records each call.
            time.sleep(0.5)
            gc.collect()
            # CPython's cache of attribute names takes thousands of selections to fill up.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            return (
                sys.getallocatedblocks(),
                threading.active_count(),
                len(os.listdir("/proc/self/fd")),
            )

        # The tokenizer remembers a few thousand characters. Fill that, so that it is no growth.
        bm25.tokenize(" ".join(map(chr, range(0x7600, 0x9F00))))
        early, late = run(range(1000)), run(range(1000, 10_000))
        self.assertLess(late[0] - early[0], 900)  # One object leaked in ten selections is 900.
        self.assertLessEqual(late[1], early[1])
        self.assertLessEqual(late[2], early[2])
        self.assertEqual([select_passages("otter 1", PAGES[:2], s).passages for s in every], first)
