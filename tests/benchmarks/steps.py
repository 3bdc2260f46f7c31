"""Phases beside the program's own clock, FLOPs beside PyTorch's counter, `diff` as a gate, and
what respawned loaders cost: `phases`, `flops`, `gate` or `loaders`. With none, all four."""

import argparse
import contextlib
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from tests.benchmarks.harness import machine, mean_with_interval
from tests.support.commands import Recording
from tests.support.files import command
from tests.support.target import Target
from tests.support.watching import Watching


def phases(target):
    for name, arguments in {
        "plain": (1,),
        "accumulated": (3,),
        "closure": (1, 0.002, True),
    }.items():
        target.send("train", 240 // arguments[0], *arguments)
        with Watching(target.pid, budget=1) as watching:
            time.sleep(10)
            found = watching.report["steps"][0]["phases"]
        worst = max(abs(found[phase] - share) for phase, share in target.answer().items())
        print(f"{name}: phases differ by up to {100 * worst:.1f} points", flush=True)


def flops(target):
    for model in ("transformer", "resnet", "gpt2", "resnet50"):
        expected = target("count_flops", model)
        line = f"{model}, {expected / 1e9:.1f} GFLOP a pass:"
        for name, options, seconds in (("default", {"budget": 1}, 15), ("exact", {}, 3)):
            with Watching(target.pid, **options) as watching:
                passes, deadline = 0, time.monotonic() + seconds
                while time.monotonic() < deadline:
                    target("run_passes", 2)
                    passes += 2
            found = sum(op["flops"] or 0 for op in watching.report["ops"])
            line += f" {name} {found / passes / expected - 1:+.2%}"
        print(line, flush=True)


def gate(_):
    """Each run is a new process."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(21)]
        for path in paths:
            with Target("stepping") as target:
                target("train", 3)
                target.send("train", 10**6)
                with Recording(target.pid, "--budget", 1) as recording:
                    time.sleep(4)
            path.write_bytes(recording.path.read_bytes())
        results = [command("diff", *pair, "--fail-over", 10) for pair in pairwise(paths)]
    print(f"{sum(each.returncode == 0 for each in results)} of {len(results)} equal runs pass")
    print(*(each.stderr for each in results), sep="", end="", flush=True)


def loaders(target):
    def time_epochs(is_watched):
        with Recording(target.pid, "--budget", 1) if is_watched else contextlib.nullcontext():
            time.sleep(2 * is_watched)
            began = time.perf_counter()
            target("train_epochs", 4)
            return time.perf_counter() - began

    ratios = [time_epochs(True) / time_epochs(False) - 1 for _ in range(8)]
    print(f"epochs with new loaders take {mean_with_interval(ratios)} longer", flush=True)


def main():
    benchmarks = {each.__name__: each for each in (phases, flops, gate, loaders)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    print(machine())
    for name in parser.parse_args().names:
        with Target("stepping") as target:
            target("train", 3)
            benchmarks[name](target)


if __name__ == "__main__":
    main()
