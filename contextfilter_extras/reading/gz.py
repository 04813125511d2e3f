# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A gzip file as the file inside it."""

from __future__ import annotations

import gzip
import io

from .parts import Part, Refused


def read(data: bytes, most: int) -> list[Part]:
    """Unpack in pieces, since the size that a gzip states can be false."""
    content = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as file:
        while piece := file.read(1 << 20):
            content.write(piece)
            if content.tell() > most:
                raise Refused(f"it unpacks to over {most:,} bytes")
    return [Part(content.getvalue())]
