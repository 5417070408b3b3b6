#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-only
"""Runs 'yonder bench ycsb' on a cluster, by ssh, over every combination of the lists given.

Each HOST must have the module loaded and the pool up. Setting the module's parameters takes
root or sudo without a password; they are put back at the end.
"""

from __future__ import annotations

import argparse
import itertools
import json
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from commands import Failure

PARAMETERS = "/sys/module/yonder/parameters"
SWITCHES = "handover", "combining", "bucket_reads", "leaf_cache", "offload"

# The sizes are the papers'. Deft shares all keys and has no server threads; DEX partitions them.
PRESETS: dict[str, dict[str, Any]] = {
    "deft": {"records": "400M", "cache_mb": 1024, "mode": ["shared"], "off": ["offload"]},
    "dex": {"records": "200M", "cache_mb": 256, "mode": ["write-back"], "server_threads": 4},
}

# Options of 'yonder bench ycsb' that take a list here.
AXES = "mode", "workload", "dist", "theta", "read_ratio", "batch", "threads"

# A command outlives its ssh, unless something there notices that the input has ended.
WATCHED = """exec 3<&0; {} & job=$!
(read -r _ <&3; kill $job) >/dev/null 2>&1 & watcher=$!
wait $job; status=$?; kill $watcher 2>/dev/null; exit $status"""


class Cluster:
    def __init__(self, ssh: str, hosts: Sequence[str]) -> None:
        self.ssh = shlex.split(ssh)
        self.hosts = hosts

    def ask(self, host: str, script: str) -> str:
        command = [*self.ssh, host, "sh -e"]
        done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Failure(f"{host}: {done.stderr.strip() or f'status {done.returncode}'}")
        return done.stdout

    def together(self, commands: Sequence[Sequence[str]]) -> list[str]:
        """One on each of the first hosts. If one fails, the others are ended."""

        def finish(host: str, process: subprocess.Popen[str]) -> str:
            assert process.stdout and process.stderr
            output, errors = process.stdout.read(), process.stderr.read()
            if process.wait():
                raise Failure(f"{host}: {errors.strip() or f'status {process.returncode}'}")
            return output

        pipe = subprocess.PIPE
        with ThreadPoolExecutor(len(commands)) as threads, ExitStack() as stack:
            jobs = []
            for host, command in zip(self.hosts, commands, strict=False):
                remote = shlex.join(["sh", "-c", WATCHED.format(shlex.join(command))])
                process = subprocess.Popen(
                    [*self.ssh, host, remote], stdin=pipe, stdout=pipe, stderr=pipe, text=True
                )
                assert process.stdin
                stack.callback(process.stdin.close)
                jobs.append(threads.submit(finish, host, process))
            for job in as_completed(jobs):
                job.result()
        return [job.result() for job in jobs]

    def set_parameters(self, host: str, values: dict[str, str]) -> None:
        lines = ['sudo=; [ "$(id -u)" = 0 ] || sudo="sudo -n"']
        for name, value in values.items():
            lines.append(f"echo {shlex.quote(value)} | $sudo tee {PARAMETERS}/{name} >/dev/null")
        self.ask(host, "\n".join(lines))

    def get_parameters(self, host: str) -> dict[str, str]:
        names = "cache_mb", *SWITCHES
        values = self.ask(host, f"cd {PARAMETERS}; cat {' '.join(names)}").split()
        return dict(zip(names, values, strict=True))


class Sweep:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.cluster = Cluster(args.ssh, args.host)
        self.first: str = args.host[0]
        self.yonder: str = shlex.quote(args.yonder)
        self.last_met = 0

    def check(self) -> None:
        for host in self.cluster.hosts:
            self.cluster.ask(host, f"{self.yonder} status")
        wanted = self.args.server_threads
        if wanted is None:
            return
        found = self.cluster.ask(self.first, "cd /sys/kernel/yonder/servers; grep -H . */threads")
        for line in found.splitlines():
            server, threads = line.split("/threads:")
            if int(threads) != wanted:
                raise Failure(f"{server} has {threads} threads; run yonderd --threads {wanted}")

    def has_index(self, name: str) -> bool:
        listed = json.loads(self.cluster.ask(self.first, f"{self.yonder} index list --json"))
        return any(index["name"] == name for index in listed)

    def drop(self, name: str) -> None:
        if self.has_index(name):
            self.cluster.ask(self.first, f"{self.yonder} index drop --yes {shlex.quote(name)}")

    def configure(self, without: str) -> None:
        off = {*self.args.off, without}
        values = {name: "N" if name in off else "Y" for name in SWITCHES}
        values["offload"] = "never" if "offload" in off else "auto"
        for host in self.cluster.hosts:
            self.cluster.set_parameters(host, values | {"cache_mb": str(self.args.cache_mb)})

    def merge(self, reports: Sequence[str]) -> dict[str, Any]:
        lines = ['cd "$(mktemp -d)"', "trap 'rm -r \"$PWD\"' EXIT"]
        lines += [f"printf %s {shlex.quote(text)} >{i}" for i, text in enumerate(reports)]
        lines.append(f"{self.yonder} bench merge --json *")
        merged: dict[str, Any] = json.loads(self.cluster.ask(self.first, "\n".join(lines)))
        merged["ops_per_sec_by_host"] = [json.loads(text)["ops_per_sec"] for text in reports]
        return merged

    def bench(self, hosts: int, options: dict[str, Any]) -> dict[str, Any]:
        fixed = "index", "records", "key_size", "value_size", "cpus"
        words = [self.args.yonder, "bench", "ycsb", "--json"]
        for name, value in ({name: getattr(self.args, name) for name in fixed} | options).items():
            if value is not None:
                words += [f"--{name.replace('_', '-')}", str(value)]
        # The hosts meet by counting there, up to a multiple of their number.
        if hosts not in (1, self.last_met):
            self.drop(f"{self.args.index}.sync")
            self.last_met = hosts
        commands = [[*words, "--host", f"{i + 1}/{hosts}"] for i in range(hosts)]
        return self.merge(self.cluster.together(commands))

    def points(self) -> Iterator[tuple[int, dict[str, Any]]]:
        lists = [getattr(self.args, axis) for axis in AXES]
        for *values, hosts in itertools.product(*lists, self.args.hosts):
            yield hosts, dict(zip(AXES, values, strict=True))

    def run(self, report: dict[str, Any]) -> None:
        args = self.args
        self.configure("")
        if not args.no_load:
            threads = max(args.threads, key=int)
            options = {"phase": "load", "mode": "leased", "threads": threads}
            report["load"] = self.bench(len(args.host), options)
            show("load", report["load"])
        for without in "", *args.without:
            if without:
                self.configure(without)
            for hosts, point in self.points():
                # With a seed used before, inserts would find their keys there.
                seed = args.seed + len(report["runs"])
                timing = {"warmup": args.warmup, "duration": args.duration, "seed": seed}
                result = self.bench(hosts, point | timing | {"phase": "run"})
                report["runs"].append({"hosts": hosts, "without": without or None} | result)
                args.output.write_text(json.dumps(report, indent=1) + "\n")
                title = {"hosts": hosts, **point, "without": without}
                show(" ".join(f"{name}={value}" for name, value in title.items() if value), result)


