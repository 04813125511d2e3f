# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A mail as one text (its head and body), followed by its attachments. MHTML is read alike."""

from __future__ import annotations

import base64
import codecs
import contextlib
import email.policy
import re
from collections.abc import Iterator
from email import errors
from email.message import Message
from typing import Any, Union

from .. import charsets
from ..html import page as html
from ..html.blocks import write_page
from ..html.tree import Tree
from ..parts import Part, Refused
from ..writer import Writer
from . import headers as mail_headers
from . import invitation

_Piece = Union[str, Tree, Message]  # of a plain body, of an HTML body, or an attachment

_MAX_LINES, _MAX_PARTS, _MAX_DEPTH, _MAX_HEADER_CHARS = 1_000_000, 1_000, 20, 5_000
_ENCRYPTED = {"multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"}
_DAMAGED = "it is damaged or cut short"
_SUFFIXES = {
    "plain": ".txt",
    "rfc822-headers": ".txt",
    "delivery-status": ".txt",
    "disposition-notification": ".txt",
    "enriched": ".txt",
    "calendar": ".ics",
    "markdown": ".md",
    "gzip": ".gz",
    "rfc822": ".eml",
    "vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
}
_NEVER_SHOWN = "css", "javascript", "x-javascript"  # among the parts that an HTML body refers to


class _Undecodable(Refused):
    """A body is not in its charset. Another alternative may be."""


def read(data: bytes, most: int, charset: str = "") -> list[Part]:
    message = _parse(data, most)
    for part in message.walk():
        if charset and part.get_content_maintype() == "text":
            part.set_param("charset", charset)
    if message.get_content_type() in _ENCRYPTED:
        raise Refused("it is encrypted, or sealed with S/MIME")
    fields = mail_headers.shown(message)
    head = "\n".join(f"{name}: {value}" for name, value in fields.items())
    pieces = list(_pieces(message))
    files = [piece for piece in pieces if isinstance(piece, Message)]
    # A body comes in several pieces when an attachment was dropped into the middle of it.
    texts = [head, *(piece for piece in pieces if not isinstance(piece, Message))]
    if _has(message, errors.CloseBoundaryNotFoundDefect):
        # Some writers leave out the last boundary, but none stops in the middle of a line.
        if not data.endswith(b"\n"):
            raise Refused(_DAMAGED)
        texts.append("[The mail lacks its end mark, and may be cut short.]")
    attachments = [_attachment(file, number) for number, file in enumerate(files, 1)]
    return [_joined(texts, fields.get("Subject", "")), *attachments]


def _joined(texts: list[str | Tree], title: str) -> Part:
    if all(isinstance(text, str) for text in texts):
        return Part("\n\n".join(map(str, texts)).lstrip("\n"), ".txt", title)
    writer = Writer()
    for text in texts:
        if isinstance(text, str):
            writer.paragraph(text)
        else:
            write_page(text.root, writer)
            title = title or text.title
    writer.places.clear()  # No link leads to an anchor inside a mail.
    return writer.finish(title)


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
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as an editor may save it
        data = charsets.decode(data, "utf-16").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    message: Message = email.message_from_bytes(data, Bounded, policy=policy)
    if not message.keys():
        raise Refused("it is not a mail: it has no headers")
    return message


def _header(name: str, value: str) -> str:
    """Leave a header as it was written. The full parser is slow, and fails on odd addresses."""
    # Splitting a header at its semicolons can take quadratic time.
    is_split = name.lower().startswith("content-")
    if is_split and (len(value) > _MAX_HEADER_CHARS or value.count(";") > 50):
        raise Refused(f"its {name} header is too long")
    if name.lower() == "subject" and len(value) > _MAX_HEADER_CHARS:  # Every record repeats it.
        raise Refused(f"its {name} header is too long")
    return value.strip()


def _pieces(part: Any) -> Iterator[_Piece]:
    """Yield the pieces of the body and the attachments."""
    kind = part.get_content_type()
    if kind.startswith("multipart/") and not part.is_multipart():
        yield _undivided(part)
    elif kind == "multipart/alternative":
        yield from _best_alternative(part.get_payload())
    elif kind.startswith("multipart/"):
        for child in part.get_payload():
            if kind != "multipart/related" or child.get_content_subtype() not in _NEVER_SHOWN:
                yield from _pieces(child)
    else:
        yield _body(part) if _is_body(part) else part


