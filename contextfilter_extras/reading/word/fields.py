# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Word's fields. Each is a code, which nobody sees, and then its result."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from ..office.package import is_on, value
from ..office.text import TICKED, UNTICKED, sign


class Field:
    def __init__(self, in_code: bool = False, state: str = "") -> None:
        self.in_code = in_code  # its own, or an outer field's
        self.state = state  # of a box or a drop-down list
        self.code: list[str] = []
        self.has_result = False


def step(fields: list[Field], element: Element) -> str:
    """Take an `instrText` or a `fldChar`. At the end of a field with no result, return one.

    `fields` has the open ones, innermost last. The first stands for the text around them.
    """
    kind = element.get("fldCharType")
    if kind == "begin":
        fields.append(Field(True, _state(element)))
    elif kind == "separate" and len(fields) > 1:  # Even the result of a field in a code is code.
        fields[-1].in_code = fields[-2].in_code
    elif kind == "end" and len(fields) > 1:
        ended = fields.pop()
        return "" if ended.has_result else ended.state or drawn("".join(ended.code))
    else:
        fields[-1].code.append(element.text or "")
    return ""


def _state(start: Element) -> str:
    for box in start.iter("checkBox"):
        return TICKED if is_on(value(box, "checked") or value(box, "default")) else UNTICKED
    for choices in start.iter("ddList"):
        chosen = value(choices, "result") or value(choices, "default") or "0"
        entries = enumerate(choices.findall("listEntry"))
        return "".join(entry.get("val", "") for n, entry in entries if str(n) == chosen)
    return ""


def drawn(code: str) -> str:
    r"""Return what Word draws from a field's code alone.

    >>> drawn(r' SYMBOL 109 \f "Symbol" '), drawn("MACROBUTTON Send Click here"), drawn("XE a")
    ('μ', 'Click here', '')
    """
    if symbol := re.match(r"(?i)\s*SYMBOL\s+(0x[\da-f]{1,6}|\d{1,7})", code):
        font = re.search(r'\\f\s*"([^"]*)', code)
        return sign(int(symbol[1], 16 if "x" in symbol[1].lower() else 10), font[1] if font else "")
    button = re.match(r"(?i)\s*(?:MACRO|GOTO)BUTTON\s+\S+\s(.*)", code)
    return button[1].strip() if button else ""
