"""The DRAM: where tensors lie, and when its channels carry them."""

import heapq
from math import ceil

from liveprof.simulator.config import Config
from liveprof.simulator.model import Layer, Tensor, ceil_div
from liveprof.simulator.sink import EventQueue, Sink
from liveprof.simulator.steps import Transfer

_ALIGNMENT = 256
# A transfer is spread over as many channels as can each be given this many requests.
_REQUESTS_PER_BURST = 32
# Bursts are also short enough to draw a layer's bandwidth over time.
_BURSTS_PER_LAYER = 192


class DramModel:
    def __init__(self, config: Config, sink: Sink, queue: EventQueue) -> None:
        self._dram, self._element_bytes = config.dram, config.element_bytes
        self._sink, self._queue = sink, queue
        self._addresses: dict[Tensor, int] = {}
        self._next_address = 0
        self._free_at = [(0.0, channel) for channel in range(config.dram.channels)]
        self._longest_burst = _REQUESTS_PER_BURST

    def allocate(self, cycle: int, tensor: Tensor) -> None:
        """No address is used twice."""
        size = tensor.elements * self._element_bytes
        self._addresses[tensor] = self._next_address
        self._sink.tensor(cycle, tensor.id, tensor.name, self._next_address, size)
        self._next_address += ceil_div(size, _ALIGNMENT) * _ALIGNMENT

    def release(self, cycle: int, tensor: Tensor) -> None:
        del self._addresses[tensor]
        self._sink.release(cycle, tensor.id)

    def size_bursts_for(self, layer: Layer) -> None:
        size = sum(t.elements for t in layer.inputs + layer.outputs) * self._element_bytes
        requests = size // self._dram.request_bytes
        self._longest_burst = max(requests // _BURSTS_PER_LAYER, _REQUESTS_PER_BURST)

    def move(self, cycle: int, transfers: list[Transfer], is_write: bool, core: int) -> int:
        """Queues the transfers behind all earlier ones. Returns the cycle of the last response."""
        dram, add, done = self._dram, self._queue.add, cycle
        for tensor, start, length in transfers:
            address = self._addresses[tensor] + start * self._element_bytes
            end = address + length * self._element_bytes
            requests = ceil_div(end - address, dram.request_bytes)
            spread = min(dram.channels, ceil_div(requests, _REQUESTS_PER_BURST))
            for left in range(max(spread, ceil_div(requests, self._longest_burst)), 0, -1):
                taken = requests // left
                size = min(taken * dram.request_bytes, end - address)
                # Interleaving keeps real channels evenly loaded, and so does taking the idlest.
                free_at, channel = self._free_at[0]
                begins = max(free_at, cycle)
                ends = begins + taken * dram.cycles_per_request
                heapq.heapreplace(self._free_at, (ends, channel))
                answered = ceil(ends) + dram.latency
                add(int(begins), self._sink.push, address, size, is_write, core, channel)
                add(answered, self._sink.pop, address, is_write)
                done = max(done, answered)
                address += size
                requests -= taken
        return done
