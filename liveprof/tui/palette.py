"""What the command palette offers."""

from collections.abc import Container, Iterator, Sequence
from functools import partial
from typing import Any

from textual.app import SystemCommand
from textual.screen import Screen

from liveprof.tui.base_app import BaseApp


def commands(
    app: BaseApp[Any], screen: Screen[Any], tabs: Sequence[str], useless: Container[str | None]
) -> Iterator[SystemCommand]:
    def command(title: str, action: str, node: Any = app) -> SystemCommand:
        return SystemCommand(title, "", partial(app.run_action, action, node))

    for index, label in enumerate(tabs):
        yield command(f"Tab: {label}", f"go_to({index})")
    first_keys = {each.binding.id: each for each in reversed(screen.active_bindings.values())}
    for node, binding, _, _ in first_keys.values():
        if binding.description and binding.id and binding.id not in useless:
            title = f"{binding.description}  ({app.get_key_display(binding)})"
            yield command(title, binding.action, node)
    for name in filter(str.isprintable, app.settings.themes):
        yield command(f"Theme: {name.replace('[', '(')}", f"choose_theme({name!r})")
