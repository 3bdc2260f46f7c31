"""How true sampled figures are, and how liveprof's time and memory grow."""

import sys
import time
import tracemalloc

import psutil

from liveprof.analysis.analysis import Analysis
from liveprof.cli import garbage
from liveprof.formats.reports import json_report
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events import stacks as s
from tests.benchmarks.copies import started
from tests.benchmarks.harness import machine
from tests.support.commands import by_name, calls
from tests.support.made_up import scene
from tests.support.target import Target
from tests.support.watching import Watching

ACCURACY_SECONDS, TURN_SECONDS = 10, 0.1


def shares_of(times):
    return {name: time / sum(times.values()) for name, time in times.items()}


def accuracy():
    """Compares the default with PyTorch's own count of the same steps, and with `--exact`."""
    for workload in ("narrow_gpt2", "training"):
        with started(workload) as sampled, started(workload) as exact:
            per_step, steps = exact("count_calls_of_a_step"), 0
            steps_a_turn = round(TURN_SECONDS / exact("run", 1)[0])
            with Watching(sampled.pid, budget=1) as ours, Watching(exact.pid) as theirs:
                # They take turns, since the machine's speed drifts.
                for _ in range(round(ACCURACY_SECONDS / TURN_SECONDS / 2)):
                    sampled("run_steps", steps_a_turn)
                    exact("run_steps", steps_a_turn)
                    steps += steps_a_turn
        counted = calls(ours.report)
        errors = {name: counted.get(name, 0) / (steps * n) - 1 for name, n in per_step.items()}
        estimated, true = (
            shares_of({op["name"]: op["self"] for op in each.report["ops"]})
            for each in (ours, theirs)
        )
        misses = {name: estimated.get(name, 0) - share for name, share in true.items()}
        worst_count, worst_share = (
            max(each, key=lambda n, e=each: abs(e[n])) for each in (errors, misses)
        )
        print(f"{workload}: the worst of {len(errors)} ops is off by")
        print(f"  {errors[worst_count]:+.2%} in calls ({worst_count})")
        print(f"  {misses[worst_share] * 100:+.1f} points in its share ({worst_share})")


def shares_by_the_programs_clock():
    with started("adds") as target, Watching(target.pid, budget=1) as watching:
        true = shares_of(target("time_a_mix_of_ops", ACCURACY_SECONDS / 2))
    ops = by_name(watching.report["ops"])
    ours = shares_of(
        {name: link["total"] for name in true for link in ops[name]["callers"] if not link["name"]}
    )
    print(
        *(f"{name}: {ours[name]:.1%}, by its own clock {true[name]:.1%}" for name in true), sep="\n"
    )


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


def stream(ops=1, names=20, tensors=200, threads=10, stacks=10, length=250):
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
        yield Batch.of(0, now, list(samples(stacks, defines_them=index == 1)))


def samples(stacks, *, defines_them):
    """Each stack has a function of its own, under one of a tenth as many callers."""
    nodes = range(s.NO_FRAMES + 1, s.NO_FRAMES + 1 + stacks)
    yield s.SampleRounds(scene.TICK, stacks, stacks, 0, 0, 0)
    for node in nodes if defines_them else ():
        yield s.StackFrame(node, "/srv/app/serve.py", node, f"f{node}", f"f{node}", node)
        yield s.StackNode(node, max(node // 10, s.NO_FRAMES), node, 0)
    yield from (s.StackTime(0, node, s.PYTHON, scene.TICK // stacks) for node in nodes)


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
    garbage.collect_seldom()  # As every command does.
    bases = {
        "ops": 1000,
        "names": 200,
        "tensors": 10_000,
        "threads": 200,
        "stacks": 200,
        "length": 500,
    }
    for name, base in bases.items():
        small, large = (time_and_memory(**{name: base * factor}) for factor in (1, 10))
        times, memory = (after / before for before, after in zip(small, large, strict=True))
        print(f"Ten times the {name}: {times:.1f} times the time, {memory:.1f} times the memory")


if __name__ == "__main__":
    print(machine())
    parts = {
        each.__name__: each
        for each in (accuracy, shares_by_the_programs_clock, shim_memory, growth)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
