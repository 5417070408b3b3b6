# SPDX-License-Identifier: MIT
"""A region as a buffer."""

import ctypes
import enum
import errno
import mmap
from typing import Self

from . import _lib
from ._lib import check, to_string, to_u64
from ._object import Object


class Advice(enum.IntEnum):
    """How this host will use a range of a region."""

    NORMAL, IMMUTABLE, READ_ONCE, SEQUENTIAL, RANDOM, WILL_NEED, OVERWRITE = range(7)


class Region(Object):
    """A run of bytes. fileno() serves os.pread() and os.pwrite(), and map() gives a buffer.

    A `length` of zero runs to the end.
    """

    _KIND = _lib.KIND_REGION

    def __init__(self, name: str, *, write: bool = False, shared: bool = False) -> None:
        flags = _lib.OPEN_WRITE * write | _lib.OPEN_SHARED * shared
        super().__init__(name, _lib.region_open(to_string(name), flags))
        self._access = mmap.ACCESS_WRITE if write else mmap.ACCESS_READ

    @classmethod
    def create(
        cls,
        name: str,
        size: int,
        *,
        on: str | None = None,
        apart_from: str | None = None,
        swap: bool = False,
        mode: int = 0o600,
    ) -> Self:
        """Make a region of zeros, and open it for writing.

        The umask applies to `mode`, as in os.open().
        """
        place = to_string(on), to_string(apart_from), _lib.CREATE_SWAP * swap
        check(_lib.region_create(to_string(name), to_u64(size), *place, _lib.to_mode(mode)))
        return cls(name, write=True)

    @property
    def size(self) -> int:
        size = ctypes.c_uint64()
        check(_lib.region_size(self.fileno(), size))
        return size.value

    def grow(self, size: int) -> None:
        """Raise the size to this; a smaller one is refused. Maps keep their length."""
        check(_lib.region_resize(to_string(self.name), to_u64(size)))

    @staticmethod
    def shrink(name: str, size: int) -> None:
        """Cut a region that is open nowhere down to this size."""
        check(_lib.region_shrink(to_string(name), to_u64(size)))

    def map(self, offset: int = 0, length: int = 0) -> mmap.mmap:
        """The region's own pages, as a buffer that is writable if the region is.

        `offset` is a multiple of the page size. The map, and so any array made on it, stays valid
        after close(), and keeps the region open on this host.
        """
        left = self.size - to_u64(offset)
        if not 0 < (length or left) <= left:
            raise OSError(errno.ERANGE, f"that reaches past the end of {self.name!r}")
        return mmap.mmap(self.fileno(), length or left, access=self._access, offset=offset)

    def advise(self, advice: Advice, offset: int = 0, length: int = 0) -> None:
        check(_lib.region_advise(self.fileno(), to_u64(offset), to_u64(length), advice))

    def flush(self, offset: int = 0, length: int = 0) -> None:
        """Send this host's writes in the range to the servers."""
        check(_lib.region_flush(self.fileno(), to_u64(offset), to_u64(length)))

    def refresh(self, offset: int = 0, length: int = 0) -> None:
        """Flush the range, and forget what this host has cached of it."""
        check(_lib.region_refresh(self.fileno(), to_u64(offset), to_u64(length)))

    def run(self, task: str, *arguments: object, offset: int = 0, length: int = 0) -> str:
        """Run a task on the region's servers, with str() of each argument. Return its report."""
        words = (ctypes.c_char_p * (len(arguments) + 1))(*map(to_string, map(str, arguments)))
        report = ctypes.create_string_buffer(_lib.REPORT_SIZE)
        span = to_u64(offset), to_u64(length)
        check(_lib.region_run(self.fileno(), *span, to_string(task), words, report))
        return report.value.decode(errors="replace")

    def copy_to(self, target: "Region", offset: int = 0, length: int = 0) -> int:
        """Have the servers copy a range. Return how many bytes had to come by this host."""
        ferried = ctypes.c_uint64()
        span = to_u64(offset), to_u64(length)
        check(_lib.region_copy(self.fileno(), target.fileno(), *span, ferried))
        return ferried.value

    def stats(self) -> dict[str, int]:
        """This host's transfers and pages, since it opened the region."""
        return self._counters(_lib.region_counter_name)
