"""Takes samples of one thread: its state in the kernel, its Python stack, and its op."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from liveprof.attach.connect.counter_file import CounterFile, ThreadStatus
from liveprof.cpython.heap import UnreadableError
from liveprof.cpython.interpreter import PythonThread
from liveprof.cpython.locks import Locks
from liveprof.cpython.stacks import Frame, Glimpse, StackReader
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import stacks as states
from liveprof.sampler import loop_stalls
from liveprof.sampler.kernel_view import RUNNING, KernelView
from liveprof.sampler.stack_table import StackTable

ATTEMPTS = 4
# A stalled thread may wake now and then to check on something, as a DataLoader does every 5 s.
IDLE_WAKE_INTERVAL = 3 * SECOND

_BLURRED = 0  # This follows ops that had ended by the time that the frames were read.
_NO_STATUS = ThreadStatus(0, 0, (), 0)
_OWN_THREADS_FILE = "/liveprof/faults.py"  # Under the Python API, our threads run in the target.
_OUTERMOST = 5  # That many frames reach from a thread's start to its own function.


@dataclass
class Target:
    """What the samplers of a process's threads share. A native program has no reader or locks."""

    pid: int
    table: StackTable
    reader: StackReader | None = None
    locks: Locks | None = None
    counter_file: CounterFile | None = None


class Sample(NamedTuple):
    stack: int
    state: str
    holds_gil: bool
    callback: int | None = None  # See `loop_stalls.callback_of`.


@dataclass(slots=True)
class _Reading:
    frames: list[Frame]
    glimpse: Glimpse | None
    status: ThreadStatus
    is_blurred: bool
    holds_gil: bool


class ThreadSampler:
    def __init__(self, target: Target, tid: int, inner_tid: int, now: int) -> None:
        self._target = target
        self.tid, self._inner_tid = tid, inner_tid
        self._kernel = KernelView(target.pid, tid)
        self.python: PythonThread | None = None
        self.slot: int | None = None  # Of its status in the counter file.
        self.last = Sample(states.UNREAD, states.NATIVE, False)
        self.frames: Sequence[Frame] = ()  # Of the last sample, innermost first.
        self.is_ours = False
        self.progressed_at = now
        self._position: object = None
        self._fingerprint = b""
        self._root: tuple[str, str] | None = None
        self._is_blocked = False
        self._woke_at = self._sampled_at = 0

    @property
    def waits_without_timeout(self) -> bool:
        return self.last.state == states.LOCK_WAIT and self._kernel.has_no_timeout

    def close(self) -> None:
        self._kernel.close()

    def sample(self, now: int) -> Sample:
        """Raises OSError once the thread has ended."""
        previous_round, self._sampled_at = self._sampled_at, now
        # Most threads sleep, and one that has not run has the same stack.
        if self._is_blocked and not self._kernel.has_run() and not self._awaits_core(now):
            if self.last.state == states.GIL_WAIT and not self._kernel.sees_system_calls:
                self.last = self.last._replace(state=states.LOCK_WAIT)
            return self.last
        locks = self._target.locks
        state = self._kernel.state(locks.gil_addresses if locks else ())
        was_blocked, self._is_blocked = self._is_blocked, state != RUNNING
        if self._is_blocked and not was_blocked:
            self._kernel.has_run()
        reading = self._read()
        if not self._is_blocked:
            state = states.PYTHON if reading and reading.holds_gil else states.NATIVE
        elif state == states.LOCK_WAIT and self._seems_to_await_gil(previous_round):
            state = states.GIL_WAIT
        self.last = self._sample_of(reading, state) if reading else self._dropped(state)
        self._note_progress(now, reading)
        return self.last

    def _awaits_core(self, now: int) -> bool:
        """It has been woken, but has not run. Only one that wakes often is worth the read."""
        return now - self._woke_at < SECOND and self._kernel.is_runnable()

    def _read(self) -> _Reading | None:
        for _ in range(ATTEMPTS):
            try:
                reading = self._read_once()
            except UnreadableError:
                continue
            # A generator that has just yielded has no caller, so its stack looks whole but is not.
            frames = reading.frames
            root = (frames[-1].file, frames[-1].function) if frames else None
            if root == self._root:
                return reading
            self._root = root
            self.is_ours |= any(
                each.file.endswith(_OWN_THREADS_FILE) for each in frames[-_OUTERMOST:]
            )
        return None

    def _read_once(self) -> _Reading:
        """Reads what changes fastest in one go, and only then walks the stack."""
        reader, locks, file = self._target.reader, self._target.locks, self._target.counter_file
        slot, python = self.slot, self.python
        status = file.status(slot) if file and slot else _NO_STATUS
        is_blurred = status is None
        if status is None or status.inner_tid != self._inner_tid:
            status = _NO_STATUS
        if not (python and reader and locks):
            return _Reading([], None, status, is_blurred, False)
        holder, glimpse = locks.gil_holder(), reader.glimpse(python)
        holds_gil = glimpse.is_attached or holder == python.state
        if file and slot and status.inner_tid:
            is_blurred = file.sequence(slot) != status.sequence
        return _Reading(reader.walk(glimpse), glimpse, status, is_blurred, holds_gil)

    def _seems_to_await_gil(self, previous_round: int) -> bool:
        """For when the futex is hidden from us. Such a thread wakes every 5 ms to ask again."""
        locks, python = self._target.locks, self.python
        if self._kernel.sees_system_calls or not (locks and python):
            return False
        return self._woke_at == previous_round and locks.gil_holder() not in (0, python.state)

    def _sample_of(self, reading: _Reading, state: str) -> Sample:
        self.frames, status = reading.frames, reading.status
        ops = (*status.ops, _BLURRED) if reading.is_blurred else status.ops
        stack = self._target.table.id_of(status.span, self.frames, ops)
        # A waiter that has woken to ask for the GIL again is not running native code.
        if state == states.NATIVE and self.last[:2] == (stack, states.GIL_WAIT) and not ops:
            state = states.GIL_WAIT
        version = reading.glimpse.context_version if reading.glimpse else 0
        return Sample(
            stack, state, reading.holds_gil, loop_stalls.callback_of(self.frames, version)
        )

    def _dropped(self, state: str) -> Sample:
        """Only running Python changes a stack."""
        self.frames, self._is_blocked = (), False
        is_running = state == states.NATIVE
        return Sample(states.UNREAD, states.PYTHON if is_running else state, is_running)

    def _note_progress(self, now: int, reading: _Reading | None) -> None:
        is_waiting = self._is_blocked and self.last.state != states.GIL_WAIT
        position = reading and (self.last.stack, self.last.state, reading.status.sequence)
        wakes_often = is_waiting and now - self._woke_at < IDLE_WAKE_INTERVAL
        fingerprint = b""
        if position is None or position != self._position or wakes_often:
            self.progressed_at = now
        elif reading and reading.glimpse and self._target.reader and not is_waiting:
            fingerprint = self._target.reader.fingerprint(reading.glimpse)
            if fingerprint != self._fingerprint:
                self.progressed_at = now
        self._position, self._fingerprint, self._woke_at = position, fingerprint, now
