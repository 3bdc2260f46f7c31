"""The run's description, in the two files that TensorRT-LLM's performance tests keep of theirs."""

import io
import json
from typing import Any, BinaryIO

import yaml

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views import description
from liveprof.errors import LiveprofError
from liveprof.formats.csv_rows import write_rows
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader
from liveprof.text import times

_TIME = "%Y-%m-%d %H:%M:%S"
_LEFT_EMPTY = (
    *("trt_change_id", "trt_branch", "commit_timestamp"),
    *("cuda_version", "cublas_version", "cudnn_version"),
)


def write_csv(
    reader: RecordingReader, snapshot: Snapshot, file: BinaryIO, progress: Progress
) -> None:
    session, text = _session(reader, snapshot), io.StringIO()
    row = [json.dumps(value) if isinstance(value, dict) else value for value in session.values()]
    write_rows(text, list(session), [row])
    file.write(text.getvalue().encode())


def write_yaml(
    reader: RecordingReader, snapshot: Snapshot, file: BinaryIO, progress: Progress
) -> None:
    file.write(yaml.safe_dump(_session(reader, snapshot), sort_keys=False).encode())


def _session(reader: RecordingReader, snapshot: Snapshot) -> dict[str, Any]:
    if not snapshot.processes:
        raise LiveprofError(f"{reader.name} ends before it describes its run.")
    process = description.main_process(snapshot)
    host, gpu = process.host, next(iter(process.gpus), None)
    platform, _, release = (host.kernel or "").partition(" ")
    is_count_known = process.gpus or (host.kernel and not host.driver)
    return {
        "username": None,
        "start_timestamp": times.utc(snapshot.start, _TIME),
        "hostname": process.definition.host or None,
        "ip": host.address,
        "nvidia_driver_version": host.driver,
        "nvidia_device_count": len(process.gpus) if is_count_known else None,
        "os_properties": {
            "os_name": host.system,
            "platform": platform or None,
            "platform_version": release or None,
        },
        "cpu_properties": {"cpu_count": host.cpus, "cpu_freq": host.megahertz},
        "gpu_properties": {
            "device_product_name": gpu and gpu.name,
            "pci_device_id": gpu and gpu.pci_id,
            "device_subtype": gpu
            and "_".join(gpu.name.removeprefix("NVIDIA ").replace("-", " ").split()),
        },
        **dict.fromkeys(_LEFT_EMPTY),
        "end_timestamp": times.utc(snapshot.end, _TIME),
    }
