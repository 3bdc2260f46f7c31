"""All that liveprof relies on in Textual beyond its public interface.

`tests/unit/tui/test_textual_internals.py` checks each part against the installed Textual. Run it
before you raise the upper bound in `pyproject.toml`.
"""

import contextlib
import io
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from rich.cells import cell_len
from textual.app import App

from liveprof.tui.widgets.text import is_narrow

ResultT = TypeVar("ResultT")

_TOKEN = re.compile(
    r"""
      \x1b\[ (\d+) ; (\d+) H    # A move of the cursor, to a row and a column.
    | \x1b\[ ([\d;]*) m         # The SGR codes of a style.
    | ([^\x00-\x1f]+)           # Text.
    | (\x1b\[ [0-?]* [ -/]* [@-~] | \x1b\] .*? (?:\x07|\x1b\\) | .)  # Any other control.
    """,
    re.DOTALL | re.VERBOSE,
)


class QuietlyCrashingApp(App[ResultT]):
    """Keeps an unhandled exception in `crash`, for the caller to report.

    Textual has no public hook for this, and would print every local variable over several screens.
    """

    crash: BaseException | None = None

    def _fatal_error(self) -> None:
        self.crash = self._exception
        self.panic()


@contextlib.contextmanager
def drawing_on(file: io.TextIOWrapper) -> Iterator[None]:
    """Textual's driver takes no file. It draws on whatever `sys.__stderr__` is when it starts."""
    standard_error, sys.__stderr__ = sys.__stderr__, file  # type: ignore[misc]
    try:
        yield
    finally:
        sys.__stderr__ = standard_error  # type: ignore[misc]


class TextRun(NamedTuple):
    x: int
    y: int
    text: str
    style: str  # SGR codes, with semicolons between them.


class ScreenUpdate(NamedTuple):
    parts: list[TextRun | str]  # A string is a control sequence that draws nothing.
    rows: int  # How many rows the cursor visits.


def parse_update(output: str) -> ScreenUpdate | None:
    """Reads one of Textual's writes. Returns None if it does not draw.

    No public hook gives the cells of an update, so they are read back from the escape sequences.
    Textual sends each update in one write, which starts with an absolute move of the cursor.
    """
    if not (first := _TOKEN.match(output)) or not first[1]:
        return None
    parts: list[TextRun | str] = []
    x, y, style, rows = 0, 0, "", set()
    for row, column, codes, text, control in _TOKEN.findall(output):
        if text:
            parts.append(TextRun(x, y, text, style))
            x += len(text) if is_narrow(text) else cell_len(text)
        elif row:
            x, y = int(column) - 1, int(row) - 1
            rows.add(y)
        elif control == "\n":
            x, y = 0, y + 1
        elif control:
            parts.append(control)
        else:
            style = "" if codes in ("", "0") else f"{style};{codes}".lstrip(";")
    return ScreenUpdate(parts, len(rows))
