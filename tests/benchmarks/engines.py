"""The CPU time that `--exact` adds to each native engine, the shim's own thread included."""

import random
import statistics
import tempfile

import psutil

from tests.benchmarks.harness import machine
from tests.support import models
from tests.support.commands import Recording
from tests.support.target import Target, pythons_with

ROUNDS = 15
REPEATS = 12


def cpu_seconds(target):
    tasks = (thread.id for thread in psutil.Process(target.pid).threads())
    paths = (f"/proc/{target.pid}/task/{tid}/schedstat" for tid in tasks)
    return sum(int(open(path).read().split()[0]) for path in paths) / 1e9


def cost(target, work):
    """The lower quartile of several runs, since other work on the machine only ever adds time."""
    times = []
    for _ in range(REPEATS):
        before = cpu_seconds(target)
        target(*work)
        times.append(cpu_seconds(target) - before)
    return statistics.quantiles(times, n=4)[0]


def watched_cost(target, work):
    with Recording(target.pid, "--exact"):
        return cost(target, work)


def compare(title, target, work, **more):
    ways = {
        "bare": lambda: cost(target, work),
        "--exact": lambda: watched_cost(target, work),
        **more,
    }
    generator = random.Random(0)
    with target:
        target(*work)
        rounds = [
            {n: ways[n]() for n in generator.sample(list(ways), len(ways))} for _ in range(ROUNDS)
        ]
    for name in list(ways)[1:]:
        added = [each[name] / each["bare"] - 1 for each in rounds]
        medians = sorted(statistics.median(generator.choices(added, k=ROUNDS)) for _ in range(400))
        interval = f"{medians[10]:+.1%} to {medians[-10]:+.1%}"
        print(f"{title}, {name}: {statistics.median(added):+.1%} (95%: {interval})", flush=True)


def main():
    print(machine())
    t5, whisper = map(models.for_ctranslate2, (models.T5, models.WHISPER))
    for threads in "12":
        compare(
            f"t5-small on {threads}", Target("translating", t5, "1", threads), ("translate", 1, 25)
        )
    compare("whisper-tiny", Target("translating", whisper, "1", "1"), ("transcribe",))
    with tempfile.TemporaryDirectory() as folder, Target("onnx_session", models.minilm()) as twin:
        twin("use_its_profiler", f"{folder}/profile")
        own = {"its own profiler": lambda: cost(twin, ("run", 25))}
        compare("MiniLM", Target("onnx_session", models.minilm()), ("run", 25), **own)
    for python in pythons_with("mindspore"):
        for mode in ("graph", "pynative"):
            compare(f"MindSpore, {mode}", Target("mindspore_net", mode, python=python), ("run", 20))


if __name__ == "__main__":
    main()
