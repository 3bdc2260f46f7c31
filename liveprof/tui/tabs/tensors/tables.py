"""The tables of live tensors, of memory by line and by op, and of allocations and frees."""

from typing import NamedTuple

from liveprof.analysis.model import phrases
from liveprof.analysis.model.rows.memory import (
    ActivityRow,
    AllocationSiteRow,
    OpMemoryRow,
    TensorRow,
)
from liveprof.protocol.events.core import SourceLine
from liveprof.text import formatting
from liveprof.tui.view import View
from liveprof.tui.widgets import meanings
from liveprof.tui.widgets.baseline import Change, by_size
from liveprof.tui.widgets.columns import Column, device_column, metric_column, name_column
from liveprof.tui.widgets.page import facts, section
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, wrapped

_NO_OP = "(no op)"
_LINE_MEANING = "A parameter's name, or else the op and the line of yours that made it."


class AgedTensor(NamedTuple):
    tensor: TensorRow
    age: int | None


def _live_tensors(view: View) -> list[AgedTensor]:
    return [
        AgedTensor(tensor, None if tensor.born is None else max(process.time - tensor.born, 0))
        for process in view.processes
        for tensor in process.tensors
    ]


def _why_empty(reason: str, view: View) -> str:
    if view.rows(lambda metrics: metrics.memory):
        return reason
    if any(map(phrases.is_blind, view.processes)):
        return "No tensors can be seen. The notice below says why."
    has_ops = view.rows(lambda metrics: metrics.ops)
    return "This engine or file reports no allocations." if has_ops else "Waiting…"


def _source_line(line: SourceLine | None) -> str:
    if not line:
        return formatting.UNKNOWN
    own = f"{formatting.location(line.file, line.number, has_folder=True)}, in {line.function}"
    return " → ".join(filter(None, [own, formatting.line_beneath(line)]))


def _shape(tensor: TensorRow) -> str:
    return formatting.shape(tensor.shape, tensor.is_shape_inferred)


def _tensor_page(tensor: TensorRow, timing: tuple[str, str], width: int) -> list[Line]:
    shape = formatting.shape(tensor.shape)
    if tensor.is_shape_inferred:
        shape += ", as seen on another tensor of the same op, line and size"
    elif tensor.shape is None:
        shape = "unknown: no sampled call has returned it"
    was_seen_made = tensor.id is not None
    summary = [
        ("id", str(tensor.id) if was_seen_made else None),
        ("size", f"{formatting.size(tensor.bytes)} ({tensor.bytes:,} bytes), on {tensor.device}"),
        ("shape", shape),
        ("dtype", tensor.dtype or formatting.UNKNOWN),
        (
            "made by",
            tensor.op or _NO_OP if was_seen_made else "unknown: liveprof did not see it made",
        ),
        ("at", _source_line(tensor.line) if was_seen_made else None),
        timing,
    ]
    return [*wrapped(tensor.name or f"Tensor {tensor.id}", width, "strong"), *facts(summary, width)]


def _what(row: AgedTensor) -> str:
    tensor = row.tensor
    return f" {tensor.name or f'{tensor.op or _NO_OP} {formatting.line(tensor.line)}'}"


TENSORS: TableSpec[AgedTensor] = TableSpec(
    title=lambda _: "Largest and oldest live tensors",
    rows=_live_tensors,
    columns=[
        metric_column(
            "id",
            8,
            lambda row: row.tensor.id,
            lambda serial: formatting.UNKNOWN if serial is None else str(serial),
            "A serial number. Parameters from before the attach have none.",
            drop_order=2,
            is_sortable=False,
        ),
        metric_column(
            "size",
            9,
            lambda row: row.tensor.bytes,
            formatting.size,
            "Of its storage.",
            is_default_sort=True,
        ),
        device_column(lambda row: row.tensor.device),
        metric_column(
            "age", 8, lambda row: row.age, formatting.duration, "The time since it was allocated."
        ),
        name_column(
            " shape",
            14,
            lambda row: f" {_shape(row.tensor)}",
            "~ means that it was seen on another tensor of the same op, line and size.",
            max_width=22,
            is_sortable=False,
        ),
        name_column(
            "dtype",
            8,
            lambda row: row.tensor.dtype or formatting.UNKNOWN,
            "The type of its elements.",
            drop_order=1,
            is_sortable=False,
        ),
        name_column(" name, or op and line", 24, _what, _LINE_MEANING, max_width=80),
    ],
    origin=lambda row: row.tensor.origin,
    identity=lambda row: row.tensor.id or row.tensor.name,
    details=lambda row, _, width: _tensor_page(
        row.tensor, ("age", formatting.duration(row.age)), width
    ),
    when_empty=lambda view: _why_empty("No tensor has outlived half a second yet.", view),
)


def _site_details(site: AllocationSiteRow, view: View, width: int) -> list[Line]:
    held = [
        row
        for row in _live_tensors(view)
        if (row.tensor.origin, row.tensor.op, row.tensor.line) == site[:3] and row.tensor.id
    ]
    summary = [
        ("at", _source_line(site.line)),
        (
            "live",
            f"{formatting.size(site.bytes)} on {site.device}, in {site.tensors:,} tensors",
        ),
        ("oldest", formatting.duration(site.oldest_age)),
        ("one is", formatting.inputs(((site.dtype, site.shape),))),
    ]
    return [
        *wrapped(site.op or _NO_OP, width, "strong"),
        *facts(summary, width),
        *section("Those among the largest and oldest", TENSORS.columns, held, width),
    ]


