"""Chooses which of a walk's owners are reported, and finds the lines of those that grow."""

from collections import defaultdict
from collections.abc import Sequence

from liveprof.protocol.events import memory as m
from liveprof.sampler.memory.adding_lines import AddingLine, AddingLines
from liveprof.walker.owners import FoundOwner
from liveprof.walker.walk import UsersCode

LARGEST, FASTEST_GROWING = 16, 8  # On each device.


class OwnerList:
    def __init__(self, pid: int) -> None:
        self._adding_lines = AddingLines(pid)
        self._least_sizes: dict[tuple[str, str], int] = {}
        self._lines: dict[str, AddingLine | None] = {}  # By path.

    def choose(self, found: Sequence[FoundOwner], code: UsersCode) -> list[m.Owner]:
        """The largest first."""
        least = self._least_sizes
        self._least_sizes = {
            each[:2]: min(each.size, least.get(each[:2], each.size)) for each, _ in found
        }
        by_device = defaultdict(list)
        for each in sorted(found, key=lambda each: -each.owner.bytes):
            by_device[each.owner.device].append(each)
        chosen = []
        for own in by_device.values():
            growing = sorted(filter(self._growth, own), key=self._growth)[-FASTEST_GROWING:]
            chosen += [each for rank, each in enumerate(own) if rank < LARGEST or each in growing]
        self._lines = {
            owner.path: self._lines[owner.path]
            if owner.path in self._lines
            else self._adding_lines.find(path, code)
            for owner, path in filter(self._growth, chosen)
        }
        return [self._with_line(each.owner) for each in chosen]

    def _growth(self, found: FoundOwner) -> int:
        return found.owner.size - self._least_sizes[found.owner[:2]]

    def _with_line(self, owner: m.Owner) -> m.Owner:
        if not (line := self._lines.get(owner.path)):
            return owner
        return owner._replace(file=line.file, line=line.number, function=line.function)
