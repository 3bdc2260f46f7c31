"""Chrome's JSON trace format, which `torch.profiler`, ONNX Runtime and many others write."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from liveprof.errors import LiveprofError
from liveprof.formats.importers.calls import playback
from liveprof.formats.importers.calls.trace import Trace
from liveprof.formats.importers.chrome import ascend, dialects, processes
from liveprof.formats.importers.chrome.json_events import JsonEvents
from liveprof.formats.importers.chrome.omissions import Omissions
from liveprof.formats.importers.stream import Stream
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import OPTIMIZER_STEP
from liveprof.text import formatting
from liveprof.text.decoding import text_of

MAX_MICROSECONDS = 2**62 // 1000
MAX_OPEN_CALLS = 512  # The limit is for each thread.
MAX_OPEN_SPANS = 1 << 16
MAX_LEADING_NON_EVENTS = 100  # A file with more before its first event is not a trace.
MAX_OPTIMIZER_STEPS = 1 << 18

_OPENING = re.compile(r'\s*(\{\s*("|}|$)|\[\s*([{\]]|$))')
_EVENTS = re.compile(r'"traceEvents"\s*:|"ph"\s*:\s*"')
_UNCLOSED = "The trace has no closing bracket. Its format allows that, so a cut would not show."
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, ArithmeticError)


def recognises(start: bytes) -> bool:
    return _OPENING.match(text_of(start)) is not None


def is_certainly_one(start: bytes) -> bool:
    """Tells a trace from the other JSON files in a folder."""
    return recognises(start) and bool(
        _EVENTS.search(text := text_of(start)) or '"deviceProperties"' in text
    )


def why_not_one(start: bytes) -> str | None:
    """Explains a file that holds a trace but was not recognised."""
    if _EVENTS.search(text_of(start)):
        return "It has other text before the JSON of a Chrome-format trace. Remove that."
    return None


def batches(stream: Stream) -> Iterator[Batch]:
    name = stream.name
    events, reader = JsonEvents(stream.blocks, processes.HEADER_KEYS), _Reader()
    for event in events:
        reader.take(event)
        if not reader.phases and reader.malformed + events.malformed > MAX_LEADING_NON_EVENTS:
            break
    trace, omissions = reader.trace, reader.omissions
    cut = " It was cut short." if events.is_cut else ""
    if not reader.phases:
        raise LiveprofError(
            f"{name} looks like JSON, but has no events of a Chrome-format trace.{cut}"
        )
    reader.add_optimizer_steps()
    notices = [*omissions.notices(events.header, reader.engine), *reader.lanes.finish()]
    notices += trace.repair_times()
    if not trace.extents:
        causes = " ".join([*notices, cut]).strip()
        raise LiveprofError(
            f"{name} is a trace, but has no whole call or allocation. {causes}".strip()
        )

    unended = sum(map(len, [*reader.open_calls.values(), *reader.open_spans.values()]))
    losses = {
        "malformed, and left out": reader.malformed + events.malformed,
        "begun but never ended": unended,
        "left out, in threads or processes past the limit": reader.threads.refused,
    }
    trace.dropped = sum(losses.values())
    trace.losses = [
        f"{formatting.counted(count, 'event')} of the trace "
        f"{'was' if count == 1 else 'were'} {what}."
        for what, count in losses.items()
        if count
    ]
    if events.is_cut or (events.is_unclosed and stream.is_damaged()):
        trace.losses.append("The trace was cut short.")
    elif events.is_unclosed:
        notices.append(_UNCLOSED)
    if events.repaired:
        notices.append(
            f"{formatting.counted(events.repaired, 'event')} of the "
            "trace had to be repaired, for raw "
            "quotes in a name or commas in a number."
        )
    reader.threads.describe(trace, events.header, name, reader.engine, notices)
    return playback.play(trace, stream.progress)


class _Reader:
    def __init__(self) -> None:
        self.trace = Trace()
        self.threads = processes.ThreadTable()
        self.lanes = ascend.Lanes(self.trace, self.threads)
        self.omissions = Omissions()
        self._optimizer_steps: list[tuple[int, int, str]] = []  # Their ends, threads and names.
        self.open_calls: dict[Any, list[dict[str, Any]]] = defaultdict(list)
        self.open_spans: dict[Any, list[dict[str, Any]]] = {}
        self.engine: str | None = None
        self.phases = 0
        self.malformed = 0

    def take(self, event: dict[str, Any]) -> None:
        # Some writers end with an empty object, so that a comma can follow every event.
        if not event:
            return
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
            elif phase in ("b", "S"):
                self._begin_span(event)
            elif phase in ("e", "F"):
                self._end_span(event)
            elif phase == "M":
                self.threads.name(event)
            elif event.get("name") == "[memory]":
                self._add_allocation(event)
            else:
                self._take_other(event)
        except (*_MALFORMED, IndexError):
            self.malformed += 1
            self.omissions.add_malformed(event)

    def _take_other(self, event: dict[str, Any]) -> None:
        if event.get("cat") != ascend.LAUNCH_FLOW:
            self.omissions.add_event(event)
        elif event["ph"] == "f":
            self.lanes.add_flow_end(event, _nanoseconds(event["ts"]))
        elif (thread := self._thread_of(event)) is not None:
            self.trace.add_launch(_nanoseconds(event["ts"]), thread, ascend.correlation_of(event))

    def _thread_of(self, event: dict[str, Any], gpu: str | None = None) -> int | None:
        return self.threads.thread(event.get("pid"), event.get("tid"), gpu)

    def _begin_span(self, event: dict[str, Any]) -> None:
        key = _span_key(event)
        if (
            len(self.open_spans) == MAX_OPEN_SPANS
            or len(self.open_spans.get(key, ())) == MAX_OPEN_CALLS
        ):
            raise ValueError
        self.open_spans.setdefault(key, []).append(
            {each: event.get(each) for each in ("name", "pid", "tid", "ts")}
        )

    def _end_span(self, event: dict[str, Any]) -> None:
        """An async event may end on another thread, and need not nest in its thread's calls."""
        stack = self.open_spans[key := _span_key(event)]
        names = [each["name"] for each in reversed(stack)]
        begun = stack.pop(-1 - names.index(event["name"]) if event.get("name") in names else -1)
        if not stack:
            del self.open_spans[key]
        start = _nanoseconds(begun["ts"])
        if (duration := _nanoseconds(event["ts"]) - start) < 0 or type(begun["name"]) is not str:
            raise ValueError
        if (thread := self._thread_of(begun)) is not None:
            op = self.trace.op(begun["name"], "cpu", "span")
            self.trace.add_call(start, duration, thread, op)

    def _begin(self, event: dict[str, Any]) -> None:
        if self._thread_of(event) is not None:
            stack = self.open_calls[event.get("pid"), event.get("tid")]
            if len(stack) == MAX_OPEN_CALLS:
                raise ValueError
            stack.append(event)

    def _add_call(self, event: dict[str, Any], duration: int) -> None:
        start = _nanoseconds(event["ts"])
        if duration < 0:
            raise ValueError
        if (category := event.get("cat")) == "python_function":
            if (thread := self._thread_of(event)) is not None:
                self.trace.add_frame(start, duration, thread, dialects.frame_of(event))
        elif (call := dialects.call_of(event)) is None:
            return
        elif category is None and call.engine is None:
            self.lanes.add_call(event, start, duration)
        elif (thread := self._thread_of(event, call.gpu)) is not None:
            if call.engine is None:
                self.omissions.add_category(category)
            self._add_to_trace(call, start, duration, thread)

    def _add_to_trace(self, call: dialects.Call, start: int, duration: int, thread: int) -> None:
        name, kind, gpu, engine, path, inputs, correlation, is_on_stream, work = call
        trace, self.engine = self.trace, self.engine or engine
        op = trace.op(name, gpu or "cpu", kind, engine if kind == "op" and not gpu else None)
        add = trace.add_kernel if is_on_stream else trace.add_call
        add(
            start,
            duration,
            thread,
            op,
            correlation,
            trace.module(path) if path else 0,
            inputs,
            work,
        )
        if name.startswith("Optimizer.step#") and len(self._optimizer_steps) < MAX_OPTIMIZER_STEPS:
            self._optimizer_steps.append((start + duration, thread, name[:100]))

    def add_optimizer_steps(self) -> None:
        """Unless the trace marks its steps, one lasts from an optimizer's step to its next."""
        if self._optimizer_steps and not any(kind == "step" for _, _, kind, _ in self.trace.ops):
            _, thread, name = min(self._optimizer_steps)
            ends = sorted(end for end, *of in self._optimizer_steps if of == [thread, name])
            for start, end in itertools.pairwise(ends):
                op = self.trace.op(OPTIMIZER_STEP, "cpu", "step")
                self.trace.add_call(start, end - start, thread, op)

    def _add_allocation(self, event: dict[str, Any]) -> None:
        time, allocation = _nanoseconds(event["ts"]), dialects.allocation_of(event)
        self.omissions.has_no_addresses |= allocation[2] is None
        if (thread := self._thread_of(event)) is not None:
            self.trace.add_allocation(time, thread, *allocation)


def _span_key(event: dict[str, Any]) -> tuple[Any, ...]:
    """An async id is local to its process, unless it is marked as global."""
    ids = event.get("id2") or {"local": event["id"]}
    pid = None if "global" in ids else event.get("pid")
    return pid, event.get("cat"), event.get("scope"), ids.get("global", ids.get("local"))


def _nanoseconds(microseconds: int | Decimal | str) -> int:
    if isinstance(microseconds, str):
        microseconds = Decimal(microseconds)
    if not 0 <= microseconds < MAX_MICROSECONDS:
        raise ValueError
    return round(microseconds * 1000)
