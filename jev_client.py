# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Score passages with Jev or a reranker, or embed them, over HTTP with nothing but threads.

This file stands alone. It imports no sibling and touches no network until a client is called.
`from_env` and `overlap` serve contextfilter.py. Only `from_env` reads which server to use.

    client = JevClient(api_key=key)                      # TypeSafe's service
    client = JevClient(base_url="http://127.0.0.1:8000") # a compatible server of your own
    usage = Usage()
    scores = client.score("When was it built?", passages, usage=usage)

The calling thread runs a `_Batch`, which alone holds the deadline and the retries. A `_Host` holds
the rules about how many requests a server is sent at once, and knows nothing of batches. Each
request is a `_Call`, whose daemon thread only sends and receives, and keeps no process alive.
"""

from __future__ import annotations

import atexit
import base64
import contextlib
import email.utils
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
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

__version__ = "0.5.0"
__all__ = ["Embedder", "JevClient", "JevError", "Reranker", "Usage"]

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
# What too many requests can cause: a reset, a timeout or a busy reply.
_STRAINED = (0, 408, 429, 503, 504, 529)
_CALM = 3.0  # seconds without a sign of strain before the limit grows again
_GRACE = 1.0  # seconds for which a failed batch still collects the replies that it paid for
_IDLE = 30.0  # seconds after which an unused host's connections are closed
_PROBE = "hello"  # sent in place of a text, to learn whether a 403 page is about the text or us
_TRUST = 8  # 403 pages in a row that are put down to their texts, after an answer
_EMBED_BATCH = 32
_RERANK_BATCH = 8  # small, so that a slow server has answered some by the deadline

_T = TypeVar("_T")
_Progress = Callable[[int, int], None]  # takes the requests done, and their total

_log = logging.getLogger(__name__)


class JevError(RuntimeError):
    """A service gave no usable answer. The message names the cause and never holds the key."""

    # What did come back, by each text's position. None means that the text itself was refused.
    answers: Mapping[int, Any] = {}
    unfinished = False  # True if nothing broke: time ran out, or some texts were refused
    # Of the reply that was the cause. 408 also stands for our own timeout and deadline, and 495
    # for a certificate that failed verification.
    status = 0

    def remedy(self, mode: str) -> str:
        """Say what would get past this failure, in a mode of contextfilter.py."""
        server, key = {
            "jev": ("TYPESAFE_BASE_URL and JEV_MODEL", "TYPESAFE_API_KEY"),
            "rerank": ("RERANK_URL and RERANK_MODEL", "RERANK_API_KEY"),
            "embeddings": ("EMBEDDING and its BASE_URL", "OPENAI_API_KEY"),
        }.get(mode, ("the client's URL", "its key"))
        if self.status in (408, 429, 504):
            return "raise JEV_DEADLINE, or lower shortlist"
        if self.status in (503, 529):
            return "the server is busy or still loading its model, so try again later"
        if self.status == 413:
            return "shorten the query"
        if self.status == 495:
            return "check the server's certificate, and SSL_CERT_FILE"
        is_about_key = self.status in (401, 402, 403) or "API key" in str(self)
        return f"check {key if is_about_key else server}"


def _error(message: str, status: int, unfinished: bool = False) -> JevError:
    error = JevError(message)
    error.status, error.unfinished = status, unfinished
    return error


@dataclass
class Usage:
    """A running total for one thread. Pass it in, and it is right even after a `JevError`."""

    requests: int = 0  # retries included
    input_tokens: int = 0  # as far as the server reports them
    cost: float = 0.0  # US dollars at Jev's list price; embeddings add nothing
    model: str | None = None  # as the last reply named it
    refusal: str = field(default="", compare=False)  # the server's words for the last one


# ---- The three clients --------------------------------------------------------------------------


class JevClient:
    """Asks Jev one `score` question about each passage. Threads may share a client.

    `base_url` is a server's root, its `/v1` or the full path. `deadline` limits a whole `score`
    call, and `timeout` one request, in seconds. `concurrency` is the requests at once, at most 64;
    with "auto", a server of your own gets a few at first, and more as it keeps up.
    `instruction` must hold `{query}`, and `levels` describes 2 to 10 levels, lowest first.
    """

    def __init__(
        self,
        *,
        api_key: str | None = None,
        base_url: str = _JEV_URL,
        model: str = "jev-latest",
        concurrency: int | Literal["auto"] = "auto",
        timeout: float | Literal["auto"] = "auto",
        deadline: float = 30,
        instruction: str = _INSTRUCTION,
        levels: Sequence[str] = _LEVELS,
    ) -> None:
        if "{query}" not in instruction:
            raise ValueError("instruction must hold {query}, where the question goes")
        if isinstance(levels, str) or not 2 <= len(levels) <= 10:
            raise ValueError("levels must be a list of 2 to 10 descriptions, lowest first")
        # Drop /v1 or /v1/systemone from the end, but not from http://v1, where it is the host.
        root = re.sub("(?<!/)/v1(/systemone)?$", "", str(base_url).strip().rstrip("/"))
        url = root if root.endswith("/alpha/decisions") else root + "/v1/systemone"  # OpenRouter
        self._service = Service(url, api_key, concurrency, timeout, deadline, 2**20, (4, 64))
        if timeout == "auto" and self._service.is_hosted():  # It is known to answer in a second.
            self._service.timeout = min(deadline, max(10, deadline / _ATTEMPTS))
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
        progress: _Progress | None = None,
    ) -> list[float | None]:
        """Return each passage's expected level, or None if it is blank or the server refuses it.

        Any other failure raises `JevError`. `progress(done, total)` is called on this thread, at
        least every few hundredths of a second, and may raise to give up.
        """
        instructions = self._instruction.replace("{query}", query)
        question = {"type": "score", "instructions": instructions, "criteria": self.levels}

        def payload(batch: list[str]) -> object:
            return {"state": batch[0], "model": self.model, "questions": {"usefulness": question}}

        usage = usage or Usage()
        before = usage.input_tokens
        try:
            # One passage a request, since batching moves scores.
            return self._service.post_all(passages, 1, payload, self._read, usage, progress)
        finally:
            usage.cost += (usage.input_tokens - before) * _DOLLARS_PER_TOKEN

    def _read(self, reply: Any) -> list[float | None]:
        answer = _dig(reply, "answers", "usefulness")
        if _dig(answer, "type") == "refusal":
            return [None]
        score, top = _dig(answer, "score"), len(self.levels) - 1
        # An unrounded sum of probabilities can pass the top by a hair. NaN fails the comparison.
        if not (isinstance(score, float) and 0 <= score <= top + 1e-6):
            found = score if isinstance(score, float) else "no number"
            raise JevError(f"the reply should hold a score from 0 to {top}, and holds {found}")
        return [min(score, float(top))]


class Reranker:
    """Scores passages with the cross-encoder behind a rerank endpoint, given by its full `url`."""

    def __init__(
        self,
        *,
        url: str,
        model: str | None = None,
        api_key: str | None = None,
        concurrency: int | Literal["auto"] = "auto",
        timeout: float | Literal["auto"] = "auto",
        deadline: float = 30,
    ) -> None:
        _split_url(url := str(url).strip(), "url")
        self._service = Service(url, api_key, concurrency, timeout, deadline, 2**24)
        self._is_tei = False  # TEI alone wants `texts` where the others want `documents`.
        self.model = model

    def __repr__(self) -> str:
        return f"Reranker(url={self._service.url.geturl()!r}, model={self.model!r})"

    def __call__(
        self,
        query: str,
        texts: Sequence[str],
        *,
        usage: Usage | None = None,
        progress: _Progress | None = None,
    ) -> list[float | None]:
        """Return each text's score on the server's scale, or None if it is blank or too long."""

        def post(is_tei: bool) -> list[float | None]:
            def payload(batch: list[str]) -> object:
                given = {"texts": batch, "truncate": True} if is_tei else {"documents": batch}
                return {"query": query, **given, **({"model": self.model} if self.model else {})}

            scores = self._service.post_all(
                texts, _RERANK_BATCH, payload, self._read, usage, progress
            )
            self._is_tei = is_tei
            return scores

        is_tei = self._is_tei
        try:
            return post(is_tei)
        except JevError as error:
            wrong_shape = error.status == 422 or (error.status == 400 and "texts" in str(error))
            if is_tei or not wrong_shape:
                raise
            first = error
        try:
            return post(is_tei=True)
        except JevError as error:
            raise (first if error.status in (400, 422) else error) from None

    @staticmethod
    def _read(reply: Any) -> list[float]:
        rows = reply if isinstance(reply, list) else _dig(reply, "results") or _dig(reply, "data")
        scores = _by_index(rows, "relevance_score") or _by_index(rows, "score")
        if not (scores and all(isinstance(x, float) and math.isfinite(x) for x in scores)):
            raise JevError("the reply should hold results, with an index and a score in each row")
        return scores


class Embedder:
    """Turns texts into vectors at an OpenAI-compatible `base_url`, which ends in `/v1`."""

    def __init__(
        self,
        *,
        model: str,
        api_key: str | None = None,
        base_url: str = _OPENAI_URL,
        concurrency: int | Literal["auto"] = "auto",
        timeout: float | Literal["auto"] = "auto",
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
        progress: _Progress | None = None,
    ) -> list[list[float]]:
        """Return one vector for each text, or raise `JevError`. Progress counts batches."""
        if isinstance(texts, str) or not all(texts):
            raise ValueError("texts must be a list of strings, none of them empty")

        def payload(batch: list[str]) -> object:
            return {"model": self.model, "input": batch}

        usage = usage or Usage()
        vectors = self._service.post_all(
            texts, _EMBED_BATCH, payload, self._read, usage, progress, blanks=True
        )
        if None in vectors:
            why = f"{usage.refusal}; it refused a batch for its size or content"
            error = _error(why, 413, unfinished=True)
            error.answers = dict(enumerate(vectors))
            raise error
        return vectors

    @staticmethod
    def _read(reply: Any) -> list[list[float]]:
        vectors = _by_index(_dig(reply, "data"), "embedding")
        with contextlib.suppress(TypeError):
            if vectors and all(
                isinstance(v, list) and v and all(map(math.isfinite, v)) for v in vectors
            ):
                return vectors
        raise JevError("the reply should hold data, with an index and an embedding in each row")


def _by_index(rows: Any, key: str) -> list[Any]:
    """Put each row's value in the order of `index`. Return none unless each index occurs once."""
    try:
        values = {row["index"]: row[key] for row in rows}
        return [values[i] for i in range(len(rows))]
    except (KeyError, TypeError):
        return []


