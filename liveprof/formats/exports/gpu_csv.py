"""Each reading of each GPU, as the `gpu_monitoring.csv` of TensorRT-LLM's performance tests."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.errors import LiveprofError
from liveprof.formats.csv_rows import write_rows
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol.events.gpu import GpuState
from liveprof.text import times

COLUMNS = {
    "gpu_clock__MHz": "sm_clock",
    "memory_clock__MHz": "memory_clock",
    "graphics_clock__MHz": "graphics_clock",
    "gpu_utilization__pct": "utilization",
    "memory_utilization__pct": "memory_utilization",
    "encoder_utilization__pct": "encoder",
    "decoder_utilization__pct": "decoder",
    "gpu_temperature__C": "temperature",
    "memory_temperature__C": "memory_temperature",
    "fan_speed__pct": "fan",
    "perf_state": "performance_state",
    "power_draw__W": "watts",
    "process_num": "processes",
}


def write(reader: RecordingReader, snapshot: Snapshot, file: BinaryIO, progress: Progress) -> None:
    snapshot = snapshot.in_real_time
    if not snapshot.gpus:
        raise LiveprofError(f"{reader.name} has no readings of a GPU.")
    hosts = {each.origin.source: each.definition.host for each in snapshot.processes}
    has_several = len({hosts[row.origin.source] for row in snapshot.gpus}) > 1

    def rows() -> Iterator[list[object]]:
        for batch in reader.batches(progress):
            prefix = f"{hosts.get(batch.source)}:" * has_several
            time = times.utc(batch.time, "%Y-%m-%d %H:%M:%S")
            for state in () if batch.keyframe else batch[GpuState]:
                yield [prefix + state.label, time, *(_value(state, each) for each in COLUMNS)]

    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        write_rows(text, ["gpu_id", "timestamp", *COLUMNS], rows())


def _value(state: GpuState, column: str) -> object:
    value = getattr(state, COLUMNS[column])
    return round(100 * value) if value is not None and column.endswith("pct") else value
