"""The tables of GPUs, of who uses them, and of their kernels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from liveprof.analysis.model.snapshot import GpuRow, OpRow
from liveprof.analysis.views import pooling
from liveprof.protocol.gpu import GpuUser
from liveprof.text import formatting
from liveprof.tui.tabs.ops import op_tables
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.baseline import Change, by_points
from liveprof.tui.widgets.columns import Column, device_column, figure_column, name_column
from liveprof.tui.widgets.page import facts, heading, section
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, shorten, wrapped

_HISTORY_LABELS = 24
_UNITS = {"memory": "MiB", "power": "W", "temperature": "°C", "clock": "MHz", "PCIe": "MiB/s"}


class UserRow(NamedTuple):
    gpu: GpuRow
    user: GpuUser


def _memory(row: GpuRow, _: int) -> Line:
    used, total = row.state.memory_used, row.state.memory_total
    if used is None or total is None:
        return [Fragment(formatting.UNKNOWN)]
    return [Fragment(f"{used / 2**30:.1f}"), Fragment(f"/{total / 2**30:.0f}", "muted")]


def _name(row: GpuRow, width: int) -> Line:
    name = row.state.name.removeprefix("NVIDIA ")
    name = name[name.find("MIG") :] if "." in row.state.label and "MIG" in name else name
    return [Fragment(name, "strong" if row.is_ours else "plain")]


def _condition(row: GpuRow, width: int) -> Line:
    state = row.state
    text = state.problem or formatting.throttles(state)
    return [
        Fragment(f" {text}", "bad" if state.problem else "warn" if state.throttles else "muted")
    ]


def _load(row: GpuRow, width: int) -> Line:
    return charts.load_bar(row.state.utilization, None, None, width)


def _trend(row: GpuRow, width: int) -> Line:
    values = next(iter(row.histories.values())).get("utilization", ())
    return [Fragment(charts.area(values, width, 1, 100 * 8 / 7)[0], "muted")]


def _figure(
    title: str, width: int, field: str, in_words: Callable[..., str], meaning: str, rank: int = 0
) -> Column[GpuRow]:
    return figure_column(
        title,
        width,
        lambda row: getattr(row.state, field),
        in_words,
        meaning,
        dispensable=rank,
        is_optional=field.endswith("activity"),
    )


def _unit(unit: str) -> Callable[[float | None], str]:
    return lambda value: formatting.in_unit(value, unit)


def _history(level: str, values: Sequence[float], width: int) -> Line:
    room, unit = max(width - _HISTORY_LABELS, 1), _UNITS.get(level, "%")
    top = 100 if unit == "%" else max(values)
    chart = charts.area(charts.squeezed(values, room), room, 1, top * 8 / 7)[0]
    latest = formatting.in_unit(values[-1], unit)
    return [Fragment(f"{level:<12}", "muted"), Fragment(f"{latest:>11} "), Fragment(chart, "chart")]


def _gpu_page(row: GpuRow, view: View, width: int) -> list[Line]:
    state, unit = row.state, formatting.in_unit
    target = (
        f"{formatting.size(row.our_memory)}, and "
        f"{formatting.percent(row.our_utilization)} of the time"
    )
    clocks = (state.sm_clock, state.max_sm_clock, state.memory_clock)
    clock, highest, memory_clock = map(_unit("MHz"), clocks)
    sent, received = map(formatting.size_rate, (state.pcie_sent, state.pcie_received))
    summary = [
        ("problem", state.problem),
        ("UUID", state.uuid),
        ("host", row.host),
        ("CUDA's name", ", ".join(row.cuda_names) or None),
        (
            "memory",
            f"{formatting.size(state.memory_used)} of {formatting.size(state.memory_total)}",
        ),
        ("target's", target if row.is_ours else None),
        ("power", f"{unit(state.watts, 'W')} of {unit(state.watts_limit, 'W')}"),
        ("heat", f"{unit(state.temperature, '°C')}; memory {unit(state.memory_temperature, '°C')}"),
        (
            "clock",
            f"{clock} of {highest}; memory {memory_clock}",
        ),
        ("throttled", formatting.throttles(state)),
        (
            "PCIe",
            f"sends {sent}, gets {received}",
        ),
    ]
    histories = row.histories[view.period]
    return [
        *wrapped(f"GPU {state.label}: {state.name}", width, "strong"),
        *facts(summary, width),
        *(heading("Over time") if histories else ()),
        *(_history(level, values, width) for level, values in histories.items() if values),
        *section("Processes", USERS.columns, [UserRow(row, each) for each in row.users], width),
    ]


GPUS: TableSpec[GpuRow] = TableSpec(
    title=lambda _: "GPUs",
    rows=lambda view: view.snapshot.gpus,
    columns=[
        name_column(
            "gpu",
            4,
            lambda row: row.state.label + "*" * row.is_ours,
            "NVML's index, as in nvidia-smi, and a MIG instance's slot. * is in use by the target.",
        ),
        Column(
            "host",
            8,
            lambda row, _: [Fragment(row.host)],
            widest=16,
            is_telling=lambda rows: len({row.host for row in rows}) > 1,
        ),
        Column("name", 11, _name, text=lambda row: row.state.name, widest=24),
        Column("", 5, _load, widest=12, dispensable=1),
        _figure(
            "busy", 5, "utilization", formatting.percent, "The share of time with a kernel running."
        ),
        Column(
            "GiB",
            8,
            _memory,
            "Memory used, and all.",
            lambda row: -(row.state.memory_used or 0),
            align_right=True,
        ),
        figure_column(
            "target's",
            9,
            lambda row: row.our_memory,
            formatting.size,
            "Its memory. Unknown inside a container, where the driver's pids are the host's.",
            dispensable=2,
        ),
        _figure("power", 6, "watts", _unit("W"), "As it is drawn now."),
        _figure("heat", 6, "temperature", _unit("°C"), "Of its chip."),
        _figure("MHz", 6, "sm_clock", formatting.number, "The clock of its SMs.", 3),
        _figure(
            "SMs", 5, "sm_activity", formatting.percent, "The share of its SMs that were busy.", 4
        ),
        _figure("tensor", 6, "tensor_activity", formatting.percent, "Time in the tensor cores.", 5),
        _figure("DRAM", 5, "dram_activity", formatting.percent, "Of its memory's bandwidth.", 6),
        _figure("PCIe in", 11, "pcie_received", formatting.size_rate, "From the host.", 8),
        _figure("PCIe out", 11, "pcie_sent", formatting.size_rate, "To the host.", 9),
        Column(" throttled", 11, _condition, "Why its clock is being held down.", widest=30),
        Column("trend", 10, _trend, "How busy it has been.", widest=30, dispensable=7),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.state.uuid,
    details=_gpu_page,
    change=Change(lambda row: row.state.utilization, by_points, "In busy."),
    when_empty=lambda _: "There is no reading of any GPU.",
    names_workers=False,
)

# With none of its own, all: it may be about to take one.
OUR_GPUS = replace(
    GPUS, rows=lambda view: [row for row in view.snapshot.gpus if row.is_ours] or view.snapshot.gpus
)


def _who(row: UserRow) -> str:
    if not row.user.is_local:
        return f"pid {row.user.pid} on the host"
    return f"{row.user.pid}{'*' * (row.user in row.gpu.our_users)} {row.user.name or ''}"


USERS: TableSpec[UserRow] = TableSpec(
    title=lambda _: "Processes on GPUs",
    rows=lambda view: [UserRow(row, user) for row in view.snapshot.gpus for user in row.users],
    columns=[
        name_column("gpu", 4, lambda row: row.gpu.state.label),
        name_column("process", 12, _who, "* is the target.", widest=40),
        figure_column("memory", 8, lambda row: row.user.memory, formatting.size, "On the GPU."),
        figure_column(
            "busy", 5, lambda row: row.user.utilization, formatting.percent, dispensable=1
        ),
    ],
    origin=lambda row: row.gpu.origin,
    identity=lambda row: row.user[:2],
    details=lambda row, view, width: _gpu_page(row.gpu, view, width),
    when_empty=lambda _: "The driver lists none.",
    names_workers=False,
)


def kernels_in(view: View) -> list[OpRow]:
    """With the copies, whose share is of no kernel's time."""
    copies = view.rows(lambda metrics: (span for span in metrics.spans if span.kind == "copy"))
    return [op for op in view.ops if op.device != "cpu"] + [s.times for s in pooling.spans(copies)]


