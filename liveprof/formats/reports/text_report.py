"""The report for people as plain text, and its parts, which Markdown and HTML show too."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.ops import ModuleRow, OpRow, SpanRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot, Snapshot
from liveprof.analysis.views import description, pooling
from liveprof.analysis.views.wall_time import ops_by_wall_time
from liveprof.analysis.views.workers import worker_rows
from liveprof.formats.reports.sections import (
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
from liveprof.protocol.events.services import ROUTE
from liveprof.text import formatting, times
from liveprof.text.text_table import Heading, Line, as_text, table

OPS_SHOWN = 20
ROWS_SHOWN = 10


def render(snapshot: Snapshot, problems: Sequence[str]) -> str:
    findings = findings_report.lines(snapshot)
    lines: list[Line] = [*opening(snapshot, problems), "", *findings, *answer(snapshot)]
    if is_only_dumps(snapshot):
        return as_text(lines if any(lines) else ["No rank waits in a collective."])
    facts = [f"  {label:<13}{value}" for label, value in facts_of(snapshot).items()]
    ending = ["", "Run", *facts] if snapshot.processes else ["Nothing was recorded."]
    return as_text([*lines, *details(snapshot), *ending])


def is_only_dumps(snapshot: Snapshot) -> bool:
    """Those of the flight recorder have nothing but collectives."""
    processes = snapshot.processes
    return bool(processes) and all(
        each.process_groups and not each.origin.pid for each in processes
    )


def opening(snapshot: Snapshot, problems: Sequence[str]) -> Iterator[str]:
    """What comes even before the findings."""
    yield from (f"Incomplete: {problem}" for problem in (*snapshot.losses, *problems))
    yield from service_report.headline(snapshot)
    yield from death_report.lines(snapshot)


def answer(snapshot: Snapshot) -> Iterator[Line]:
    """What there is to say of the job as a whole."""
    yield from stack_report.collective_lines(snapshot.in_real_time)
    if service := service_report.service_in(snapshot):
        yield from service_report.lines(service)
    for part in snapshot.parts:
        yield from step_report.job_lines(part)
        yield from service_report.slowest_call_lines(part) if part is snapshot.in_real_time else ()
        yield from memory_report.job_lines(part)


def details(snapshot: Snapshot) -> Iterator[Line]:
    service = service_report.service_in(snapshot)
    for part in () if is_only_dumps(snapshot) else snapshot.parts:
        yield from _processes(part, service.ended_workers if service else [])
    yield from gpu_report.lines(snapshot.in_real_time)
    yield from _marks(snapshot)


def facts_of(snapshot: Snapshot) -> dict[str, str]:
    if not snapshot.processes:
        return {}
    process = description.main_process(snapshot)
    facts = description.of_time(snapshot) | description.of_host(process)
    facts |= description.of_process_for_reading(process) | {"command": None}
    return {label: value for label, value in facts.items() if value}


def _processes(snapshot: Snapshot, ended_workers: Sequence[ProcessSnapshot]) -> Iterator[Line]:
    """A service's ended workers have one row, and one section for all of them."""
    folded = {each.origin for each in ended_workers}
    ended = [each for each in snapshot.processes if each.origin in folded]
    own = tuple(each for each in snapshot.processes if each.origin not in folded)
    if len(snapshot.processes) > 1:
        yield from _workers(replace(snapshot, processes=own), ended)
    for process in own:
        yield from ("", *_process(process, snapshot))
    if ended:
        yield from ("", Heading("The workers that have ended, together"))
        caveats = Counter(text for each in ended for text in phrases.caveats(each))
        yield from (f"Note, for {count:,} of them: {text}" for text, count in caveats.items())
        all_metrics = [each.metrics[Period.TOTAL] for each in ended]
        yield from _spans(pooling.spans([row for each in all_metrics for row in each.spans]))
        ops = pooling.ops([row for each in all_metrics for row in each.ops])
        yield from _ops(ops_by_wall_time(ops, ended, Period.TOTAL), "cpu")


def _workers(snapshot: Snapshot, ended: Sequence[ProcessSnapshot]) -> Iterator[Line]:
    rows = [
        (
            *(
                row.label,
                row.process.definition.host or formatting.UNKNOWN,
                str(row.origin.pid or formatting.UNKNOWN),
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


def _marks(snapshot: Snapshot) -> Iterator[Line]:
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


def _process(process: ProcessSnapshot, snapshot: Snapshot) -> Iterator[Line]:
    definition, metrics = process.definition, process.metrics[Period.TOTAL]
    facts = [
        f"pid {definition.pid or formatting.UNKNOWN} on {definition.host or 'an unknown host'}",
        *map(formatting.engine, process.engines),
        formatting.time_on(snapshot.clock.unit, snapshot.duration),
        *([f"{formatting.number(metrics.token_rate)} tokens/s"] if metrics.tokens else []),
        *([f"cost {formatting.percent(metrics.cost)}"] if metrics.cost else []),
    ]
    yield Heading(definition.command)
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


def _spans(rows: Sequence[SpanRow]) -> Iterator[Line]:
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


def _ops(rows: Sequence[OpRow], device: str) -> Iterator[Line]:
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


def _modules(rows: Sequence[ModuleRow]) -> Iterator[Line]:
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


def _threads(process: ProcessSnapshot, metrics: Metrics) -> Iterator[Line]:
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


def _memory(process: ProcessSnapshot, metrics: Metrics, start: int) -> Iterator[Line]:
    yield ""
    if process.resources:
        yield f"Process memory: {formatting.size(process.resources.resident)} resident"
    since = " since attach" * bool(process.definition.started)
    for row in metrics.memory:
        counts = (
            f"; {row.allocations:,} allocations of {formatting.size(row.allocated_bytes)}, "
            f"{row.frees:,} frees"
        )
        yield (
            f"Tensors made on {row.device}{since}: {formatting.size(row.live_bytes)} live, "
            f"{formatting.size(row.peak_bytes)} at peak"
        ) + counts * bool(row.allocations or row.frees)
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
