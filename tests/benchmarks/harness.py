import ctypes
import os
import platform
import shutil
import statistics
import sys
import time
from pathlib import Path

PY_SPY = shutil.which("py-spy", path=Path(sys.executable).parent)


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return f"{cpu}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}"


def summary(values, unit, digits=2):
    low, median, high = statistics.quantiles(values, n=4)
    return (
        f"median {median:.{digits}f} {unit}, quartiles {low:.{digits}f} to {high:.{digits}f}, "
        f"largest {max(values):.{digits}f}, of {len(values)}"
    )


def mean_and_error(values):
    """The error is half of Student's interval, at 95%."""
    freedom = len(values) - 1
    # This series is within 3% of the true quantile from 3 degrees of freedom on.
    quantile = 1.96 + 2.37 / freedom + 3.6 / freedom**2
    return statistics.mean(values), quantile * statistics.stdev(values) / len(values) ** 0.5


def mean_with_interval(fractions):
    mean, error = mean_and_error(fractions)
    return f"{mean * 100:+.2f} ± {error * 100:.2f}%"


def cpu_seconds(pid):
    """Of all its threads, from its CPU clock. `/proc/PID/stat` is only good to 10 ms."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)
