"""What the simulators' header costs and carries, and how long the built-in simulator takes."""

import asyncio
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from liveprof import shim
from liveprof.formats import input_file
from liveprof.formats.progress import quietly
from liveprof.monitor.recording.player import Player
from liveprof.tui.app import LiveprofApp
from liveprof.tui.feeds.replay import ReplayFeed
from tests.benchmarks.harness import machine, summary
from tests.support import native
from tests.support.commands import liveprof
from tests.support.files import SHARED, report_of

REQUESTS = 10_000_000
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


def exact(folder):
    """10 million requests at random times, over 32 channels and 200 tensors."""
    program, recording = folder / "busy", folder / "busy.mcap"
    source, flags = (
        native.source_of("busy_simulator.c"),
        ["-O2", "-I", shim.SIMULATOR_HEADER.parent],
    )
    subprocess.run(["gcc", *flags, source, "-ldl", "-o", program], check=True)
    for flag, pace in (("--exact", 2 * 10**6), ("--exact", 10**9), ("--lossless", 10**9)):
        finished = liveprof("run", flag, "--force", "-o", recording, "--", program, REQUESTS, pace)
        lost = report_of(recording)["processes"][0]["requests_lost"]
        print(
            f"{flag}: {REQUESTS / float(finished.stdout):,.0f} requests a second, {lost:,} pushes "
            f"and pops lost, {recording.stat().st_size / REQUESTS:.1f} bytes a request"
        )


def zooming(folder):
    """On the last recording of `exact`."""
    recording = folder / "busy.mcap"
    with input_file.opened(recording, quietly, None) as reader:
        (player := Player(reader)).go_to(player.whole.end)
        times = asyncio.run(_time_keys(LiveprofApp(ReplayFeed(player))))
    print(f"a zoom or a pan: {summary(times, 'ms')}, at most {max(times):.0f} ms")
    print(f"the most memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


async def _time_keys(app):
    times = []
    async with app.run_test(size=(160, 45)) as pilot:
        await pilot.press("a", "a", "a")
        for key in ["plus", "a", "d", "d"] * 22 + ["minus", "a"] * 22:
            start = time.thread_time()
            await pilot.press(key)
            times.append((time.thread_time() - start) * 1000)
    return times


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        for benchmark in (header, exact, zooming):
            benchmark(Path(name))
    print("demo --no-ui:", summary([seconds("demo", "--no-ui") for _ in range(9)], "s"))
    model = sys.argv[1] if sys.argv[1:] else SHARED / "onnxim" / "resnet18.onnx"
    print(
        "simulate --no-ui:", summary([seconds("simulate", model, "--no-ui") for _ in range(9)], "s")
    )
