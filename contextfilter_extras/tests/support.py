# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the package's tests share. Most of it is that of the three files' tests."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

if __spec__.parent.count(".") > 1:
    from ... import test_contextfilter as shared
else:
    import test_contextfilter as shared

BY_KEYWORD = shared.BY_KEYWORD
KEY = shared.KEY
LOG = shared.LOG
PAGES = shared.PAGES
PATIENCE = shared.PATIENCE
Case = shared.Case
ServerCase = shared.ServerCase
Server = shared.Server
answer = shared.answer
bm25 = shared.bm25
by_length = shared.by_length
by_shared_words = shared.by_shared_words
cf = shared.cf
codes = shared.codes
embeddings = shared.embeddings
every_mode = shared.every_mode
jev_client = shared.jev_client
random_text = shared.random_text
reasons = shared.reasons
reranking = shared.reranking
select = shared.select
settings = shared.settings
texts = shared.texts
LOGITS = shared.LOGITS


class FilesCase(ServerCase):
    CLIENT = False

    def setUp(self):
        super().setUp()
        self.folder = Path(self.enter(tempfile.TemporaryDirectory()))
        self.enter(mock.patch.object(sys, "path", list(sys.path)))

    def file(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    def main(self, *arguments, stream=io.StringIO):
        with (
            contextlib.redirect_stdout(stream()) as out,
            contextlib.redirect_stderr(stream()) as err,
        ):
            try:
                status = cf.main([str(argument) for argument in arguments])
            except SystemExit as stop:
                status = stop.code
        return status, out.getvalue(), err.getvalue()

    def read(self, name, content, *arguments):
        status, out, err = self.main(
            "q", self.file(name, content), "--json", "--mode=none", *arguments
        )
        self.assertEqual(status, 0, err)
        return [(p["title"], p["text"]) for p in json.loads(out)["passages"]]

    def contents(self, *paths, **options):
        return [page["raw_content"] for page in cf.read_pages(*paths, **options)]

    @contextlib.contextmanager
    def standard_input(self, path):
        with open(os.dup(0)) as original, open(path) as file:
            os.dup2(file.fileno(), 0)
            try:
                yield
            finally:
                os.dup2(original.fileno(), 0)

    def process(self, *arguments, **variables):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, cf.__file__, *arguments]
        return self.enter(subprocess.Popen(command, env={**os.environ, **variables}, **pipes))


class Terminal(io.StringIO):
    def isatty(self):
        return True


def sections(text, url="", size=1000):
    """Return a page's chunks under `sections`, in reading order and before any are joined."""
    page = {"url": url, "text": text}
    found = select(
        "zzz", [page], sections=True, chunk_size=size, allow_empty=True, max_page_chars=None
    )
    return sorted(found.dropped, key=lambda passage: passage.start)


def filler(n):
    return " ".join(f"Word{n} number {i} says little." for i in range(6))


def otter(text, url="a.txt", size=1000):
    """Return the chunk that holds "otter"."""
    (found,) = [passage for passage in sections(text, url, size) if "otter" in passage.text]
    return found


def paragraphs(lines):
    return lines.replace("|", "\n\n")


def html_text(markup):
    return cf.read_html(markup)["raw_content"]
