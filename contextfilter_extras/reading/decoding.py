# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""From bytes to text: in the encoding that the user names, or by the label of a page or a mail.

A label means what it does to browsers and mail programs, which is often a superset of the charset
of that name (WHATWG Encoding Standard, 4.2).

>>> decode(b"\\x80 40", "ISO-8859-1")
'€ 40'
"""

from __future__ import annotations

import codecs
import contextlib
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from .skipped import NAME_ENCODING, Allowance, Refused, needs_converter

Stream = io.BufferedReader

# Labels that Python does not know, and (by Python's name) codecs that stand for a larger one.
_LABELS = {
    "cp1252": "ascii iso8859-1 user-defined",
    "cp1254": "iso8859-9",
    "cp874": "iso8859-11 tis-620 windows-874 dos-874",
    "cp932": "shift_jis windows-31j",
    "cp949": "euc_kr windows-949 ks_c_5601-1989 ksc_5601 cseuckr csksc56011987 iso-ir-149",
    "gb18030": "gb2312 gbk gb_2312 gb_2312-80 csgb2312",
    "big5hkscs": "big5 cn-big5 x-big5",
    "euc_jp": "cseucpkdfmtjapanese",
    "iso2022_jp_ext": "iso2022_jp",
    "iso8859-7": "sun_eu_greek",
    "iso8859-8": "logical visual",
    "iso8859-15": "csisolatin9",
    "koi8-r": "koi koi8",
    "koi8-u": "koi8-ru",
    "mac-roman": "mac csmacintosh",
    "mac-cyrillic": "mac-ukrainian",
    "utf-7": "unicode-1-1-utf-7",
    "utf-8": "unicode-1-1-utf-8 unicode11utf8 unicode20utf8 unknown unknown-8bit",
    "utf-16": "unicode csunicode unicodefeff ucs-2 iso-10646-ucs-2",
    "utf-16-be": "unicodefffe",
}
_MEANS = {label: name for name, labels in _LABELS.items() for label in labels.split()}
_NO_CHARSET = re.compile("idna|punycode|undefined|.*escape|base64|hex|uu|zlib|bz2|quopri|rot-13")
# Where Python's tables have one character, and the standard's have another.
_CHANGES = dict.fromkeys(["euc_jp", "iso2022_jp_ext"], str.maketrans("〜‖−¢£¬", "～∥－￠￡￢"))
_CHANGES["koi8-u"] = str.maketrans("╝╬", "ўЎ")
_JIS_PAIR = {"euc_jp": rb"[\xa1-\xfe]{2}", "iso2022_jp_ext": rb"[!-~]{2}"}

_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF32_LE: "utf-32"}
_BYTE_ORDER_MARKS |= {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_HEAD_BYTES = 65_536  # Browsers heed a <meta> beyond the 1,024 bytes that the standard allows.
_META = re.compile(r"(?is)<!--.*?(?:-->|\Z)|<meta[\s/]([^<>]*)")
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s"']*)""")
_IN_CONTENT_TYPE = re.compile(r"""charset\s*=[\s"']*([\w.:-]+)""")
_XML_DECLARATION = re.compile(r"""^\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")


def codec(label: str) -> str:
    """Return Python's name for what a label means, or "" if it names no charset."""
    label = label.strip(" \t\"'").lower().removeprefix("x-")
    label = re.sub(r"^(?:cs)?iso-?8859-?(\d+)-?[ei]?$", r"iso8859-\1", label)
    try:
        name = codecs.lookup(_MEANS.get(label, label)).name
    except (LookupError, ValueError):
        return ""
    return "" if _NO_CHARSET.fullmatch(name) else _MEANS.get(name, name)


def decode(data: bytes, label: str, errors: str = "strict") -> str:
    name = codec(label)
    if not name:
        raise Refused(f"it declares an unknown charset: {label[:40]!r}")
    try:
        text = data.decode(name, f"contextfilter-{errors}")
    except UnicodeError:
        cause = f"its text is not in the charset that it declares: {label[:40]!r}"
        raise Refused(cause, remedy=NAME_ENCODING) from None
    return text.translate(_CHANGES[name]) if name in _CHANGES else text


def _missing(errors: str, error: Any) -> tuple[str | bytes, int]:
    """Give a character that the standard's table has and Python's lacks, and where it ends."""
    name, start = error.encoding, error.start
    pair = error.object[start : start + 2]
    if name == "charmap" and 0x80 <= pair[0] < 0xA0:  # The gaps in Windows' pages are Latin-1's.
        return chr(pair[0]), start + 1
    if name == "gb18030" and pair[0] == 0x80:
        return "€", start + 1
    with contextlib.suppress(UnicodeError):
        if name == "big5hkscs":  # The standard joins Hong Kong's additions and Windows'.
            return pair.decode("cp950"), start + 2
        if name in _JIS_PAIR and re.fullmatch(_JIS_PAIR[name], pair):
            # Shift_JIS has the same table, with ① and 髙. It puts two rows of 94 to a lead byte.
            lead, trail = divmod(94 * (pair[0] % 128 - 33) + pair[1] % 128 - 33, 188)
            lead += 0x81 if lead < 0x1F else 0xC1
            trail += 0x40 if trail < 0x3F else 0x41
            return bytes([lead, trail]).decode("cp932"), start + 2
    return codecs.lookup_error(errors)(error)


codecs.register_error("contextfilter-strict", partial(_missing, "strict"))
codecs.register_error("contextfilter-replace", partial(_missing, "replace"))


def stream_of(data: bytes) -> Stream:
    return io.BufferedReader(io.BytesIO(data))


def _blocks(stream: Any, most: int, unit: str) -> Iterator[Any]:
    """Read a little at a time. One call for the most that is allowed would allocate it all."""
    room = Allowance(most, f"it holds over {{}} {unit}")
    while block := stream.read(2**20):
        room.spend(len(block))
        yield block


def read_bytes(stream: io.BufferedIOBase, most: int) -> bytes:
    return b"".join(_blocks(stream, most, "bytes"))


def read_text(stream: Stream, encoding: str, most: int) -> str:
    head = stream.peek()
    with io.TextIOWrapper(stream, encoding) as decoded, contextlib.suppress(UnicodeError):
        text = "".join(_blocks(decoded, most, "characters"))
        if text.count("\0") <= 10 + len(text) // 10:  # UTF-16 can pass for UTF-8 with many NULs.
            return text.removeprefix("\ufeff")
    if b"\0\0\0\0" in head:
        raise needs_converter("it is not text", "exclude it, or ")
    raise Refused(f"it is not {encoding} text", remedy=NAME_ENCODING)


def read_markup(stream: Stream, encoding: str, most: int) -> str:
    """Decode a web page as it declares (HTML 13.2.3.2), or else as the caller says."""
    data = read_bytes(stream, most)
    if label := next(_declared(data), ""):
        return decode(data, label).removeprefix("\ufeff")
    return read_text(stream_of(data), encoding, most)


def _declared(data: bytes) -> Iterator[str]:
    """Yield the known charsets that a page names, the one that counts first."""
    yield from (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    head = data[:_HEAD_BYTES].decode("latin-1").lower()
    for label in *map(_charset_of, _META.findall(head)), *_XML_DECLARATION.findall(head):
        if name := codec(label):
            yield "utf-8" if name.startswith("utf-16") else label  # It was just read as bytes.


def _charset_of(meta: str) -> str:
    attrs = {name: value.strip("\"'/") for name, value in _ATTRIBUTE.findall(meta)}
    in_type = attrs.get("http-equiv") == "content-type" and _IN_CONTENT_TYPE.search(meta)
    return in_type[1] if in_type else attrs.get("charset", "")
