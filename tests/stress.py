"""Attaches and detaches again and again to programs that check themselves: `[CYCLES]`.

Each cycle is a whole attach, with the real injector. Every tenth is the first to a fresh process.
The heap is walked without a pause meanwhile.
"""

import contextlib
import sys

from liveprof.linux import proc
from tests.support.target import Target
from tests.support.waiting import until
from tests.support.watching import Watching

CYCLES_A_PROCESS = 10
SETTINGS = ({}, {"budget": 1.0}, {"functions": ("__main__:train",)})


def our_threads(pid):
    """By name, since OpenMP's own threads come and go."""
    names = []
    for tid in proc.tids(pid):
        with contextlib.suppress(*proc.GONE):
            names.append(proc.read(pid, "comm", tid))
    return [name for name in names if name.startswith("liveprof")]


def cycle(pid, settings):
    with Watching(pid, heap_budget=100, **settings) as watching:
        watching.until(
            lambda report: (
                report["ops"]
                and report["owners"]
                and (report["spans"] or "functions" not in settings)
            )
        )
        assert our_threads(pid)
    until(lambda: not our_threads(pid))


def lasting_descriptors(pid):
    """Its own come and go."""
    links = proc.descriptors(pid).values()
    return sorted(link for link in links if not link.startswith(("pipe:", "anon_inode:")))


def stress_one_process(target):
    """Returns how often its work was checked."""
    pid = target("start_worker")
    descriptors = lasting_descriptors(pid)
    for number in range(CYCLES_A_PROCESS):
        cycle(pid, SETTINGS[number % len(SETTINGS)])
        assert lasting_descriptors(pid) == sorted([*descriptors, "/memfd:liveprof-shim (deleted)"])
    status, counts = target("stop_worker")
    assert (status, list(counts), target.stderr) == (0, ["runs"], ""), (counts, target.stderr)
    return counts["runs"]


def main(cycles):
    processes = cycles // CYCLES_A_PROCESS
    with Target("self_checking") as target:
        runs = sum(stress_one_process(target) for _ in range(processes))
        assert target.finish() == (0, "")
    print(f"{processes * CYCLES_A_PROCESS} cycles on {processes} processes, {runs} runs: no harm")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
