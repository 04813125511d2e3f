# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read a file through a converter that the user named. Nothing else here starts a program."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import IO, NamedTuple

from .decoding import read_text, stream_of
from .options import Command, Converter, Recall
from .parts import Conversion
from .skipped import FAILED, NO_PROGRAM, Refused
from .sources import File, digest_of, stamp_of


class Converters(NamedTuple):
    """What the runs of one reading share. Several threads may use it."""

    seconds: float  # for each
    size: int  # the most that one may print, in bytes
    stop: threading.Event  # set once nobody waits for the result
    recall: Recall | None = None

    def convert(
        self, file: File, converter: Converter, name: str, data: bytes | None
    ) -> Conversion:
        """Recall or convert a file, or these named bytes from it. Only a `recall` needs digests."""
        digest, text = "", None
        if self.recall:
            digest = digest_of(file.name, file.stat) if data is None else sha256(data).hexdigest()
            text = self.recall(digest, converter) if digest else None
        if callable(converter):
            text = text or _call(converter, data or b"")
        elif text is None:
            text = run(converter, file.name if data is None else name, data, self)
        # A program opens the file itself, and may have seen an edit that the digest did not.
        is_same = digest and stamp_of(os.stat(file.name)) == stamp_of(file.stat)
        return Conversion(digest if is_same else "", converter, text)


def _call(function: Callable[[bytes], str], data: bytes) -> str:
    try:
        text = function(data)
    except Exception as error:  # The caller's function may raise anything.
        detail = f"{type(error).__name__}: {error!s:.500}"
        raise Refused("its converter failed", detail, kind=FAILED) from None
    if not (isinstance(text, str) and text.strip()):
        raise Refused("its converter gave no text; a scan needs OCR", kind=FAILED)
    return text


def run(command: Command, name: str, data: bytes | None, limits: Converters) -> str:
    """Return what the program prints for the file `name`, or for `data` if that is given.

    `{}` in an argument stands for the file; with none, the file goes to standard input.
    Any failure raises Refused.
    """
    try:
        with contextlib.ExitStack() as stack:
            if data is not None:
                suffix = "".join(re.findall(r"\.\w{1,20}\Z", name))  # A stranger may have named it.
                folder = stack.enter_context(tempfile.TemporaryDirectory())  # for its owner alone
                name = os.path.join(folder, "input" + suffix)
                Path(name).write_bytes(data)
            path = str(Path(name).absolute())  # so that "-rf.pdf" cannot pass for an option
            arguments = tuple(word.replace("{}", path) for word in command[1:])
            source = stack.enter_context(open(path if arguments == command[1:] else os.devnull))
            return _output((command[0], *arguments), source, limits)
    except OSError as error:
        cause = f"{command[0]} could not be run on it"
        raise Refused(cause, str(error.strerror), kind=NO_PROGRAM) from None


def _output(command: Command, source: IO[str], limits: Converters) -> str:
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
        try:
            printed = read_text(stream_of(out.read()), "UTF-8", limits.size)
        except Refused:
            raise Refused(f"what {command[0]} printed is not UTF-8 text", kind=FAILED) from None
    if not printed.strip():
        raise Refused(f"{command[0]} printed no text; if it is a scan, it needs OCR", kind=FAILED)
    return printed


def _wait(
    process: subprocess.Popen[bytes], name: str, files: list[IO[bytes]], limits: Converters
) -> None:
    deadline = time.monotonic() + limits.seconds
    while process.returncode is None:
        if time.monotonic() > deadline or limits.stop.is_set():
            cause = f"{name} did not finish within {limits.seconds:g} seconds"
            raise Refused(cause, remedy=("raise --convert-timeout", ""), kind=FAILED)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
        if any(os.fstat(file.fileno()).st_size > limits.size for file in files):
            raise Refused(f"{name} printed over {limits.size:,} bytes", kind=FAILED)
