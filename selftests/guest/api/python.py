# SPDX-License-Identifier: GPL-2.0-only
"""The cases of python.sh. The output is TAP."""

import contextlib
import copy
import ctypes
import errno
import gc
import glob
import io
import itertools
import json
import mmap
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import yonder
from test import mapping_tests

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


def uncached():
    return new(yonder.Index, leases=yonder.Leases.OFF)


@contextlib.contextmanager
def counting(opened):
    """Gives a dict that, at the end, has how much each counter has grown."""
    before, grown = opened.stats(), {}
    yield grown
    grown.update((name, count - before[name]) for name, count in opened.stats().items())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def fork(function):
    """Returns the child, whose status says whether the function returned."""
    child = os.fork()
    if child:
        return child
    try:
        signal.alarm(60)
        function()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def succeeded(child):
    return os.waitpid(child, 0)[1] == 0


@contextlib.contextmanager
def servers_stopped():
    pids = [int(Path(path).read_text()) for path in glob.glob("/run/yonderd-*.pid")]
    tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: all(") T " in (task / "stat").read_text() for task in tasks))
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def is_asleep_in_a_call_on(thread, fd):
    call = Path(f"/proc/self/task/{thread.native_id}/syscall").read_text().split()
    return call[1:2] == [hex(fd)]


def test_programming_page():
    pattern = r"```python\n(.*?)```\n\nIt prints:\n\n```\n(.*?)```"
    examples = re.findall(pattern, Path("docs/programming.md").read_text(), re.DOTALL)
    assert len(examples) == 3
    for program, expected in examples:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(program, {"yonder": yonder})
        assert output.getvalue() == expected, output.getvalue()


def test_cpythons_mapping_tests():
    """The other classes of that module have keys that are numbers."""

    class Protocol(mapping_tests.BasicTestMappingProtocol):
        def _reference(self):
            return {b"1": b"2", b"key1": b"value1", b"key2": b"\1\2\3"}

        def type2test(self):
            return stack.enter_context(new(yonder.Index, name=f"{NAME}-{next(numbers)}"))

        def tearDown(self):
            stack.close()

    stack, numbers = contextlib.ExitStack(), iter(range(1000))
    result = unittest.defaultTestLoader.loadTestsFromTestCase(Protocol).run(unittest.TestResult())
    assert result.testsRun > 10 and result.wasSuccessful(), result.errors + result.failures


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


def test_arguments_by_name():
    with new(yonder.Index) as index:
        assert index.insert(value="1", key="a") and index.replace("a", value="2")
        assert index.compare_and_swap(key="a", value="3", expected="2")
        assert index.get(key="b", default=0) == 0 and index.get_many(keys=["a"]) == [b"3"]
        assert index.count(start="a", stop="b") == 1 and index.pop(key="a", default=0) == b"3"
        with raises(TypeError, "needs the argument 'value'"):
            index.insert("a")
        with raises(TypeError, "got 'key' twice"):
            index.get("a", key="b")
        with raises(TypeError, "no parameter 'link'"):
            index.batch().delete("a", link=True)
        with raises(TypeError, "at most 2"):
            index.batch().put("a", "b", True)


def test_update_is_a_dicts():
    class OnlyKeys:
        def keys(self):
            return ["k"]

        def __getitem__(self, key):
            return "v"

    def reusing_a_buffer():
        buffer = bytearray(1)
        for buffer[0] in b"xy":
            yield buffer, buffer

    def failing():
        yield "before", "1"
        raise ZeroDivisionError

    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    row = database.execute("SELECT 'FR' AS country").fetchone()
    database.close()
    with new(yonder.Index) as index, new(yonder.Index, name=NAME + "-2") as other:
        model = {}
        for source in row, OnlyKeys(), [["l", "1"], "ab"], {"a": "2"}:
            index.update(source, l="3")
            model.update(source, l="3")
            assert index == model
        assert index["country"] == b"FR"
        other.update(reusing_a_buffer())
        assert other == {"x": "x", "y": "y"}
        index.update(other)
        with raises(ZeroDivisionError):
            index.update(failing())
        with raises(ValueError, "3 items"):
            index.update([("m", "1"), "abc", ("n", "1")])
        assert index == model | {"x": "x", "y": "y", "before": "1", "m": "1"}


