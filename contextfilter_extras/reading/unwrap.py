# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Unwrap gzip, mail, Word and workbook files into text, or into the files that they hold.

>>> import gzip
>>> unwrap(".gz", gzip.compress(b"Otters eat fish."), 1000)[0].content
b'Otters eat fish.'
"""

from __future__ import annotations

import gzip
import io
from importlib import import_module

from .parts import Part, Refused

# Each is loaded when first needed: `email`, for one, may import `socket`.
_MODULES = {".eml": ".mail.message"}
_MODULES |= dict.fromkeys([".docx", ".docm", ".dotx", ".dotm"], ".word.document")
_MODULES |= dict.fromkeys([".xlsx", ".xlsm", ".xltx", ".xltm"], ".workbook.book")
WRAPPED = ".gz", *_MODULES
_MAX_BYTES = 100_000_000


def unwrap(suffix: str, data: bytes, most: int, charset: str = "") -> list[Part]:
    """Return what a file holds, unpacking and producing at most `most` bytes or characters.

    A damaged, encrypted or oversized file raises ValueError. `charset` replaces a mail's labels.
    """
    if suffix not in WRAPPED:
        raise Refused(f"its suffix is not one of {', '.join(WRAPPED)}")
    most = min(most, _MAX_BYTES)
    try:
        read = _gunzip if suffix == ".gz" else import_module(_MODULES[suffix], __spec__.parent).read
        parts: list[Part] = read(data, most, charset) if suffix == ".eml" else read(data, most)
    except Refused:
        raise
    except ImportError as error:
        raise Refused(f"reading it needs the module {error.name}") from None
    except MemoryError:
        raise Refused("it is too large for the memory there is") from None
    except Exception as error:  # The standard parsers raise a dozen types on bad input.
        raise Refused(f"it is damaged, or is not a {suffix} file") from error
    if sum(len(part.content) for part in parts) > most:
        raise Refused(f"it unpacks to over {most:,} bytes")
    return parts


def _gunzip(data: bytes, most: int) -> list[Part]:
    """Unpack in pieces, since the size that a gzip states can be false."""
    content = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as file:
        while piece := file.read(1 << 20):
            content.write(piece)
            if content.tell() > most:
                raise Refused(f"it unpacks to over {most:,} bytes")
    return [Part(content.getvalue())]
