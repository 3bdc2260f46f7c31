"""Where the screens get their snapshots."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from liveprof.analysis.model.snapshot import CaptureRow, Snapshot
from liveprof.errors import LiveprofError
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import SourceLine
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.text import Fragment, Line

# Returns something to tell the user, or to ask. LiveprofError is told too.
Control = Callable[[], Prompt | str | None]


class Key(NamedTuple):
    keys: str
    hint: str
    meaning: str


class Feed(ABC):
    keys: Sequence[Key] = ()
    no_capture = "There is no capture."

    def __init__(self) -> None:
        self._frozen: Snapshot | None = None

    @abstractmethod
    def latest(self) -> Snapshot: ...

    def snapshot(self) -> Snapshot:
        return self._frozen or self.latest()

    def controls(self) -> Mapping[str, Control]:
        """By the id of their key's binding."""
        return {"pause": self._freeze_or_thaw}

    def status(self) -> Line:
        return [Fragment("paused", "warn")] if self._frozen else []

    def failures(self) -> list[str]:
        return []

    def captures(self, snapshot: Snapshot) -> list[CaptureRow]:
        return snapshot.captures

    def calls_of(self, capture: CaptureRow) -> Iterable[Batch]:
        """From any thread."""
        return ()

    def python_stack(self, source: int, tid: int) -> list[SourceLine]:
        """May wait for another host. Raises LiveprofError with the reason if there is none."""
        raise LiveprofError("a recording has no stacks")

    def _freeze_or_thaw(self) -> None:
        self._frozen = None if self._frozen else self.latest()


class Program(Protocol):
    """One that liveprof has started."""

    def output(self) -> list[str]: ...

    def is_running(self) -> bool: ...

    def stop(self) -> None: ...

    def has_begun_to_wait_for_input(self) -> bool:
        """True once for each wait."""

    def input_prompt(self) -> Prompt: ...
