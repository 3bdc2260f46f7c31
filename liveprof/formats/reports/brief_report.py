"""The answer in a few lines, for a notebook's cell: the findings, the step and the top rows."""

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views import pooling
from liveprof.analysis.views.wall_time import ops_by_wall_time
from liveprof.formats.reports.sections import findings_report, step_report
from liveprof.text import formatting
from liveprof.text.text_table import as_text, table

OPS_SHOWN = 8


def render(snapshot: Snapshot) -> str:
    processes = snapshot.processes
    caveats = dict.fromkeys(text for each in processes for text in phrases.caveats(each))
    ops = pooling.ops(snapshot.rows(Period.TOTAL, lambda metrics: metrics.ops))
    rows = [
        (
            phrases.op_title(op),
            formatting.percent(op.share),
            formatting.duration(op.self_time),
            formatting.exactly(op.calls),
        )
        for op in sorted(ops_by_wall_time(ops, processes, Period.TOTAL), key=lambda op: -op.share)
    ]
    return as_text(
        [
            f"liveprof watched for {formatting.duration(snapshot.duration)}.",
            *(f"Note: {text}" for text in caveats),
            *findings_report.lines(snapshot),
            *step_report.job_lines(snapshot),
            *table("Ops", "<op >of-wall-time >self >calls", rows, OPS_SHOWN),
        ]
    )
