"""Finds the parts of a rotated recording: `night.mcap`, `night.1.mcap` and so on."""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

from liveprof.errors import LiveprofError
from liveprof.formats.recording import Label
from liveprof.formats.recording.container import label_in
from liveprof.formats.recording.cursor import totals_of
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Process

_NUMBERED = re.compile(r"(.+)\.([1-9][0-9]{0,8})(\.[^.]*)?")
_SEAM = 10 * SECOND


class Part(NamedTuple):
    number: int
    path: Path
    label: Label


def path_of(first: Path, number: int) -> Path:
    return first.with_name(f"{first.stem}.{number}{first.suffix}") if number else first


def parts_named_after(first: Path) -> list[Part]:
    """The recordings that have the names of its parts, in order. They may be unrelated."""
    numbers = {0}
    with contextlib.suppress(OSError):
        found = (_NUMBERED.fullmatch(each.name) for each in first.parent.iterdir())
        numbers |= {int(each[2]) for each in found if each and each[1] == first.stem}
    paths = ((number, path_of(first, number)) for number in sorted(numbers))
    return [Part(n, path, label) for n, path in paths if (label := label_of(path)) is not None]


def series_of(path: Path) -> list[Path]:
    """All the parts that this file belongs with. Most files are their only part."""
    if label_of(path) is None:
        return [path]
    numbered = _NUMBERED.fullmatch(path.name)
    # `run.2.mcap` may be a part of `run.mcap`, or the first of its own.
    firsts = [path, *([path.with_name(numbered[1] + (numbered[3] or ""))] if numbered else [])]
    for parts in map(parts_named_after, firsts):
        own = next((each for each in parts if each.path == path), None)
        if own and own.label.series:
            series = [each.path for each in parts if each.label.series == own.label.series]
        else:
            series = _unlabelled_series([each.path for each in parts if not any(each.label)], path)
        if len(series) > 1:
            return series
    return [path]


def label_of(path: Path) -> Label | None:
    """None unless it is a recording as liveprof writes them."""
    with contextlib.suppress(OSError, LiveprofError):
        if path.is_file():
            with path.open("rb") as file:
                return label_in(file)
    return None


def _unlabelled_series(paths: list[Path], member: Path) -> list[Path]:
    """The first release wrote no labels, so its parts are known by how they fit together."""
    if member not in paths:
        return []
    first = last = paths.index(member)
    while first and _goes_on_in(paths[first - 1], paths[first]):
        first -= 1
    while last + 1 < len(paths) and _goes_on_in(paths[last], paths[last + 1]):
        last += 1
    return paths[first : last + 1]


def _goes_on_in(earlier: Path, later: Path) -> bool:
    """Only rotation finishes a file while its processes go on, and the next opens with them."""
    with earlier.open("rb") as first, later.open("rb") as second:
        before, after = RecordingReader(first, str(earlier)), RecordingReader(second, str(later))
        if not (before.is_finished and len(after) and abs(after.start - before.end) < _SEAM):
            return False
        living = {
            (each.origin.source, *each.definition[:4])
            for each in totals_of(before).everything
            if not each.ending
        }
        opening = after.batches_in(0)
        return any((b.source, *each[:4]) in living for b in opening for each in b[Process])
