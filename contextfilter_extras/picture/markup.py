# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Elements whose text stays text. A string is escaped unless one of these functions made it."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable

from ..core import printable


class Markup(str):
    """What needs no more escaping."""


def join(parts: Iterable[str], separator: str = "") -> Markup:
    return Markup(separator.join(map(escape, parts)))


def escape(text: str) -> Markup:
    """Controls and overrides of direction are spelled out, as they are for a terminal."""
    return text if isinstance(text, Markup) else Markup(html.escape(printable(text)))


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """Write an element. A name such as "p.note" gives it a class.

    >>> tag("p.note", "1 < 2", tag("b", "!"), data_of='"a"')
    '<p class="note" data-of="&quot;a&quot;">1 &lt; 2<b>!</b></p>'
    """
    name, *classes = name.split(".")
    pairs = {"class": " ".join(classes), **attributes} if classes else attributes
    written = (f' {key.replace("_", "-")}="{escape(str(x))}"' for key, x in pairs.items())
    return Markup(f"<{name}{''.join(written)}>{join(children)}</{name}>")


def link(address: str) -> Markup:
    """Only a web address can be followed. Any other scheme might run a script or a program."""
    if re.fullmatch(r"(?i)https?://\S+", address) and address.isprintable():
        return tag("a", address, href=address, rel="noreferrer")
    return tag("bdi", address)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
