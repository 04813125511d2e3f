# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Globs, as .gitignore has them. They serve ignore files and every option that picks files."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import TypeVar

from .sources import File

_Key = TypeVar("_Key")
Rule = tuple[re.Pattern[str], bool]  # and whether it ignores what it matches, or takes that back
_ACROSS_NAMES = {"\n": r"\n(?=.)", "**\n": r"(?:.+\n)*", "**": "(?s:.+)"}
# One of those, an escape, {a,b}, or a stretch of what fnmatch knows
_TOKEN = re.compile(r"(?m)^\*\*(?:\n|\Z)|\n|\\.|\{[^{}]*\}|(?:\[[!^]?.[^]]*\]|[^\\{\n])+|.")


def plain(path: str) -> str:
    """Compose accents, and give each name a line of its own, where no wildcard runs past it."""
    return unicodedata.normalize("NFC", path).replace("\n", "\0").replace("/", "\n")


def _translate(token: re.Match[str]) -> str:
    text = token[0]
    if text[0] == "\\":
        return re.escape(text[-1])
    if text[0] == "{" and text[-1] == "}":
        return f"(?:{'|'.join(_TOKEN.sub(_translate, x) for x in text[1:-1].split(','))})"
    # Unlike a plain ".*" for each star, fnmatch's pattern does not backtrack. Less its "(?s:)\Z".
    return _ACROSS_NAMES.get(text) or fnmatch.translate(text.replace("[^", "[!"))[4:-3]


def compile_globs(globs: Iterable[str], any_case: bool = False) -> re.Pattern[str]:
    """Return one pattern for `plain` paths, of which a folder's ends in a slash.

    A glob that ends in a slash matches only folders. With any other slash it matches a whole path,
    and else the last name. One that makes no sense, such as [z-a], matches nothing.

    >>> [bool(compile_globs([x]).match(plain("a/b.md"))) for x in ["*.md", "/*.md", "*/b.{c,md}"]]
    [True, False, True]
    """
    paths, names = ["(?!)"], ["(?!)"]
    for glob in globs:
        pattern = _TOKEN.sub(_translate, plain(glob.removesuffix("/").removeprefix("/")))
        pattern += r"\n" if glob.endswith("/") else r"\n?"
        with contextlib.suppress(re.error):
            if "[" in glob:
                re.compile(pattern)
            (paths if "/" in glob[:-1] else names).append(pattern)
    either = rf"(?:{'|'.join(paths)}|(?:.+\n)*(?=.+\n?\Z)(?:{'|'.join(names)}))\Z"
    return re.compile(either, re.IGNORECASE if any_case or os.name == "nt" else 0)


@functools.lru_cache(maxsize=256)
def compile_rules(lines: tuple[str, ...]) -> list[Rule]:
    """Return the rules of an ignore file, last first, since the last one that matches counts."""
    lines = tuple(x if x.endswith("\\ ") else x.rstrip() for x in lines if x[:1] != "#")
    runs = itertools.groupby(filter(None, reversed(lines)), lambda line: line[0] != "!")
    return [(compile_globs(x.removeprefix("!") for x in run), is_out) for is_out, run in runs]


def inside(glob: str, root: str) -> str:
    """Rewrite a user's glob for paths below `root`. It may start with the root, as a path does.

    >>> [inside(glob, "docs") for glob in ["a.md", "docs/a.md", "./old/", "old/a.md"]]
    ['a.md', '/a.md', '/old/', '/old/a.md']
    """
    glob = glob.replace(os.sep, "/")
    if "/" not in glob.rstrip("/"):
        return glob
    path = _tidy(glob)
    start = f"{_tidy(os.path.abspath(root) if os.path.isabs(glob) else root)}/" if root else ""
    return f"/{path.removeprefix(start).lstrip('/')}{'/' * glob.endswith('/')}"


def _tidy(path: str) -> str:
    return unicodedata.normalize("NFC", os.path.normpath(path).replace(os.sep, "/"))


def escape(path: str) -> str:
    return re.sub(r"[*?[{\\]", r"\\\g<0>", path)


@functools.lru_cache(maxsize=256)
def _of_user(globs: tuple[str, ...], root: str, any_case: bool) -> re.Pattern[str]:
    """Each also stands for itself, since a file may be called "report [2].md"."""
    forms = [inside(glob, root) for glob in globs]
    return compile_globs([*forms, *map(escape, forms)], any_case)


def matches(globs: tuple[str, ...], path: str, root: str, any_case: bool = False) -> bool:
    """Say whether one of a user's globs matches a path below `root`, or a folder on that path."""
    names = plain(path if root else _tidy(path).lstrip("/")).split("\n")
    places = itertools.accumulate([*(f"{name}\n" for name in names[:-1]), names[-1]])
    return any(map(_of_user(globs, root, any_case).match, places))


def picks(glob: str, path: str, root: str, any_case: bool = False) -> bool:
    """This is `matches`, but the root itself may be given too."""
    return (bool(root) and _tidy(glob) == _tidy(root)) or matches((glob,), path, root, any_case)


def files_within(globs: tuple[str, ...], files: Mapping[_Key, File]) -> set[_Key]:
    """Return the files that some glob picks. A name as it is cited means only that file."""
    found: set[_Key] = set()
    for glob in globs:
        own = {key for key, file in files.items() if picks(glob, file.place, file.root)}
        if not own:
            raise ValueError(f"no file is within {glob!r}: give a file, a folder or a glob")
        found |= {key for key in own if plain(files[key].name) == plain(glob)} or own
    return found
