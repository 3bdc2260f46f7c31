"""Attaches to one program, attaches again if the connection is lost, and says why if it cannot."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent import futures

from liveprof.attach.checks import preflight
from liveprof.attach.connect import entry, rendezvous
from liveprof.attach.connect.subscription import ClosedError, RequestError, Subscription
from liveprof.attach.inject.injector_process import Way
from liveprof.attach.refusal import RefusedError
from liveprof.linux.process import Program
from liveprof.log import LOG
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.process.forks import YOUTH_SECONDS, ForkChannels, Heir
from liveprof.monitor.process.hook_gaps import HookGaps
from liveprof.monitor.process.notices import NoticePublisher
from liveprof.monitor.process.session import Session
from liveprof.monitor.process.stack_sampling import StackSampling
from liveprof.monitor.process.target_state import TargetState
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import request_log
from liveprof.protocol.events.core import HookGap, Mark
from liveprof.sampler.client import SamplerClient
from liveprof.text import formatting

REFRESH_SECONDS = 0.2  # This is short, to catch an engine while it is being imported.
STABLE_REFRESH_SECONDS = 1.0
RETRY_SECONDS = 2.0
MAX_LAG = 10 * clock.SECOND  # A viewer that is further behind the shim may have missed ticks.

_LAGGED = "liveprof was held up when the process ended, so its last calls may be missing."
_CUT_SHORT = "The process ended suddenly, and its last calls may be missing."
_NO_MAIN_THREAD = "Its main thread has ended, and the kernel shows its memory only through that."
_NATIVE = "liveprof attaches to a native program once it runs, so its first calls are missing."
_CAPTURE_REFUSED = "The calls were not captured, because another viewer was capturing."
_NOT_STARTED = (
    "liveprof is not attached yet. `run` attaches when the program has imported an engine, and "
    "never if Python was given -I, -E or -S. `liveprof attach` has neither limit."
)


class Attachment:
    """`run` is the body of a thread. The other public methods are for other threads."""

    def __init__(
        self,
        program: Program,
        source: int,
        context: SourceContext,
        tick_seconds: Callable[[], float],
        living_tids: Callable[[], frozenset[int]],
        forks: ForkChannels | None,
        sampler: SamplerClient | None,
    ) -> None:
        self.program = program
        self.source = source
        self._process = program.process
        self._options = context.options
        self._publish = context.publish
        self._tick_seconds = tick_seconds
        self._living_tids = living_tids
        self._forks = forks
        self._inherited: Subscription | None = None  # Until this thread takes it up.
        self._is_connecting = False
        self._inheriting = threading.Lock()
        self.state = TargetState(program.process, context.options)
        self.notices = NoticePublisher(source, self.state, context.publish)
        for number, text in enumerate(context.options.current.notices):
            self.notices.add(f"given {number}", text)
        self.stacks = StackSampling(sampler, source, self.state, self.notices, context.options)
        self._session: Session | None = None  # The latest one, even if it has ended.
        self._hook_gaps = HookGaps()
        self._last_seen_running = 0
        self._zombie_since = 0
        self._is_lagging = False
        self._is_stopping = False
        self._pending_capture = context.options.current.capture  # In seconds.
        self._wake = threading.Event()
        self._refresh_requests: list[threading.Event] = []
        # Both also become true once it is clear that attaching is not possible or needed for now.
        self.is_hooked = False
        self._has_instrumented = False

    @property
    def is_instrumented(self) -> bool:
        """Whether spans and functions are connected too, which takes the GIL."""
        return self._has_instrumented and not (self._session and self._session.lacks_rewrites)

    def run(self) -> None:
        try:
            while not self._is_stopping:
                self._sleep(self._try_to_attach())
        finally:
            self.state.close()
            self._finish_refresh(self._take_refresh_requests())

    def stop(self) -> None:
        """Returns once the last counts are published and the hooks are released."""
        with self._inheriting:
            self._is_stopping = True
        self._wake.set()
        if session := self._session:
            session.finish()
        self.stacks.stop()
        is_running = self.program.is_running()
        self.program.close()
        last_seen = clock.now() if is_running else self._last_seen_running
        self._publish_hook_gaps(self._hook_gaps.end_without_hooks(last_seen))
        has_lost_counts = session and session.has_lost_last_counts
        if (self._is_lagging or has_lost_counts) and not is_running:
            self.notices.add("end", _LAGGED if self._is_lagging else _CUT_SHORT)
            self.notices.publish_changes()

    def inherit(self, heir: Heir) -> bool:
        """Takes the connection of a forked child. Returns false if it is too late for that."""
        with self._inheriting:
            if self._is_stopping or self._is_connecting or self._session:
                return False
            if not self.state.adapters:
                self.state.inherited_engines = heir.engines
            self.notices.publish_changes()
            self._hook_gaps.note_inherited()
            subscription = Subscription(heir.connection, self.source, self._on_batch)
            subscription.open_inherited(heir.ancestor.clock_offset, heir.counter_file)
            self._inherited, self._session = subscription, self._new_session(subscription)
            self.is_hooked = self._has_instrumented = True
        self._wake.set()
        return True

    @property
    def is_young_heir(self) -> bool:
        """Whether this is a forked child of which nothing has been read yet."""
        return self.state.inherited_engines is not None

    @property
    def exit_status(self) -> int | None:
        return self._session.exit_status if self._session else None

    def request_refresh(self) -> threading.Event:
        """Returns an event that is set once the hooks fit what the process has loaded by now."""
        done = threading.Event()
        self._refresh_requests.append(done)
        self._wake.set()
        return done

    def apply_options(self) -> None:
        """Fits the hooks to the present options on the caller's thread, with no delay."""
        self.stacks.sync()
        if session := self._session:
            with contextlib.suppress(ClosedError, RequestError, futures.TimeoutError):
                session.instrument()
                session.sync_plan()

    def flush(self) -> None:
        if session := self._session:
            session.flush()
        self.stacks.flush()

    @property
    def is_capturing(self) -> bool:
        is_due = self._pending_capture and self.state.has_ops and not self._is_stopping
        return bool(self._session and (is_due or self._session.is_capturing))

    def capture(self, seconds: float) -> None:
        """The capture begins as soon as the process's ops are hooked."""
        self._pending_capture = seconds
        self._wake.set()

    def _publish_hook_gaps(self, gaps: list[HookGap]) -> None:
        if gaps and self._options.current.is_collecting:
            self._publish(Batch.of(self.source, clock.now(), gaps))

    def _sleep(self, seconds: float | None) -> None:
        self._wake.wait(seconds)
        self._wake.clear()

    def _take_refresh_requests(self) -> list[threading.Event]:
        return [self._refresh_requests.pop() for _ in range(len(self._refresh_requests))]

    def _finish_refresh(self, requests: list[threading.Event]) -> None:
        self.is_hooked = self._has_instrumented = True
        for request in requests:
            request.set()

    def _try_to_attach(self) -> float | None:
        """Stays attached for as long as it can.

        Returns the seconds until the next try, or None to wait until the thread is woken.
        """
        delay: float | None = REFRESH_SECONDS
        if not self.program.is_running():
            return None  # After an exec, the new program is another source.
        self._last_seen_running = clock.now()
        requests = self._take_refresh_requests()
        try:
            if self._inherited or self._should_attach(is_urgent=bool(requests)):
                self._refresh_requests += requests  # The session answers them.
                requests = []
                self._connect_and_serve()
            else:
                self._hook_gaps.note_unwanted()
        except (RefusedError, OSError) as error:
            if self._is_stopping or not self.program.is_running():
                return None
            self._hook_gaps.begin()
            refusal = (
                entry.refusal_for(self._process, error) if isinstance(error, OSError) else error
            )
            is_denied = self.state.python.is_denied
            missing = "Ops, tensors and Python's stacks" if is_denied else "Ops and tensors"
            self.notices.set_refusal(f"{missing} cannot be shown. {refusal}")
            delay = RETRY_SECONDS if refusal.may_pass else None
            requests += self._take_refresh_requests()
        if not self.notices.has_published or self.program.is_running():
            self.notices.publish_changes()
        self._finish_refresh(requests)
        return delay

    @property
    def _is_hookable_native_program(self) -> bool:
        state = self.state
        return bool(state.adapters or state.cuda.is_timing_possible) and not state.python.is_present

    @property
    def _may_inject(self) -> bool:
        """A native program cannot load the shim itself, so even `run` injects into it."""
        return self._options.current.may_inject or self._is_hookable_native_program

    @property
    def _is_awaited_heir(self) -> bool:
        """A child that has our hooks needs no injection. It announces itself at its first op."""
        if self._session or not self._forks:
            return False
        return self._forks.will_hear_from(self._process, self.state.wanted_hooks)

    def _on_batch(self, batch: Batch) -> None:
        self._is_lagging = clock.now() - batch.time > MAX_LAG
        self._hook_gaps.add(batch)
        for each in request_log.packed(batch):
            self._publish(self.state.process_batch(each))

    def _should_attach(self, *, is_urgent: bool) -> bool:
        state = self.state
        if (stat := self._process.stat()) and stat.state == "Z" and not self._session:
            # A process that is being killed looks the same for a moment.
            self._zombie_since = self._zombie_since or clock.now()
            if clock.now() - self._zombie_since < clock.SECOND:
                return False
            raise RefusedError(_NO_MAIN_THREAD)
        state.refresh_libraries()
        self._read_python(is_urgent=is_urgent)
        self.stacks.sync()
        if self._is_awaited_heir:
            return False
        has_shim = rendezvous.find(self._process.pid) is not None
        if self._may_inject:
            if state.python.is_denied and not (has_shim or state.needs_shim):
                raise PermissionError
            return has_shim or state.needs_shim
        if self._session is None:
            is_wanted = state.adapters or self._options.current.functions
            is_missing = is_wanted and state.needs_shim and not has_shim
            if is_missing:
                preflight.check_room(self._process.pid)
            self.notices.set_refusal(_NOT_STARTED if is_missing else None)
        return has_shim

    def _read_python(self, *, is_urgent: bool) -> None:
        python = self.state.python
        python.refresh(self._living_tids(), is_urgent=is_urgent)
        if not is_urgent:
            self.state.look_for_unknown_code()
        if marks := [Mark(formatting.cell(each)) for each in python.take_cells_begun()]:
            self._publish(Batch.of(self.source, clock.now(), marks))

    def _new_session(self, subscription: Subscription) -> Session:
        return Session(
            subscription,
            self.state,
            self.notices,
            self._options,
            self._tick_seconds,
            self._forks.rewrites if self._forks else {},
        )

    def _subscribe(self) -> Subscription:
        options, is_first = self._options.current, self._session is None
        subscription = entry.subscribe(
            self._process,
            self.source,
            self._on_batch,
            # Only the first session may load a shim. Another copy would reuse this source's ids.
            Way(self._may_inject, is_first, options.ignore_seccomp),
        )
        self._session = self._new_session(subscription)
        if is_first and self._is_hookable_native_program and not options.may_inject:
            self.notices.add("start", _NATIVE)
        return subscription

    def _connect_and_serve(self) -> None:
        with self._inheriting:
            inherited, self._inherited = self._inherited, None
            self._is_connecting = True
        try:
            subscription = inherited or self._subscribe()
        finally:
            self._is_connecting = False
        session = self._session
        assert session
        try:
            LOG.info("source %d is connected", self.source)
            self.notices.set_refusal(None)
            if inherited:
                self._await_grown_heir(session)
            else:
                subscription.open_counter_file()
            self.stacks.subscription = subscription
            if self._forks:
                self._forks.open(subscription, self.program, self.state)
            self._serve(session)
        except (futures.TimeoutError, RequestError) as error:
            raise entry.refusal_for(self._process, error) from None
        except ClosedError:
            pass
        finally:
            if self._is_stopping:
                session.finish()
            else:
                subscription.close()
                self._hook_gaps.begin()
            LOG.info("source %d is disconnected", self.source)
        if subscription.protocol_error:
            raise entry.refusal_for(self._process, subscription.protocol_error)

    def _await_grown_heir(self, session: Session) -> None:
        """Most forks end within seconds, and are never read."""
        grown_at = time.monotonic() + YOUTH_SECONDS
        while not self._refresh_requests:
            if self._is_stopping or session.is_closed:
                raise ClosedError
            is_grown = time.monotonic() >= grown_at
            if is_grown and self._forks and self._forks.may_read_an_heir():
                break
            if is_grown and self._pending_capture:
                break
            self._sleep(max(grown_at - time.monotonic(), STABLE_REFRESH_SECONDS))
        # Our first plan replaces the inherited one, so it must be whole.
        self.state.refresh_libraries()
        session.query_python()

    def _serve(self, session: Session) -> None:
        while not (self._is_stopping or session.is_closed):
            if requests := self._take_refresh_requests():
                session.refresh_now()
            self.state.refresh_libraries()
            session.sync_plan()
            self._publish_hook_gaps(self._hook_gaps.end())
            session.query_python()
            self.stacks.sync()
            self._begin_capture(session)
            self.is_hooked = True
            self._read_python(is_urgent=bool(requests))
            session.instrument()
            self._finish_refresh(requests)
            is_stable = self.state.is_stable and not self.notices.has_untimed_functions
            is_stable &= not (self.state.python.is_a_kernel or session.lacks_rewrites)
            self._sleep(STABLE_REFRESH_SECONDS if is_stable else REFRESH_SECONDS)

    def _begin_capture(self, session: Session) -> None:
        if self._pending_capture and self.state.has_ops and not session.is_capturing:
            self.notices.remove("capture")
            try:
                session.capture(self._pending_capture)
            except RequestError:
                self.notices.add("capture", _CAPTURE_REFUSED)
            self._pending_capture = None
