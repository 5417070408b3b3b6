# SPDX-License-Identifier: MIT
"""What the pool has."""

from typing import NamedTuple

from . import _native
from ._types import Health, Kind, Leases


class ObjectInfo(NamedTuple):
    """An index or a region. What could not be found out, or does not apply, is None."""

    name: str
    kind: Kind
    health: Health
    home: str  # the server's address
    segment_bytes: int | None  # taken from the servers
    remote_bytes: int | None  # of those, in use
    uid: int | None = None
    gid: int | None = None
    mode: int | None = None
    pinned: bool | None = None  # to its home
    leases: Leases | None = None  # of an index
    size: int | None = None  # of a region
    swap: bool | None = None  # likewise


class ServerInfo(NamedTuple):
    """A member of the pool. Its bytes are None if it did not answer."""

    address: str
    up: bool
    capacity: int | None
    free: int | None
    error: str  # why it last went, or stays, down


def _object_info(fields: "_native._ObjectFields") -> ObjectInfo:
    name, kind, health, home, flags, uid, gid, mode, leases, size, taken, used = fields
    usage = (None, None) if flags & _native.OBJECT_NO_USAGE else (taken, used)
    info = ObjectInfo(name, Kind(kind), Health(health), home, *usage)
    if flags & _native.OBJECT_NO_ATTRS:
        return info
    info = info._replace(uid=uid, gid=gid, mode=mode, pinned=bool(flags & _native.OBJECT_PINNED))
    if kind == Kind.INDEX:
        return info._replace(leases=Leases(leases))
    return info._replace(size=size, swap=bool(flags & _native.OBJECT_SWAP))


def objects(kind: Kind | None = None, *, partial: bool = False) -> list[ObjectInfo]:
    """The indexes and regions, by name.

    While a server is down some may be missing, which raises EHOSTDOWN unless `partial` is set.
    """
    return [_object_info(fields) for fields in _native.object_list(kind or 0, partial)]


def stat(name: str) -> ObjectInfo:
    """Describe one index or region, without opening it."""
    return _object_info(_native.object_stat(name))


def servers() -> list[ServerInfo]:
    """The pool's members."""
    return [
        ServerInfo(address, up, capacity or None, free if capacity else None, error)
        for address, up, capacity, free, error in _native.server_list()
    ]
