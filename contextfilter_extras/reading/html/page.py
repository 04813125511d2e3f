# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A web page as Markdown, less the furniture, with its outline.

>>> part = read("<nav>Home</nav><h2 id=fees>Fees</h2><p>Ten euros.")
>>> part.content, part.outline.places
('## Fees\\n\\nTen euros.', ((0, '#fees'),))
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator

from .. import decoding
from ..parts import Part
from ..writer import Writer
from .blocks import write_page
from .furniture import remove_furniture
from .marks import drop_repeated_alt, mark_struck, struck_classes
from .tree import Tree

_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF32_LE: "utf-32"}
_BYTE_ORDER_MARKS |= {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_HEAD_BYTES = 65_536  # Browsers heed a <meta> beyond the 1,024 bytes that the standard allows.
_META = re.compile(r"(?is)<!--.*?(?:-->|\Z)|<meta[\s/]([^<>]*)")
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s"']*)""")
_IN_CONTENT_TYPE = re.compile(r"""charset\s*=[\s"']*([\w.:-]+)""")
_XML_DECLARATION = re.compile(r"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")
_MAY_STRIKE = re.compile(r"(?i)<(?:del|s|strike)[\s>]")


def read(markup: str) -> Part:
    tree, writer = parse(markup), Writer()
    write_page(tree.root, writer)
    return writer.finish(tree.title)


def parse(markup: str, *, is_site: bool = True) -> Tree:
    """Return the tree of what is to be read. Only a site's page has furniture."""
    tree = Tree(markup.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    remove_furniture(tree.root, is_site)
    drop_repeated_alt(tree.root)
    if _MAY_STRIKE.search(markup) or "line-through" in markup.lower():
        mark_struck(tree.root, struck_classes(tree.styles))
    return tree


def decode(data: bytes, encoding: str) -> str:
    """Decode a page as it declares (HTML 13.2.3.2), or else as the caller says."""
    if label := next(_declared(data), ""):
        return decoding.decode(data, label).removeprefix("\ufeff")
    return decoding.read_text(decoding.stream_of(data), encoding, len(data))


def _declared(data: bytes) -> Iterator[str]:
    """Yield the known charsets that a page names, the one that counts first."""
    yield from (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    head = data[:_HEAD_BYTES].decode("latin-1").lower()
    labels = [_charset_of(meta) for meta in _META.findall(head)]
    if declaration := _XML_DECLARATION.match(head):
        labels.append(declaration[1])
    for label in labels:
        if name := decoding.codec(label):
            yield "utf-8" if name.startswith("utf-16") else label  # It was just read as bytes.


def _charset_of(meta: str) -> str:
    attrs = {name: value.strip("\"'/") for name, value in _ATTRIBUTE.findall(meta)}
    in_type = attrs.get("http-equiv") == "content-type" and _IN_CONTENT_TYPE.search(meta)
    return in_type[1] if in_type else attrs.get("charset", "")
