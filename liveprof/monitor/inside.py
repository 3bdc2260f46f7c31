"""Gets into one process and keeps its hooks fitted to what it has loaded."""

import contextlib
import threading
import time
from collections.abc import Callable

from liveprof.linux.process import ProcessHandle
from liveprof.monitor.knowledge import Knowledge
from liveprof.monitor.options import Options
from liveprof.probes import cpython
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import PROBES_SCOPE, Event, Keyframe
from liveprof.protocol.guest import Guest, GuestError
from liveprof.protocol.plan import HookPlan
from liveprof.target import entry
from liveprof.target.guest import TargetPython
from liveprof.target.refusal import RefusedError
from liveprof.target.subscription import ClosedError, RequestError, Subscription

LOOK_SECONDS = 0.2  # For an engine that is being imported.
SETTLED_LOOK_SECONDS = 1.0
RETRY_SECONDS = 2.0
FLUSH_SECONDS = 1.0
NAMES_SECONDS = 10.0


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
        self._knowledge = Knowledge(process)
        self._subscription: Subscription | None = None
        self._stopping = threading.Event()
        self._leased: HookPlan | None = None
        self._published: list[Event] | None = None
        self._publishing = threading.Lock()
        self._named_tids: frozenset[int] = frozenset()
        self._next_naming = 0.0
        # The hooks are on, or we know that they will not be for now.
        self.is_hooked = threading.Event()
        # And the target's Python has told all that it can at once.
        self.is_settled = threading.Event()
        self.thread_names: dict[int, str] = {}
        self.living_tids: frozenset[int] = frozenset()

    def run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._stopping.wait(self._visit())
        finally:
            self._settle()

    def stop(self) -> None:
        """Returns once the last counts are published and the hooks are released."""
        self._stopping.set()
        if subscription := self._subscription:
            subscription.flush(FLUSH_SECONDS)
            subscription.close()

    def restate(self) -> None:
        with self._publishing:
            if self._published is not None:
                events = [Keyframe(PROBES_SCOPE), *self._published]
                self._publish(Batch.of(self._source, clock.now(), events))

    def _announce(self) -> None:
        if (events := self._knowledge.events()) != self._published:
            self._published = events
            self.restate()

    def _settle(self) -> None:
        self.is_hooked.set()
        self.is_settled.set()

    def _visit(self) -> float | None:
        """Stays inside for as long as it can. Returns how long to wait before trying again."""
        delay: float | None = LOOK_SECONDS
        try:
            self._look()
            if self._knowledge.is_worth_entering:
                self._subscribe_and_serve()
        except RefusedError as refusal:
            if self._stopping.wait(0) or not self._process.is_alive():
                return None
            self._knowledge.obstacle = f"Ops and tensors cannot be shown. {refusal}"
            delay = RETRY_SECONDS if refusal.may_pass else None
        self._announce()
        self._settle()
        return delay

    def _look(self) -> None:
        try:
            self._knowledge.look_at_libraries()
        except OSError as error:
            raise entry.refusal_for(self._process, error) from None

    def _subscribe_and_serve(self) -> None:
        # A new shim would have new ids, which this source could not tell from the old.
        is_return = self._subscription is not None
        connection = entry.enter(
            self._process, may_inject=not is_return, ignore_seccomp=self._options.ignore_seccomp
        )
        subscription = self._subscription = Subscription(connection, self._source, self._publish)
        self._leased = None
        has_opened = False
        try:
            if not self._stopping.is_set():
                subscription.open()
                has_opened = True
                self._knowledge.obstacle = None
                self._serve(subscription)
        except RequestError as error:
            raise RefusedError(f"liveprof's library in it refused: {error}.") from None
        except ClosedError:
            if not has_opened and not subscription.fault:
                raise RefusedError("It has as many viewers as it takes.", may_pass=True) from None
        finally:
            subscription.close()
        if subscription.fault:
            raise RefusedError(f"What it sent is not liveprof's protocol: {subscription.fault}.")

    def _serve(self, subscription: Subscription) -> None:
        while True:
            self._look()
            self._lease(subscription)
            self.is_hooked.set()
            if (library := self._knowledge.python_library) is not None:
                with contextlib.suppress(GuestError):  # Python has not started yet, or is exiting.
                    self._learn(subscription, TargetPython(subscription, library))
            self.is_settled.set()
            is_complete = self._leased is not None and self._leased.tensors is not None
            if subscription.closed.wait(SETTLED_LOOK_SECONDS if is_complete else LOOK_SECONDS):
                return

    def _lease(self, subscription: Subscription) -> None:
        plan = self._knowledge.plan(exact=self._options.exact)
        if plan != self._leased:
            self._knowledge.plan_problems = subscription.lease(plan)
            self._leased = plan
        self._announce()

    def _learn(self, subscription: Subscription, guest: Guest) -> None:
        if self.living_tids - self._named_tids or time.monotonic() > self._next_naming:
            self._named_tids, self._next_naming = self.living_tids, time.monotonic() + NAMES_SECONDS
            # A thread that has ended keeps its name until the sampler has seen it go.
            kept = {tid: name for tid, name in self.thread_names.items() if tid in self.living_tids}
            self.thread_names = kept | cpython.thread_names(guest)
        for probe in self._knowledge.probes:
            has_more = True
            while has_more:
                has_more = probe.learn(guest)
                self._lease(subscription)
