"""`attach -o` for `[MINUTES]`, as workers come and go. Is memory flat, and are totals exact?"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.harness import cpu_seconds, machine
from tests.support.commands import LIVEPROF
from tests.support.files import report_of
from tests.support.target import Target
from tests.support.terminal import Terminal
from tests.support.waiting import until

ADDS_A_STEP, WORKERS_A_TURN = 1000, 4
READINGS = 12


def resident(processes):
    return ", ".join(f"{name} {each.memory_info().rss / 2**20:.1f}" for name, each in processes)


def main(minutes):
    print(machine())
    with tempfile.TemporaryDirectory() as folder, Target("workloads", "adds") as target:
        path, steps, workers = Path(folder, "soak.mcap"), 0, 0
        with Terminal(*LIVEPROF, "attach", target.pid, "-o", path) as terminal:
            # The header names the engine a moment before the hooks are on.
            until(lambda: target("multiply") and "aten::mul" in terminal.text)
            viewer, job = psutil.Process(terminal.child.pid), psutil.Process(target.pid)
            processes = [("target", job), ("viewer", viewer), ("sampler", *viewer.children())]
            start, interval = time.monotonic(), 60 * minutes / READINGS
            for reading in range(1, READINGS + 1):
                before = cpu_seconds(viewer.pid)
                while time.monotonic() < start + reading * interval:
                    steps += target("work_with_workers", WORKERS_A_TURN)
                    workers += WORKERS_A_TURN
                    terminal.drain()
                    terminal.output = b""
                share = (cpu_seconds(viewer.pid) - before) / interval
                print(
                    f"{reading * interval / 60:g} min: {resident(processes)} MiB; "
                    f"the viewer took {share:.1%} of a core",
                    flush=True,
                )
            until(lambda: terminal.drain() or not job.children())
            terminal.press("q")
            assert terminal.exit_status() == 0
        report, size = report_of(path), path.stat().st_size
    counted = sum(op["calls"] for op in report["ops"] if op["name"] == "aten::add")
    print(f"{workers:,} workers; {counted:,} of {steps * ADDS_A_STEP:,} adds counted")
    print(f"The recording takes {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 60)
