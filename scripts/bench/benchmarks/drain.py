# SPDX-License-Identifier: GPL-2.0-only
"""A region drained from one server to another, beside perftest. An operation is one MiB."""

from __future__ import annotations

import json
import os
import subprocess
import time

from commands import Failure, run
from compare import RATE, Case, Figures, Options, Target, run_chosen
from guests import Guests
from perftest import bandwidth_arms

REGION = "drained"
MIB = 64
SERVER_SIZE = "256M"


def home() -> str:
    return str(json.loads(run("yonder", "region", "info", REGION, "--json"))["home"])


def drain(turn: int) -> Figures:
    """Times the whole command: planning, the new memory, the copy and giving the old back."""
    server = home()
    start = time.monotonic()
    run("yonder", "server", "drain", server)
    seconds = time.monotonic() - start
    if home() == server:
        raise Failure("the region has not moved")
    run("yonder", "server", "resize", server, SERVER_SIZE)
    return {RATE: MIB / seconds}


def boot(guests: Guests) -> None:
    guests.boot("1G")
    guests.run("guest", "pool_start")


def measure(options: Options) -> bool:
    first = os.environ["YONDER_SERVERS"].split(",")[0]
    run("yonder", "region", "create", REGION, f"{MIB}M", "--on", first)
    # A drain does not write zeros.
    data = os.urandom(1 << 20) * MIB
    subprocess.run(("yonder", "region", "write", REGION), input=data, check=True)
    del data

    peers = bandwidth_arms("ib_write_bw")
    target = Target("yonder", over=list(peers), least=0.5)
    case = Case("drain", {"yonder": drain, **peers}, [target])
    print("An operation is one MiB.")
    return run_chosen([case], options, {"mib": MIB})
