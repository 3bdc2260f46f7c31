"""What the main screen and the picker share: the user's theme and keys."""

import os
from typing import TypeVar

from rich.style import Style

from liveprof.tui.config import themes
from liveprof.tui.config.settings import Settings
from liveprof.tui.textual_internals import QuietlyCrashingApp
from liveprof.tui.widgets.text import Role

ResultT = TypeVar("ResultT")


class BaseApp(QuietlyCrashingApp[ResultT]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, settings: Settings | None) -> None:
        has_no_color = "NO_COLOR" in os.environ
        super().__init__(ansi_color=has_no_color or None)
        self.settings = settings or Settings()
        self.animation_level = "none"
        self.role_styles: dict[Role, Style] = {}
        self.set_keymap(self.settings.keymap)
        has_few_colors = self.console.color_system in (None, "standard")
        suitable = themes.PLAINEST if has_few_colors else themes.DEFAULT
        self.use_theme(themes.PLAINEST if has_no_color else self.settings.theme or suitable)

    def use_theme(self, name: str) -> None:
        theme = self.settings.themes[name]
        self.role_styles = theme.role_styles()
        self.register_theme(theme.for_textual(name))
        self.theme = name
