"""Progress on stderr: a live heat map on a terminal, and otherwise a line for each trial."""

import contextlib
import time
from collections.abc import Callable

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from liveprof.protocol.clock import SECOND
from liveprof.text import formatting, times
from liveprof.tuning import heat_map, report
from liveprof.tuning.measure.output import Output
from liveprof.tuning.results import Failure, Outcome
from liveprof.tuning.schedule import Turn
from liveprof.tuning.sweep import Sweep

_BAR = 20
_VERDICT_LINES = 11  # These lines are left free, so that the map is still in sight at the end.


class Display:
    """A terminal that has hung up is no reason to lose the results, so its errors are ignored."""

    def __init__(self, sweep: Sweep, say: Callable[[str], None]) -> None:
        self._sweep = sweep
        self._planned = sweep.grid.first_pass()
        self._say_plainly = say
        self._said: set[object] = set()
        self._start = time.monotonic()
        self._drawn: object = None
        self._console = Console(stderr=True)
        self._live = None
        if self._console.is_interactive:
            self._live = Live(
                console=self._console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )

    def running(self, turn: Turn, seconds: float) -> None:
        # Only once a second, since drawing takes time from the trial.
        if self._live and self._drawn != (turn, int(seconds)):
            self._drawn = turn, int(seconds)
            done = _BAR * (turn.number - 1) // turn.of
            clock = times.elapsed(int((time.monotonic() - self._start) * SECOND))
            status = f"{'█' * done:░<{_BAR}} {_name(turn)}, {int(seconds)} s   {clock}"
            with contextlib.suppress(OSError):
                self._live.start()
                self._live.update(self._map(turn, Text(f"{status}  Ctrl-C stops")), refresh=True)

    def finished(self, turn: Turn, outcome: Outcome, output: Output) -> None:
        meter = self._sweep.workload.meter
        for note in [note for note in meter.notes if note not in self._said]:
            self._said.add(note)
            self._say(note)
        if isinstance(outcome, Failure):
            self._say(f"{_name(turn)} {outcome.mark}: {outcome.reason}")
            if (lines := tuple(output.last_lines)) not in self._said:
                self._said.add(lines)
                for line in lines:
                    self._say(f"  | {line}")
        elif not self._live:
            summary = (
                f"{report.rate(outcome.throughput, meter.unit)}, {formatting.size(outcome.memory)}"
            )
            self._say(f"{_name(turn)}: {summary if turn.counts else 'discarded'}")

    def stop(self) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()

    def leave_map(self) -> None:
        if self._live and self._sweep.results.ranked():
            with contextlib.suppress(OSError):
                self._console.print(self._map(None, Text()))

    def _map(self, turn: Turn | None, *below: Text) -> Group:
        width, height = self._console.size
        running = turn.pair if turn and turn.counts else None
        lines = heat_map.draw(self._sweep, self._planned, running, width, height - _VERDICT_LINES)
        for line in (lines := [Text(), *lines, *below]):
            line.truncate(width, overflow="crop")
        return Group(*lines)

    def _say(self, message: str) -> None:
        if not self._live:
            self._say_plainly(message)
            return
        with contextlib.suppress(OSError):
            self._console.print(Text(formatting.printable(message)))


def _name(turn: Turn) -> str:
    place = f" ({turn.number}/{turn.of})" if turn.counts else ""
    return f"{turn.stage}{place}: {turn.pair}"
