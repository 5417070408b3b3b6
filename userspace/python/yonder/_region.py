# SPDX-License-Identifier: MIT
"""A region as a buffer, and batches on it."""

from __future__ import annotations

import errno
import mmap
import os
from typing import TYPE_CHECKING, Any, Self

from . import _native
from ._object import Object, checked
from ._types import Kind

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_WORD = 8


class RegionBatch:
    """Operations that are sent together: by submit(), or at the end of a `with` that did not raise.

    They have no order, except that one with `barrier`, and all after it, start once all before
    it have succeeded. A buffer lies within one that is registered, and is not copied.
    """

    def __init__(self, region: Region) -> None:
        self._region = region
        self._steps: list[_native._Step] = []
        self.results: list[Any] = []

    def read_into(self, buffer: WriteableBuffer, offset: int, *, barrier: bool = False) -> None:
        self._steps.append((_native.IO_READ, barrier, offset, buffer, 0, 0))

    def write(self, buffer: ReadableBuffer, offset: int, *, barrier: bool = False) -> None:
        self._steps.append((_native.IO_WRITE, barrier, offset, buffer, 0, 0))

    def fetch_add(self, offset: int, addend: int, *, barrier: bool = False) -> None:
        self._steps.append((_native.IO_ADD, barrier, offset, None, 0, addend))

    def compare_exchange(
        self, offset: int, expected: int, value: int, *, barrier: bool = False
    ) -> None:
        self._steps.append((_native.IO_CAS, barrier, offset, None, expected, value))

    def submit(self) -> list[int]:
        """Return, and keep in `results`, each transfer's length and each atomic's old word.

        An operation that fails has its OSError there instead, and the first of those is raised.
        """
        steps, self._steps, self.results = self._steps, [], []
        self.results = results = self._region._submit_steps(tuple(steps))
        return checked(results)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None and self._steps:
            self.submit()


class Region(Object, _native.Region):
    """A run of bytes. fileno() serves os.pread() and os.pwrite(), and map() gives a buffer.

    A `length` of zero runs to the end.
    """

    _KIND = Kind.REGION

    def __init__(self, name: str, *, write: bool = False, shared: bool = False) -> None:
        flags = _native.OPEN_WRITE if write else 0
        super().__init__(name, flags | (_native.OPEN_SHARED if shared else 0))
        self._access = mmap.ACCESS_WRITE if write else mmap.ACCESS_READ
        self._opener = os.getpid()
        # By address. A view keeps its buffer from being freed or resized.
        self._registered: dict[int, memoryview] = {}
        # Registered pages for the results of atomics, which no batch is using.
        self._spare_pages: list[memoryview] = []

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
        _native.region_create(name, size, on, apart_from, _native.CREATE_SWAP if swap else 0, mode)
        return cls(name, write=True)

    def close(self) -> None:
        """Wait for other threads' calls, sync and close. It is closed even if that raises."""
        try:
            super().close()
        finally:
            self._registered.clear()
            self._spare_pages.clear()

    def grow(self, size: int) -> None:
        """Raise the size to this; a smaller one is refused. Maps keep their length."""
        _native.region_grow(self.name, size)

    @staticmethod
    def shrink(name: str, size: int) -> None:
        """Cut a region that is open nowhere down to this size."""
        _native.region_shrink(name, size)

    def map(self, offset: int = 0, length: int = 0) -> mmap.mmap:
        """The region's own pages, as a buffer that is writable if the region is.

        `offset` is a multiple of the page size. The map, and so any array made on it, stays valid
        after close(), and keeps the region open on this host.
        """
        if offset < 0:
            raise OSError(errno.EINVAL, f"the offset {offset} is negative")
        if offset % mmap.PAGESIZE:
            raise OSError(
                errno.EINVAL,
                f"the offset {offset} is not a multiple of the page size, {mmap.PAGESIZE}; "
                f"map from {offset - offset % mmap.PAGESIZE}, and slice the map",
            )
        left = self.size - offset
        if not 0 < (length or left) <= left:
            raise OSError(errno.ERANGE, f"that reaches past the end of {self.name!r}")
        try:
            return mmap.mmap(self.fileno(), length or left, access=self._access, offset=offset)
        finally:
            # Raises if it was closed meanwhile, when its number may have become another file's.
            self.fileno()

    def run(self, task: str, *arguments: object, offset: int = 0, length: int = 0) -> str:
        """Run a task on the region's servers, with str() of each argument. Return its report."""
        return self._run(task, tuple(str(each) for each in arguments), offset, length)

    def register(self, buffer: WriteableBuffer) -> None:
        """Pin a buffer for this process's batches, until unregister() or close()."""
        view = memoryview(buffer)
        self._registered[self._set_registered(view, True)] = view

    def unregister(self, buffer: WriteableBuffer) -> None:
        self._registered.pop(self._set_registered(buffer, False), None)

    def batch(self) -> RegionBatch:
        return RegionBatch(self)

    def fetch_add(self, offset: int, addend: int) -> int:
        """Add to the 64-bit word at `offset`, and return what it was."""
        batch = self.batch()
        batch.fetch_add(offset, addend)
        return batch.submit()[0]

    def compare_exchange(self, offset: int, expected: int, value: int) -> int:
        """Set the 64-bit word at `offset` if it is as expected, and return what it was."""
        batch = self.batch()
        batch.compare_exchange(offset, expected, value)
        return batch.submit()[0]

    def _submit_steps(self, steps: tuple[_native._Step, ...]) -> list[Any]:
        size = _WORD * [step[3] is None for step in steps].count(True)
        if not size:
            return self._submit(steps, None)

        # A forked child keeps none: what it registered would outlast it, in the shared descriptor.
        keeps = size <= mmap.PAGESIZE and os.getpid() == self._opener
        words = self._take_page() if keeps else self._register_new(size)
        try:
            return self._submit(steps, words)
        finally:
            if keeps:
                self._spare_pages.append(words)
            elif not self.closed:
                self._set_registered(words, False)

    def _take_page(self) -> memoryview:
        try:
            return self._spare_pages.pop()
        except IndexError:
            return self._register_new(mmap.PAGESIZE)

    def _register_new(self, size: int) -> memoryview:
        """Processes that share the descriptor cannot register the same addresses, so move on."""
        refused: list[memoryview] = []
        while True:
            memory = memoryview(mmap.mmap(-1, size << len(refused), mmap.MAP_PRIVATE))[:size]
            try:
                self._set_registered(memory, True)
            except FileExistsError:
                refused.append(memory)
            else:
                return memory
