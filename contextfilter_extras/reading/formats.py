# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read one file: through a converter, through the module of its format, or as it is."""

from __future__ import annotations

import gzip
import io
import os
import re
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from ..core import MAX_CHARS, is_html
from ..document import Document
from ..guessing.code import FRONT_MATTER
from ..guessing.kinds import CODE_FILES, suffix_of
from .decoding import Stream, read_bytes, read_markup, read_text, stream_of
from .keys import is_only_keys, remove_keys
from .options import Converter, Options, first_for, recipe_of
from .parts import Contents, Conversion, Part, document_of
from .skipped import NAME_IT, NO_CONVERTER, Refused, Skipped, needs_converter, skipped_for
from .sources import File
from .walk import listed_as

if TYPE_CHECKING:
    from .convert import Converters

MAX_CHARS_READ = 250_000_000  # with markup, most of which is not kept
HTML, JSON = (".html", ".htm", ".xhtml"), (".json", ".jsonl", ".ndjson")
_MAX_WRAPPINGS = 5  # A gzip in a mail is two.
_SCRIPTS = ".js", ".mjs", ".css", ".map"


def read_file(file: File, options: Options, converters: Converters | None) -> Contents:
    """A file that cannot be read is skipped, but raises ValueError if it was named outright."""
    reader = _Reader(file, options, converters)
    is_piped = file.name == "-"
    is_named, encoding, overrides, _ = recipe_of(file, options)
    place = _Place(file.place, "" if is_piped else file.name, is_named, encoding, overrides)
    try:
        with open(0 if is_piped else file.name, "rb", closefd=not is_piped) as stream:
            reader.read(stream, place)
    except (OSError, ValueError) as error:
        skipped = skipped_for(place.url or "standard input", error)
        if place.is_named:
            raise ValueError(f"{skipped.name}: {skipped.why(options.in_python)}") from None
        reader.skipped.append(skipped)
    return Contents(file, reader.documents, reader.skipped, reader.length, reader.conversions)


class _Place(NamedTuple):
    """A file on disk, or one inside a gzip or a mail."""

    name: str  # which says what it is
    url: str
    is_named: bool = False  # Then the user means it, whatever it holds. No attachment is.
    encoding: str = "UTF-8"
    overrides: bool = False  # what the file declares
    depth: int = 0

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()

    @property
    def stem(self) -> str:
        return os.path.splitext(os.path.basename(self.name))[0] if self.url else ""


class _Reader:
    """Gathers what one file holds."""

    def __init__(self, file: File, options: Options, converters: Converters | None) -> None:
        self.file, self.options, self.converters = file, options, converters
        self.documents: list[Document] = []
        self.skipped: list[Skipped] = []
        self.conversions: list[Conversion] = []
        self.length = 0
        self.room = MAX_CHARS  # for more text

    def read(self, stream: Stream, place: _Place) -> None:
        if converter := first_for(place.name, self.file.root, self.options.convert):
            self.read_converted(converter, stream, place)
        elif place.suffix in (".gz", *_MODULES):
            self.unwrap(read_bytes(stream, MAX_CHARS_READ), place)
        else:
            text = self.decode(stream, place)
            if saved := _saved_pages(text, place):
                self.documents += saved
            else:
                self.add(parse(text, place.suffix, place.url, place.stem), len(text), place)

    def read_converted(self, converter: Converter, stream: Stream, place: _Place) -> None:
        assert self.converters
        can_open = place.depth == 0 and not callable(converter) and os.path.isfile(place.url)
        data = None if can_open else read_bytes(stream, MAX_CHARS_READ)
        used = self.converters.convert(self.file, converter, place.name, data)
        self.conversions += [used] if used.sha256 else []
        documents = parse(used.text.removeprefix("\ufeff"), "", place.url, place.stem)
        for document in documents:  # The lines and anchors of this text are not in the file.
            document.line_mark = ""
            document.outline = document.outline and document.outline._replace(places=())
        self.add(documents, len(used.text), place)

    def unwrap(self, data: bytes, place: _Place) -> None:
        if place.depth == _MAX_WRAPPINGS:
            raise Refused(f"it is wrapped over {_MAX_WRAPPINGS} times")
        for part in unwrap(place.suffix, data, self.room, place.encoding * place.overrides):
            if isinstance(part.content, str):
                self.add([document_of(part, place.url, place.stem)], len(part.content), place)
            elif not part.attachment:
                name = os.path.splitext(place.name)[0]
                self.read(stream_of(part.content), place._replace(name=name, depth=place.depth + 1))
            else:
                self.read_attachment(part.content, part.attachment, place)

    def read_attachment(self, data: bytes, name: str, mail: _Place) -> None:
        url = f"{mail.url}#{name}"
        try:
            if self.file.root and (cause := listed_as(name)):
                raise Refused(cause, remedy=NAME_IT)
            self.read(stream_of(data), _Place(name, url, depth=mail.depth + 1))
        except ValueError as error:
            self.skipped.append(skipped_for(self.file.name, error, url[len(self.file.name) :]))

    def decode(self, stream: Stream, place: _Place) -> str:
        head, suffix = stream.peek(), place.suffix
        refuse_foreign(suffix, head)
        if suffix in _SCRIPTS and not place.is_named and max(map(len, head.split(b"\n"))) > 500:
            raise Refused("it is a minified script", remedy=NAME_IT)
        room = MAX_CHARS_READ - self.length
        is_page = suffix in HTML or (not suffix and is_html(head.decode("latin-1")))
        if is_page and not place.overrides:
            return read_markup(stream, place.encoding, room)
        encoding = "UTF-8" if head.startswith(b'{"saved_') else place.encoding
        return read_text(stream, encoding, room if suffix in ("", *HTML, *JSON) else self.room)

    def add(self, documents: list[Document], length: int, place: _Place) -> None:
        """Only what is kept counts towards a limit, so an oversized file costs no other."""
        size = sum(len(document["raw_content"]) for document in documents)
        if size > self.room:
            raise Refused(f"it has over {MAX_CHARS:,} characters of text")
        name = self.file.name
        for document in documents:
            document.path, document.is_found = self.file.path, bool(self.file.root)
            if f"{document['url']}#".startswith((f"{name}#", f"{name}:")):  # or else a record's own
                document.file = name
        if not place.is_named and remove_keys(documents):
            is_whole = all(is_only_keys(document["raw_content"]) for document in documents)
            key = Skipped(name, "it is a private key", inner=place.url[len(name) :])
            self.skipped.append(key._replace(is_whole=is_whole))
            if is_whole:
                return
        self.documents += documents
        self.room -= size
        self.length += length


