# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A Word equation on one line. Unmarked, a half would read 12, and two cubed 23."""

from __future__ import annotations

from collections.abc import Callable
from xml.etree.ElementTree import Element

from ..office.package import UNSEEN, value

_AROUND = {"num": "({})", "den": "({})", "sup": "^({})", "sub": "_({})", "lim": "({})"}
_AROUND |= {"deg": "[{}]", "rad": "√({})", "mr": "[{}]"}
_BETWEEN = {"mr": ", ", "eqArr": "; ", "oMathPara": "\n", "func": " ", "limLow": "_", "limUpp": "^"}
# What is drawn before and after the parts of a structure: its setting, and the default.
_BEFORE = {"d": ("begChr", "("), "nary": ("chr", "∫")}
_AFTER = {"d": ("endChr", ")"), "acc": ("chr", "\u0302"), "groupChr": ("chr", "⏟")}


def equation(element: Element, read_run: Callable[[Element], str]) -> str:
    def setting(name: str = "", default: str = "") -> str:
        found = value(element, f"{tag}Pr/{name}")
        return default if found is None else found[:6]

    tag = element.tag
    if tag == "r":
        return read_run(element)
    between = setting("sepChr", ", ") if tag == "d" else _BETWEEN.get(tag, "")
    if tag == "f":  # Without a bar it is no division, but a stack, as in n over k.
        between = "¦" if setting("type") == "noBar" else "/"
    parts = (equation(child, read_run) for child in element if child.tag not in UNSEEN)
    text = between.join(filter(None, parts))
    if tag in ("acc", "bar") and len(text) > 1:
        text = f"({text})"
    if tag == "bar":
        text += "\u0305" if setting("pos") == "top" else "\u0332"
    text = setting(*_BEFORE.get(tag, ())) + text + setting(*_AFTER.get(tag, ()))
    return _AROUND.get(tag, "{}").format(text) if text else ""
