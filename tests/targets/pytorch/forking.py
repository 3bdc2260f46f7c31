"""Ends suddenly, or forks children that do."""

import ctypes
import itertools
import mmap
import os
import resource
import signal
import struct
import sys
import threading
import time

import torch
from commands import serve

torch.set_num_threads(1)
ONE, kept = torch.ones(1), []
library = torch.library.Library("test", "DEF")
library.define("die(Tensor x) -> ()")
library.impl("die", lambda x: os.kill(os.getpid(), signal.SIGKILL), "CPU")
libc = ctypes.CDLL(None, use_errno=True)
ENDINGS = {
    "_exit": lambda: os._exit(0),
    "exec": lambda: os.execv("/bin/true", ["true"]),
    "kill": lambda: torch.ops.test.die(ONE),
}
go_reader, go_writer = os.pipe()


def work(count):
    kept.extend(torch.erf(ONE) for _ in range(count))


def work_and_end(count, ending):
    work(count)
    ENDINGS[ending]()


def forked(body):
    if not (child := os.fork()):
        try:
            body()
        finally:
            os._exit(0)
    return child


def status_of(body):
    return os.waitpid(forked(body), 0)[1]


def in_threads():
    threads = [threading.Thread(target=work, args=(5,)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def fork_all_kinds():
    bodies = [lambda ending=ending: work_and_end(10, ending) for ending in ENDINGS]
    bodies += [in_threads, lambda: status_of(lambda: work(30)), lambda: None]
    return [status_of(body) for body in bodies]


def fork_steadily(count, pause, calls):
    """Each child makes a call every 0.1 seconds. Returns the CPU time of each."""
    children = []
    for _ in range(count):
        children.append(forked(lambda: [(work(1), time.sleep(0.1)) for _ in range(calls)]))
        time.sleep(pause)
    return [sum(os.wait4(child, 0)[2][:2]) for child in children]


def fork_waiting(count):
    """The child works each time that `let_go` is called, and lasts as long as this process."""

    def body():
        os.close(go_writer)
        while os.read(go_reader, 1):
            work(count)

    return forked(body)


def let_go():
    os.write(go_writer, b"!")


def fork_and_unshare():
    """CLONE_VM is refused in a process that has several threads, and otherwise does nothing."""
    return status_of(lambda: os._exit(-libc.unshare(0x100)))


def forbid(call, *, in_all_threads=False):
    """The kernel kills the process at that system call."""
    load_number, if_equal, give, kill, allow = 0x20, 0x15, 0x06, 0x80000000, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (if_equal, 0, 1, call)]
    steps += [(give, 0, 0, kill), (give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    no_new_privileges, seccomp, set_filter = 38, 317, 1
    if libc.prctl(no_new_privileges, 1, 0, 0, 0) or libc.syscall(
        seccomp, set_filter, int(in_all_threads), program
    ):
        os._exit(1)


def fork_into_a_sandbox(forbidden_call):
    return status_of(lambda: (forbid(forbidden_call), work(1)))


def fork_and_die_as_a_tick_is_sent(sending_call):
    """Returns the child's status, and how many calls it had finished."""
    finished = memoryview(mmap.mmap(-1, 8)).cast("Q")

    def body():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for number in itertools.count(1):
            work(1)
            finished[0] = number
            time.sleep(0.005)
            if number == 20:
                forbid(sending_call, in_all_threads=True)

    return status_of(body), finished[0]


def fork_into_strict_mode():
    """It may then only read, write and end its thread."""

    def body():
        set_seccomp, strict_mode, exit_thread = 22, 1, 60
        call, tensor = ctypes.PyDLL(None).syscall, kept[-1]
        if libc.prctl(set_seccomp, strict_mode, 0, 0, 0):
            os._exit(1)
        tensor.neg_()
        call(exit_thread, 0)

    return status_of(body)


def fork_and_reuse_all_descriptors():
    def body():
        highest = max(map(int, os.listdir("/proc/self/fd")))
        os.closerange(3, highest + 1)
        reader, writer = os.pipe()
        os.write(writer, b"mine")
        while os.dup(reader) < highest:
            pass
        os.close(writer)
        work(1)
        os._exit(os.read(reader, 4) != b"mine")

    return status_of(body)


def fork_with_no_room_for_files():
    def body():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        work(1)

    return status_of(body)


def clone_without_handlers(number):
    """libc's fork() is not involved, so no fork handler runs."""
    if not (child := ctypes.PyDLL(None).syscall(number, int(signal.SIGCHLD), 0, 0, 0, 0)):
        work(1000)
        kept.clear()
        os._exit(0)
    return os.waitpid(child, 0)[1]


work(1)
sys.setswitchinterval(1e-4)
serve(globals())
