"""Themes: the TOML files that come with liveprof, and the user's."""

import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rich.color import ANSI_COLOR_NAMES, Color, ColorParseError, ColorType
from rich.errors import StyleSyntaxError
from rich.style import Style
from textual import theme as textual_theme

from liveprof.tui import toml_file
from liveprof.tui.text import Role
from liveprof.tui.toml_file import FieldError

DEFAULT, PLAINEST = "dark", "terminal"
MAX_THEMES = 100
COLORS = ("background", "foreground", "border", "focus")
ROLES: tuple[Role, ...] = typing.get_args(Role)

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout beside it.
_OWN_FOLDERS = (_PACKAGE / "themes", _PACKAGE.parent / "themes")
_ANSI_NAMES = {number: name for name, number in ANSI_COLOR_NAMES.items()}


@dataclass(frozen=True)
class Theme:
    colors: Mapping[str, Color]
    styles: Mapping[str, Style]

    def role_styles(self) -> dict[Role, Style]:
        base = Style(color=self.colors["foreground"], bgcolor=self.colors["background"])
        return {role: base + self.styles.get(role) for role in ROLES}

    def for_textual(self, name: str) -> textual_theme.Theme:
        background, foreground, border, focus = (_in_css(self.colors[each]) for each in COLORS)
        is_ansi = background.startswith("ansi")
        inherited = textual_theme.BUILTIN_THEMES["ansi-dark"].variables if is_ansi else {}
        return textual_theme.Theme(
            name,
            primary=focus,
            accent=focus,
            foreground=foreground,
            background=background,
            surface=background,
            dark=is_ansi or sum(self.colors["background"].get_truecolor()) < 384,
            ansi=is_ansi,
            variables={**inherited, "border-blurred": border},
        )


def _in_css(color: Color) -> str:
    if color.type is ColorType.STANDARD:
        return f"ansi_{_ANSI_NAMES[color.number or 0]}"
    return "ansi_default" if color.is_default else color.get_truecolor().hex


def load_all(users_folder: Path | None) -> tuple[dict[str, Theme], list[str]]:
    """Those that can be read, and what is wrong with each of the others."""
    own = next(folder for folder in _OWN_FOLDERS if (folder / f"{DEFAULT}.toml").exists())
    themes = {DEFAULT: _read(own / f"{DEFAULT}.toml", {})}
    problems = []
    for folder in filter(None, (own, users_folder)):
        bases = dict(themes)
        for path in sorted(folder.glob("*.[tT][oO][mM][lL]"))[:MAX_THEMES]:
            try:
                themes[path.stem.lower()] = _read(path, bases)
            except FieldError as error:
                problems.append(f"{path} is left out: {error}.")
    return themes, problems


def _read(path: Path, bases: Mapping[str, Theme]) -> Theme:
    table = toml_file.table_of(path)
    for name in table:
        toml_file.check_known(name, name, ("based-on", "colors", "styles"))
    base = Theme({}, {})
    if bases:
        name = str(table.get("based-on", DEFAULT)).lower()
        toml_file.check_known("based_on", name, bases)
        base = bases[name]
    colors, styles = (toml_file.fields_of(n, table.get(n, {})) for n in ("colors", "styles"))
    return Theme(
        {**base.colors, **{name: _color(name, value) for name, value in colors.items()}},
        {**base.styles, **{name: _style(name, value) for name, value in styles.items()}},
    )


def _color(name: str, value: object) -> Color:
    toml_file.check_known("colors", name, COLORS)
    try:
        return Color.parse(str(value))
    except (ColorParseError, ValueError):
        raise FieldError(f"colors.{name} is not a colour, such as '#57a5e2' or 'cyan'") from None


def _style(name: str, value: object) -> Style:
    toml_file.check_known("styles", name, ROLES)
    try:
        if not (style := Style.parse(str(value))).link:  # That would put any text in an escape.
            return style
    except (StyleSyntaxError, ValueError):
        pass
    raise FieldError(f"styles.{name} is not a style, such as 'bold #57a5e2 on black'")
