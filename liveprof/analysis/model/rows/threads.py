"""Rows of threads and their pools."""

from typing import NamedTuple

from liveprof.analysis.model.basics import Origin


class CallInProgress(NamedTuple):
    op: str
    elapsed: int


class ThreadRow(NamedTuple):
    origin: Origin
    tid: int
    inner_tid: int
    name: str
    group: str
    state: str
    busy: float | None
    waiting: float | None = None
    spinning: float | None = None  # A part of `busy`.
    voluntary_switches: int | None = None
    forced_switches: int | None = None
    switch_rate: float | None = None
    stack: tuple[CallInProgress, ...] = ()  # Outermost first.


class GroupRow(NamedTuple):
    """Threads of one pool. Their shares are sums, so in cores."""

    origin: Origin
    name: str
    threads: int
    busy: float | None
    waiting: float | None
    spinning: float | None
    switch_rate: float | None
