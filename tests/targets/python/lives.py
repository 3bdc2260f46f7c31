"""Depends on when and where its objects die, on its limits, and on its way out."""

import asyncio
import atexit
import ctypes
import gc
import importlib
import os
import resource
import sys
import threading
import time
import weakref

from commands import serve

libc = ctypes.CDLL(None)
if "slow-exit" in sys.argv:
    # Handlers run last first, so this one comes after torch's objects have been destroyed.
    libc.__cxa_atexit(libc.getchar, None, None)

import torch  # noqa: E402

torch.set_num_threads(1)
model = torch.nn.Linear(4, 4)
records = [{"id": number, "tags": [number]} for number in range(3000)]
collectors = set()
gc.callbacks.append(lambda *_: collectors.add(threading.get_ident()))
audited = set()
sys.addaudithook(lambda event, _: audited.add(threading.get_ident()))


class Job:
    pass


def work():
    return model(torch.ones(4))


def drop_jobs(seconds):
    """Returns how many outlived their last reference."""
    late, deadline = 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        records[0]["job"] = Job()
        reference = weakref.ref(records[0]["job"])
        work()
        time.sleep(0.002)
        del records[0]["job"]
        late += reference() is not None
    return late


def collect_eagerly():
    """From now on, any container that is made starts a collection."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(1)


def traces():
    """All that Python code of ours would leave."""
    return {
        "threads that ran Python": len(collectors | audited),
        "garbage": gc.collect(),
        "modules": len(sys.modules),
        "exit handlers": atexit._ncallbacks(),
        "weak references": weakref.getweakrefcount(model),
    }


def leave_room(mebibytes):
    with open("/proc/self/statm") as sizes:
        size = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + (mebibytes << 20), resource.RLIM_INFINITY))


def sleep_in_asyncio(seconds, loop):
    """Returns by how much it overslept."""
    run = importlib.import_module(loop).run
    print("null", flush=True)
    start = time.monotonic()
    run(asyncio.sleep(seconds))
    return time.monotonic() - start - seconds


def hold_the_gil():
    print("null", flush=True)
    ctypes.PyDLL(None).pause()


def exit_in_python():
    print("null", flush=True)
    sys.exit()


def exit_natively():
    print("null", flush=True)
    libc.exit(0)


def child_state():
    return work.__code__ is OWN_CODE, len(os.listdir("/proc/self/task"))


def fork_idle_child():
    """It lasts until this process has gone."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.close(writer)
        os.read(reader, 1)
        os._exit(0)
    return child


def in_a_child(function):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.write(writer, repr(globals()[function]()).encode())
        os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader) as answer:
        return answer.read()


OWN_CODE = work.__code__
serve(globals())
