"""What the live commands share: turning their arguments into a running monitor."""

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from liveprof.cli.messages import say
from liveprof.errors import LiveprofError
from liveprof.monitor.options import (
    DEFAULT_BUDGET,
    DEFAULT_HEAP_BUDGET,
    DEFAULT_STACK_RATE,
    FAST_TICK_SECONDS,
    Options,
)

if TYPE_CHECKING:
    from liveprof.linux.process import ProcessHandle
    from liveprof.monitor.monitor import Monitor
    from liveprof.monitor.recording.recorder import Recorder


def require_linux() -> None:
    if sys.platform != "linux":
        raise LiveprofError("Watching a process needs Linux. Here, liveprof can read recordings.")


def has_terminal() -> bool:
    streams = (sys.stdin, sys.stdout)
    return all(each and each.isatty() for each in streams) and os.environ.get("TERM") != "dumb"


def find_process(pid: int) -> tuple["ProcessHandle", "ProcessHandle"]:
    """Returns the process with this pid, and the Python that it wraps, or else itself again."""
    from liveprof.attach.checks import own_command
    from liveprof.linux.process import HiddenProcessError, ProcessHandle
    from liveprof.monitor.discovery.workers import through_wrappers

    try:
        named = ProcessHandle.find(pid)
    except HiddenProcessError as error:
        raise LiveprofError(f"{error} With root: {own_command.under_sudo(pid)}") from None
    if (found := through_wrappers(named)) != named:
        say(f"pid {pid} is a wrapper around Python, pid {found.pid}.")
    return named, found


def start_monitor(
    arguments: argparse.Namespace, *, has_ui: bool = False, tick_seconds: float = FAST_TICK_SECONDS
) -> "Monitor":
    """A process or host that cannot be reached does not stop the others from being watched."""
    require_linux()
    from liveprof.monitor.hosts.ssh.connection import SshConnection
    from liveprof.monitor.monitor import Monitor

    options = replace(
        options_of(arguments, has_ui),
        ignore_seccomp=arguments.ignore_seccomp,
        follows_workers=True,
        tick_seconds=tick_seconds,
    )
    processes, connections, problems = [], [], []
    for host, pid in dict.fromkeys((host, None if host else pid) for host, pid in arguments.pids):
        try:
            if host:
                pids = [pid for place, pid in arguments.pids if place == host]
                connection = SshConnection(host, pids, arguments.ssh, arguments.remote_liveprof)
                connection.open(may_prompt=has_terminal())
                connections.append(connection)
            elif pid:
                processes.append(find_process(pid)[0])
        except LiveprofError as error:
            problems.append(str(error))
    if not processes and not connections:
        raise LiveprofError(" ".join(problems))
    return Monitor(processes, options, start_recorder(arguments), connections, unreached=problems)


def options_of(arguments: argparse.Namespace, has_ui: bool) -> Options:
    limit = "--max-size" if arguments.max_size else "--max-age" if arguments.max_age else None
    if arguments.keep and not limit:
        raise LiveprofError(
            "--keep counts the files that --max-size makes. Add --max-size.", status=2
        )
    if not arguments.output and (limit or (arguments.capture and not has_ui)):
        flag = limit or "With no screen, --capture"
        raise LiveprofError(f"{flag} needs a recording. Add -o FILE.", status=2)
    return Options(
        exact=arguments.exact or arguments.lossless,
        lossless=arguments.lossless,
        budget=arguments.budget or DEFAULT_BUDGET,
        stack_rate=DEFAULT_STACK_RATE if arguments.stack_rate is None else arguments.stack_rate,
        heap_budget=DEFAULT_HEAP_BUDGET if arguments.heap_budget is None else arguments.heap_budget,
        functions=tuple(arguments.function),
        requests=arguments.requests,
        probes=tuple(arguments.probe),
        wants_nvtx_package=arguments.nvtx,
        kernels=arguments.kernels,
        cupti=arguments.cupti and os.path.abspath(arguments.cupti),
        capture=arguments.capture,
        full_command=arguments.full_command,
        tracks_episodes=True,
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
        Destination(
            arguments.output,
            arguments.force,
            arguments.max_size,
            arguments.keep,
            arguments.max_age,
            has_episodes=True,
        )
    )
