"""A made-up night of 8 hours in 20 parts: the 3 episodes in its report, and what that costs."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.harness import machine
from tests.support.commands import LIVEPROF
from tests.support.made_up import night
from tests.support.made_up.night import SECOND

HOUR, SECONDS_A_PART = 3600, 1441
SLOW = (range(2000, 2040), range(12_900, 14_000), range(25_000, 25_015))


def measured_report(path):
    """With its seconds of CPU time, and its peak memory in MiB."""
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen([*LIVEPROF, "report", path, "--format", "json"], stdout=output)
        usage = os.wait4(child.pid, 0)[2]
        output.seek(0)
        return json.load(output), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(hours, has_episodes):
    with tempfile.TemporaryDirectory() as folder:
        stream, path = night.batches(hours * HOUR, SLOW), Path(folder, "night.mcap")
        parts = night.record(path, stream, SECONDS_A_PART, has_episodes=has_episodes)
        report, seconds, memory = measured_report(folder)
    starts = sorted(each["start"] / SECOND for each in report["findings"])
    expected = [each.start for each in SLOW if each.start < hours * HOUR]
    errors = [round(min(abs(start - each) for each in starts), 1) for start in expected]
    print(
        f"  {hours} h in {len(parts)} parts: {seconds:.1f} s, {memory:.0f} MiB; {len(starts)} "
        f"findings for {len(expected)} episodes, whose starts are off by {errors} s",
        flush=True,
    )
    return seconds, memory


def main():
    print(machine())
    for has_episodes in (True, False):
        print("As a recorder writes it:" if has_episodes else "With no episodes noted:")
        short, long = (measure(hours, has_episodes) for hours in (1, 8))
        print(f"  {long[0] / short[0]:.1f} times the time, {long[1] / short[1]:.2f} the memory")


if __name__ == "__main__":
    main()
