# SPDX-License-Identifier: MIT
"""libyonder's structures and calls, as <yonder.h> declares them."""

import ctypes
import errno
import os
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint32, c_uint64, c_void_p
from typing import Any, TypeAlias

Bytes: TypeAlias = bytes | bytearray | memoryview | str

KIND_INDEX, KIND_REGION = 1, 2
OPEN_WRITE, OPEN_WRITE_BACK, OPEN_SHARED = 1, 2, 4
CREATE_SWAP = 2
GET, PUT, INSERT, REPLACE, CAS, DELETE = range(1, 7)
REVERSE, KEYS_ONLY = 2, 8
STAT_SLOTS = 64
REPORT_SIZE = 1024


class Op(ctypes.Structure):
    _fields_ = [
        ("opcode", ctypes.c_uint8),
        ("flags", ctypes.c_uint8),
        ("reserved", ctypes.c_uint16),
        ("key_len", c_uint32),
        ("value_len", c_uint32),
        ("aux_len", c_uint32),
        ("key", c_uint64),
        ("value", c_uint64),
        ("aux", c_uint64),
        ("limit", c_uint64),
        ("status", ctypes.c_int32),
        ("result_len", c_uint32),
        ("count", c_uint64),
        ("result_flags", c_uint32),
        ("reserved2", c_uint32),
    ]


class Range(ctypes.Structure):
    _fields_ = [
        ("start", c_char_p),
        ("stop", c_char_p),
        ("prefix", c_char_p),
        ("start_len", c_size_t),
        ("stop_len", c_size_t),
        ("prefix_len", c_size_t),
        ("limit", c_uint64),
        ("flags", c_uint),
    ]


class Item(ctypes.Structure):
    _fields_ = [
        ("key", c_void_p),
        ("value", c_void_p),
        ("key_len", c_size_t),
        ("value_len", c_size_t),
    ]


def _load() -> ctypes.CDLL:
    # An installed package is in LIBDIR/pythonX/dist-packages, where the loader may not look.
    beside = os.path.normpath(f"{__file__}/../../../../libyonder.so.0")
    return ctypes.CDLL(beside if os.path.exists(beside) else "libyonder.so.0")


_library = _load()


def _declare(name: str, *arguments: Any, result: Any = c_int) -> Any:
    function = _library[f"yonder_{name}"]
    function.argtypes, function.restype = arguments, result
    return function


error = _declare("error", result=c_char_p)
library_version = _declare("library_version", result=c_char_p)
object_drop = _declare("object_drop", c_char_p, c_uint)
sync = _declare("sync", c_int)
close = _declare("close", c_int)
get_stats = _declare("get_stats", c_int, POINTER(c_uint64))

index_create = _declare("index_create_mode", c_char_p, c_char_p, c_int, c_uint)
index_open = _declare("open", c_char_p, c_uint)
counter_name = _declare("counter_name", c_uint, result=c_char_p)
submit = _declare("submit", c_int, POINTER(Op), c_size_t)
op_status = _declare("op_status", POINTER(Op))
count = _declare("count", c_int, POINTER(Range), POINTER(c_uint64))
set_lease = _declare("set_lease", c_int, POINTER(Range), c_int)
iter_open = _declare("iter_open", c_int, POINTER(Range), POINTER(c_void_p))
iter_next = _declare("iter_next", c_void_p, POINTER(Item))
iter_close = _declare("iter_close", c_void_p, result=None)

region_create = _declare(
    "region_create_mode", c_char_p, c_uint64, c_char_p, c_char_p, c_uint, c_uint
)
region_open = _declare("region_open", c_char_p, c_uint)
region_counter_name = _declare("region_counter_name", c_uint, result=c_char_p)
region_size = _declare("region_size", c_int, POINTER(c_uint64))
region_resize = _declare("region_resize", c_char_p, c_uint64)
region_shrink = _declare("region_shrink", c_char_p, c_uint64)
region_advise = _declare("region_advise", c_int, c_uint64, c_uint64, c_int)
region_flush = _declare("region_flush", c_int, c_uint64, c_uint64)
region_refresh = _declare("region_refresh", c_int, c_uint64, c_uint64)
region_run = _declare(
    "region_run", c_int, c_uint64, c_uint64, c_char_p, POINTER(c_char_p), c_char_p
)
region_copy = _declare("region_copy", c_int, c_int, c_uint64, c_uint64, POINTER(c_uint64))


def check(result: int, *answers: int) -> int:
    """Return what a call gave, unless it is an error other than those that are `answers`."""
    if result < 0 and -result not in answers:
        raise OSError(-result, error().decode(errors="replace"))
    return result


def version() -> str:
    """The version of libyonder."""
    return str(library_version().decode())


def to_bytes(data: Bytes) -> bytes:
    if isinstance(data, bytes):
        return data
    return data.encode() if isinstance(data, str) else memoryview(data).tobytes()


def to_string(text: str | None) -> bytes | None:
    """C would silently stop at a NUL."""
    if text is not None and "\0" in text:
        raise ValueError(f"{text!r} has a NUL in it")
    return None if text is None else text.encode()


def to_mode(mode: int) -> int:
    """ctypes would silently wrap it."""
    if not 0 <= mode <= 0o777:
        raise OSError(errno.EINVAL, f"a mode is from 0 to 0o777, not {mode:#o}")
    return mode


def to_u64(number: int) -> int:
    """ctypes would silently wrap it."""
    if not 0 <= number < 1 << 64:
        raise OSError(errno.EINVAL, f"{number} is negative, or does not fit 64 bits")
    return number
