"""Time our Jev client beside GPT Researcher's, on a loopback TLS server. Neither reaches Jev."""

from __future__ import annotations

import asyncio
import math
import os
import time
from statistics import median
from unittest import mock

from gpt_researcher.context import jev_filter

from contextfilter import Settings, select_passages
from jev_client import JevClient

from .. import table
from ..journal import progress
from . import tls_server

CHUNKS, REPLY, HANDSHAKE, RUNS = 640, 0.15, 0.06, 5
FLOOR = HANDSHAKE + REPLY * math.ceil(CHUNKS / 64)
PAGES = [{"url": "", "title": "", "raw_content": f"word{i} " * 110} for i in range(CHUNKS)]


def _ours(url: str) -> int:
    settings = Settings(jev=JevClient(base_url=url, api_key="unused"))
    return select_passages("query", PAGES, settings).usage.input_tokens


def _theirs(url: str) -> int:
    client = jev_filter.JevClient(api_key="unused")
    with mock.patch.object(jev_filter, "JEV_API_URL", f"{url}/v1/systemone"):
        asyncio.run(
            jev_filter.JevContextCompressor(PAGES, client=client).async_get_context("query")
        )
    return int(client.input_tokens)


def run() -> None:
    clients = {"GPT Researcher": _theirs, "contextfilter": _ours}
    runs: dict[str, list[tuple[float, int]]] = {name: [] for name in clients}
    for name in progress("runs", list(clients) * RUNS):
        # A new server each time, so that every run pays for its context and its handshakes.
        with tls_server.running(HANDSHAKE, REPLY) as server:
            with mock.patch.dict(os.environ, SSL_CERT_FILE=server.certificate, no_proxy="*"):
                start = time.perf_counter()
                if clients[name](server.url) != 600 * CHUNKS:
                    raise ValueError(f"{name} did not score every chunk")
                runs[name].append((time.perf_counter() - start, server.connections.value))
    seconds = {name: median(taken for taken, _ in rows) for name, rows in runs.items()}
    table.show(
        ["client", "median", f"over the {FLOOR:.2f} s floor", "speed", "most connections"],
        [
            [
                name,
                f"{taken:.2f} s",
                f"{taken / FLOOR:.2f}x",
                f"{seconds['GPT Researcher'] / taken:.1f}x",
                max(connections for _, connections in runs[name]),
            ]
            for name, taken in seconds.items()
        ],
    )
