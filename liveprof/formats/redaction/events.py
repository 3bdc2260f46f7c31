"""Redacts a run's events, so that every report and export of it is redacted alike."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from liveprof.formats.input_file import converted
from liveprof.formats.progress import Progress
from liveprof.formats.recording import Label
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.redaction import HIDDEN
from liveprof.formats.redaction.texts import Texts, Words
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.episodes import Episode
from liveprof.protocol.events.gpu import GpuUser
from liveprof.protocol.events.limits import Limits
from liveprof.protocol.events.services import ROUTE

_FILES = {"file", "library_file", "notebook"}
# In these fields, a host or a user may be named in passing.
_PROSE = {
    *("text", "evidence", "advice", "caveat", "problem", "gpu_problem"),
    *("guard", "why_eager", "label", "settings"),
}
_BLANKED: dict[type, dict[str, str | None]] = {
    e.Host: {"address": None},
    e.Neighbor: {"name": HIDDEN},
    GpuUser: {"name": None},
    Limits: {"throttling_parent": HIDDEN},
}
# A program's path may have spaces. Then the word after one has a slash, and is no path itself.
_PROGRAM = re.compile(r"/\S*(?: [^-\s/.~][^\s/]*/\S*?bin/\S+)?|\S*")


@contextlib.contextmanager
def redacted(reader: RecordingReader, progress: Progress) -> Iterator[RecordingReader]:
    redactor = _Redactor()
    for batch in reader.batches(progress):
        redactor.learn(batch)
    with contextlib.ExitStack() as files:
        batches = map(redactor.batch, reader.batches(progress))
        file = converted(batches, files, Label(episodes=reader.label.episodes))
        yield RecordingReader(file, reader.name, list(map(redactor.texts.prose, reader.problems)))


class _Redactor:
    def __init__(self) -> None:
        self.texts = Texts()
        self._hosts: dict[str, str] = {}
        self._outsiders = Words()  # Only findings name these, and one may be called `python`.

    def learn(self, batch: Batch) -> None:
        for process in batch[e.Process]:
            if host := process.host:
                alias = self._hosts.setdefault(host, f"host-{len(self._hosts) + 1}")
                self.texts.words.add(host, alias)
                self.texts.words.add(None if host[0].isdigit() else host.partition(".")[0], alias)
            for word in process.command.split():
                self.texts.learn_path(word)
        for kind, events in batch.tables.items():
            for field in _FILES.intersection(kind._fields):
                for path in filter(None, {getattr(each, field) for each in events}):
                    self.texts.learn_path(path)
            for field in _BLANKED.get(kind, ()):
                for each in events:
                    self._outsiders.add(getattr(each, field), HIDDEN)

    def batch(self, batch: Batch) -> Batch:
        tables = {
            kind: list(map(self._event, events)) if _fields_with_text(kind) else events
            for kind, events in batch.tables.items()
        }
        return replace(batch, tables=tables)

    def _event(self, event: Any) -> Any:
        if isinstance(event, e.ModuleName) or (isinstance(event, e.OpName) and event.kind == ROUTE):
            return event
        kind: Any = type(event)
        changes = {name: self._field(event, name) for name in _fields_with_text(kind)}
        if isinstance(event, e.Process):
            changes |= {"host": self._hosts.get(event.host, ""), "command": self._command(event)}
        return event._replace(**changes)

    def _field(self, event: Any, name: str) -> Any:
        texts = self.texts
        if (value := getattr(event, name)) is None:
            return None
        if name in (blanked := _BLANKED.get(type(event), {})):
            return blanked[name]
        if name in _FILES:
            return texts.path(value)
        if isinstance(event, Episode):
            return self._of_episode(name, value)
        if name in _PROSE or isinstance(event, e.Thread):
            return _each_text(value, texts.prose)
        # The versions of drivers and kernels look like addresses.
        return value if isinstance(event, e.Host) else _each_text(value, texts.name)

    def _of_episode(self, name: str, value: Any) -> Any:
        if name.startswith("place"):
            return _each_text(value, self.texts.path)
        if name.startswith("calls"):
            return tuple(
                (self.texts.name(call), *times, _each_text(place, self.texts.path))
                for call, *times, place in value
            )
        if name in _PROSE:
            return self._outsiders.replaced_in(self.texts.prose(value))
        return self.texts.name(value)

    def _command(self, process: e.Process) -> str:
        """An imported process is called after its file, and profilers put the host in that name."""
        if not process.started:
            return HIDDEN
        program: str = _PROGRAM.findall(process.command)[0]
        return self.texts.prose(os.path.basename(program)) + " …" * (program != process.command)


@functools.cache
def _fields_with_text(kind: Any) -> list[str]:
    return [name for name, type_ in kind.__annotations__.items() if "str" in str(type_)]


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, tuple):
        return tuple(_each_text(each, change) for each in value)
    return change(value) if isinstance(value, str) else value
