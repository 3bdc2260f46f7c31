"""Memory outside tensors grows at a steady rate: in a variable, in native code, or in malloc."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.findings.memory import growth, leak, wording
from liveprof.analysis.model.basics import TIME_STEP, Period
from liveprof.analysis.model.rows.memory_account import FULL_WALKS, RESERVED, Account, OwnerRow
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import memory as m
from liveprof.text import formatting

KIND = "host-leak"
PERIODS = (Period.RECENT,)

LEAST_UNOWNED_GROWTH = 16 << 20  # Libraries take some megabytes as they warm up.
LEAST_LEFT_TO_COPY = 256 << 20
OTHERS_NAMED = 2
# As tensors come and go, a healthy heap swells and shrinks by a few times their peak. For some
# seconds, that can look steady.
SWELLING = 4

_ALLOCATOR_ADVICE = (
    "Start it with MALLOC_ARENA_MAX=2 and MALLOC_MMAP_THRESHOLD_=131072, or preload jemalloc."
)
_NATIVE_ADVICE = (
    "Look for buffers or handles of a native library that are never freed. "
    "`memray run --native` shows the calls that allocate them."
)
_COPY_ADVICE = (
    "Keep the data in one NumPy array, tensor or Arrow table instead of many Python objects."
)


def find(case: Case) -> Iterator[Finding]:
    if (account := case.process.account) and not _is_starting_up(case):
        owners = [each for each in case.process.owners if each.owner.device == m.HOST]
        finding = _of_owners(case, owners) or _of_copies(case, account, owners)
        yield from filter(None, [finding or _of_no_owner(case, account, owners)])


def _is_starting_up(case: Case) -> bool:
    metrics = case.metrics
    starting = sum(each.time for each in metrics.samples if each.stack.is_starting_up)
    return starting > metrics.sampled / 4 or (bool(metrics.ops) and case.is_loading)


def _is_variable(row: OwnerRow) -> bool:
    return not row.owner.path.startswith("(")


def _of_owners(case: Case, owners: list[OwnerRow]) -> Finding | None:
    rates = {
        each: rate
        for each in owners
        if _is_variable(each) and not (each.owner.bound or leak.holds_tensors(each))
        if (rate := growth.walked_rate(each.size_history))
    }
    return _about_owners(case, rates) if rates else None


def _about_owners(case: Case, rates: dict[OwnerRow, float]) -> Finding:
    first, *others = sorted(rates, key=rates.__getitem__, reverse=True)
    path = first.owner.path
    evidence = (
        f"`{path}` grows by {formatting.size_rate(rates[first])}, and holds "
        f"{wording.holding(first)}.{wording.where_it_grows(first)}"
    )
    for each in others[:OTHERS_NAMED]:
        evidence += f" `{each.owner.path}` grows by {formatting.size_rate(rates[each])}."
    evidence += wording.forecast(case, m.HOST, sum(rates.values()))
    advice = f"Clear or bound `{path}`, or write its items to a file as they come."
    return case.finding(KIND, "", evidence, advice)._replace(place=first.place)


def _of_copies(case: Case, account: Account, owners: list[OwnerRow]) -> Finding | None:
    """Python writes to each object that it reads, to count references. So a fork copies them."""
    for each in owners if account.summary.copied else ():
        owner = each.owner
        is_large = owner.kind == m.PYTHON and owner.size - owner.bytes >= LEAST_LEFT_TO_COPY
        if is_large and (rate := growth.walked_rate(each.bytes_history)):
            evidence = (
                f"This fork copies `{owner.path}` from its parent at {formatting.size_rate(rate)}, "
                f"just by reading it: {formatting.size(owner.bytes)} of "
                f"{formatting.size(owner.size)} so far. Each fork ends up with its own copy."
            )
            return case.finding(KIND, "", evidence, _COPY_ADVICE)
    return None


def _of_no_owner(case: Case, account: Account, owners: list[OwnerRow]) -> Finding | None:
    resident = case.process.resident_series
    for seconds in growth.STRETCH_SECONDS if resident else ():
        length = seconds * SECOND // TIME_STEP
        rate = growth.steady_rate(resident, length)
        if not rate or rate * seconds < LEAST_UNOWNED_GROWTH or rate < growth.LEAST_WALKED_RATE:
            continue
        if not _may_be_swelling(case, account, rate, seconds):
            return _explain(case, account, owners, rate, resident[-1][0] - length)
    return None


def _explain(
    case: Case, account: Account, owners: list[OwnerRow], rate: float, since: int
) -> Finding | None:
    """The kernel's count shows that it grows, and the walks what does."""
    owned = {each: growth.rate_since(each.bytes_history, since) or 0 for each in owners}
    # Libraries' globals are seldom walked, so these have too few points to be steady.
    in_libraries = {
        each: its_rate
        for each, its_rate in owned.items()
        if its_rate >= rate / 2
        if _is_variable(each) and not each.owner.bound and _is_a_librarys(each, account)
    }
    if in_libraries:
        return _about_owners(case, in_libraries)
    cached, other, reserved = (
        _rate_of(account, kind, since) for kind in (m.ALLOCATOR_CACHE, m.OTHER, RESERVED)
    )
    # To touch the pages of a buffer that is already reserved is no leak.
    is_unowned = min(cached + other, reserved) >= rate / 2 > sum(owned.values())
    was_walked = account.summary.objects is not None
    if not is_unowned or (was_walked and cached < other and len(_full_walks(account)) < 2):
        return None
    evidence = f"Resident memory grows by {formatting.size_rate(rate)}"
    if cached >= other:
        size = formatting.size(account.parts.get((m.HOST, m.ALLOCATOR_CACHE)))
        evidence += f", which the allocator retains: {size} are free, but not given back."
    elif not account.summary.caveat:
        evidence += f", and the growth is native: no Python variable holds it.{_suspect(owners)}"
    else:
        evidence += f", and what holds that is not known. {account.summary.caveat}"
    advice = _ALLOCATOR_ADVICE if cached >= other else _NATIVE_ADVICE
    return case.finding(KIND, "", evidence + wording.forecast(case, m.HOST, rate), advice)


def _may_be_swelling(case: Case, account: Account, rate: float, seconds: int) -> bool:
    peak = sum(each.peak_bytes for each in case.metrics.memory if each.device == m.HOST)
    if seconds > growth.STRETCH_SECONDS[0] or rate * seconds >= SWELLING * peak:
        return False
    since = case.process.resident_series[-1][0] - seconds * SECOND // TIME_STEP
    return _rate_of(account, m.ALLOCATOR_CACHE, since) >= _rate_of(account, m.OTHER, since)


def _rate_of(account: Account, kind: str, since: int) -> float:
    return growth.rate_since(account.history.get((m.HOST, kind), ()), since) or 0


def _full_walks(account: Account) -> set[int]:
    """Their times."""
    return {time for time, _ in account.history.get((m.HOST, FULL_WALKS), ())}


def _is_a_librarys(row: OwnerRow, account: Account) -> bool:
    return {time for time, _ in row.size_history} <= _full_walks(account)


def _suspect(owners: list[OwnerRow]) -> str:
    """Small objects can keep large native buffers, as images and handles do."""
    for each in filter(_is_variable, owners):
        sizes = [size for _, size in each.size_history[-growth.LEAST_WALKS :]]
        if len({*sizes}) == growth.LEAST_WALKS and sizes == sorted(sizes) and each.owner.items > 1:
            return f" But `{each.owner.path}` gains items meanwhile, which may keep it alive."
    return ""
