"""Other tools' traces. Each importer turns one format into batches, as a process sends them."""

from collections.abc import Iterator
from typing import Protocol

from liveprof.formats.importers import ascend_kernels, ct2_table, flight_recorder, folded_stacks
from liveprof.formats.importers.chrome import chrome_trace
from liveprof.formats.importers.nsight import nsight_export
from liveprof.formats.importers.simulators import address_trace, onnxim_log
from liveprof.formats.importers.snapshots import memory_snapshot
from liveprof.formats.importers.stream import Stream
from liveprof.protocol.batch import Batch


class Importer(Protocol):
    def recognises(self, start: bytes) -> bool: ...

    def batches(self, stream: Stream) -> Iterator[Batch]: ...


IMPORTERS: tuple[Importer, ...] = (
    nsight_export,
    flight_recorder,
    memory_snapshot,
    onnxim_log,
    ct2_table,
    chrome_trace,
    ascend_kernels,
    folded_stacks,
    address_trace,
)