# ---- Servers named in the environment -----------------------------------------------------------


def from_env(mode: str) -> JevClient | Reranker | Embedder | None:
    """Return the client that the variables name for a mode of contextfilter.py, if any."""
    if mode == "jev":
        return _jev_from_env()
    if mode != "rerank":
        return _embedder_from_env()
    url, model, key = _env("RERANK_URL"), _env("RERANK_MODEL"), _env("RERANK_API_KEY")
    variables = "RERANK_URL and RERANK_API_KEY"
    return _client(Reranker, variables, url=url, model=model, api_key=key) if url else None


def _jev_from_env() -> JevClient | None:
    key, url = _env("TYPESAFE_API_KEY"), _env("TYPESAFE_BASE_URL")
    if not (key or url):
        return None
    model = _env("JEV_MODEL") or _env("TYPESAFE_DEFAULT_MODEL")
    most = _env_number("concurrency", "JEV_CONCURRENCY", int, 1, math.inf)
    variables = "TYPESAFE_API_KEY and TYPESAFE_BASE_URL"
    return _client(JevClient, variables, api_key=key, base_url=url, model=model, concurrency=most)


def _embedder_from_env() -> Embedder:
    provider, model = _embedding_model()
    key, variables = _env("OPENAI_API_KEY"), "OPENAI_BASE_URL, OPENAI_API_BASE and OPENAI_API_KEY"
    url = _env("OPENAI_BASE_URL") or _env("OPENAI_API_BASE")
    if provider == "custom":
        url = url or "http://localhost:1234/v1"
    elif provider == "ollama":
        key, variables = "", "OLLAMA_BASE_URL"
        url = _env("OLLAMA_BASE_URL").rstrip("/").removesuffix("/v1") + "/v1"
    _refuse_other_routes(provider, url)
    return _client(Embedder, variables, model=model, api_key=key, base_url=url)


