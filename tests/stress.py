"""Attaches and detaches again and again under multi-threaded training: `[CYCLES]`.

Each cycle borrows a thread with the real injector, subscribes, turns every hook on, and leaves.
"""

import sys

import psutil
from liveprof.target.guest import TargetPython

from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.probes.pytorch import PyTorchProbe
from liveprof.protocol.events import OpCalls
from liveprof.target import injector, libc, safe_point
from liveprof.target.borrowed_thread import BorrowedThread
from liveprof.target.syscalls import Syscall
from tests.support.shim import subscribed
from tests.support.target import Target
from tests.support.waiting import until

WARM_UP_CYCLES = 100
MEMORY_SLACK = 8 << 20


def borrow_a_thread(pid, tid):
    """Only a first attach injects. This repeats all of that but the loading of another copy."""
    with Memory(pid, writable=True) as memory:
        memory_map = MemoryMap.of(pid)
        found = libc.find(memory, memory_map)
        with injector.stopped(tid, memory, found) as tracee:
            if safe_point.objection(tracee.registers, memory_map, found, None):
                return False
            with BorrowedThread(tracee, memory, found) as thread:
                return thread.syscall(Syscall.GETPID) == pid


def cycle(pid, tid):
    was_borrowed = borrow_a_thread(pid, tid)
    batches = []
    with subscribed(pid, batches.append) as subscription:
        probe = PyTorchProbe()
        probe.learn(TargetPython(subscription, ""))
        assert subscription.lease(probe.plan()) == {}
        until(lambda: subscription.flush(10) or any(batch[OpCalls] for batch in batches))
    return was_borrowed


def footprint(pid):
    """With the shim's guest thread and the last connection gone."""
    process = psutil.Process(pid)

    def is_at_rest():
        sockets = [link for link in proc.descriptors(pid).values() if link.startswith("socket:")]
        return len(sockets) == 3

    until(is_at_rest)
    return process.num_threads(), process.num_fds(), process.memory_info().rss


def main(cycles):
    with Target("endless_training") as target:
        tids = target("start")
        for number in range(WARM_UP_CYCLES):
            cycle(target.pid, tids[number % len(tids)])
        before = footprint(target.pid)
        borrowed = sum(cycle(target.pid, tids[number % len(tids)]) for number in range(cycles))
        after = footprint(target.pid)
        outcome = target("stop")
        print(f"{cycles} cycles, {borrowed} with a thread borrowed: {outcome}")
        print(f"threads, descriptors, resident bytes: {before} before, {after} after")
        assert outcome["runs"] > 0
        assert (outcome["wrong_results"], outcome["interruptions"]) == (0, 0)
        assert after[:2] == before[:2]
        assert after[2] <= before[2] + MEMORY_SLACK
        assert target.finish() == (0, "")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
