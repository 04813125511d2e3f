# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read files and folders into pages, each file by its type."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ..core import MAX_CHARS, Note, log, log_notes, printable
from .text import HTML, JSON, MAX_CHARS_READ, parse
from .unwrap import MODULES, unwrap
from .walk import matches, refuse_generated, walk

_MAX_WRAPPINGS = 5  # A gzip in a mail is two.


def read_pages(
    paths: Iterable[Any], encoding: str, include: Any, exclude: Any, convert: Any
) -> list[dict[str, str]]:
    try:
        if not all(map(callable, dict(convert or {}).values())):
            raise ValueError("convert must map each glob to a function from bytes to text")
        reader = Reader(encoding, include, exclude, dict(convert or {}))
        for path in paths:
            reader.read_path(os.fspath(path))
    except (TypeError, LookupError) as error:  # not a path, or no such encoding
        raise ValueError(str(error)) from None
    for note in summarise(reader.notes):
        log.warning("%s: %s", note.code, printable(note.message))
    log_notes(reader.notes)
    return reader.pages


class Reader:
    """Gathers pages, and a note for each file that it skips."""

    def __init__(
        self, encoding: str, include: Iterable[str], exclude: Iterable[str], convert: dict[str, Any]
    ) -> None:
        self.encoding = encoding
        self.include = [include] if isinstance(include, str) else list(include)
        self.exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        self.convert = convert  # glob -> the caller's function, or a command's arguments
        self.top = ""  # the path that is being read
        self.pages: list[dict[str, str]] = []
        self.notes: list[Note] = []
        self.inputs: set[tuple[int, int]] = set()  # the device and inode of each file that was read
        self.read = self.kept = 0  # characters, with markup and without
        self.progress: Callable[[str], None] = lambda status: None

    def read_path(self, path: str) -> None:
        self.top, in_folder = path, path != "-" and os.path.isdir(path)
        for name in filter(self.is_wanted, walk(path, self.skip) if in_folder else [path]):
            where = "standard input" if name == "-" else name
            try:
                self.open_and_read(name, in_folder)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                if not in_folder:
                    raise ValueError(f"{where}: {cause}") from None
                self.skip(name, cause)
            if self.kept > MAX_CHARS or self.read > MAX_CHARS_READ:
                limit = f"{MAX_CHARS:,} characters of text, or {MAX_CHARS_READ:,} with markup"
                raise ValueError(f"{where}: the input is over {limit}; exclude some files")
            self.progress(f"reading: {len(self.pages):,} pages")

    def open_and_read(self, name: str, in_folder: bool) -> None:
        url = "" if name == "-" else name
        with open(url if name != "-" else 0, "rb", closefd=name != "-") as file:
            if in_folder:
                refuse_generated(name, file.peek(), self.is_wanted)
            self.inputs.add(os.fstat(file.fileno())[1:3])
            self.read_file(file, name, url, self.encoding)

    def is_wanted(self, name: str) -> bool:
        if name == "-":
            return True
        names = name, name.removesuffix(".gz")
        is_included = any(matches(x, self.include or ["*"], self.top) for x in names)
        return is_included and not matches(name, self.exclude, self.top)

    def skip(self, name: str, cause: object) -> None:
        self.notes.append(Note("file_skipped", f"{name} was skipped: {cause}"))

    def read_file(self, file: BinaryIO, name: str, url: str, encoding: str, depth: int = 0) -> None:
        """Read a file through a converter, the module of its format, or as it is."""
        suffix, room = Path(name).suffix.lower(), MAX_CHARS - self.kept
        globs = [x for x in self.convert if matches(name.lower(), [x.lower()], self.top.lower())]
        if globs:
            on_disk = depth == 0 and name != "-"
            self.add(_convert(self.convert[globs[0]], file, name, on_disk, room), "", name, url)
        elif suffix in MODULES:
            self.unwrap(_read_bytes(file), name, url, encoding, depth)
        else:
            room = MAX_CHARS_READ - self.read if suffix in ("", *HTML, *JSON) else room
            text = _read_text(file, encoding, room)
            self.add(text, suffix if len(text) <= room else ".txt", name, url)  # Too much to parse.

    def unwrap(self, data: bytes, name: str, url: str, encoding: str, depth: int) -> None:
        if depth == _MAX_WRAPPINGS:
            raise ValueError(f"it is wrapped over {_MAX_WRAPPINGS} times")
        inner_name, suffix = os.path.splitext(name)
        for part in unwrap(suffix.lower(), data, MAX_CHARS - self.kept):
            if isinstance(part.content, str):
                self.add(part.content, part.suffix, name, url, part.title)
            elif not part.attachment:
                self.read_file(io.BytesIO(part.content), inner_name, url, encoding, depth + 1)
            else:
                source, file = f"{url}#{part.attachment}", io.BytesIO(part.content)
                try:
                    self.read_file(file, part.attachment, source, "UTF-8", depth + 1)
                except ValueError as error:
                    self.skip(source, error)

    def add(self, text: str, suffix: str, name: str, url: str, title: str = "") -> None:
        stem = Path(name).stem if url else ""
        pages = parse(text.removeprefix("\ufeff"), suffix, url, title, stem)
        self.pages += pages
        self.read += len(text)
        self.kept += sum(len(page["raw_content"]) for page in pages)


