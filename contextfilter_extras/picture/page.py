# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Fill page.html with a selection. The page shows the run as it stands; page.js moves the cut."""

from __future__ import annotations

import base64
import hashlib
import json
import pkgutil
import re
from string import Template

from ..core import Passage, Selection, shorten, tokenize
from .axis import Axis, axis_of, figure
from .bars import Bar, Bars, bars_of
from .chunk import opened
from .marks import Marker
from .markup import Markup, counted, escape, join, tag
from .verdicts import VERDICTS, fate, verdict_of_run


def to_html(selection: Selection) -> str:
    """Return the decision as one web page that stands alone. It holds dropped text too.

    The page is in ASCII, so it can be written in any usual encoding.
    """
    if not isinstance(selection, Selection):
        kind = type(selection).__name__
        raise ValueError(f"to_html needs a Selection, as select_passages returns, not {kind}")
    bars = bars_of(selection)
    drawn = bars.best + bars.later
    axis = axis_of(selection, [bar.chunk.score for bar in drawn if bar.chunk.score is not None])
    verdicts = [verdict_of_run(bar, selection, axis) for bar in drawn]
    script = _read("page.js")
    fields = {
        "title": shorten(selection.query, 100),
        "question": selection.query,
        "about": _about(selection, bars),
        "caveat": _caveat(selection),
        "notes": _notes(selection, bars),
        "rows": _rows(drawn, verdicts, selection, axis),
        "strips": _strips(drawn, verdicts),
        "style": Markup(_read("page.css")),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": _data(selection, bars, verdicts, axis),
        **_summary(selection, bars, axis),
    }
    page = Template(_read("page.html")).substitute({k: escape(x) for k, x in fields.items()})
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _read(name: str) -> str:
    data = pkgutil.get_data(__name__, name) or b""  # It also reads from a zipped package.
    return data.decode("ascii").replace("\r\n", "\n")


def _about(selection: Selection, bars: Bars) -> Markup:
    size = f"{counted(bars.chunks, 'chunk')} · {counted(selection.input_chars, 'character')} in"
    lines = [tag("p", f"Mode {selection.mode} · {size}")]
    for text, weight in selection.also:
        lines.append(tag("p", f"Also, with weight {weight:.2f}: ", tag("bdi", text)))
    if selection.unmatched:
        lines.append(tag("p", "No page holds: ", tag("bdi", ", ".join(selection.unmatched))))
    return join(lines)


def _notes(selection: Selection, bars: Bars) -> Markup:
    """List the run's notes, and what the picture lacks. Many notes of one kind fold into one."""
    messages: dict[str, list[str]] = {}
    for note in selection.notes:
        messages.setdefault(note.code, []).append(note.message)
    items = []
    for code, (first, *others) in messages.items():
        more = f"and {len(others):,} more of this kind" if others[1:] else "".join(others)
        items.append(tag("li", tag("b", code), " ", "; ".join(filter(None, [first, more]))))
    if len(bars.best) < bars.chunks:
        drawn = f"Of {bars.chunks:,} chunks, only {len(bars.best + bars.later):,} are drawn"
        which = "the best, with a few copies of each at most, and some that the run chose"
        items.append(tag("li", f"{drawn}: {which}. The slider and strips cover those."))
    if not selection.decision:
        lacks = (
            "This selection was stored or copied, so it lacks its run's settings, the pages' "
            "lengths, what the cap cut off, the scores of copies, and the chunks within a "
            "joined passage. Each strip ends with its page's last chunk."
        )
        items.append(tag("li", lacks))
    return join(items)


def _summary(selection: Selection, bars: Bars, axis: Axis) -> dict[str, str]:
    passages = len(selection.passages)
    joined = f", joined into {counted(passages, 'passage')}" if passages != bars.kept else ""
    ranked = bool(axis.stops)
    return {
        "kept": counted(bars.kept, "chunk"),
        "size": counted(len(selection.context), "character"),
        "status": f"This is the run's own selection{joined}.",
        "cut": axis.stops[axis.run].label if ranked else "Nothing was ranked, so there is no cut",
        "line": str(axis.stops[axis.run].at) if ranked else "0",
        "ranked": "ranked" if ranked else "unranked",
        "low": figure(axis.low),
        "high": figure(axis.high),
    }


