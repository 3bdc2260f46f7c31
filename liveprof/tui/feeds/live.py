"""The feed of running processes."""

import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from liveprof.analysis.model import phrases
from liveprof.analysis.model.snapshot import CaptureRow, Snapshot
from liveprof.errors import LiveprofError
from liveprof.formats.recording.series import Destination
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.recording.player import Player
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Control, Feed
from liveprof.tui.feeds.replay import ReplayFeed
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.text import Fragment, Line

if TYPE_CHECKING:
    from liveprof.analysis.dram.records import RequestSource
    from liveprof.monitor.launch.program import Child, LaunchedProgram
    from liveprof.monitor.launch.program_terminal import ProgramTerminal

CAPTURE_SECONDS = 2.0


class LiveProgram:
    def __init__(self, program: "LaunchedProgram[Child]", terminal: "ProgramTerminal") -> None:
        self._process = program.process
        self._terminal = terminal
        self._is_waiting = False
        self.output = terminal.last_lines
        self.stop = program.stop

    def is_running(self) -> bool:
        return self._process.poll() is None

    def has_begun_to_wait_for_input(self) -> bool:
        was_waiting, self._is_waiting = (
            self._is_waiting,
            self._terminal.is_read_by(self._process.pid),
        )
        return self._is_waiting and not was_waiting

    def input_prompt(self) -> Prompt:
        if not self.is_running():
            raise LiveprofError("The program has ended.")
        return Prompt(
            "input for it:",
            "enter send · ctrl+d end of input · esc close",
            on_accept=lambda text: self._type(text + "\n"),
            on_end_of_input=lambda text: self._type(text + "\x04"),
            is_secret=self._terminal.hides_input,
        )

    def _type(self, text: str) -> None:
        self._terminal.type(text)
        self._is_waiting = False


