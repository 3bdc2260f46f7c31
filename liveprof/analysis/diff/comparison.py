"""Sets two runs side by side."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from liveprof.analysis.diff import estimates
from liveprof.analysis.diff.estimates import Estimate
from liveprof.analysis.diff.measures import DIVISORS, STEPS, Measures
from liveprof.analysis.model.basics import Period, sum_known
from liveprof.analysis.model.rows.simulation import Amounts
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views import description
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import OPTIMIZER_STEP
from liveprof.protocol.events.simulation import DEVICE
from liveprof.protocol.schema import SCHEMAS

GATED_SHARE = 0.05  # Of all op time. Smaller ops fail the gate only through the sum of all.
GATED_BYTES = 1 << 20
SAMPLED_PEAK_ERROR = 512 << 10  # Two sampled tensors.
LEAST_CAUSE = 0.15  # Of the step's change.
THREAD_NOISE = 0.03  # In cores.


class Change(NamedTuple):
    name: str
    subject: str  # A device, a kind of span, a pool of threads, or what a rate is of.
    unit: str  # "time", "bytes", "cores", "count" or "rate".
    before: float | None
    after: float | None
    noise: float | None  # In the same unit. None if there is too little to tell.
    share: float = 1.0  # Of op time, in the run where it has more.
    is_gated: bool = False  # Whether `--fail-over` judges it.

    @property
    def fraction(self) -> float | None:
        return self.after / self.before - 1 if self.before and self.after is not None else None

    @property
    def gain(self) -> float:
        return (self.after or 0) - (self.before or 0)

    @property
    def verdict(self) -> str:
        if self.before is None or self.after is None:
            is_absent = self.unit in ("time", "count")  # Other units may just be unmeasured.
            return "unsure" if not is_absent else "new" if self.before is None else "gone"
        if self.before == self.after or abs(self.after - self.before) <= (self.noise or 0):
            return "same"
        return "unsure" if self.noise is None else "up" if self.after > self.before else "down"


@dataclass(frozen=True)
class Comparison:
    before: Snapshot
    after: Snapshot
    per: str  # "step", "call" or "run".
    differences: dict[str, tuple[str | None, str | None]]
    tables: dict[str, list[Change]]

    def regressions(self, over: float) -> list[Change]:
        """The changes that exceed both their noise and this fraction."""
        # One op can differ much between 2 equal runs, so it needs the step to bear it out.
        lead = self.lead if self.per == "step" else None
        is_step_steady = lead and lead.subject == "step" and (lead.fraction or 0) < over / 2
        return [
            change
            for name, changes in self.tables.items()
            if not (name == "ops" and is_step_steady)
            for change in changes
            if change.is_gated and change.verdict == "up" and (change.fraction or over + 1) > over
        ]

    @property
    def lead(self) -> Change | None:
        """The step, or else the span or function that takes the longest."""
        order = {"step": 0, OPTIMIZER_STEP: 1}
        spans = (
            each for each in self.tables["spans"] if each.is_gated and each.fraction is not None
        )
        return min(
            spans,
            key=lambda each: (each.subject != "step", order.get(each.name, 2), -(each.before or 0)),
            default=None,
        )

    def causes(self, table: str) -> list[Change]:
        """The rows of a table that explain much of the lead's change, the largest first."""
        lead = self.lead
        if not lead or lead.verdict not in ("up", "down") or self.per != "step":
            return []
        rows = (each for each in self.tables[table] if each.gain / lead.gain >= LEAST_CAUSE)
        return sorted(rows, key=lambda c: -abs(c.gain))

    @property
    def unmatched(self) -> list[Change]:
        """Large ops that only one run has. A comparison by the call would overlook their time."""
        ops = self.tables["ops"] if self.per == "call" else []
        return [each for each in ops if each.is_gated and each.verdict in ("new", "gone")]

    @property
    def can_judge(self) -> bool:
        timed = (*self.tables["overall"], *self.tables["ops"], *self.tables["spans"])
        return any(each.is_gated and each.verdict in ("same", "up", "down") for each in timed)


def compare(before: Measures, after: Measures, per: str) -> Comparison:
    facts = [
        description.of_host(process) | description.of_process(process)
        for process in map(description.main_process, (before.snapshot, after.snapshot))
    ]
    differences = {
        label: (was, facts[1][label]) for label, was in facts[0].items() if was != facts[1][label]
    }
    tables = {
        "overall": list(_overall(before, after, per)),
        "spans": list(_spans(before, after)),
        "phases": list(_of_loop(before, after, "phase", per)),
        "functions": sorted(_of_loop(before, after, "function", per), key=lambda c: -abs(c.gain)),
        "calls": list(_calls(before, after, per)),
        "ops": sorted(_ops(before, after, per), key=lambda change: -change.share),
        "memory": [*_memory(before, after, per), *_requests(before, after)],
        "threads": list(_threads(before, after)),
        "counters": list(_counters(before, after, per)),
    }
    if before.snapshot.clock.is_virtual:  # Such a run repeats exactly, so it has no noise.
        tables["overall"].insert(0, _whole_run(before, after))
        tables = {name: [c._replace(noise=0.0) for c in rows] for name, rows in tables.items()}
    return Comparison(before.snapshot, after.snapshot, per, differences, tables)


def _change(
    name: str, subject: str, unit: str, before: Estimate | None, after: Estimate | None
) -> Change:
    noise = estimates.noise(before, after) if before and after else None
    return Change(name, subject, unit, before and before.value, after and after.value, noise)


