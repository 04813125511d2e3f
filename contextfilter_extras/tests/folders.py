# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the tests of `Folder` share."""

import dataclasses
import os
import time
from unittest import mock

from .. import Folder
from .support import FilesCase, cf, settings


class FolderCase(FilesCase):
    """Runs in a folder of its own, which has "docs" and perhaps the index "idx"."""

    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        os.mkdir("docs")
        self.converted = []

    def write(self, files):
        for name, content in files.items():
            self.file(f"docs/{name}", content)

    def indexed(self, index="idx", paths=("docs",), options=None, **changes):
        return Folder(*paths, index=index, settings=settings(**changes), **options or {})

    def each_kind(self, **given):
        """Return a Folder in memory, and one with an index."""
        return [self.indexed(index, **given) for index in (None, "idx")]

    def convert(self, data):
        self.converted.append(data)
        return data.decode()

    convert.version = 1

    def later(self):
        """Let a minute pass, so that the files' times can be trusted."""
        return mock.patch("time.time_ns", return_value=time.time_ns() + 60 * 10**9)

    def found(self, folder, query="otter", **asked):
        passages = folder.select(query, **asked).passages
        return [(p.url.replace(os.sep, "/"), p.text) for p in passages if p.score]

    def assert_as_unindexed(self, questions, also=(), budget=None, **changes):
        for mode in "keyword", "contextual":
            plain = cf.ContextFilter(cf.read_pages("docs"), settings(mode=mode, **changes))
            folder = self.indexed(mode=mode, **changes)
            for query in questions:
                with self.subTest(query, mode=mode, **changes):
                    ours, theirs = (
                        x.select(query, also=also, budget=budget) for x in (folder, plain)
                    )
                    self.assertEqual(outcome(ours), outcome(theirs))


def outcome(selection):
    """Return all of a selection, but only the best of `dropped`, as an index lists no others."""
    fields = {field.name: getattr(selection, field.name) for field in dataclasses.fields(selection)}
    return fields | {"dropped": [p for p in selection.dropped if p.reason != "duplicate"][:10]}


def prose(rng, count):
    """Return words whose frequencies fall as those of a language do."""
    return " ".join(f"w{int(400 ** rng.random())}" for _ in range(count))


def manual(rng, sections):
    parts = [f"## {prose(rng, 2)}\n\n{prose(rng, rng.randint(5, 60))}." for _ in range(sections)]
    return "\n\n".join([f"# {prose(rng, 2)}", *parts])
