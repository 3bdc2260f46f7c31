from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from liveprof.protocol.events.core import Keyframe
from liveprof.protocol.schema import Event

EventT = TypeVar("EventT", bound=Event)


@dataclass(frozen=True)
class Batch:
    """Events of one source at one time, in nanoseconds since 1970. They take effect together."""

    source: int
    time: int
    tables: Mapping[Any, Sequence[Any]]  # Each kind of event, and the events of that kind.

    @classmethod
    def of(cls, source: int, time: int, events: Iterable[Event]) -> "Batch":
        tables: dict[type[Event], list[Event]] = {}
        for event in events:
            tables.setdefault(type(event), []).append(event)
        return cls(source, time, tables)

    def __getitem__(self, kind: type[EventT]) -> Sequence[EventT]:
        return self.tables.get(kind, ())

    def __contains__(self, kind: type[Event]) -> bool:
        return kind in self.tables

    @property
    def keyframe(self) -> Keyframe | None:
        return next(iter(self[Keyframe]), None)
