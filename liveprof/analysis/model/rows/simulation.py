"""Rows of a simulation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin, sum_known
from liveprof.analysis.windows.traffic import Lane, LaneKey, within
from liveprof.protocol.events.simulation import (
    UNMAPPED,
    DramTensor,
    Request,
    TensorTimes,
    TensorTraffic,
)

ALWAYS_BUSY = 0.9


class Amounts(NamedTuple):
    reads: int
    writes: int
    read_bytes: int | None
    written_bytes: int | None


class DramTensorRow(NamedTuple):
    origin: Origin
    tensor: DramTensor | None  # None for all the addresses that are in no tensor.
    amounts: Amounts
    times: TensorTimes | None = None

    @property
    def rereads(self) -> float | None:
        """How many times its bytes were read again, if all of them were read."""
        size, read = self.tensor and self.tensor.bytes, self.amounts.read_bytes
        return max(read / size - 1, 0) if size and read else None

    @property
    def serial(self) -> int:
        return self.tensor.serial if self.tensor else UNMAPPED

    @property
    def name(self) -> str:
        return (self.tensor.name or f"tensor {self.tensor.id}") if self.tensor else "unmapped"


class ChannelRow(NamedTuple):
    origin: Origin
    channel: int
    amounts: Amounts


class LayerRun(NamedTuple):
    name: str
    start: int
    end: int | None
    computing: int | None = None
    in_dram: int | None = None


class LayerWork(NamedTuple):
    """The shares of a layer's cycles with its busiest core at work, and a request in flight."""

    computing: float | None
    in_dram: float | None

    @property
    def bound(self) -> str | None:
        """Requests can trickle in throughout, and never hold up a core that is always busy."""
        if self.computing is None or not (self.computing or self.in_dram):
            return None
        if self.computing >= min(ALWAYS_BUSY, 1 if self.in_dram is None else self.in_dram):
            return "compute"
        return None if self.in_dram is None else "memory"


class RequestRow(NamedTuple):
    origin: Origin
    request: Request
    tensor: str


@dataclass(frozen=True)
class SimulationSnapshot:
    origin: Origin
    cycle: int
    in_flight: int | None
    tensors: tuple[DramTensorRow, ...]
    channels: tuple[ChannelRow, ...]
    total: Amounts
    layers: tuple[LayerRun, ...]
    requests: tuple[RequestRow, ...]  # Newest first.
    lanes: Mapping[LaneKey, Lane]
    window_width: int
    lost: int  # The single pushes and pops that the viewer was too slow for.
    kept: int

    @cached_property
    def has_pops(self) -> bool:
        """An old recording has pops only as latencies, and not in its windows."""
        return any(row.times and row.times.pops for row in self.tensors)

    def work_in(self, layer: str) -> LayerWork:
        """Over its runs that are remembered."""
        return self._work_by_layer.get(layer, LayerWork(None, None))

    @cached_property
    def _work_by_layer(self) -> Mapping[str, LayerWork]:
        runs: dict[str, list[LayerRun]] = defaultdict(list)
        for run in (each for each in self.layers if each.end):
            runs[run.name].append(run)
        return {name: _work_of(own) for name, own in runs.items()}

    def events_between(self, start: int, end: int) -> int:
        """The pushes and pops in the windows that touch these cycles."""
        lanes = (lane for (kind, _), lane in self.lanes.items() if kind is TensorTraffic)
        windows = (each for lane in lanes for each in within(lane, start, end))
        return sum(w.reads + w.writes + (w.read_pops or 0) + (w.write_pops or 0) for w in windows)

    def last_cycle_of(self, serial: int) -> int:
        """No request of this tensor is later."""
        ends = (
            each.start + each.width - 1 for each in self.lanes.get((TensorTraffic, serial), ())[-1:]
        )
        return min(next(ends, 0), self.cycle)


def _work_of(runs: Sequence[LayerRun]) -> LayerWork:
    cycles = sum((run.end or 0) - run.start for run in runs)
    sums = (sum_known(getattr(run, field) for run in runs) for field in LayerWork._fields)
    return LayerWork(
        *(None if each is None or cycles <= 0 else min(each / cycles, 1) for each in sums)
    )
