# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Unwrap gzip, mail, Word and workbook files into text, or into the files that they hold.

This folder stands alone and sends nothing. Only `convert` writes a file or starts a program.

>>> import gzip
>>> unwrap(".gz", gzip.compress(b"Otters eat fish."), 1000)
[Part(content=b'Otters eat fish.', suffix='', title='', attachment='')]
"""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

__version__ = "0.3.0"
__all__ = ["Part", "unwrap"]

# Each is loaded when first needed: `email`, for one, may import `socket`.
_MODULES = {".gz": ".gz", ".eml": ".mail", ".docx": ".word", ".xlsx": ".workbook"}
_MAX_BYTES = 100_000_000


class Part(NamedTuple):
    """Decoded text, or the bytes of a file that is to be read by its own type."""

    content: str | bytes
    suffix: str = ""  # how to read text: ".html", ".md" or ".txt"
    title: str = ""
    attachment: str = ""  # the name of a file; a gzip's content has none


class Refused(ValueError):
    """A cause in our own words, which reads after "NAME was skipped: "."""


def unwrap(suffix: str, data: bytes, most: int) -> list[Part]:
    """Return what a file holds, unpacking and producing at most `most` bytes or characters.

    A damaged, encrypted or oversized file raises ValueError.
    """
    if suffix not in _MODULES:
        raise Refused(f"its suffix is not one of {', '.join(_MODULES)}")
    most = min(most, _MAX_BYTES)
    try:
        parts: list[Part] = import_module(_MODULES[suffix], __name__).read(data, most)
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


def __getattr__(name: str) -> ModuleType:
    """Load `convert`, and `subprocess` with it, only for a caller who asks."""
    if name == "convert":
        return import_module(".convert", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
