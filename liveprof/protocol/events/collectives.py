"""What PyTorch's flight recorder says of one rank. These are levels of the stacks scope."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from liveprof.protocol.schema import Event, level


@level("process_group")
class ProcessGroup(NamedTuple):
    """`last_sequence` is the number of the last collective that this rank began in the group."""

    name: str
    description: str
    ranks: tuple[int, ...]
    last_sequence: int | None = None


@level("pending_collective")
class PendingCollective(NamedTuple):
    """The oldest in its group that this rank has begun and not finished."""

    group: str
    sequence: int
    name: str  # Such as "nccl:all_reduce", or "nccl:recv 0<-3" with indexes into the group.
    is_point_to_point: bool
    inputs: str  # Their shapes and dtypes, in a form that is only good for comparing.
    age: int | None


class Entry(NamedTuple):
    """One entry of a flight recorder."""

    collective: PendingCollective
    is_finished: bool


def summary_of(groups: Iterable[ProcessGroup], entries: Iterable[Entry]) -> Iterator[Event]:
    """`entries` are oldest first, and so are the pending collectives that come out."""
    last: dict[str, int] = {}
    pending: dict[str, PendingCollective] = {}
    for collective, is_finished in entries:
        if not collective.is_point_to_point:
            last[collective.group] = collective.sequence
        if not is_finished:
            pending.setdefault(collective.group, collective)
        elif collective.name.startswith("nccl:"):
            # NCCL finishes in order, but the parts of a coalesced op are never marked as finished.
            pending.pop(collective.group, None)
    yield from (group._replace(last_sequence=last.get(group.name)) for group in groups)
    yield from pending.values()
