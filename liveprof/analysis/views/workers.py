"""Processes as the workers of one job: what to call each, and the figures that set them apart."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin, Period, sum_known
from liveprof.analysis.model.rows.kernels import is_collective_kernel
from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot, Snapshot
from liveprof.protocol.clock import SECOND

# Gloo's ops last until all ranks have arrived. NCCL's ops do not, but its kernels do.
_WAITING = re.compile(r"gloo:|mpi:")
_COLLECTIVE = re.compile(r"gloo:|mpi:|nccl:|c10d::|_c10d_functional::|record_param_comms")
_TITLE = re.compile(r"\w+::(\S{1,24})")  # As vLLM, SGLang and Ray name their processes.


class WorkerRow(NamedTuple):
    origin: Origin
    label: str
    process: ProcessSnapshot
    is_a_rank: bool
    step: float | None
    computing: float | None  # These two are shares of the time.
    waiting: float | None
    cpu: float | None
    tensor_bytes: float | None


def _by_pid(processes: Sequence[ProcessSnapshot]) -> dict[tuple[str, int], ProcessSnapshot]:
    return {(each.definition.host, each.origin.pid): each for each in processes}


def _is_a_rank(process: ProcessSnapshot, by_pid: dict[tuple[str, int], ProcessSnapshot]) -> bool:
    """A rank's children inherit its environment, and with it its number."""
    definition = process.definition
    parent = by_pid.get((definition.host, definition.parent)) if definition.parent else None
    is_inherited = parent is not None and parent.definition.rank == definition.rank
    return definition.rank is not None and process.loader is None and not is_inherited


def labels_of(processes: Sequence[ProcessSnapshot]) -> dict[int, str]:
    by_pid = _by_pid(processes)
    parents = {(each.definition.host, each.definition.parent) for each in processes}

    def label(process: ProcessSnapshot) -> str:
        host, rank = process.definition.host, process.definition.rank
        if process.retired:
            return f"{process.retired:,} earlier" + " loaders" * (
                process.retired_loaders == process.retired
            )
        if process.loader is not None:
            return f"loader {'' if rank is None else f'{rank}.'}{process.loader}"
        if rank is not None:
            return f"rank {rank}" if _is_a_rank(process, by_pid) else f"helper {rank}"
        if title := _TITLE.match(process.definition.command):
            return title[1]
        if (host, process.origin.pid) in parents:
            return "main" if process.metrics[Period.TOTAL].ops else "launcher"
        return f"pid {process.origin.pid}"

    return {each.origin.source: label(each) for each in processes}


def ranks_of(snapshot: Snapshot) -> dict[int, ProcessSnapshot]:
    """By their numbers. Of a rank that was restarted, the latest."""
    by_pid = _by_pid(snapshot.processes)
    ranks = (each for each in snapshot.processes if _is_a_rank(each, by_pid))
    return {each.definition.rank or 0: each for each in sorted(ranks, key=lambda each: each.time)}


def descendants_of(process: ProcessSnapshot, snapshot: Snapshot) -> list[ProcessSnapshot]:
    """Children and grandchildren, since a fork server may stand between it and its loaders."""
    living = [
        each
        for each in snapshot.processes
        if each.definition.host == process.definition.host and not has_ended_before(each, process)
    ]
    found = []
    for child in (each for each in living if each.definition.parent == process.origin.pid):
        found += [child, *(each for each in living if each.definition.parent == child.origin.pid)]
    return found


def has_ended_before(one: ProcessSnapshot, other: ProcessSnapshot) -> bool:
    """At the end of a run, all its processes end at about the same time."""
    return one.ending == "exit" and (not other.ending or one.time < other.time - 2 * SECOND)


def worker_rows(snapshot: Snapshot, period: Period) -> list[WorkerRow]:
    """The ranks first, in order."""
    by_pid = _by_pid(snapshot.processes)
    rows = [
        _row(each, snapshot.labels.get(each.origin.source, ""), _is_a_rank(each, by_pid), period)
        for each in snapshot.processes
    ]
    return sorted(
        rows,
        key=lambda row: (
            bool(row.process.ending),
            not row.is_a_rank,
            row.process.definition.rank or 0,
        ),
    )


def is_waiting(op: OpRow) -> bool:
    return bool(_WAITING.match(op.name)) if op.device == "cpu" else is_collective_kernel(op.name)


def _row(process: ProcessSnapshot, label: str, is_a_rank: bool, period: Period) -> WorkerRow:
    metrics = process.metrics[period]
    waits = [op.total_time for op in metrics.ops if is_waiting(op)]
    own = (op for op in metrics.ops if not is_waiting(op) and not _COLLECTIVE.match(op.name))
    on_host, on_gpu = 0, 0
    for op in own:
        on_host, on_gpu = (
            (on_host + op.self_time, on_gpu)
            if op.device == "cpu"
            else (on_host, on_gpu + op.self_time)
        )
    return WorkerRow(
        origin=process.origin,
        label=label,
        process=process,
        is_a_rank=is_a_rank,
        step=_step_time(metrics),
        computing=(on_gpu or on_host) / metrics.hooked if metrics.hooked and metrics.ops else None,
        waiting=min(sum(waits) / metrics.hooked, 1.0) if waits and metrics.hooked else None,
        cpu=metrics.cpu,
        tensor_bytes=sum_known(
            row.pool.allocated if row.pool else row.live_bytes for row in metrics.memory
        ),
    )


def _step_time(metrics: Metrics) -> float | None:
    """Of its own steps, or else from how often its optimizer steps."""
    if metrics.step:
        return metrics.step.span.times.p50
    rates = (op.rate for op in metrics.ops if op.name.startswith("Optimizer.step#") and op.rate)
    return SECOND / rate if (rate := min(rates, default=0)) else None
