"""Rows that come from stack samples."""

from collections.abc import Mapping
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.steps import Phase
from liveprof.protocol.events.core import Inputs, SourceLine
from liveprof.protocol.events.stacks import StackFrame

EARLIER_THREADS = 0  # The tid under which the samples of long-ended threads are summed up.


class Stack(NamedTuple):
    """From a span, through Python, down to an op. The frames' ids are 0."""

    span: str | None = None
    frames: tuple[StackFrame, ...] = ()  # Outermost first.
    ops: tuple[str, ...] = ()  # Outermost first, without labels.
    # The innermost line of the user's own code, or if there is none, the innermost line.
    place: SourceLine | None = None
    purpose: Activity | None = None  # What the frames say that a wait is for.
    is_blurred: bool = False  # An op began or ended while the frames were read.
    is_read: bool = True
    is_starting_up: bool = False  # It imports or compiles, which says nothing about steady work.
    is_checkpointing: bool = False
    phase: Phase | None = None
    label: Phase | None = None  # The phase of the label of PyTorch's that encloses it.

    @property
    def is_fetching(self) -> bool:
        """Whether a DataLoader is making a batch in it."""
        return any(each.file.endswith("/torch/utils/data/_utils/fetch.py") for each in self.frames)


class Sample(NamedTuple):
    """All of one thread's samples with the same stack and activity."""

    tid: int
    stack: Stack
    activity: Activity
    time: int


class GapSample(NamedTuple):
    """What a thread was doing while this GPU was idle."""

    device: str
    sample: Sample


class TimeAccountRow(NamedTuple):
    origin: Origin
    tid: int
    duration: int  # The part of the period in which the thread lived.
    shares: Mapping[Activity, float]  # They add up to 1.
    is_sampled: bool  # If not, it runs no Python and no ops, and the kernel's times tell all.


class GilHoldRow(NamedTuple):
    tid: int
    stack: Stack
    waited: int  # By all the other threads together.


class PauseRow(NamedTuple):
    """The garbage collections, or the stalls of an event loop, that had one stack."""

    stack: Stack
    pauses: int
    time: int
    longest: int


class ThreadPosition(NamedTuple):
    """Where a thread was at its last sample."""

    tid: int
    stack: Stack
    state: str
    activity: Activity
    holds_gil: bool
    stalled: int  # The time since it last showed any progress.
    is_taking_lock: bool
    is_serializing: bool
    waits_without_timeout: bool


class TailCause(NamedTuple):
    name: str  # A function of the user's, or a wait.
    place: SourceLine | None
    share: float  # Of the time of the slow calls.
    time: int  # In a slow call, on average.
    usual_time: int | None  # In any other call.


class TailRow(NamedTuple):
    """The slowest calls of a span, a step or a function."""

    origin: Origin
    kind: str
    name: str
    calls: int
    share: float  # Of all its calls.
    mean_time: int
    causes: tuple[TailCause, ...]  # The one that adds the most time comes first.


class SlowCallRow(NamedTuple):
    """One of the slowest calls of a span, a step, a function or a route."""

    origin: Origin
    kind: str
    name: str
    duration: int
    end: int | None
    stack: Stack  # The commonest on the line of the user's that has most of its time.
    activity: Activity
    share: float  # That line's.
    inputs: tuple[tuple[str, Inputs], ...]  # Of those ops in it that were sampled.
