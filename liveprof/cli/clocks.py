"""`--clock`: one side of a recording that has both a simulator and other processes."""

from dataclasses import replace

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError


def part_on(clock: str | None, whole: Snapshot) -> Snapshot:
    """With no clock named, the whole."""
    if clock is None or not whole.processes:
        return whole
    for part in whole.parts:
        if part.clock.unit == clock:
            return replace(part, beside=None)
    raise LiveprofError(f"Nothing in it counts in {clock}. Leave out --clock.", status=2)


def say_what_is_left_out(snapshot: Snapshot) -> None:
    if snapshot.beside:
        pids = ", ".join(str(each.origin.pid) for each in snapshot.beside.processes)
        say(f"This is of the simulation. For what pid {pids} did on the host, add --clock ns.")
