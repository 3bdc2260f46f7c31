"""Bars and charts, made of block characters."""

import functools
from collections.abc import Sequence

from liveprof.tui.widgets.text import Fragment, Line

_HEIGHTS = " ▁▂▃▄▅▆▇█"


def bar(fraction: float, width: int) -> str:
    return "▇" * round(min(fraction, 1) * width)


def load_bar(
    running: float | None, spinning: float | None, waiting: float | None, width: int
) -> Line:
    """Each part has its own character, so that colour is not needed.

    `running` includes `spinning`.
    """
    if running is None:
        return []
    ran = min(round(running * width), width)
    spun = min(round((spinning or 0) * width), ran)
    waited = min(round((waiting or 0) * width), width - ran)
    return [
        Fragment("▇" * (ran - spun), "good"),
        Fragment("~" * spun, "bad"),
        Fragment("▒" * waited, "warn"),
        Fragment("·" * (width - ran - waited), "muted"),
    ]


def sparkline(values: Sequence[float], width: int) -> str:
    shown = values[-width:]
    return one_row(shown, width, max(shown, default=0))


def one_row(values: Sequence[float], width: int, top: float) -> str:
    """A chart of one row. It stays below a full block, which would merge with the row above."""
    return area(values, width, 1, top * 8 / 7)[0]


def area(values: Sequence[float], width: int, height: int, top: float) -> list[str]:
    """The rows of a chart, from the top, with the last value at the right edge."""
    eighths = [
        max(round(value / top * height * 8), 1) if value > 0 and top > 0 else 0
        for value in values[-width:]
    ]
    columns = (_column(min(each, 8 * height), height) for each in eighths)
    rows = map("".join, zip(*columns, strict=True)) if eighths else [""] * height
    return [row.rjust(width) for row in rows]


@functools.lru_cache(4096)
def _column(eighths: int, height: int) -> str:
    return "".join(_HEIGHTS[min(max(eighths - 8 * row, 0), 8)] for row in reversed(range(height)))


def downsampled(values: Sequence[float], width: int) -> Sequence[float]:
    """Returns at most `width` values, each the largest of the group that it replaces."""
    count = len(values)
    if count <= width:
        return values
    return [max(values[i * count // width : (i + 1) * count // width]) for i in range(width)]


def downsampled_times(times: Sequence[int], width: int) -> Sequence[int]:
    """The time of each of the values that `downsampled` gives."""
    count = len(times)
    return times if count <= width else [times[(i + 1) * count // width - 1] for i in range(width)]
