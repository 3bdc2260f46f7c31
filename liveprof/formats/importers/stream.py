"""A file as importers get it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress, quietly
from liveprof.text.decoding import Decoder

MAX_LINE = 1 << 16
TICKS = 100  # A file is cut into this many ticks, or into more if each would be too large.
MAX_TICK_CHARACTERS = 1 << 20

_LINE_END = re.compile(r"\r*\n|\r(?!\r*$)")


@dataclass
class Stream:
    name: str
    blocks: Iterator[bytes]  # An empty one means that a growing file has nothing new yet.
    size: int = 0
    progress: Progress = quietly
    allocations: Path | None = None
    is_growing: bool = False
    has_caught_up: bool = False  # Whether the end of a growing file has been reached at least once.
    is_damaged: Callable[[], bool] = lambda: False  # Its answer is final only after the last block.
    # The number of the last line, once that line is known to lack a line break.
    unended_line: int | None = None
    path: Path | None = None  # If the blocks are those of a plain file, which can be opened again.

    def whole(self, limit: int, what: str) -> bytes:
        content = bytearray()
        for block in self.blocks:
            content += block
            if max(len(content), self.size) > limit:
                raise LiveprofError(f"{self.name} is over {limit >> 20} MiB, the limit for {what}.")
        return bytes(content)

    def lines(self) -> Iterator[str | None]:
        """Yields the lines, and None wherever a tick should end."""
        decoder = Decoder()
        stride = min(self.size // TICKS or MAX_TICK_CHARACTERS, MAX_TICK_CHARACTERS)
        rest, unticked, count = "", 0, 0
        for block in self.blocks:
            *whole, rest = _LINE_END.split(rest + decoder.decode(block))
            if len(rest) > MAX_LINE:
                raise LiveprofError(f"{self.name} has a line of over {MAX_LINE:,} characters.")
            count += len(whole)
            for line in whole:
                yield line
                if (unticked := unticked + len(line) + 1) >= stride:
                    unticked = 0
                    yield None
            if not block and (unticked or not self.has_caught_up):
                unticked, self.has_caught_up = 0, True
                yield None
        self.unended_line = None if rest.endswith("\r") else count + 1
        # Drop the last line of a damaged file: a number that was cut would still look valid.
        yield "" if self.is_damaged() else rest + decoder.decode(b"", is_last=True)
