# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A Word equation on one line. Unmarked, a half would read 12, and two cubed 23."""

from __future__ import annotations

from collections.abc import Callable
from xml.etree.ElementTree import Element

from .office import value
from .word_blocks import UNSEEN

_AROUND = {"num": "({})", "den": "({})", "sup": "^({})", "sub": "_({})", "lim": "({})"}
_AROUND |= {"deg": "[{}]", "rad": "√({})", "mr": "[{}]"}
_BETWEEN = {"mr": ", ", "eqArr": "; ", "oMathPara": "\n", "func": " ", "limLow": "_", "limUpp": "^"}


def equation(element: Element, read_run: Callable[[Element], str]) -> str:
    if element.tag == "r":
        return read_run(element)
    children = (child for child in element if child.tag not in UNSEEN)
    parts = [text for child in children if (text := equation(child, read_run))]
    opening, between, closing = _signs(element)
    text = between.join(parts)
    if element.tag in ("acc", "bar") and len(text) > 1:
        text = f"({text})"
    text = opening + text + closing
    return _AROUND.get(element.tag, "{}").format(text) if text else ""


def _signs(element: Element) -> tuple[str, str, str]:
    """Return what is drawn before, between and after the parts of a structure."""

    def setting(name: str, default: str) -> str:
        found = value(element, f"{element.tag}Pr/{name}")
        return default if found is None else found[:6]

    if element.tag == "d":
        return setting("begChr", "("), setting("sepChr", ", "), setting("endChr", ")")
    if element.tag == "f":  # Without a bar it is no division, but a stack, as in n over k.
        return "", "¦" if setting("type", "") == "noBar" else "/", ""
    if element.tag == "nary":  # a sum or an integral
        return setting("chr", "∫"), "", ""
    if element.tag == "acc":
        return "", "", setting("chr", "\u0302")
    if element.tag == "bar":
        return "", "", "\u0305" if setting("pos", "") == "top" else "\u0332"
    if element.tag == "groupChr":  # a brace or an arrow
        return "", "", setting("chr", "⏟")
    return "", _BETWEEN.get(element.tag, ""), ""
