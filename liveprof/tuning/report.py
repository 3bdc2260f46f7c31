"""The results as CSV, and the verdict in words."""

from collections.abc import Iterator
from typing import TextIO

from liveprof.analysis import words
from liveprof.formats.csv_rows import write_rows
from liveprof.tuning.grid import largest_first
from liveprof.tuning.results import MIN_RUNS, Row
from liveprof.tuning.sweep import Sweep
from liveprof.tuning.workloads import filled

MAX_TIES = 3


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
    """Small ones keep enough digits to be compared."""
    return f"{throughput:.3g}" if throughput < 100 else words.number(throughput)


def rate(throughput: float, unit: str) -> str:
    return f"{figure(throughput)} {unit}" if "/" in unit else f"{unit} {figure(throughput)}"


def verdict(sweep: Sweep) -> Iterator[str]:
    """Nothing, if no trial has succeeded."""
    results, limit = sweep.results, sweep.max_memory
    if not (ranked := results.ranked()):
        return
    if failed := len(results.rows) - len(ranked):
        yield f"{failed} of {words.counted(len(results.rows), 'pair')} failed or hung."
    yield from _choice("Recommended", results.contenders(), sweep)
    if limit is None:
        return
    if not (fitting := results.contenders(limit)):
        least = min(ranked, key=lambda row: row.memory)
        yield f"Nothing fits in {words.size(limit)}. The smallest is {least.pair}:"
        yield f"  {_figures(least, sweep)}"
    elif fitting[0] is ranked[0]:
        yield f"{ranked[0].pair} is also the best under {words.size(limit)}."
    else:
        yield from _choice(f"Best under {words.size(limit)}", fitting, sweep)


def _choice(title: str, contenders: list[Row], sweep: Sweep) -> Iterator[str]:
    best, *ties = contenders
    yield f"{title}: {filled(sweep.workload.setting, best.pair)}"
    yield f"  {_figures(best, sweep)}"
    for row in ties[:MAX_TIES]:
        yield f"  It cannot be told apart from {row.pair}: {_figures(row, sweep, is_brief=True)}"
    if len(ties) > MAX_TIES:
        yield f"  Nor from {len(ties) - MAX_TIES} more."


def _figures(row: Row, sweep: Sweep, *, is_brief: bool = False) -> str:
    text = f"{rate(row.throughput, sweep.workload.meter.unit)}, "
    if is_brief:
        return text + words.size(row.memory)
    runs, values = words.counted(len(row.runs), "run"), [run.throughput for run in row.runs]
    if len(values) >= MIN_RUNS:
        runs += f", {figure(min(values))} to {figure(max(values))}"
    return f"{text}peak memory {words.size(row.memory)} ({runs})"
