"""Where the batches of all sources go: to the analysis, the recorder and the recent history."""

import threading
from collections.abc import Iterator
from dataclasses import replace

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.model.snapshot import CaptureRow, Snapshot
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.series import Destination
from liveprof.monitor.recording.captures import CaptureStore
from liveprof.monitor.recording.recent import RecentBatches
from liveprof.monitor.recording.recorder import Recorder
from liveprof.monitor.recording.simulation_history import SimulationHistory
from liveprof.monitor.recording.stack_history import StackHistory
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Calls
from liveprof.protocol.events.request_log import RequestBlock
from liveprof.protocol.events.simulation import Simulation
from liveprof.protocol.schema import Event


class Pipeline:
    """Any thread may call its methods."""

    def __init__(self, recorder: Recorder | None, *, keeps_history: bool) -> None:
        self.recorder = recorder  # The one that is recording now.
        self.recorders = [recorder] if recorder else []  # This includes those that were stopped.
        self._analysis = Analysis()
        self._recent = RecentBatches(self._analysis) if keeps_history else None
        self._captures = CaptureStore() if keeps_history else None
        self._stacks = StackHistory() if keeps_history else None
        self.history: SimulationHistory | None = None
        self._lock = threading.RLock()

    def publish(self, batch: Batch) -> None:
        with self._lock:
            if self._recent and not self.history and Simulation in batch:
                self.history = SimulationHistory(self._recent.so_far())
            for consumer in (
                self.recorder,
                self.history,
                self._recent,
                self._captures,
                self._stacks,
            ):
                if consumer:
                    consumer.add(batch)
            if Calls not in batch and RequestBlock not in batch:
                self._analysis.add(batch)

    def add_to_source(self, source: int, event: Event) -> None:
        """For what we have worked out about it. Nothing may follow a source's end."""
        with self._lock:
            if (known := self._analysis.sources.get(source)) and not known.ending:
                self.publish(Batch.of(source, known.time, [event]))

    def snapshot(self) -> Snapshot:
        with self._lock:
            return self._analysis.snapshot()

    def finish_history(self) -> RecordingReader | None:
        """Call this once all processes have ended. Only a simulation has a history."""
        with self._lock:
            return self.history.finish() if self.history else None

    def calls_of(self, capture: CaptureRow) -> Iterator[Batch]:
        """Yields nothing if the capture is no longer kept."""
        with self._lock:
            return self._captures.batches_of(capture) if self._captures else iter(())

    def stacks_between(self, start: int, end: int) -> Snapshot:
        with self._lock:
            slices = self._stacks.between(start, end) if self._stacks else iter(())
            keyframes = {n: each.keyframes() for n, each in self._analysis.sources.items()}
        analysis = Analysis()
        for batch in slices:
            for keyframe in keyframes.pop(batch.source, ()):
                analysis.add(replace(keyframe, time=batch.time))
            analysis.add(batch)
        return analysis.snapshot().in_real_time

    def start_recording(self, destination: Destination) -> None:
        with self._lock:
            history = self._recent.so_far() if self._recent else self._analysis.keyframes()
            self.recorder = Recorder(destination, history)
            self.recorders.append(self.recorder)

    def stop_recording(self) -> None:
        with self._lock:
            if self.recorder:
                self.recorder.finish(waits=False)
            self.recorder = None

    def close(self) -> None:
        for recorder in self.recorders:
            recorder.finish()
