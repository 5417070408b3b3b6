# SPDX-License-Identifier: MIT
"""What a key or a value may be, and the enums of <linux/yonder.h>."""

import enum
from typing import TypeAlias

Bytes: TypeAlias = bytes | bytearray | memoryview | str


class Kind(enum.IntEnum):
    """What an object is."""

    INDEX, REGION = range(1, 3)


class Health(enum.IntEnum):
    """Whether all of an object is there."""

    OK, UNREACHABLE, DAMAGED, LOST = range(4)


class Leases(enum.IntEnum):
    """Which hosts cache an index."""

    AUTO, MANUAL, OFF = range(3)


class Lease(enum.IntEnum):
    """What a host may do alone in a range of keys."""

    NONE, SHARED, READ, EXCLUSIVE = range(4)


class Advice(enum.IntEnum):
    """How this host will use a range of a region."""

    NORMAL, IMMUTABLE, READ_ONCE, SEQUENTIAL, RANDOM, WILL_NEED, OVERWRITE = range(7)
