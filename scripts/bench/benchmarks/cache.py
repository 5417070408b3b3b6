# SPDX-License-Identifier: GPL-2.0-only
"""The client cache alone, built natively: two threads against one."""

from commands import run
from compare import Options

PROGRAM = "build/selftests/bench/cache"
MAKE = (PROGRAM,)


def measure(options: Options) -> bool:
    print(run(PROGRAM), end="")
    return True
