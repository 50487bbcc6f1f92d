"""A record's times over its sizes, as an SVG with two logarithmic axes."""

import math
from html import escape

from .experiments import EXPERIMENTS, MICROSECONDS
from .results import Record
from .sizes import format_size

WIDTH, HEIGHT = 720, 400
LEFT, RIGHT, TOP, BOTTOM = 64, 560, 56, 364

# Mid-tones, which show on white and on black. The dashes tell the curves apart without colour.
INK = "#7d8590"
STYLES = (
    ("#2f81f7", "none"),
    ("#db6d28", "8 4"),
    ("#2ea043", "2 4"),
    ("#a371f7", "10 4 2 4"),
    ("#db61a2", "4 2"),
)


def has_curves(record: Record) -> bool:
    is_timed = EXPERIMENTS[record.experiment].unit == MICROSECONDS
    return is_timed and any(len(sizes) > 1 for sizes in record.samples.values())


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def _path(points: list[tuple[float, float]], attributes: str) -> str:
    steps = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{steps}" fill="none" {attributes}/>'


def _decade(power: int) -> str:
    unit = min(max(power // 3, -1), 2)
    return f"{10.0 ** (power - 3 * unit):g} {('ns', 'µs', 'ms', 's')[unit + 1]}"


def draw(record: Record) -> str:
    curves = {series: record.medians(series) for series in record.samples}
    sizes = sorted({size for curve in curves.values() for size in curve})
    powers = [math.log10(time) for curve in curves.values() for time in curve.values()]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def x(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(size / sizes[0], sizes[-1] / sizes[0])

    def y(power: float) -> float:
        return BOTTOM + (TOP - BOTTOM) * (power - low) / (high - low)

    title = EXPERIMENTS[record.experiment].title
    grid = f'stroke="{INK}" stroke-opacity="0.3"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
        f' font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        _text(LEFT, 22, title, 'font-size="16" font-weight="bold"'),
        _text(LEFT, 41, f"Time per call on {record.machine}. Lower is better."),
    ]
    for power in range(low, high + 1):
        parts.append(_path([(LEFT, y(power)), (RIGHT, y(power))], grid))
        parts.append(_text(LEFT - 8, y(power) + 4, _decade(power), 'text-anchor="end"'))
    for size in sizes:
        parts.append(_path([(x(size), TOP), (x(size), BOTTOM)], grid))
        parts.append(
            _text(x(size), BOTTOM + 20, format_size(size), 'text-anchor="middle" font-size="11"')
        )
    for index, (series, curve) in enumerate(curves.items()):
        colour, dashes = STYLES[index % len(STYLES)]
        pen = f'stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        points = [(x(size), y(math.log10(time))) for size, time in curve.items()]
        parts.append(_path(points, pen))
        parts += [f'<circle cx="{a:.1f}" cy="{b:.1f}" r="3" fill="{colour}"/>' for a, b in points]
        line = TOP + 8 + 22 * index
        parts.append(_path([(RIGHT + 14, line), (RIGHT + 44, line)], pen))
        parts.append(_text(RIGHT + 50, line + 4, series))
    return "\n".join([*parts, "</svg>\n"])
