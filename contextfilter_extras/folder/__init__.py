# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What serves any `Folder`, with or without an index: its files, their changes, its vectors."""
