"""A place in a recording, as someone types it."""

import re
from collections.abc import Callable
from decimal import Decimal

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views import clock_spec
from liveprof.errors import LiveprofError
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting, times

_NUMBER = r"(\d{1,12}(?:\.\d{0,9})?|\.\d{1,9})"
_CLOCK = re.compile(rf"(?:(\d{{1,6}}):)?(\d{{1,6}}):{_NUMBER}")
_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3])(:[0-5][0-9]){2}")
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
    elif (length := _length(typed[typed.startswith(("+", "-")) :])) is not None:
        _refuse_if_meant_as_clock_time(typed, whole.start + length, whole)
        return whole.end - length if typed.startswith("-") else whole.start + length
    elif (time := clock_spec.time_of(text.strip(), whole.start, whole.end)) is not None:
        return time
    labels = ", ".join(mark.label for mark in whole.marks[:_MARKS_NAMED])
    wanted = (
        "a cycle, such as 90000 or 90k"
        if whole.clock.is_virtual
        else "a time, such as 90, 1:30, 250ms or @13:21:30"
    )
    raise LiveprofError(
        f"{formatting.printable(text)!r} is not {wanted}"
        + (f", nor one of the marks: {labels}." if labels else ", and there are no marks."),
        status=2,
    )


def _refuse_if_meant_as_clock_time(typed: str, as_offset: int, whole: Snapshot) -> None:
    """An offset may lie past the end, unless it would fit as a time of day with its seconds."""
    if (
        as_offset <= whole.end
        or not _TIME_OF_DAY.fullmatch(typed)
        or not times.date_of(whole.start)
    ):
        return
    time = clock_spec.time_of(f"@{typed}", whole.start, whole.end)
    if time and whole.start - SECOND < time <= whole.end:
        raise LiveprofError(
            f"{typed} counts from the start, and the recording only lasts "
            f"{formatting.duration(whole.end - whole.start)}. For the clock time, write @{typed}.",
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
