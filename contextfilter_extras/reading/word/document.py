# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A Word file as its page headers and footers, its body, and the files that are merged into it."""

from __future__ import annotations

import posixpath
import re
from xml.etree.ElementTree import Element

from ..mail.mime import SUFFIXES
from ..office.package import Package
from ..office.text import aside
from ..parts import Part, Refused
from ..writer import Writer
from .blocks import one_line, write
from .text import Document

_MARGINS = {"headerReference": "Page header", "footerReference": "Page footer"}


def read(data: bytes, most: int) -> list[Part]:
    package = Package(data, most)
    tree = package.xml(package.main)
    if tree.find("body") is None:
        raise Refused("it is not a Word document")
    document = Document(package)
    blocks = document.story(tree, package.parts, headings=True)
    title = document.title or package.title()

    writer = Writer()
    for line in _margins(tree, document):  # They come first, so as to stand under no heading.
        writer.paragraph(line)
    write(blocks, writer)
    package.chars.used = 0  # The marks count too.
    package.chars.spend(writer.length)
    return [writer.finish(title), *_merged_in(package, document.merged_in)]


def _margins(tree: Element, document: Document) -> list[str]:
    """Return each page header and footer once, unless it is only the number of a page."""
    package = document.package
    labels = {
        package.parts.get(reference.get("id", "")): label
        for tag, label in _MARGINS.items()
        for reference in tree.iter(tag)
    }
    lines = []
    for name in filter(None, labels):
        margin = package.xml(name)
        text = one_line(document.story(margin, package.links(name)))
        has_field = any(item.tag in ("fldChar", "fldSimple") for item in margin.iter())
        if not (has_field and re.fullmatch(r"\W*\d{1,3}\W*", text)):
            lines.append(aside(labels[name], text))
    return list(dict.fromkeys(lines))


def _merged_in(package: Package, names: list[str]) -> list[Part]:
    """Word goes by a part's content type, whatever its name. A web archive has a mail's form."""
    types = {}  # by the part's name from "/" on, or by its extension
    for item in package.xml("[Content_Types].xml" if names else None):
        kind = item.get("ContentType", "").rpartition("/")[2].removesuffix(".main+xml")
        types[item.get("PartName", item.get("Extension", "")).lower()] = kind
    parts = []
    for name in dict.fromkeys(names):
        stem, suffix = posixpath.splitext(posixpath.basename(name))
        kind = types.get("/" + name.lower()) or types.get(suffix[1:].lower(), "")
        suffix = SUFFIXES.get(kind, ".eml" if suffix.lower() in (".mht", ".mhtml") else suffix)
        parts.append(Part(package.unpack(name), attachment=stem + suffix))
    return parts
