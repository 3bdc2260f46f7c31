"""The screens, drawn from a made-up process."""

import itertools
import re
import types

import pytest

from liveprof.formats import input_file
from liveprof.formats.progress import quietly
from liveprof.monitor.recording.player import Player
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.tui.app import LiveprofApp
from liveprof.tui.feeds.replay import ReplayFeed
from tests.support.files import reader_of, written
from tests.support.made_up import gpu_scene, scene, step_scene
from tests.support.made_up.scene import START, TICK, SceneFeed
from tests.support.screens import LARGE, SMALL, drive


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
@pytest.mark.parametrize("tab", ["1", "2", "3", "4"], ids=["overview", "ops", "threads", "tensors"])
def test_tab(snap_compare, tab, size):
    assert snap_compare(LiveprofApp(SceneFeed(scene.batches())), press=[tab], terminal_size=size)


@pytest.mark.parametrize("keys", [["2", "enter"], ["3", "?"]], ids=["details", "help"])
def test_page(snap_compare, keys):
    assert snap_compare(
        LiveprofApp(SceneFeed(scene.batches())), press=keys, terminal_size=(100, 36)
    )


def test_spans_and_output_tabs(snap_compare):
    program = types.SimpleNamespace(
        output=lambda: ["step 1"],
        is_running=lambda: True,
        has_begun_to_wait_for_input=lambda: False,
    )
    app = LiveprofApp(SceneFeed([*scene.opening(), *scene.span_ticks()]), program=program)
    assert snap_compare(app, press=["left", "q"], terminal_size=SMALL)


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
@pytest.mark.parametrize("tab", ["1", "9"], ids=["overview", "model"])
def test_training(snap_compare, tab, size):
    app = LiveprofApp(SceneFeed(step_scene.batches(optimizer=0.5)))
    assert snap_compare(app, press=[tab], terminal_size=size)


def replay(*notes):
    player = Player(reader_of(written(scene.in_order(scene.batches(), *notes))))
    player.play_or_pause()
    return ReplayFeed(player)


@pytest.mark.parametrize("keys", [["n"], ["n", "5"], ["n", "7"]], ids=["bar", "timeline", "host"])
def test_replay(snap_compare, keys):
    app = LiveprofApp(replay(scene.capture(12), [scene.mark(25, "warm")]))
    assert snap_compare(app, press=keys, terminal_size=SMALL)


def imported(path):
    with input_file.opened(path) as reader:
        return SceneFeed(reader.batches(quietly))


@pytest.mark.parametrize(
    ("keys", "size"),
    [(["2"], SMALL), (["left"], SMALL), (["left"], LARGE), (["left", "enter"], SMALL)],
    ids=["ops", "80x24", "160x45", "details"],
)
def test_kernels_of_a_trace(snap_compare, tmp_path, keys, size):
    (tmp_path / "trace.json").write_text(gpu_scene.kineto_trace())
    assert snap_compare(
        LiveprofApp(imported(tmp_path / "trace.json")), press=keys, terminal_size=size
    )


@pytest.mark.parametrize(
    "keys",
    [["1"], ["4"], ["left"], ["left", "enter"]],
    ids=["overview", "tensors", "gpu", "details"],
)
def test_gpus(snap_compare, keys):
    feed = SceneFeed(scene.in_order(scene.batches(), gpu_scene.batches()))
    assert snap_compare(LiveprofApp(feed), press=keys, terminal_size=SMALL)


def test_no_engine(snap_compare):
    opening = scene.opening(probes=[e.Notice("engine", "This is not a Python process.")])
    feed = SceneFeed([*opening, *map(scene.outside_tick, range(1, 30))])
    assert snap_compare(LiveprofApp(feed), terminal_size=SMALL)


def ops_in_order(screen):
    rows = (line.strip("│ ").split() for line in screen.split("Modules")[0].split("\n"))
    return [row[0].removeprefix("aten::")[:4] for row in rows if row and row[0].startswith("aten")]


def test_sorting():
    by_share, by_total, by_name = drive(SceneFeed(scene.batches()), "2", "s", "S S")
    assert ops_in_order(by_share) == ["addm", "_sca", "gelu", "line", "clon"]
    assert ops_in_order(by_total) == ["line", "addm", "_sca", "gelu", "clon"]
    assert ops_in_order(by_name) == ["_sca", "addm", "clon", "gelu", "line"]


