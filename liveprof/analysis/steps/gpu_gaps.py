"""Divides a GPU's idle time among its causes on the host."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from liveprof.analysis.model.activities import Activity
from liveprof.analysis.model.kernels import GpuTimeRow
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.model.stacks import Sample
from liveprof.analysis.model.steps import Phase
from liveprof.analysis.stacks.hot_places import hottest_place, python_beside_ops
from liveprof.protocol.events import SourceLine


class Cause(Enum):
    DATA = "data"
    PYTHON = "python"
    LAUNCHES = "launches"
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
# Some servers never sleep, but ask for requests again and again.
_POLLING = re.compile(r"(^|_)(recv|receive|poll|idle|nowait)(_|$)")


def launching_thread(metrics: Metrics) -> int:
    """The Python thread that is longest in ops. Autograd's threads only work while it waits."""
    times: Counter[int] = Counter()
    for tid, stack, activity, time in metrics.samples:
        times[tid] += time * bool(stack.frames and activity in (Activity.OPS, Activity.GPU_WAIT))
    return max(times, key=lambda tid: (times[tid], tid == metrics.origin.pid), default=0)


def samples_in_gaps(metrics: Metrics, device: str) -> list[Sample]:
    tid = launching_thread(metrics)
    own = (sample for its_device, sample in metrics.gap_samples if its_device == device)
    return [each for each in own if each.tid == tid and each.stack.is_read]


def causes_of(metrics: Metrics, row: GpuTimeRow) -> list[IdleShare]:
    """The largest first. In gaps under 1 ms, the host is taken to be launching the next kernel."""
    if row.long_gaps is None:
        return []
    long_gaps = row.long_gaps / row.duration
    samples = ((_cause_of(each), each) for each in samples_in_gaps(metrics, row.device))
    shares = {each.cause: each for each in _divided(long_gaps, samples)}
    _, share, place = shares.get(Cause.LAUNCHES, (None, 0.0, None))
    shares[Cause.LAUNCHES] = IdleShare(Cause.LAUNCHES, share + row.idle - long_gaps, place)
    return sorted((each for each in shares.values() if each.share > 0), key=lambda e: -e.share)


def likely_causes(metrics: Metrics, idle: float) -> list[IdleShare]:
    """For when no kernel is timed: all that the host does when it is not waiting for the GPU."""
    tid, beside_ops = launching_thread(metrics), {s for s, _ in python_beside_ops(metrics)}
    samples = []
    for each in metrics.samples:
        if each.tid == tid and each.stack.is_read and each.activity is not Activity.GPU_WAIT:
            cause = _cause_of(each)
            calls_ops = each.activity is Activity.PYTHON and each.stack not in beside_ops
            samples.append((Cause.LAUNCHES if cause is Cause.PYTHON and calls_ops else cause, each))
    return sorted(_divided(idle, samples), key=lambda each: -each.share)


def _cause_of(sample: Sample) -> Cause:
    stack = sample.stack
    if sample.activity is not Activity.GC and stack.phase is Phase.DATA:
        return Cause.DATA
    if not stack.phase and any(_POLLING.search(each.function) for each in stack.frames):
        return Cause.NO_WORK
    return _BY_ACTIVITY.get(sample.activity, Cause.LAUNCHES if stack.is_blurred else Cause.PYTHON)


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
