# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What Word files and workbooks share: a zip of XML parts, read within limits."""

from __future__ import annotations

import io
import posixpath
import zipfile
from collections.abc import Callable, Container, Iterable, Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..skipped import Allowance, Refused

_MAX_CHARS = 25_000_000  # of text produced
_MAX_TAGS = 6_000_000  # in all the parts; this bounds time
_TAGS_PER_PART = 20  # Opening one takes about as long, and many links may name the same.
_MAX_HELD = 2_000_000  # elements and attributes kept at once; this bounds memory
_MAX_DEPTH = 100
_PIECE = 1 << 22  # bytes parsed at a time, and the length of a tag that is always allowed
_OLE = bytes.fromhex("d0cf11e0a1b11ae1")  # how Office wraps a zip that it has encrypted
# All else gives its text. These are deletions, a reading aid over a word, and properties.
UNSEEN = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr", "sdtEndPr", "tcPr", "trPr", "tblPr"}

Links = dict[str, str]  # the names of parts, each under its link's id and under its link's type


class Package:
    """An open file. Its XML comes without prefixes, so strict and transitional read alike."""

    def __init__(self, data: bytes, most: int) -> None:
        if data.startswith(_OLE):
            raise Refused("it is password-protected, or is an old .doc or .xls file")
        self.zip = zipfile.ZipFile(io.BytesIO(data))
        self.entries = {_key(entry.filename): entry for entry in self.zip.infolist()}
        self.bytes = Allowance(most, "it unpacks to over {} bytes")
        self.chars = Allowance(min(most, _MAX_CHARS), "it unpacks to over {} characters")
        self.tags = Allowance(_MAX_TAGS, "it unpacks to over {} tags")
        self.held = Allowance(_MAX_HELD, "it unpacks to over {} elements and attributes")
        self.top = self.links("")
        self.main = self.top["officeDocument"]
        self.parts = self.links(self.main)

    def links(self, name: str) -> Links:
        """Return the parts that a part links to, less those that the file does not hold."""
        folder, file = posixpath.split(name)
        found = {}
        for link in self.xml(posixpath.join(folder, "_rels", file + ".rels")):
            path = posixpath.join("/", folder, link.get("Target", "").replace("\\", "/"))
            target = posixpath.normpath(path).lstrip("/")
            if _key(target) in self.entries and link.get("TargetMode") != "External":
                kind = link.get("Type", "").rpartition("/")[2]
                found[link.get("Id", kind)] = found[kind] = target
        return found

    def title(self) -> str:
        return " ".join(self.xml(self.top.get("core-properties")).findtext("title", "").split())

    def xml(
        self, name: str | None, records: Container[str] = (), take: Callable[[Element], object] = id
    ) -> Element:
        """Return a part's tree, which is empty if there is no such part.

        Each element named in `records` goes to `take` as it ends, and is emptied to save memory.
        """
        if name is None or _key(name) not in self.entries:
            return Element("")
        data = self.unpack(name)
        self.tags.spend(data.count(b"<"))
        builder = TreeBuilder()
        opened: list[tuple[Element, int]] = []  # each with what was held before it

        def start(tag: str, attributes: dict[str, str]) -> None:
            if len(opened) >= _MAX_DEPTH:
                raise Refused("its XML is nested too deeply")
            local = {}
            for name in attributes:
                if not name.startswith("xmlns"):
                    local[name.rpartition(":")[2]] = attributes[name]
            opened.append((builder.start(tag.rpartition(":")[2], local), self.held.used))
            self.held.spend(1 + len(attributes))

        def end(_: str) -> None:
            element, before = opened.pop()
            builder.end(element.tag)
            if element.tag in records:
                take(element)
                element.clear()
                self.held.used = before + 1
            elif element.tag == "AlternateContent":
                opened[-1][0][-1:] = _one_alternative(element)

        def doctype(*_: object) -> None:  # Without one, no entity can be declared.
            raise Refused("its XML has a DOCTYPE, which could declare entities")

        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, doctype
        for offset in range(0, len(data), _PIECE):
            if offset - parser.CurrentByteIndex > _PIECE:  # Its attributes could fill the memory.
                raise Refused("its XML has a tag that is too long")
            parser.Parse(data[offset : offset + _PIECE])
        parser.Parse(b"", True)
        return builder.close()

    def unpack(self, name: str) -> bytes:
        entry = self.entries[_key(name)]
        self.tags.spend(_TAGS_PER_PART)
        if entry.flag_bits & 1:
            raise Refused("it is password-protected")
        # zipfile unpacks the other methods without a bound, and Office uses none of them.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refused("it is not packed as Office files are")
        self.bytes.spend(entry.file_size)
        with self.zip.open(entry) as file:
            return file.read(entry.file_size + 1)  # If that size is false, the checksum fails.


def _key(name: str) -> str:
    """Writers differ in how they spell the name of one part."""
    return unquote(name).replace("\\", "/").lstrip("/").lower()


def _one_alternative(alternatives: Element) -> list[Element]:
    """Choose among forms of one thing, for newer and for older programs: the first with text.

    A chart counts as text, since its alternative only says that it cannot be shown.
    """
    for form in alternatives:
        if any(element.tag in ("t", "graphicFrame") for element in form.iter()):
            return list(form)
    return [child for form in alternatives[:1] for child in form]


def find(parent: Iterable[Element], *tags: str) -> Iterator[Element]:
    """Yield the outermost elements with these tags, through whatever wraps them."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in UNSEEN:
            yield from find(child, *tags)


def value(element: Element, path: str) -> str | None:
    """Return the `val` of the element at `path`. A bare switch, such as <b/>, is "1"."""
    for tag in path.split("/"):  # `find` is many times faster on a tag than on a path.
        found = element.find(tag)
        if found is None:
            return None
        element = found
    return element.get("val", "1")[:255]


def is_on(switch: str | None) -> bool:
    return switch not in (None, "0", "false", "off")
