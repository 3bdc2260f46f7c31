"""Has objects of each shape that CPython gives them, and threads in known places."""

import collections
import ctypes
import sys
import threading
import types

from commands import serve

TEXTS = {"ascii": "plain", "latin": "café", "wide": "模型", "astral": "𝄞 clef", "empty": ""}


class Plain:
    def __init__(self):
        for name, text in TEXTS.items():
            setattr(self, name, text)


class Version(str):
    pass


class Crowded(Exception):  # noqa: N818
    """Its dictionary has a fixed place."""

    __init__ = Plain.__init__


class Slotted:
    __slots__ = ("filled", "unset")


nested = [("left", "right")]
slotted = Slotted()
slotted.filled = 9
inline, materialized, grown, shrunk, fixed = Plain(), Plain(), Plain(), Plain(), Crowded()
vars(materialized)
for number in range(300):
    setattr(grown, f"extra{number}", "more")
del shrunk.latin
shrunk.subclassed = Version("2.13")
namespace = types.SimpleNamespace(**TEXTS)
ordered = collections.OrderedDict(zero=0, small=7, large=2**45 + 3, negative=-1)
ordered[1.5] = "not a name"


def strings_of(name):
    """Only ask after reading, since this makes a dictionary of inline values."""
    return vars(globals()[name])


def replace_module(text):
    """The new module's attribute has a key of its own, where an interned one would be shared."""
    sys.modules.pop("replaced", None)
    if text:
        module = sys.modules["replaced"] = types.ModuleType("replaced")
        vars(module)["".join(["te", "xt"])] = text


def wait(started, lock):
    def generate():
        for _ in range(1):
            yield started.set(), lock.acquire()

    return [
        len(each)
        # A line that is far from the one before.
        for each in generate()
    ]


def start_waiter():
    """Returns its id."""
    started, lock = threading.Event(), threading.Lock()
    lock.acquire()
    global waiter
    waiter = threading.Thread(target=wait, args=(started, lock), name="wäiter", daemon=True)
    waiter.start()
    started.wait()
    return waiter.native_id


def stack_of_waiter():
    frame, frames = sys._current_frames()[waiter.ident], []
    while frame:
        frames.append([frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name])
        frame = frame.f_back
    return frames


def hold_the_gil():
    print("null", flush=True)
    ctypes.PyDLL(None).pause()  # with the GIL


serve(globals())