def test_a_key_that_cannot_be_stored_is_absent():
    with new(yonder.Index) as index:
        index["k" * 512] = "v"
        for key in "", "k" * 513:
            assert key not in index and (key, "v") not in index.items()
            assert index.get(key) is None and index.get_into(key, bytearray(1)) is None
            assert index.get_many([key, "k" * 512]) == [None, b"v"]
            assert index.pop(key, 5) == 5
            for call in index.__getitem__, index.__delitem__, index.pop:
                with raises(KeyError):
                    call(key)
            with index.batch() as batch:
                batch.delete(key)
            assert batch.results == [False]
            with raises(OSError, "512"):
                index.setdefault(key, "v")


def test_a_str_is_its_utf8_in_comparisons():
    with new(yonder.Index) as index:
        index["a"] = "1"
        assert ("a", "1") in index.items() and (b"a", bytearray(b"1")) in index.items()
        for other in ("a", "2"), ("b", "1"), ("a", 1), ("b", None), "a1", ("a",):
            assert other not in index.items()
        assert "1" in index.values() and "2" not in index.values() and 1 not in index.values()
        assert index == {"a": "1"}
        for other in {}, {"a": "2"}, {"a": 1}, {"a": "1", b"a": "1"}, {"a": "1", "b": ""}, ["a"]:
            assert index != other


def test_what_is_no_key_or_value():
    objects = numpy.array([b"x", None], dtype=object)
    pointers = (
        objects,
        memoryview(objects),
        numpy.zeros(2, [("n", "i4"), ("text", object)]),
        (ctypes.c_char_p * 2)(),
        ctypes.pointer(ctypes.c_int()),
    )
    scalars = numpy.int64(5), numpy.uint8(5), numpy.float64(5), numpy.datetime64("2020-01-01")
    with new(yonder.Index) as index:
        batch = index.batch()
        for bad in *pointers, *scalars, numpy.array(5), 5, None, [1]:
            for call in (
                index.get,
                index.__contains__,
                index.count,
                batch.delete,
                lambda key: index.get_many([key]),
                lambda key: index.scan(prefix=key),
                lambda key: index.update([(key, "v")]),
                lambda key: index.insert(key, "v"),
            ):
                with raises(TypeError):
                    call(bad)
        for bad in *pointers, 5, None:
            for call in index.__setitem__, index.get_into, batch.put, index.setdefault:
                with raises(TypeError):
                    call("k", bad)
            with raises(TypeError):
                index.compare_and_swap("k", bad, "v")
        assert not batch.submit() and not index

        grid = numpy.arange(6, dtype=numpy.complex64).reshape(2, 3)
        for good in grid, grid.T, numpy.ones(2, [("Oz", "i4")]), memoryview(b"abcd")[::2]:
            index[good] = good
            assert index[good.tobytes()] == good.tobytes()
        index[numpy.str_("s")] = numpy.bytes_(b"b")
        assert index[numpy.bytes_(b"s")] == b"b"


def test_a_long_value_takes_one_lookup():
    values = {b"%d" % size: os.urandom(size) for size in (1025, 16000, 70000, 1 << 20)}
    with uncached() as index:
        index.update(values)
        with yonder.Index(NAME) as reader, counting(reader) as cost:
            assert all(reader[key] == value for key, value in values.items())
            assert reader.get_many([b"16000"] * 64) == [values[b"16000"]] * 64
        assert cost["gets"] == len(values) + 64, cost

        # Values that outgrow their share of a batch take two, until they are expected.
        keys = [b"70000"] * 20
        for lookups in 40, 20:
            with counting(index) as cost:
                assert index.get_many(keys) == [values[b"70000"]] * 20
            assert cost["gets"] == lookups, cost


def test_in_moves_no_far_value():
    with uncached() as index:
        index.update(far=bytes(100000), near="1", empty="")
        with counting(index) as cost:
            assert "far" in index and "near" in index and "empty" in index and "no" not in index
        assert cost["gets"] == 4 and cost["bytes_read"] < 20000, cost


def test_many_keys():
    pairs = {b"%05d" % i: b"v" * (9000 if i % 1000 == 999 else i % 5) for i in range(5000)}
    with new(yonder.Index) as index, new(yonder.Index, name=NAME + "-2") as loaded:
        index.update(pairs)
        assert index.get_many([*pairs, "none"]) == [*pairs.values(), None]
        assert index.get_many(iter(list(pairs)[:1024])) == list(pairs.values())[:1024]
        with counting(loaded) as cost:
            loaded.load(index)
        assert list(loaded.items()) == list(pairs.items()) and cost["verbs"] < 1000, cost
        assert list(reversed(loaded.values())) == list(reversed(pairs.values()))
        index.clear()
        assert not index


