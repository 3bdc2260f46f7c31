"""Runs each trial under liveprof, and counts its work from the inside."""

import contextlib
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from liveprof.analysis.snapshot import Figures, Period
from liveprof.errors import LiveprofError
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.options import Options
from liveprof.monitor.program import LaunchedProgram, plainly
from liveprof.protocol.clock import SECOND
from liveprof.tuning.meters import Meter
from liveprof.tuning.output import Output
from liveprof.tuning.results import Failure
from liveprof.tuning.work_log import Reading, Stretch, WorkLog, combined_rate

OPS, WHOLE = "ops/s", "commands/s"
# Loading a model may run ops too, so the first trial gives a better count this long to appear.
LOADING_SECONDS = 10.0

_MEANINGS = {  # The best first.
    "tokens/s": "Counting decoded tokens, from the first to the last.",
    "steps/s": "Counting steps, from the first to the last.",
    "runs/s": "Counting the engine's runs, from the first to the last.",
    OPS: "Counting ops, any in loading too. To count steps instead, call liveprof.step().",
    WHOLE: "The probes saw no work, so the whole command is timed, loading included.",
}
_ROUGH = "Some trials worked for under 2 s, so theirs is a rough, low figure. Give them more work."


def _counts(figures: Figures) -> dict[str, int]:
    steps = {row.times.name: row.times.calls or 0 for row in figures.spans if row.kind == "step"}
    return {
        "tokens/s": figures.tokens or 0,
        "steps/s": steps.pop("step", 0),
        "runs/s": sum(steps.values()),
        OPS: sum(op.calls or 0 for op in figures.ops),
    }


class ProbeMeter(Meter):
    """The first trial that succeeds settles the unit, so that all can be compared."""

    def __init__(self, duration: float | None) -> None:
        super().__init__("throughput", None)
        self._duration = duration

    def spawn(
        self, command: Sequence[str], env: dict[str, str], **options: Any
    ) -> "subprocess.Popen[bytes]":
        self._logs: dict[tuple[str, int], WorkLog] = {}
        self._starts: dict[int, float] = {}
        self._is_watching = False
        collecting = Options(exact=True, may_inject=False)
        self._program = LaunchedProgram(command, collecting, None, env, plainly(**options))
        return self._program.process

    def has_enough(self, pid: int) -> bool:
        if not self._is_watching:  # Pythons announce themselves, but a native program does not.
            self._is_watching = True
            with contextlib.suppress(LiveprofError):
                self._program.monitor.local.watch(ProcessHandle.find(pid))
        self._read()
        if self._duration is None:
            return False
        unit = self._best_unit()
        needed = self._duration + (LOADING_SECONDS if unit == OPS != self.unit else 0)
        steady = (each for each in self._stretches(unit) if not each.is_rough)
        return any(each.end - each.start >= needed for each in steady)

    def stop(self) -> None:
        self._program.stop_watching()
        self._read()

    def throughput(self, output: Output, seconds: float) -> float | Failure:
        if failures := self._program.monitor.failures:
            return Failure("failed", failures[0])
        self.unit = self._best_unit()
        self.notes[_MEANINGS[self.unit]] = None
        if self.unit == WHOLE:
            return 1 / seconds
        if not (stretches := self._stretches(self.unit)):
            return Failure("failed", f"the probes saw no {self.unit.removesuffix('/s')}")
        if any(each.is_rough for each in stretches):
            self.notes[_ROUGH] = None
        return combined_rate(stretches)

    def _best_unit(self) -> str:
        if self.unit in _MEANINGS:
            return self.unit
        return next((unit for unit in _MEANINGS if self._stretches(unit)), WHOLE)

    def _stretches(self, unit: str) -> list[Stretch]:
        logs = (log for (kind, _), log in self._logs.items() if kind == unit)
        return [stretch for log in logs if (stretch := log.stretch())]

    def _read(self) -> None:
        for process in self._program.monitor.snapshot().processes:
            figures, source = process.figures[Period.TOTAL], process.origin.source
            if seconds := figures.span / SECOND:
                # Lengths come from the shim's clock. Ours only lines the processes up.
                start = self._starts.setdefault(source, time.monotonic() - seconds)
                for unit, done in _counts(figures).items():
                    log = self._logs.setdefault((unit, source), WorkLog(start))
                    log.add(Reading(start + seconds, done))
