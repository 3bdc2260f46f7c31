"""The user's theme, keys and refresh rate. A bad field is reported, and the others apply."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from liveprof.errors import LiveprofError
from liveprof.tui.config import keys, toml_file
from liveprof.tui.config.themes import Theme, load_all
from liveprof.tui.config.toml_file import FieldError

FIELDS = ("theme", "refresh", "keys")
SLOWEST_REFRESH, DEFAULT_REFRESH, FASTEST_REFRESH = 0.1, 2, 10
_THEME_LINE = re.compile(r"^[ \t]*theme[ \t]*=[ \t]*(\".*?\"|'.*?')", re.MULTILINE | re.IGNORECASE)


@dataclass
class Settings:
    themes: dict[str, Theme] = field(default_factory=lambda: load_all(None)[0])
    theme: str | None = None  # If it is None, the app picks one that suits the terminal.
    refresh: float = DEFAULT_REFRESH  # Updates a second.
    keymap: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    path: Path | None = None

    def save_theme(self, name: str) -> None:
        """Writes the theme to the settings file, and leaves its other lines as they are."""
        if not self.path or not re.fullmatch(r"[\w .-]+", name):
            raise LiveprofError("The theme is not kept for next time.")
        try:
            # Decode strictly, or invalid bytes would be written back as replacement characters.
            text = toml_file.text_of(self.path, "strict") if self.path.exists() else ""
            text, count = _THEME_LINE.subn(line := f'theme = "{name}"', text, 1)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = (real := self.path.resolve()).with_suffix(f".{os.getpid()}")
            draft.write_text(text if count else f"{line}\n{text}", "utf-8")
            draft.replace(real)
        except (OSError, FieldError) as error:
            raise LiveprofError(f"The theme is not kept for next time: {error}") from None


def load() -> Settings:
    home = os.environ.get("XDG_CONFIG_HOME", "")
    folder = Path(home if os.path.isabs(home) else os.path.expanduser("~/.config"), "liveprof")
    path = folder / "config.toml"
    themes, problems = load_all(folder / "themes" if os.path.isdir(folder / "themes") else None)
    settings = Settings(themes, problems=problems, path=path)
    bad_fields: list[str] = []
    try:
        table = toml_file.table_of(path, bad_fields) if os.path.exists(path) else {}
    except FieldError as error:
        table = {}
        problems.append(f"{path} is left out: {error}.")
    for name, value in table.items():
        with toml_file.one_field(bad_fields):
            _take(settings, name, value, bad_fields)
    problems += (f"In {path}, {problem}." for problem in bad_fields)
    return settings


def _take(settings: Settings, name: str, value: Any, problems: list[str]) -> None:
    toml_file.check_known(name, name, FIELDS)
    if name == "theme":
        toml_file.check_known("theme", theme := str(value).lower(), settings.themes)
        settings.theme = theme
    elif name == "keys":
        settings.keymap, bad_keys = keys.keymap_from(toml_file.fields_of("keys", value, problems))
        problems += bad_keys
    elif type(value) in (int, float) and SLOWEST_REFRESH <= value <= FASTEST_REFRESH:
        settings.refresh = value
    else:
        raise FieldError(
            f"refresh must be from {SLOWEST_REFRESH} to {FASTEST_REFRESH} updates a second"
        )
