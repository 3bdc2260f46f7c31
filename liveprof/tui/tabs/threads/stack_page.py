"""The page that shows where a thread is: its op, and its Python stack."""

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.stacks import Stack
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting
from liveprof.tui.view import View
from liveprof.tui.widgets.text import Fragment, Line, shorten, wrapped


def stack_page(origin: Origin, tid: int, name: str, view: View, width: int) -> list[Line]:
    processes = (each for each in view.whole.processes if each.origin == origin)
    position = next((each.position_of(tid) for each in processes), None)
    if not (position and (position.stack.frames or position.stack.ops)):
        text = "There is no stack: the thread has ended, runs no Python, or was not sampled."
        return [*wrapped(name, width, "strong"), *wrapped(text, width, "muted")]
    facts = [f"{name} {phrases.doing(position)}", *["holds the GIL"] * position.holds_gil]
    if position.stalled >= 2 * SECOND:
        facts.append(f"unchanged for {formatting.duration(position.stalled)}")
    return [
        *wrapped(" · ".join(facts), width, "strong"),
        *wrapped("Innermost first, at the last sample. Space freezes it.", width, "muted"),
        [],
        *_stack_lines(position.stack, width),
    ]


def _stack_lines(stack: Stack, width: int) -> list[Line]:
    lines = [[Fragment(phrases.op_in_stack(op), "warn")] for op in reversed(stack.ops)]
    indent = min(max((len(each.qualified_name) for each in stack.frames), default=0), width // 3)
    for frame in reversed(stack.frames):
        name = shorten(frame.qualified_name, indent).ljust(indent + 2)
        location = formatting.location(frame.file, frame.line, has_folder=True)
        lines.append(
            [
                Fragment(name, "strong" if is_users_file(frame.file) else "plain"),
                Fragment(shorten(location, width - indent - 2), "muted"),
            ]
        )
    return lines
