"""Rows of devices, tensors, and the places that allocate them."""

from typing import NamedTuple

from liveprof.analysis.model.basics import Origin, Series
from liveprof.analysis.model.history import History
from liveprof.protocol.events.core import (
    Shape,
    SourceLine,
)
from liveprof.protocol.events.gpu import MemoryPool


class MemoryRow(NamedTuple):
    origin: Origin
    device: str
    allocations: int
    frees: int
    allocated_bytes: int
    allocation_rate: float | None  # In bytes.
    live_bytes: int
    peak_bytes: int
    growth: float | None
    unknown_frees: int
    is_exact: bool
    live_history: History
    peak_history: History
    rate_history: History
    pool: MemoryPool | None = None
    is_sampled: bool = False
    has_gaps: bool = False  # The hooks were off for a time.


class OpMemoryRow(NamedTuple):
    origin: Origin
    op: str | None
    device: str
    allocations: int
    allocated_bytes: int
    allocation_rate: float | None
    live_bytes: int


class TensorRow(NamedTuple):
    """A parameter that is older than the hooks has no id and no time of birth."""

    origin: Origin
    id: int | None
    name: str | None
    device: str
    bytes: int
    born: int | None
    op: str | None
    line: SourceLine | None
    dtype: str | None
    shape: Shape | None
    is_shape_inferred: bool


class AllocationSiteRow(NamedTuple):
    origin: Origin
    op: str | None
    line: SourceLine | None
    device: str
    tensors: int
    bytes: int
    oldest_age: int
    dtype: str | None
    shape: Shape | None
    history: Series = ()  # Of its bytes, if it has held on to any.


class ActivityRow(NamedTuple):
    time: int
    tensor: TensorRow
    lifetime: int | None  # None for an allocation.


class HolderRow(NamedTuple):
    op: str | None
    line: SourceLine | None
    tensors: int
    bytes: int


class OutOfMemoryRow(NamedTuple):
    """An allocation for which there was no memory."""

    origin: Origin
    time: int
    device: str
    requested: int
    allocated: int | None
    reserved: int | None
    op: str | None
    line: SourceLine | None
    holders: tuple[HolderRow, ...]  # Of the tensors that were made since the attach.
    owners: tuple[tuple[str, int], ...]  # Paths and bytes, from the last walk before it.
    age_of_owners: int | None
