# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Private keys, known by their content wherever they stand in a text.

Only the secret itself goes, so a runbook that shows a key's first line loses nothing. A key in a
binary form, such as DER or PKCS #12, is no text and so is never read.
"""

from __future__ import annotations

import re

from ..document import Document

# Between two lines of a key there may be indentation, quotes, a mail's ">" or an escaped line end.
_GAP = r"(?: \\[nr] | <br[ ]?/?> | &\#\w{2,3}; | [^A-Za-z0-9] ){0,80}"
_LINE = r"[A-Za-z0-9][A-Za-z0-9+/=\\]{27,}"
# A short last line could be a word, so it counts only if the key's closing mark follows.
_LAST_LINES = r"(?: [^A-Za-z0-9]{1,80} [A-Za-z0-9][A-Za-z0-9+/=\\]{0,30} ){1,2}?"
_CLOSING = r"(?= [^A-Za-z0-9]{0,80}? (?: -+[ ]?END[ ] | Private-MAC ) )"
_BODY = rf"{_GAP} ( {_LINE} (?: {_GAP} {_LINE} )* (?: {_CLOSING} | {_LAST_LINES} {_CLOSING} )? )"
_FIELDS = rf"(?: {_GAP} (?:Proc-Type|Version|Comment|Subject): [\s\S]{{0,400}}? )?"

# Words of which a text must have one, since looking for those is many times as fast as the
# pattern; and the pattern, whose group is the secret.
_KINDS = [
    # PEM, OpenSSH, SSH2, PGP and OpenVPN
    (
        ["PRIVATE KEY", "SECRET KEY", "Static key"],
        r"BEGIN[ ][\w ]{0,40}? (?: (?:PRIVATE|SECRET)[ ]KEY (?:[ ]BLOCK)? | Static[ ]key[ ]V1 )"
        + _FIELDS
        + _BODY,
    ),
    # The same in base64 once more, as Kubernetes has it. "PRIVATE KEY" can fall in three ways.
    (
        ["LS0tLS1CRUdJTi"],
        r"""(?<![A-Za-z0-9+/]) ( LS0tLS1CRUdJTi [A-Za-z0-9+/]*?
            (?: UFJJVkFURSBLRV | BSSVZBVEUgS0VZ | QUklWQVRFIEtFW ) [A-Za-z0-9+/=]*
            (?: \s+ [A-Za-z0-9+/=]{28,} )* (?: \s+ [A-Za-z0-9+/]+=+ )? )""",
    ),
    (["Private-Lines"], r"Private-Lines:[ ]\d+" + _BODY),  # PuTTY
    (["untrusted comment"], r"untrusted[ ]comment:.{0,60}secret[ ]key" + _BODY),  # minisign
    (["AGE-SECRET-KEY"], r"( AGE-SECRET-KEY-[A-Z0-9-]{50,} )"),
    # WireGuard and DNSSEC
    (
        ["PrivateKey", "PrivateExponent"],
        r"""(?: Private(?:Key|Exponent) | Prime[12] | Exponent[12] | Coefficient )
            [ ]*[:=][ ]* ( [A-Za-z0-9+/]{42,}=* )""",
    ),
    # What `openssl pkey -text` prints
    (
        ["Private-Key:"],
        r"""(?: priv | privateExponent | prime[12] | exponent[12] | coefficient ):
            ( (?: \s*[0-9a-f]{2}: ){15,} \s*[0-9a-f]{2} )""",
    ),
    (["kty"], r"""\b(?:d|p|q|dp|dq|qi|k) ["']?:[ ]*["']? ( [\w-]{40,} )"""),  # JSON Web Keys
    (["<RSAKeyValue"], r"<(?:D|P|Q|DP|DQ|InverseQ)> ( [A-Za-z0-9+/=]{40,} )"),  # .NET
]
_MARK = "[key left out]"
_ARMOUR = re.compile(
    r"(?m)^(?:-+ ?(?:BEGIN|END) |#|(?:Proc-Type|DEK-Info|Version|Comment|untrusted comment):).*"
)


def blank_keys(text: str) -> str:
    r"""Overwrite each secret, and keep every offset and line.

    >>> blank_keys("PrivateKey = " + "A" * 43 + "=\nPort = 1").split()
    ['PrivateKey', '=', '[key', 'left', 'out]', 'Port', '=', '1']
    """
    for words, pattern in _KINDS:
        if any(word in text for word in words):
            text = re.sub(pattern, _blank, text, flags=re.VERBOSE)
    return text


def _blank(key: re.Match[str]) -> str:
    spaces = re.sub(".", " ", key[1])
    return key[0].removesuffix(key[1]) + spaces.replace(" " * len(_MARK), _MARK, 1)


def remove_keys(document: Document) -> bool:
    """Blank the keys in a document that has just been read. Say whether it had any."""
    blanked, outline = {key: blank_keys(x) for key, x in document.items()}, document.outline
    if blanked == document:
        return False
    # A title is cut short, perhaps before the mark by which a key's last line is known.
    document.update(blanked, title=blanked["title"].partition(_MARK)[0])
    if outline:  # It repeats parts of the text.
        headings = tuple(x._replace(name=blank_keys(x.name)) for x in outline.headings)
        tables = tuple(x._replace(header=blank_keys(x.header)) for x in outline.tables)
        document.outline = outline._replace(headings=headings, tables=tables)
    return True


def is_only_keys(blanked: str) -> bool:
    """Say whether a text is a key's own file, with nothing else to read."""
    rest = _ARMOUR.sub("", blanked).replace(_MARK, "")
    return blanked.startswith("PuTTY-User-Key-File") or not re.search(r"\w", rest)
