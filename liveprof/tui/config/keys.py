"""Every key, by the id of its binding. Settings files name those ids, so none may change."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from textual.binding import Binding, BindingType
from textual.keys import Keys, format_key, key_to_character

from liveprof.tui.config.toml_file import FieldError, check_known

ALL_THE_WAY = 1_000_000


class Command(NamedTuple):
    keys: str
    action: str
    title: str = ""  # The palette lists only the commands that have one.
    is_control: bool = False


def _control(name: str, key: str, title: str) -> dict[str, Command]:
    """A command that the feed or the active tab carries out, if it has a control of this name."""
    return {name: Command(key, f"control({name!r})", title, is_control=True)}


APP = {
    "leave": Command("q", "leave"),
    "quit": Command("ctrl+c,ctrl+q", "ask_to_quit", "Quit"),
    **{f"tab-{index + 1}": Command(str(index + 1), f"go_to({index})") for index in range(9)},
    "tab-memory": Command("M", "go_to_tab_with('tab-memory')"),
    "next-tab": Command("right,l", "step_tab(1)"),
    "previous-tab": Command("left,h", "step_tab(-1)"),
    "next-table": Command("tab", "step_table(1)", "Go to the next table"),
    "previous-table": Command("shift+tab", "step_table(-1)"),
    "sort-next": Command("s", "sort(1)", "Sort by the next column"),
    "sort-previous": Command("S", "sort(-1)"),
    "details": Command("enter", "details", "Show the row's details"),
    "filter": Command("slash", "edit_filter", "Filter the rows"),
    "back": Command("escape", "go_back"),
    **_control("stack", "p", "Show the thread's Python stack"),
    "period": Command("w", "change_period", "Switch the period: 10 seconds, or all"),
    "next-worker": Command("o", "step_worker(1)", "Show one worker alone, or the next"),
    "previous-worker": Command("O", "step_worker(-1)"),
    "baseline": Command("b", "baseline", "Set or remove the baseline"),
    "evidence": Command("exclamation_mark", "show_evidence", "Show the evidence for a finding"),
    "help": Command("question_mark", "help", "Help: the keys and the figures"),
    "palette": Command("colon,ctrl+p", "command_palette"),
    **_control("pause", "space", "Pause or go on"),
    **_control("record", "r", "Start or stop recording"),
    **_control("mark", "m", "Set a mark"),
    **_control("capture", "c", "Capture every call for 2 seconds"),
    **_control("kernels", "K", "Time GPU kernels, or stop"),
    **_control("requests", "W", "Time a web service's requests by route, or stop"),
    **_control("measure-memory", "R", "Walk the heap now, for the memory account and its owners"),
    **_control("step-back", "comma", "Step back"),
    **_control("step-ahead", "full_stop", "Step ahead"),
    **_control("jump-back", "less_than_sign", "Jump back"),
    **_control("jump-ahead", "greater_than_sign", "Jump ahead"),
    **_control("slower", "left_square_bracket", "Play slower"),
    **_control("faster", "right_square_bracket", "Play faster"),
    **_control("mark-back", "N", "Go to the mark before"),
    **_control("mark-ahead", "n", "Go to the next mark"),
    **_control("finding-back", "E", "Go to the finding before"),
    **_control("finding-ahead", "e", "Go to the next finding"),
    **_control("go-to", "t", "Go to a time"),
    **_control("cursor-left", "H", "Move the chart's cursor back"),
    **_control("cursor-right", "L", "Move the chart's cursor ahead"),
}
SCROLLING = {
    "row-up": Command("up,k", "move(-1)"),
    "row-down": Command("down,j", "move(1)"),
    "page-up": Command("pageup,ctrl+b", "move_page(-1)"),
    "page-down": Command("pagedown,ctrl+f", "move_page(1)"),
    "first-row": Command("home,g", f"move({-ALL_THE_WAY})"),
    "last-row": Command("end,G", f"move({ALL_THE_WAY})"),
}
ZOOMING = {
    "zoom-in": Command("plus,equals_sign", "zoom(0.5)", "Zoom in"),
    "zoom-out": Command("minus,underscore", "zoom(2)", "Zoom out"),
    "zoom-all": Command("0", "zoom(1e18)", "Zoom out to all"),
    "zoom-fit": Command("z", "fit", "Zoom to what is chosen"),
    "pan-left": Command("a,shift+left", "pan(-1)"),
    "pan-right": Command("d,shift+right", "pan(1)"),
}
TIMELINE = {
    "call-before": Command("A", "go_to_call(-1)"),
    "call-after": Command("D", "go_to_call(1)"),
}
DRAM = {
    "dram-rows": Command("v", "switch_rows"),
    "dram-slowest": Command("x", "app.control('dram-slowest')"),
}
FLAME = {
    "flame-callers": Command("u", "callers", "Show the function's callers"),
    "flame-threads": Command("v", "by_thread", "Show threads apart, or merged"),
    "flame-idle": Command("i", "idle", "Show or hide idle time"),
    "flame-detail": Command("f", "detail", "Choose which frames to show"),
    "flame-window": Command("T", "app.control('flame-window')", "Show a stretch of time"),
}
ALL = APP | SCROLLING | ZOOMING | TIMELINE | DRAM | FLAME


def bindings(commands: Mapping[str, Command]) -> list[BindingType]:
    # With priority, so that keys which arrive in one packet act in the order they were typed.
    return [
        Binding(each.keys, each.action, each.title, priority=True, id=name)
        for name, each in commands.items()
    ]


def shown_key(name: str, keymap: Mapping[str, str]) -> str:
    """The first key of this binding, as the screens write it."""
    first = keymap.get(name, ALL[name].keys).split(",")[0]
    return format_key(first).replace("⏎", "enter")


class KeyHint(NamedTuple):
    """What the footer and the help page say about some bindings."""

    bindings: Sequence[str]  # Their ids.
    label: str  # For the footer.
    meaning: str = ""  # For the help page.
    suffix: str = ""  # Shown after the keys.

    def shown_keys(self, keymap: Mapping[str, str]) -> str:
        return " ".join(shown_key(name, keymap) for name in self.bindings) + self.suffix


def keymap_from(entries: Mapping[str, object]) -> tuple[dict[str, str], list[str]]:
    """Returns the keymap, and a problem for each entry that was left out of it."""
    keymap, problems = {}, []
    for name, entry in entries.items():
        try:
            check_known("keys", name, ALL)
            keys = entry if isinstance(entry, list) and entry else [entry]
            keymap[name] = ",".join(_key_named(name, str(key)) for key in keys)
        except FieldError as error:
            problems.append(str(error))
    while clash := _clash_in(keymap):
        del keymap[clash[0]]
        problems.append("keys.{} has the same key as {}; give that another".format(*clash))
    return keymap, problems


def _key_named(name: str, key: str) -> str:
    if len(key) == 1 and key.isprintable():
        return "comma" if key == "," else next(iter(Binding.make_bindings([(key, "")]))).key
    bare = re.sub(r"^((ctrl|alt|shift)\+)+", "", key.lower())
    if bare in {each.value for each in Keys} or (bare and key_to_character(bare)):
        return key.lower()
    raise FieldError(f"keys.{name} is not a key, such as 'x', 'ctrl+x' or 'f5'")


def _clash_in(keymap: Mapping[str, str]) -> tuple[str, str] | None:
    keys = {name: set(keymap.get(name, each.keys).split(",")) for name, each in ALL.items()}
    # Settings may be older than these bindings. Their keys then win.
    newer = {*FLAME, "tab-memory", "measure-memory", "dram-slowest", "cursor-left", "cursor-right"}
    newer |= {"requests", "finding-back", "finding-ahead", "evidence"}
    others = [name for name in ALL if name in keymap or name not in newer]
    pairs = ((one, other) for one in keymap for other in others if one != other)
    return next(((one, other) for one, other in pairs if keys[one] & keys[other]), None)
