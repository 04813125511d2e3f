"""Show how time and memory grow with the input, on seeded random text."""

from __future__ import annotations

import gc
import random
import string
import timeit
import tracemalloc
from functools import partial

from contextfilter import Settings, select_passages

from .. import table


def _prose(size: int) -> tuple[str, list[str]]:
    rng = random.Random(0)
    words = [
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(20_000)
    ]
    drawn = rng.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=size // 4)  # Zipf
    text = "\n\n".join(" ".join(drawn[i : i + 70]) for i in range(0, len(drawn), 70))
    return " ".join(words[10:500:100]), [text[i : i + 15_000] for i in range(0, size, 15_000)]


def _one_line(size: int) -> tuple[str, list[str]]:
    characters = string.ascii_letters + string.digits
    return "what is the cache size", ["".join(random.Random(0).choices(characters, k=size))]


def run() -> None:
    rows = []
    for name, make, size in ("prose", _prose, 150_000), ("one line, no spaces", _one_line, 10**6):
        for mode in "keyword", "contextual":
            measured = []
            for characters in size, 10 * size:
                settings = Settings(mode=mode, max_page_chars=None)
                select = partial(select_passages, *make(characters), settings)
                seconds = min(
                    timeit.repeat(select, "gc.enable()", number=1, repeat=5, globals={"gc": gc})
                )
                tracemalloc.start()
                select()
                measured.append((seconds, tracemalloc.get_traced_memory()[1]))
                tracemalloc.stop()
            (time_1, peak_1), (time_10, peak_10) = measured
            growth = f"{time_10 / time_1:.1f}x", f"{peak_10 / peak_1:.1f}x"
            rows.append(
                [name, mode, f"{size:,} to {10 * size:,}", *growth, f"{peak_10 / 1e6:.0f} MB"]
            )
    table.show(["input", "mode", "characters", "time", "memory", "peak"], rows)
