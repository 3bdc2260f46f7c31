"""Reads an SQLite file from elsewhere: without changing it, and whatever it lacks."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from liveprof.errors import LiveprofError
from liveprof.formats.importers.stream import Stream

MAX_TEXT = 4096
MAX_UNPACKED = 32 << 30

_STORED_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"


class Database:
    """Only stored tables are read, since a view or a virtual table could compute without end."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA trusted_schema = OFF")
        self._tables = {str(name).lower() for (name,) in connection.execute(_STORED_TABLES)}

    def has(self, table: str) -> bool:
        return table.lower() in self._tables

    def count(self, table: str) -> int:
        query = f"SELECT count(*) FROM {table}"
        return self._connection.execute(query).fetchone()[0] if self.has(table) else 0

    def rows(self, table: str, numbers: str, texts: str = "") -> Iterator[Any]:
        """Each of the columns that is absent, or has a value of another type, gives None."""
        if not self.has(table):
            return iter(())
        present = {
            row[1].lower() for row in self._connection.execute(f"PRAGMA table_info({table})")
        }
        forms = {
            numbers: "CASE typeof([{0}]) WHEN 'integer' THEN [{0}] END",
            texts: f"CASE typeof([{{0}}]) WHEN 'text' THEN substr([{{0}}], 1, {MAX_TEXT}) END",
        }
        columns = (
            form.format(name) if name.lower() in present else "NULL"
            for names, form in forms.items()
            for name in names.split()
        )
        return self._connection.execute(f"SELECT {', '.join(columns)} FROM {table}")


@contextlib.contextmanager
def opened(stream: Stream) -> Iterator[Database]:
    with contextlib.ExitStack() as stack:
        path = stream.path or _unpacked(stream, stack)
        # Unless it is immutable, SQLite may create a journal or a lock beside it.
        address = f"{Path(os.path.abspath(path)).as_uri()}?mode=ro&immutable=1"
        try:
            connection = sqlite3.connect(address, uri=True)
            yield Database(stack.enter_context(contextlib.closing(connection)))
        except (sqlite3.Error, UnicodeError) as error:
            raise LiveprofError(
                f"{stream.name} is an SQLite database that is cut short or damaged: {error}."
            ) from None


def _unpacked(stream: Stream, stack: contextlib.ExitStack) -> Path:
    file = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    for block in stream.blocks:
        file.write(block)
        if file.tell() > MAX_UNPACKED:
            raise LiveprofError(
                f"{stream.name} holds over {MAX_UNPACKED >> 30} GiB. Unpack it first."
            )
    file.flush()
    return Path(file.name)
