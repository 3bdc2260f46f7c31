"""A job in a few words: its steps, or for a server its requests or its tokens."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from liveprof.analysis.model.basics import Period, sum_known
from liveprof.analysis.model.rows.ops import ModuleRow, SpanRow
from liveprof.analysis.model.rows.steps import Phase
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.steps import model_tree
from liveprof.analysis.steps.arithmetic import Arithmetic, arithmetic_of
from liveprof.analysis.views import pooling, service
from liveprof.analysis.views.wall_time import doing_the_work
from liveprof.protocol.events.core import OPTIMIZER_STEP
from liveprof.text import formatting

_REQUESTS = ("span", "function")
_TITLES = {
    "prompt": "Prompt",
    "generation": "Generation",
    "step": "Step",
    OPTIMIZER_STEP: "Step",
    service.ALL_ROUTES: "Requests",
}


class Summary(NamedTuple):
    """With several ranks, the figures are those of a typical rank."""

    unit: SpanRow | None  # The step, all requests, or else the span with the most time.
    rate: float | None
    token_rate: float | None
    prompt_token_rate: float | None
    arithmetic: Arithmetic | None
    parts: Mapping[str, float]  # The phases, or an encoder and a decoder, as shares of wall time.
    side: str | None  # Where there is a GPU, whose time they divide: "the GPU" or "the host".

    @property
    def facts(self) -> list[str]:
        facts = []
        if times := self.unit and self.unit.times:
            facts += [_TITLES.get(times.name, times.name), formatting.duration(times.p50)]
            if times.name == service.ALL_ROUTES:
                facts.append(f"p99 {formatting.duration(times.p99)}")
            facts += [f"{formatting.number(self.rate)} a second"] * bool(self.rate)
        if self.unit and self.unit.exceptions:
            facts.append(formatting.counted(self.unit.exceptions, "exception"))
        facts += [f"{formatting.number(self.token_rate)} tokens/s"] * bool(self.token_rate)
        if self.prompt_token_rate:
            facts.append(f"{formatting.number(self.prompt_token_rate)} prompt tokens/s")
        if work := self.arithmetic:
            facts.append(formatting.flop_rate(work.flop_rate))
            if work.peak_flop_rate:
                facts.append(f"{formatting.percent(work.flop_rate / work.peak_flop_rate)} of peak")
        return facts


def summary_of(
    processes: Sequence[ProcessSnapshot], period: Period, modules: Sequence[ModuleRow]
) -> Summary:
    """The shares of `modules` must be of wall time."""
    workers = doing_the_work(processes)
    all_metrics = [each.metrics[period] for each in workers]
    steps = [step for each in all_metrics if (step := each.step)]
    requests = [span for each in all_metrics for span in each.spans if span.kind in _REQUESTS]
    units = pooling.spans([each.span for each in steps] or requests)
    unit = max(units, key=lambda each: each.times.total_time, default=None)
    if not steps:
        unit = service.total_of(service.spans_of(processes, period)) or unit
    phases = [each.phases for each in steps if each.phases]
    if phases:
        parts = {one.value: sum(each[one] for each in phases) / len(phases) for one in Phase}
    else:
        parts = model_tree.halves_of(modules)
    works = [work for each in workers if (work := arithmetic_of(each, each.metrics[period]))]
    side = "the GPU" if all(each.is_on_gpu for each in steps) else "the host"
    return Summary(
        unit,
        unit and unit.times.rate and unit.times.rate / (len(steps) or 1),
        sum_known(each.token_rate for each in all_metrics),
        sum_known(each.prompt_token_rate for each in all_metrics),
        sorted(works, key=lambda each: each.flop_rate)[len(works) // 2] if works else None,
        parts,
        side
        if phases and any(each.cuda or each.metrics[period].gpu_times for each in workers)
        else None,
    )


def about_arithmetic(work: Arithmetic) -> str:
    def with_peak(rate: float, peak: int | None, text: Callable[[float], str]) -> str:
        return text(rate) + (
            f" ({formatting.percent(rate / peak)} of {text(peak)})" if peak else ""
        )

    return (
        f"{with_peak(work.flop_rate, work.peak_flop_rate, formatting.flop_rate)} and "
        f"{with_peak(work.byte_rate, work.peak_byte_rate, formatting.size_rate)}, in ops that have "
        f"{formatting.percent(work.covered)} of all op time"
    )
