"""What the main screen and the picker share: the user's settings, and how they end."""

import os
from typing import TypeVar

from rich.style import Style
from textual.app import App

from liveprof.tui.config import themes
from liveprof.tui.config.settings import Settings
from liveprof.tui.widgets.text import Role

ResultT = TypeVar("ResultT")


class BaseApp(App[ResultT]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, settings: Settings | None) -> None:
        has_no_color = "NO_COLOR" in os.environ
        super().__init__(ansi_color=has_no_color or None)
        self.settings = settings or Settings()
        self.animation_level = "none"
        self.crash: BaseException | None = None
        self.role_styles: dict[Role, Style] = {}
        self._keymap = dict(self.settings.keymap)
        has_few_colors = self.console.color_system in (None, "standard")
        suitable = themes.PLAINEST if has_few_colors else themes.DEFAULT
        self.use_theme(themes.PLAINEST if has_no_color else self.settings.theme or suitable)

    def use_theme(self, name: str) -> None:
        theme = self.settings.themes[name]
        self.role_styles = theme.role_styles()
        self.register_theme(theme.for_textual(name))
        self.theme = name

    def _fatal_error(self) -> None:
        """Textual's own would print every local variable, over several screens."""
        self.crash = self._exception
        self._close_messages_no_wait()
