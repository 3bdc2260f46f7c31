"""Gets into one process, gets back in when it is put out, and says why when it cannot."""

import contextlib
import threading
from collections.abc import Callable
from concurrent import futures

from liveprof.attach.checks import preflight
from liveprof.attach.connect import entry, rendezvous
from liveprof.attach.connect.subscription import ClosedError, RequestError
from liveprof.attach.inject.injector_process import Way
from liveprof.attach.refusal import RefusedError
from liveprof.linux.process import Program
from liveprof.log import LOG
from liveprof.monitor.options import Options
from liveprof.monitor.process.hook_gaps import HookGaps
from liveprof.monitor.process.session import Session
from liveprof.monitor.process.target_state import TargetState
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import PROBES_SCOPE, Engine, HookGap, Keyframe, Notice
from liveprof.protocol.schema import Event

LOOK_SECONDS = 0.2  # For an engine that is being imported.
HOOKED_LOOK_SECONDS = 1.0
RETRY_SECONDS = 2.0
FLUSH_SECONDS = 1.0
HELD_UP = 10 * clock.SECOND  # Behind the shim by this much, we may have skipped ticks.

_HELD_UP = "liveprof was held up when the process ended, so its last calls may be missing."
_NO_MAIN_THREAD = "Its main thread has ended, and the kernel shows its memory only through that."
_NATIVE = "A native program is entered once it runs, so its first calls are missing."
_CAPTURE_REFUSED = "The calls were not captured, because another viewer was capturing."
_NOT_STARTED = (
    "liveprof is not inside it yet. Under `run` it gets in when the program has imported an "
    "engine, and never if Python was given -I, -E or -S. `liveprof attach` needs neither."
)


