# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Workbooks. Start at `book`."""
