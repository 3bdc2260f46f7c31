"""How liveprof's own process ends."""

import contextlib
import signal

BUG_STATUS = 70  # EX_SOFTWARE


def exit_as(status: int) -> int:
    """A negative status kills liveprof with that signal, since supervisors see the difference."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Keep the program's core dump.
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    return status if status >= 0 else 128 - status
