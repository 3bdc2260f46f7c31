"""What a check works with: a workload to attach to, a twin that is left alone, and comparisons."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from liveprof.errors import LiveprofError
from liveprof.formats.reports import json_report
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.options import Options
from liveprof.monitor.process.notices import REFUSAL_TOPIC
from liveprof.monitor.recording.recorder import Recorder
from liveprof.selftest.child import Child

TIMEOUT_SECONDS = 20.0
_POLL_SECONDS = 0.1
_NO_CUPTI = ("No libcupti was found", "can deadlock", "Another profiler")

Report = dict[str, Any]


class SkippedError(LiveprofError):
    """The environment lacks what the check needs."""


class Comparison(NamedTuple):
    """A figure of liveprof's, beside the same figure from an independent source."""

    what: str
    ours: object
    theirs: object
    tolerance: float = 0.0

    @property
    def holds(self) -> bool:
        if isinstance(self.ours, int | float) and isinstance(self.theirs, int | float):
            return abs(self.ours - self.theirs) <= self.tolerance
        return self.ours is not None and self.ours == self.theirs


def within(fraction: float, what: str, ours: float | None, theirs: float) -> Comparison:
    return Comparison(what, ours, theirs, fraction * theirs)


def first(rows: Iterable[Report], field: str, **wanted: object) -> Any:
    """That field of the first row with these values, or None."""
    return next((row[field] for row in rows if wanted.items() <= row.items()), None)


class Watch:
    def __init__(self, monitor: Monitor, deadline: float) -> None:
        self._monitor, self._deadline = monitor, deadline

    @property
    def report(self) -> Report:
        return json_report.build(self._monitor.snapshot(), [])

    def notice(self, topic: str) -> str | None:
        notices = (n for each in self._monitor.snapshot().processes for n in each.notices)
        return next((each.text for each in notices if each.topic == topic), None)

    def until(self, condition: Callable[[Report], object]) -> Report:
        """Returns the last report, whether or not the condition has come to hold in time."""
        deadline = min(time.monotonic() + TIMEOUT_SECONDS, self._deadline)
        while not condition(report := self.report) and time.monotonic() < deadline:
            if self._monitor.have_all_exited:
                break
            time.sleep(_POLL_SECONDS)
        return report

    def after_a_walk(self) -> Report:
        self._monitor.measure_memory()
        return self.until(lambda report: _has_whole_walk(report["processes"][0]))


def _has_whole_walk(process: Report) -> bool:
    return bool(process["memory_measurement"] and not process["memory_measurement"]["partial"])


class Bench:
    def __init__(self, python: str, folder: Path, deadline: float) -> None:
        self.folder, self._python, self._deadline = folder, python, deadline
        self._children: dict[str, Child] = {}
        self.facts: dict[str, str] = {}  # About the workload's environment, once it has started.

    def close(self) -> None:
        for child in self._children.values():
            child.close()

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def subject(self) -> Child:
        return self._child("subject")

    @property
    def twin(self) -> Child:
        """Another profiler can run in it, since liveprof never does."""
        return self._child("twin")

    def end(self, role: Literal["subject", "twin"]) -> None:
        if child := self._children.pop(role, None):
            child.close()

    def _child(self, role: str) -> Child:
        """After a check has lost one, the next check gets a new one."""
        if (child := self._children.get(role)) and child.is_alive:
            return child
        if child:
            child.close()
        child = self._children[role] = Child(self._python, self.folder, self._deadline)
        self.facts = child("describe")
        return child

    @contextlib.contextmanager
    def watching(self, recorder: Recorder | None = None, **options: Any) -> Iterator[Watch]:
        """Attaches to the subject as `liveprof attach` does."""
        with Monitor(
            [ProcessHandle.find(self.subject.pid)], Options(**options), recorder
        ) as monitor:
            watch = Watch(monitor, self._deadline)
            watch.until(lambda _: monitor.is_ready)
            if refusal := watch.notice(REFUSAL_TOPIC):
                raise LiveprofError(refusal)
            if options.get("kernels"):
                _await_kernel_timing(watch)
            yield watch
        if monitor.errors:
            raise LiveprofError(monitor.errors[0])


def _await_kernel_timing(watch: Watch) -> None:
    def is_impossible() -> bool:
        return any(each in (watch.notice("gpu") or "") for each in _NO_CUPTI)

    watch.until(lambda _: not watch.notice("gpu") or is_impossible())
    if reason := watch.notice("gpu"):
        raise SkippedError(reason) if is_impossible() else LiveprofError(reason)