def _convert(converter: Any, file: BinaryIO, name: str, on_disk: bool, room: int) -> str:
    if isinstance(converter, list):
        piped = None if on_disk else _read_bytes(file)
        from .convert import run  # Only now is `subprocess` loaded.

        output = run(converter, name, piped, room)
        return _read_text(io.BytesIO(output), "UTF-8", room)
    data = _read_bytes(file)
    try:
        text = converter(data)
    except Exception as error:  # The caller's function may raise anything.
        raise ValueError(f"its converter failed: {type(error).__name__}: {error!s:.500}") from None
    if not (isinstance(text, str) and text.strip()):
        raise ValueError("its converter gave no text; a scan needs OCR")
    return text


def _blocks(file: Any, most: int) -> Iterator[Any]:
    """Read until there is more than `most`. One call for that much would allocate it all."""
    while most >= 0 and (block := file.read(2**20)):
        most -= len(block)
        yield block


def _read_bytes(file: BinaryIO) -> bytes:
    data = b"".join(_blocks(file, MAX_CHARS_READ))
    if len(data) > MAX_CHARS_READ:
        raise ValueError(f"it is over {MAX_CHARS_READ:,} bytes")
    return data


def _read_text(file: Any, encoding: str, most: int) -> str:
    buffer = io.BufferedReader(file)
    head = buffer.peek()
    with io.TextIOWrapper(buffer, encoding) as decoded, contextlib.suppress(UnicodeError):
        if head.startswith(b"%PDF-"):
            raise ValueError("it is a PDF; add --convert '*.pdf=pdftotext -layout {} -'")
        text = "".join(_blocks(decoded, most))
        if text.count("\0") <= 10 + len(text) // 10:  # UTF-16 can pass for UTF-8 with many NULs.
            return text
    if b"\0\0\0\0" in head:
        raise ValueError("it is not text; --exclude it, or name a program for it with --convert")
    remedy = "pick such files with --include, and name their --encoding"
    raise ValueError(f"it is not {encoding} text; if it is text, {remedy}")


def summarise(notes: list[Note]) -> list[Note]:
    """Return one note for all the files that were skipped for one cause, its details aside."""
    groups: dict[object, list[Note]] = {}
    for note in notes:
        cause = re.sub(r"\d+", "", note.message.partition(" was skipped: ")[2].partition(": ")[0])
        groups.setdefault(cause if note.code == "file_skipped" else note, []).append(note)
    summary = []
    for first, *rest in groups.values():
        count = f"{len(rest) + 1:,} files; for example, " if rest else ""
        summary.append(Note(first.code, count + first.message))
    return summary
