# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The patterns of --include, --exclude and --convert."""

from __future__ import annotations

import fnmatch
import functools
import itertools
import os
import re


@functools.lru_cache(maxsize=256)
def compile_globs(globs: tuple[str, ...], root: str, any_case: bool = False) -> re.Pattern[str]:
    """Return one pattern for paths below `root`. A glob may start with the root, as a path does."""
    inside = [_tidy(glob).removeprefix(_tidy(root) + "/") for glob in globs]
    forms = [form for glob in inside for form in (glob, glob.replace("**/", ""))]
    flags = re.IGNORECASE if any_case or os.name == "nt" else 0
    return re.compile("|".join(map(fnmatch.translate, forms)) or "(?!)", flags)


def matches(pattern: re.Pattern[str], path: str) -> bool:
    """Say whether a pattern matches a path, a folder above it, or one name in it.

    >>> [matches(compile_globs((glob,), "docs"), "old/a.md") for glob in ["a.*", "docs/old", "o"]]
    [True, True, False]
    """
    names = _tidy(path).split("/")
    places = itertools.accumulate(names, lambda folder, name: f"{folder}/{name}")
    return any(map(pattern.match, [*names, *places]))


def _tidy(path: str) -> str:
    return os.path.normpath(path).replace(os.sep, "/")
