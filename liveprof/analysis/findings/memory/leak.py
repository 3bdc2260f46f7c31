"""Tensors pile up at a steady rate, and still do. The hooks tell whence, and the walk where."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import LOADING_OP, Case, Finding
from liveprof.analysis.findings.memory import growth, wording
from liveprof.analysis.model.basics import TIME_STEP, Period
from liveprof.analysis.model.rows.memory import AllocationSiteRow
from liveprof.analysis.model.rows.memory_account import OwnerRow
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import memory as m
from liveprof.protocol.events.core import NOT_SAMPLED
from liveprof.text import formatting

KIND = "leak"
PERIODS = (Period.RECENT,)  # It reads a history, and says how things stand now.

REPLACING_SECONDS = 240  # Until then, young tensors that grow are taken for a request's cache.
LEAST_SHARE_OF_OWNER = 0.3  # Of the growth that the hooks have seen.

_GRAPH_ADVICE = "store loss.item() or tensor.detach(), or run under torch.no_grad()."


def find(case: Case) -> Iterator[Finding]:
    rates = [
        (rate, each) for each in case.process.allocation_sites if (rate := _rate_of(case, each))
    ]
    owners = [each for each in case.process.owners if holds_tensors(each)]
    for device in dict.fromkeys([s.device for _, s in rates] + [o.owner.device for o in owners]):
        own_rates = [(rate, each) for rate, each in rates if each.device == device]
        own_owners = [each for each in owners if each.owner.device == device]
        if own_rates:
            yield from _of_sites(case, own_rates, own_owners)
        elif not (case.metrics.ops and case.is_loading):
            yield from _of_owners(case, own_owners)


def holds_tensors(row: OwnerRow) -> bool:
    """The nodes of a graph, and the bookkeeping of tiny tensors, are of the kind "other"."""
    return row.owner.kind in (*m.TENSOR_KINDS, m.OTHER)


def _of_sites(
    case: Case, rates: list[tuple[float, AllocationSiteRow]], owners: list[OwnerRow]
) -> Iterator[Finding]:
    (rate, site), whole = max(rates, key=lambda pair: pair[0]), sum(pair[0] for pair in rates)
    since = (case.process.time - growth.STRETCH_SECONDS[0] * SECOND) // TIME_STEP
    growing = {each: growth.rate_since(each.size_history, since) or 0 for each in owners}
    bounded = sum(its_rate for each, its_rate in growing.items() if each.owner.bound)
    keeper = max(
        (each for each in growing if not each.owner.bound), key=growing.__getitem__, default=None
    )
    if keeper and growing[keeper] < LEAST_SHARE_OF_OWNER * min(rate, whole - bounded):
        keeper = None
    if bounded >= whole / 2 and not (keeper and growth.walked_rate(keeper.size_history)):
        return
    site = _with_op(case, site)
    like = f" like {formatting.inputs(((site.dtype, site.shape),))}" * bool(site.shape)
    evidence = (
        f"{formatting.site(site.op, site.line)} keeps {formatting.size_rate(rate)} on "
        f"{site.device}: {formatting.size(site.bytes)} so far, in "
        f"{formatting.counted(site.tensors, 'tensor')}{like}."
    )
    if len(rates) > 1:
        evidence += f" With {len(rates) - 1} more lines, it is {formatting.size_rate(whole)}."
    if keeper:
        evidence = f"{_who_holds(keeper)} {evidence}"
    advice = _advice_about(keeper) if keeper else _advice_about_site(site, len(rates))
    evidence += wording.forecast(case, site.device, whole)
    finding = case.finding(KIND, site.device, evidence, advice)
    yield finding._replace(place=(keeper and keeper.place) or site.line)


def _of_owners(case: Case, owners: list[OwnerRow]) -> Iterator[Finding]:
    """For what the hooks do not see: graphs with no data, or a process that they are not in."""
    rates = {
        each: rate
        for each in owners
        if not each.owner.bound and each.owner.kind != m.PARAMETERS
        # A few tensors that are replaced by ever larger ones are taken for a request's cache.
        if each.owner.items > m.FEW_ITEMS or each.owner.graph_nodes
        if (rate := growth.walked_rate(each.size_history))
    }
    if rates and (keeper := max(rates, key=rates.__getitem__)):
        device, rate = keeper.owner.device, rates[keeper]
        evidence = f"{_who_holds(keeper)} It grows by {formatting.size_rate(rate)} on {device}."
        evidence += wording.forecast(case, device, sum(rates.values()))
        yield case.finding(KIND, device, evidence, _advice_about(keeper))._replace(
            place=keeper.place
        )


def _with_op(case: Case, site: AllocationSiteRow) -> AllocationSiteRow:
    if site.op != NOT_SAMPLED:
        return site
    seen = (
        each.op
        for each in case.process.allocation_sites
        if each.line == site.line and each.op != NOT_SAMPLED
    )
    return site._replace(op=next(seen, None) or "An op")


def _rate_of(case: Case, site: AllocationSiteRow) -> float | None:
    for seconds in growth.STRETCH_SECONDS if site.history else ():
        is_kept = site.oldest_age >= seconds * SECOND or seconds >= REPLACING_SECONDS
        rate = is_kept and growth.steady_rate(site.history, seconds * SECOND // TIME_STEP)
        if rate and not _is_a_model(case, site):
            return rate
    return None


def _is_a_model(case: Case, site: AllocationSiteRow) -> bool:
    if case.is_loading and (site.op is None or LOADING_OP.fullmatch(site.op)):
        return True
    place = (site.op, site.line)
    return any(
        each.name and each.id and (each.op, each.line) == place for each in case.process.tensors
    )


def _keeps_graphs(row: OwnerRow) -> bool:
    return row.owner.graph_nodes >= max(row.owner.items, 2)


def _who_holds(row: OwnerRow) -> str:
    if row.owner.path == m.NO_VARIABLE:
        return f"No variable leads to {formatting.size(row.owner.size)} of tensors."
    graphs = ", with their autograd graphs" * _keeps_graphs(row)
    return f"`{row.owner.path}` holds {wording.holding(row)}{graphs}.{wording.where_it_grows(row)}"


def _advice_about(row: OwnerRow) -> str:
    if row.owner.path == m.NO_VARIABLE:
        return "Look for a native extension that keeps them, or for cycles while gc is disabled."
    if _keeps_graphs(row):
        return f"Keep the graphs out of `{row.owner.path}`: {_GRAPH_ADVICE}"
    return f"Clear or bound `{row.owner.path}`, or keep only the numbers that you need."


def _advice_about_site(site: AllocationSiteRow, lines: int) -> str:
    where = formatting.line(site.line) if site.line else site.op or "it"
    if lines > 2:
        return f"So many lines suggest a kept autograd graph: {_GRAPH_ADVICE}"
    return f"Find the list, dict or cache that keeps the results of {where}, and clear or bound it."
