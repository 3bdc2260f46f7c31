"""Works out which of a host's GPUs are those of the watched processes."""

from collections.abc import Sequence

from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.text import formatting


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
