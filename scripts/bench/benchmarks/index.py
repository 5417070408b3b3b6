# SPDX-License-Identifier: GPL-2.0-only
"""The index beside perftest and LMDB, and what each of its mechanisms is worth."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from commands import Failure, background
from compare import RATE, Arm, Case, Figures, Options, Target, run_chosen
from files import yonder_load
from guests import Guests
from perftest import small_reads
from stores import (
    AMPLE_CACHE_MB,
    FULL_RECORDS,
    PARAMETERS,
    Stores,
    boot_pool,
    records_of,
    scratch_index,
    ycsb,
)


def memory_cases(stores: Stores) -> Iterator[Case]:
    for key, value in (24, 40), (24, 100), (24, 1000), (200, 8):
        shaped = Stores(stores.records // 10, 0, ExitStack(), key, value)
        arms: dict[str, Arm] = {"yonder": shaped.inserted_size}
        target = Target("yonder", "times_raw_size", most=3)
        yield Case(f"memory-{key}+{value}", arms, [target], timed=False)


def library_load(order: str, records: int, turn: int) -> Figures:
    with scratch_index("off") as index:
        return ycsb(
            *("yonder", "bench", "ycsb", "--index", index, "--mode", "shared"),
            *("--phase", "load", "--load", order, "--records", records),
        )


def load_cases(stores: Stores) -> Iterator[Case]:
    yield Case(
        "load",
        {
            "library": partial(library_load, "sorted", stores.records),
            "yonder load": partial(yonder_load, stores.records, 1, "off"),
            "puts": partial(library_load, "random", stores.records // 20),
        },
        [Target(each, over=["puts"], least=10) for each in ("library", "yonder load")],
    )


def count_cases(stores: Stores) -> Iterator[Case]:
    ops = f"--ops {stores.records // 10}"
    scans = f"--ops {stores.records // 100}"
    for name, options, verbs, size in (
        ("updates-zipf", f"--workload a {ops}", 1.0, 260),
        ("reads-uniform", f"--workload c --dist uniform {ops}", 1.0, 260),
        ("scans", f"--workload e --read-ratio 1 --scan-length 100 {scans}", 3.0, None),
    ):
        targets = [Target("leased", "verbs_per_op", most=verbs)]
        if size:
            targets.append(Target("leased", "bytes_per_op", most=size))
        arms = {"leased": stores.yonder(options, "leased", 1, "never")}
        yield Case(f"counts-{name}", arms, targets, timed=False)


def read_cases(stores: Stores) -> Iterator[Case]:
    yield Case(
        "link-shared",
        {
            "shared": stores.yonder("--workload c --dist uniform", "shared", offload="never"),
            "ib_read_bw": partial(small_reads, "-t 64 -l 64", stores.seconds),
        },
        [Target("shared", over=["ib_read_bw"], least=0.8)],
    )
    yield Case(
        "link-leased",
        {
            "leased": stores.yonder("--workload c", "leased", 1),
            "ib_read_bw": partial(small_reads, "", stores.seconds),
        },
        [Target("leased", over=["ib_read_bw"], least=3)],
    )
    cached = "--workload c --dist uniform --read-all"
    yield Case(
        "cached",
        {
            "cached": stores.yonder(cached, "leased", AMPLE_CACHE_MB, "never"),
            "lmdb": partial(stores.lmdb, cached),
            "no store": partial(stores.null, cached),
        },
        [Target("cached", over=["lmdb"], least=1), Target("cached", "verbs_per_op", most=0.01)],
    )


@contextmanager
def starved_servers() -> Iterator[None]:
    """Leaves the servers' threads the crumbs of a busy CPU, which is not the client's."""
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        raise Failure("starving the servers takes a second CPU")
    pids = [path.read_text().strip() for path in Path("/run").glob("yonderd-*.pid")]
    threads = [int(task.name) for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]

    def place(allowed: set[int], niceness: int) -> None:
        for thread in threads:
            os.sched_setaffinity(thread, allowed)
            os.setpriority(os.PRIO_PROCESS, thread, niceness)

    place({max(cpus)}, 19)
    try:
        with background("taskset", "-c", max(cpus), "sh", "-c", "while :; do :; done"):
            yield
    finally:
        place(cpus, 0)


def offload_cases(stores: Stores) -> Iterator[Case]:
    def arm(choice: str, starved: bool, turn: int) -> Figures:
        options = "--workload c --dist uniform" + (" --cpus 0" if starved else "")
        stores.index()
        with starved_servers() if starved else nullcontext():
            figures = stores.yonder(options, "leased", 1, choice)(turn)
        return figures

    for name, starved, least in ("idle", False, 1.5), ("starved", True, 0.9):
        arms: dict[str, Arm] = {each: partial(arm, each, starved) for each in ("auto", "never")}
        targets = [Target("auto", over=["never"], least=least)]
        if starved:
            targets.append(Target("auto", "share_offloaded", most=0.5))
        yield Case(f"offload-{name}", arms, targets)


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
    """For each mechanism, a workload that it is for, with it and without it."""
    contended = stores.yonder("--workload a --threads 2", "shared", offload="never")
    uniform = "--workload c --dist uniform"
    for switch, arm in (
        ("combining", contended),
        ("bucket_reads", stores.yonder(uniform, "shared", offload="never")),
        ("leaf_cache", stores.yonder("--workload c", "leased", 1, "never")),
    ):
        yield worth(switch, arm, partial(without, switch, arm))
    # Where the server does the writes, a host holds no bucket's lock to hand over.
    if os.environ.get("YONDER_LOCKS", "auto") != "auto":
        yield worth("handover", contended, partial(without, "handover", contended))
        # Combining leaves few waiters to hand a lock to.
        uncombined = partial(without, "combining", contended)
        yield worth("handover_uncombined", uncombined, partial(without, "handover", uncombined))
    on, off = (stores.yonder(uniform, "leased", 1, choice) for choice in ("auto", "never"))
    yield worth("offload", on, off)


GROUPS = memory_cases, load_cases, count_cases, read_cases, offload_cases, switch_cases


def boot(guests: Guests) -> None:
    boot_pool(guests, "768M")


def measure(options: Options) -> bool:
    records, seconds = records_of(options), 0.5 if options.quick else 2
    if records != FULL_RECORDS:
        print(f"The targets are for {FULL_RECORDS:,} records, so these verdicts are hints.")
    with ExitStack() as stack:
        stores = Stores(records, seconds, stack)
        cases = [case for group in GROUPS for case in group(stores)]
        passed = run_chosen(cases, options, {"records": records, "seconds": seconds})
    return passed
