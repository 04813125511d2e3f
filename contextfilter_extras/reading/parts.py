# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the module of a format gives, or raises."""

from __future__ import annotations

from typing import NamedTuple

from ..core import MAX_TITLE_CHARS, shorten
from ..document import Document
from ..outline import Outline
from .skipped import Refused

__all__ = ["Part", "Refused", "document_of"]


class Part(NamedTuple):
    """A file's text, or the bytes of a file inside it that is to be read by its own type."""

    content: str | bytes
    suffix: str = ""  # how to read text: ".html", ".md" or ".txt"
    title: str = ""
    attachment: str = ""  # the name of a file; a gzip's content has none
    outline: Outline | None = None  # of a text, if its reader knows the structure


def document_of(part: Part, url: str, stem: str = "") -> Document:
    title = shorten(part.title or stem, MAX_TITLE_CHARS)
    document = Document(url=url, title=title, raw_content=str(part.content))
    document.outline = part.outline
    return document
