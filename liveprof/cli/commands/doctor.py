"""Say whether a process can be attached to, and if not, what would fix that.

It does not touch the process. The exit status is 1 if an attach would be refused.

examples:
  liveprof doctor
  liveprof doctor 4182
"""

import argparse
import platform

from liveprof.cli import arguments, watching
from liveprof.text.formatting import printable
from liveprof.version import __version__


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", metavar="PID", type=arguments.pid, nargs="?")


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    from liveprof.attach.checks import diagnosis
    from liveprof.attach.refusal import RefusedError
    from liveprof.linux.process import ProcessHandle
    from liveprof.monitor.process.target_state import TargetState
    from liveprof.protocol.events.core import Notice

    def examine(process: ProcessHandle) -> bool:
        label = f"pid {process.pid}"
        try:
            _print(label, diagnosis.of_process(process))
        except RefusedError as refusal:
            _print(label, f"It cannot be entered. {refusal}")
            return False
        state = TargetState(process)
        state.refresh_libraries()
        for adapter in state.adapters:
            _print("engine", adapter.title())
        for event in (*state.notices(), *state.adapter_events()):
            if isinstance(event, Notice):
                _print("note", event.text)
        return True

    process = watching.find_process(options.pid)[1] if options.pid else None
    _print("liveprof", f"{__version__}, on Linux {platform.release()} {platform.machine()}")
    for label, fact in diagnosis.of_machine():
        _print(label, fact)
    return 1 if process and not examine(process) else 0


def _print(label: str, text: str) -> None:
    print(f"{label:<12}{printable(text)}")
