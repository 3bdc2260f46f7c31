"""What the live commands tell the user about a run, and whether it counts as a success."""

from typing import TYPE_CHECKING

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError
from liveprof.protocol import clock
from liveprof.text import times

if TYPE_CHECKING:
    from liveprof.monitor.monitor import Monitor


class News:
    """Says what has happened since the last time: findings, and a disk that is full."""

    def __init__(self, monitor: "Monitor") -> None:
        self._monitor = monitor
        self._warnings: list[str] = []

    def say(self) -> None:
        from liveprof.formats.reports.sections import findings_report

        monitor = self._monitor
        while monitor.episodes and monitor.episodes.news:
            say(findings_report.log_line(monitor.episodes.news.popleft(), monitor.snapshot()))
        warnings = monitor.recording_warnings
        if warnings != self._warnings and not monitor.recording_errors:
            say(f"{times.dated(clock.now())} {' '.join(warnings) or 'Recording goes on.'}")
        self._warnings = warnings


def say_findings(monitor: "Monitor") -> None:
    from liveprof.formats.reports.sections import findings_report

    for line in findings_report.lines(monitor.snapshot()):
        say(line)


def say_deaths(monitor: "Monitor", *, only_out_of_memory: bool = False) -> None:
    from liveprof.formats.reports.sections import death_report

    for line in death_report.lines(monitor.snapshot(), only_out_of_memory=only_out_of_memory):
        say(line)


def was_refused_throughout(monitor: "Monitor") -> bool:
    from liveprof.monitor.process.notices import REFUSAL_TOPIC

    processes = monitor.snapshot().everything
    was_refused = any(n.topic == REFUSAL_TOPIC for each in processes for n in each.notices)
    return was_refused and not any(each.metrics[Period.TOTAL].hooked for each in processes)


def went_well(monitor: "Monitor") -> bool:
    """Whether liveprof attached, and a process outlived it. One that ended may have crashed."""
    has_outlived_us = any(each.ending == "detach" for each in monitor.snapshot().everything)
    return has_outlived_us and not was_refused_throughout(monitor)


def finish_recordings(monitor: "Monitor", *, went_well: bool, says_where: bool) -> None:
    """Under `--force`, a recording with no counts replaces a file only if the run went well."""
    for recorder in monitor.pipeline.recorders:
        if went_well:
            recorder.replace_old_file()
        if recorder.kept_old_file or says_where:
            say(recorder.kept_old_file or f"recorded to {recorder.path}")


def raise_errors(monitor: "Monitor") -> None:
    """Raises if a recording has failed or nothing was reached. `main` reports liveprof's bugs."""
    refusals = [] if monitor.snapshot().processes else monitor.refusals
    if errors := monitor.recording_errors or refusals:
        raise LiveprofError(" ".join(errors))


def say_caveats(monitor: "Monitor", already_said: set[str]) -> None:
    processes = monitor.snapshot().everything
    caveats = [
        f"pid {each.origin.pid}: {text}" for each in processes for text in phrases.caveats(each)
    ]
    for message in (*(monitor.refusals if processes else ()), *caveats):
        if message not in already_said:
            already_said.add(message)
            say(message)
