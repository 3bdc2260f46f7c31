"""What the commands that start a program share."""

import argparse
import contextlib
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from liveprof.cli import watching
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.monitor.options import Options
    from liveprof.monitor.output_log import OutputLog
    from liveprof.monitor.program import LaunchedProgram


class Launch:
    def __init__(
        self, arguments: argparse.Namespace, command: Sequence[str], options: "Options"
    ) -> None:
        self._arguments = arguments
        self._command = command
        self._options = options

    def start(self, env: dict[str, str], **popen_options: Any) -> "LaunchedProgram":
        from liveprof.monitor.program import LaunchedProgram

        recorder = watching.start_recorder(self._arguments)
        try:
            return LaunchedProgram(self._command, self._options, recorder, env, **popen_options)
        except LiveprofError:
            if recorder and recorder.path.is_file():
                recorder.path.unlink()
            raise

    def run_plainly(self, output: "OutputLog | None" = None) -> "LaunchedProgram":
        """Returns when it has ended. Its stdout goes through `output`, if there is one."""
        from liveprof.monitor import signal_relay

        # Before any thread starts, so that only the relay can receive them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal_relay.AWAITED)
        with output.echoed_to(sys.stdout.buffer) if output else contextlib.nullcontext():
            program = self.start(
                {},
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, mask),
                stdout=output and output.descriptor,
            )
            with program.monitor:
                if output:
                    program.read_output_from(output.path)
                signal_relay.wait_for(program.process)
        return program
