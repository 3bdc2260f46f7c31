"""For terminals and locales that have only ASCII."""

import codecs
import io
import os
import re
import sys

ERRORS = "liveprof-ascii"  # As the `errors` of an encoder.
_LOOKALIKES = {
    "-": "–−─",
    "=": "━═",
    "+": "╭╮╰╯┌┐└┘",
    "|": "│▏╷╵",
    "#": "█▇▓",
    "_": "▁▂",
    "o": "▃▄",
    "O": "▅▆",
    '"': "▀",
    "`": "▘",
    "'": "▝",
    ",": "▖",
    ";": "▗",
    "[": "▌▛▙",
    "]": "▐▜▟",
    "/": "▞",
    "\\": "▚",
    ":": "░",
    "%": "▒",
    ".": "·╌",
    "~": "…",
    "^": "▲↑",
    "v": "▼↓",
    "<": "←",
    ">": "→▸",
    "*": "●◆▴▾",
    "!": "⚠✖",
    "x": "×",
    "u": "µ",
    " ": "°▔",
}
_STAND_INS = {sign: plain for plain, signs in _LOOKALIKES.items() for sign in signs}


def _replace(error: UnicodeError) -> tuple[str, int]:
    """Each stand-in is as wide as what it replaces, so columns stay in line."""
    from rich.cells import cell_len

    assert isinstance(error, UnicodeEncodeError)
    signs = error.object[error.start : error.end]
    return "".join(_STAND_INS.get(sign, "?" * cell_len(sign)) for sign in signs), error.end


def is_wanted_by_locale() -> bool:
    """False if no locale is set, as in most containers. That says nothing about the terminal."""
    # In the C locale, Python has itself set LC_CTYPE.
    names = ("LC_ALL", "LANG") if sys.flags.utf8_mode else ("LC_ALL", "LC_CTYPE", "LANG")
    locale = next(filter(None, map(os.environ.get, names)), "")
    return bool(re.fullmatch(r"C|POSIX|.*\.(?!utf-?8).*", locale, re.IGNORECASE))


def apply_to(stream: object) -> None:
    codecs.register_error(ERRORS, _replace)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="ascii", errors=ERRORS)
