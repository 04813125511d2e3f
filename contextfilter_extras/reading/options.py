# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the caller says about reading: which files, in which encoding, through which converters."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Optional, TypeVar, Union

from .globs import picks
from .sources import File

_Value = TypeVar("_Value")
Command = tuple[str, ...]  # a program and its arguments
Converter = Union[Command, Callable[[bytes], str]]
# Given the SHA-256 of some bytes and a converter, return the text that it once gave for them.
Recall = Callable[[str, Converter], Optional[str]]


@dataclass(frozen=True)
class Options:
    encoding: str = "UTF-8"
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    convert: tuple[tuple[str, Converter], ...] = ()  # The first glob that matches counts.
    convert_timeout: float = 60  # seconds for each run of a program
    in_python: bool = False  # Messages then name arguments, and not flags.
    encodings: tuple[tuple[str, str], ...] = ()  # by glob, as `convert`, whatever a file declares

    def __post_init__(self) -> None:
        keys = [glob for glob, _ in (*self.convert, *self.encodings)]
        if not all(isinstance(glob, str) for glob in (*self.include, *self.exclude, *keys)):
            raise ValueError("each glob must be a string")
        if not 0 < self.convert_timeout < math.inf:
            raise ValueError("the converters' timeout must be a number of seconds over 0")
        for name in self.encoding, *(name for _, name in self.encodings):
            try:
                io.TextIOWrapper(io.BytesIO(), name or "?")  # None would be the locale's.
            except (LookupError, TypeError):
                raise ValueError(f"unknown encoding: {name}") from None


def from_arguments(
    encoding: str | Mapping[str, str] = "UTF-8",
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    convert: Mapping[str, Callable[[bytes], str]] | None = None,
) -> Options:
    """Return the options that the arguments of `read_pages` stand for."""
    usual, by_glob = ("UTF-8", encoding) if isinstance(encoding, Mapping) else (encoding, {})
    try:
        converters, encodings = tuple(dict(convert or {}).items()), tuple(by_glob.items())
        if not all(callable(function) for _, function in converters):
            raise ValueError("convert must map each glob to a function from bytes to text")
        wanted, unwanted = ((x,) if isinstance(x, str) else tuple(x) for x in (include, exclude))
        return Options(usual, wanted, unwanted, converters, in_python=True, encodings=encodings)
    except TypeError as error:
        raise ValueError(str(error)) from None


def first_for(name: str, root: str, by_glob: Iterable[tuple[str, _Value]]) -> _Value | None:
    return next((value for glob, value in by_glob if picks(glob, name, root, any_case=True)), None)


class Recipe(NamedTuple):
    """All that bears on one file's pages, besides its name and its bytes."""

    is_named: bool  # Then nothing in it is held back.
    encoding: str
    overrides: bool  # whether that encoding counts even if the file declares another
    converters: tuple[tuple[str, Converter], ...]  # with their globs for a mail, or else with ""


def recipe_of(file: File, options: Options) -> Recipe:
    name, encoding = file.place, None
    while not (converter := first_for(name, file.root, options.convert)):
        encoding = encoding or first_for(name, file.root, options.encodings)
        name, unzipped = re.subn(r"(?i)\.gz\Z", "", name)
        if not unzipped:
            # Any converter may serve an attachment.
            converters = options.convert if name.lower().endswith(".eml") else ()
            used = (encoding or options.encoding).upper()
            return Recipe(not file.root, used, bool(encoding), converters)
    return Recipe(not file.root, "", False, (("", converter),))
