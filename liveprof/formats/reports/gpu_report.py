"""The parts of the text and JSON reports that are about GPUs."""

import statistics
from collections.abc import Iterator
from typing import Any

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.gpus import GpuRow
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views import description
from liveprof.protocol.gpu import GpuState
from liveprof.text import formatting
from liveprof.text.text_table import table

ROWS_SHOWN = 64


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


def lines(snapshot: Snapshot) -> Iterator[str]:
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