class LiveFeed(Feed):
    """Once a simulation has ended, it replays that."""

    keys: Sequence[KeyHint] = (
        KeyHint(["pause"], "pause", "Freeze the screen. Collecting and recording go on."),
        KeyHint(
            ["record"],
            "record",
            "Record to a new file, with the last minute or two. Again, to stop.",
        ),
        KeyHint(["mark"], "mark", "Name this moment, to find it in the recording."),
        KeyHint(["capture"], "capture", "List every call for 2 seconds, for the Timeline tab."),
        KeyHint(["kernels"], "kernels", "Time each kernel on the GPU, with CUPTI. Again, to stop."),
        KeyHint(
            ["requests"], "requests", "Time a web service's requests by route. Again, to stop."
        ),
    )
    no_capture = "Press c to capture every call for 2 seconds."

    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self._monitor = monitor
        self._replay: ReplayFeed | None = None
        self._requests: RequestSource | None = None

    def latest(self) -> Snapshot:
        monitor = self._monitor
        is_due = not self._replay and monitor.pipeline.history and monitor.has_read_everything
        if is_due and (reader := monitor.pipeline.finish_history()):
            self._begin_replay(Player(reader))
        return self._replay.latest() if self._replay else monitor.snapshot()

    def _begin_replay(self, player: Player) -> None:
        player.go_to(player.whole.end)
        self._replay, self.player = ReplayFeed(player), player
        self.keys, self.table_keys_before_own = (*ReplayFeed.keys, *self.keys[1:]), 0

    def whole(self) -> Snapshot:
        return self._replay.whole() if self._replay else self.latest()

    def requests(self) -> "RequestSource | None":
        from liveprof.formats.recording.request_blocks import RecordedRequests

        if (history := self._monitor.pipeline.history) and history.reader is not None:
            history.reader.refresh()
            self._requests = self._requests or RecordedRequests(history.reader)
        return self._requests

    def controls(self) -> Mapping[str, Control]:
        if self._replay:
            return {**self._replay.controls(), "record": self._record}
        return {
            **super().controls(),
            "record": self._record,
            "mark": self._mark,
            "measure-memory": self._measure_memory,
            "capture": self._capture,
            "kernels": self._kernels,
            "requests": self._time_requests,
        }

    def status(self) -> Line:
        monitor, parts = self._monitor, super().status()
        if monitor.is_capturing:
            parts.append(Fragment("capturing", "warn"))
        if monitor.have_all_exited:
            parts.append(Fragment("ended", "warn"))
        elif (recorder := monitor.pipeline.recorder) and not recorder.error:
            parts.append(Fragment("● rec", "bad"))
        return parts

    def problems(self) -> list[str]:
        history = self._monitor.pipeline.history
        return [
            *self._monitor.errors,
            *self._monitor.recording_warnings,
            *self._monitor.refusals,
            *([history.problem] if history and history.problem else []),
        ]

    def calls_of(self, capture: CaptureRow) -> Iterable[Batch]:
        return self._monitor.pipeline.calls_of(capture)

    def stacks_between(self, start: int, end: int) -> Snapshot:
        return self._monitor.pipeline.stacks_between(start, end)

    def source_line(self, source: int, file: str, number: int) -> str | None:
        text = self._monitor.source_line(source, file, number)
        return super().source_line(source, file, number) if text is None else text

    def _record(self) -> Prompt | str:
        monitor = self._monitor
        if (recorder := monitor.pipeline.recorder) and not recorder.error:
            # Ask first, because a recording may be hours long and cannot be resumed.
            return Prompt(
                f"stop recording to {recorder.path}?",
                "enter stop · esc go on",
                on_accept=self._stop,
            )
        pids = [process.origin.pid for process in monitor.snapshot().processes]
        path = Path(f"liveprof-{pids[0] if pids else 0}-{time.strftime('%Y%m%d-%H%M%S')}.mcap")
        monitor.pipeline.stop_recording()
        monitor.pipeline.start_recording(
            Destination(path, has_episodes=monitor.options.tracks_episodes)
        )
        return f"Recording to {path}, with the recent history."

    def _stop(self, _: str) -> str:
        self._monitor.pipeline.stop_recording()
        return "The recording is finished."

    def _mark(self) -> Prompt:
        moment = clock.now()  # Typing the name takes a while.

        def set_mark(label: str) -> str:
            label = self._monitor.mark(label, moment)
            return f"Marked as {label}." + " Press r to keep it." * (
                not self._monitor.pipeline.recorder
            )

        return Prompt("name of the mark:", "enter set · esc cancel", on_accept=set_mark)

    def _kernels(self) -> str:
        self._monitor.set_kernel_timing(is_wanted := not self._monitor.options.kernels)
        return (
            "Timing kernels. They show in the GPU tab."
            if is_wanted
            else "No longer timing kernels."
        )

    def _time_requests(self) -> str:
        self._monitor.set_request_timing(is_wanted := not self._monitor.options.requests)
        return (
            "Timing requests. They show in the Spans tab."
            if is_wanted
            else "No longer timing requests."
        )

    def _measure_memory(self) -> str:
        if not self._monitor.options.heap_budget:
            raise LiveprofError("The memory account is turned off by --heap-budget 0.")
        if self._monitor.have_all_exited:
            raise LiveprofError("The process has ended, so this is its last account.")
        self._monitor.measure_memory()
        return "Walking the heap. The Memory tab is renewed in a moment."

    def _capture(self) -> str:
        processes = self._monitor.snapshot().in_real_time.processes
        if any(process.simulation for process in processes):
            raise LiveprofError("A simulation needs no capture: the DRAM tab has all of it.")
        if all(process.ending or phrases.is_blind(process) for process in processes):
            raise LiveprofError("No ops can be seen, so there is nothing to capture.")
        if not self._monitor.is_capturing:
            self._monitor.capture(CAPTURE_SECONDS)
        return "Capturing every call. They will show in the Timeline tab."
