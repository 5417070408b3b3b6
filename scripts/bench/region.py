# SPDX-License-Identifier: GPL-2.0-only
"""The region's benchmark cases. region.sh runs this in a guest. An operation is one MiB."""

from __future__ import annotations

import os
import sys
from functools import partial

from compare import RATE, Arm, Case, Failure, Figures, Target, arguments, run, run_chosen
from stores import PERFTEST_PORT, background, listens, wait_for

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


def task(region: str, turn: int) -> Figures:
    rate, moved = map(float, run("region_rate", region, "checksum", SECONDS).split())
    return {RATE: rate, "percent_moved": moved}


def checksum(region: str) -> Case:
    read = partial(yonder, region, "read")
    arms: dict[str, Arm] = {"checksum": partial(task, region), "read": read}
    faster = Target("checksum", over=["read"], least=3)
    return Case("checksum", arms, [faster, Target("checksum", "percent_moved", most=1)])


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("region")
    args = parser.parse_args()

    every = (
        versus(args.region, "write", "ib_write_bw", 0.9),
        versus(args.region, "read", "ib_read_bw", 0.9),
        versus(args.region, "map", "ib_read_bw", 0.7),
        checksum(args.region),
    )
    run("region_rate", args.region, "write", 0.01)
    print("An operation is one MiB.")
    return run_chosen(every, args, {"seconds": SECONDS})


if __name__ == "__main__":
    sys.exit(main())
