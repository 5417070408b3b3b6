# SPDX-License-Identifier: GPL-2.0-only
"""What each mechanism is worth: a workload that it is for, with it and without it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from compare import RATE, Arm, Case, Figures, Target
from stores import AMPLE_CACHE_MB, PARAMETERS, Stores


def without(switch: str, arm: Arm, turn: int) -> Figures:
    (PARAMETERS / switch).write_text("N")
    try:
        return arm(turn)
    finally:
        (PARAMETERS / switch).write_text("Y")


def worth(switch: str, on: Arm, off: Arm) -> Case:
    ratios = [Target("on", each, over=["off"]) for each in (RATE, "verbs_per_op", "bytes_per_op")]
    return Case(f"switch-{switch.replace('_', '-')}", {"on": on, "off": off}, ratios)


def switch_cases(stores: Stores) -> Iterator[Case]:
    contended = stores.yonder("--workload a --threads 2", "shared", AMPLE_CACHE_MB)
    uniform = "--workload c --dist uniform"
    for switch, arm in (
        ("combining", contended),
        ("bucket_reads", stores.yonder(uniform, "shared", AMPLE_CACHE_MB)),
        ("leaf_cache", stores.yonder("--workload c", "leased")),
    ):
        yield worth(switch, arm, partial(without, switch, arm))
    # Where the server does the writes, a host holds no bucket's lock to hand over.
    if os.environ.get("YONDER_LOCKS", "auto") != "auto":
        yield worth("handover", contended, partial(without, "handover", contended))
        # Combining leaves few waiters to hand a lock to.
        uncombined = partial(without, "combining", contended)
        yield worth("handover_uncombined", uncombined, partial(without, "handover", uncombined))
    on, off = (stores.yonder(uniform, "leased", offload=choice) for choice in ("auto", "never"))
    yield worth("offload", on, off)
