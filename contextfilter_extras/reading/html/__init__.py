# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Web pages. Start at `page`."""
