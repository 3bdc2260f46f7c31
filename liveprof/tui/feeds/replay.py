"""The feed of a recording."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from liveprof.analysis.model.snapshot import CaptureRow, Snapshot
from liveprof.errors import LiveprofError
from liveprof.formats.progress import quietly
from liveprof.formats.recording.cursor import totals_between
from liveprof.monitor.recording.player import Player
from liveprof.protocol.batch import Batch
from liveprof.text import times
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Control, Feed
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.text import Fragment, Line

if TYPE_CHECKING:
    from liveprof.analysis.dram.records import RequestSource

JUMPS = 20  # How many jumps cross the whole recording.
_ROTATED = "The file ends here, but the process went on. Its next part has more."


class ReplayFeed(Feed):
    keys = (
        KeyHint(["pause"], "play", "Play or pause."),
        KeyHint(
            ["finding-back", "finding-ahead"],
            "finding",
            "Go to the finding before or after. The bar has ✖ for one, and ╌ for a gap.",
        ),
        KeyHint(
            ["jump-back", "jump-ahead"],
            "jump",
            "Jump back or ahead by a twentieth. Or click on the bar.",
        ),
        KeyHint(["step-back", "step-ahead"], "step", "Step back or ahead by one tick."),
        KeyHint(["slower", "faster"], "speed", "Play slower or faster."),
        KeyHint(
            ["go-to"], "go to", "Go to a time, such as 1:30 or @13:21, or to a mark by its name."
        ),
        KeyHint(
            ["mark-back", "mark-ahead"],
            "mark",
            "Go to the mark before or after. The bar has ▼ for one, ◆ for a capture.",
        ),
    )
    table_keys_before_own = 0
    no_capture = (
        "This recording has no capture. One is made with --capture SECONDS, or c when live."
    )

    def __init__(self, player: Player) -> None:
        super().__init__()
        self.player: Player = player
        self._requests: RequestSource | None = None

    def latest(self) -> Snapshot:
        return self.player.snapshot()

    def controls(self) -> Mapping[str, Control]:
        player = self.player
        controls: dict[str, Control] = {"pause": player.play_or_pause, "go-to": self._go_to}
        for name, direction in (("back", -1), ("ahead", 1)):
            controls[f"step-{name}"] = partial(player.step, direction)
            controls[f"jump-{name}"] = partial(self._jump, direction)
            if player.whole.marks:
                controls[f"mark-{name}"] = partial(self._go_to_mark, direction)
            if player.episodes:
                controls[f"finding-{name}"] = partial(self._go_to_finding, direction)
        controls["slower"] = partial(player.change_speed, -1)
        controls["faster"] = partial(player.change_speed, 1)
        return controls

    def status(self) -> Line:
        return [Fragment("replay", "accent")]

    def elapsed(self) -> int:
        return self.player.position - self.player.whole.start

    def problems(self) -> list[str]:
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

    def requests(self) -> "RequestSource":
        from liveprof.formats.recording.request_blocks import RecordedRequests

        self._requests = self._requests or RecordedRequests(self.player.reader)
        return self._requests

    def whole(self) -> Snapshot:
        return self.player.whole

    def stacks_between(self, start: int, end: int) -> Snapshot:
        return totals_between(self.player.reader, start, end, quietly).in_real_time

    def _jump(self, direction: int) -> None:
        whole = self.player.whole
        self.player.go_to(self.player.position + direction * -((whole.start - whole.end) // JUMPS))

    def _go_to_mark(self, direction: int) -> str:
        if label := self.player.go_to_mark(direction):
            return f"At {label}."
        raise LiveprofError(f"There is no mark {'after' if direction > 0 else 'before'} this.")

    def _go_to_finding(self, direction: int) -> str:
        if not (row := self.player.go_to_episode(direction)):
            raise LiveprofError(
                f"There is no finding {'after' if direction > 0 else 'before'} this."
            )
        return (
            f"{row.episode.kind}, from {times.moment(row.episode.start, self.player.whole.start)}."
        )

    def _go_to(self) -> Prompt:
        examples = "a cycle" if self.player.whole.clock.is_virtual else "1:30, -10s, @13:21"
        hint = f"{examples} or a mark · esc cancel"
        return Prompt("go to:", hint, on_accept=self.player.go_to_place)
