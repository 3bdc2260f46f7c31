"""What the hooks add to a one-element add, beside what an empty callback adds."""

import statistics
import tempfile
from pathlib import Path

from tests.benchmarks.harness import machine, summary
from tests.support.commands import Recording
from tests.support.native import Compiler
from tests.support.target import Target

ROUNDS = 11
ADDS = 4000
REPEATS = 100
WARM_UP_ADDS = 200_000  # For the sampling of details to settle.


def nanoseconds_an_add(target):
    """The best of many short runs, since other work on the machine only ever adds time."""
    target("time_adds", WARM_UP_ADDS)
    return min(target("time_adds", ADDS) for _ in range(REPEATS))


def one_round(target, empty_callback):
    bare = nanoseconds_an_add(target)
    target("set_empty_callback", empty_callback, True)
    added = {"empty callback": nanoseconds_an_add(target) - bare}
    target("set_empty_callback", empty_callback, False)
    for name, flags in (("default", []), ("--exact", ["--exact"])):
        with Recording(target.pid, *flags) as recording:
            added[name] = nanoseconds_an_add(target) - bare
        assert recording.report["memory"][0]["allocations"] == WARM_UP_ADDS + ADDS * REPEATS
    return bare, added


def main():
    with tempfile.TemporaryDirectory() as folder, Target("adds") as target:
        empty_callback = str(Compiler(Path(folder))("empty_callback", "-shared", "-O2"))
        rounds = [one_round(target, empty_callback) for _ in range(ROUNDS)]
    print(machine())
    print("An add alone:", summary([bare for bare, _ in rounds], "ns", 0))
    for name in rounds[0][1]:
        print(f"Added by {name}:", summary([added[name] for _, added in rounds], "ns", 0))
    medians = {name: statistics.median(added[name] for _, added in rounds) for name in rounds[0][1]}
    for name in ("default", "--exact"):
        print(f"{name}: {medians[name] / medians['empty callback']:.2f} times the empty callback")


if __name__ == "__main__":
    main()
