"""The system call that a thread was seen in, just before we stopped it.

When a stop ends a call, the result takes the place of the first argument, and the kernel no longer
tells what that was. Without it, we could neither make the call again nor finish it.
"""

from typing import NamedTuple

from liveprof.attach.arch.aarch64.syscall_numbers import Syscall
from liveprof.linux import proc

# One place in a program may read from several descriptors in turn, but has one thing to wait on.
_WITH_STEADY_ARGUMENT = (Syscall.EPOLL_PWAIT, Syscall.EPOLL_PWAIT2, Syscall.RT_SIGTIMEDWAIT)


class Sighting(NamedTuple):
    """Two files of the thread. They are parsed later, so that the stop can follow at once."""

    status: str
    call: str

    def first_argument_of(self, tid: int, number: int, others: tuple[int, ...]) -> int | None:
        """None if the stopped thread is in another call by now.

        `others` are its 5 further arguments, its stack pointer and its program counter.
        """
        seen = numbers_in(self.call)
        if seen[:1] + seen[2:] != (number, *others):
            return None
        # The stop itself counts as a sleep.
        has_slept_again = _sleeps_in(proc.read(tid, "status", tid)) > _sleeps_in(self.status) + 1
        return None if has_slept_again and number not in _WITH_STEADY_ARGUMENT else seen[1]


def sight(tid: int) -> Sighting:
    return Sighting(proc.read(tid, "status", tid), proc.read(tid, "syscall", tid))


def numbers_in(call: str) -> tuple[int, ...]:
    """Those of a `syscall` file, with their signs. Outside a call, there are none."""
    words = call.split()
    unsigned = (int(each, 0) for each in words if len(words) > 3)
    return tuple(each - (each >> 63 << 64) for each in unsigned)


def _sleeps_in(status: str) -> int:
    return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])
