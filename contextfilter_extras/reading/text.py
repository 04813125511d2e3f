# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""From a file's text to its documents."""

from __future__ import annotations

import re

from ..core import MAX_TITLE_CHARS, is_html, shorten
from ..document import Document
from ..guessing.code import FRONT_MATTER
from ..guessing.kinds import CODE_FILES, suffix_of
from .parts import Part

MAX_CHARS_READ = 250_000_000  # with markup, most of which is not kept
HTML, JSON = (".html", ".htm", ".xhtml"), (".json", ".jsonl", ".ndjson")


def parse(text: str, suffix: str, url: str, stem: str) -> list[Document]:
    """Go by the file's suffix, or by how it starts if it has none, as a pipe has not."""
    if suffix in JSON or (not suffix and re.match(r'\s*(\{\s*"|\[\s*[{"])', text)):
        from . import json

        return json.read(text, url, stem)
    if suffix in HTML or (not suffix and is_html(text)):
        from . import html

        return [document_of(html.read(text), url, stem)]
    if re.match(r"\s*[.']", text):  # as all roff opens
        from . import man

        if man.is_man_page(text):
            return [document_of(man.read(text), url, stem)]
    document = document_of(Part(text, title=_title(text, url)), url, stem)
    document.line_mark = ":" if url else ""
    return [document]


def document_of(part: Part, url: str, stem: str = "") -> Document:
    title = shorten(part.title or stem, MAX_TITLE_CHARS)
    document = Document(url=url, title=title, raw_content=str(part.content))
    document.outline = part.outline
    return document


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
    from . import html

    if not (isinstance(markup, str) and isinstance(url, str)):
        raise ValueError("markup and url must be strings")
    if len(markup) > MAX_CHARS_READ:
        raise ValueError(f"the markup is over {MAX_CHARS_READ:,} characters")
    return document_of(html.read(markup), url)
