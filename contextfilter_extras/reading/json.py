# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""JSON and JSON Lines: search replies, scraped pages, and records."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..core import EXCERPT_KEYS, TEXT_KEYS, URL_KEYS, page_fields, plain_key


def read(text: str, file: str) -> list[tuple[str, str, str]]:
    """Return the URL, title and text of each page."""
    return [_json_page(value, file) for value in _parse_json(text)]


def _parse_json(text: str) -> list[object]:
    """Read JSON and JSON Lines alike: each value is a page, a list of them, or a search reply."""
    pages: list[object] = []
    decoder, not_blank, position = json.JSONDecoder(), re.compile(r"\S"), 0
    while start := not_blank.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            first = text.count("\n", 0, start.start()) + 1
            within = f", in the value that starts on line {first}" * (first != error.lineno)
            raise ValueError(f"broken JSON on line {error.lineno}{within}: {error.msg}") from None
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
        pages += _pages_in(value) or ([] if value == [] else [value])
    return pages


def _pages_in(value: object, depth: int = 4) -> list[object]:
    """Return the pages that a list or a search reply holds, or none if `value` is itself a page.

    >>> _pages_in({"web": {"results": ["a"]}, "hints": [{"kind": "x"}]}), _pages_in({"text": "a"})
    (['a'], [])
    """
    pages: list[object] = []
    if depth and isinstance(value, list):
        for item in value:
            pages += (isinstance(item, dict) and _pages_in(item, depth - 1)) or [item]
    elif depth and isinstance(value, dict) and not _getter(value)("markdown"):
        pages = _pages_of_reply(value, depth)
    return pages


def _pages_of_reply(value: dict[str, object], depth: int) -> list[object]:
    """Return the pages inside a dict, unless it has words of its own that would be lost."""
    get = _getter(value)
    if named := [x for x in (get("results"), get("pages")) if isinstance(x, list)]:
        return _pages_of_parts(named, depth)
    if str in map(type, map(get, TEXT_KEYS + EXCERPT_KEYS + URL_KEYS)):
        return []
    parts = list(filter(_holds_dicts, value.values()))
    pages = _pages_of_parts(parts, depth)
    if len(pages) == 1 and pages[0] in parts:
        return []  # One part has the text, and the others may have its URL and title.
    # A ticket's comments have no URLs. A search's results do.
    is_record = str in map(type, value.values()) and not any(page_fields(x)[1] for x in pages)
    return [] if is_record else pages


def _pages_of_parts(parts: Sequence[object], depth: int) -> list[object]:
    groups = [_pages_in(part, depth - 1) or [part] for part in parts]
    return [page for group in groups if any(page_fields(x)[0] for x in group) for page in group]


def _holds_dicts(value: object) -> bool:
    return dict in map(type, value if isinstance(value, list) else [value])


def _json_page(value: object, file: str) -> tuple[str, str, str]:
    """Take a page's text, but write out all of a record that has fields of its own."""
    text, url, title = page_fields(value)
    scraped = "raw_content", "page_content", "markdown"
    if isinstance(value, dict) and all(x is None for x in map(_getter(value), scraped)):
        leaves = list(_leaves(value))
        if not text or any(_is_own(path, url) for path, x in leaves if x not in (title, text, url)):
            lines = [f"{' '.join(filter(None, path))}: {x}" for path, x in leaves]
            return url or file, title, "\n".join(lines)
    return url, title, text


def _leaves(record: object) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield a record's values in order, each with the last few keys on the way to it.

    >>> list(_leaves({"a": 1, "b": [{"c": "x"}], "d": None}))
    [(('a',), '1'), (('b', '', 'c'), 'x')]
    """
    stack: list[tuple[tuple[str, ...], Any]] = [((), record)]
    while stack:
        path, value = stack.pop()
        if isinstance(value, (dict, list)):
            items = value.items() if isinstance(value, dict) else [("", item) for item in value]
            stack += reversed([((*path[-3:], key[:60]), item) for key, item in items])
        elif value not in (None, ""):
            yield path, str(value)


_ABOUT_A_PAGE = re.compile(r"id|score|success|pages?|meta.*|.*html.*|images?|embedding")
_ABOUT_A_RESULT = re.compile(  # what search engines add
    r"""
      rank | positions? | engines? | template | kind | .*type | category | author | profile
    | (?:pub.*)?date | (?:page)?age | language | .*url | .*links? | favicon | thumbnail | pagemap
    | issource.* | islive | familyfriendly | highlightscores | snippethighlightedwords
    """,
    re.VERBOSE,
)


def _is_own(path: tuple[str, ...], url: str) -> bool:
    """Say whether a field is a record's own, and no usual part of a page or a search result."""
    key = plain_key(path[0])
    is_usual = _ABOUT_A_RESULT.fullmatch(key) or key in map(plain_key, TEXT_KEYS + EXCERPT_KEYS)
    return not (_ABOUT_A_PAGE.fullmatch(key) or (url and is_usual))


def _getter(record: dict[str, object]) -> Callable[[str], object]:
    values = {plain_key(key): x for key, x in record.items()}
    return lambda name: values.get(plain_key(name))
