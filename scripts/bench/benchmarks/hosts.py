# SPDX-License-Identifier: GPL-2.0-only
"""Two hosts on one index: each with half of the keys, contending for all, and one recalling."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

from compare import RATE, Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests, quote
from redis_servers import PORTS, SETTINGS, redis_programs
from stores import records_of

# Lets a driver that has paused go on after some seconds.
RESUME = "{command} --pause & sleep {seconds}; while kill -CONT $! 2>/dev/null; do sleep 0.1; done"


class Pair:
    """Guests a and b, each of which is also a server."""

    def __init__(self, guests: Guests, records: int, quick: bool) -> None:
        self.guests = guests
        self.records = records
        self.pace = 0.25 if quick else 1
        self.seeds = count(1)
        self.loaded: set[str] = set()

    def load(self, driver: str, options: str = "") -> str:
        """Returns the command that runs a workload on that store."""
        driver += f" --records {self.records} --json"
        if driver not in self.loaded:
            self.guests.run("a", f"{driver} --phase load {options}")
            self.loaded.add(driver)
        return f"{driver} --phase run"

    def index(self, name: str, *creation: str) -> str:
        if name not in self.loaded:
            self.guests.run("a", "yonder", "index", "create", name, "--leases", "manual", *creation)
            self.loaded.add(name)
        return self.load(f"yonder bench ycsb --wait 100 --index {name}", "--load sorted")

    def index_on_a(self) -> str:
        return self.index("one", "--on", self.guests.address("a"))

    def redis_on_a(self, kind: str) -> tuple[str, str]:
        """Returns its job too."""
        address, port = self.guests.address("a"), next(PORTS)
        server = redis_programs()[kind], *SETTINGS, "--bind", address, "--port", port
        job = self.guests.spawn("a", f"exec -a {kind}-server {quote(*server)}")
        self.guests.run("a", f"wait_until 60 redis-cli -h {address} -p {port} ping 2>/dev/null")
        return self.load(f"ycsb-peer redis {address} {port}"), job

    def together(self, *commands: str) -> list[Any]:
        jobs = [self.guests.spawn(host, each) for host, each in zip("ab", commands, strict=True)]
        return [json.loads(self.guests.wait(job)) for job in jobs]

    def as_hosts(self, command: str) -> list[Any]:
        command += f" --seed {next(self.seeds)}"
        return self.together(f"{command} --host 1/2", f"{command} --host 2/2")


def rate_of(reports: list[Any]) -> Figures:
    return {RATE: sum(report[RATE] for report in reports)}


def halves_case(pair: Pair) -> Case:
    """Guest a has the one server, whichever kind it is."""
    options = f"--workload a --duration {10 * pair.pace} --warmup {pair.records // 10}"

    def leased(turn: int) -> Figures:
        return rate_of(pair.as_hosts(f"{pair.index_on_a()} {options}"))

    def redis(kind: str, turn: int) -> Figures:
        driver, job = pair.redis_on_a(kind)
        reports = pair.together(*(f"{driver} {options} --seed {seed}" for seed in (1, 2)))
        pair.guests.shell(f"guest_signal KILL {job}")
        return rate_of(reports)

    peers: dict[str, Arm] = {kind: partial(redis, kind) for kind in redis_programs()}
    target = Target("leased", over=list(peers), least=1)
    return Case("halves-a", {"leased": leased} | peers, [target])


def recall_case(pair: Pair) -> Case:
    def arm(workload: str, turn: int) -> Figures:
        driver = pair.index_on_a()
        write = f"{driver} --workload {workload} --duration 4 --seed {next(pair.seeds)}"
        get = f"{driver} --mode shared --workload c --ops 1"
        _, report = pair.together(f"sleep 1; {write}", RESUME.format(command=get, seconds=4))
        return {"wait_ms": report["p50_us"] / 1000}

    arms: dict[str, Arm] = {f"{each}s": partial(arm, each) for each in ("put", "insert")}
    return Case("recall", arms, [Target(each, "wait_ms", most=300) for each in arms])


def total(reports: list[Any], counter: str) -> int:
    return sum(report["counters"][counter] for report in reports)


def contention(reports: list[Any]) -> Figures:
    """The module does not count verbs by operation, so the puts are charged with the gets' too."""
    verbs, puts = total(reports, "verbs"), total(reports, "puts")
    rates = [report[RATE] for report in reports]
    return {
        RATE: sum(rates),
        "verbs_per_op": verbs / sum(report["ops"] for report in reports),
        "verbs_per_put": verbs / puts,
        "lock_retries_per_put": total(reports, "lock_retries") / puts,
        "lesser_share": min(rates) / sum(rates),
    }


def contention_case(pair: Pair) -> Case:
    def arm(options: str, turn: int) -> Figures:
        driver = f"{pair.index('spread')} --mode shared --duration {4 * pair.pace}"
        return contention(pair.as_hosts(f"{driver} {options}"))

    # A batch of workload A has 32 gets and 32 puts, on average.
    arms: dict[str, Arm] = {
        "a": partial(arm, "--batch 64 --workload a"),
        "puts alone": partial(arm, "--batch 32 --workload put"),
    }
    targets = (
        Target("a", "verbs_per_put", most=4),
        Target("a", "lesser_share", least=0.4),
        Target("puts alone", "verbs_per_put"),
    )
    return Case("shared-a-64", arms, targets)


def host_cases(pair: Pair) -> Iterator[Case]:
    yield halves_case(pair)
    yield recall_case(pair)
    yield contention_case(pair)


def measure(options: Options) -> bool:
    records = records_of(options)
    with Guests("hosts") as guests:
        cpus = guests.boot("1G", "a b", cpus=1)
        for host in "ab":
            guests.run(host, 'server_start 9663 384M --threads 1 --locks "$YONDER_LOCKS"')
        for host in "ab":
            guests.run(host, "module_load", ",".join(map(guests.address, "ab")))
        kernel = guests.run("a", "uname -r")
        setting = {"kernel": kernel, "cpus": cpus, "records": records, "nic": os.environ["NIC"]}
        return run_chosen(host_cases(Pair(guests, records, options.quick)), options, setting, 1)
