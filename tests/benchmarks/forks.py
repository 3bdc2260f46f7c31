"""What 300 brief forks a minute cost liveprof, and what following them costs each child."""

import statistics
import time

import psutil

from tests.benchmarks.harness import machine
from tests.support.commands import Recording
from tests.support.target import Target

FORKS, PAUSE_SECONDS, CALLS = 100, 0.2, 15


def main():
    print(machine())
    with Target("forking") as target:
        alone = target("fork_steadily", FORKS // 10, PAUSE_SECONDS, CALLS)
        with Recording(target.pid, "--budget", 1) as recording:
            viewer = psutil.Process(recording.process.pid)
            start, before = time.monotonic(), sum(viewer.cpu_times()[:2])
            watched = target("fork_steadily", FORKS, PAUSE_SECONDS, CALLS)
            share = (sum(viewer.cpu_times()[:2]) - before) / (time.monotonic() - start)
    counted = sum(op["calls"] for op in recording.report["ops"] if op["name"] == "aten::erf")
    print(f"liveprof: {share:.1%} of a core, with {counted} of {FORKS * CALLS} calls counted")
    times = (f"{statistics.median(each) * 1000:.1f} ms" for each in (watched, alone))
    print("A child's CPU time: {} watched, {} alone".format(*times))


if __name__ == "__main__":
    main()
