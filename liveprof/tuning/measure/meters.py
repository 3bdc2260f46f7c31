"""The ways to learn a trial's throughput from outside. One meter serves a whole sweep."""

import re
import subprocess
from collections.abc import Sequence
from typing import Any

from liveprof.tuning.benchmarks.timing import OWN_FAULT_STATUS
from liveprof.tuning.errors import OwnFaultError, UnrankableError
from liveprof.tuning.grid import Pair
from liveprof.tuning.measure import same_work
from liveprof.tuning.measure.output import Output, is_a_time, number_at, throughput_in
from liveprof.tuning.results import Failure
from liveprof.tuning.trial.trial_process import spawn_unwatched


class Meter:
    """Reads the first group of a pattern's last match.

    A `Failure` rules one pair out. If a pair merely cannot be measured, the meter must raise
    instead, because that pair may be the fastest.
    """

    def __init__(self, unit: str, pattern: re.Pattern[str] | None, if_missing: str = "") -> None:
        self.unit = unit
        self.pattern = pattern
        self.notes: dict[str, None] = {}  # What the user must know to read the figures.
        self._if_missing = if_missing

    def wants_check(self, pair: Pair) -> bool:
        """Whether to run this pair once more, uncounted, to see what work it does."""
        return False

    def prepare(self, pair: Pair, *, is_check: bool) -> None:
        self._pair, self._is_check = pair, is_check

    def spawn(
        self, command: Sequence[str], env: dict[str, str], **options: Any
    ) -> "subprocess.Popen[bytes]":
        return spawn_unwatched(command, env, **options)

    def has_enough(self, pid: int) -> bool:
        """Called a few times a second. True ends the trial as a success."""
        return False

    def stop(self) -> None:
        """The trial has ended, in whatever way."""

    def note_failure(self, output: Output, status: int) -> None:
        """Raises if the trial failed through liveprof's fault, and not because of its pair."""

    def throughput(self, output: Output, seconds: float) -> float | Failure:
        if not output.match:
            return Failure("failed", self._if_missing)
        text = number_at(output.match)
        return throughput_in(text) or Failure("failed", f"{text[:40]!r} is not a throughput")


class PatternMeter(Meter):
    """For the user's own pattern, which may pick up something else than the total throughput."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        super().__init__("throughput", pattern, "no line matched --pattern")
        self._matches: list[tuple[Pair, int]] = []

    def throughput(self, output: Output, seconds: float) -> float | Failure:
        if output.match:
            if is_a_time(output.match):
                raise UnrankableError(
                    f"--pattern found a time, {number_at(output.match)[:40]}, "
                    "so the slowest setting would win.",
                    "Have the command print work per second, and match that.",
                )
            self._matches.append((self._pair, output.matches))
            if count := same_work.count_that_multiplies(self._matches):
                raise UnrankableError(
                    f"The number of matches of --pattern grows with {count}, "
                    "so each seems to be the throughput of a single worker.",
                    "Have the command print the total once, and match only that line.",
                )
        return super().throughput(output, seconds)


class CommandMeter(Meter):
    """For a user who has said that the whole command is the work."""

    def __init__(self) -> None:
        super().__init__("commands/s", None)
        self.notes["Timing the whole command, from its start to its exit."] = None

    def throughput(self, output: Output, seconds: float) -> float | Failure:
        return 1 / seconds


class BenchmarkMeter(Meter):
    """For our own benchmarks, which also say what they ran."""

    def __init__(self) -> None:
        super().__init__(
            "throughput", re.compile(r"^result: (\S+) (\S+) (.+)"), "it gave no result"
        )

    def note_failure(self, output: Output, status: int) -> None:
        if status == OWN_FAULT_STATUS:
            raise OwnFaultError(f"Its benchmark raised {output.last_lines[-1]}")

    def throughput(self, output: Output, seconds: float) -> float | Failure:
        if output.match:
            self.unit = output.match[2]
            self.notes[output.match[3]] = None
        return super().throughput(output, seconds)
