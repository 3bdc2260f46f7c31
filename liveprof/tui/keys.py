"""The keys that work in every tab, by the id of their binding."""

from textual.binding import Binding, BindingType

_ACTIONS = {
    "leave": ("q", "leave"),
    "quit": ("ctrl+c,ctrl+q", "ask_to_quit"),
    **{f"tab-{index + 1}": (str(index + 1), f"go_to({index})") for index in range(9)},
    "next-tab": ("right,l", "step_tab(1)"),
    "previous-tab": ("left,h", "step_tab(-1)"),
    "next-table": ("tab", "step_table(1)"),
    "previous-table": ("shift+tab", "step_table(-1)"),
    "sort-next": ("s", "sort(1)"),
    "sort-previous": ("S", "sort(-1)"),
    "details": ("enter", "details"),
    "filter": ("slash", "edit_filter"),
    "back": ("escape", "go_back"),
    "stack": ("p", "stack"),
    "period": ("w", "change_period"),
    "next-worker": ("o", "step_worker(1)"),
    "previous-worker": ("O", "step_worker(-1)"),
    "baseline": ("b", "baseline"),
    "help": ("question_mark", "help"),
}
# Each feed answers those that it knows.
_CONTROLS = {
    "pause": "space",
    "record": "r",
    "mark": "m",
    "capture": "c",
    "kernels": "K",
    "step-back": "comma",
    "step-ahead": "full_stop",
    "jump-back": "less_than_sign",
    "jump-ahead": "greater_than_sign",
    "slower": "left_square_bracket",
    "faster": "right_square_bracket",
    "mark-back": "N",
    "mark-ahead": "n",
    "go-to": "t",
}

# With priority, so that keys which arrive in one packet act in the order they were typed.
BINDINGS: list[BindingType] = [
    *(Binding(keys, action, priority=True, id=name) for name, (keys, action) in _ACTIONS.items()),
    *(
        Binding(key, f"control({name!r})", priority=True, id=name)
        for name, key in _CONTROLS.items()
    ),
]
