"""Ask a local chat server for other wordings of a question, and then select with them.

    python -m examples.reword "Why does the sea rise?" examples/pages \\
        --url http://127.0.0.1:8080/v1 --model NAME

The server must speak OpenAI's chat API. It is sent the question, and never the pages.
"""

from __future__ import annotations

import argparse
import http.client
import json
import re
import sys
from concurrent.futures import Future
from concurrent.futures import TimeoutError as OutOfTime
from threading import Thread
from typing import TYPE_CHECKING
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, Request, UnknownHandler

if TYPE_CHECKING or ".examples." not in getattr(__spec__, "name", ""):
    from contextfilter import ContextFilter, Settings, read_pages
else:  # This folder lies beside a vendored copy.
    from ..contextfilter import ContextFilter, Settings, read_pages

MAX_WORDINGS = 3
MAX_WORDING_CHARS = 300
MAX_REPLY_BYTES = 1_000_000
TASK = (
    "Rewrite the question as two search queries, in the technical words that a manual would use."
    " Give one query a line, and nothing else."
)
# A small model follows an example better than an instruction.
EXAMPLE_QUESTION = "How do I stop the printer using both sides of the paper?"
EXAMPLE_WORDINGS = ["disable duplex printing", "single-sided simplex print option"]


def chat(question: str, url: str, model: str, timeout: float) -> object:
    """Return the content of the server's reply."""
    messages = [
        {"role": "system", "content": TASK},
        {"role": "user", "content": f"Two search queries for: {EXAMPLE_QUESTION}"},
        {"role": "assistant", "content": "\n".join(EXAMPLE_WORDINGS)},
        {"role": "user", "content": f"Two search queries for: {question}"},
    ]
    body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": 200}
    # Unless told not to, a thinking model spends all its tokens on that. Some servers refuse this.
    status, reply = post(url, {**body, "reasoning_effort": "none"}, timeout)
    if status in (400, 422):
        status, reply = post(url, body, timeout)
    if status != 200:
        raise ValueError(f"the server answered with status {status}")
    try:
        message = json.loads(reply)["choices"][0]["message"]
        content = message["content"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError("the reply is not a chat completion") from None
    if not content and (message.get("reasoning") or message.get("reasoning_content")):
        raise ValueError("the model only thought; turn its thinking off, or name another model")
    return content


def post(url: str, body: object, timeout: float) -> tuple[int, bytes]:
    headers = {"Content-Type": "application/json"}
    request = Request(f"{url.rstrip('/')}/chat/completions", json.dumps(body).encode(), headers)
    # The usual opener would obey proxy variables and redirects, and so reach other servers.
    opener = OpenerDirector()
    for handler in HTTPHandler(), HTTPSHandler(), UnknownHandler():
        opener.add_handler(handler)
    with opener.open(request, timeout=timeout) as response:
        return response.status, response.read(MAX_REPLY_BYTES)


def wordings_in(content: object, question: str) -> list[str]:
    r"""Return the first few lines that could be wordings, without their list marks and quotes.

    >>> wordings_in('<think>Hm.</think>Queries:\n1. "tidal range"\n- 2.5 m tides', "Why?")
    ['tidal range', '2.5 m tides']
    """
    if not isinstance(content, str):
        return []
    # A chat template may have opened the thought, or max_tokens may have cut off its end.
    answer = content.rpartition("</think>")[2].partition("<think>")[0]
    found: dict[str, str] = {}
    for line in answer.splitlines():
        is_fence = "```" in line
        line = re.sub(r"^\s*(?:\d+[.)]|[-*•])(?:\s+|$)", "", line).strip(" \t,*`\"'“”‘’")
        is_lead_in = line.endswith(":") or is_fence
        if len(line) <= MAX_WORDING_CHARS and re.search(r"\w", line) and not is_lead_in:
            found.setdefault(line.casefold(), line)
    for echo in question, *EXAMPLE_WORDINGS:
        found.pop(echo.strip().casefold(), None)
    return list(found.values())[:MAX_WORDINGS]


def reword(question: str, url: str, model: str, timeout: float = 30) -> list[str]:
    """Return wordings within `timeout` seconds. If there are none, say why on standard error."""
    reply: Future[object] = Future()

    def ask() -> None:
        try:
            reply.set_result(chat(question, url, model, timeout))
        except Exception as error:
            reply.set_exception(error)

    # A socket's timeout starts again at each byte, so it alone would not stop a trickle.
    Thread(target=ask, daemon=True).start()
    try:
        if wordings := wordings_in(reply.result(timeout), question):
            return wordings
        cause = "the reply holds none"
    except OutOfTime:
        cause = f"no reply in {timeout:g} s"
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = str(error)
    print(f"going on without wordings: {cause}", file=sys.stderr)
    return []


def main() -> int:
    parser = argparse.ArgumentParser(description="Select passages, with a chat model's wordings.")
    parser.add_argument("question")
    parser.add_argument("paths", nargs="+", help="files and folders")
    parser.add_argument("--url", required=True, help="such as http://127.0.0.1:8080/v1")
    parser.add_argument("--model", required=True, help="the server's name for its model")
    parser.add_argument("--timeout", type=float, default=30, help="seconds to wait (30)")
    parser.add_argument("--budget", type=int, default=4000, help="the most characters (4000)")
    options = parser.parse_args()
    if not 0 < options.timeout <= 3600:
        parser.error("--timeout must be over 0 and at most 3600")
    try:
        settings = Settings(mode="contextual", budget=options.budget)
        pages = ContextFilter(read_pages(*options.paths), settings)
        also = reword(options.question, options.url, options.model, options.timeout)
        selection = pages.select(options.question, also=also)
    except ValueError as error:
        parser.error(str(error))
    for wording, weight in selection.also:
        print(f"also: {wording!r}, weight {weight:.2f}", file=sys.stderr)
    for note in selection.notes:
        print(f"{note.code}: {note.message}", file=sys.stderr)
    print(selection.context, end="")
    return 0 if selection.passages else 1


if __name__ == "__main__":
    sys.exit(main())
