"""A step, a request or an op that has become slower, and has stayed so."""

import math
import statistics
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import TIME_STEP, Period, Series
from liveprof.analysis.model.rows.activities import BACKWARD_NODE, Activity
from liveprof.analysis.model.rows.ops import LatencySeriesRow, OpRow
from liveprof.analysis.model.rows.steps import Phase
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.stacks.hot_places import hot_places
from liveprof.analysis.steps import phases
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import OPTIMIZER_STEP
from liveprof.text import formatting, times

KIND = "slowdown"
PERIODS = (Period.RECENT,)  # It reads a history, and says how things stand now.

LEAST_FACTOR = 1.5
LEAST_SHARE = 0.1  # Of the time, now.
LEAST_POINTS = 5
LEAST_STEPS = 4 * SECOND // TIME_STEP  # On each side.
LARGER_INPUTS = 1.2
MAX_FINDINGS = 2
STAGES = 4  # A gradual one must grow from each of so many parts of the history to the next.
LEAST_GROWTH, LEAST_CREEP = 1.08, 10 * SECOND // TIME_STEP
QUIET_TICKS = 4


class _Change(NamedTuple):
    step: int
    before: float
    after: float
    is_gradual: bool = False


def find(case: Case) -> Iterator[Finding]:
    metrics = case.metrics
    totals = {(phrases.op_title(op), "op"): op.self_time for op in metrics.ops}
    totals |= {(span.times.name, span.kind): span.times.total_time for span in metrics.spans}
    latency_series = sorted(case.process.latency_series, key=lambda pace: -totals.get(pace[:2], 0))
    large = [
        pace for pace in latency_series if totals.get(pace[:2], 0) > LEAST_SHARE * metrics.hooked
    ]
    # The program's own steps and those of its optimizer are the same ones.
    step = metrics.step and metrics.step.span.times.name
    large = [pace for pace in large if pace.name != OPTIMIZER_STEP or step == OPTIMIZER_STEP]
    changes = [
        (pace, change)
        for pace in large
        if (change := _change_in(pace.latency) or (pace.kind == "step" and _creep_in(pace.latency)))
    ]
    # While the step keeps its pace, an op that gets slower costs nothing.
    changes = [each for each in changes if not (step and each[0].kind == "op")]
    if not changes or _is_evaluating(case):
        return
    # A step's own finding names the op.
    outermost = [each for each in changes if each[0].kind != "op"] or changes
    ops = [pace for pace in large if pace.kind == "op"]
    for pace, change in outermost[:MAX_FINDINGS]:
        stake = 1 - change.before / change.after
        yield _finding(case, pace, change, ops)._replace(stake=stake, start=change.step * TIME_STEP)


def _is_evaluating(case: Case) -> bool:
    """It has trained, and has now run no backward pass for a while. Its batch size may differ."""
    step = case.metrics.step
    if step and (step.span.times.p50 or 0) > QUIET_TICKS * SECOND / 4:
        return False  # Such a step has ticks with no backward pass anyway.
    if any(any(op.trend[-QUIET_TICKS:]) for op in _backward_nodes(case.metrics)):
        return False
    return any(_backward_nodes(case.process.metrics[Period.TOTAL]))


def _backward_nodes(metrics: Metrics) -> Iterator[OpRow]:
    return (op for op in metrics.ops if op.name.startswith(BACKWARD_NODE))


def _creep_in(series: Series) -> _Change | None:
    size = len(series) // STAGES
    if size < LEAST_POINTS - 1 or series[-1][0] - series[0][0] < LEAST_CREEP:
        return None
    values = [value for _, value in series[-STAGES * size :]]
    stages = [statistics.median(values[n * size :][:size]) for n in range(STAGES)]
    is_steady = all(later >= LEAST_GROWTH * earlier for earlier, later in pairwise(stages))
    now = statistics.median_low(values[-LEAST_POINTS:])
    if not is_steady or not min(now, stages[-1]) >= LEAST_FACTOR * stages[0] > 0:
        return None
    return _Change(series[size][0], stages[0], now, is_gradual=True)


