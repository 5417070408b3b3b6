# SPDX-License-Identifier: GPL-2.0-only
"""What a run of the YCSB driver costs, in a guest whose nanosecond is an instruction.

The scheduler's time for each thread is then its instructions, and idling is nobody's. With one
CPU a client never polls, since whatever it waits for is ready to run. Nor does a server that has
the idle policy, since it gives way to whatever it would be waiting for.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from commands import Failure, run

SIDES = "client", "server", "transport"
TRACING = Path("/sys/kernel/tracing")
WORKQUEUES = Path("/sys/devices/virtual/workqueue")
SAMPLES = "/dev/shm/perf.data"  # a write to $SCRATCH would count as the transport's
MODULE_NICE = 1
SAMPLE_PERIOD = 40_009  # a prime, so that samples keep in step with no loop
FUNCTIONS_SHOWN = {"client": 30, "server": 10, "transport": 5}


def separate_workers() -> None:
    """A workqueue with a nice value of its own shares no thread with Soft-RoCE's."""
    for queue in WORKQUEUES.glob("yonder*"):
        (queue / "nice").write_text(str(MODULE_NICE))
    for thread, name, _ in threads():
        if name == "yonderd-call":
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def threads() -> Iterator[tuple[int, str, int]]:
    """The id, name and instructions of each."""
    for process in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{process}/task"):
                name, times = (
                    Path(f"/proc/{process}/task/{thread}/{file}").read_text()
                    for file in ("comm", "schedstat")
                )
                yield int(thread), name.strip(), int(times.split()[0])


def side_of(thread: int, name: str) -> str | None:
    """None for the driver, whose threads come and go, and for bystanders."""
    if name.startswith(("yonderd", "redis", "valkey")):
        return "server"
    if name.startswith("kworker/u") and not os.getpriority(os.PRIO_PROCESS, thread):
        return "transport"
    if name.startswith("ksoftirqd"):
        return "transport"
    return "client" if name.startswith(("kworker", "yonder/", "yonder_", "rcu")) else None


def snapshot(driver: int) -> dict[int, tuple[str, int]]:
    """The side and the instructions of each thread, and of all the driver's as one."""
    process_clock = ~driver << 3 | 2  # as clock_getcpuclockid() makes it
    found = {driver: ("client", time.clock_gettime_ns(process_clock))}
    for thread, name, instructions in threads():
        with suppress(OSError):
            if side := side_of(thread, name):
                found[thread] = side, instructions
    return found


@contextmanager
def system_calls(driver: int, total: Counter[str]) -> Iterator[None]:
    if not (TRACING / "trace").exists():
        run("mount", "-t", "tracefs", "tracefs", TRACING)
    switch = TRACING / "events/raw_syscalls/sys_enter/enable"
    (TRACING / "options/event-fork").write_text("1")
    (TRACING / "set_event_pid").write_text(str(driver))
    (TRACING / "trace").write_text("")
    switch.write_text("1")
    yield
    switch.write_text("0")
    for line in (TRACING / "per_cpu/cpu0/stats").read_text().splitlines():
        name, _, value = line.partition(": ")
        if name in ("entries", "overrun"):
            total["system_calls"] += int(value)


@contextmanager
def sampling(path: Path) -> Iterator[None]:
    orders, acks = os.pipe(), os.pipe()
    command = f"perf record -qaBN --no-bpf-event -e cpu-clock -c {SAMPLE_PERIOD} -m 4096 -D -1"
    control = f"--control=fd:{orders[0]},{acks[1]}"
    theirs = orders[0], acks[1]
    words = [*command.split(), control, "-o", SAMPLES]
    with subprocess.Popen(words, pass_fds=theirs, stderr=subprocess.DEVNULL) as perf:
        for each in theirs:
            os.close(each)
        os.write(orders[1], b"enable\n")
        if not os.read(acks[0], 64):
            raise Failure("perf did not start")
        try:
            yield
        finally:
            perf.send_signal(signal.SIGINT)
    os.close(orders[1])
    os.close(acks[0])
    shutil.move(SAMPLES, path)


def wait_for_pause(driver: subprocess.Popen[str]) -> None:
    event = os.waitid(os.P_PID, driver.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    if event is None or event.si_code != os.CLD_STOPPED:
        raise Failure(driver.communicate()[1].strip())


def count(command: Sequence[object], profile: Path | None, calls: bool) -> dict[str, Any]:
    """The driver's report, with each side's instructions an operation.

    Counting system calls makes each dearer, and a profile adds about 5% to every side.
    """
    words = [*map(str, command), "--pause", "--json"]
    total: Counter[str] = Counter(dict.fromkeys(SIDES, 0))
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdout=pipe, stderr=pipe, text=True) as driver:
        try:
            wait_for_pause(driver)
            with ExitStack() as stack:
                if calls:
                    stack.enter_context(system_calls(driver.pid, total))
                if profile:
                    stack.enter_context(sampling(profile.with_suffix(".data")))
                before = snapshot(driver.pid)
                driver.send_signal(signal.SIGCONT)
                wait_for_pause(driver)
                after = snapshot(driver.pid)
        finally:
            driver.send_signal(signal.SIGCONT)
        output, complaint = driver.communicate()
    if driver.returncode:
        raise Failure(complaint.strip())

    for thread, (side, instructions) in after.items():
        total[side] += instructions - before.get(thread, (side, 0))[1]
    report: dict[str, Any] = json.loads(output)
    total["elapsed"] = report["elapsed_ns"]
    report |= {name: value / report["ops"] for name, value in total.items()}
    if profile:
        sides = {thread: side for thread, (side, _) in after.items()}
        facts = {"sides": sides, "driver": driver.pid, "report": report}
        profile.with_suffix(".facts").write_text(json.dumps(facts))
    return report


def print_profile(data: Path, symbols: Path) -> None:
    """Shares each side's instructions among its functions, as its samples are shared."""
    facts = json.loads(data.with_suffix(".facts").read_text())
    samples: dict[str, Counter[str]] = {side: Counter() for side in SIDES}
    lines = run("perf", "script", "-fi", data, "--kallsyms", symbols, "-F", "pid,tid,ip,sym,dso")
    for ids, _, *function, file in map(str.split, lines.splitlines()):
        process, thread = ids.split("/")
        side = "client" if int(process) == facts["driver"] else facts["sides"].get(thread)
        place = "" if "kernel" in file else f" ({Path(file.strip('()')).name})"
        if side:
            samples[side][" ".join(function) + place] += 1

    listing = []
    print(f"\n{data.stem}: instructions an operation, by function")
    for side, functions in samples.items():
        each = facts["report"][side] / (functions.total() or 1)
        rows = [f"{side}: {facts['report'][side]:,.0f}, from {functions.total():,} samples"]
        rows += (f"{n * each:10,.0f}  {name}" for name, n in functions.most_common())
        print("\n".join(rows[: FUNCTIONS_SHOWN[side] + 1]))
        listing += rows
    data.with_suffix(".txt").write_text("\n".join(listing) + "\n")