def _refuse_other_routes(provider: str, url: str) -> None:
    """GPT Researcher lets some variables send text elsewhere. We cannot follow, so we send none."""
    routes: dict[str, object] = {
        "EMBEDDING_KWARGS": re.search("(?i)base|url|host|endpoint|proxy", _env("EMBEDDING_KWARGS")),
        "OPENAI_PROXY": provider != "ollama" and _env("OPENAI_PROXY"),
    }
    if not url:  # The text would go to OpenAI.
        routes["OPENAI_API_TYPE"] = "azure" in _env("OPENAI_API_TYPE").lower()
        routes["CONFIG_PATH"] = _env("CONFIG_PATH") not in ("", "default")  # It may name any.
    if not (url or _env("EMBEDDING") or _env("EMBEDDING_PROVIDER")):  # and only by default
        routes.update({name: _env(name) for name in ("OLLAMA_BASE_URL", "AZURE_OPENAI_ENDPOINT")})
    for variable in filter(routes.get, routes):
        risk = f"{variable} may route embeddings in a way that we cannot follow"
        raise ValueError(f"{risk}; name your server with EMBEDDING and its base URL, or unset it")


def _embedding_model() -> tuple[str, str]:
    """Return the provider and the model. As in GPT Researcher, the older variables win."""
    if provider := _env("EMBEDDING_PROVIDER").lower():
        models = {
            "openai": "text-embedding-3-large",
            "custom": _env("OPENAI_EMBEDDING_MODEL") or "custom",
            "ollama": _env("OLLAMA_EMBEDDING_MODEL"),
        }
        if not models.get(provider):
            wanted = "openai, custom, or ollama with OLLAMA_EMBEDDING_MODEL"
            raise ValueError(f"EMBEDDING_PROVIDER must be {wanted}, not {provider!r}")
        return provider, models[provider]
    if not _env("EMBEDDING") and _env("OLLAMA_EMBEDDING_MODEL"):
        return "ollama", _env("OLLAMA_EMBEDDING_MODEL")
    setting = _env("EMBEDDING") or "openai:text-embedding-3-small"
    provider, _, model = (part.strip() for part in setting.partition(":"))
    if provider.lower() not in ("openai", "custom", "ollama") or not model:
        raise ValueError(f"EMBEDDING must be openai:, custom: or ollama:MODEL, not {setting!r}")
    return provider.lower(), model


def _client(kind: Callable[..., _T], variables: str, **options: Any) -> _T:
    """Build a client from those options that are set."""
    options["deadline"] = _env_number("deadline", "JEV_DEADLINE", float, 0.001, 86_400)
    try:
        return kind(**{name: value for name, value in options.items() if value})
    except ValueError as error:
        raise ValueError(f"{error} (check {variables})") from None


