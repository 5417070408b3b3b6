# SPDX-License-Identifier: MIT
"""Ordered indexes and regions of bytes in other hosts' memory.

A failure raises OSError, with libyonder's error number and its sentence. Calls release the
interpreter's lock while they wait, and threads may share an open object.
"""

from ._index import Batch, Index
from ._native import version
from ._pool import ObjectInfo, ServerInfo, objects, servers, stat
from ._region import Region, RegionBatch
from ._types import Advice, Bytes, Health, Kind, Lease, Leases

__all__ = [
    "Advice",
    "Batch",
    "Bytes",
    "Health",
    "Index",
    "Kind",
    "Lease",
    "Leases",
    "ObjectInfo",
    "Region",
    "RegionBatch",
    "ServerInfo",
    "objects",
    "servers",
    "stat",
    "version",
]
