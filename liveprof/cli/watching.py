"""What the live commands share: starting a monitor, and waiting on it with no screen."""

import argparse
import contextlib
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from liveprof.analysis.model import phrases
from liveprof.analysis.model.snapshot import Period
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.linux.process import ProcessHandle
    from liveprof.monitor.monitor import Monitor
    from liveprof.monitor.options import Options
    from liveprof.monitor.recording.recorder import Recorder

POLL_SECONDS = 0.02
LONGEST_POLL_SECONDS = 0.2


def require_linux() -> None:
    if sys.platform != "linux":
        raise LiveprofError("Watching a process needs Linux. Here, liveprof can read recordings.")


def has_terminal() -> bool:
    streams = (sys.stdin, sys.stdout)
    return all(each and each.isatty() for each in streams) and os.environ.get("TERM") != "dumb"


def find_process(pid: int) -> tuple["ProcessHandle", "ProcessHandle"]:
    """The one that was named, and the one that is watched for now."""
    from liveprof.linux.process import ProcessHandle
    from liveprof.monitor.discovery.workers import through_wrappers

    named = ProcessHandle.find(pid)
    if (found := through_wrappers(named)) != named:
        say(f"pid {pid} is a wrapper around Python, pid {found.pid}.")
    return named, found


def start_monitor(
    arguments: argparse.Namespace, *, has_ui: bool = False, is_unhurried: bool = False
) -> "Monitor":
    """Of several processes or hosts, one that cannot be had does not stop the others."""
    require_linux()
    from liveprof.monitor.hosts.ssh.connection import SshConnection
    from liveprof.monitor.monitor import Monitor

    options = replace(
        options_of(arguments, has_ui),
        ignore_seccomp=arguments.ignore_seccomp,
        follows_workers=True,
        is_unhurried=is_unhurried,
    )
    processes, links, problems = [], [], []
    for host, pid in dict.fromkeys((host, None if host else pid) for host, pid in arguments.pids):
        try:
            if host:
                pids = [pid for place, pid in arguments.pids if place == host]
                link = SshConnection(host, pids, arguments.ssh, arguments.remote_liveprof)
                link.open(may_prompt=has_terminal())
                links.append(link)
            elif pid:
                processes.append(find_process(pid)[0])
        except LiveprofError as error:
            problems.append(str(error))
    if not processes and not links:
        raise LiveprofError(" ".join(problems))
    monitor = Monitor(processes, options, start_recorder(arguments), links)
    monitor.unreached += problems
    return monitor


def options_of(arguments: argparse.Namespace, has_ui: bool) -> "Options":
    from liveprof.monitor.options import DEFAULT_BUDGET, Options

    if arguments.keep and not arguments.max_size:
        raise LiveprofError("--keep counts the files that --max-size makes. Add that.", status=2)
    if not arguments.output and (arguments.max_size or (arguments.capture and not has_ui)):
        flag = "--max-size" if arguments.max_size else "With no screen, --capture"
        raise LiveprofError(f"{flag} needs a recording. Add -o FILE.", status=2)
    return Options(
        exact=arguments.exact,
        budget=arguments.budget or DEFAULT_BUDGET,
        functions=tuple(arguments.function),
        probes=tuple(arguments.probe),
        wants_nvtx_package=arguments.nvtx,
        kernels=arguments.kernels,
        cupti=arguments.cupti and os.path.abspath(arguments.cupti),
        capture=arguments.capture,
        full_command=arguments.full_command,
        keeps_history=has_ui,
    )


def clock_lock(
    arguments: argparse.Namespace, uuids: Sequence[str] = ()
) -> contextlib.AbstractContextManager[None]:
    from liveprof.monitor.gpu_clocks.clock_lock import locked

    return locked(uuids) if arguments.lock_clocks else contextlib.nullcontext()


def start_recorder(arguments: argparse.Namespace) -> "Recorder | None":
    from liveprof.formats.recording.series import Destination
    from liveprof.monitor.recording.recorder import Recorder

    if not arguments.output:
        return None
    return Recorder(
        Destination(arguments.output, arguments.force, arguments.max_size, arguments.keep)
    )


def say_findings(monitor: "Monitor") -> None:
    from liveprof.formats.reports import findings_report

    for line in findings_report.lines(monitor.snapshot()):
        say(line)


def was_refused_throughout(monitor: "Monitor") -> bool:
    processes = monitor.snapshot().everything
    was_refused = any(notice.topic == "entry" for each in processes for notice in each.notices)
    return was_refused and not any(each.metrics[Period.TOTAL].span for each in processes)


def went_well(monitor: "Monitor") -> bool:
    """We were let in, and it was we who left. A process that ended first may have crashed."""
    has_outlived_us = any(each.ending == "detach" for each in monitor.snapshot().everything)
    return has_outlived_us and not was_refused_throughout(monitor)


def settle_recordings(monitor: "Monitor", *, went_well: bool, says_where: bool) -> None:
    """Under `--force`, a recording with no counts replaces a file only if the run went well."""
    for recorder in monitor.recorders:
        if went_well:
            recorder.replace_old_file()
        if recorder.kept_old_file or says_where:
            say(recorder.kept_old_file or f"recorded to {recorder.path}")


def raise_failures(monitor: "Monitor") -> None:
    """Bugs are not among them, since `main` tells of those."""
    refusals = [] if monitor.snapshot().processes else monitor.refusals
    if failures := monitor.recording_failures or refusals:
        raise LiveprofError(" ".join(failures))


def say_caveats(monitor: "Monitor", already_said: set[str]) -> None:
    processes = monitor.snapshot().everything
    caveats = [
        f"pid {each.origin.pid}: {text}" for each in processes for text in phrases.caveats(each)
    ]
    for message in (*(monitor.refusals if processes else ()), *caveats):
        if message not in already_said:
            already_said.add(message)
            say(message)


class Interruption:
    """Turns the signals that ask us to end into a flag, so that we can end in good order."""

    def __init__(self) -> None:
        self.signal: signal.Signals | None = None
        self._earlier: dict[int, Any] = {}
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            is_under_nohup = (
                name == "SIGHUP" and number and signal.getsignal(number) is signal.SIG_IGN
            )
            if number and not is_under_nohup:
                self._earlier[number] = signal.signal(number, self._note)

    def withdraw(self) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    @property
    def has_come(self) -> bool:
        return self.signal is not None

    def _note(self, number: int, _: object) -> None:
        self.signal = signal.Signals(number)

    def wait(
        self, monitor: "Monitor", seconds: float = math.inf, until: Callable[[], bool] = bool
    ) -> None:
        deadline = time.monotonic() + seconds
        pause = POLL_SECONDS
        while not (self.has_come or monitor.have_all_exited or monitor.failures or until()):
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, pause))
            pause = min(pause * 1.02, LONGEST_POLL_SECONDS)
