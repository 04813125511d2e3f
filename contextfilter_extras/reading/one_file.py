# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read one file: through a converter, through the module of its format, or as it is."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple, Optional

from ..core import MAX_CHARS, Note, is_html
from ..document import Document
from .foreign import Unconverted, refuse_foreign
from .globs import compile_globs, matches
from .keys import is_only_keys, remove_keys
from .notes import cause_of, skipped
from .options import Converter, Options
from .parts import Refused
from .streams import Stream, read_bytes, read_text, stream_of
from .text import HTML, JSON, MAX_CHARS_READ, document_of, parse
from .unwrap import MODULES, unwrap
from .walk import NAME_IT, File

_MAX_WRAPPINGS = 5  # A gzip in a mail is two.
_SCRIPTS = ".js", ".mjs", ".css", ".map"
_SAVED_STARTS = '"saved_', '{"url": "'

# Given a converter, a file's name, and its bytes unless it can be opened, return its text.
Convert = Callable[[Converter, str, Optional[bytes]], str]


class Contents(NamedTuple):
    file: File
    documents: list[Document]
    notes: list[Note]
    unconverted: dict[str, Unconverted]  # by URL: what a working converter might yet read
    length: int  # in characters, with markup


def read_file(file: File, options: Options, convert: Convert) -> Contents:
    """A file that cannot be read gets a note, but raises ValueError if it was named outright."""
    reader = _Reader(file, options, convert)
    is_piped = file.name == "-"
    place = _Place(
        name=file.path if file.root else file.name,
        url="" if is_piped else file.name,
        encoding=options.encoding,
        is_named=not file.root,
    )
    try:
        with open(0 if is_piped else file.name, "rb", closefd=not is_piped) as stream:
            reader.read(stream, place)
    except (OSError, ValueError) as error:
        if place.is_named:
            raise ValueError(f"{place.url or 'standard input'}: {cause_of(error)}") from None
        reader.skip(place.url, error)
    return Contents(file, reader.documents, reader.notes, reader.unconverted, reader.length)


def converter_for(name: str, root: str, options: Options) -> Converter | None:
    for glob, converter in options.convert:
        if matches(compile_globs((glob,), root, any_case=True), name):
            return converter
    return None


class _Place(NamedTuple):
    """A file on disk, or one inside a gzip or a mail."""

    name: str  # which says what it is
    url: str
    encoding: str
    is_named: bool  # Then the user means it, whatever it holds. No attachment is.
    depth: int = 0

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()

    @property
    def stem(self) -> str:
        return os.path.splitext(os.path.basename(self.name))[0] if self.url else ""


class _Reader:
    """Gathers what one file holds."""

    def __init__(self, file: File, options: Options, convert: Convert) -> None:
        self.file, self.options, self.convert = file, options, convert
        self.documents: list[Document] = []
        self.notes: list[Note] = []
        self.unconverted: dict[str, Unconverted] = {}
        self.length = 0
        self.room = MAX_CHARS  # for more text

    def skip(self, url: str, cause: Exception) -> None:
        self.notes.append(skipped(url, cause))
        if isinstance(cause, Unconverted):
            self.unconverted[url] = cause

    def read(self, stream: Stream, place: _Place) -> None:
        if converter := converter_for(place.name, self.file.root, self.options):
            self.read_converted(self.run(converter, stream, place), place)
        elif place.suffix in MODULES:
            self.unwrap(read_bytes(stream, MAX_CHARS_READ), place)
        else:
            text = self.decode(stream, place)
            self.length += len(text)
            self.add(_saved_pages(text, place) or self.parse(text, place.suffix, place), place)

    def run(self, converter: Converter, stream: Stream, place: _Place) -> str:
        if place.depth == 0 and not callable(converter) and os.path.isfile(place.url):
            return self.convert(converter, place.url, None)
        return self.convert(converter, place.name, read_bytes(stream, MAX_CHARS_READ))

    def read_converted(self, text: str, place: _Place) -> None:
        self.length += len(text)
        documents = self.parse(text.removeprefix("\ufeff"), "", place)
        for document in documents:  # The lines and anchors of this text are not in the file.
            document.line_mark = ""
            document.outline = document.outline and document.outline._replace(places=())
        self.add(documents, place)

    def unwrap(self, data: bytes, place: _Place) -> None:
        if place.depth == _MAX_WRAPPINGS:
            raise Refused(f"it is wrapped over {_MAX_WRAPPINGS} times")
        for part in unwrap(place.suffix, data, self.room):
            if isinstance(part.content, str):
                self.length += len(part.content)
                self.add([self.of_this_file(document_of(part, place.url, place.stem))], place)
            elif not part.attachment:
                name = os.path.splitext(place.name)[0]
                self.read(stream_of(part.content), place._replace(name=name, depth=place.depth + 1))
            else:
                url = f"{place.url}#{part.attachment}"
                inner = _Place(part.attachment, url, "UTF-8", False, place.depth + 1)
                try:
                    self.read(stream_of(part.content), inner)
                except ValueError as error:
                    self.skip(url, error)

    def decode(self, stream: Stream, place: _Place) -> str:
        head, suffix = stream.peek(), place.suffix
        refuse_foreign(suffix, head)
        if suffix in _SCRIPTS and not place.is_named and max(map(len, head.split(b"\n"))) > 500:
            raise Refused(f"it is a minified script; {NAME_IT}")
        room = MAX_CHARS_READ - self.length
        if suffix in HTML or (not suffix and is_html(head.decode("latin-1"))):
            from .html import page as html

            return html.decode(read_bytes(stream, room), place.encoding)
        encoding = "UTF-8" if head.startswith(b'{"saved_') else place.encoding
        return read_text(stream, encoding, room if suffix in ("", *JSON) else self.room)

    def parse(self, text: str, suffix: str, place: _Place) -> list[Document]:
        return list(map(self.of_this_file, parse(text, suffix, place.url, place.stem)))

    def of_this_file(self, document: Document) -> Document:
        name, url = self.file.name, document["url"]
        document.path, document.is_found = self.file.path, bool(self.file.root)
        if url == name or url.startswith((f"{name}#", f"{name}:")):  # A record may have its own.
            document.file = name
        return document

    def add(self, documents: list[Document], place: _Place) -> None:
        self.room -= sum(len(document["raw_content"]) for document in documents)
        if self.room < 0:
            raise Refused(f"it has over {MAX_CHARS:,} characters of text")
        had_keys = [] if place.is_named else list(filter(remove_keys, documents))
        if had_keys and all(is_only_keys(document["raw_content"]) for document in documents):
            self.notes.append(skipped(place.url, "it is a private key"))
            return
        if had_keys:
            self.notes.append(skipped(f"a part of {place.url}", "it is a private key"))
        self.documents += documents


def _saved_pages(text: str, place: _Place) -> list[Document]:
    if not any(start in text[:20] for start in _SAVED_STARTS):  # Most runs need not load `saved`.
        return []
    from . import saved

    if not saved.is_saved(text):
        return []
    if not place.is_named:
        raise Refused(f"it holds saved pages, which may be out of date; {NAME_IT}")
    return saved.read(text, place.url)
