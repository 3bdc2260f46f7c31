"""The ways to learn a trial's throughput. One meter serves a whole sweep."""

import re
import subprocess
from collections.abc import Sequence
from typing import Any

from liveprof.tuning.output import Output, throughput_in
from liveprof.tuning.results import Failure
from liveprof.tuning.trial_process import spawn_plainly


class Meter:
    """Reads the first group of a pattern's last match."""

    def __init__(self, unit: str, pattern: re.Pattern[str] | None, if_missing: str = "") -> None:
        self.unit = unit
        self.pattern = pattern
        self.notes: dict[str, None] = {}  # What the user must know to read the figures.
        self._if_missing = if_missing

    def spawn(
        self, command: Sequence[str], env: dict[str, str], **options: Any
    ) -> "subprocess.Popen[bytes]":
        return spawn_plainly(command, env, **options)

    def has_enough(self, pid: int) -> bool:
        """Called a few times a second. True ends the trial as a success."""
        return False

    def stop(self) -> None:
        """The trial has ended, in whatever way."""

    def throughput(self, output: Output, seconds: float) -> float | Failure:
        if not output.match:
            return Failure("failed", self._if_missing)
        text = output.match[1] or ""
        return throughput_in(text) or Failure("failed", f"{text[:40]!r} is not a throughput")


class BenchmarkMeter(Meter):
    """For our own benchmarks, which also say what they ran."""

    def __init__(self) -> None:
        super().__init__(
            "throughput", re.compile(r"^result: (\S+) (\S+) (.+)"), "it gave no result"
        )

    def throughput(self, output: Output, seconds: float) -> float | Failure:
        if output.match:
            self.unit = output.match[2]
            self.notes[output.match[3]] = None
        return super().throughput(output, seconds)
