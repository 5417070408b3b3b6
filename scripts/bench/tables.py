# SPDX-License-Identifier: GPL-2.0-only
"""Results as tables in Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from compare import number, outcome
from results import Result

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
