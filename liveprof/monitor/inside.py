"""Gets into one process, gets back in when it is put out, and says why when it cannot."""

import contextlib
import threading
from collections.abc import Callable
from concurrent import futures

from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.knowledge import Knowledge
from liveprof.monitor.options import Options
from liveprof.monitor.session import Session
from liveprof.probes import cpython
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import PROBES_SCOPE, Engine, Event, Keyframe, Line
from liveprof.protocol.guest import GuestError, NoPythonError
from liveprof.target import entry, rendezvous
from liveprof.target.refusal import STILL_LOADING, RefusedError
from liveprof.target.subscription import ClosedError, RequestError, Subscription

LOOK_SECONDS = 0.2  # For an engine that is being imported.
HOOKED_LOOK_SECONDS = 1.0
RETRY_SECONDS = 2.0
FLUSH_SECONDS = 1.0

_LAPSED = (
    "liveprof was held up for so long that the hooks came off. Calls in that time may be missing, "
    "and live tensors may count from its return."
)
_NATIVE = "A native program is entered once it runs, so its first calls are missing."
_CAPTURE_REFUSED = "The calls were not captured, because another viewer was capturing."
_NOT_STARTED = (
    "liveprof is not inside it yet. Under `run` it gets in when the program has imported an "
    "engine, and never if Python was given -I, -E or -S. `liveprof attach` needs neither."
)


class Inside:
    """`run` is the body of a thread. The other methods are for other threads."""

    def __init__(
        self,
        process: ProcessHandle,
        source: int,
        options: Options,
        publish: Callable[[Batch], None],
    ) -> None:
        self._process = process
        self._source = source
        self._options = options
        self._publish = publish
        self.knowledge = Knowledge(process, options)
        self.knowledge.gaps |= {f"given {n}": text for n, text in enumerate(options.notices)}
        self._session: Session | None = None
        self._is_stopping = False
        self._wanted_capture = options.capture
        self._wake = threading.Event()
        self._hurriers: list[threading.Event] = []
        self._published: list[Event] | None = None
        self._publishing = threading.RLock()
        # The hooks are on, or we know that they will not be for now.
        self.is_hooked = threading.Event()
        # And the target's Python has told all that it can at once.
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
            with contextlib.suppress(ClosedError, RequestError, GuestError, NoPythonError):
                if guest := session.guest(is_urgent=True):
                    session.connect_timing(guest)
                session.lease()

    @property
    def is_capturing(self) -> bool:
        is_due = self._wanted_capture and self.knowledge.has_ops and not self._is_stopping
        return bool(self._session and (is_due or self._session.is_capturing))

    def capture(self, seconds: float) -> None:
        """Begins at once if its ops are hooked, and otherwise when they are."""
        self._wanted_capture = seconds
        self._wake.set()

    def python_stack(self, tid: int) -> list[Line]:
        """Waits for the target's GIL. Raises GuestError with the reason if there is none."""
        try:
            if not (guest := self._session and self._session.guest(is_urgent=True)):
                raise GuestError("liveprof is not inside a Python here")
            inner_tid = proc.namespace_ids(proc.status(self._process.pid, tid))[-1]
            stack = cpython.stack(guest, inner_tid, is_main=tid == self._process.pid)
        except (*proc.GONE, ClosedError):
            raise GuestError("the thread has ended") from None
        if stack is None:
            raise GuestError("the thread was not started by Python's threading module")
        return stack

    def restate(self) -> None:
        with self._publishing:
            if self._published is not None:
                events = [Keyframe(PROBES_SCOPE), *self._published]
                self._publish(Batch.of(self._source, clock.now(), events))

    def announce(self) -> None:
        with self._publishing:
            if (events := self.knowledge.events()) != self._published:
                self._published = events
                self.restate()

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
        hurriers = self._take_hurriers()
        try:
            if self._is_time_to_enter():
                self._hurriers += hurriers
                hurriers = []
                self._subscribe_and_serve()
        except (RefusedError, OSError) as error:
            if self._is_stopping or not self._process.is_alive():
                return None
            refusal = (
                entry.refusal_for(self._process, error) if isinstance(error, OSError) else error
            )
            self.knowledge.obstacle = f"Ops and tensors cannot be shown. {refusal}"
            delay = RETRY_SECONDS if refusal.may_pass else None
            hurriers += self._take_hurriers()
        self.announce()
        self._settle(hurriers)
        return delay

    @property
    def _may_inject(self) -> bool:
        """Under `run` too, for a native program: it has no way to load the shim itself."""
        knowledge = self.knowledge
        has_work = knowledge.probes or knowledge.cuda.is_timing_possible
        return self._options.may_inject or bool(has_work and knowledge.python_library is None)

    def _pass_on(self, batch: Batch) -> None:
        self.knowledge.has_announced_engine |= Engine in batch
        self._publish(self.knowledge.cuda.read(batch))

    def _is_time_to_enter(self) -> bool:
        self.knowledge.look_at_libraries()
        is_loading = STILL_LOADING in (self.knowledge.obstacle or "")
        if self._may_inject and self.knowledge.is_worth_entering and not is_loading:
            return True
        has_shim = rendezvous.find(self._process.pid) is not None
        if not self._may_inject and self._session is None:
            is_wanted = self.knowledge.probes or self._options.functions
            is_missed = is_wanted and self.knowledge.is_worth_entering and not has_shim
            self.knowledge.obstacle = _NOT_STARTED if is_missed else None
        return has_shim

    def _subscribe_and_serve(self) -> None:
        # A new shim would have new ids, which this source could not tell from the old.
        may_inject = self._may_inject and self._session is None
        connection = entry.enter(
            self._process, may_inject=may_inject, ignore_seccomp=self._options.ignore_seccomp
        )
        subscription = Subscription(connection, self._source, self._pass_on)
        has_opened = False
        try:
            subscription.open()
            has_opened = True
            self.knowledge.obstacle = None
            if self._session:
                self.knowledge.gaps["lapse"] = _LAPSED
                for probe in self.knowledge.probes:
                    probe.hurry()
            elif may_inject and not self._options.may_inject:
                self.knowledge.gaps["start"] = _NATIVE
            self._session = Session(subscription, self.knowledge, self._options, self.announce)
            self._serve(self._session)
        except futures.TimeoutError:
            raise RefusedError("It does not answer. Is it stopped?", may_pass=True) from None
        except RequestError as error:
            raise RefusedError(f"liveprof's library in it refused: {error}.") from None
        except ClosedError:
            if not has_opened and not subscription.fault:
                raise RefusedError("It has as many viewers as it takes.", may_pass=True) from None
        finally:
            if self._is_stopping and self._session:
                self._session.finish_capture()
                subscription.flush(FLUSH_SECONDS)
            subscription.close()
        if subscription.fault:
            raise RefusedError(f"What it sent is not liveprof's protocol: {subscription.fault}.")

    def _serve(self, session: Session) -> None:
        while not (self._is_stopping or session.subscription.closed.is_set()):
            if hurriers := self._take_hurriers():
                session.hurry()
            self.knowledge.look_at_libraries()
            session.lease()
            self._begin_capture(session)
            self.is_hooked.set()
            session.learn(self.living_tids)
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
