"""How probes ask questions of the target's Python, without knowing how it is reached."""

from typing import Any, Protocol

from liveprof.errors import LiveprofError
from liveprof.protocol.validation import checker


class GuestError(LiveprofError):
    """The question was asked, and has no good answer."""


class NoPythonError(LiveprofError):
    """The target's Python has not started yet, or is exiting."""


class Guest(Protocol):
    def call(self, module: str, function: str, *arguments: object) -> Any:
        """Runs a function of `shim/guest/`. Arguments and result are Python literals."""

    def undo_with(self, module: str, function: str, *arguments: object) -> None:
        """From the next call on, the shim runs this when we have gone, however we went."""


def ask(guest: Guest, answer_type: Any, module: str, function: str, *arguments: object) -> Any:
    """Calls the guest, and checks its answer against a type annotation."""
    answer = guest.call(module, function, *arguments)
    if not checker(answer_type)(answer):
        raise GuestError("its answer is malformed")
    return answer
