# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The headers that a person sees, with their encoded words decoded (RFC 2047)."""

from __future__ import annotations

import base64
import binascii
import re
from email.message import Message
from itertools import groupby

from . import charsets

_SHOWN = "Subject From Sender Reply-To To Cc Bcc Newsgroups Date Resent-From Resent-To".split()
_WORD = r"=\?([^?\s*]+)(?:\*[\w-]*)?\?([bBqQ])\?([^?]*)\?="
_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*")


def shown(message: Message) -> dict[str, str]:
    fields = {}
    for name in _SHOWN:
        if values := [text for value in message.get_all(name, []) if (text := words(value))]:
            fields[name] = ", ".join(dict.fromkeys(values))
    return fields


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
            data = b"".join(_bytes(kind, text) for _, kind, text in group)
            pieces.append(charsets.decode(data, label, "replace"))
        except ValueError:
            return run[0]
    return "".join(pieces)


def _bytes(kind: str, text: str) -> bytes:
    if kind in "bB":
        return base64.b64decode(text + "==")
    return binascii.a2b_qp(text.encode(), header=True)
