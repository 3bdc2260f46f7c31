"""Calls an allocator in C from Python, so that any Python can be tested without a torch for it."""

import ctypes
import sys

from commands import serve

engine = ctypes.CDLL(sys.argv[1])
LIBRARY = "def call(function):\n    return function(64)\n"
library = {}
exec(compile(LIBRARY, "/library/call.py", "exec"), library)


def allocate():
    engine.make(32)  # directly
    [library["call"](engine.make) for _ in range(1)]  # through a library
    exec(compile("\n\nengine.make(128)", "/tmp/模型.py", "exec"))


def handle(value, *, factor=2):
    return value * factor


serve(globals())
