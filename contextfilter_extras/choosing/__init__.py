# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Other ways to cut and to rank: sections, contextual mode, rewordings and rerank."""
