# SPDX-License-Identifier: MIT
"""What an open index and an open region have in common."""

from typing import ClassVar, NoReturn, Self

from . import _native
from ._types import Kind


class Object(_native.Descriptor):
    _KIND: ClassVar[Kind]

    def __init__(self, name: str, flags: int) -> None:
        self._open(name, self._KIND, flags)
        self.name = name

    @classmethod
    def drop(cls, name: str) -> None:
        """Destroy it, with all that it holds."""
        _native.object_drop(name, cls._KIND)

    def stats(self) -> dict[str, int]:
        """This host's counters for it."""
        return self._counters(self._KIND)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"an open {type(self).__name__} cannot be copied or pickled; open it again")

    def __repr__(self) -> str:
        return f"<yonder.{type(self).__name__} {self.name!r}{', closed' * self.closed}>"
