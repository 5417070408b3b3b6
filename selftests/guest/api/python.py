# SPDX-License-Identifier: GPL-2.0-only
"""The cases of python.sh. The output is TAP."""

import contextlib
import copy
import errno
import io
import json
import os
import re
import subprocess
import sys
import traceback

import numpy
import yonder

NAME = f"selftest-{os.getpid()}"


@contextlib.contextmanager
def raises(kind, pattern="", number=None):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), error
        assert number is None or error.errno == number, error
    else:
        raise AssertionError(f"no {kind.__name__}")


@contextlib.contextmanager
def new(kind, *arguments, name=NAME, **options):
    try:
        with kind.create(name, *arguments, **options) as made:
            yield made
    finally:
        kind.drop(name)


def test_programming_page():
    with open("docs/programming.md") as page:
        pattern = r"```python\n(.*?)```\n\nIt prints:\n\n```\n(.*?)```"
        program, expected = re.search(pattern, page.read(), re.DOTALL).groups()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(program, {})
    assert output.getvalue() == expected, output.getvalue()


def test_mapping():
    large = os.urandom(70000)
    with new(yonder.Index) as index:
        assert not index
        index["é"] = b""
        index[b"\0a"] = large
        index[bytearray(b"b")] = memoryview(b"2")
        assert index and index == {b"\0a": large, b"b": b"2", "é".encode(): b""}
        assert index["é"] == b"" and index[b"\0a"] == large and index.get("c") is None
        assert list(reversed(index)) == ["é".encode(), b"b", b"\0a"]
        assert list(index.values()) == [large, b"2", b""]
        assert index.setdefault("b", "3") == b"2" and index.setdefault("c", "3") == b"3"
        assert not index.insert("b", "4") and not index.replace("d", "4")
        assert not index.compare_and_swap("b", "1", "5") and index.compare_and_swap("b", "2", "5")
        assert index.pop("b") == b"5" and "b" not in index
        with raises(KeyError):
            del index["b"]
        index.clear()
        assert len(index) == 0


def test_modes():
    def mode_of(kind):
        return json.loads(subprocess.check_output(["yonder", kind, "info", NAME, "--json"]))["mode"]

    os.umask(0o022)
    for kind, size in (yonder.Index, ()), (yonder.Region, (4096,)):
        with new(kind, *size):
            assert mode_of(kind.__name__.lower()) == "0600"
        with new(kind, *size, mode=0o660):
            assert mode_of(kind.__name__.lower()) == "0640"
        with raises(OSError, "a mode is", errno.EINVAL):
            kind.create(NAME, *size, mode=1 << 32)


def test_batches():
    pairs = {b"%03d" % i: b"v" * (i % 7) for i in range(200)}
    with new(yonder.Index, leases=yonder.Leases.OFF) as index:
        index.update(pairs, large=b"x" * 5000)
        before = index.stats()["round_trips"]
        assert index.get_many([*pairs, "large", "none"]) == [*pairs.values(), b"x" * 5000, None]
        assert 0 < index.stats()["round_trips"] - before < 20

        with index.batch() as batch:
            batch.put("k", "1")
            batch.insert("k", "2")
            batch.compare_and_swap("k", "1", "3")
            batch.replace("none", "4")
            batch.delete("000")
        assert batch.results == [True, False, True, False, True]
        with raises(ZeroDivisionError), index.batch() as batch:
            batch.delete("k")
            raise ZeroDivisionError
        assert index.get_many(["k", "000"]) == [b"3", None]


def test_ranges():
    with new(yonder.Index) as index:
        index.update((key, key.upper()) for key in "a ab ac b c".split())
        assert list(index.scan("ab", "b")) == [(b"ab", b"AB"), (b"ac", b"AC")]
        assert dict(index.scan(prefix="a", reverse=True, limit=1)) == {b"ac": b"AC"}
        assert list(index.scan("c", keys_only=True)) == [(b"c", b"")]
        assert not list(index.scan(limit=0))
        assert (index.count(prefix="a"), index.count("ac"), len(index)) == (3, 3, 5)
        index.lease(yonder.Lease.EXCLUSIVE, prefix="a")
        index.lease(yonder.Lease.NONE)


def test_refusals():
    with raises(FileNotFoundError, NAME):
        yonder.Index(NAME)
    with new(yonder.Index) as index:
        with raises(OSError, "limit of 512", errno.E2BIG):
            index["k" * 513] = ""
        with raises(TypeError):
            index["k"] = 5
        with raises(TypeError, "open it again"):
            copy.copy(index)
        with raises(ValueError, "NUL"):
            yonder.Index.drop(NAME + "\0more")
        index.update(a="", b="")
        with yonder.Index(NAME) as reader:
            with raises(OSError, "read-only", errno.EBADF):
                reader["k"] = "v"
            keys = iter(reader)
            assert next(keys) == b"a"
        with raises(ValueError, "closed"):
            next(keys)


def test_array_is_the_region():
    with new(yonder.Region, 1 << 20) as region:
        array = numpy.frombuffer(region.map(), numpy.uint32)
        assert array.nbytes == region.size and region.stats()["bytes_read"] == 0
        array[100000] = 0x01020304
        assert os.pread(region.fileno(), 4, 400000) == array[100000].tobytes()
        os.pwrite(region.fileno(), b"\xff" * 4, 8)
        assert array[2] == 0xFFFFFFFF
        region.refresh()
        region.grow(2 << 20)
        with raises(OSError, "shrink", errno.EINVAL):
            region.grow(16)
        with raises(OSError, "in use", errno.EBUSY):
            yonder.Region.shrink(NAME, 16)
        with yonder.Region(NAME) as reader:
            reader.advise(yonder.Advice.RANDOM)
            seen = numpy.frombuffer(reader.map(), numpy.uint32)
            with raises(OSError, "past the end", errno.ERANGE):
                reader.map(1 << 20, 2 << 20)
        assert seen.nbytes == 2 << 20 and seen[100000] == 0x01020304 and not seen.flags.writeable
        del array, seen


def test_tasks():
    with new(yonder.Region, 1 << 20) as region, new(yonder.Region, 1 << 20, name=NAME + "-2") as to:
        zeros = to.run("checksum")
        assert region.run("fill", 7, offset=1, length=2) == ""
        assert region.copy_to(to) == 0
        assert os.pread(to.fileno(), 4, 0) == b"\0\7\7\0"
        assert to.run("checksum") == region.run("checksum") != zeros
        with raises(FileNotFoundError, "task 'absent'"):
            region.run("absent")


def main(wanted):
    cases = wanted or [name[5:] for name in globals() if name.startswith("test_")]
    failed = False
    print(f"1..{len(cases)}")
    for number, case in enumerate(cases, 1):
        try:
            globals()[f"test_{case}"]()
            print(f"ok {number} {case}")
        except Exception:
            failed = True
            print(re.sub("(?m)^", "# ", traceback.format_exc()))
            print(f"not ok {number} {case}")
    return failed


sys.exit(main(sys.argv[1:]))
