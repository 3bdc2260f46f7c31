"""A progress bar for the commands that read large files."""

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.5
REFRESH_SECONDS = 0.1


class ProgressBar:
    """Shows on stderr, if that is a terminal and the work is taking a while. Leaves no trace."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        is_wanted = sys.stderr and sys.stderr.isatty()
        self._next_draw = time.monotonic() + QUIET_SECONDS if is_wanted else float("inf")

    def __call__(self, stage: str, fraction: float) -> None:
        if time.monotonic() >= self._next_draw:
            self._next_draw = time.monotonic() + REFRESH_SECONDS
            bar = self._bar = self._bar or _start()
            bar.update(bar.task_ids[0], description=stage, completed=fraction, refresh=True)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()


def _start() -> "Progress":
    from rich import console, progress

    bar = progress.Progress(
        *("{task.description}", progress.BarColumn(), progress.TaskProgressColumn()),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=1)
    bar.start()
    return bar
