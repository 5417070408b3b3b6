# SPDX-License-Identifier: GPL-2.0-only
"""The Python package beside redis-py with hiredis, in one interpreter. Answers are checked.

Redis gets its best case: MGET and MSET for a batch, and for ranges a pipeline of ZRANGEBYLEX on a
set whose members, each a key and its value, are not even split. One more arm does split them.
"""

from __future__ import annotations

import ctypes
import os
import random
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, partial
from importlib import import_module
from itertools import cycle
from operator import eq
from typing import Any

from commands import ROOT, Failure
from compare import RATE, Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests
from perftest import messages
from redis_servers import RedisServer, redis_programs
from stores import boot_pool, records_of

BATCH = 64
SCAN_LENGTH = 100
# Of a scan of everything, as Redis sends it.
PAGE = 10_000
ZIPF_THETA = 0.99
LARGE_SIZES = {"64k": 64 << 10, "1m": 1 << 20}
LARGE_BYTES = 32 << 20
SORTED_SET = b"sorted"
SPLIT = ", as pairs"
LINK = "link"

pack = struct.Struct(">Q").pack
unpack_pair: Callable[[bytes], Any] = struct.Struct("8s8s").unpack

# Makes one request, and returns how many records that was.
Step = Callable[[Any], int]


def import_clients() -> tuple[Any, Any, Any]:
    """Only the guest imports these, once the package has been built."""
    library = ctypes.CDLL(str(ROOT / "build/lib/libyonder.so.0"))
    sys.path.insert(0, str(ROOT / "userspace/python"))
    if not import_module("redis.utils").HIREDIS_AVAILABLE:
        raise Failure("redis-py does not find hiredis")
    return library, import_module("yonder"), import_module("redis")


def check(right: bool) -> None:
    if not right:
        raise Failure("a store gave a wrong answer")


def rate(
    step: Step, requests: Iterator[Any], seconds: float, finish: Callable[[], object] = int
) -> Figures:
    records, start = 0, time.monotonic()
    while time.monotonic() - start < seconds:
        records += step(next(requests))
    finish()
    return {RATE: records / (time.monotonic() - start)}


def in_batches(items: Sequence[Any], size: int = BATCH) -> list[Any]:
    return [items[at : at + size] for at in range(0, len(items), size)]


class Peer:
    """redis-py's client for a server of one kind, with the records as strings and as a set."""

    def __init__(self, kind: str, bench: Bench) -> None:
        self.kind = kind
        self.bench = bench

    @cached_property
    def client(self) -> Any:
        server = self.bench.stack.enter_context(RedisServer(self.kind, os.environ["GUEST_ADDR"]))
        return self.bench.redis_py.Redis(server.address, server.port)

    @cached_property
    def strings(self) -> Any:
        return self.load([b"MSET"], b"$8\r\n%s\r\n$8\r\n%s\r\n")

    @cached_property
    def sorted_set(self) -> Any:
        return self.load([b"ZADD", SORTED_SET], b"$1\r\n0\r\n$16\r\n%s%s\r\n")

    def load(self, command: Sequence[bytes], two_words: bytes) -> Any:
        """Packs each key and value into two_words itself, as redis-py would take minutes."""
        connection = self.client.connection_pool.get_connection("load")
        head = b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in command)
        for pairs in in_batches(list(self.bench.pairs()), PAGE):
            count = b"*%d\r\n" % (len(command) + 2 * len(pairs))
            connection.send_packed_command([count + head + b"".join(map(two_words.__mod__, pairs))])
            connection.read_response()
        self.client.connection_pool.release(connection)
        return self.client


