"""Calls an allocator in C from Python, so that any Python can be tested without a torch for it."""

import ctypes
import sys
import threading

from commands import serve

engine = ctypes.CDLL(sys.argv[1])
LIBRARY = "def call(function):\n    return function(64)\n"
library = {}
exec(compile(LIBRARY, "/library/call.py", "exec"), library)


def allocate():
    engine.make(32)  # directly
    [library["call"](engine.make) for _ in range(1)]  # through a library
    exec(compile("\n\nengine.make(128)", "/tmp/模型.py", "exec"))


def start_daemons():
    for _ in range(3):
        threading.Thread(target=lambda: engine.churn_for_ever(), daemon=True).start()


serve(globals())