def _kernels_title(view: View) -> str:
    busy = view.rows(lambda metrics: metrics.gpu_busy)
    span = sum(each.span for each in busy)
    idle = (
        [f"idle {formatting.percent(1 - sum(each.busy for each in busy) / span)}"] if span else []
    )
    return " · ".join(["Kernels", *idle, view.period.value])


def _why_no_kernels(view: View) -> str:
    notices = (n.text for each in view.processes for n in each.notices if n.topic == "gpu")
    if next(notices, None):
        return "Kernels are not being timed. The notice below says how they can be."
    return f"No kernel has been timed ({view.period.value})."


def _launcher(row: OpRow) -> str:
    return (
        f" {row.callers[0].name or formatting.UNKNOWN}{', …' * (len(row.callers) > 1)}"
        if row.callers
        else ""
    )


_DEVICE: Column[OpRow] = device_column(lambda row: row.device)

KERNELS: TableSpec[OpRow] = replace(
    op_tables.OPS,
    title=_kernels_title,
    rows=kernels_in,
    columns=[
        Column(
            "kernel",
            16,
            lambda row, room: [Fragment(shorten(formatting.kernel(row.name), room))],
            "Without its namespaces and arguments. The details have it whole.",
            lambda row: formatting.kernel(row.name),
            lambda row: row.name,
            widest=64,
        ),
        replace(_DEVICE, is_telling=lambda rows: len({row.device for row in rows}) > 1),
        figure_column(
            "share",
            6,
            lambda row: row.share or None,
            formatting.percent,
            "Of the time of all kernels on its GPU.",
        ),
        figure_column(
            "time",
            8,
            lambda row: row.total_time,
            formatting.duration,
            "On the GPU.",
            is_default_sort=True,
        ),
        figure_column(
            "calls", 7, lambda row: row.calls, formatting.number, meanings.CALLS, dispensable=2
        ),
        figure_column(
            "p50", 8, lambda row: row.p50, formatting.duration, meanings.P50, dispensable=3
        ),
        figure_column(
            "p99", 8, lambda row: row.p99, formatting.duration, meanings.P99, dispensable=4
        ),
        name_column(" launched by", 14, _launcher, "The innermost op.", widest=36, dispensable=1),
    ],
    when_empty=_why_no_kernels,
)
