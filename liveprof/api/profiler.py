"""The one profiler of this process."""

import atexit
import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from time import perf_counter_ns
from typing import TYPE_CHECKING

from liveprof.api import notebooks, spans
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.monitor.own_process import OwnProcess

_DEPTH_OF_WITH = 2  # `contextlib` has a frame between a `with` and its generator.

_lock = threading.RLock()
_running: "Profile | None" = None
_step_start = 0  # It is 0 if no viewer was collecting when the step began.


class Profile:
    """What one start of the profiler has collected. Get one from `start` or `profile`."""

    def __init__(self, own_process: "OwnProcess", steps: range | None, is_on: bool) -> None:
        self._own_process = own_process
        self._steps = steps
        self._step = 0
        self._is_on = is_on

    def report(self, format: str = "text") -> str:
        """The totals so far, in a format of `liveprof report`, such as "json" or "html"."""
        from liveprof.formats.reports.registry import REPORTS

        if format not in REPORTS:
            raise ValueError(f"format must be one of {', '.join(REPORTS)}, not {format!r}")
        snapshot = self._own_process.snapshot()
        for notice in (each for process in snapshot.everything for each in process.notices):
            if format == "ct2" and notice.topic == "gpu":  # That format cannot show notices.
                warnings.warn(notice.text, stacklevel=2)
        return REPORTS[format](snapshot, [])

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """How IPython shows it."""
        import html

        from liveprof.formats.reports import brief_report

        text = brief_report.render(self._own_process.snapshot())
        return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}

    def _switch(self, is_on: bool) -> None:
        self._is_on = is_on
        self._apply()

    def _next_step(self) -> None:
        self._step += 1
        self._apply()

    def _apply(self) -> None:
        is_in_window = self._steps is None or self._step in self._steps
        self._own_process.set_collecting(self._is_on and is_in_window)


def start(
    *,
    output: str | os.PathLike[str] | None = None,
    force: bool = False,
    exact: bool = True,
    collect: bool = True,
    steps: range | None = None,
    kernels: bool = False,
    stack_rate: float = 50,
    heap_budget: float = 0.5,
) -> Profile:
    """Starts the profiler, and returns once its hooks are live. Raises if it is running already.

    output: a file to record to. It is only replaced if `force` is true.
    collect: whether to collect from now on. Either way, `liveprof attach` then needs no ptrace.
    steps: collect only in these steps. The one that begins now is step 0.
    kernels: time each kernel on the GPU too.
    stack_rate: the most samples of Python's stacks a second.
    heap_budget: the percent of a core for the memory account. If both are 0, no sampler is started.
    """
    global _running
    if steps is not None and not isinstance(steps, range):
        raise TypeError("steps must be a range, such as range(10, 20)")
    if not (stack_rate == 0 or 1 <= stack_rate <= 500):
        raise ValueError("stack_rate must be 0, or from 1 to 500")
    if not 0 <= heap_budget <= 100:
        raise ValueError("heap_budget must be from 0 to 100")
    with _lock:
        if _running:
            raise LiveprofError("liveprof is already running. Call liveprof.stop() first.")
        own_process = _load()(
            output,
            force=force,
            exact=exact,
            kernels=kernels,
            stack_rate=stack_rate,
            heap_budget=heap_budget,
        )
        try:
            _running = Profile(own_process, steps, collect)
            _stop_at_exit()
            own_process.start()
            _running._apply()
            _begin_step()
            return _running
        except BaseException:
            _stop_without_raising()
            raise


def _stop_at_exit() -> None:
    # Register anew at each start, so that this runs before the handlers of later imports.
    atexit.unregister(_stop_without_raising)
    atexit.register(_stop_without_raising)
    # A child of `multiprocessing` skips `atexit`, and runs these finalizers instead.
    if multiprocessing := sys.modules.get("multiprocessing.util"):
        multiprocessing.Finalize(None, _stop_without_raising, exitpriority=0)


def stop() -> None:
    """Takes the hooks off and finishes the recording. Does nothing if it is not running.

    Raises if the recording could not be written in full.
    """
    _stop(went_well=True)


def _stop(*, went_well: bool) -> None:
    global _running
    with _lock:
        if not (stopping := _running):
            return
        try:
            stopping._own_process.close()
        except BaseException:
            stopping._own_process.close()  # An interrupt must not leave the recording unfinished.
            raise
        finally:
            _running = None
        stopping._own_process.check_outcome(went_well=went_well)


def collect(is_on: bool) -> None:
    """Turns collection on or off from now on. Call it between steps."""
    with _lock:
        if _running and _running._is_on != is_on:
            _running._switch(is_on)
            _begin_step()


def step() -> None:
    """Ends one step of the program's loop, and begins the next."""
    with _lock:
        if _step_start:
            spans.count("step", "step", perf_counter_ns() - _step_start)
        if _running:
            _running._next_step()
        _begin_step()


@contextlib.contextmanager
def profile(
    *,
    output: str | os.PathLike[str] | None = None,
    force: bool = False,
    exact: bool = True,
    collect: bool = True,
    steps: range | None = None,
    kernels: bool = False,
    stack_rate: float = 50,
    heap_budget: float = 0.5,
) -> Iterator[Profile]:
    """Runs the profiler for a `with` block. The options are those of `start`.

    Directly in a notebook's cell, and with no `output`, it shows the profile when the block ends.
    """
    earlier, started = _running, None
    is_shown = output is None and notebooks.is_cell(sys._getframe(_DEPTH_OF_WITH))
    try:
        started = start(
            output=output,
            force=force,
            exact=exact,
            collect=collect,
            steps=steps,
            kernels=kernels,
            stack_rate=stack_rate,
            heap_budget=heap_budget,
        )
        yield started
        if _running is started:
            stop()
    except BaseException:
        # An interrupt may have come before `started` was set.
        if _running is started or not (started or earlier):
            _stop_without_raising()
        raise
    if is_shown:
        notebooks.display(started)


def load_ipython_extension(shell: object) -> None:
    """`%load_ext liveprof` calls this."""
    notebooks.register_magic(shell, profile)


def _stop_without_raising() -> None:
    """Use this while the program is exiting or raising, so that our error does not replace its."""
    try:
        _stop(went_well=False)
    except LiveprofError as error:
        with contextlib.suppress(OSError, ValueError):
            print(f"liveprof: {error}", file=sys.stderr, flush=True)


def _load() -> "type[OwnProcess]":
    from liveprof import shim

    if not shim.LIBRARY.exists():
        raise LiveprofError(
            "Profiling needs Linux on x86-64 or aarch64. Here, liveprof can read recordings."
        )
    from liveprof.monitor.own_process import OwnProcess

    return OwnProcess


def _begin_step() -> None:
    global _step_start
    _step_start = perf_counter_ns() if spans.SINKS else 0


def _forget_in_child() -> None:
    """The profiler's threads stay with the parent. The child may start one of its own."""
    global _lock, _running, _step_start
    if _running:
        _running._own_process.disown()
    _lock, _running, _step_start = threading.RLock(), None, 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
