# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""All that goes beyond GPT Researcher's method. It is optional, and vendors by copying."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .folder import Folder

__version__ = "0.3.0"
__all__ = ["Folder"]


def __getattr__(name: str) -> object:
    """Load a public name only when it is asked for."""
    if name == "Folder":
        from .folder import Folder

        return Folder
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
