from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from liveprof.protocol.schema import SCHEMAS, Event


@dataclass(frozen=True)
class Counters:
    """Every counter of a process over one period. What is at zero is absent."""

    columns: Mapping[tuple[Any, str], Mapping[Any, Any]] = field(default_factory=dict)
    # The fields that the source has sent a value for, if only 0.
    known: Set[tuple[Any, str]] = field(default=frozenset(), compare=False)

    def by_key(self, kind: type[Event], name: str) -> Mapping[Any, Any]:
        """One field of a counter. A key of several fields is a tuple."""
        if name not in SCHEMAS[kind].rules:
            raise AttributeError(f"{kind.__name__} counts no {name}")
        return self.columns.get((kind, name), {})

    def sum(self, kind: type[Event], name: str) -> int:
        return sum(self.by_key(kind, name).values())

    def sum_if_known(self, kind: type[Event], name: str) -> int | None:
        """None if the source has never sent that counter, or has left that field at None."""
        total = self.sum(kind, name)
        return total if total or (kind, name) in self.known else None
