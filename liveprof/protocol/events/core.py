"""The events that every source yields. Recordings store them, so this is a released format.

An event is stored as the array of its fields, under the name in its decorator. New kinds may be
added, and new fields at the end with a default. Names, and the order of fields, never change.

Durations are in the unit of the source's clock. Ids are a source's own, and 0 stands for none.
`schema.py` says what counters and levels are.
"""

from typing import NamedTuple

from liveprof.protocol.schema import HOOKS_SCOPE as HOOKS_SCOPE
from liveprof.protocol.schema import PAST_SCOPE as PAST_SCOPE
from liveprof.protocol.schema import PROBES_SCOPE as PROBES_SCOPE
from liveprof.protocol.schema import PROCESS_SCOPE as PROCESS_SCOPE
from liveprof.protocol.schema import Rule, counter, event, level

Shape = tuple[int, ...]
Inputs = tuple[tuple[str | None, Shape | None], ...]  # The dtype and the shape of each tensor.
Settings = tuple[tuple[str, str], ...]

PAST_THE_LIMIT = "(names past the limit)"  # The op that stands for all that found no room.
OPTIMIZER_STEP = "optimizer step"  # The step that the shim finds by itself.
OPTIMIZER_MODULE = "(optimizer)"
WORK_UNIT = 1024  # FLOPs, and the bytes beside them, are counted in this unit.
NOT_SAMPLED = "(op not sampled)"  # As the maker of a tensor, in some recordings.


@event("keyframe")
class Keyframe(NamedTuple):
    """Makes its batch restate all of one scope. Totals of different epochs are unrelated."""

    scope: str
    epoch: int = 0


@event("course")
class SavedSeries(NamedTuple):
    """In the past scope: one level over time. `latest` has its last points, and `whole` all of
    them in equal groups. Both are flat pairs, newest first: a step back in 10 ms, and a value.
    """

    level: str
    subject: str  # A device, a GPU's UUID, the id of an op, "OP LINE DEVICE", or "".
    points: int
    latest: tuple[int, ...]
    whole: tuple[int, ...]


@event("mark")
class Mark(NamedTuple):
    """A moment that the user has named."""

    label: str


@event("loss")
class Loss(NamedTuple):
    """Says what is missing: from the file that this one was made from, or by our own fault."""

    text: str


@event("hook_gap")
class HookGap(NamedTuple):
    """The hooks were wanted but off for this long, until now."""

    duration: int


# The process scope: what can be read from outside.


@event("process")
class Process(NamedTuple):
    """Defines the source. `started` is in nanoseconds since 1970. A later one replaces it."""

    host: str
    pid: int
    started: int
    execs: int
    command: str
    rank: int | None = None
    clock: str = "ns"
    settings: Settings = ()  # The few variables of its environment that bear on speed.
    parent: int = 0
    are_settings_current: bool = False  # If not, they are those that the program started with.
    notebook: str | None = None  # For a Jupyter kernel, its notebook's path, or else its folder's.


@level("host")
class Host(NamedTuple):
    """The machine. `cpus` are logical, `cores` physical, and `driver` is NVIDIA's."""

    address: str | None = None
    system: str | None = None
    kernel: str | None = None
    cpu: str | None = None
    cpus: int | None = None
    cores: int | None = None
    megahertz: float | None = None
    memory: int | None = None
    driver: str | None = None
    gpu_problem: str | None = None  # Why the state of its GPUs cannot be read.


@level("gpu")
class Gpu(NamedTuple):
    """With each `Host`, all its GPUs. `pci_id` is the device's code above the vendor's."""

    name: str
    uuid: str | None = None
    pci_id: int | None = None
    memory: int | None = None


@event("ended")
class Ended(NamedTuple):
    """The source's last event. `reason` is "exit", "exec" or "detach"."""

    reason: str
    exit_status: int | None = None  # If both of these are None, it is not known how it ended.
    signal: int | None = None
    is_out_of_memory: bool = False  # The kernel's OOM killer has ended it.
    memory_limit: int | None = None  # That of its cgroup, if that is what it had reached.


@counter("process_times", scope=PROCESS_SCOPE)
class ProcessTimes(NamedTuple):
    """Time observed, and CPU time of all threads, even those too brief to be seen.

    Under a CPU quota, also the periods in which its cgroup ran, and those in which it was stopped.
    Then the time for which its cgroup waited for memory, and how often it was at each limit.
    """

    duration: int
    running: int
    periods: int = 0
    throttled_periods: int = 0
    memory_stalled: int | None = None
    memory_high_hits: int = 0
    memory_max_hits: int = 0


