# SPDX-License-Identifier: GPL-2.0-only
"""Runs rivals in turn, and holds their figures against targets.

A case has arms, each of which measures one thing and returns named figures. A
round runs every arm once. The machine's speed drifts, so ratios are taken within
a round, and the order of the arms is reversed from each round to the next.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Figures = dict[str, float]
Arm = Callable[[int], Figures]  # given the round's number

RATE = "ops_per_sec"


class Failure(Exception):
    """An arm could not be measured."""


@dataclass(frozen=True)
class Target:
    """A bound on a figure of an arm, or on its ratio to the best of some others."""

    arm: str
    figure: str = RATE
    over: Sequence[str] = ()
    least: float | None = None
    most: float | None = None

    def value(self, figures: dict[str, Figures]) -> float:
        best = max((figures[arm][self.figure] for arm in self.over), default=1.0)
        return figures[self.arm][self.figure] / best

    def is_met(self, value: float) -> bool:
        return (self.least is None or value >= self.least) and (
            self.most is None or value <= self.most
        )

    def title(self) -> str:
        if len(self.over) > 1:
            return f"{self.arm} / best of {', '.join(self.over)}"
        if self.over:
            return f"{self.arm} / {self.over[0]}"
        return f"{self.arm}: {self.figure.replace('_', ' ')}"

    def bound(self) -> str:
        return f">= {self.least:g}" if self.least is not None else f"<= {self.most:g}"


@dataclass(frozen=True)
class Case:
    name: str
    arms: dict[str, Arm]
    targets: Sequence[Target]
    timed: bool = True  # counts need only one round


def run(*command: object) -> str:
    """The output of a command that must succeed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"{' '.join(words)}: {(done.stderr or done.stdout).strip()}")
    return done.stdout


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
    if rounds:
        verdict |= summarise([target.value(figures) for figures in rounds])
        verdict["met"] = target.is_met(verdict["median"])
    return verdict


def run_case(case: Case, count: int) -> dict[str, Any]:
    result: dict[str, Any] = {"case": case.name, "arms": {}}
    rounds = []
    try:
        rounds = [run_round(case, number) for number in range(count if case.timed else 1)]
    except Failure as failure:
        result["error"] = str(failure)
    for arm, figures in (rounds[0] if rounds else {}).items():
        result["arms"][arm] = {
            name: summarise([each[arm][name] for each in rounds]) for name in figures
        }
    result["targets"] = [judge(target, rounds) for target in case.targets]
    return result


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def row(title: str, summary: dict[str, Any], rest: str = "") -> str:
    median = number(summary["median"]) if "median" in summary else "-"
    spread = ""
    if len(summary.get("rounds", ())) > 1:
        spread = f"{number(summary['min'])} to {number(summary['max'])}"
    return f"  {title:<36}{median:>10}  {spread:<24}{rest}".rstrip()


def print_result(result: dict[str, Any]) -> None:
    print(f"\n{result['case']}")
    if "error" in result:
        print(f"  {result['error']}")
    for arm, figures in result["arms"].items():
        if RATE in figures:
            print(row(f"{arm}: operations a second", figures[RATE]))
    for verdict in result["targets"]:
        word = {True: "met", False: "MISSED", None: "NOT RUN"}[verdict["met"]]
        print(row(verdict["target"], verdict, f"{verdict['bound']:<9}{word}"))
    sys.stdout.flush()


def run_cases(cases: Sequence[Case], rounds: int, setting: dict[str, Any], output: Path) -> bool:
    """Returns whether every case ran. A missed target is a result, not a failure."""
    results = []
    print(f"{'':<38}{'median':>10}  {'spread':<24}target", flush=True)
    for case in cases:
        results.append(run_case(case, rounds))
        print_result(results[-1])
        output.write_text(json.dumps({"setting": setting, "cases": results}, indent=1) + "\n")

    met = [verdict["met"] for result in results for verdict in result["targets"]]
    print(f"\n{met.count(True)} met, {met.count(False)} missed, {met.count(None)} not run")
    return None not in met
