# SPDX-License-Identifier: GPL-2.0-only
"""The drain's benchmark. drain.sh runs this in a guest. An operation is one MiB moved."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from functools import partial

from compare import RATE, Arm, Case, Failure, Figures, Target, arguments, run, run_chosen
from region import perftest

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


def main() -> int:
    args = arguments(__doc__).parse_args()
    first = os.environ["YONDER_SERVERS"].split(",")[0]
    run("yonder", "region", "create", REGION, f"{MIB}M", "--on", first)
    # A drain does not write zeros.
    data = os.urandom(1 << 20) * MIB
    subprocess.run(("yonder", "region", "write", REGION), input=data, check=True)
    del data

    peers: dict[str, Arm] = {
        f"ib_write_bw -q {pairs}": partial(perftest, "ib_write_bw", pairs)
        for pairs in sorted({1, os.cpu_count() or 1})
    }
    target = Target("yonder", over=list(peers), least=0.5)
    case = Case("drain", {"yonder": drain, **peers}, [target])
    print("An operation is one MiB.")
    return run_chosen([case], args, {"mib": MIB})


if __name__ == "__main__":
    sys.exit(main())
