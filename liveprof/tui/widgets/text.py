"""Lines of styled text. Nothing here is ever parsed as markup."""

import re
import textwrap
from typing import Literal, NamedTuple

from rich.cells import cell_len, set_cell_size

from liveprof.text.formatting import printable

_PATH = re.compile(r"[^:,#]*\.[^,#]*")

_PERHAPS_WIDE = re.compile("[^ -~\xae-\u02ff–…←-↙−─-◼⚠✖]")
_FOLDERS = re.compile(r"(?<!\S)/\S*/(?=\S)")

Role = Literal[
    "plain", "muted", "heading", "strong", "accent", "chart", "good", "warn", "bad", "selected",
    "block-1", "block-2", "block-3", "block-4",
]  # fmt: skip


class Fragment(NamedTuple):
    text: str
    role: Role = "plain"


Line = list[Fragment]


def is_narrow(text: str) -> bool:
    """A quick test that each character is sure to take one cell."""
    return text.isascii() or not _PERHAPS_WIDE.search(text)


def width_of(line: Line) -> int:
    return sum(cell_len(printable(fragment.text)) for fragment in line)


def fit(line: Line, width: int, *, align_right: bool = False, fill: Role = "plain") -> Line:
    """Pads or cuts the line to exactly this many cells."""
    whole = "".join([text for text, _ in line])
    if not whole.isprintable():
        line = [Fragment(printable(text), role) for text, role in line]
        whole = printable(whole)
    spare = width - (len(whole) if is_narrow(whole) else sum(cell_len(text) for text, _ in line))
    if spare == 0:
        return line
    if spare > 0:
        padding = Fragment(" " * spare, fill)
        return [padding, *line] if align_right else [*line, padding]
    fitted: Line = []
    for fragment in line if width > 0 else ():
        if cell_len(fragment.text) >= width:
            return [*fitted, Fragment(set_cell_size(fragment.text, width - 1) + "…", fragment.role)]
        fitted.append(fragment)
        width -= cell_len(fragment.text)
    return fitted


def shorten(name: str, width: int) -> str:
    """Keeps the end of a dotted path, and both ends of anything else."""
    name = printable(name)
    if cell_len(name) <= width or width < 8:
        return name
    head = 0 if _PATH.fullmatch(name) else width // 2
    return f"{set_cell_size(name, head)}…{set_cell_size(name[::-1], width - head - 1)[::-1]}"


def without_folders(command: str) -> str:
    return _FOLDERS.sub("", command)


def spread(left: Line, right: Line, width: int) -> Line:
    """One line with a part at each edge. If they do not fit, the left one is cut."""
    return [*fit(left, max(width - width_of(right), 0)), *right]


def wrapped(text: str, width: int, role: Role = "plain", indent: str = "") -> list[Line]:
    lines = textwrap.wrap(
        printable(text), max(width, 10), subsequent_indent=indent, break_on_hyphens=False
    )
    return [[Fragment(line, role)] for line in lines]
