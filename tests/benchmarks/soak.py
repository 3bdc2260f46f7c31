"""Adds at full speed under `attach --exact`, for `[MINUTES]`. Is memory flat, are totals exact?"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.harness import machine
from tests.support.commands import LIVEPROF, calls
from tests.support.files import report_of
from tests.support.target import Target
from tests.support.terminal import Terminal

STEPS, ADDS_A_STEP = 100, 1000
READINGS = 6


def main(minutes):
    print(machine())
    with tempfile.TemporaryDirectory() as folder, Target("workloads", "adds") as target:
        path, adds, start = Path(folder, "soak.mcap"), 0, time.monotonic()
        with Terminal(*LIVEPROF, "attach", target.pid, "--exact", "-o", path) as terminal:
            terminal.shows("PyTorch 2")
            for minute in (minutes * (index + 1) / READINGS for index in range(READINGS)):
                while time.monotonic() < start + 60 * minute:
                    target("run_steps", STEPS)
                    adds += STEPS * ADDS_A_STEP
                    terminal.drain()
                    terminal.output = b""
                ours, its = (
                    psutil.Process(pid).memory_info().rss / 2**20
                    for pid in (terminal.child.pid, target.pid)
                )
                print(f"{minute:g} min: liveprof {ours:.1f} MiB, the target {its:.1f}", flush=True)
            terminal.press("q")
            assert terminal.exit_status() == 0
        report = report_of(path)
    counted, (memory,) = calls(report)["aten::add"], report["memory"]
    print(f"{adds:,} adds; counted {counted:,} calls and {memory['frees']:,} frees")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 30)
