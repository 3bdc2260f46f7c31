"""The help page: the keys, and the meaning of each figure on the active tab."""

from collections.abc import Mapping, Sequence

from liveprof.analysis.views.service import serves
from liveprof.tui.config.keys import APP, KeyHint
from liveprof.tui.feeds.feed import Feed
from liveprof.tui.tabs.tab_set import TabSet
from liveprof.tui.view import View
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.page import facts, heading
from liveprof.tui.widgets.text import Line

_TABLE_KEYS = (
    KeyHint(
        ["filter"],
        "filter",
        "Show only the rows with all the words that you type. Escape clears that.",
    ),
    KeyHint(["sort-next"], "sort", "Sort by the next column. S goes back."),
    KeyHint(["details"], "details", "Show the row's details."),
    KeyHint(
        ["baseline"], "baseline", "Show in each table the change from this moment. Again, to stop."
    ),
    KeyHint(
        ["period"],
        "period",
        "Switch between the last 10 seconds and all the time since the attach.",
    ),
    KeyHint(["next-table"], "panel", "Go to the next table."),
)
_WORKER_KEY = KeyHint(
    ["next-worker"], "one", "Show one worker alone, then the next, then all again. O goes back."
)
_EVIDENCE_KEY = KeyHint(
    ["evidence"], "evidence", "Go to the evidence for the top finding. Again, for the next one."
)
_GENERAL_KEYS = (
    KeyHint(
        ["tab-1", "tab-2", "tab-3"], "", "Go to a tab. So do ← and →, or h and l.", suffix=" …"
    ),
    KeyHint(
        ["row-up", "row-down"],
        "",
        "Pick a row. So do j and k, page up and down, g and G, and the mouse.",
    ),
    KeyHint(["palette"], "", "Open the palette of all commands and themes. So does ctrl+p."),
    KeyHint(["leave"], "", "Quit. A process that was attached to carries on. Under run, it asks."),
)
_OF_HOOKS = (
    ("cost", "By how much liveprof slows the process, by its own estimate."),
    ("sampled", "To keep that under --budget, nested ops and small tensors come from a sample."),
    ("~", "This figure is an estimate from that sample."),
    ("exact", "Every call and every tensor is counted."),
    (
        "gaps",
        "The hooks were off for a time, and nothing in it is counted. A notice says how long.",
    ),
    ("tokens/s", "The tokens that it generates, for engines that count them."),
)
_UNKNOWN = ("–", "Unknown, which is not the same as zero.")


def useless_keys(tabs: TabSet, feed: Feed, view: View) -> set[str]:
    """The ids of the bindings that would do nothing in this tab, with this source."""
    tab, controls = tabs.active, {*feed.controls(), *tabs.active.controls()}
    useless = {name for name, each in APP.items() if each.is_control and name not in controls}
    if not view.has_several_processes:
        useless.add("next-worker")
    if not tab.shows_a_finding(view):  # Other tabs need not spend time on looking for any.
        useless.add("evidence")
    if tabs.shows_simulation:
        useless |= {"period", "baseline", "capture", "kernels", "measure-memory"}
    if not view.whole.gpus and not any(each.cuda for each in view.processes):
        useless.add("kernels")
    if not any(map(serves, view.processes)):
        useless.add("requests")
    if not tab.is_on_table or not any(each.sort_key for each in tab.chosen.spec.columns):
        useless.add("sort-next")
    if len(tab.tables) < 2:
        useless.add("next-table")
    return useless


def key_hints(tabs: TabSet, feed: Feed, view: View) -> list[KeyHint]:
    """The keys that do something now. The most useful come first, since not all may fit."""
    table_keys = _TABLE_KEYS if tabs.active.is_on_table else ()
    own, split = tabs.active.key_hints(), feed.table_keys_before_own
    hints = [_EVIDENCE_KEY, _WORKER_KEY, *own, *table_keys[:split], *feed.keys, *table_keys[split:]]
    useless = useless_keys(tabs, feed, view)
    return [hint for hint in hints if useless.isdisjoint(hint.bindings)]


def help_page(
    panels: Sequence[Canvas],
    keys: Sequence[KeyHint],
    keymap: Mapping[str, str],
    notices: list[Line],
    view: View,
    width: int,
) -> list[Line]:
    lines = [*heading("Notices"), *notices] if notices else []
    for panel in panels:
        if meanings := panel.meanings():
            lines += [*heading(panel.title), *facts(meanings, width)]
    figures = [*_OF_HOOKS * (not view.whole.simulations), _UNKNOWN]
    explained = ((key.shown_keys(keymap), key.meaning) for key in (*_GENERAL_KEYS, *keys))
    lines += [*heading("Keys"), *facts(explained, width)]
    return [*lines[1:], *heading("Everywhere"), *facts(figures, width)]
