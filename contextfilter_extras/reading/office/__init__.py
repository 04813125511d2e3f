# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What Word files and workbooks share. Start at `package`."""
