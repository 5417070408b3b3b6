# SPDX-License-Identifier: GPL-2.0-only
"""Sequential passes over a region, beside perftest. An operation is one MiB."""

from __future__ import annotations

from functools import partial

from commands import run
from compare import RATE, Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests
from perftest import bandwidth_arms

REGION = "bench"
SECONDS = 2


def yonder(how: str, turn: int) -> Figures:
    return {RATE: float(run("region_rate", REGION, how, SECONDS))}


def versus(how: str, program: str, least: float) -> Case:
    peers = bandwidth_arms(program)
    arms: dict[str, Arm] = {"yonder": partial(yonder, how), **peers}
    return Case(how, arms, [Target("yonder", over=list(peers), least=least)])


def task(turn: int) -> Figures:
    rate, moved = map(float, run("region_rate", REGION, "checksum", SECONDS).split())
    return {RATE: rate, "percent_moved": moved}


def checksum() -> Case:
    read = partial(yonder, "read")
    arms: dict[str, Arm] = {"checksum": task, "read": read}
    faster = Target("checksum", over=["read"], least=3)
    return Case("checksum", arms, [faster, Target("checksum", "percent_moved", most=1)])


def boot(guests: Guests) -> None:
    guests.boot("1G")
    guests.run("guest", 'server_start && module_load "$GUEST_ADDR"')


def measure(options: Options) -> bool:
    cases = (
        versus("write", "ib_write_bw", 0.9),
        versus("read", "ib_read_bw", 0.9),
        versus("map", "ib_read_bw", 0.7),
        checksum(),
    )
    run("yonder", "region", "create", REGION, "64M")
    run("region_rate", REGION, "write", 0.01)
    print("An operation is one MiB.")
    return run_chosen(cases, options, {"seconds": SECONDS})
