# SPDX-License-Identifier: GPL-2.0-only
"""Passes over a mapping of a region whose server's store is attached. An operation is one MiB."""

from __future__ import annotations

from functools import partial

from commands import run
from compare import RATE, Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests

REGION = "bench"


def last_pass(passes: int, turn: int) -> Figures:
    figures = map(float, run("region_rate", REGION, "passes", passes).split())
    return dict(zip((RATE, "verbs", "faults"), figures, strict=True))


def boot(guests: Guests) -> None:
    guests.boot("1G")
    guests.run("guest", 'server_start 9663 64M --store shm:bench && module_load "$GUEST_ADDR"')
    guests.run("guest", 'yonder server attach "$GUEST_ADDR" /dev/shm/bench')


def measure(options: Options) -> bool:
    arms: dict[str, Arm] = {
        "first pass": partial(last_pass, 1),
        "second pass": partial(last_pass, 2),
    }
    targets = [
        Target("first pass", "faults"),
        Target("second pass", "verbs", most=0),
        Target("second pass", "faults", most=0),
    ]
    run("yonder", "region", "create", REGION, "64M")
    run("region_rate", REGION, "write", 0.01)
    print("An operation is one MiB.")
    return run_chosen([Case("second-pass", arms, targets)], options, {})
