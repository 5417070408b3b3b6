# SPDX-License-Identifier: MIT
"""An index as a mapping."""

import itertools
from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from operator import itemgetter
from typing import Any, Self, cast

from . import _native
from ._native import key_bytes, value_bytes
from ._object import Object, checked
from ._types import Bytes, Kind, Leases

_DELETES_AT_ONCE = 4096


class Batch(_native.Batch):
    """Operations that are sent together: by submit(), or at the end of a `with` that did not raise.

    Those on one key apply in order. One that is `linked` runs only if the one before it has
    succeeded. A batch is no transaction: if an operation fails, the others still run.
    """

    def __init__(self, index: "Index") -> None:
        self._index = index
        self.results: list[Any] = []

    def submit(self) -> list[Any]:
        """Return, and keep in `results`, whether each write was done, and each get's length.

        An operation that fails has its OSError there instead, and the first of those is raised.
        """
        self.results = []
        self.results = results = self._submit(self._index)
        return checked(results)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None and self._pending:
            self.submit()


class Index(Object, _native.Index, MutableMapping[Bytes, Any]):
    """An ordered mapping from bytes to bytes. A str stands for its UTF-8.

    In a range, `start` is inclusive and `stop` exclusive, and what is left empty does not restrict.
    Iterating is no snapshot, and the index may be changed meanwhile. len() counts every key.
    """

    _KIND = Kind.INDEX

    def __init__(self, name: str, *, write: bool = False, write_back: bool = False) -> None:
        flags = _native.OPEN_WRITE if write or write_back else 0
        super().__init__(name, flags | (_native.OPEN_WRITE_BACK if write_back else 0))

    @classmethod
    def create(
        cls, name: str, *, on: str | None = None, leases: Leases = Leases.AUTO, mode: int = 0o600
    ) -> Self:
        """Make an index, on one server or on any, and open it for writing.

        The umask applies to `mode`, as in os.open().
        """
        _native.index_create(name, on, leases, mode)
        return cls(name, write=True)

    def update(self, other: Any = (), /, **more: Bytes) -> None:
        """As for a dict, in batches."""
        pairs = _pairs_of(other)
        self._put_pairs(itertools.chain(pairs, more.items()) if more else pairs)

    def load(self, other: Any, /) -> None:
        """Like update(). Many keys that ascend cost far less."""
        self._load_pairs(_pairs_of(other))

    def clear(self) -> None:
        keys, batch = iter(self), self.batch()
        while True:
            for key in itertools.islice(keys, _DELETES_AT_ONCE):
                batch.delete(key)
            if not batch.submit():
                return

    def batch(self) -> Batch:
        return Batch(self)

    def setdefault(self, key: Bytes, default: Bytes = b"") -> bytes:
        """Of several hosts that race, all get the same value."""
        while (value := self.get(key)) is None:
            if self.insert(key, default):
                return value_bytes(default)
        return value

    def popitem(self) -> tuple[bytes, bytes]:
        """Remove and return the first pair. Of several hosts that race, each gets another."""
        while first := next(self.scan(limit=1, keys_only=True), None):
            if (value := self.pop(first[0], None)) is not None:
                return first[0], value
        raise KeyError(f"{self.name!r} is empty")

    def items(self) -> ItemsView[bytes, bytes]:
        return _Items(cast(Any, self))

    def values(self) -> ValuesView[bytes]:
        return _Values(self)

    def __iter__(self) -> Iterator[bytes]:
        return self._keys(False)

    def __reversed__(self) -> Iterator[bytes]:
        return self._keys(True)

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        return any(self.scan(limit=1, keys_only=True))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        try:
            pairs = sorted((key_bytes(key), value_bytes(value)) for key, value in other.items())
        except (TypeError, UnicodeEncodeError):
            return False
        return pairs == list(self.scan(limit=len(pairs) + 1))


def _pairs_of(other: Any) -> Iterable[Any]:
    """What dict.update() would store. An index gives its values with its keys, in one scan."""
    if type(other) is dict or isinstance(other, Index):
        return other.items()
    if hasattr(other, "keys"):
        return ((key, other[key]) for key in list(other.keys()))
    return cast(Iterable[Any], other)


def _stored_as(value: Any) -> bytes | None:
    """None for what can be no value."""
    try:
        return value_bytes(value)
    except (TypeError, UnicodeEncodeError):
        return None


# The inherited views would get each key's value on its own, and tell a str from its UTF-8.
class _Items(ItemsView[bytes, bytes]):
    _mapping: Index

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return self._mapping.scan()

    def __reversed__(self) -> Iterator[tuple[bytes, bytes]]:
        return self._mapping.scan(reverse=True)

    def __contains__(self, item: object) -> bool:
        if not isinstance(item, tuple | list) or len(item) != 2:
            return False
        value = _stored_as(item[1])
        return value is not None and self._mapping.get(item[0]) == value


class _Values(ValuesView[bytes]):
    _mapping: Index

    def __iter__(self) -> Iterator[bytes]:
        return map(itemgetter(1), self._mapping.scan())

    def __reversed__(self) -> Iterator[bytes]:
        return map(itemgetter(1), self._mapping.scan(reverse=True))

    def __contains__(self, value: object) -> bool:
        stored = _stored_as(value)
        return stored is not None and stored in iter(self)
