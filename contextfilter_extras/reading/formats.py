# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read one file: through a converter, through the module of its format, or as it is."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Optional

from ..core import MAX_CHARS, Note, is_html
from ..document import Document
from ..guessing.code import FRONT_MATTER
from ..guessing.kinds import CODE_FILES, suffix_of
from .keys import is_only_keys, remove_keys
from .options import Converter, Options, converter_for
from .parts import Part, Refused, Unconverted, document_of
from .skipped import cause_of, skipped
from .unwrap import WRAPPED, unwrap
from .walk import NAME_IT, File

MAX_CHARS_READ = 250_000_000  # with markup, most of which is not kept
HTML, JSON = (".html", ".htm", ".xhtml"), (".json", ".jsonl", ".ndjson")
_MAX_WRAPPINGS = 5  # A gzip in a mail is two.
_SCRIPTS = ".js", ".mjs", ".css", ".map"
_SAVED_STARTS = '"saved_', '{"url": "'

Stream = io.BufferedReader
# Given a converter, a file's name, and its bytes unless it can be opened, return its text.
Convert = Callable[[Converter, str, Optional[bytes]], str]


class Contents(NamedTuple):
    file: File
    documents: list[Document]
    notes: list[Note]
    unconverted: dict[str, Unconverted]  # by URL: what a working converter might yet read
    length: int  # in characters, with markup


def read_file(file: File, options: Options, convert: Convert | None) -> Contents:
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

    def __init__(self, file: File, options: Options, convert: Convert | None) -> None:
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
        elif place.suffix in WRAPPED:
            self.unwrap(read_bytes(stream, MAX_CHARS_READ), place)
        else:
            text = self.decode(stream, place)
            self.length += len(text)
            self.add(_saved_pages(text, place) or self.parse(text, place.suffix, place), place)

    def run(self, converter: Converter, stream: Stream, place: _Place) -> str:
        assert self.convert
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


def parse(text: str, suffix: str, url: str, stem: str) -> list[Document]:
    """Go by the file's suffix, or by how it starts if it has none, as a pipe has not."""
    if suffix in JSON or (not suffix and re.match(r'\s*(\{\s*"|\[\s*[{"])', text)):
        from . import json

        return json.read(text, url, stem)
    if suffix in HTML or (not suffix and is_html(text)):
        from .html import page as html

        return [document_of(html.read(text), url, stem)]
    if re.match(r"\s*[.']", text):  # as all roff opens
        from .man import macros as man

        if man.is_man_page(text):
            return [document_of(man.read(text), url, stem)]
    document = document_of(Part(text, title=_title(text, url)), url, stem)
    document.line_mark = ":" if url else ""
    return [document]


_TITLE_FIELD = re.compile(
    r"""
    ^title[ ]*[:=][ ]* (?:[>|]-?\s)?    # perhaps with YAML's mark for a block
    \s*? ( .* (?:\n[ ]+\S.*)* )         # the value, which may go on in indented lines
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


def _title(text: str, url: str) -> str:
    """Return the title in a text's YAML or TOML front matter, or else its opening heading."""
    if front := FRONT_MATTER.match(text):
        if title := _TITLE_FIELD.search(front[2]):
            return re.sub(r"""^(["'])(.*)\1$""", r"\2", " ".join(title[1].split()))
        text = text[front.end() :]
    heading = re.match(r"\s*# (.+)", text)
    return heading[1].strip() if heading and suffix_of(url) not in CODE_FILES else ""


def read_html(markup: str, url: str = "") -> Document:
    """Return a page with the title of this HTML, and its text as Markdown, less the furniture."""
    from .html import page as html

    if not (isinstance(markup, str) and isinstance(url, str)):
        raise ValueError("markup and url must be strings")
    if len(markup) > MAX_CHARS_READ:
        raise ValueError(f"the markup is over {MAX_CHARS_READ:,} characters")
    return document_of(html.read(markup), url)


# suffixes, what such a file is, and a command that prints its text
_FORMATS = [
    (".pdf", "a PDF", "pdftotext -layout {} -"),
    (".pptx", "a slide show", "markitdown {}"),
    (".pptm .ppsx .ppsm .potx .potm", "a slide show", ""),
    (".odt .ods .odp", "an OpenDocument file", "odt2txt --width=-1 {}"),
    (".fodt", "an OpenDocument file", "soffice --headless --cat {}"),
    (".ott .ots .otp .odg .fods .fodp .fodg", "an OpenDocument file", ""),
    (".epub", "an EPUB book", "pandoc -s -f epub -t html"),
    (".rtf", "RTF", "catdoc -w -d utf-8 {}"),
    (".doc", "an old Word file", "catdoc -w -d utf-8 {}"),
    (".xls", "an old workbook", "markitdown {}"),
    (".xlsb", "a binary workbook", ""),
    (".ppt .pps", "an old slide show", ""),
    (".mht .mhtml", "a web archive", ""),
    (".msg", "an Outlook message", "markitdown {}"),
]
_BY_SUFFIX = {suffix: row[1:] for row in _FORMATS for suffix in row[0].split()}
_BY_START = {b"%PDF-": ".pdf", b"{\\rtf": ".rtf"}  # whatever the file is called
_MAILBOXES = ".mbox", ".mbx", ".pst", ".ost"
# Mail programs give a mailbox no suffix. RFC 4155 opens it with a sender and a time.
_MAILBOX_START = re.compile(rb"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d.*\n[\w-]+:")


def refuse_foreign(suffix: str, head: bytes) -> None:
    """Raise if a file's suffix or first bytes show such a format, and say what to do."""
    if suffix in _MAILBOXES or (not suffix and _MAILBOX_START.match(head)):
        remedy = "save its messages as .eml files, or read it with --convert"
        raise Unconverted(f"it is a mailbox; {remedy}")
    kind = _BY_START.get(head[:5], suffix)
    if kind in _BY_SUFFIX:
        what, command = _BY_SUFFIX[kind]
        if command and re.fullmatch(r"\.\w+", suffix):
            raise Unconverted(f"it is {what}; add --convert '*{suffix}={command}'")
        raise Unconverted(f"it is {what}; read it with --convert")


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
