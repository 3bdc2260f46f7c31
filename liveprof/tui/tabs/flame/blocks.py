"""Lays a flame graph out in cells, with the callers on top, and draws its rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liveprof.analysis.stacks.flame import Block, Flame, FlameNode, Kind, matches
from liveprof.text import formatting
from liveprof.tui.widgets.text import Fragment, Line, Role, fit

LEAST_CHANGE = 0.02  # Of wall time. A smaller one is within the noise of sampling.

_ROLES: dict[Kind, Role] = {
    Kind.USERS: "block-1",
    Kind.OP: "block-2",
    Kind.WAIT: "block-3",
    Kind.LIBRARY: "block-4",
    Kind.GROUP: "block-4",
}

Blocks = tuple[Block, ...]  # The way from the root to a node.


class Placed(NamedTuple):
    node: FlameNode
    way: Blocks
    left: float  # These two are in cells.
    width: float

    @property
    def cells(self) -> range:
        return range(round(self.left), round(self.left + self.width))


def rows_under(top: Placed) -> Iterator[list[Placed]]:
    """A block that is narrower than a cell is left out."""
    row = [top]
    while row:
        yield row
        row = [child for parent in row for child in _children_of(parent) if child.cells]


def _children_of(parent: Placed) -> Iterator[Placed]:
    left, scale = parent.left, parent.width / (parent.node.time or 1)
    for block, node in parent.node.children.items():
        yield Placed(node, (*parent.way, block), left, node.time * scale)
        left += node.time * scale


def label_of(block: Block) -> str:
    return formatting.short_path(block.file) if block.name == "<module>" else block.name


class Painter(NamedTuple):
    root: Flame
    cursor: Blocks
    searched: Sequence[str]
    baseline: Flame | None

    def share(self, node: FlameNode) -> float:
        return self.root.share_of(node.time)

    def change(self, node: FlameNode, way: Blocks) -> float | None:
        """In its share of wall time."""
        if not (self.baseline and self.baseline.time):
            return None
        earlier = self.baseline.along(way)
        before = earlier[-1].time if len(earlier) > len(way) else 0
        return self.share(node) - self.baseline.share_of(before)

    def line(self, row: list[Placed]) -> Line:
        line: Line = []
        column = 0
        for each in row:
            line += [Fragment(" " * (each.cells.start - column)), *self._block(each)]
            column = each.cells.stop
        return line

    def _block(self, placed: Placed) -> Line:
        """Its first character says what its colour says, for a terminal that has none."""
        block, width = placed.node.block, len(placed.cells)
        edge, role = "▏", _ROLES[block.kind]
        figure = formatting.percent(self.share(placed.node))
        if (change := self.change(placed.node, placed.way)) is not None:
            figure, role = f"{round(100 * change):+} pts", "block-4"
            if abs(change) >= LEAST_CHANGE:
                edge, role = ("▲", "block-3") if change > 0 else ("▼", "block-1")
        if self.searched:
            edge, role = ("*", "block-2") if matches(block, self.searched) else ("▏", "muted")
        if placed.way == self.cursor:
            edge, role = "▸", "selected"
        name = label_of(block)
        # A method's class says more than its name does, as in `GPT2MLP.forward`.
        name = name.removesuffix(".forward") if len(name) >= width else name
        text = f"{edge}{name} {figure}" if len(name) + len(figure) + 2 <= width else edge + name
        return fit([Fragment(text[:width] if width < 4 else text, role)], width, fill=role)