def test_pop_in_a_race():
    pairs = {b"%03d" % i: b"v%d" % i for i in range(100)}
    with uncached() as index, ThreadPoolExecutor(3) as threads:
        index.update(pairs)
        popped = threads.map(lambda _: [index.pop(key, None) for key in pairs], range(3))
        assert sorted(filter(None, sum(popped, []))) == sorted(pairs.values())

        index.update(pairs)
        popped = threads.map(lambda _: [index.popitem() for _ in range(25)], range(4))
        assert sorted(sum(popped, [])) == list(pairs.items())

        index["long"] = long = os.urandom(70000)
        assert index.pop("long") == long and not index


def test_a_failed_batch_keeps_its_results():
    with new(yonder.Index) as index:
        batch = index.batch()
        batch.put("a", "long")
        batch.get_into("a", bytearray(2))
        batch.put("b", "2", linked=True)
        batch.put("", "3")
        batch.insert("c", "4")
        try:
            batch.submit()
        except OSError as error:
            assert error.errno == errno.ERANGE
            assert "2 of the batch's 5 operations failed, first at index 1" in error.__notes__[0]
        else:
            raise AssertionError("no OSError")
        outcomes = [getattr(result, "errno", result) for result in batch.results]
        assert outcomes == [True, errno.ERANGE, False, errno.EINVAL, True]
        assert list(index) == [b"a", b"c"]


def test_get_into():
    with new(yonder.Index) as index:
        index.update(a=numpy.arange(4, dtype=numpy.int32), empty="")
        rows = numpy.zeros((2, 5), numpy.int32)
        assert index.get_into("a", rows[1]) == 16 and rows.tolist() == [[0] * 5, [0, 1, 2, 3, 0]]
        assert index.get_into("none", rows) is None and index.get_into("empty", bytearray()) == 0
        with raises(OSError, "needs 16 bytes", errno.ERANGE):
            index.get_into("a", bytearray(15))
        for buffer, why in (bytes(16), "read-only"), (rows.T, "contiguous"), ("text", "str"):
            with raises(TypeError, why):
                index.get_into("a", buffer)

        buffer = bytearray(16)
        with index.batch() as batch:
            batch.get_into("a", buffer)
            batch.get_into("none", rows)
            with raises(BufferError):
                buffer.clear()
        assert batch.results == [16, None] and buffer == index["a"]
        buffer.clear()


def test_linked_operations():
    with new(yonder.Index) as index:
        index["lock"] = "held"
        buffer = bytearray(4)
        with index.batch() as batch:
            batch.insert("lock", "mine")
            batch.put("a", "1", linked=True)
            batch.get_into("lock", buffer, linked=True)
            batch.compare_and_swap("lock", "held", "free")
            batch.put("b", "2", linked=True)
            batch.get_into("lock", buffer, linked=True)
            batch.delete("lock", linked=True)
        assert batch.results == [False, False, None, True, True, 4, True]
        assert index == {"b": "2"} and buffer == b"free"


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
        with raises(OSError, "not 644; write it in octal", errno.EINVAL):
            kind.create(NAME, *size, mode=644)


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
        wanted = {(b"ab", b"AB"), (b"b", b"B")}
        assert list(filter(wanted.__contains__, index.scan())) == sorted(wanted)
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


def test_a_scan_after_an_exception():
    def interrupt(*_):
        raise ZeroDivisionError

    pairs = {b"%04d" % i: bytes(100) for i in range(1000)}
    with new(yonder.Index) as index:
        index.load(pairs)
        scan, seen = index.scan(), []
        # The signal comes once C is looping, so only the iterator can run its handler.
        send = map(ctypes.CDLL(None).kill, [os.getpid()], [signal.SIGUSR1])
        signal.signal(signal.SIGUSR1, interrupt)
        seen.append(next(scan))
        with raises(ZeroDivisionError):
            seen.extend(itertools.chain(filter(None, send), scan))
        assert len(seen) < len(pairs) and seen + list(scan) == list(pairs.items())

        scan = index.scan()
        scan.close()
        assert not list(scan)

    # An error must not pass for the end.
    with yonder.Index.create(NAME) as index:
        index["a"] = ""
        scan = index.scan()
        yonder.Index.drop(NAME)
        for _ in range(2):
            with raises(OSError, "dropped", errno.EIDRM):
                next(scan)


