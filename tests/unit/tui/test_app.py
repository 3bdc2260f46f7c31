"""How the app hands keys to its tabs, its footer and the program that it has started."""

import asyncio
import types

import pytest

from liveprof.analysis import findings
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Ended
from liveprof.tui import evidence
from liveprof.tui.app import LiveprofApp, refresh_interval
from liveprof.tui.config import keys
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.tabs import registry, tab_set
from liveprof.tui.tabs.tab import PageTab
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.text import Fragment
from tests.support.made_up import night, scene, step_scene
from tests.support.made_up.scene import SceneFeed
from tests.support.screens import drive


def footer_of(screen):
    return screen.split("\n")[-1]


def test_a_tab_needs_only_to_be_listed(monkeypatch):
    class PidsTab(PageTab):
        label = "Pids"
        keys = (KeyHint(["mark"], "greet", "Say hello."),)

        def page(self, view, width):
            return [[Fragment(f"watching {each.origin.pid}")] for each in view.processes]

        def controls(self):
            return {"mark": lambda: "Hello."}

    monkeypatch.setattr(tab_set, "PROCESS_TABS", (*registry.PROCESS_TABS, PidsTab))
    monkeypatch.setattr(tab_set, "ALL_TABS", (*registry.ALL_TABS, PidsTab))
    shown, greeted = drive(SceneFeed(scene.batches(3)), "left", "m")
    assert " Pids" in shown
    assert "watching 4182" in shown
    assert "m greet" in footer_of(shown)
    assert footer_of(greeted).strip() == "Hello."


def test_a_hint_shows_the_users_keys_for_its_own_bindings_only():
    hint = KeyHint(["jump-back", "jump-ahead"], "jump")
    assert hint.shown_keys({}) == "< >"
    assert hint.shown_keys({"jump-ahead": "f5,x", "filter": "f"}) == "< f5"
    assert keys.shown_key("details", {}) == "enter"


def test_the_stack_key_belongs_to_the_threads_tab():
    elsewhere, threads = drive(SceneFeed(scene.batches(3)), "2 p", "3 p")
    assert ("Python stack" in elsewhere, "Python stack" in threads) == (False, True)


def test_a_running_program_gets_input_and_is_stopped_only_when_asked():
    calls = []
    program = types.SimpleNamespace(
        output=list,
        is_running=lambda: True,
        has_begun_to_wait_for_input=lambda: False,
        stop=lambda: calls.append("stop"),
        input_prompt=lambda: Prompt("input:", "", on_accept=calls.append),
    )
    steps = ("9 enter q", "enter", "q x", "s", "escape")
    screens = drive(SceneFeed(scene.batches(3)), *steps, program=program)
    typing, _, asking, stopping, back = map(footer_of, screens)
    assert typing.strip() == "input: q"
    assert "It is still running." in asking
    assert "Waiting for it to stop." in stopping
    assert "q quit" in back
    assert calls == ["q", "stop"]


def test_the_memory_of_a_worker_that_has_ended_is_not_added_to_the_living():
    ended = Batch.of(1, scene.START + 38 * scene.TICK, [Ended("exit")])
    stream = scene.in_order(scene.batches(40), scene.batches(38, source=1, pid=7), [ended])
    (screen,) = drive(scene.SceneFeed(stream), "1", size=(160, 45))
    assert "live 120 MiB" in screen
    assert "resident 1.00 GiB" in screen


def test_one_key_goes_to_the_evidence_for_a_finding():
    overview, model = drive(SceneFeed(step_scene.batches(optimizer=0.5)), "1", "!")
    assert "! evidence" in footer_of(overview)
    assert "(optimizer)" in model
    assert footer_of(model).strip() == "optimizer-bound: see the row (optimizer)."


def test_with_no_finding_there_is_no_evidence_to_go_to():
    before, after = drive(SceneFeed(scene.batches(3)), "1", "!")
    assert (before == after, "evidence" in after) == (True, False)


def test_the_evidence_for_a_finding_that_is_over_is_in_the_findings_tab():
    stream = night.with_episodes(night.batches(120, slow=[range(40, 70)]))
    (screen,) = drive(SceneFeed(stream), "!")
    assert ("slowdown, earlier" in screen, "during" in screen) == (True, True)


def test_every_kind_of_finding_has_its_evidence():
    assert sorted(evidence.BY_KIND) == sorted(findings.KINDS)
    hints = (f" {kind}: {e.hint}" for kind, choices in evidence.BY_KIND.items() for e in choices)
    assert max(map(len, hints)) <= 80


def test_the_help_explains_every_figure():
    async def unexplained():
        app = LiveprofApp(SceneFeed(step_scene.batches()))
        async with app.run_test():
            panels = list(app.query("Tab Canvas"))
            columns = [c for each in panels if isinstance(each, Table) for c in each.spec.columns]
            return (
                {type(each).__name__ for each in panels if not each.meanings()},
                {c.title.strip() for c in columns if c.align_right and not c.meaning},
            )

    # These hold only sentences, or an id.
    assert asyncio.run(unexplained()) == ({"BriefFindings", "Notes"}, {"pid"})


def test_the_help_has_the_figures_of_panels_that_are_no_tables():
    (screen,) = drive(SceneFeed(step_scene.batches()), "?")
    assert "The first bar divides a step" in screen


@pytest.mark.parametrize(
    ("rate", "cost", "interval"),
    [(2, 0.01, 0.5), (2, 0.04, 1), (2, 0.2, 2), (2, 1, 5), (10, 0.01, 0.1), (0.1, 0.2, 10)],
)
def test_refreshes_get_rarer_with_their_cost(rate, cost, interval):
    assert refresh_interval(rate, cost) == pytest.approx(interval)
