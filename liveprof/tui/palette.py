"""What the command palette offers."""

from collections.abc import Container, Iterator, Sequence
from functools import partial
from typing import Any

from textual.app import SystemCommand
from textual.widget import Widget

from liveprof.tui.base_app import BaseApp
from liveprof.tui.config import keys
from liveprof.tui.tabs.flame.chart import FlameChart
from liveprof.tui.widgets.zooming import ZoomingCanvas


def commands(
    app: BaseApp[Any],
    focused: Widget | None,
    tabs: Sequence[str],
    useless: Container[str],
) -> Iterator[SystemCommand]:
    """`useless` are the ids of the bindings that would do nothing now."""

    def command(title: str, action: str, node: Any = app) -> SystemCommand:
        return SystemCommand(title, "", partial(app.run_action, action, node))

    for index, label in enumerate(tabs):
        yield command(f"Tab: {label}", f"go_to({index})")
    offered = [(keys.APP, app), *[(keys.ZOOMING, focused)] * isinstance(focused, ZoomingCanvas)]
    offered += [(keys.ZOOMING | keys.FLAME, focused)] * isinstance(focused, FlameChart)
    for group, node in offered:
        for name, each in group.items():
            if each.title and name not in useless:
                key = keys.shown_key(name, app.settings.keymap)
                yield command(f"{each.title}  ({key})", each.action, node)
    for name in filter(str.isprintable, app.settings.themes):
        yield command(f"Theme: {name.replace('[', '(')}", f"choose_theme({name!r})")
