"""The feed of a recording, and its time bar."""

from collections.abc import Iterable, Mapping
from functools import partial

from textual import events

from liveprof.analysis.model.snapshot import CaptureRow, Snapshot
from liveprof.errors import LiveprofError
from liveprof.monitor.recording.player import Player
from liveprof.protocol.batch import Batch
from liveprof.text import formatting
from liveprof.tui.feeds.feed import Control, Feed, Key
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.text import Fragment, Line, width_of

JUMPS = 20  # From end to end.
_ROTATED = "The file ends here, but the process went on. After --max-size, the next has more."


class ReplayFeed(Feed):
    keys = (
        Key("space", "play", "Play or pause."),
        Key("< >", "jump", "Jump back or ahead by a twentieth. Or click on the bar."),
        Key(", .", "step", "Step back or ahead by one tick."),
        Key("[ ]", "speed", "Play slower or faster."),
        Key("t", "go to", "Go to a time, such as 1:30, or to a mark by its name."),
        Key(
            "N n", "mark", "Go to the mark before or after. The bar has ▼ for one, ◆ for a capture."
        ),
    )
    no_capture = (
        "This recording has no capture. One is made with --capture SECONDS, or c when live."
    )

    def __init__(self, player: Player) -> None:
        super().__init__()
        self.player = player

    def latest(self) -> Snapshot:
        return self.player.snapshot()

    def controls(self) -> Mapping[str, Control]:
        player = self.player
        controls: dict[str, Control] = {"pause": player.play_or_pause, "go-to": self._go_to}
        for name, direction in (("back", -1), ("ahead", 1)):
            controls[f"step-{name}"] = partial(player.step, direction)
            controls[f"jump-{name}"] = partial(self._jump, direction)
            controls[f"mark-{name}"] = partial(self._go_to_mark, direction)
        controls["slower"] = partial(player.change_speed, -1)
        controls["faster"] = partial(player.change_speed, 1)
        return controls

    def status(self) -> Line:
        return [Fragment("replay", "accent")]

    def failures(self) -> list[str]:
        player = self.player
        goes_on = player.reader.is_finished and not all(p.ending for p in player.whole.processes)
        return [
            *player.whole.losses,
            *player.reader.problems,
            *[_ROTATED] * (goes_on and player.is_at_end),
        ]

    def captures(self, snapshot: Snapshot) -> list[CaptureRow]:
        return self.player.whole.captures

    def calls_of(self, capture: CaptureRow) -> Iterable[Batch]:
        return self.player.reader.calls_of(capture)

    def _jump(self, direction: int) -> None:
        whole = self.player.whole
        self.player.go_to(self.player.position + direction * -((whole.start - whole.end) // JUMPS))

    def _go_to_mark(self, direction: int) -> str:
        if label := self.player.go_to_mark(direction):
            return f"At {label}."
        raise LiveprofError(f"There is no mark {'after' if direction > 0 else 'before'} this.")

    def _go_to(self) -> Prompt:
        examples = "a cycle" if self.player.whole.clock.is_virtual else "1:30, -10s"
        hint = f"{examples} or a mark · esc cancel"
        return Prompt("go to:", hint, on_accept=self.player.go_to_place)


class TimeBar(Canvas):
    def __init__(self, player: Player) -> None:
        super().__init__()
        self._player = player
        self._track = range(0)  # Its columns.

    def draw(self, width: int, height: int) -> list[Line]:
        player, whole = self._player, self._player.whole
        length = whole.end - whole.start
        state = "pause" if not player.is_playing else "follow" if player.is_at_end else "play"
        speed = f"{player.speed:g}×" if player.speed >= 1 else f"1/{1 / player.speed:g}"
        end, now = (
            formatting.offset(time - whole.start, length) for time in (whole.end, player.position)
        )
        if whole.clock.is_virtual:
            end, now = f"{whole.clock.now:,}", f"{self.view.snapshot.clock.now:,}"
        now = now.rjust(len(end))
        left = [
            Fragment(f" {state:<6}", "accent"),
            Fragment(f"{speed:>6} ", "muted"),
            Fragment(f"{now} "),
        ]
        self._track = range(width_of(left), max(width - len(end) - 2, width_of(left) + 1))

        def column(time: int) -> int:
            return (time - whole.start) * (len(self._track) - 1) // (length or 1)

        here = column(player.position)
        cells = [
            Fragment("━", "accent") if x < here else Fragment("─", "muted")
            for x in range(len(self._track))
        ]
        for capture in whole.captures:
            cells[column(capture.time)] = Fragment("◆", "good")
        for mark in whole.marks:
            cells[column(mark.time)] = Fragment("▼", "warn")
        cells[here] = Fragment("●", "strong")
        return [[*left, *cells, Fragment(f" {end}", "muted")]]

    def on_click(self, event: events.Click) -> None:
        whole, track = self._player.whole, self._track
        if event.x in track:
            fraction = (event.x - track.start) / max(len(track) - 1, 1)
            self._player.go_to(whole.start + round(fraction * (whole.end - whole.start)))
            self.redraw()
