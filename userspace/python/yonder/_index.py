# SPDX-License-Identifier: MIT
"""An index as a mapping."""

import ctypes
import enum
import errno
import itertools
from collections.abc import ItemsView, Iterable, Iterator, MutableMapping, Sequence, ValuesView
from typing import Any, NamedTuple, Self, cast

from . import _lib
from ._lib import Bytes, check, to_bytes, to_string
from ._object import Object

# Operations to a call, where the caller has not drawn the lines.
_CHUNK = 4096
# What a get first has room for. A longer value takes a second try.
_ROOM = 1024
_LENGTH_MAX = (1 << 32) - 1


class Leases(enum.IntEnum):
    """Which hosts cache an index."""

    AUTO, MANUAL, OFF = range(3)


class Lease(enum.IntEnum):
    """What a host may do alone in a range of keys."""

    NONE, SHARED, READ, EXCLUSIVE = range(4)


class _Step(NamedTuple):
    opcode: int
    key: bytes
    value: bytes = b""
    expected: bytes = b""
    room: int = 0


def _submit(fd: int, steps: Sequence[_Step]) -> tuple["ctypes.Array[_lib.Op]", bytearray]:
    """Run the steps. What they get lies in the buffer, each after the room of those before."""
    ops = (_lib.Op * len(steps))()
    given = b"".join(step.key + step.value + step.expected for step in steps)
    got = bytearray(sum(step.room for step in steps) + 1)
    at = ctypes.cast(ctypes.c_char_p(given), ctypes.c_void_p).value or 0
    into = ctypes.addressof(ctypes.c_char.from_buffer(got))

    for op, (opcode, key, value, expected, room) in zip(ops, steps, strict=True):
        op.opcode, op.key, op.key_len = opcode, at, min(len(key), _LENGTH_MAX)
        at += len(key)
        if room:
            op.value, op.value_len = into, room
            into += room
        elif value:
            op.value, op.value_len = at, min(len(value), _LENGTH_MAX)
            at += len(value)
        if expected:
            op.aux, op.aux_len = at, min(len(expected), _LENGTH_MAX)
            at += len(expected)
    check(_lib.submit(fd, ops, len(ops)))
    return ops, got


def _write(fd: int, steps: Sequence[_Step]) -> list[bool]:
    unmet = errno.ENOENT, errno.EEXIST, errno.ESTALE
    return [not (op.status and check(_lib.op_status(op), *unmet)) for op in _submit(fd, steps)[0]]


def _read(fd: int, steps: Sequence[_Step]) -> list[bytes | None]:
    ops, got = _submit(fd, steps)
    values: list[bytes | None] = []
    again, at = {}, 0

    for i, (op, step) in enumerate(zip(ops, steps, strict=True)):
        if op.status and check(_lib.op_status(op), errno.ENOENT, errno.ERANGE) == -errno.ERANGE:
            again[i] = step._replace(room=op.result_len)
        values.append(None if op.status else bytes(got[at : at + op.result_len]))
        at += step.room
    if again:
        for i, value in zip(again, _read(fd, list(again.values())), strict=True):
            values[i] = value
    return values


def _range(start: Bytes, stop: Bytes, prefix: Bytes, limit: int = 0, flags: int = 0) -> _lib.Range:
    bounds = to_bytes(start), to_bytes(stop), to_bytes(prefix)
    return _lib.Range(*bounds, *map(len, bounds), _lib.to_u64(limit), flags)


class Batch:
    """Writes that are sent together: by submit(), or at the end of a `with` that did not raise.

    Those to one key apply in order. A batch is no transaction: if it raises, any of its other
    writes may have been done.
    """

    def __init__(self, index: "Index") -> None:
        self._index = index
        self._steps: list[_Step] = []
        self.results: list[bool] = []

    def put(self, key: Bytes, value: Bytes) -> None:
        self._steps.append(_Step(_lib.PUT, to_bytes(key), to_bytes(value)))

    def insert(self, key: Bytes, value: Bytes) -> None:
        self._steps.append(_Step(_lib.INSERT, to_bytes(key), to_bytes(value)))

    def replace(self, key: Bytes, value: Bytes) -> None:
        self._steps.append(_Step(_lib.REPLACE, to_bytes(key), to_bytes(value)))

    def compare_and_swap(self, key: Bytes, expected: Bytes, value: Bytes) -> None:
        self._steps.append(_Step(_lib.CAS, to_bytes(key), to_bytes(value), to_bytes(expected)))

    def delete(self, key: Bytes) -> None:
        self._steps.append(_Step(_lib.DELETE, to_bytes(key)))

    def submit(self) -> list[bool]:
        """Return, and keep in `results`, whether the condition of each write was met."""
        steps, self._steps, self.results = self._steps, [], []
        self.results = _write(self._index.fileno(), steps)
        return self.results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None and self._steps:
            self.submit()


