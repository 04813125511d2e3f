# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Decode text by the charset that a page or a mail names.

A label means what it does to browsers and mail programs, which is often a superset of the charset
of that name (WHATWG Encoding Standard, 4.2).

>>> decode(b"\\x80 40", "ISO-8859-1")
'€ 40'
"""

from __future__ import annotations

import codecs
import re

from .parts import Refused

# Labels that Python does not know, and (by Python's name) codecs that stand for a larger one.
_MEANS = {
    label: codec
    for codec, labels in {
        "cp1252": "ascii iso8859-1 iso88591 user-defined",
        "cp1254": "iso8859-9",
        "cp874": "iso8859-11 tis-620 windows-874 dos-874",
        "cp932": "shift_jis windows-31j",
        "cp949": "euc_kr windows-949 ks_c_5601-1989 ksc_5601 cseuckr",
        "gb18030": "gb2312 gbk gb_2312 gb_2312-80 csgb2312",
        "big5hkscs": "big5 cn-big5 x-big5",
        "iso2022_jp_ext": "iso2022_jp",
        "iso8859-6": "iso-8859-6-i iso-8859-6-e",
        "iso8859-8": "iso-8859-8-i iso-8859-8-e logical visual",
        "koi8-r": "koi koi8",
        "mac-roman": "mac",
        "utf-7": "unicode-1-1-utf-7",
        "utf-8": "unicode-1-1-utf-8 unknown unknown-8bit",  # The last two declare nothing.
    }.items()
    for label in labels.split()
}
_NO_CHARSET = re.compile("idna|punycode|undefined|.*escape|base64|hex|uu|zlib|bz2|quopri|rot-13")
# Python leaves five bytes of windows-1252 undefined. The standard keeps them as Latin-1 has them.
_WINDOWS_1252 = "".join(bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(256))


def codec(label: str) -> str:
    """Return Python's name for what a label means, or "" if it names no charset."""
    label = label.strip(" \t\"'").lower().removeprefix("x-")
    try:
        name = codecs.lookup(_MEANS.get(label, label)).name
    except (LookupError, ValueError):
        return ""
    return "" if _NO_CHARSET.fullmatch(name) else _MEANS.get(name, name)


def decode(data: bytes, label: str, errors: str = "strict") -> str:
    name = codec(label)
    if not name:
        raise Refused(f"it declares an unknown charset: {label[:40]!r}")
    if name == "cp1252":
        return data.decode("latin-1").translate(_WINDOWS_1252)
    try:
        return data.decode(name, errors)
    except UnicodeError:
        raise Refused(f"its text is not in the charset that it declares: {label[:40]!r}") from None
