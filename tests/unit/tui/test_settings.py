"""Reading the user's settings and themes."""

import codecs
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from liveprof.errors import LiveprofError
from liveprof.tui.config import settings as user_settings
from liveprof.tui.config import themes
from tests.support.files import DATA
from tests.support.made_up import scene, step_scene
from tests.support.made_up.scene import SceneFeed
from tests.support.screens import drive

SHIPPED = ["dark", "colorblind", "high-contrast", "light", "terminal"]


@pytest.fixture
def folder():
    (path := Path(os.environ["XDG_CONFIG_HOME"], "liveprof", "themes")).mkdir(parents=True)
    return path.parent


def screens(*steps):
    return drive(SceneFeed(scene.batches()), *steps, settings=user_settings.load())


def luminance(color):
    parts = (each / 255 for each in color.get_truecolor())
    red, green, blue = (p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05


@pytest.mark.parametrize("name", SHIPPED[:-1])
def test_text_has_the_contrast_that_wcag_asks_for(name):
    for role, style in themes.load_all(None)[0][name].role_styles().items():
        darker, lighter = sorted(map(luminance, (style.color, style.bgcolor)))
        least = 7 if name == "high-contrast" else 3 if role == "chart" else 4.5
        assert lighter / darker >= least, role


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("[colors]\nfocus = 'blurple'", "colors.focus is not a colour"),
        ("[styles]\nwarn = 'blod red'", "styles.warn is not a style"),
        ("[styles]\nwarn = 'link http://x'", "styles.warn is not a style"),
        ("[styles]\nwarm = 'red'", "'warm' is unknown; the nearest is warn"),
        ("colors = 3", "colors must be a table"),
        ("based_on = 'nothing'", "based_on: 'nothing' is unknown"),
        ("colours = 3", "'colours' is unknown; the nearest is colors"),
        ("[styles]\nwarn = bold", "a line is not TOML, and is left out: Invalid value (at line 3"),
        ("[styles]\nWARN = 'red'\nwarn = 'blue'", "'warn' is given twice"),
    ],
    ids=range(9),
)
def test_a_bad_field_of_a_theme_is_named_and_costs_no_other(folder, content, problem):
    section = "colors" if "[styles]" in content else "styles"
    good = {"colors": "colors.border = 'red'", "styles": "styles.selected = 'red'"}[section]
    (folder / "themes" / "mine.toml").write_text(f"{good}\n{content}")
    loaded = user_settings.load()
    mine, dark = loaded.themes["mine"], loaded.themes["dark"]
    color = mine.colors["border"] if section == "colors" else mine.styles["selected"].color
    assert (color.name, mine.colors["focus"]) == ("red", dark.colors["focus"])
    assert [("mine.toml" in each, problem in each) for each in loaded.problems] == [(True, True)]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("not TOML\n" * 20, "it is not TOML"),
        ("x = " + "[" * 5000, "nested"),
        ("#" * 70_000, "larger than 64 KiB"),
    ],
    ids=range(3),
)
def test_a_theme_that_cannot_be_read_is_named_and_the_rest_load(folder, content, problem):
    (folder / "themes" / "bad.toml").write_text(content)
    (folder / "themes" / "mine.toml").write_text("based_on = 'Light'\n[styles]\nwarn = 'blue'")
    loaded = user_settings.load()
    assert list(loaded.themes) == [*SHIPPED, "mine"]
    assert loaded.themes["mine"].colors == loaded.themes["light"].colors
    assert [("bad.toml" in each, problem in each) for each in loaded.problems] == [(True, True)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_however_they_were_saved(folder, encoding):
    text = "Theme = 'Light'\r\n\r\nrefresh = 0.5\r\n[Keys]\r\nnext_tab = ['F5', ';']\r\n"
    (folder / "config.toml").write_bytes(codecs.encode(text, encoding))
    loaded = user_settings.load()
    assert (loaded.theme, loaded.refresh, loaded.problems) == ("light", 0.5, [])
    assert loaded.keymap == {"next-tab": "f5,semicolon"}


def test_a_bad_line_or_byte_costs_no_other_setting_and_is_never_written_over(folder):
    content = "# Größe\ntheme = light\nrefresh = 4\n".encode("cp1252")
    (folder / "config.toml").write_bytes(content)
    loaded = user_settings.load()
    assert (loaded.refresh, ["at line 2" in each for each in loaded.problems]) == (4, [True])
    with pytest.raises(LiveprofError, match="not UTF-8"):
        loaded.save_theme("dark")
    assert (folder / "config.toml").read_bytes() == content


def test_a_bad_setting_is_shown_and_the_others_hold(folder):
    (folder / "config.toml").write_text(
        "refresh = 99\n[keys]\nfilter = 'f'\nhelp = 's'\nmark = 'hyper+x'\nrow-down = 'J'"
    )
    filtered, details = screens("2 f a t e n enter", "J J enter")
    said = " ".join(filtered.split())
    assert "refresh must be from" in said
    assert "keys.help has the same key as sort-next" in said
    assert "keys.mark is not a key" in said
    assert ("filter: aten" in filtered, " f filter" in filtered) == (True, True)
    assert details.split("\n")[3].strip("│ ") == "aten::gelu"


_VALUES = st.one_of(
    st.text(max_size=8).map(lambda text: f"'{text}'"),
    st.sampled_from(
        ["1", "nan", "[]", "[1, 'x']", "{a = 1}", "true", "'rgb(999,0,0)'", "'color(300)'"]
    ),
)
_NAMES = ["theme", "refresh", "keys", "keys.help", "based_on", "colors.focus", "styles.bad"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(_NAMES), _VALUES, max_size=2))
def test_no_file_keeps_the_settings_from_loading(folder, fields):
    for path in (folder / "config.toml", folder / "themes" / "mine.toml"):
        path.write_text("\n".join(f"{name} = {value}" for name, value in fields.items()))
    for name, theme in user_settings.load().themes.items():
        assert theme.for_textual(name).to_color_system().generate()


def test_the_settings_of_the_first_release_apply_whole(folder):
    shutil.copytree(DATA / "first-release", folder, dirs_exist_ok=True)
    loaded = user_settings.load()
    assert (loaded.problems, loaded.theme, loaded.refresh) == ([], "mine", 1)
    assert loaded.themes["mine"].role_styles()["warn"].color.name == "#aa5500"
    feed = SceneFeed(step_scene.batches(optimizer=0.5))
    feed.controls = lambda: {"mark": lambda: "Marked.", "capture": lambda: "Captured."}
    marked, captured, filtering = drive(feed, "!", "M", "f", settings=loaded)
    assert ("Marked." in marked, "Captured." in captured, "filter:" in filtering) == (True,) * 3
