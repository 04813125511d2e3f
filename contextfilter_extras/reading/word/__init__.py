# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Word files. Start at `document`."""
