# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Score passages with Jev, or embed them, over HTTP with nothing but threads.

This file stands alone. It imports no sibling and touches no network until a client is called.

    client = JevClient(api_key=key)                      # TypeSafe's service
    client = JevClient(base_url="http://127.0.0.1:8000") # a compatible server of your own
    usage = Usage()
    scores = client.score("When was it built?", passages, usage=usage)

The calling thread runs a `_Batch`, which holds every rule about retries and time. Each
request gets a daemon thread that only sends and receives, so nothing can keep the process alive.
"""

from __future__ import annotations

import atexit
import base64
import contextlib
import email.utils
import heapq
import http.client
import ipaddress
import json
import logging
import math
import os
import random
import re
import socket
import ssl
import threading
import time
import urllib.request
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

__version__ = "0.1.0"
__all__ = ["Embedder", "JevClient", "JevError", "Usage"]

_JEV_URL = "https://api.typesafe.ai"
_OPENAI_URL = "https://api.openai.com/v1"
_DOLLARS_PER_TOKEN = 0.042 / 1_000_000  # Jev's list price for input; output is free
_INSTRUCTION = "A writer must answer this: {query}\nRate how much the text would help."
_LEVELS = (
    "No help: the text is about something else",
    "No help: the subject is the same, yet nothing in it bears on the answer",
    "Some help: it holds a piece of the answer, or evidence for it",
    "Full help: it states the answer in concrete terms",
)

_MAX_IN_FLIGHT = 64  # for each host, over the whole process
_ATTEMPTS = 3
_BACKOFF = 0.5  # seconds before the second attempt, doubled before the third
_BUSY = (429, 503, 529)
_CALM = 2.0  # seconds without a busy reply, after any wait, before the limit grows again
_GRACE = 1.0  # seconds for which a failed batch still collects the replies that it paid for
_IDLE = 30.0  # seconds after which an unused host's connections are closed
_EMBED_BATCH = 32

_log = logging.getLogger(__name__)


class JevError(RuntimeError):
    """A service gave no usable answer. The message names the cause and never holds the key."""


@dataclass
class Usage:
    """A running total for one thread. Pass it in, and it is right even after a `JevError`."""

    requests: int = 0  # retries included
    input_tokens: int = 0  # as far as the server reports them
    cost: float = 0.0  # US dollars at Jev's list price; embeddings add nothing
    model: str | None = None  # as the last reply named it


# ---- The two clients ----------------------------------------------------------------------------


class JevClient:
    """Asks Jev one `score` question about each passage. Threads may share a client.

    `base_url` is a server's root, its `/v1` or the full path. `timeout` limits a silence on one
    connection and `deadline` a whole `score` call, in seconds. `concurrency` above 64 means 64.
    `instruction` must hold `{query}`, and `levels` describes 2 to 10 levels, lowest first.
    """

    def __init__(
        self,
        *,
        api_key: str | None = None,
        base_url: str = _JEV_URL,
        model: str = "jev-latest",
        concurrency: int = _MAX_IN_FLIGHT,
        timeout: float = 10,
        deadline: float = 30,
        instruction: str = _INSTRUCTION,
        levels: Sequence[str] = _LEVELS,
    ) -> None:
        if "{query}" not in instruction:
            raise ValueError("instruction must hold {query}, where the question goes")
        if isinstance(levels, str) or not 2 <= len(levels) <= 10:
            raise ValueError("levels must be a list of 2 to 10 descriptions, lowest first")
        # The look-behind spares a host that is itself named v1.
        root = re.sub(r"(?<!/)/v1(/systemone)?$", "", str(base_url).strip().rstrip("/"))
        url = root if root.endswith("/alpha/decisions") else root + "/v1/systemone"  # OpenRouter
        self._service = Service(url, api_key, concurrency, timeout, deadline, 2**20)
        self._instruction = instruction
        self.model = model
        self.levels = tuple(levels)

    def __repr__(self) -> str:
        return f"JevClient(base_url={self._service.url.geturl()!r}, model={self.model!r})"

    def score(
        self,
        query: str,
        passages: Sequence[str],
        *,
        usage: Usage | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[float | None]:
        """Return each passage's expected level, or None if it is blank or the server refuses it.

        Any other failure raises `JevError`. `progress(done, total)` is called on this thread, at
        least every few hundredths of a second, and may raise to give up.
        """
        if isinstance(passages, str):
            raise ValueError("passages must be a list of strings, not one string")
        # One passage a request: one blocked passage would sink a batch, and batching moves scores.
        asked = [i for i, passage in enumerate(passages) if passage.strip()]
        instructions = self._instruction.replace("{query}", query)
        question = {"type": "score", "instructions": instructions, "criteria": self.levels}
        payloads = [
            {"state": passages[i], "model": self.model, "questions": {"usefulness": question}}
            for i in asked
        ]
        usage = Usage() if usage is None else usage
        before = usage.input_tokens
        try:
            scores = dict(zip(asked, self._service.post_all(payloads, self._read, usage, progress)))
        finally:
            usage.cost += (usage.input_tokens - before) * _DOLLARS_PER_TOKEN
        return [scores.get(i) for i in range(len(passages))]

    def _read(self, reply: Any) -> float | None:
        answer = _dig(reply, "answers", "usefulness")
        if _dig(answer, "type") == "refusal":
            return None
        score, top = _dig(answer, "score"), len(self.levels) - 1
        # An unrounded sum of probabilities can pass the top by a hair. NaN fails the comparison.
        if not (isinstance(score, float) and 0 <= score <= top + 1e-6):
            found = score if isinstance(score, float) else "no number"
            raise JevError(f"the reply should hold a score from 0 to {top}, and holds {found}")
        return min(score, float(top))


class Embedder:
    """Turns texts into vectors at an OpenAI-compatible `base_url`, which ends in `/v1`."""

    def __init__(
        self,
        *,
        model: str,
        api_key: str | None = None,
        base_url: str = _OPENAI_URL,
        concurrency: int = 4,
        timeout: float = 30,
        deadline: float = 30,
    ) -> None:
        url = str(base_url).strip().rstrip("/").removesuffix("/embeddings") + "/embeddings"
        self._service = Service(url, api_key, concurrency, timeout, deadline, 2**24)
        self.model = model

    def __repr__(self) -> str:
        return f"Embedder(base_url={self._service.url.geturl()!r}, model={self.model!r})"

    def __call__(
        self,
        texts: Sequence[str],
        *,
        usage: Usage | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[list[float]]:
        """Return one vector for each text, or raise `JevError`. Progress counts batches."""
        if isinstance(texts, str) or not all(texts):
            raise ValueError("texts must be a list of strings, none of them empty")
        batches = [list(texts[i : i + _EMBED_BATCH]) for i in range(0, len(texts), _EMBED_BATCH)]
        payloads = [{"model": self.model, "input": batch} for batch in batches]
        replies = self._service.post_all(payloads, self._read, usage or Usage(), progress)
        if None in replies:
            raise JevError("the embeddings server refused a batch for its size or content")
        if [len(vectors) for vectors in replies] != [len(batch) for batch in batches]:
            raise JevError("the reply should hold one embedding for each text")
        return [vector for vectors in replies for vector in vectors]

    @staticmethod
    def _read(reply: Any) -> list[list[float]]:
        try:
            by_index = {row["index"]: row["embedding"] for row in reply["data"]}
            vectors = [by_index[i] for i in range(len(reply["data"]))]
            if all(isinstance(v, list) and v and all(map(math.isfinite, v)) for v in vectors):
                return vectors
        except (KeyError, TypeError):
            pass
        raise JevError("the reply should hold data, with an index and an embedding in each row")


# ---- One batch of requests: retries, the deadline, and what each status means -------------------


class _Reply(NamedTuple):
    status: int  # 0 if the connection failed, and -1 if trying again cannot help
    text: str  # the body, or else what went wrong
    headers: dict[str, str]


class Service:
    """A URL, its key and its limits. `evals` uses it too, but it is not exported and may change."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        concurrency: int,
        timeout: float,
        deadline: float,
        max_reply_bytes: int,
    ) -> None:
        self.url = _split_url(url)
        self.key = (api_key or "").strip()
        # Checked here because http.client would quote a bad key in its own error.
        if not re.fullmatch("[!-~]*", self.key):
            raise ValueError("api_key must be printable ASCII without spaces")
        if not isinstance(concurrency, int) or concurrency < 1:
            raise ValueError(f"concurrency must be a whole number, 1 or more, not {concurrency!r}")
        for name, seconds in ("timeout", timeout), ("deadline", deadline):
            if not (isinstance(seconds, (int, float)) and 0 < seconds <= 86_400):
                raise ValueError(f"{name} must be over 0 and up to 86400 seconds, not {seconds!r}")
        self.concurrency, self.timeout, self.deadline = concurrency, timeout, deadline
        self.max_reply_bytes = max_reply_bytes

    def post_all(
        self,
        payloads: Sequence[object],
        read: Callable[[Any], Any],
        usage: Usage,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[Any]:
        """Post each payload, and return `read(reply)` for each, or None where it was refused."""
        if not self.key and self.url.geturl().startswith((_JEV_URL + "/", _OPENAI_URL + "/")):
            raise JevError(f"{self.url.hostname} needs an API key, and none was given")
        return _Batch(self, payloads, read, usage).run(progress)

    def parse(self, reply: _Reply, usage: Usage) -> Any:
        """Return a reply's JSON, and add what it used to `usage`."""
        data = _json(reply.text)
        if data is None:
            raise JevError(f"the reply is not JSON: {self.describe(reply)}")
        tokens = _dig(data, "usage", "input_tokens") or _dig(data, "usage", "prompt_tokens")
        if isinstance(tokens, float) and 0 <= tokens < 1e9:
            usage.input_tokens += int(tokens)
        if isinstance(model := _dig(data, "model"), str):
            usage.model = self._quote(model)
        return data

    def describe(self, reply: _Reply) -> str:
        where = self.url.geturl()
        if reply.status <= 0:
            return f"{where}: {self._quote(reply.text)}"
        said = "redirects are not followed" if 300 <= reply.status < 400 else _message(reply.text)
        names = [name for name in ("x-typesafe-request-id", "cf-ray") if name in reply.headers]
        ids = "".join(f" ({name} {self._quote(reply.headers[name])})" for name in names)
        return f"HTTP {reply.status} from {where}: {self._quote(said)}{ids}"

    def _quote(self, text: str) -> str:
        """Make a server's words fit for a log. Cut last, or half a key could survive."""
        text = "".join(filter(str.isprintable, " ".join(text.split())))
        if self.key:
            for spelling in self.key, json.dumps(self.key)[1:-1], repr(self.key)[1:-1]:
                text = text.replace(spelling, "[key]")
        return text[:200]


class _Batch:
    """The requests of one call, run by the calling thread.

    Invariant: each payload is in exactly one of `fresh`, `retries`, `calls` and `results`,
    until there is a `failure`. From then on nothing is sent.
    """

    def __init__(
        self, service: Service, payloads: Sequence[object], read: Callable[[Any], Any], usage: Usage
    ) -> None:
        self.service, self.payloads, self.read, self.usage = service, payloads, read, usage
        self.host = _host(service.url)
        self.deadline = time.monotonic() + service.deadline
        self.fresh = deque(range(len(payloads)))
        self.retries: list[tuple[float, int, int]] = []  # a heap of (when, index, attempt)
        self.calls: dict[_Call, tuple[int, int]] = {}  # under way or unread -> (index, attempt)
        self.results: dict[int, Any] = {}
        self.failure: JevError | None = None

    def run(self, progress: Callable[[int, int], None] | None) -> list[Any]:
        try:
            while self.calls or (not self.failure and len(self.results) < len(self.payloads)):
                self.check_deadline()
                for call, reply in self.send_or_wait():
                    self.settle(call, reply)
                if progress:
                    progress(len(self.results), len(self.payloads))
        finally:
            for call in self.calls:
                call.cancel()
        if self.failure:
            raise self.failure
        return [self.results[index] for index in range(len(self.payloads))]

    def check_deadline(self) -> None:
        if time.monotonic() >= self.deadline:
            done = f"{len(self.results)} of {len(self.payloads)} requests answered"
            passed = f"the {self.service.deadline:g} s deadline passed, {done}"
            raise self.failure or JevError(passed)

    def send_or_wait(self) -> list[tuple[_Call, _Reply]]:
        """Return the replies that have come. If none has, start one request or wait a moment."""
        with self.host.changed:
            finished = [(call, call.reply) for call in self.calls if call.reply]
            if finished:
                return finished  # Read these first: one of them may say to send no more.
            if self.has_work() and self.host.has_room(self.service.concurrency):
                self.send()
            else:
                self.host.changed.wait(0.02)  # short, to notice timers and Ctrl-C
            return []

    def retry_is_due(self) -> bool:
        return bool(self.retries) and self.retries[0][0] <= time.monotonic()

    def has_work(self) -> bool:
        # A waiting retry keeps its place, so a dead server sees one wave, not all.
        has_place = len(self.calls) + len(self.retries) < _MAX_IN_FLIGHT
        return not self.failure and (self.retry_is_due() or (bool(self.fresh) and has_place))

    def send(self) -> None:
        if self.retry_is_due():
            _, index, attempt = heapq.heappop(self.retries)
        else:
            index, attempt = self.fresh.popleft(), 1
        call = _Call(self.service, self.host, self.payloads[index])
        self.calls[call] = index, attempt
        self.usage.requests += 1
        call.start()

    def settle(self, call: _Call, reply: _Reply) -> None:
        """Turn a reply into a result, a retry or the batch's failure."""
        index, attempt = self.calls.pop(call)
        try:
            if reply.status == 200:
                self.results[index] = self.read(self.service.parse(reply, self.usage))
            elif _refuses_content(reply):
                _log.info("request %d was refused: %s", index, self.service.describe(reply))
                self.results[index] = None
            else:
                heapq.heappush(self.retries, (self.retry_time(reply, attempt), index, attempt + 1))
        except JevError as error:
            self.failure = self.failure or error
            self.deadline = min(self.deadline, time.monotonic() + _GRACE)

    def retry_time(self, reply: _Reply, attempt: int) -> float:
        """Return when to send a failed request again, or raise if that cannot help."""
        if not (reply.status in (0, 408, 429) or reply.status >= 500):
            raise JevError(self.service.describe(reply))
        if attempt == _ATTEMPTS:
            raise JevError(f"{_ATTEMPTS} attempts failed; the last: {self.service.describe(reply)}")
        asked = _retry_after(reply.headers)
        # Jitter spreads out requests that failed together.
        wait = _BACKOFF * 2 ** (attempt - 1) * random.uniform(0.75, 1) if asked is None else asked
        when = time.monotonic() + wait
        if when >= self.deadline:
            late = f"a retry in {wait:.3g} s would miss the deadline"
            raise JevError(f"{late}: {self.service.describe(reply)}")
        if reply.status in _BUSY:
            with self.host.changed:
                self.host.calm_at = max(self.host.calm_at, when + _CALM)
                if reply.status == 429:  # A rate limit binds every request, not only this one.
                    self.host.paused_until = max(self.host.paused_until, when)
        return when


def _refuses_content(reply: _Reply) -> bool:
    """Say whether the server objects to this passage, and would take another."""
    if reply.status == 400:
        return bool(re.search("max_tokens_exceeded|unicode", reply.text, re.IGNORECASE))
    if reply.status == 403:
        # Cloudflare's firewall answers in HTML. Its error 1010 is about us, not about the text.
        return reply.text.lstrip().startswith("<") and not re.search(r"\b1010\b", reply.text)
    return reply.status == 413


def _retry_after(headers: dict[str, str]) -> float | None:
    """Return the seconds that the server asks us to wait, if it says."""
    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1):
        with contextlib.suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError, IndexError):
        date = email.utils.parsedate_to_datetime(headers["retry-after"])
        return max(0.0, date.timestamp() - time.time())
    return None


