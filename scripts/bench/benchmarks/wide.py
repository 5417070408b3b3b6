# SPDX-License-Identifier: GPL-2.0-only
"""Inputs and interfaces that nothing was tuned to, in short runs with no targets."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from commands import run
from compare import Arm, Case, Figures, Options, Target, run_chosen
from files import rate_of, redis_pipes, yonder_load
from guests import Guests
from perftest import messages
from stores import Stores, boot_pool, records_of

MIXES = "c", "a", "insert", "e"
SKEWS = {"uniform": "--dist uniform", "0.5": "--theta 0.5", "1.3": "--theta 1.3"}
# The sizes of a key and a value, and how many times fewer records there are.
SHAPES = (4, 8, 1), (24, 100, 5), (200, 8, 10), (24, 1000, 40), (24, 4000, 160)
LARGE_VALUES = 16 << 10, 256 << 10, 1 << 20
LARGE_BYTES = 128 << 20
PROCESSES = 20
URL = b"https://example.org/users/by-id/"


class Rooms:
    """Keeps one set of stores loaded at a time, for the memory that they take."""

    def __init__(self, seconds: float, stack: ExitStack) -> None:
        self.seconds = seconds
        self.stack = stack
        self.occupant: Stores | None = None

    def stores(self, records: int, key_size: int = 8, value_size: int = 8) -> Stores:
        return Stores(records, self.seconds, self.stack, key_size, value_size)

    def enter(self, stores: Stores, arm: Arm, turn: int) -> Figures:
        if self.occupant and self.occupant is not stores:
            self.occupant.close()
        self.occupant = stores
        return arm(turn)

    def house(self, stores: Stores, cases: Iterator[Case]) -> Iterator[Case]:
        for case in cases:
            arms: dict[str, Arm] = {n: partial(self.enter, stores, a) for n, a in case.arms.items()}
            yield replace(case, arms=arms)


def beside(name: str, ours: dict[str, Arm], peers: dict[str, Arm]) -> Case:
    return Case(name, ours | peers, [Target(arm, over=list(peers)) for arm in ours])


def both_modes(stores: Stores, name: str, options: str) -> Case:
    ours = {"defaults": stores.yonder(options), "shared": stores.yonder(options, "shared")}
    return beside(name, ours, stores.redis(options))


def mix_cases(stores: Stores, name: str, options: str = "") -> Iterator[Case]:
    for mix in MIXES:
        yield both_modes(stores, f"{name}-{mix}", f"--workload {mix} {options}")


def interface_cases(stores: Stores) -> Iterator[Case]:
    for mix in "ca":
        for batch in 1, 64:
            options = f"--workload {mix} --batch {batch}"
            ours = {
                "library": stores.yonder(options),
                "write-back": stores.yonder(f"{options} --read-all", "write-back"),
                "ioctl": stores.through("ioctl", options),
                "io_uring": stores.through("uring", options),
            }
            yield beside(f"interface-{mix}-{batch}", ours, stores.redis(options))
        options = f"--workload {mix} --depth 4"
        ours = {
            "defaults": stores.through("uring", options),
            "shared": stores.through("uring", options, "shared"),
        }
        yield beside(f"in-flight-4-{mix}", ours, stores.redis(options))


def command_cases(stores: Stores) -> Iterator[Case]:
    def processes(*command: object) -> Figures:
        loop = f'for _ in $(seq {PROCESSES}); do "$@" || exit; done'
        return rate_of(PROCESSES, "sh", "-c", loop, "sh", *command)

    def put(turn: int) -> Figures:
        return processes("yonder", "put", stores.index("auto"), "key", "value")

    def redis_put(turn: int) -> Figures:
        return processes(*stores.redis_server("redis").cli, "set", "key", "value")

    def all_records(*command: object) -> Figures:
        return rate_of(stores.records, "sh", "-c", '"$@" >/dev/null', "sh", *command)

    def scan(turn: int) -> Figures:
        return all_records("yonder", "scan", stores.index("auto"), "--hex")

    def redis_scan(turn: int) -> Figures:
        server = stores.redis_server("redis", "--workload e --read-ratio 1")
        return all_records(*server.cli, "zrange", "ycsb", 0, -1)

    yield beside("command-scan", {"yonder scan": scan}, {"redis-cli": redis_scan})
    yield beside("command-put", {"yonder put": put}, {"redis-cli": redis_put})
    load: dict[str, Arm] = {"yonder load": partial(yonder_load, stores.records, 1, "auto")}
    yield beside("command-load", load, redis_pipes(stores.records, 1))
    load = {"yonder load": partial(yonder_load, stores.records, 2, "auto", prefix=URL)}
    yield beside("command-load-urls", load, redis_pipes(stores.records, 2, URL))


def plain_cases(stores: Stores) -> Iterator[Case]:
    for mix in "ca":
        for name, skew in SKEWS.items():
            yield both_modes(stores, f"skew-{name}-{mix}", f"--workload {mix} {skew}")
    yield from interface_cases(stores)
    for batch in 1, 8, 1024:
        yield from mix_cases(stores, f"batch-{batch}", f"--batch {batch}")
    yield from mix_cases(stores, "threads-2", "--threads 2")


def large_value_cases(stores: Stores) -> Iterator[Case]:
    size = stores.value_size
    for mix, program in ("c", "ib_read_bw"), ("put", "ib_write_bw"):
        options = f"--workload {mix} --dist uniform --batch 8 --warmup 0"
        case = both_modes(stores, f"value-{size >> 10}k-{mix}", options)
        arms = case.arms | {"link": partial(messages, program, size, LARGE_BYTES // 4 // size)}
        yield Case(case.name, arms, [*case.targets, Target("defaults", over=["link"])])


def in_guest(line: str) -> None:
    run("bash", "-ec", f'. "$YONDER_ROOT/scripts/guest/pool.sh"; {line}')


def server_cases(stores: Stores) -> Iterator[Case]:
    """These come last, since the servers stay."""
    added: list[int] = []

    def on_four(arm: Arm, turn: int) -> Figures:
        for port in () if added else range(9664, 9667):
            in_guest(f'server_start {port} 256M --threads 1 --locks "$YONDER_LOCKS"')
            run("yonder", "server", "add", f"{os.environ['GUEST_ADDR']}:{port}")
            added.append(port)
        return arm(turn)

    for case in mix_cases(stores, "servers-4"):
        yield replace(case, arms={name: partial(on_four, arm) for name, arm in case.arms.items()})


def wide_cases(rooms: Rooms, records: int) -> Iterator[Case]:
    stores = rooms.stores(records)
    yield from rooms.house(stores, plain_cases(stores))
    stores = rooms.stores(records)
    yield from rooms.house(stores, command_cases(stores))
    for key_size, value_size, fewer in SHAPES:
        stores = rooms.stores(records // fewer, key_size, value_size)
        yield from rooms.house(stores, mix_cases(stores, f"shape-{key_size}+{value_size}"))
    for size in LARGE_VALUES:
        stores = rooms.stores(min(LARGE_BYTES // size, records // 100), value_size=size)
        yield from rooms.house(stores, large_value_cases(stores))
    stores = rooms.stores(10 * records)
    yield from rooms.house(stores, mix_cases(stores, "tenfold"))
    stores = rooms.stores(records)
    yield from rooms.house(stores, server_cases(stores))


def boot(guests: Guests) -> None:
    boot_pool(guests, "1G", memory="4G")


def measure(options: Options) -> bool:
    records, seconds = records_of(options), 0.3 if options.quick else 2
    with ExitStack() as stack:
        cases = wide_cases(Rooms(seconds, stack), records)
        passed = run_chosen(cases, options, {"records": records, "seconds": seconds}, rounds=1)
    return passed
