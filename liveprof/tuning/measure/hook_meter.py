"""Runs each trial under liveprof, and counts its work from the inside.

A ranked trial has only the hooks that its unit needs. The other hooks cost time at every op, which
would penalise a setting that makes more ops. Only the unranked checks run with every hook.
"""

import contextlib
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Metrics
from liveprof.errors import LiveprofError
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.launch.program import LaunchedProgram, direct_spawner
from liveprof.monitor.options import Options
from liveprof.monitor.process.notices import REFUSAL_TOPIC
from liveprof.protocol.clock import SECOND
from liveprof.tuning.errors import PATTERN_ADVICE, UnrankableError
from liveprof.tuning.grid import Pair
from liveprof.tuning.measure.meters import Meter
from liveprof.tuning.measure.output import Output
from liveprof.tuning.measure.same_work import Comparison, Inputs, size_of
from liveprof.tuning.measure.units import UNITS, Unit
from liveprof.tuning.measure.work_log import PRECISE_UNITS, Progress, Rate, WorkLog, steady_rate
from liveprof.tuning.results import Failure

# With --duration the command may never end, so the search for a unit has to. Loading a model runs
# ops too, but seldom for this long.
SEARCH_SECONDS, SEARCH_SECONDS_OF_OPS = 120.0, 20.0
MAX_INPUTS = 10_000
POLL_SECONDS = 0.35  # This sees every tick. Polling faster would take time from the trial.

_EVERY_HOOK = Options(exact=True, may_inject=False, stack_rate=0, heap_budget=0)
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
        self._ended_sources: set[int] = set()
        self._inputs = Inputs()
        self._refusals: set[str] = set()
        self._enough: Rate | None = None  # The rate from before the trial was killed.
        self._started = self._next_poll = time.monotonic()
        self._is_watching = False
        if self._is_check:
            self._checked.add(self._pair)
        self._program = LaunchedProgram(
            command, self._hooks(), None, env, direct_spawner(**options)
        )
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
        if time.monotonic() < self._next_poll:
            return False
        self._next_poll = time.monotonic() + POLL_SECONDS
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
            self._comparison.add_sizes(unit, self._pair, size_of(rate.intervals, self._inputs))
        if self._must_compare and self._duration is None:
            self._comparison.add_total(unit, self._pair, self._total(unit), len(rate.intervals))
        return rate.value

    def _nothing_counted(self) -> UnrankableError:
        refusals = "".join(f" {text}" for text in sorted(self._refusals))
        if self._unit:
            return UnrankableError(
                f"At {self._pair}, it made no {self._unit.plural}.{refusals}",
                f"liveprof counts {self._unit.meaning}. Or {PATTERN_ADVICE}.",
            )
        last_resort = (
            "If it was still loading, name what to wait for, as in --measure steps."
            if self._duration
            else "To time the whole command, loading included, pass --measure command."
        )
        return UnrankableError(
            f"It did no work that liveprof can compare: no steps, tokens or runs.{refusals}",
            f"Call liveprof.step() after each batch, or {PATTERN_ADVICE}. {last_resort}",
        )

    def _best_unit(self) -> Unit | None:
        return next(filter(self._total, UNITS.values()), None)

    def _total(self, unit: Unit) -> int:
        return sum(log.done for log in self._logs[unit.name].values())

    def _rate(self, unit: Unit) -> Rate | None:
        return steady_rate(self._logs[unit.name].values())

    def _read(self) -> None:
        # The logs already have the counts of the processes that have been retired.
        processes = [p for p in self._program.monitor.snapshot().processes if not p.retired]
        notices = (notice for process in processes for notice in process.notices)
        self._refusals = {each.text for each in notices if each.topic == REFUSAL_TOPIC}
        for process in processes:
            metrics, source = process.metrics[Period.TOTAL], process.origin.source
            if source in self._ended_sources or not (seconds := metrics.hooked / SECOND):
                continue
            if process.ending:  # These are its final counts, and its logs keep them.
                self._ended_sources.add(source)
            # Durations come from the shim's clock. Our clock only aligns the processes.
            now = self._starts.setdefault(source, time.monotonic() - seconds) + seconds
            allocated = _allocated(metrics)
            for op in metrics.ops if len(self._inputs) < MAX_INPUTS else ():
                self._inputs.update({(op.name, row.inputs): row.samples for row in op.inputs})
            for unit in UNITS.values():
                worked = unit.seconds(metrics) if unit.seconds else None
                progress = Progress(now, unit.count(metrics), worked, allocated)
                self._logs[unit.name][source].add(progress)
            self._logs[_OPS][source].add(Progress(now, sum(op.calls or 0 for op in metrics.ops)))


def _allocated(metrics: Metrics) -> Counter[str]:
    allocated = Counter[str]()
    for row in metrics.op_memory:
        allocated[row.op or ""] += row.allocated_bytes
    return allocated
