"""Asks what should become of a program that is still running when the user quits."""

from collections.abc import Callable

from liveprof.tui.chrome.footer import Footer, Question
from liveprof.tui.feeds.feed import Program

_RUNNING = "It is still running.  l leave it running   s stop it   esc go back"
_STOPPING = "Waiting for it to stop.  l leave it   s kill it   esc go back"


class QuitDialog:
    def __init__(self, program: Program | None, footer: Footer, exit: Callable[[], None]) -> None:
        self._program, self._footer, self._exit = program, footer, exit
        self._is_stopping = False

    @property
    def has_stopped_program(self) -> bool:
        return self._is_stopping and not self._is_program_running()

    def open(self) -> None:
        """Exits at once if no program is running."""
        if self._is_program_running():
            answers = {"l": self._exit, "s": self._stop_program, "escape": self._cancel}
            self._footer.ask(Question(_STOPPING if self._is_stopping else _RUNNING, answers))
        else:
            self._exit()

    def _is_program_running(self) -> bool:
        return self._program is not None and self._program.is_running()

    def _stop_program(self) -> None:
        if self._program:
            self._is_stopping = True
            self._program.stop()
        self.open()

    def _cancel(self) -> None:
        self._is_stopping = False
        self._footer.ask(None)
