# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The patterns of --include, --exclude and --convert."""

from __future__ import annotations

import fnmatch
import functools
import itertools
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from .walk import File

_Key = TypeVar("_Key")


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


def files_within(globs: tuple[str, ...], files: Mapping[_Key, File]) -> set[_Key]:
    """Return the files that some glob matches, as `include` would, or that it plainly names."""
    found: set[_Key] = set()
    for glob in globs:
        own = {key for key, file in files.items() if _is_within(glob, file)}
        if not own:
            raise ValueError(f"no file is within {glob!r}: give a file, a folder or a glob")
        found |= own
    return found


def _is_within(glob: str, file: File) -> bool:
    literal = glob.replace("[", "[[]")  # A file may be called "report [2].md".
    pattern = compile_globs((glob, literal), file.root)
    is_root = bool(file.root) and os.path.normpath(glob) == os.path.normpath(file.root)
    return is_root or matches(pattern, file.path if file.root else file.name)
