"""The memory and time that it takes to import large traces, and how that grows with their size."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.harness import machine
from tests.support.commands import LIVEPROF
from tests.support.target import Target

LOAD = "import json, sys; json.load(open(sys.argv[1]))"


def write_chrome_trace(path, size):
    """A real trace, over and over."""
    with Target("training") as target:
        target("train_under_profiler", 20, str(path))
    events = [each for each in json.loads(path.read_text())["traceEvents"] if each["ph"] in "Xi"]
    length = max(each["ts"] for each in events) - min(each["ts"] for each in events) + 1000
    with path.open("w") as file:
        file.write('{"traceEvents": [')
        while file.tell() < size:
            file.write(json.dumps(events)[1:-1] + ",\n")
            for event in events:
                event["ts"] = round(event["ts"] + length, 3)
        file.write(json.dumps(events[0]) + "]}")


def write_dram_trace(path, size):
    with path.open("w") as file:
        for cycle in range(size // 24):
            file.write(
                f"{cycle * 7919 % 2**26 * 64:#010x} {('READ', 'WRITE')[cycle % 2]} {cycle}\n"
            )


def cost_of(*command):
    """Seconds, and megabytes at the peak."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def measure(name, write, size):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace")
        write(path, size // 10)
        tenth, _ = cost_of(*LIVEPROF, "report", path)
        write(path, size)
        seconds, megabytes = cost_of(*LIVEPROF, "report", path)
        print(f"{name}, {size / 1e6:.0f} MB: {seconds:.0f} s in {megabytes:.0f} MB")
        print(f"  {seconds / tenth:.1f} times as long as a tenth of it")
        if write is write_chrome_trace:
            loading, megabytes = cost_of(sys.executable, "-c", LOAD, path)
            print(
                f"  {seconds / loading:.1f} times json.load: {loading:.0f} s in {megabytes:.0f} MB"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the DRAM trace has a tenth")
    size = parser.parse_args().megabytes * 10**6
    print(machine())
    measure("torch.profiler", write_chrome_trace, size)
    measure("DRAMsim3", write_dram_trace, size // 10)
