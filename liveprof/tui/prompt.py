"""A line that is being typed."""

from collections.abc import Callable
from dataclasses import dataclass

from textual import events

MAX_LENGTH = 200
_CLOSING = ("enter", "escape", "up", "down", "tab")


def _nothing(text: str) -> None:
    pass


@dataclass
class Prompt:
    label: str
    hint: str
    text: str = ""
    on_change: Callable[[str], None] = _nothing
    on_accept: Callable[[str], str | None] = _nothing  # Returns something to tell the user.

    def take(self, key: events.Key) -> bool:
        """Returns whether that closes it."""
        typed = self.text + (key.character or "") * key.is_printable
        edits = {"backspace": typed[:-1], "ctrl+u": "", "escape": ""}
        self.text = edits.get(key.key, typed)[:MAX_LENGTH]
        self.on_change(self.text)
        return key.key in _CLOSING
