"""The help page: the keys, and the meaning of each column of the present tab."""

from collections.abc import Sequence
from typing import Any

from liveprof.tui.page import facts, heading
from liveprof.tui.table import TableSpec
from liveprof.tui.text import Line
from liveprof.tui.view import View

KEYS = (
    ("1 2 3 …", "Go to a tab. So do ← and →, or h and l."),
    ("tab", "Go to the next table."),
    ("↑ ↓", "Pick a row. So do j and k, page up and down, g and G."),
    ("enter", "Show the row's details."),
    ("s S", "Sort by the next or the previous column."),
    ("/", "Show only the rows with all the words that you type. Escape clears that."),
    ("p", "In the Threads tab, show the thread's Python stack."),
    ("w", "Switch between the last 10 seconds and all the time since the attach."),
    ("space", "Freeze the screen. Collecting and recording go on."),
    ("q", "Quit. The hooks come off, and the process carries on. Under run, it asks."),
)


def help_page(
    specs: Sequence[TableSpec[Any]], notices: list[Line], view: View, width: int
) -> list[Line]:
    lines = [*heading("Notices"), *notices] if notices else []
    lines += [*heading("Keys"), *facts(KEYS, width)]
    for spec in specs:
        meanings = [
            (each.title.strip()[:11], each.meaning) for each in spec.columns if each.meaning
        ]
        lines += [*heading(spec.title(view)), *facts(meanings, width)]
    return [*lines[1:], [], *facts([("–", "Unknown, which is not the same as zero.")], width)]