def _overall(before: Measures, after: Measures, per: str) -> Iterator[Change]:
    common = before.ops.keys() & after.ops.keys()
    usual = {key: before.totals["self", key] / (before.totals["calls", key] or 1) for key in common}
    for device in sorted({device for _, device in (*before.ops, *after.ops)}):
        if per != "call":
            pair = [run.ratio(("op time", device), DIVISORS[per]) for run in (before, after)]
        else:
            # Both runs get the same mix of calls. Otherwise, more cheap calls would seem faster.
            keys = [key for key in common if key[1] == device]
            time, calls = (sum(before.totals[what, k] for k in keys) for what in ("self", "calls"))
            multiples = (run.mean_call(device, usual) for run in (before, after))
            pair = [each and _scaled(each, time / (calls or 1)) for each in multiples]
        if any(pair):
            yield _change("all ops", device, "time", *pair)._replace(is_gated=True)


def _counters(before: Measures, after: Measures, per: str) -> Iterator[Change]:
    """The fields that their schemas name as `compared`, by the step or else by the second."""
    unit, divisor, scale = (
        ("step", DIVISORS[per], 1) if per == "step" else ("second", "time", SECOND)
    )
    runs = (before, after)
    for title in (title for schema in SCHEMAS.values() for title in schema.compared.values()):
        if any(run.totals["counter", title] for run in runs):
            rates = (
                run.ratio(("counter", title), divisor) if run.totals["known", title] else None
                for run in runs
            )
            yield _change(title, unit, "rate", *(each and _scaled(each, scale) for each in rates))


def _whole_run(before: Measures, after: Measures) -> Change:
    lengths = before.snapshot.duration, after.snapshot.duration
    return Change("whole run", DEVICE, "time", *lengths, None, is_gated=True)


def _requests(before: Measures, after: Measures) -> Iterator[Change]:
    for field in Amounts._fields:
        was, now = (
            sum_known(getattr(each.total, field) for each in run.snapshot.simulations)
            for run in (before, after)
        )
        if was is not None or now is not None:
            unit = "bytes" if field.endswith("bytes") else "count"
            yield Change(field.replace("_", " "), "dram", unit, was, now, None)


def _scaled(estimate: Estimate, factor: float) -> Estimate:
    value, error, freedom = estimate
    return Estimate(value * factor, error and error * factor, freedom)


def _spans(before: Measures, after: Measures) -> Iterator[Change]:
    for key in {**before.spans, **after.spans}:
        change = _change(*key, "time", before.span_time(key), after.span_time(key))
        yield change._replace(is_gated=key[1] in ("step", "span", "function"))


def _ops(before: Measures, after: Measures, per: str) -> Iterator[Change]:
    for key in {**before.ops, **after.ops}:
        runs = (before, after)
        share = max(run.totals["self", key] / (run.totals["op time", key[1]] or 1) for run in runs)
        change = _change(*key, "time", *(run.op_time(key, per) for run in runs))
        yield change._replace(share=share, is_gated=share >= GATED_SHARE)


def _of_loop(before: Measures, after: Measures, kind: str, per: str) -> Iterator[Change]:
    """Phases or functions, if both runs have any."""
    runs = (before, after)
    keys = [
        [key for key in run.totals if isinstance(key, tuple) and key[0] == kind] for run in runs
    ]
    is_wanted = all(keys) and (per == "step" or not (before.ops or after.ops))
    for key in dict.fromkeys([*keys[0], *keys[1]]) if is_wanted else ():
        yield _change(key[1], key[2], "time", *(run.ratio(key, DIVISORS[per]) for run in runs))


def _calls(before: Measures, after: Measures, per: str) -> Iterator[Change]:
    """The calls in one step, of the ops that take a large share of the time."""
    runs = (before, after)
    for op in _ops(before, after, per) if per == "step" else ():
        if op.share >= GATED_SHARE:
            counts = (run.ratio(("calls", (op.name, op.subject)), STEPS) for run in runs)
            yield _change(op.name, op.subject, "count", *counts)


def _memory(before: Measures, after: Measures, per: str) -> Iterator[Change]:
    runs = (before, after)
    rows = [run.snapshot.rows(Period.TOTAL, lambda metrics: metrics.memory) for run in runs]
    for device in sorted({row.device for each in rows for row in each}):
        own = [[row for row in each if row.device == device] for each in rows]
        error = SAMPLED_PEAK_ERROR * any(row.is_sampled for each in own for row in each)
        peaks = [Estimate(max(r.peak_bytes for r in each), error) if each else None for each in own]
        peak = _change("peak", device, "bytes", *peaks)
        yield peak._replace(is_gated=(peak.after or 0) >= GATED_BYTES)
        made = (
            run.ratio(("allocated", device), DIVISORS[per]) if each else None
            for run, each in zip(runs, own, strict=True)
        )
        yield _change(f"allocated a {per}", device, "bytes", *made)


def _threads(before: Measures, after: Measures) -> Iterator[Change]:
    runs = (before, after)
    sizes: list[Counter[str]] = [Counter(), Counter()]
    for run, size in zip(runs, sizes, strict=True):
        for group in run.snapshot.rows(Period.TOTAL, lambda metrics: metrics.groups):
            size[group.name] += group.threads if group.busy is not None else 0
    for pool in {**+sizes[0], **+sizes[1]} if all(map(Counter.total, sizes)) else ():
        yield Change("threads", pool, "count", sizes[0][pool] or None, sizes[1][pool] or None, 0.0)
        for name in ("running", "waiting"):
            pair = [
                run.ratio((name, pool), "time") if run.totals["known", name, pool] else None
                for run in runs
            ]
            if all(pair):
                change = _change(name, pool, "cores", *pair)
                is_small = abs((change.after or 0) - (change.before or 0)) <= THREAD_NOISE
                yield change._replace(noise=THREAD_NOISE) if is_small else change
