# SPDX-License-Identifier: GPL-2.0-only
"""The case of a load/store mapping. load_store.sh runs this in a guest. An operation is one MiB."""

from __future__ import annotations

import sys
from functools import partial

from compare import RATE, Arm, Case, Figures, Target, arguments, run, run_chosen


def last_pass(region: str, passes: int, turn: int) -> Figures:
    figures = map(float, run("region_rate", region, "passes", passes).split())
    return dict(zip((RATE, "verbs", "faults"), figures, strict=True))


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("region")
    args = parser.parse_args()

    arms: dict[str, Arm] = {
        "first pass": partial(last_pass, args.region, 1),
        "second pass": partial(last_pass, args.region, 2),
    }
    targets = [
        Target("first pass", "faults"),
        Target("second pass", "verbs", most=0),
        Target("second pass", "faults", most=0),
    ]
    run("region_rate", args.region, "write", 0.01)
    print("An operation is one MiB.")
    return run_chosen([Case("second-pass", arms, targets)], args, {})


if __name__ == "__main__":
    sys.exit(main())
