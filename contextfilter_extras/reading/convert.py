# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read a file through a converter that the user named. Nothing else here starts a program."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, NamedTuple

from ..core import MAX_CHARS
from .decoding import read_text, stream_of
from .formats import Conversion
from .options import Command, Converter, Recall
from .skipped import FAILED, NO_PROGRAM, TIMED_OUT, Refused
from .sources import source_of, stamp_of
from .walk import File


class Converters:
    """Several threads may use it. Results are kept only for files that have several names."""

    def __init__(self, files: Iterable[File], seconds: float, recall: Recall | None) -> None:
        self.limits, self.recall = Limits(seconds, MAX_CHARS, threading.Event()), recall
        names = Counter(map(_identity, files))
        self.locks = {file: threading.Lock() for file, count in names.items() if count > 1}
        self.results: dict[object, str | Refused] = {}

    def text_of(
        self,
        file: File,
        used: list[Conversion],
        converter: Converter,
        name: str,
        data: bytes | None,
    ) -> str:
        """Recall or convert a file, or these bytes from inside it, and add that to `used`."""
        digest = _digest(file, data) if self.recall else ""
        text = self.recall(digest, converter) if self.recall and digest else None
        if text is None:
            text = self.convert_once(file, converter, name, data)
        # A program opens the file itself, and may have seen an edit that the digest did not.
        if digest and stamp_of(os.stat(file.name)) == stamp_of(file.stat):
            used.append(Conversion(digest, converter, text))
        return text

    def convert_once(self, file: File, converter: Converter, name: str, data: bytes | None) -> str:
        identity = _identity(file)
        if identity not in self.locks:
            return self.convert(converter, name, data)
        key = identity, id(converter), data
        with self.locks[identity]:
            if key not in self.results:
                try:
                    self.results[key] = self.convert(converter, name, data)
                except Refused as cause:
                    self.results[key] = cause
        result = self.results[key]
        if isinstance(result, Refused):
            raise result
        return result

    def convert(self, converter: Converter, name: str, data: bytes | None) -> str:
        if callable(converter):
            return _call(converter, data or b"")
        printed = run(converter, name, data, self.limits)
        try:
            return read_text(stream_of(printed), "UTF-8", MAX_CHARS)
        except Refused:
            raise Refused(f"what {converter[0]} printed is not UTF-8 text", kind=FAILED) from None


def _digest(file: File, data: bytes | None) -> str:
    """Return "" for a file that is no longer as it was listed."""
    if data is not None:
        return hashlib.sha256(data).hexdigest()
    source = source_of(file.name, file.stat)
    return source.sha256 if source else ""


def _identity(file: File) -> object:
    """Windows lists a folder without the numbers of its files."""
    return (file.stat.st_dev, file.stat.st_ino) if file.stat.st_ino else file.name


def _call(function: Callable[[bytes], str], data: bytes) -> str:
    try:
        text = function(data)
    except Exception as error:  # The caller's function may raise anything.
        detail = f"{type(error).__name__}: {error!s:.500}"
        raise Refused("its converter failed", detail, kind=FAILED) from None
    if not (isinstance(text, str) and text.strip()):
        raise Refused("its converter gave no text; a scan needs OCR", kind=FAILED)
    return text


class Limits(NamedTuple):
    seconds: float
    size: int  # of what is printed, in bytes
    stop: threading.Event  # set once nobody waits for the result


def run(command: Command, name: str, data: bytes | None, limits: Limits) -> bytes:
    """Return what the program prints for the file `name`, or for `data` if that is given.

    `{}` in an argument stands for the file; with none, the file goes to standard input.
    Any failure raises Refused.
    """
    try:
        with contextlib.ExitStack() as stack:
            if data is not None:
                name = _write(stack.enter_context(tempfile.TemporaryDirectory()), name, data)
            path = str(Path(name).absolute())  # so that "-rf.pdf" cannot pass for an option
            arguments = tuple(word.replace("{}", path) for word in command[1:])
            source = stack.enter_context(open(path if arguments == command[1:] else os.devnull))
            return _output((command[0], *arguments), source, limits)
    except OSError as error:
        cause = f"{command[0]} could not be run on it"
        raise Refused(cause, str(error.strerror), kind=NO_PROGRAM) from None


def _write(folder: str, name: str, data: bytes) -> str:
    """Whoever wrote a mail chose the name, so only a plain suffix is kept."""
    suffix = re.search(r"\.\w{1,20}\Z", name)
    path = os.path.join(folder, "input" + (suffix[0] if suffix else ""))
    with open(path, "xb", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
        file.write(data)
    return path


def _output(command: Command, source: IO[str], limits: Limits) -> bytes:
    # Files, unlike pipes, never fill up, and a child that keeps one open cannot make us wait.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(
            command, stdin=source, stdout=out, stderr=err, start_new_session=True
        )
        try:
            _wait(process, command[0], [out, err], limits)
        finally:  # also on Ctrl-C, which does not reach another session
            if sys.platform != "win32":  # Whatever it started shares its process group.
                with contextlib.suppress(ProcessLookupError, PermissionError):  # All have ended.
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
        if process.returncode:
            failure = f"{command[0]} failed with status {process.returncode}"
            err.seek(max(0, err.seek(0, os.SEEK_END) - 300))
            last_line = "".join(err.read().decode(errors="replace").strip().splitlines()[-1:])
            # A shell, `env` and `nice` give 127 for a program that they cannot find.
            kind = NO_PROGRAM if process.returncode == 127 else FAILED
            raise Refused(failure, last_line, kind=kind)
        out.seek(0)
        printed = out.read()
    if not printed.strip():
        raise Refused(f"{command[0]} printed no text; if it is a scan, it needs OCR", kind=FAILED)
    return printed


def _wait(
    process: subprocess.Popen[bytes], name: str, files: list[IO[bytes]], limits: Limits
) -> None:
    deadline = time.monotonic() + limits.seconds
    while process.returncode is None:
        if time.monotonic() > deadline or limits.stop.is_set():
            cause = f"{name} did not finish within {limits.seconds:g} seconds"
            raise Refused(cause, remedy=("raise --convert-timeout", ""), kind=TIMED_OUT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
        if any(os.fstat(file.fileno()).st_size > limits.size for file in files):
            raise Refused(f"{name} printed over {limits.size:,} bytes", kind=FAILED)
