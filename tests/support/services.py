"""Starts real web servers on a unix socket, and sends them requests."""

import contextlib
import http.client
import os
import signal
import socket
import subprocess
import sys

from tests.support.target import FOLDER
from tests.support.waiting import until


class Server:
    """`command` follows `python -m`, and has `{}` for the socket's path."""

    def __init__(self, command, folder, prefix=()):
        self._address, self.log = str(folder / "s"), folder / "server.log"
        words = [word.format(self._address) for word in command.split()]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*map(str, prefix), sys.executable, "-m", *words],
                cwd=FOLDER / "services",
                env=os.environ | {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()

    def await_first_answer(self):
        def answers():
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                return self.get("/first")

        until(answers, 90, self.log.read_text)

    def get(self, path, method="GET"):
        with contextlib.closing(http.client.HTTPConnection("service")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(60)
            connection.sock.connect(self._address)
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read()
