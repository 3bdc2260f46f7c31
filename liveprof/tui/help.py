"""The help page: the keys, and the meaning of each column of the present tab."""

from collections.abc import Sequence
from typing import Any

from liveprof.tui.feed import Key
from liveprof.tui.page import facts, heading
from liveprof.tui.table import TableSpec
from liveprof.tui.text import Line
from liveprof.tui.view import View

TABLE_KEYS = (
    Key("/", "filter", "Show only the rows with all the words that you type. Escape clears that."),
    Key("s", "sort", "Sort by the next column. S goes back."),
    Key("⏎", "details", "Show the row's details."),
    Key("b", "baseline", "Show in each table the change from this moment. Again, to stop."),
    Key("w", "period", "Switch between the last 10 seconds and all the time since the attach."),
    Key("tab", "panel", "Go to the next table."),
)
WORKER_KEY = Key("o", "one", "Show one worker alone, then the next, then all again. O goes back.")
_GENERAL_KEYS = (
    ("1 2 3 …", "Go to a tab. So do ← and →, or h and l."),
    ("↑ ↓", "Pick a row. So do j and k, page up and down, g and G."),
    ("q", "Quit. The hooks come off, and the process carries on. Under run, it asks."),
)


def help_page(
    specs: Sequence[TableSpec[Any]],
    keys: Sequence[Key],
    notices: list[Line],
    view: View,
    width: int,
) -> list[Line]:
    lines = [*heading("Notices"), *notices] if notices else []
    explained = [*_GENERAL_KEYS, *((key.keys, key.meaning) for key in keys)]
    lines += [*heading("Keys"), *facts(explained, width)]
    for spec in specs:
        meanings = [
            (each.title.strip()[:11], each.meaning) for each in spec.columns if each.meaning
        ]
        meanings += [("change", spec.change.meaning)] if spec.change and view.baseline else []
        lines += [*heading(spec.title(view)), *facts(meanings, width)]
    return [*lines[1:], [], *facts([("–", "Unknown, which is not the same as zero.")], width)]
