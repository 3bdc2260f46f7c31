"""Lets the user pick the processes to attach to."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from liveprof.monitor.discovery.candidates import Candidate
from liveprof.text import formatting
from liveprof.tui.base_app import BaseApp
from liveprof.tui.config.settings import Settings
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.columns import Column, ColumnLayout, metric_column, name_column
from liveprof.tui.widgets.scrolling import ScrollingCanvas
from liveprof.tui.widgets.text import Fragment, Line, fit, without_folders, wrapped

REFRESH_SECONDS = 1.0
_NONE = (
    "No process here has loaded an engine that liveprof knows. One will show when it does. Any "
    "other can be named by its pid, and `liveprof demo` needs none."
)
_HINTS = {"enter": "attach, with its workers", "space": "add another", "q": "quit"}
_COLUMNS: list[Column[Candidate]] = [
    metric_column("pid", 7, lambda row: row.pid, str),
    name_column("user", 8, lambda row: row.user, max_width=12, drop_order=1, role="muted"),
    name_column(
        "engine",
        12,
        lambda row: formatting.UNKNOWN if row.engines is None else row.engines,
        max_width=24,
    ),
    metric_column("cpu", 5, lambda row: row.cpu, formatting.percent),
    metric_column("memory", 9, lambda row: row.resident, formatting.size),
    Column(
        "gpu",
        4,
        lambda row, _: [Fragment(row.gpus)],
        is_useful=lambda rows: any(r.gpus for r in rows),
    ),
    metric_column("on it", 9, lambda row: row.gpu_memory, formatting.size, is_optional=True),
    Column(
        "command",
        16,
        lambda row, _: [Fragment(row.notebook or without_folders(row.command))],
        max_width=200,
    ),
]


class _List(ScrollingCanvas):
    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[Candidate] = ()
        self.marked: dict[int, None] = {}
        self.pid: int | None = None
        self._top = 0

    @property
    def _index(self) -> int:
        return next((index for index, row in enumerate(self.rows) if row.pid == self.pid), 0)

    def move(self, rows: int) -> None:
        if self.rows:
            self.pid = self.rows[max(min(self._index + rows, len(self.rows) - 1), 0)].pid

    def draw(self, width: int, height: int) -> list[Line]:
        if not self.rows:
            return wrapped(_NONE, width, "muted")
        self.move(0)
        self._top = max(min(self._top, self._index), self._index - height + 2)
        layout, pids = ColumnLayout(_COLUMNS, width - 2, self.rows), {row.pid for row in self.rows}
        lines = [[Fragment("  "), *layout.heading()]]
        for row in self.rows[self._top :]:
            shown = row._replace(command=f"└ {row.command}") if row.parent in pids else row
            line = fit(
                [Fragment("+ " if row.pid in self.marked else "  "), *layout.line(shown)], width
            )
            lines.append(
                [Fragment(each.text, "selected") for each in line] if row.pid == self.pid else line
            )
        return lines

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y:
            self.action_move(self._top + offset.y - 1 - self._index)
            if event.chain == 2:
                self.app.call_later(self.app.run_action, "attach")


class _Hints(Canvas):
    def draw(self, width: int, height: int) -> list[Line]:
        pairs = (
            (Fragment(f" {key} ", "accent"), Fragment(f"{hint} ", "muted"))
            for key, hint in _HINTS.items()
        )
        return [[fragment for pair in pairs for fragment in pair]]


class PickerApp(BaseApp[list[int]]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "attach", priority=True),
        Binding("space", "mark", priority=True),
        Binding("q,escape,ctrl+c", "quit"),
    ]

    def __init__(
        self,
        find_candidates: Callable[[], Sequence[Candidate]],
        should_exit: Callable[[], bool],
        settings: Settings,
    ) -> None:
        super().__init__(settings)
        self._find_candidates, self._should_exit = find_candidates, should_exit
        self._list = _List()

    def compose(self) -> ComposeResult:
        self._list.border_title = "liveprof · pick a process"
        yield self._list
        yield _Hints()

    def on_mount(self) -> None:
        self._poll()

    def _poll(self) -> None:
        if self._should_exit():
            self.exit()
            return
        self._list.rows = self._find_candidates()
        self._list.redraw()
        self.set_timer(REFRESH_SECONDS, self._poll)

    def action_mark(self) -> None:
        if (pid := self._list.pid) and self._list.marked.pop(pid, True):
            self._list.marked[pid] = None
        self._list.action_move(1)

    def action_attach(self) -> None:
        if self._list.rows and self._list.pid:
            self.exit(list(self._list.marked) or [self._list.pid])