class Attachment:
    """`run` is the body of a thread. The other methods are for other threads."""

    def __init__(
        self,
        program: Program,
        source: int,
        options: Options,
        publish: Callable[[Batch], None],
    ) -> None:
        self.program = program
        self._process = process = program.process
        self._source = source
        self._options = options
        self._publish = publish
        self.knowledge = TargetState(process, options)
        self.knowledge.gaps |= {f"given {n}": text for n, text in enumerate(options.notices)}
        self._session: Session | None = None
        self._hook_gaps = HookGaps()
        self._last_seen_running = 0
        self._is_behind = False
        self._is_stopping = False
        self._wanted_capture = options.capture
        self._wake = threading.Event()
        self._hurriers: list[threading.Event] = []
        self._published: list[Event] | None = None
        self._publishing = threading.RLock()
        # The hooks are on, or we know that they will not be for now.
        self.is_hooked = threading.Event()
        # And its spans and functions are connected, for which its GIL must come free.
        self.is_settled = threading.Event()
        self.living_tids: frozenset[int] = frozenset()

    def run(self) -> None:
        try:
            while not self._is_stopping:
                self._rest(self._visit())
        finally:
            self._settle(self._take_hurriers())

    def stop(self) -> None:
        """Returns once the last counts are published and the hooks are released."""
        self._is_stopping = True
        self._wake.set()
        if session := self._session:
            session.finish_capture()
            session.subscription.flush(FLUSH_SECONDS)
            session.subscription.close()
        is_running = self.program.is_running()
        last_seen = clock.now() if is_running else self._last_seen_running
        self._publish_gaps(self._hook_gaps.end_without_hooks(last_seen))
        if self._is_behind and not is_running:
            self.knowledge.gaps["end"] = _HELD_UP
            self.announce()

    def hurry(self) -> threading.Event:
        """Looks at the process now. The event is set once the hooks fit what it has loaded."""
        done = threading.Event()
        self._hurriers.append(done)
        self._wake.set()
        return done

    def flush(self) -> None:
        if session := self._session:
            session.subscription.flush(FLUSH_SECONDS)

    def set_collecting(self, is_collecting: bool) -> None:
        self.knowledge.is_collecting = is_collecting
        if session := self._session:
            with contextlib.suppress(ClosedError, RequestError, futures.TimeoutError):
                session.instrument()
                session.lease()

    @property
    def is_capturing(self) -> bool:
        is_due = self._wanted_capture and self.knowledge.has_ops and not self._is_stopping
        return bool(self._session and (is_due or self._session.is_capturing))

    def capture(self, seconds: float) -> None:
        """Begins at once if its ops are hooked, and otherwise when they are."""
        self._wanted_capture = seconds
        self._wake.set()

    def restate(self) -> None:
        with self._publishing:
            if self._published is not None:
                events = [Keyframe(PROBES_SCOPE), *self._published]
                self._publish(Batch.of(self._source, clock.now(), events))

    def announce(self) -> None:
        with self._publishing:
            if (events := self.knowledge.events()) != self._published:
                for notice in {*events} - {*(self._published or ())}:
                    if isinstance(notice, Notice | Engine):
                        LOG.info("source %d: %s", self._source, notice)
                self._published = events
                self.restate()

    def _publish_gaps(self, gaps: list[HookGap]) -> None:
        if gaps and self.knowledge.is_collecting:
            self._publish(Batch.of(self._source, clock.now(), gaps))

    def _rest(self, seconds: float | None) -> None:
        self._wake.wait(seconds)
        self._wake.clear()

    def _take_hurriers(self) -> list[threading.Event]:
        return [self._hurriers.pop() for _ in range(len(self._hurriers))]

    def _settle(self, hurriers: list[threading.Event]) -> None:
        for event in (self.is_hooked, self.is_settled, *hurriers):
            event.set()

    def _visit(self) -> float | None:
        """Stays inside for as long as it can. Returns how long to wait before trying again."""
        delay: float | None = LOOK_SECONDS
        if not self.program.is_running():
            return None  # What the process runs now, if anything, is another source.
        self._last_seen_running = clock.now()
        hurriers = self._take_hurriers()
        try:
            if self._is_time_to_enter():
                self._hurriers += hurriers
                hurriers = []
                self._subscribe_and_serve()
            else:
                self._hook_gaps.note_unwanted()
        except (RefusedError, OSError) as error:
            if self._is_stopping or not self.program.is_running():
                return None
            self._hook_gaps.begin()
            refusal = (
                entry.refusal_for(self._process, error) if isinstance(error, OSError) else error
            )
            self.knowledge.obstacle = f"Ops and tensors cannot be shown. {refusal}"
            delay = RETRY_SECONDS if refusal.may_pass else None
            hurriers += self._take_hurriers()
        if self._published is None or self.program.is_running():
            self.announce()
        self._settle(hurriers)
        return delay

    @property
    def _may_inject(self) -> bool:
        """Under `run` too, for a native program: it has no way to load the shim itself."""
        knowledge = self.knowledge
        has_work = knowledge.probes or knowledge.cuda.is_timing_possible
        return self._options.may_inject or bool(has_work and not knowledge.python.is_present)

    def _pass_on(self, batch: Batch) -> None:
        self.knowledge.has_announced_engine |= Engine in batch
        self._is_behind = clock.now() - batch.time > HELD_UP
        self._hook_gaps.take(batch)
        self._publish(self.knowledge.cuda.read(batch))

    def _is_time_to_enter(self) -> bool:
        knowledge = self.knowledge
        if (stat := self._process.stat()) and stat.state == "Z" and not self._session:
            raise RefusedError(_NO_MAIN_THREAD)
        knowledge.look_at_libraries()
        knowledge.python.refresh(self.living_tids)
        has_shim = rendezvous.find(self._process.pid) is not None
        if self._may_inject:
            if knowledge.python.is_denied and not (has_shim or knowledge.is_worth_entering):
                raise PermissionError
            return has_shim or knowledge.is_worth_entering
        if self._session is None:
            is_wanted = knowledge.probes or self._options.functions
            is_missed = is_wanted and knowledge.is_worth_entering and not has_shim
            if is_missed:
                preflight.check_room(self._process.pid)
            knowledge.obstacle = _NOT_STARTED if is_missed else None
        return has_shim

    def _subscribe_and_serve(self) -> None:
        subscription = entry.subscribe(
            self._process,
            self._source,
            self._pass_on,
            # Another copy of the shim would have new ids, which this source could not tell apart.
            Way(self._may_inject, self._session is None, self._options.ignore_seccomp),
        )
        try:
            LOG.info("source %d is connected", self._source)
            self.knowledge.obstacle = None
            if not self._session and self._may_inject and not self._options.may_inject:
                self.knowledge.gaps["start"] = _NATIVE
            self._session = Session(subscription, self.knowledge, self.announce)
            self._serve(self._session)
        except (futures.TimeoutError, RequestError) as error:
            raise entry.refusal_for(self._process, error) from None
        except ClosedError:
            pass
        finally:
            if self._is_stopping and self._session:
                self._session.finish_capture()
                subscription.flush(FLUSH_SECONDS)
            subscription.close()
            LOG.info("source %d is disconnected", self._source)
            if not self._is_stopping:
                self._hook_gaps.begin()
        if subscription.protocol_error:
            raise entry.refusal_for(self._process, subscription.protocol_error)

    def _serve(self, session: Session) -> None:
        while not (self._is_stopping or session.subscription.closed.is_set()):
            if hurriers := self._take_hurriers():
                session.hurry()
            self.knowledge.look_at_libraries()
            session.lease()
            self._publish_gaps(self._hook_gaps.end())
            session.learn()
            self._begin_capture(session)
            self.is_hooked.set()
            self.knowledge.python.refresh(self.living_tids, is_urgent=bool(hurriers))
            session.instrument()
            self._settle(hurriers)
            self._rest(HOOKED_LOOK_SECONDS if self.knowledge.is_at_rest else LOOK_SECONDS)

    def _begin_capture(self, session: Session) -> None:
        if self._wanted_capture and self.knowledge.has_ops and not session.is_capturing:
            self.knowledge.gaps.pop("capture", None)
            try:
                session.capture(self._wanted_capture)
            except RequestError:
                self.knowledge.gaps["capture"] = _CAPTURE_REFUSED
            self._wanted_capture = None