def _saved_pages(text: str, place: _Place) -> list[Document]:
    if not text.startswith("{"):  # Most runs need not load `saved`.
        return []
    from . import saved

    if not saved.is_saved(text):
        return []
    if not place.is_named:
        raise Refused("it holds saved pages, which may be out of date", remedy=NAME_IT)
    return saved.read(text, place.url)


def parse(text: str, suffix: str, url: str, stem: str) -> list[Document]:
    """Go by the file's suffix, or by how it starts if it has none, as a pipe has not."""
    if suffix in JSON or (not suffix and re.match(r'\s*(\{\s*"|\[\s*[{"])', text)):
        from . import json

        return json.read(text, url, stem)
    if suffix in HTML or (not suffix and is_html(text)):
        from .html import page as html

        return [document_of(html.read(text), url, stem)]
    if re.match(r"\s*[.'\\]", text) or suffix[1:2].isdigit():  # as roff opens, or a page's section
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


# Each is loaded when first needed: `email`, for one, may import `socket`.
_MODULES = {".eml": ".mail.message"}
_MODULES |= dict.fromkeys([".docx", ".docm", ".dotx", ".dotm"], ".word.document")
_MODULES |= dict.fromkeys([".xlsx", ".xlsm", ".xltx", ".xltm"], ".workbook.book")


def unwrap(suffix: str, data: bytes, most: int, charset: str = "") -> list[Part]:
    """Return what a file holds, unpacking and producing at most `most` bytes or characters.

    A damaged, encrypted or oversized file raises ValueError. `charset` replaces a mail's labels.
    """
    try:
        if suffix == ".gz":  # The size that it states can be false.
            return [Part(read_bytes(gzip.open(io.BytesIO(data)), most))]
        read = import_module(_MODULES[suffix], __spec__.parent).read
        parts: list[Part] = read(data, most, charset) if suffix == ".eml" else read(data, most)
    except Refused:
        raise
    except ImportError as error:
        raise Refused(f"reading it needs the module {error.name}") from None
    except MemoryError:
        raise Refused("it is too large for the memory there is") from None
    except Exception as error:  # The standard parsers raise a dozen types on bad input.
        raise Refused(f"it is damaged, or is not a {suffix} file") from error
    return parts


# suffixes, what such a file is, and a command that prints its text
_FORMATS = [
    (".pdf", "a PDF", "pdftotext -layout {} -"),
    (".pptx", "a slide show", "markitdown {}"),
    (".pptm .ppsx .ppsm .potx .potm .ppt .pps", "a slide show", ""),
    (".odt .ods .odp", "an OpenDocument file", "odt2txt --width=-1 {}"),
    (".fodt", "an OpenDocument file", "soffice --headless --cat {}"),
    (".ott .ots .otp .odg .fods .fodp .fodg", "an OpenDocument file", ""),
    (".epub", "an EPUB book", "pandoc -s -f epub -t html"),
    (".rtf", "RTF", "catdoc -w -d utf-8 {}"),
    (".doc", "an old Word file", "catdoc -w -d utf-8 {}"),
    (".xls", "an old workbook", "markitdown {}"),
    (".xlsb", "a binary workbook", ""),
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
        raise needs_converter("it is a mailbox", "save its messages as .eml files, or ")
    kind = _BY_START.get(head[:5], suffix)
    if kind in _BY_SUFFIX:
        what, command = _BY_SUFFIX[kind]
        if not (command and re.fullmatch(r"\.\w+", suffix)):
            raise needs_converter(f"it is {what}")
        function = f"where f turns bytes into text, as `{command.replace('{}', 'FILE')}` does"
        flag, argument = f"--convert '*{suffix}={command}'", f"convert={{'*{suffix}': f}}"
        remedy = f"add {flag}", f"add {argument}, {function}"
        raise Refused(f"it is {what}", remedy=remedy, kind=NO_CONVERTER)
