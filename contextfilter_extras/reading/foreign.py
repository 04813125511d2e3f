# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Formats that we do not read. Some of them would pass for text, so each is refused by name."""

from __future__ import annotations

import re

from .parts import Refused


class Unconverted(Refused):
    """A file needs a converter, and it has none or that one failed."""


class NoProgram(Unconverted):
    """The converter could not even be started, which says nothing about the file."""


# suffixes, what such a file is, and a command that prints its text
_FORMATS = [
    (".pdf", "a PDF", "pdftotext -layout {} -"),
    (".pptx", "a slide show", "markitdown {}"),
    (".pptm .ppsx .ppsm .potx .potm", "a slide show", ""),
    (".odt .ods .odp", "an OpenDocument file", "odt2txt --width=-1 {}"),
    (".fodt", "an OpenDocument file", "soffice --headless --cat {}"),
    (".ott .ots .otp .odg .fods .fodp .fodg", "an OpenDocument file", ""),
    (".epub", "an EPUB book", "pandoc -s -f epub -t html"),
    (".rtf", "RTF", "catdoc -w -d utf-8 {}"),
    (".doc", "an old Word file", "catdoc -w -d utf-8 {}"),
    (".xls", "an old workbook", "markitdown {}"),
    (".xlsb", "a binary workbook", ""),
    (".ppt .pps", "an old slide show", ""),
    (".mht .mhtml", "a web archive", ""),
    (".msg", "an Outlook message", "markitdown {}"),
]
_BY_SUFFIX = {suffix: row[1:] for row in _FORMATS for suffix in row[0].split()}
_BY_START = {b"%PDF-": ".pdf", b"{\\rtf": ".rtf"}  # whatever the file is called
_MAILBOXES = ".mbox", ".mbx", ".pst", ".ost"
# Mail programs give a mailbox no suffix. RFC 4155 opens it with a sender and a time.
_MAILBOX_START = re.compile(rb"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d.*\n[\w-]+:")


def refuse_foreign(suffix: str, head: bytes) -> None:
    """Raise if a file's suffix or first bytes show such a format, and say what to do."""
    if suffix in _MAILBOXES or (not suffix and _MAILBOX_START.match(head)):
        remedy = "save its messages as .eml files, or read it with --convert"
        raise Unconverted(f"it is a mailbox; {remedy}")
    kind = _BY_START.get(head[:5], suffix)
    if kind in _BY_SUFFIX:
        what, command = _BY_SUFFIX[kind]
        if command and re.fullmatch(r"\.\w+", suffix):
            raise Unconverted(f"it is {what}; add --convert '*{suffix}={command}'")
        raise Unconverted(f"it is {what}; read it with --convert")
