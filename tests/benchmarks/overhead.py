"""By how much liveprof and its peers slow a program: `[--quick] [--only WAY] [WORKLOAD ...]`.

A shared machine's speed drifts by far more than is to be measured. So each round forks fresh copies
of one process, treats each in one way, and has them take turns of a few milliseconds on one core,
in a random order. Each turn is compared with that of an untouched copy just before or after it.
The way called "nothing" is a second untouched copy, which shows what the method can resolve.
"""

import argparse
import contextlib
import importlib.util
import math
import os
import random
import signal
import statistics
import subprocess
import time
from collections import defaultdict
from typing import NamedTuple

from liveprof import shim
from liveprof.analysis.model.basics import Period
from liveprof.monitor.options import DEFAULT_BUDGET
from tests.benchmarks.copies import PACKAGES, TORCH_WORKLOADS, WORKLOADS, Original
from tests.benchmarks.harness import PY_SPY, machine, mean_with_interval
from tests.support.native import Compiler
from tests.support.system import null_cuda
from tests.support.target import pythons_with
from tests.support.watching import Watching

TURN_SECONDS = 0.004
SETTLING_SECONDS = 1.1  # liveprof traces more at first, until it knows the program's pace.
ROUND_SECONDS, LEAST_TURNS = 2.0, 40
OUTLIER = 0.06  # A turn that is this far from the median was interrupted, and is pulled in.
# liveprof's budget follows a program's busy time only down to a fifth of the wall time.
MOST_COPIES = 5
# Each copy of these loads its own model, and its speed depends on the pages that it happens to get.
UNEQUAL_COPIES = ("ctranslate2", "mindspore", "cuda_training", "jax", "jax_scan")
QUICK_WAYS = ("nothing", "default", "exact", "own-profiler")


class Result(NamedTuple):
    """One way in one round. All are shares of the time of a step."""

    wall: float
    cpu: float
    our_threads: float  # Of a core. They run beside the program, and `cpu` includes them.
    estimate: float | None


class Round(contextlib.ExitStack):
    """Each method with the name of a way returns a copy that is treated in that way."""

    def __init__(self, original):
        super().__init__()
        self._original = original
        self._watchers = {}
        self._fresh = []

    def _copy(self, parent=None):
        return self.enter_context(contextlib.closing(self._original.copy(parent)))

    def nothing(self):
        return self._fresh.pop()

    def _watched(self, **options):
        copy = self.nothing()
        self._watchers[copy] = self.enter_context(Watching(copy.pid, **options))
        return copy

    def default(self):
        return self._watched(budget=DEFAULT_BUDGET)

    def no_stacks(self):
        return self._watched(budget=DEFAULT_BUDGET, stack_rate=0)

    def stacks(self):
        """The sampler and the pollers, with no shim."""
        return self._watched(may_inject=False)

    def exact(self):
        return self._watched(exact=True)

    def kernels(self):
        return self._watched(budget=DEFAULT_BUDGET, kernels=True)

    def detached(self):
        copy = self.nothing()
        with Watching(copy.pid, budget=DEFAULT_BUDGET):
            copy("run", 0.05)
        return copy

    def later_child(self):
        return self._copy(self.detached())

    def _calling(self, *start):
        (copy := self.nothing())(*start)
        return copy

    def idle(self):
        """All that `run --idle` leaves running."""
        return self._calling("stand_by", str(shim.LIBRARY))

    def own_profiler(self):
        if self._original.workload == "onnxruntime":
            return self._calling("start_ort_profiler", str(self._original.folder / "ort"))
        return self._calling("start_torch_profiler")

    def empty_callback(self):
        library = Compiler(self._original.folder)("empty_callback", "-shared", "-O2")
        return self._calling("start_empty_callback", str(library))

    def memray(self):
        return self._calling("start_memray", str(self._original.folder / "memray.bin"))

    def py_spy_nonblocking(self):
        return self.py_spy("--nonblocking", "--rate", "50")

    def py_spy(self, *more):
        copy = self.nothing()
        flags = [*more, "--pid", str(copy.pid), "-o", self._original.folder / "py-spy.svg"]
        spy = self.enter_context(
            subprocess.Popen([PY_SPY, "record", *flags], stdout=subprocess.PIPE)
        )
        self.callback(spy.communicate)
        self.callback(spy.send_signal, signal.SIGINT)
        spy.stdout.readline()
        return copy

    def measure(self, ways, generator):
        names = generator.sample(["untouched", *ways], len(ways) + 1)
        self._fresh = [self._copy() for _ in names]
        untreated = dict(zip(names, reversed(self._fresh), strict=True))
        is_unequal = self._original.workload in UNEQUAL_COPIES
        bare = take_turns(untreated, ROUND_SECONDS, generator)[0] if is_unequal else None
        copies = {name: getattr(self, name.replace("-", "_"), self.nothing)() for name in names}
        take_turns(copies, SETTLING_SECONDS, generator)
        before = {name: self._costs(copy) for name, copy in copies.items()}
        start = time.monotonic()
        turns, busy = take_turns(copies, ROUND_SECONDS, generator, LEAST_TURNS)
        seconds, results = time.monotonic() - start, {}
        for name in ways:
            threads, estimate = (
                b - a for a, b in zip(before[name], self._costs(copies[name]), strict=True)
            )
            wall, cpu = (added(turns[name], turns["untouched"], column) for column in (0, 1))
            if bare:
                wall -= added(bare[name], bare["untouched"], 0)
                cpu -= added(bare[name], bare["untouched"], 1)
            # The hooks cost in proportion to the copy's turns, and our threads to the wall time.
            ours = threads / seconds
            shown = (estimate - threads) / busy[name] * (1 + wall) + ours if estimate else None
            results[name] = Result(wall, cpu + ours, ours, shown)
        return results

    def _costs(self, copy):
        """The seconds that our threads have run, and those that liveprof says it has cost."""
        if not (watching := self._watchers.get(copy)):
            return 0, 0
        watching.monitor.local.flush()
        total = watching.monitor.snapshot().processes[0].metrics[Period.TOTAL]
        return copy.time_of_our_threads(), (total.cost or 0) * total.hooked / 1e9


