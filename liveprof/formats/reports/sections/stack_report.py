"""What the stack samples add to the JSON report and the text report."""

from collections.abc import Iterator
from typing import Any

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import TailRow, ThreadPosition
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot, Snapshot
from liveprof.analysis.stacks import collective_waits, tails
from liveprof.analysis.stacks.functions import function_rows
from liveprof.analysis.views.workers import ranks_of
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import SourceLine
from liveprof.protocol.events.stacks import SampleRounds
from liveprof.text import formatting
from liveprof.text.text_table import Line, table

ROWS_SHOWN = 10
WAITS_SHOWN = 20
NOTABLE_TAIL = 1.5

Record = dict[str, Any]


def place_record(line: SourceLine | None) -> Record:
    beneath = line if line and line.library_file else None
    return {
        "file": line and line.file,
        "line": line and line.number,
        "function": line and line.function,
        "library_file": beneath and beneath.library_file,
        "library_line": beneath and beneath.library_number,
        "library_function": beneath and beneath.library_function,
    }


def time_account_records(process: ProcessSnapshot) -> Iterator[Record]:
    metrics = process.metrics[Period.TOTAL]
    names = {each.tid: each.name for each in metrics.threads}
    for row in metrics.time_account:
        yield {
            **row.origin._asdict(),
            "tid": row.tid,
            "name": names.get(row.tid),
            "duration": row.duration,
            "sampled": row.is_sampled,
            "shares": {activity.value: share for activity, share in row.shares.items()},
        }


def function_records(process: ProcessSnapshot) -> Iterator[Record]:
    for row in function_rows(process.metrics[Period.TOTAL]):
        yield {
            **row.origin._asdict(),
            "function": row.frame.function,
            "qualified_name": row.frame.qualified_name,
            "file": row.frame.file,
            "line": row.frame.line,
            "first_line": row.frame.first_line,
            "self": row.self_time,
            "total": row.total_time,
            "idle": row.idle_time,
        }


def tail_record(tail: TailRow) -> Record:
    causes = (
        {"name": each.name, "share": each.share, "time": each.time, "usual_time": each.usual_time}
        | place_record(each.place)
        for each in tail.causes
    )
    return {
        **tail.origin._asdict(),
        **{field: getattr(tail, field) for field in ("name", "kind", "calls", "share")},
        "mean": tail.mean_time,
        "causes": list(causes),
    }


def sampling_record(metrics: Metrics) -> Record | None:
    if not metrics.sampled:
        return None
    counts = {field: metrics.counters.sum(SampleRounds, field) for field in SampleRounds._fields}
    return {
        **{field: counts[field] for field in ("duration", "samples", "dropped", "shortened")},
        "rate": counts["rounds"] * SECOND / metrics.sampled,
        "cpu": counts["cost"] / metrics.sampled,
    }


def frame_records(position: ThreadPosition) -> list[Record]:
    """Innermost first."""
    frames = reversed(position.stack.frames)
    return [{"function": each.function, "file": each.file, "line": each.line} for each in frames]


def collective_records(snapshot: Snapshot) -> Iterator[Record]:
    return map(wait_record, collective_waits.waits_of(ranks_of(snapshot)))


def wait_record(wait: collective_waits.Wait) -> Record:
    return {
        **{key: getattr(wait.collective, key) for key in ("group", "sequence", "name", "age")},
        **{key: list(getattr(wait, key)) for key in ("waiting", "differing", "absent", "unseen")},
    }


def collective_lines(snapshot: Snapshot) -> Iterator[Line]:
    waits = [
        (
            each.title,
            *(formatting.ranks(n) if n else "" for n in (each.waiting, each.absent + each.unseen)),
        )
        for each in collective_waits.waits_of(ranks_of(snapshot))
    ]
    waits.sort(key=lambda row: not row[-1])
    yield from table("Unfinished collectives", "<collective <waiting <missing", waits, WAITS_SHOWN)


def tail_lines(metrics: Metrics) -> Iterator[str]:
    """Only of those spans whose slowest calls stand out."""
    medians = {(each.kind, each.times.name): each.times.p50 or 0 for each in metrics.spans}
    slow = [t for t in metrics.tails if t.mean_time >= NOTABLE_TAIL * medians[t.kind, t.name]]
    yield from (f"  {tails.sentence(each)}" for each in slow[:ROWS_SHOWN])


def lines(process: ProcessSnapshot) -> Iterator[Line]:
    metrics = process.metrics[Period.TOTAL]
    rows = [
        row for row in metrics.time_account if row.is_sampled or row.shares[Activity.IDLE] < 0.98
    ]
    shown = [each for each in Activity if any(row.shares[each] >= 0.005 for row in rows)]
    accounts = [
        (process.thread_name(row.tid), *(formatting.percent(row.shares[each]) for each in shown))
        for row in rows
    ]
    title = f"Each thread's wall time, from {phrases.stack_sampling(metrics)}"
    columns = " ".join(["<thread", *(f">{each.value}" for each in shown)])
    yield from table(title, columns, accounts, ROWS_SHOWN)
    functions = [
        (
            row.frame.qualified_name,
            formatting.percent(row.share),
            *map(formatting.duration, (row.self_time, row.total_time)),
            formatting.location(row.frame.file, row.frame.line),
        )
        for row in function_rows(metrics)
        if row.self_time
    ]
    title = "Python functions, with the ops that they call"
    yield from table(title, "<function >of-wall-time >self >total <line", functions, ROWS_SHOWN)