def _message(body: str) -> str:
    """Pick the explanation from an error body. A 422's `input` can echo a passage: leave it."""
    data = _json(body)
    if data is None:
        return re.sub("<[^<>]*>", " ", body)
    detail = _dig(data, "detail") or _dig(data, "error") or data
    words = [
        word
        for item in (detail if isinstance(detail, list) else [detail])
        for word in (item, _dig(item, "error_type"), _dig(item, "message"), _dig(item, "msg"))
    ]
    return ": ".join(word for word in words if isinstance(word, str))


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_int=float)  # so a number is a float, and `true` is not
    except (ValueError, RecursionError):
        return None


def _dig(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _split_url(text: str) -> SplitResult:
    # The value stays out of the message, because it may hold a password.
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        plain = re.fullmatch("[!-~]+", text) and not re.search("[@?#]", text)
        if plain and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise ValueError("base_url must be http(s)://host[:port][/path], in ASCII and with no login")


# ---- One request --------------------------------------------------------------------------------


class _Call:
    """One request, on a thread of its own. `host.changed` guards `reply`, `sock`, `cancelled`."""

    def __init__(self, service: Service, host: _Host, payload: object) -> None:
        self.service, self.host, self.payload = service, host, payload
        self.reply: _Reply | None = None
        self.sock: socket.socket | None = None
        self.cancelled = False

    def start(self) -> None:
        self.host.in_flight.add(self)
        threading.Thread(target=self._run, name="jev_client", daemon=True).start()

    def cancel(self) -> None:
        with self.host.changed, contextlib.suppress(OSError):
            self.cancelled = True
            self.host.in_flight.discard(self)
            if self.sock:
                # Wakes the thread. SSLSocket's own shutdown would drop TLS under a running send.
                socket.socket.shutdown(self.sock, socket.SHUT_RDWR)

    def _run(self) -> None:
        host, connection = self.host, None
        try:
            with host.changed:
                connection = host.idle.pop() if host.idle else None
            reply = None
            if connection:
                # The server may have closed it while it lay idle. That costs no attempt.
                with contextlib.suppress(ConnectionError, ssl.SSLError):
                    reply = self._exchange(connection)
            if not reply:
                if connection:
                    connection.close()
                connection = host.connection(self.service.timeout)
                reply = self._exchange(connection)
        except Exception as error:  # Whatever happens here, the calling thread must hear of it.
            passing = isinstance(error, (OSError, http.client.HTTPException))
            retry = passing and not isinstance(error, ssl.SSLCertVerificationError)
            reply = _Reply(0 if retry else -1, f"{type(error).__name__}: {error}", {})
        with host.changed:
            self.reply, self.sock = reply, None
            if connection and connection.sock and reply.status > 0 and not self.cancelled:
                host.idle.append(connection)
            elif connection:
                connection.close()
            host.finish(self, reply.status)

    def _exchange(self, connection: http.client.HTTPConnection) -> _Reply:
        """Send and receive. http.client follows no redirect, so the key goes to this host only."""
        service, proxy = self.service, self.host.proxy
        if not (connection.sock or self.cancelled):
            connection.connect()
        with self.host.changed:
            if self.cancelled:
                return _Reply(-1, "cancelled", {})
            self.sock = connection.sock
        connection.sock.settimeout(service.timeout)
        headers = {"Content-Type": "application/json", "User-Agent": f"contextfilter/{__version__}"}
        if service.key:
            headers["Authorization"] = f"Bearer {service.key}"
        target = service.url.path
        if proxy and service.url.scheme == "http":
            target, headers = service.url.geturl(), headers | _proxy_login(proxy)
        # A lone surrogate is not text, and Jev refuses it.
        body = re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(self.payload, ensure_ascii=False))
        connection.request("POST", target, body.encode(), headers)
        with connection.getresponse() as response:
            data = response.read(service.max_reply_bytes + 1)
            if len(data) > service.max_reply_bytes:
                return _Reply(-1, f"the reply is over {service.max_reply_bytes:,} bytes", {})
            if response.length:
                raise http.client.IncompleteRead(data, response.length)
            received = {name.lower(): value for name, value in response.getheaders()}
            return _Reply(response.status, data.decode("utf-8-sig", "replace"), received)


