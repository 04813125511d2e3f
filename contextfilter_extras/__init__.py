# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""All that goes beyond GPT Researcher's method. It is optional, and vendors by copying."""

__version__ = "0.3.0"
