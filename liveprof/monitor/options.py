"""What a monitor is asked to do."""

import time
from dataclasses import dataclass, replace
from typing import Any

DEFAULT_BUDGET = 1.0
DEFAULT_STACK_RATE = 50.0
DEFAULT_HEAP_BUDGET = 0.5
FAST_TICK_SECONDS, SLOW_TICK_SECONDS = 0.5, 1.0  # The shim knows only these 2 intervals.


@dataclass(frozen=True)
class Options:
    exact: bool = False
    lossless: bool = False  # A simulator waits while we are behind with its requests.
    budget: float = DEFAULT_BUDGET  # In percent.
    stack_rate: float = DEFAULT_STACK_RATE  # The most samples a second. At 0, none are taken.
    heap_budget: float = DEFAULT_HEAP_BUDGET  # In percent of a core. At 0, there is no account.
    first_stack_id: int = 0  # An agent goes on with the sources of the one before it.
    is_in_target: bool = False  # The monitor runs in the process that it watches.
    ignore_seccomp: bool = False
    functions: tuple[str, ...] = ()  # From `--function`, each as "module:qualname".
    requests: bool = False  # Time the requests of a web service.
    probes: tuple[str, ...] = ()  # From `--probe`, each as "library:pattern".
    kernels: bool = False
    how_to_time_kernels: str = "add --kernels or press K"  # The advice in a notice.
    cupti: str | None = None  # The path of a libcupti, as the target sees it.
    notices: tuple[str, ...] = ()  # These are shown about each process.
    wants_nvtx: bool = False  # Turn on the NVTX ranges of native code in a program that we start.
    wants_nvtx_package: bool = False
    full_command: bool = False  # Show the command line unmasked, with any secrets in it.
    title: str | None = None  # This is shown instead of the command line.
    is_simulator: bool = False  # It is known to be one, so it lacks no engine.
    tick_seconds: float = FAST_TICK_SECONDS  # A host with many processes uses the slow interval.
    follows_workers: bool = False
    follows_forks: bool = False  # This is implied by `follows_workers`.
    may_inject: bool = True  # If false, a Python process is expected to start the shim itself.
    is_collecting: bool = True
    capture: float | None = None  # Capture this many seconds of each process, once it is hooked.
    counts_work_only: bool = False  # Leave out every hook that steps and tokens do not need.
    tracks_episodes: bool = False  # Note when each finding begins and ends.
    keeps_history: bool = False  # Keep recent batches and captures, for the screen.


class SharedOptions:
    """The only holder of a monitor's options, some of which change while it runs.

    Read `current` at each use, from any thread, and keep no copy of a field. Only the `Monitor`
    calls `update`, or on a remote host the agent.
    """

    def __init__(self, options: Options) -> None:
        self._current = options
        self.changed_at = _since_boot()

    @property
    def current(self) -> Options:
        return self._current

    def update(self, **changes: Any) -> None:
        self._current = replace(self._current, **changes)
        self.changed_at = _since_boot()


def _since_boot() -> int:
    """The clock on which processes start."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
