# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the module of a format gives, or raises."""

from __future__ import annotations

from typing import NamedTuple

from ..outline import Outline


class Part(NamedTuple):
    """A file's text, or the bytes of a file inside it that is to be read by its own type."""

    content: str | bytes
    suffix: str = ""  # how to read text: ".html", ".md" or ".txt"
    title: str = ""
    attachment: str = ""  # the name of a file; a gzip's content has none
    outline: Outline | None = None  # of a text, if its reader knows the structure


class Refused(ValueError):
    """A cause in our own words, which reads after "NAME was skipped: "."""
