"""The report for people: plain text, with the top rows of each table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.ops import ModuleRow, OpRow, SpanRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot, Snapshot
from liveprof.analysis.views import description, pooling
from liveprof.analysis.views.wall_time import ops_by_wall_time
from liveprof.analysis.views.workers import worker_rows
from liveprof.formats.reports import (
    compile_report,
    death_report,
    findings_report,
    gpu_report,
    memory_report,
    service_report,
    simulation_report,
    stack_report,
    step_report,
)
from liveprof.protocol.services import ROUTE
from liveprof.text import formatting, times
from liveprof.text.text_table import as_text, table

OPS_SHOWN = 20
ROWS_SHOWN = 10


def render(snapshot: Snapshot, problems: Sequence[str]) -> str:
    lines = [f"Incomplete: {problem}" for problem in (*snapshot.losses, *problems)]
    lines += service_report.headline(snapshot)
    lines += death_report.lines(snapshot)
    lines += ["", *findings_report.lines(snapshot)]
    lines += stack_report.collective_lines(snapshot.in_real_time)
    # A flight recorder's dump has nothing else.
    if snapshot.processes and all(
        p.process_groups and not p.origin.pid for p in snapshot.processes
    ):
        return as_text(lines if any(lines) else ["No rank waits in a collective."])
    service = service_report.service_in(snapshot)
    lines += service_report.lines(service) if service else ()
    for part in snapshot.parts:
        lines += step_report.job_lines(part)
        lines += service_report.slowest_call_lines(part) if part is snapshot.in_real_time else ()
        lines += memory_report.job_lines(part)
        lines += _processes(part, service.ended_workers if service else [])
    lines += gpu_report.lines(snapshot.in_real_time)
    lines += _run(snapshot) if snapshot.processes else ["Nothing was recorded."]
    return as_text(lines)


def _processes(snapshot: Snapshot, ended_workers: Sequence[ProcessSnapshot]) -> Iterator[str]:
    """A service's ended workers have one row, and one section for all of them."""
    folded = {each.origin for each in ended_workers}
    ended = [each for each in snapshot.processes if each.origin in folded]
    own = tuple(each for each in snapshot.processes if each.origin not in folded)
    if len(snapshot.processes) > 1:
        yield from _workers(replace(snapshot, processes=own), ended)
    for process in own:
        yield from ("", *_process(process, snapshot))
    if ended:
        yield from ("", "The workers that have ended, together")
        caveats = Counter(text for each in ended for text in phrases.caveats(each))
        yield from (f"Note, for {count:,} of them: {text}" for text, count in caveats.items())
        all_metrics = [each.metrics[Period.TOTAL] for each in ended]
        yield from _spans(pooling.spans([row for each in all_metrics for row in each.spans]))
        ops = pooling.ops([row for each in all_metrics for row in each.ops])
        yield from _ops(ops_by_wall_time(ops, ended, Period.TOTAL), "cpu")


def _workers(snapshot: Snapshot, ended: Sequence[ProcessSnapshot]) -> Iterator[str]:
    rows = [
        (
            *(
                row.label,
                row.process.definition.host,
                str(row.origin.pid),
                formatting.duration(row.step),
            ),
            *map(formatting.percent, (row.computing, row.waiting, row.cpu)),
            *map(
                formatting.size,
                (row.tensor_bytes, row.process.resources and row.process.resources.resident),
            ),
        )
        for row in worker_rows(snapshot, Period.TOTAL)
    ]
    if ended:
        rows.append(
            (
                f"{sum(each.retired or 1 for each in ended):,} ended",
                *[""] * 2,
                *[formatting.UNKNOWN] * 6,
            )
        )
    columns = "<worker <host >pid >step >in-ops >in-collectives >cpu >tensors >resident"
    yield from table("Workers", columns, rows, 4 * OPS_SHOWN)


def _run(snapshot: Snapshot) -> Iterator[str]:
    length = snapshot.end - snapshot.start
    marks = [
        (
            times.offset(time - snapshot.start, length),
            times.dated(time) or formatting.UNKNOWN,
            label,
        )
        for time, label in snapshot.marks
    ]
    yield from table("Marks", ">time <clock <label", marks, OPS_SHOWN)
    process = description.main_process(snapshot)
    facts = description.of_time(snapshot) | description.of_host(process)
    facts |= description.of_process_for_reading(process) | {"command": None}
    yield ""
    yield "Run"
    yield from (f"  {label:<13}{value}" for label, value in facts.items() if value)


