# SPDX-License-Identifier: GPL-2.0-only
"""Two hosts, each also a server, contend for the keys of one index in shared mode."""

from __future__ import annotations

import json
import os
from functools import cache, partial
from typing import Any

from compare import RATE, Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests

TARGETS = (
    Target("a", "verbs_per_put", most=4),
    Target("a", "lesser_share", least=0.4),
    Target("puts alone", "verbs_per_put"),
)


def total(reports: list[Any], counter: str) -> int:
    return sum(report["counters"][counter] for report in reports)


def contention(reports: list[Any], gets: list[Any]) -> Figures:
    """The module does not count verbs by operation, so gets are charged as they cost alone."""
    verbs, puts = total(reports, "verbs"), total(reports, "puts")
    for_gets = total(reports, "gets") * total(gets, "verbs") / total(gets, "gets")
    rates = [report[RATE] for report in reports]
    return {
        RATE: sum(rates),
        "verbs_per_op": verbs / sum(report["ops"] for report in reports),
        "verbs_per_put": (verbs - for_gets) / puts,
        "lock_retries_per_put": total(reports, "lock_retries") / puts,
        "lesser_share": min(rates) / sum(rates),
    }


def contention_case(guests: Guests, records: int, seconds: int) -> Case:
    ycsb = f"yonder bench ycsb --index bench --mode shared --records {records} --json"
    guests.run("a", f"{ycsb} --phase load --load sorted")

    @cache
    def together(options: str, turn: int) -> list[Any]:
        command = f"{ycsb} --phase run --duration {seconds} --wait 100 --seed {turn} {options}"
        jobs = [guests.spawn(host, f"{command} --host {i}/2") for i, host in enumerate("ab", 1)]
        return [json.loads(guests.wait(job)) for job in jobs]

    def arm(options: str, turn: int) -> Figures:
        gets = together(f"--batch 32 --workload c --warmup {records // 100}", turn)
        return contention(together(options, turn), gets)

    # A batch of workload A has 32 gets and 32 puts, on average.
    arms: dict[str, Arm] = {
        "a": partial(arm, "--batch 64 --workload a"),
        "puts alone": partial(arm, "--batch 32 --workload a --read-ratio 0"),
    }
    return Case("shared-a-64", arms, TARGETS)


def measure(options: Options) -> bool:
    records = options.records or (200_000 if options.quick else 1_000_000)
    with Guests("hosts") as guests:
        cpus = guests.boot("1G", "a b", cpus=1)
        for host in "ab":
            guests.run(host, 'server_start 9663 256M --locks "$YONDER_LOCKS"')
        for host in "ab":
            guests.run(host, "module_load", ",".join(map(guests.address, "ab")))
        kernel = guests.run("a", "uname -r")
        setting = {"kernel": kernel, "cpus": cpus, "records": records, "nic": os.environ["NIC"]}
        case = contention_case(guests, records, 1 if options.quick else 4)
        return run_chosen([case], options, setting)
