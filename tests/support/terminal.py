"""Runs a command in a real pty, and reads its screen."""

import contextlib
import os

import pexpect
import pyte

from tests.support.waiting import until


class Terminal:
    def __init__(self, *command, size=(120, 40), env=(), **options):
        columns, rows = size
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        self.output = b""
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        self.child = pexpect.spawn(
            str(command[0]),
            [str(word) for word in command[1:]],
            dimensions=(rows, columns),
            env={**inherited, "TERM": "xterm-256color", "LANG": "C.UTF-8", **dict(env)},
            **options,
        )
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # pexpect gives a child only 0.1 seconds to die of SIGKILL, and a busy machine needs more.
        with contextlib.suppress(pexpect.ExceptionPexpect):
            self.child.close(force=True)
        until(lambda: not self.child.isalive())

    def drain(self):
        try:
            while True:
                data = self.child.read_nonblocking(1 << 16, timeout=0)
                self.output += data
                self._stream.feed(data)
        except (pexpect.TIMEOUT, pexpect.EOF):
            return

    @property
    def text(self):
        self.drain()
        return "\n".join(self._screen.display)

    def shows(self, *wanted):
        def screen_with_all():
            text = self.text
            return all(each in text for each in wanted) and text

        return until(screen_with_all, describe=lambda: self.text)

    def resize(self, columns, rows):
        self._screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def press(self, keys):
        self.child.send(keys)

    def exit_status(self):
        until(lambda: self.drain() or not self.child.isalive(), describe=lambda: self.text)
        self.drain()
        return self.child.exitstatus
