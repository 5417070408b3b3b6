# SPDX-License-Identifier: GPL-2.0-only
"""Sweeps the simulated cluster over hosts and servers, natively, and charts what it counted."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from chart import PALETTE, Panel, Style, lines
from commands import run
from compare import Options
from tables import table

PROGRAM = "build/selftests/bench/scale/scale-fast"
MAKE = (PROGRAM,)

HOSTS = (1, 2, 4, 8, 16)
SERVERS = (1, 2, 4, 8)
BATCH = 8
THREADS = 32
WORKLOADS = {"c": "reads", "a": "half updates", "i": "inserts"}
NOTE = f"{THREADS} threads a host, batches of {BATCH}, Zipfian keys. All speeds are assumed."
MODES = ("shared", "leased")
SERIES = {f"{name}, {mode}": (letter, mode) for letter, name in WORKLOADS.items() for mode in MODES}
STYLES = {
    name: Style(PALETTE[list(WORKLOADS).index(letter)], dashed=mode == "leased")
    for name, (letter, mode) in SERIES.items()
}

# A title, a figure of the simulator's, and what to multiply that by.
COSTS = (
    ("verbs an operation", "verbs", 1),
    ("stale routes, per 1,000 operations", "retries", 1e3),
    ("waits behind the same host, per 1,000", "lock_waits", 1e3),
    ("retries behind another host, per 1,000", "lock_retries", 1e3),
    ("busiest server: verbs an operation", "server_verbs", 1),
    ("busiest server thread: ns an operation", "server_thread_ns", 1),
    ("home: messages per million operations", "home_messages", 1e6),
    ("million operations a second", "ops_per_sec", 1e-6),
    ("the ceiling, millions a second", "ceiling", 1e-6),
)

# Servers, locks, hosts, workload, mode and threads.
Setting = tuple[int, str, int, str, str, int]
Runs = dict[Setting, dict[str, Any]]


@dataclass(frozen=True)
class Sweep:
    axis: str
    fixed: str
    steps: Sequence[int]
    costs: Sequence[tuple[str, str, float]]
    series: Mapping[str, Sequence[Setting]]


BY_HOSTS = Sweep(
    "hosts",
    f"{SERVERS[-1]} servers",
    HOSTS,
    COSTS,
    {
        name: [(SERVERS[-1], "served", n, *kind, THREADS) for n in HOSTS]
        for name, kind in SERIES.items()
    },
)
BY_SERVERS = Sweep(
    "servers",
    f"{HOSTS[-1]} hosts",
    SERVERS,
    (COSTS[4], COSTS[7], COSTS[8]),
    {
        name: [(n, "served", HOSTS[-1], *kind, THREADS) for n in SERVERS]
        for name, kind in SERIES.items()
        if kind[0] == "a"
    },
)
SWEEPS = BY_HOSTS, BY_SERVERS

BY_ATOMICS: Mapping[str, Sequence[Setting]] = {
    f"{WORKLOADS[each]}, shared, by atomics": [
        (SERVERS[-1], "host", n, each, "shared", THREADS) for n in (1, HOSTS[-1])
    ]
    for each in "ai"
}
LOG_THREADS = 1, 2, 8, THREADS
BY_THREADS: Mapping[str, Sequence[Setting]] = {
    f"{WORKLOADS[each]}, {name}": [(SERVERS[-1], "served", 1, each, mode, n) for n in LOG_THREADS]
    for each in "ai"
    for name, mode in (("with the log", "leased"), ("without", "unlogged"))
}


def simulate(records: int, ops: int) -> Runs:
    def word(setting: Setting) -> str:
        return ":".join(map(str, (*setting[:-1], BATCH, ops, setting[-1])))

    groups = *(sweep.series for sweep in SWEEPS), BY_ATOMICS, BY_THREADS
    settings = {each for group in groups for series in group.values() for each in series}
    output = run(PROGRAM, records, *map(word, sorted(settings)))
    runs = map(json.loads, output.splitlines())
    setting_of = itemgetter("servers", "locks", "hosts", "workload", "mode", "threads")
    return {setting_of(each): each for each in runs}


def draw(sweep: Sweep, runs: Runs, records: int) -> str:
    panels = []
    for title, figure, factor in sweep.costs:
        series = {
            name: [runs[setting][figure] * factor for setting in settings]
            for name, settings in sweep.series.items()
        }
        panels.append(Panel(title, sweep.axis, sweep.steps, series))
    styles = {name: STYLES[name] for name in sweep.series}
    return lines(f"Simulated: {records:,} records, {sweep.fixed}", NOTE, panels, styles)


def print_tables(runs: Runs) -> None:
    def millions(rate: float) -> str:
        return f"{rate / 1e6:.{0 if rate >= 1e7 else 1}f}"

    def row(name: str, r: dict[str, Any]) -> list[str]:
        rates = millions(r["ops_per_sec"]), millions(r["ceiling"])
        spread = f"{r['p99_us']:,.0f}", f"{r['least_host']:.2f}"
        return [name, str(r["hosts"]), f"{r['verbs']:.2f}", *rates, r["limit"], *spread]

    heads = "simulated|hosts|verbs|M/s|ceiling, M/s|set by|p99, µs|slowest host".split("|")
    series = {**BY_HOSTS.series, **BY_ATOMICS}
    ends = (row(name, runs[each[i]]) for name, each in series.items() for i in (0, -1))
    print(table(heads, ends))
    for title, steps, group in (
        (f"M/s of {BY_SERVERS.fixed}, by servers", SERVERS, BY_SERVERS.series),
        ("M/s of one host, by threads", LOG_THREADS, BY_THREADS),
    ):
        rows = (
            [name, *(millions(runs[setting]["ops_per_sec"]) for setting in settings)]
            for name, settings in group.items()
        )
        print(f"\n{table([title, *map(str, steps)], rows)}")


def measure(options: Options) -> bool:
    """Has no cases or targets, so its results go to a directory of their own."""
    records = options.records or (1_000_000 if options.quick else 10_000_000)
    runs = simulate(records, 20_000 if options.quick else 100_000)
    directory = options.output.with_suffix("")
    directory.mkdir(exist_ok=True)
    (directory / "scale.json").write_text(json.dumps(list(runs.values()), indent=1) + "\n")
    for sweep in SWEEPS:
        svg = draw(sweep, runs, records)
        (directory / f"scale-{sweep.axis}.svg").write_text(svg, encoding="utf-8")
    print_tables(runs)
    return True
