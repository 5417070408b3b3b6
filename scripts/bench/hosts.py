# SPDX-License-Identifier: GPL-2.0-only
"""Judges what hosts.sh has measured."""

from __future__ import annotations

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

from compare import RATE, Arm, Case, Figures, Target, arguments, run_chosen


def read(directory: Path, name: str, turn: int) -> list[Any]:
    return [json.loads((directory / f"{name}-{turn}-{host}.json").read_text()) for host in "ab"]


def total(reports: list[Any], counter: str) -> int:
    return sum(report["counters"][counter] for report in reports)


def contention(directory: Path, name: str, turn: int) -> Figures:
    """The module does not count verbs by operation, so gets are charged as they cost alone."""
    reports, gets = read(directory, name, turn), read(directory, "gets", turn)
    verbs, puts = total(reports, "verbs"), total(reports, "puts")
    for_gets = total(reports, "gets") * total(gets, "verbs") / total(gets, "gets")
    rates = [report[RATE] for report in reports]
    return {
        RATE: sum(rates),
        "verbs_per_op": verbs / sum(report["ops"] for report in reports),
        "verbs_per_put": (verbs - for_gets) / puts,
        "lock_retries_per_put": total(reports, "lock_retries") / puts,
        "lesser_share": min(rates) / sum(rates),
    }


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--kernel", required=True)
    parser.add_argument("--cpus", type=int, required=True)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()

    arms: dict[str, Arm] = {
        "a": partial(contention, args.directory, "both"),
        "puts alone": partial(contention, args.directory, "puts"),
    }
    targets = [
        Target("a", "verbs_per_put", most=4),
        Target("a", "lesser_share", least=0.4),
        Target("puts alone", "verbs_per_put"),
    ]
    setting = {"kernel": args.kernel, "cpus": args.cpus, "records": args.records}
    return run_chosen([Case("shared-a-64", arms, targets)], args, setting)


if __name__ == "__main__":
    sys.exit(main())
