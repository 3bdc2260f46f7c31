"""Reads a small TOML file of the user's."""

import codecs
import difflib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 64 << 10


class FieldError(ValueError):
    """Its text is to follow the name of the file."""


def text_of(path: Path) -> str:
    try:
        if not path.is_file():
            raise FieldError("it is not a file")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise FieldError(f"it is larger than {MAX_BYTES >> 10} KiB")
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except OSError as error:
        raise FieldError(error.strerror) from None
    except UnicodeError:
        raise FieldError("it is not UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def table_of(path: Path) -> dict[str, Any]:
    try:
        return fields_of("the file", tomllib.loads(text_of(path)))
    except tomllib.TOMLDecodeError as error:
        raise FieldError(f"it is not TOML: {error}") from None
    except RecursionError:
        raise FieldError("it is nested too deeply") from None


def fields_of(name: str, table: object) -> dict[str, Any]:
    """In lower case, and with - for _."""
    if not isinstance(table, dict):
        raise FieldError(f"{name} must be a table, as in [{name}]")
    return {key.lower().replace("_", "-"): value for key, value in table.items()}


def check_known(field: str, name: str, known: Iterable[str]) -> None:
    if name not in (names := list(known)):
        close = difflib.get_close_matches(name, names, 1)
        hint = f"the nearest is {close[0]}" if close else f"there are {', '.join(names[:13])}"
        raise FieldError(f"{field}: {name[:40]!r} is unknown; {hint}")
