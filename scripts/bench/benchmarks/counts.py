# SPDX-License-Identifier: GPL-2.0-only
"""What an operation costs in instructions, verbs and bytes, which carry over to hardware."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import instructions
from compare import Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests
from stores import DEFAULT_CACHE_MB, Stores, boot_pool, records_of

HIT_RECORDS = 20_000
UNIFORM = "--workload c --dist uniform"
FIGURES = (
    *instructions.SIDES,
    *(f"{each}_per_op" for each in ("verbs", "atomics", "bytes", "round_trips")),
    "system_calls",
    "elapsed",
)


@dataclass(frozen=True)
class Row:
    name: str
    options: str
    ops: float  # for each record, as is the next
    warmup: float = 0
    mode: str = "leased"
    cache_mb: int = DEFAULT_CACHE_MB
    offload: str = "auto"
    most: dict[str, float] = field(default_factory=dict)


HITS = (
    Row("hit", "--workload c --read-all", 25, 1, most={"client": 350}),
    Row(
        "hit-alone",
        "--workload c --read-all --batch 1",
        25,
        1,
        # A few start and end the run.
        most={"client": 500, "system_calls": 0.001},
    ),
)

MISSING = partial(Row, cache_mb=1, offload="never")
SHARED = partial(Row, mode="shared")
SCAN = "--workload e --read-ratio 1 --scan-length 100 --batch 1"
COLD_SCAN = f"{SCAN} --dist uniform"

# Those that add or delete records come last, since the next then has to load them again.
ROWS = (
    MISSING("miss", UNIFORM, 0.01, 0.01, most={"client": 2000}),
    MISSING("miss-offloaded", UNIFORM, 0.02, 0.01, offload="always"),
    MISSING("zipf-1mb", "--workload c", 0.1, 0.2, most={"verbs_per_op": 0.31, "bytes_per_op": 80}),
    MISSING("scan-miss", COLD_SCAN, 0.002, 0.002, offload="auto", most={"bytes_per_op": 3000}),
    MISSING("scan-miss-offloaded", COLD_SCAN, 0.001, 0.001, offload="always"),
    MISSING("scan-miss-by-reads", COLD_SCAN, 0.001, 0.001),
    Row("scan", f"{SCAN} --ranks 200", 0.002, 0.002),
    Row("put", "--workload put", 0.05, 0.02),
    Row("a", "--workload a", 0.05, 0.05),
    SHARED("shared-get", "--workload c", 0.02, 0.01),
    SHARED("shared-get-alone", "--workload c --batch 1", 0.002, 0.01),
    SHARED("shared-put", "--workload put", 0.02, 0.01),
    Row("append", "--workload append", 0.05),
    Row("insert", "--workload insert", 0.05, most={"verbs_per_op": 2.5}),
    SHARED("shared-insert", "--workload insert", 0.02),
    Row("delete", "--workload delete", 0.05),
    SHARED("shared-delete", "--workload delete", 0.02),
)


class CountedStores(Stores):
    case = ""

    def time(self, command: Sequence[object]) -> Figures:
        profile = Path(os.environ["SCRATCH"], self.case) if os.environ.get("PROFILE") else None
        report = instructions.count(command, profile, calls=False)
        if self.case == "hit-alone":
            report["system_calls"] = instructions.count(command, None, calls=True)["system_calls"]
        return {name: report[name] for name in FIGURES if name in report}

    def counted(self, name: str, arm: Arm, most: dict[str, float]) -> Case:
        def named(turn: int) -> Figures:
            self.case = name
            return arm(turn)

        targets = [Target("yonder", figure, most=bound) for figure, bound in most.items()]
        return Case(name, {"yonder": named}, targets, timed=False)

    def row(self, row: Row) -> Case:
        ops, warmup = (round(share * self.records) for share in (row.ops, row.warmup))
        options = f"--ops {ops or 1} --warmup {warmup} {row.options}"
        arm = self.yonder(options, row.mode, row.cache_mb, row.offload)
        return self.counted(row.name, arm, row.most)


def count_cases(small: CountedStores, stores: CountedStores) -> Iterator[Case]:
    if options := os.environ.get("YCSB"):
        cache_mb = int(os.environ.get("CACHE_MB") or DEFAULT_CACHE_MB)
        offload = os.environ.get("OFFLOAD") or "auto"
        yield stores.row(Row("custom", options, 0.02, 0.01, cache_mb=cache_mb, offload=offload))
    yield from map(small.row, HITS)
    yield stores.counted("memory-loaded", stores.loaded_size, {"bytes_a_record": 32})
    yield from map(stores.row, ROWS)
    yield stores.counted("memory-inserted", stores.inserted_size, {"bytes_a_record": 41})


def boot(guests: Guests) -> None:
    guests.count_instructions()
    boot_pool(guests, "384M")
    if os.environ.get("PROFILE"):
        guests.run("guest", 'cat /proc/kallsyms >/tmp/kallsyms; cp /tmp/kallsyms "$SCRATCH"')


def measure(options: Options) -> bool:
    records = records_of(options)
    instructions.separate_workers()
    with ExitStack() as stack:
        sizes = [int(size) for size in (os.environ.get("SHAPE") or "8+8").split("+")]
        small = CountedStores(min(records, HIT_RECORDS), 0, stack, *sizes)
        stores = CountedStores(records, 0, stack, *sizes)
        passed = run_chosen(count_cases(small, stores), options, {"records": records}, rounds=1)
    return passed


def collect(directory: Path, options: Options) -> None:
    kept = options.output.with_name("profiles")
    for facts in sorted(directory.glob("*.facts")):
        kept.mkdir(exist_ok=True)
        for path in facts, facts.with_suffix(".data"), directory / "kallsyms":
            shutil.copy(path, kept)
        instructions.print_profile(kept / f"{facts.stem}.data", kept / "kallsyms")
