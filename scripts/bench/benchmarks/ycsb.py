# SPDX-License-Identifier: GPL-2.0-only
"""Every YCSB workload, key choice, batch and record size, beside Redis."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product

from compare import Case, Options, Target, run_chosen
from guests import Guests
from stores import Stores, boot_pool, records_of

SHAPES = (8, 8), (24, 100), (24, 1000)


def matrix_case(stores: Stores, letter: str, dist: str, batch: int) -> Case:
    options = f"--workload {letter} --dist {dist} --batch {batch}"
    # Two arms on one store must not insert the same keys, or the second would only update.
    second = int(letter in "de")
    peers = stores.redis(options)
    arms = {
        "shared": stores.yonder(options, "shared", stream=second),
        "leased": stores.yonder(options, "leased", 1),
    }
    name = f"{letter}-{dist}-{batch}-{stores.key_size}+{stores.value_size}"
    return Case(name, arms | peers, [Target(mode, over=list(peers)) for mode in arms])


def matrix(records: int, seconds: float, stack: ExitStack) -> Iterator[Case]:
    for key, value in SHAPES:
        # Each shape has the same raw size, so that the cache is the same share of it.
        stores = Stores(records * sum(SHAPES[0]) // (key + value), seconds, stack, key, value)
        # D and E come last, because they add records.
        for letter, dist, batch in product("cbafde", ("zipf", "uniform"), (1, 64)):
            yield matrix_case(stores, letter, dist, batch)


def boot(guests: Guests) -> None:
    boot_pool(guests, "768M")


def measure(options: Options) -> bool:
    records, seconds = records_of(options), 0.5 if options.quick else 1
    with ExitStack() as stack:
        setting = {"raw_bytes": records * sum(SHAPES[0]), "seconds": seconds}
        passed = run_chosen(matrix(records, seconds, stack), options, setting, rounds=3)
    return passed
