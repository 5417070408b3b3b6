# SPDX-License-Identifier: GPL-2.0-only
"""An index and its peers, as arms. For use in a guest that has a pool."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from commands import run
from compare import RATE, Arm, Figures, Options
from guests import Guests
from redis_servers import RedisServer, redis_programs

PARAMETERS = Path("/sys/module/yonder/parameters")
LMDB_FILE = "/dev/shm/bench.mdb"

# The cases that name cache_mb=1 mean it for this many records.
FULL_RECORDS = 1_000_000
AMPLE_CACHE_MB = 256
DEFAULT_CACHE_MB = 64
KEPT = (RATE, "p50_us", "p99_us", "round_trips_per_op", "verbs_per_op", "bytes_per_op")
DURATION = re.compile(r" --duration \S+")

# These start from the records as they were loaded.
RESHAPING = {"insert", "append", "delete"}


def boot_pool(guests: Guests, size: str, memory: str = "2G") -> None:
    """One guest, with the module and one server with one thread, as each peer has."""
    guests.boot(memory)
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


def configure(cache_mb: int = DEFAULT_CACHE_MB, offload: str = "auto") -> None:
    (PARAMETERS / "cache_mb").write_text(str(cache_mb))
    (PARAMETERS / "offload").write_text(offload)


@contextmanager
def scratch_index(leases: str) -> Iterator[str]:
    configure()
    run("yonder", "index", "create", "scratch", "--leases", leases)
    try:
        yield "scratch"
    finally:
        run("yonder", "index", "drop", "scratch", "--yes")


def workload_in(options: str) -> str:
    words = options.split()
    return words[words.index("--workload") + 1] if "--workload" in words else "a"


class Contents:
    """What has become of the records that a store was loaded with."""

    def __init__(self) -> None:
        self.loaded: Figures = {}
        self.grown = self.shrunk = self.cached = False

    def suit(self, options: str) -> bool:
        spoilt = self.shrunk or (self.grown and workload_in(options) in RESHAPING)
        return bool(self.loaded) and not spoilt

    def note(self, options: str) -> None:
        workload = workload_in(options)
        self.shrunk |= workload == "delete"
        self.grown |= workload in {"d", "e", *RESHAPING} and "--read-ratio 1" not in options


class Stores:
    """Makes the arms. A store is loaded when an arm needs it, and again if one has spoilt it."""

    def __init__(
        self, records: int, seconds: float, stack: ExitStack, key_size: int = 8, value_size: int = 8
    ) -> None:
        self.records = records
        self.key_size = key_size
        self.value_size = value_size
        self.shape = "--records", records, "--key-size", key_size, "--value-size", value_size
        self.seconds = seconds
        self.contents: dict[str, Contents] = {}
        self.indexes: set[str] = set()
        self.servers: dict[str, RedisServer] = {}
        self.seeds: dict[tuple[str, int, int], int] = {}
        stack.callback(self.close)

    def close(self) -> None:
        """Frees the memory of all. They would be loaded again."""
        while self.servers:
            self.servers.popitem()[1].stop()
        while self.indexes:
            run("yonder", "index", "drop", self.indexes.pop(), "--yes")
        Path(LMDB_FILE).unlink(missing_ok=True)
        self.contents.clear()

    def load(self, name: str, *command: object) -> None:
        self.contents[name] = Contents()
        self.contents[name].loaded = ycsb(*command, *self.shape, "--phase", "load")

    def suits(self, name: str, options: str) -> bool:
        return name in self.contents and self.contents[name].suit(options)

    def time(self, command: Sequence[object]) -> Figures:
        return ycsb(*command)

    def measure(self, store: Sequence[object], options: str, turn: int, stream: int = 0) -> Figures:
        """Runs that differ only in their duration get the same requests, and no others do."""
        seed = self.seeds.setdefault((DURATION.sub("", options), turn, stream), len(self.seeds) + 1)
        words, workload = options.split(), workload_in(options)
        if "--warmup" not in words and workload not in RESHAPING:
            words += "--warmup", str(self.records // (200 if workload == "e" else 10))
        if "--ops" not in words and "--duration" not in words:
            words += "--duration", str(self.seconds)
        return self.time((*store, *self.shape, "--phase", "run", "--seed", seed, *words))

    def index(self, mode: str = "leased", options: str = "") -> str:
        """The name of a loaded index. Mode auto has its own, whose cache outlasts a run."""
        mode = "auto" if mode == "auto" else "leased"
        name = f"{mode}-{self.records}-{self.key_size}-{self.value_size}"
        if not self.suits(name, options):
            if name in self.indexes:
                run("yonder", "index", "drop", name, "--yes")
            configure()
            bench = "yonder", "bench", "ycsb", "--index", name, "--mode", mode
            self.load(name, *bench, "--load", "sorted")
            self.indexes.add(name)
        self.contents[name].note(options)
        return name

    def ready(self, mode: str, options: str, cache_mb: int, offload: str) -> str:
        """As index(). In mode auto, records that fit the cache have been read, as in a long run."""
        name = self.index(mode, options)
        configure(cache_mb, offload)
        fit = self.records * (self.key_size + self.value_size) < cache_mb << 20
        if mode == "auto" and workload_in(options) not in RESHAPING:
            if fit and not self.contents[name].cached:
                bench = "yonder", "bench", "ycsb", "--index", name, "--mode", mode, *self.shape
                run(*bench, "--phase", "run", "--workload", "c", "--read-all", "--ops", 1)
            self.contents[name].cached = fit
        return name

    def loaded_size(self, turn: int) -> Figures:
        return {"bytes_a_record": self.contents[self.index()].loaded["remote_bytes_per_record"]}

    def inserted_size(self, turn: int) -> Figures:
        configure()
        figures = ycsb("yonder", "bench", "ycsb", "--workload", "c", "--ops", 1, *self.shape)
        size = figures["remote_bytes_per_record"]
        return {"bytes_a_record": size, "times_raw_size": size / (self.key_size + self.value_size)}

    def yonder(
        self,
        options: str,
        mode: str = "auto",
        cache_mb: int = DEFAULT_CACHE_MB,
        offload: str = "auto",
        stream: int = 0,
    ) -> Arm:
        def arm(turn: int) -> Figures:
            index = self.ready(mode, options, cache_mb, offload)
            store = "yonder", "bench", "ycsb", "--index", index, "--mode", mode
            return self.measure(store, options, turn, stream)

        return arm

    def through(self, interface: str, options: str, mode: str = "auto") -> Arm:
        """As yonder() with the defaults, but by ioctl or uring."""

        def arm(turn: int) -> Figures:
            index = self.ready(mode, options, DEFAULT_CACHE_MB, "auto")
            return self.measure(("ycsb-peer", interface, index), options, turn)

        return arm

    def lmdb(self, options: str, turn: int) -> Figures:
        store = "ycsb-peer", "lmdb", LMDB_FILE
        if not self.suits("lmdb", options):
            Path(LMDB_FILE).unlink(missing_ok=True)
            self.load("lmdb", *store)
        self.contents["lmdb"].note(options)
        return self.measure(store, options, turn)

    def null(self, options: str, turn: int) -> Figures:
        return self.measure(("ycsb-peer", "null"), options, turn)

    def redis_server(self, kind: str, options: str = "") -> RedisServer:
        """One of redis_programs(), loaded. Workload E has its own, with a sorted set."""
        workload = "e" if workload_in(options) == "e" else "c"
        name = f"{kind}-{workload}"
        if not self.suits(name, options):
            if name in self.servers:
                self.servers.pop(name).stop()
            server = self.servers[name] = RedisServer(kind, os.environ["GUEST_ADDR"])
            self.load(name, *server.driver, "--workload", workload, "--threads", 2)
        self.contents[name].note(options)
        return self.servers[name]

    def redis(self, options: str) -> dict[str, Arm]:
        """An arm for Redis, and one for Valkey where that is installed."""

        def arm(kind: str, turn: int) -> Figures:
            return self.measure(self.redis_server(kind, options).driver, options, turn)

        return {kind: partial(arm, kind) for kind in redis_programs()}
