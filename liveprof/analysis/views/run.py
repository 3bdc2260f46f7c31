"""Puts the processes of a run together into one snapshot."""

from collections.abc import Sequence
from dataclasses import replace

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import EpisodeRow, ProcessSnapshot, Snapshot
from liveprof.analysis.views.gpu_memory import with_rest_of_gpus
from liveprof.analysis.views.gpus import gpus_of
from liveprof.analysis.views.service import serves
from liveprof.analysis.views.workers import labels_of


def snapshot_of(start: int, end: int, processes: Sequence[ProcessSnapshot]) -> Snapshot:
    """A virtual clock goes first, since those who start one have come for its figures."""
    virtual = [each for each in processes if each.clock.is_virtual]
    if not virtual:
        return _on_one_clock(start, end, processes)
    real = _with_work_of_their_own(processes)
    beside = _on_one_clock(start, end, real) if real else None
    return replace(_on_one_clock(start, end, _most_detailed(virtual)), beside=beside)


def _on_one_clock(start: int, end: int, processes: Sequence[ProcessSnapshot]) -> Snapshot:
    gpus = gpus_of(processes)
    processes = [with_rest_of_gpus(each, gpus) for each in _without_needless_notices(processes)]
    episodes = (EpisodeRow(p.origin, episode) for p in processes for episode in p.episodes)
    return Snapshot(start, end, tuple(processes), gpus, labels_of(processes)).with_episodes(
        episodes
    )


def _most_detailed(processes: list[ProcessSnapshot]) -> list[ProcessSnapshot]:
    """A program that makes the header's calls may also print a log, which tells less."""
    calling = [p for p in processes if any(engine.name == "simulator" for engine in p.engines)]
    return calling or processes


def _with_work_of_their_own(processes: Sequence[ProcessSnapshot]) -> list[ProcessSnapshot]:
    """In real time. One that only wraps another, or only drives a virtual clock, is left out."""
    implied = {(p.definition.host, p.origin.pid) for p in processes if p.clock.is_virtual}
    implied |= {(each.definition.host, each.definition.parent) for each in processes}

    def has_work(process: ProcessSnapshot) -> bool:
        total = process.metrics[Period.TOTAL]
        is_implied = (process.definition.host, process.origin.pid) in implied
        return bool(not is_implied or total.ops or total.spans)

    return [each for each in processes if not each.clock.is_virtual and has_work(each)]


def _without_needless_notices(processes: Sequence[ProcessSnapshot]) -> list[ProcessSnapshot]:
    """That a wrapper or a helper lacks an engine or a function is no news when another has it."""
    settled = {"engine" for each in processes if each.engines} | {
        f"function {span.times.name}"
        for each in processes
        for span in each.metrics[Period.TOTAL].spans
        if span.kind == "function"
    }
    settled |= {"service", "engine"} if any(map(serves, processes)) else set()
    return [
        replace(each, notices=tuple(n for n in each.notices if n.topic not in settled))
        if any(notice.topic in settled for notice in each.notices)
        else each
        for each in processes
    ]
