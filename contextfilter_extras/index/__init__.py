# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What keeps a folder ready for questions: in memory, or in an index file."""
