# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read bytes or text, up to a limit."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from .foreign import Unconverted
from .parts import Refused

Stream = io.BufferedReader


def stream_of(data: bytes) -> Stream:
    return io.BufferedReader(io.BytesIO(data))


def _blocks(stream: Any, most: int, unit: str) -> Iterator[Any]:
    """Read a little at a time. One call for the most that is allowed would allocate it all."""
    length = 0
    while block := stream.read(2**20):
        length += len(block)
        if length > most:
            raise Refused(f"it is over {most:,} {unit}")
        yield block


def read_bytes(stream: Stream, most: int) -> bytes:
    return b"".join(_blocks(stream, most, "bytes"))


def read_text(stream: Stream, encoding: str, most: int) -> str:
    head = stream.peek()
    with io.TextIOWrapper(stream, encoding) as decoded, contextlib.suppress(UnicodeError):
        text = "".join(_blocks(decoded, most, "characters"))
        if text.count("\0") <= 10 + len(text) // 10:  # UTF-16 can pass for UTF-8 with many NULs.
            return text.removeprefix("\ufeff")
    if b"\0\0\0\0" in head:
        raise Unconverted("it is not text; leave it out with --exclude, or read it with --convert")
    remedy = "pick such files with --include, and name their --encoding"
    raise Refused(f"it is not {encoding} text; if it is text, {remedy}")
