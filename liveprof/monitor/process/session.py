"""One stay inside a process: keeps the hooks fitted to what it has loaded."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent import futures

from liveprof import faults
from liveprof.attach.connect.subscription import ClosedError, RequestError, Subscription
from liveprof.log import LOG
from liveprof.monitor.process import instrumentation
from liveprof.monitor.process.target_state import TargetState
from liveprof.protocol.clock import SECOND
from liveprof.protocol.plan import HookPlan, TimedFunction

ROUTINE_SECONDS = 10.0  # A function may have been defined anew.
MISSING_FUNCTION_SECONDS = 0.2
CAPTURE_PATIENCE_SECONDS = 3.0


class Session:
    """Its methods raise ClosedError once the subscription has ended."""

    def __init__(
        self, subscription: Subscription, knowledge: TargetState, on_news: Callable[[], None]
    ) -> None:
        self.subscription = subscription
        self._knowledge = knowledge
        self._on_news = on_news
        self._leasing = threading.Lock()
        self._leased: HookPlan | None = None
        self._instrumenting = threading.Lock()
        self._instrumented: tuple[tuple[TimedFunction, ...], bool] = ((), False)
        self._next_instrumenting = 0.0
        self._capturing: threading.Thread | None = None
        self._cut_capture_short = threading.Event()

    def lease(self) -> None:
        """From any thread."""
        with self._leasing:
            self._knowledge.study_libraries(self.subscription.read)
            plan = self._knowledge.plan()
            if plan != self._leased:
                self._knowledge.plan_problems = self.subscription.lease(plan)
                self._leased = plan
                LOG.debug("leased a plan with %d function hooks", len(plan.functions))
            self._on_news()

    @property
    def is_capturing(self) -> bool:
        return self._capturing is not None and self._capturing.is_alive()

    def capture(self, seconds: float) -> None:
        """Returns once it has begun. Raises RequestError if another is under way."""
        self.subscription.request("capture", CAPTURE_PATIENCE_SECONDS, span=int(seconds * SECOND))
        self._capturing = faults.start_thread("capture", self._fetch_capture, seconds)

    def finish_capture(self) -> None:
        self._cut_capture_short.set()
        if self._capturing:
            self._capturing.join(CAPTURE_PATIENCE_SECONDS)

    def _fetch_capture(self, seconds: float) -> None:
        self._cut_capture_short.wait(seconds)
        with contextlib.suppress(ClosedError, RequestError, futures.TimeoutError):
            while self.subscription.request("captured") is True:
                pass

    def hurry(self) -> None:
        self._next_instrumenting = 0.0
        for probe in self._knowledge.probes:
            probe.hurry()

    def learn(self) -> None:
        """Reads the target's Python, and fits the hooks to that."""
        python = self._knowledge.python
        if python.is_denied:
            with contextlib.suppress(RequestError):
                python.use_memory(self.subscription.open_memory())
        has_lines = self._leased and self._leased.lines
        self._knowledge.learn(self.subscription.called_models() if has_lines else ())
        self.lease()

    def instrument(self) -> None:
        """From any thread. Waits for the target's GIL, if there are spans or functions."""
        knowledge = self._knowledge
        with self._instrumenting:
            is_on = knowledge.is_collecting
            functions = knowledge.timed_functions if is_on else ()
            wanted = functions, is_on and knowledge.python.has_spans
            is_due = functions and time.monotonic() >= self._next_instrumenting
            if wanted == self._instrumented and not is_due:
                return
            try:
                problems = instrumentation.instrument(
                    self.subscription, functions, counts_spans=wanted[1]
                )
                self._instrumented = wanted
            except RequestError as error:
                if wanted == self._instrumented:  # Its Python is exiting, and nothing has changed.
                    return
                problems = {function.name: str(error) for function in functions}
            for name, problem in knowledge.function_problems.items():
                if name not in problems and problem != instrumentation.AWAITED:
                    late = f"{name} was not defined at first, so its first calls may be missing."
                    knowledge.gaps[f"late {name}"] = late
            knowledge.function_problems = problems
            pause = MISSING_FUNCTION_SECONDS if problems else ROUTINE_SECONDS
            self._next_instrumenting = time.monotonic() + pause
        self._on_news()
