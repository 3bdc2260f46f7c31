"""Keeps memory in every way that plain Python can. It runs on each Python that liveprof knows."""

import array
import asyncio
import collections
import ctypes
import functools
import gc
import logging.handlers
import mmap
import os
import queue
import random
import sys
import threading
import time
import weakref

from commands import serve

MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]


def chunks(count):
    """Each is a mebibyte of resident bytes."""
    return [os.urandom(16) * (MIB // 16) for _ in range(count)]


class Plain:
    shared = None


class Slotted:
    __slots__ = ("kept",)


@functools.lru_cache(maxsize=50)
def cached(number):
    return chunks(1)[0]


def make_closure():
    captured = chunks(10)
    return lambda: captured


def paused():
    in_generator = chunks(11)
    yield
    return in_generator


def with_default(memo={}):  # noqa: B006
    memo.update(enumerate(chunks(12)))


def wait_in_thread(ready):
    in_thread = chunks(13)
    ready.set()
    threading.Event().wait()
    return in_thread


async def wait_in_task(ready):
    in_task = chunks(14)
    ready.set()
    await asyncio.sleep(3600)
    return in_task


def fail():
    in_traceback = chunks(15)
    raise ValueError(len(in_traceback))


def fill(unit=MIB):
    """Returns the size of each owner, in this unit."""
    global MIB
    MIB = unit
    global plain, slotted, weak, untracked, closure, generator, error, ring, jobs, by_name
    global by_secret, members, raw, numbers, text, twice
    plain, slotted = Plain(), Slotted()
    plain.first, plain.inner, slotted.kept, Plain.shared = chunks(3), Plain(), chunks(4), chunks(5)
    plain.inner.__dict__["deep"] = chunks(6)
    weak, twice = weakref.ref(plain.inner), [plain.first] * 20
    untracked = tuple(chunks(7))
    closure, generator = make_closure(), paused()
    next(generator)
    with_default()
    for number in range(9):
        cached(number)
    try:
        fail()
    except ValueError as caught:
        error = caught
    ring, jobs = collections.deque(chunks(16) * 9, 500), queue.Queue(40)
    for _ in range(17):
        jobs.put(*chunks(1))
    by_name, by_secret = {"losses": chunks(18)}, {"".join(["hunter", "2"]): chunks(19)}
    members, raw, text = set(chunks(9)), bytearray(b"x" * 2 * MIB), "é" * 3 * MIB
    numbers = array.array("d", [1.0]) * (MIB // 2)
    for body in (wait_in_thread, lambda ready: asyncio.run(wait_in_task(ready))):
        ready = threading.Event()
        threading.Thread(target=body, args=[ready], daemon=True).start()
        ready.wait()
    gc.collect()  # This stops the tracking of the tuple.
    gc.freeze()
    return {
        "plain.first": 3,
        "slotted.kept": 4,
        "Plain.shared": 5,
        "plain.inner.deep": 6,
        "untracked": 7,
        "cached": 9,
        "<lambda>() → captured": 10,
        "paused() → in_generator": 11,
        "with_default.__defaults__[0]": 12,
        "wait_in_thread() → in_thread": 13,
        "wait_in_task() → in_task": 14,
        "fail() → in_traceback": 15,
        "ring": 16,
        "jobs.queue": 17,
        "by_name['losses']": 18,
        "by_secret[…]": 19,
        "members": 9,
        "raw": 2,
        "text": 3,
        "numbers": 4,
    }


def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * mmap.PAGESIZE


def make_records(count):
    """Returns by how much the process has grown."""
    global records
    before, records = resident(), [None] * count
    for number in range(count):
        record = records[number] = Plain()
        record.name, record.values = f"record {number}", {"x": number / 2, "y": (number + 999,)}
    return resident() - before


def shuffle_records():
    random.shuffle(records)


def make_ordered(count):
    global ordered
    before, ordered = resident(), collections.OrderedDict.fromkeys(range(count))
    return resident() - before


def keep_in_tasks():
    async def handle():
        body = chunks(1)
        await asyncio.sleep(3600)
        return body

    async def serve_all():
        tasks = [asyncio.ensure_future(handle()) for _ in range(20)]
        await asyncio.sleep(0)
        ready.set()
        await asyncio.gather(*tasks)

    ready = threading.Event()
    threading.Thread(target=lambda: asyncio.run(serve_all()), daemon=True).start()
    ready.wait()


def keep_beside_a_size():
    global resizer
    resizer = Plain()
    resizer.max_size, resizer.history = 1024, chunks(9)
    setattr(resizer, "sk-live-1234", chunks(2))


def stash_in_a_library(count):
    logging.handlers.stash = chunks(count)


def make_chain(length):
    global chain
    chain = None
    for _ in range(length):
        chain = [chain]


def reserve():
    global untouched
    untouched = bytes(200 * MIB)


def free_every_other():
    """The chunks that stay keep the allocator from giving the others back."""
    addresses = [libc.malloc(64 << 10) for _ in range(1000)]
    for each in addresses:
        ctypes.memset(each, 1, 64 << 10)
    for each in addresses[:-1:2]:
        libc.free(each)
    return 500 * (64 << 10)


def free_every_other_in_a_thread():
    (thread := threading.Thread(target=free_every_other)).start()
    thread.join()


def keep_doing(name):
    def loop():
        while True:
            globals()[name]()
            time.sleep(0.02)

    threading.Thread(target=loop, daemon=True).start()


history, window, holes = [], collections.deque(maxlen=100_000), []
log = logging.Logger("log")


def keep_a_result():
    history.append(os.urandom(100_000))  # grows


def keep_a_bounded_result():
    window.append(os.urandom(100_000))


def lose_a_buffer():
    ctypes.memset(libc.malloc(100_000), 1, 100_000)


def leave_a_hole():
    """Each request is a little too large for the holes that the earlier ones have left."""
    size = 60_000 + 16 * len(holes)
    buffer = libc.malloc(size)
    ctypes.memset(buffer, 1, size)
    holes.append(libc.malloc(60_000 + 16 * 4000))
    libc.free(buffer)


def keep_in_a_library():
    vars(logging.handlers).setdefault("kept", []).append(os.urandom(100_000))


@functools.lru_cache(None)
def reserved():
    return mmap.mmap(-1, 2000 * MIB, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)


def touch_a_buffer():
    reserved().write(b"x" * 100_000)


def churn():
    """Its containers move and its objects die all the time."""
    global churned
    churned = [{f"k{n}": [n] * (n % 50), "o": Plain()} for n in range(3000)]
    churned.append(collections.deque(range(5000)))


def grow_without_end():
    while True:
        history.extend(chunks(1))
        time.sleep(0.005)


def fork_and_read_records():
    """The child reads every record once it is told to, and so copies their pages."""
    global go
    wait, go = os.pipe()
    if child := os.fork():
        return child
    os.close(go)
    while os.read(wait, 1):
        sum(len(each.name) + len(each.values["y"]) for each in records)
    os._exit(0)


def let_child_read():
    os.write(go, b"x")


def end(how):
    {"status": lambda: sys.exit(3), "crash": lambda: ctypes.string_at(0)}[how]()  # ends


serve(globals())
