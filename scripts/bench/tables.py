# SPDX-License-Identifier: GPL-2.0-only
"""Results as tables in Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from compare import RATE, number, outcome
from results import Report, Result

COUNTS = {
    "client": "client",
    "server": "server",
    "transport": "transport",
    "verbs_per_op": "verbs",
    "atomics_per_op": "atomics",
    "bytes_per_op": "bytes",
    "round_trips_per_op": "round trips",
}


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def bound_on_count(verdict: Result) -> str:
    name = COUNTS.get(verdict["figure"], verdict["figure"].replace("_", " "))
    if verdict["figure"] not in COUNTS and "median" in verdict:
        name += f" ({verdict['median']:.3g})"
    return f"{name} ≤ {verdict['most']:,g}: {outcome(verdict).lower()}"


def counts_table(results: Iterable[Result]) -> str:
    def row(result: Result) -> list[str]:
        figures = result["arms"].get("yonder", {})
        counts = (number(figures[each]["median"]) if each in figures else "" for each in COUNTS)
        return [f"`{result['case']}`", *counts, "; ".join(map(bound_on_count, result["targets"]))]

    return table(["case", *COUNTS.values(), "targets"], map(row, results))


def speed_row(name: str, result: Result, verdict: Result) -> list[str]:
    def rate(arm: str) -> float:
        return float(result["arms"].get(arm, {}).get(verdict["figure"], {}).get("median", 0))

    measured = verdict["arm"]
    if verdict["figure"] != RATE:
        measured += f": {verdict['figure'].replace('_', ' ')}"
    row = [f"`{name}`", measured, number(rate(verdict["arm"])), "", ""]
    if verdict["over"] and "median" in verdict:
        peer = max(verdict["over"], key=rate)
        row[3:] = f"{number(rate(peer))} ({peer})", number(verdict["median"])
    bound = verdict["bound"].replace("<=", "≤").replace(">=", "≥")
    return [*row, ": ".join(filter(None, (bound, outcome(verdict).lower())))]


def tables(report: Report) -> str:
    """One of counts, and one of all else, in which a figure with no name is a rate a second."""
    rows = [
        speed_row(f"{benchmark}:{result['case']}", result, verdict)
        for benchmark, results in report.items()
        for result in results
        for verdict in result["targets"]
        if benchmark != "counts"
    ]
    parts = [counts_table(report["counts"])] if "counts" in report else []
    if rows:
        parts.append(table(["case", "of", "figure", "the best peer's", "ratio", "target"], rows))
    return "\n\n".join(parts)
