# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The flags that say how files are read, for any program that reads them."""

from __future__ import annotations

import argparse
import functools
import shlex

from ..reading.options import Command, Options


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    repeatable = functools.partial(add, action="append", default=[])
    repeatable("--include", metavar="GLOB", help="in folders, read only files that match")
    repeatable("--exclude", metavar="GLOB", help="leave out files and folders that match")
    about = "read files that match through a program that prints text; {} is the file"
    repeatable("--convert", metavar="GLOB=COMMAND", type=_converter, help=about)
    seconds, about = Options.convert_timeout, "for each file (%(default)s)"
    add("--convert-timeout", metavar="SECONDS", type=float, default=seconds, help=about)
    about = "of files that declare none (UTF-8); with a glob, of those files whatever they declare"
    repeatable("--encoding", metavar="[GLOB=]NAME", help=about)


def reading_options(flags: argparse.Namespace) -> Options:
    """Return what those flags said. A bad value raises ValueError."""
    encodings = {x.rpartition("=")[0].strip(): x.rpartition("=")[2] for x in flags.encoding}
    return Options(
        encodings.pop("", Options.encoding),
        tuple(flags.include),
        tuple(flags.exclude),
        tuple(dict(flags.convert).items()),
        flags.convert_timeout,
        encodings=tuple(encodings.items()),
    )


def _converter(option: str) -> tuple[str, Command]:
    glob, _, command = option.partition("=")
    try:
        if not glob.strip():
            raise ValueError("the glob is empty")
        return glob.strip(), parse_command(command)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{option!r} is no GLOB=COMMAND: {error}") from None


def parse_command(command: str) -> Command:
    """Split a command into words, as a POSIX shell would.

    >>> parse_command("'my tool' --text {}")
    ('my tool', '--text', '{}')
    """
    try:
        words = shlex.split(command)
    except ValueError:
        raise ValueError("the command has an unclosed quote or ends in a backslash") from None
    if not words or not words[0] or "{}" in words[0]:
        raise ValueError("the command must start with the name of a program")
    return tuple(words)
