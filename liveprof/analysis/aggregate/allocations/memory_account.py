"""The memory account and the owners, with their histories, and the peak of each device."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.basics import Origin, Series
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows import memory_account as rows
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.analysis.windows.window import BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import memory as m
from liveprof.protocol.events.core import SavedSeries, SourceLine
from liveprof.protocol.schema import HOOKS_SCOPE, MEMORY_SCOPE, PAST_SCOPE, Event

PART, OWNER_BYTES, OWNER_SIZE = "memory part", "owner bytes", "owner size"
POINTS = {PART: 64, OWNER_BYTES: 16, OWNER_SIZE: 16}
MAX_SERIES = 256

_BLOCK_NUMBER = re.compile(r"(?<=\.)\d+(?=\.|$)")
_Key = tuple[str, str, str]  # A level, a device, and a kind or a path.


class MemoryAccountAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._summary: m.MemoryAccount | None = None
        self._time = 0
        self._parts: Sequence[m.MemoryPart] = ()
        self._owners: Sequence[m.Owner] = ()
        self._series: dict[_Key, TimeSeries] = {}  # The least recently measured comes first.
        self._histories: dict[_Key, Series] = {}
        self._peaks: dict[str, tuple[int, m.Peak]] = {}  # With its time, by device.

    def add(self, batch: Batch, context: BatchContext) -> None:
        self._peaks |= {each.device: (batch.time - each.age, each) for each in batch[m.Peak]}
        for saved in (each for each in batch[SavedSeries] if each.level in POINTS):
            device, _, name = saved.subject.partition(" ")
            self._renewed((saved.level, device, name)).restore(saved, batch.time)
        for summary in batch[m.MemoryAccount]:
            if context.meaning is Meaning.CHANGE:
                self._restart_other(batch[m.MemoryPart])
            self._summary, self._time = summary, batch.time - summary.age
            self._parts, self._owners = batch[m.MemoryPart], batch[m.Owner]
            if context.meaning is Meaning.CHANGE:
                for key, value in self._levels(summary):
                    self._renewed(key).add(self._time, value)

    def _restart_other(self, parts: Sequence[m.MemoryPart]) -> None:
        """When a kind becomes known, "other" loses bytes that were never freed."""
        before, after = (
            {e.kind for e in each if e.device == m.HOST} for each in (self._parts, parts)
        )
        if before != after:
            self._series.pop((PART, m.HOST, m.OTHER), None)

    def _levels(self, summary: m.MemoryAccount) -> Iterator[tuple[_Key, int]]:
        for owner in (each for each in self._owners if not each.is_from_earlier_walk):
            yield (OWNER_BYTES, owner.device, owner.path), owner.bytes
            yield (OWNER_SIZE, owner.device, owner.path), owner.size
        yield from (((PART, device, kind), size) for device, kind, size in self._parts)
        yield (PART, m.HOST, rows.RESERVED), summary.reserved
        if summary.copied is not None:
            yield (PART, m.HOST, rows.COPIED), summary.copied
        if summary.is_full_walk:
            yield (PART, m.HOST, rows.FULL_WALKS), summary.objects or 0

    def _renewed(self, key: _Key) -> TimeSeries:
        self._histories.pop(key, None)
        series = self._series.pop(key, None) or TimeSeries(itemgetter(-1), POINTS[key[0]])
        self._series[key] = series
        if len(self._series) > MAX_SERIES:
            oldest = next(each for each in self._series if each[2] != rows.FULL_WALKS)
            del self._series[oldest]
            self._histories.pop(oldest, None)
        return series

    def _history(self, key: _Key) -> Series:
        if key in self._series and key not in self._histories:
            self._histories[key] = self._series[key].series()
        return self._histories.get(key, ())

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == MEMORY_SCOPE and self._summary:
            yield self._summary._replace(age=max(now - self._time, 0))
            yield from (*self._parts, *self._owners)
        elif scope == HOOKS_SCOPE:
            yield from (each._replace(age=max(now - at, 0)) for at, each in self._peaks.values())
        elif scope == PAST_SCOPE:
            for (level, device, name), series in self._series.items():
                yield series.save(level, f"{device} {name}", now)

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        origin = process.origin
        process = replace(process, peaks=Deferred(self._peak_rows, origin, [*self._peaks.values()]))
        if not self._summary:
            return process
        history = {key[1:]: self._history(key) for key in self._series if key[0] == PART}
        parts = {(device, kind): size for device, kind, size in self._parts}
        owners = (
            rows.OwnerRow(
                origin,
                each,
                self._history((OWNER_BYTES, each.device, each.path)),
                self._history((OWNER_SIZE, each.device, each.path)),
            )
            for each in self._owners
        )
        account = rows.Account(origin, self._time, self._summary, parts, history)
        return replace(process, account=account, owners=tuple(owners))

    def _peak_rows(
        self, origin: Origin, peaks: Sequence[tuple[int, m.Peak]]
    ) -> Iterator[rows.PeakRow]:
        """A model's repeated blocks are folded, as in `blocks.*.mlp`."""
        for time, peak in peaks:
            sums: Counter[rows.PeakSite] = Counter()
            for phase, module, line, size in peak.sites:
                path = self._names.module(module)
                path = path and _BLOCK_NUMBER.sub("*", path)
                place = self._names.line(line)
                place = place and SourceLine(0, place.file, place.number, place.function)
                sums[rows.PeakSite(origin, peak.device, phase, path, place, 0)] += size
            whole = max(peak.bytes, sums.total())
            sums[rows.PeakSite(origin, peak.device, None, None, None, 0)] = whole - sums.total()
            sites = tuple(site._replace(bytes=size) for site, size in sums.most_common() if size)
            yield rows.PeakRow(origin, peak.device, whole, time, sites)