@level("resources")
class Resources(NamedTuple):
    """The CPUs in the affinity masks, the cgroup's quota in cores, and resident bytes."""

    cpus: int
    quota: float | None
    resident: int | None
    memory_left: int | None = None
    is_memory_of_cgroup: bool = False  # That limit is nearer than the host's.
    shm_size: int | None = None  # Of /dev/shm, as the process sees it.
    shm_used: int | None = None


@level("neighbor")
class Neighbor(NamedTuple):
    """A busy process that may use the same cores. It is only looked for while threads wait."""

    pid: int
    name: str
    cores: float


@event("thread")
class Thread(NamedTuple):
    """Defines a thread. `inner_tid` is its id in its own PID namespace, which hooks report."""

    tid: int
    inner_tid: int
    name: str
    group: str


@counter("thread_times", key=("tid",), scope=PROCESS_SCOPE, state=Rule.LAST)
class ThreadTimes(NamedTuple):
    """Time on a core and waiting for one, and context switches. `state` is a level."""

    tid: int
    running: int
    waiting: int | None
    voluntary_switches: int | None
    forced_switches: int | None
    state: str


@event("thread_ended")
class ThreadEnded(NamedTuple):
    tid: int


# The probes scope: what liveprof has learned about the process. It is always restated whole.


@level("engine")
class Engine(NamedTuple):
    name: str
    version: str | None
    settings: Settings = ()


@event("role")
class Role(NamedTuple):
    """What the engine takes the process for: its rank, or its number in a DataLoader."""

    rank: int | None
    loader: int | None


@event("cell")
class Cell(NamedTuple):
    """The execution count of the notebook's cell that has this file name."""

    file: str
    number: int


@event("notice")
class Notice(NamedTuple):
    """Something that limits what is shown, with the cause and the fix."""

    topic: str
    text: str


@event("parameter")
class Parameter(NamedTuple):
    """A model's parameter or buffer. It names the tensor at its address, if that was seen made."""

    name: str
    device: str
    address: int
    bytes: int
    dtype: str | None
    shape: Shape | None


# The hooks scope: what is seen from inside.


@counter("tick")
class Tick(NamedTuple):
    """`covered` is the time in which ops were seen. The shim sees all of it. Where a recording
    has less than `duration`, the other counters are scaled from a sample.

    `cost` is an estimate of the time by which the hooks held the process up. Zero is unknown.
    """

    duration: int
    covered: int
    dropped: int
    cost: int = 0
    with_sampled_tensors: int = 0  # The time in which small tensors were scaled from a sample.


@event("op_name")
class OpName(NamedTuple):
    """`device` is where its time was measured. Any other kind than "op", such as "span", "step",
    "function" or "route", has no self time."""

    id: int
    name: str
    device: str
    kind: str = "op"
    engine: str | None = None  # Or for `--probe`, the library.


@event("module_name")
class ModuleName(NamedTuple):
    id: int
    path: str


@event("line")
class SourceLine(NamedTuple):
    """The innermost line of the user's own code, if any, and the library's line beneath it."""

    id: int
    file: str
    number: int
    function: str
    library_file: str = ""
    library_number: int = 0
    library_function: str = ""


@counter("op_calls", key=("op", "caller"), longest=Rule.MAX)
class OpCalls(NamedTuple):
    """The calls that have ended. `longest` is a maximum, not a sum.

    Times with no calls come from a source that did not count them. The last two fields are the
    parts of `calls` and of `self_time` that were worked out from a sample.
    """

    op: int
    caller: int
    calls: int
    self_time: int
    total_time: int
    longest: int
    estimated_calls: int = 0
    estimated_time: int = 0


@counter("nested_time", key=("op",))
class NestedTime(NamedTuple):
    """The total time of those calls that lay inside another call of the same op.

    It leaves out the calls whose direct caller is that op, since `OpCalls` tells those.
    """

    op: int
    time: int


@counter("op_latency", key=("op",), buckets=Rule.HISTOGRAM)
class OpLatency(NamedTuple):
    """A histogram of total times, encoded as `latency.py` describes."""

    op: int
    buckets: tuple[int, ...]