# ---- What the whole process shares about a host -------------------------------------------------


class _Host:
    """A host's limit, connections and TLS context. `changed` guards every field that changes."""

    def __init__(self, url: SplitResult, proxy: SplitResult | None) -> None:
        self.url, self.proxy = url, proxy
        # Loading the certificates is slow, so all connections share one context.
        self.tls = ssl.create_default_context() if url.scheme == "https" else None
        self.changed = threading.Condition()
        self.in_flight: set[_Call] = set()
        self.idle: list[http.client.HTTPConnection] = []  # with in_flight, at most 64
        self.limit = _MAX_IN_FLIGHT  # from 1 to 64
        self.paused_until = self.calm_at = self.last_used = 0.0

    def has_room(self, concurrency: int) -> bool:
        self.last_used = now = time.monotonic()
        # Clients with one setting share it. Counting all calls would starve a lower setting.
        alike = sum(call.service.concurrency == concurrency for call in self.in_flight)
        return now >= self.paused_until and len(self.in_flight) < self.limit and alike < concurrency

    def finish(self, call: _Call, status: int) -> None:
        self.last_used = now = time.monotonic()
        if status in _BUSY:
            # The server is holding at most the other calls, so aim there, but at most halve.
            self.limit = max(1, self.limit // 2, min(self.limit, len(self.in_flight)) - 1)
            self.calm_at = max(self.calm_at, now + _CALM)
        elif status == 200 and now >= self.calm_at:
            self.limit = min(self.limit + 1, _MAX_IN_FLIGHT)
        self.in_flight.discard(call)
        self.changed.notify_all()

    def connection(self, timeout: float) -> http.client.HTTPConnection:
        """Return a connection, not yet open."""
        name, port = self.url.hostname or "", self.url.port or (443 if self.tls else 80)
        via = (self.proxy.hostname or "", self.proxy.port or 80) if self.proxy else (name, port)
        if not self.tls:
            return http.client.HTTPConnection(*via, timeout=timeout)
        connection = http.client.HTTPSConnection(*via, timeout=timeout, context=self.tls)
        if self.proxy:
            connection.set_tunnel(name, port, _proxy_login(self.proxy))
        return connection


_hosts: dict[tuple[str, str, SplitResult | None], _Host] = {}
_hosts_lock = threading.Lock()


def _host(url: SplitResult) -> _Host:
    proxy = _proxy(url)
    with _hosts_lock:
        _close_hosts(unused_for=_IDLE)
        key = url.scheme, url.netloc.lower(), proxy
        host = _hosts[key] = _hosts.get(key) or _Host(url, proxy)
        host.last_used = time.monotonic()
        return host


@atexit.register
def _close_hosts(unused_for: float = 0) -> None:
    for key, host in list(_hosts.items()):
        with host.changed:
            unused_since = max(host.last_used, host.paused_until)
            if not host.in_flight and time.monotonic() >= unused_since + unused_for:
                del _hosts[key]
                while host.idle:
                    host.idle.pop().close()


def _forget_hosts() -> None:
    """After a fork: a child that shared its parent's connections would read its replies."""
    global _hosts, _hosts_lock
    _hosts, _hosts_lock = {}, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_hosts)


def _proxy(url: SplitResult) -> SplitResult | None:
    """Return the environment's proxy for `url`. Loopback goes direct, whatever that says."""
    try:
        loopback = ipaddress.ip_address(url.hostname or "").is_loopback
    except ValueError:
        loopback = url.hostname == "localhost"
    proxies = {} if loopback else urllib.request.getproxies()
    setting = proxies.get(url.scheme) or proxies.get("all")
    if not setting or urllib.request.proxy_bypass(url.netloc):
        return None
    with contextlib.suppress(ValueError):
        proxy = urlsplit(setting if "://" in setting else f"http://{setting}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    raise JevError(f"the proxy for {url.scheme} must be http://[user:password@]host[:port]")


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
