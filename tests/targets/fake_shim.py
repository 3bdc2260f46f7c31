"""Poses as a shim, and answers each connection with the bytes that it was last given."""

import os
import socket
import threading

from commands import serve

listener = socket.socket(socket.AF_UNIX)
listener.bind("")
listener.listen()
advertisement = os.memfd_create(f"liveprof-ctl:2:abstract:{listener.getsockname()[1:].decode()}")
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
