"""Divides each thread's wall time among the activities."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.rows.activities import ON_CORE, Activity, activity_of
from liveprof.analysis.model.rows.stacks import EARLIER_THREADS, Sample, Stack, TimeAccountRow
from liveprof.analysis.model.rows.threads import ThreadRow
from liveprof.analysis.model.snapshot import Metrics
from liveprof.protocol.events import stacks as states

_BACKWARD_ENTRIES = ("_engine_run_backward", "backward", "grad")
_WAITS_FOR_JAX = ("block_until_ready", "try_to_block", "_value")  # Its ops run on other threads.


class Classifier:
    """Gives the activity of a sample in one process."""

    def __init__(self, threads: Sequence[ThreadRow]) -> None:
        # `backward()` sleeps while a GPU's thread runs the nodes, or while DDP sums the gradients.
        has_gloo, has_gpu = (
            any(each.name.startswith(name) for each in threads)
            for name in ("pt_gloo", "pt_autograd")
        )
        self._wait_in_backward = Activity.COLLECTIVE if has_gloo and not has_gpu else Activity.OPS

    def activity(self, stack: Stack, state: str) -> Activity:
        op = stack.ops[-1] if stack.ops else None
        if state == states.NATIVE and stack.is_blurred and stack.frames and not op:
            return Activity.PYTHON  # The op that gave up the GIL began just after the sample.
        activity = activity_of(state, stack.purpose, op)
        if activity is Activity.IDLE and state == states.LOCK_WAIT and stack.frames:
            last = stack.frames[-1]
            if last.function in _BACKWARD_ENTRIES and "/torch/autograd/" in last.file:
                return self._wait_in_backward
            if last.function in _WAITS_FOR_JAX and "/jax/_src/" in last.file:
                return Activity.OPS
        return activity


def rows(metrics: Metrics, samples: Iterable[Sample]) -> Iterator[TimeAccountRow]:
    times: dict[int, Counter[Activity]] = defaultdict(Counter)
    for sample in samples:
        times[sample.tid][sample.activity] += sample.time
    times.pop(EARLIER_THREADS, None)
    for thread in metrics.threads:
        if own := times.pop(thread.tid, None):
            waited = (thread.waiting or 0) * min(metrics.watched, metrics.sampled)
            yield _of_samples(metrics.origin, thread.tid, own, waited)
        elif thread.busy:
            waiting = min(thread.waiting or 0, 1 - thread.busy)
            shares = {Activity.NATIVE: thread.busy, Activity.CORE_WAIT: waiting}
            shares[Activity.IDLE] = max(1 - thread.busy - waiting, 0)
            shares = dict.fromkeys(Activity, 0.0) | shares
            yield TimeAccountRow(metrics.origin, thread.tid, metrics.watched, shares, False)
    # These were too brief for the poller to see.
    yield from (_of_samples(metrics.origin, tid, own, 0) for tid, own in sorted(times.items()))


def _of_samples(
    origin: Origin, tid: int, times: Counter[Activity], waited: float
) -> TimeAccountRow:
    """The kernel tells how long a thread waited for a core, but not in which of its activities."""
    duration, ready = times.total(), sum(times[each] for each in ON_CORE)
    waited = min(waited, ready)
    shares = {each: times[each] / duration for each in Activity}
    for each in ON_CORE:
        shares[each] *= 1 - waited / (ready or 1)
    shares[Activity.CORE_WAIT] = waited / duration
    return TimeAccountRow(origin, tid, duration, shares, True)
