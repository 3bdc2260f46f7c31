"""Python with no engine, until it is told to import one."""

import concurrent.futures
import contextlib
import hashlib
import os
import sys
import threading
import warnings

from commands import serve


def ping():
    return "pong"


def import_torch():
    global torch
    import torch


def import_module(name):
    __import__(name)


def multiply(count):
    ones = torch.ones(256, 256)
    for _ in range(count):
        torch.mm(ones, ones)


def spin():
    block = bytes(1 << 20)
    while True:
        hashlib.sha256(block).digest()  # Without the GIL.


def start_spinners(count):
    for index in range(count):
        threading.Thread(target=spin, name=f"spinner-{index}", daemon=True).start()


def start_idle_pool(count):
    global pool
    pool = concurrent.futures.ThreadPoolExecutor(count, thread_name_prefix="loader")
    barrier = threading.Barrier(count)
    list(pool.map(lambda _: barrier.wait(), range(count)))


def hold_the_gil():
    import ctypes

    print("null", flush=True)
    ctypes.PyDLL(None).pause()


def set_variables(variables):
    del os.environ["OMP_NUM_THREADS"]
    os.environ.update(variables)


def modules():
    return sorted(sys.modules)


def close_strangers_and_reuse(path):
    """As a daemon does. Returns once each number that was closed is a file of its own."""
    global reused
    os.closerange(3, 1000)
    reused = [os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) for _ in range(900)]


def are_reused_files_open():
    return all(os.write(descriptor, b"") == 0 for descriptor in reused)


def fork_once():
    """Returns how many threads the child has, and any warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not (child := os.fork()):
            os._exit(len(os.listdir("/proc/self/task")))
    threads = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return threads, [str(each.message) for each in caught]


def fork_without_the_gil():
    """Once there has been a subinterpreter, `PyGILState_Check` always says yes."""
    import ctypes

    for name in ("_interpreters", "_xxsubinterpreters"):
        with contextlib.suppress(ImportError):
            interpreters = __import__(name)
            interpreters.destroy(interpreters.create())
    if not (child := ctypes.CDLL(None).fork()):
        os._exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def forbid(call):
    """Has a seccomp filter kill the process for that system call."""
    import ctypes
    import struct

    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    load_number, kill, allow = (0x20, 0, 0, 0), (6, 0, 0, 0x80000000), (6, 0, 0, 0x7FFF0000)
    steps = [load_number, (0x15, 0, 1, call), kill, allow]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    header = struct.pack("HP", len(steps), ctypes.addressof(program))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == prctl(set_seccomp, filter_mode, header) == 0


def exec_again():
    os.execv(sys.executable, [sys.executable, __file__, "again"])


serve(globals())
