"""ONNXim's log: its layers, how busy its cores were, and the requests of each channel."""

import re
from collections import Counter
from collections.abc import Iterator

from liveprof.formats.importers.simulators.simulation_counter import SimulationCounter
from liveprof.formats.importers.stream import Stream
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import simulation as sim
from liveprof.protocol.events.core import Notice
from liveprof.text import formatting
from liveprof.text.decoding import text_of

MAX_OPEN_LAYERS = 256

_SIGNATURE = re.compile(
    r"\] (=+Start Simulation|Simulator Configuration:|Start layer |Layer .* finish at \d)",
    re.IGNORECASE,
)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_NUMBER = r"(\d{1,18})"
_SHARE = r"(\d{1,3}(?:\.\d{1,9})?)"
_START = re.compile(r"\] start layer (.+)", re.IGNORECASE)
_FINISH = re.compile(rf"\] layer (.+) finish at {_NUMBER}$", re.IGNORECASE)
_LENGTH = re.compile(rf"\] total compute time {_NUMBER}$", re.IGNORECASE)
_TILE = re.compile(rf" (?:get|finish) tile at {_NUMBER}", re.IGNORECASE)
_END = re.compile(rf"\] simulation finished at {_NUMBER} ", re.IGNORECASE)
_ERROR = re.compile(r"\[(?:error|critical)\] (.{1,200})", re.IGNORECASE)
_CORE = re.compile(
    rf"core \[(\d{{1,4}})\] : systolic array utilization\(%\) {_SHARE}.*"
    rf"vector unit utilization\(%\) {_SHARE}, total cycle: {_NUMBER}",
    re.IGNORECASE,
)
_CHANNEL = re.compile(
    rf"(?:channel|-ch)_(\d{{1,4}}): (avg )?bw utilization \S+ \({_NUMBER} reads, {_NUMBER} writes",
    re.IGNORECASE,
)
_BEGINNING = re.compile(r"\] =+start simulation", re.IGNORECASE)
# It matches the start of each line that should have values for us.
_WANTED = re.compile(
    r"\] (start layer|layer .* finish|total compute time|simulation finished)|"
    r"core \[\d+\] : systolic array utilization|(channel|-ch)_\d+: (avg )?bw utilization",
    re.IGNORECASE,
)
_NO_ADDRESSES = (
    "ONNXim's log has no tensors, and only at the debug level all its channels. For both, build it "
    "with `liveprof header`."
)


def recognises(start: bytes) -> bool:
    return _SIGNATURE.search(text_of(start)) is not None


def batches(stream: Stream) -> Iterator[Batch]:
    log = _Log(counter := SimulationCounter(stream.name, "onnxim"))
    counter.probe_events.append(Notice("log", _NO_ADDRESSES))
    for line in stream.lines():
        if line is None:
            yield from counter.tick()
        else:
            log.take(" ".join(_COLOURS.sub("", line).split()))
    log.end_layer(None)
    ending = "".join(f" in layer {name}" for name in list(counter.open_layers)[:1])
    error = f" Its first error: {log.error}" if log.error else ""
    losses = [f"The log ends{ending} before the simulation did.{error}"] * (not log.has_finished)
    if log.has_finished and counter.open_layers:
        losses.append(
            f"The log has no end for the layers {formatting.quoted(counter.open_layers)}."
        )
    if log.second_start:
        losses.append(
            f"Line {log.second_start} starts a second simulation, which is left out. Give it a "
            "file of its own."
        )
    if log.unread:
        losses.append(
            f"{formatting.counted(log.unread, 'line')} of the log "
            "could not be read, the first being "
            f"{log.first_unread}."
        )
    yield from counter.finish(losses)


class _Log:
    def __init__(self, counter: SimulationCounter) -> None:
        self._counter = counter
        # A layer that has ended. Its length is on the next line.
        self._ending: tuple[str, int] | None = None
        self._last_end = 0
        self._busy: Counter[int] = Counter()
        self._core_cycles: Counter[int] = Counter()
        # For each channel: the cycle of its last report, and the reads and writes up to then.
        self._channels: dict[int, tuple[int, int, int]] = {}
        self.error: str | None = None
        self.has_finished = False
        self._line = self.unread = 0
        self.first_unread = ""
        self.second_start: int | None = None

    def take(self, line: str) -> None:
        self._line += 1
        # A second simulation's cycles start at 0, and would mix with the first's.
        if self.second_start:
            return
        if _BEGINNING.search(line) and self._counter.cycle:
            self.second_start = self._line
            return
        if (not self._read(line) and _WANTED.search(line)) or "\0" in line:
            self.unread += 1
            self.first_unread = self.first_unread or f"line {self._line}: {line[-80:]!r}"

    def _read(self, line: str) -> bool:
        """Returns whether the line was understood."""
        counter = self._counter
        if found := _LENGTH.search(line):
            self.end_layer(int(found[1]))
        elif found := _FINISH.search(line):
            self.end_layer(None)
            self._ending = found[1], int(found[2])
        elif (found := _START.search(line)) and len(counter.open_layers) < MAX_OPEN_LAYERS:
            self.end_layer(None)
            counter.open_layers[found[1]] = self._last_end
        elif found := _CORE.search(line):
            self._add_core(
                int(found[1]), max(float(found[2]), float(found[3])) / 100, int(found[4])
            )
        elif found := _CHANNEL.search(line):
            self._add_channel(int(found[1]), int(found[3]), int(found[4]), is_total=bool(found[2]))
        elif found := _TILE.search(line) or _END.search(line):
            counter.cycle = max(counter.cycle, int(found[1]))
            self.has_finished |= found.re is _END
        elif found := _ERROR.search(line):
            self.error = self.error or found[1]
        else:
            return False
        return True

    def end_layer(self, length: int | None) -> None:
        if self._ending:
            (name, end), self._ending = self._ending, None
            # Some schedulers put the model's name in front, but only at the end.
            begun = self._counter.open_layers
            start = begun.pop(name if name in begun else name.partition(" ")[2], self._last_end)
            self._counter.add_layer(
                name, min(start if length is None else max(end - length, 0), end), end
            )
            self._last_end = end

    def _add_core(self, core: int, share: float, cycle: int) -> None:
        """`share` covers the time since the core's last line, or at the end the whole run."""
        busy = (
            share * cycle - self._busy[core]
            if self.has_finished
            else share * (cycle - self._core_cycles[core])
        )
        self._busy[core] += (added := max(round(busy), 0))
        self._core_cycles[core], self._counter.cycle = cycle, max(self._counter.cycle, cycle)
        self._counter.events.append(sim.CoreTime(core, added))

    def _add_channel(self, channel: int, reads: int, writes: int, *, is_total: bool) -> None:
        since, *before = self._channels.get(channel, (0, 0, 0))
        if is_total:
            reads, writes = max(reads - before[0], 0), max(writes - before[1], 0)
        now = self._counter.cycle
        self._channels[channel] = (now, before[0] + reads, before[1] + writes)
        self._counter.events.append(sim.ChannelRequests(channel, reads, writes, 0, 0))
        if reads or writes:
            window = sim.ChannelTraffic(channel, since, max(now - since, 1), reads, writes, 0, 0)
            self._counter.events.append(window)
