"""What the monitor asks of each machine that it watches processes on."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from liveprof.monitor.options import SharedOptions
from liveprof.protocol.batch import Batch

FIRST_SOURCE = 0  # This source also carries the events that are about no particular process.


class SourceContext(NamedTuple):
    """What all the sources of a monitor share. Any thread may use each part."""

    source_ids: Iterator[int]
    publish: Callable[[Batch], None]
    options: SharedOptions
    # By pid, for a program that liveprof has started.
    status_of_child: Callable[[int], int | None] = lambda _: None


class HostMonitor(Protocol):
    @property
    def living_sources(self) -> list[int]: ...

    @property
    def is_ready(self) -> bool:
        """Whether every hook that can be installed is live."""

    @property
    def has_finished(self) -> bool: ...

    @property
    def is_capturing(self) -> bool: ...

    def capture(self, seconds: float) -> None: ...

    def measure_memory(self) -> None:
        """Returns at once. Each process's account and owners are renewed soon after."""

    def notify_options_changed(self) -> None:
        """Returns at once. The hooks follow the new options soon after."""

    def source_line(self, source: int, file: str, number: int) -> str | None:
        """The text of a line of that process's code, if it can be read. This may wait."""

    def ask_to_stop(self) -> None: ...

    def await_stop(self, deadline: float) -> None:
        """`deadline` is a value of `time.monotonic`."""
