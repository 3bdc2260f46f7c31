"""Moves through a recording as time passes, and follows one that is still being written."""

import time
from collections.abc import Sequence

from liveprof.analysis.model.snapshot import EpisodeRow, Snapshot
from liveprof.formats.progress import Progress, quietly
from liveprof.formats.recording.cursor import END, Cursor, time_of_spec
from liveprof.formats.recording.episodes import with_episodes
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol import merging

SPEEDS = (1 / 1000, 1 / 100, 1 / 10, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 60, 240, 1200)
FASTEST_WITHOUT_SEEKS = 4  # At higher speeds, skipping to a checkpoint can be cheaper.


class Player:
    def __init__(self, reader: RecordingReader, progress: Progress = quietly) -> None:
        self.reader = reader
        self._at_end = Cursor(reader)
        self._at_end.seek(END)
        self.whole = with_episodes(reader, self._at_end.analysis.snapshot(), progress)
        self.pauses = reader.pauses
        self._cursor = Cursor(reader)
        self.position = self.whole.start
        self.speed: float = 1
        self.is_playing = True
        self._looked = time.monotonic_ns()

    def snapshot(self) -> Snapshot:
        """At the present position, which moves on first if it is playing."""
        self._follow()
        self._move_on()
        return self._cursor.analysis.snapshot().with_episodes(
            row.as_of(self.position) for row in self.episodes if row.episode.start <= self.position
        )

    def keep_up(self) -> None:
        """Plays what is due, so that the next snapshot need not play it all in one long stall."""
        if self.is_playing and self.speed <= FASTEST_WITHOUT_SEEKS:
            self._move_on()

    @property
    def episodes(self) -> Sequence[EpisodeRow]:
        return self.whole.in_real_time.episodes

    @property
    def is_at_end(self) -> bool:
        return self.position >= self.whole.end

    def go_to(self, position: int) -> None:
        self.position = max(min(position, self.whole.end), self.whole.start)
        self._cursor.seek(self.position)
        if self.is_at_end and self.reader.is_finished:
            self.is_playing = False

    def go_to_place(self, text: str) -> None:
        self.go_to(time_of_spec(self.reader, self.whole, text))

    def play_or_pause(self) -> None:
        self.is_playing, self._looked = not self.is_playing, time.monotonic_ns()
        if self.is_playing and self.is_at_end and self.reader.is_finished:
            self.go_to(self.whole.start)

    def change_speed(self, step: int) -> None:
        self.speed = SPEEDS[max(min(SPEEDS.index(self.speed) + step, len(SPEEDS) - 1), 0)]

    def step(self, direction: int) -> None:
        """To the next tick of the hooks, or the one before. With no hooks, to the next batch."""
        self.is_playing = False
        ahead = [b for b in self._cursor.neighbors() if (b.time - self.position) * direction > 0]
        times = [batch.time for batch in [*filter(merging.is_tick, ahead)] or ahead]
        self.go_to(min(times, default=END) if direction > 0 else max(times, default=0))

    def go_to_mark(self, direction: int) -> str | None:
        """Pauses there, and returns its label."""
        for mark in self.whole.marks[::direction]:
            if (mark.time - self.position) * direction > 0:
                self.is_playing = False
                self.go_to(mark.time)
                return mark.label
        return None

    def go_to_episode(self, direction: int) -> EpisodeRow | None:
        """Pauses at its peak, where the screens show the evidence."""
        for row in sorted(self.episodes, key=lambda each: each.episode.peak)[::direction]:
            peak = max(min(row.episode.peak, self.whole.end), self.whole.start)
            if (peak - self.position) * direction > 0:
                self.is_playing = False
                self.go_to(peak)
                return row
        return None

    def _move_on(self) -> None:
        now = time.monotonic_ns()
        elapsed, self._looked = now - self._looked, now
        self.go_to(self.position + round(elapsed * self.speed * self.is_playing))

    def _follow(self) -> None:
        if not self.reader.is_finished:
            self.reader.refresh()
            if self._at_end.upcoming():
                keeps_up = self.is_playing and self.is_at_end
                self._at_end.seek(END)
                latest = self._at_end.analysis.snapshot()
                self.whole = latest.with_episodes(latest.in_real_time.episodes or self.episodes)
                self.position = self.whole.end if keeps_up else self.position
