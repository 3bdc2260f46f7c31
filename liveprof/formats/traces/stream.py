"""A file as importers get it."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress, quietly

MAX_LINE = 1 << 16
TICKS = 100  # That a file is cut into, unless that would make one larger than the next.
MAX_TICK_CHARACTERS = 1 << 20

_LINE_END = re.compile(r"\r*\n|\r(?!\r*$)")


@dataclass(frozen=True)
class Stream:
    name: str
    blocks: Iterator[bytes]  # An empty one means that a growing file has nothing new yet.
    size: int = 0
    progress: Progress = quietly
    allocations: Path | None = None
    is_growing: bool = False

    def lines(self) -> Iterator[str | None]:
        """With None wherever a tick should end."""
        first = next(self.blocks, b"")
        decode = codecs.getincrementaldecoder(json.detect_encoding(first))("replace").decode
        stride = min(self.size // TICKS or MAX_TICK_CHARACTERS, MAX_TICK_CHARACTERS)
        rest, unticked = "", 0
        for block in (each for blocks in ([first], self.blocks) for each in blocks):
            *whole, rest = _LINE_END.split(rest + decode(block))
            if len(rest) > MAX_LINE:
                raise LiveprofError(f"{self.name} has a line of over {MAX_LINE:,} characters.")
            for line in whole:
                yield line
                if (unticked := unticked + len(line) + 1) >= stride:
                    unticked = 0
                    yield None
            if unticked and not block:
                unticked = 0
                yield None
        yield rest


def text_of(start: bytes) -> str:
    return start.decode(json.detect_encoding(start), "replace")
