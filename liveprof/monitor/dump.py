"""Looks once at where each thread of a process is. Nothing is injected, and nothing is paused."""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures

from liveprof.attach.checks import own_command, permissions
from liveprof.attach.connect import rendezvous
from liveprof.attach.connect.counter_file import CounterFile
from liveprof.attach.connect.subscription import ClosedError, RequestError, Subscription
from liveprof.attach.refusal import RefusedError
from liveprof.cpython.heap import UnreadableError
from liveprof.engines.torch import state as torch_state
from liveprof.engines.torch.flight_recorder import FlightRecorderReader
from liveprof.errors import LiveprofError
from liveprof.linux import proc
from liveprof.linux.process import HiddenProcessError, ProcessHandle
from liveprof.monitor.discovery.workers import WorkerSearch
from liveprof.monitor.process.target_python import TargetPython
from liveprof.monitor.process.target_state import TargetState
from liveprof.pollers.process import describe_with_environment
from liveprof.pollers.threads import ThreadPoller
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.codec import ProtocolError
from liveprof.protocol.events import core as e
from liveprof.protocol.events.stacks import UNREAD, ThreadStack
from liveprof.protocol.schema import Event
from liveprof.sampler.process_sampler import ProcessSampler

SHIM_TIMEOUT_SECONDS = 0.3
ROUNDS = 8  # Another round is only taken if a stack changed while it was read.

_SHIM_ERRORS = (
    OSError,
    RefusedError,
    ClosedError,
    RequestError,
    ProtocolError,
    futures.TimeoutError,
)


def find_all(pids: Iterable[int]) -> tuple[list[ProcessHandle], list[str]]:
    """Returns the processes, and the problem with each pid that has none."""
    processes, problems = [], []
    for pid in pids:
        try:
            processes.append(ProcessHandle.find(pid))
        except HiddenProcessError as error:
            problems.append(f"{error} With root: {own_command.under_sudo(pid)}")
        except LiveprofError as error:
            problems.append(str(error))
    return processes, problems


def batches_of(named: Sequence[ProcessHandle]) -> Iterator[Batch]:
    """Of these processes and their workers. Sources count from 0."""
    search = WorkerSearch(named)
    stages = search.first_stages()
    workers = [worker for worker, _ in search.new_beneath(stages)]
    for source, process in enumerate(dict.fromkeys([*stages, *workers])):
        with contextlib.suppress(*proc.GONE), contextlib.ExitStack() as connections:
            scopes = _look_at(process, connections)
            yield from [Batch.of(source, clock.now(), events) for events in scopes if events]


def _look_at(process: ProcessHandle, connections: contextlib.ExitStack) -> list[list[Event]]:
    state = TargetState(process)
    python = state.python
    try:
        state.refresh_libraries()
    except PermissionError:
        python.is_denied = True
    subscription, op_names = _connect_to_shim(process, connections)
    if subscription and not python.interpreter() and python.is_denied:
        with contextlib.suppress(*_SHIM_ERRORS):
            python.use_memory(subscription.open_memory())
    samples, problems = _sample(python, subscription)
    python.refresh(frozenset())
    threads = ThreadPoller(process.pid).poll(python.thread_names, python.granted_memory)
    outside = [describe_with_environment(process), e.ProcessTimes(0, 0), *threads]
    learned = [*python.cells, *_role(python), *_notices(python), *problems]
    return [
        [e.Keyframe(e.PROCESS_SCOPE), *outside],
        [e.Keyframe(e.PROBES_SCOPE), *learned],
        op_names,
        samples,
    ]


def _connect_to_shim(
    process: ProcessHandle, connections: contextlib.ExitStack
) -> tuple[Subscription | None, list[Event]]:
    """If another viewer has hooked the process, its shim knows each thread's op."""
    names: list[Event] = []
    has_names = threading.Event()

    def note_names(batch: Batch) -> None:
        if batch.keyframe and not has_names.is_set():
            names.extend(batch[e.OpName])
            has_names.set()

    with contextlib.suppress(*_SHIM_ERRORS):
        stat = process.stat()
        if stat and not stat.is_stopped and (route := rendezvous.find(process.pid)):
            subscription = Subscription(rendezvous.connect(process.pid, route), 0, note_names)
            connections.callback(subscription.close)
            subscription.open(SHIM_TIMEOUT_SECONDS)
            subscription.open_counter_file()
            has_names.wait(SHIM_TIMEOUT_SECONDS)
            return subscription, names
    return None, []


def _sample(
    python: TargetPython, subscription: Subscription | None
) -> tuple[list[Event], list[Event]]:
    """Returns the samples, and a notice if some are missing."""
    interpreter = python.interpreter()
    events: list[Event] = []
    try:
        sampler = ProcessSampler(python.pid, interpreter, 0, time.monotonic_ns())
        with contextlib.closing(sampler):
            if subscription and (file := subscription.counter_file):
                sampler.use_counter_file(CounterFile(file.duplicate()), 0)
            for _ in range(ROUNDS):
                sampler.take_round(time.monotonic_ns())
                events = [each for each in events if not isinstance(each, ThreadStack)]
                events += sampler.take_events()
                if not any(
                    isinstance(each, ThreadStack) and each.stack == UNREAD for each in events
                ):
                    break
        events += FlightRecorderReader(interpreter).events() if interpreter else ()
    except (OSError, UnreadableError) as error:
        return events, [e.Notice("entry", f"It could not be read in full: {error}.")]
    return events, []


def _role(python: TargetPython) -> list[Event]:
    with contextlib.suppress(UnreadableError):
        if interpreter := python.interpreter():
            return [torch_state.role(interpreter, interpreter.heap())]
    return []


def _notices(python: TargetPython) -> list[Event]:
    if python.interpreter():
        return []
    if python.is_denied:
        return [e.Notice("entry", str(permissions.refusal_of_denial(python.pid)))]
    if python.is_present:
        return [e.Notice("entry", f"Its stacks cannot be read: {python.last_error}.")]
    return [e.Notice("engine", "It is not a Python process.")]
