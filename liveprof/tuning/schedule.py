"""The order of the trials. Each choice rests on the results of those before it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from liveprof.tuning.grid import Grid, Pair
from liveprof.tuning.results import Results

MAX_CONTENDERS = 4
MAX_RUNS = 5
MAX_ROUNDS = 8  # This is twice what one pair needs, to allow for one that takes the lead late.


class Turn(NamedTuple):
    pair: Pair
    stage: str
    number: int
    of: int
    counts: bool = True  # If false, the trial is not ranked, so the meter may use every hook.


def turns(
    grid: Grid,
    results: Results,
    max_memory: int | None,
    wants_check: Callable[[Pair], bool],
) -> Iterator[Turn]:
    """The caller adds each outcome to `results` before it takes the next turn."""
    limits = list(dict.fromkeys([None, max_memory]))
    first_pass = grid.first_pass()
    yield Turn(first_pass[0], "warm-up", 1, 1, counts=False)
    # Work that depends on a count differs the most between the extremes.
    extremes = [max(first_pass, key=lambda pair: (pair.inter, -pair.intra)), Pair(1, 1)]
    yield from _checks([pair for pair in extremes if pair != first_pass[0]], wants_check)
    yield from _stage("trial", first_pass)

    leaders = (row.pair for limit in limits for row in results.ranked(limit)[:1])
    nearby = dict.fromkeys(pair for leader in leaders for pair in grid.around(leader))
    yield from _stage("near the best", [pair for pair in nearby if pair not in results.rows])

    for number in range(1, MAX_ROUNDS + 1):
        pairs = sorted({pair for limit in limits for pair in _undecided(results, limit)})
        # The order alternates, so that a machine that warms up or gets busy favours no pair.
        yield from _stage(f"rematch {number}", pairs[::-1] if number % 2 else pairs)

    if len(results.ranked()) > 1:
        winners = (row.pair for limit in limits for row in results.ranked(limit)[:1])
        yield from _checks(list(winners), wants_check)


def _checks(pairs: list[Pair], wants_check: Callable[[Pair], bool]) -> Iterator[Turn]:
    for pair in filter(wants_check, dict.fromkeys(pairs)):
        yield Turn(pair, "check of the work", 1, 1, counts=False)


def _undecided(results: Results, max_memory: int | None) -> list[Pair]:
    """One run settles nothing near the top: any run can be held up by something else."""
    ranked, contenders = results.ranked(max_memory), results.contenders(max_memory)
    if len(ranked) < 2:
        return []
    rows = [row for row in (*ranked[:MAX_CONTENDERS], *contenders) if len(row.runs) < 2]
    if len(contenders) > 1:
        rows += (row for row in contenders[:MAX_CONTENDERS] if len(row.runs) < MAX_RUNS)
    return [row.pair for row in rows]


def _stage(name: str, pairs: list[Pair]) -> Iterator[Turn]:
    return (Turn(pair, name, number, len(pairs)) for number, pair in enumerate(pairs, 1))
