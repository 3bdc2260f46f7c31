"""The results as CSV, and the verdict in words."""

from collections.abc import Iterator
from typing import TextIO

from liveprof.formats.csv_rows import write_rows
from liveprof.text import formatting
from liveprof.tuning.grid import largest_first
from liveprof.tuning.results import Row
from liveprof.tuning.sweep import Sweep
from liveprof.tuning.trial.workloads import filled

MAX_LISTED = 3


def write_csv(file: TextIO, sweep: Sweep) -> None:
    """The columns, the order and the megabytes of 2^20 are those of CTranslate2's script."""
    rows = sweep.results.rows
    columns = ("inter_threads", "intra_threads", sweep.workload.meter.unit, "memory_used (in MB)")
    write_rows(file, columns, (_cells(rows[pair]) for pair in largest_first(rows)))


def _cells(row: Row) -> tuple[object, ...]:
    if row.failure:
        return *row.pair, row.failure.mark, None
    return *row.pair, float(f"{row.throughput:.10g}"), row.memory >> 20


def figure(throughput: float) -> str:
    """A throughput under 100 keeps 3 significant digits, so that it can be compared."""
    return f"{throughput:.3g}" if throughput < 100 else formatting.number(throughput)


def rate(throughput: float, unit: str) -> str:
    return f"{figure(throughput)} {unit}" if "/" in unit else f"{unit} {figure(throughput)}"


def verdict(sweep: Sweep, *, is_finished: bool = True) -> Iterator[str]:
    """Yields the lines of the verdict, or none if no trial has succeeded."""
    results, limit = sweep.results, sweep.max_memory
    if not (ranked := results.ranked()):
        return
    if failed := [str(row.pair) for row in results.rows.values() if row.failure]:
        names = ", ".join(failed[:MAX_LISTED]) + ", …" * (len(failed) > MAX_LISTED)
        tried = formatting.counted(len(results.rows), "pair")
        yield f"{len(failed)} of {tried} failed or hung, and so went unranked: {names}."
    title = "Recommended" if is_finished else "Best so far"
    yield from _choice(title, "", results.contenders(), sweep)
    if limit is None:
        return
    if not (fitting := results.contenders(limit)):
        least = min(ranked, key=lambda row: row.memory)
        yield f"Nothing fits in {formatting.size(limit)}. The smallest is {least.pair}:"
        yield f"  {_figures(least, sweep)}"
    elif len(fitting) == 1 and fitting == results.contenders():
        yield f"{ranked[0].pair} is also the best under {formatting.size(limit)}."
    else:
        yield from _choice("Best", f" under {formatting.size(limit)}", fitting, sweep)


def _choice(title: str, condition: str, contenders: list[Row], sweep: Sweep) -> Iterator[str]:
    if len(contenders) == 1:
        yield f"{title}{condition}: {filled(sweep.workload.setting, contenders[0].pair)}"
        yield f"  {_figures(contenders[0], sweep)}"
        return
    yield f"No clear winner{condition}. These {len(contenders)} cannot be told apart:"
    for row in contenders[:MAX_LISTED]:
        yield f"  {filled(sweep.workload.setting, row.pair)}"
        yield f"    {_figures(row, sweep)}"
    if len(contenders) > MAX_LISTED:
        yield f"  And {len(contenders) - MAX_LISTED} more."


def _figures(row: Row, sweep: Sweep) -> str:
    text = f"{rate(row.throughput, sweep.workload.meter.unit)}, "
    runs, values = formatting.counted(len(row.runs), "run"), [run.throughput for run in row.runs]
    if len(values) > 1:
        runs += f", {figure(min(values))} to {figure(max(values))}"
    return f"{text}peak memory {formatting.size(row.memory)} ({runs})"
