"""Finds the throughput in what a trial prints, in bounded memory."""

import re
from collections import deque

from liveprof.errors import LiveprofError

MAX_LINE = 1 << 16
LAST_LINES, MAX_QUOTE = 5, 400
MIN_THROUGHPUT, MAX_THROUGHPUT = 1e-12, 1e18  # Within these, a variance cannot overflow.

_LINE_END = re.compile(rb"[\r\n]")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")
_NUMBER = re.compile(r"\+?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?", re.ASCII)

_WHOLE_NUMBER = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_UNIT_OF_TIME = re.compile(r" ?([mµμun]?s|m?secs?|(milli|micro)?seconds?|min(ute)?s?)\b(?![-'])")


def compile_pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise LiveprofError(f"--pattern is not a regular expression: {error}.", status=2) from None
    if not pattern.groups:
        raise LiveprofError(
            "--pattern needs a group around the number, as in '([0-9.]+) tokens/s'.", status=2
        )
    return pattern


def throughput_in(text: str) -> float | None:
    """Commas may only set off thousands, or "1,5" would pass for fifteen."""
    text = text.strip()
    try:
        value = float(text.replace(",", "")) if _NUMBER.fullmatch(text) else 0.0
    except ValueError:
        return None
    return value if MIN_THROUGHPUT <= value <= MAX_THROUGHPUT else None


def number_at(match: re.Match[str]) -> str:
    """The first group, or the number that it is a part of: `[0-9.]+` gets only the 200 of 1,200."""
    start, end = match.span(1)
    numbers = _WHOLE_NUMBER.finditer(match.string) if start < end else ()
    around = (each[0] for each in numbers if each.start() <= start and end <= each.end())
    return next(around, match[1] or "")


def is_a_time(match: re.Match[str]) -> bool:
    return bool(match[1] and _UNIT_OF_TIME.match(match.string, match.end(1)))


class Output:
    def __init__(self, pattern: re.Pattern[str] | None) -> None:
        self._pattern = pattern
        self._unfinished = b""
        self.match: re.Match[str] | None = None  # The last match.
        self.matches = 0
        self.last_lines: deque[str] = deque(maxlen=LAST_LINES)

    def feed(self, data: bytes) -> None:
        *lines, unfinished = _LINE_END.split(self._unfinished + data)
        self._unfinished = unfinished[:MAX_LINE]
        for raw in filter(bytes.strip, lines):
            line = _COLOUR.sub("", raw[:MAX_LINE].decode(errors="replace"))
            self.last_lines.append(line[:MAX_QUOTE])
            for match in self._pattern.finditer(line) if self._pattern else ():
                self.match = match
                self.matches += 1

    def finish(self) -> None:
        self.feed(b"\n")
