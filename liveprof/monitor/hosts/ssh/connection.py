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
from liveprof.monitor.hosts.ssh.channel import GREETING, Sender
from liveprof.version import __version__

RETRY_PATIENCE_SECONDS = 20.0
MAX_CHATTER = 1 << 16  # What a login script may print before the agent starts.
_NOT_FOUND_STATUS, _USAGE_STATUS = 127, 2
_FIRST_THAT_EXISTS = 'for p; do command -v "$p" >/dev/null && exec "$p" agent; done; exit 127'


def _ignore_our_signals() -> None:
    """To prompt, ssh must be in our process group. But it has to outlive a Ctrl-C, since the last
    counts come through it. It ends when its input does."""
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
        its_input, our_output = os.pipe()
        try:
            self._process = subprocess.Popen(
                [*self._ssh, *options, "--", self.host, remote],
                stdin=its_input,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=not may_prompt,
                preexec_fn=_ignore_our_signals,
            )
        except OSError as error:
            os.close(our_output)
            raise LiveprofError(f"Cannot run {self._ssh[0]}: {error.strerror}.") from None
        finally:
            os.close(its_input)
        assert self._process.stdout
        self.sender, self.descriptor = Sender(our_output), self._process.stdout.fileno()
        deadline = None if may_prompt else time.monotonic() + RETRY_PATIENCE_SECONDS
        try:
            version = self._greeting(deadline)
        except KeyboardInterrupt:
            # At a prompt, ssh hears of it too, and needs a moment to turn the echo back on.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.2)
            self.close()
            raise
        if version != __version__:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0 if version else 1)
            problem = self._explain(version)
            self.close()
            raise LiveprofError(problem)

    def _greeting(self, deadline: float | None) -> str | None:
        """A byte at a time, so as not to take any of what follows."""
        line = b""
        for _ in range(MAX_CHATTER):
            timeout = deadline and max(deadline - time.monotonic(), 0)
            is_readable = select.select([self.descriptor], [], [], timeout)[0]
            if not (byte := is_readable and os.read(self.descriptor, 1)):
                break
            if byte == b"\n" and GREETING in line:
                return line.rpartition(GREETING)[2].decode(errors="replace")[:40]
            line = b"" if byte == b"\n" else line + byte
        return None

    def _explain(self, version: str | None) -> str:
        fix = f"Install liveprof {__version__} there, or name that with --remote-liveprof PATH."
        if version or self._process.returncode == _USAGE_STATUS:
            return f"{self.host} has liveprof {version or 'of another version'}. {fix}"
        if self._process.returncode == _NOT_FOUND_STATUS:
            return f"{self.host} has no {self._programs[0]} for a command that ssh starts. {fix}"
        return f"Cannot reach {self.host}: {self.last_words() or 'ssh gives no answer'}."

    def last_words(self) -> str:
        size = os.fstat(self._errors.fileno()).st_size
        text = os.pread(self._errors.fileno(), 400, max(size - 400, 0)).decode(errors="replace")
        return text.strip().rpartition("\n")[2].strip().rstrip(".")

    def cut(self) -> None:
        """From any thread."""
        self._process.kill()

    def close(self) -> None:
        self.sender.close()
        self.cut()
        self._process.communicate()
        self._errors.close()
