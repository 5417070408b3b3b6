# SPDX-License-Identifier: GPL-2.0-only
"""Runs rivals in turn, and holds their figures against targets.

A case has arms, each of which measures one thing and returns named figures. A
round runs every arm once. The machine's speed drifts, so ratios are taken within
a round, and the order of the arms is reversed from each round to the next.
"""

from __future__ import annotations

import json
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from commands import Failure

Figures = dict[str, float]
Arm = Callable[[int], Figures]  # given the round's number

RATE = "ops_per_sec"


@dataclass(frozen=True)
class Options:
    """What is asked of a benchmark. None leaves a number to it."""

    output: Path  # for its results, as JSON
    cases: str = "*"  # shell patterns, with commas between
    quick: bool = False
    records: int | None = None
    rounds: int | None = None


@dataclass(frozen=True)
class Target:
    """A figure of an arm, or its ratio to the best of some others. Bounds are optional."""

    arm: str
    figure: str = RATE
    over: Sequence[str] = ()
    least: float | None = None
    most: float | None = None

    def value(self, figures: dict[str, Figures]) -> float:
        best = max((figures[arm][self.figure] for arm in self.over), default=1.0)
        if not best:
            raise Failure(f"{self.title()} would divide by zero")
        return figures[self.arm][self.figure] / best

    def is_met(self, value: float) -> bool:
        return (self.least is None or value >= self.least) and (
            self.most is None or value <= self.most
        )

    def title(self) -> str:
        figure = "" if self.figure == RATE else f": {self.figure.replace('_', ' ')}"
        if len(self.over) > 1:
            return f"{self.arm} / best of {', '.join(self.over)}{figure}"
        return " / ".join((self.arm, *self.over)) + figure

    def bound(self) -> str:
        if self.least is None:
            return "" if self.most is None else f"<= {self.most:g}"
        return f">= {self.least:g}" if self.most is None else f"{self.least:g}-{self.most:g}"


@dataclass(frozen=True)
class Case:
    name: str
    arms: dict[str, Arm]
    targets: Sequence[Target]
    timed: bool = True  # counts need only one round


def summarise(values: Sequence[float]) -> dict[str, Any]:
    return {
        "median": statistics.median(values),
        "min": min(values),
        "max": max(values),
        "rounds": list(values),
    }


def run_round(case: Case, number: int) -> dict[str, Figures]:
    order = list(case.arms)[:: -1 if number % 2 else 1]
    return {name: case.arms[name](number) for name in order}


def judge(target: Target, rounds: Sequence[dict[str, Figures]]) -> dict[str, Any]:
    verdict: dict[str, Any] = {"target": target.title(), "bound": target.bound(), "met": None}
    verdict |= vars(target)
    if rounds:
        verdict |= summarise([target.value(figures) for figures in rounds])
    if rounds and target.bound():
        verdict["met"] = target.is_met(verdict["median"])
    return verdict


def run_case(case: Case, count: int) -> dict[str, Any]:
    result: dict[str, Any] = {"case": case.name, "arms": {}}
    rounds = []
    start = time.monotonic()
    try:
        rounds = [run_round(case, number) for number in range(count if case.timed else 1)]
        result["targets"] = [judge(target, rounds) for target in case.targets]
    except Failure as failure:
        result["error"] = str(failure)
        result["targets"] = [judge(target, []) for target in case.targets]
    result["seconds"] = round(time.monotonic() - start)
    for arm, figures in (rounds[0] if rounds else {}).items():
        result["arms"][arm] = {
            name: summarise([each[arm][name] for each in rounds]) for name in figures
        }
    return result


def outcome(verdict: dict[str, Any]) -> str:
    """Empty for a figure that has no bound."""
    if "median" not in verdict:
        return "NOT RUN"
    return {True: "met", False: "MISSED", None: ""}[verdict["met"]]


def tally(results: Iterable[dict[str, Any]]) -> str:
    words = [outcome(verdict) for result in results for verdict in result["targets"]]
    return ", ".join(f"{words.count(word)} {word.lower()}" for word in ("met", "MISSED", "NOT RUN"))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def row(title: str, summary: dict[str, Any], rest: str = "") -> str:
    median = number(summary["median"]) if "median" in summary else "-"
    spread = ""
    if len(summary.get("rounds", ())) > 1:
        spread = f"{number(summary['min'])} to {number(summary['max'])}"
    return f"  {title:<42}{median:>10}  {spread:<24}{rest}".rstrip()


def print_result(result: dict[str, Any]) -> None:
    print(f"\n{result['case']}, in {result['seconds']} s")
    if "error" in result:
        print(f"  {result['error']}")
    for arm, figures in result["arms"].items():
        if RATE in figures:
            print(row(f"{arm}: operations a second", figures[RATE]))
    for verdict in result["targets"]:
        print(row(verdict["target"], verdict, f"{verdict['bound']:<10}{outcome(verdict)}"))


def choose(every: Sequence[Case], patterns: str) -> list[Case]:
    cases = [case for case in every if any(fnmatch(case.name, p) for p in patterns.split(","))]
    if not cases:
        names = ", ".join(case.name for case in every)
        raise Failure(f"no case is '{patterns}'; there are {names}")
    return cases


def run_chosen(
    every: Iterable[Case], options: Options, setting: dict[str, Any], rounds: int = 5
) -> bool:
    """Returns whether every chosen case ran, whatever became of its targets."""
    cases = choose(list(every), options.cases)
    rounds = options.rounds or (1 if options.quick else rounds)
    setting = {"kernel": os.uname().release, "cpus": os.cpu_count(), "rounds": rounds} | setting
    if "GUEST_NAME" in os.environ:
        setting["nic"] = os.environ["NIC"]
    print(", ".join(f"{name} {value}" for name, value in setting.items()))
    print(f"{'':<44}{'median':>10}  {'spread':<24}target")

    results = []
    for case in cases:
        results.append(run_case(case, rounds))
        print_result(results[-1])
        text = json.dumps({"setting": setting, "cases": results}, indent=1)
        options.output.write_text(text + "\n")
    print(f"\n{tally(results)}")
    return not any("error" in result for result in results)
