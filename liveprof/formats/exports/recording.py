"""Writes it again as a recording, with checkpoints and an end, whatever it was."""

from typing import BinaryIO

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Loss


def write(reader: RecordingReader, snapshot: Snapshot, file: BinaryIO, progress: Progress) -> None:
    writer = RecordingWriter(file)
    source = time = 0
    for batch in reader.batches(progress):
        writer.write(batch)
        source, time = batch.source, batch.time
    if losses := [Loss(f"In the original: {problem}") for problem in reader.problems]:
        writer.write(Batch.of(source, time, losses))
    writer.finish()
