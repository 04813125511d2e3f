# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Fill page.html with a selection. The page shows the run as it stands; page.js moves the cut."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import pkgutil
import re
from string import Template

from ..core import Passage, Selection, Settings, shorten
from .axis import Axis, axis_of, figure
from .bars import Bar, Bars, bars_of
from .chunk import opened
from .cuts import Cut, by_rank, by_threshold
from .marks import Marker
from .markup import Markup, counted, escape, join, tag
from .verdicts import DROPPED, KEPT

_NOTES_IN_VIEW = 3  # of one kind
_FILE_CHARS = 40


def to_html(selection: Selection) -> str:
    """Return the decision as one web page that stands alone. It holds dropped text too.

    The page is in ASCII, so it can be written in any usual encoding.
    """
    if not isinstance(selection, Selection):
        kind = type(selection).__name__
        raise ValueError(f"to_html needs a Selection, as select_passages returns, not {kind}")
    bars = bars_of(selection)
    axis = axis_of(selection, list(bars.scores.values()))
    cuts = by_threshold(selection, bars, axis)
    run, files, script = cuts[axis.run], _files(bars.drawn), _read("page.js")
    fields = {
        "title": shorten(selection.query, 100),
        "question": selection.query,
        "about": _about(selection, bars),
        "notes": _notes(selection),
        "kept": run.kept,
        "size": run.size,
        "passages": counted(len(selection.passages), "passage"),
        "caveat": _caveat(selection),
        "ranked": "ranked" if axis.stops else "unranked",
        "cut": axis.stops[axis.run].label if axis.stops else "Nothing was ranked: there is no cut",
        "line": str(axis.stops[axis.run].at) if axis.stops else "0",
        "low": figure(axis.low),
        "high": figure(axis.high),
        "rows": _rows(selection, bars.drawn, run, files, axis),
        "strips": _strips(selection, bars.drawn, run, files),
        "style": Markup(_read("page.css")),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": _data(axis, cuts, by_rank(bars) if axis.stops else []),
    }
    page = Template(_read("page.html")).substitute({k: escape(x) for k, x in fields.items()})
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _read(name: str) -> str:
    data = pkgutil.get_data(__name__, name) or b""  # It also reads from a zipped package.
    return data.decode("ascii").replace("\r\n", "\n")


def _about(selection: Selection, bars: Bars) -> Markup:
    decision = selection.decision
    total = len(decision.kept if decision else selection.passages) + selection.dropped_count
    size = f"{counted(total, 'chunk')} · {counted(selection.input_chars, 'character')} in"
    lines = [tag("p", f"Mode {selection.mode} · {size}")]
    for text, weight in selection.also:
        lines.append(tag("p", f"Also, with weight {weight:.2f}: ", tag("bdi", text)))
    if selection.unmatched:
        lines.append(tag("p", "No page holds: ", tag("bdi", ", ".join(selection.unmatched))))
    if len(bars.drawn) < total:
        drawn = f"Only {len(bars.drawn):,} of the {total:,} chunks are drawn"
        lines.append(tag("p", f"{drawn}, so the search and the strips cover just those."))
    if not decision:
        lacks = "its settings and the chunks within a passage. A strip ends with its last chunk"
        lines.append(tag("p", f"This selection was stored or copied, so it lacks {lacks}."))
    return join(lines)


def _notes(selection: Selection) -> Markup:
    """List every note. Many of one kind are folded, so that they hide no other."""
    by_code: dict[str, list[Markup]] = {}
    for note in dict.fromkeys(selection.notes):
        by_code.setdefault(note.code, []).append(tag("p", tag("b", note.code), " ", note.message))
    items = []
    for lines in by_code.values():
        rest = lines[_NOTES_IN_VIEW:]
        more = [tag("details", tag("summary", f"Show {len(rest):,} more"), *rest)] if rest else []
        items.append(tag("li", *lines[:_NOTES_IN_VIEW], *more))
    return join(items)


def _caveat(selection: Selection) -> str:
    """Say how another threshold's cut came about."""
    if not selection.decision:
        return "Only the scores are compared: no follow-ups, no limit, and perhaps over the budget."
    said = "The filter chose again, with the run's scores and follow-ups"
    if budget := selection.decision.query.index.settings.budget:
        return f"{said}, and the settings' budget of {budget:,}."
    if any(note.code == "over_budget" for note in selection.notes):  # One call had its own.
        return f"{said}. The run's budget is not in its settings, so this may be over the budget."
    return f"{said}, and no budget."


def _files(bars: list[Bar]) -> dict[int, str]:
    """Name each page by its URL, less the folder that all share. A long name keeps its end."""
    urls = {bar.chunk.page_index: bar.chunk.url for bar in bars}
    shared = re.sub(r"[^/\\]*\Z", "", os.path.commonprefix([*filter(None, urls.values())]))
    names = {i: url[len(shared) :] or url or f"page {i}" for i, url in urls.items()}
    return {i: x if len(x) <= _FILE_CHARS else f"…{x[-_FILE_CHARS:]}" for i, x in names.items()}


