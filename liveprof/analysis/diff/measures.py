"""What `diff` compares of one run: figures that do not depend on how long it was watched."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence
from itertools import pairwise

from liveprof.analysis.diff import estimates
from liveprof.analysis.diff.estimates import Estimate
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.counters import Counters
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.snapshot import Metrics, Snapshot
from liveprof.analysis.steps.phases import samples_of_loop
from liveprof.analysis.views import pooling
from liveprof.protocol.schema import SCHEMAS
from liveprof.text import formatting

STEPS, CALLS, RUNS = ("steps",), ("calls",), ("runs",)
DIVISORS = {"step": STEPS, "call": CALLS, "run": RUNS}

OpKey = tuple[str, str]  # A name, with an op's device or a span's kind.


class Measures:
    """`snapshots` cut the run into stretches. The last is of its end. Processes are pooled."""

    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self.snapshot = snapshots[-1]
        rows = self.snapshot.rows(Period.TOTAL, lambda metrics: metrics.ops)
        shared = pooling.names_in_several_engines(rows)
        totals = [Counter[Hashable](), *(_totals(each, shared) for each in snapshots)]
        self.totals = totals[-1]
        self._stretches = [later - earlier for earlier, later in pairwise(totals)]
        self.ops: dict[OpKey, list[OpRow]] = defaultdict(list)
        for op in rows:
            self.ops[_key_of(op, shared)].append(op)
        self.spans: dict[OpKey, list[OpRow]] = defaultdict(list)
        for span in self.snapshot.rows(Period.TOTAL, lambda metrics: metrics.spans):
            self.spans[span.times.name, span.kind].append(span.times)

    def ratio(self, amount: Hashable, divisor: Hashable) -> Estimate | None:
        if divisor == RUNS:  # One run says nothing of its noise.
            return Estimate(self.totals[amount])
        return estimates.ratio([(each[amount], each[divisor]) for each in self._stretches])

    def op_time(self, key: OpKey, per: str) -> Estimate | None:
        divisor = ("calls", key) if per == "call" else DIVISORS[per]
        return self._time(("self", key), divisor, self.ops.get(key))

    def span_time(self, key: OpKey) -> Estimate | None:
        return self._time(("span time", key), ("spans", key), self.spans.get(key))

    def mean_call(self, device: str, usual: Mapping[OpKey, float]) -> Estimate | None:
        """The self time of these ops, as a multiple of what as many calls usually take."""
        keys = [key for key in usual if key[1] == device]
        return estimates.ratio(
            [
                (
                    sum(each["self", key] for key in keys),
                    sum(each["calls", key] * usual[key] for key in keys),
                )
                for each in self._stretches
            ]
        )

    def _time(self, amount: Hashable, per: Hashable, rows: list[OpRow] | None) -> Estimate | None:
        if not rows or not (estimate := self.ratio(amount, per)):
            return None
        if per == RUNS:
            return estimate
        return estimates.with_spread_of(
            estimate, [pair for op in rows for pair in op.histogram.items()]
        )


def _key_of(op: OpRow, shared_names: Container[str]) -> OpKey:
    """With its engine only where that is needed, since a trace may not tell the engine."""
    return formatting.op_of_engine(
        op.name, op.engine if op.name in shared_names else None
    ), op.device


def _totals(snapshot: Snapshot, shared_names: Container[str]) -> Counter[Hashable]:
    totals: Counter[Hashable] = Counter()
    for process in snapshot.processes:
        metrics = process.metrics[Period.TOTAL]
        for op in metrics.ops:
            key = _key_of(op, shared_names)
            totals.update({("self", key): op.self_time, ("calls", key): op.calls or 0})
            totals.update({("op time", op.device): op.self_time, CALLS: op.calls or 0})
        for kind, times, *_ in metrics.spans:
            key = (times.name, kind)
            totals.update({("span time", key): times.summed_time, ("spans", key): times.calls or 0})
        totals[STEPS] += (metrics.step.span.times.calls or 0) if metrics.step else 0
        totals.update(_of_loop(metrics))
        totals.update(_compared_counters(metrics.counters))
        for memory in metrics.memory:
            totals["allocated", memory.device] += memory.allocated_bytes
        for group in metrics.groups:
            for name, share in (("running", group.busy), ("waiting", group.waiting)):
                if share is not None:
                    totals[name, group.name] += round(share * metrics.watched)
                    totals["known", name, group.name] = 1
    totals["time"] = max((p.metrics[Period.TOTAL].watched for p in snapshot.processes), default=0)
    return totals


def _of_loop(metrics: Metrics) -> Counter[Hashable]:
    """The time in each phase, and in each function of the user's outside the ops."""
    totals: Counter[Hashable] = Counter()
    is_only_stacks = not (metrics.watched or metrics.hooked)  # As folded stacks are.
    if not (metrics.step or is_only_stacks):
        return totals
    for phase, share in ((metrics.step and metrics.step.phases) or {}).items():
        totals["phase", phase.value, ""] = round(share * metrics.hooked)
    for _, stack, activity, time in samples_of_loop(metrics):
        if (place := stack.place) and activity is not Activity.OPS:
            totals["function", place.function, formatting.short_path(place.file)] += time
    return totals


def _compared_counters(counters: Counters) -> Counter[Hashable]:
    totals: Counter[Hashable] = Counter()
    for kind, schema in SCHEMAS.items():
        for name, title in schema.compared.items():
            if (count := counters.sum_if_known(kind, name)) is not None:
                totals.update({("counter", title): count, ("known", title): 1})
    return totals
