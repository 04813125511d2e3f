# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""MathML as a line of text, such as 1/2, x^2 or √(a+b)."""

from __future__ import annotations

import re

from .tree import Node

# How each element joins its parts, once every part of several terms is in brackets.
_FORMS = {
    "mfrac": "{}/{}",
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "mover": "{}^{}",
    "munder": "{}_{}",
    "munderover": "{}_{}^{}",
    "mroot": "{}^(1/{})",
}
_AROUND = {"msqrt": "√({})", "mtable": "[{}]", "mphantom": ""}
_BETWEEN = {"mtable": "; ", "mtr": ", ", "mlabeledtr": ", ", "mmultiscripts": " "}
_ONE_TERM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+|\W|\([^()]*\)")
_INVISIBLE = dict.fromkeys(range(0x2061, 0x2065), " ")  # "times", "applied to" and the like


def formula(node: Node) -> str:
    return " ".join((_text(node) or node.attrs.get("alttext", "")).translate(_INVISIBLE).split())


def _text(node: Node | str) -> str:
    if isinstance(node, str):
        return node
    tag = node.tag.rpartition(":")[2]
    parts = [_text(child) for child in node.children if isinstance(child, Node) or child.strip()]
    if tag in ("semantics", "maction"):  # The rest are copies.
        del parts[1:]
    if tag in _FORMS and len(parts) == _FORMS[tag].count("{}"):
        return _built(tag, node, parts)
    if tag == "mfenced":
        inside = (node.attrs.get("separators", ",")[:1] or " ").join(parts)
        return node.attrs.get("open", "(") + inside + node.attrs.get("close", ")")
    text = _BETWEEN[tag].join(parts) if tag in _BETWEEN else _in_a_row(parts)
    return _AROUND.get(tag, "{}").format(text)


def _built(tag: str, node: Node, parts: list[str]) -> str:
    terms = [part if _ONE_TERM.fullmatch(part) else f"({part})" for part in map(str.strip, parts)]
    has_no_bar = re.fullmatch(r"0[a-z]*", node.attrs.get("linethickness", ""))
    return ("{}; {}" if has_no_bar else _FORMS[tag]).format(*terms) + " "


def _in_a_row(parts: list[str]) -> str:
    """Keep figures and words apart, or 2 and 1/2 would read as 21/2."""
    row: list[str] = []
    for part in filter(None, parts):
        if row and row[-1][-1].isalnum() and part[0].isalnum():
            row.append(" ")
        elif row and not part[0].isalnum() and part[0] not in "([√":
            row[-1] = row[-1].rstrip(" ")
        row.append(part)
    return "".join(row)
