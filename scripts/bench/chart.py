# SPDX-License-Identifier: GPL-2.0-only
"""Small SVG charts. They bring their own white ground, so they suit dark pages too."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from xml.sax.saxutils import escape

INK, FAINT, RULE = "#222", "#666", "#ddd"
AHEAD, BEHIND = "#2b7bba", "#e08214"
PALETTE = (AHEAD, BEHIND, "#1b9e77")

WIDTH = 760
MARGIN = 16
TOP = 62  # below the title and the note
ROW = 20
PANEL_WIDTH, PANEL_HEIGHT = 300, 200


class Canvas:
    def __init__(self, width: float, height: float, title: str, note: str) -> None:
        self.parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height:g}"'
            f' viewBox="0 0 {width:g} {height:g}" font-family="sans-serif" font-size="12">',
            f"<title>{escape(title)}</title>",
        ]
        self.rect(0, 0, width, height, "#fff")
        self.text(MARGIN, 24, title, size=15)
        self.text(MARGIN, 42, note, colour=FAINT, size=11)

    def rect(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.parts.append(
            f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}"'
            f' fill="{colour}"/>'
        )

    def line(
        self, points: Sequence[tuple[float, float]], colour: str, width: float = 1, dash: int = 0
    ) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        stroke = f'stroke="{colour}" stroke-width="{width:g}"'
        stroke += f' stroke-dasharray="{dash}"' * bool(dash)
        self.parts.append(f'<polyline points="{path}" fill="none" {stroke}/>')

    def text(
        self, x: float, y: float, text: str, anchor: str = "", colour: str = INK, size: int = 0
    ) -> None:
        more = f' text-anchor="{anchor}"' * bool(anchor) + f' font-size="{size}"' * bool(size)
        self.parts.append(
            f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}"{more}>{escape(text)}</text>'
        )

    def svg(self) -> str:
        return "\n".join((*self.parts, "</svg>\n"))


@dataclass(frozen=True)
class Ratio:
    label: str
    median: float
    least: float
    most: float
    target: float | None = None


def times(ratio: float) -> str:
    return f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:.1f}" if ratio >= 1.2 else f"{ratio:.2f}"


def bars(title: str, note: str, ratios: Sequence[Ratio]) -> str:
    """Bars from 1, on a logarithmic scale. A line is the spread, and a tick the target."""
    values = [1, *(v for each in ratios for v in (each.least, each.most, each.target) if v)]
    low = math.floor(math.log2(min(values)))
    high = max(math.ceil(math.log2(max(values))), low + 1)
    left = 2 * MARGIN + 7 * max(len(each.label) for each in ratios) + 40
    bottom = TOP + ROW * len(ratios)

    def place(value: float) -> float:
        share = (math.log2(max(value, 2.0**low)) - low) / (high - low)
        return left + share * (WIDTH - 2 * MARGIN - left)

    canvas = Canvas(WIDTH, bottom + 48, title, note)
    for tick in (2.0**power for power in range(low, high + 1)):
        canvas.line([(place(tick), TOP - 4), (place(tick), bottom)], FAINT if tick == 1 else RULE)
        canvas.text(place(tick), bottom + 16, f"{tick:.3g}×", "middle", FAINT)
    for row, ratio in enumerate(ratios):
        y = TOP + ROW * row + ROW / 2
        start, end = sorted((place(1), place(ratio.median)))
        canvas.text(MARGIN, y + 4, ratio.label)
        canvas.text(left - MARGIN, y + 4, f"{times(ratio.median)}×", "end")
        canvas.rect(start, y - 6, end - start, 12, AHEAD if ratio.median >= 1 else BEHIND)
        canvas.line([(place(ratio.least), y), (place(ratio.most), y)], INK)
        if ratio.target:
            canvas.line([(place(ratio.target), y - 9), (place(ratio.target), y + 9)], INK, 2)
    legend = "Bar: the median. Line: the least and the greatest round."
    legend += " Tick: the target." * any(each.target for each in ratios)
    canvas.text(MARGIN, bottom + 38, legend, colour=FAINT, size=11)
    return canvas.svg()


def shade(ratio: float) -> str:
    """White at 1, and as deep as black text allows at 8 or an eighth."""
    depth = 0.7 * min(abs(math.log2(max(ratio, 1e-9))) / 3, 1)
    full = bytes.fromhex((AHEAD if ratio >= 1 else BEHIND)[1:])
    return "#" + bytes(round(255 + depth * (part - 255)) for part in full).hex()


def grid(title: str, note: str, cells: Mapping[tuple[str, tuple[str, ...]], float]) -> str:
    """Ratios by row and column. A column has several headings, which neighbours share."""
    rows = sorted({row for row, _ in cells})
    columns = list(dict.fromkeys(column for _, column in cells))
    levels, left, width = len(columns[0]), 100, 54
    top = TOP + 16 * levels
    canvas = Canvas(WIDTH, top + ROW * len(rows) + MARGIN, title, note)

    for level in range(levels):
        x, y = left, TOP + 16 * level + 8
        for headings, group in groupby(column[: level + 1] for column in columns):
            span = width * len(list(group))
            canvas.text(x + span / 2, y, headings[-1], "middle", size=11)
            if level < levels - 1:
                canvas.line([(x + 3, y + 4), (x + span - 3, y + 4)], RULE)
            x += span
    for row in rows:
        canvas.text(MARGIN, top + ROW * rows.index(row) + 14, row)
    for (row, column), ratio in cells.items():
        x, y = left + width * columns.index(column), top + ROW * rows.index(row)
        canvas.rect(x + 1, y + 1, width - 2, ROW - 2, shade(ratio))
        canvas.text(x + width / 2, y + 14, times(ratio), "middle")
    return canvas.svg()


@dataclass(frozen=True)
class Style:
    colour: str
    dash: int = 0


@dataclass(frozen=True)
class Panel:
    """Each series has a value for each of the steps, which are spaced evenly."""

    title: str
    axis: str
    steps: Sequence[object]
    series: Mapping[str, Sequence[float]]


def ticks(most: float) -> list[float]:
    """Round values from zero, up to the first that is at least most."""
    power = 10.0 ** math.floor(math.log10(most / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= most)
    return [step * i for i in range(math.ceil(most / step) + 1)]


def draw_panel(
    canvas: Canvas, x: float, y: float, panel: Panel, styles: Mapping[str, Style]
) -> None:
    left, right, top, bottom = x + 56, x + PANEL_WIDTH - MARGIN, y + 28, y + PANEL_HEIGHT - 40
    marks = ticks(max(max(values) for values in panel.series.values()) or 1)
    places = [left + (right - left) * i / (len(panel.steps) - 1) for i in range(len(panel.steps))]

    def height(value: float) -> float:
        return bottom - (bottom - top) * value / marks[-1]

    canvas.text(x + MARGIN, top - 14, panel.title)
    canvas.text((left + right) / 2, bottom + 30, panel.axis, "middle", FAINT)
    for mark in marks:
        canvas.line([(left, height(mark)), (right, height(mark))], RULE)
        canvas.text(left - 6, height(mark) + 4, f"{mark:g}", "end", FAINT)
    for place, step in zip(places, panel.steps, strict=True):
        canvas.text(place, bottom + 16, str(step), "middle", FAINT)
    for name, values in panel.series.items():
        points = list(zip(places, map(height, values), strict=True))
        canvas.line(points, styles[name].colour, 2, styles[name].dash)


def lines(title: str, note: str, panels: Sequence[Panel], styles: Mapping[str, Style]) -> str:
    """Panels in rows of three, under one legend."""
    top = TOP + ROW
    canvas = Canvas(3 * PANEL_WIDTH, top + PANEL_HEIGHT * math.ceil(len(panels) / 3), title, note)
    for i, (name, style) in enumerate(styles.items()):
        x = MARGIN + i * (3 * PANEL_WIDTH - MARGIN) / len(styles)
        canvas.line([(x, TOP), (x + 20, TOP)], style.colour, 2, style.dash)
        canvas.text(x + 24, TOP + 4, name, size=11)
    for i, panel in enumerate(panels):
        draw_panel(canvas, PANEL_WIDTH * (i % 3), top + PANEL_HEIGHT * (i // 3), panel, styles)
    return canvas.svg()