@counter("module_time", key=("op", "module"))
class ModuleTime(NamedTuple):
    """The self time that an op spent for a module, which may come from a sample.

    Where a module is itself called, as a layer or a node, those calls are counted in full. The
    last 5 fields are scaled up from the same sample as `self_time`. The forward calls and their
    output are those of outermost ops.
    """

    op: int
    module: int
    self_time: int
    calls: int = 0
    total_time: int = 0
    backward_time: int = 0
    forward_calls: int = 0
    flops: int = 0
    output_bytes: int = 0
    sampled_calls: int = 0


@counter("op_work", key=("op",))
class OpWork(NamedTuple):
    """The arithmetic of an op's calls, scaled up from a sample."""

    op: int
    known_calls: int
    unknown_calls: int  # Their shapes could not be read.
    flops: int
    bytes: int


@event("call_sample")
class CallSample(NamedTuple):
    """One call, with the dtype and shape of each input that is a tensor.

    `age` is the time since it ended, in milliseconds. Finer times would not compress.
    """

    op: int
    module: int
    duration: int
    inputs: Inputs
    inner_tid: int = 0
    age: int | None = None


@level("thread_calls")
class ThreadCalls(NamedTuple):
    """A thread's calls in progress, outermost first, as the op and the time so far."""

    inner_tid: int
    stack: tuple[tuple[int, int], ...]


@level("thread_role")
class ThreadRole(NamedTuple):
    """What an engine has a thread for, as the id of a name, and who leads its team."""

    inner_tid: int
    role: int
    leader: int


@counter("team_times", key=("inner_tid",))
class TeamTimes(NamedTuple):
    """CPU time. All that a follower does besides working is spinning."""

    inner_tid: int
    working: int  # Of a follower.
    spinning: int  # Of a leader.


@counter("tokens", compared={"decoded": "tokens", "prompt": "prompt tokens"})
class Tokens(NamedTuple):
    """`decoded` has one for each step of decoding and each input. Few engines count `prompt`."""

    decoded: int
    prompt: int = 0


@counter("retired")
class Retired(NamedTuple):
    """Only in checkpoints: how many ended processes this source is the sum of."""

    processes: int
    loaders: int = 0  # Those among them that were a DataLoader's workers.


@counter("allocations", key=("op", "device"))
class Allocations(NamedTuple):
    """Frees are charged to the op that made the allocation."""

    op: int
    device: str
    allocations: int
    allocated_bytes: int
    frees: int
    freed_bytes: int


@counter("memory_gaps", key=("device",))
class MemoryGaps(NamedTuple):
    """Frees of storage older than the hooks, and allocations too many to follow."""

    device: str
    unknown_frees: int
    untracked: int


@counter("memory_level", key=("device",), live_bytes=Rule.LAST, peak_bytes=Rule.MAX)
class MemoryLevel(NamedTuple):
    """The peak is that of the tick, or in a keyframe that of the epoch."""

    device: str
    live_bytes: int
    peak_bytes: int


@event("tensor")
class Tensor(NamedTuple):
    """A live tensor, or more about one; or with a `lifetime`, a sample of those already freed.

    An inferred shape was seen on another tensor of the same op, line and size.
    """

    id: int
    device: str
    address: int
    bytes: int
    age: int
    op: int
    line: int
    dtype: str | None
    shape: Shape | None
    is_shape_inferred: bool
    lifetime: int | None
    name: str | None = None


@event("tensor_freed")
class TensorFreed(NamedTuple):
    id: int


@level("holding")
class AllocationSite(NamedTuple):
    """All the live tensors from one op and line, with the shape of one of them."""

    op: int
    line: int
    device: str
    tensors: int
    bytes: int
    oldest_age: int
    dtype: str | None
    shape: Shape | None


# A capture: its batches all have the time of its end, and `Capture` is in the last.


@event("calls")
class Calls(NamedTuple):
    """Single calls, in columns. `ages` are of their starts, and thread 0 is background work."""

    inner_tids: tuple[int, ...]
    ops: tuple[int, ...]
    ages: tuple[int, ...]
    durations: tuple[int, ...]


@event("capture")
class Capture(NamedTuple):
    """Lists every call that ended within `duration`. If `is_full`, the limit cut it short."""

    duration: int
    calls: int
    is_full: bool