def test_close_and_fork_during_a_call():
    with uncached() as index:
        fd, done = index.fileno(), []
        index["a"] = "0"
        writer = threading.Thread(target=lambda: done.append(index.replace("a", "1")))
        closer = threading.Thread(target=index.close)

        def use_and_close():
            assert index["a"] in (b"0", b"1")
            index.close()

        with servers_stopped():
            writer.start()
            wait_until(lambda: is_asleep_in_a_call_on(writer, fd))
            child = fork(use_and_close)
            closer.start()
            wait_until(lambda: index.closed)
            with raises(ValueError, "closed"):
                index.get("a")
            closer.join(0.2)
            assert closer.is_alive() and os.fstat(fd)
        closer.join()
        writer.join()
        assert done == [True] and succeeded(child)
        with raises(OSError, number=errno.EBADF):
            os.fstat(fd)


def test_cached_gets_keep_the_interpreters_lock():
    turns, stop = [], threading.Event()

    def take_turns():
        while not stop.wait(0.001):
            turns.append(None)

    def runs_alone():
        before, end = len(turns), time.monotonic() + 0.1
        while time.monotonic() < end:
            assert index["a"] == b"1" and index.get_many(["b", "a"]) == [None, b"1"]
        return len(turns) == before

    other, interval = threading.Thread(target=take_turns), sys.getswitchinterval()
    with new(yonder.Index) as index, contextlib.ExitStack() as stack:
        index["a"] = "1"
        sys.setswitchinterval(100)
        stack.callback(sys.setswitchinterval, interval)
        other.start()
        stack.callback(other.join)
        stack.callback(stop.set)
        wait_until(runs_alone)

        index["c"] = long = os.urandom(70000)
        assert index.get_many(["a", "b", "c", "a"]) == [b"1", None, long, b"1"]


def test_threads_share_a_batch_and_a_scan():
    with new(yonder.Index) as index, ThreadPoolExecutor(3) as threads:
        batch = index.batch()

        def write(thread):
            done = 0
            for i in range(300):
                batch.put(f"{thread}-{i}", bytes(200))
                done += sum(batch.submit()) if i % 20 == 19 else 0
            return done

        def read(scan):
            keys = []
            while True:
                try:
                    keys.append(next(scan))
                except StopIteration:
                    return keys
                except ValueError as error:
                    assert "another thread" in str(error)
                    time.sleep(0.001)

        assert sum(threads.map(write, range(3))) == len(index) == 900
        assert sorted(sum(threads.map(read, [iter(index)] * 3), [])) == list(index)


def test_nothing_leaks():
    key, value, buffer = b"key" * 2, "value" * 1000, bytearray(5000)

    def use(index, region):
        batch, transfers = index.batch(), region.batch()
        batch.compare_and_swap(key, buffer, value)
        batch.get_into(key, buffer)
        transfers.read_into(buffer, 0)
        transfers.fetch_add(0, 1 << 40)
        for call in (
            lambda: index.update({key: value}),
            lambda: index.update([(key, value), (key, 5)]),
            lambda: index.load([(key, value), (key, value, buffer)]),
            lambda: index.get_many([key] + [buffer] * 300),
            lambda: index.get_many([key, 5]),
            lambda: index.compare_and_swap(key, 5, buffer),
            lambda: index.insert(buffer, value),
            lambda: (index[key], key in index, index.get(buffer, value), index[buffer]),
            lambda: (list(index.scan(key)), next(iter(index)), index.count(key, 5)),
            lambda: index.scan(key, prefix=buffer),
            lambda: index.batch().put(key, buffer),
            batch.submit,
            lambda: index.pop(key),
            transfers.submit,
            lambda: region.fetch_add(0, buffer),
            lambda: (index.stats(), yonder.stat(NAME), yonder.servers()),
        ):
            with contextlib.suppress(OSError, TypeError, ValueError, KeyError):
                call()

    def census():
        gc.collect()
        watched = key, value, buffer, index, region, yonder._native.Scan, yonder.Batch
        return sys.getallocatedblocks(), [sys.getrefcount(each) for each in watched]

    with new(yonder.Index) as index, new(yonder.Region, 8192, name=NAME + "-2") as region:
        region.register(buffer)
        for _ in range(10):
            use(index, region)
        blocks, references = census()
        for _ in range(40):
            use(index, region)
        after = census()
        assert after[0] - blocks < 30 and after[1] == references, (blocks, references, after)

        cycle = yonder.Index(NAME)
        cycle.scanning, cycle.batching = cycle.scan(), cycle.batch()
        fd, cycle = cycle.fileno(), weakref.ref(cycle)
        gc.collect()
        assert cycle() is None and not os.path.exists(f"/proc/self/fd/{fd}")


