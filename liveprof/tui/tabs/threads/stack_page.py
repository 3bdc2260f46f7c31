"""The page that shows a thread's Python stack."""

from liveprof import faults
from liveprof.analysis.model.threads import ThreadRow
from liveprof.errors import LiveprofError
from liveprof.protocol.events import SourceLine
from liveprof.tui.feeds.feed import Feed
from liveprof.tui.view import View
from liveprof.tui.widgets.text import Fragment, Line, shorten, wrapped

_WAITING = "Reading it."


class StackPage:
    """Reads the stack once, on a thread of its own, since another host may be slow to answer."""

    def __init__(self, feed: Feed, thread: ThreadRow) -> None:
        self._thread = thread
        self._frames: list[SourceLine] = []
        self._status = _WAITING
        faults.start_thread("stack", self._ask, feed)

    def _ask(self, feed: Feed) -> None:
        try:
            self._frames = feed.python_stack(self._thread.origin.source, self._thread.tid)
            self._status = "Innermost first, as it was when you asked. Press p to ask again."
        except LiveprofError as error:
            self._status = f"There is no Python stack to show: {error}."

    def __call__(self, view: View, width: int) -> list[Line]:
        lines = [
            *wrapped(self._thread.name, width, "strong"),
            *wrapped(self._status, width, "muted"),
            [],
        ]
        indent = min(max((len(frame.function) for frame in self._frames), default=0), width // 3)
        for frame in self._frames:
            location = shorten(f"{frame.file}:{frame.number}", width - indent - 2)
            lines.append(
                [
                    Fragment(shorten(frame.function, indent).ljust(indent + 2)),
                    Fragment(location, "muted"),
                ]
            )
        return lines
