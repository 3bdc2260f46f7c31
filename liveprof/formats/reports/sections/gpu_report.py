"""The parts of the text and JSON reports that are about GPUs."""

import statistics
from collections.abc import Iterator
from typing import Any

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot, Snapshot
from liveprof.analysis.steps import gpu_gaps
from liveprof.analysis.views import description
from liveprof.analysis.views.gpu_memory import gpu_memory_of
from liveprof.formats.reports.sections.stack_report import place_record
from liveprof.protocol.events.gpu import GpuState, MemoryPool
from liveprof.text import formatting
from liveprof.text.text_table import Line, table

ROWS_SHOWN, LAUNCHES_SHOWN = 64, 10


def mean(row: GpuRow, level: str, divisor: int = 1) -> float | None:
    values = row.histories[Period.TOTAL].get(level)
    return statistics.fmean(values) / divisor if values else None


def records(snapshot: Snapshot) -> list[dict[str, Any]]:
    return [_record(row, snapshot) for row in snapshot.gpus or _unread(snapshot)]


def _unread(snapshot: Snapshot) -> Iterator[GpuRow]:
    """Those that a trace or the driver's files name, with no figures."""
    for process in [description.main_process(snapshot)] if snapshot.processes else ():
        for index, gpu in enumerate(process.gpus):
            state = GpuState(gpu.uuid or "", str(index), gpu.name, memory_total=gpu.memory)
            yield GpuRow(process.origin, state, (), {Period.TOTAL: {}})


def _record(row: GpuRow, snapshot: Snapshot) -> dict[str, Any]:
    latest = row.state._asdict()
    return {
        "host": snapshot.process(row.origin).definition.host,
        **{name: latest.pop(name) or None for name in ("uuid", "label", "name", "problem")},
        "utilization": mean(row, "utilization", 100),
        "power_watts": mean(row, "power"),
        "throttled": mean(row, "throttled", 100),
        **{name: latest[name] for name in ("memory_used", "memory_total")},
        "is_target": row.is_ours,
        "cuda_names": row.cuda_names,
        "latest": latest,
        "users": [
            {
                "pid": user.pid if user.is_local else None,
                "host_pid": user.pid,
                "is_target": user in row.our_users if user.is_local else None,
                **{name: getattr(user, name) for name in ("name", "memory", "utilization")},
            }
            for user in row.users
        ],
    }


def lines(snapshot: Snapshot) -> Iterator[Line]:
    rows = [
        (
            f"{row.state.label}{'*' * row.is_ours}",
            row.state.name,
            formatting.percent(mean(row, "utilization", 100)),
            formatting.in_unit(mean(row, "power"), "W"),
            formatting.percent(mean(row, "throttled", 100)),
            *map(formatting.size, (row.state.memory_used, row.state.memory_total, row.our_memory)),
            row.state.problem or formatting.UNKNOWN,
        )
        for row in snapshot.gpus
    ]
    title = "GPUs, on average, with their last memory; * is in use by the target"
    columns = "<gpu <name >busy >power >throttled >used >of >target's <problem"
    yield from table(title, columns, rows, ROWS_SHOWN)


def time_records(metrics: Metrics) -> Iterator[dict[str, Any]]:
    for row in metrics.gpu_times:
        causes = [
            {"cause": each.cause.value, "share": each.share, **place_record(each.place)}
            for each in gpu_gaps.causes_of(metrics, row)
        ]
        yield {
            **row.origin._asdict(),
            "device": row.device,
            "span": row.duration,
            "busy": row.busy,
            "idle": row.idle,
            "communicating": row.communicating,
            "overlap": row.overlap,
            "idle_causes": None if row.long_gaps is None else causes,
        }


def launch_records(metrics: Metrics) -> Iterator[dict[str, Any]]:
    for op, line, time in metrics.launches:
        yield {**metrics.origin._asdict(), "op": op, "gpu_total": time, **place_record(line)}


def memory_records(process: ProcessSnapshot, snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    for row in gpu_memory_of(process, snapshot.gpus):
        yield {
            **process.origin._asdict(),
            "device": row.device,
            **{name: getattr(row.pool, name, None) for name in MemoryPool._fields[1:]},
            "process_bytes": row.own,
            "other_processes_bytes": row.of_others,
            "total_bytes": row.gpu and row.gpu.state.memory_total,
        }


def time_lines(metrics: Metrics) -> Iterator[Line]:
    for row in metrics.gpu_times:
        causes = [
            (
                each.cause.value,
                formatting.percent(each.share),
                formatting.place(each.place) if each.place else formatting.UNKNOWN,
            )
            for each in gpu_gaps.causes_of(metrics, row)
        ]
        title = f"{row.device} was idle {formatting.percent(row.idle)} of the "
        title += f"{formatting.duration(row.duration)} from its first kernel to its last"
        yield from (
            table(title, "<cause >of-the-time <where", causes, len(causes))
            if causes
            else ("", title)
        )
        if row.communicating:
            yield (
                f"  It ran collectives for {formatting.percent(row.communicating / row.duration)} "
                f"of the time, and computed during {formatting.percent(row.overlap)} of that."
            )
    launches = [
        (each.op, formatting.duration(each.time), formatting.place(each.line))
        for each in metrics.launches
    ]
    yield from table(
        "Graphs, and launches outside ops", "<call >gpu <line", launches, LAUNCHES_SHOWN
    )


def failure_lines(process: ProcessSnapshot) -> Iterator[Line]:
    for failure in process.out_of_memory[-1:]:
        owners = [(path, formatting.size(size)) for path, size in failure.owners]
        age = formatting.duration(failure.age_of_owners)
        title = f"Who kept {failure.device}, {age} before it ran out"
        yield from table(title, "<owner >bytes", owners, len(owners))
        holders = [
            (formatting.site(*each[:2]), formatting.size(each.bytes), f"{each.tensors:,}")
            for each in failure.holders
        ]
        title = f"Largest holders when {failure.device} ran out of memory"
        yield from table(title, "<op >live >tensors", holders, len(holders))
