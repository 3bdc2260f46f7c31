"""The bar that shows where a replay is in its recording."""

from textual import events

from liveprof.monitor.recording.player import Player
from liveprof.text import times
from liveprof.tui.feeds.feed import Feed
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.text import Fragment, Line, width_of


class TimeBar(Canvas):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed
        self._track = range(0)  # The columns of the screen that the bar covers.

    def draw(self, width: int, height: int) -> list[Line]:
        if not (player := self._feed.player):
            return []
        whole = player.whole
        length = whole.end - whole.start
        state = "pause" if not player.is_playing else "follow" if player.is_at_end else "play"
        speed = f"{player.speed:g}×" if player.speed >= 1 else f"1/{1 / player.speed:g}"
        end, now = (
            times.offset(time - whole.start, length) for time in (whole.end, player.position)
        )
        if whole.clock.is_virtual:
            end, now = f"{whole.clock.now:,}", f"{self.view.snapshot.clock.now:,}"
        now = now.rjust(len(end))
        left = [
            Fragment(f" {state:<6}", "accent"),
            Fragment(f"{speed:>6} ", "muted"),
            Fragment(f"{now} "),
        ]
        if times.date_of(player.position) and not whole.clock.is_virtual:
            left.insert(2, Fragment(f"{times.clock(player.position, whole.start)} ", "strong"))
        self._track = range(width_of(left), max(width - len(end) - 2, width_of(left) + 1))

        cells = _track_of(player, len(self._track))
        return [[*left, *cells, Fragment(f" {end}", "muted")]]

    def on_click(self, event: events.Click) -> None:
        if (player := self._feed.player) and event.x in (track := self._track):
            whole, fraction = player.whole, (event.x - track.start) / max(len(track) - 1, 1)
            player.go_to(whole.start + round(fraction * (whole.end - whole.start)))
            self.redraw()


def _track_of(player: Player, width: int) -> Line:
    whole = player.whole
    length = whole.end - whole.start

    def column(time: int) -> int:
        return min(max(time - whole.start, 0), length) * (width - 1) // (length or 1)

    here = column(player.position)
    cells = [Fragment("━", "accent") if x < here else Fragment("─", "muted") for x in range(width)]
    for first, last in player.pauses:
        for x in range(column(first), column(last) + 1):
            cells[x] = Fragment("╌", "warn")
    for _, episode in player.episodes:
        for x in range(column(episode.start), column(episode.end or whole.end) + 1):
            cells[x] = Fragment("═", "bad")
    for capture in whole.captures:
        cells[column(capture.time)] = Fragment("◆", "good")
    for mark in whole.marks:
        cells[column(mark.time)] = Fragment("▼", "warn")
    for _, episode in player.episodes:
        cells[column(episode.start)] = Fragment("✖", "bad")
    cells[here] = Fragment("●", "strong")
    return cells
