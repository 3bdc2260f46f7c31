"""Other tools' traces. Each importer turns one format into batches, as a process sends them."""

from collections.abc import Iterator
from typing import Protocol

from liveprof.formats.traces import address_trace, chrome, ct2_table, onnxim_log
from liveprof.formats.traces.stream import Stream
from liveprof.protocol.batch import Batch


class Importer(Protocol):
    def recognises(self, start: bytes) -> bool: ...

    def batches(self, stream: Stream) -> Iterator[Batch]: ...


IMPORTERS: tuple[Importer, ...] = (onnxim_log, ct2_table, chrome, address_trace)
