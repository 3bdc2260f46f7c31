from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.steps import phases


class StepAggregator(Aggregator):
    """It keeps nothing, since steps follow from spans, ops and samples."""

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        return replace(metrics, steps=Deferred(phases.steps_of, metrics))
