"""The one interface of aggregators."""

from collections.abc import Iterable

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import BatchContext
from liveprof.protocol.batch import Batch
from liveprof.protocol.schema import Event


class Aggregator:
    """Looks after one subject of one source, and overrides the methods that it needs.

    It keeps no counters: the source adds those up, and writes their keyframes. It keeps the levels,
    definitions and time series of its subject, and turns all that into rows.
    """

    def __init__(self, names: Names, tables: CounterTables) -> None:
        self._names = names
        self._tables = tables

    def add(self, batch: Batch, context: BatchContext) -> None:
        """Gets every batch of the source, before the counters do."""

    def to_keyframe(self, scope: str, now: int) -> Iterable[Event]:
        """The events from which `add` would rebuild what it knows of this scope."""
        return ()

    def incidents(self) -> Iterable[tuple[int, Event]]:
        """The same for events that belong to no scope, each with its time."""
        return ()

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        """Adds its figures of one period. Those of the aggregators before it are there."""
        return metrics

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        """Adds what belongs to no period."""
        return process

    def split_by_clock(self, process: ProcessSnapshot) -> list[ProcessSnapshot]:
        """For a subject that has a clock of its own: a snapshot on each."""
        return [process]
