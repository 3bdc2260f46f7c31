"""A place in a recording, as someone types it."""

import re
from collections.abc import Callable
from decimal import Decimal

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.errors import LiveprofError
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting

_NUMBER = r"(\d{1,12}(?:\.\d{0,9})?|\.\d{1,9})"
_CLOCK = re.compile(rf"(?:(\d{{1,6}}):)?(\d{{1,6}}):{_NUMBER}")
_PART = re.compile(rf"{_NUMBER} ?(h|min|ms|m|us|µs|ns|s) ?")
_CYCLES = re.compile(rf"(-?){_NUMBER} ?([kmg]?)")
_UNITS = {"h": 3600 * SECOND, "min": 60 * SECOND, "m": 60 * SECOND, "s": SECOND}
_UNITS |= {"ms": 10**6, "us": 1000, "µs": 1000, "ns": 1}
_MARKS_NAMED = 8


def time_of(text: str, whole: Snapshot, time_at_cycle: Callable[[int], int]) -> int:
    """The time may lie outside the recording. A mark's label wins over any other meaning."""
    typed = text.strip().casefold()
    for mark in whole.marks:
        if mark.label.casefold() == typed:
            return mark.time
    if whole.clock.is_virtual:
        if (cycle := cycle_in(typed, whole.clock.now)) is not None:
            return time_at_cycle(cycle)
    elif (length := _length(typed.removeprefix("-"))) is not None:
        return whole.end - length if typed.startswith("-") else whole.start + length
    labels = ", ".join(mark.label for mark in whole.marks[:_MARKS_NAMED])
    wanted = (
        "a cycle, such as 90000 or 90k"
        if whole.clock.is_virtual
        else "a time, such as 90, 1:30 or 250ms"
    )
    raise LiveprofError(
        f"{formatting.printable(text)!r} is not {wanted}"
        + (f", nor one of the marks: {labels}." if labels else ", and there are no marks."),
        status=2,
    )


def cycle_in(text: str, last: int) -> int | None:
    """Such as "90,000" or "90k". With a minus sign, it counts back from the last cycle."""
    if not (found := _CYCLES.fullmatch(text.casefold().replace(",", "").replace("_", ""))):
        return None
    cycles = int(Decimal(found[2]) * 1000 ** " kmg".index(found[3] or " "))
    return last - cycles if found[1] else cycles


def _length(text: str) -> int | None:
    if re.fullmatch(_NUMBER, text):
        return int(Decimal(text) * SECOND)
    if found := _CLOCK.fullmatch(text):
        return int(((int(found[1] or 0) * 60 + int(found[2])) * 60 + Decimal(found[3])) * SECOND)
    if text and not _PART.sub("", text):
        return sum(int(Decimal(number) * _UNITS[unit]) for number, unit in _PART.findall(text))
    return None
