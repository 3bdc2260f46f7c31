import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.library import Library
from liveprof.protocol.events import Engine, Notice
from liveprof.protocol.plan import FunctionHook, HookPlan
from liveprof.protocol.schema import Event


class Probe(ABC):
    """What liveprof knows of one engine in one process."""

    title: ClassVar[str]
    module: ClassVar[str]  # Whose import loads it.
    library: ClassVar[re.Pattern[str]]  # Is found in the path of a library that means it is loaded.

    @abstractmethod
    def plan(self) -> HookPlan:
        """The best plan so far."""

    @abstractmethod
    def events(self) -> list[Event]:
        """All of this engine's part of the probes scope."""

    def study(self, libraries: Sequence[Library]) -> None:  # noqa: B027
        """Gets all the loaded ones, whenever they have changed."""

    def learn(self, python: Interpreter, called_models: Collection[int]) -> None:  # noqa: B027
        """Reads what is due from the target's Python. UnreadableError means to try again later.

        `called_models` are the addresses of those that the hooks have seen, and have no name for.
        """

    def hurry(self) -> None:  # noqa: B027
        """Makes all that it learns due now."""


class NativeProbe(Probe):
    """For an engine that is hooked through the trampoline."""

    def __init__(self) -> None:
        self.version: str | None = None
        self.notices: dict[str, str] = {}
        self._hooks: dict[int, tuple[FunctionHook, ...]] = {}

    @abstractmethod
    def hooks_in(self, library: Library, loaded: Sequence[Library]) -> Iterable[FunctionHook]: ...

    def study(self, libraries: Sequence[Library]) -> None:
        for library in libraries:
            if library.start not in self._hooks and self.library.search(library.path):
                hooks = self.hooks_in(library, libraries)
                self._hooks[library.start] = tuple(
                    replace(hook, engine=self.module) for hook in hooks
                )

    def plan(self) -> HookPlan:
        return HookPlan(functions=tuple(hook for each in self._hooks.values() for hook in each))

    def events(self) -> list[Event]:
        notices = (Notice(f"{self.module} {topic}", text) for topic, text in self.notices.items())
        return [Engine(self.module, self.version), *notices]

    def is_version(self, least: tuple[int, int], most: tuple[int, int]) -> bool:
        found = re.match(r"(\d{1,9})\.(\d{1,9})", self.version or "")
        return found is not None and least <= (int(found[1]), int(found[2])) <= most

    def note_unknown_version(self, consequence: str) -> None:
        engine = f"{self.title} {self.version or 'of this build'}"
        self.notices["version"] = f"liveprof does not know {engine}, so {consequence}."
