# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A document: a page that we read ourselves, and so know more about than its text."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from .outline import Outline

if TYPE_CHECKING:
    from .reading.sources import Source


class Document(dict[str, str]):
    """It is, equals and prints as a dict of `url`, `title` and `raw_content`.

    By default it is read whole, and cut by its outline. Pickles hold this class and its fields.
    """

    path = ""  # of its file, below the folder that was named; these names are searched too
    file = ""  # the name of its file, if its URL starts with that
    is_found = False  # in a folder, and not named outright. So it is sent only for a reason.
    remark = ""  # what each of its records must add to its title
    # What to put between the URL and a line's number, if the text's lines are those of the file.
    line_mark = ""
    source: Source | None = None  # of a page that was saved: its file, as that was then
    _outline: Outline | None = None
    _outlined = ""  # the text that the outline is of

    @property
    def outline(self) -> Outline | None:
        """What its reader stated. None if it stated nothing, or if the text has been replaced."""
        return self._outline if self._outlined == self.get("raw_content") else None

    @outline.setter
    def outline(self, outline: Outline | None) -> None:
        self._outline, self._outlined = outline, self["raw_content"]

    def copy(self) -> Document:
        return copy.copy(self)
