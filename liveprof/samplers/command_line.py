"""A command line as it may be shown and stored: without its secrets."""

import re
import shlex
from collections.abc import Sequence

MASK = "***"
MAX_LENGTH = 4096

# "max-tokens" and "tokenizer" are everyday options in this field, so a word must match whole.
_SECRET_NAME = (
    r"(?<![a-z0-9])(?:(?:api|access|secret|private|auth)?(?:key|token)|secret|pwd"
    r"|pass(?:word|wd|phrase)?|credentials?|authorization|auth|dsn)"
)
_SECRET_OPTION = re.compile(rf"-(?:[\w.-]*[-_.])?{_SECRET_NAME}", re.IGNORECASE)
# Inside one argument: `key=value`, JSON, or an option in a shell command.
_NAMED_SECRET = re.compile(
    rf"""({_SECRET_NAME}["']?(?:=|: ?)["']?|-{_SECRET_NAME} +)[^\s&"']+""", re.IGNORECASE
)
_SECRET_VALUES = re.compile(
    r"(?<=://)[^/\s@]+(?=@)"  # The user and password of a URL.
    r"|(?<=[Bb]earer )\S+"
    r"|\b(hf_|sk-|gh[pousr]_|github_pat_|xox[abp]-|glpat-)[\w-]{16,}"
    r"|\bAKIA[0-9A-Z]{16}\b"
)


def masked(arguments: Sequence[str]) -> str:
    words = []
    follows_secret_option = False
    for argument in arguments:
        if follows_secret_option and not argument.startswith("--"):
            words.append(MASK)  # And so are any further values of that option.
            continue
        follows_secret_option = bool(_SECRET_OPTION.fullmatch(argument[:MAX_LENGTH]))
        word = _NAMED_SECRET.sub(rf"\1{MASK}", _SECRET_VALUES.sub(MASK, argument))
        words.append(shlex.quote(word))
    return " ".join(words)[:MAX_LENGTH]
