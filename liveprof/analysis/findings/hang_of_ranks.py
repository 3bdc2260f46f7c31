"""The part of `hang` that is about a job: who waits in a collective, and who is to blame."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import ThreadPosition
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.analysis.stacks import collective_waits
from liveprof.analysis.stacks.collective_waits import Ranks, Verdict
from liveprof.analysis.stacks.stalls import LEAST_STALL, Cause, is_working, stalls_in
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting

KIND = "hang"

LEAST_STALL_OF_ALL = 60 * SECOND  # If every rank has joined, the collective may just be large.
SENTENCES = 3

_FIND_OUT = "See why {ranks} did not get there. The others only wait."
_SAME_ORDER = (
    "Have every rank call the same collectives, in the same order and with the same shapes."
)
_ATTACH_TO_ALL = (
    "Look at {ranks} too: name them all in one command, as in `liveprof attach A:1 B:2`."
)
_HAS_GONE = "Look at the log of {ranks}, which has died, or is too stuck to write its dump."
_CHECK_NETWORK = "Check the network between them. NCCL_DEBUG=INFO shows what NCCL tries."


def ranks_beside(case: Case) -> dict[int, ProcessSnapshot]:
    """The ranks that are alive with this process, by their numbers. Empty if it is none itself."""
    rows = (
        [row.process for row in case.workers if row.is_a_rank] if case.workers else [case.process]
    )
    ranks = {
        each.definition.rank: each
        for each in sorted(rows, key=lambda each: each.time)
        if each.definition.rank is not None and abs(each.time - case.process.time) < LEAST_DURATION
    }
    return ranks if any(each is case.process for each in ranks.values()) else {}


def is_anyone_waiting(ranks: Ranks, snapshot: Snapshot) -> bool:
    return any(
        _has_waited(each, LEAST_STALL) or _waiter_in(each, snapshot) for each in ranks.values()
    )


def find(case: Case, ranks: Ranks) -> Iterator[Finding]:
    if any(_has_waited(each, LEAST_STALL) for each in ranks.values()):
        verdict = collective_waits.verdict_on(ranks)
        finding = _of_verdict(case, ranks, verdict) if verdict.waits else _of_stacks(case, ranks)
    else:
        finding = _of_stacks(case, ranks)
    if finding:
        yield finding


def _has_waited(rank: ProcessSnapshot, least: int) -> bool:
    """A dump does not say when it was made, but it is made because of a hang."""
    return any(each.age is None or each.age >= least for each in rank.pending_collectives)


def _waiter_in(rank: ProcessSnapshot, snapshot: Snapshot) -> ThreadPosition | None:
    stalls = stalls_in(rank, snapshot)
    return stalls[0].position if stalls and stalls[0].cause is Cause.COLLECTIVE else None


def _may_yet_come(rank: ProcessSnapshot, snapshot: Snapshot) -> bool:
    """It may be saving a checkpoint, compiling or evaluating, while the others wait for it."""
    if rank.ending and not rank.metrics[Period.TOTAL].watched:
        return False
    has_just_come = rank.metrics[Period.RECENT].watched < LEAST_DURATION
    return has_just_come or (is_working(rank) and not stalls_in(rank, snapshot))


def _of_verdict(case: Case, ranks: Ranks, verdict: Verdict) -> Finding | None:
    first, blamed = verdict.waits[0], verdict.blamed
    is_live = bool(case.process.metrics[Period.TOTAL].watched)
    is_long = any(_has_waited(each, LEAST_STALL_OF_ALL) for each in ranks.values())
    if verdict.is_cycle or first.differing:
        # In a pipeline, ranks wait for each other all the time, but not for long.
        if not all(_has_waited(ranks[each], LEAST_STALL) for each in blamed):
            return None
        advice = _SAME_ORDER
    elif blamed:
        if any(_may_yet_come(ranks[each], case.snapshot) for each in blamed):
            return None
        advice = _FIND_OUT.format(ranks=formatting.ranks(blamed))
    elif unseen := sorted({rank for each in verdict.waits for rank in each.unseen}):
        ended = {each.definition.rank for each in case.snapshot.processes if each.ending == "exit"}
        blamed = tuple(rank for rank in unseen if rank in ended or not is_live)
        # A rank on another host may just be saving a checkpoint.
        if not (blamed or is_long):
            return None
        advice = (_HAS_GONE if blamed else _ATTACH_TO_ALL).format(
            ranks=formatting.ranks(blamed or unseen)
        )
    elif is_long:
        advice = _CHECK_NETWORK
    else:
        return None
    sentences = map(collective_waits.sentence, verdict.waits[:SENTENCES])
    return _finding(case, ranks, blamed, sentences, advice)


def _of_stacks(case: Case, ranks: Ranks) -> Finding | None:
    """With no flight recorder, the odd rank is the one whose stack differs."""
    waiters = {n: each for n, rank in ranks.items() if (each := _waiter_in(rank, case.snapshot))}
    absent = sorted(ranks.keys() - waiters.keys())
    if not waiters or any(_may_yet_come(ranks[each], case.snapshot) for each in absent):
        return None
    groups = list(_by_stack(waiters).values())
    fewest = min(map(len, groups))
    odd = sorted(n for each in groups if len(each) == fewest and len(groups) > 1 for n in each)
    time = formatting.duration(max(each.stalled for each in waiters.values()))
    sentence = f"A collective has held up {formatting.ranks(waiters)} for {time}."
    advice = _FIND_OUT.format(ranks=formatting.ranks(absent)) if absent else _SAME_ORDER
    advice = advice if absent or odd else _ATTACH_TO_ALL.format(ranks="the other ranks")
    return _finding(case, ranks, tuple(absent or odd), [sentence], advice)


def _finding(
    case: Case, ranks: Ranks, blamed: tuple[int, ...], sentences: Iterable[str], advice: str
) -> Finding:
    positions = {
        n: each for n, rank in ranks.items() if (each := _position_of(rank, case.snapshot))
    }
    groups = sorted(
        _by_stack(positions).values(), key=lambda each: (each[0] not in blamed, len(each))
    )
    places = (_where(each, positions[each[0]]) for each in groups[:SENTENCES])
    culprit = next((ranks[each] for each in blamed if each in ranks), case.process)
    finding = replace(case, process=culprit).finding(
        KIND, "", " ".join([*sentences, *places]), advice
    )
    place = positions[groups[0][0]].stack.place if groups else None
    return finding._replace(place=place, ranks=blamed)


def _where(ranks: list[int], position: ThreadPosition) -> str:
    who, place = formatting.ranks(ranks).capitalize(), formatting.place(position.stack.place)
    if len(ranks) > 1:
        return f"{who} are at {place}."
    if position.activity is Activity.COLLECTIVE:
        return f"{who} is at {place}."
    is_stuck = position.holds_gil and position.stalled >= LEAST_STALL
    return f"{who} {'is stuck with the GIL' if is_stuck else phrases.doing(position)} at {place}."


def _position_of(rank: ProcessSnapshot, snapshot: Snapshot) -> ThreadPosition | None:
    stalls = stalls_in(rank, snapshot)
    return stalls[0].position if stalls else rank.position_of(rank.origin.pid)


def _by_stack(positions: dict[int, ThreadPosition]) -> dict[object, list[int]]:
    groups: dict[object, list[int]] = defaultdict(list)
    for rank, position in sorted(positions.items()):
        groups[position.stack.frames].append(rank)
    return groups
