"""A command line as it may be shown and stored: only the words that are known to be no secret."""

import itertools
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence

from liveprof.linux import proc

MASK = "***"
MAX_LENGTH = 4096
MAX_WORDS = 512

_NAME = r"[A-Za-z][\w.-]{0,63}"
_OPTION = re.compile(rf"--(?:{_NAME})?|-[A-Za-z]?", re.ASCII)
# `--name=value`, or a setting such as `model.depth=12`. Base64 has only padding after its `=`.
_ASSIGNMENT = re.compile(rf"(--{_NAME}=)(.*)|(\+{{0,2}}{_NAME}=)([^=].*)", re.ASCII | re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d{1,12}(\.\d{0,12})?|\.\d{1,12})([eE][-+]?\d{1,3})?", re.ASCII)
_PROGRAM = re.compile(r"[\w./+-]{1,255}(::[\w.()-]{1,64})?:?")  # Or a title, as VLLM::EngineCore.
_MODULE = re.compile(r"[A-Za-z_][\w.]{0,127}", re.ASCII)
_SCRIPT = re.compile(r"[\w./-]{1,255}\.py")
_RUNS_PYTHON = re.compile(r"(python|pypy)[\d.]*t?|torchrun|deepspeed")
# A password can be all digits, or the name of a file that happens to exist.
_NAMES_A_PASSWORD = re.compile(r"(pass(word|wd|phrase)?|pwd|secret|pin|key|token)=?$", re.I)


def describe(arguments: Sequence[str], pid: int | None = None, *, is_full: bool = False) -> str:
    return shlex.join(arguments)[:MAX_LENGTH] if is_full else masked(arguments, pid)


def masked(arguments: Sequence[str], pid: int | None = None) -> str:
    """Paths are checked as the process `pid` sees them, or without a pid as liveprof does."""
    if not arguments:
        return ""
    # A process that sets its own title has all its words in the first argument.
    title = [] if _is_path(arguments[0], pid) else arguments[0].split()
    words = [*(title or arguments[:1]), *arguments[1:MAX_WORDS]][:MAX_WORDS]
    program = shlex.quote(words[0]) if _PROGRAM.fullmatch(words[0]) or not title else MASK
    return " ".join([program, *_safe_arguments(words, pid)])[:MAX_LENGTH]


def _safe_arguments(words: Sequence[str], pid: int | None) -> Iterator[str]:
    awaits_script = _is_python(words[0])
    for previous, word in itertools.pairwise(words):
        option = previous if _OPTION.fullmatch(previous) and previous != "--" else ""
        assignment = _ASSIGNMENT.fullmatch(word)
        if _NAMES_A_PASSWORD.search(option):
            yield MASK
        elif _OPTION.fullmatch(word):
            awaits_script &= word != "-c"
            yield word
        elif awaits_script and (_MODULE if option == "-m" else _SCRIPT).fullmatch(word):
            awaits_script = False
            yield word
        elif assignment and (assignment[1] or not option) and not _is_path(word, pid):
            name, value = assignment.group(1, 2) if assignment[1] else assignment.group(3, 4)
            yield name + _safe_value(name, value, pid)
        elif not option and (_is_python(word) and _PROGRAM.fullmatch(word) and shutil.which(word)):
            awaits_script = True  # Behind a wrapper, as in `uv run python train.py`.
            yield word
        else:
            # The word may be a script with no suffix. A later `-m` is then the script's option.
            awaits_script &= bool(option) and not _is_path(word, pid)
            yield _safe_value(option, word, pid)


def _safe_value(option: str, value: str, pid: int | None) -> str:
    is_safe = not _NAMES_A_PASSWORD.search(option) and (
        _NUMBER.fullmatch(value) or _is_path(value, pid)
    )
    return shlex.quote(value) if is_safe else MASK


def _is_python(word: str) -> bool:
    return _RUNS_PYTHON.fullmatch(os.path.basename(word)) is not None


def _is_path(word: str, pid: int | None) -> bool:
    folder = "" if pid is None else proc.path(pid, "root" if word.startswith("/") else "cwd/")
    return bool(word) and os.path.lexists(folder + word)
