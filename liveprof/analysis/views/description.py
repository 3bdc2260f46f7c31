"""A run in words: for the Host tab, the text report, and telling two runs apart."""

from collections import Counter

from liveprof.analysis.model import phrases
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.protocol.events.core import Settings
from liveprof.protocol.events.gpu import NO_DRIVER
from liveprof.text import formatting, times

Facts = dict[str, str | None]  # None where it is unknown.


def of_time(snapshot: Snapshot) -> Facts:
    return {
        "start": times.dated(snapshot.start),
        "end": times.dated(snapshot.end),
        "length": formatting.time_on(snapshot.clock.unit, snapshot.duration),
    }


def of_host(process: ProcessSnapshot) -> Facts:
    host = process.host
    counts = ((host.cores, "core"), (host.cpus, "hardware thread"))
    gpus = Counter(
        gpu.name + (f" with {formatting.size(gpu.memory)}" if gpu.memory else "")
        for gpu in process.gpus
    )
    no_gpus = host.gpu_problem or (NO_DRIVER if host.kernel and not host.driver else None)
    return {
        "host": process.definition.host or None,
        "address": host.address,
        "OS": host.system,
        "kernel": host.kernel,
        "CPU": host.cpu,
        "cores": ", ".join(formatting.counted(count, noun) for count, noun in counts if count)
        or None,
        "memory": formatting.size(host.memory) if host.memory else None,
        "GPUs": ", ".join(f"{count} × {name}" for name, count in gpus.items()) or no_gpus,
        "driver": host.driver,
    }


def of_process(process: ProcessSnapshot) -> Facts:
    engine_settings = tuple(pair for engine in process.engines for pair in engine.settings)
    return {
        "command": process.definition.command,
        "engines": ", ".join(map(formatting.engine, process.engines)) or None,
        "allowed": phrases.cores(process) if process.cores else None,
        "threads": _joined(engine_settings, " ", ", "),
        "environment": _joined(process.definition.settings, "=", " "),
    }


def of_process_for_reading(process: ProcessSnapshot) -> Facts:
    """The same with remarks for a reader, which `diff` must not take for differences."""
    facts = of_process(process)
    if process.limits:
        facts["limits"] = phrases.limits(process)
    if facts["environment"] and not process.definition.are_settings_current:
        facts["environment"] += " (when it started)"
    return facts


def main_process(snapshot: Snapshot) -> ProcessSnapshot:
    """The first with an engine, since the very first is often a wrapper. There must be one."""
    return max(snapshot.processes, key=lambda process: bool(process.engines))


def _joined(settings: Settings, sign: str, separator: str) -> str | None:
    return separator.join(sign.join(pair) for pair in settings) or None
