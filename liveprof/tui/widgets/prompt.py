"""A line that is being typed."""

from collections.abc import Callable
from dataclasses import dataclass

from textual import events

MAX_LENGTH = 4000  # A terminal's input line holds 4,095 bytes.
SHOWN_LENGTH = 60
ACCEPTING = ("enter", "ctrl+j")
_CLOSING = (*ACCEPTING, "escape", "up", "down", "tab")


def _nothing(text: str) -> None:
    pass


@dataclass
class Prompt:
    label: str
    hint: str
    text: str = ""
    on_change: Callable[[str], None] = _nothing
    on_accept: Callable[[str], str | None] = _nothing  # It may return a message for the user.
    on_end_of_input: Callable[[str], None] | None = None
    is_secret: bool = False

    @property
    def shown_text(self) -> str:
        """The end of the text, where the typing goes on."""
        return ("*" * len(self.text) if self.is_secret else self.text)[-SHOWN_LENGTH:]

    def paste(self, text: str) -> None:
        self.text = (self.text + "".join(filter(str.isprintable, text)))[:MAX_LENGTH]
        self.on_change(self.text)

    def take(self, key: events.Key) -> bool:
        """Applies a key to the text. Returns whether the key closes the prompt."""
        if key.key == "ctrl+d" and self.on_end_of_input:
            self.on_end_of_input(self.text)
            return True
        typed = self.text + (key.character or "") * key.is_printable
        edits = {"backspace": typed[:-1], "ctrl+u": "", "escape": ""}
        self.text = edits.get(key.key, typed)[:MAX_LENGTH]
        self.on_change(self.text)
        return key.key in _CLOSING
