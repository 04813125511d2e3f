# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A mail as one text (its head and body), followed by its attachments. MHTML is read alike."""

from __future__ import annotations

import codecs
import contextlib
import email.policy
import re
from collections.abc import Iterator
from email.errors import CloseBoundaryNotFoundDefect
from email.message import Message
from typing import Any, Union

from .. import decoding
from ..html import page as html
from ..html.tree import Tree
from ..parts import Part
from ..skipped import NAME_ENCODING, Allowance, Refused
from ..writer import Writer
from . import invitation, mime

_Piece = Union[str, Tree, Message]  # of a plain body, of an HTML body, or an attachment

_SHOWN = "Subject From Sender Reply-To To Cc Bcc Newsgroups Date Resent-From Resent-To".split()
_DECODERS = {"base64": mime.from_base64, "quoted-printable": mime.from_quoted_printable}
_MAX_LINES, _MAX_PARTS, _MAX_DEPTH, _MAX_HEADER_CHARS = 1_000_000, 1_000, 20, 5_000
_ENCRYPTED = {"multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"}
_DAMAGED = "it is damaged or cut short"
_BODIES = "text/plain", "text/html", "text/calendar"
_NEVER_SHOWN = "css", "javascript", "x-javascript"  # among the parts that an HTML body refers to


class _Undecodable(Refused):
    """A body is not in its charset. Another alternative may be."""


def read(data: bytes, most: int, charset: str = "") -> list[Part]:
    message = _parse(data, most, charset)
    if message.get_content_type() in _ENCRYPTED:
        raise Refused("it is encrypted, or sealed with S/MIME")
    fields = {}
    for name in _SHOWN:
        values = map(mime.words, message.get_all(name, []))
        fields[name] = ", ".join(dict.fromkeys(filter(None, values)))
    head = "\n".join(f"{name}: {value}" for name, value in fields.items() if value)
    pieces = list(_pieces(message))
    files = [piece for piece in pieces if isinstance(piece, Message)]
    # A body comes in several pieces when an attachment was dropped into the middle of it.
    texts = [head, *(piece for piece in pieces if not isinstance(piece, Message))]
    if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in message.defects):
        # Some writers leave out the last boundary, but none stops in the middle of a line.
        if not data.endswith(b"\n"):
            raise Refused(_DAMAGED)
        texts.append("[The mail lacks its end mark, and may be cut short.]")
    attachments = [_attachment(file, number) for number, file in enumerate(files, 1)]
    return [_joined(texts, fields["Subject"]), *attachments]


def _joined(texts: list[str | Tree], title: str) -> Part:
    if all(isinstance(text, str) for text in texts):
        return Part("\n\n".join(map(str, texts)).lstrip("\n"), title)
    writer = Writer()
    for text in texts:
        if isinstance(text, str):
            writer.paragraph(text)
        else:
            html.write_page(text.root, writer)
            title = title or text.title
    writer.places.clear()  # No link leads to an anchor inside a mail.
    return writer.finish(title)


def _parse(data: bytes, most: int, charset: str) -> Message:
    if len(data) > most:
        raise Refused(f"it is over {most:,} bytes")
    if max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINES:
        raise Refused(f"it has over {_MAX_LINES:,} lines")
    parts = Allowance(_MAX_PARTS, "it has over {} parts")

    class Bounded(Message):
        depth = 0

        def get_content_charset(self, failobj: Any = None) -> Any:
            return charset or super().get_content_charset(failobj)

        def attach(self, payload: Any) -> None:  # The parser calls this as each part begins.
            parts.spend(1)
            payload.depth = self.depth + 1
            if payload.depth > _MAX_DEPTH:
                raise Refused("its parts are nested too deeply")
            super().attach(payload)

    policy: Any = email.policy.default.clone(header_factory=_header, refold_source="none")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as an editor may save it
        data = decoding.decode(data, "utf-16").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    message: Message = email.message_from_bytes(data, Bounded, policy=policy)
    if not message.keys():
        raise Refused("it is not a mail: it has no headers")
    return message


