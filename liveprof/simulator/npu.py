"""Runs a model's layers, one after another, on cores that share the DRAM."""

from collections import deque
from collections.abc import Iterator

from liveprof.errors import LiveprofError
from liveprof.simulator.config import Config
from liveprof.simulator.memory import DramModel
from liveprof.simulator.model import Model
from liveprof.simulator.sink import EventQueue, Sink
from liveprof.simulator.steps import Step, steps_of

# The limit on steps times channels, since the transfers of each step are spread over the channels.
MAX_WORK = 8_000_000
_BUFFERS = 2


def check(model: Model, config: Config) -> None:
    """Raises the errors that `simulate` would, without running the model."""
    counts = [(steps_of(layer, config).count, layer.name) for layer in model.layers]
    total, limit = sum(count for count, _ in counts), MAX_WORK // config.dram.channels
    if total > limit:
        raise LiveprofError(
            f"The model takes {total:,} tile steps on this NPU, most of all in {max(counts)[1]},"
            f" and the limit is {limit:,}. Use smaller dimensions or larger scratchpads."
        )


def simulate(model: Model, config: Config, sink: Sink) -> int:
    """Returns the cycles that the model takes."""
    check(model, config)
    queue, cycle = EventQueue(), 0
    memory = DramModel(config, sink, queue)
    last_use = {tensor: layer for layer in model.layers for tensor in layer.inputs + layer.outputs}
    written = {tensor for layer in model.layers for tensor in layer.outputs}
    for tensor in last_use:
        if tensor not in written:
            memory.allocate(cycle, tensor)

    for layer in model.layers:
        sink.begin_layer(cycle, layer.name)
        for tensor in layer.outputs:
            memory.allocate(cycle, tensor)
        memory.size_bursts_for(layer)
        steps = steps_of(layer, config)
        cores = [
            _Core(number, steps.of_core(number), memory, sink, queue)
            for number in range(min(config.cores, steps.count))
        ]
        for core in cores * _BUFFERS:
            core.load_next(cycle)
        for core in cores:
            core.compute_next(cycle)
        cycle = queue.run()
        sink.end_layer(cycle, layer.name)
        for tensor in dict.fromkeys(layer.inputs + layer.outputs):
            if last_use[tensor] is layer and tensor not in model.kept:
                memory.release(cycle, tensor)
    return cycle


class _Core:
    """A double-buffered core.

    It computes from one half of its scratchpad while the other half fills. It computes into one
    half of its accumulator while the other half is written out.
    """

    def __init__(
        self, number: int, steps: Iterator[Step], memory: DramModel, sink: Sink, queue: EventQueue
    ) -> None:
        self._number, self._steps = number, steps
        self._memory, self._sink, self._queue = memory, sink, queue
        self._loading: deque[tuple[Step, int]] = deque()
        self._stored_at = deque([0] * _BUFFERS, _BUFFERS)

    def load_next(self, cycle: int) -> None:
        if step := next(self._steps, None):
            self._loading.append((step, self._memory.move(cycle, step.loads, False, self._number)))

    def compute_next(self, cycle: int) -> None:
        if self._loading:
            step, loaded_at = self._loading.popleft()
            start = max(cycle, loaded_at, self._stored_at[0])
            self._queue.add(start + step.cycles, self._finish, step)

    def _finish(self, cycle: int, step: Step) -> None:
        if step.cycles:
            self._sink.core_busy(cycle, self._number, step.cycles)
        self.load_next(cycle)
        if step.stores:
            self._stored_at.append(self._memory.move(cycle, step.stores, True, self._number))
        self.compute_next(cycle)
