"""What a span costs while nothing is collecting, beside an empty context manager."""

import timeit
from contextlib import nullcontext

from liveprof import span
from tests.benchmarks.harness import machine


class Empty:
    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        pass


STATEMENTS = {name: f"with {name}: pass" for name in ('span("name")', "nullcontext()", "Empty()")}
NAMES = {"span": span, "nullcontext": nullcontext, "Empty": Empty}
CALLS = 20_000

if __name__ == "__main__":
    rounds = [
        {
            name: timeit.timeit(code, globals=NAMES, number=CALLS)
            for name, code in STATEMENTS.items()
        }
        for _ in range(60)
    ]
    best = {name: min(each[name] for each in rounds) / CALLS * 1e9 for name in STATEMENTS}
    print(machine())
    ours = best['span("name")']
    for name, nanoseconds in best.items():
        print(f"{name}: {nanoseconds:.0f} ns; a span takes {ours / nanoseconds:.2f} times that")
