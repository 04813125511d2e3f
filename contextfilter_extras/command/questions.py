# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""--questions: many questions in one run, each answered in a line of JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..core import Selection, plain_key
from .output import as_data, to_json


def answer_each(lines: Iterable[str], ask: Callable[..., Selection]) -> int:
    """Print one line of JSON for each line that is not blank. Return 2 if any was bad."""
    status = 0
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        try:
            data = as_data(replace(ask(**_read_line(line)), dropped=[]))
            del data["dropped"]
        except (ValueError, RecursionError) as error:
            data, status = {"error": str(error), "line": number}, 2
        print(to_json(data), flush=True)
    return status


_LIKE_JSON = re.compile(r"""\{ \s* (?: ["'}] | \w+: | $ ) | \[ \s* ["{] .* \]$""", re.VERBOSE)


def _read_line(line: str) -> dict[str, object]:
    if "\ufffd" in line or "\0" in line:
        raise ValueError("the line is not UTF-8 text")
    if not _LIKE_JSON.match(line):
        return {"query": line}
    given = json.loads(line)
    values = {plain_key(key): x for key, x in given.items()} if isinstance(given, dict) else {}
    if "query" not in values or values.keys() - {"query", "also", "budget", "within"}:
        raise ValueError('a line of JSON must have "query", and at most "also", "budget", "within"')
    return values
