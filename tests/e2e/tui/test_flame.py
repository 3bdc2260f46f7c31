"""The Flame tab and the time account: on made-up samples, and live in a terminal."""

import asyncio

import pytest

from liveprof.monitor.recording.player import Player
from liveprof.tui.app import LiveprofApp
from liveprof.tui.feeds.replay import ReplayFeed
from liveprof.tui.tabs.flame.chart import FlameChart
from tests.support.commands import LIVEPROF
from tests.support.files import reader_of, written
from tests.support.made_up import scene, stack_scene
from tests.support.made_up.scene import SceneFeed
from tests.support.screens import LARGE, SMALL, drive, rows_of
from tests.support.system.servers import Sshd, needs_sshd
from tests.support.target import line_of
from tests.support.terminal import Terminal


def screens(*steps, batches=None):
    return drive(SceneFeed(batches or stack_scene.batches()), "8", *steps, size=SMALL)[1:]


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
@pytest.mark.parametrize("tab", ["3", "8"], ids=["threads", "flame"])
def test_tab(snap_compare, tab, size):
    app = LiveprofApp(SceneFeed(stack_scene.batches()))
    assert snap_compare(app, press=[tab], terminal_size=size)


def test_the_cursor_moves_and_zooms():
    moved, zoomed, back = screens("down d", "enter", "escape")
    assert "▸tokenize 30%" in moved
    assert "text.py:12" in moved
    assert ("zoomed" in zoomed, "aten::linear" in zoomed, "aten::linear" in back) == (
        True,
        False,
        True,
    )


def test_search_sums_all_matches_and_callers_divide_them():
    found, callers = screens("/ t o k enter", "u")
    assert "tok: 40%" in found
    assert all(each in callers for each in ("Callers of tokenize", "handle 30%", "load 10%"))


def test_threads_idle_time_and_frames_can_be_switched():
    by_thread, with_idle, own, every = screens("v", "i", "v i f", "f")
    assert ("main 90%" in by_thread, "[idle]" in by_thread) == (True, False)
    assert "[idle] 90%" in with_idle
    assert ("Linear.forward" in own, "aten::linear 60%" in own) == (False, True)
    assert "Module._call_impl" in every


def test_the_change_from_the_baseline_and_a_freeze():
    batches = stack_scene.batches()
    middle = scene.START + 10 * stack_scene.SECOND
    early, late = ([each for each in batches if (each.time > middle) == side] for side in (0, 1))
    _, changed = screens("b", late, batches=early)
    assert "▲tokenize +20 pts" in changed
    assert "▼Linear.forward -20 pts" in changed
    _, frozen = screens("space", late, batches=early)
    assert "aten::linear 80%" in frozen


def test_ranks_are_merged_or_apart():
    both = scene.in_order(stack_scene.batches(), stack_scene.batches(source=1, pid=4183))
    merged, apart = drive(SceneFeed(both), "8", "v", size=LARGE)
    assert merged.count("aten::linear 60%") == 1
    assert apart.count("aten::linear 30%") == 2


def test_a_replay_shows_any_stretch_of_time():
    player = Player(reader_of(written(stack_scene.batches())))
    player.play_or_pause()
    player.go_to(player.whole.end)
    steps = ("8", "T 0 minus 1 0 enter", "T 9 minus 3 enter")
    recent, early, refused = drive(ReplayFeed(player), *steps)
    assert "aten::linear 60%" in recent
    assert ("+00:00 to +00:10" in early, "aten::linear 80%" in early) == (True, True)
    assert "The first time must come before the second" in refused


def test_a_click_picks_and_a_double_click_zooms():
    async def click_twice():
        app = LiveprofApp(SceneFeed(stack_scene.batches()))
        async with app.run_test(size=SMALL) as pilot:
            await pilot.press("8")
            await pilot.click(FlameChart, offset=(55, 4), times=2)
            await pilot.pause()
            return "\n".join(rows_of(app.screen))

    screen = asyncio.run(click_twice())
    assert ("▸tokenize 30%" in screen, "zoomed" in screen) == (True, True)


@pytest.mark.parametrize("host", ["", pytest.param("box:", marks=needs_sshd)])
def test_live_with_the_source_line_and_a_stretch_of_time(start, cleanup, tmp_path, host):
    flags = cleanup.enter_context(Sshd(tmp_path)).flags if host else ()
    target = start("stacks")
    target("in_thread", "mix")
    with Terminal(*LIVEPROF, "attach", f"{host}{target.pid}", *flags, size=SMALL) as terminal:
        terminal.shows("8 Flame")
        terminal.press("8")
        terminal.shows("heavy", f"stacks.py:{line_of('stacks', 'counting')}  for _ in itertools")
        terminal.press("T0\r")
        terminal.shows("Flame · +00:0", "heavy")
