"""Poses as a shim of the build that its argument names. It answers with the bytes it is given."""

import os
import socket
import sys
import threading

from commands import serve

listener = socket.socket(socket.AF_UNIX)
listener.bind("")
listener.listen()
name = listener.getsockname()[1:].decode()
advertisement = os.memfd_create(f"liveprof-ctl:{sys.argv[1]}:abstract:{name}")
answer = b""


def answer_with(text):
    global answer
    answer = bytes.fromhex(text)


def accept_all():
    while True:
        with listener.accept()[0] as connection:
            connection.recv(1024)
            connection.sendall(answer)


threading.Thread(target=accept_all, daemon=True).start()
serve(globals())
