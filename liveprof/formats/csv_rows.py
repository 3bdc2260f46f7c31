import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from liveprof.text import formatting

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_rows(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Unknown is empty, and text that a spreadsheet would run gets an apostrophe in front."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    match value:
        case bool():
            return str(value).lower()
        case tuple():
            return formatting.shape(value)
        case str():
            text = formatting.printable(value)
            return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return value