def _header(name: str, value: str) -> str:
    """Stand in for the full parser of headers, which is slow, and fails on odd addresses."""
    is_mime = name.lower().startswith("content-")
    # Splitting a header at its semicolons can take quadratic time, and records repeat the subject.
    is_long = len(value) > _MAX_HEADER_CHARS or (is_mime and value.count(";") > 50)
    if is_long and (is_mime or name.lower() == "subject"):
        raise Refused(f"its {name} header is too long")
    return (mime.without_comments(value) if is_mime and "(" in value else value).strip()


def _pieces(part: Any) -> Iterator[_Piece]:
    """Yield the pieces of the body and the attachments."""
    kind = part.get_content_type()
    if not kind.startswith("multipart/"):
        is_file = part.get_filename() or part.get_content_disposition() == "attachment"
        yield _body(part) if kind in _BODIES and not is_file else part
    elif not part.is_multipart():  # With no parts it is plain text, unless its boundary is wrong.
        text = _text(part)
        if re.search(r"(?im)^--.*\ncontent-", text):
            raise Refused(_DAMAGED)
        yield text
    elif kind == "multipart/alternative":
        yield from _best_alternative(part.get_payload())
    else:
        for child in part.get_payload():
            if kind != "multipart/related" or child.get_content_subtype() not in _NEVER_SHOWN:
                yield from _pieces(child)


def _best_alternative(children: list[Message]) -> Iterator[_Piece]:
    """Yield one body, and what no other stands for: files with names, and an invitation."""
    invitations = [child for child in children if child.get_content_type() == "text/calendar"]
    groups, causes = [], []
    for child in children:
        try:
            groups += [] if child in invitations else [list(_pieces(child))]
        except _Undecodable as cause:
            causes.append(cause)
    chosen = max(groups, key=_preference, default=[])
    if causes and not _preference(chosen):
        raise causes[0]
    for group in groups:
        files = (piece for piece in group if isinstance(piece, Message) and piece.get_filename())
        yield from group if group is chosen else files
    for child in invitations:
        yield from _pieces(child)


def _preference(pieces: list[_Piece]) -> int:
    """HTML comes first: it keeps tables, and its plain twin may say only "view this online"."""
    if any(isinstance(piece, Tree) and piece.root.text() for piece in pieces):
        return 3
    if any(isinstance(piece, str) and piece.strip() for piece in pieces):
        return 2
    return any(isinstance(piece, Tree) for piece in pieces)  # Its pictures may have alt text.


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
            text = decoding.read_markup(decoding.stream_of(data), "utf-8", len(data))
        else:
            text = decoding.decode(data, label or "utf-8")
    except Refused:
        cause = f"as {label[:40]!r}" if label else "as UTF-8, and the mail names no charset"
        raise _Undecodable(f"its body cannot be read {cause}", remedy=NAME_ENCODING) from None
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
    name = re.split(r"[/\\]", mime.words(part.get_filename("")))[-1]
    name = "".join(filter(str.isprintable, name)) or f"attachment-{number}"
    kind = part.get_content_subtype()
    if not re.search(r".\.eml$" if kind == "rfc822" else r".\.\w+$", name.lower()):
        name += mime.SUFFIXES.get(kind, f".{kind}" if kind.isalnum() else ".bin")
    content = _content(part)
    # The mail alone knows the charset. If that is false, the file's own reader will object.
    label = part.get_content_charset()
    if label and part.get_content_maintype() == "text":
        with contextlib.suppress(Refused, UnicodeError):
            content = decoding.decode(content, label).removeprefix("\ufeff").encode()
            if re.search(r"(?i)\.x?html?$", name):  # The mark overrules the page's own <meta>.
                content = codecs.BOM_UTF8 + content
    return Part(content, attachment=name)


def _content(part: Any) -> bytes:
    """Return a part's bytes. This can be done only once, as it takes their encoding off."""
    decode = _DECODERS.get(part.get("Content-Transfer-Encoding", "").lower())
    if decode:  # The standard library's decoders stop or stumble at padding.
        del part["Content-Transfer-Encoding"]
    if part.is_multipart():  # an attached message, which the parser has taken apart
        content = b"".join(inner.as_bytes() for inner in part.get_payload())
        return mime.from_base64(content) if decode is mime.from_base64 else content
    content = part.get_payload(decode=True) or b""
    try:
        return decode(content) if decode else content
    except ValueError:
        raise Refused(_DAMAGED) from None