def _rows(bars: list[Bar], verdicts: list[str], selection: Selection, axis: Axis) -> Markup:
    decision = selection.decision
    wordings = [selection.query, *(text for text, _ in selection.also)]
    marker = Marker(decision.query.index.settings.tokenize if decision else tokenize, wordings)
    rows = []
    for number, (bar, key) in enumerate(zip(bars, verdicts)):
        chunk, verdict = bar.chunk, VERDICTS[key]
        exact = "no score" if chunk.score is None else chunk.score
        width = 0 if chunk.score is None else axis.place(chunk.score)
        summary = tag(
            "summary",
            tag("span.rank", f"{bar.rank:,}"),
            tag("span.name", tag("bdi", _page_name(chunk)), " ", tag("bdi.hint", _hint(chunk))),
            tag("span.track", tag("span.bar", style=f"--width:{width}") if width else ""),
            tag("span.score", "–" if chunk.score is None else figure(chunk.score), title=exact),
            tag("span.word", verdict.word),
        )
        why = tag("p.why", tag("span", verdict.why), tag("span.of-run", fate(bar, bars, selection)))
        row = tag(
            "details.row",
            summary,
            tag("div.opened", why, opened(bar, selection, marker)),
            id=f"chunk-{number}",
            data_look=verdict.look,
            data_place=f"{chunk.page_index}:{chunk.start}",
        )
        rows.append(row)
    return join(rows, "\n")


def _page_name(chunk: Passage) -> str:
    file = re.split(r"[/\\]", chunk.url)[-1]
    return str(chunk.title or file or chunk.url or f"page {chunk.page_index}")


def _hint(chunk: Passage) -> str:
    """Return what tells a chunk from the others of its page: its heading, or its first words."""
    if chunk.section and chunk.section[-1] != chunk.title:
        return str(chunk.section[-1])
    return " ".join(chunk.text[:100].split())


def _strips(bars: list[Bar], verdicts: list[str]) -> Markup:
    """Draw each page that has a bar, in the order of their best."""
    by_page: dict[int, list[int]] = {}
    for number, bar in enumerate(bars):
        by_page.setdefault(bar.chunk.page_index, []).append(number)
    items = []
    for numbers in by_page.values():
        chunk, (length, used, _) = bars[numbers[0]].chunk, bars[numbers[0]].strip
        parts = [_stretch(bars[n], n, VERDICTS[verdicts[n]].look) for n in numbers]
        size = f"{length:,}"
        if used < length:
            parts.append(tag("span.capped", style=f"--start:{used / length:.4f}"))
            size = f"{used:,} of {size}"
        name = tag("bdi", _page_name(chunk), title=chunk.url)
        items.append(tag("li", name, tag("small", size), tag("div.strip", *parts)))
    return join(items, "\n")


def _stretch(bar: Bar, number: int, look: str) -> Markup:
    start, length = bar.chunk.start, bar.strip.length or 1
    places = {"start": start, "end": bar.chunk.end, "kept-end": bar.kept_end}
    style = ";".join(f"--{name}:{place / length:.4f}" for name, place in places.items())
    return tag("span.stretch", id=f"stretch-{number}", data_look=look, style=style)


def _data(selection: Selection, bars: Bars, verdicts: list[str], axis: Axis) -> Markup:
    """Write what the script needs. None of it is text from a page or from the question."""
    decision = selection.decision
    chunks = [
        {
            "run": verdict,
            "score": bar.chunk.score,
            "size": bar.size,
            "repeat": bar.repeat,
            "unscored": bar.unscored,
            "rescued": bar.rescued,
        }
        for bar, verdict in zip(bars.best + bars.later, verdicts)
    ]
    data = {
        "chunks": chunks,
        "nextScore": bars.next_score,
        "stops": [stop._asdict() for stop in axis.stops],
        "runStop": axis.run,
        "limit": decision.max_passages if decision else None,
        "bestGuess": bool(decision and not decision.query.index.settings.allow_empty),
        "verdicts": {key: verdict._asdict() for key, verdict in VERDICTS.items()},
        "best": len(bars.best),
    }
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


def _caveat(selection: Selection) -> str:
    """Say what the script does, and does not do, away from the run's settings."""
    left = "the budget, follow-ups, favourites of wordings and joining"
    if selection.decision:
        return f"Recomputed: the cut, copies and the limit on passages. Not recomputed: {left}."
    return f"Recomputed: only the cut. Not recomputed: copies, the limit on passages, {left}."
