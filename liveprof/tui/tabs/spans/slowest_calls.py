"""A span's slowest calls, each with its time, its stack and its ops' shapes."""

from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.ops import SpanRow
from liveprof.analysis.stacks import tails
from liveprof.text import formatting, times
from liveprof.tui.view import View
from liveprof.tui.widgets.page import facts, heading
from liveprof.tui.widgets.text import Line

CALLS_SHOWN = 3
FRAMES_SHOWN = 5


def slowest_call_lines(span: SpanRow, view: View, width: int) -> list[Line]:
    rows = view.rows(lambda metrics: metrics.slow_calls)
    own = (each for each in rows if (each.kind, each.name) == (span.kind, span.times.name))
    lines: list[Line] = []
    for call in sorted(own, key=lambda each: -each.duration)[:CALLS_SHOWN]:
        began = (
            f", at {times.moment(call.end - call.duration, view.whole.start)}" if call.end else ""
        )
        frames = [each for each in call.stack.frames if is_users_file(each.file)][-FRAMES_SHOWN:]
        path = (f"{each.function} ({formatting.location(each.file, each.line)})" for each in frames)
        spent = tails.where_spent(call)
        about = [("spent", f"{spent}, as {call.activity.value}"), ("stack", " → ".join(path))]
        about += [("op", f"{op} {formatting.inputs(inputs)}") for op, inputs in call.inputs]
        lines += heading(f"A call of {formatting.duration(call.duration)}{began}")
        lines += facts([pair for pair in about if pair[1]], width)
    return lines
