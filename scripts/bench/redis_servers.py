# SPDX-License-Identifier: GPL-2.0-only
"""Redis and Valkey, as servers that keep nothing on disk."""

from __future__ import annotations

import os
import shutil
from contextlib import ExitStack
from itertools import count

from commands import Failure, background, wait_for_port

PORTS = count(6379)
SETTINGS = "--save", "", "--appendonly", "no", "--protected-mode", "no"


def find_valkey() -> str:
    """$VALKEY names the program if it is not in $PATH, and 'no' leaves it out."""
    choice = os.environ.get("VALKEY")
    found = shutil.which(choice or "valkey-server")
    if choice and choice != "no" and not found:
        raise Failure(f"VALKEY={choice} is no program")
    return os.path.abspath(found) if found else "no"


def redis_programs() -> dict[str, str]:
    # Debian's redis-server package would also start a service. This is the same program.
    programs = {"redis": "redis-check-rdb", "valkey": find_valkey()}
    return {kind: program for kind, program in programs.items() if program != "no"}


class RedisServer:
    def __init__(self, kind: str, address: str) -> None:
        self.address = address
        self.port = next(PORTS)
        self.driver = "ycsb-peer", "redis", address, self.port
        self.cli = "redis-cli", "-h", address, "-p", self.port
        command = f"{kind}-server", *SETTINGS, "--bind", address, "--port", self.port
        with ExitStack() as stack:
            stack.enter_context(background(*command, program=redis_programs()[kind]))
            wait_for_port(kind, self.port)
            self.stop = stack.pop_all().close

    def __enter__(self) -> RedisServer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
