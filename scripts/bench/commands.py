# SPDX-License-Identifier: GPL-2.0-only
"""Running other programs."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NO_INPUT = Path("/dev/null")


class Failure(Exception):
    """Something could not be set up or measured."""


def run(*command: object, source: Path = NO_INPUT) -> str:
    """The output of a command that must succeed."""
    words = [str(word) for word in command]
    with open(source, "rb") as stdin:
        done = subprocess.run(words, stdin=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"{' '.join(words)}: {(done.stderr or done.stdout).strip()}")
    return done.stdout


@contextmanager
def background(*command: object, program: str | None = None) -> Iterator[None]:
    words = [str(word) for word in command]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, executable=program, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


def wait_for(what: str, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not ready():
        if time.monotonic() > deadline:
            raise Failure(f"{what} did not start")
        time.sleep(0.05)


def wait_for_port(what: str, port: int) -> None:
    wait_for(what, lambda: bool(run("ss", "-Hltn", f"sport = :{port}")))
