# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The words in shapes, charts, SmartArt and pictures, which Word files and workbooks draw alike."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from ..workbook.numbers import show
from .package import Links, Package, find
from .text import Run, aside, join

# Programs put a picture's address or file name, or a mere label, where its description should be.
_NO_DESCRIPTION = re.compile(
    r"(?i)\w+://\S+|.*\.(png|jpe?g|gif|bmp|tiff?|svg|webp|[ew]mf|eps|pdf|pict)|(picture|image) ?\d*"
)


def paragraphs(drawing: Element) -> list[str]:
    texts = (join(map(_run, paragraph)).strip() for paragraph in find([drawing], "p"))
    return list(filter(None, texts))


def _run(run: Element) -> Run:
    text = "\n" if run.tag == "br" else "".join(item.text or "" for item in run.iter("t"))
    look = next(run.iterfind("rPr"), Element("rPr"))
    font = "".join(latin.get("typeface", "") for latin in look.findall("latin"))
    position = {"0": "", "-": "subscript"}.get(look.get("baseline", "0")[:1], "superscript")
    return Run(text, look.get("strike", "noStrike") != "noStrike", position, font)


def description(drawing: Element) -> str:
    """Return the first alt text in a drawing."""
    for element in drawing.iter():
        for name in ("descr", "title") if element.tag in ("docPr", "cNvPr") else ("alt",):
            text = " ".join(element.get(name, "").split())
            if text and not _NO_DESCRIPTION.fullmatch(text):
                return text
    return ""


def linked(package: Package, links: Links, reference: Element, with_values: bool) -> list[str]:
    """Return the lines of the chart or the SmartArt that a `chart` or a `relIds` stands for."""
    held = package.held.used
    tree = package.xml(links.get(reference.get("dm") or reference.get("id", "")))
    package.held.used = held
    if reference.tag == "relIds":
        return paragraphs(tree)
    titles = [_stored(title) for title in find([tree], "title")]
    series = [_series(item, with_values) for item in find([tree], "ser")]
    lines = dict.fromkeys(filter(None, paragraphs(tree) + titles + series))
    return [aside("Chart", "; ".join(lines))] if lines else []


def _stored(element: Element) -> str:
    """Return the copy that a chart keeps of the cells that it names."""
    return " ".join(" ".join(item.text or "" for item in element.iter("v")).split())


def _series(series: Element, with_values: bool) -> str:
    name = " ".join(map(_stored, series.findall("tx")))
    labels, values = _points(series, "cat", "xVal"), _points(series, "val", "yVal")
    pairs = [f"{labels[n]} = {text}" if n in labels else text for n, text in values.items()]
    return f"{name} ({', '.join(pairs)})".strip() if pairs and with_values else name


def _points(series: Element, *tags: str) -> dict[str, str]:
    points: dict[str, str] = {}
    for axis in (child for child in series if child.tag in tags):
        code = axis.findtext(".//formatCode")
        for point in axis.iter("pt"):  # Labels may come in several levels, the innermost first.
            text, index = point.findtext("v", ""), point.get("idx", "")
            if code is not None and re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", text):
                text = show(text, code, False)
            points[index] = f"{text} {points.get(index, '')[:255]}".strip()
    return points