def take_turns(copies, seconds, generator, least_turns=0):
    """Returns the times of a step in each turn of each copy, and for how long each copy ran."""
    turns, busy, end = defaultdict(list), defaultdict(float), time.monotonic() + seconds
    while time.monotonic() < end or len(turns["untouched"]) < least_turns:
        for name in generator.sample(list(copies), len(copies)):
            start = time.monotonic()
            turns[name].append(copies[name]("run", TURN_SECONDS))
            busy[name] += time.monotonic() - start
    return turns, busy


def added(turns, untouched, column):
    """Not the median, which would miss a cost that falls in only some turns."""
    logs = [math.log(a[column] / b[column]) for a, b in zip(turns, untouched, strict=True)]
    middle = statistics.median(logs)
    return math.expm1(
        statistics.mean(min(max(each, middle - OUTLIER), middle + OUTLIER) for each in logs)
    )


def ways_for(workload):
    is_torch = workload in TORCH_WORKLOADS
    possible = {
        "nothing": True,
        "default": True,
        "no-stacks": True,
        "stacks": True,
        "exact": True,
        "kernels": workload == "cuda_training",
        "own-profiler": is_torch or workload == "onnxruntime",
        "idle": True,
        "detached": True,
        "later-child": is_torch,
        "empty-callback": workload == "adds",
        "py-spy": PY_SPY,
        "py-spy-nonblocking": PY_SPY,
        "memray": importlib.util.find_spec("memray") and workload not in PACKAGES,
    }
    return [name for name, is_possible in possible.items() if is_possible]


def compare(original, ways, rounds):
    generator, results = random.Random(0), defaultdict(list)
    for _ in range(rounds):
        for first in range(0, len(ways), MOST_COPIES - 1):
            with Round(original) as this:
                for name, result in this.measure(
                    ways[first:][: MOST_COPIES - 1], generator
                ).items():
                    results[name].append(result)
    for name, rows in results.items():
        walls, cpus, threads, estimates = zip(*rows, strict=True)
        line = f"  {name:<20}wall {mean_with_interval(walls):<17}CPU {mean_with_interval(cpus):<17}"
        if all(estimates):
            line += f"our threads {statistics.mean(threads):.2%}, "
            line += f"shown {statistics.mean(estimates):.2%}"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--quick", action="store_true", help="fewer ways and rounds: 5 minutes")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--only", action="append", metavar="WAY", help="such as default or memray")
    options = parser.parse_args()
    print(machine())
    *others, core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [core])
    wanted = options.only or (QUICK_WAYS if options.quick else None)
    for workload in options.workloads:
        if workload in PACKAGES and not pythons_with(PACKAGES[workload]):
            continue
        if workload == "cuda_training" and not null_cuda.PYTHON:
            continue
        with Original(workload, core) as original:
            print(workload, flush=True)
            ways = [each for each in ways_for(workload) if not wanted or each in wanted]
            compare(original, ways, options.rounds or (6 if options.quick else 16))


if __name__ == "__main__":
    main()
