"""Stands between Textual and the terminal, and passes on only the cells that have changed.

Textual sends whole lines, and repeats the full style for each part of a line. That takes about 5
times as many bytes.
"""

import contextlib
import functools
import io
import itertools
import os
import sys
from collections.abc import Iterator

from liveprof.tui.textual_internals import TextRun, parse_update
from liveprof.tui.widgets.text import is_narrow

_LONGEST_RESENT_GAP = 4  # In cells. Across a longer one, moving the cursor takes fewer bytes.
_FOREGROUNDS, _BACKGROUNDS = ("3", "9"), ("4", "10")  # SGR codes, without their last digit.

Cell = tuple[str, str]  # A character, and the SGR codes of its style.


class TerminalOutput(io.TextIOWrapper):
    """Standard output, behind a repainter.

    It ignores errors. If a write to a terminal that has hung up raised, Textual would wait for its
    writer thread for ever.
    """

    def __init__(self) -> None:
        file = io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False))
        super().__init__(file, sys.stdout.encoding, sys.stdout.errors)
        self._repainter = Repainter()

    def write(self, text: str, /) -> int:
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(self.fileno())
            super().write(self._repainter.shortened(text, (columns, rows)))
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            super().flush()


class Repainter:
    def __init__(self) -> None:
        self._rows: dict[int, list[Cell | None]] = {}  # What the terminal shows. None is unknown.
        self._size = (0, 0)
        self._cursor: tuple[int, int] | None = None
        self._style = ""

    def shortened(self, output: str, size: tuple[int, int]) -> str:
        """Returns what to send in place of one of Textual's writes."""
        if (update := parse_update(output)) is None:
            self._cursor = None
            return output
        # After a resize, the terminal's content is unknown. Textual then draws every row.
        if size != self._size or update.rows >= size[1]:
            self._rows, self._size, self._cursor = {}, size, None
        changes: list[str] = []
        for part in update.parts:
            changes += [part] if isinstance(part, str) else self._draw(part)
        return "".join(changes) + self._switch_style("")

    def _draw(self, run: TextRun) -> Iterator[str]:
        x, y, text, style = run
        row = self._rows.setdefault(y, [])
        if not is_narrow(text):
            row.clear()  # Terminals differ on how wide such text is.
            yield self._text_at(x, y, text, style)
            self._cursor = None
            return
        row += [None] * (x + len(text) - len(row))
        cells: list[Cell | None] = [(character, style) for character in text]
        if cells == (shown := row[x : x + len(text)]):
            return
        row[x : x + len(text)] = cells
        changed = [index for index, cell in enumerate(cells) if cell != shown[index]]
        start = changed[0]
        for index, following in zip(changed, [*changed[1:], None], strict=True):
            if following is None or following - index > _LONGEST_RESENT_GAP:
                yield self._text_at(x + start, y, text[start : index + 1], style)
                start = following or 0

    def _text_at(self, x: int, y: int, text: str, style: str) -> str:
        move = f"\x1b[{y + 1};{x + 1}H"
        if self._cursor and self._cursor[1] == y and self._cursor[0] <= x:
            move = f"\x1b[{x - self._cursor[0]}C" if x > self._cursor[0] else ""
        self._cursor = (x + len(text), y)
        return move + self._switch_style(style) + text

    def _switch_style(self, style: str) -> str:
        before, self._style = self._style, style
        return _style_change(before, style)


@functools.lru_cache(4096)
def _style_change(before: str, after: str) -> str:
    """The escape sequence from one style to another. It names only the colours if that will do."""
    (old_attributes, old_colors), (attributes, colors) = _split_style(before), _split_style(after)
    if attributes == old_attributes and colors.keys() >= old_colors.keys():
        changed = [codes for layer, codes in colors.items() if codes != old_colors.get(layer)]
        return f"\x1b[{';'.join(changed)}m" if changed else ""
    return f"\x1b[0;{after}m" if after else "\x1b[0m"


def _split_style(style: str) -> tuple[list[str], dict[str, str]]:
    """Returns its attributes, such as bold, and the codes of its foreground and background."""
    attributes, colors = [], {}
    codes = filter(None, style.split(";"))
    for code in codes:
        arguments = []
        if code in ("38", "48"):  # Either 5 and a palette index follow, or 2 and R, G and B.
            arguments = [mode := next(codes, ""), *itertools.islice(codes, 1 if mode == "5" else 3)]
        if code[:-1] in (*_FOREGROUNDS, *_BACKGROUNDS):
            layer = "foreground" if code[:-1] in _FOREGROUNDS else "background"
            colors[layer] = ";".join([code, *arguments])
        else:
            attributes.append(code)
    return attributes, colors
