#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0-only
"""Runs the benchmarks that are named, or all of them, and ends with one report of them all.

This is `make bench`. docs/benchmarks.md explains the variables of its environment, and
benchmarks/__init__.py says how to add a benchmark.
"""

from __future__ import annotations

import argparse
import os
import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import benchmarks
import results
from commands import ROOT, Failure
from compare import Options
from guests import Guests
from redis_servers import find_valkey
from tables import tables

OUTPUT = ROOT / "build/bench"
REPORT = OUTPUT / "report.json"
NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
VARIABLES = "QUICK RECORDS ROUNDS PROFILE YCSB SHAPE CACHE_MB OFFLOAD VALKEY".split()

# The cases that have a target for speed beside Redis.
SPEED_CASES = "redis", "hosts:halves-a,recall", "python:get-many-*,update-*,scan-*"

# With QUICK and no names: a few cases of the main kinds, in under five minutes.
QUICK_CASES = (
    "index:memory-24+100,link-shared,switch-*",
    "redis:gets*,a,inserts",
    "counts:hit*,miss,put",
    "ycsb:[be]-zipf-64-24+100",
    "growth:memory-loaded,reads-zipf",
    "hosts",
    "disk:read-32,swap-8",
    "region:map",
)


def set_default(variable: str, value: str) -> None:
    os.environ[variable] = os.environ.get(variable) or value


def number_in(variable: str) -> int | None:
    text = os.environ.get(variable)
    if text and not text.isdecimal():
        raise Failure(f"{variable} takes a whole number, not '{text}'")
    return int(text) if text else None


def find(choice: str, directory: Path) -> tuple[ModuleType, Options]:
    """The benchmark that NAME[:CASES] means, and what is asked of it."""
    name, _, cases = choice.partition(":")
    if name not in NAMES:
        raise Failure(f"no benchmark is named '{name}'; there are {', '.join(NAMES)}")
    return import_module(f"benchmarks.{name}"), Options(
        output=directory / f"{name}.json",
        cases=cases or "*",
        quick=bool(os.environ.get("QUICK")),
        records=number_in("RECORDS"),
        rounds=number_in("ROUNDS"),
    )


def build(modules: list[ModuleType]) -> None:
    targets = {t for each in modules for t in getattr(each, "MAKE", ("all", "nic", "test-tools"))}
    command = ["make", *sorted(targets), f"KVER={os.environ['KVER']}"]
    # The descriptors of make's job server stay open.
    if subprocess.call(command, stdout=sys.stderr, close_fds=False):
        raise Failure("the build failed")


def measure_in_guest(benchmark: ModuleType, options: Options) -> bool:
    name = options.output.stem
    variables = (f"{each}={os.environ.get(each, '')}" for each in VARIABLES)
    with Guests(name) as guests:
        benchmark.boot(guests)
        runner = Path(__file__).resolve(), "--here", guests.scratch, f"{name}:{options.cases}"
        passed = guests.show("guest", "env", *variables, *runner)
        if (guests.scratch / options.output.name).exists():
            shutil.copy(guests.scratch / options.output.name, options.output)
        if hasattr(benchmark, "collect"):
            benchmark.collect(guests.scratch, options)
    return passed


def measure(benchmark: ModuleType, options: Options) -> bool:
    """Adds what it measured to the report, even if some cases failed."""
    options.output.unlink(missing_ok=True)
    try:
        if hasattr(benchmark, "boot"):
            return measure_in_guest(benchmark, options)
        return bool(benchmark.measure(options))
    except Failure as failure:
        print(f"{options.output.stem}: {failure}", file=sys.stderr)
        return False
    finally:
        if options.output.exists():
            results.add(REPORT, options.output)


def run_all(choices: list[str]) -> bool:
    os.chdir(ROOT)
    set_default("KVER", "6.12")
    set_default("NIC", "connectx")
    # Guests get the variables that start with YONDER_. This first one ends their memory checks.
    os.environ.update(YONDER_BENCH="1", YONDER_LOCKS=os.environ.get("LOCKS") or "auto")
    os.environ["VALKEY"] = find_valkey()

    if "speed" in choices:
        set_default("ROUNDS", "1")
    choices = [each for name in choices for each in (SPEED_CASES if name == "speed" else [name])]
    whole = not choices
    if whole and os.environ.get("QUICK"):
        set_default("RECORDS", "100000")
        choices = list(QUICK_CASES)
    chosen = [(choice, *find(choice, OUTPUT)) for choice in choices or NAMES]
    build([benchmark for _, benchmark, _ in chosen])

    OUTPUT.mkdir(parents=True, exist_ok=True)
    if whole:
        for path in REPORT, *OUTPUT.glob("*.svg"):
            path.unlink(missing_ok=True)
    passed = True
    for choice, benchmark, options in chosen:
        print(f"\n== {choice}, on Linux {os.environ['KVER']} with NIC={os.environ['NIC']} ==")
        passed &= measure(benchmark, options)
    outputs = [options.output for _, _, options in chosen if options.output.exists()]
    if outputs:
        print(f"\n{tables({path.stem: results.cases_in(path) for path in outputs})}")
        # Imported here, since matplotlib would take a guest many seconds to load.
        import report

        print(f"\n{report.draw(REPORT)}")
    return passed


def run_here(choice: str, directory: Path) -> bool:
    benchmark, options = find(choice, directory)
    return bool(benchmark.measure(options))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("choices", nargs="*", metavar="NAME[:CASES]", help="CASES are patterns")
    parser.add_argument("--here", type=Path, help=argparse.SUPPRESS)  # how it runs in a guest
    args = parser.parse_args()

    # Keeps its lines in order with those of its children.
    sys.stdout = open(sys.stdout.fileno(), "w", buffering=1, encoding="utf-8", closefd=False)
    try:
        passed = run_here(args.choices[0], args.here) if args.here else run_all(args.choices)
    except Failure as failure:
        sys.exit(f"{parser.prog}: {failure}")
    except KeyboardInterrupt:
        return 130
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
