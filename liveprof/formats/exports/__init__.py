"""One file an export. Each takes a recording with its totals, and writes to a file that is open."""

from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.formats.exports import (
    folded,
    gpu_csv,
    perfetto,
    recording,
    request_csv,
    session,
    tensor_csv,
)
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader

EXPORTS: dict[str, Callable[[RecordingReader, Snapshot, BinaryIO, Progress], None]] = {
    "perfetto": perfetto.write,
    "folded": folded.write,
    "folded-all": partial(folded.write, has_idle=True),
    "session-csv": session.write_csv,
    "session-yaml": session.write_yaml,
    "tensor-csv": tensor_csv.write,
    "request-csv": request_csv.write,
    "gpu-csv": gpu_csv.write,
    "recording": recording.write,
}
