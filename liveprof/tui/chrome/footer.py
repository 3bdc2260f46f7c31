"""The bottom line: hints for the keys, or else a question, a prompt or a message."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from textual import events

from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Control
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.prompt import ACCEPTING, Prompt
from liveprof.tui.widgets.text import Fragment, Line, Role, spread, width_of

MESSAGE_SECONDS = 4.0

_FIRST_HINTS = (KeyHint(["leave"], "quit"), KeyHint(["help"], "help"))
_LAST_HINT = KeyHint(["palette"], "more")


class Question(NamedTuple):
    text: str
    answers: Mapping[str, Callable[[], object]]  # By key. Any other key is ignored.


class Footer(Canvas):
    def __init__(self, keymap: Mapping[str, str], run_control: Callable[[Control], None]) -> None:
        super().__init__()
        self._keymap, self._run_control = keymap, run_control
        self.hints: Sequence[KeyHint] = ()
        self._question: Question | None = None
        self._prompt: Prompt | None = None
        self._message: Line | None = None
        self._message_ends = 0.0

    @property
    def is_asking(self) -> bool:
        return bool(self._question or self._prompt)

    def ask(self, question: Question | None) -> None:
        self._question = question
        self.redraw()

    def open_prompt(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self.redraw()

    def tell(self, text: str | None, role: Role = "good") -> None:
        self._message = [Fragment(f" {text}", role)] if text else None
        self._message_ends = time.monotonic() + MESSAGE_SECONDS

    def take_input(self, event: events.Event) -> bool:
        """Returns whether the question or the prompt has used the event."""
        prompt = self._prompt
        if self._question and isinstance(event, events.Key):
            if answer := self._question.answers.get(event.key):
                answer()
        elif prompt and isinstance(event, events.Key) and event.key != "ctrl+c":
            if prompt.take(event):
                self._prompt = None
                if event.key in ACCEPTING:
                    self._run_control(partial(prompt.on_accept, prompt.text))
        elif prompt and isinstance(event, events.Paste):
            prompt.paste(event.text)
        else:
            return False
        self.redraw()
        return True

    def draw(self, width: int, height: int) -> list[Line]:
        if self._question:
            return [[Fragment(f" {self._question.text}", "warn")]]
        if prompt := self._prompt:
            typed = [
                Fragment(f" {prompt.label} ", "accent"),
                Fragment(prompt.shown_text),
                Fragment(" ", "selected"),
            ]
            return [spread(typed, [Fragment(f"{prompt.hint} ", "muted")], width)]
        if self._message and time.monotonic() < self._message_ends:
            return [self._message]
        line: Line = []
        for hint in (*_FIRST_HINTS, *self.hints, _LAST_HINT):
            pair = [
                Fragment(f" {hint.shown_keys(self._keymap)} ", "accent"),
                Fragment(f"{hint.label} ", "muted"),
            ]
            if width_of(line + pair) <= width:
                line += pair
        return [line]
