"""Facts about the interpreter and its threads."""

import sys


def version() -> "tuple[int, int, bool]":
    """The major and minor version, and whether its objects have the usual layout."""
    # Free-threaded and reference-tracing builds give every object a larger header.
    return sys.version_info[0], sys.version_info[1], object.__basicsize__ == 16


def thread_names() -> "tuple[tuple[int, str], ...]":
    threading = sys.modules.get("threading")
    # Not `enumerate()`, which takes a lock that a thread of the program may be stuck holding.
    threads = list(getattr(threading, "_active", {}).values())
    fields = [vars(thread) for thread in threads if type(thread).__name__ != "_DummyThread"]
    named = [(each.get("_native_id"), each.get("_name")) for each in fields]
    return tuple((tid, name) for tid, name in named if type(tid) is int and type(name) is str)
