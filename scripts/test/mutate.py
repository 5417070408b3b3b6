#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""Shows that the tests can fail: removes each safeguard in turn, and expects a test to notice.

A mutant is a table in selftests/mutants/*.toml:

    [name]
    file = "the source to change"
    old = "text that is found there once; any white space in it matches any other"
    new = "what takes its place"
    test = "a program under build/, and its arguments; by default, the simulator's seeds"
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

SOURCES = ("Kbuild", "Makefile", "VERSION", "kernel", "scripts", "selftests", "uapi", "userspace")
BUILT = ("build/linux-tools", "build/obj/selftests", "build/sim-include")


class MutantError(Exception):
    """A mutant cannot be made, or has not been caught."""


@dataclass
class Mutant:
    file: str
    old: str
    new: str
    test: str = "selftests/sim/sim 1 20000"

    @property
    def command(self) -> list[str]:
        return f"build/{self.test}".split()

    def source(self) -> str:
        if not Path(self.file).exists():
            raise MutantError(f"{self.file} is gone; give the mutant its new path")
        pattern = r"\s+".join(map(re.escape, self.old.split()))
        text, count = re.subn(pattern, lambda _: self.new, Path(self.file).read_text())
        if count != 1:
            raise MutantError(f"its old text is in {self.file} {count} times; make that once")
        return text


def load() -> dict[str, Mutant]:
    mutants = {}
    for path in sorted(Path("selftests/mutants").glob("*.toml")):
        for name, fields in tomllib.loads(path.read_text()).items():
            if name in mutants:
                sys.exit(f"{path}: another mutant is named {name}; rename one")
            mutants[name] = Mutant(**fields)
    return mutants


def run(command: list[str], directory: Path) -> str | None:
    """The output of a command that fails; None if it succeeds. It inherits make's job server."""
    result = subprocess.run(
        command,
        cwd=directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        close_fds=False,
        check=False,
    )
    return result.stdout.decode(errors="replace") if result.returncode else None


def catch(mutant: Mutant, scratch: Path) -> str:
    """Says what caught the mutant. The scratch tree's objects stay, so make rebuilds little."""
    (scratch / mutant.file).write_text(mutant.source())
    errors = run(["make", "-s", mutant.command[0]], scratch)
    (scratch / mutant.file).write_text(Path(mutant.file).read_text())
    if errors is not None:
        print(errors, file=sys.stderr)
        raise MutantError("it does not build")

    output = run(mutant.command, scratch)
    if output is None:
        raise MutantError(f"{mutant.test} does not catch it")
    seed = re.search(r"^# seed (\d+) failed", output, re.M)
    control = [mutant.command[0], seed[1]] if seed else mutant.command
    if run(control, Path.cwd()) is not None:
        raise MutantError(f"{' '.join(control)} fails without it too")
    why = re.search(r"(?:FAILED:|runtime error:|ERROR:|^not ok \d+) (.{1,90})", output, re.M)
    return " ".join(control) + (f": {why[1]}" if why else "")


def check_all(mutants: dict[str, Mutant]) -> bool:
    passed = True
    for name, mutant in mutants.items():
        try:
            mutant.source()
        except MutantError as error:
            print(f"selftests/mutants/: {name}: {error}")
            passed = False
    return passed


def catch_all(mutants: dict[str, Mutant]) -> bool:
    passed = True
    if errors := run(["make", "-s", *{m.command[0] for m in mutants.values()}], Path.cwd()):
        sys.exit(errors)
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["cp", "-a", "--parents", *SOURCES, *BUILT, scratch], check=True)
        print(f"1..{len(mutants)}", flush=True)
        for number, (name, mutant) in enumerate(mutants.items(), 1):
            try:
                print(f"ok {number} {name}: {catch(mutant, Path(scratch))}", flush=True)
            except MutantError as error:
                print(f"not ok {number} {name}: {error}", flush=True)
                passed = False
    return passed


def main() -> bool:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--check", action="store_true", help="only see that each still applies")
    parser.add_argument("names", nargs="*", help="the mutants to try; by default, all")
    arguments = parser.parse_args()

    os.chdir(Path(__file__).resolve().parents[2])
    mutants = load()
    if unknown := set(arguments.names) - mutants.keys():
        parser.error(f"no mutant is named {', '.join(unknown)}; see selftests/mutants/")
    chosen = {name: mutants[name] for name in arguments.names or mutants}
    return check_all(chosen) if arguments.check else catch_all(chosen)


if __name__ == "__main__":
    sys.exit(not main())
