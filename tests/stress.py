"""Attaches and detaches again and again to programs that check themselves: `[CYCLES]`.

Each cycle injects, puts the hooks on until calls are counted, detaches, and waits for the shim's
threads to end. The first cycle on each process is a whole attach, with stacks and a walk of the
heap. The others lease the hooks that it chose, which spares them the search for those hooks.
"""

import contextlib
import itertools
import sys
from concurrent import futures

from liveprof import shim
from liveprof.attach.inject import injector
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.options import FAST_TICK_SECONDS
from liveprof.monitor.process.instrumentation import instrument
from liveprof.protocol.events.core import OpCalls
from tests.support.shim import subscribed
from tests.support.target import Target
from tests.support.waiting import until
from tests.support.watching import Watching

CYCLES_A_PROCESS = 20
JOBS = 2
# The program's own come and go, and glibc counts the cores when a new thread first allocates.
PASSING_DESCRIPTORS = ("pipe:", "anon_inode:", "/sys/devices/system/cpu/")
SETTINGS = ({}, {"budget": 1.0}, {"functions": ("__main__:train",)})


def our_threads(pid):
    """By name, since OpenMP's own threads come and go."""
    names = []
    for tid in proc.tids(pid):
        with contextlib.suppress(*proc.GONE):
            names.append(proc.read(pid, "comm", tid))
    return [name for name in names if name.startswith("liveprof")]


def lasting_descriptors(pid):
    links = proc.descriptors(pid).values()
    return sorted(link for link in links if not link.startswith(PASSING_DESCRIPTORS))


def first_cycle(pid, settings):
    """Returns the plan of hooks, and the functions that were timed."""
    with Watching(pid, heap_budget=100, **settings) as watching:
        watching.until(
            lambda report: (
                report["ops"]
                and report["owners"]
                and (report["spans"] or "functions" not in settings)
            )
        )
        state = watching.monitor.local.process_monitors[0].attachment.state
        return state.plan(FAST_TICK_SECONDS), state.timed_functions


def later_cycle(pid, plan, functions):
    injector.inject(ProcessHandle.find(pid), shim.LIBRARY.read_bytes())
    batches = []
    with subscribed(pid, batches.append) as subscription:
        subscription.open_counter_file()
        assert not subscription.lease(plan)
        if functions:
            assert not instrument(subscription, functions, {}, counts_spans=False).problems
        batches.clear()
        until(lambda: subscription.flush(1) or any(OpCalls in each for each in batches))
        assert our_threads(pid)


def stress_one_process(target, settings):
    """Returns how often its work was checked."""
    pid = target("start_worker")
    expected_descriptors = sorted([*lasting_descriptors(pid), "/memfd:liveprof-shim (deleted)"])

    def await_leaving():
        until(lambda: not our_threads(pid))
        descriptors = lasting_descriptors(pid)
        assert descriptors == expected_descriptors, (descriptors, expected_descriptors)

    hooks = first_cycle(pid, settings)
    await_leaving()
    for _ in range(CYCLES_A_PROCESS - 1):
        later_cycle(pid, *hooks)
        await_leaving()
    status, counts = target("stop_worker")
    assert (status, list(counts), target.stderr) == (0, ["runs"], ""), (counts, target.stderr)
    return counts["runs"]


def stress_processes(count):
    with Target("self_checking") as target:
        settings = itertools.islice(itertools.cycle(SETTINGS), count)
        runs = sum(stress_one_process(target, each) for each in settings)
        assert target.finish() == (0, "")
    return runs


def main(cycles):
    each = cycles // CYCLES_A_PROCESS // JOBS
    with futures.ProcessPoolExecutor(JOBS) as pool:
        runs = sum(pool.map(stress_processes, [each] * JOBS))
    processes = each * JOBS
    print(f"{processes * CYCLES_A_PROCESS} cycles on {processes} processes, {runs} runs: no harm")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
