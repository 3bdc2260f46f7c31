"""What steps, the model's tree and FLOPs add to the JSON report and the text report."""

from collections.abc import Iterator
from typing import Any

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.ops import ModuleRow
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.analysis.steps import breakdown, model_tree, summary
from liveprof.analysis.steps.arithmetic import arithmetic_of
from liveprof.analysis.views import pooling
from liveprof.analysis.views.wall_time import doing_the_work, ops_by_wall_time
from liveprof.text import formatting
from liveprof.text.text_table import Line, table

PARTS_SHOWN = 8
MODULES_SHOWN = 14
LEAST_SHARE = 0.02

Record = dict[str, Any]


def step_records(process: ProcessSnapshot) -> Iterator[Record]:
    for span, phases, is_on_gpu in process.metrics[Period.TOTAL].steps:
        yield {
            **process.origin._asdict(),
            "name": span.times.name,
            "count": span.times.calls,
            "p50": span.times.p50,
            "p99": span.times.p99,
            "phases": phases and {phase.value: share for phase, share in phases.items()},
            "phases_on": phases and ("gpu" if is_on_gpu else "host"),
        }


def model_records(process: ProcessSnapshot) -> Iterator[Record]:
    for row in model_tree.rows_of(_modules_of(process), process.parameters):
        yield {
            **process.origin._asdict(),
            "path": row.path,
            "copies": row.copies,
            "forward": row.totals.forward_time,
            "backward": row.totals.backward_time,
            "parameters": row.totals.parameters or None,
            "activation_bytes": row.totals.output_bytes or None,
            "flops": row.totals.flops or None,
            "python_bound": row.is_python_bound and not process.cuda,
        }


def arithmetic_record(process: ProcessSnapshot) -> Record | None:
    work = arithmetic_of(process, process.metrics[Period.TOTAL])
    return work and work._asdict()


def _modules_of(process: ProcessSnapshot) -> list[ModuleRow]:
    ops = process.metrics[Period.TOTAL].ops
    return pooling.modules(ops_by_wall_time(ops, [process], Period.TOTAL))


def job_lines(snapshot: Snapshot) -> Iterator[Line]:
    """The answer for the job as a whole, which comes before the tables of each process."""
    processes, period = snapshot.processes, Period.TOTAL
    if snapshot.clock.is_virtual:
        return
    ops = ops_by_wall_time(pooling.ops(snapshot.rows(period, lambda m: m.ops)), processes, period)
    job = summary.summary_of(processes, period, pooling.modules(ops))
    if job.unit or job.token_rate or job.prompt_token_rate:
        yield from ("", " · ".join(job.facts))
    if job.parts:
        shares = (f"{name} {formatting.percent(share)}" for name, share in job.parts.items())
        yield f"  Of wall time{f', on {job.side}' * bool(job.side)}: {', '.join(shares)}"
    if job.arithmetic:
        yield f"  {summary.about_arithmetic(job.arithmetic)}"
    all_metrics = [each.metrics[period] for each in doing_the_work(processes)]
    parts = [
        (part.name, formatting.percent(part.share), part.where)
        for part in breakdown.parts_of(ops, all_metrics)[:PARTS_SHOWN]
        if any(each.sampled for each in all_metrics)
    ]
    yield from table("Where the time goes", "<what >of-wall-time <where", parts, PARTS_SHOWN)


def model_lines(process: ProcessSnapshot) -> Iterator[Line]:
    rows = [
        (
            row.path + f" ×{row.copies}" * (row.copies > 1),
            formatting.percent(row.totals.share),
            formatting.duration(row.totals.forward_time),
            formatting.duration(row.totals.backward_time or None),
            formatting.number(row.totals.parameters or None),
            formatting.flop_rate(None if process.cuda else row.totals.flop_rate),
            "bound by Python" * (row.is_python_bound and not process.cuda),
        )
        for row in model_tree.rows_of(_modules_of(process), process.parameters)
        if row.totals.share >= LEAST_SHARE or row.is_python_bound
    ]
    columns = "<module >of-wall-time >forward >backward >parameters >speed <note"
    yield from table("The model, with repeated blocks folded", columns, rows, MODULES_SHOWN)
