# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Patterns that find headings, code and tables in a text that came without its outline."""
