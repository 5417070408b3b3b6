# SPDX-License-Identifier: GPL-2.0-only
"""Files of records with random keys, and the commands that load them, as arms."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random

from commands import NO_INPUT, Failure, run
from compare import RATE, Arm, Figures
from redis_servers import RedisServer, redis_programs
from stores import scratch_index

FILE = Path("/dev/shm/bench.input")
RECORDS_A_COMMAND = 64


def as_tsv(records: int, seed: int, prefix: bytes = b"") -> bytes:
    """Each value, and each key after its prefix, is 8 hex digits. One key in 8,000 may repeat."""
    text = bytearray(Random(seed).randbytes(8 * records).hex("\t", 4), "ascii")
    text[17::18] = b"\n" * (records - 1)
    return prefix + bytes(text).replace(b"\n", b"\n" + prefix) + b"\n"


def as_msets(tsv: bytes) -> bytes:
    line = tsv.index(b"\n") + 1
    key = b"\r\n$%d\r\n" % tsv.index(b"\t")

    def command(lines: bytes) -> bytes:
        words = lines[:-1].replace(b"\n", key).replace(b"\t", b"\r\n$8\r\n")
        return b"*%d\r\n$4\r\nMSET%s%s\r\n" % (1 + 2 * len(lines) // line, key, words)

    size = line * RECORDS_A_COMMAND
    return b"".join(command(tsv[at : at + size]) for at in range(0, len(tsv), size))


def rate_of(count: int, *command: object, source: Path = NO_INPUT) -> Figures:
    start = time.monotonic()
    run(*command, source=source)
    return {RATE: count / (time.monotonic() - start)}


@contextmanager
def file_of(content: bytes) -> Iterator[Path]:
    FILE.write_bytes(content)
    try:
        yield FILE
    finally:
        FILE.unlink()


def check_count(store: str, count: str, records: int) -> None:
    if not 0.999 * records <= int(count) <= records:
        raise Failure(f"{store} has {int(count):,} records after a load of {records:,}")


def yonder_load(records: int, files: int, leases: str, turn: int, prefix: bytes = b"") -> Figures:
    """Loads that many files into one index, and times the last."""
    with scratch_index(leases) as index:
        for seed in range(files):
            with file_of(as_tsv(records, seed, prefix)) as path:
                figures = rate_of(records, "yonder", "load", index, path)
        check_count("the index", run("yonder", "scan", index, "--count"), files * records)
    return figures


def redis_pipe(kind: str, records: int, files: int, prefix: bytes, turn: int) -> Figures:
    with RedisServer(kind, os.environ["GUEST_ADDR"]) as server:
        for seed in range(files):
            with file_of(as_msets(as_tsv(records, seed, prefix))) as path:
                figures = rate_of(records, *server.cli, "--pipe", source=path)
        check_count(kind, run(*server.cli, "dbsize"), files * records)
    return figures


def redis_pipes(records: int, files: int, prefix: bytes = b"") -> dict[str, Arm]:
    return {kind: partial(redis_pipe, kind, records, files, prefix) for kind in redis_programs()}
