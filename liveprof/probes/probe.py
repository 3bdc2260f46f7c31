from abc import ABC, abstractmethod
from collections.abc import Set
from typing import ClassVar

from liveprof.protocol.events import Event
from liveprof.protocol.guest import Guest
from liveprof.protocol.plan import HookPlan


class Probe(ABC):
    """What liveprof knows of one engine in one process. Libraries are given by file name."""

    title: ClassVar[str]
    module: ClassVar[str]  # Whose import loads it.

    @classmethod
    @abstractmethod
    def is_loaded(cls, libraries: Set[str]) -> bool: ...

    @abstractmethod
    def plan(self) -> HookPlan:
        """The best plan so far. The first must not need the target's Python, which may hang."""

    @abstractmethod
    def learn(self, guest: Guest) -> bool:
        """Asks the target's Python one thing, if any is due. Returns whether more is due now."""

    @abstractmethod
    def hurry(self) -> None:
        """Makes due all that is quick to ask."""

    @abstractmethod
    def events(self, libraries: Set[str]) -> list[Event]:
        """All of this engine's part of the probes scope."""
