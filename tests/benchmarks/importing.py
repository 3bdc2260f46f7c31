"""The memory and time that it takes to import a gigabyte of `torch.profiler`'s trace."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks.harness import machine
from tests.support.commands import LIVEPROF
from tests.support.target import Target

SIZE = 10**9


def write_large_trace(path):
    """A real trace, over and over."""
    with Target("training") as target:
        target("train_under_profiler", 20, str(path))
    events = [each for each in json.loads(path.read_text())["traceEvents"] if each["ph"] in "Xi"]
    length = max(each["ts"] for each in events) - min(each["ts"] for each in events) + 1000
    with path.open("w") as file:
        file.write('{"traceEvents": [')
        while file.tell() < SIZE:
            file.write(json.dumps(events)[1:-1] + ",\n")
            for event in events:
                event["ts"] = round(event["ts"] + length, 3)
        file.write(json.dumps(events[0]) + "]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_large_trace(path := Path(folder, "trace.json"))
        started = time.perf_counter()
        process = subprocess.Popen([*LIVEPROF, "report", path], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(machine())
    print(f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB at peak, {time.perf_counter() - started:.0f} s")
