"""Draw the threshold study as an SVG."""

from __future__ import annotations

import math
from html import escape

from .thresholds import RULES, USUAL_K, Point, Result

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PALETTE = "#000000 #D55E00 #56B4E9 #0072B2 #CC79A7 #009E73"
_COLOURS = dict(zip((rule[:2] for rule in RULES), _PALETTE.split()))
_GREY, _CENTRED, _GRID = "#555", 'text-anchor="middle"', 'stroke="#ddd"'
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 560, 50, 430


def svg(results: list[Result]) -> str:
    points = [point for result in results for point in [*result.curve, *result.top_k]]
    # Each axis runs between whole tenths that enclose its points.
    ys, xs = (
        range(math.floor(10 * min(v) - 0.01), math.ceil(10 * max(v) + 0.01) + 1)
        for v in zip(*points)
    )

    def place(point: Point) -> tuple[float, float]:
        x = _LEFT + (_RIGHT - _LEFT) * (10 * point[1] - xs[0]) / (len(xs) - 1)
        y = _BOTTOM - (_BOTTOM - _TOP) * (10 * point[0] - ys[0]) / (len(ys) - 1)
        return round(x, 1), round(y, 1)

    title = "Precision against recall as each threshold or k moves"
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 480" role="img"'
        ' font-family="sans-serif" font-size="13">',
        f'<title>{title}</title><rect width="800" height="480" fill="white"/>',
        _text(_LEFT, 28, title, 'font-size="16" font-weight="bold"'),
        _text((_LEFT + _RIGHT) / 2, 468, "Recall (%)"),
        _text(-(_TOP + _BOTTOM) / 2, 20, "Precision (%)", f'{_CENTRED} transform="rotate(-90)"'),
    ]
    for tenth in xs:
        x = place((0, tenth / 10))[0]
        parts += [_line([(x, _TOP), (x, _BOTTOM)], _GRID), _text(x, 448, str(10 * tenth))]
    for tenth in ys:
        y = place((tenth / 10, 0))[1]
        parts += [_line([(_LEFT, y), (_RIGHT, y)], _GRID), _text(44, y + 4, str(10 * tenth))]
    # Two rules may share a scorer. Its ranking is drawn once, in the colour of the later rule.
    for rule, _, _, top_k in {result.rule.scorer: result for result in results}.values():
        colour = _COLOURS[rule[:2]]
        parts += [
            _line(list(map(place, top_k)), _dashed(colour)),
            *(_speck(*place(point), colour) for point in top_k[: USUAL_K - 1]),
            _square(*place(top_k[USUAL_K - 1]), colour),
        ]
    for rule, usual, curve, _ in results:
        colour = _COLOURS[rule[:2]]
        parts += [_line(list(map(place, curve)), _solid(colour)), _dot(*place(usual), colour)]
    return "\n".join([*parts, *_legend(results), "</svg>\n"])


def _legend(results: list[Result]) -> list[str]:
    parts = []
    for n, (rule, *_) in enumerate(results):
        y = 58 + 42 * n
        parts += [
            _line([(580, y), (610, y)], _solid(_COLOURS[rule[:2]])),
            _text(620, y + 4, rule.scorer, 'font-weight="bold"'),
            _text(620, y + 20, rule.label.format(rule.usual), ""),
        ]
    return [
        *parts,
        _line([(580, 320), (610, 320)], _solid(_GREY)),
        _text(620, 324, "the threshold moves", ""),
        _dot(595, 346, _GREY),
        _text(620, 350, "the threshold named", ""),
        _line([(580, 384), (610, 384)], _dashed(_GREY)),
        _speck(595, 384, _GREY),
        _text(620, 388, "top k: 1, 2, 3 and on", ""),
        _square(595, 410, _GREY),
        _text(620, 414, f"top {USUAL_K}", ""),
    ]


def _solid(colour: str) -> str:
    return f'stroke="{colour}" stroke-width="2"'


def _dashed(colour: str) -> str:
    return f'stroke="{colour}" stroke-width="1.5" stroke-dasharray="5 4"'


def _text(x: float, y: float, words: str, more: str = _CENTRED) -> str:
    return f'<text x="{x}" y="{y}" {more}>{escape(words)}</text>'


def _line(places: list[tuple[float, float]], style: str) -> str:
    return f'<polyline points="{" ".join(f"{x},{y}" for x, y in places)}" fill="none" {style}/>'


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}" stroke="white"/>'


def _speck(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="2.5" fill="{colour}"/>'


def _square(x: float, y: float, colour: str) -> str:
    style = f'fill="white" stroke="{colour}" stroke-width="2"'
    return f'<rect x="{x - 4:.1f}" y="{y - 4:.1f}" width="8" height="8" {style}/>'
