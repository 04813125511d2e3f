# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A folder's index in SQLite. It supplies the data of the usual steps, and ranks nothing."""
