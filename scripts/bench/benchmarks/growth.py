# SPDX-License-Identifier: GPL-2.0-only
"""What an operation costs on an index and on one ten times its size, with as much more cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from compare import Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests
from stores import PARAMETERS, Stores, boot_pool, records_of

FACTOR = 10


def steady(name: str, figure: str, small: Arm, large: Arm) -> Case:
    target = Target("large", figure, over=["small"], least=0.85, most=1.15)
    return Case(name, {"small": small, "large": large}, [target], timed=False)


def from_cold(stores: Stores, arm: Arm, turn: int) -> Figures:
    """The two indexes share the host's cache, and neither may find the other's nodes in it."""
    stores.index()
    (PARAMETERS / "cache_mb").write_text("0")
    return arm(turn)


def growth_cases(small: Stores, large: Stores) -> Iterator[Case]:
    yield steady("memory-loaded", "bytes_a_record", small.loaded_size, large.loaded_size)
    ops = small.records // 10
    for name, mode, options in (
        ("reads-zipf", "leased", f"--workload c --ops {ops}"),
        ("reads-uniform", "leased", f"--workload c --dist uniform --ops {ops}"),
        ("updates-zipf", "leased", f"--workload a --ops {ops}"),
        ("updates-shared", "shared", f"--workload a --dist uniform --ops {ops}"),
        ("scans", "leased", f"--workload e --read-ratio 1 --ops {ops // 10}"),
    ):
        arms = (
            partial(from_cold, stores, stores.yonder(options, mode, cache_mb, "never"))
            for stores, cache_mb in ((small, 1), (large, FACTOR))
        )
        yield steady(name, "verbs_per_op", *arms)
    yield steady("memory-inserted", "bytes_a_record", small.inserted_size, large.inserted_size)


def boot(guests: Guests) -> None:
    boot_pool(guests, "1G")


def measure(options: Options) -> bool:
    records = records_of(options) // (FACTOR if options.quick else 1)
    with ExitStack() as stack:
        small, large = (Stores(size, 0, stack) for size in (records, FACTOR * records))
        passed = run_chosen(growth_cases(small, large), options, {"records": records}, rounds=1)
    return passed
