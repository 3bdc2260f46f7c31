"""Themes: the TOML files that come with liveprof, and the user's."""

import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rich.color import ANSI_COLOR_NAMES, Color, ColorParseError, ColorType
from rich.errors import StyleSyntaxError
from rich.style import Style
from textual import theme as textual_theme

from liveprof.tui.config import toml_file
from liveprof.tui.config.toml_file import FieldError
from liveprof.tui.widgets.text import Role

DEFAULT, PLAINEST = "dark", "terminal"
MAX_THEMES = 100
COLORS = ("background", "foreground", "border", "focus")
ROLES: tuple[Role, ...] = typing.get_args(Role)
ValueT = typing.TypeVar("ValueT")

_PACKAGE = Path(__file__).parents[2]
# A wheel has the themes inside the package, and a checkout has them beside it.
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
    """Returns the themes that can be read, and the problems found in any file."""
    own = next(folder for folder in _OWN_FOLDERS if (folder / f"{DEFAULT}.toml").exists())
    themes = {DEFAULT: _read(own / f"{DEFAULT}.toml", {}, [])}
    problems = []
    for folder in filter(None, (own, users_folder)):
        bases, paths = dict(themes), sorted(folder.glob("*.[tT][oO][mM][lL]"))
        for path in paths[:MAX_THEMES]:
            bad_fields: list[str] = []
            try:
                themes[path.stem.lower()] = _read(path, bases, bad_fields)
            except FieldError as error:
                problems.append(f"{path} is left out: {error}.")
            problems += (f"In {path}, {problem}." for problem in bad_fields)
        if len(paths) > MAX_THEMES:
            problems.append(
                f"{paths[MAX_THEMES]} and those after it are left out: the limit is {MAX_THEMES} "
                "themes."
            )
    return themes, problems


def _read(path: Path, bases: Mapping[str, Theme], problems: list[str]) -> Theme:
    """A bad field is added to `problems`, and has the value of the theme's base."""
    table = toml_file.table_of(path, problems)
    for name in table:
        with toml_file.one_field(problems):
            toml_file.check_known(name, name, ("based-on", "colors", "styles"))
    base = bases.get(DEFAULT, Theme({}, {}))
    if bases:
        with toml_file.one_field(problems):
            name = str(table.get("based-on", DEFAULT)).lower()
            toml_file.check_known("based_on", name, bases)
            base = bases[name]

    def section(title: str, parse: Callable[[str, object], ValueT]) -> dict[str, ValueT]:
        values = {}
        with toml_file.one_field(problems):
            for name, value in toml_file.fields_of(title, table.get(title, {}), problems).items():
                with toml_file.one_field(problems):
                    values[name] = parse(name, value)
        return values

    return Theme(
        {**base.colors, **section("colors", _color)}, {**base.styles, **section("styles", _style)}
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
        # A link would let the file put any text into an escape sequence.
        if not (style := Style.parse(str(value))).link:
            return style
    except (StyleSyntaxError, ValueError):
        pass
    raise FieldError(f"styles.{name} is not a style, such as 'bold #57a5e2 on black'")
