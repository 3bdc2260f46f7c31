"""Divides a GPU's idle time among its causes on the host."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.kernels import GpuTimeRow
from liveprof.analysis.model.rows.stacks import Sample
from liveprof.analysis.model.rows.steps import Phase
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.stacks.hot_places import hottest_place, python_beside_ops
from liveprof.protocol.events.core import SourceLine


class Cause(Enum):
    DATA = "data"
    PYTHON = "python"
    LAUNCHES = "launches"
    CPU_OPS = "cpu-ops"
    GC = "gc"
    COLLECTIVE = "collective"
    COMPILE = "compile"
    IO = "io"
    NO_WORK = "no-work"
    UNKNOWN = "unknown"


class IdleShare(NamedTuple):
    cause: Cause
    share: float  # Of all the time, busy or idle.
    place: SourceLine | None


LONGEST_LAUNCH = 250_000  # An op that takes longer than this on average computes on the CPU.

_BY_ACTIVITY = {
    Activity.DATA_WAIT: Cause.DATA,
    Activity.GC: Cause.GC,
    Activity.COLLECTIVE: Cause.COLLECTIVE,
    Activity.COMPILE: Cause.COMPILE,
    Activity.IO: Cause.IO,
    Activity.IDLE: Cause.NO_WORK,
    Activity.OPS: Cause.LAUNCHES,
    Activity.GPU_WAIT: Cause.LAUNCHES,
}
# Some servers never sleep, but ask for requests again and again. A function that has ops
# beneath it does more than that, whatever its name.
_POLLING = re.compile(r"(^|_)(recv|receive|poll|idle|nowait)(_|$)")
# Of a function's time. On a busy machine, a rare sample joins an op with the frames that follow it.
_LEAST_WORK = 0.04


def launching_thread(metrics: Metrics) -> int:
    """The Python thread that is longest in ops. Autograd's threads only work while it waits."""
    times: Counter[int] = Counter()
    for tid, stack, activity, time in metrics.samples:
        times[tid] += time * bool(stack.frames and activity in (Activity.OPS, Activity.GPU_WAIT))
    # If ops are rare, none may have been sampled. But only threads that run ops have gap samples.
    with_ops = {each.tid for _, each in metrics.gap_samples if each.stack.frames}
    return max(
        times, key=lambda tid: (times[tid], tid in with_ops, tid == metrics.origin.pid), default=0
    )


def samples_in_gaps(metrics: Metrics, device: str) -> list[Sample]:
    tid = launching_thread(metrics)
    own = (sample for its_device, sample in metrics.gap_samples if its_device == device)
    return [each for each in own if each.tid == tid and each.stack.is_read]


def _functions_around_work(samples: Iterable[Sample]) -> set[str]:
    whole: Counter[str] = Counter()
    working: Counter[str] = Counter()
    for _, stack, _, time in samples:
        for function in {each.function for each in stack.frames}:
            whole[function] += time
            working[function] += time * bool(stack.ops or stack.phase)
    return {function for function, time in working.items() if time > _LEAST_WORK * whole[function]}


class _Judge:
    """Gives the cause of a sample in one process."""

    def __init__(self, metrics: Metrics) -> None:
        slow = (op for op in metrics.ops if op.total_time > LONGEST_LAUNCH * (op.calls or 1))
        self._slow_ops = {op.name for op in slow if op.device == "cpu"}
        self._around_work = _functions_around_work(metrics.samples)

    def cause_of(self, sample: Sample) -> Cause:
        _, stack, activity, _ = sample
        if activity is not Activity.GC and stack.phase is Phase.DATA:
            return Cause.DATA
        if activity is Activity.OPS and not self._slow_ops.isdisjoint(stack.ops):
            return Cause.CPU_OPS
        if any(map(_POLLING.search, {each.function for each in stack.frames} - self._around_work)):
            return Cause.NO_WORK
        return _BY_ACTIVITY.get(activity, Cause.LAUNCHES if stack.is_blurred else Cause.PYTHON)


def causes_of(metrics: Metrics, row: GpuTimeRow) -> list[IdleShare]:
    """The largest first. In gaps under 1 ms, the host is taken to be launching the next kernel."""
    if row.long_gaps is None:
        return []
    judge, long_gaps = _Judge(metrics), row.long_gaps / row.duration
    samples = ((judge.cause_of(each), each) for each in samples_in_gaps(metrics, row.device))
    shares = {each.cause: each for each in _divided(long_gaps, samples)}
    share = (
        row.idle - long_gaps + sum(e.share for e in shares.values() if e.cause is Cause.LAUNCHES)
    )
    place = hottest_place(each for each in metrics.samples if each.activity is Activity.OPS)
    shares[Cause.LAUNCHES] = IdleShare(Cause.LAUNCHES, share, place)
    return sorted((each for each in shares.values() if each.share > 0), key=lambda e: -e.share)


def likely_causes(metrics: Metrics, idle: float) -> list[IdleShare]:
    """For when no kernel is timed: all that the host does when it is not waiting for the GPU."""
    tid, beside_ops = launching_thread(metrics), {s for s, _ in python_beside_ops(metrics)}
    judge, samples = _Judge(metrics), []
    for each in metrics.samples:
        if each.tid == tid and each.stack.is_read and each.activity is not Activity.GPU_WAIT:
            cause = judge.cause_of(each)
            calls_ops = each.activity is Activity.PYTHON and each.stack not in beside_ops
            samples.append((Cause.LAUNCHES if cause is Cause.PYTHON and calls_ops else cause, each))
    return sorted(_divided(idle, samples), key=lambda each: -each.share)


def _divided(share: float, samples: Iterable[tuple[Cause, Sample]]) -> Sequence[IdleShare]:
    by_cause: dict[Cause, list[Sample]] = defaultdict(list)
    for cause, sample in samples:
        by_cause[cause].append(sample)
    times = {cause: sum(each.time for each in own) for cause, own in by_cause.items()}
    if not (whole := sum(times.values())):
        return [IdleShare(Cause.UNKNOWN, share, None)]
    return [
        IdleShare(cause, share * times[cause] / whole, hottest_place(own))
        for cause, own in by_cause.items()
    ]
