"""An op and line whose tensors pile up at a steady rate, and still do."""

import bisect
from collections.abc import Iterator
from itertools import pairwise

from liveprof.analysis.findings.finding import LOADING_OP, Case, Finding
from liveprof.analysis.model.snapshot import TIME_STEP, HoldingRow, Series
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import NOT_SAMPLED
from liveprof.text import formatting

# Slow leaks, and those that grow once in a long step, only show over longer stretches.
STRETCH_SECONDS = (13, 60, 240, 1000, 4000)
REPLACING_SECONDS = 240  # Until then, young tensors that grow are taken for a request's cache.
LEAST_GROWTH = 1 << 20
STEADINESS = 0.85  # A cache that fills slows down as its hits rise.
ABOVE_EARLIER_PEAK = 1.5
PARTS = 4


def find(case: Case) -> Iterator[Finding]:
    rates = [(rate, each) for each in case.process.holdings if (rate := _rate_of(case, each))]
    for device in dict.fromkeys(each.device for _, each in rates):
        own = [(rate, each) for rate, each in rates if each.device == device]
        (rate, holding), whole = max(own, key=lambda pair: pair[0]), sum(pair[0] for pair in own)
        if holding.op == NOT_SAMPLED:
            seen = (
                each.op
                for each in case.process.holdings
                if each.line == holding.line and each.op != NOT_SAMPLED
            )
            holding = holding._replace(op=next(seen, None) or "An op")
        site = formatting.site(holding.op, holding.line)
        like = f" like {formatting.inputs(((holding.dtype, holding.shape),))}" * bool(holding.shape)
        evidence = (
            f"{site} keeps {formatting.size_rate(rate)} on {device}: "
            f"{formatting.size(holding.bytes)} so "
            f"far, in {formatting.counted(holding.tensors, 'tensor')}{like}."
        )
        if len(own) > 1:
            evidence += f" With {len(own) - 1} more lines, it is {formatting.size_rate(whole)}."
        yield case.finding(
            "leak", device, evidence + _forecast(case, device, whole), _advice(holding, len(own))
        )


def _rate_of(case: Case, holding: HoldingRow) -> float | None:
    for seconds in STRETCH_SECONDS if holding.course else ():
        is_kept = holding.oldest_age >= seconds * SECOND or seconds >= REPLACING_SECONDS
        rate = is_kept and _steady_rate(holding.course, seconds * SECOND // TIME_STEP)
        if rate and not _is_a_model(case, holding):
            return rate
    return None


def _steady_rate(course: Series, length: int) -> float | None:
    end, latest = course[-1]
    first = bisect.bisect_left(course, (end - length + 1,)) - 1
    if first < 0 or latest - course[first][1] < LEAST_GROWTH:
        return None
    stretch, earlier = course[first:], course[:first]
    # The floor from each moment on: what passes is left out, and what stays is kept.
    cuts = (stretch[0][0] + (end - stretch[0][0]) * part // PARTS for part in range(PARTS + 1))
    floors = [min(value for time, value in stretch if time >= cut) for cut in cuts]
    rises = [later - sooner for sooner, later in pairwise(floors)]
    first_half, second_half = sum(rises[: PARTS // 2]), sum(rises[PARTS // 2 :])
    one_more = min(b - a for (_, a), (_, b) in pairwise(stretch) if b > a)
    if (
        min(rises) <= 0
        or sum(rises) < LEAST_GROWTH
        or second_half + one_more < STEADINESS * first_half
        or latest < ABOVE_EARLIER_PEAK * _peak_before_a_release(earlier)
    ):
        return None
    return sum(rises) * SECOND / ((end - stretch[0][0]) * TIME_STEP)


def _peak_before_a_release(course: Series) -> int:
    peak = released = 0
    for _, value in course:
        peak = max(peak, value)
        released = peak if value <= peak / 2 else released
    return released


def _is_a_model(case: Case, holding: HoldingRow) -> bool:
    if case.is_loading and (holding.op is None or LOADING_OP.fullmatch(holding.op)):
        return True
    place = (holding.op, holding.line)
    return any(
        each.name and each.id and (each.op, each.line) == place for each in case.process.tensors
    )


def _forecast(case: Case, device: str, rate: float) -> str:
    left, limit = _room_on(case, device)
    return (
        ""
        if left is None
        else f" {limit} runs out in about {formatting.duration(left / rate * SECOND)}."
    )


def _room_on(case: Case, device: str) -> tuple[int | None, str]:
    if device == "cpu":
        resources = case.process.resources
        owner = "cgroup's" if resources and resources.is_memory_of_cgroup else "host's"
        return resources.memory_left if resources else None, f"The {owner} memory"
    pools = (row.pool for row in case.figures.memory if row.device == device and row.pool)
    cached = sum(pool.reserved - pool.allocated for pool in pools)
    uuids = [each.uuid for each in case.process.cuda if each.device == device]
    for state in (
        row.state for row in case.snapshot.gpus if formatting.uuid_digits(row.state) in uuids
    ):
        if state.memory_total and state.memory_used is not None:
            return max(state.memory_total - state.memory_used + cached, 0), "The GPU's memory"
    return None, ""


def _advice(holding: HoldingRow, lines: int) -> str:
    where = formatting.line(holding.line) if holding.line else holding.op or "it"
    if lines > 2:
        return (
            "So many lines suggest a kept autograd graph: store loss.item() or tensor.detach(), "
            "or run under torch.no_grad()."
        )
    return f"Find the list, dict or cache that keeps the results of {where}, and clear or bound it."
