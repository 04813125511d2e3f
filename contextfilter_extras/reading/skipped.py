# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What was not read, and why: the exception, the record that is kept of it, and the notes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..core import Note

# The kinds of cause. Any other lies in the file itself, and has the kind "".
NO_CONVERTER = "no_converter"  # The file needs one, and none was given.
NO_PROGRAM = "no_program"  # Its converter could not be started, which says nothing of the file.
FAILED = "failed"  # Its converter failed, took too long, or gave no text.
UNREADABLE = "unreadable"  # The system refused, as for a permission or a faulty disk.

Remedy = tuple[str, str]  # in terms of the command's flags, and of Python's arguments
NAME_IT = ("name it to read it all the same",) * 2
NAME_ENCODING = "name its encoding with --encoding GLOB=NAME", "name it with encoding={GLOB: NAME}"


class Refused(ValueError):
    """A cause in our own words, which reads after "NAME was skipped: "."""

    def __init__(
        self, cause: str, detail: str = "", remedy: Remedy = ("", ""), kind: str = ""
    ) -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause, self.detail, self.remedy, self.kind = cause, detail, remedy, kind


class Allowance:
    """How much of something a file may still use. `cause` has a {} for the limit."""

    def __init__(self, limit: int, cause: str) -> None:
        self.limit, self.cause, self.used = limit, cause, 0

    def spend(self, amount: int) -> None:
        self.used += amount
        if self.used > self.limit:
            raise Refused(self.cause.format(f"{self.limit:,}"))


def needs_converter(cause: str, other_way: str = "") -> Refused:
    remedy = f"{other_way}read it with --convert", f"{other_way}read it with convert="
    return Refused(cause, remedy=remedy, kind=NO_CONVERTER)


class Skipped(NamedTuple):
    """Its fields are plain, so `Skipped(*json.loads(json.dumps(x))) == x`."""

    name: str  # of the file or folder
    cause: str  # Files that share it are counted together.
    detail: str = ""
    remedy: str = ""
    remedy_in_python: str = ""
    kind: str = ""
    inner: str = ""  # such as "#scan.pdf", if only this attachment is meant
    is_whole: bool = True  # or else the rest was read

    @property
    def source(self) -> str:
        return self.name + self.inner

    @property
    def may_pass(self) -> bool:
        """Say whether the same file, with the same options, might be read another time."""
        return self.kind in (NO_PROGRAM, FAILED, UNREADABLE)

    def why(self, in_python: bool) -> str:
        remedy = self.remedy_in_python if in_python else self.remedy
        cause = f"{self.cause}: {self.detail}" if self.detail else self.cause
        return f"{cause}; {remedy}" if remedy else cause


def skipped_for(name: str, error: Exception, inner: str = "") -> Skipped:
    if isinstance(error, Refused):
        return Skipped(name, error.cause, error.detail, *error.remedy, error.kind, inner)
    if isinstance(error, OSError):  # Its whole message would repeat the name.
        return Skipped(name, error.strerror or str(error), kind=UNREADABLE, inner=inner)
    return Skipped(name, str(error), inner=inner)


def note_each(skipped: Iterable[Skipped], in_python: bool) -> list[Note]:
    """Return a note for each file."""
    return [_note([each], in_python) for each in skipped]


def note_causes(skipped: Iterable[Skipped], in_python: bool) -> list[Note]:
    """Return a note for each cause. One that counts several files has no `source`."""
    groups: dict[object, list[Skipped]] = {}
    for each in skipped:
        groups.setdefault((each.cause, each.remedy, each.is_whole), []).append(each)
    return [_note(group, in_python) for group in groups.values()]


def _note(group: list[Skipped], in_python: bool) -> Note:
    first = group[0]
    what = first.source if first.is_whole else f"a part of {first.source}"
    message = f"{what} was skipped: {first.why(in_python)}"
    if len(group) > 1:
        return Note("file_skipped", f"{len(group):,} files; for example, {message}")
    return Note("file_skipped", message, first.source)
