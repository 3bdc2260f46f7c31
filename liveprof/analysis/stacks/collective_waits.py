"""Works out from the flight recorders which collective waits for whom, and who is to blame."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.protocol.events.collectives import PendingCollective, ProcessGroup
from liveprof.text import formatting

_PEER = re.compile(r"(?:->|<-)(\d{1,9})$")
# The ranks of these may differ in their inputs.
_UNEVEN = re.compile(r"all_?to_?all|scatter$|:gather|coalesced|barrier|sparse")

Ranks = Mapping[int, ProcessSnapshot]


class Wait(NamedTuple):
    """The oldest unfinished collective of one group."""

    collective: PendingCollective
    description: str  # Of the group.
    waiting: tuple[int, ...]
    absent: tuple[int, ...]  # They have not begun it.
    unseen: tuple[int, ...]  # Nothing is known of them.
    differing: Mapping[int, PendingCollective]  # They have begun something else under its number.

    @property
    def title(self) -> str:
        each = self.collective
        number = "" if each.is_point_to_point else f" #{each.sequence}"
        return f"{each.name}{number} of group {each.group}" + f" ({self.description})" * bool(
            self.description not in ("", "undefined", "default_pg")
        )


class Verdict(NamedTuple):
    blamed: tuple[int, ...]
    waits: list[Wait]  # Those that show why.
    is_cycle: bool = False  # The ranks wait for each other, in different collectives.


def waits_of(ranks: Ranks) -> list[Wait]:
    groups = {each.name: each for rank in ranks.values() for each in rank.process_groups}
    return [*_collective_waits(ranks, groups), *_transfer_waits(ranks, groups)]


def verdict_on(ranks: Ranks) -> Verdict:
    """A rank that is absent from one collective because it waits in another is a victim too."""
    waits = waits_of(ranks)
    if mismatches := [each for each in waits if each.differing]:
        return Verdict(_odd_ones(mismatches[0]), mismatches[:1])
    absent = {rank for each in waits for rank in each.absent}
    if free := {rank for rank in absent if not ranks[rank].pending_collectives}:
        return Verdict(tuple(sorted(free)), _first_waits_for(free, waits, ranks))
    if unseen := [each for each in waits if each.unseen]:
        return Verdict((), unseen)
    if len(cycle := [each for each in waits if each.absent]) > 1:
        fewest = min(len(each.waiting) for each in cycle)
        odd = {rank for each in cycle if len(each.waiting) == fewest for rank in each.waiting}
        return Verdict(tuple(sorted(odd)), sorted(cycle, key=lambda each: each.waiting), True)
    return Verdict((), waits)


def sentence(wait: Wait) -> str:
    is_one, age = len(wait.waiting) == 1, wait.collective.age
    verb = "waits" if is_one else "wait"
    if age is not None:
        verb = f"{'has' if is_one else 'have'} waited {formatting.duration(age)}"
    text = f"{formatting.ranks(wait.waiting).capitalize()} {verb} in {wait.title}"
    for rank, other in list(wait.differing.items())[:1]:
        own, theirs = (each.inputs or "nothing" for each in (wait.collective, other))
        return f"{text}, on {own}, but rank {rank} has begun {other.name} on {theirs}."
    if wait.absent:
        have = "has" if len(wait.absent) == 1 else "have"
        return f"{text}, which {formatting.ranks(wait.absent)} {have} not joined."
    if wait.unseen:
        return f"{text}. Nothing is known of {formatting.ranks(wait.unseen)}."
    return f"{text}, which all have joined."


def _collective_waits(ranks: Ranks, groups: Mapping[str, ProcessGroup]) -> Iterator[Wait]:
    by_group: dict[str, dict[int, PendingCollective]] = defaultdict(dict)
    for number, rank in sorted(ranks.items()):
        for each in rank.pending_collectives:
            if not each.is_point_to_point:
                by_group[each.group][number] = each
    for name, pending in by_group.items():
        group = groups.get(name) or ProcessGroup(name, "", ())
        sequence = min(each.sequence for each in pending.values())
        joined = {rank: each for rank, each in pending.items() if each.sequence == sequence}
        usual = Counter(map(_form_of, joined.values())).most_common(1)[0][0]
        differing = {rank: each for rank, each in joined.items() if _form_of(each) != usual}
        waiting = tuple(rank for rank in joined if rank not in differing)
        others = [rank for rank in group.ranks if rank not in pending]
        absent = (n for n in others if n in ranks and _last_sequence(ranks[n], name) < sequence)
        unseen = (rank for rank in others if rank not in ranks)
        yield Wait(
            joined[waiting[0]], group.description, waiting, (*absent,), (*unseen,), differing
        )


def _transfer_waits(ranks: Ranks, groups: Mapping[str, ProcessGroup]) -> Iterator[Wait]:
    for number, rank in sorted(ranks.items()):
        for each in rank.pending_collectives:
            group, found = groups.get(each.group), _PEER.search(each.name)
            if each.is_point_to_point and group and found:
                peers = group.ranks[int(found[1]) :][:1]
                absent = tuple(peer for peer in peers if peer in ranks)
                yield Wait(each, group.description, (number,), absent, () if absent else peers, {})


def _form_of(collective: PendingCollective) -> tuple[str, str]:
    return collective.name, "" if _UNEVEN.search(collective.name) else collective.inputs


def _last_sequence(rank: ProcessSnapshot, group: str) -> int:
    """It is -1 if the recorder has no entry of that group, as when a dump has only open ones."""
    known = (each.last_sequence for each in rank.process_groups if each.name == group)
    last = next(known, None)
    return -1 if last is None else last


def _odd_ones(mismatch: Wait) -> tuple[int, ...]:
    """With no majority, it cannot be told who is right."""
    is_even = len(mismatch.waiting) <= len(mismatch.differing)
    return tuple(sorted([*mismatch.differing, *mismatch.waiting * is_even]))


def _first_waits_for(blamed: set[int], waits: list[Wait], ranks: Ranks) -> list[Wait]:
    """NCCL queues collectives, so a rank can have many. The oldest is the one that holds it up."""

    def is_oldest(wait: Wait) -> bool:
        return all(
            ranks[each].pending_collectives[0].group == wait.collective.group
            for each in wait.waiting
        )

    theirs = [each for each in waits if blamed.intersection(each.absent)]
    theirs.sort(key=lambda each: (each.collective.is_point_to_point, not is_oldest(each)))
    chosen = {rank: wait for wait in reversed(theirs) for rank in blamed.intersection(wait.absent)}
    return [each for each in theirs if any(each is wait for wait in chosen.values())]
