"""By how much liveprof and its peers slow a program: `[--rounds N] [WORKLOAD ...]`.

One process is timed under each in turn, in a new order each round. A shared machine's speed drifts
by far more than is to be measured, so that process takes turns of a few milliseconds, on one core,
with a twin that nothing touches. What counts is the ratio of the two.
"""

import argparse
import importlib.util
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from liveprof.analysis.model.basics import Period
from tests.benchmarks.harness import machine, median_with_interval
from tests.support import models
from tests.support.native import Compiler
from tests.support.target import Target, pythons_with
from tests.support.watching import Watching

TURN_SECONDS, TWINS_TURN_SECONDS = 0.025, 0.005
BLOCK_SECONDS = 1.5  # Six of the periods in which liveprof samples.
SETTLING_SECONDS = 1.5
TORCH_WORKLOADS = ("adds", "narrow_gpt2", "distilgpt2", "training")
WORKLOADS = (*TORCH_WORKLOADS, "ctranslate2", "onnxruntime", "mindspore")
PY_SPY = shutil.which("py-spy", path=Path(sys.executable).parent)


def started(workload, core):
    options = {"prefix": ("taskset", "-c", str(core))}
    if workload == "ctranslate2":
        return Target("workloads", workload, models.for_ctranslate2(models.T5), **options)
    if workload == "onnxruntime":
        return Target("workloads", workload, models.minilm(), **options)
    python = pythons_with(workload)[0] if workload == "mindspore" else sys.executable
    return Target("workloads", workload, python=python, **options)


class Ways:
    """Each public method returns the time of a step, as a multiple of the twin's."""

    def __init__(self, target, twin, folder):
        self._target, self._twin, self._folder = target, twin, Path(folder)
        self._compiled = Compiler(self._folder)
        self.estimates = {"default": [], "exact": []}

    def bare(self, seconds=BLOCK_SECONDS):
        ratios, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            own = self._target("run", TURN_SECONDS)
            ratios.append(own / self._twin("run", TWINS_TURN_SECONDS))
        # Not the median, which would miss the turns that sampling falls in.
        return statistics.geometric_mean(ratios)

    def _watched(self, name, **options):
        with Watching(self._target.pid, **options) as watching:
            self.bare(SETTLING_SECONDS)
            before = watching.monitor.snapshot()
            ratio = self.bare()
            after = watching.monitor.snapshot()
        old, new = (each.processes[0].metrics[Period.TOTAL] for each in (before, after))
        cost = new.cost * new.hooked - (old.cost or 0) * old.hooked
        self.estimates[name].append(cost / (new.hooked - old.hooked))
        return ratio

    def default(self):
        return self._watched("default", budget=2)

    def exact(self):
        return self._watched("exact", exact=True)

    def _inside(self, seconds, *start):
        self._target(*start)
        ratio = self.bare(seconds)
        self._target("stop_profilers")
        return ratio

    def empty_callback(self):
        library = self._compiled("empty_callback", "-shared", "-O2")
        return self._inside(BLOCK_SECONDS / 2, "start_empty_callback", str(library))

    def torch_profiler(self):
        return self._inside(BLOCK_SECONDS / 3, "start_torch_profiler")

    def memray(self):
        return self._inside(BLOCK_SECONDS / 3, "start_memray", str(self._folder / "memray.bin"))

    def py_spy(self):
        flags = ["--pid", str(self._target.pid), "-o", self._folder / "py-spy.svg"]
        with subprocess.Popen([PY_SPY, "record", *flags], stdout=subprocess.PIPE) as spy:
            spy.stdout.readline()
            ratio = self.bare(BLOCK_SECONDS / 2)
            spy.send_signal(signal.SIGINT)
            spy.communicate()
        return ratio

    def by_name(self, workload):
        has_memray = importlib.util.find_spec("memray") and workload != "mindspore"
        named = {
            "default": self.default,
            "exact": self.exact,
            "torch.profiler": workload in TORCH_WORKLOADS and self.torch_profiler,
            "empty-callback": workload == "adds" and self.empty_callback,
            "py-spy": PY_SPY and self.py_spy,
            "memray": has_memray and self.memray,
        }
        return {name: way for name, way in named.items() if way}


def compare(ways, named, rounds):
    untouched = [ways.bare(BLOCK_SECONDS / 3) for _ in range(rounds)]
    ways.default()
    detached = [ways.bare(BLOCK_SECONDS / 3) for _ in range(rounds)]
    added = {"after detach": [b / a - 1 for a, b in zip(untouched, detached, strict=True)]}
    generator, named = random.Random(0), {"bare": ways.bare, **named}
    for _ in range(rounds):
        ratios = {name: named[name]() for name in generator.sample(list(named), len(named))}
        for name in list(named)[1:]:
            added.setdefault(name, []).append(ratios[name] / ratios["bare"] - 1)
    for name, values in added.items():
        estimates = ways.estimates.get(name)
        own = f", by its own estimate {statistics.median(estimates):.1%}" if estimates else ""
        print(f"  {name:<16}{median_with_interval(values)}{own}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", action="append", help="such as default, exact or memray")
    options = parser.parse_args()
    print(machine())
    *others, core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [core])
    for workload in options.workloads:
        if workload == "mindspore" and not pythons_with(workload):
            continue
        with (
            started(workload, core) as target,
            started(workload, core) as twin,
            tempfile.TemporaryDirectory() as folder,
        ):
            print(f"{workload}: {target('run', 1) * 1e3:.1f} ms a step")
            named = (ways := Ways(target, twin, folder)).by_name(workload)
            compare(ways, {name: named[name] for name in options.only or named}, options.rounds)


if __name__ == "__main__":
    main()
