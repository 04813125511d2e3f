# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What an opened chunk shows: its text with the matched words marked, and its score worked out."""

from __future__ import annotations

import math
import re
from itertools import chain

from ..core import K1, Passage, Selection, TermScore, worth
from .axis import figure
from .bars import Bar
from .marks import Marker, merged
from .markup import Markup, join, link, tag

_MAX_CHARS = 10_000  # In mode none, a chunk is a whole page.
_MAX_LINKS = 20
_SIGNALS = {
    "match": "BM25 over the best BM25, squared",
    "nearby": "how well it and the chunks around it on its page match, over the best",
    "coverage": "how many of the question's terms it or its page's title has, over the most",
    "phrases": "the question's words side by side",
    "headings": "the question's terms in its title and heading",
    "words": "BM25 over the best BM25",
    "meaning": "how far its cosine is above the mean, over how far the best is",
    "rare_word": "a lift, for a term that all the chunks ahead of it lack",
}
_MODELS = {
    "jev": "Jev rated it {}.",
    "embeddings": "The cosine of its vector and the question's is {}.",
    "rerank": "The reranker's score, as a logit, is {}.",
    "custom": "Your scorer gave it {}.",
}


def opened(bar: Bar, selection: Selection, marker: Marker) -> Markup:
    chunk = bar.chunk
    terms = {part.term for part in chunk.terms}
    text = re.sub("\r\n?|[\v\f]", "\n", chunk.text[:_MAX_CHARS])
    heading = " › ".join(dict.fromkeys(filter(None, [chunk.title, *chunk.section])))
    texts = {"p.heading": heading, "p.text.header": chunk.header, "p.text": text}
    shown = [tag(name, _marked(x, terms, marker), dir="auto") for name, x in texts.items() if x]
    parts = [tag("div.found-by", *shown)]
    if len(chunk.text) > _MAX_CHARS:
        parts.append(tag("p.aside", f"These are its first {_MAX_CHARS:,} characters."))
    around = marker.find(f"{bar.names}\n{heading}\n{chunk.header}", terms)
    only_around = around.keys() - marker.find(chunk.text, set(around)).keys()
    place = f" · characters {chunk.start:,} to {chunk.end:,} of the text as it was read"
    address = chunk.link or chunk.url or f"page {chunk.page_index}"
    parts.append(tag("p.source", link(address), place))
    if chunk.also_in:
        others = join(map(link, chunk.also_in[:_MAX_LINKS]), ", ")
        rest = len(chunk.also_in[_MAX_LINKS:])
        parts.append(tag("p.source", "Also in: ", others, f" and {rest:,} more" if rest else ""))
    return join([*parts, *_working(bar, selection, only_around)])


def _marked(text: str, terms: set[str], marker: Marker) -> Markup:
    parts, position = [], 0
    for start, end in merged(chain(*marker.find(text, terms).values())):
        parts += [text[position:start], tag("mark", text[start:end])]
        position = end
    return join([*parts, text[position:]])


def _working(bar: Bar, selection: Selection, only_around: set[str]) -> list[Markup]:
    chunk = bar.chunk
    if chunk.score is None:
        return []
    if selection.mode in _MODELS:
        said = _MODELS[selection.mode].format(figure(chunk.score))
        marked = " The marked words are no part of that score." if chunk.terms else ""
        return [tag("p.aside", said + marked)]
    if chunk.signals:
        return [_signals(chunk, chunk.score)]
    if not chunk.terms:
        return [tag("p.aside", "It has no term of the question that counts, so it scores 0.")]
    rows = [_term(part, part.term in only_around) for part in chunk.terms]
    formula = f"idf × f × {K1 + 1} / (f + {K1} × L)"
    table = _table(["term", formula], rows, chunk.score)
    return [table, tag("p.aside", " ".join(_legend(bar, selection)))]


def _term(part: TermScore, only_around: bool) -> tuple[Markup, str, float]:
    """Write BM25's formula with the numbers in. What is left over is the wordings' weight."""
    idf, f, length = part.idf, part.count, part.length_factor
    points = worth(idf, f, length)
    working = f"{figure(idf)} × {f} × {K1 + 1} / ({f} + {K1} × {figure(length)})"
    if not math.isclose(points, part.contribution):
        working += f" × {part.contribution / points:.3g}"
    where = [tag("small", "only in a title, heading or name")] if only_around else []
    return join([tag("code", part.term, dir="auto"), *where]), working, part.contribution


def _legend(bar: Bar, selection: Selection) -> list[str]:
    factor = bar.chunk.terms[0].length_factor
    legend = ["A rarer term has a higher idf; if a word gives several terms, they may share it."]
    if any(part.term.endswith("*") for part in bar.chunk.terms):
        legend.append("A term with * stands for other endings or accents of a word.")
    legend.append("f counts the term in this chunk.")
    lengths = selection.decision.query.index.search.lengths if selection.decision else None
    if lengths and not math.isclose(factor, 1):
        dl, mean = lengths[bar.number], sum(lengths) / len(lengths)
        b = round((factor - 1) / (dl / mean - 1), 3)  # from L = 1 - b + b * dl / avgdl
        working = f"{1 - b:g} + {b:g} × {dl:,} / {mean:.4g} = {figure(factor)}"
        legend.append(f"L sets its length in words against the mean: {working}.")
    else:
        legend.append("L is over 1 if the chunk is longer than the mean.")
    if any(weight for _, weight in selection.also):
        each = "that wording's share of the weight over its best score"
        legend.append(f"The last factor adds up, for each wording that has the term, {each}.")
    return legend


def _signals(chunk: Passage, score: float) -> Markup:
    rows = []
    for name, value, weight, contribution in chunk.signals:
        named = join([tag("code", name), tag("small", _SIGNALS.get(name, ""))])
        rows.append((named, f"{figure(value)} × {figure(weight)}", contribution))
    return _table(["signal", "value × weight"], rows, score)


def _table(heads: list[str], rows: list[tuple[Markup, str, float]], score: float) -> Markup:
    head = tag("tr", *(tag("th", text, scope="col") for text in [*heads, "points"]))
    body = [
        tag("tr", tag("th", name, scope="row"), tag("td", working), tag("td", figure(points)))
        for name, working, points in rows
    ]
    total = tag("tr", tag("th", "score", scope="row", colspan=2), tag("td", figure(score)))
    return tag("table", tag("thead", head), tag("tbody", *body), tag("tfoot", total))
