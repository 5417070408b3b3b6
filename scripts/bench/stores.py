# SPDX-License-Identifier: GPL-2.0-only
"""An index and its peers, as arms. For use in a guest that has a pool."""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from commands import background, run, wait_for_port
from compare import RATE, Arm, Figures, Options
from guests import Guests

PARAMETERS = Path("/sys/module/yonder/parameters")
LMDB_FILE = "/dev/shm/bench.mdb"
LOAD_FILE = Path("/dev/shm/bench.tsv")
REDIS_PORTS = count(6379)

# The cases that name cache_mb=1 mean it for this many records.
FULL_RECORDS = 1_000_000
AMPLE_CACHE_MB = 256
DEFAULT_CACHE_MB = 64
KEPT = (RATE, "p50_us", "p99_us", "round_trips_per_op", "verbs_per_op", "bytes_per_op")


def boot_pool(guests: Guests, size: str) -> None:
    """One guest, with the module and one server with one thread, as each peer has."""
    guests.boot("2G")
    guests.run("guest", "mount -o remount,size=100% /dev/shm")
    guests.run("guest", f'server_start 9663 {size} --threads 1 --locks "$YONDER_LOCKS"')
    guests.run("guest", 'module_load "$GUEST_ADDR"')


def records_of(options: Options) -> int:
    return options.records or (FULL_RECORDS // 5 if options.quick else FULL_RECORDS)


def ycsb(*command: object) -> Figures:
    report = json.loads(run(*command, "--json"))
    figures = {name: report[name] for name in (*KEPT, "remote_bytes_per_record") if name in report}
    if "counters" in report:
        figures["share_offloaded"] = report["counters"]["offloaded"] / report["ops"]
    return figures


@contextmanager
def scratch_index() -> Iterator[str]:
    (PARAMETERS / "cache_mb").write_text(str(AMPLE_CACHE_MB))
    run("yonder", "index", "create", "scratch", "--leases", "off")
    try:
        yield "scratch"
    finally:
        run("yonder", "index", "drop", "scratch", "--yes")


def workload_in(options: str) -> str:
    words = options.split()
    return words[words.index("--workload") + 1] if "--workload" in words else "a"


def set_offload(choice: str) -> None:
    (PARAMETERS / "offload").write_text(choice)


class Stores:
    """Makes the arms. Each store is started and loaded when an arm first needs it."""

    def __init__(
        self, records: int, seconds: float, stack: ExitStack, key_size: int = 8, value_size: int = 8
    ) -> None:
        self.records = records
        self.key_size = key_size
        self.value_size = value_size
        self.shape = "--records", records, "--key-size", key_size, "--value-size", value_size
        self.index = f"bench-{records}-{key_size}-{value_size}"
        self.redis_port = next(REDIS_PORTS)
        self.seconds = seconds
        self.stack = stack
        self.address = os.environ["GUEST_ADDR"]
        self.loaded: dict[tuple[object, ...], Figures] = {}
        self.redis_is_up = False
        self.file_is_written = False
        self.changes: dict[object, set[str]] = {}
        self.seeds: dict[tuple[str, int, int], int] = {}

    def load(self, *command: object) -> Figures:
        if command not in self.loaded:
            self.loaded[command] = ycsb(*command, *self.shape, "--phase", "load")
        return self.loaded[command]

    def measure(self, store: Sequence[object], options: str, turn: int, stream: int = 0) -> Figures:
        """Runs with the same options, turn and stream get the same requests, and no others do."""
        seed = self.seeds.setdefault((options, turn, stream), len(self.seeds) + 1)
        words = options.split()
        if "--warmup" not in words:
            words += "--warmup", str(self.records // (200 if workload_in(options) == "e" else 10))
        if "--ops" not in words and "--duration" not in words:
            words += "--duration", str(self.seconds)
        return self.time((*store, *self.shape, "--phase", "run", "--seed", seed, *words))

    def time(self, command: Sequence[object]) -> Figures:
        return ycsb(*command)

    def load_index(self, fresh: bool = False) -> Figures:
        """The index has every record, and if it is to be fresh, is as the load left it."""
        command = "yonder", "bench", "ycsb", "--index", self.index, "--load", "sorted"
        changes = self.changes.setdefault(self.index, set())
        if "delete" in changes or (fresh and changes & {"d", "e", "insert"}):
            run("yonder", "index", "drop", self.index, "--yes")
            del self.loaded[command]
            changes.clear()
        (PARAMETERS / "cache_mb").write_text(str(AMPLE_CACHE_MB))
        set_offload("never")
        return self.load(*command)

    def load_library(self, order: str, records: int, turn: int) -> Figures:
        with scratch_index() as index:
            return ycsb(
                *("yonder", "bench", "ycsb", "--index", index, "--mode", "shared"),
                *("--phase", "load", "--load", order, "--records", records),
            )

    def load_file(self, turn: int) -> Figures:
        # An odd multiplier scatters the keys, and repeats none.
        lines = (f"{n * 0x9E3779B1 % 2**32:08x}\t{n:08x}\n" for n in range(self.records))
        if not self.file_is_written:
            LOAD_FILE.write_text("".join(lines))
            self.stack.callback(LOAD_FILE.unlink)
            self.file_is_written = True
        with scratch_index() as index:
            start = time.monotonic()
            run("yonder", "load", index, LOAD_FILE)
            return {RATE: self.records / (time.monotonic() - start)}

    def yonder(
        self, options: str, mode: str, cache_mb: int = 1, offload: str = "never", stream: int = 0
    ) -> Arm:
        def arm(turn: int) -> Figures:
            self.load_index(fresh=workload_in(options) == "insert")
            if "--read-ratio 1" not in options:
                self.changes[self.index].add(workload_in(options))
            (PARAMETERS / "cache_mb").write_text(str(cache_mb))
            set_offload(offload)
            store = ("yonder", "bench", "ycsb", "--index", self.index, "--mode", mode)
            return self.measure(store, options, turn, stream)

        return arm

    def memory(self, key_size: int, value_size: int, turn: int) -> Figures:
        (PARAMETERS / "cache_mb").write_text(str(AMPLE_CACHE_MB))
        figures = ycsb(
            *("yonder", "bench", "ycsb", "--workload", "c", "--ops", 1000, "--load", "random"),
            *("--records", self.records // (1 if (key_size, value_size) == (8, 8) else 10)),
            *("--key-size", key_size, "--value-size", value_size),
        )
        size = figures["remote_bytes_per_record"]
        return {"bytes_a_record": size, "times_raw_size": size / (key_size + value_size)}

    def lmdb(self, options: str, turn: int) -> Figures:
        store = ("ycsb-peer", "lmdb", LMDB_FILE)
        self.load(*store)
        return self.measure(store, options, turn)

    def null(self, options: str, turn: int) -> Figures:
        return self.measure(("ycsb-peer", "null"), options, turn)

    def start_redis(self) -> None:
        # Debian's redis-server package would also start a service. This is the same program.
        program = shutil.which("redis-check-rdb")
        settings = ("--save", "", "--appendonly", "no", "--protected-mode", "no")
        place = ("--bind", self.address, "--port", self.redis_port)
        self.stack.enter_context(background("redis-server", *settings, *place, program=program))
        wait_for_port("Redis", self.redis_port)
        self.redis_is_up = True

    def redis(self, options: str, flags: Sequence[str], turn: int, stream: int = 0) -> Figures:
        store = ("ycsb-peer", "redis", self.address, self.redis_port)
        if not self.redis_is_up:
            self.start_redis()
        self.load(*store, "--workload", "e" if "--workload e" in options else "c")
        return self.measure((*store, *flags), options, turn, stream)
