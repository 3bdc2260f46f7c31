"""The help page: the keys, and the meaning of each column of the present tab."""

from collections.abc import Sequence
from typing import Any

from liveprof.tui.feeds.feed import Key
from liveprof.tui.view import View
from liveprof.tui.widgets.page import facts, heading
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Line

TABLE_KEYS = (
    Key("/", "filter", "Show only the rows with all the words that you type. Escape clears that."),
    Key("s", "sort", "Sort by the next column. S goes back."),
    Key("enter", "details", "Show the row's details."),
    Key("b", "baseline", "Show in each table the change from this moment. Again, to stop."),
    Key("w", "period", "Switch between the last 10 seconds and all the time since the attach."),
    Key("tab", "panel", "Go to the next table."),
)
WORKER_KEY = Key("o", "one", "Show one worker alone, then the next, then all again. O goes back.")
GENERAL_KEYS = (
    Key("1 2 3 …", "", "Go to a tab. So do ← and →, or h and l."),
    Key("↑ ↓", "", "Pick a row. So do j and k, page up and down, g and G, and the mouse."),
    Key(":", "", "Open the palette of all commands and themes. So does ctrl+p."),
    Key("q", "", "Quit. The hooks come off, and the process carries on. Under run, it asks."),
)
_HEADER = (
    ("cost", "By how much liveprof slows the process, by its own estimate."),
    ("sampled", "To keep that under --budget, ops and small tensors are scaled up from a sample."),
    ("–", "Unknown, which is not the same as zero."),
)
# Of the columns that mean the same wherever they are.
_MEANINGS = {
    "calls": "Those that ended in the period.",
    "calls/s": "Those that ended, a second.",
    "p50": "Half take longer.",
    "p99": "One in 100 takes longer.",
    "max": "The longest.",
    "share": "Its part of the time of all.",
    "self": "Its own time, less that of what it calls.",
    "total": "Its time with what it calls.",
    "ops": "Those that take its time, most first.",
    "tid": "The kernel's id for the thread.",
    "wait": "Time ready to run but with no core.",
    "sw/s": "Context switches a second.",
    "size": "In bytes.",
    "shape": "~ means that it was seen on another tensor of the same op, line and size.",
    "dtype": "The type of its elements.",
    "age": "The time since it was allocated.",
    "oldest": "The age of the oldest.",
    "count": "The live tensors.",
    "op": "The outermost operator that was running.",
    "line": "The innermost Python line outside the engine.",
    "rate": "Bytes allocated a second.",
    "tensors": "Made since the attach.",
    "live": "Made since the attach, and not yet freed.",
    "peak": "The most that was live at once.",
    "growth": "The slope of what is live.",
    "resident": "All the memory of the process.",
    "memory": "On the GPU.",
    "power": "As it is drawn now.",
    "heat": "Of its chip.",
    "PCIe in": "From the host.",
    "PCIe out": "To the host.",
    "writes": "Requests pushed.",
    "read": "In bytes.",
    "written": "In bytes.",
    "cycles": "Of all its runs.",
    "pops": "Requests that have been answered.",
    "took": "Cycles from its push to its pop.",
    "kind": "A step, span, function or copy.",
}


def help_page(
    specs: Sequence[TableSpec[Any]],
    keys: Sequence[Key],
    notices: list[Line],
    view: View,
    width: int,
) -> list[Line]:
    lines = [*heading("Notices"), *notices] if notices else []
    lines += [*heading("Keys"), *facts(((key.keys, key.meaning) for key in keys), width)]
    for spec in specs:
        titles = [(column.title.strip(), column.meaning) for column in spec.columns]
        meanings = [(title[:11], meaning or _MEANINGS.get(title)) for title, meaning in titles]
        meanings += [("change", spec.change.meaning)] if spec.change and view.baseline else []
        lines += [*heading(spec.title(view)), *facts(meanings, width)]
    return [*lines[1:], *heading("Everywhere"), *facts(_HEADER, width)]
