"""Does for Python what the private part of `liveprof_sim.h` does for C."""

import os
from types import SimpleNamespace


def load() -> SimpleNamespace | None:
    if not (path := os.environ.get("LIVEPROF_SIM")):
        return None
    import ctypes

    try:
        open_table = ctypes.CDLL(path).liveprof_sim_open
    except (OSError, AttributeError):
        return None
    open_table.restype = ctypes.POINTER(ctypes.c_void_p)
    if not (table := open_table()):
        return None
    word, half, text = ctypes.c_uint64, ctypes.c_uint32, ctypes.c_char_p
    signatures = {
        "tensor": (word, word, text, word, word),
        "release": (word, word),
        "push": (word, word, word, word, half, half, half),
        "pop": (word, word, half),
        "begin_layer": (word, text),
        "end_layer": (word, text),
        "core_busy": (word, half, word),
    }
    # They keep the GIL, which costs less than giving it up.
    types = (ctypes.PYFUNCTYPE(None, *each) for each in signatures.values())
    calls = (kind(table[index]) for index, kind in enumerate(types))
    return SimpleNamespace(**dict(zip(signatures, calls, strict=True)))
