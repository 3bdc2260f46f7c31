"""A row for each push and each pop of a simulation."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from liveprof.analysis.model.rows.simulation import SimulationSnapshot
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.errors import LiveprofError
from liveprof.formats.csv_rows import write_rows
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol.events.request_log import RequestBlock

COLUMNS = ("cycle", "event", "access", "address", "core", "tensor_id", "tensor_name", "tensor_size")
MOST_AT_ONCE = 1 << 16  # No row of SCALE-Sim's has more words, but a damaged record could.


def write(reader: RecordingReader, snapshot: Snapshot, file: BinaryIO, progress: Progress) -> None:
    simulations = [each for each in snapshot.simulations if each.kept]
    if not snapshot.simulations:
        raise LiveprofError("request-csv is for a simulation, and this file has none.")
    if not simulations:
        raise LiveprofError("This file has no single requests, only sums. Try --format tensor-csv.")
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        write_rows(text, COLUMNS, _rows(reader, simulations[-1], progress))


def shortfall_of(snapshot: Snapshot) -> Iterator[str]:
    *others, simulation = [each for each in snapshot.simulations if each.kept]
    if others:
        yield f"It has only the last of the file's {len(others) + 1} simulations."
    pops = sum(row.times.pops for row in simulation.tensors if row.times)
    missing = simulation.total.reads + simulation.total.writes + pops - simulation.kept
    # SCALE-Sim's records each stand for several words, and are all kept.
    if missing > 0 and (simulation.lost or simulation.origin.pid):
        remedy = "--lossless" if simulation.lost else "--exact"
        yield f"{missing:,} pushes and pops were not kept. Record with {remedy} to have them all."


def _rows(
    reader: RecordingReader, simulation: SimulationSnapshot, progress: Progress
) -> Iterator[tuple[object, ...]]:
    from liveprof.analysis.dram.records import Records

    tensors = {
        row.serial: (row.tensor.id, row.name, row.tensor.bytes)
        for row in simulation.tensors
        if row.tensor
    }
    batches = (each for each in reader.batches(progress) if each.source == simulation.origin.source)
    for block in (block for batch in batches for block in batch[RequestBlock]):
        for request, count in Records(block).requests(slice(None)):
            row = (
                *((request.pushed, "push") if request.popped is None else (request.popped, "pop")),
                "write" if request.is_write else "read",
                None if request.address is None else hex(request.address),
                request.core,
                *tensors.get(request.serial, (None, None, None)),
            )
            yield from [row] * min(count, MOST_AT_ONCE)
