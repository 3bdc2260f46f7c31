import os
import platform
import random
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


def median_with_interval(fractions):
    """The interval is a bootstrap's, at 95%."""
    generator = random.Random(0)
    draws = (generator.choices(fractions, k=len(fractions)) for _ in range(1000))
    medians = sorted(map(statistics.median, draws))
    return f"{statistics.median(fractions):+.1%} ({medians[25]:+.1%} to {medians[-25]:+.1%})"
