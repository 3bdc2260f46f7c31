"""Other tools' traces. Each importer turns one format into batches, as a process sends them."""

from collections.abc import Iterator
from typing import Protocol

from liveprof.formats.progress import Progress
from liveprof.formats.traces import chrome, ct2_table
from liveprof.protocol.batch import Batch


class Importer(Protocol):
    def recognises(self, start: bytes) -> bool: ...

    def batches(
        self, blocks: Iterator[bytes], name: str, progress: Progress
    ) -> Iterator[Batch]: ...


IMPORTERS: tuple[Importer, ...] = (ct2_table, chrome)
