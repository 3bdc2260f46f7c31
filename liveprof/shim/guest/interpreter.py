"""Facts about the interpreter and its threads."""

import sys

MAX_FRAMES = 200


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


def stack(native_id: int, is_main: bool) -> "tuple[tuple[str, int, str], ...] | None":
    """A thread's frames, innermost first. None if it is not running Python."""
    import gc

    # Some releases of Python 3.11 deadlock if a collection starts inside `_current_frames`.
    must_hold_gc = sys.version_info[:2] == (3, 11) and gc.isenabled()
    if must_hold_gc:
        gc.disable()
    try:
        innermost = sys._current_frames()
    finally:
        if must_hold_gc:
            gc.enable()
    threads = dict(getattr(sys.modules.get("threading"), "_active", {}))
    idents = [key for key, each in threads.items() if vars(each).get("_native_id") == native_id]
    if is_main and not idents:
        idents = list(innermost)[-1:]  # The oldest thread is listed last.

    frame = innermost.pop(idents[0], None) if idents else None
    innermost.clear()  # It has our own frame, which has it: a cycle that would keep them all.
    frames: list[tuple[str, int, str]] = []
    while frame is not None and len(frames) < MAX_FRAMES:
        frames.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return tuple(frames) or None


def has_imported(module: str) -> bool:
    return module in sys.modules


def version_of(module: str) -> "str | None":
    """None until it has been imported in full."""
    fields = getattr(sys.modules.get(module), "__dict__", {})
    if not fields or getattr(fields.get("__spec__"), "_initializing", False):
        return None
    return str(fields.get("__version__", "?"))
