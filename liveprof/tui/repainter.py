"""Stands between Textual and the terminal, and passes on only the cells that have changed.

Textual sends whole lines, with all their colours spelled out again for each part. That is five
times as much.
"""

import functools
import re
from collections.abc import Iterator

from rich.cells import cell_len

from liveprof.tui.widgets.text import is_narrow

_TOKEN = re.compile(
    r"\x1b\[(\d+);(\d+)H|\x1b\[([\d;]*)m|([^\x00-\x1f]+)"
    r"|(\x1b\[[0-?]*[ -/]*[@-~]|\x1b\].*?(?:\x07|\x1b\\)|.)",
    re.DOTALL,
)
_COLOR = re.compile(r"(?<!\d)(?:[34]8;5;\d+|[34]8;2;\d+;\d+;\d+|(?:[349]|10)\d)(?!\d)")
_WORTH_A_JUMP = 4  # Cells.

Cell = tuple[str, str]  # A character, and the codes of its style.


class Repainter:
    def __init__(self) -> None:
        self._rows: dict[int, list[Cell | None]] = {}
        self._size = (0, 0)
        self._cursor: tuple[int, int] | None = None
        self._style = ""

    def shortened(self, update: str, size: tuple[int, int]) -> str:
        """An update that draws starts by placing the cursor. Any other goes through as it is."""
        if not (first := _TOKEN.match(update)) or not first[1]:
            self._cursor = None
            return update
        # After a resize, nobody knows what the terminal shows. A whole screen always follows one.
        tokens = _TOKEN.findall(update)
        if size != self._size or len({token[0] for token in tokens} - {""}) >= size[1]:
            self._rows, self._size, self._cursor = {}, size, None
        return "".join([*self._changes(tokens), _restyle(self._style, "")])

    def _changes(self, tokens: list[tuple[str, str, str, str, str]]) -> Iterator[str]:
        x = y = 0
        style = self._style = ""
        for row, column, codes, text, other in tokens:
            if text:
                yield from self._draw(x, y, text, style)
                x += len(text) if is_narrow(text) else cell_len(text)
            elif row:
                x, y = int(column) - 1, int(row) - 1
            elif other == "\n":
                x, y = 0, y + 1
            elif other:
                yield other
            else:
                style = "" if codes in ("", "0") else f"{style};{codes}".lstrip(";")

    def _draw(self, x: int, y: int, text: str, style: str) -> Iterator[str]:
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
            if following is None or following - index > _WORTH_A_JUMP:
                yield self._text_at(x + start, y, text[start : index + 1], style)
                start = following or 0

    def _text_at(self, x: int, y: int, text: str, style: str) -> str:
        move = f"\x1b[{y + 1};{x + 1}H"
        if self._cursor and self._cursor[1] == y and self._cursor[0] <= x:
            move = f"\x1b[{x - self._cursor[0]}C" if x > self._cursor[0] else ""
        restyle = _restyle(self._style, style)
        self._cursor, self._style = (x + len(text), y), style
        return move + restyle + text


@functools.lru_cache(4096)
def _restyle(before: str, after: str) -> str:
    if before == after:
        return ""
    old, new = _COLOR.findall(before), _COLOR.findall(after)
    if len(old) == len(new) == 2 and _COLOR.sub("", before) == _COLOR.sub("", after):
        return f"\x1b[{';'.join(color for color in new if color not in old)}m"
    return f"\x1b[0;{after}m" if after else "\x1b[0m"