def test_filtering():
    typed, kept, none, cleared = drive(
        SceneFeed(scene.batches()), "2 / L I n", "enter", "/ q", "escape"
    )
    assert ops_in_order(typed) == ops_in_order(kept) == ["line"]
    assert "filter: LIn" in kept
    assert "Nothing matches the filter." in none
    assert len(ops_in_order(cleared)) == 5


def surge(op):
    calls = scene.calls(op, 0, 2, 10**11, 10**10)
    return [Batch.of(0, START + 41 * TICK, [e.Tick(TICK, TICK, 0), *calls])]


def test_pausing_freezes_only_the_screen():
    steps = ("2 space", surge(scene.GELU), "space", [])
    paused, later, _, resumed = drive(SceneFeed(scene.batches()), *steps)
    assert "paused" in paused
    assert later == paused
    assert ops_in_order(resumed)[0] == "gelu"


def test_the_picked_row_stays_picked_as_the_order_changes():
    _, moved, details = drive(SceneFeed(scene.batches()), "2 j j", surge(scene.CLONE), "enter")
    assert ops_in_order(moved)[0] == "clon"
    assert details.split("\n")[3].strip("│ ") == "aten::gelu"


def test_the_keys_of_a_replay():
    screens = drive(replay(), "> >", ". .", "t 1 5 enter", "] ]", "t x enter", "n")
    bars = [screen.split("\n")[-2].split()[:5] for screen in screens]
    assert [bar[4] for bar in bars] == ["+00:02", "+00:03", *["+00:15"] * 4]
    assert bars[0][2:4] == ["08:00:02", "UTC"]
    assert bars[3][:2] == ["pause", "4×"]
    assert "'x' is not a time" in screens[4]
    assert screens[5] == screens[4], "with no marks, their keys do nothing"


def test_the_timeline_zooms_to_a_call():
    whole, fitted, deeper = drive(replay(scene.capture(12)), "5", "D z", "j")
    assert (whole.count("▏linear"), fitted.count("▏aten::linear")) == (10, 1)
    assert "aten::linear 40.0 ms, from 300.000 ms" in fitted
    assert "aten::addmm 30.0 ms, from 302.000 ms" in deeper


def test_the_period_switches():
    recent, total = drive(SceneFeed(scene.batches()), "2 enter", "w")
    assert "11,520, or 1,152 a second" in recent
    assert "23,040, or 1,152 a second" in total


def test_the_last_state_stays_up_after_an_exit():
    (screen,) = drive(
        SceneFeed(scene.batches()), [Batch.of(0, START + 40 * TICK, [e.Ended("exit")])]
    )
    assert "has exited, with a status that is not known. Its last state" in screen
    assert "aten::addmm" in screen


def test_names_stay_text():
    name = e.OpName(scene.ADDMM, "[b]\x1b[2J\n模型[/]", "cpu")
    table, details = drive(SceneFeed([*scene.batches(), Batch.of(0, START, [name])]), "2", "enter")
    assert "[b]\\x1b[2J\\n模型[/]" in table
    assert "[b]\\x1b[2J\\n模型[/]" in details


def test_several_processes_show_together_or_one_alone():
    feed = SceneFeed(itertools.chain(scene.batches(), scene.batches(source=1, pid=777)))
    together, threads, alone = drive(feed, "2", "3", "2 o o")
    assert len(re.findall(r"aten::addmm  .*2,304", together)) == 1
    assert re.search(r"777 +main.*4182 +main|4182 +main.*777 +main", threads, re.DOTALL)
    assert ("only pid 777" in alone, "2,304" in alone) == (True, False)


@pytest.mark.parametrize("size", [(20, 5), SMALL])
@pytest.mark.parametrize("batches", [[], list(scene.batches(3))], ids=["empty", "full"])
def test_every_table_and_its_details_draw_at_any_size(size, batches):
    tour = [
        f"{tab} " + "enter escape s G tab " * tables for tab, tables in enumerate([3, 2, 2, 4], 1)
    ]
    assert all("liveprof" in screen for screen in drive(SceneFeed(batches), *tour, size=size))