def show(title: str, result: dict[str, Any]) -> None:
    print(
        f"{title}: {result['ops_per_sec']:,.0f} ops/s, p50 {result['p50_us']} us,"
        f" p99 {result['p99_us']} us, {result['verbs_per_op']} verbs/op",
        flush=True,
    )


def words(text: str) -> list[str]:
    return text.split(",") if text else []


def numbers(text: str) -> list[int]:
    return [int(word) for word in words(text)]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("host", nargs="+", metavar="HOST", help="a client, as ssh knows it")
    add("--preset", choices=PRESETS, help="deft: 400M records, 1 GB cache; dex: 200M, 256 MB")
    add("--output", type=Path, default=Path("sweep.json"), help="(sweep.json)")
    add("--ssh", default="ssh -o BatchMode=yes", help="the command, with its options")
    add("--yonder", default="yonder", help="the program's path on the hosts")
    add("--index", default="sweep", help="(sweep)")
    add("--keep", action="store_true", help="do not drop the index at the end")
    add("--no-load", action="store_true", help="use an index that was kept; give a new --seed")
    add("--cache-mb", type=int, default=64, help="(64)")
    add("--server-threads", type=int, help="refuse servers that have another number")
    add("--off", type=words, default=[], help=f"switches that stay off, of {','.join(SWITCHES)}")
    add("--seed", type=int, default=1, help="of the first run (1)")

    add = parser.add_argument_group("as for 'yonder bench ycsb'").add_argument
    for name, default in ("records", "10M"), ("warmup", "10M"), ("duration", "60"):
        add(f"--{name}", default=default, help=f"({default})")
    for name in "key-size", "value-size", "cpus":
        add(f"--{name}")

    add = parser.add_argument_group("lists, with commas between").add_argument
    add("--hosts", type=numbers, help="how many take part (1, 2, 4 and so on, and all)")
    add("--without", type=words, default=[], help="repeat all with each of these switches off")
    defaults = {"mode": "leased", "workload": "c,b,a,e", "threads": "1,8,32"}
    for axis in AXES:
        listed = defaults.get(axis)
        add(f"--{axis.replace('_', '-')}", type=words, default=listed or [None], help=listed)

    parser.set_defaults(**PRESETS.get(parser.parse_args().preset, {}))
    args = parser.parse_args()
    count = len(args.host)
    args.hosts = args.hosts or sorted({*(2**i for i in range(count.bit_length())), count})
    if not all(0 < hosts <= count for hosts in args.hosts):
        parser.error(f"--hosts takes numbers from 1 to {count}")
    if unknown := {*args.off, *args.without} - {*SWITCHES}:
        parser.error(f"there is no switch '{min(unknown)}', only {', '.join(SWITCHES)}")
    if not all(getattr(args, axis) for axis in AXES) or not all(map(str.isdigit, args.threads)):
        parser.error("no list may be empty, and --threads takes numbers")
    return args


def main() -> int:
    args = parse()
    sweep = Sweep(args)
    setting = {name: value for name, value in vars(args).items() if name not in ("output", "ssh")}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args.output.touch()
        sweep.check()
        if sweep.has_index(args.index) != args.no_load:
            raise Failure(
                f"there is no index '{args.index}' to use"
                if args.no_load
                else f"index '{args.index}' exists; drop it, or give --no-load or another --index"
            )
        with ExitStack() as stack:
            for host in args.host:
                before = sweep.cluster.get_parameters(host)
                stack.callback(sweep.cluster.set_parameters, host, before)
            stack.callback(sweep.drop, f"{args.index}.sync")
            if not args.keep and not args.no_load:
                stack.callback(sweep.drop, args.index)
            sweep.run({"setting": setting, "runs": []})
    except (Failure, OSError) as failure:
        print(f"sweep.py: {failure}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        sys.exit(main())
    sys.exit(130)
