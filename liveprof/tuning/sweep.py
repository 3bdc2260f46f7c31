"""Runs the trials, one at a time."""

import contextlib
import signal
import time
from collections.abc import Callable
from typing import Protocol

from liveprof import faults
from liveprof.errors import LiveprofError
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting
from liveprof.tuning import schedule
from liveprof.tuning.errors import OwnFaultError
from liveprof.tuning.grid import Grid, Pair
from liveprof.tuning.measure.output import Output
from liveprof.tuning.results import Failure, Measurement, Outcome, Results
from liveprof.tuning.schedule import Turn
from liveprof.tuning.trial.trial_process import Ending, TrialProcess
from liveprof.tuning.trial.workloads import Workload

POLL_SECONDS = 0.2
FIRST_TIMEOUT = 1800.0  # This applies until a trial has shown how long one takes.
SLACK_SECONDS, SLACK_FACTOR = 60.0, 5


class Listener(Protocol):
    def running(self, turn: Turn, seconds: float) -> None: ...

    def finished(self, turn: Turn, outcome: Outcome, output: Output) -> None: ...


class Sweep:
    def __init__(
        self, workload: Workload, grid: Grid, max_memory: int | None, timeout: float | None
    ) -> None:
        self.workload = workload
        self.grid = grid
        self.max_memory = max_memory
        self.results = Results()
        self.last_line = ""  # The last line that the latest trial printed.
        self._timeout = timeout
        self._thread_seconds: float | None = None  # Of the first trial that succeeded.

    def run(self, stdin_path: str, listener: Listener, is_interrupted: Callable[[], bool]) -> None:
        meter = self.workload.meter
        # A thread that dies may leave work uncounted, and its pair would pass for a slow one.
        with contextlib.closing(faults.Collector()) as bugs:
            for turn in schedule.turns(self.grid, self.results, self.max_memory, meter.wants_check):
                output = Output(meter.pattern)
                if is_interrupted():
                    return
                if not (
                    outcome := self._try(turn, stdin_path, output, listener, is_interrupted, bugs)
                ):
                    return
                if turn.counts:
                    self.results.add(turn.pair, outcome)
                self.last_line = output.last_lines[-1] if output.last_lines else ""
                listener.finished(turn, outcome, output)

    def timeout_for(self, pair: Pair) -> float:
        """With half the threads, a healthy trial may take twice as long."""
        if self._timeout or self._thread_seconds is None:
            return self._timeout or FIRST_TIMEOUT
        return SLACK_SECONDS + SLACK_FACTOR * self._thread_seconds / pair.threads

    def _try(
        self,
        turn: Turn,
        stdin_path: str,
        output: Output,
        listener: Listener,
        is_interrupted: Callable[[], bool],
        bugs: faults.Collector,
    ) -> Outcome | None:
        workload, meter, timeout = self.workload, self.workload.meter, self.timeout_for(turn.pair)
        command, env = workload.command_for(turn.pair), workload.env_for(turn.pair)
        listener.running(turn, 0)
        meter.prepare(turn.pair, is_check=not turn.counts)
        start, was_enough, hang = time.monotonic(), False, None
        trial = TrialProcess(
            meter.spawn, command, env, stdin_path, output, reads_stdout=not workload.is_translator
        )
        try:
            while not trial.wait(POLL_SECONDS) and not (was_enough := meter.has_enough(trial.pid)):
                if is_interrupted():
                    return None
                if bugs.faults:
                    break
                if (seconds := time.monotonic() - start) > timeout:
                    limit = formatting.duration(timeout * SECOND)
                    hang = Failure("hung", f"killed after {limit}; see --timeout and --duration")
                    break
                listener.running(turn, seconds)
        finally:
            ending = trial.end()
            meter.stop()
        if bugs.faults:
            raise OwnFaultError(bugs.faults[0])
        if trial.start_error:
            return Failure("failed", f"cannot run {command[0]}: {trial.start_error}")
        if ending and not hang and (was_enough or not ending.status):
            return self._measure(turn.pair, output, ending)
        if is_interrupted():  # A signal that was meant for us may reach the trial too.
            return None
        if not ending:
            raise _keeper_error(trial.keeper_status, output)
        meter.note_failure(output, ending.status)
        return hang or Failure("failed", _cause(ending.status))

    def _measure(self, pair: Pair, output: Output, ending: Ending) -> Outcome:
        throughput = self.workload.meter.throughput(output, ending.seconds)
        if isinstance(throughput, Failure):
            return throughput
        self._thread_seconds = self._thread_seconds or ending.seconds * pair.threads
        return Measurement(throughput, ending.memory)


def _keeper_error(status: int, output: Output) -> LiveprofError:
    if status < 0:
        return LiveprofError(
            "liveprof's helper process was killed, so its trial has no result. Run tune again."
        )
    quote = "".join(f": {line}" for line in list(output.last_lines)[-1:])
    return OwnFaultError(f"Its helper process ended with {_cause(status)}{quote}")


def _cause(status: int) -> str:
    if status >= 0:
        return f"exit code {status}"
    return f"signal {-status}, {signal.strsignal(-status)}"
