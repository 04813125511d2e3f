# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A mail as one text (subject, sender, date and body), followed by its attachments."""

from __future__ import annotations

import base64
import contextlib
import email.policy
import html
import re
from collections.abc import Iterator
from email import errors
from email.message import Message
from typing import Any

from .parts import Part, Refused

_MAX_LINES, _MAX_PARTS, _MAX_DEPTH, _MAX_HEADER_CHARS = 1_000_000, 1_000, 20, 5_000
_ENCRYPTED = {"multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"}
# The parser only records these, and goes on with text missing or undecoded.
_DAMAGE = (
    errors.CloseBoundaryNotFoundDefect,
    errors.MultipartInvariantViolationDefect,
    errors.InvalidBase64LengthDefect,
)
_SUFFIXES = {
    "plain": ".txt",
    "markdown": ".md",
    "gzip": ".gz",
    "rfc822": ".eml",
    "vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
}


def read(data: bytes, most: int) -> list[Part]:
    message = _parse(data, most)
    if message.get_content_type() in _ENCRYPTED:
        raise Refused("it is encrypted, or sealed with S/MIME")
    fields = {name: _words(message.get(name, "")) for name in ("Subject", "From", "Date")}
    head = "\n".join(f"{name}: {value}" for name, value in fields.items() if value)

    texts = [Part(head, ".txt")]
    attachments: list[Part] = []
    for part in _leaves(message):
        if _is_body(part):
            texts.append(_body(part))
        else:
            attachments.append(_attachment(part, len(attachments) + 1))

    # A body comes in several pieces when an attachment was dropped into the middle of it.
    if any(text.suffix == ".html" for text in texts):
        suffix, whole = ".html", "\n".join(map(_as_html, texts))
    else:
        suffix, whole = ".txt", "\n\n".join(str(text.content) for text in texts).lstrip("\n")
    return [Part(whole, suffix, fields["Subject"]), *attachments]


def _parse(data: bytes, most: int) -> Message:
    if len(data) > most:
        raise Refused(f"it is over {most:,} bytes")
    if max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINES:
        raise Refused(f"it has over {_MAX_LINES:,} lines")
    parts = 0

    class Bounded(Message):
        depth = 0

        def attach(self, payload: Any) -> None:  # The parser calls this as each part begins.
            nonlocal parts
            parts += 1
            payload.depth = self.depth + 1
            if parts > _MAX_PARTS or payload.depth > _MAX_DEPTH:
                raise Refused("its parts are too many or nested too deeply")
            super().attach(payload)

    policy: Any = email.policy.default.clone(header_factory=_header, refold_source="none")
    data = data.removeprefix(b"\xef\xbb\xbf")
    message: Message = email.message_from_bytes(data, Bounded, policy=policy)
    if not message.keys():
        raise Refused("it is not a mail: it has no headers")
    return message


def _header(name: str, value: str) -> str:
    """Leave a header as it was written. The full parser is slow, and fails on odd addresses."""
    # Splitting a header at its semicolons can take quadratic time.
    if len(value) > _MAX_HEADER_CHARS or value.count(";") > 50:
        raise Refused(f"its {name} header is too long")
    return value.strip()


def _words(header: str) -> str:
    """Decode words such as =?utf-8?q?caf=C3=A9?=, and keep to one line."""
    return " ".join(email.policy.default.header_factory("Subject", header).split())


def _leaves(part: Any) -> Iterator[Message]:
    """Yield the pieces of the body and the attachments. Of alternatives, one body is enough."""
    kind = part.get_content_type()
    _check(part)
    if not kind.startswith("multipart/"):
        yield part
        return
    groups = [list(_leaves(child)) for child in part.get_payload()]
    chosen = max(groups, key=_preference, default=[])
    for group in groups:
        if kind == "multipart/alternative" and group is not chosen:
            group = [leaf for leaf in group if leaf.get_filename()]
        yield from group


def _preference(leaves: list[Message]) -> int:
    """HTML comes first: it keeps tables, and its plain twin may say only "view this online"."""
    bodies = [leaf for leaf in leaves if _is_body(leaf) and _content(leaf).strip()]
    return max((2 if leaf.get_content_subtype() == "html" else 1 for leaf in bodies), default=0)


def _is_body(part: Message) -> bool:
    is_file = part.get_filename() or part.get_content_disposition() == "attachment"
    return not is_file and part.get_content_type() in ("text/plain", "text/html")


def _body(part: Message) -> Part:
    charset = part.get_content_charset("utf-8")
    try:
        text = _content(part).decode(charset).replace("\r\n", "\n")
    except (LookupError, UnicodeError):
        raise Refused(f"its body cannot be read as {charset[:40]!r}") from None
    if text.lstrip().startswith("-----BEGIN PGP MESSAGE-----"):
        raise Refused("it is encrypted")
    if part.get_content_subtype() == "html":
        return Part(text, ".html")
    if str(part.get_param("format")).lower() == "flowed":
        text = _unflow(text, str(part.get_param("delsp")).lower() == "yes")
    return Part(text, ".txt")


def _unflow(text: str, delete_space: bool) -> str:
    """Join a line that ends in a space to the next, if that is quoted as deeply (RFC 3676)."""
    pieces = []
    flowing = None  # the last line's quote marks, if it goes on
    for line in text.split("\n"):
        words = line.lstrip(">")
        quote = line[: len(line) - len(words)]
        words = words.removeprefix(" ")
        if quote != flowing or words == "-- ":
            pieces.append(f"\n{quote} " if quote else "\n")
        flowing = quote if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if delete_space and flowing is not None else words)
    return "".join(pieces)[1:]


def _attachment(part: Message, number: int) -> Part:
    name = re.split(r"[/\\]", _words(part.get_filename("")))[-1]
    name = "".join(filter(str.isprintable, name)) or f"attachment-{number}"
    kind = part.get_content_subtype()
    suffix = _SUFFIXES.get(kind, f".{kind}" if kind.isalnum() else ".bin")
    if not re.search(r".\.eml$" if kind == "rfc822" else r".\.\w+$", name.lower()):
        name += suffix
    content = _content(part)
    # The mail alone knows the charset. If that is false, the file's own reader will object.
    if part.get_content_maintype() == "text":
        with contextlib.suppress(LookupError, UnicodeError):
            content = content.decode(part.get_content_charset("utf-8")).encode()
    return Part(content, attachment=name)


def _content(part: Any) -> bytes:
    if part.is_multipart():  # an attached message, which the parser has taken apart
        content = b"".join(inner.as_bytes() for inner in part.get_payload())
        is_base64 = part.get("Content-Transfer-Encoding", "").lower() == "base64"
        return base64.b64decode(content) if is_base64 else content
    decoded: bytes = part.get_payload(decode=True)
    _check(part)
    return decoded


def _check(part: Message) -> None:
    if any(isinstance(defect, _DAMAGE) for defect in part.defects):
        raise Refused("it is damaged or cut short")


def _as_html(part: Part) -> str:
    text = str(part.content)
    if part.suffix == ".html":
        return text
    return "<p>" + html.escape(text, quote=False).replace("\n", "<br>") + "</p>"
