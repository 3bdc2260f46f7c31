"""What the monitor asks of each machine that it watches processes on."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from liveprof.protocol.batch import Batch
from liveprof.protocol.events import SourceLine

FIRST_SOURCE = 0  # It also carries what is about no one process.


class SourceContext(NamedTuple):
    """What a host is given. Both are for any thread."""

    source_ids: Iterator[int]
    publish: Callable[[Batch], None]


class HostMonitor(Protocol):
    @property
    def living_sources(self) -> list[int]: ...

    @property
    def is_ready(self) -> bool:
        """Whether every hook that can be had is live."""

    @property
    def has_finished(self) -> bool: ...

    @property
    def is_capturing(self) -> bool: ...

    def capture(self, seconds: float) -> None: ...

    def time_kernels(self, is_wanted: bool) -> None: ...

    def python_stack(self, source: int, tid: int) -> list[SourceLine]:
        """Raises UnreadableError with the reason if there is none."""

    def ask_to_stop(self) -> None: ...

    def await_stop(self, deadline: float) -> None:
        """By `time.monotonic`."""
