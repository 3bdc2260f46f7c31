"""One connection to a process's shim. It keeps the hooks fitted to what the process has loaded."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import NamedTuple

from liveprof import faults
from liveprof.attach.connect.subscription import ClosedError, RequestError, Subscription
from liveprof.engines import services
from liveprof.log import LOG
from liveprof.monitor.options import SharedOptions
from liveprof.monitor.process import instrumentation
from liveprof.monitor.process.instrumentation import FunctionProblem, Rewrites
from liveprof.monitor.process.notices import NoticePublisher
from liveprof.monitor.process.target_state import TargetState
from liveprof.protocol.clock import SECOND
from liveprof.protocol.plan import HookPlan, TimedFunction

REINSTRUMENT_SECONDS = 10.0  # The program may have redefined a function since.
MISSING_FUNCTION_SECONDS = 0.2
CAPTURE_TIMEOUT_SECONDS = 3.0
FLUSH_TIMEOUT_SECONDS = 1.0


_LATE_WORKER = "This worker began before its requests could be timed, so the first may be missing."


class _Instrumentation(NamedTuple):
    """If any of this changes, the shim must be asked again."""

    functions: tuple[TimedFunction, ...] = ()
    counts_spans: bool = False
    web_modules: frozenset[str] = frozenset()
    rewritten: frozenset[str] = frozenset()


class Session:
    """Its methods raise ClosedError once the subscription has ended."""

    def __init__(
        self,
        subscription: Subscription,
        state: TargetState,
        notices: NoticePublisher,
        options: SharedOptions,
        tick_seconds: Callable[[], float],
        rewrites: Rewrites,
    ) -> None:
        self._rewrites = rewrites
        self._subscription = subscription
        self._state = state
        self._notices = notices
        self._options = options
        self._tick_seconds = tick_seconds
        self._plan_lock = threading.Lock()
        self._sent_plan: HookPlan | None = None
        self._instrument_lock = threading.Lock()
        self._instrumented = _Instrumentation()
        self._next_instrumenting = 0.0
        self._capture_thread: threading.Thread | None = None
        self._cut_capture_short = threading.Event()

    @property
    def is_closed(self) -> bool:
        return self._subscription.closed.is_set()

    @property
    def has_lost_last_counts(self) -> bool:
        return self._subscription.has_lost_last_counts

    @property
    def exit_status(self) -> int | None:
        """It is only known here if the process has called `exit`."""
        return self._subscription.exit_status

    def flush(self) -> None:
        self._subscription.flush(FLUSH_TIMEOUT_SECONDS)

    def finish(self) -> None:
        """Fetches the capture in progress and the last counts, and disconnects. It never raises."""
        self._cut_capture_short.set()
        if self._capture_thread:
            self._capture_thread.join(CAPTURE_TIMEOUT_SECONDS)
        self.flush()
        self._subscription.close()

    def sync_plan(self) -> None:
        """Sends the shim the hook plan, if that has changed. Any thread may call this."""
        with self._plan_lock:
            self._state.scan_libraries(self._subscription.read)
            engines, plan = self._state.engine_names, self._state.plan(self._tick_seconds())
            if plan != self._sent_plan:
                self._notices.set_plan_problems(self._subscription.lease(plan))
                self._sent_plan = plan
                self._state.note_hooked(engines)
                LOG.debug("sent a plan with %d function hooks", len(plan.functions))
            self._notices.publish_changes()

    @property
    def is_capturing(self) -> bool:
        return self._capture_thread is not None and self._capture_thread.is_alive()

    def capture(self, seconds: float) -> None:
        """Returns once the capture has begun. Raises RequestError if another is under way."""
        self._subscription.request(
            "capture", CAPTURE_TIMEOUT_SECONDS, duration=int(seconds * SECOND)
        )
        self._capture_thread = faults.start_thread("capture", self._fetch_capture, seconds)

    def _fetch_capture(self, seconds: float) -> None:
        self._cut_capture_short.wait(seconds)
        with contextlib.suppress(ClosedError, RequestError, futures.TimeoutError):
            while self._subscription.request("captured") is True:
                pass

    def refresh_now(self) -> None:
        """Makes the next `query_python` and `instrument` do their work, even if it is not due."""
        self._next_instrumenting = 0.0
        for adapter in self._state.adapters:
            adapter.refresh_now()

    def query_python(self) -> None:
        """Reads the target's Python, and fits the hooks to what it finds."""
        python = self._state.python
        if python.is_denied:
            with contextlib.suppress(RequestError):
                python.use_memory(self._subscription.open_memory())
        has_lines = self._sent_plan and self._sent_plan.lines
        self._state.query_python(self._subscription.called_models() if has_lines else ())
        self.sync_plan()

    @property
    def _wanted(self) -> _Instrumentation:
        options, python = self._options.current, self._state.python
        if not options.is_collecting:
            return _Instrumentation()
        wanted = _Instrumentation(self._state.timed_functions, python.has_spans)
        if not self._state.times_requests:
            return wanted
        rewritten = frozenset(self._rewrites.copy())
        return wanted._replace(web_modules=python.web_stack.modules, rewritten=rewritten)

    @property
    def lacks_rewrites(self) -> bool:
        """Whether its forks could not yet time the requests that other workers do."""
        return (
            bool(self._instrumented.functions)
            and self._wanted.rewritten != self._instrumented.rewritten
        )

    def instrument(self) -> None:
        """Connects spans and functions, which waits for the GIL. Any thread may call this."""
        with self._instrument_lock:
            wanted = self._wanted
            has_changed = wanted != self._instrumented
            is_due = wanted.functions and time.monotonic() >= self._next_instrumenting
            if not (has_changed or is_due):
                return
            try:
                problems, begun = instrumentation.instrument(
                    self._subscription,
                    wanted.functions,
                    self._rewrites,
                    counts_spans=wanted.counts_spans,
                )
            except RequestError as error:
                if not has_changed:  # The target's Python is exiting, which is no problem.
                    return
                problems = {each.name: FunctionProblem(str(error)) for each in wanted.functions}
            else:
                self._instrumented = wanted
                self._note_requests_timed(begun)
            absent = {e.name for e in services.FUNCTIONS if e.module not in wanted.web_modules}
            problems = {name: each for name, each in problems.items() if name not in absent}
            self._notices.set_function_problems(problems)
            pause = MISSING_FUNCTION_SECONDS if problems else REINSTRUMENT_SECONDS
            self._next_instrumenting = time.monotonic() + pause
        self._notices.publish_changes()

    def _note_requests_timed(self, begun: set[str]) -> None:
        if self._state.times_requests:
            self._state.note_hooked([services.REQUESTS])
        else:
            self._state.hooked_since.pop(services.REQUESTS, None)
        serving = {each.name for each in services.FUNCTIONS if each.role in ("asgi", "wsgi")}
        if begun & serving and self._state.may_have_served_unseen:
            self._notices.add("late requests", _LATE_WORKER)
