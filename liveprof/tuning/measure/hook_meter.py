"""Runs each trial under liveprof, and counts its work from the inside.

A trial that counts has only the hooks that its unit needs. The others cost by the op, so they would
hold back a setting that makes more or smaller ops. Only the uncounted checks have them all.
"""

import contextlib
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from liveprof.analysis.model.snapshot import Metrics, Period
from liveprof.errors import LiveprofError
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.launch.program import LaunchedProgram, plainly
from liveprof.monitor.options import Options
from liveprof.protocol.clock import SECOND
from liveprof.tuning.errors import PATTERN_ADVICE, UnrankableError
from liveprof.tuning.grid import Pair
from liveprof.tuning.measure.meters import Meter
from liveprof.tuning.measure.output import Output
from liveprof.tuning.measure.same_work import Comparison, Inputs, size_of
from liveprof.tuning.measure.units import UNITS, Unit
from liveprof.tuning.measure.work_log import PRECISE_UNITS, Rate, Reading, WorkLog, steady_rate
from liveprof.tuning.results import Failure

# With --duration the command may never end, so the search for a unit has to. Loading a model runs
# ops too, but seldom for this long.
SEARCH_SECONDS, SEARCH_SECONDS_OF_OPS = 120.0, 20.0
MAX_INPUTS = 10_000
READING_SECONDS = 0.35  # Often enough to see every tick. Any more would take time from the trial.

_EVERY_HOOK = Options(exact=True, may_inject=False)
_FEWEST_HOOKS = Options(exact=True, may_inject=False, counts_work_only=True)
# Labels are counted in full under any budget.
_LABELS_TOO = Options(budget=0.1, may_inject=False, counts_work_only=True)
_OPS = "ops"


class HookMeter(Meter):
    """Unless the user has `chosen` the unit, the first trial that succeeds settles it."""

    def __init__(self, duration: float | None, chosen: Unit | None = None) -> None:
        super().__init__("throughput", None)
        self._duration = duration
        self._unit = chosen
        self._is_chosen = chosen is not None
        self._comparison = Comparison()
        self._checked: set[Pair] = set()

    @property
    def faults(self) -> list[str]:
        return self._program.monitor.failures

    def wants_check(self, pair: Pair) -> bool:
        is_blind = self._comparison.has_no_tensors
        return self._must_compare and not is_blind and pair not in self._checked

    @property
    def _must_compare(self) -> bool:
        return not (self._is_chosen or (self._unit and self._unit.has_fixed_size))

    def spawn(
        self, command: Sequence[str], env: dict[str, str], **options: Any
    ) -> "subprocess.Popen[bytes]":
        self._logs: dict[str, dict[int, WorkLog]] = defaultdict(lambda: defaultdict(WorkLog))
        self._starts: dict[int, float] = {}
        self._inputs = Inputs()
        self._obstacles: set[str] = set()
        self._enough: Rate | None = None  # Kept, since what is read while it is killed is no work.
        self._started = self._next_reading = time.monotonic()
        self._is_watching = False
        if self._is_check:
            self._checked.add(self._pair)
        self._program = LaunchedProgram(command, self._hooks(), None, env, plainly(**options))
        return self._program.process

    def _hooks(self) -> Options:
        if self._is_check and self._must_compare:
            return _EVERY_HOOK
        return _FEWEST_HOOKS if self._unit and not self._unit.is_a_label else _LABELS_TOO

    def has_enough(self, pid: int) -> bool:
        if not self._is_watching:  # Pythons announce themselves, but a native program does not.
            self._is_watching = True
            with contextlib.suppress(LiveprofError):
                self._program.monitor.local.watch(ProcessHandle.find(pid))
        if time.monotonic() < self._next_reading:
            return False
        self._next_reading = time.monotonic() + READING_SECONDS
        self._read()
        if self._duration is None:
            return False
        if unit := self._unit or self._best_unit():
            rate = self._rate(unit)
            self._enough = rate if rate and rate.seconds >= self._duration else None
            return self._enough is not None
        has_waited = time.monotonic() - self._started > SEARCH_SECONDS
        return has_waited or any(
            log.working_seconds > SEARCH_SECONDS_OF_OPS for log in self._logs[_OPS].values()
        )

    def stop(self) -> None:
        self._program.stop_watching()
        self._read()

    def throughput(self, output: Output, seconds: float) -> float | Failure:
        unit = self._unit = self._unit or self._best_unit()
        if not unit or not self._total(unit):
            raise self._nothing_counted()
        if not (rate := self._enough or self._rate(unit)):
            raise UnrankableError(
                f"At {self._pair}, it made too few {unit.plural} to time: {self._total(unit):,}.",
                f"Give each process at least 3 seconds of work, and {2 * PRECISE_UNITS} "
                f"{unit.plural} unless they are slow. Or {PATTERN_ADVICE}.",
            )
        self.unit = f"{unit.plural}/s"
        self.notes[f"Counting {unit.meaning}, after the first quarter of them."] = None
        if self._must_compare and self._is_check:
            self._comparison.add_sizes(unit, self._pair, size_of(rate.stretches, self._inputs))
        if self._must_compare and self._duration is None:
            self._comparison.add_total(unit, self._pair, self._total(unit), len(rate.stretches))
        return rate.value

    def _nothing_counted(self) -> UnrankableError:
        obstacles = "".join(f" {text}" for text in sorted(self._obstacles))
        if self._unit:
            return UnrankableError(
                f"At {self._pair}, it made no {self._unit.plural}.{obstacles}",
                f"liveprof counts {self._unit.meaning}. Or {PATTERN_ADVICE}.",
            )
        last_resort = (
            "If it was still loading, name what to wait for, as in --measure steps."
            if self._duration
            else "To time the whole command, loading included, pass --measure command."
        )
        return UnrankableError(
            f"It did no work that liveprof can compare: no steps, tokens or runs.{obstacles}",
            f"Call liveprof.step() after each batch, or {PATTERN_ADVICE}. {last_resort}",
        )

    def _best_unit(self) -> Unit | None:
        return next(filter(self._total, UNITS.values()), None)

    def _total(self, unit: Unit) -> int:
        return sum(log.done for log in self._logs[unit.name].values())

    def _rate(self, unit: Unit) -> Rate | None:
        return steady_rate(self._logs[unit.name].values())

    def _read(self) -> None:
        processes = self._program.monitor.snapshot().processes
        notices = (notice for process in processes for notice in process.notices)
        self._obstacles = {each.text for each in notices if each.topic == "entry"}
        for process in processes:
            metrics, source = process.metrics[Period.TOTAL], process.origin.source
            if not (seconds := metrics.span / SECOND):
                continue
            # Lengths come from the shim's clock. Ours only lines the processes up.
            now = self._starts.setdefault(source, time.monotonic() - seconds) + seconds
            allocated = _allocated(metrics)
            for op in metrics.ops if len(self._inputs) < MAX_INPUTS else ():
                self._inputs.update({(op.name, row.inputs): row.samples for row in op.inputs})
            for unit in UNITS.values():
                worked = unit.seconds(metrics) if unit.seconds else None
                reading = Reading(now, unit.count(metrics), worked, allocated)
                self._logs[unit.name][source].add(reading)
            self._logs[_OPS][source].add(Reading(now, sum(op.calls or 0 for op in metrics.ops)))


def _allocated(metrics: Metrics) -> Counter[str]:
    allocated = Counter[str]()
    for row in metrics.op_memory:
        allocated[row.op or ""] += row.allocated_bytes
    return allocated
