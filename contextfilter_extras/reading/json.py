# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""JSON and JSON Lines. A record is read whole; only what was fetched loses anything."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from ..core import EXCERPT_KEYS, MAX_CHARS, TEXT_KEYS, is_html, page_fields, plain_key, shorten
from ..document import Document
from ..outline import Outline
from .parts import Part, document_of
from .skipped import Allowance, Refused


def read(text: str, file: str, stem: str) -> list[Document]:
    documents: list[Document] = []
    room = Allowance(MAX_CHARS, "it has over {} characters of text")
    for line, value in values_in(text):
        pages, records = _divide(value)
        for page in pages:
            content, url, title = page_fields(page)
            if _is_scraped(page) and (facts := _facts(page, (content, url, title), _MAX_DEPTH)):
                from .html import page as html

                # They go first, where none of the page's headings can claim them.
                text_only = str(html.read(content).content) if is_html(content) else content
                content = f"{write_record(facts, room)}\n\n{text_only}"
            documents.append(document_of(Part(content, title=title), url or file))
        for record in records:
            content = write_record(record, room)
            outline = Outline(places=((0, f":{line}"),) if file else ())
            title = _fields(record).get("title", "")
            part = Part(content, title=title if isinstance(title, str) else "", outline=outline)
            documents.append(document_of(part, file, stem))
    return documents


_TEXT = set(map(plain_key, TEXT_KEYS + EXCERPT_KEYS))
_SCRAPED_TEXT = {"rawcontent", "pagecontent", "markdown"}
_RANK = {"score", "rank", "position"}
_QUERY = re.compile(r"quer(?:y|ies)(?:context)?|search(?:parameters|id|time)|\w*searchtype")
_WRAPPERS = {"results", "pages", "data", "web"}
_plain_key = functools.lru_cache(maxsize=1024)(plain_key)  # Records repeat their keys.
_MAX_DEPTH = 3  # of a page in a reply, as in {"web": {"results": [page]}}
# What a scraper adds: the page in other forms, its furniture, and how the fetch went
_OF_THE_FETCH = re.compile(
    r"\w*(?:html|markdown|headers)\w*|links|media|images|screenshot|favicon|viewport|robots|success"
    r"|statuscode|contenttype|scrapeid|(?:og|twitter)(?:title|description|image|url|card|type)\w*"
)


def _facts(value: Any, known: tuple[str, ...], depth: int) -> Any:
    """Return what a scraped page says besides its text, URL and title."""
    if isinstance(value, list) and depth:
        return [_facts(item, known, depth - 1) for item in value]
    if not (isinstance(value, dict) and depth):
        return value
    own = (key for key in value if not _OF_THE_FETCH.fullmatch(_plain_key(key)))
    facts = {key: _facts(value[key], known, depth - 1) for key in own}
    return {key: x for key, x in facts.items() if x not in (*known, "", None, [], {}, [{}])}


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


_MAX_LABEL_CHARS = 120
_BLANK_LINE = "", ""


def write_record(record: object, room: Allowance) -> str:
    r"""Write each value on a line, after the keys that lead to it, so that any chunk has them.

    >>> record = {"France": {"days": 25}, "by": [{"id": 1}, {"id": [2, None]}]}
    >>> print(write_record(record, Allowance(99, "")))
    France days: 25
    <BLANKLINE>
    by id: 1
    <BLANKLINE>
    by id: 2, null
    """
    lines: list[str] = []
    for line in _lines(record):
        room.spend(len(line) + 1)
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
        return json.dumps(value)
    return value if isinstance(value, str) else repr(value)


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
    decoder = json.JSONDecoder(
        parse_float=_Fraction, parse_constant=_Fraction, object_pairs_hook=_as_dict
    )
    line, counted, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        value, end = _decode(decoder, text, found.start())
        is_list = isinstance(value, list) and all(map(_can_stand_alone, value))
        starts = _item_starts(text, found.start()) if is_list else [found.start()]
        for start, item in zip(starts, value if is_list else [value]):
            line, counted = line + text.count("\n", counted, start), start
            yield line, item


def _decode(decoder: json.JSONDecoder, text: str, start: int) -> tuple[Any, int]:
    try:
        return decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        first = text.count("\n", 0, start) + 1
        within = f", in the value that starts on line {first}" * (first != error.lineno)
        raise Refused("it is broken JSON", f"on line {error.lineno}{within}: {error.msg}") from None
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
