"""All of a simulation so far, in a temporary file, for the screen to zoom and go back in."""

import tempfile
from collections.abc import Iterable

from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.request_log import RequestBlock

MAX_SIZE_WITH_BLOCKS = 1 << 30
_FULL = "The screen has kept 1 GiB of single requests, and only shows sums of later ones."


class SimulationHistory:
    """The file has no name, so it goes when liveprof does, however that ends."""

    def __init__(self, earlier: Iterable[Batch]) -> None:
        self.problem: str | None = None
        self.reader: RecordingReader | None = None
        self._writer: RecordingWriter | None = None
        try:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            self._writer = RecordingWriter(file)
            # Opening it anew gives the reader a position of its own.
            copy = open(f"/proc/self/fd/{file.fileno()}", "rb")  # noqa: SIM115
            self.reader = RecordingReader(copy, "the simulation")
        except OSError as error:
            self._give_up(error)
        for batch in earlier:
            self.add(batch)

    def add(self, batch: Batch) -> None:
        if not (writer := self._writer):
            return
        if RequestBlock in batch and writer.size > MAX_SIZE_WITH_BLOCKS:
            self.problem = _FULL
            return
        try:
            writer.write(batch)
        except OSError as error:
            self._give_up(error)

    def finish(self) -> RecordingReader | None:
        """Returns a reader of the whole run, unless writing has failed."""
        try:
            if self._writer and self.reader is not None:
                self._writer.finish()
                self._writer = None
                self.reader.refresh()
        except OSError as error:
            self._give_up(error)
        return self.reader if self.reader is not None and self.reader.is_finished else None

    def _give_up(self, error: OSError) -> None:
        self.problem = f"The screen cannot keep the run in a temporary file: {error.strerror}."
        if self._writer:
            self._writer.abandon()
        self._writer = None
