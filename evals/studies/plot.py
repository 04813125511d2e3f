"""Draw the threshold study as an SVG."""

from __future__ import annotations

import math
from html import escape

from .thresholds import RULES, Point, Result

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = dict(zip((r[:2] for r in RULES), "#000000 #D55E00 #56B4E9 #0072B2 #009E73".split()))
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 560, 50, 430


def svg(results: list[Result]) -> str:
    points = [point for result in results for point in [*result.curve, result.top_k[-1]]]
    # Each axis runs between whole tenths that enclose its points.
    ys, xs = (
        range(math.floor(10 * min(v) - 0.01), math.ceil(10 * max(v) + 0.01) + 1)
        for v in zip(*points)
    )

    def place(point: Point) -> tuple[float, float]:
        x = _LEFT + (_RIGHT - _LEFT) * (10 * point[1] - xs[0]) / (len(xs) - 1)
        y = _BOTTOM - (_BOTTOM - _TOP) * (10 * point[0] - ys[0]) / (len(ys) - 1)
        return round(x, 1), round(y, 1)

    def text(x: float, y: float, words: str, more: str = 'text-anchor="middle"') -> str:
        return f'<text x="{x}" y="{y}" {more}>{escape(words)}</text>'

    def line(places: list[tuple[float, float]], style: str) -> str:
        return f'<polyline points="{" ".join(f"{x},{y}" for x, y in places)}" fill="none" {style}/>'

    def dot(x: float, y: float, colour: str) -> str:
        return f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}" stroke="white"/>'

    def square(x: float, y: float, colour: str) -> str:
        style = f'fill="white" stroke="{colour}" stroke-width="2"'
        return f'<rect x="{x - 4:.1f}" y="{y - 4:.1f}" width="8" height="8" {style}/>'

    title = "Precision against recall as each threshold moves"
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 480" role="img"'
        ' font-family="sans-serif" font-size="13">',
        f'<title>{title}</title><rect width="800" height="480" fill="white"/>',
        text(_LEFT, 28, title, 'font-size="16" font-weight="bold"'),
        text((_LEFT + _RIGHT) / 2, 468, "Recall (%)"),
        text(
            -(_TOP + _BOTTOM) / 2,
            20,
            "Precision (%)",
            'text-anchor="middle" transform="rotate(-90)"',
        ),
    ]
    for tenth in xs:
        x = place((0, tenth / 10))[0]
        parts += [line([(x, _TOP), (x, _BOTTOM)], 'stroke="#ddd"'), text(x, 448, str(10 * tenth))]
    for tenth in ys:
        y = place((tenth / 10, 0))[1]
        parts += [
            line([(_LEFT, y), (_RIGHT, y)], 'stroke="#ddd"'),
            text(44, y + 4, str(10 * tenth)),
        ]
    for n, (rule, usual, curve, top_k) in enumerate(results):
        colour, y = _COLOURS[rule[:2]], 70 + 44 * n
        style = f'stroke="{colour}" stroke-width="2"'
        parts += [
            line([place(point) for point in curve], style),
            dot(*place(usual), colour),
            square(*place(top_k[-1]), colour),
            line([(580, y), (610, y)], style),
            text(620, y + 4, rule.scorer, 'font-weight="bold"'),
            text(620, y + 20, rule.label.format(rule.usual), ""),
        ]
    parts += [dot(595, 320, "#555"), text(620, 324, "the threshold named", "")]
    parts += [square(595, 346, "#555"), text(620, 350, "top 10, no threshold", ""), "</svg>\n"]
    return "\n".join(parts)
