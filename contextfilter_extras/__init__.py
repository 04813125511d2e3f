# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""All that goes beyond GPT Researcher's method. It is optional, and vendors by copying."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.5.0"
__all__ = ["Folder", "to_html"]

_MODULE_OF = {"Folder": ".folder.api", "to_html": ".picture.page"}

if TYPE_CHECKING:
    from .folder.api import Folder
    from .picture.page import to_html
else:

    def __getattr__(name):
        """Load a public name when it is asked for, so that importing the package costs little."""
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULE_OF[name], __name__), name)
