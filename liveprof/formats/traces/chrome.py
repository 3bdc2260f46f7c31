"""Chrome's JSON trace format, which `torch.profiler`, ONNX Runtime and many others write."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from liveprof.analysis import words
from liveprof.errors import LiveprofError
from liveprof.formats.traces import chrome_dialects as dialects
from liveprof.formats.traces import chrome_processes, playback
from liveprof.formats.traces.json_events import JsonEvents
from liveprof.formats.traces.stream import Stream, text_of
from liveprof.formats.traces.trace import Trace
from liveprof.protocol.batch import Batch

MAX_MICROSECONDS = 2**62 // 1000
MAX_OPEN_CALLS = 512  # In one thread.
STRANGERS_ALLOWED = 100  # Objects before the first event.

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, ArithmeticError)


def recognises(start: bytes) -> bool:
    return text_of(start).lstrip().startswith(("{", "["))


def batches(stream: Stream) -> Iterator[Batch]:
    name = stream.name
    events, reader = JsonEvents(stream.blocks, chrome_processes.HEADER_KEYS), _Reader()
    for event in events:
        reader.take(event)
        if not reader.phases and reader.malformed + events.malformed > STRANGERS_ALLOWED:
            break
    trace = reader.trace
    if not reader.phases:
        raise LiveprofError(f"{name} looks like JSON, but has no events of a Chrome-format trace.")
    if not trace.records.count:
        raise LiveprofError(f"{name} is a trace, but has no whole call or allocation.")

    unended = sum(map(len, reader.open_calls.values()))
    losses = {
        "malformed, and left out": reader.malformed + events.malformed,
        "begun but never ended": unended,
        "left out, in threads or processes past the limit": reader.places.refused,
    }
    trace.dropped = sum(losses.values())
    trace.losses = [
        f"{words.counted(count, 'event')} of the trace {'was' if count == 1 else 'were'} {what}."
        for what, count in losses.items()
        if count
    ]
    if events.is_cut:
        trace.losses.append("The trace was cut short.")
    reader.places.describe(trace, events.header, name, reader.engine, reader.python_frames)
    return playback.play(trace, stream.progress)


class _Reader:
    def __init__(self) -> None:
        self.trace = Trace()
        self.places = chrome_processes.Places()
        self.open_calls: dict[Any, list[dict[str, Any]]] = defaultdict(list)
        self.engine: str | None = None
        self.phases = 0
        self.malformed = 0
        self.python_frames = 0

    def take(self, event: dict[str, Any]) -> None:
        try:
            phase = event["ph"]
            self.phases += 1
            if phase == "X":
                self._add_call(event, _nanoseconds(event["dur"]))
            elif phase == "B":
                self._begin(event)
            elif phase == "E":
                begun = self.open_calls.get((event.get("pid"), event.get("tid")), []).pop()
                self._add_call(begun, _nanoseconds(event["ts"]) - _nanoseconds(begun["ts"]))
            elif phase == "M":
                self.places.name(event)
            elif event.get("name") == "[memory]":
                self._add_allocation(event)
        except (*_MALFORMED, IndexError):
            self.malformed += 1

    def _begin(self, event: dict[str, Any]) -> None:
        if self.places.thread(event, None) is not None:
            stack = self.open_calls[event.get("pid"), event.get("tid")]
            if len(stack) == MAX_OPEN_CALLS:
                raise ValueError
            stack.append(event)

    def _add_call(self, event: dict[str, Any], duration: int) -> None:
        start = _nanoseconds(event["ts"])
        if duration < 0:
            raise ValueError
        self.python_frames += event.get("cat") == "python_function"
        if (call := dialects.call_of(event)) is None:
            return
        self.engine = self.engine or call.engine
        if (thread := self.places.thread(event, call.gpu)) is not None:
            trace = self.trace
            op = trace.op(call.name, call.gpu or "cpu", call.kind)
            module = trace.module(call.module) if call.module else 0
            trace.add_call(start, duration, thread, op, module, call.inputs, call.correlation)

    def _add_allocation(self, event: dict[str, Any]) -> None:
        time, allocation = _nanoseconds(event["ts"]), dialects.allocation_of(event)
        if (thread := self.places.thread(event, None)) is not None:
            self.trace.add_allocation(time, thread, *allocation)


def _nanoseconds(microseconds: int | Decimal | str) -> int:
    if isinstance(microseconds, str):
        microseconds = Decimal(microseconds)
    if not 0 <= microseconds < MAX_MICROSECONDS:
        raise ValueError
    return int(microseconds * 1000)
