"""Takes out of a run what tells whose it is: hosts, users, folders and command lines.

It works on the events, so every report and export is redacted alike.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from liveprof.analysis.model.places import is_users_file
from liveprof.formats.input_file import converted
from liveprof.formats.progress import Progress
from liveprof.formats.recording import Label
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol import events as e
from liveprof.protocol.batch import Batch
from liveprof.protocol.episodes import Episode
from liveprof.protocol.gpu import GpuUser
from liveprof.protocol.limits import Limits
from liveprof.protocol.services import ROUTE

REVEALED = "command lines, paths, and the names of hosts, users and other processes"
HIDDEN = "(redacted)"
MAX_SECRETS = 10_000

_FILES = {"file", "library_file", "notebook"}
# In these fields, a host or a user may be named in passing.
_PROSE = {
    "text",
    "evidence",
    "advice",
    "caveat",
    "problem",
    "gpu_problem",
    "guard",
    "why_eager",
    "label",
    "settings",
}
_BLANKED: dict[type, dict[str, str | None]] = {
    e.Host: {"address": None},
    e.Neighbor: {"name": HIDDEN},
    GpuUser: {"name": None},
    Limits: {"throttling_parent": HIDDEN},
}
_PATH = re.compile(r"(?<![\w.…/)\]])(?:~|[A-Za-z]:)?(?:[/\\][^\s/\\\"'`,;:()]+){2,}")
_URL = re.compile(r"\b\w{1,16}://[^\s\"'`()]+")
_HOME = re.compile(r"(?:^|/)(?:home\w*|users)/([^/\s]+)", re.IGNORECASE)
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}\b")
# The end of a library's path says which library it is, and nothing of who installed it.
_OF_A_LIBRARY = re.compile(
    r".*(/(?:site|dist)-packages/.*)|.*(/lib(?:64)?/python3.*|/liveprof/api/.*|/bin/[^./]*$)"
)


@contextlib.contextmanager
def redacted(reader: RecordingReader, progress: Progress) -> Iterator[RecordingReader]:
    redactor = _Redactor()
    for batch in reader.batches(progress):
        redactor.learn(batch)
    with contextlib.ExitStack() as files:
        batches = map(redactor.batch, reader.batches(progress))
        file = converted(batches, files, Label(episodes=reader.label.episodes))
        yield RecordingReader(file, reader.name, list(map(redactor.prose, reader.problems)))


def shortened(path: str) -> str:
    """What is left of a path still tells the user's own code from a library's."""
    path = path.replace("\\", "/")
    if "/" not in path or path.startswith("<frozen "):
        return path
    if found := _OF_A_LIBRARY.fullmatch(path):
        return f"…{found[1] or found[2]}"
    name = HIDDEN if _HOME.fullmatch(path.rstrip("/")) else os.path.basename(path)
    return f"…/{name}" if is_users_file(path) else f"…/site-packages/{name}"


class _Redactor:
    def __init__(self) -> None:
        self._hosts: dict[str, str] = {}
        self._secrets: dict[str, str] = {}  # Each word that must go, with what replaces it.
        self._uuids: dict[str, str] = {}

    def learn(self, batch: Batch) -> None:
        for process in batch[e.Process]:
            if host := process.host:
                alias = self._hosts.setdefault(host, f"host-{len(self._hosts) + 1}")
                self._learn(host, alias)
                self._learn(host.partition(".")[0] * (not host[0].isdigit()), alias)
            self._learn_path(process.command)
        for kind, events in batch.tables.items():
            for field in _FILES.intersection(kind._fields):
                for path in filter(None, {getattr(each, field) for each in events}):
                    self._learn_path(path)
                    self._learn(os.path.dirname(path) * (" " in path and path.count("/") > 1), "…")
            for field in _BLANKED.get(kind, ()):
                for each in events:
                    self._learn(getattr(each, field) or "", HIDDEN)

    def _learn_path(self, text: str) -> None:
        for user in _HOME.findall(text):
            self._learn(user, "user")

    def _learn(self, secret: str, alias: str) -> None:
        if secret and len(self._secrets) < MAX_SECRETS:
            self._secrets.setdefault(secret[:1024], alias)

    @functools.cached_property
    def _any_secret(self) -> re.Pattern[str]:
        words = "|".join(map(re.escape, sorted(self._secrets, key=len, reverse=True)))
        return re.compile(f"(?<![A-Za-z0-9])(?:{words or '(?!)'})(?![A-Za-z0-9])")

    def prose(self, text: str) -> str:
        folders = self._any_secret.sub(lambda m: "…" if "/" in m[0] else m[0], text)
        return self._any_secret.sub(lambda found: self._secrets[found[0]], self._name(folders))

    def _name(self, text: str) -> str:
        """For any text. Known words are left, since a host may be called `main` or `cpu`."""
        if "/" in text or "\\" in text:
            text = _PATH.sub(lambda found: shortened(found[0]), _URL.sub(HIDDEN, text))
        return _UUID.sub(self._other_uuid, text) if len(text) >= 32 else text

    def _other_uuid(self, found: re.Match[str]) -> str:
        """The same GPU is written with and without dashes, and must remain the same."""
        digits = iter(self._uuids.setdefault(found[0].replace("-", ""), f"{len(self._uuids):032x}"))
        return "".join(each if each == "-" else next(digits) for each in found[0])

    def batch(self, batch: Batch) -> Batch:
        tables = {
            kind: list(map(self._event, events)) if _fields_with_text(kind) else events
            for kind, events in batch.tables.items()
        }
        return replace(batch, tables=tables)

    def _event(self, event: Any) -> Any:
        # Routes and the nodes of a model look like paths.
        if isinstance(event, e.ModuleName) or (isinstance(event, e.OpName) and event.kind == ROUTE):
            return event
        kind: Any = type(event)
        changes = {name: self._field(event, name) for name in _fields_with_text(kind)}
        if isinstance(event, e.Process):
            changes |= {"host": self._hosts.get(event.host, ""), "command": self._command(event)}
        return event._replace(**changes)

    def _field(self, event: Any, name: str) -> Any:
        if (value := getattr(event, name)) is None:
            return None
        if name in (blanked := _BLANKED.get(type(event), {})):
            return blanked[name]
        if name in _FILES:
            return shortened(value)
        if isinstance(event, Episode) and name.startswith("place"):
            return _each_text(value, shortened)
        if isinstance(event, Episode) and name.startswith("calls"):
            return tuple((*call, _each_text(place, shortened)) for *call, place in value)
        is_prose = name in _PROSE or isinstance(event, e.Thread)
        return _each_text(value, self.prose if is_prose else self._name)

    def _command(self, process: e.Process) -> str:
        """An imported process is called after its file, and profilers put the host in that name."""
        program, _, arguments = process.command.partition(" ")
        kept = self.prose(os.path.basename(program)) if process.started else HIDDEN
        return kept + " …" * bool(arguments and process.started)


@functools.cache
def _fields_with_text(kind: Any) -> list[str]:
    return [name for name, type_ in kind.__annotations__.items() if "str" in str(type_)]


def _each_text(value: Any, change: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_each_text(each, change) for each in value)
    return change(value) if isinstance(value, str) else value
