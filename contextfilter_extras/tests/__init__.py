# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The package's tests, by module. They need no other package, and no network but loopback."""
