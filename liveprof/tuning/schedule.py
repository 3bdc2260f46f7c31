"""The order of the trials. Each choice rests on the results of those before it."""

from collections.abc import Iterator
from typing import NamedTuple

from liveprof.tuning.grid import Grid, Pair
from liveprof.tuning.results import Results

MAX_CONTENDERS = 4
MAX_RUNS = 5
MAX_ROUNDS = 6  # Two more than one pair needs, for one that comes to the front late.


class Turn(NamedTuple):
    pair: Pair
    stage: str
    number: int
    of: int
    counts: bool = True


def turns(grid: Grid, results: Results, max_memory: int | None) -> Iterator[Turn]:
    """The caller adds each outcome to `results` before it takes the next turn."""
    limits = list(dict.fromkeys([None, max_memory]))
    first_pass = grid.first_pass()
    yield Turn(first_pass[0], "warm-up", 1, 1, counts=False)
    yield from _stage("trial", first_pass)

    leaders = (row.pair for limit in limits for row in results.ranked(limit)[:1])
    nearby = dict.fromkeys(pair for leader in leaders for pair in grid.around(leader))
    yield from _stage("near the best", [pair for pair in nearby if pair not in results.rows])

    for number in range(1, MAX_ROUNDS + 1):
        pairs = sorted({pair for limit in limits for pair in _undecided(results, limit)})
        # Back and forth, so that a machine that warms up or gets busy favours none.
        yield from _stage(f"rematch {number}", pairs[::-1] if number % 2 else pairs)


def _undecided(results: Results, max_memory: int | None) -> list[Pair]:
    rows = results.contenders(max_memory)[:MAX_CONTENDERS]
    return [row.pair for row in rows if len(rows) > 1 and len(row.runs) < MAX_RUNS]


def _stage(name: str, pairs: list[Pair]) -> Iterator[Turn]:
    return (Turn(pair, name, number, len(pairs)) for number, pair in enumerate(pairs, 1))
