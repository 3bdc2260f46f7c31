"""The parent of one trial: `keeper.py DESCRIPTOR COMMAND...`. It needs only the standard library.

When the trial ends or the socket closes, as it does even if liveprof is killed, it kills all that
the trial started. It must stay small, because a child's peak memory starts at its parent's.

It writes two lines to the socket: the trial's pid (or minus an errno), and then its exit code, its
peak memory in KiB and its seconds.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import time
from collections.abc import Iterator

_PR_SET_CHILD_SUBREAPER = 36


def main(channel: int, command: list[str]) -> None:
    os.set_inheritable(channel, False)
    # Orphans come to us, so one that has left the process group is still found.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

    start = time.monotonic()
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        pid = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigdef=ignored_by_python
        )
    except OSError as error:
        _send_line(channel, -(error.errno or 1))
        return
    _send_line(channel, pid)

    was_signalled = False
    # The trial is left unreaped, so that its pid still names its group and nobody else's.
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        is_dismissed = channel in select.select([channel, woken], [], [])[0]
        if is_dismissed or (was_signalled := set(os.read(woken, 256)) != {signal.SIGCHLD}):
            break
    seconds = time.monotonic() - start
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)
    _, status, usage = os.wait4(pid, 0)
    peak = max([usage.ru_maxrss, *_end_orphans()])
    if was_signalled:  # The trial did not fail by itself, so it must not be reported as failed.
        os.kill(os.getpid(), signal.SIGKILL)
    _send_line(channel, os.waitstatus_to_exitcode(status), peak, seconds)


def _end_orphans() -> Iterator[int]:
    """Kills each orphan and yields its peak memory. Its children then become orphans too."""
    while orphans := [pid for pid in _children() if _kill(pid)]:
        yield from (os.wait4(pid, 0)[2].ru_maxrss for pid in orphans)


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:  # It has become another user.
        return False
    return True


def _children() -> Iterator[int]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(name)


def _send_line(channel: int, *numbers: float) -> None:
    with contextlib.suppress(OSError):
        os.write(channel, " ".join(map(str, numbers)).encode() + b"\n")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
