"""The tables of GPUs, of who uses them, and of their kernels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.views import pooling
from liveprof.protocol.events.gpu import GpuUser
from liveprof.text import formatting
from liveprof.tui.tabs.ops.tables import OPS
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.baseline import Change, by_points
from liveprof.tui.widgets.columns import Column, device_column, metric_column, name_column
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
    return [Fragment(charts.one_row(values, width, 100), "muted")]


def _metric(
    title: str,
    width: int,
    field: str,
    format_value: Callable[..., str],
    meaning: str,
    drop_order: int = 0,
) -> Column[GpuRow]:
    return metric_column(
        title,
        width,
        lambda row: getattr(row.state, field),
        format_value,
        meaning,
        drop_order=drop_order,
        is_optional=field.endswith("activity"),
    )


def _unit(unit: str) -> Callable[[float | None], str]:
    return lambda value: formatting.in_unit(value, unit)


def _history(level: str, values: Sequence[float], width: int) -> Line:
    room, unit = max(width - _HISTORY_LABELS, 1), _UNITS.get(level, "%")
    top = 100 if unit == "%" else max(values)
    chart = charts.one_row(charts.downsampled(values, room), room, top)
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
            max_width=16,
            is_useful=lambda rows: len({row.host for row in rows}) > 1,
        ),
        Column("name", 11, _name, text=lambda row: row.state.name, max_width=24),
        Column("", 5, _load, max_width=12, drop_order=1),
        _metric(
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
        metric_column(
            "target's",
            9,
            lambda row: row.our_memory,
            formatting.size,
            "Its memory. Unknown inside a container, where the driver's pids are the host's.",
            drop_order=2,
        ),
        _metric("power", 6, "watts", _unit("W"), "As it is drawn now."),
        _metric("heat", 6, "temperature", _unit("°C"), "Of its chip."),
        _metric("MHz", 6, "sm_clock", formatting.number, "The clock of its SMs.", 3),
        _metric(
            "SMs", 5, "sm_activity", formatting.percent, "The share of its SMs that were busy.", 4
        ),
        _metric("tensor", 6, "tensor_activity", formatting.percent, "Time in the tensor cores.", 5),
        _metric("DRAM", 5, "dram_activity", formatting.percent, "Of its memory's bandwidth.", 6),
        _metric("PCIe in", 11, "pcie_received", formatting.size_rate, "From the host.", 8),
        _metric("PCIe out", 11, "pcie_sent", formatting.size_rate, "To the host.", 9),
        Column(" throttled", 11, _condition, "Why its clock is being held down.", max_width=30),
        Column("trend", 10, _trend, "How busy it has been.", max_width=30, drop_order=7),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.state.uuid,
    details=_gpu_page,
    change=Change(lambda row: row.state.utilization, by_points, "In busy."),
    when_empty=lambda _: "There is no reading of any GPU.",
    has_worker_column=False,
)

# If the target uses no GPU yet, all are listed, since it may be about to take one.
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
        name_column("process", 12, _who, "* is the target.", max_width=40),
        metric_column("memory", 8, lambda row: row.user.memory, formatting.size, "On the GPU."),
        metric_column(
            "busy",
            5,
            lambda row: row.user.utilization,
            formatting.percent,
            "The share of time with one of its kernels running.",
            drop_order=1,
        ),
    ],
    origin=lambda row: row.gpu.origin,
    identity=lambda row: row.user[:2],
    details=lambda row, view, width: _gpu_page(row.gpu, view, width),
    when_empty=lambda _: "The driver lists none.",
    has_worker_column=False,
)


def kernels_in(view: View) -> list[OpRow]:
    """The kernels and the copies. A copy has no share of the kernels' time."""
    copies = view.rows(lambda metrics: (span for span in metrics.spans if span.kind == "copy"))
    return [op for op in view.ops if op.device != "cpu"] + [s.times for s in pooling.spans(copies)]


def _kernels_title(view: View) -> str:
    rows, facts = view.rows(lambda metrics: metrics.gpu_times), []
    if elapsed := sum(each.duration for each in rows):
        facts.append(f"idle {formatting.percent(1 - sum(each.busy for each in rows) / elapsed)}")
    if communicating := sum(each.communicating or 0 for each in rows):
        overlapped = sum(each.overlapped or 0 for each in rows)
        facts.append(f"overlap {formatting.percent(overlapped / communicating)}")
    return " · ".join(["Kernels", *facts, view.period.value])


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
    OPS,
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
            max_width=64,
        ),
        replace(_DEVICE, is_useful=lambda rows: len({row.device for row in rows}) > 1),
        metric_column(
            "share",
            6,
            lambda row: row.share or None,
            formatting.percent,
            "Of the time of all kernels on its GPU.",
        ),
        metric_column(
            "time",
            8,
            lambda row: row.total_time,
            formatting.duration,
            "On the GPU.",
            is_default_sort=True,
        ),
        metric_column(
            "calls", 7, lambda row: row.calls, formatting.number, meanings.CALLS, drop_order=2
        ),
        metric_column(
            "p50", 8, lambda row: row.p50, formatting.duration, meanings.P50, drop_order=3
        ),
        metric_column(
            "p99", 8, lambda row: row.p99, formatting.duration, meanings.P99, drop_order=4
        ),
        name_column(" launched by", 14, _launcher, "The innermost op.", max_width=36, drop_order=1),
    ],
    when_empty=_why_no_kernels,
)
