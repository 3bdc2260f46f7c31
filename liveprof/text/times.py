"""Moments as people read them. An offset has a plus sign, and a clock time has its zone."""

from datetime import datetime, timezone

from liveprof.protocol.clock import SECOND

DAY = 86_400 * SECOND


def elapsed(nanoseconds: int) -> str:
    """As a stopwatch shows it."""
    minutes, seconds = divmod(max(nanoseconds, 0) // SECOND, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes:02}:{seconds:02}"


def offset(nanoseconds: int, whole: int = DAY) -> str:
    """A place in a recording of this length."""
    return f"+{elapsed(nanoseconds)}" if whole >= 10 * SECOND else f"+{nanoseconds / SECOND:.3f} s"


def date_of(time: int) -> datetime | None:
    """In the reader's zone. None for a trace that counts from its own start, or from the boot."""
    seconds = time // SECOND
    is_date = 10**9 < seconds < 10**10
    return datetime.fromtimestamp(seconds, timezone.utc).astimezone() if is_date else None


def utc(time: int, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str | None:
    date = date_of(time)
    return date.astimezone(timezone.utc).strftime(pattern) if date else None


def iso(time: int | None) -> str | None:
    return None if time is None else utc(time, "%Y-%m-%dT%H:%M:%SZ")


def dated(time: int) -> str | None:
    date = date_of(time)
    return date.strftime("%Y-%m-%d %H:%M:%S %Z") if date else None


def clock(time: int, start: int) -> str:
    """Such as "13:21:30 CET", in a run that began at `start`. After a day, it has the date too."""
    if not (date := date_of(time)):
        return offset(time - start)
    return date.strftime("%Y-%m-%d " * (time - start >= DAY) + "%H:%M:%S %Z")


def moment(time: int, start: int) -> str:
    """Such as "13:21:30 CET (+06:01)"."""
    return clock(time, start) + f" ({offset(time - start)})" * bool(date_of(time))


def stretch(first: int, last: int, start: int) -> str:
    """Such as "13:21:30 CET to 13:23:00 CET (+06:01 to +07:31)"."""
    offsets = f"{offset(first - start)} to {offset(last - start)}"
    return (
        f"{clock(first, start)} to {clock(last, start)} ({offsets})" if date_of(first) else offsets
    )
