"""A row for each tensor that was listed or sampled, with when it came and went."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO

from liveprof.analysis.lifetimes import Lifetime, Lifetimes
from liveprof.formats.csv_rows import write_rows
from liveprof.formats.progress import Progress
from liveprof.formats.recording.cursor import totals_of
from liveprof.formats.recording.reader import RecordingReader

COLUMNS = (
    *("source", "pid", "id", "name", "device", "bytes", "allocated", "freed", "freed_exact"),
    *("op", "file", "line", "dtype", "shape"),
)


def write(reader: RecordingReader, file: BinaryIO, progress: Progress) -> None:
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        write_rows(text, COLUMNS, _rows(reader, progress))


def _rows(reader: RecordingReader, progress: Progress) -> Iterator[tuple[object, ...]]:
    snapshot = totals_of(reader)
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

    for batch in reader.batches(progress):
        yield from (row(batch.source, each) for each in sources[batch.source].add(batch))
    for source, lifetimes in sources.items():
        yield from (row(source, each) for each in lifetimes.still_live())
