"""The row of a GPU."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin, Period, sum_known
from liveprof.protocol.events.gpu import GpuState, GpuUser


class GpuRow(NamedTuple):
    origin: Origin  # Of the source that carries its host's readings.
    state: GpuState
    users: tuple[GpuUser, ...]
    histories: Mapping[Period, Mapping[str, Sequence[float]]]
    host: str = ""
    cuda_names: tuple[str, ...] = ()  # What the watched processes call it.
    our_users: tuple[GpuUser, ...] = ()

    @property
    def is_ours(self) -> bool:
        return bool(self.cuda_names or self.our_users)

    @property
    def our_memory(self) -> int | None:
        known = [user.memory for user in self.our_users if user.memory is not None]
        return sum(known) if known else None

    @property
    def our_utilization(self) -> float | None:
        return sum_known(user.utilization for user in self.our_users)