class Bench:
    """Makes the arms. Each store is started and loaded when an arm first needs it."""

    def __init__(self, records: int, quick: bool, stack: ExitStack) -> None:
        self.libyonder, self.yonder, self.redis_py = import_clients()
        self.read_seconds, self.write_seconds = (0.5, 0.5) if quick else (1, 10)
        self.stack = stack
        self.keys = [pack(n) for n in range(records)]
        self.values = [pack(3 * n + 1) for n in range(records)]
        self.draws = cache(self.draw)
        self.peers = [Peer(kind, self) for kind in redis_programs()]

    def draw(self, distribution: str) -> list[int]:
        """As many record numbers as there are records. The popular ones are scattered."""
        records, uniform = len(self.keys), random.Random(1).random
        if distribution == "uniform":
            return [int(uniform() * records) for _ in range(records)]
        span, power = records ** (1 - ZIPF_THETA) - 1, 1 / (1 - ZIPF_THETA)
        return [int((span * uniform() + 1) ** power) * 0x9E3779B1 % records for _ in range(records)]

    def pairs(self) -> Iterator[tuple[bytes, bytes]]:
        return zip(self.keys, self.values, strict=True)

    def new_index(self, name: str) -> Any:
        self.stack.callback(self.yonder.Index.drop, name)
        return self.stack.enter_context(self.yonder.Index.create(name))

    @cached_property
    def index(self) -> Any:
        index = self.new_index("python")
        index.load(self.pairs())
        return index

    @cached_property
    def large_index(self) -> Any:
        return self.new_index("python-large")

    def reading(self, prepare: Callable[[], Step], requests: Callable[[], Sequence[Any]]) -> Arm:
        """A round goes on through the requests from where the one before it ended."""
        stream = cache(lambda: cycle(requests()))
        return lambda turn: rate(prepare(), stream(), self.read_seconds)

    def gets(self, distribution: str, one_by_one: bool) -> dict[str, Arm]:
        @cache
        def requests() -> list[tuple[list[bytes], list[bytes]]]:
            return [
                ([self.keys[n] for n in batch], [self.values[n] for n in batch])
                for batch in in_batches(self.draws(distribution))
            ]

        def step(get_many: Callable[[list[bytes]], list[bytes]], request: Any) -> int:
            check(get_many(request[0]) == request[1])
            return len(request[0])

        @cache
        def yonder() -> Step:
            index = self.index
            for request in requests():
                step(index.get_many, request)
            if one_by_one:
                return partial(step, lambda keys: [index[key] for key in keys])
            return partial(step, index.get_many)

        def redis(peer: Peer) -> Step:
            get, mget = peer.strings.get, peer.strings.mget
            return partial(step, (lambda keys: [get(key) for key in keys]) if one_by_one else mget)

        return {"yonder": self.reading(yonder, requests)} | {
            peer.kind: self.reading(partial(redis, peer), requests) for peer in self.peers
        }

    def updates(self, distribution: str) -> dict[str, Arm]:
        @cache
        def requests() -> list[dict[bytes, bytes]]:
            batches = enumerate(in_batches(self.draws(distribution)))
            return [dict.fromkeys([self.keys[n] for n in each], pack(i)) for i, each in batches]

        def arm(calls: Callable[[], tuple[Any, Any, Any]]) -> Arm:
            stream = cache(lambda: cycle(requests()))

            def measure(turn: int) -> Figures:
                update, get_many, finish = calls()
                written = []

                def step(pairs: dict[bytes, bytes]) -> int:
                    update(pairs)
                    written.append(pairs)
                    return len(pairs)

                figures = rate(step, stream(), self.write_seconds, finish)
                last = {key: value for pairs in written[-BATCH:] for key, value in pairs.items()}
                check(get_many(list(last)) == list(last.values()))
                return figures

            return measure

        def empty_log() -> None:
            check(self.libyonder.yonder_apply_log(self.index.fileno()) == 0)

        def yonder() -> tuple[Any, Any, Any]:
            return self.index.update, self.index.get_many, empty_log

        def redis(peer: Peer) -> tuple[Any, Any, Any]:
            return peer.strings.mset, peer.strings.mget, peer.strings.ping

        return {"yonder": arm(yonder)} | {
            peer.kind: arm(partial(redis, peer)) for peer in self.peers
        }

    def scans(self, length: int, starts: Callable[[], list[list[int]]]) -> dict[str, Arm]:
        """Each loops over what it finds. Comparing all of that would take as long again."""

        def checked(first: int, last: bytes) -> int:
            end = min(first + length, len(self.keys))
            check(last == self.keys[end - 1] + self.values[end - 1])
            return end - first

        def last_pair(pairs: Iterable[tuple[bytes, bytes]]) -> bytes:
            for key, value in pairs:  # noqa: B007
                pass
            return key + value

        def last_member(members: list[bytes]) -> bytes:
            for member in members:  # noqa: B007
                pass
            return member

        def last_split(members: list[bytes]) -> bytes:
            return last_pair(map(unpack_pair, members))

        def ask(redis: Any, first: int) -> Any:
            return redis.zrangebylex(SORTED_SET, b"[" + self.keys[first], b"+", 0, length)

        def yonder(firsts: list[int]) -> int:
            scan = self.index.scan
            return sum(checked(n, last_pair(scan(self.keys[n], limit=length))) for n in firsts)

        def redis(peer: Peer, last: Callable[[list[bytes]], bytes], firsts: list[int]) -> int:
            pipeline = peer.sorted_set.pipeline(transaction=False)
            for first in firsts:
                ask(pipeline, first)
            return sum(map(checked, firsts, map(last, pipeline.execute())))

        @cache
        def ready_yonder() -> Step:
            check(all(map(eq, self.index.items(), self.pairs())))
            return yonder

        def ready_redis(peer: Peer, last: Callable[[list[bytes]], bytes]) -> Step:
            check(all(map(eq, map(unpack_pair, ask(peer.sorted_set, 0)), self.pairs())))
            return partial(redis, peer, last)

        arms = {"yonder": self.reading(ready_yonder, starts)}
        for peer in self.peers:
            for name, last in (peer.kind, last_member), (peer.kind + SPLIT, last_split):
                arms[name] = self.reading(partial(ready_redis, peer, last), starts)
        return arms

    def large_values(self, size: int, writes: bool) -> dict[str, Arm]:
        keys = [b"large-%d" % n for n in range(LARGE_BYTES // size)]

        def arm(client: Callable[[], Any], turn: int) -> Figures:
            store, value = client(), os.urandom(size)

            def put(key: bytes) -> int:
                store[key] = value
                return 1

            def get(key: bytes) -> int:
                check(store[key] == value)
                return 1

            for key in keys[: 0 if writes else None]:
                put(key)
            figures = rate(put if writes else get, cycle(keys), self.read_seconds)
            get(keys[0])
            return figures

        arms: dict[str, Arm] = {"yonder": partial(arm, lambda: self.large_index)}
        for peer in self.peers:
            arms[peer.kind] = partial(arm, partial(getattr, peer, "client"))
        program = "ib_write_bw" if writes else "ib_read_bw"
        return arms | {LINK: partial(messages, program, size, len(keys))}


def case(name: str, arms: dict[str, Arm], least: float | None = None) -> Case:
    others = [arm for arm in arms if arm.endswith(SPLIT) or arm == LINK]
    peers = [arm for arm in arms if arm not in ("yonder", *others)]
    targets = [Target("yonder", over=peers, least=least)]
    return Case(name, arms, targets + [Target("yonder", over=others)] * bool(others))


def cases(bench: Bench) -> Iterator[Case]:
    for distribution in "zipf", "uniform":
        yield case(f"get-many-{distribution}", bench.gets(distribution, False), 2.5)
    yield case("get-one", bench.gets("zipf", True))
    yield case("scan-100", bench.scans(SCAN_LENGTH, lambda: in_batches(bench.draws("zipf"))), 1)
    pages = range(0, len(bench.keys), PAGE)
    yield case("scan-all", bench.scans(PAGE, lambda: in_batches(list(pages), 4)), 1)
    for name, size in LARGE_SIZES.items():
        yield case(f"get-{name}", bench.large_values(size, False))
        yield case(f"put-{name}", bench.large_values(size, True))
    # These come last, because they change the values that the others expect.
    for distribution in "zipf", "uniform":
        yield case(f"update-{distribution}", bench.updates(distribution), 2)


def boot(guests: Guests) -> None:
    boot_pool(guests, "384M")


def measure(options: Options) -> bool:
    records = records_of(options)
    with ExitStack() as stack:
        bench = Bench(records, options.quick, stack)
        setting = {"records": records, "redis-py": bench.redis_py.__version__}
        passed = run_chosen(cases(bench), options, setting)
    return passed
