# SPDX-License-Identifier: GPL-2.0-only
"""A disk as swap, under a program that has a third of the memory that it goes over."""

from __future__ import annotations

import mmap
import subprocess
import time
from pathlib import Path

from compare import RATE, Failure, Figures, run

CGROUP = Path("/sys/fs/cgroup/swap")
PAGE_CLUSTER = Path("/proc/sys/vm/page-cluster")


def swapped_in() -> int:
    counters = dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))
    return int(counters["pswpin"])


def time_passes(megabytes: int, passes: int) -> Figures:
    """An operation is one page, checked and changed. The first pass only fills the swap."""
    # The kernel would kill it if a slow disk had all of the cgroup's pages on their way out.
    swell_spared = f"choom -n -1000 -- swell 0 {megabytes} {passes + 1}"
    command = f"echo $$ >{CGROUP}/cgroup.procs && exec {swell_spared}"
    with subprocess.Popen(["sh", "-c", command], stdout=subprocess.PIPE) as swell:
        marks = [(time.monotonic(), swapped_in()) for _ in swell.stdout or ()]
    if swell.returncode:
        raise Failure(f"swell ended with status {swell.returncode}")
    (start, before), (end, after) = marks[0], marks[-1]
    pages = passes * (megabytes << 20) // mmap.PAGESIZE
    if after - before < pages / 2:
        raise Failure(f"only {after - before} of {pages} pages came from swap")
    return {RATE: pages / (end - start), "share_swapped_in": (after - before) / pages}


def swap_to(disk: Path, ahead: int, megabytes: int, passes: int, turn: int) -> Figures:
    """A fault reads up to `ahead` pages, which is a power of two."""
    (CGROUP.parent / "cgroup.subtree_control").write_text("+memory")
    CGROUP.mkdir(exist_ok=True)
    (CGROUP / "memory.max").write_text(str((megabytes << 20) // 3))
    PAGE_CLUSTER.write_text(str(ahead.bit_length() - 1))
    run("mkswap", "-q", disk)
    run("swapon", disk)
    try:
        return time_passes(megabytes, passes)
    finally:
        run("swapoff", disk)
