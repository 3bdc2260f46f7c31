"""Keeps the slowest calls of each span, with their times and the shapes of their ops."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from liveprof.analysis.model.basics import Origin, Period
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.stacks import SlowCallRow
from liveprof.analysis.stacks.tails import Describe
from liveprof.analysis.windows.window import WINDOW
from liveprof.protocol.clock import MILLISECOND, SECOND
from liveprof.protocol.events.core import CallSample
from liveprof.protocol.events.stacks import SampledCall

SPANS_KEPT = 32  # Those that were called last.
SLOWEST_KEPT, TYPICAL_KEPT, RECENT_KEPT = 48, 16, 64
ROWS_PER_SPAN = 5
OP_SAMPLES_KEPT, OPS_PER_CALL = 512, 6
LEAST_SHARE_OF_OP = 0.001
LATEST_SHAPES = 3 * SECOND  # The shim's tick can come this long after the sampler's.


@dataclass
class _Kept:
    call: SampledCall
    end: int | None

    def as_of(self, now: int) -> SampledCall:
        return self.call._replace(age=self.end and max(now - self.end, 0))

    def take_shapes(self, newest_first: Iterable[tuple[int, CallSample]]) -> None:
        if self.end is None:
            return
        inputs = dict(self.call.inputs)
        for time, sample in newest_first:
            if time < self.end - self.call.duration - LATEST_SHAPES or len(inputs) >= OPS_PER_CALL:
                break
            is_within = self.end - self.call.duration <= time - sample.duration // 2 <= self.end
            is_notable = sample.duration >= LEAST_SHARE_OF_OP * self.call.duration
            if is_within and is_notable and sample.inner_tid == self.call.inner_tid:
                inputs.setdefault(sample.op, sample.inputs)
        self.call = self.call._replace(inputs=tuple(inputs.items()))


class _CallsOfSpan:
    def __init__(self) -> None:
        self.slowest: list[_Kept] = []
        self.recent: deque[tuple[int, _Kept]] = deque(maxlen=RECENT_KEPT)
        self.typical: deque[SampledCall] = deque(maxlen=TYPICAL_KEPT)


class SlowCalls:
    def __init__(self) -> None:
        self._spans: dict[int, _CallsOfSpan] = {}  # By op, the least recently called first.
        self._op_samples: deque[tuple[int, CallSample]] = deque(maxlen=OP_SAMPLES_KEPT)
        self._awaiting_shapes: deque[_Kept] = deque(maxlen=2 * RECENT_KEPT)

    def add(self, call: SampledCall, time: int, *, is_past: bool) -> None:
        span = self._spans[call.op] = self._spans.pop(call.op, _CallsOfSpan())
        if len(self._spans) > SPANS_KEPT:
            del self._spans[next(iter(self._spans))]
        if call.is_typical:
            span.typical.append(call)
            return
        kept = _Kept(call, None if call.age is None else time - call.age)
        span.slowest = _slowest_first([*span.slowest, kept])[:SLOWEST_KEPT]
        if not is_past:
            kept.take_shapes(reversed(self._op_samples))
            span.recent.append((time, kept))
            self._awaiting_shapes.append(kept)

    def add_op_samples(self, samples: Iterable[CallSample], now: int) -> None:
        timed = [(now - each.age * MILLISECOND, each) for each in samples if each.age is not None]
        timed.sort(key=lambda pair: pair[0])
        self._op_samples.extend(timed)
        while self._awaiting_shapes and (self._awaiting_shapes[0].end or 0) < now - LATEST_SHAPES:
            self._awaiting_shapes.popleft()
        for kept in self._awaiting_shapes if timed else ():
            kept.take_shapes(reversed(timed))

    def over(self, period: Period, now: int) -> dict[int, tuple[list[SampledCall], ...]]:
        """By op: its slowest calls, with their ages as of now, and typical ones."""

        def slowest(span: _CallsOfSpan) -> list[_Kept]:
            if period is Period.TOTAL:
                return span.slowest
            return _slowest_first(each for time, each in span.recent if time > now - WINDOW)

        return {
            op: ([each.as_of(now) for each in slowest(span)], list(span.typical))
            for op, span in self._spans.items()
        }


def _slowest_first(calls: Iterable[_Kept]) -> list[_Kept]:
    return sorted(calls, key=lambda each: -each.call.duration)


def rows_of(
    slowest: list[SampledCall], origin: Origin, now: int, names: Names, describe: Describe
) -> Iterator[SlowCallRow]:
    for call in slowest[:ROWS_PER_SPAN]:
        samples = [
            (*describe(stack_id, state), time)
            for stack_id, state, time in zip(call.stacks, call.states, call.times, strict=False)
        ]
        by_line: Counter[object] = Counter()
        by_op: Counter[str] = Counter()
        for stack, _, time in samples:
            by_op.update(dict.fromkeys(stack.ops, time))
            by_line[stack.place and stack.place[:4]] += time
        shapes = ((names.title(op), inputs) for op, inputs in call.inputs)
        largest_first = tuple(sorted(shapes, key=lambda pair: -by_op[pair[0]]))
        for line, time in by_line.most_common(1):
            own = (each for each in samples if (each[0].place and each[0].place[:4]) == line)
            stack, activity, _ = max(own, key=lambda each: each[2])
            yield SlowCallRow(
                origin,
                names.op(call.op).kind,
                names.op(call.op).name,
                call.duration,
                None if call.age is None else now - call.age,
                stack,
                activity,
                time / (by_line.total() or 1),
                largest_first,
            )
