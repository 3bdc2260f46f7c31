"""A time of day, as someone types it. It needs an @, a date, a zone, or am or pm."""

import contextlib
import re
import zoneinfo
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from liveprof.errors import LiveprofError
from liveprof.protocol.clock import SECOND
from liveprof.text import times

MAX_DAYS = 3660

_FORM = re.compile(
    r"(?P<at>@ ?)?(?:(?P<date>\d{4}-\d\d-\d\d)(?:t| +))?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>\.\d{1,9})?)?)?"
    r" *(?P<half>[ap]m\b)? *(?P<zone>[a-z][\w/+-]{0,40}|[+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE | re.ASCII,
)
_FIXED_ZONE = re.compile(r"z|utc|gmt|(?:utc|gmt)?([+-])(\d\d?):?(\d\d)?", re.IGNORECASE)


def time_of(text: str, start: int, end: int) -> int | None:
    """None if the text is no clock time. With no date, it is the one from `start` to `end`."""
    found = _FORM.fullmatch(text)
    if not found or not (found["minute"] or found["half"]):
        return None
    if not any(found[part] for part in ("at", "date", "half", "zone")):
        return None
    if not ((first := times.date_of(start)) and (last := times.date_of(end))):
        raise _error("This trace has no clock times. Give an offset, such as +1:30.")
    try:
        zone = _zone_named(found["zone"], (first, last))
        days = [date.fromisoformat(found["date"])] if found["date"] else _days_around(first, last)
        moments = {each for day in days for each in _moments_of(day, _time_in(found), zone)}
    except (ValueError, OverflowError) as error:
        raise _error(f"{text!r} is no clock time: {error}.") from None
    fraction = round(float(found["fraction"] or 0) * SECOND)
    # Times are shown in whole seconds, so the one that is shown for the start lies before it.
    inside = sorted(each for each in moments if start - SECOND < each <= end)
    if len(inside) > 1:
        choices = " or ".join(repr(times.dated(each)) for each in inside[:2])
        raise _error(f"{text!r} comes {len(inside)} times in this recording. Write {choices}.")
    return min(moments, key=lambda each: max(start - each, each - end)) + fraction


def _error(message: str) -> LiveprofError:
    return LiveprofError(message, status=2)


def _time_in(found: re.Match[str]) -> time:
    hour, half = int(found["hour"]), (found["half"] or "").lower()
    if half and not 1 <= hour <= 12:
        raise ValueError(f"with {half}, the hour must be from 1 to 12")
    hour = hour % 12 + 12 * (half == "pm") if half else hour
    return time(hour, int(found["minute"] or 0), int(found["second"] or 0))


def _zone_named(name: str | None, local_dates: tuple[datetime, ...]) -> tzinfo | None:
    """None stands for the reader's own zone."""
    if name is None:
        return None
    if fixed := _FIXED_ZONE.fullmatch(name):
        shift = timedelta(hours=int(fixed[2] or 0), minutes=int(fixed[3] or 0))
        return timezone(-shift if fixed[1] == "-" else shift)
    for local in local_dates:
        if (local.tzname() or "").casefold() == name.casefold():
            return local.tzinfo
    with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError, OSError):
        return zoneinfo.ZoneInfo(name)
    raise ValueError(f"the zone {name} is unknown here; write one like +02:00 or Europe/Paris")


def _days_around(first: datetime, last: datetime) -> list[date]:
    count = min((last - first).days, MAX_DAYS)
    return [first.date() + timedelta(days) for days in range(-2, count + 4)]


def _moments_of(day: date, of_day: time, zone: tzinfo | None) -> set[int]:
    """There are 2 in the hour that comes again when the clocks are put back."""
    both = (datetime.combine(day, of_day, zone).replace(fold=fold) for fold in (0, 1))
    return {int(each.timestamp()) * SECOND for each in both}
