# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What reading gives: the parts that a format's module finds, and all that a file holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..core import MAX_TITLE_CHARS, shorten
from ..document import Document
from ..outline import Outline
from .options import Converter
from .skipped import Skipped
from .sources import File


class Part(NamedTuple):
    """A file's text, or the bytes of a file inside it that is to be read by its own type."""

    content: str | bytes
    title: str = ""
    attachment: str = ""  # the name of a file; a gzip's content has none
    outline: Outline | None = None  # of a text, if its reader knows the structure


class Conversion(NamedTuple):
    sha256: str  # of the bytes that were converted: a file's, an attachment's, or a gzip's content
    converter: Converter
    text: str


class Contents(NamedTuple):
    file: File
    documents: list[Document]
    skipped: list[Skipped]
    length: int  # of the documents, in characters, with markup
    conversions: Sequence[Conversion] = ()  # recalled or made, if there is a `Recall`


def document_of(part: Part, url: str, stem: str = "") -> Document:
    title = shorten(part.title or stem, MAX_TITLE_CHARS)
    document = Document(url=url, title=title, raw_content=str(part.content))
    document.outline = part.outline
    return document
