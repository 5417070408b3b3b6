# SPDX-License-Identifier: GPL-2.0-only
"""Three kinds of chart, as SVG. They bring their own white ground, so they suit dark pages too."""
# matplotlib has no annotations before 3.8, and only the benchmarks install it.
# mypy: disable-error-code="import"

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

INK, FAINT, RULE = "#222222", "#666666", "#dddddd"
AHEAD, BEHIND = "#2b7bba", "#e08214"
PALETTE = (AHEAD, BEHIND, "#1b9e77")

# In inches.
WIDTH, ROW, PANEL_HEIGHT = 9, 0.22, 2.1

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.axisbelow": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": RULE,
        "legend.frameon": False,
        # Text stays text, and the same figures give the same file.
        "svg.fonttype": "none",
        "svg.hashsalt": "yonder",
    }
)


def new_figure(height: float, title: str, note: str) -> Any:
    figure = Figure(figsize=(WIDTH, height + 0.6), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", size=12)
    figure.supxlabel(note, x=0.01, ha="left", size=8, color=FAINT)
    return figure


def svg(figure: Any) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", metadata=no_metadata)
    return text.getvalue()


def times(ratio: float) -> str:
    return f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:.1f}" if ratio >= 1.2 else f"{ratio:.2f}"


@dataclass(frozen=True)
class Ratio:
    label: str
    median: float
    least: float
    most: float
    target: float | None = None


def bars(title: str, note: str, ratios: Sequence[Ratio]) -> str:
    """Bars from 1, on a logarithmic scale. A line is the spread, and a tick the target."""
    figure = new_figure(ROW * len(ratios) + 0.6, title, note)
    axes = figure.subplots()
    for row, ratio in enumerate(ratios):
        axes.barh(row, ratio.median - 1, 0.6, left=1, color=AHEAD if ratio.median >= 1 else BEHIND)
        axes.hlines(row, ratio.least, ratio.most, INK, linewidth=1)
        if ratio.target:
            axes.vlines(ratio.target, row - 0.45, row + 0.45, INK, linewidth=2)
    labels = [f"{ratio.label}: {times(ratio.median)}×" for ratio in ratios]
    axes.set_yticks(range(len(ratios)), labels)
    axes.set_ylim(len(ratios) - 0.5, -0.5)

    values = [1, *(v for each in ratios for v in (each.least, each.most, each.target) if v)]
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.5, min(values) / 1.1), max(2, max(values) * 1.1))
    axes.xaxis.set_major_locator(LogLocator(2, numticks=20))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}×"))
    axes.axvline(1, color=FAINT, linewidth=1)
    axes.grid(axis="x")
    legend = "Bar: the median. Line: the least and the greatest round."
    axes.set_xlabel(legend + " Tick: the target." * any(each.target for each in ratios))
    return svg(figure)


def grid(title: str, note: str, cells: Mapping[tuple[str, tuple[str, ...]], float]) -> str:
    """Ratios by row and column, shaded from white at 1. A column has several headings."""
    rows = sorted({row for row, _ in cells})
    columns = list(dict.fromkeys(column for _, column in cells))
    table = [[cells.get((row, column), math.nan) for column in columns] for row in rows]

    figure = new_figure(ROW * len(rows) + 0.6, title, note)
    axes = figure.subplots()
    shades = LinearSegmentedColormap.from_list("ratio", (BEHIND, "white", AHEAD))
    axes.pcolor(table, cmap=shades, norm=LogNorm(1 / 16, 16), edgecolors="white")
    for (row, column), ratio in cells.items():
        x, y = columns.index(column) + 0.5, rows.index(row) + 0.5
        axes.text(x, y, times(ratio), ha="center", va="center")
    axes.set_xticks([x + 0.5 for x in range(len(columns))], map("\n".join, columns), size=8)
    axes.set_yticks([y + 0.5 for y in range(len(rows))], rows)
    axes.xaxis.tick_top()
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.set_frame_on(False)
    return svg(figure)


@dataclass(frozen=True)
class Style:
    colour: str
    dashed: bool = False


@dataclass(frozen=True)
class Panel:
    """Each series has a value for each of the steps, which are spaced evenly."""

    title: str
    axis: str
    steps: Sequence[object]
    series: Mapping[str, Sequence[float]]


def lines(title: str, note: str, panels: Sequence[Panel], styles: Mapping[str, Style]) -> str:
    """Panels in rows of three, under one legend. Every panel has the same series."""
    rows = math.ceil(len(panels) / 3)
    figure = new_figure(PANEL_HEIGHT * rows + 0.4, title, note)
    places = figure.add_gridspec(rows + 1, 3, height_ratios=[0.2] + [1] * rows)
    for i, panel in enumerate(panels):
        axes = figure.add_subplot(places[1 + i // 3, i % 3])
        for name, values in panel.series.items():
            steps, style = list(map(str, panel.steps)), styles[name]
            axes.plot(steps, values, "--" if style.dashed else "-", color=style.colour, label=name)
        axes.set(title=panel.title, xlabel=panel.axis)
        axes.set_ylim(bottom=0)
        axes.grid(axis="y")
    legend = figure.add_subplot(places[0, :])
    legend.legend(*axes.get_legend_handles_labels(), ncol=3, loc="center left")
    legend.set_axis_off()
    return svg(figure)
