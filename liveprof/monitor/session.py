"""One stay inside a process: keeps the hooks fitted to what it has loaded, and asks its Python."""

import contextlib
import os
import threading
import time
from collections.abc import Callable

from liveprof.monitor.knowledge import Knowledge
from liveprof.monitor.options import Options
from liveprof.probes import cpython
from liveprof.protocol.clock import SECOND
from liveprof.protocol.guest import Guest, GuestError, NoPythonError, ask
from liveprof.protocol.plan import HookPlan
from liveprof.target.guest import TargetPython
from liveprof.target.subscription import ClosedError, RequestError, Subscription

ROUTINE_SECONDS = 10.0
MISSING_FUNCTION_SECONDS = 0.2
CAPTURE_PATIENCE_SECONDS = 3.0


class Session:
    """Its methods raise ClosedError once the subscription has ended."""

    def __init__(
        self,
        subscription: Subscription,
        knowledge: Knowledge,
        options: Options,
        on_news: Callable[[], None],
    ) -> None:
        self.subscription = subscription
        self._knowledge = knowledge
        self._options = options
        self._on_news = on_news
        self._leasing = threading.Lock()
        self._leased: HookPlan | None = None
        self._viewer = os.urandom(8).hex()
        self._named_tids: frozenset[int] = frozenset()
        self._next_routine = 0.0
        self._timing = threading.Lock()
        self._is_timing = False
        self._timed_steps: tuple[object, ...] = ()
        self._capturing: threading.Thread | None = None
        self._cut_capture_short = threading.Event()

    def guest(self, *, is_urgent: bool = False) -> Guest | None:
        """An urgent question cuts short a search that is under way."""
        library = self._knowledge.python_library
        if library is None:
            return None
        return TargetPython(self.subscription, library, is_urgent=is_urgent)

    def lease(self) -> None:
        """From any thread. It needs no GIL in the target."""
        with self._leasing:
            self._knowledge.study_libraries(self.subscription.read)
            plan = self._knowledge.plan()
            if plan != self._leased:
                self._knowledge.plan_problems = self.subscription.lease(plan)
                self._leased = plan
            self._on_news()

    @property
    def is_capturing(self) -> bool:
        return self._capturing is not None and self._capturing.is_alive()

    def capture(self, seconds: float) -> None:
        """Returns once it has begun. Raises RequestError if another is under way."""
        self.subscription.request("capture", CAPTURE_PATIENCE_SECONDS, span=int(seconds * SECOND))
        self._capturing = threading.Thread(target=self._fetch_capture, args=(seconds,), daemon=True)
        self._capturing.start()

    def finish_capture(self) -> None:
        self._cut_capture_short.set()
        if self._capturing:
            self._capturing.join(CAPTURE_PATIENCE_SECONDS)

    def _fetch_capture(self, seconds: float) -> None:
        self._cut_capture_short.wait(seconds)
        with contextlib.suppress(ClosedError, RequestError):
            while self.subscription.request("captured") is True:
                pass

    def hurry(self) -> None:
        self._next_routine = 0.0
        for probe in self._knowledge.probes:
            probe.hurry()

    def learn(self, living_tids: frozenset[int]) -> None:
        """Waits for the target's GIL."""
        if guest := self.guest():
            with contextlib.suppress(GuestError, NoPythonError):
                if living_tids - self._named_tids or time.monotonic() >= self._next_routine:
                    self._name_threads(guest, living_tids)
                has_new_steps = len(self._steps()) != len(self._timed_steps)
                if time.monotonic() >= self._next_routine or (
                    has_new_steps and self._knowledge.is_collecting
                ):
                    self.connect_timing(guest)
                self._teach_probes(guest)

    def _steps(self) -> list[tuple[str, str]]:
        return [step for probe in self._knowledge.probes for step in probe.steps]

    def _name_threads(self, guest: Guest, living_tids: frozenset[int]) -> None:
        self._named_tids = living_tids
        # A thread that has ended keeps its name until the sampler has seen it go.
        names = self._knowledge.thread_names
        kept = {tid: name for tid, name in names.items() if tid in living_tids}
        self._knowledge.thread_names = kept | cpython.thread_names(guest)

    def connect_timing(self, guest: Guest) -> None:
        """From any thread. Waits for the target's GIL."""
        with self._timing:
            self._connect_timing(guest)

    def _connect_timing(self, guest: Guest) -> None:
        functions = self._options.functions
        steps = tuple((name, "step", label) for name, label in self._steps())
        wanted = (*((name, "function", name) for name in functions), *steps)
        is_missing = False
        if not self._knowledge.is_collecting:
            if self._is_timing:
                guest.call("timing", "disconnect", self._viewer)
            self._is_timing = False
        elif wanted or ask(guest, bool, "interpreter", "has_imported", "liveprof"):
            self._is_timing = True
            guest.undo_with("timing", "disconnect", self._viewer)
            answer_type = tuple[tuple[str, str], ...]
            missing = ask(guest, answer_type, "timing", "connect", self._viewer, wanted)
            problems = {name: problem for name, problem in missing if name in functions}
            is_missing, self._timed_steps = bool(missing), steps
            for name in self._knowledge.function_problems.keys() - problems.keys():
                late = f"{name} was not defined at first, so its first calls may be missing."
                self._knowledge.gaps[f"late {name}"] = late
            self._knowledge.function_problems = problems
            self._on_news()
        self._next_routine = time.monotonic() + (
            MISSING_FUNCTION_SECONDS if is_missing else ROUTINE_SECONDS
        )

    def _teach_probes(self, guest: Guest) -> None:
        self._knowledge.cuda.learn(guest)
        for probe in self._knowledge.probes:
            has_more = True
            while has_more:
                has_more = probe.learn(guest)
                self.lease()