def test_listing():
    servers = yonder.servers()
    assert len(servers) == 2 and all(each.up and 0 < each.free <= each.capacity for each in servers)
    home = servers[1].address
    with (
        new(yonder.Index, on=home, leases=yonder.Leases.MANUAL),
        new(yonder.Region, 5000, name=NAME + "-2", mode=0o700),
    ):
        index, region = (each for each in yonder.objects() if each.name.startswith(NAME))
        assert index[:4] == (NAME, yonder.Kind.INDEX, yonder.Health.OK, home) and index.pinned
        assert (index.leases, index.size, index.mode) == (yonder.Leases.MANUAL, None, 0o600)
        assert (region.size, region.mode, region.uid, region.swap) == (5000, 0o700, 0, False)
        assert 0 < region.remote_bytes <= region.segment_bytes
        assert yonder.objects(yonder.Kind.REGION, partial=True) == [yonder.stat(region.name)]
    with raises(FileNotFoundError, NAME):
        yonder.stat(NAME)


def test_region_batches():
    with new(yonder.Region, 1 << 20) as region:
        memory = bytearray(b"hello" + bytes(5))
        region.register(memory)
        with raises(BufferError):
            memory.clear()
        with region.batch() as batch:
            batch.write(memoryview(memory)[:5], 100)
            batch.fetch_add(8, 7)
            batch.read_into(memoryview(memory)[5:], 100, barrier=True)
            batch.compare_exchange(8, 7, -1)
        assert batch.results == [5, 0, 5, 7] and memory == b"hellohello"
        assert region.compare_exchange(8, 0, 1) == 2**64 - 1 == region.fetch_add(8, 3)
        assert region.fetch_add(8, -1) == 2 and os.pread(region.fileno(), 2, 8) == b"\1\0"

        with raises(OSError, "past the end", errno.ERANGE), region.batch() as batch:
            batch.write(memory, 1 << 20)
            batch.fetch_add(8, 1, barrier=True)
        assert [error.errno for error in batch.results] == [errno.ERANGE, errno.ECANCELED]
        with raises(OSError, "offset 4 is not a multiple of 8", errno.EINVAL):
            region.fetch_add(4, 1)
        with raises(OSError, "64 bits", errno.EINVAL):
            region.fetch_add(8, 1 << 64)

        with region.batch() as batch:
            for _ in range(mmap.PAGESIZE // 8 + 1):
                batch.fetch_add(8, 1)
        assert sorted(batch.results) == list(range(1, len(batch.results) + 1))

        region.unregister(memory)
        with raises(OSError, "registered", errno.EFAULT), region.batch() as batch:
            batch.read_into(memory, 0)
        memory.clear()


def test_atomics_from_threads_and_children():
    def add(_=None):
        return [region.fetch_add(0, 1) for _ in range(30)]

    with new(yonder.Region, 4096) as region:
        children = [fork(add) for _ in range(2)]
        with ThreadPoolExecutor(2) as threads:
            assert len(set(sum(threads.map(add, range(2)), []))) == 60
        assert all(succeeded(child) for child in children)
        assert region.fetch_add(0, 0) == 120

        # This child's memory is laid out as its parent's, which registers a page first.
        with yonder.Region(NAME, write=True) as region:
            reading, writing = os.pipe()
            child = fork(lambda: os.read(reading, 1) and add())
            add()
            os.write(writing, b"x")
            assert succeeded(child) and region.fetch_add(0, 0) == 180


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
            with raises(OSError, "5000 is not a multiple of the page size.*4096,", errno.EINVAL):
                reader.map(5000)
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
