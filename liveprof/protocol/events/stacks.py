"""The events of the stacks scope, which the sampler sends. `core.py` has the format's rules."""

from typing import NamedTuple

from liveprof.protocol.events.core import Inputs
from liveprof.protocol.schema import STACKS_SCOPE, Rule, counter, event, level

# The states of a sampled thread. The first 3 are on a core, or ready for one.
PYTHON = "python"  # It has the GIL. In a free-threaded build, its thread state is attached.
NATIVE = "native"
COLLECTING = "gc"
GIL_WAIT = "gil-wait"
DISK_WAIT = "disk-wait"
LOCK_WAIT = "futex"  # For a lock, a condition or a queue.
ASLEEP = "asleep"  # In any other system call.
STOPPED = "stopped"

UNREAD = 0  # The stack of a sample whose frames changed during every try.
NO_FRAMES = 1  # The root of every other stack. It needs no definition.


@counter("sample_rounds", scope=STACKS_SCOPE)
class SampleRounds(NamedTuple):
    """A round takes one sample of each thread. `cost` is the sampler's own CPU time.

    A dropped sample has its state but no stack. A shortened one has lost its library's frames.
    """

    duration: int
    rounds: int
    samples: int
    dropped: int
    shortened: int
    cost: int


@event("stack_frame")
class StackFrame(NamedTuple):
    """Defines a line of a Python function. `first_line` is where that function begins."""

    id: int
    file: str
    line: int
    function: str
    qualified_name: str
    first_line: int


@event("stack_node")
class StackNode(NamedTuple):
    """Defines a stack as its parent, which has a lower id, and one more frame or op.

    An open span comes before the frames, and the ops after them. A last node with neither says
    that the ops changed while the frames were read, so the line may be that of the next op.
    """

    id: int
    parent: int
    frame: int
    op: int


@counter("stack_time", key=("tid", "stack", "state"), scope=STACKS_SCOPE)
class StackTime(NamedTuple):
    """In a tick, each thread's rows are in the order of time, and end at the time of the batch."""

    tid: int
    stack: int
    state: str
    time: int


@counter("gil_hold", key=("tid", "stack"), scope=STACKS_SCOPE)
class GilHold(NamedTuple):
    """The time for which other threads waited while this one held the GIL, but for collections."""

    tid: int
    stack: int
    waited: int


@counter("gc_pauses", key=("stack",), scope=STACKS_SCOPE, longest=Rule.MAX)
class GcPauses(NamedTuple):
    """The collections that were long enough to be timed, by the stack that started them."""

    stack: int
    pauses: int
    time: int
    longest: int


@counter("loop_stalls", key=("stack",), scope=STACKS_SCOPE, longest=Rule.MAX)
class LoopStalls(NamedTuple):
    """The callbacks that held up an event loop for 50 ms or more, by the stack with most of each.

    One that goes on is counted once, and its time as that passes.
    """

    stack: int
    stalls: int
    time: int
    longest: int


@level("thread_stack")
class ThreadStack(NamedTuple):
    """A thread's last sample. `stalled` is the time since it last showed any progress."""

    tid: int
    stack: int
    state: str
    holds_gil: bool
    stalled: int
    is_taking_lock: bool  # Its line takes a lock, and does not wait for a queue or an event.
    is_serializing: bool = False  # Its line calls `pickle` or `json`.
    waits_without_timeout: bool = False  # For a lock, a condition or a queue.


@event("sampled_call")
class SampledCall(NamedTuple):
    """One call of a span, step or timed function, with its thread's samples in columns.

    It is one of the slowest of its tick, or if `is_typical`, was drawn at random. `age` is the time
    since it ended. The analysis fills in `inputs`, from the calls of ops that were sampled in it.
    """

    op: int
    duration: int
    is_typical: bool
    stacks: tuple[int, ...]
    states: tuple[str, ...]
    times: tuple[int, ...]
    age: int | None = None
    inner_tid: int = 0
    inputs: tuple[tuple[int, Inputs], ...] = ()  # Each with its op.
