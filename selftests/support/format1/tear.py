# SPDX-License-Identifier: GPL-2.0-only
"""tear.py STORE PID: kills that server while a node is half written over.

It waits for a whole redo record in the shm store, and then for the first packet of the
same bytes at their target. The client's link must be slow enough for that.
"""

import ctypes
import fcntl
import mmap
import os
import signal
import socket
import struct
import sys
import time

PAGE, REDO_BLOCK = 4096, 3
BLOCK_HEADER, IMAGE, SLOT = 64, 64, 64 + 4096
SIOCSIFFLAGS = 0x8914

xxh64 = ctypes.CDLL("libxxhash.so.0").XXH64
xxh64.argtypes = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64)
xxh64.restype = ctypes.c_uint64


def slots(store):
    start, size = struct.unpack_from("<QQ", store, 32)
    at = start
    while at < start + min(size, 1024 * PAGE):
        kind, _, pages, _, lanes = struct.unpack_from("<HHIQI", store, at + 8)
        if kind == REDO_BLOCK:
            yield from (at + BLOCK_HEADER + lane * SLOT for lane in range(lanes))
        at += max(pages, 1) * PAGE


def whole_image(store, slot):
    total, length = struct.unpack_from("<Q16xI", store, slot)
    image = store[slot + IMAGE : slot + IMAGE + length]
    seed = xxh64(store[slot + 8 : slot + 32], 24, 0)
    return image if total == xxh64(image, len(image), seed) | 1 else None


def main():
    with open(sys.argv[1], "rb") as file:
        store = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    (data,) = struct.unpack_from("<Q", store, 48)
    places = list(slots(store))
    control = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    print("watching", flush=True)

    image = None
    while not image:
        image = next(filter(None, (whole_image(store, slot) for slot in places)), None)
        time.sleep(0.002)
    before = store[data : data + 256 * PAGE]
    while store[data : data + 256 * PAGE] == before:
        time.sleep(0.002)
    # A process takes a while to die, and its queue pairs work until then.
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"eth0", 0))
    os.kill(int(sys.argv[2]), signal.SIGKILL)

    time.sleep(2)
    if store.find(image, data, data + 256 * PAGE) >= 0:
        sys.exit("the whole node reached its target; try again")
    if not any(whole_image(store, slot) == image for slot in places):
        sys.exit("the redo record is gone; try again")


main()