def _best_alternative(children: list[Message]) -> Iterator[_Piece]:
    """Yield one body, and what no other stands for: an invitation, and files with names."""
    groups, causes = [], []
    for child in children:
        try:
            groups += [] if _is_invitation(child) else [list(_pieces(child))]
        except _Undecodable as cause:
            causes.append(cause)
    chosen = max(groups, key=_preference, default=[])
    if causes and not _preference(chosen):
        raise causes[0]
    for group in groups:
        yield from group if group is chosen else filter(_is_named, group)
    for child in filter(_is_invitation, children):
        yield from _pieces(child)


def _is_invitation(part: Message) -> bool:
    return part.get_content_type() == "text/calendar"


def _is_named(piece: _Piece) -> bool:
    return isinstance(piece, Message) and bool(piece.get_filename())


def _undivided(part: Message) -> str:
    """Read a multipart that has no parts as plain text, unless another boundary divides it."""
    text = _text(part)
    if re.search(r"(?im)^--.*\ncontent-", text):
        raise Refused(_DAMAGED)
    return text


def _preference(pieces: list[_Piece]) -> int:
    """HTML comes first: it keeps tables, and its plain twin may say only "view this online"."""
    if any(isinstance(piece, Tree) and piece.root.text() for piece in pieces):
        return 3
    if any(isinstance(piece, str) and piece.strip() for piece in pieces):
        return 2
    return any(isinstance(piece, Tree) for piece in pieces)  # Its pictures may have alt text.


def _is_body(part: Message) -> bool:
    is_file = part.get_filename() or part.get_content_disposition() == "attachment"
    return not is_file and part.get_content_type() in ("text/plain", "text/html", "text/calendar")


def _body(part: Message) -> str | Tree:
    text, kind = _text(part), part.get_content_subtype()
    if text.lstrip().startswith("-----BEGIN PGP MESSAGE-----"):
        raise Refused("it is encrypted")
    if kind == "html":
        return html.parse(text, is_site=False)
    if kind == "calendar":
        return invitation.read(text)
    if str(part.get_param("format")).lower() == "flowed":
        return _unflow(text, str(part.get_param("delsp")).lower() == "yes")
    return text


def _text(part: Message) -> str:
    data, label = _content(part), part.get_content_charset()
    try:
        if not label and part.get_content_subtype() == "html":
            text = html.decode(data, "utf-8")
        else:
            text = charsets.decode(data, label or "utf-8")
    except Refused:
        cause = f"as {label[:40]!r}" if label else "as UTF-8, and the mail names no charset"
        raise _Undecodable(f"its body cannot be read {cause}") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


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
    name = re.split(r"[/\\]", mail_headers.words(part.get_filename("")))[-1]
    name = "".join(filter(str.isprintable, name)) or f"attachment-{number}"
    kind = part.get_content_subtype()
    suffix = _SUFFIXES.get(kind, f".{kind}" if kind.isalnum() else ".bin")
    if not re.search(r".\.eml$" if kind == "rfc822" else r".\.\w+$", name.lower()):
        name += suffix
    content = _content(part)
    # The mail alone knows the charset. If that is false, the file's own reader will object.
    label = part.get_content_charset()
    if label and part.get_content_maintype() == "text":
        with contextlib.suppress(Refused, UnicodeError):
            content = charsets.decode(content, label).removeprefix("\ufeff").encode()
            if re.search(r"(?i)\.x?html?$", name):  # The mark overrules the page's own <meta>.
                content = codecs.BOM_UTF8 + content
    return Part(content, attachment=name)


def _content(part: Any) -> bytes:
    if part.is_multipart():  # an attached message, which the parser has taken apart
        content = b"".join(inner.as_bytes() for inner in part.get_payload())
        is_base64 = part.get("Content-Transfer-Encoding", "").lower() == "base64"
        return base64.b64decode(content) if is_base64 else content
    decoded: bytes = part.get_payload(decode=True) or b""
    if _has(part, errors.InvalidBase64LengthDefect):  # It is left undecoded.
        raise Refused(_DAMAGED)
    return decoded


def _has(part: Message, kind: type) -> bool:
    return any(isinstance(defect, kind) for defect in part.defects)
