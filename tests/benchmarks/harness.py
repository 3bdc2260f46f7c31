import os
import platform
import statistics
from pathlib import Path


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


def mean_with_interval(fractions):
    """The interval is Student's, at 95%."""
    freedom = len(fractions) - 1
    # This series is within 3% of the true quantile from 3 degrees of freedom on.
    quantile = 1.96 + 2.37 / freedom + 3.6 / freedom**2
    error = quantile * statistics.stdev(fractions) / len(fractions) ** 0.5
    return f"{statistics.mean(fractions) * 100:+.2f} ± {error * 100:.2f}%"
