"""Injects into a process, but is killed just after its Nth ptrace request: `PID N`."""

import itertools
import os
import signal
import sys

from liveprof import shim
from liveprof.attach.inject import injector
from liveprof.attach.inject.ptrace import Tracee
from liveprof.linux.process import ProcessHandle

pid, fatal_step = map(int, sys.argv[1:])
steps = itertools.count(1)
request = Tracee._request


def request_and_maybe_die(*arguments, **options):
    result = request(*arguments, **options)
    if next(steps) == fatal_step:
        os.kill(os.getpid(), signal.SIGKILL)
    return result


Tracee._request = request_and_maybe_die
injector.inject(ProcessHandle.find(pid), shim.LIBRARY.read_bytes())
