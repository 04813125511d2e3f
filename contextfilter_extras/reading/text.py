# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""From a file's text to its pages."""

from __future__ import annotations

import re

from ..core import MAX_TITLE_CHARS, is_html, shorten
from ..document import Document
from ..guessing.code import FRONT_MATTER
from ..guessing.kinds import CODE_FILES, suffix_of

MAX_CHARS_READ = 250_000_000  # with markup, most of which is not kept
HTML, JSON = (".html", ".htm", ".xhtml"), (".json", ".jsonl", ".ndjson")


def parse(text: str, suffix: str, url: str, title: str, stem: str) -> list[dict[str, str]]:
    """Go by the file's suffix, or by how it starts if it has none, as a pipe has not."""
    if suffix in JSON or (not suffix and re.match(r'\s*(\{\s*"|\[\s*[{"])', text)):
        from .json import read

        return [_page(*page) for page in read(text, url)]
    if suffix in HTML or (not suffix and is_html(text)):
        own_title, text = _read_markup(text)
    else:
        own_title = _title(text, url)
    return [_page(url, title or own_title or stem, text)]


def _page(url: str, title: str, text: str) -> dict[str, str]:
    return Document(url=url, title=shorten(title, MAX_TITLE_CHARS), raw_content=text)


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


def read_html(markup: str, url: str = "") -> dict[str, str]:
    """Return a page with the title of this HTML, and its text as Markdown, less the furniture."""
    if not (isinstance(markup, str) and isinstance(url, str)):
        raise ValueError("markup and url must be strings")
    if len(markup) > MAX_CHARS_READ:
        raise ValueError(f"the markup is over {MAX_CHARS_READ:,} characters")
    return _page(url, *_read_markup(markup.removeprefix("\ufeff").replace("\r\n", "\n")))


def _read_markup(markup: str) -> tuple[str, str]:
    from .html import read

    part = read(markup)
    return part.title, str(part.content)
