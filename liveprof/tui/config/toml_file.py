"""Reads a small TOML file of the user's."""

import contextlib
import difflib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from liveprof.text import decoding

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 64 << 10
MAX_BAD_LINES = 10

_ERROR_LOCATION = re.compile(r"\(at line (\d+), column")


class FieldError(ValueError):
    """Its text is a clause, which the caller puts after the file's name."""


def text_of(path: Path, errors: str = "replace") -> str:
    try:
        if not path.is_file():
            raise FieldError("it is not a file")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise FieldError(f"it is larger than {MAX_BYTES >> 10} KiB")
        text = decoding.text_of(content, errors)
    except OSError as error:
        raise FieldError(error.strerror) from None
    except UnicodeError:
        raise FieldError("it is not UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def table_of(path: Path, problems: list[str]) -> dict[str, Any]:
    """A line that is not TOML is added to `problems`, and the others are kept."""
    lines, bad_lines = [*text_of(path).split("\n"), ""], []
    while True:
        try:
            table = tomllib.loads("\n".join(lines))
        except RecursionError:
            raise FieldError("it is nested too deeply") from None
        except ValueError as error:
            bad_lines.append(str(error))
            location = _ERROR_LOCATION.search(str(error))
            if not location or len(bad_lines) > MAX_BAD_LINES:
                raise FieldError(f"it is not TOML: {bad_lines[0]}") from None
            lines[int(location[1]) - 1] = ""
        else:
            problems += (f"a line is not TOML, and is left out: {each}" for each in bad_lines)
            return fields_of("the file", table, problems)


def fields_of(name: str, table: object, problems: list[str]) -> dict[str, Any]:
    """Returns the table with its keys in lower case, and with `-` in place of `_`."""
    if not isinstance(table, dict):
        raise FieldError(f"{name} must be a table, as in [{name}]")
    fields = {}
    for key, value in table.items():
        if (field := key.lower().replace("_", "-")) in fields:
            problems.append(f"{key[:40]!r} is given twice, and the last one holds")
        fields[field] = value
    return fields


@contextlib.contextmanager
def one_field(problems: list[str]) -> Iterator[None]:
    """Adds a FieldError to `problems`, so that the other fields are still read."""
    try:
        yield
    except FieldError as error:
        problems.append(str(error))


def check_known(field: str, name: str, known: Iterable[str]) -> None:
    if name not in (names := list(known)):
        close = difflib.get_close_matches(name, names, 1)
        hint = f"the nearest is {close[0]}" if close else f"there are {', '.join(names[:13])}"
        raise FieldError(f"{field}: {name[:40]!r} is unknown; {hint}")
