"""How true sampled figures are, and how liveprof's time and memory grow."""

import os
import statistics
import sys
import time
import tracemalloc

import psutil

from liveprof.analysis.analysis import Analysis
from liveprof.formats.reports import json_report
from liveprof.protocol import events as e
from liveprof.protocol.batch import Batch
from tests.benchmarks.harness import machine
from tests.benchmarks.overhead import started
from tests.support.commands import by_name, calls
from tests.support.made_up import scene
from tests.support.target import Target
from tests.support.watching import Watching

ACCURACY_SECONDS = 30
TURN_SECONDS = 0.1


def watched(target, twin, **options):
    """Each op's share, its rate, and its calls for each step that the program really made.

    The machine's speed drifts, so the rate goes by the pace of an untouched twin on the same core.
    """
    steps, seconds, latency_series = 0, 0.0, []
    steps_a_turn = round(TURN_SECONDS / twin("run", 1))
    with Watching(target.pid, **options) as watching:
        while seconds < ACCURACY_SECONDS:
            before = time.perf_counter()
            target("run_steps", steps_a_turn)
            steps, seconds = steps + steps_a_turn, seconds + time.perf_counter() - before
            latency_series.append(twin("run", TURN_SECONDS / 10))
    ops = by_name(watching.report["ops"])
    whole, twins_steps = (
        sum(op["self"] for op in ops.values()),
        seconds / statistics.mean(latency_series),
    )
    return {
        name: (op["self"] / whole, count / twins_steps, count / steps)
        for name, op in ops.items()
        if (count := op["calls"])
    }


def accuracy():
    core = max(os.sched_getaffinity(0))
    for workload in ("adds", "narrow_gpt2", "training"):
        with started(workload, core) as target, started(workload, core) as twin:
            exact, sampled = watched(target, twin, exact=True), watched(target, twin, budget=2)
        pairs = [(exact[name], sampled.get(name, (0, 0, 0))) for name in list(exact)[:10]]
        shares = max(abs(ours[0] - true[0]) for true, ours in pairs)
        rates, counts = (
            max((ours[column] / true[column] - 1 for true, ours in pairs), key=abs)
            for column in (1, 2)
        )
        print(f"{workload}: shares within {shares * 100:.1f} points, rates {rates:+.1%},")
        print(f"  calls a step {counts:+.1%}")


def shim_memory():
    """The growth of a process with the shim, less that of one without."""

    def resident(target):
        return psutil.Process(target.pid).memory_info().rss

    with Target("crowds") as bare, Target("crowds") as target:
        at_first = resident(target) - resident(bare)
        bare("hold", 200, 100_000)
        with Watching(target.pid) as watching:
            target("hold", 200, 100_000)
            report = watching.until(lambda report: report["duration"] > 10e9)
            added = resident(target) - resident(bare) - at_first
    assert calls(report)["aten::neg"] == 100_000
    print(f"The shim, with 200 threads and 100,000 live tensors: {added / 2**20:.1f} MiB")


def stream(ops=1, names=20, tensors=200, threads=10, length=250):
    yield from scene.opening()
    named = [e.OpName(op, f"op {op}", "cpu") for op in range(1, names + 1)]
    yield Batch.of(0, scene.START, [e.Keyframe(e.HOOKS_SCOPE, 1), e.Tick(0, 0, 0), *named])
    for index in range(1, length + 1):
        now, serials = scene.START + index * scene.TICK, range(tensors * (index == 1))
        events = [e.Tick(scene.TICK, scene.TICK, 0), e.MemoryLevel("cpu", 1, 1)]
        events += (each for op in named for each in scene.calls(op.id, 0, 9 * ops, 99, index))
        events += (e.Tensor(n, "cpu", n, n, 0, 1, 0, None, None, False, None) for n in serials)
        yield Batch.of(0, now, events)
        events = [e.Thread(n, n, "worker", "worker") for n in range(threads * (index == 1))]
        events += (e.ThreadTimes(n, 1, 1, 1, 1, "R") for n in range(threads))
        yield Batch.of(0, now, [e.ProcessTimes(scene.TICK, 1), *events])


def time_and_memory(**sizes):
    def seconds():
        started = time.process_time()
        json_report.build(Analysis.of(stream(**sizes)).snapshot(), [])
        return time.process_time() - started

    tracemalloc.start()
    analysis = Analysis.of(stream(**sizes))
    memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del analysis
    return min(seconds() for _ in range(3)), memory


def growth():
    bases = {"ops": 1000, "names": 200, "tensors": 10_000, "threads": 200, "length": 500}
    for name, base in bases.items():
        small, large = (time_and_memory(**{name: base * factor}) for factor in (1, 10))
        times, memory = (after / before for before, after in zip(small, large, strict=True))
        print(f"Ten times the {name}: {times:.1f} times the time, {memory:.1f} times the memory")


if __name__ == "__main__":
    print(machine())
    parts = {each.__name__: each for each in (accuracy, shim_memory, growth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
