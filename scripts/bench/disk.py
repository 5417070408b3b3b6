# SPDX-License-Identifier: GPL-2.0-only
"""The disk's benchmark cases. disk.sh runs this in a guest that has the three disks."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from compare import RATE, Arm, Case, Figures, Target, arguments, run, run_chosen
from swap import swap_to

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
    (queue / "rotational").write_text("0")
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


def swap_cases(disks: dict[str, Path], megabytes: int, passes: int) -> Iterator[Case]:
    for ahead in 1, 8:
        arms: dict[str, Arm] = {
            name: partial(swap_to, disk, ahead, megabytes, passes) for name, disk in disks.items()
        }
        yield Case(f"swap-{ahead}", arms, [Target("yonder", over=PEERS)])


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("disks", type=Path, nargs=3, help="Yonder's, NVMe's and nbd's")
    args = parser.parse_args()
    millis, swapped_mb, passes = (1000, 18, 1) if args.quick else (2000, 36, 2)
    disks = dict(zip(("yonder", *PEERS), args.disks, strict=True))

    for disk in disks.values():
        prepare(disk)
    cases = *random_cases(disks, millis), *swap_cases(disks, swapped_mb, passes)
    return run_chosen(cases, args, {"seconds": millis / 1000, "swapped_mb": swapped_mb})


if __name__ == "__main__":
    sys.exit(main())
