# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A selection as one web page: a bar for each chunk, and a threshold that can be moved."""
