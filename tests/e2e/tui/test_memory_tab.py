"""The Memory tab, and memory on the Overview, on made-up accounts."""

import pytest

from liveprof.tui.app import LiveprofApp
from tests.support.made_up import memory_scene
from tests.support.made_up.scene import SceneFeed
from tests.support.screens import LARGE, SMALL, drive


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
def test_tab(snap_compare, size):
    app = LiveprofApp(SceneFeed(memory_scene.batches()))
    assert snap_compare(app, press=["M"], terminal_size=size)


def test_the_overview_names_the_owner_and_the_end():
    overview, findings = drive(SceneFeed(memory_scene.killed()), "1", "6", size=LARGE)
    assert "`serve() → results` grows by 40.0 MiB/s" in findings
    assert "serve() → results 860 MiB  opt.state 800 MiB" in overview
    assert "killed as the OOM killer struck: its cgroup's limit of 4.00 GiB was reached" in overview


def test_details_the_peak_and_a_hostile_name():
    owners, details, peak = drive(
        SceneFeed(memory_scene.batches()), "M", "enter", "escape tab", size=SMALL
    )
    assert "[bold]ring\\x1b[2J" in owners
    assert "handle (serve.py:91)" in details
    assert "Peak of 400 MiB at +00:04 · forward 75%, backward 22%, small tensors 2.5%" in peak
