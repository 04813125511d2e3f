# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""MIME's types, comments, encoded words (RFC 2047), base64 and quoted-printable."""

from __future__ import annotations

import binascii
import re
from itertools import groupby, takewhile

from .. import decoding

# The suffix of a file, by the second half of its content type.
SUFFIXES = {"html": ".html", "xhtml+xml": ".xhtml", "markdown": ".md", "calendar": ".ics"}
SUFFIXES |= {"gzip": ".gz", "rtf": ".rtf", "rfc822": ".eml", "related": ".eml", "plain": ".txt"}
SUFFIXES |= {"enriched": ".txt", "rfc822-headers": ".txt"}
SUFFIXES |= {"delivery-status": ".txt", "disposition-notification": ".txt"}
SUFFIXES["vnd.openxmlformats-officedocument.wordprocessingml.document"] = ".docx"
SUFFIXES["vnd.openxmlformats-officedocument.spreadsheetml.sheet"] = ".xlsx"
_WORD = r"=\?([^?\s*]+)(?:\*[\w-]*)?\?([bBqQ])\?([^?]*)\?="
_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*")
# Brackets open no comment in quotes, nor where writers forget them: name=fees (2).pdf
_TOKEN = re.compile(r'(?i)"(?:\\.|[^"\\])*"?|name[*\d]*=[^";=]*\.\w|boundary=[^";\s]+|.')
_IN_A_COMMENT = re.compile(r"\\?.")
_ONLY_BASE64 = re.compile(rb"[A-Za-z0-9+/\r\n]*")


def without_comments(header: str) -> str:
    """Drop what stands in brackets, which may nest (RFC 2045, 5.1)."""
    kept, depth, at = [], 0, 0
    while token := (_IN_A_COMMENT if depth else _TOKEN).match(header, at):
        at = token.end()
        if depth or token[0] == "(":
            depth += {"(": 1, ")": -1}.get(token[0], 0)
        else:
            kept.append(token[0])
    return "".join(kept)


def words(header: str) -> str:
    """Decode a header, and keep it to one line. A byte that makes no sense becomes U+FFFD.

    >>> words("Re: =?utf-8?q?caf=C3?= =?UTF-8?B?qQ?= now")
    'Re: café now'
    """
    header = header.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
    return " ".join(_WORDS.sub(_decoded, header).split())


def _decoded(run: re.Match[str]) -> str:
    """Join neighbours before decoding them, since some writers cut a character in two."""
    pieces = []
    for label, group in groupby(re.findall(_WORD, run[0]), lambda word: word[0].lower()):
        try:
            data = b"".join(_bytes(kind, text.encode()) for _, kind, text in group)
            pieces.append(decoding.decode(data, label, "replace"))
        except ValueError:
            return run[0]
    return "".join(pieces)


def _bytes(kind: str, data: bytes) -> bytes:
    return from_base64(data) if kind in "bB" else binascii.a2b_qp(data, header=True)


def from_base64(data: bytes) -> bytes:
    """Some writers pad each line, and some pad nothing. A list's footer may follow the end."""
    first, *more = map(bytes.strip, data.split(b"="))
    blocks = first, *takewhile(_ONLY_BASE64.fullmatch, more)
    return b"".join(binascii.a2b_base64(block + b"==") for block in blocks)


def from_quoted_printable(data: bytes) -> bytes:
    """A relay may pad a line with spaces, even after the = that joins it on (RFC 2045, 6.7)."""
    return binascii.a2b_qp(re.sub(rb"=[ \t]+(?=\r?\n|\Z)", b"=", data))
