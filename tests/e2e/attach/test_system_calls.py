"""The seccomp check's list of calls, against a trace of an attach.

The trace comes from a filter that reports each call to us, since the injector needs ptrace itself.
"""

import collections
import contextlib
import fcntl
import os
import select
import struct
import threading

import pytest

from liveprof.attach.arch import NEEDED_BY_THE_SHIM, Syscall
from liveprof.attach.inject import waits
from liveprof.linux import proc
from tests.support.commands import Recording, calls
from tests.support.waiting import until

RECEIVE, SEND = 0xC0502100, 0xC0182101
LET_IT_RUN = 1


class Trace:
    def __init__(self, listener):
        self.numbers = collections.defaultdict(set)  # By thread.
        self._listener = listener
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self):
        (poller := select.poll()).register(self._listener, select.POLLIN)
        while poller.poll()[0][1] == select.POLLIN:
            with contextlib.suppress(FileNotFoundError):  # The call was interrupted.
                call = fcntl.ioctl(self._listener, RECEIVE, bytes(80))
                serial, tid, number = struct.unpack_from("QI4xi", call)
                self.numbers[tid].add(number)
                fcntl.ioctl(self._listener, SEND, struct.pack("QqiI", serial, 0, 0, LET_IT_RUN))


def test_every_call_that_we_cause_is_on_the_list(start, cleanup):
    target = start("filtered", env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})
    if (descriptor := target("report_calls")) < 0:
        pytest.skip("this kernel cannot report system calls")
    trace = Trace(os.dup(cleanup.enter_context(waits.copy_descriptor(target.pid, descriptor))))
    target("work")
    its_own = trace.numbers.pop(target.pid)

    for _ in range(2):  # The second gives the library that is there a new thread.
        flags = ("--ignore-seccomp", "--function", "__main__:work", "--capture", "0.1")
        with Recording(target.pid, *flags) as recording:
            target("work")
        assert calls(recording.report)["aten::mm"] == 1
        until(lambda: proc.tids(target.pid) == [target.pid])

    ours = (trace.numbers.pop(target.pid) - its_own).union(*trace.numbers.values())
    assert {Syscall.MEMFD_CREATE, Syscall.BIND, Syscall.EXIT} <= ours
    assert ours - NEEDED_BY_THE_SHIM == set()
