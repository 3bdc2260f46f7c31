"""Updating the parameters takes much of each step."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.steps import Phase
from liveprof.analysis.stacks.hot_places import hottest_place
from liveprof.analysis.steps import phases
from liveprof.text import formatting

KIND = "optimizer-bound"
PERIODS = tuple(Period)

LEAST_SHARE = 0.4
LEAST_STEPS = 3

_FUSABLE = ("Adam", "AdamW", "SGD", "Adagrad")
_LARGER = "each update more samples: a larger batch, or gradient accumulation."


def find(case: Case) -> Iterator[Finding]:
    metrics, step = case.metrics, case.metrics.step
    if metrics.hooked < LEAST_DURATION or not (step and step.phases):
        return
    share, prefix = step.phases[Phase.OPTIMIZER], f"{phases.OPTIMIZER_LABEL}step#"
    labels = [op for op in metrics.ops if op.name.startswith(prefix)]
    if share < LEAST_SHARE or not labels or (step.span.times.calls or 0) < LEAST_STEPS:
        return
    name = max(labels, key=lambda op: op.total_time).name.removeprefix(prefix).partition(".")[0]
    own = (s for s in phases.samples_of_loop(metrics) if s.stack.phase is Phase.OPTIMIZER)
    place = hottest_place(own)
    evidence = f"{formatting.percent(share)} of each step goes into {name}.step"
    evidence += f", at {formatting.place(place, with_library=False)}." if place else "."
    if size := case.process.parameter_bytes:
        evidence += f" The model has {formatting.size(size)} of parameters."
    evidence += " That may include waiting for the GPU." * bool(
        case.process.cuda and not step.is_on_gpu
    )
    is_fused = any(op.name.startswith("aten::_fused_") for op in metrics.ops)
    can_fuse = name in _FUSABLE and not is_fused
    advice = f"Pass fused=True to {name}, or give {_LARGER}" if can_fuse else f"Give {_LARGER}"
    yield case.finding(KIND, "", evidence, advice)._replace(place=place, stake=share)
