# SPDX-License-Identifier: MIT
"""What an open index and an open region have in common."""

import copy
from typing import Any, ClassVar, NoReturn, Self

from . import _native
from ._types import Kind


def checked(results: list[Any]) -> list[Any]:
    """The results of a batch, unless an operation has left its error among them."""
    if any(issubclass(kind, OSError) for kind in set(map(type, results))):
        raise _failure(results)
    return results


def _failure(results: list[Any]) -> OSError:
    """A copy of the first error, so that the results do not keep a traceback's frames alive."""
    failed = [at for at, result in enumerate(results) if isinstance(result, OSError)]
    error: OSError = copy.copy(results[failed[0]])
    if len(results) > 1:
        error.add_note(
            f"{len(failed)} of the batch's {len(results)} operations failed, first at index "
            f"{failed[0]}; its `results` say what became of each"
        )
    return error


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
