# SPDX-License-Identifier: GPL-2.0-only
"""The index with its defaults, beside Redis at its best, and beside LMDB."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, partial

from compare import Arm, Case, Options, Target, run_chosen
from files import redis_pipes, yonder_load
from guests import Guests
from redis_servers import redis_programs
from stores import FULL_RECORDS, RESHAPING, Stores, boot_pool, records_of, workload_in

READ_SECONDS = 3
WRITE_SECONDS = 10
SETTINGS = {
    "defaults": partial(Stores.yonder),
    "cache_mb=1": partial(Stores.yonder, cache_mb=1),
    "shared": partial(Stores.yonder, mode="shared"),
}


class Rows:
    def __init__(self, stores: Stores, quick: bool) -> None:
        self.stores = stores
        self.pace = 0.1 if quick else 1
        self.peers = cache(self.make_peers)

    def timed(self, options: str, share: float = 1) -> str:
        seconds = READ_SECONDS if workload_in(options) == "c" else WRITE_SECONDS * share
        return f"{options} --duration {seconds * self.pace}"

    def make_peers(self, options: str) -> dict[str, Arm]:
        """They put nothing off, so on a steady workload they can share the time of one run."""
        share = 1 if workload_in(options) in RESHAPING else 1 / len(redis_programs())
        arms = self.stores.redis(self.timed(options, share))
        return {kind: cache(arm) for kind, arm in arms.items()}

    def case(self, name: str, options: str, least: dict[str, float]) -> Case:
        peers = self.peers(options)
        arms = {each: SETTINGS[each](self.stores, self.timed(options)) for each in least}
        targets = [Target(arm, over=list(peers), least=ratio) for arm, ratio in least.items()]
        return Case(name, arms | peers, targets)

    def single_gets(self) -> Case:
        options = "--workload c --batch 1"
        case = self.case("gets-alone", options, {"defaults": 150, "shared": 2.5})
        arms = case.arms | {"lmdb": partial(self.stores.lmdb, self.timed(options))}
        return Case(case.name, arms, [*case.targets, Target("defaults", over=["lmdb"], least=2)])


def speed_cases(rows: Rows, long_values: Rows) -> Iterator[Case]:
    """In an order that needs few loads, fills the cache once, and reuses a peer's run soon."""
    yield rows.case("small-cache-gets", "--workload c", {"cache_mb=1": 1.5})
    yield rows.case("small-cache-a", "--workload a", {"cache_mb=1": 1.2})
    yield rows.case("gets", "--workload c", {"defaults": 12, "shared": 1})
    yield rows.case("a", "--workload a", {"defaults": 2.5})
    yield rows.single_gets()
    yield rows.case("b", "--workload b", {"defaults": 3})
    yield rows.case("f", "--workload f", {"defaults": 2.5})
    yield rows.case("d", "--workload d", {"defaults": 3})
    yield rows.case("puts", "--workload put", {"defaults": 2, "shared": 1})
    yield rows.case("e", "--workload e", {"defaults": 4})
    yield rows.case("appends", "--workload append", {"defaults": 2})
    yield rows.case("inserts", "--workload insert", {"defaults": 1, "shared": 0.5})
    yield rows.case("deletes", "--workload delete", {"defaults": 1, "shared": 0.8})
    yield long_values.case("gets-200-bytes", "--workload c", {"defaults": 5})

    records = rows.stores.records
    peers = redis_pipes(records, 2)
    arms: dict[str, Arm] = {"defaults": partial(yonder_load, records, 2, "auto")}
    yield Case("load", arms | peers, [Target("defaults", over=list(peers), least=1)])


def boot(guests: Guests) -> None:
    boot_pool(guests, "1G", memory="3G")


def measure(options: Options) -> bool:
    records = records_of(options)
    if records != FULL_RECORDS:
        print(f"The targets are for {FULL_RECORDS:,} records, so these verdicts are hints.")
    with ExitStack() as stack:
        rows = Rows(Stores(records, 0, stack), options.quick)
        long_values = Rows(Stores(records // 10, 0, stack, value_size=200), options.quick)
        passed = run_chosen(speed_cases(rows, long_values), options, {"records": records}, rounds=1)
    return passed
