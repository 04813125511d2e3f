# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Unwrap gzip, mail, Word and workbook files into text, or into the files that they hold.

>>> import gzip
>>> unwrap(".gz", gzip.compress(b"Otters eat fish."), 1000)[0].content
b'Otters eat fish.'
"""

from __future__ import annotations

from importlib import import_module

from .parts import Part, Refused

# Each is loaded when first needed: `email`, for one, may import `socket`.
MODULES = {".gz": ".gz", ".eml": ".mail"}
MODULES |= dict.fromkeys([".docx", ".docm", ".dotx", ".dotm"], ".word")
MODULES |= dict.fromkeys([".xlsx", ".xlsm", ".xltx", ".xltm"], ".workbook")
_MAX_BYTES = 100_000_000


def unwrap(suffix: str, data: bytes, most: int) -> list[Part]:
    """Return what a file holds, unpacking and producing at most `most` bytes or characters.

    A damaged, encrypted or oversized file raises ValueError.
    """
    if suffix not in MODULES:
        raise Refused(f"its suffix is not one of {', '.join(MODULES)}")
    most = min(most, _MAX_BYTES)
    try:
        parts: list[Part] = import_module(MODULES[suffix], __spec__.parent).read(data, most)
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