class Index(Object, MutableMapping[Bytes, Any]):
    """An ordered mapping from bytes to bytes. A str stands for its UTF-8.

    In a range, `start` is inclusive and `stop` exclusive, and what is left empty does not restrict.
    Iterating is no snapshot, and the index may be changed meanwhile. len() counts every key.
    """

    _KIND = _lib.KIND_INDEX

    def __init__(self, name: str, *, write: bool = False, write_back: bool = False) -> None:
        flags = _lib.OPEN_WRITE * (write or write_back) | _lib.OPEN_WRITE_BACK * write_back
        super().__init__(name, _lib.index_open(to_string(name), flags))

    @classmethod
    def create(
        cls, name: str, *, on: str | None = None, leases: Leases = Leases.AUTO, mode: int = 0o600
    ) -> Self:
        """Make an index, on one server or on any, and open it for writing.

        The umask applies to `mode`, as in os.open().
        """
        check(_lib.index_create(to_string(name), to_string(on), leases, _lib.to_mode(mode)))
        return cls(name, write=True)

    def get_many(self, keys: Iterable[Bytes]) -> list[bytes | None]:
        """The value of each key, or None, fetched in batches."""
        steps = (_Step(_lib.GET, to_bytes(key), room=_ROOM) for key in keys)
        values = []
        while chunk := list(itertools.islice(steps, _CHUNK)):
            values += _read(self.fileno(), chunk)
        return values

    def update(self, other: Any = (), /, **more: Bytes) -> None:
        """As for a dict, in batches."""
        pairs = other.items() if hasattr(other, "items") else other
        steps = (
            _Step(_lib.PUT, to_bytes(key), to_bytes(value))
            for key, value in itertools.chain(pairs, more.items())
        )
        while chunk := list(itertools.islice(steps, _CHUNK)):
            _write(self.fileno(), chunk)

    def clear(self) -> None:
        keys = iter(self)
        while chunk := [_Step(_lib.DELETE, key) for key in itertools.islice(keys, _CHUNK)]:
            _write(self.fileno(), chunk)

    def batch(self) -> Batch:
        return Batch(self)

    def insert(self, key: Bytes, value: Bytes) -> bool:
        """Store the value if the key is absent."""
        return self._write_one(_lib.INSERT, key, value)

    def replace(self, key: Bytes, value: Bytes) -> bool:
        """Store the value if the key is present."""
        return self._write_one(_lib.REPLACE, key, value)

    def compare_and_swap(self, key: Bytes, expected: Bytes, value: Bytes) -> bool:
        """Store the value if the key holds the expected one."""
        return self._write_one(_lib.CAS, key, value, expected)

    def setdefault(self, key: Bytes, default: Bytes = b"") -> bytes:
        """Of several hosts that race, all get the same value."""
        while (value := self.get_many([key])[0]) is None:
            if self.insert(key, default):
                return to_bytes(default)
        return value

    def scan(
        self,
        start: Bytes = b"",
        stop: Bytes = b"",
        *,
        prefix: Bytes = b"",
        limit: int | None = None,
        reverse: bool = False,
        keys_only: bool = False,
    ) -> Iterator[tuple[bytes, bytes]]:
        """The keys of a range in order, with their values or, for `keys_only`, with empty ones."""
        flags = _lib.REVERSE * reverse | _lib.KEYS_ONLY * keys_only
        bounds = _range(start, stop, prefix, limit or 0, flags)
        iterator, item = ctypes.c_void_p(), _lib.Item()

        check(_lib.iter_open(self.fileno(), bounds, iterator))
        try:
            # Once the index is closed, its descriptor's number may be another's.
            while limit != 0 and self.fileno() >= 0 and check(_lib.iter_next(iterator, item)):
                yield (
                    ctypes.string_at(item.key, item.key_len),
                    ctypes.string_at(item.value, item.value_len),
                )
        finally:
            _lib.iter_close(iterator)

    def count(self, start: Bytes = b"", stop: Bytes = b"", *, prefix: Bytes = b"") -> int:
        keys = ctypes.c_uint64()
        check(_lib.count(self.fileno(), _range(start, stop, prefix), keys))
        return keys.value

    def lease(
        self, mode: Lease, start: Bytes = b"", stop: Bytes = b"", *, prefix: Bytes = b""
    ) -> None:
        """Take a range for this host, or with Lease.NONE give it up."""
        check(_lib.set_lease(self.fileno(), _range(start, stop, prefix), mode))

    def stats(self) -> dict[str, int]:
        """What this host's operations on the index have cost."""
        return self._counters(_lib.counter_name)

    def items(self) -> ItemsView[bytes, bytes]:
        return _Items(cast(Any, self))

    def values(self) -> ValuesView[bytes]:
        return _Values(self)

    def _write_one(self, opcode: int, key: Bytes, value: Bytes, expected: Bytes = b"") -> bool:
        step = _Step(opcode, to_bytes(key), to_bytes(value), to_bytes(expected))
        return _write(self.fileno(), [step])[0]

    def __getitem__(self, key: Bytes) -> bytes:
        value = self.get_many([key])[0]
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: Bytes, value: Bytes) -> None:
        self._write_one(_lib.PUT, key, value)

    def __delitem__(self, key: Bytes) -> None:
        if not self._write_one(_lib.DELETE, key, b""):
            raise KeyError(key)

    def __iter__(self) -> Iterator[bytes]:
        return (key for key, _ in self.scan(keys_only=True))

    def __reversed__(self) -> Iterator[bytes]:
        return (key for key, _ in self.scan(keys_only=True, reverse=True))

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        return any(self.scan(limit=1, keys_only=True))


# The inherited views would get each key's value on its own.
class _Items(ItemsView[bytes, bytes]):
    _mapping: Index

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return self._mapping.scan()


class _Values(ValuesView[bytes]):
    _mapping: Index

    def __iter__(self) -> Iterator[bytes]:
        return (value for _, value in self._mapping.scan())
