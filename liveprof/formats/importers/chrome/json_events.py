"""Reads the events of a JSON trace one at a time, and finds its way again after a bad one.

Profilers do write invalid JSON, and a streaming parser such as ijson cannot go on past that.
"""

import itertools
import json
import re
from collections.abc import Iterator, Set
from decimal import Decimal
from typing import Any

import msgspec

from liveprof.formats.importers.chrome import json_repair
from liveprof.text.decoding import Decoder

MAX_VALUE = 4 << 20
MAX_HEADER = 16 << 20  # The limit on all text before the events.
MAX_KEYS = 200
MAX_REPAIRED = 1 << 16
_LOOKAHEAD = 256

_SPACE = re.compile(r"[\s,]*")
_KEY = re.compile(r'"([^"]{0,200})"\s*:\s*')
_EVENTS_KEY = re.compile(r'"traceEvents"\s*:\s*\[')
_NEXT_EVENT = re.compile(r'[,}]\s*(?=\{\s*"(?:ph|name|cat|pid|tid|ts|dur|args|id)")')
_MORE_EVENTS = re.compile(f"{_EVENTS_KEY.pattern}|{_NEXT_EVENT.pattern}")
_CLOSING = re.compile(r"\][^\[\]{]*\Z")
_STRING_BODY = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*', re.DOTALL)  # Up to its closing quote.
_BAD = object()
_RUN = msgspec.json.Decoder(list[dict[str, Any]], float_hook=Decimal)
_RUN_END = re.compile(r'}\s*,\s*(?=\{\s*"(?:ph|name|cat|pid|tid|ts|dur|args|id)")')
_RUN_TAIL = 1 << 13


class JsonEvents:
    """Iterates over the events. Afterwards, `header` holds the other keys of the outer object.

    For a key that is not in `wanted`, it holds only whether the value is non-empty.
    """

    def __init__(self, blocks: Iterator[bytes], wanted: Set[str]) -> None:
        self._wanted = wanted
        self._texts = map(Decoder().decode, blocks)
        # Floats would round away the nanoseconds of a time since 1970.
        self._decode = json.JSONDecoder(parse_float=Decimal, strict=False).raw_decode
        self._text = ""
        self._at = 0
        self._passed = 0
        self._tried_until = 0  # A place in the whole text, up to which `_run` has failed.
        self.header: dict[str, Any] = {}
        self.malformed = 0
        self.repaired = 0
        self.is_cut = False
        self.is_unclosed = False  # The format lets a bare array do without its last bracket.

    def __iter__(self) -> Iterator[dict[str, Any]]:
        opening = self._peek()
        self._at += 1
        if opening == "{" and not self._read_header() and not self._skip(_EVENTS_KEY, MAX_HEADER):
            return
        while character := self._peek():
            if character == "]":
                self._at += 1
                self._read_header()
                if self._peek() == "[":  # Another trace has been appended.
                    self._at += 1
                elif not self._skip(_MORE_EVENTS):
                    self.is_cut = (
                        opening == "{" and "}" not in self._text[-_LOOKAHEAD:].rpartition("]")[2]
                    )
                    return
            elif run := self._run():
                yield from run
            elif type(event := self._value()) is dict or (event := self._repaired()):
                yield event
            elif self._skip(_NEXT_EVENT):
                self.malformed += 1
            else:
                self.malformed += 1
                self.is_cut = not _CLOSING.search(self._text[-4096:])
                return
        self.is_cut, self.is_unclosed = opening == "{", opening == "["

    def _run(self) -> list[dict[str, Any]]:
        """Decodes most of the buffer in one call, which is many times faster if all is valid."""
        if self._passed + self._at < self._tried_until:
            return []
        self._tried_until = self._passed + len(self._text)
        if not (end := _RUN_END.search(self._text, max(self._at, len(self._text) - _RUN_TAIL))):
            return []
        try:
            events = _RUN.decode(f"[{self._text[self._at : end.start() + 1]}]")
        except (ValueError, ArithmeticError, RecursionError, msgspec.DecodeError):
            return []
        self._at = end.end()
        return events

    def _repaired(self) -> dict[str, Any] | None:
        while len(self._text) - self._at < MAX_REPAIRED and self._read_more():
            pass
        limit = self._at + MAX_REPAIRED
        following = _NEXT_EVENT.search(self._text, self._at, limit)
        text = self._text[self._at : following.end() if following else limit]
        if not text.startswith("{"):
            return None
        try:
            event, end = self._decode(repaired := json_repair.repaired(text))
        except (ValueError, ArithmeticError, RecursionError):
            return None
        # The text after the event may have been changed too, so find its end by counting braces.
        braces = re.finditer("}", text)
        self._at += next(itertools.islice(braces, repaired.count("}", 0, end) - 1, None)).end()
        self.repaired += 1
        return dict(event)

    def _read_header(self) -> bool:
        """Reads keys of the outer object. Returns whether it has reached the events."""
        while self._peek() and (key := _KEY.match(self._text, self._at)):
            if events := _EVENTS_KEY.match(self._text, self._at):
                self._at = events.end()
                return True
            self._at = key.end()
            if (value := self._value()) is _BAD or len(self.header) == MAX_KEYS:
                break
            self.header[key[1]] = value if key[1] in self._wanted else bool(value)
        return False

    def _read_more(self) -> bool:
        more = next(self._texts, None)
        if more is not None:
            self._passed += self._at
            self._text, self._at = self._text[self._at :] + more, 0
        return more is not None

    def _peek(self) -> str:
        """Returns the next character that is not a separator, and buffers enough text for a key."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if len(self._text) - self._at >= _LOOKAHEAD or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, self._at = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if self._may_be_cut_at(error.pos) and self._read_as_much_again():
                    continue
                return _BAD
            except (ValueError, ArithmeticError, RecursionError):
                return _BAD
            return value

    def _may_be_cut_at(self, position: int) -> bool:
        """Whether an error there may only mean that the buffer ends in the middle of a value."""
        if position > len(self._text) - 16:
            return True
        string = _STRING_BODY.match(self._text, position)
        return string is not None and not self._text.startswith('"', string.end())

    def _read_as_much_again(self) -> bool:
        held = len(self._text) - self._at
        while len(self._text) - self._at < min(2 * held, MAX_VALUE) and self._read_more():
            pass
        return len(self._text) - self._at > held

    def _skip(self, pattern: re.Pattern[str], limit: float = float("inf")) -> bool:
        """Moves past the next match."""
        while not (found := pattern.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - _LOOKAHEAD)
            if self._passed > limit or not self._read_more():
                return False
        self._at = found.end()
        return True
