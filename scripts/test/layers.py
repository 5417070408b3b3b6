#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""Checks the shape of the source, from the top of the tree: see docs/design/README.md.

layers.py [OBJECT_DIRECTORY...]

Includes and headers are judged by their text. Calls are judged by the linker's symbols, so they
need a directory that mirrors the tree, with NAME.o for each NAME.c of one program.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

FUNCTIONS_MAX = 50
CIRCLE_MAX = 8

KERNEL = Path("kernel")
SERVER = Path("userspace/server")
COMMON = Path("userspace/common")
INCLUDE_PATH = (KERNEL, SERVER, COMMON, Path("userspace"))

# Each step of an index operation names the next one, in whichever file that is.
STATE_MACHINES = {KERNEL / "index" / name for name in ("engine", "ops", "tree")}

Calls = dict[Path, dict[Path, list[str]]]


def listed(makefile: Path, variable: str) -> list[str]:
    text = makefile.read_text().replace("\\\n", " ")
    match = re.search(rf"^{variable} :=(.*)", text, re.M)
    if not match:
        sys.exit(f"{makefile} does not set {variable}")
    return match[1].split()


# Each stack runs from the bottom up. The server shares the module's pure layers.
STACKS = {
    KERNEL: [KERNEL / name for name in listed(Path("Kbuild"), "yonder-layers")],
    SERVER: [KERNEL / "base", KERNEL / "format", COMMON]
    + [SERVER / name for name in listed(SERVER / "build.mk", "server-layers")]
    + [SERVER],
}


def may_use(user: Path, used: Path) -> bool:
    for top, stack in STACKS.items():
        if user.is_relative_to(top):
            for layer in stack:
                if used.is_relative_to(layer):
                    return True
                if user.is_relative_to(layer):
                    return False
            return False
    return used.is_relative_to(COMMON) or not user.is_relative_to(COMMON)


def includes_that_go_up(source: Path) -> Iterator[str]:
    for name in re.findall(r'^#include "(.*)"', source.read_text(), re.M):
        places = (directory / name for directory in (source.parent, *INCLUDE_PATH))
        header = next((place for place in places if place.exists()), None)
        if header and not may_use(source, header.resolve().relative_to(Path.cwd())):
            yield f"{source}: includes {name}, which is not below it"


def count_functions(header: Path) -> int:
    text = re.sub(r"/\*.*?\*/|\\\n", "", header.read_text(), flags=re.S)
    return len(re.findall(r"^(?!typedef|static_assert)[a-z_][^=;{\n]*\(", text, re.M))


def read_calls(directory: Path) -> Calls:
    """For each source, the other sources whose symbols it uses, and those symbols."""
    sources = {
        str(path): path.relative_to(directory).with_suffix(".c") for path in directory.rglob("*.o")
    }
    objects = [path for path, source in sources.items() if source.exists()]
    if not objects:
        sys.exit(f"{directory} has no objects")
    listing = subprocess.check_output(["nm", "-APg", *objects], text=True)
    symbols = re.findall(r"^(.*): (\S+) (\w)", listing, re.M)
    owners = {name: sources[path] for path, name, kind in symbols if kind != "U"}
    calls: Calls = {sources[path]: {} for path in objects}
    for path, name, kind in symbols:
        if kind == "U" and name in owners:
            calls[sources[path]].setdefault(owners[name], []).append(name)
    return calls


def reachable(calls: Calls, start: Path) -> set[Path]:
    seen, pending = {start}, [start]
    while pending:
        new = calls[pending.pop()].keys() - seen
        seen |= new
        pending += new
    return seen


def bad_calls(calls: Calls) -> Iterator[str]:
    for caller, callees in sorted(calls.items()):
        for callee, names in callees.items():
            if not may_use(caller, callee):
                yield f"{caller}: uses {', '.join(names)} of {callee}, which is not below it"

    reach = {source: reachable(calls, source) for source in calls}
    circles = {tuple(sorted(b for b in reach[a] if a in reach[b])) for a in calls}
    for circle in sorted(circles):
        folders = {source.parent for source in circle}
        if (len(folders) > 1 or len(circle) > CIRCLE_MAX) and not folders <= STATE_MACHINES:
            yield f"these call each other in a circle: {' '.join(map(str, circle))}"


def findings(directories: list[str]) -> Iterator[str]:
    for top in (KERNEL, SERVER, COMMON, Path("userspace/cli")):
        for source in sorted(top.rglob("*.[ch]")):
            yield from includes_that_go_up(source)
            if source.suffix == ".h" and (count := count_functions(source)) > FUNCTIONS_MAX:
                yield f"{source}: has {count} functions; split it, to at most {FUNCTIONS_MAX}"
    for directory in directories:
        yield from bad_calls(read_calls(Path(directory)))


if __name__ == "__main__":
    sys.exit("\n".join(findings(sys.argv[1:])) or None)
