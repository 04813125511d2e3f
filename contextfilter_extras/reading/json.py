# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""JSON and JSON Lines. A record is read whole; only what was fetched is reduced to its text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..core import EXCERPT_KEYS, MAX_CHARS, TEXT_KEYS, page_fields, plain_key, shorten
from ..document import Document
from ..outline import Outline
from .json_values import values_in
from .parts import Part, Refused
from .text import document_of


def read(text: str, file: str, stem: str) -> list[Document]:
    documents: list[Document] = []
    room = MAX_CHARS
    for line, value in values_in(text):
        if pages := _pages_in(value):
            for content, url, title in map(page_fields, pages):
                documents.append(document_of(Part(content, title=title), url or file))
        else:
            content = _write_record(value, room)
            room -= len(content)
            outline = Outline(places=((0, f":{line}"),) if file else ())
            part = Part(content, title=_title(value), outline=outline)
            documents.append(document_of(part, file, stem))
    return documents


# ---- Pages --------------------------------------------------------------------------------------

_TEXT = set(map(plain_key, TEXT_KEYS + EXCERPT_KEYS))
_SCRAPED_TEXT = {"rawcontent", "pagecontent", "markdown"}
_RANK = {"score", "rank", "position"}
_QUERY = re.compile(r"quer(?:y|ies)(?:context)?|search(?:parameters|id|time)|\w*searchtype")
_WRAPPERS = {"results", "pages", "data", "web"}
_MAX_DEPTH = 3  # of a page in a reply, as in {"web": {"results": [page]}}


def _pages_in(value: object) -> list[Any]:
    """Return the page that a value is, or those of the search reply that it is. A record has none.

    >>> _pages_in({"query": "q", "hits": [{"url": "u", "text": "t", "age": 3}]})
    [{'url': 'u', 'text': 't', 'age': 3}]
    >>> _pages_in({"tickets": [{"url": "u", "text": "t", "age": 3}]})
    []
    """
    if _is_page(value):
        return [value]
    if not isinstance(value, dict):
        return []
    fields = _fields(value)
    if any(map(_QUERY.fullmatch, fields)):  # An engine's reply repeats what it was asked.
        hits = list(_with_text(value, _MAX_DEPTH))
        if any(page_fields(hit)[1] for hit in hits):
            return hits
    return _wrapped_pages(fields)


def _is_page(value: object) -> bool:
    """A page is what a scraper wrote, or has nothing to lose but its rank."""
    if isinstance(value, list):  # (page, score)
        return (
            len(value) == 2
            and isinstance(value[1], float)
            and _has_text(value[0])
            and _is_page(value[0])
        )
    if not isinstance(value, dict):
        return isinstance(value, str)
    if not _has_text(value):
        return False
    kept = page_fields(value)
    own = [x for key, x in value.items() if not (kept[1] and plain_key(key) in _RANK)]
    return _is_scraped(value) or all(x in kept or x is None for x in _scalars(own))


def _is_scraped(value: object) -> bool:
    fields = _fields(value)
    has_key = any(isinstance(fields.get(key), (str, dict)) for key in _SCRAPED_TEXT)
    return has_key and bool(page_fields(value)[1])


def _wrapped_pages(fields: dict[str, Any]) -> list[Any]:
    """Return the pages in the likes of {"results": [...]}, unless the rest may be a record."""
    items, others = [], []
    for key, value in fields.items():
        if key not in _WRAPPERS or not isinstance(value, (list, dict)):
            others.append(key)
        elif isinstance(value, dict) and _fields(value).keys() <= _WRAPPERS:
            items += [item for inner in value.values() for item in _as_list(inner)]
        else:
            items += _as_list(value)
    is_reply = set(others) <= {"query", "success"} or any(map(_is_scraped, items))
    return items if is_reply and all(map(_is_page, items)) else []


def _with_text(value: object, depth: int) -> Iterator[object]:
    for item in value.values() if isinstance(value, dict) else _as_list(value):
        if _has_text(item):
            yield item
        elif depth > 1 and isinstance(item, (dict, list)):
            yield from _with_text(item, depth - 1)


def _has_text(value: object) -> bool:
    return not _TEXT.isdisjoint(_fields(value))


def _fields(value: object) -> dict[str, Any]:
    return {plain_key(key): x for key, x in value.items()} if isinstance(value, dict) else {}


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _scalars(values: list[Any]) -> Iterator[object]:
    while values:
        value = values.pop()
        if isinstance(value, (dict, list)):
            values += value.values() if isinstance(value, dict) else value
        else:
            yield value


# ---- Records ------------------------------------------------------------------------------------

_MAX_LABEL_CHARS = 120


def _title(record: object) -> str:
    title = _fields(record).get("title")
    return title if isinstance(title, str) else ""


def _write_record(record: object, most: int) -> str:
    r"""Write each value on a line, after the keys that lead to it, so that any chunk has them.

    >>> print(_write_record({"France": {"days": 25}, "by": [{"id": 1}, {"id": [2, None]}]}, 99))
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


_BLANK_LINE = "", ""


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
