"""The units of work that the hooks can count. Ops are no unit, since a split batch has more."""

from collections.abc import Callable
from dataclasses import dataclass

from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.snapshot import Metrics
from liveprof.protocol.clock import SECOND


@dataclass(frozen=True)
class Unit:
    name: str  # As `--measure` takes it.
    meaning: str
    count: Callable[[Metrics], int]
    # The time that the counted units took. Only units that follow each other directly have it.
    seconds: Callable[[Metrics], float] | None = None
    has_fixed_size: bool = False  # If false, the unit's size depends on the program's batch.
    is_marked: bool = False  # The program itself has said that this is its unit of work.
    is_a_label: bool = False  # The unit is counted from PyTorch's profiler labels.

    @property
    def plural(self) -> str:
        return self.name.replace("-", " ")


def _steps(metrics: Metrics, *, are_marked: bool) -> list[OpRow]:
    """An engine's runs are steps too, under another name than those that the program marks."""
    steps = (row.times for row in metrics.spans if row.kind == "step")
    return [row for row in steps if (row.name == "step") == are_marked]


def _optimizer_steps(metrics: Metrics) -> int:
    return sum(op.calls or 0 for op in metrics.ops if op.name.startswith("Optimizer.step#"))


_BEST_FIRST = (
    Unit(
        "tokens",
        "the tokens that CTranslate2 decodes",
        lambda metrics: metrics.tokens or 0,
        has_fixed_size=True,
    ),
    Unit(
        "steps",
        "the calls of liveprof.step()",
        lambda metrics: sum(row.calls or 0 for row in _steps(metrics, are_marked=True)),
        lambda metrics: sum(row.total_time for row in _steps(metrics, are_marked=True)) / SECOND,
        is_marked=True,
    ),
    Unit("optimizer-steps", "the steps of PyTorch's optimizers", _optimizer_steps, is_a_label=True),
    Unit(
        "runs",
        "ONNX Runtime's runs",
        lambda metrics: sum(row.calls or 0 for row in _steps(metrics, are_marked=False)),
    ),
)
UNITS = {unit.name: unit for unit in _BEST_FIRST}