ALLOCATION_SITES: TableSpec[AllocationSiteRow] = TableSpec(
    title=lambda _: "Live memory by line",
    rows=lambda view: [row for process in view.processes for row in process.allocation_sites],
    columns=[
        metric_column(
            "live",
            9,
            lambda row: row.bytes,
            formatting.size,
            "All that this line holds.",
            is_default_sort=True,
        ),
        device_column(lambda row: row.device),
        metric_column("count", 7, lambda row: row.tensors, formatting.number, "The live tensors."),
        metric_column(
            "oldest",
            8,
            lambda row: row.oldest_age,
            formatting.duration,
            "The age of the oldest.",
            drop_order=1,
        ),
        name_column(" op", 14, lambda row: f" {row.op or _NO_OP}", meanings.OP, max_width=36),
        name_column("line", 16, lambda row: formatting.line(row.line), meanings.LINE, max_width=36),
        name_column(
            "like",
            12,
            lambda row: formatting.shape(row.shape),
            "The shape of one of them.",
            max_width=20,
            drop_order=2,
            is_sortable=False,
        ),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: (row.op, row.line, row.device),
    details=_site_details,
    change=Change(lambda row: row.bytes, by_size, "In what it holds."),
    when_empty=lambda view: _why_empty("No tensor made since the attach is live.", view),
)


def _op_memory_details(row: OpMemoryRow, view: View, width: int) -> list[Line]:
    allocation_sites = view.snapshot.process(row.origin).allocation_sites
    summary = [
        ("period", view.period.value),
        ("allocated", f"{formatting.size(row.allocated_bytes)}, in {row.allocations:,} tensors"),
        ("rate", formatting.size_rate(row.allocation_rate)),
        ("live", f"{formatting.size(row.live_bytes)}, on {row.device}"),
    ]
    lines = [site for site in allocation_sites if site.op == row.op]
    return [
        *wrapped(row.op or _NO_OP, width, "strong"),
        *facts(summary, width),
        *section("Live memory by line", ALLOCATION_SITES.columns, lines, width),
    ]


OP_MEMORY: TableSpec[OpMemoryRow] = TableSpec(
    title=lambda view: f"Allocations by op · {view.period.value}",
    rows=lambda view: view.rows(lambda metrics: metrics.op_memory),
    columns=[
        name_column(
            "op", 18, lambda row: row.op or _NO_OP, "The outermost operator running.", max_width=52
        ),
        device_column(lambda row: row.device),
        metric_column(
            "rate",
            11,
            lambda row: row.allocation_rate,
            formatting.size_rate,
            "Bytes allocated a second.",
            is_default_sort=True,
        ),
        metric_column(
            "tensors",
            9,
            lambda row: row.allocations,
            formatting.number,
            meanings.TENSORS,
            drop_order=1,
        ),
        metric_column(
            "live",
            9,
            lambda row: row.live_bytes,
            formatting.size,
            "Made since the attach, and not yet freed.",
        ),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: (row.op, row.device),
    details=_op_memory_details,
    change=Change(lambda row: row.live_bytes, by_size, "In what is live."),
    when_empty=lambda view: _why_empty("Nothing has been allocated.", view),
)


def _sign(row: ActivityRow, _: int) -> Line:
    return [Fragment("+", "good") if row.lifetime is None else Fragment("−", "warn")]


def _lived(lifetime: int | None) -> str:
    return "" if lifetime is None else formatting.duration(lifetime)


def _activity_details(row: ActivityRow, _: View, width: int) -> list[Line]:
    event = "allocated" if row.lifetime is None else f"freed, after {_lived(row.lifetime)}"
    return _tensor_page(row.tensor, ("event", event), width)


ACTIVITY: TableSpec[ActivityRow] = TableSpec(
    title=lambda _: "Allocations and frees · sampled",
    rows=lambda view: sorted(
        (row for process in view.processes for row in process.activity), key=lambda row: -row.time
    ),
    columns=[
        Column("", 1, _sign),
        metric_column(
            "size",
            8,
            lambda row: row.tensor.bytes,
            formatting.size,
            meanings.SIZE,
            is_sortable=False,
        ),
        name_column(
            "shape",
            11,
            lambda row: _shape(row.tensor),
            "~ means that it was seen on another tensor of the same op, line and size.",
            max_width=18,
            drop_order=1,
            is_sortable=False,
        ),
        name_column(
            "op",
            12,
            lambda row: row.tensor.op or _NO_OP,
            meanings.OP,
            max_width=30,
            is_sortable=False,
        ),
        name_column(
            "line",
            16,
            lambda row: formatting.line(row.tensor.line),
            meanings.LINE,
            max_width=30,
            drop_order=2,
            role="muted",
            is_sortable=False,
        ),
        metric_column(
            "lived",
            8,
            lambda row: row.lifetime,
            _lived,
            "This stream is a sample, and no total depends on it.",
            drop_order=1,
            is_sortable=False,
        ),
    ],
    origin=lambda row: row.tensor.origin,
    identity=lambda row: (row.tensor.id, row.lifetime is None),
    details=_activity_details,
    when_empty=OP_MEMORY.when_empty,
)
