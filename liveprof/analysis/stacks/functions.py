"""The flat view of the samples: a row for each Python function."""

from collections import Counter, defaultdict
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.snapshot import Metrics
from liveprof.protocol.events.stacks import StackFrame


class FunctionRow(NamedTuple):
    """Times are wall time, summed over threads. Only `idle_time` has any that was idle."""

    origin: Origin
    frame: StackFrame  # At the line that has the most of its time.
    self_time: int  # As the innermost frame, so with the ops and native code that it calls.
    total_time: int
    idle_time: int  # As the innermost frame.
    share: float  # Of the period, by its self time.


def function_rows(metrics: Metrics) -> list[FunctionRow]:
    """The most self time comes first."""
    own: Counter[StackFrame] = Counter()
    idle: Counter[StackFrame] = Counter()
    total: Counter[StackFrame] = Counter()
    for _, stack, activity, time in metrics.samples:
        # Another tool's stacks can end in native frames, whose time is their caller's own.
        frames = [each for each in stack.frames if each.file] or stack.frames
        if frames and activity is Activity.IDLE:
            idle[frames[-1]] += time
        elif frames:
            own[frames[-1]] += time
            # A recursive function counts once, at its innermost line.
            for frame in {_function_of(each): each for each in frames}.values():
                total[frame] += time
    lines: dict[tuple[str, int, str], list[StackFrame]] = defaultdict(list)
    for frame in sorted(total.keys() | idle.keys()):
        lines[_function_of(frame)].append(frame)
    rows = []
    for frames in lines.values():
        hottest = max(frames, key=lambda each: (total[each], idle[each]))
        times = [sum(counter[each] for each in frames) for counter in (own, total, idle)]
        share = times[0] / (metrics.sampled or 1)
        rows.append(FunctionRow(metrics.origin, hottest, times[0], times[1], times[2], share))
    return sorted(rows, key=lambda row: (-row.self_time, -row.total_time))


def _function_of(frame: StackFrame) -> tuple[str, int, str]:
    return frame.file, frame.first_line, frame.function
