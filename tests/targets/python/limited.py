"""Uses as much of the cores and the memory as it is told to, on threads of its own."""

import hashlib
import threading

from commands import serve

kept = []


def spin():
    block = bytes(1 << 20)
    while True:
        hashlib.sha256(block).digest()  # Without the GIL.


def take(size):
    kept.extend(b"x" * (1 << 20) for _ in range(size >> 20))


def start_spinning(threads):
    for _ in range(threads):
        threading.Thread(target=spin, daemon=True).start()


def start_taking(size):
    threading.Timer(0.1, take, [size]).start()


serve(globals())
