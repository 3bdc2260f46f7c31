"""Redacts single texts. The same folder, host or UUID always gets the same alias."""

import functools
import re
from collections.abc import Callable

from liveprof.analysis.model.places import is_users_file
from liveprof.formats.redaction import HIDDEN

MAX_WORDS, MAX_WORD = 10_000, 1024

_PATH = re.compile(r"(?<![\w.…/)\]])(?:~|\.\.?|[A-Za-z]:)?(?:[/\\][^\s/\\\"'`,;:()]+){2,}")
_ADDRESS = re.compile(r"\b\w{1,16}://[^\s\"'`()]+|(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?![\w.]*\w)")
_HOME = re.compile(r"(?:^|.*/)(?:home\w*|users)/([^/]+)", re.IGNORECASE)
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}\b")
_COMMAND = re.compile(r'^(process \d+):".*', re.DOTALL)  # py-spy's frame for a subprocess.
_ROOTS = (
    "home|root|Users|mnt|media|tmp|var|opt|usr|srv|etc|scratch|data|nfs|lustre|gpfs|fsx|workspace"
)
# The end of a library's path says which library it is, and nothing of who installed it.
_OF_A_LIBRARY = re.compile(
    r".*(/(?:site|dist)-packages/.*)|.*(/lib(?:64)?/python3.*|/liveprof/api/.*|/bin/[^./]*$)"
)


class Words:
    """Words that must go wherever they stand alone. All are added before the first is replaced."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}

    def add(self, word: str | None, alias: str) -> None:
        if word and len(self._aliases) < MAX_WORDS:
            self._aliases.setdefault(word[:MAX_WORD], alias)

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        words = "|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True)))
        return re.compile(f"(?<![A-Za-z0-9])(?:{words or '(?!)'})(?![A-Za-z0-9])")

    def replaced_in(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._aliases[found[0]], text)


class Texts:
    def __init__(self) -> None:
        self.words = Words()  # Hosts and users.
        self._known_folders = Words()  # A pattern cannot tell where a path with spaces ends.
        self._roots = set(_ROOTS.split("|"))
        self._folders: dict[str, int] = {}
        self._uuids: dict[str, str] = {}

    def learn_path(self, path: str) -> None:
        if home := _HOME.match(path):
            self.words.add(home[1], "user")
        if path.startswith("/") and path.count("/") > 1:
            self._roots.add(path.split("/")[1])
            folder = path.rpartition("/")[0]
            self._known_folders.add(folder if re.search(r"[\s,;:()]", folder) else None, "…")

    def path(self, path: str) -> str:
        """What is left still tells two files apart, and the user's own from a library's."""
        path = path.replace("\\", "/")
        if "/" not in path or path.startswith("<frozen "):
            return path
        if found := _OF_A_LIBRARY.fullmatch(path):
            return f"…{found[1] or found[2]}"
        folder, _, name = path.rpartition("/")
        number = self._folders.setdefault(folder, len(self._folders) + 1)
        name = HIDDEN if _HOME.fullmatch(path) else name
        return f"…{'' if is_users_file(path) else '/site-packages'}/folder-{number}/{name}"

    def prose(self, text: str) -> str:
        return self.words.replaced_in(self._redacted(text, self.path))

    def name(self, text: str) -> str:
        """Routes and a model's nodes look like paths, and a host may be called `main` or `cpu`."""

        def if_real(path: str) -> str:
            is_real = not path.startswith("/") or path.split("/")[1] in self._roots
            return self.path(path) if is_real else path

        return self._redacted(_COMMAND.sub(r"\1", text), if_real)

    def _redacted(self, text: str, shorten: Callable[[str], str]) -> str:
        if "." in text or "/" in text or "\\" in text:
            text = _ADDRESS.sub(HIDDEN, self._known_folders.replaced_in(text))
            text = _PATH.sub(lambda found: shorten(found[0]), text)
        return _UUID.sub(self._other_uuid, text) if len(text) >= 32 else text

    def _other_uuid(self, found: re.Match[str]) -> str:
        """The same GPU is written with and without dashes, and must remain the same."""
        digits = iter(self._uuids.setdefault(found[0].replace("-", ""), f"{len(self._uuids):032x}"))
        return "".join(each if each == "-" else next(digits) for each in found[0])