def _env(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _env_number(name: str, variable: str, kind: type, low: float, high: float) -> Any:
    if not _env(variable):
        return None
    with contextlib.suppress(ValueError):
        if low <= kind(_env(variable)) <= high:
            return kind(_env(variable))
    wanted = f"whole number of at least {low}" if kind is int else f"number from {low} to {high}"
    raise ValueError(f"{name} ({variable}) must be a {wanted}, not {_env(variable)!r}")


# ---- Several calls that share a server ----------------------------------------------------------


class _Turn(threading.local):
    """How a thread that `overlap` started hears from it and reports to it. Others have neither."""

    nearly_done: threading.Event | None = None
    abandoned: threading.Event | None = None


_turn = _Turn()


def overlap(tasks: Sequence[Callable[[], _T]]) -> list[_T]:
    """Run tasks that each call a client, and return their results in order.

    A task starts once the one before has sent all its requests and awaits at most 8, and the server
    has room. So the server stays busy, yet no deadline is spent in a long queue of our own making.
    """
    abandoned = threading.Event()

    def run(task: Callable[[], _T], nearly_done: threading.Event) -> _T:
        _turn.nearly_done, _turn.abandoned = nearly_done, abandoned
        try:
            return task()
        finally:
            nearly_done.set()

    with ThreadPoolExecutor(_MAX_IN_FLIGHT) as pool:
        try:
            running = []
            for task in tasks:
                nearly_done = threading.Event()
                running.append(pool.submit(run, task, nearly_done))
                nearly_done.wait()
            return [future.result() for future in running]
        finally:
            abandoned.set()  # After Ctrl-C, this ends the other threads' requests.


# ---- One batch of requests: retries, the deadline, and what each status means -------------------


class _Reply(NamedTuple):
    status: int  # Ours too: 0 if the connection failed, -1 if trying again cannot help, 408, 495
    text: str  # the body, or else what went wrong
    headers: dict[str, str]


class Service:
    """A URL, its key and its limits. `evals` uses it too, but it is not exported and may change."""

    first_wave: int | None = 4  # None if the caller chose the concurrency. Older pickles lack it.

    def __init__(
        self,
        url: str,
        api_key: str | None,
        concurrency: int | Literal["auto"],
        timeout: float | Literal["auto"],
        deadline: float,
        max_reply_bytes: int,
        auto: tuple[int, int] = (2, 4),  # the requests at once, at first and at most
    ) -> None:
        self.url = _split_url(url)
        self.key = (api_key or "").strip()
        # Checked here because http.client would quote a bad key in its own error.
        if not re.fullmatch("[!-~]*", self.key):
            raise ValueError("api_key must be printable ASCII without spaces")
        self.first_wave, concurrency = auto if concurrency == "auto" else (None, concurrency)
        if not isinstance(concurrency, int) or concurrency < 1:
            raise ValueError(f"concurrency must be a whole number, 1 or more, not {concurrency!r}")
        timeout = deadline if timeout == "auto" else timeout
        for name, seconds in ("deadline", deadline), ("timeout", timeout):
            if not (isinstance(seconds, (int, float)) and 0 < seconds <= 86_400):
                raise ValueError(f"{name} must be over 0 and up to 86400 seconds, not {seconds!r}")
        self.concurrency, self.timeout, self.deadline = concurrency, timeout, deadline
        self.max_reply_bytes = max_reply_bytes

    def is_hosted(self) -> bool:
        return self.url.geturl().startswith((_JEV_URL + "/", _OPENAI_URL + "/"))

    def post_all(
        self,
        texts: Sequence[str],
        size: int,
        payload: Callable[[list[str]], object],
        read: Callable[[Any], Sequence[Any]],
        usage: Usage | None = None,
        progress: _Progress | None = None,
        blanks: bool = False,
    ) -> list[Any]:
        """Post the texts in order, `size` to a `payload`. `read` gives a reply's value for each.

        A text that is refused gets None. So does one that is blank, unless `blanks` may be sent.
        """
        if isinstance(texts, str):
            raise ValueError("passages must be a list of strings, not one string")
        if not self.key and self.is_hosted():
            raise JevError(f"{self.url.hostname} needs an API key, and none was given")
        asked = [i for i, text in enumerate(texts) if blanks or text.strip()]
        jobs = deque(_Job(asked[i : i + size]) for i in range(0, len(asked), size))

        def body(job: _Job) -> object:
            return payload([texts[i] for i in job.texts] or [_PROBE])

        end = time.monotonic() + self.deadline
        batch = _Batch(self, end, _host(self.url), body, read, usage or Usage(), jobs, len(jobs))
        try:
            batch.run(progress)
        except JevError as error:
            error.answers = batch.answers()
            raise
        return list(map(batch.results.get, range(len(texts))))

    def parse(self, reply: _Reply, usage: Usage) -> Any:
        """Return a reply's JSON, and add what it used to `usage`."""
        data = _json(reply.text)
        if data is None:
            raise JevError(f"the reply is not JSON: {self.describe(reply)}")
        if _dig(data, "error") or _dig(data, "detail"):  # Some servers fail with status 200.
            raise JevError(self.describe(reply))
        used = _dig(data, "usage")
        tokens = _dig(used, "input_tokens") or _dig(used, "prompt_tokens")
        tokens = tokens or _dig(used, "total_tokens")  # Voyage gives only this.
        if isinstance(tokens, float) and 0 <= tokens < 1e9:
            usage.input_tokens += int(tokens)
        if isinstance(model := _dig(data, "model"), str):
            usage.model = self._quote(model)
        return data

    def describe(self, reply: _Reply) -> str:
        where = self.url.geturl()
        if not reply.headers and reply.status in (-1, 0, 408, 495):  # The server said nothing.
            return f"{where}: {self._quote(reply.text)}"
        said = "redirects are not followed" if 300 <= reply.status < 400 else _message(reply.text)
        said = self._quote(said)
        for name in "x-typesafe-request-id", "cf-ray":
            if name in reply.headers:
                said += f" ({name} {self._quote(reply.headers[name])})"
        return f"HTTP {reply.status} from {where}: {said}"

    def _quote(self, text: str) -> str:
        """Make a server's words fit for a log. Cut last, or half a key could survive."""
        text = "".join(filter(str.isprintable, " ".join(text.split())))
        if self.key:
            for spelling in self.key, json.dumps(self.key)[1:-1], repr(self.key)[1:-1]:
                text = text.replace(spelling, "[key]")
        return text[:200]


_Service = Service  # its name in the pickles of 0.1.0. Pickles also fix the names of its fields.


class _Job(NamedTuple):
    """What one request asks for."""

    texts: list[int]  # by position; empty for the probe
    failures: int = 0  # in a row, with no answer from the server to anyone in between
    failed_at: float = math.inf
    due: float = 0  # when it may be sent again
    was_lost: bool = False  # and so has had its one repeat


@dataclass
class _Batch:
    """The requests of one call. Only the calling thread reads or changes a batch.

    Invariant: each text is in exactly one of `fresh`, `retries`, `calls` and `results`, until there
    is a `failure`. From then on nothing is sent. `deadline` never moves later.
    """

    service: Service
    deadline: float
    host: _Host
    payload: Callable[[_Job], object]
    read: Callable[[Any], Sequence[Any]]
    usage: Usage
    fresh: deque[_Job]
    total: int  # jobs, which grows when one is halved
    done: int = 0
    retries: list[_Job] = field(default_factory=list)
    calls: dict[_Call, _Job] = field(default_factory=dict)  # under way, or not yet read
    results: dict[int, Any] = field(default_factory=dict)
    trust: int = 0  # see `refuse`
    failure: JevError | None = None

    def run(self, progress: _Progress | None) -> None:
        try:
            while self.calls or self.has_work():
                self.send_or_wait()
                for call in list(self.calls):
                    if call.reply:
                        self.settle(self.calls.pop(call), call.reply)
                if progress:
                    progress(self.done, self.total)
                self.keep_turn()
        finally:
            for call in self.calls:
                call.cancel()
        if self.failure:
            raise self.failure

    def keep_turn(self) -> None:
        """Under `overlap`, let the next task start when this one is nearly done, or give up."""
        if _turn.nearly_done and not self.fresh and self.total - self.done <= 8:
            with self.host.changed:  # The next may spend a tenth of its deadline behind this one.
                if self.host.has_room(self.service, self.service.deadline / 10):
                    _turn.nearly_done.set()
        if _turn.abandoned and _turn.abandoned.is_set():
            raise JevError("the run was interrupted")

    def answers(self) -> dict[int, Any]:
        """Return what came back. While the server may be refusing us, no text counts as refused."""
        return {i: x for i, x in self.results.items() if x is not None or self.trust >= 0}

    def has_work(self) -> bool:
        return not self.failure and (self.done < self.total or self.trust < 0)

    def send_or_wait(self) -> None:
        """Start one request, or wait a moment."""
        with self.host.changed:
            if any(call.reply for call in self.calls):
                return  # Read it first: it may say to send no more.
            if (now := time.monotonic()) >= self.deadline:
                done = f"{self.done} of {self.total} requests answered"
                passed = f"the {self.service.deadline:g} s deadline passed, {done}"
                raise self.failure or _error(passed, 408, unfinished=True)
            may_send = self.has_work() and self.host.has_room(self.service, self.deadline - now)
            if may_send and (job := self.take_job()):
                self.calls[_Call(self.service, self.host, self.payload(job))] = job
                self.usage.requests += 1
            else:
                self.end_stuck_calls(now)
                self.host.changed.wait(0.02)  # short, to notice timers and Ctrl-C

    def take_job(self) -> _Job | None:
        """Take the next job to send: a retry that is due, else the probe, else a fresh one."""
        for job in self.retries:
            if job.due <= time.monotonic():
                self.retries.remove(job)
                return job
        # A waiting retry keeps its place, so a dead server sees one wave, not all.
        places = len(self.calls) + len(self.retries)
        if self.trust < 0:  # The probe goes alone. An answer to another would make it needless.
            return None if places else _Job([])
        return self.fresh.popleft() if self.fresh and places < _MAX_IN_FLIGHT else None

    def end_stuck_calls(self, now: float) -> None:
        """End the calls that have timed out, that a working server has not let in, or that it lost.

        A server whose listen queue is full ignores new connections, and the system tries each
        again only after 1, 3, 7 and 15 seconds. So once it answers others, we start afresh.
        A call that seems lost may just be slow, so it gets a third of the time, and one repeat.
        """
        third = max(self.service.deadline, self.service.timeout) / _ATTEMPTS
        for call, job in list(self.calls.items()):
            waited = now - call.started
            is_ignored = call.is_dialling() and self.host.answered_at > call.started + 0.5
            is_lost = waited > max(_BACKOFF, third, self.host.patience(call))
            if is_ignored or waited >= self.service.timeout:
                self.host.finish(call, _Reply(408, f"timed out after {waited:.3g} s", {}))
            elif is_lost and not job.was_lost and not self.failure:
                self.retries.append(self.calls.pop(call)._replace(was_lost=True))
            else:
                continue
            if call.is_dialling():
                self.usage.requests -= 1  # It has sent nothing.
            call.cancel()

    def settle(self, job: _Job, reply: _Reply) -> None:
        """Turn a reply into results, smaller jobs, a retry or the batch's failure."""
        try:
            if reply.status == 200:
                self.trust = _TRUST
                self.record(job, self.read(self.service.parse(reply, self.usage)))
            elif _refuses_content(reply):
                self.refuse(job, reply)
            else:
                self.retry(job, reply)
        except JevError as error:
            if not self.failure or self.failure.unfinished:
                self.failure = error
            if not error.unfinished:
                self.deadline = min(self.deadline, time.monotonic() + _GRACE)

    def record(self, job: _Job, values: Sequence[Any]) -> None:
        if not job.texts:
            return  # It was the probe.
        if len(values) != len(job.texts):
            raise JevError("the reply should hold one score or one embedding for each text")
        self.results.update(zip(job.texts, values))
        self.done += 1

    def refuse(self, job: _Job, reply: _Reply) -> None:
        """Halve a refused job until the text at fault is alone, so that only it is lost.

        With b at fault, [a b c d] becomes [a b] and [c d], and then [a b] becomes [a] and [b].

        A firewall that blocks one text and a proxy that blocks us both send a 403 page. Each page
        uses up one `trust`, which starts at 0 and is renewed by any answer. Below 0, nothing
        fresh is sent but the probe. If even that is refused, the texts were not the cause.
        """
        said = self.service.describe(reply)
        if not job.texts:
            who = "the server, or something in front of it, refuses every request"
            raise _error(f"{who}, whatever the passage: {said}", reply.status)
        if reply.status == 403:
            self.trust -= 1
        if half := len(job.texts) // 2:
            self.fresh.extendleft([_Job(job.texts[half:]), _Job(job.texts[:half])])
            self.total += 1
        else:
            self.usage.refusal = said
            _log.info("request %d was refused: %s", job.texts[0], said)
            self.record(job, [None])

    def retry(self, job: _Job, reply: _Reply) -> None:
        """Set a time to send a failed request again, or raise if that cannot help.

        A strained server that is answering others is full, not broken, so the count of failures
        starts again: 503, 503, an answer to anyone, 503 counts as one. If it names a wait no
        shorter than ours, any answer within the last `timeout` seconds will do.
        """
        status, now, said = reply.status, time.monotonic(), self.service.describe(reply)
        backoff = _BACKOFF * random.uniform(0.75, 1)  # spreads out requests that failed together
        named_wait = _retry_after(reply.headers)
        since = now - self.service.timeout if named_wait >= backoff else job.failed_at
        is_full = status in _STRAINED and self.host.answered_at > since
        failures = 1 if is_full else job.failures + 1
        may_pass = status in _STRAINED or (status >= 500 and status != 501)
        if not may_pass or failures >= _ATTEMPTS:
            tried = f"{failures} attempts failed; the last: " if failures > 1 else ""
            raise _error(tried + said, status)
        wait = max(named_wait, backoff * 2 ** (failures - 1))  # A server can only lengthen it.
        if now + wait >= self.deadline:
            late = f"a retry in {wait:.3g} s would miss the deadline: {said}"
            raise _error(late, status, unfinished=status in _STRAINED)
        self.retries.append(job._replace(failures=failures, failed_at=now, due=now + wait))
        if status == 429:  # A rate limit binds every request, not only this one.
            with self.host.changed:
                self.host.paused_until = max(self.host.paused_until, now + wait)


def _retry_after(headers: dict[str, str]) -> float:
    """Return the seconds that the server asks us to wait: 0 or less if it asks for none."""
    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1):
        with contextlib.suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    with contextlib.suppress(LookupError, TypeError, ValueError, OverflowError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0


# How servers say that a text is too long, or is no text.
_BAD_CONTENT = re.compile(
    r"""
    max_tokens_exceeded | unicode                           # Jev
    | too \s (large|long)                                   # llama.cpp
    | context [\s_] (length|size)                           # llama.cpp, Ollama, OpenAI, vLLM
    | max_model_len | maximum \s (input|model) \s length    # vLLM, OpenAI
    | (less \s than | at \s most) \s \d+ \s (tokens|characters)
    | maximum \s allowed | tokens \s per \s request         # a limit on the whole request
    """,
    re.IGNORECASE | re.VERBOSE,
)


def _refuses_content(reply: _Reply) -> bool:
    """Say whether the server seems to object to what was sent, and might take another text."""
    if reply.status in (400, 422, 500):
        return bool(_BAD_CONTENT.search(_message(reply.text)))
    if reply.status == 403:
        # Cloudflare's firewall answers in HTML. Its error 1010 is about us, not about the text.
        return reply.text.lstrip().startswith("<") and not re.search(r"\b1010\b", reply.text)
    return reply.status == 413


def _message(body: str) -> str:
    """Pick the explanation from an error body. A 422's `input` can echo a passage: leave it.

    >>> _message('{"detail": [{"msg": "too long", "input": "private"}]}')
    'too long'
    """
    data = _json(body)
    if data is None:
        return re.sub("<[^<>]*>", " ", body)  # without HTML's tags
    detail = _dig(data, "detail") or _dig(data, "error") or data
    words = [
        word
        for item in (detail if isinstance(detail, list) else [detail])
        for word in (item, *(_dig(item, key) for key in ("error_type", "message", "msg")))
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


def _split_url(text: str, name: str = "base_url") -> SplitResult:
    # The value stays out of the message, because it may hold a password.
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        # Printable ASCII without spaces, and no login, query or fragment.
        plain = re.fullmatch("[!-~]+", text) and not re.search("[@?#]", text)
        if plain and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise ValueError(f"{name} must be http(s)://host[:port][/path], in ASCII and with no login")


# ---- One request --------------------------------------------------------------------------------


class _Call:
    """One request, on a thread of its own. `host.changed` guards every field that changes.

    Invariant: it is in `host.in_flight` until it gets its one `reply` or is cancelled.
    """

    def __init__(self, service: Service, host: _Host, payload: object) -> None:
        self.service = service
        self.host = host
        self.payload, self.size = payload, len(str(payload))
        self.reply: _Reply | None = None
        self.connection = host.idle.pop() if host.idle else None
        self.sock: socket.socket | None = None  # while the request is being sent or answered
        self.started = time.monotonic()
        self.answers_before = host.answers
        host.in_flight.add(self)
        threading.Thread(target=self._run, name="jev_client", daemon=True).start()

    def is_dialling(self) -> bool:
        return not (self.sock or (self.connection and self.connection.sock))

    def cancel(self) -> None:
        with self.host.changed, contextlib.suppress(OSError):
            self.host.in_flight.discard(self)
            self.host.pace = None  # It fell behind, and may still be at work on this request.
            if self.sock:
                # Wakes the thread. SSLSocket's own shutdown would drop TLS under a running send.
                socket.socket.shutdown(self.sock, socket.SHUT_RDWR)

    def _run(self) -> None:
        try:
            reply = self._post()
        except Exception as error:  # Whatever happens here, the calling thread must hear of it.
            status = 0 if isinstance(error, (OSError, http.client.HTTPException)) else -1
            if isinstance(error, ssl.SSLCertVerificationError):
                status = 495
            reply = _Reply(status, f"{type(error).__name__}: {error}", {})
        with self.host.changed:
            self.sock = None
            wanted = self in self.host.in_flight
            if self.connection and self.connection.sock and reply.headers and wanted:
                self.host.idle.append(self.connection)
            elif self.connection:
                self.connection.close()
            if wanted:
                self.host.finish(self, reply)

    def _post(self) -> _Reply:
        if self.connection:
            # The server may have closed it while it lay idle. That costs no attempt.
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                return self._exchange(self.connection)
            self.connection.close()
        self.connection = self.host.connection(self.service.timeout)
        if self in self.host.in_flight:
            self.connection.connect()
        return self._exchange(self.connection)

    def _exchange(self, connection: http.client.HTTPConnection) -> _Reply:
        """Send and receive. http.client follows no redirect, so the key goes to this host only."""
        service, proxy = self.service, self.host.proxy
        with self.host.changed:
            if self not in self.host.in_flight:
                return _Reply(-1, "cancelled", {})
            self.sock = connection.sock
        connection.sock.settimeout(None)  # The batch keeps the time, and cancels.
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
    """A host's limit, pace and connections. `changed` guards all that changes, except `tls`."""

    def __init__(self, url: SplitResult, proxy: SplitResult | None) -> None:
        self.url = url
        self.proxy = proxy
        self.tls: ssl.SSLContext | None = None
        self.making_tls = threading.Lock()  # No thread that keeps a deadline waits for this.
        self.changed = threading.Condition()
        self.in_flight: set[_Call] = set()
        self.idle: list[http.client.HTTPConnection] = []  # with in_flight, at most 64
        self.limit = _MAX_IN_FLIGHT  # from 1 to 64
        self.last_used = time.monotonic()
        self.paused_until = self.calm_at = self.answered_at = -math.inf
        self.answers = 0
        self.pace: tuple[int, float] | None = None  # see `capacity`
        self.unqueued = math.inf  # seconds that the last request took with none ahead of it
        self.recent: deque[tuple[float, int]] = deque(maxlen=64)  # each answer's seconds and size

    def has_room(self, service: Service, seconds_left: float) -> bool:
        self.last_used = now = time.monotonic()
        # Clients with one setting share it. Counting all calls would starve a lower setting.
        alike = sum(call.service.concurrency == service.concurrency for call in self.in_flight)
        has_place = len(self.in_flight) < min(self.limit, self.capacity(service, seconds_left))
        return has_place and alike < service.concurrency and now >= self.paused_until

    def capacity(self, service: Service, seconds_left: float) -> float:
        """Return how many requests the server can answer soon, at the pace that it last showed.

        If it gave n answers in the t seconds of the last request, that is n * soon / t (Little's
        law), but at most 8 n. "Soon" ends by the deadline, since a server may finish requests that
        we gave up, and keep the next question waiting. At 0.5 s a request, soon is 3 s: a server
        that takes one at a time holds about 6, and one that takes them all gets 4, 24, then 64.
        """
        if not service.first_wave or service.is_hosted():
            return math.inf
        if not self.pace:
            return service.first_wave
        n, t = self.pace
        soon = min(1 + 4 * self.unqueued, service.timeout / 2, seconds_left)
        return n * soon / max(t, soon / 8)

    def patience(self, call: _Call) -> float:
        """Return 10 times the slowest recent answer's seconds, or more for a call larger than any.

        The margin is wide because Chinese or code has several times the tokens of as much English.
        """
        if not self.recent:  # It may be merely slow, and a repeat would double its work.
            return math.inf
        slowest, largest = map(max, zip(*self.recent))
        return float(10 * slowest * max(1, call.size / largest))

    def finish(self, call: _Call, reply: _Reply) -> None:
        """Hand a call its reply, and fit the limit to what that shows of the server.

        Say that the limit is 64 and the server admits 20. Its first 503 comes with 20 others in
        flight, and takes the limit to 32. The next takes it to 20.
        """
        self.last_used = now = time.monotonic()
        call.reply = reply
        self.in_flight.discard(call)
        if reply.status in _STRAINED:
            # The server is holding at most the other calls, so aim there, but at most halve.
            aim = max(1, self.limit // 2, len(self.in_flight))
            self.limit = min(self.limit, aim)
            self.calm_at = now + _CALM
        elif reply.status == 200:
            self.answers, self.answered_at = self.answers + 1, now
            self.pace = n, t = self.answers - call.answers_before, now - call.started
            self.recent.append((t, call.size))
            if n == 1:  # No other was answered meanwhile, so none was ahead of it.
                self.unqueued = t
            if now >= self.calm_at:
                self.limit = min(self.limit + 1, _MAX_IN_FLIGHT)
        self.changed.notify_all()

    def connection(self, timeout: float) -> http.client.HTTPConnection:
        """Return a connection, not yet open."""
        name, port = self.url.netloc, None  # http.client finds the port, or knows the default.
        if self.proxy:
            name, port = self.proxy.hostname or "", self.proxy.port or 80
        if self.url.scheme == "http":
            return http.client.HTTPConnection(name, port, timeout)
        with self.making_tls:
            self.tls = self.tls or ssl.create_default_context()  # slow, so connections share one
            # Python 3.13 sets this flag, which turns down a private authority that lacks
            # extensions such as keyUsage. The chain, dates and host name are verified without it.
            self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        connection = http.client.HTTPSConnection(name, port, timeout=timeout, context=self.tls)
        if self.proxy:
            connection.set_tunnel(self.url.netloc, headers=_proxy_login(self.proxy))
        return connection


_hosts: dict[tuple[str, str, SplitResult | None], _Host] = {}
if hasattr(os, "register_at_fork"):
    # A child would read its parent's replies, and wait for locks that no thread of its own holds.
    os.register_at_fork(after_in_child=_hosts.clear)


def _host(url: SplitResult) -> _Host:
    proxy = _proxy(url)
    _close_hosts(unused_for=_IDLE)
    return _hosts.setdefault((url.scheme, url.netloc.lower(), proxy), _Host(url, proxy))


@atexit.register
def _close_hosts(unused_for: float = 0) -> None:
    for key, host in _hosts.copy().items():
        with host.changed:
            is_old = time.monotonic() >= max(host.last_used, host.paused_until) + unused_for
            if is_old and not host.in_flight and _hosts.get(key) is host:
                del _hosts[key]
                while host.idle:
                    host.idle.pop().close()


def _proxy(url: SplitResult) -> SplitResult | None:
    """Return the environment's proxy for `url`. Loopback goes direct, whatever that says."""
    host, proxies = url.hostname or "", urllib.request.getproxies()
    setting = proxies.get(url.scheme) or proxies.get("all")
    direct = "localhost, 127.0.0.0/8, ::1, " + proxies.get("no", "")
    # urllib knows no networks, but it adds `*`, host:port and the system's own exceptions.
    if not setting or _is_listed(host, direct) or urllib.request.proxy_bypass(url.netloc):
        return None
    with contextlib.suppress(ValueError):
        proxy = urlsplit(setting if "://" in setting else f"http://{setting}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    raise JevError(f"the proxy for {url.scheme} must be http://[user:password@]host[:port]")


def _is_listed(host: str, entries: str) -> bool:
    """Say whether a host is in one of these domains or networks. No name is looked up.

    >>> [_is_listed(host, "lab, 10.0.0.0/8") for host in ("a.lab", "slab", "10.1.2.3")]
    [True, False, True]
    """
    for entry in entries.lower().replace(",", " ").split():
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
        if f".{host}".endswith("." + entry.lstrip(".")):
            return True
    return False


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
