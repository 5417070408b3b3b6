# SPDX-License-Identifier: GPL-2.0-only
"""A disk, and swap on it, beside NVMe over RDMA and nbd. docs/benchmarks.md has their settings."""

from __future__ import annotations

import json
import mmap
import os
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from commands import ROOT, Failure, run, wait_for
from compare import RATE, Arm, Case, Figures, Options, Target, run_chosen
from guests import Guests

PEERS = ("nvme-rdma", "nbd")
SIZE_MB = 64
NBD = Path("/dev/nbd0")
NVME = Path("/dev/nvme0n1")
CGROUP = Path("/sys/fs/cgroup/swap")
PAGE_CLUSTER = Path("/proc/sys/vm/page-cluster")


def fio(disk: Path, direction: str, options: str) -> Figures:
    common = f"--name=bench --filename={disk} --thread --direct=1 --output-format=json"
    report = json.loads(run("fio", *common.split(), *options.split()))["jobs"][0][direction]
    return {RATE: report["iops"], "mean_us": report["lat_ns"]["mean"] / 1000}


def prepare(disk: Path) -> None:
    """No scheduler, no throttling, and every page there before the timed part."""
    queue = Path("/sys/block") / disk.name / "queue"
    if (queue / "scheduler").exists():
        (queue / "scheduler").write_text("none")
        (queue / "wbt_lat_usec").write_text("0")
    (queue / "rotational").write_text("0")
    fio(disk, "write", "--rw=write --bs=1M")


def random_io(disk: Path, direction: str, depth: int, millis: int, turn: int) -> Figures:
    return fio(
        disk,
        direction,
        f"--rw=rand{direction} --bs=4k --norandommap --randseed={turn + 1} --ioengine=io_uring"
        f" --iodepth={depth} --iodepth_batch_submit={depth} --iodepth_batch_complete_max={depth}"
        f" --time_based --ramp_time={millis // 4}ms --runtime={millis}ms",
    )


def random_cases(disks: dict[str, Path], millis: int) -> Iterator[Case]:
    for direction in "read", "write":
        for depth in 1, 32:
            arms: dict[str, Arm] = {
                name: partial(random_io, disk, direction, depth, millis)
                for name, disk in disks.items()
            }
            yield Case(f"{direction}-{depth}", arms, [Target("yonder", over=PEERS, least=1.5)])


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
    """The program gets a third of the memory that it goes over. A fault reads `ahead` pages."""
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


def swap_cases(disks: dict[str, Path], megabytes: int, passes: int) -> Iterator[Case]:
    for ahead in 1, 8:
        arms: dict[str, Arm] = {
            name: partial(swap_to, disk, ahead, megabytes, passes) for name, disk in disks.items()
        }
        yield Case(f"swap-{ahead}", arms, [Target("yonder", over=PEERS)])


def start_yonder() -> Path:
    run("yonder", "region", "create", "bench", f"{SIZE_MB}M")
    return Path(run("yonder", "disk", "attach", "bench").strip())


def start_nvme() -> Path:
    run("modprobe", "brd", "rd_nr=1", f"rd_size={SIZE_MB * 1024}")
    run("modprobe", "nvme-rdma", "register_always=N")
    run("modprobe", "nvmet-rdma")
    run("mount", "-t", "configfs", "config", "/sys/kernel/config")

    address, target = os.environ["GUEST_ADDR"], Path("/sys/kernel/config/nvmet")
    subsystem, port = target / "subsystems/bench", target / "ports/1"
    for directory in subsystem, subsystem / "namespaces/1", port:
        directory.mkdir()
    for path, value in (
        (subsystem / "attr_allow_any_host", "1"),
        (subsystem / "namespaces/1/device_path", "/dev/ram0"),
        (subsystem / "namespaces/1/enable", "1"),
        (port / "addr_trtype", "rdma"),
        (port / "addr_adrfam", "ipv4"),
        (port / "addr_traddr", address),
        (port / "addr_trsvcid", "4420"),
        (port / "param_inline_data_size", "4096"),
    ):
        path.write_text(value)
    (port / "subsystems/bench").symlink_to(subsystem)
    Path("/dev/nvme-fabrics").write_text(f"transport=rdma,traddr={address},trsvcid=4420,nqn=bench")
    wait_for("NVMe over RDMA", NVME.is_block_device)
    return NVME


def boot(guests: Guests) -> None:
    """Also starts nbd, whose client comes from a package that only this machine can fetch."""
    unpacked = run(ROOT / "scripts/build/unpack.sh", "nbd-client").strip()
    cpus, address = guests.boot("1G"), guests.address("guest")
    guests.run("guest", f"server_start && module_load {address}")
    guests.run("guest", "modprobe nbd nbds_max=1")
    guests.run("guest", f"nbdkit --ipaddr {address} memory {SIZE_MB}M allocator=malloc")
    settings = "-name", "bench", "-connections", cpus, "-block-size", 4096
    guests.run("guest", f"{unpacked}/sbin/nbd-client", address, NBD, *settings)


def measure(options: Options) -> bool:
    millis, swapped_mb, passes = (1000, 18, 1) if options.quick else (2000, 36, 2)
    disks = {"yonder": start_yonder(), "nvme-rdma": start_nvme(), "nbd": NBD}
    for disk in disks.values():
        prepare(disk)
    cases = *random_cases(disks, millis), *swap_cases(disks, swapped_mb, passes)
    return run_chosen(cases, options, {"seconds": millis / 1000, "swapped_mb": swapped_mb})
