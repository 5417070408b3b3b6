# SPDX-License-Identifier: GPL-2.0-only
"""Prints the tables of a report.json, and draws its charts beside it."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from chart import Ratio, bars, grid
from compare import RATE, tally
from results import Report, Result
from tables import tables

# A chart takes the cases that match its BENCHMARK:CASE, and that no chart above it has.
CHARTS = (
    ("redis", "Operations a second, over Redis's", "redis:*"),
    ("wide", "Operations a second, over the best peer's", "wide:*"),
    ("switches", "Operations a second with each mechanism, over without", "index:switch-*"),
    ("index", "The index's speed, over each case's peer's", "index:*"),
    ("disk", "A disk's speed, over the better of NVMe over RDMA and nbd", "disk:*"),
    ("region", "A region's bandwidth, over perftest's", "region:*"),
)


def speeds(result: Result) -> list[Result]:
    return [t for t in result["targets"] if t["figure"] == RATE and t["over"] and "median" in t]


def note(results: list[Result]) -> str:
    def values(name: str, form: str = "") -> str:
        found = {each["setting"][name] for each in results if name in each["setting"]}
        return " or ".join(format(value, form) for value in sorted(found))

    facts = {"cpus": "CPUs", "records": "records", "raw_bytes": "raw bytes", "rounds": "round(s)"}
    listed = ", ".join(f"{values(n, ',')} {unit}" for n, unit in facts.items() if values(n))
    nic = f" as {values('nic')}" if values("nic") else ""
    return f"Soft-RoCE{nic} in QEMU, not hardware. Linux {values('kernel')}, {listed}."


def ratios(result: Result, prefix: str) -> Iterator[Ratio]:
    for each in speeds(result):
        label = result["case"].removeprefix(prefix)
        if len(speeds(result)) > 1:
            label += f", {each['arm']}"
        if each["over"] == ["lmdb"]:
            label += ", over LMDB"
        yield Ratio(label, each["median"], each["min"], each["max"], each["least"])


def matrix(results: list[Result]) -> str:
    cells = []
    for result in results:
        letter, dist, batch, shape = result["case"].split("-")
        for each in speeds(result):
            order = sum(map(int, shape.split("+"))), int(batch), each["arm"]
            column = shape, f"batch {batch}", each["arm"]
            cells.append((order, (f"{letter.upper()} {dist}", column), each["median"]))
    title = "YCSB: operations a second, over Redis's, by bytes of key and value"
    return grid(title, note(results), {place: ratio for _, place, ratio in sorted(cells)})


def charts(report: Report) -> Iterator[tuple[str, str]]:
    left = {
        f"{benchmark}:{result['case']}": result
        for benchmark, results in report.items()
        for result in results
        if speeds(result)
    }

    def take(pattern: str) -> list[Result]:
        return [left.pop(name) for name in list(left) if fnmatch(name, pattern)]

    for name, title, pattern in CHARTS:
        if results := take(pattern):
            prefix = pattern.split(":")[1].rstrip("*")
            rows = [ratio for result in results for ratio in ratios(result, prefix)]
            yield name, bars(title, note(results), rows)
    if results := take("ycsb:*"):
        yield "ycsb", matrix(results)


def draw(path: Path) -> str:
    """Returns a sentence that sums the report up."""
    report: Report = json.loads(path.read_text())
    for name, svg in charts(report):
        path.with_name(f"{name}.svg").write_text(svg, encoding="utf-8")
    results = [result for results in report.values() for result in results]
    return f"{path}, with its charts beside it, has {len(results)} cases: {tally(results)}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, metavar="DIR/report.json")
    source = parser.parse_args().report
    print(f"{tables(json.loads(source.read_text()))}\n\n{draw(source)}")
