# SPDX-License-Identifier: GPL-2.0-only
"""perftest's programs, as arms. Both of their sides run in this guest."""

from __future__ import annotations

import os
from functools import partial

from commands import Failure, background, run, wait_for_port
from compare import RATE, Arm, Figures

PORT = 18515
STRIPE = 256 * 1024
STRIPES = 512


def result_row(program: str, size: int, *options: object) -> list[str]:
    """Bytes, iterations, peak MiB a second, mean MiB a second, million messages a second."""
    command = program, "-s", size, *options, "-p", PORT, "-F", "-N"
    with background(*command):
        wait_for_port(program, PORT)
        lines = run(*command, os.environ["GUEST_ADDR"]).splitlines()
    for words in map(str.split, lines):
        if words[:1] == [str(size)]:
            return words
    raise Failure(f"{program} printed no result")


def small_reads(options: str, seconds: float, turn: int) -> Figures:
    """An operation is a READ of 256 bytes."""
    row = result_row("ib_read_bw", 256, *options.split(), "-n", 64 * round(seconds * 512))
    return {RATE: float(row[-1]) * 1e6}


def messages(program: str, size: int, count: int, turn: int) -> Figures:
    """An operation is a message."""
    return {RATE: float(result_row(program, size, "-n", count)[3]) * 2**20 / size}


def bandwidth(program: str, pairs: int, turn: int) -> Figures:
    """An operation is one MiB, sent in messages as long as a region's stripe."""
    return {RATE: float(result_row(program, STRIPE, "-q", pairs, "-n", STRIPES // pairs)[3])}


def bandwidth_arms(program: str) -> dict[str, Arm]:
    """On one queue pair, and on one for each CPU."""
    counts = sorted({1, os.cpu_count() or 1})
    return {f"{program} -q {pairs}": partial(bandwidth, program, pairs) for pairs in counts}
