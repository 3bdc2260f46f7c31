"""Themes, the user's settings, and the palette."""

import pytest

from liveprof.tui.app import LiveprofApp
from liveprof.tui.config import settings as user_settings
from tests.support.commands import LIVEPROF
from tests.support.files import written
from tests.support.made_up import scene
from tests.support.made_up.scene import SceneFeed
from tests.support.screens import SMALL
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.unit.tui.test_settings import SHIPPED
from tests.unit.tui.test_settings import folder as folder


@pytest.mark.parametrize("name", SHIPPED[1:])
def test_theme(snap_compare, name):
    app = LiveprofApp(SceneFeed(scene.batches()), settings=user_settings.Settings(theme=name))
    assert snap_compare(app, terminal_size=SMALL)


def test_the_palette_runs_commands_and_keeps_a_theme(folder):
    (folder / "config.toml").write_text("# Mine.\ntheme = 'dark'  # For now.\n[keys]\n")
    (folder / "run.mcap").write_bytes(written(scene.batches()))
    with Terminal(*LIVEPROF, "replay", folder / "run.mcap", "--at", "15") as terminal:
        terminal.shows("aten::addmm")
        for typed, command in (("tab thr", "Tab: Threads"), ("theme light", "Theme: light")):
            terminal.press(":")
            terminal.shows("Filter the rows")
            terminal.press(typed)
            until(lambda: "Filter the rows" not in terminal.text)
            terminal.shows(command, typed)
            terminal.press("\r")
            terminal.shows("Threads · last 10 s", "q quit")
            until(lambda command=command: command not in terminal.text)
        until(lambda: terminal.drain() or b"48;2;250;250;250" in terminal.output)
    assert (folder / "config.toml").read_text() == '# Mine.\ntheme = "light"  # For now.\n[keys]\n'
