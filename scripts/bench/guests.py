# SPDX-License-Identifier: GPL-2.0-only
"""QEMU guests, through a shell that has sourced scripts/guest/guests.sh."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from pathlib import Path

from commands import ROOT, Failure

LIMIT_SECONDS = 14400

# Runs each line that it is sent, and ends the line's output with a NUL. It exits at the first
# failure, or at the end of its input, and that ends the guests.
SHELL = """set -euo pipefail
. "$1"
while IFS= read -r -d '' line; do
    eval "$line" </dev/null
    printf '\\0'
done"""


def quote(*words: object) -> str:
    return shlex.join(map(str, words))


class Guests:
    """A command is one line of bash, which can call pool.sh's functions, or several words."""

    def __init__(self, name: str) -> None:
        """The guests' logs go to build/logs/, under that name."""
        self.terminal = os.dup(sys.stdout.fileno())
        self.process = subprocess.Popen(
            ["bash", "-c", SHELL, name, ROOT / "scripts/guest/guests.sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self.terminal],
            text=True,
        )
        os.close(self.terminal)
        self.scratch = Path(self.shell('echo "$SCRATCH"'))

    def __enter__(self) -> Guests:
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self.process.communicate()
        if self.process.returncode and not kind:
            raise Failure("a guest timed out, or its kernel complained")

    def shell(self, line: str) -> str:
        """The output of a line that must succeed, run on this machine."""
        assert self.process.stdin and self.process.stdout
        if self.process.poll() is not None:
            raise Failure("the guests have ended")
        print(line, end="\0", file=self.process.stdin, flush=True)
        output = []
        while (character := self.process.stdout.read(1)) != "\0":
            if not character:
                self.process.wait()
                raise Failure(f"this failed: {line}")
            output.append(character)
        return "".join(output).strip()

    def boot(self, memory: str, names: str = "guest", cpus: int = 2) -> int:
        """Returns how many CPUs each has, which $CPUS overrides."""
        cpus = int(os.environ.get("CPUS") or cpus)
        limit = LIMIT_SECONDS + 120
        self.shell(f"guest_boot --cpus {cpus} --limit {limit} --memory {memory} {names}")
        return cpus

    def count_instructions(self) -> None:
        """Guests that boot from now on have one CPU, whose nanosecond is an instruction."""
        self.shell("ICOUNT=1")

    def address(self, guest: str) -> str:
        return self.shell(f"guest_addr {guest}")

    def spawn(self, guest: str, *command: object) -> str:
        """Starts a command, and returns a job for wait()."""
        return self.shell(quote("guest_spawn", guest, *command))

    def wait(self, job: str) -> str:
        """The output of a job that must succeed."""
        return self.shell(quote("guest_wait", "-t", LIMIT_SECONDS, job))

    def run(self, guest: str, *command: object) -> str:
        """The output of a command that must succeed."""
        return self.shell(quote("guest_run", "-t", LIMIT_SECONDS, guest, *command))

    def show(self, guest: str, *command: object) -> bool:
        """Prints a command's output as it comes, and returns whether it succeeded."""
        line = quote("guest_run", "-t", LIMIT_SECONDS, guest, *command)
        return not self.shell(f"{line} >&{self.terminal} || echo failed")
