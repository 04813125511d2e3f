# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The values in JSON or JSON Lines, each with its line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

_VALUE_START = re.compile(r"\S")
_ITEM_START = re.compile(r"[^\s,]")


class _Fraction(float):
    """It prints as it was written, so that version 1.10 does not become 1.1."""

    def __init__(self, written: str) -> None:
        self.written = written

    def __repr__(self) -> str:
        return self.written


def values_in(text: str) -> Iterator[tuple[int, Any]]:
    r"""Yield each value with the line on which it starts. A list of records gives its items.

    >>> list(values_in('[{"a": 1.10},\n "b"]\n[1, 2]'))
    [(1, {'a': 1.10}), (2, 'b'), (3, [1, 2])]
    """
    line, counted = 1, 0
    for start, value in _starts(text):
        line, counted = line + text.count("\n", counted, start), start
        yield line, value


def _starts(text: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(
        parse_float=_Fraction, parse_constant=_Fraction, object_pairs_hook=_as_dict
    )
    end = 0
    while found := _VALUE_START.search(text, end):
        value, end = _decode(decoder, text, found.start())
        if isinstance(value, list) and all(map(_can_stand_alone, value)):
            yield from zip(_item_starts(text, found.start()), value)
        else:
            yield found.start(), value


def _decode(decoder: json.JSONDecoder, text: str, start: int) -> tuple[Any, int]:
    try:
        return decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        first = text.count("\n", 0, start) + 1
        within = f", in the value that starts on line {first}" * (first != error.lineno)
        raise ValueError(f"broken JSON on line {error.lineno}{within}: {error.msg}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keep all the values of a key that is repeated."""
    if len(record := dict(pairs)) == len(pairs):
        return record
    lists: dict[str, list[Any]] = {}
    for key, value in pairs:
        lists.setdefault(key, []).append(value)
    return {key: values if values[1:] else values[0] for key, values in lists.items()}


def _can_stand_alone(item: object) -> bool:
    """A number or a table's row cannot: it needs the others."""
    if isinstance(item, list):
        return bool(item) and isinstance(item[0], dict)
    return isinstance(item, (dict, str))


def _item_starts(text: str, bracket: int) -> Iterator[int]:
    decoder, end = json.JSONDecoder(), bracket + 1
    while (found := _ITEM_START.search(text, end)) and found[0] != "]":
        yield found.start()
        _, end = decoder.raw_decode(text, found.start())
