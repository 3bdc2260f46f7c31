"""Rows of a simulation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin
from liveprof.analysis.windows.traffic import Lane, LaneKey
from liveprof.protocol.simulation import UNMAPPED, DramTensor, Request


class Amounts(NamedTuple):
    reads: int
    writes: int
    read_bytes: int | None
    written_bytes: int | None


class DramTensorRow(NamedTuple):
    origin: Origin
    tensor: DramTensor | None  # None for all the addresses that are in no tensor.
    amounts: Amounts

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


class RequestRow(NamedTuple):
    origin: Origin
    request: Request
    tensor: str


@dataclass(frozen=True)
class SimulationSnapshot:
    cycle: int
    in_flight: int | None
    tensors: tuple[DramTensorRow, ...]
    channels: tuple[ChannelRow, ...]
    total: Amounts
    layers: tuple[LayerRun, ...]
    requests: tuple[RequestRow, ...]  # Newest first.
    lanes: Mapping[LaneKey, Lane]
