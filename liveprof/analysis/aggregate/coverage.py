"""For how long the hooks have reported, how much of that they saw, and what they cost."""

from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.protocol.events import core as e


class CoverageAggregator(Aggregator):
    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        hooked, covered, cost = (
            metrics.counters.sum(e.Tick, name) for name in ("duration", "covered", "cost")
        )
        has_prompts = self._tables[e.Tokens].columns["prompt"].total(())
        has_tokens = has_prompts or self._tables[e.Tokens].columns["decoded"].total(())
        is_scaled = covered < hooked
        has_sampled_tensors = is_scaled or bool(
            metrics.counters.sum(e.Tick, "with_sampled_tensors")
        )
        return replace(
            metrics,
            hooked=hooked,
            coverage=min(covered / (hooked + metrics.unhooked), 1.0) if hooked else 1.0,
            is_scaled=is_scaled,
            has_sampled_tensors=has_sampled_tensors,
            is_sampled=has_sampled_tensors
            or bool(metrics.counters.sum(e.OpCalls, "estimated_time")),
            cost=cost / hooked if hooked and cost else None,
            tokens=metrics.counters.sum(e.Tokens, "decoded") if has_tokens else None,
            prompt_tokens=metrics.counters.sum(e.Tokens, "prompt") if has_prompts else None,
        )

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        total = process.metrics[Period.TOTAL]
        dropped = total.counters.sum(e.Tick, "dropped")
        return replace(process, dropped=dropped, is_sampled=total.is_sampled)
