# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Saved pages: what a run read, as JSON Lines."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from .files import Reader
from .walk import SNAPSHOT


def save_pages(reader: Reader, target: Path, paths: list[str]) -> None:
    """Write the whole file or none. Inside the input, mark it, so that the next run skips it."""
    if target.exists() and target.stat()[1:3] in reader.inputs:
        raise ValueError(f"--save-pages would overwrite {target}, which is part of the input")
    lines = [json.dumps(page, ensure_ascii=False) + "\n" for page in reader.pages]
    if any(Path(path).resolve() in target.parents for path in paths):
        lines[0] = SNAPSHOT + lines[0].removeprefix("{")
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with open(draft, "w", encoding="utf-8", errors="backslashreplace") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(lines)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
