"""The base classes of the engines' adapters."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.library import Library
from liveprof.protocol.events.core import Engine, Notice
from liveprof.protocol.plan import FunctionHook, HookPlan
from liveprof.protocol.schema import Event
from liveprof.text import formatting


class EngineAdapter(ABC):
    """Hooks one engine in one process. To add an engine, list a subclass in `ADAPTERS`."""

    name: ClassVar[str]  # The engine's name in recordings and reports.
    module: ClassVar[str]  # The Python module whose import loads the engine.
    library: ClassVar[re.Pattern[str]]  # The engine is loaded once a library's path matches this.

    @classmethod
    def title(cls) -> str:
        return formatting.engine(Engine(cls.name, None))

    @abstractmethod
    def plan(self) -> HookPlan:
        """The hooks to install, as far as the scans and queries so far allow."""

    @abstractmethod
    def events(self) -> list[Event]:
        """Everything known of the engine: its version, its notices, its parameters and so on."""

    def scan_libraries(self, libraries: Sequence[Library]) -> None:  # noqa: B027
        """Is called with all the loaded libraries, whenever that set has changed."""

    def query_python(self, python: Interpreter, called_models: Collection[int]) -> None:  # noqa: B027
        """Reads what is due from the target's Python. UnreadableError means to try again later.

        `called_models` are the addresses of models that the hooks have seen but cannot name.
        """

    def refresh_now(self) -> None:  # noqa: B027
        """Makes the next `query_python` read everything, even what is not due yet."""


class NativeAdapter(EngineAdapter):
    """For an engine whose native functions are hooked through the shim's trampoline."""

    def __init__(self) -> None:
        self.version: str | None = None
        self.notices: dict[str, str] = {}
        self._hooks: dict[int, tuple[FunctionHook, ...]] = {}

    @abstractmethod
    def hooks_in(self, library: Library, loaded: Sequence[Library]) -> Iterable[FunctionHook]: ...

    def scan_libraries(self, libraries: Sequence[Library]) -> None:
        for library in libraries:
            if library.start not in self._hooks and self.library.search(library.path):
                hooks = self.hooks_in(library, libraries)
                self._hooks[library.start] = tuple(
                    replace(hook, engine=self.name) for hook in hooks
                )

    def plan(self) -> HookPlan:
        return HookPlan(functions=tuple(hook for each in self._hooks.values() for hook in each))

    def events(self) -> list[Event]:
        notices = (Notice(f"{self.name} {topic}", text) for topic, text in self.notices.items())
        return [Engine(self.name, self.version), *notices]

    def is_version(self, least: tuple[int, int], most: tuple[int, int]) -> bool:
        found = re.match(r"(\d{1,9})\.(\d{1,9})", self.version or "")
        return found is not None and least <= (int(found[1]), int(found[2])) <= most

    def warn_of_unknown_version(self, consequence: str) -> None:
        engine = f"{self.title()} {self.version or 'of this build'}"
        self.notices["version"] = f"liveprof does not know {engine}, so {consequence}."
