# SPDX-License-Identifier: GPL-2.0-only
"""The index beside perftest, LMDB and Redis, and what each of its mechanisms is worth."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from commands import Failure, background
from compare import RATE, Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests
from perftest import small_reads
from stores import AMPLE_CACHE_MB, FULL_RECORDS, PARAMETERS, Stores, boot_pool, records_of


def memory_cases(stores: Stores) -> Iterator[Case]:
    for key, value in (8, 8), (24, 40), (24, 100), (24, 1000), (200, 8):
        target = Target("yonder", "times_raw_size", most=3)
        if key == 8:
            target = Target("yonder", "bytes_a_record", most=48)
        arms: dict[str, Arm] = {"yonder": partial(stores.memory, key, value)}
        yield Case(f"memory-{key}+{value}", arms, [target], timed=False)


def load_cases(stores: Stores) -> Iterator[Case]:
    yield Case(
        "load",
        {
            "library": partial(stores.load_library, "sorted", stores.records),
            "yonder load": stores.load_file,
            "puts": partial(stores.load_library, "random", stores.records // 20),
        },
        [
            Target("library", over=["puts"], least=10),
            Target("yonder load", over=["puts"], least=10),
            Target("library", "remote_bytes_per_record", most=28),
        ],
    )


def count_cases(stores: Stores) -> Iterator[Case]:
    ops = f"--ops {stores.records // 10}"
    scans = f"--ops {stores.records // 100}"
    for name, options, verbs, size in (
        ("reads-zipf", f"--workload c {ops}", 0.5, 130),
        ("updates-zipf", f"--workload a {ops}", 1.0, 260),
        ("reads-uniform", f"--workload c --dist uniform {ops}", 1.0, 260),
        ("scans", f"--workload e --read-ratio 1 --scan-length 100 {scans}", 3.0, None),
    ):
        targets = [Target("leased", "verbs_per_op", most=verbs)]
        if size:
            targets.append(Target("leased", "bytes_per_op", most=size))
        arms = {"leased": stores.yonder(options, "leased")}
        yield Case(f"counts-{name}", arms, targets, timed=False)


def read_cases(stores: Stores) -> Iterator[Case]:
    yield Case(
        "link-shared",
        {
            "shared": stores.yonder("--workload c --dist uniform", "shared", AMPLE_CACHE_MB),
            "ib_read_bw": partial(small_reads, "-t 64 -l 64", stores.seconds),
        },
        [Target("shared", over=["ib_read_bw"], least=0.8)],
    )
    yield Case(
        "link-leased",
        {
            "leased": stores.yonder("--workload c", "leased", offload="auto"),
            "ib_read_bw": partial(small_reads, "", stores.seconds),
        },
        [Target("leased", over=["ib_read_bw"], least=3)],
    )
    cached = "--workload c --dist uniform --read-all"
    yield Case(
        "cached",
        {
            "cached": stores.yonder(cached, "leased", AMPLE_CACHE_MB),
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
        stores.load_index()
        with starved_servers() if starved else nullcontext():
            figures = stores.yonder(options, "leased", offload=choice)(turn)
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


def redis_case(stores: Stores, name: str, mix: str, batch: int, least: dict[str, float]) -> Case:
    options = f"{mix} --batch {batch}"
    peers: dict[str, Arm] = {"redis": partial(stores.redis, options, ())}
    if batch > 1 and "--workload e" not in mix:
        peers["redis, no MGET"] = partial(stores.redis, options, ("--pipeline",))
    arms = {
        mode: stores.yonder(options, mode, AMPLE_CACHE_MB if mode == "shared" else 1, "auto")
        for mode in least
    }
    targets = [Target(mode, over=list(peers), least=ratio) for mode, ratio in least.items()]
    return Case(f"redis-{name}-{batch}", arms | peers, targets)


def redis_cases(stores: Stores) -> Iterator[Case]:
    for batch in 1, 64:
        yield redis_case(stores, "shared", "--workload c --dist uniform", batch, {"shared": 1})
    # D and E come last, because they add records.
    for letter in "cbafde":
        least = {"leased": 2.0 if letter == "e" else 3.0}
        if letter in "af":
            least = {"leased": 1.5, "write-back": 3.0}
        for batch in 1, 64:
            yield redis_case(stores, letter, f"--workload {letter}", batch, least)


GROUPS = (
    memory_cases,
    load_cases,
    count_cases,
    read_cases,
    offload_cases,
    switch_cases,
    redis_cases,
)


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
