"""CPython itself: how to recognise it, and where each version keeps its frames."""

import re
from collections.abc import Iterable
from dataclasses import replace

from liveprof.protocol.events import Line
from liveprof.protocol.guest import Guest, GuestError, ask
from liveprof.protocol.plan import FrameLayout

_FILE_NAME = re.compile(
    r"(?P<library>libpython3\.\d+\w*\.so[.\d]*)|python[\d.]*[dmt]*|.*\.cpython-3.*"
)

_3_9 = FrameLayout(
    frame_path=(24,),
    code=32,
    previous=24,
    first_local=360,
    instruction=104,
    instruction_scale=1,
    bytecode=0,
    file=104,
    function=112,
    ascii_data=48,
    compact_data=72,
)
_3_10 = replace(_3_9, first_local=352, instruction=96, instruction_scale=2)
_3_11 = replace(
    _3_10,
    frame_path=(56, 8),
    previous=48,
    first_local=72,
    instruction=56,
    instruction_scale=0,
    bytecode=184,
    file=112,
    function=120,
)
_3_12 = replace(
    _3_11, frame_path=(56, 0), code=0, previous=8, bytecode=192, ascii_data=40, compact_data=56
)
_3_13 = replace(_3_12, frame_path=(72,), bytecode=200)
_3_14 = replace(_3_13, first_local=80, bytecode=208)

FRAME_LAYOUTS = {9: _3_9, 10: _3_10, 11: _3_11, 12: _3_12, 13: _3_13, 14: _3_14}

# Python 3.12 puts a frame of this name between C and Python.
_INTERPRETERS_OWN_FILE = "<shim>"


def find_library(libraries: Iterable[str]) -> str | None:
    """libpython's name; "" if Python is part of the program; None if there is no Python."""
    matches = [match for name in libraries if (match := _FILE_NAME.fullmatch(name))]
    return max((match["library"] or "" for match in matches), default=None)


def frame_layout(guest: Guest, skipped_folder: str) -> FrameLayout:
    major, minor, is_usual_build = ask(guest, tuple[int, int, bool], "interpreter", "version")
    if major != 3 or minor not in FRAME_LAYOUTS or not is_usual_build:
        raise GuestError(f"liveprof does not know this build of Python {major}.{minor}")
    return replace(FRAME_LAYOUTS[minor], skipped=(f"{skipped_folder}/", _INTERPRETERS_OWN_FILE))


def stack(guest: Guest, inner_tid: int, *, is_main: bool) -> list[Line] | None:
    answer_type = tuple[tuple[str, int, str], ...] | None
    frames = ask(guest, answer_type, "interpreter", "stack", inner_tid, is_main)
    return frames and [Line(0, *frame) for frame in frames]


def thread_names(guest: Guest) -> dict[int, str]:
    """By each thread's id in its own PID namespace."""
    return dict(ask(guest, tuple[tuple[int, str], ...], "interpreter", "thread_names"))
