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


def fields(records: int, seed: int) -> bytes:
    """Four bytes for each key and value, which are their hex. One key in 8,000 may repeat."""
    return Random(seed).randbytes(8 * records)


def as_tsv(data: bytes) -> bytes:
    text = bytearray(data.hex("\t", 4) + "\t", "ascii")
    text[17::18] = b"\n" * (len(data) // 8)
    return bytes(text)


def as_msets(data: bytes) -> bytes:
    def command(part: bytes) -> str:
        words = part.hex(" ", 4).replace(" ", "\r\n$8\r\n")
        return f"*{1 + len(part) // 4}\r\n$4\r\nMSET\r\n$8\r\n{words}\r\n"

    size = 8 * RECORDS_A_COMMAND
    return "".join(command(data[at : at + size]) for at in range(0, len(data), size)).encode()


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


def yonder_load(records: int, files: int, leases: str, turn: int) -> Figures:
    """Loads that many files into one index, and times the last."""
    with scratch_index(leases) as index:
        for seed in range(files):
            with file_of(as_tsv(fields(records, seed))) as path:
                figures = rate_of(records, "yonder", "load", index, path)
        check_count("the index", run("yonder", "scan", index, "--count"), files * records)
    return figures


def redis_pipe(kind: str, records: int, files: int, turn: int) -> Figures:
    with RedisServer(kind, os.environ["GUEST_ADDR"]) as server:
        for seed in range(files):
            with file_of(as_msets(fields(records, seed))) as path:
                figures = rate_of(records, *server.cli, "--pipe", source=path)
        check_count(kind, run(*server.cli, "dbsize"), files * records)
    return figures


def redis_pipes(records: int, files: int) -> dict[str, Arm]:
    return {kind: partial(redis_pipe, kind, records, files) for kind in redis_programs()}
