"""Reaches the agent on another host through the user's own ssh."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

from liveprof.errors import LiveprofError
from liveprof.monitor.hosts.ssh.build_id import build_id
from liveprof.monitor.hosts.ssh.channel import GREETING, Sender

RETRY_TIMEOUT_SECONDS = 20.0
MAX_LOGIN_OUTPUT = 1 << 16  # The bytes that a login script may print before the agent starts.
_NOT_FOUND_STATUS = 127
_FIRST_THAT_EXISTS = 'for p; do command -v "$p" >/dev/null && exec "$p" agent; done; exit 127'


def _ignore_our_signals() -> None:
    """To prompt for a password, ssh must be in our process group, where Ctrl-C reaches it.

    It has to survive that, because the last counts come through it. It ends when its input does.
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)


class SshConnection:
    """`open` can be called again once a connection has been closed."""

    def __init__(
        self, host: str, pids: Sequence[int], ssh: Sequence[str], program: str | None
    ) -> None:
        self.host = host
        self.pids = pids
        self._ssh = ssh
        # Machines of one cluster often share a file system, and so the same venv.
        beside_us = os.path.join(os.path.dirname(sys.executable), "liveprof")
        self._programs = [program] if program else ["liveprof", beside_us, ".local/bin/liveprof"]

    def open(self, *, may_prompt: bool) -> None:
        """Raises LiveprofError with the cause and the fix."""
        remote = shlex.join(["sh", "-c", _FIRST_THAT_EXISTS, "sh", *self._programs])
        options = ["-T", *(() if may_prompt else ("-o", "BatchMode=yes"))]
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        ssh_input, our_output = os.pipe()
        try:
            self._process = subprocess.Popen(
                [*self._ssh, *options, "--", self.host, remote],
                stdin=ssh_input,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=not may_prompt,
                preexec_fn=_ignore_our_signals,
            )
        except OSError as error:
            os.close(our_output)
            raise LiveprofError(f"Cannot run {self._ssh[0]}: {error.strerror}.") from None
        finally:
            os.close(ssh_input)
        assert self._process.stdout
        self.sender, self.descriptor = Sender(our_output), self._process.stdout.fileno()
        deadline = None if may_prompt else time.monotonic() + RETRY_TIMEOUT_SECONDS
        try:
            agent_build = self._read_greeting(deadline)
        except KeyboardInterrupt:
            # At a prompt, ssh gets the Ctrl-C too, and needs a moment to turn the echo back on.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.2)
            self.close()
            raise
        if agent_build != build_id():
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0 if agent_build else 1)
            problem = self._explain(agent_build)
            self.close()
            raise LiveprofError(problem)

    def _read_greeting(self, deadline: float | None) -> str | None:
        """Returns the agent's build id. It reads single bytes, to leave the messages after it."""
        line = b""
        for _ in range(MAX_LOGIN_OUTPUT):
            timeout = deadline and max(deadline - time.monotonic(), 0)
            is_readable = select.select([self.descriptor], [], [], timeout)[0]
            if not (byte := is_readable and os.read(self.descriptor, 1)):
                break
            if byte == b"\n" and GREETING in line:
                return line.rpartition(GREETING)[2].decode(errors="replace")[:80]
            line = b"" if byte == b"\n" else line + byte
        return None

    def _explain(self, agent_build: str | None) -> str:
        fix = (
            f"Install liveprof on {self.host} from the same wheel or commit as here, "
            "or give the path of such a copy with --remote-liveprof PATH."
        )
        if agent_build:
            return f"{self.host} has liveprof build {agent_build}, but this is {build_id()}. {fix}"
        if self._process.returncode == _NOT_FOUND_STATUS:
            return f"{self.host} has no {self._programs[0]} for a command that ssh starts. {fix}"
        return f"Cannot reach {self.host}: {self.last_error_line() or 'ssh gives no answer'}."

    def last_error_line(self) -> str:
        size = os.fstat(self._errors.fileno()).st_size
        text = os.pread(self._errors.fileno(), 400, max(size - 400, 0)).decode(errors="replace")
        return text.strip().rpartition("\n")[2].strip().rstrip(".")

    def kill(self) -> None:
        """Ends ssh at once. Any thread may call this."""
        self._process.kill()

    def close(self) -> None:
        self.sender.close()
        self.kill()
        self._process.communicate()
        self._errors.close()
