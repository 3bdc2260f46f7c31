"""What the commands that start a program share."""

import argparse
import functools
import os
import signal
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from liveprof.cli import watching
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.monitor.launch.program import Child, ChildT, LaunchedProgram
    from liveprof.monitor.options import Options


class Launch:
    def __init__(
        self, arguments: argparse.Namespace, command: Sequence[str], options: "Options"
    ) -> None:
        self._arguments = arguments
        self._command = command
        self._options = options

    def start(self, spawn: "Callable[..., ChildT]") -> "LaunchedProgram[ChildT]":
        from liveprof.monitor.launch.program import LaunchedProgram

        recorder = watching.start_recorder(self._arguments)
        try:
            return LaunchedProgram(self._command, self._options, recorder, {}, spawn)
        except LiveprofError:
            if recorder:
                recorder.discard()
            raise

    def run_without_ui(self, *, reads_output: bool = False) -> "LaunchedProgram[Child]":
        """Returns when the program has ended."""
        from liveprof.linux import yama
        from liveprof.monitor.launch import signal_relay
        from liveprof.monitor.launch.kept_program import KeptProgram, OutputQueue
        from liveprof.monitor.launch.program import direct_spawner

        # Block the signals before any thread starts, so that only the relay can receive them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal_relay.AWAITED)

        def prepare_child() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            yama.allow_tracing_by(os.getppid())  # The injector will be its sibling.

        program: LaunchedProgram[Child]
        if reads_output:
            (source, end), output = os.pipe(), OutputQueue()
            program = self.start(
                functools.partial(
                    KeptProgram,
                    source=source,
                    end=end,
                    streams=["stdout"],
                    on_output=output.add,
                    blocked=mask,
                )
            )
            os.close(source)
            program.read_output_from(output)
        else:
            program = self.start(direct_spawner(preexec_fn=prepare_child))
        with program.monitor:
            signal_relay.wait_for(program.process)
        return program
