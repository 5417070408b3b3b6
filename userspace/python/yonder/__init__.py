# SPDX-License-Identifier: MIT
"""Ordered indexes and regions of bytes in other hosts' memory.

A failure raises OSError, with libyonder's error number and its sentence. Calls release the
interpreter's lock while they wait, and threads may share an open object.
"""

from ._index import Batch, Index, Lease, Leases
from ._lib import Bytes, version
from ._region import Advice, Region

__all__ = ["Advice", "Batch", "Bytes", "Index", "Lease", "Leases", "Region", "version"]
