"""Fails when Textual changes something that `tui/textual_internals.py` relies on."""

import ast
import asyncio
import importlib
import inspect
import io
import itertools
import pkgutil
import signal
import sys
from importlib.metadata import version

import pyte
import pytest
from textual.app import App
from textual.containers import Container
from textual.dom import DOMNode
from textual.drivers.headless_driver import HeadlessDriver

from liveprof import tui
from liveprof.tui.app import LiveprofApp
from liveprof.tui.repainter import Repainter
from liveprof.tui.textual_internals import QuietlyCrashingApp, TextRun, drawing_on, parse_update
from tests.support.made_up import scene
from tests.support.made_up.scene import SceneFeed
from tests.support.screens import rows_of

SIZE = (120, 40)
UPDATES = 10


def changed(what):
    return f"Textual {version('textual')} {what}. Adapt liveprof/tui/textual_internals.py."


def test_a_crash_is_kept_and_not_printed(capsys):
    error = ZeroDivisionError("made up")

    class CrashingApp(QuietlyCrashingApp):
        def on_mount(self):
            raise error

    (app := CrashingApp()).run(headless=True)
    assert app.crash is error, changed("no longer calls App._fatal_error with _exception set")
    assert "made up" not in "".join(capsys.readouterr()), changed("prints a crash in another place")


def test_the_driver_draws_on_the_file_that_we_give(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # The driver would take over SIGTSTP.
    file, standard_error = io.TextIOWrapper(io.BytesIO()), sys.__stderr__

    async def new_driver():
        return (app := App()).driver_class(app)

    with drawing_on(file):
        driver = asyncio.run(new_driver())
    assert file in vars(driver).values(), changed("no longer draws on sys.__stderr__")
    assert sys.__stderr__ is standard_error


@pytest.fixture(scope="module")
def drawn():
    """Textual's writes for the first screen, those for the later ticks, and the last screen."""
    writes = []

    class CapturingDriver(HeadlessDriver):
        is_headless = False

        def write(self, data):
            writes.append(data)

    async def run():
        app = LiveprofApp(feed := SceneFeed(scene.batches(4)))
        app.driver_class = CapturingDriver
        async with app.run_test(headless=False, size=SIZE) as pilot:
            await pilot.pause()
            first_count, now = len(writes), feed.latest().end
            later = (batch for batch in scene.batches(4 + UPDATES) if batch.time > now)
            for _, batches in itertools.groupby(later, lambda batch: batch.time):
                for batch in batches:
                    feed.analysis.add(batch)
                app.refresh_view()
                await pilot.pause()
            return writes[:first_count], writes[first_count:], list(rows_of(app.screen))

    return asyncio.run(run())


def test_every_update_can_be_read(drawn):
    first, later, rows = drawn
    updates = list(filter(None, map(parse_update, first + later)))
    assert updates, changed("no longer starts an update with a move of the cursor")
    assert updates[0].rows == SIZE[1], changed("no longer moves to each row of a whole screen")
    cells = [[" "] * SIZE[0] for _ in range(SIZE[1])]
    for part in (part for update in updates for part in update.parts):
        assert isinstance(part, TextRun), changed(f"now draws with the sequence {part!r}")
        cells[part.y][part.x : part.x + len(part.text)] = part.text
    assert list(map("".join, cells)) == rows, changed("places text in a way that is misread")


def shown(writes):
    pyte.Stream(screen := pyte.Screen(*SIZE)).feed("".join(writes).replace("\n", "\r\n"))
    return [[screen.buffer[y][x] for x in range(SIZE[0])] for y in range(SIZE[1])]


def test_repainted_updates_look_the_same_in_far_fewer_bytes(drawn):
    first, later, _ = drawn
    repainter = Repainter()
    sent = [repainter.shortened(each, SIZE) for each in first + later]
    assert shown(sent) == shown(first + later), changed("styles text in a way that is misread")
    before, after = (len("".join(each).encode()) for each in (later, sent[len(first) :]))
    assert 0 < after < before / 3, changed(f"sends {before} bytes, which shrink only to {after}")


def test_no_other_class_touches_a_private_name_of_textual():
    """Textual has hundreds, so a subclass can replace one by accident."""
    for module in pkgutil.walk_packages(tui.__path__, f"{tui.__name__}."):
        importlib.import_module(module.name)
    app_names, widget_names = set(dir(App())), set(dir(Container()))
    clashes, classes = set(), [DOMNode]
    for each in classes:
        classes += each.__subclasses__()
        if each.__module__.startswith("liveprof.") and each is not QuietlyCrashingApp:
            nodes = ast.walk(ast.parse(inspect.getsource(each)))
            names = {getattr(n, key, None) for n in nodes for key in ("attr", "name", "id")}
            taken = names & (app_names if issubclass(each, App) else widget_names)
            private = (name for name in taken if name.startswith("_") and not name.endswith("__"))
            clashes.update(f"{each.__name__}.{name}" for name in private)
    assert not clashes, f"Textual {version('textual')} has these private names too. Rename ours."
