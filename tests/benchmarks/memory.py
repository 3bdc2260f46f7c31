"""The memory account: `speed`, `cost` or `accuracy`. With none, all three."""

import argparse
import time

import psutil

from liveprof.linux.resident import resident
from liveprof.protocol.clock import SECOND
from tests.benchmarks.harness import machine
from tests.benchmarks.stacks import WORKLOADS, running
from tests.support import walks
from tests.support.target import Target
from tests.support.walks import MIB
from tests.support.watching import Watching, sampler_process

OBJECTS_A_RECORD = 6


def speed(_):
    """From the key press to the new account, on heaps of small instances, dicts and strings."""
    times = []
    for objects, is_shuffled in ((500_000, False), (5_000_000, False), (5_000_000, True)):
        with Target("heap") as target:
            target("make_records", objects // OBJECTS_A_RECORD)
            if is_shuffled:
                target("shuffle_records")
            before = resident(target.pid).total
            with Watching(target.pid, budget=1, heap_budget=1e-6, stack_rate=0) as watching:
                watching.until(lambda report: report["owners"])
                began = time.monotonic()
                watching.monitor.measure_memory()
                report = watching.until(
                    lambda report: not report["processes"][0]["memory_measurement"]["partial"]
                )
                waited, walk = (
                    time.monotonic() - began,
                    report["processes"][0]["memory_measurement"],
                )
                with open(f"/proc/{sampler_process(psutil.Process()).pid}/status") as status:
                    peak = next(line.split()[1] for line in status if line.startswith("VmHWM"))
                added = resident(target.pid).total - before
        times.append(walk["cost"])
        print(
            f"{walk['objects']:,} objects{', shuffled' * is_shuffled}: "
            f"{walk['cost'] / SECOND:.2f} s of CPU, shown after {waited:.1f} s; "
            f"{added / MIB:.1f} MiB more in the target, and at most "
            f"{int(peak) / 1024:.0f} MiB in the sampler",
            flush=True,
        )
    print(f"ten times the objects: {times[1] / times[0]:.1f} times as long")


def cost(seconds):
    """The CPU time of the sampler with stacks turned off, so all of it is for memory."""
    for workload in WORKLOADS:
        with running(workload) as target, Watching(target.pid, budget=1, stack_rate=0):
            sampler, used = sampler_process(psutil.Process()), []
            for length in (30, seconds):
                time.sleep(length)
                used.append(sum(sampler.cpu_times()[:2]))
        print(
            f"{workload}: {used[0]:.1f} s in the first 30 s, then "
            f"{(used[1] - used[0]) / seconds:.2%} of a core",
            flush=True,
        )


def accuracy(_):
    with Target("memory") as target:
        truth = target("fine_tune")
        walk = walks.walk(target.pid, is_full=True)
    for kind, size in truth.items():
        print(f"{kind}: {walks.bytes_of(walk, kind) / size - 1:+.2%} from PyTorch's own count")


def main():
    benchmarks = {each.__name__: each for each in (speed, cost, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    parser.add_argument("--seconds", type=float, default=120, help="of steady cost")
    options = parser.parse_args()
    print(machine())
    for name in options.names:
        benchmarks[name](options.seconds)


if __name__ == "__main__":
    main()
