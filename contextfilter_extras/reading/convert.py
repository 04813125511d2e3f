# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Read a file through a program that the user named. Nothing else here starts a program."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO

SECONDS = 60  # for each file


def parse(command: str) -> list[str]:
    """Split a command into words, as a POSIX shell would.

    >>> parse("'my tool' --text {}")
    ['my tool', '--text', '{}']
    """
    try:
        words = shlex.split(command)
    except ValueError:
        raise ValueError("the command has an unclosed quote or ends in a backslash") from None
    if not words or not words[0] or "{}" in words[0]:
        raise ValueError("the command must start with the name of a program")
    return words


def run(command: list[str], name: str, data: bytes | None, most: int) -> bytes:
    """Return what the program prints for the file `name`, or for `data` if that is given.

    `{}` in an argument stands for the file; with none, the file goes to standard input.
    Any failure raises ValueError.
    """
    try:
        with contextlib.ExitStack() as stack:
            path = Path(name).absolute()  # so that "-rf.pdf" cannot pass for an option
            if data is not None:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                # Whoever wrote a mail chose this name, so only a plain suffix is kept.
                suffix = path.suffix if re.fullmatch(r"\.\w{1,20}", path.suffix) else ""
                path = Path(folder, "input" + suffix).absolute()
                path.write_bytes(data)
            arguments = [word.replace("{}", str(path)) for word in command[1:]]
            source = stack.enter_context(open(path if arguments == command[1:] else os.devnull))
            return _output([command[0], *arguments], source, most)
    except OSError as error:
        raise ValueError(f"{command[0]} could not be run on it: {error.strerror}") from None


def _output(command: list[str], source: IO[str], most: int) -> bytes:
    # Files, unlike pipes, never fill up, and a child that keeps one open cannot make us wait.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(
            command, stdin=source, stdout=out, stderr=err, start_new_session=True
        )
        try:
            _wait(process, command[0], [out, err], most)
        finally:  # also on Ctrl-C, which does not reach another session
            _kill(process)
        if process.returncode:
            failure = f"{command[0]} failed with status {process.returncode}"
            raise ValueError(": ".join([failure, *_last_line(err)]))
        out.seek(0)
        printed = out.read()
    if not printed.strip():
        raise ValueError(f"{command[0]} printed no text; if it is a scan, it needs OCR")
    return printed


def _wait(process: subprocess.Popen[bytes], name: str, files: list[IO[bytes]], most: int) -> None:
    deadline = time.monotonic() + SECONDS
    while process.returncode is None:
        if time.monotonic() > deadline:
            raise ValueError(f"{name} did not finish within {SECONDS} seconds")
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
        if any(os.fstat(file.fileno()).st_size > most for file in files):
            raise ValueError(f"{name} printed over {most:,} bytes")


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End the program and whatever it started, which share its process group."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):  # All have ended.
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _last_line(file: IO[bytes]) -> list[str]:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 300))
    return file.read().decode(errors="replace").strip().splitlines()[-1:]
