# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""JSON and JSON Lines. A record is read whole; only what was fetched is reduced to its text."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

from ..core import EXCERPT_KEYS, MAX_CHARS, TEXT_KEYS, page_fields, plain_key
from ..document import Document
from ..outline import Outline
from .json_records import write_record
from .json_values import values_in
from .parts import Part
from .text import document_of


def read(text: str, file: str, stem: str) -> list[Document]:
    documents: list[Document] = []
    room = MAX_CHARS
    for line, value in values_in(text):
        pages, records = _divide(value)
        for content, url, title in map(page_fields, pages):
            documents.append(document_of(Part(content, title=title), url or file))
        for record in records:
            content = write_record(record, room)
            room -= len(content)
            outline = Outline(places=((0, f":{line}"),) if file else ())
            part = Part(content, title=_title(record), outline=outline)
            documents.append(document_of(part, file, stem))
    return documents


_TEXT = set(map(plain_key, TEXT_KEYS + EXCERPT_KEYS))
_SCRAPED_TEXT = {"rawcontent", "pagecontent", "markdown"}
_RANK = {"score", "rank", "position"}
_QUERY = re.compile(r"quer(?:y|ies)(?:context)?|search(?:parameters|id|time)|\w*searchtype")
_WRAPPERS = {"results", "pages", "data", "web"}
_plain_key = functools.lru_cache(maxsize=1024)(plain_key)  # Records repeat their keys.
_MAX_DEPTH = 3  # of a page in a reply, as in {"web": {"results": [page]}}


def _divide(value: object) -> tuple[list[Any], list[Any]]:
    """Return the pages and the records in a value. Only a search reply loses anything.

    >>> _divide({"query": "q", "hits": [{"url": "u", "text": "t", "age": 3}]})
    ([{'url': 'u', 'text': 't', 'age': 3}], [])
    >>> _divide({"tickets": [{"url": "u", "text": "t", "age": 3}]})
    ([], [{'tickets': [{'url': 'u', 'text': 't', 'age': 3}]}])
    """
    if _is_page(value):
        return [value], []
    if any(map(_QUERY.fullmatch, _fields(value))):  # An engine's reply repeats what it was asked.
        hits = list(_with_text(value, _MAX_DEPTH))
        if any(map(_has_url, hits)):
            return hits, []
    pages, rest = _unwrap(value) if isinstance(value, dict) else ([], {})
    if not (pages and all(map(_is_page, pages))):
        return [], [value]
    if _fields(rest).keys() <= {"query", "success"} or any(map(_is_scraped, pages)):
        return pages, []
    # A page that has no source of its own needs the fields that say whose it is.
    return (pages, [rest]) if all(map(_has_url, pages)) else ([], [value])


def _is_page(value: object) -> bool:
    """A page is what a scraper wrote, or has nothing to lose but its rank."""
    if isinstance(value, list) and len(value) == 2 and isinstance(value[1], float):
        return isinstance(value[0], dict) and _is_page(value[0])  # with its score
    if not isinstance(value, dict):
        return isinstance(value, str)
    return _is_scraped(value) or (_has_text(value) and _is_bare(value))


def _is_bare(value: dict[str, Any]) -> bool:
    own = set(_scalars([x for key, x in value.items() if _plain_key(key) not in _RANK])) - {None}
    if len(own) > 3:  # Most records end here, which spares them the slow search for fields.
        return False
    text, url, title = page_fields(value)
    # With no source, a score is more likely a review's or a pupil's.
    is_ranked = not _RANK.isdisjoint(_fields(value))
    return bool(text) and own <= {text, url, title} and (bool(url) or not is_ranked)


def _is_scraped(value: object) -> bool:
    fields = _fields(value)
    has_key = any(isinstance(fields.get(key), (str, dict)) for key in _SCRAPED_TEXT)
    return has_key and _has_url(value)


def _unwrap(value: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Return the items in the likes of {"results": [...]}, and the other fields."""
    items, rest = [], {}
    for key, inner in value.items():
        if plain_key(key) not in _WRAPPERS or not isinstance(inner, (list, dict)):
            rest[key] = inner
        elif isinstance(inner, dict) and _fields(inner).keys() <= _WRAPPERS:
            items += [item for each in inner.values() for item in _as_list(each)]
        else:
            items += _as_list(inner)
    return items, rest


def _with_text(value: object, depth: int) -> Iterator[object]:
    for item in value.values() if isinstance(value, dict) else _as_list(value):
        if _has_text(item):
            yield item
        elif depth > 1 and isinstance(item, (dict, list)):
            yield from _with_text(item, depth - 1)


def _has_url(value: object) -> bool:
    return bool((isinstance(value, dict) and value.get("url")) or page_fields(value)[1])


def _has_text(value: object) -> bool:
    return not _TEXT.isdisjoint(_fields(value))


def _fields(value: object) -> dict[str, Any]:
    return {_plain_key(key): x for key, x in value.items()} if isinstance(value, dict) else {}


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _scalars(values: list[Any]) -> Iterator[object]:
    while values:
        value = values.pop()
        if isinstance(value, (dict, list)):
            values += value.values() if isinstance(value, dict) else value
        else:
            yield value


def _title(record: object) -> str:
    title = _fields(record).get("title")
    return title if isinstance(title, str) else ""
