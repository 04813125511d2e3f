# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The converters of one reading. Each works once on a file, however many names the file has."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable

from ..core import MAX_CHARS
from .foreign import Unconverted
from .options import Converter
from .parts import Refused
from .streams import read_text, stream_of
from .walk import File


class Converters:
    """Several threads may use it. Results are kept only for files that have several names."""

    def __init__(self, files: Iterable[File], seconds: float) -> None:
        self.seconds = seconds
        self.stop = threading.Event()  # ends the programs that are running
        names = Counter(map(_identity, files))
        self.locks = {file: threading.Lock() for file, count in names.items() if count > 1}
        self.results: dict[object, str | Unconverted] = {}

    def text_of(self, file: File, converter: Converter, name: str, data: bytes | None) -> str:
        """Convert a file, or these bytes from inside it."""
        identity = _identity(file)
        if identity not in self.locks:
            return self.convert(converter, name, data)
        key = identity, id(converter), data
        with self.locks[identity]:
            if key not in self.results:
                try:
                    self.results[key] = self.convert(converter, name, data)
                except Unconverted as cause:
                    self.results[key] = cause
        result = self.results[key]
        if isinstance(result, Unconverted):
            raise result
        return result

    def convert(self, converter: Converter, name: str, data: bytes | None) -> str:
        if callable(converter):
            return _call(converter, data or b"")
        from . import convert  # Only now is `subprocess` loaded.

        limits = convert.Limits(self.seconds, MAX_CHARS, self.stop)
        printed = convert.run(converter, name, data, limits)
        try:
            return read_text(stream_of(printed), "UTF-8", MAX_CHARS)
        except Refused:
            raise Unconverted(f"what {converter[0]} printed is not UTF-8 text") from None


def _identity(file: File) -> object:
    """Windows lists a folder without the numbers of its files."""
    return (file.stat.st_dev, file.stat.st_ino) if file.stat.st_ino else file.name


def _call(function: Callable[[bytes], str], data: bytes) -> str:
    try:
        text = function(data)
    except Exception as error:  # The caller's function may raise anything.
        raise Unconverted(f"its converter failed: {type(error).__name__}: {error!s:.500}") from None
    if not (isinstance(text, str) and text.strip()):
        raise Unconverted("its converter gave no text; a scan needs OCR")
    return text
