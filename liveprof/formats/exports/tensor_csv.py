"""A row for each tensor that was listed or sampled, with when it came and went.

For a simulation, a row for each tensor and each window of cycles in which it had requests.
"""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views.lifetimes import Lifetime, Lifetimes
from liveprof.formats.csv_rows import write_rows
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.simulation import UNMAPPED, TensorTraffic

COLUMNS = (
    *("source", "pid", "id", "name", "device", "bytes", "allocated", "freed", "freed_exact"),
    *("op", "file", "line", "dtype", "shape"),
)

TRAFFIC_COLUMNS = (
    *("source", "pid", "id", "name", "address", "bytes", "start", "end"),
    *("reads", "writes", "read_bytes", "written_bytes"),
)


def write(reader: RecordingReader, snapshot: Snapshot, file: BinaryIO, progress: Progress) -> None:
    columns, rows = (TRAFFIC_COLUMNS, _traffic) if snapshot.simulations else (COLUMNS, _lifetimes)
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        write_rows(text, columns, rows(snapshot, reader.batches(progress)))


def _traffic(snapshot: Snapshot, batches: Iterator[Batch]) -> Iterator[tuple[object, ...]]:
    known = {
        (row.origin.source, row.serial): row
        for each in snapshot.simulations
        for row in each.tensors
    }
    for batch in batches:
        with_pushes = (each for each in batch[TensorTraffic] if each.reads or each.writes)
        for window in sorted(with_pushes, key=lambda each: (each.start, each.serial)):
            if row := known.get((batch.source, window.serial), known.get((batch.source, UNMAPPED))):
                tensor, has_sizes = row.tensor, window.read_bytes or window.written_bytes
                yield (
                    *(*row.origin, tensor and tensor.id, row.name),
                    *((tensor.address, tensor.bytes) if tensor else (None, None)),
                    *(window.start, window.start + window.width, window.reads, window.writes),
                    *((window.read_bytes, window.written_bytes) if has_sizes else (None, None)),
                )


def _lifetimes(snapshot: Snapshot, batches: Iterator[Batch]) -> Iterator[tuple[object, ...]]:
    pids = dict(process.origin for process in snapshot.processes)
    sources: dict[int, Lifetimes] = defaultdict(Lifetimes)

    def row(source: int, lifetime: Lifetime) -> tuple[object, ...]:
        tensor, born, freed, is_exact = lifetime
        names = sources[source].names
        line = names.line(tensor.line)
        return (
            *(source, pids.get(source), tensor.id, tensor.name, tensor.device, tensor.bytes),
            born - snapshot.start,
            *((None, None) if freed is None else (freed - snapshot.start, is_exact)),
            *(names.op_name(tensor.op), line and line.file, line and line.number),
            *(tensor.dtype, tensor.shape),
        )

    for batch in batches:
        yield from (row(batch.source, each) for each in sources[batch.source].add(batch))
    for source, lifetimes in sources.items():
        yield from (row(source, each) for each in lifetimes.still_live())