def _rows(
    selection: Selection, bars: list[Bar], run: Cut, files: dict[int, str], axis: Axis
) -> Markup:
    settings = selection.decision.query.index.settings if selection.decision else Settings()
    marker, rows, is_past_limit = Marker(settings.tokenize), [], False
    for bar, verdict in zip(bars, run.verdicts):
        chunk, score = bar.chunk, bar.chunk.score
        width = 0 if score is None else axis.place(score)
        parts = chunk.signals if selection.mode == "hybrid" else ()
        summary = tag(
            "summary",
            tag("span.rank", f"{bar.rank:,}"),
            tag("span.name", tag("bdi", _heading(chunk))),
            tag("small.file", tag("bdi", files[chunk.page_index]), " ", tag("bdi", chunk.title)),
            tag("span.track", tag("span.bar", style=f"--width:{width}") if width else ""),
            tag("span.score", "–" if score is None else figure(score), title=score or ""),
            tag("span.word", verdict.word),
            tag("small.parts", " + ".join(f"{x.name} {x.contribution:.2f}" for x in parts)),
        )
        is_past_limit |= verdict in (DROPPED["budget"], DROPPED["max_passages"])
        fate = _fate(chunk, selection.passages) if verdict.look == "kept" else ""
        if is_past_limit and verdict == KEPT["score"]:
            fate += " It passed better chunks, as a follow-up, a wording's best or one that fitted."
        why = tag("p.why", tag("span", verdict.why), tag("span.of-run", fate))
        inside = tag("div.opened", why, opened(bar, selection, marker))
        place = f"{chunk.page_index}:{chunk.start}"
        rows.append(tag("details.row", summary, inside, data_look=verdict.look, data_place=place))
    return join(rows, "\n")


def _heading(chunk: Passage) -> str:
    """Return what tells a chunk from the others of its page: its heading, or its first words."""
    return str(chunk.section[-1]) if chunk.section else " ".join(chunk.text[:100].split())


def _fate(chunk: Passage, passages: list[Passage]) -> str:
    """Say where in the run's context a kept chunk went."""
    for number, p in enumerate(passages, 1):
        if p.page_index == chunk.page_index and p.start <= chunk.start < p.end:
            if p.end < chunk.end:
                return f" The budget holds only {p.end - chunk.start:,} of its characters."
            joined = "" if p.text == chunk.text else "joined into "
            return f" It is {joined}passage {number:,} of the context."
    return ""


def _strips(selection: Selection, bars: list[Bar], run: Cut, files: dict[int, str]) -> Markup:
    """Draw each page that has a bar, in the order of their best."""
    kept_ends = {(p.page_index, p.start): p.end for p in selection.passages}
    stretches: dict[int, list[Markup]] = {page: [] for page in files}
    for n, (bar, verdict) in enumerate(zip(bars, run.verdicts)):
        page, start, length = bar.chunk.page_index, bar.chunk.start, bar.page_length or 1
        end = min(bar.chunk.end, kept_ends.get((page, start), length))  # The budget may shorten it.
        style = f"--start:{start / length:.4f};--end:{end / length:.4f}"
        stretch = tag("span.stretch", id=f"at-{n}", data_look=verdict.look, style=style)
        stretches[page].append(stretch)
    items = []
    for page, bar in {bar.chunk.page_index: bar for bar in bars}.items():
        parts, size = stretches[page], f"{bar.page_length:,}"
        if bar.page_used < bar.page_length:
            parts.append(tag("span.capped", style=f"--start:{bar.page_used / bar.page_length:.4f}"))
            size = f"{bar.page_used:,} of {size}"
        name = tag("bdi", files[page], title=bar.chunk.url)
        items.append(tag("li", name, tag("small", size), tag("div.strip", *parts)))
    return join(items, "\n")


def _data(axis: Axis, thresholds: list[Cut], ranks: list[Cut]) -> Markup:
    """Write what the script needs. None of it is text from a page or from the question."""
    numbers = {verdict: n for n, verdict in enumerate([*KEPT.values(), *DROPPED.values()])}

    def written(cut: Cut) -> dict[str, object]:
        return cut._asdict() | {"verdicts": [numbers[verdict] for verdict in cut.verdicts]}

    data = {
        "stops": [{"at": x.at, "label": x.label, "setting": x.setting} for x in axis.stops],
        "runStop": axis.run,
        "byThreshold": list(map(written, thresholds)),
        "byRank": list(map(written, ranks)),
        "verdicts": [verdict._asdict() for verdict in numbers],
    }
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))
