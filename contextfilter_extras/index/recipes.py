# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""How a file is read, as a short name that another process arrives at too."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import zlib
from types import CodeType, FunctionType

from ..reading.options import Options

_HELD = str, bytes, tuple, FunctionType


def name_of(value: object) -> str:
    """Return a checksum of some options, in which a function stands for its name and its code."""
    if isinstance(value, Options):
        value = value.encoding, value.encodings, value.convert, float(value.convert_timeout)
    return f"{zlib.crc32(ascii(_described(value)).encode()):08x}"


def _described(value: object, depth: int = 0) -> object:
    """Leave out addresses, and what may change as a program runs, such as a list or a counter."""
    if value is None or isinstance(value, (str, bytes, int, float, re.Pattern, os.PathLike)):
        return value
    if isinstance(value, frozenset):
        return sorted(ascii(_described(x, depth + 1)) for x in value)
    parts = value if isinstance(value, tuple) else _parts(value)
    return [_described(part, depth + 1) for part in parts] if depth < 8 else ""


def _parts(value: object) -> tuple[object, ...]:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, functools.partial):
        return value.func, value.args, tuple(value.keywords.items())
    # A function that another one made may hold the command, or the function, that it runs.
    held = []
    for cell in getattr(value, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # The cell is empty.
            held += [x for x in [cell.cell_contents] if isinstance(x, _HELD)]
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return name, getattr(value, "__code__", None), getattr(value, "__defaults__", None), *held
