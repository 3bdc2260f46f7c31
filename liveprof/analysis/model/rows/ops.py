"""Rows of ops, spans and modules. Rates are per second."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin, Series
from liveprof.analysis.model.history import History
from liveprof.analysis.model.rows.activities import BACKWARD_NODE, OPERATOR
from liveprof.analysis.model.rows.kernels import GRAPH_LAUNCH
from liveprof.protocol import latency
from liveprof.protocol.events.core import (
    Shape,
)


class CallEdge(NamedTuple):
    """The calls between an op and one caller or callee. No name means no enclosing op."""

    name: str | None
    calls: int
    total_time: int


class Share(NamedTuple):
    """Self time of an op for a module. The rest is known where the op is the module's own call."""

    name: str
    self_time: int
    calls: int | None = None
    total_time: int | None = None
    backward_time: int | None = None  # A part of `self_time`.
    forward_calls: int | None = None
    flops: int | None = None
    output_bytes: int | None = None


class InputRow(NamedTuple):
    inputs: tuple[tuple[str | None, Shape | None], ...]
    samples: int
    mean_time: int
    module: str | None  # Of the latest sample.


class OpRow(NamedTuple):
    origin: Origin
    name: str
    device: str
    calls: int | None
    rate: float | None
    self_time: int
    share: float  # Of the self time of all ops on its device, until `wall_time.py` rescales it.
    total_time: int
    longest: int | None
    is_sampled: bool  # Any of its figures comes from a sample.
    histogram: Mapping[int, int]  # The calls in each bucket of `protocol.latency`.
    trend: Sequence[float]  # Its self time in each recent tick, as a fraction of the tick.
    callers: Sequence[CallEdge]
    callees: Sequence[CallEdge]
    modules: Sequence[Share]
    inputs: Sequence[InputRow]
    gpu_self: int | None = None  # Of the kernels and copies that it launched itself,
    gpu_total: int | None = None  # and with those of its callees.
    engine: str | None = None
    shows_engine: bool = False  # Another engine has an op of the same name.
    nested_time: int = 0  # Of calls inside another of its own. `total_time` has that only once.
    has_estimated_calls: bool = False
    flops: int | None = None
    moved_bytes: int | None = None  # Of the inputs and outputs of the calls that have FLOPs.

    @property
    def p50(self) -> int | None:
        return self._quantile(0.5)

    @property
    def p99(self) -> int | None:
        return self._quantile(0.99)

    def _quantile(self, fraction: float) -> int | None:
        """It is worked out on demand, since a screen shows few of the rows."""
        if not self.histogram:
            return None
        if self.longest and len(self.histogram) == 1 == sum(self.histogram.values()):
            return self.longest
        estimate = latency.quantile(self.histogram, fraction)
        return estimate if self.longest is None else min(estimate, self.longest)

    @property
    def key(self) -> tuple[str, str | None]:
        """What tells it from the other ops of its device."""
        return self.name, self.engine

    @property
    def is_label(self) -> bool:
        """A range that Python has put around its work, or a wait. It is no work of the engine's."""
        is_work = OPERATOR.fullmatch(self.name) or self.name.startswith(BACKWARD_NODE)
        is_work = is_work or "Backward" in self.name or self.name == GRAPH_LAUNCH
        return self.engine in ("pytorch", "nvtx") and not is_work

    @property
    def summed_time(self) -> int:
        """Of each call, added up: what a mean is taken of."""
        return self.total_time + self.nested_time


class SpanRow(NamedTuple):
    """A span, a step, a function, or anything else that is timed but is no op."""

    kind: str
    times: OpRow  # With no self time, callers or modules.
    history: History  # The mean time of those that ended, in each tick that had any.
    # These are only known of a route or a function.
    exceptions: int | None = None
    awaiting: int | None = None  # The part of its total time in which it was suspended.

    @property
    def running(self) -> int | None:
        return None if self.awaiting is None else max(self.times.total_time - self.awaiting, 0)


class ModuleRow(NamedTuple):
    origin: Origin
    path: str
    self_time: int
    share: float
    ops: tuple[Share, ...]
    calls: int | None  # Unless it is known from a sample.
    total_time: int | None


class LatencySeriesRow(NamedTuple):
    """Of a step, a span, or an op that has taken much of the time."""

    name: str
    kind: str
    latency: Series
    elements: Series  # In the inputs of a sampled call.
