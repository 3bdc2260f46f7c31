"""Where the screens get their snapshots."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from liveprof.analysis.model.snapshot import CaptureRow, Snapshot
from liveprof.monitor.recording.player import Player
from liveprof.protocol.batch import Batch
from liveprof.sampler import source_text
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.widgets.page import TitledPage
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.text import Fragment, Line

if TYPE_CHECKING:
    from liveprof.analysis.dram.records import RequestSource

# What a key leads to: a line to type, a page to open, a message for the footer, or nothing.
Outcome = Prompt | TitledPage | str | None
Control = Callable[[], Outcome]  # If it raises LiveprofError, the footer shows that.


class Feed(ABC):
    keys: Sequence[KeyHint] = ()
    table_keys_before_own = 3  # How many hints for tables the footer puts before `keys`.
    no_capture = "There is no capture."
    player: Player | None = None  # Only a feed that can go back in time has one.

    def __init__(self) -> None:
        self._frozen: Snapshot | None = None

    @abstractmethod
    def latest(self) -> Snapshot: ...

    def snapshot(self) -> Snapshot:
        return self._frozen or self.latest()

    def controls(self) -> Mapping[str, Control]:
        """What the feed's keys do, by the id of their binding."""
        return {"pause": self._toggle_pause}

    def status(self) -> Line:
        return [Fragment("paused", "warn")] if self._frozen else []

    def elapsed(self) -> int | None:
        """The time for the header, if it is not the length of the snapshot."""
        return None

    def problems(self) -> list[str]:
        return []

    def captures(self, snapshot: Snapshot) -> list[CaptureRow]:
        return snapshot.captures

    def calls_of(self, capture: CaptureRow) -> Iterable[Batch]:
        """Returns the batches of a capture. Any thread may call this."""
        return ()

    def requests(self) -> "RequestSource | None":
        """A simulation's single pushes and pops, as far as they were kept."""
        return None

    def whole(self) -> Snapshot:
        """Of all the time that the feed has, which in a replay goes past the present."""
        return self.latest()

    def stacks_between(self, start: int, end: int) -> Snapshot:
        """A snapshot whose totals have the stack samples of about that time."""
        return Snapshot(start, end, ())

    def source_line(self, source: int, file: str, number: int) -> str | None:
        """The text of a line of that process's code. This may wait for another host."""
        return source_text.in_file(file, number)

    def _toggle_pause(self) -> None:
        self._frozen = None if self._frozen else self.latest()


class Program(Protocol):
    """A program that liveprof has started."""

    def output(self) -> list[str]: ...

    def is_running(self) -> bool: ...

    def stop(self) -> None: ...

    def has_begun_to_wait_for_input(self) -> bool:
        """Returns True once each time that the program starts to read its terminal."""

    def input_prompt(self) -> Prompt: ...
