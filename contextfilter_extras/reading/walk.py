# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Which files of a folder are read."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path


def matches(name: str, patterns: list[str], top: str) -> bool:
    """Say whether a pattern matches a path inside `top`, a folder above it, or one name in it."""
    prefix = Path(top).as_posix() + "/"
    path = Path(Path(name).as_posix().removeprefix(prefix))
    forms = [*path.parts, *(place.as_posix() for place in [path, *path.parents][:-1])]
    inside = [Path(pattern).as_posix().removeprefix(prefix) for pattern in patterns]
    return any(fnmatch.filter(forms, x) for p in inside for x in (p, p.replace("**/", "")))


def walk(folder: str, skip: Callable[[str, object], None]) -> Iterator[str]:
    """Yield a folder's files in sorted order, leaving out hidden ones."""
    for root, folders, files in os.walk(folder, onerror=lambda e: skip(e.filename, e.strerror)):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in files + folders if not name.startswith(".")):
            path = os.path.join(root, name)
            if os.path.isfile(path):
                yield path
            elif os.path.islink(path) or name not in folders:  # a link may loop, a pipe block
                skip(path, "it is not a regular file")


_SEARCH_INDEX = re.compile(r"(?i)(?:search[-_]?index|search_data|lunr[-_]index)[\w.-]*\.js(?:on)?")
_SPHINX_SOURCE = re.compile(r"(.*/)?_sources/(.*?)(?:\.rst|\.md)?\.txt")
SNAPSHOT = '{"saved_inside_its_input": true, '  # how `_save_pages` starts such a file


def refuse_generated(name: str, head: bytes, is_wanted: Callable[[str], bool]) -> None:
    """Refuse a file that repeats the words of the pages around it."""
    path = Path(name)
    source = _SPHINX_SOURCE.fullmatch(path.as_posix())
    twin = source.expand(r"\1\2.html") if source else ""
    is_script = path.suffix in (".js", ".mjs", ".css", ".map")
    kinds = {
        "a search index": _SEARCH_INDEX.fullmatch(path.name),
        "a minified script": is_script and max(map(len, head.split(b"\n"))) > 500,
        "the source of a page that is read": os.path.isfile(twin) and is_wanted(twin),
        "an earlier --save-pages of its folder": head.startswith(SNAPSHOT.encode()),
    }
    for kind in filter(kinds.get, kinds):
        raise ValueError(f"it is {kind}; name the file to read it all the same")
