# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A JSON record as text, with every key and every value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..core import MAX_CHARS, shorten
from .parts import Refused

_MAX_LABEL_CHARS = 120
_BLANK_LINE = "", ""


def write_record(record: object, most: int) -> str:
    r"""Write each value on a line, after the keys that lead to it, so that any chunk has them.

    >>> print(write_record({"France": {"days": 25}, "by": [{"id": 1}, {"id": [2, None]}]}, 99))
    France days: 25
    <BLANKLINE>
    by id: 1
    <BLANKLINE>
    by id: 2, null
    """
    lines: list[str] = []
    for line in _lines(record):
        most -= len(line) + 1
        if most < 0:
            raise Refused(f"it has over {MAX_CHARS:,} characters of text")
        if line or (lines and lines[-1]):
            lines.append(line)
    return "\n".join(lines).removesuffix("\n")


def _lines(record: object) -> Iterator[str]:
    waiting: list[tuple[str, Any]] = [("", record)]  # The depth is the file's, so no recursion.
    while waiting:
        label, value = waiting.pop()
        inside = _inside(value)
        if not inside:
            yield f"{label}: {_show(value)}" if label else _show(value)
            continue
        if len(label) > _MAX_LABEL_CHARS:  # Too long to repeat: it is given in full just once.
            yield f"{label}:"
            label = shorten(label, _MAX_LABEL_CHARS // 2)
        for key, item in reversed(inside):
            entry = f"{label} {key}".strip(), item
            is_record = isinstance(value, list) and isinstance(item, dict)
            waiting += [_BLANK_LINE, entry, _BLANK_LINE] if is_record else [entry]


def _inside(value: object) -> list[tuple[str, Any]]:
    """Return the parts that need lines of their own, each with its key."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list) and any(isinstance(item, (dict, list)) for item in value):
        return [("", item) for item in value]
    return []


def _show(value: object) -> str:
    if isinstance(value, list) and value:
        return ", ".join(map(_show, value))
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return value if isinstance(value, str) else repr(value)
