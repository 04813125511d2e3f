# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""From paths to pages: the walk through a folder, a module for each format, and converters."""
