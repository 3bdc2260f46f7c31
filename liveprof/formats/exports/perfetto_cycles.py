"""A simulation for Perfetto, which knows no cycles: each is written as a nanosecond."""

from collections.abc import Iterator
from typing import Any

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import simulation as sim

Event = dict[str, Any]


class SimulationExport:
    """Of one source. Its layers, and each tensor's life and traffic, are asynchronous slices."""

    def __init__(self, process: ProcessSnapshot, pid: int) -> None:
        assert process.simulation
        self._simulation = process.simulation
        self._pid = pid
        self._names = Names()
        self._slices = 0
        self._tensors = {row.serial: row for row in process.simulation.tensors}
        self._unit = "requests" if process.simulation.total.read_bytes is None else "bytes"
        # Touching windows make one slice: its start, end and requests, by tensor and direction.
        self._bursts: dict[tuple[int, str], tuple[int, int, int]] = {}
        self._channels: dict[int, sim.ChannelTraffic] = {}

    def add(self, batch: Batch) -> Iterator[Event]:
        self._names.add(batch)
        for layer in batch[sim.Layer]:
            if layer.end is not None:
                yield from self._slice(
                    "layer", self._names.op(layer.op).name, layer.start, layer.end
                )
        for window in sorted(batch[sim.TensorTraffic]):
            for direction, count in (("reads", window.reads), ("writes", window.writes)):
                if count:
                    yield from self._extend_burst((window.serial, direction), window, count)
        for channel in sorted(batch[sim.ChannelTraffic]):
            yield from self._bandwidth(channel)
        for level in batch[sim.InFlight] if self._simulation.in_flight is not None else ():
            yield self._event("C", "requests", level.start, args={"in flight": level.most})
            yield self._event(
                "C", "requests", level.start + level.width - 1, args={"in flight": level.last}
            )

    def finish(self) -> Iterator[Event]:
        end = self._simulation.cycle
        for key in list(self._bursts):
            yield from self._end_burst(key)
        for layer in self._simulation.layers:
            if layer.end is None:
                yield from self._slice("layer", layer.name, layer.start, end, ended=False)
        for row in self._tensors.values():
            if tensor := row.tensor:
                released = end if tensor.released is None else tensor.released
                facts = {"id": tensor.id, "bytes": tensor.bytes, "address": tensor.address}
                yield from self._slice("tensor", row.name, tensor.declared, released, **facts)
        for last in self._channels.values():
            yield self._rate(last.channel, last.start + last.width, 0, 0)

    def _event(self, phase: str, name: str, cycle: int, **more: Any) -> Event:
        return {"ph": phase, "name": name, "pid": self._pid, "ts": cycle / 1000, **more}

    def _slice(self, kind: str, name: str, start: int, end: int, **facts: Any) -> Iterator[Event]:
        self._slices += 1
        common = {"cat": kind, "id2": {"local": f"{self._slices:#x}"}}
        known = {key: value for key, value in facts.items() if value is not None}
        yield self._event("b", name, start, **common, args=known)
        yield self._event("e", name, max(start, end), **common)

    def _extend_burst(
        self, key: tuple[int, str], window: sim.TensorTraffic, count: int
    ) -> Iterator[Event]:
        if key in self._bursts and self._bursts[key][1] < window.start:
            yield from self._end_burst(key)
        start, end, so_far = self._bursts.get(key, (window.start, 0, 0))
        self._bursts[key] = (start, max(end, window.start + window.width), so_far + count)

    def _end_burst(self, key: tuple[int, str]) -> Iterator[Event]:
        start, end, count = self._bursts.pop(key)
        name = row.name if (row := self._tensors.get(key[0])) else "unmapped"
        yield from self._slice("dram", f"{name} {key[1]}", start, end, requests=count)

    def _bandwidth(self, window: sim.ChannelTraffic) -> Iterator[Event]:
        last = self._channels.get(window.channel)
        if last and last.start + last.width < window.start:
            yield self._rate(window.channel, last.start + last.width, 0, 0)
        self._channels[window.channel] = window
        read, written = window[3:5] if self._unit == "requests" else window[5:7]
        width = window.width or 1
        yield self._rate(window.channel, window.start, read / width, written / width)

    def _rate(self, channel: int, cycle: int, read: float, written: float) -> Event:
        name = f"channel {channel}, {self._unit} a cycle"
        return self._event("C", name, cycle, args={"read": read, "written": written})
