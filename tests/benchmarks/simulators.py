"""What the simulators' header costs and carries, and how long the built-in simulator takes."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from liveprof import shim
from tests.benchmarks.harness import machine, summary
from tests.support import native
from tests.support.commands import liveprof
from tests.support.files import SHARED, report_of

ROUNDS = 5_000_000
CALLS = 2 * 4 * ROUNDS  # In each of two layers.


def seconds(*arguments, **options):
    start = time.perf_counter()
    finished = liveprof(*arguments, **options)
    assert finished.returncode == 0, finished.stderr
    return time.perf_counter() - start


def header(folder):
    program, recording = folder / "simulator", folder / "run.mcap"
    source = native.source_of("toy_simulator.cpp")
    flags = ["-O2", "-pthread", "-I", shim.SIMULATOR_HEADER.parent]
    subprocess.run(["g++", *flags, source, "-ldl", "-o", program], check=True)
    off = min(seconds(1, ROUNDS, command=[program]) for _ in range(5))
    print(f"with no liveprof: {off / CALLS * 1e9:.2f} ns a call")
    on = statistics.median(
        seconds("run", "--force", "-o", recording, "--", program, 1, ROUNDS) for _ in range(5)
    )
    report = report_of(recording)
    counted = sum(span["calls"] for span in report["spans"]) - 1
    print(f"under run, with its start: {CALLS / on:,.0f} calls a second")
    print(f"requests lost: {CALLS // 2 - counted}, events dropped: {report['dropped']}")


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        header(Path(name))
    print("demo --no-ui:", summary([seconds("demo", "--no-ui") for _ in range(9)], "s"))
    model = sys.argv[1] if sys.argv[1:] else SHARED / "onnxim" / "resnet18.onnx"
    print(
        "simulate --no-ui:", summary([seconds("simulate", model, "--no-ui") for _ in range(9)], "s")
    )
