# SPDX-License-Identifier: MIT
"""What an open index and an open region have in common."""

import ctypes
import os
from collections.abc import Callable
from typing import ClassVar, NoReturn, Self

from . import _lib


class Object:
    _KIND: ClassVar[int]
    _fd = -1

    def __init__(self, name: str, fd: int) -> None:
        self._fd = _lib.check(fd)
        self.name = name

    @classmethod
    def drop(cls, name: str) -> None:
        """Destroy it, with all that it holds."""
        _lib.check(_lib.object_drop(_lib.to_string(name), cls._KIND))

    def fileno(self) -> int:
        if self._fd < 0:
            raise ValueError(f"{self.name!r} is closed")
        return self._fd

    def sync(self) -> None:
        """Wait until the writes that this host holds back are stored."""
        _lib.check(_lib.sync(self.fileno()))

    def close(self) -> None:
        """Sync and close. It is closed even if that raises."""
        fd, self._fd = self._fd, -1
        if fd >= 0:
            _lib.check(_lib.close(fd))

    def _counters(self, name_of: Callable[[int], bytes | None]) -> dict[str, int]:
        values = (ctypes.c_uint64 * _lib.STAT_SLOTS)()
        _lib.check(_lib.get_stats(self.fileno(), values))
        return {name.decode(): n for i, n in enumerate(values) if (name := name_of(i))}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._fd >= 0:
            close(self._fd)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"an open {type(self).__name__} cannot be copied or pickled; open it again")

    def __repr__(self) -> str:
        return f"<yonder.{type(self).__name__} {self.name!r}{', closed' * (self._fd < 0)}>"
