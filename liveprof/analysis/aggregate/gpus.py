"""The readings of a host's GPUs, and which of them a process uses."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.basics import Period, sum_known
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.analysis.windows.window import BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.gpu import CudaDevice, GpuState, GpuUser
from liveprof.protocol.schema import HOOKS_SCOPE, PAST_SCOPE, PROCESS_SCOPE, Event

MAX_GPUS = 128


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


# A time series holds whole numbers.
LEVELS: dict[str, Callable[[GpuState], float | None]] = {
    "utilization": lambda state: _percent(state.utilization),
    "memory": lambda state: state.memory_used and state.memory_used >> 20,
    "power": lambda state: state.watts,
    "temperature": lambda state: state.temperature,
    "clock": lambda state: state.sm_clock,
    "throttled": lambda state: None if state.throttles is None else 100 * bool(state.throttles),
    "PCIe": lambda state: (
        (rate := sum_known((state.pcie_sent, state.pcie_received))) and rate / 2**20
    ),
    "SMs": lambda state: _percent(state.sm_activity),
    "tensor cores": lambda state: _percent(state.tensor_activity),
    "DRAM": lambda state: _percent(state.dram_activity),
}


class GpuAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._states: Sequence[GpuState] = ()
        self._users: Sequence[GpuUser] = ()
        self._devices: Sequence[CudaDevice] = ()
        # By UUID and level.
        self._series: dict[str, dict[str, TimeSeries]] = defaultdict(
            lambda: defaultdict(TimeSeries)
        )

    def add(self, batch: Batch, context: BatchContext) -> None:
        self._devices = batch[CudaDevice] or self._devices
        if GpuState in batch:
            self._states, self._users = batch[GpuState][:MAX_GPUS], batch[GpuUser]
            for uuid in self._series.keys() - {state.uuid for state in self._states}:
                del self._series[uuid]
        for state in batch[GpuState][:MAX_GPUS] if context.meaning is Meaning.CHANGE else ():
            for level, value_in in LEVELS.items():
                if (value := value_in(state)) is not None:
                    self._series[state.uuid][level].add(context.time, value)
        for saved in batch[e.SavedSeries]:
            if (level := saved.level.removeprefix("gpu ")) != saved.level:
                self._series[saved.subject][level].restore(saved, context.time)

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == HOOKS_SCOPE:
            yield from self._devices
        elif scope == PROCESS_SCOPE:
            yield from (*self._states, *self._users)
        for uuid, levels in self._series.items() if scope == PAST_SCOPE else ():
            yield from (series.save(f"gpu {level}", uuid, now) for level, series in levels.items())

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        rows = (
            GpuRow(
                origin=process.origin,
                state=state,
                users=tuple(user for user in self._users if user.uuid == state.uuid),
                histories={period: self._histories(state.uuid, period) for period in Period},
            )
            for state in self._states
        )
        return replace(process, gpu_readings=tuple(rows), cuda=tuple(self._devices))

    def _histories(self, uuid: str, period: Period) -> dict[str, Sequence[float]]:
        return {level: each.values(period) for level, each in self._series.get(uuid, {}).items()}
