# SPDX-License-Identifier: GPL-2.0-only
"""The region's benchmark cases. region.sh runs this in a guest. An operation is one MiB."""

from __future__ import annotations

import argparse
import os
import sys
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from compare import RATE, Arm, Case, Failure, Figures, Target, run, run_cases
from index import PERFTEST_PORT, background, listens, wait_for

STRIPE = 256 * 1024
SECONDS = 2
PEER_STRIPES = 512


def yonder(region: str, how: str, turn: int) -> Figures:
    return {RATE: float(run("region_rate", region, how, SECONDS))}


def perftest(program: str, pairs: int, turn: int) -> Figures:
    command = (program, "-s", STRIPE, "-q", pairs, "-n", PEER_STRIPES // pairs)
    options = ("-p", PERFTEST_PORT, "-F", "-N")
    with background(*command, *options):
        wait_for(program, partial(listens, PERFTEST_PORT))
        lines = run(*command, *options, os.environ["GUEST_ADDR"]).splitlines()
    for words in map(str.split, lines):
        if words[:1] == [str(STRIPE)]:
            return {RATE: float(words[3])}
    raise Failure(f"{program} printed no bandwidth")


def versus(region: str, how: str, program: str, least: float) -> Case:
    peers: dict[str, Arm] = {
        f"{program} -q {pairs}": partial(perftest, program, pairs)
        for pairs in sorted({1, os.cpu_count() or 1})
    }
    arms: dict[str, Arm] = {"yonder": partial(yonder, region, how), **peers}
    return Case(how, arms, [Target("yonder", over=list(peers), least=least)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("region")
    parser.add_argument("--cases", default="*", help="shell patterns, with commas between")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    every = (
        versus(args.region, "write", "ib_write_bw", 0.9),
        versus(args.region, "read", "ib_read_bw", 0.9),
        versus(args.region, "map", "ib_read_bw", 0.7),
    )
    cases = [case for case in every if any(fnmatch(case.name, p) for p in args.cases.split(","))]
    if not cases:
        parser.error("the cases are write, read and map")
    run("region_rate", args.region, "write", 0.01)
    setting = {"kernel": os.uname().release, "cpus": os.cpu_count(), "rounds": args.rounds}
    print("An operation is one MiB.")
    return 0 if run_cases(cases, args.rounds, setting, args.output) else 1


if __name__ == "__main__":
    sys.exit(main())
