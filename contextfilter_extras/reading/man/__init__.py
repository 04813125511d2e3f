# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Manual pages. Start at `macros`."""
