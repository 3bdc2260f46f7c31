"""Folds the readings of a host's GPUs, and works out which are whose."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from liveprof.analysis.model.snapshot import GpuRow, Origin, Period, ProcessSnapshot, sum_known
from liveprof.analysis.windows.counter import BatchContext, Reading
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import SavedSeries
from liveprof.protocol.gpu import GpuState, GpuUser
from liveprof.protocol.schema import Event
from liveprof.text import formatting

MAX_GPUS = 128


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


# Histories hold whole numbers.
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


class GpuAggregator:
    def __init__(self) -> None:
        self._states: Sequence[GpuState] = ()
        self._users: Sequence[GpuUser] = ()
        self._histories: dict[str, dict[str, TimeSeries]] = defaultdict(
            lambda: defaultdict(TimeSeries)
        )

    def add(self, batch: Batch, moment: BatchContext) -> None:
        if GpuState in batch:
            self._states, self._users = batch[GpuState][:MAX_GPUS], batch[GpuUser]
            for uuid in self._histories.keys() - {state.uuid for state in self._states}:
                del self._histories[uuid]
        for state in batch[GpuState][:MAX_GPUS] if moment.reading is Reading.CHANGE else ():
            for level, value_in in LEVELS.items():
                if (value := value_in(state)) is not None:
                    self._histories[state.uuid][level].add(moment.time, value)
        for course in batch[SavedSeries]:
            if course.level.startswith("gpu "):
                self._histories[course.subject][course.level[4:]].restore(course, moment.time)

    def restate(self, moment: BatchContext) -> Iterator[Event]:
        yield from self._states
        yield from self._users
        for uuid, histories in self._histories.items() if moment.reading is Reading.PAST else ():
            for level, history in histories.items():
                yield history.course(f"gpu {level}", uuid, moment.time)

    def rows(self, origin: Origin) -> tuple[GpuRow, ...]:
        return tuple(
            GpuRow(
                origin=origin,
                state=state,
                users=tuple(user for user in self._users if user.uuid == state.uuid),
                histories={
                    period: {
                        level: history.values(period)
                        for level, history in self._histories.get(state.uuid, {}).items()
                    }
                    for period in Period
                },
            )
            for state in self._states
        )


def gpus_of(processes: Sequence[ProcessSnapshot]) -> tuple[GpuRow, ...]:
    """Each host's latest reading, with the GPUs of the watched processes first."""
    by_time = sorted(processes, key=lambda process: process.time)
    carriers = {each.definition.host: each for each in by_time if each.gpu_readings}
    rows = (
        _claimed(row, [each for each in processes if each.definition.host == host])
        for host, carrier in sorted(carriers.items())
        for row in carrier.gpu_readings
    )
    return tuple(sorted(rows, key=lambda row: not row.is_ours))


def _claimed(row: GpuRow, processes: list[ProcessSnapshot]) -> GpuRow:
    """CUDA and NVML number GPUs differently, so only the UUID ties one to the other."""
    digits = formatting.uuid_digits(row.state)
    names = {device.device for each in processes for device in each.cuda if device.uuid == digits}
    pids = {each.origin.pid for each in processes}
    ours = tuple(user for user in row.users if user.is_local and user.pid in pids)
    return row._replace(
        host=processes[0].definition.host, cuda_names=tuple(sorted(names)), our_users=ours
    )
