# SPDX-License-Identifier: GPL-2.0-only
"""The disk's benchmark cases. disk.sh runs this in a guest that has the three disks."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from compare import RATE, Arm, Case, Figures, Target, run, run_cases

PEERS = ("nvme-rdma", "nbd")


def fio(disk: Path, direction: str, options: str) -> Figures:
    common = f"--name=bench --filename={disk} --thread --direct=1 --output-format=json"
    report = json.loads(run("fio", *common.split(), *options.split()))["jobs"][0][direction]
    return {RATE: report["iops"], "mean_us": report["lat_ns"]["mean"] / 1000}


def prepare(disk: Path) -> None:
    """No scheduler, no throttling, and every page there before the timed part."""
    queue = Path("/sys/block") / disk.name / "queue"
    if (queue / "scheduler").exists():
        (queue / "scheduler").write_text("none")
        (queue / "wbt_lat_usec").write_text("0")
    fio(disk, "write", "--rw=write --bs=1M")


def measure(disk: Path, direction: str, depth: int, millis: int, turn: int) -> Figures:
    return fio(
        disk,
        direction,
        f"--rw=rand{direction} --bs=4k --norandommap --randseed={turn + 1} --ioengine=io_uring"
        f" --iodepth={depth} --iodepth_batch_submit={depth} --iodepth_batch_complete_max={depth}"
        f" --time_based --ramp_time={millis // 4}ms --runtime={millis}ms",
    )


def random_cases(disks: dict[str, Path], millis: int) -> Iterator[Case]:
    for direction in "read", "write":
        for depth in 1, 32:
            arms: dict[str, Arm] = {
                name: partial(measure, disk, direction, depth, millis)
                for name, disk in disks.items()
            }
            yield Case(f"{direction}-{depth}", arms, [Target("yonder", over=PEERS, least=1.5)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="*", help="shell patterns, with commas between")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("disks", type=Path, nargs=3, help="Yonder's, NVMe's and nbd's")
    args = parser.parse_args()
    rounds = args.rounds or (1 if args.quick else 5)
    millis = 1000 if args.quick else 2000
    disks = dict(zip(("yonder", *PEERS), args.disks, strict=True))

    every = list(random_cases(disks, millis))
    cases = [case for case in every if any(fnmatch(case.name, p) for p in args.cases.split(","))]
    if not cases:
        parser.error(f"the cases are {', '.join(case.name for case in every)}")
    setting = {
        "kernel": os.uname().release,
        "cpus": os.cpu_count(),
        "rounds": rounds,
        "seconds": millis / 1000,
    }
    print(", ".join(f"{name} {value}" for name, value in setting.items()))
    for disk in disks.values():
        prepare(disk)
    return 0 if run_cases(cases, rounds, setting, args.output) else 1


if __name__ == "__main__":
    sys.exit(main())
