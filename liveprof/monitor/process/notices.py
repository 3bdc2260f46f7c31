"""Keeps the notices about one source, and publishes them along with what its engines report.

Together these make up the scope that recordings call "probes". It is always published whole.
"""

import threading
from collections.abc import Callable, Mapping

from liveprof.log import LOG
from liveprof.monitor.process.instrumentation import FunctionProblem
from liveprof.monitor.process.target_state import TargetState
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import PROBES_SCOPE, Engine, Keyframe, Notice
from liveprof.protocol.schema import Event

REFUSAL_TOPIC = "entry"

_LOST_WITH_PART = {  # By the part of the hook plan that the shim could not install.
    "callbacks": "Ops are not shown",
    "gate": "Every op is traced, as with --exact, whatever the budget",
    "allocator": "Tensor memory is not shown",
    "tensors": "Shapes and modules are not shown",
    "functions": "Some functions are not timed",
    "lines": "Tensors are shown without Python lines",
}


class NoticePublisher:
    """Any thread may call its methods. A change is only sent by `publish_changes`."""

    def __init__(self, source: int, state: TargetState, publish: Callable[[Batch], None]) -> None:
        self._source = source
        self._state = state
        self._publish = publish
        self._refusal: str | None = None
        self._plan_problems: Mapping[str, str] = {}
        self._function_problems: Mapping[str, FunctionProblem] = {}
        self._by_topic: dict[str, str] = {}
        self._published: list[Event] | None = None
        self._lock = threading.RLock()

    @property
    def has_published(self) -> bool:
        return self._published is not None

    @property
    def has_untimed_functions(self) -> bool:
        return bool(self._function_problems)

    def add(self, topic: str, text: str) -> None:
        self._by_topic[topic] = text

    def remove(self, topic: str) -> None:
        self._by_topic.pop(topic, None)

    def set_refusal(self, text: str | None) -> None:
        """Says why liveprof is not attached to the process. None takes that back."""
        self._refusal = text

    def set_plan_problems(self, problems: Mapping[str, str]) -> None:
        self._plan_problems = problems

    def set_function_problems(self, problems: Mapping[str, FunctionProblem]) -> None:
        for name, earlier in self._function_problems.items():
            if name not in problems and earlier.may_miss_calls:
                text = f"{name} was not defined at first, so its first calls may be missing."
                self.add(f"late {name}", text)
        self._function_problems = problems

    def publish_changes(self) -> None:
        with self._lock:
            if (events := self._events()) != self._published:
                for event in {*events} - {*(self._published or ())}:
                    if isinstance(event, Notice | Engine):
                        LOG.info("source %d: %s", self._source, event)
                self._published = events
                self.publish_keyframe()

    def publish_keyframe(self) -> None:
        with self._lock:
            if self._published is not None:
                events = [Keyframe(PROBES_SCOPE), *self._published]
                self._publish(Batch.of(self._source, clock.now(), events))

    def _events(self) -> list[Event]:
        refusal = self._refusal
        events: list[Event] = [Notice(REFUSAL_TOPIC, refusal)] if refusal else []
        events += self._state.notices(is_refused=bool(refusal))
        for part, reason in self._plan_problems.items():
            lost = _LOST_WITH_PART.get(part, "A part of the hooks is off")
            events.append(Notice(part, f"{lost}: {reason}."))
        for name, problem in self._function_problems.items():
            text = f"{name} is not being timed: {problem.reason}."
            events.append(Notice(f"function {name}", text))
        events += [Notice(topic, text) for topic, text in self._by_topic.copy().items()]
        return [*events, *self._state.python.cells, *self._state.adapter_events()]
