# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Private keys, known by their content wherever they stand in a text.

Only the secret itself goes, so a runbook that shows a key's first line loses nothing. A key in a
binary form, such as DER or PKCS #12, is no text and so is never read, unless it is in base64.
"""

from __future__ import annotations

import binascii
import re
from collections.abc import Iterator

from ..document import Document
from ..guessing.code import rewrite

_OPENING = re.compile(
    r"""BEGIN[ ][\w ]{0,40}? (?: (?:PRIVATE|SECRET)[ ]KEY | Static[ ]key[ ]V1 )    # PEM and its kin
    | Private-Lines:[ ]\d+ | untrusted[ ]comment:.{0,60}secret[ ]key    # PuTTY and minisign""",
    re.VERBOSE,
)
# Anything may stand between a key's lines, such as a log's time, but not another mark.
_GAP = r"(?s: (?! BEGIN[ ] | -[ ]?END[ ] | Private-[LM] | untrusted ) . ){0,500}?"
_DIGIT = r"[A-Za-z0-9+/=\\]"  # of base64, or of an escape
_LINE = rf"(?={_DIGIT}{{28}}) (?= {_DIGIT}{{56}} | {_DIGIT}{{0,56}}\d ) {_DIGIT}+"  # no long word
_NEXT_LINES = re.compile(rf"({_GAP}) ( {_LINE} (?: \W{{1,80}} {_LINE} )* )", re.VERBOSE)
# A short last line could be a word, so it counts only if the key's closing mark follows.
_REST = re.compile(rf"{_GAP} (?= -{{1,5}}[ ]?END[ ] | Private-MAC )", re.VERBOSE)
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/]{28,}=*")
_BASE64 = re.compile(
    r"""(?<![A-Za-z0-9+/]) [A-Za-z0-9+/]{56,}=*
    (?: (?<![A-Za-z0-9+/]{81}) (?<!=) (?s:.{1,200}?) [A-Za-z0-9+/]{28,}=* )*    # if it is wrapped
    """,
    re.VERBOSE,
)
_BINARY = re.compile(
    r"""openssh-key-v1
    | 0 (?:\x82..|\x81?.) \x02\x01 (?:\0[0\x02]|\x01\x04|\x030)    # PKCS 1, 8 and 12, and SEC 1
    | (?:\x94.|\x95..|\xc5..?) \x04 .... [\x01\x11\x13\x16\x1b]      # OpenPGP""",
    re.VERBOSE | re.DOTALL,
)

# Each pattern's group is the secret. A text must have one of the words before it, since looking
# for those is many times as fast.
_KINDS = {
    "private-key": r"""private-key \s*\( ( (?: (?:\n\#[ ]|[^\#]){0,200}
        \# [0-9A-F\n] (?:\n\#[ ]|[^\#]){0,9000} \# )+ )     # GnuPG's agent, also in a comment""",
    "AGE-SECRET-KEY": r"( AGE-SECRET-KEY-[A-Z0-9-]{50,} )",
    "PrivateKey PrivateExponent": r"""
        (?: Private(?:Key|Exponent) | Prime[12] | Exponent[12] | Coefficient )
        [ ]*[:=][ ]* ( [A-Za-z0-9+/]{42,}=* )               # WireGuard and DNSSEC""",
    "Private-Key:": r"""(?: priv | privateExponent | prime[12] | exponent[12] | coefficient ):
        ( (?: \s*[0-9a-f]{2}: ){15,} \s*[0-9a-f]{2} )       # what `openssl pkey -text` prints""",
    "kty": r"""\b(?:d|p|q|dp|dq|qi|k) [\\"' ]* [:=][>\\"'\s]*
        ( [\w-]{22,} (?:\s+[\w-]{40,})* )                   # JSON Web Keys""",
    "<RSAKeyValue": r"<(?:D|P|Q|DP|DQ|InverseQ)> ( [A-Za-z0-9+/=]{40,} )  # .NET",
}
_MARK = "[key left out]"
_ARMOUR = re.compile(
    r"(?m)^(?:-+ ?(?:BEGIN|END) |#|(?:Proc-Type|DEK-Info|Version|Comment|untrusted comment):).*"
)


def blank_keys(text: str) -> str:
    r"""Overwrite each secret, and keep every offset and line.

    >>> blank_keys("PrivateKey = " + "A" * 43 + "=\nPort = 1").split()
    ['PrivateKey', '=', '[key', 'left', 'out]', 'Port', '=', '1']
    """
    return rewrite(text, sorted(_secrets(text)), _blank)


def _blank(secret: str) -> str:
    return re.sub(".", " ", secret).replace(" " * len(_MARK), _MARK, 1)


def _secrets(text: str) -> Iterator[tuple[int, int]]:
    if any(word in text for word in ("BEGIN ", "Private-Lines", "untrusted comment")):
        yield from _armoured(text)
    for words, pattern in _KINDS.items():
        if any(word in text for word in words.split()):
            yield from (key.span(1) for key in re.finditer(pattern, text, re.VERBOSE))
    for block in _BASE64.finditer(text):
        lines = _BASE64_LINE.findall(block[0])
        # What stands before a line may look like base64 too, as a diff's "+" does.
        for digits in {"".join(lines), "".join(line[len(line) % 4 :] for line in lines)}:
            digits = digits.replace("=", "")
            decoded = binascii.a2b_base64(digits[: len(digits) // 4 * 4]).decode("latin-1")
            if _BINARY.match(decoded) or any(_secrets(decoded)):
                yield from (x.span() for x in _BASE64_LINE.finditer(text, *block.span()))


def _armoured(text: str) -> Iterator[tuple[int, int]]:
    at = 0
    while opening := _OPENING.search(text, at):
        at, found = opening.end(), []
        while lines := _NEXT_LINES.match(text, at):
            found.append(lines)
            at = lines.end()
        if found and (rest := _REST.match(text, at)):
            yield found[0].start(2), rest.end()
        elif found[1:] or any(len(x[2]) > 100 or not re.search(r"\w", x[1]) for x in found):
            yield from (lines.span(2) for lines in found)  # A lone checksum in prose is no key.


def remove_keys(documents: list[Document]) -> bool:
    """Blank the keys in a file's documents, and say if it had any. One may span several records."""
    has_keys, outlines = False, [document.outline for document in documents]
    for field in "url", "title", "raw_content":
        text = "\n".join(document[field] for document in documents)
        if (blanked := blank_keys(text)) != text:
            has_keys, start = True, 0
            for document in documents:
                document[field] = blanked[start : start + len(document[field])]
                start += len(document[field]) + 1
    for document, outline in zip(documents, outlines) if has_keys else ():
        # A title is cut short, perhaps before the mark by which a key's last line is known.
        document["title"] = document["title"].partition(_MARK)[0]
        if outline:  # It repeats parts of the text.
            headings = tuple(x._replace(name=blank_keys(x.name)) for x in outline.headings)
            tables = tuple(x._replace(header=blank_keys(x.header)) for x in outline.tables)
            document.outline = outline._replace(headings=headings, tables=tables)
    return has_keys


def is_only_keys(blanked: str) -> bool:
    """Say whether a text is a key's own file, with nothing else to read."""
    rest = _ARMOUR.sub("", blanked).replace(_MARK, "")
    return blanked.startswith("PuTTY-User-Key-File") or not re.search(r"\w", rest)