def _change_in(series: Series) -> _Change | None:
    values = [value for _, value in series]
    if len(values) < 2 * LEAST_POINTS:
        return None
    now = statistics.median_low(values[-LEAST_POINTS:])
    if now < LEAST_FACTOR * min(
        statistics.median(values[: max(len(values) // n, 1)]) for n in (2, 8)
    ):
        return None
    cut = _likeliest_cut(values)
    before, after = sorted(values[:cut]), sorted(values[cut:])
    near_before = statistics.median(values[cut - LEAST_POINTS : cut])
    near_after = statistics.median(values[cut : cut + LEAST_POINTS])
    # It must be slower than most of its past. Otherwise each return from evaluation would count.
    usual = before[len(before) * 4 // 5 - 1]
    is_clear = min(after[len(after) // 4], now) >= LEAST_FACTOR * usual > 0
    is_sudden = near_after >= math.sqrt(LEAST_FACTOR) * 1.1 * near_before
    # An earlier drift explains a small jump, but not a leap.
    drift = near_before / max(statistics.median(values[: max(cut // 3, 1)]), 1)
    was_creeping = drift >= LEAST_FACTOR and near_after <= drift**2 * near_before
    has_lasted = min(series[cut][0] - series[0][0], series[-1][0] - series[cut][0]) >= LEAST_STEPS
    if was_creeping or not (is_clear and is_sudden and has_lasted):
        return None
    return _Change(series[cut][0], statistics.median(before), statistics.median(after))


def _likeliest_cut(values: list[int]) -> int:
    """The likeliest change point: where the summed logarithms lag furthest behind their mean."""
    sums, count = list(accumulate(math.log(value + 1) for value in values)), len(values)
    cuts = range(LEAST_POINTS, count - LEAST_POINTS + 1)
    return max(
        cuts,
        key=lambda cut: (sums[-1] * cut / count - sums[cut - 1]) / math.sqrt(cut * (count - cut)),
    )


def _has_grown_since(series: Series, step: int) -> bool:
    """An op with no past counts as slower, since an op is only followed once it is large."""
    before = [value for time, value in series if time < step]
    after = [value for time, value in series if time >= step]
    if not (before and after):
        return bool(after)
    return statistics.median(after) >= LEAST_FACTOR * statistics.median(before)


def _finding(
    case: Case, pace: LatencySeriesRow, change: _Change, ops: list[LatencySeriesRow]
) -> Finding:
    when = times.clock(change.step * TIME_STEP, case.snapshot.start)
    name = pace.name if pace.kind in ("op", pace.name) else f"The {pace.kind} {pace.name}"
    name = "The step" if pace.name == OPTIMIZER_STEP else name
    evidence = (
        f"{name} has {'crept to' if change.is_gradual else 'been'} "
        f"{change.after / max(change.before, 1):.1f} times slower since {when}: "
        f"{formatting.duration(change.after)}, from {formatting.duration(change.before)}."
    )
    grown = (op for op in ops if _has_grown_since(op.latency, change.step))
    op = pace if pace.kind == "op" else next(grown, None)
    # Ops also get slower after a sleep, since their caches have gone cold.
    if op is not pace and (outside := _outside_the_ops(case, pace, evidence, change)):
        return outside
    if op is None:
        advice = "Set a baseline with b, and see in the Flame tab what grows."
        return case.finding(KIND, pace.name, f"{evidence} No large op slowed with it.", advice)
    if op is not pace:
        has_past = op.latency[0][0] < change.step
        evidence += f" {op.name} {'slowed with it' if has_past else 'became large then'}."
    growth = _growth_of_inputs(op.elements, change.step)
    if growth is None:
        shapes, advice = "Its shapes are unknown.", "See what else began then, in the Threads tab."
    elif growth >= LARGER_INPUTS:
        rows = (
            row
            for each in case.metrics.ops
            if phrases.op_title(each) == op.name
            for row in each.inputs[:1]
        )
        example = "".join(f", to {formatting.inputs(row.inputs)}" for row in rows)
        shapes = f"Its inputs grew {growth:.1f} times{example}."
        advice = "Bound the batch size or the length of the inputs, or group them by length."
    else:
        shapes = "Its inputs did not grow."
        advice = "Look for what began then: a busy neighbor, throttling, or denormal numbers."
    samples = phases.samples_of_loop(case.metrics)
    calls = hot_places(
        (each.stack, each.time)
        for each in samples
        if each.stack.phase is not Phase.BACKWARD and each.activity is Activity.OPS
    )
    finding = case.finding(KIND, pace.name, f"{evidence} {shapes}", advice)
    return finding._replace(place=calls[0].place if calls else None)


def _outside_the_ops(
    case: Case, pace: LatencySeriesRow, evidence: str, change: _Change
) -> Finding | None:
    samples = phases.samples_of_loop(case.metrics)
    outside = hot_places((s.stack, s.time) for s in samples if s.activity is not Activity.OPS)
    share = outside[0].time / case.metrics.sampled if outside else 0
    # Until the window has filled with slow steps, it has only a part of the loss.
    if not outside or share < (1 - change.before / change.after) / 3:
        return None
    place = outside[0].place
    evidence += (
        f" Outside the ops, {formatting.percent(share)} of the time is in "
        f"{formatting.place(place)}."
    )
    advice = "See what that line works through or waits for, and keep it from growing."
    return case.finding(KIND, pace.name, evidence, advice)._replace(place=place)


def _growth_of_inputs(elements: Series, step: int) -> float | None:
    # The tick before may already have had some of the new calls.
    before = [value for time, value in elements if time < step - 2 * SECOND // TIME_STEP]
    after = [value for time, value in elements if time >= step]
    return max(after) / max(before) if after and any(before) else None
