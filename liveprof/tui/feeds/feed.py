"""Where the screens get their snapshots."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from liveprof.analysis.model.snapshot import CaptureRow, Snapshot
from liveprof.errors import LiveprofError
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import SourceLine
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.widgets.page import TitledPage
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.text import Fragment, Line

# What a key leads to: a line to type, a page to open, a message for the footer, or nothing.
Outcome = Prompt | TitledPage | str | None
Control = Callable[[], Outcome]  # If it raises LiveprofError, the footer shows that.


class Feed(ABC):
    keys: Sequence[KeyHint] = ()
    table_keys_before_own = 3  # How many hints for tables the footer puts before `keys`.
    no_capture = "There is no capture."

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

    def python_stack(self, source: int, tid: int) -> list[SourceLine]:
        """May wait for another host. Raises LiveprofError with the reason if there is no stack."""
        raise LiveprofError("a recording has no stacks")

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
