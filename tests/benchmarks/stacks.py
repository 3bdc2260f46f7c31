"""The stack sampler beside py-spy: `cost`, `shares` or `size`. With none, all three.

What sampling costs the target is in `overhead`, as the ways `stacks` and `py-spy-nonblocking`.
"""

import argparse
import contextlib
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from liveprof.analysis.model.basics import Period
from liveprof.protocol.events.stacks import SampleRounds
from tests.benchmarks.harness import PY_SPY, machine
from tests.support.commands import Recording
from tests.support.target import Target
from tests.support.watching import Watching, sampler_process

WARM_UP_SECONDS = 10
WORKLOADS = ("generating", "training", "preprocessing")
PY_SPYS_FRAME = re.compile(r"(.*) \((.*?)(:\d+)?\)")


@contextlib.contextmanager
def running(workload, idle_threads=0, waking_threads=0):
    with Target("workloads", workload) as target:
        target("start_threads", idle_threads, waking_threads)
        target("keep_running")
        yield target


@contextlib.contextmanager
def py_spy(pid, output, *flags):
    command = [PY_SPY, "record", "-p", str(pid), "-f", "raw", "-o", output, *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as spy:
        spy.stdout.readline()
        try:
            yield spy
        finally:
            spy.send_signal(signal.SIGINT)
            spy.communicate()


def share_of_a_core(pid, seconds):
    def cpu_time():
        files = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in files) / 1e9

    before = cpu_time()
    time.sleep(seconds)
    return (cpu_time() - before) / seconds


def cost(folder, seconds):
    for idle, waking in ((0, 0), (200, 0), (100, 100)):
        with running("generating", idle, waking) as target:
            with Watching(target.pid, budget=1) as watching:
                time.sleep(WARM_UP_SECONDS)
                ours = share_of_a_core(sampler_process(psutil.Process()).pid, seconds)
                recent = watching.monitor.snapshot().processes[0].metrics[Period.RECENT]
            rate = recent.counters.sum(SampleRounds, "rounds") / recent.sampled * 1e9
            line = f"{idle} idle and {waking} waking threads: liveprof {ours:.2%} at {rate:.0f} Hz"
            for flags in ((), ("--nonblocking",)):
                with py_spy(target.pid, folder / "spy", "--rate", 50, *flags) as spy:
                    time.sleep(2)
                    theirs = share_of_a_core(spy.pid, seconds / 2)
                line += f"; {' '.join(('py-spy', *flags))} {theirs:.2%}"
            print(line, flush=True)


def py_spys_times(path):
    own, total = Counter(), Counter()
    for line in path.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        found = filter(None, map(PY_SPYS_FRAME.fullmatch, stack.split(";")))
        if functions := [(each[1], Path(each[2]).name) for each in found]:
            own[functions[-1]] += int(count)
            total.update(dict.fromkeys(functions, int(count)))
    return own, total


def shares(folder, seconds):
    """Both watch the same seconds. py-spy pauses the target for each sample, so it tears none."""
    for workload in WORKLOADS:
        with running(workload) as target, Watching(target.pid, budget=1) as watching:
            with py_spy(target.pid, folder / "spy", "--rate", 100):
                time.sleep(3 * seconds)
            report = watching.report
        # py-spy's pauses wake the main thread, which otherwise sleeps.
        report["functions"] = [row for row in report["functions"] if row["idle"] < row["total"]]
        ours = {"self": Counter(), "total": Counter()}
        for row in report["functions"]:
            key = (row["qualified_name"], Path(row["file"]).name)
            ours["self"][key] += row["self"]
            # A file may have several functions of one name, of which one calls the others.
            ours["total"][key] = max(ours["total"][key], row["total"])
        own, total = py_spys_times(folder / "spy")
        names = Counter(
            (row["qualified_name"], Path(row["file"]).name) for row in report["functions"]
        )
        line = f"{workload}, {report['processes'][0]['stack_samples']['dropped']} dropped:"
        for kind, theirs in (("self", own), ("total", total)):
            gaps = {
                key: ours[kind][key] / ours["self"].total() - theirs[key] / own.total()
                for key in theirs | ours[kind]
                if kind == "self" or names[key] <= 1
            }
            worst = max(gaps, key=lambda key: abs(gaps[key]))
            line += f" {kind} differs by up to {100 * gaps[worst]:+.1f} points, in {worst[0]};"
        print(line, flush=True)


def size(folder, seconds):
    """The second half of a recording, since the first defines most stacks."""
    for workload in WORKLOADS[:2]:
        with running(workload) as target, contextlib.ExitStack() as stack:
            recordings = [
                stack.enter_context(Recording(target.pid, "--budget", 1, "--stack-rate", rate))
                for rate in (0, 50)
            ]
            time.sleep(6 * seconds)
            before = [each.path.stat().st_size for each in recordings]
            time.sleep(6 * seconds)
            without, with_stacks = (
                (each.path.stat().st_size - old) / (6 * seconds) * 3600 / 1e6
                for each, old in zip(recordings, before, strict=True)
            )
        print(
            f"{workload}: {without:.1f} MB an hour, and {with_stacks:.1f} with stacks", flush=True
        )


def main():
    benchmarks = {each.__name__: each for each in (cost, shares, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    parser.add_argument("--seconds", type=float, default=20, help="the others take a multiple")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names:
            benchmarks[name](Path(folder), options.seconds)


if __name__ == "__main__":
    main()