def _process(process: ProcessSnapshot, snapshot: Snapshot) -> Iterator[str]:
    definition, metrics = process.definition, process.metrics[Period.TOTAL]
    facts = [
        f"pid {definition.pid or formatting.UNKNOWN} on {definition.host or 'an unknown host'}",
        *map(formatting.engine, process.engines),
        formatting.time_on(snapshot.clock.unit, snapshot.duration),
        *([f"{formatting.number(metrics.token_rate)} tokens/s"] if metrics.tokens else []),
        *([f"cost {formatting.percent(metrics.cost)}"] if metrics.cost else []),
    ]
    yield definition.command
    yield " · ".join(facts)
    yield from filter(None, [phrases.ending(process)])
    yield from (f"Note: {caveat}" for caveat in phrases.caveats(process))
    if process.is_sampled:
        yield f"Note: {phrases.sampling(metrics)}"
    if process.simulation:
        yield from simulation_report.lines(process.simulation, metrics)
        return
    yield from _spans(metrics.spans)
    yield from stack_report.tail_lines(metrics)
    yield from stack_report.lines(process)
    ops = ops_by_wall_time(metrics.ops, [process], Period.TOTAL)
    for device in sorted({op.device for op in ops}):
        yield from _ops(ops, device)
    yield from gpu_report.time_lines(metrics)
    yield from step_report.model_lines(process)
    yield from compile_report.lines(process)
    yield from _modules(pooling.modules(ops))
    if metrics.watched:
        yield from _threads(process, metrics)
    yield from _memory(process, metrics, snapshot.start)


def _spans(rows: Sequence[SpanRow]) -> Iterator[str]:
    spans = [
        (
            row.times.name,
            row.kind,
            *map(formatting.exactly, (row.times.calls, row.exceptions)),
            *map(formatting.duration, (row.times.total_time, row.awaiting or None)),
            *map(formatting.duration, (row.times.p50, row.times.p99, row.times.longest)),
        )
        for row in rows
        if row.kind != ROUTE
    ]
    columns = "<name <kind >calls >exceptions >total >awaiting >p50 >p99 >max"
    yield from table("Steps and spans", columns, spans, OPS_SHOWN)


def _ops(rows: Sequence[OpRow], device: str) -> Iterator[str]:
    ops = [
        (
            phrases.op_title(op),
            formatting.percent(op.share),
            "~" * op.is_sampled + formatting.duration(op.self_time),
            formatting.duration(op.total_time),
            *map(formatting.duration, (op.gpu_self, op.gpu_total)),
            "~" * op.has_estimated_calls + formatting.exactly(op.calls),
            *map(formatting.duration, (op.p50, op.p99, op.longest)),
        )
        for op in rows
        if op.device == device
    ]
    title = "Ops" if device == "cpu" else f"Kernels on {device}"
    columns = "<op >of-wall-time >self >total >gpu >gpu-total >calls >p50 >p99 >max"
    yield from table(title, columns, ops, OPS_SHOWN)


def _modules(rows: Sequence[ModuleRow]) -> Iterator[str]:
    modules = [
        (
            module.path,
            formatting.percent(module.share),
            *map(formatting.duration, (module.self_time, module.total_time)),
            formatting.exactly(module.calls),
        )
        for module in rows
    ]
    title = "Layers and nodes" if any(m.calls for m in rows) else "Modules, from sampled calls"
    yield from table(title, "<module >of-wall-time >self >total >calls", modules, ROWS_SHOWN)


def _threads(process: ProcessSnapshot, metrics: Metrics) -> Iterator[str]:
    threads = [
        (
            thread.name,
            str(thread.tid),
            *map(formatting.percent, (thread.busy, thread.spinning, thread.waiting)),
            formatting.number(thread.switch_rate),
            " ".join(
                f"{call.op} for {formatting.duration(call.elapsed)}" for call in thread.stack[-1:]
            ),
        )
        for thread in metrics.threads
    ]
    title = (
        f"Threads, using {formatting.percent(metrics.cpu)} of one "
        f"core; allowed {phrases.cores(process)}"
    )
    yield from table(
        title, "<thread >tid >running >spinning >waiting >switches/s <in", threads, ROWS_SHOWN
    )


def _memory(process: ProcessSnapshot, metrics: Metrics, start: int) -> Iterator[str]:
    yield ""
    if process.resources:
        yield f"Process memory: {formatting.size(process.resources.resident)} resident"
    for row in metrics.memory:
        yield (
            f"Tensors made on {row.device} since attach: {formatting.size(row.live_bytes)} live, "
            f"{formatting.size(row.peak_bytes)} at peak; {row.allocations:,} allocations of "
            f"{formatting.size(row.allocated_bytes)}, {row.frees:,} frees"
        )
        if row.pool:
            allocated, reserved = map(formatting.size, row.pool[1:3])
            yield f"  Its allocator has {allocated} allocated in all, of {reserved} reserved"
    yield from memory_report.lines(process, start)
    yield from gpu_report.failure_lines(process)
    allocation_sites = [
        (
            row.op or formatting.UNKNOWN,
            formatting.line(row.line),
            formatting.size(row.bytes),
            f"{row.tensors:,}",
            formatting.inputs(((row.dtype, row.shape),)),
            formatting.line_beneath(row.line) or formatting.UNKNOWN,
        )
        for row in process.allocation_sites
    ]
    yield from table(
        "Live tensors by line",
        "<op <line >live >tensors <like <beneath",
        allocation_sites,
        ROWS_SHOWN,
    )
    tensors = [
        (
            formatting.size(row.bytes),
            formatting.shape(row.shape, row.is_shape_inferred),
            row.dtype or formatting.UNKNOWN,
            formatting.duration(None if row.born is None else process.time - row.born),
            row.name or f"{row.op or formatting.UNKNOWN} at {formatting.line(row.line)}",
        )
        for row in process.tensors
    ]
    yield from table("Largest tensors", ">size <shape <dtype >age <what", tensors, ROWS_SHOWN)
