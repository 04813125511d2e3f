# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""--save-pages: write what was read, and lose nothing by it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator

from ..document import Document
from . import saved
from .foreign import NoProgram
from .one_file import Contents
from .sources import absolute, source_of


def earlier_pages(target: str) -> list[Document]:
    """Return the pages that saving would replace. Raise ValueError if it is any other file."""
    if not os.path.exists(target):
        return []
    with contextlib.suppress(ValueError):
        if os.path.isfile(target):
            with open(target, encoding="utf-8-sig") as file:
                start = file.read(1)
                text = start + file.read() if start == "{" else start
            if not text or saved.is_saved(text):
                return saved.documents_in(text, target)
    raise ValueError(f"--save-pages would overwrite {target}, which is not known as saved pages")


def save_pages(read: list[Contents], target: str) -> None:
    earlier = earlier_pages(target)
    _refuse_input(read, target)
    _refuse_loss(read, earlier)
    if not any(page["raw_content"].strip() for each in read for page in each.documents):
        raise ValueError(f"there is no text to save, so {target} was not written")
    real = os.path.realpath(target)
    try:
        _replace(real, _lines(read, os.path.dirname(real)))
    except OSError as error:  # It would name the draft.
        raise ValueError(f"{target} could not be written: {error.strerror}") from None


def _refuse_input(read: list[Contents], target: str) -> None:
    if os.path.exists(target):
        status = os.stat(target)
        if any(each.documents and os.path.samestat(each.file.stat, status) for each in read):
            raise ValueError(f"--save-pages would overwrite {target}, which is part of the input")


def _refuse_loss(read: list[Contents], earlier: list[Document]) -> None:
    """A converter that is missing, forgotten or broken must not make a file's text vanish."""
    had = {page["url"] for page in earlier} | {page.source.name for page in earlier if page.source}
    for each in read:
        for url, cause in each.unconverted.items():
            if isinstance(cause, NoProgram) or url in had or absolute(url) in had:
                remedy = "nothing was saved; mend that, or --exclude the file"
                raise ValueError(f"the saved pages would lack {url} ({cause}), so {remedy}")


def _lines(read: list[Contents], folder: str) -> Iterator[str]:
    for each in read:
        own = source_of(each.file.name, each.file.stat) if each.documents else None
        for document in each.documents:
            yield saved.write(document, document.source or own, folder)


def _replace(target: str, lines: Iterable[str]) -> None:
    """Write the whole file or none, for its owner alone."""
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name}.{os.urandom(6).hex()}")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
