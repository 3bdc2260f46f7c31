"""The flame graph: its cursor, its zoom, and the 2 lines about the block under the cursor."""

from dataclasses import replace
from typing import ClassVar

from textual import events
from textual.binding import BindingType

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.stacks import flame
from liveprof.analysis.stacks.flame import Detail, Flame, FlameNode, FlameOptions, Kind
from liveprof.text import formatting, times
from liveprof.tui.config import keys
from liveprof.tui.tabs.flame.blocks import Blocks, Painter, Placed, label_of, rows_under
from liveprof.tui.tabs.flame.source_lines import SourceLines
from liveprof.tui.view import View
from liveprof.tui.widgets.scrolling import ScrollingCanvas
from liveprof.tui.widgets.text import Fragment, Line, shorten, spread, wrapped

_FOOT_ROWS = 2
_ROWS_BELOW_CURSOR = 3
_RIGHT_BUTTON = 3


class FlameChart(ScrollingCanvas):
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.ZOOMING | keys.FLAME)
    figures = (
        (
            "block",
            "A function, an op or a wait. Its callers are above it, and its width is its time.",
        ),
        ("colour", "Your functions, libraries, ops and waits each have their own."),
        ("share", "Of wall time. Threads that work side by side can add up to more than 100%."),
        ("self", "The time in the function itself, and in no block beneath it."),
        (
            "Hz",
            "The samples of each thread in a second. It drops where sampling would cost too much.",
        ),
    )

    def __init__(self, source_lines: SourceLines) -> None:
        super().__init__()
        self._source_lines = source_lines
        self._options = FlameOptions()
        self.search_text = ""
        self.window: Snapshot | None = None  # A stretch of time to show in place of the period.
        self._zoom: Blocks = ()
        self._picked: Blocks | None = None  # Until the user moves, the cursor follows the hot spot.
        self._top = 0
        self._rows: list[list[Placed]] = []
        self._built_from: tuple[View, Snapshot | None, FlameOptions] | None = None
        self._trees: tuple[Flame, Flame | None] = (Flame([], 0), None)

    @property
    def _shown(self) -> View:
        view = self.view
        return replace(view, whole=self.window, period=Period.TOTAL) if self.window else view

    def _build(self) -> tuple[Flame, Flame | None]:
        """The tree, and that of the baseline."""
        inputs = (self.view, self.window, self._options)
        if not self._built_from or any(
            a is not b for a, b in zip(inputs, self._built_from, strict=True)
        ):
            shown, earlier = self._shown, self.view.baseline
            baseline = replace(self.view, whole=earlier) if earlier else None
            self._built_from, self._trees = (
                inputs,
                (self._tree_of(shown), self._tree_of(baseline) if baseline else None),
            )
        return self._trees

    def _tree_of(self, view: View) -> Flame:
        return flame.tree_of(view.snapshot, view.period, self._options)

    def _cursor(self) -> tuple[Blocks, list[FlameNode]]:
        """The way to the block under the cursor, and the nodes from the root to it."""
        root, _ = self._build()
        nodes = root.along(self._hot_spot(root) if self._picked is None else self._picked)
        return tuple(each.block for each in nodes[1:]), nodes

    def _hot_spot(self, root: FlameNode) -> Blocks:
        """The innermost function of the user's on the widest way down."""
        if self._options.callers_of:
            return (self._options.callers_of,)
        way, node = [], root
        while child := next(iter(node.children.values()), None):
            if child.time < node.self_time:
                break
            way.append((node := child).block)
        depths = [depth for depth, block in enumerate(way, 1) if block.kind is Kind.USERS]
        return tuple(way[: max(depths, default=len(way))])

    def draw(self, width: int, height: int) -> list[Line]:
        root, baseline = self._build()
        words = self.search_text.casefold().split()
        self._update_titles(root, words)
        if not root.time:
            self._rows = []
            return wrapped(self._why_empty(), width, "muted")
        cursor, nodes = self._cursor()
        zoomed = root.along(self._zoom)
        zoom = self._zoom[: len(zoomed) - 1]
        self._rows = list(rows_under(Placed(zoomed[-1], zoom, 0, width)))
        room, row = max(height - _FOOT_ROWS, 1), max(len(cursor) - len(zoom), 0)
        lowest = min(row + min(_ROWS_BELOW_CURSOR, room - 1), max(len(self._rows) - 1, row))
        self._top = max(min(self._top, row, max(len(self._rows) - room, 0)), lowest - room + 1)
        painter = Painter(root, cursor, words, baseline)
        lines = [painter.line(each) for each in self._rows[self._top : self._top + room]]
        lines += [[]] * (room - len(lines))
        return [*lines, *self._about(nodes[-1], painter, width)]

    def _why_empty(self) -> str:
        if not self._shown.rows(lambda metrics: metrics.samples):
            return "There are no samples of Python's stacks for this time."
        if self._options.callers_of:
            return "That function is in no sample of this time. Press esc to see all."
        return "Every thread was idle. Press i to see where."

    def _update_titles(self, root: Flame, words: list[str]) -> None:
        options, shown = self._options, self._shown
        callee = options.callers_of
        parts = [f"Callers of {label_of(callee)}" if callee else "Flame", self._time_shown()]
        parts += ["by thread"] * options.is_by_thread + ["with idle"] * options.has_idle
        parts += [options.detail.value] * (options.detail is not Detail.USUAL)
        parts += ["zoomed"] * bool(self._zoom)
        sampled = [each for each in map(shown.metrics, shown.processes) if each.sampled]
        note = phrases.stack_sampling(*sampled) if sampled else ""
        if words:
            found = formatting.percent(root.share_of(root.time_matching(words)))
            note = f"{self.search_text}: {found}"
        self.set_titles(" · ".join(parts), note)

    def _time_shown(self) -> str:
        if not (window := self.window):
            return self.view.period.value
        sampled = [(p.time, p.metrics[Period.TOTAL].sampled) for p in window.processes]
        ends = (min((end - length for end, length in sampled), default=0), window.end)
        return " to ".join(times.offset(each - self.view.whole.start) for each in ends)

    def _about(self, node: FlameNode, painter: Painter, width: int) -> list[Line]:
        share = formatting.percent(painter.share(node))
        figures = f" {share} of wall time · {formatting.duration(node.time)}"
        figures += f" · self {formatting.duration(node.self_time)}" * (not self._options.callers_of)
        if (change := painter.change(node, painter.cursor)) is not None:
            figures += f" · {round(100 * change):+} pts"
        name = Fragment(shorten(label_of(node.block), width - len(figures)), "strong")
        first = spread([name], [Fragment(figures)], width)
        if not node.block.file:
            return [first, []]
        number, source = node.hottest_line()
        text = self._source_lines.get(source, node.block.file, number)
        location = Fragment(f"{formatting.location(node.block.file, number)}  ", "accent")
        if text is None:
            return [first, [location, Fragment(f"{node.block.file} cannot be read.", "muted")]]
        return [first, [location, Fragment(text)]]

    def move(self, rows: int) -> None:
        way, nodes = self._cursor()
        way, node = way[: max(len(way) + min(rows, 0), 0)], nodes[-1]
        while rows > 0 and (child := next(iter(node.children.values()), None)):
            way, node, rows = (*way, child.block), child, rows - 1
        self._pick(way)

    def _pick(self, way: Blocks) -> None:
        """The zoom widens as far as it must to hold the cursor."""
        self._picked = way
        while way[: len(self._zoom)] != self._zoom:
            self._zoom = self._zoom[:-1]

    def action_pan(self, direction: int) -> None:
        """Goes to the next sibling, however narrow, or else to the next block in the row."""
        way, nodes = self._cursor()
        siblings = [(*way[:-1], each) for each in nodes[-2].children] if way else []
        row = [each.way for row in self._rows for each in row if len(each.way) == len(way)]
        for ways in (siblings, row):
            if way in ways and 0 <= (index := ways.index(way) + direction) < len(ways):
                self._picked, self._zoom = (
                    ways[index],
                    ways[index] if self._zoom == way else self._zoom,
                )
                break
        self.redraw()

    def action_fit(self) -> None:
        self._zoom = self._picked = self._cursor()[0]
        self.redraw()

    def action_zoom(self, factor: float) -> None:
        """Zooms in or out by one level, or with a large factor, out to all."""
        way = self._picked = self._cursor()[0]
        self._zoom = way[: max(len(self._zoom) + (1 if factor < 1 else 1 - int(factor)), 0)]
        self.redraw()

    def action_by_thread(self) -> None:
        self._set_options(replace(self._options, is_by_thread=not self._options.is_by_thread))

    def action_idle(self) -> None:
        self._set_options(replace(self._options, has_idle=not self._options.has_idle))

    def action_detail(self) -> None:
        details = list(Detail)
        detail = details[(details.index(self._options.detail) + 1) % len(details)]
        self._set_options(replace(self._options, detail=detail))

    def action_callers(self) -> None:
        way, _ = self._cursor()
        is_back = not way or way[-1] == self._options.callers_of
        self._set_options(replace(self._options, callers_of=None if is_back else way[-1]))

    def _set_options(self, options: FlameOptions) -> None:
        self._options, self._zoom, self._picked = options, (), None
        self.redraw()

    def search(self, text: str) -> None:
        self.search_text = text.strip()
        words = self.search_text.casefold().split()
        if words and (way := self._build()[0].widest_match(words)):
            self._pick(way)
        self.redraw()

    def go_back(self) -> None:
        """Undoes one choice, in the order in which they narrow the graph."""
        if self.search_text:
            self.search_text = ""
        elif self._zoom:
            self._zoom = ()
        elif self._options.callers_of:
            self._set_options(replace(self._options, callers_of=None))
        else:
            self.window = self._picked = None
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if event.button == _RIGHT_BUTTON:
            self.go_back()
        elif event.chain == 2:
            self.action_fit()
        elif offset and offset.y < min(len(self._rows) - self._top, self.size.height - _FOOT_ROWS):
            for placed in self._rows[self._top + offset.y]:
                if offset.x in placed.cells:
                    self._pick(placed.way)
            self.redraw()
