"""An op and line whose tensors pile up at a steady rate, and still do."""

import bisect
from collections.abc import Iterator
from itertools import pairwise

from liveprof.analysis.findings.finding import LOADING_OP, Case, Finding
from liveprof.analysis.model.basics import TIME_STEP, Period, Series
from liveprof.analysis.model.memory import AllocationSiteRow
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import NOT_SAMPLED
from liveprof.text import formatting

KIND = "leak"
PERIODS = (Period.RECENT,)  # It reads a history, and says how things stand now.

# Slow leaks, and those that grow once in a long step, only show over longer stretches.
STRETCH_SECONDS = (13, 60, 240, 1000, 4000)
REPLACING_SECONDS = 240  # Until then, young tensors that grow are taken for a request's cache.
LEAST_GROWTH = 1 << 20
STEADINESS = 0.85  # A cache that fills slows down as its hits rise.
ABOVE_EARLIER_PEAK = 1.5
PARTS = 4


def find(case: Case) -> Iterator[Finding]:
    rates = [
        (rate, each) for each in case.process.allocation_sites if (rate := _rate_of(case, each))
    ]
    for device in dict.fromkeys(each.device for _, each in rates):
        own = [(rate, each) for rate, each in rates if each.device == device]
        (rate, site), whole = max(own, key=lambda pair: pair[0]), sum(pair[0] for pair in own)
        if site.op == NOT_SAMPLED:
            seen = (
                each.op
                for each in case.process.allocation_sites
                if each.line == site.line and each.op != NOT_SAMPLED
            )
            site = site._replace(op=next(seen, None) or "An op")
        place = formatting.site(site.op, site.line)
        like = f" like {formatting.inputs(((site.dtype, site.shape),))}" * bool(site.shape)
        evidence = (
            f"{place} keeps {formatting.size_rate(rate)} on {device}: "
            f"{formatting.size(site.bytes)} so "
            f"far, in {formatting.counted(site.tensors, 'tensor')}{like}."
        )
        if len(own) > 1:
            evidence += f" With {len(own) - 1} more lines, it is {formatting.size_rate(whole)}."
        yield case.finding(
            KIND, device, evidence + _forecast(case, device, whole), _advice(site, len(own))
        )


def _rate_of(case: Case, site: AllocationSiteRow) -> float | None:
    for seconds in STRETCH_SECONDS if site.history else ():
        is_kept = site.oldest_age >= seconds * SECOND or seconds >= REPLACING_SECONDS
        rate = is_kept and _steady_rate(site.history, seconds * SECOND // TIME_STEP)
        if rate and not _is_a_model(case, site):
            return rate
    return None


def _steady_rate(course: Series, length: int) -> float | None:
    end, latest = course[-1]
    first = bisect.bisect_left(course, (end - length + 1,)) - 1
    if first < 0 or latest - course[first][1] < LEAST_GROWTH:
        return None
    stretch, earlier = course[first:], course[:first]
    # Take the minimum from each moment on, which leaves out memory that is freed later.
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


def _is_a_model(case: Case, site: AllocationSiteRow) -> bool:
    if case.is_loading and (site.op is None or LOADING_OP.fullmatch(site.op)):
        return True
    place = (site.op, site.line)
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
    pools = (row.pool for row in case.metrics.memory if row.device == device and row.pool)
    cached = sum(pool.reserved - pool.allocated for pool in pools)
    uuids = [each.uuid for each in case.process.cuda if each.device == device]
    for state in (
        row.state for row in case.snapshot.gpus if formatting.uuid_digits(row.state) in uuids
    ):
        if state.memory_total and state.memory_used is not None:
            return max(state.memory_total - state.memory_used + cached, 0), "The GPU's memory"
    return None, ""


def _advice(site: AllocationSiteRow, lines: int) -> str:
    where = formatting.line(site.line) if site.line else site.op or "it"
    if lines > 2:
        return (
            "So many lines suggest a kept autograd graph: store loss.item() or tensor.detach(), "
            "or run under torch.no_grad()."
        )
    return f"Find the list, dict or cache that keeps the results of {where}, and clear or bound it."
