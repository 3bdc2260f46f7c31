from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol

from liveprof.analysis.model.basics import Period
from liveprof.analysis.windows.window import BatchContext


class Column(Protocol):
    """One field of a counter, by key. There is one class for each of the schema's rules."""

    def add(self, context: BatchContext, values: Iterable[tuple[Hashable, Any]]) -> None: ...

    def advance(self, time: int) -> None:
        """Drops from the window what is too old at this time."""

    def over(self, period: Period) -> Mapping[Any, Any]:
        """A copy, without the keys that are at zero."""

    def total(self, key: Hashable) -> Any:
        """Of all that we have seen, as an event holds it."""

    def in_epoch(self, key: Hashable) -> Any:
        """The source's own total, which includes what came before we looked."""

    def forget(self, key: Hashable) -> None: ...
