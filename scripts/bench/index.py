# SPDX-License-Identifier: GPL-2.0-only
"""The index's benchmark cases. index.sh runs this in a guest that has a pool."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from compare import RATE, Arm, Case, Failure, Figures, Target, run, run_cases

PARAMETERS = Path("/sys/module/yonder/parameters")
OFFLOAD = PARAMETERS / "offload"
INDEX = "bench"
LMDB_FILE = "/dev/shm/bench.mdb"
LOAD_FILE = Path("/dev/shm/bench.tsv")
REDIS_PORT = 6379
PERFTEST_PORT = 18515

# The cases that name cache_mb=1 mean it for this many records.
FULL_RECORDS = 1_000_000
AMPLE_CACHE_MB = 256
KEPT = (RATE, "p50_us", "p99_us", "round_trips_per_op", "verbs_per_op", "bytes_per_op")


def ycsb(*command: object) -> Figures:
    report = json.loads(run(*command, "--json"))
    figures = {name: report[name] for name in (*KEPT, "remote_bytes_per_record") if name in report}
    if "counters" in report:
        figures["share_offloaded"] = report["counters"]["offloaded"] / report["ops"]
    return figures


def wait_for(what: str, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not ready():
        if time.monotonic() > deadline:
            raise Failure(f"{what} did not start")
        time.sleep(0.05)


def listens(port: int) -> bool:
    return bool(run("ss", "-Hltn", f"sport = :{port}"))


@contextmanager
def background(*command: object, program: str | None = None) -> Iterator[None]:
    words = [str(word) for word in command]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, executable=program, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def scratch_index() -> Iterator[str]:
    (PARAMETERS / "cache_mb").write_text(str(AMPLE_CACHE_MB))
    run("yonder", "index", "create", "scratch", "--leases", "off")
    try:
        yield "scratch"
    finally:
        run("yonder", "index", "drop", "scratch", "--yes")


def set_offload(choice: str) -> None:
    if OFFLOAD.exists():
        OFFLOAD.write_text(choice)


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


class Stores:
    """Makes the arms. Each store is started and loaded when an arm first needs it."""

    def __init__(self, records: int, seconds: float, stack: ExitStack) -> None:
        self.records = records
        self.seconds = seconds
        self.stack = stack
        self.address = os.environ["GUEST_ADDR"]
        self.loaded: dict[tuple[object, ...], Figures] = {}
        self.redis_is_up = False
        self.file_is_written = False
        self.seeds: dict[tuple[str, int], int] = {}

    def load(self, *command: object) -> Figures:
        if command not in self.loaded:
            self.loaded[command] = ycsb(*command, "--records", self.records, "--phase", "load")
        return self.loaded[command]

    def measure(self, store: Sequence[object], options: str, turn: int) -> Figures:
        """Runs with the same options and turn get the same requests, and no others do."""
        seed = self.seeds.setdefault((options, turn), len(self.seeds) + 1)
        warmup = self.records // (200 if "--workload e" in options else 10)
        length = [] if "--ops" in options else ["--duration", self.seconds]
        return ycsb(
            *store,
            *options.split(),
            *length,
            *("--phase", "run", "--records", self.records, "--warmup", warmup, "--seed", seed),
        )

    def load_index(self) -> Figures:
        (PARAMETERS / "cache_mb").write_text(str(AMPLE_CACHE_MB))
        set_offload("never")
        return self.load("yonder", "bench", "ycsb", "--index", INDEX, "--load", "sorted")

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

    def yonder(self, options: str, mode: str, cache_mb: int = 1, offload: str = "never") -> Arm:
        def arm(turn: int) -> Figures:
            self.load_index()
            (PARAMETERS / "cache_mb").write_text(str(cache_mb))
            set_offload(offload)
            store = ("yonder", "bench", "ycsb", "--index", INDEX, "--mode", mode)
            return self.measure(store, options, turn)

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
        place = ("--bind", self.address, "--port", REDIS_PORT)
        self.stack.enter_context(background("redis-server", *settings, *place, program=program))
        wait_for("Redis", partial(listens, REDIS_PORT))
        self.redis_is_up = True

    def redis(self, options: str, flags: Sequence[str], turn: int) -> Figures:
        store = ("ycsb-peer", "redis", self.address, REDIS_PORT)
        if not self.redis_is_up:
            self.start_redis()
        self.load(*store, "--workload", "e" if "--workload e" in options else "c")
        return self.measure((*store, *flags), options, turn)

    def perftest(self, options: str, turn: int) -> Figures:
        reads = 64 * round(self.seconds * 512)
        command = ("ib_read_bw", *options.split(), "-n", reads, "-p", PERFTEST_PORT, "-F", "-N")
        with background(*command):
            wait_for("ib_read_bw", partial(listens, PERFTEST_PORT))
            lines = run(*command, self.address).splitlines()
        for words in map(str.split, lines):
            if words[:2] == ["256", str(reads)]:
                return {RATE: float(words[-1]) * 1e6}
        raise Failure("ib_read_bw printed no message rate")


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
            "ib_read_bw": partial(stores.perftest, "-s 256 -t 64 -l 64"),
        },
        [Target("shared", over=["ib_read_bw"], least=0.8)],
    )
    yield Case(
        "link-leased",
        {
            "leased": stores.yonder("--workload c", "leased", offload="auto"),
            "ib_read_bw": partial(stores.perftest, "-s 256"),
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


def offload_cases(stores: Stores) -> Iterator[Case]:
    def arm(choice: str, starved: bool, turn: int) -> Figures:
        if not OFFLOAD.exists():
            raise Failure(f"this module has no {OFFLOAD}")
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="*", help="shell patterns, with commas between")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--records", type=int)
    parser.add_argument("--rounds", type=int)
    args = parser.parse_args()
    setting: dict[str, Any] = {
        "kernel": os.uname().release,
        "cpus": os.cpu_count(),
        "records": args.records or (FULL_RECORDS // 5 if args.quick else FULL_RECORDS),
        "rounds": args.rounds or (1 if args.quick else 5),
        "seconds": 0.5 if args.quick else 2,
        "offload": OFFLOAD.exists(),
    }

    with ExitStack() as stack:
        stores = Stores(setting["records"], setting["seconds"], stack)
        groups = memory_cases, load_cases, count_cases, read_cases, offload_cases, redis_cases
        every = [case for group in groups for case in group(stores)]
        patterns = args.cases.split(",")
        cases = [case for case in every if any(fnmatch(case.name, p) for p in patterns)]
        if not cases:
            parser.error(f"the cases are {', '.join(case.name for case in every)}")
        print(", ".join(f"{name} {value}" for name, value in setting.items()))
        if stores.records != FULL_RECORDS:
            print(f"The targets are for {FULL_RECORDS:,} records, so these verdicts are hints.")
        all_ran = run_cases(cases, setting["rounds"], setting, args.output)
    return 0 if all_ran else 1


if __name__ == "__main__":
    sys.exit(main())
